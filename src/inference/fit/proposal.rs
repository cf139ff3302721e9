//! Proposals that are fitted to a sample: a random walk, and independent draws with heavy tails.

use crate::math::dice::Dice;
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};
use std::f64::consts::PI;

/// The degrees of freedom of the independent draws.
const TAIL: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    pub(crate) mean: DVector<f64>,
    /// A lower-triangular factor of the covariance, with a positive diagonal.
    pub(crate) factor: DMatrix<f64>,
    /// The random walk's step, as a multiple of the one that is best for a Gaussian target.
    pub step: f64,
    /// How often it draws independently.
    pub independence: f64,
}

pub struct Proposed {
    pub coordinates: Vec<f64>,
    /// ln q(old | new) - ln q(new | old)
    pub log_ratio: f64,
    pub is_independent: bool,
}

/// How each kind of proposal fared: the random walk, then the independent draws.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub tried: [f64; 2],
    pub accepted: [f64; 2],
}

impl Record {
    pub fn add(&mut self, other: Self) {
        for kind in 0..2 {
            (self.tried[kind], self.accepted[kind]) =
                (self.tried[kind] + other.tried[kind], self.accepted[kind] + other.accepted[kind]);
        }
    }

    pub fn acceptance(&self) -> f64 {
        (self.accepted[0] + self.accepted[1]) / (self.tried[0] + self.tried[1]).max(1.0)
    }
}

impl Proposal {
    /// With this sd in every direction, until it is fitted.
    pub fn new(dimensions: usize, sd: f64) -> Self {
        Self {
            mean: DVector::zeros(dimensions),
            factor: DMatrix::identity(dimensions, dimensions) * sd,
            step: 1.0,
            independence: 0.5,
        }
    }

    /// Fits a weighted sample that is worth `size` independent points. The last fit, shrunk, stands in for what so
    /// few points cannot show, so the covariance stays positive definite even if they are all the same.
    pub fn fit<'a>(&mut self, sample: impl Iterator<Item = (&'a [f64], f64)> + Clone, size: f64) {
        let (dimensions, sample) = (self.mean.len(), sample.filter(|&(_, weight)| weight > 0.0));
        let total: f64 = sample.clone().map(|(_, weight)| weight).sum();
        let vectors = sample.map(|(point, weight)| (DVector::from_column_slice(point), weight / total));
        self.mean = vectors.clone().fold(DVector::zeros(dimensions), |sum, (point, weight)| sum + point * weight);
        let mut covariance = DMatrix::zeros(dimensions, dimensions);
        for (point, weight) in vectors {
            let deviation = point - &self.mean;
            covariance.ger(weight, &deviation, &deviation, 1.0);
        }
        let mut earlier = DMatrix::zeros(dimensions, dimensions);
        self.factor.column_iter().for_each(|column| earlier.ger(1.0, &column, &column, 1.0));
        // The last fit gives its shape, and at most ten times the variance that the sample has in each direction.
        let shrink =
            DVector::from_fn(dimensions, |index, _| match covariance[(index, index)] / earlier[(index, index)] {
                ratio if ratio > 1e-20 && size > 2.0 => (10.0 * ratio).min(0.5).sqrt(),
                _ => 0.5,
            });
        let share = (dimensions as f64 + 1.0) / (dimensions as f64 + 1.0 + size);
        let blend = DMatrix::from_fn(dimensions, dimensions, |i, j| {
            covariance[(i, j)] * (1.0 - share)
                + earlier[(i, j)] * shrink[i] * shrink[j] * share
                + if i == j { covariance[(i, i)] * 1e-12 } else { 0.0 }
        });
        if let Some(factor) =
            blend.cholesky().map(|factor| factor.unpack()).filter(|factor| factor.iter().all(|entry| entry.is_finite()))
        {
            self.factor = factor;
        }
    }

    /// But for a constant.
    fn log_density(&self, point: &[f64]) -> f64 {
        let standard = self.factor.solve_lower_triangular_unchecked(&(DVector::from_column_slice(point) - &self.mean));
        -0.5 * (TAIL + point.len()) as f64 * libm::log1p(standard.iter().map(|z| z * z).sum::<f64>() / TAIL as f64)
    }

    /// The normalised log-density of [`Self::draw_independent`].
    pub fn compute_independent_log_density(&self, point: &[f64]) -> f64 {
        let half_dimensions = point.len() as f64 / 2.0;
        let half_tail = TAIL as f64 / 2.0;
        let log_determinant: f64 = self.factor.diagonal().iter().copied().map(libm::log).sum();
        let log_gamma_ratio = libm::lgamma(half_tail + half_dimensions) - libm::lgamma(half_tail);
        self.log_density(point) + log_gamma_ratio - half_dimensions * libm::log(TAIL as f64 * PI) - log_determinant
    }

    /// A point from the fitted Student t.
    pub fn draw_independent(&self, dice: &mut Dice) -> Vec<f64> {
        self.convert_to_student_t(self.draw_noise(dice), dice)
    }

    /// Normal, with a mean of zero and the fitted covariance.
    fn draw_noise(&self, dice: &mut Dice) -> DVector<f64> {
        let mut noise = DVector::zeros(self.mean.len());
        noise.gemv(1.0, &self.factor, &DVector::from_fn(self.mean.len(), |_, _| dice.normal()), 0.0);
        noise
    }

    fn convert_to_student_t(&self, noise: DVector<f64>, dice: &mut Dice) -> Vec<f64> {
        let spread = (TAIL as f64 / (0..TAIL).map(|_| dice.normal()).map(|z| z * z).sum::<f64>()).sqrt();
        (noise * spread + &self.mean).data.into()
    }

    pub fn draw(&self, from: &[f64], dice: &mut Dice) -> Proposed {
        let noise = self.draw_noise(dice);
        if dice.uniform() < self.independence {
            let coordinates = self.convert_to_student_t(noise, dice);
            return Proposed {
                log_ratio: self.log_density(from) - self.log_density(&coordinates),
                coordinates,
                is_independent: true,
            };
        }
        // Steps of many lengths also serve a target whose scale differs from place to place.
        let length = self.step * 2.38 / (from.len() as f64).sqrt() * libm::exp(0.7 - 1.7 * dice.uniform());
        Proposed {
            coordinates: from.iter().zip(&noise).map(|(x, z)| x + length * z).collect(),
            log_ratio: 0.0,
            is_independent: false,
        }
    }

    /// Keeps a `share` of a point's distance from the mean, and adds the noise that keeps the covariance as it is.
    pub fn shrunk(&self, point: &[f64], share: f64, dice: &mut Dice) -> Vec<f64> {
        let mut moved: Vec<f64> = point.iter().zip(&self.mean).map(|(x, mean)| mean + share * (x - mean)).collect();
        for column in self.factor.column_iter() {
            let z = dice.normal() * (1.0 - share * share).sqrt();
            moved.iter_mut().zip(&column).for_each(|(x, entry)| *x += entry * z);
        }
        moved
    }

    /// Learns from a round of proposals. `ceiling` is the share of tiny steps that the likelihood's noise lets through.
    pub fn tune(&mut self, record: Record, ceiling: f64) {
        let [walk, independent] = [0, 1].map(|kind| (record.accepted[kind] + 0.5) / (record.tried[kind] + 2.0));
        let gain = (record.tried[0] / 50.0).min(1.0);
        self.step =
            (self.step * libm::exp(gain * libm::log(walk / (0.35 * ceiling)).clamp(-1.0, 0.5))).clamp(1e-4, 2.0);
        // An accepted independent draw forgets the old point; an accepted step moves it by only so much.
        let reach = (self.step * self.step * 1.5 / self.mean.len() as f64).min(1.0);
        self.independence = (independent / (independent + walk * reach)).clamp(0.1, 0.9);
    }
}
