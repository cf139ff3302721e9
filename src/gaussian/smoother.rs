//! The fixed-interval smoother, and paths drawn backwards.
//!
//! Both work on each row's standardised states `z`, where the states are the filtered mean plus the filtered factor
//! times `z`. The forward step is an orthogonal map from one row's `z` and the noise to the next row's, so the backward
//! step never magnifies an error. The Rauch-Tung-Striebel gain, which inverts the predicted covariance, magnifies it
//! geometrically in a direction that contracts with no noise.

use super::Gaussian;
use super::evidence::fate;
use super::filter::Filter;
use crate::bank::{Cancel, Fate};
use crate::cpu::Cpu;
use crate::error::Result;
use crate::math::dice::Dice;
use crate::math::joint::{Joint, triangle_row};

/// The distribution of one row's standardised states, given those of the next row and the observations up to that.
struct BackwardKernel {
    size: usize,
    mean: Vec<f64>,
    /// A packed factor of the covariance of the next row's states and then of this row's standardised states.
    factor: Vec<f64>,
}

impl BackwardKernel {
    /// `before` are the filtered values of the row before `row`.
    fn new(filter: &mut Filter, before: &[f64], row: usize) -> Self {
        let size = filter.gaussian.states.len();
        filter.step_jointly(before, row);
        let mut factor = vec![0.0; triangle_row(2 * size).start];
        filter.joint.factor(2 * size, &mut factor, |_, variance| variance);
        Self { size, mean: filter.joint.shifts[size..].to_vec(), factor }
    }

    /// The loadings of one variable on the next row's standardised states, and on independent noise.
    fn split_loadings(&self, position: usize) -> (&[f64], &[f64]) {
        self.factor[triangle_row(self.size + position)].split_at(self.size)
    }

    /// The mean, given the `next` row's standardised states.
    fn compute_mean(&self, next: &[f64]) -> Vec<f64> {
        (0..self.size).map(|position| self.mean[position] + dot(self.split_loadings(position).0, next)).collect()
    }

    /// Replaces `factor`, which is packed and belongs to the next row's standardised states, by that of this row's.
    fn propagate_factor(&self, factor: &mut [f64], joint: &mut Joint<f64>) {
        joint.reset(self.size, 2 * self.size, 0);
        for position in 0..self.size {
            let (on_next, on_noise) = self.split_loadings(position);
            for (next, &loading) in on_next.iter().enumerate() {
                joint.add(position, loading, &factor[triangle_row(next)]);
            }
            joint.row_mut(position)[self.size..][..on_noise.len()].copy_from_slice(on_noise);
        }
        joint.factor(self.size, factor, |_, variance| variance);
    }

    fn draw(&self, next: &[f64], dice: &mut Dice) -> Vec<f64> {
        let noise: Vec<f64> = (0..self.size).map(|_| dice.normal()).collect();
        let mut standardised = self.compute_mean(next);
        for (position, value) in standardised.iter_mut().enumerate() {
            *value += dot(self.split_loadings(position).1, &noise);
        }
        standardised
    }
}

/// Over the length of the shorter slice.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Gaussian {
    /// The filtered values at every row, end to end, and the log-likelihood.
    ///
    /// A singular factor is not unique, so these come from the same arithmetic as each [`BackwardKernel`].
    pub(super) fn forward(
        &self,
        filter: &mut Filter,
        parameters: &[f64],
        cancel: &Cancel,
    ) -> Result<Result<(Vec<f64>, f64), Fate>> {
        let mut all: Vec<f64> = Vec::with_capacity(self.staged.rows() * self.values());
        let mut log_likelihood = 0.0;
        filter.begin(parameters.to_vec(), |_| 0.0);
        for row in 0..self.staged.rows() {
            cancel.check()?;
            let evidence = match row {
                0 => filter.step(row, None),
                _ => filter.step_jointly(&all[(row - 1) * self.values()..], row),
            };
            match fate(evidence.log_density(), self.staged.timeline.rows_before + row) {
                Fate::Running => log_likelihood += evidence.log_density(),
                failure => return Ok(Err(failure)),
            }
            if row > 0 {
                filter.joint.factor(self.states.len(), &mut filter.values[self.count..], |_, variance| variance);
            }
            all.extend_from_slice(filter.values());
        }
        Ok(Ok((all, log_likelihood)))
    }

    /// The states whose standardised values are `standardised`, in a row with these filtered `values`.
    fn unstandardise(&self, values: &[f64], standardised: &[f64]) -> Vec<f64> {
        let mut states = values[..self.count].to_vec();
        for (position, &state) in self.states.iter().enumerate() {
            states[state] += dot(self.loadings(values, position), standardised);
        }
        states
    }

    /// Turns the filtered values of all rows into smoothed ones.
    pub(super) fn smooth(&self, filter: &mut Filter, all: &mut [f64], cancel: &Cancel) -> Result<()> {
        let size = self.states.len();
        let mut joint = Joint::new(0.0);
        // The smoothed mean and packed factor of the standardised states, which the last row's filter leaves standard.
        let mut mean = vec![0.0; size];
        let mut factor = vec![0.0; triangle_row(size).start];
        for position in 0..size {
            factor[triangle_row(position).end - 1] = 1.0;
        }
        for row in (1..self.staged.rows()).rev() {
            cancel.check()?;
            let values = &mut all[(row - 1) * self.values()..][..self.values()];
            let kernel = BackwardKernel::new(filter, values, row);
            mean = kernel.compute_mean(&mean);
            kernel.propagate_factor(&mut factor, &mut joint);

            let smoothed_means = self.unstandardise(values, &mean);
            values[..self.count].copy_from_slice(&smoothed_means);
            // The product of two lower-triangular factors, in place: an entry needs only those from it to the diagonal.
            for position in 0..size {
                let loadings = &mut values[self.count..][triangle_row(position)];
                for column in 0..=position {
                    let terms = (column..=position).map(|k| loadings[k] * factor[triangle_row(k).start + column]);
                    loadings[column] = terms.sum();
                }
            }
        }
        Ok(())
    }

    /// Gives `keep` each row with the states of so many paths there, from the last row to the first.
    pub fn draw_paths(
        &self,
        parameters: &[f64],
        paths: usize,
        dice: &mut Dice,
        cancel: &Cancel,
        mut keep: impl FnMut(usize, &[Vec<f64>]),
    ) -> Result<()> {
        let mut filter = Filter::new(self, Cpu::default()).expect("a smoother runs one filter at a time");
        let Ok((all, _)) = self.forward(&mut filter, parameters, cancel)? else { return Ok(()) };
        let at = |row: usize| &all[row * self.values()..][..self.values()];
        let mut standardised: Vec<Vec<f64>> =
            (0..paths).map(|_| self.states.iter().map(|_| dice.normal()).collect()).collect();
        for row in (0..self.staged.rows()).rev() {
            cancel.check()?;
            let states: Vec<Vec<f64>> = standardised.iter().map(|path| self.unstandardise(at(row), path)).collect();
            keep(row, &states);
            if row == 0 {
                break;
            }
            let kernel = BackwardKernel::new(&mut filter, at(row - 1), row);
            for path in &mut standardised {
                *path = kernel.draw(path, dice);
            }
        }
        Ok(())
    }
}
