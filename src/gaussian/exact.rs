//! Observations with an sd of zero.
//!
//! One that earlier observations determine has a prediction variance of zero, and adds nothing to the likelihood.
//! Rounding leaves it a variance near 1e-32 instead, so every filter compares that with the size of the terms that
//! cancelled in it.

use super::number::Number;

/// A variable's scale is its sd plus this fraction of its mean.
pub(super) const MEAN_WEIGHT: f64 = 1e-3;
/// A variable is known exactly once its sd is below this fraction of its scale before the row's observations.
pub(super) const KNOWN_FRACTION: f64 = 1e-13;

/// The sizes below which an exact observation's prediction sd and its innovation are rounding error.
#[derive(Clone, Copy)]
pub(super) struct Resolution<T> {
    sd: T,
    innovation: T,
}

impl<T: Number> Resolution<T> {
    /// `scale` is the sum of the absolute slopes times the scales of the variables. The margin is wide, because the
    /// error in a combination of states that stays exactly known accumulates over the rows.
    #[inline(always)]
    pub fn from_scale(scale: T) -> Self {
        Self { sd: scale * scale.literal(1e-11), innovation: scale * scale.literal(1e-6) }
    }

    /// For a residual that is a sum of terms of this `magnitude`, in a float type with this `epsilon`.
    #[inline(always)]
    pub fn from_magnitude(magnitude: T, epsilon: f64) -> Self {
        let sd_fraction = (16.0 * epsilon).max(1e-13);
        let innovation_fraction = (16.0 * sd_fraction).max(1e-8);
        Self {
            sd: magnitude * magnitude.literal(sd_fraction),
            innovation: magnitude * magnitude.literal(innovation_fraction),
        }
    }

    /// 1 in each lane where a measurement is exact and the `variance` of its prediction is rounding error, and else 0.
    #[inline(always)]
    pub fn test_redundancy(self, is_exact: T, variance: T) -> T {
        is_exact * variance.with(self.sd, |variance, sd| f64::from(variance <= sd * sd))
    }

    /// The log-probability of the `innovation` in each lane that `is_redundant`, and else 0.
    #[inline(always)]
    pub fn log_probability(self, is_redundant: T, innovation: T) -> T {
        let tested = |innovation: f64, limit: f64| if innovation.abs() > limit { f64::NEG_INFINITY } else { 0.0 };
        is_redundant.pick(innovation.with(self.innovation, tested), innovation.literal(0.0))
    }
}

/// 1 in each lane where a measurement `counts` and has an `sd` of zero, and else 0.
#[inline(always)]
pub(super) fn test_exactness<T: Number>(counts: T, sd: T) -> T {
    counts.with(sd, |counts, sd| if sd == 0.0 { counts } else { 0.0 })
}

/// 0 in each lane that `has_exact` observations and where `size` is rounding error beside `scale`, and else 1.
#[inline(always)]
pub(super) fn test_significance<T: Number>(has_exact: T, size: T, scale: T) -> T {
    let is_significant = size.with(scale, |size, scale| if size.abs() <= KNOWN_FRACTION * scale { 0.0 } else { 1.0 });
    has_exact.pick(is_significant, size.literal(1.0))
}
