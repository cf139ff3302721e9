//! The Kalman update of one measurement, as nodes of the IR.

use super::dual::Dual;
use crate::ir::Symbol;
use crate::math::joint::{Entry, Joint};
use crate::math::special::HALF_LN_2PI;

/// A variable's scale is its sd plus this fraction of its mean.
const MEAN_WEIGHT: f64 = 1e-3;
/// In units of the rounding error of a scale: the sd of a state that is known exactly, the prediction sd of a redundant
/// observation, and the innovation that such an observation may have.
const KNOWN_ULPS: f64 = 64.0;
const REDUNDANT_ULPS: f64 = 1024.0;
const INNOVATION_ULPS: f64 = 16384.0;
/// In any precision, the innovation of a redundant observation may be this fraction of its scale.
const INNOVATION_FRACTION: f64 = 1e-6;

/// Whether `size` is at most about `ulps` rounding errors of `scale`, in the precision in which the program runs.
fn is_rounding_error<'a>(size: Symbol<'a>, scale: Symbol<'a>, ulps: f64) -> Symbol<'a> {
    (size / ulps + scale).equals(scale)
}

/// What a row needs if an sd may be zero. An exact observation that the earlier ones determine adds nothing to the
/// likelihood, but rounding leaves its prediction a tiny variance.
pub(super) struct ExactRow<'a> {
    /// Whether the row has an exact observation. Back ends skip all that stands behind it.
    has_exact: Symbol<'a>,
    /// Indexed by the variables of the joint, before the row's observations.
    scales: Vec<Symbol<'a>>,
}

impl<'a> ExactRow<'a> {
    /// `means` are those of the first variables of `joint`. The others have a mean of zero.
    pub fn new(has_exact: Symbol<'a>, joint: &Joint<Symbol<'a>>, means: impl Iterator<Item = Symbol<'a>>) -> Self {
        let mut scales: Vec<Symbol> = (0..joint.shifts.len()).map(|variable| joint.variance(variable).sqrt()).collect();
        for (scale, mean) in scales.iter_mut().zip(means) {
            *scale = mean.abs() * MEAN_WEIGHT + *scale;
        }
        Self { has_exact, scales }
    }

    /// Sets the `loadings` of a state to zero if the row has determined it, and its `mean` too if `shift` cancelled that.
    pub fn clear_rounding(
        &self,
        variable: usize,
        shift: Symbol<'a>,
        mean: &mut Symbol<'a>,
        loadings: &mut [Symbol<'a>],
    ) {
        let sd = Symbol::dot(loadings, loadings).sqrt();
        let is_known = self.has_exact & is_rounding_error(sd, self.scales[variable], KNOWN_ULPS);
        let is_zero = self.has_exact & is_rounding_error(mean.abs(), shift.abs(), KNOWN_ULPS);
        *mean = is_zero.pick(0.0, *mean);
        for loading in loadings {
            *loading = is_known.pick(0.0, *loading);
        }
    }
}

/// Where it does not count, its residual and slopes are 0 and its sd is 1.
pub(super) struct MaskedMeasurement<'a> {
    pub counts: Symbol<'a>,
    pub residual: Dual<'a>,
    pub sd: Symbol<'a>,
}

impl<'a> MaskedMeasurement<'a> {
    /// Conditions `joint` on the measurement, and gives its log-density.
    pub fn observe(&self, joint: &mut Joint<Symbol<'a>>, is_angle: bool, exact: Option<&ExactRow<'a>>) -> Symbol<'a> {
        let sheet = self.sd.sheet;
        let mut residual = self.residual.value;
        if is_angle {
            // The row's earlier measurements have moved the mean since the residual was wrapped.
            let innovation = joint.shift_residual(self.residual.slopes(), residual);
            residual = residual - (innovation - innovation.wrap_angle());
        }
        let terms = exact.iter().flat_map(|row| self.residual.slopes().map(|(at, slope)| slope.abs() * row.scales[at]));
        let scale = sheet.sum(terms);
        let has_exact = exact.map_or(sheet.truth(false), |row| row.has_exact);
        let test_redundancy = |variance: Symbol<'a>| {
            has_exact & (self.sd.equals(0.0) & is_rounding_error(variance.sqrt(), scale, REDUNDANT_ULPS))
        };
        let invert = |variance: Symbol<'a>| test_redundancy(variance).pick(0.0, variance.inverse_or_zero());
        let new = joint.observe_with(self.residual.slopes(), residual, self.sd, invert);

        let mut density =
            (new.residual.square() * new.inverse + new.variance.log()) * -0.5 - self.counts.pick(HALF_LN_2PI, 0.0);
        if is_angle {
            density = self.counts.pick(density.wrap_normal(new.residual, new.variance), 0.0);
        }
        let distance = new.residual.abs();
        let is_consistent =
            distance.at_most(scale * INNOVATION_FRACTION) | is_rounding_error(distance, scale, INNOVATION_ULPS);
        let log_probability = (has_exact & is_consistent).pick(0.0, f64::NEG_INFINITY);
        test_redundancy(new.variance).pick(log_probability, density)
    }
}
