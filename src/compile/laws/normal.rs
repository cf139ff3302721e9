//! Probabilities of the normal distribution that stay accurate far into its tails.

use crate::ir::{Op, Symbol};
use crate::math::special::HALF_LN_2PI;

/// The probability above `z` >= 0.
fn tail(z: Symbol<'_>) -> Symbol<'_> {
    (z.square() * -0.5).exp() * z.then(Op::ScaledNormalTail)
}

pub(in crate::compile) fn normal_cdf(z: Symbol<'_>) -> Symbol<'_> {
    z.below(0.0).pick(tail(z.abs()), 1.0 - tail(z.abs()))
}

pub(in crate::compile) fn log_cdf(z: Symbol<'_>) -> Symbol<'_> {
    let size = z.abs();
    z.below(0.0).pick(size.then(Op::ScaledNormalTail).log() - size.square() * 0.5, (-tail(size)).log1p())
}

/// An interval in standard units, mirrored if need be so that it starts at its end nearer to zero.
pub(super) struct Interval<'a> {
    pub near: Symbol<'a>,
    pub width: Symbol<'a>,
    pub mirrored: Symbol<'a>,
    far: Symbol<'a>,
}

impl<'a> Interval<'a> {
    pub fn new(mean: Symbol<'a>, sd: Symbol<'a>, low: Symbol<'a>, high: Symbol<'a>) -> Self {
        // Ends this far out are as good as infinite, and their squares still fit an f32.
        let standard = |end: Symbol<'a>| ((end - mean) / sd).max(-1e15).min(1e15);
        let (a, b) = (standard(low), standard(high));
        let mirrored = (a + b).below(0.0);
        Self { near: mirrored.pick(-b, a), far: mirrored.pick(-a, b), width: ((high - low) / sd).min(2e15), mirrored }
    }

    pub fn log_probability(&self) -> Symbol<'a> {
        let Self { near, far, .. } = *self;
        let one_sided = self.log_scaled_tail_difference() - near.square() * 0.5;
        let two_sided = (-(tail(near.abs()) + tail(far))).log1p();
        let narrow = self.log_series() - self.middle().square() * 0.5 + (self.width.log() - HALF_LN_2PI);
        self.is_narrow().pick(narrow, near.below(0.0).pick(two_sided, one_sided))
    }

    /// The log-density of a standard normal that is held to the interval, at `distance` from `near` > 0. It never forms
    /// `near`^2, which would cancel between the density and the probability.
    pub fn log_tail_density(&self, distance: Symbol<'a>) -> Symbol<'a> {
        let Self { near, width, .. } = *self;
        let narrow = self.log_series() + width.log() - width * (near * 0.5 + width * 0.125);
        let log_normaliser = self.is_narrow().pick(narrow, self.log_scaled_tail_difference() + HALF_LN_2PI);
        -log_normaliser - distance * (distance * 0.5 + near)
    }

    fn middle(&self) -> Symbol<'a> {
        (self.near + self.far) * 0.5
    }

    /// A difference of tails cancels on a narrow interval, where the Taylor series about its middle is exact.
    fn is_narrow(&self) -> Symbol<'a> {
        (self.width * (self.middle() + 1.0)).below(0.1)
    }

    /// The logarithm of the mean density on a narrow interval, over the density at its middle.
    fn log_series(&self) -> Symbol<'a> {
        let (m, w) = (self.middle().square(), self.width.square());
        let hermite = [m - 1.0, (m - 6.0) * m + 3.0, ((m - 15.0) * m + 45.0) * m - 15.0];
        let series = ((hermite[2] * (w / 322_560.0) + hermite[1] * (1.0 / 1920.0)) * w + hermite[0] * (1.0 / 24.0)) * w;
        series.log1p()
    }

    /// The logarithm of the probability times exp(`near`^2 / 2), for `near` >= 0.
    fn log_scaled_tail_difference(&self) -> Symbol<'a> {
        let scaled_near = self.near.abs().then(Op::ScaledNormalTail);
        let log_ratio = (self.far.then(Op::ScaledNormalTail) / scaled_near).log() - self.width * self.middle();
        (-log_ratio.expm1() * scaled_near).log()
    }
}
