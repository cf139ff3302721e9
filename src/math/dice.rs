//! The host's random numbers.

use super::Scalar;
use super::random::{normal_pair, threefry};
use super::scalar::Bits;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

/// How the uniform numbers of a resampling are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spacing {
    Systematic,
    Stratified,
    Multinomial,
}

/// A generator, and the streams that it hands to filters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dice {
    pub seed: u64,
    streams: u64,
    generator: Xoshiro256PlusPlus,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { seed, streams: 0, generator: Xoshiro256PlusPlus::seed_from_u64(seed) }
    }

    /// One of many for a seed, for work that may run in any order. Its streams start above `group << 32`.
    pub fn apart(seed: u64, group: u64, part: usize) -> Self {
        let key = [seed as u32, (seed >> 32) as u32, group as u32, (group >> 32) as u32];
        let [Bits(high), Bits(low), ..] =
            threefry(key.map(Bits), [part as u32, u32::MAX, u32::MAX, u32::MAX].map(Bits));
        Self { seed, streams: group << 32, ..Self::new(u64::from(high) << 32 | u64::from(low)) }
    }

    /// The inverse of [`Dice::last_stream`] and [`Dice::generator_state`].
    pub fn from_state(seed: u64, last_stream: u64, generator_state: [u64; 4]) -> Self {
        let bytes = std::array::from_fn(|index| generator_state[index / 8].to_le_bytes()[index % 8]);
        Self { seed, streams: last_stream, generator: Xoshiro256PlusPlus::from_seed(bytes) }
    }

    pub fn last_stream(&self) -> u64 {
        self.streams
    }

    /// The four words of xoshiro256++.
    pub fn generator_state(&self) -> [u64; 4] {
        let bytes = self.generator.state();
        let (words, _) = bytes.as_chunks();
        std::array::from_fn(|index| u64::from_le_bytes(words[index]))
    }

    /// One that nothing has had before.
    pub fn stream(&mut self) -> u64 {
        self.streams += 1;
        self.streams
    }

    /// Strictly between 0 and 1.
    pub fn uniform(&mut self) -> f64 {
        ((self.generator.next_u64() >> 12) as f64 + 0.5) / (1_u64 << 52) as f64
    }

    pub fn below(&mut self, count: usize) -> usize {
        ((self.uniform() * count as f64) as usize).min(count - 1)
    }

    pub fn normal(&mut self) -> f64 {
        let word = self.generator.next_u64();
        normal_pair::<Scalar<f64>>(Bits((word >> 32) as u32), Bits(word as u32)).0.0
    }

    /// The Metropolis test of a move that gains this much in log-density. It fails for a NaN.
    pub fn accepts(&mut self, gain: f64) -> bool {
        gain >= 0.0 || (gain > -40.0 && self.uniform() < libm::exp(gain))
    }

    /// Systematic resampling: `count` indices, in order. A weight of zero is never chosen.
    pub fn choose(&mut self, weights: &[f64], count: usize) -> Vec<usize> {
        let (total, offset) = (weights.iter().sum::<f64>(), self.uniform());
        let (mut chosen, mut so_far) = (Vec::with_capacity(count), 0.0);
        for (index, weight) in weights.iter().enumerate() {
            so_far += weight;
            chosen.resize(((so_far / total * count as f64 + offset) as usize).min(count), index);
        }
        chosen
    }

    /// The same for any spacing.
    pub fn resample(&mut self, weights: &[f64], count: usize, spacing: Spacing) -> Vec<usize> {
        let (marks, end): (Vec<f64>, f64) = match spacing {
            Spacing::Systematic => return self.choose(weights, count),
            Spacing::Stratified => ((0..count).map(|stratum| stratum as f64 + self.uniform()).collect(), count as f64),
            // Sums of exponential gaps are spaced as sorted uniform numbers are.
            Spacing::Multinomial => {
                let mut sum = 0.0;
                let mut next = || {
                    sum -= libm::log(self.uniform());
                    sum
                };
                ((0..count).map(|_| next()).collect(), next())
            }
        };
        let (scale, last) =
            (weights.iter().sum::<f64>() / end, weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0));
        let (mut index, mut so_far) = (0, weights[0]);
        let find = |mark: f64| {
            while so_far <= mark * scale && index < last {
                index += 1;
                so_far += weights[index];
            }
            index
        };
        marks.into_iter().map(find).collect()
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for index in 1..items.len() {
            items.swap(index, self.below(index + 1));
        }
    }
}
