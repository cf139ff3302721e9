//! The wrapped normal density, as nodes of the IR.

use super::Symbol;
use std::f64::consts::{PI, TAU};

/// Up to this sd, the second image of a normal distribution matters only where the log-density is below -490.
const NARROW_SD: f64 = 0.1;
/// Above this sd, three Fourier terms are more accurate than five images. Both are within 1e-12 there.
const FOURIER_SD: f64 = 2.0;
/// An image is omitted where its density is below exp(-this) times that of the nearest image.
const NEGLIGIBLE_LOG_RATIO: f64 = 37.0;

/// The density at four other images over the normal density at `residual`, which is in [-pi, pi].
fn sum_other_images<'a>(residual: Symbol<'a>, variance: Symbol<'a>) -> Symbol<'a> {
    let rate = -TAU / variance;
    let second_turn = (rate * TAU).exp();
    let [near, far] = [PI - residual, residual + PI].map(|distance| (distance * rate).exp());
    near * (near * second_turn + 1.0) + far * (far * second_turn + 1.0)
}

/// The sum of 2 exp(-k^2 variance / 2) cos(k residual) up to k = 3, as a polynomial in cos(residual).
fn sum_fourier_terms<'a>(residual: Symbol<'a>, variance: Symbol<'a>) -> Symbol<'a> {
    let [first, second, third] = [1.0, 4.0, 9.0].map(|square| (variance * (-0.5 * square)).exp() * 2.0);
    let cosine = residual.cos();
    ((cosine * (third * 4.0) + second * 2.0) * cosine + (first - third * 3.0)) * cosine - second
}

impl Symbol<'_> {
    /// The wrapped normal log-density. `self` is the normal log-density at `residual`, which is in [-pi, pi].
    pub fn wrap_normal(self, residual: Self, variance: Self) -> Self {
        let is_narrow = variance.at_most(NARROW_SD * NARROW_SD);
        let needs_images = !is_narrow & residual.abs().above(PI - variance * (NEGLIGIBLE_LOG_RATIO / TAU));
        // A back end skips an operation by its innermost selection alone. Weights of 0 and 1 choose the series, so that
        // it skips both unless a lane `needs_images`.
        let is_wide = variance.above(FOURIER_SD * FOURIER_SD);
        let excess = sum_other_images(residual, variance) * is_wide.pick(0.0, 1.0)
            + sum_fourier_terms(residual, variance) * is_wide.pick(1.0, 0.0);
        needs_images.pick(is_wide.pick(-libm::log(TAU), self) + excess.log1p(), self)
    }
}
