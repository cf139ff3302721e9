//! A filter outside its bank, where the host may read and change its particles.

use super::{Member, Tally};
use crate::ir::plan::{decode, encode, words};
use crate::ir::{Staged, Type};
use crate::math::{Float, Precision};
use serde::{Deserialize, Serialize};

/// The whole state of a filter at the end of a row, before it resamples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub member: Member,
    pub tally: Tally,
    /// Each plane of the plan, with a word for each particle.
    pub planes: Vec<Vec<u32>>,
    pub log_weights: Vec<f64>,
}

impl Snapshot {
    /// Particles of equal weight whose columns are all zero.
    pub fn blank(staged: &Staged, member: Member, particles: usize) -> Self {
        let planes = vec![vec![0; particles]; staged.plan.planes];
        Self { member, tally: Tally::default(), planes, log_weights: vec![0.0; particles] }
    }

    #[inline]
    pub fn value(&self, staged: &Staged, column: usize, particle: usize) -> f64 {
        let slot = staged.plan.slots[column];
        let word = |offset: usize| self.planes.get(slot.plane + offset).map_or(0, |plane| plane[particle]);
        decode(slot.ty, staged.plan.precision, &[word(0), word(words(slot.ty, staged.plan.precision) - 1)])
    }

    /// Every column of one particle.
    pub fn values(&self, staged: &Staged, particle: usize) -> Vec<f64> {
        (0..staged.plan.slots.len()).map(|column| self.value(staged, column, particle)).collect()
    }

    /// One column of some particles. Each loop is tight, so that its cache misses overlap.
    pub fn gather(&self, staged: &Staged, column: usize, particles: impl Iterator<Item = usize>) -> Vec<f64> {
        let slot = staged.plan.slots[column];
        let first = &self.planes[slot.plane][..];
        match (slot.ty, staged.plan.precision) {
            (Type::Real, Precision::F32) => particles.map(|at| f32::from_bits(first[at]).into()).collect(),
            (Type::Real, Precision::F64) => {
                let second = &self.planes[slot.plane + 1][..];
                particles.map(|at| f64::read(&[first[at], second[at]])).collect()
            }
            _ => particles.map(|at| (first[at] as i32).into()).collect(),
        }
    }

    /// One column of every particle.
    pub fn column(&self, staged: &Staged, column: usize) -> Vec<f64> {
        self.gather(staged, column, 0..self.log_weights.len())
    }

    #[inline]
    pub fn set(&mut self, staged: &Staged, column: usize, particle: usize, value: f64) {
        let slot = staged.plan.slots[column];
        for (plane, word) in self.planes[slot.plane..].iter_mut().zip(encode(slot.ty, staged.plan.precision, value)) {
            plane[particle] = word;
        }
    }

    pub fn set_column(&mut self, staged: &Staged, column: usize, values: impl IntoIterator<Item = f64>) {
        values.into_iter().enumerate().for_each(|(particle, value)| self.set(staged, column, particle, value));
    }

    /// The largest is 1.
    pub fn weights(&self) -> Vec<f64> {
        let top = self.log_weights.iter().copied().fold(f64::MIN, f64::max);
        self.log_weights.iter().map(|log_weight| libm::exp2(log_weight - top)).collect()
    }

    /// These particles with equal weights, as a filter with the same likelihood that need not resample.
    pub fn resampled(&self, staged: &Staged, ancestors: &[usize]) -> Self {
        let sum = [self.tally.sum[0] + self.tally.pending, self.tally.sum[1]];
        let mut tally = Tally { sum, pending: 0.0, top: 0.0, resamples: false, jitter: 0, ..self.tally };
        tally.round_sum(staged.plan.precision);
        Self {
            member: self.member.clone(),
            tally,
            planes: self
                .planes
                .iter()
                .map(|plane| ancestors.iter().map(|&ancestor| plane[ancestor]).collect())
                .collect(),
            log_weights: vec![0.0; ancestors.len()],
        }
    }
}
