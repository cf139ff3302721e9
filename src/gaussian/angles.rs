//! The innovations of observed angles.

use super::number::Number;
use crate::math::Scalar;
use crate::math::elementary::wrap_angle;
use std::f64::consts::{PI, TAU};

/// An image is omitted where its density is below exp(-this) times that of the nearest image.
const NEGLIGIBLE_LOG_RATIO: f64 = 37.0;
/// Above this variance, the Fourier series of the wrapped normal density converges faster than the sum of its images.
const FOURIER_VARIANCE: f64 = 4.0;
/// The terms of either series, on each side.
const SERIES_TERMS: u8 = 4;

/// The multiple of 2 pi that lies between `angle` and the same angle in [-pi, pi).
#[inline(always)]
pub(super) fn extract_turns<T: Number>(angle: T) -> T {
    T::from_fn(|lane| angle.at(lane) - wrap_angle(Scalar(angle.at(lane))).0)
}

/// What the other images of an angle add to the normal log-density of its innovation, in each lane where it `counts`.
#[inline(never)]
pub(super) fn sum_other_images<T: Number>(residual: T, variance: T, counts: T) -> T {
    counts.pick(residual.with(variance, compute_log_image_ratio), counts.literal(0.0))
}

/// The logarithm of the wrapped normal density over the normal density at `residual`, which is in [-pi, pi].
fn compute_log_image_ratio(residual: f64, variance: f64) -> f64 {
    if TAU * (PI - residual.abs()) >= NEGLIGIBLE_LOG_RATIO * variance {
        return 0.0;
    }
    let orders = (1..=SERIES_TERMS).map(f64::from);
    if variance > FOURIER_VARIANCE {
        let series: f64 = orders.map(|k| 2.0 * libm::exp(-0.5 * k * k * variance) * libm::cos(k * residual)).sum();
        return libm::log1p(series) + 0.5 * (libm::log(variance / TAU) + residual * residual / variance);
    }
    let shifts = orders.flat_map(|k| [k * TAU, -k * TAU]);
    libm::log1p(shifts.map(|shift| libm::exp(-shift * (residual + 0.5 * shift) / variance)).sum())
}

/// For each of `angles`, the multiple of 2 pi to subtract so that all lie within half a turn of their circular mean.
pub(super) fn compute_alignment(angles: &[f64]) -> Vec<f64> {
    let sine: f64 = angles.iter().map(|&angle| libm::sin(angle)).sum();
    let cosine: f64 = angles.iter().map(|&angle| libm::cos(angle)).sum();
    let mean = libm::atan2(sine, cosine);
    // The first angle keeps its turn, as a state that is never wrapped would.
    let centre = mean + extract_turns(angles[0] - mean);
    angles.iter().map(|&angle| extract_turns(angle - centre)).collect()
}
