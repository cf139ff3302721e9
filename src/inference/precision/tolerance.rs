//! How much rounding each value of a row may have, given what it has done in earlier rows.

use crate::ir::paired::PairedValue;

/// The fraction of one row's noise that rounding may reach.
const NOISE_FRACTION: f64 = 1e-2;
/// The fraction of the noise of all rows together that the sum of their rounding errors may reach.
const DRIFT_FRACTION: f64 = 0.05;
/// A state with no noise accumulates its errors, which must stay under these fractions of its magnitude and its range.
const MAGNITUDE_FRACTION: f64 = 1e-5;
const RANGE_FRACTION: f64 = 1e-3;
/// The fraction of its magnitude by which an output with no noise may be off.
const OUTPUT_FRACTION: f64 = 1e-4;
/// The relative error of a Gaussian filter's own mean or covariance factor.
const INTERNAL_FRACTION: f64 = 1e-2;
/// A log-density may be off by this much times one more than its root, or else by a fraction of its noise.
const LOG_DENSITY_ERROR: f64 = 2e-4;
const LOG_DENSITY_NOISE_FRACTION: f64 = 1e-3;
/// A log-density below this is zero for every purpose.
const MIN_LOG_DENSITY: f64 = -1e20;
/// If a noisy state of one particle is this close to the underflow of f32 at 1e-38, that of others is past it.
const MIN_STATE_MAGNITUDE: f64 = 1e-30;
/// At this multiple of its noise, a state is rounded by up to a sixteenth of that noise.
const MAX_MAGNITUDE_PER_NOISE: f64 = 1_048_576.0;
/// How far other particles may exceed the audited one, in a state that has noise of its own and in one that has not.
const NOISY_HEADROOM: f64 = 16.0;
const NOISE_FREE_HEADROOM: f64 = 1024.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    State,
    /// A state that a method adds to those of the model.
    InternalState,
    /// An output, or a simulated observation.
    Output,
    LogDensity,
}

/// What one value has done in the rows so far.
#[derive(Clone, Copy)]
pub struct History {
    pub quantity: Quantity,
    min: f64,
    max: f64,
    /// The sums, over rows, of the signed rounding errors and of the variances of the noise.
    drift: f64,
    variance: f64,
    /// The sum of the noise's binary exponents, over the rows that had noise.
    noise_exponent_sum: i64,
    noisy_row_count: i64,
}

impl History {
    pub fn new(quantity: Quantity) -> Self {
        Self {
            quantity,
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
            drift: 0.0,
            variance: 0.0,
            noise_exponent_sum: 0,
            noisy_row_count: 0,
        }
    }

    /// Whether `value` is rounded by too much, in a row whose noise has the scale `noise`.
    #[inline]
    pub fn rejects(&self, value: PairedValue, noise: f64) -> bool {
        let magnitude = value.double.abs();
        let tolerance = match self.quantity {
            Quantity::LogDensity if !value.double.is_finite() || value.double <= MIN_LOG_DENSITY => return false,
            Quantity::LogDensity => {
                (LOG_DENSITY_ERROR * (1.0 + magnitude.sqrt())).max(LOG_DENSITY_NOISE_FRACTION * noise)
            }
            Quantity::InternalState => INTERNAL_FRACTION * magnitude.max(noise),
            Quantity::State if noise > 0.0 && magnitude > 0.0 && magnitude < MIN_STATE_MAGNITUDE => return true,
            Quantity::State | Quantity::Output if noise > 0.0 => NOISE_FRACTION * noise,
            Quantity::Output => OUTPUT_FRACTION * magnitude.max(self.max_magnitude()),
            Quantity::State => {
                let range = self.max.max(value.double) - self.min.min(value.double);
                let relative_tolerance = MAGNITUDE_FRACTION * magnitude.max(self.max_magnitude());
                if range > 0.0 { relative_tolerance.min(RANGE_FRACTION * range) } else { relative_tolerance }
            }
        };
        value.rounding_error() > tolerance
    }

    #[inline]
    pub fn record_value(&mut self, value: f64) {
        self.min = self.min.min(value);
        self.max = self.max.max(value);
    }

    /// Records one row's rounding error and its `noise`, which is above zero.
    #[inline]
    pub fn record_noise(&mut self, value: PairedValue, noise: f64) {
        self.drift += value.single - value.double;
        // `noise` is the difference of two draws, which has twice the variance of one.
        self.variance += noise * noise / 2.0;
        self.noise_exponent_sum += i64::from(libm::ilogb(noise));
        self.noisy_row_count += 1;
    }

    /// Whether rounding errors that are harmless one by one have added up in one direction.
    #[inline]
    pub fn has_drifted(&self) -> bool {
        self.drift * self.drift > DRIFT_FRACTION * DRIFT_FRACTION * self.variance
    }

    /// The magnitude of the state up to which f32 is enough, after `row_count` rows.
    pub fn compute_bound(&self, row_count: usize) -> f64 {
        let is_mostly_noisy = 2 * self.noisy_row_count as usize > row_count;
        let headroom = if is_mostly_noisy { NOISY_HEADROOM } else { NOISE_FREE_HEADROOM };
        let mean_exponent = self.noise_exponent_sum.checked_div(self.noisy_row_count);
        let typical_noise = mean_exponent.map_or(0.0, |exponent| libm::scalbn(1.0, exponent as i32));
        let bound = (headroom * self.max_magnitude()).max(MAX_MAGNITUDE_PER_NOISE * typical_noise);
        // A state that never left zero has no scale, but may still be an indicator.
        if bound > 0.0 { bound } else { 1.0 }
    }

    #[inline]
    fn max_magnitude(&self) -> f64 {
        self.max.max(-self.min).max(0.0)
    }
}
