//! The weighted parameter particles of SMC², and what their ancestry says of the Monte Carlo error.

use super::Point;
use crate::math::dice::Dice;
use serde::{Deserialize, Serialize};

/// Particles with a common ancestor this many resamplings ago count as one in standard errors (Olsson and Douc 2019).
const LAG: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Particle {
    pub point: Point,
    /// Its log-likelihood at both ends of the bridge that the cloud is crossing.
    pub ends: [f64; 2],
    /// The weights of a cloud sum to 1.
    pub weight: f64,
    /// The slot of its ancestor at each of the last resamplings, the latest first.
    pub(crate) ancestors: [usize; LAG],
}

impl Particle {
    pub fn new(point: Point, weight: f64, slot: usize) -> Self {
        Self { point, ends: [0.0; 2], weight, ancestors: [slot; LAG] }
    }
}

/// The log-likelihood at a share of the way across a bridge.
pub fn bridged([from, to]: [f64; 2], share: f64) -> f64 {
    if share == 1.0 { to } else { from * (1.0 - share) + to * share }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cloud {
    pub particles: Vec<Particle>,
    /// The variance of the log-evidence that the ancestors which have been forgotten left behind.
    pub(crate) settled_variance: f64,
}

fn effective_size(weights: &[f64]) -> f64 {
    let total: f64 = weights.iter().sum();
    if total > 0.0 { total * total / weights.iter().map(|weight| weight * weight).sum::<f64>() } else { 0.0 }
}

impl Cloud {
    /// Equally weighted `points`, and the logarithm of the fraction that is valid. Gives None if none is.
    ///
    /// An invalid point has no weight. It is replaced by a valid one, so that its filter does no harm.
    pub fn new(points: Vec<Option<Point>>) -> Option<(Self, f64)> {
        let placeholder = points.iter().flatten().next()?.clone();
        let valid_count = points.iter().flatten().count() as f64;
        let log_valid_fraction = libm::log(valid_count / points.len() as f64);
        let mut particles = Vec::new();
        for (slot, point) in points.into_iter().enumerate() {
            let weight = if point.is_some() { 1.0 / valid_count } else { 0.0 };
            particles.push(Particle::new(point.unwrap_or_else(|| placeholder.clone()), weight, slot));
        }
        Some((Self { particles, settled_variance: 0.0 }, log_valid_fraction))
    }

    pub fn weights(&self) -> Vec<f64> {
        self.particles.iter().map(|particle| particle.weight).collect()
    }

    pub fn ess(&self) -> f64 {
        effective_size(&self.weights())
    }

    /// The weights after a `step` further across the bridge, and the logarithm of the factor taken out of them.
    pub fn reweighted(&self, step: f64) -> (Vec<f64>, f64) {
        let gain = |particle: &Particle| {
            if particle.weight > 0.0 { step * (particle.ends[1] - particle.ends[0]) } else { f64::NEG_INFINITY }
        };
        let top = self.particles.iter().map(gain).fold(f64::MIN, f64::max);
        (self.particles.iter().map(|particle| particle.weight * libm::exp(gain(particle) - top)).collect(), top)
    }

    pub fn ess_after(&self, step: f64) -> f64 {
        effective_size(&self.reweighted(step).0)
    }

    /// The longest step, up to `most`, that leaves an effective size of `wanted`.
    pub fn longest_step(&self, most: f64, wanted: f64) -> f64 {
        let (mut low, mut high) = (libm::log(most) - 80.0, libm::log(most));
        for _ in 0..24 {
            let middle = (low + high) / 2.0;
            (low, high) = if self.ess_after(libm::exp(middle)) >= wanted { (middle, high) } else { (low, middle) };
        }
        libm::exp(high)
    }

    /// Takes the step, and gives what it adds to the log-evidence.
    pub fn reweigh(&mut self, step: f64) -> f64 {
        let (weights, top) = self.reweighted(step);
        let total: f64 = weights.iter().sum();
        self.particles.iter_mut().zip(weights).for_each(|(particle, weight)| particle.weight = weight / total);
        top + libm::log(total)
    }

    /// Survivors keep their slots. Gives the (source, target) of each copy.
    pub fn resample(&mut self, dice: &mut Dice) -> Vec<(usize, usize)> {
        let count = self.particles.len();
        let chosen = dice.choose(&self.weights(), count);
        let extra = chosen.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
        let copies: Vec<(usize, usize)> =
            extra.zip((0..count).filter(|slot| chosen.binary_search(slot).is_err())).collect();
        copies.iter().for_each(|&(source, target)| self.particles[target] = self.particles[source].clone());
        self.particles.iter_mut().for_each(|particle| particle.weight = 1.0 / count as f64);
        // What the oldest families have gained or lost is final; the younger ones' share of it stays open.
        self.settled_variance += self.family_variance(LAG - 1) - self.family_variance(LAG - 2);
        for (slot, particle) in self.particles.iter_mut().enumerate() {
            particle.ancestors.rotate_right(1);
            particle.ancestors[0] = slot;
        }
        copies
    }

    /// The sum of squares, over families that began so many resamplings before the last, of `term` summed in each.
    fn by_family(&self, age: usize, start: f64, term: impl Fn(usize, &Particle) -> f64) -> f64 {
        let mut sums = vec![start; self.particles.len()];
        self.particles
            .iter()
            .enumerate()
            .for_each(|(slot, particle)| sums[particle.ancestors[age]] += term(slot, particle));
        sums.iter().map(|sum| sum * sum).sum()
    }

    fn family_variance(&self, age: usize) -> f64 {
        self.by_family(age, -1.0 / self.particles.len() as f64, |_, particle| particle.weight)
    }

    pub fn evidence_error(&self) -> f64 {
        (self.settled_variance + self.family_variance(LAG - 1)).max(0.0).sqrt()
    }

    /// The standard error of the weighted `mean` of a value for each particle.
    pub fn mean_error(&self, values: &[f64], mean: f64) -> f64 {
        self.by_family(
            LAG - 1,
            0.0,
            |slot, particle| if particle.weight > 0.0 { particle.weight * (values[slot] - mean) } else { 0.0 },
        )
        .sqrt()
    }
}
