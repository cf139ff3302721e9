//! Priors on the logarithmic scale, where a value that rounds to a bound keeps its probability.
//!
//! Nearly half of `gamma(0.001, 0.001)` is below the smallest f64, and a third of `beta(0.01, 0.01)` rounds to 1. The
//! logarithms of such values are ordinary numbers, so these priors are drawn and evaluated through them.

use super::densities::poisson_peak;
use super::{Family, Law};
use crate::compile::lowerer::{Lowered, Lowerer};
use crate::compile::prior::LogScaleValue;
use crate::compile::value::Shape;
use crate::ir::{Op, Symbol};
use crate::math::special::HALF_LN_2PI;

/// The lowering work that one element is charged.
const ELEMENT_COST: usize = 24;

impl Law<'_> {
    /// Whether this prior can have probability at values that round to an end of its range.
    pub fn needs_log_scale(&self) -> bool {
        match self.family {
            Family::Gamma | Family::InvGamma | Family::LogNormal | Family::Beta => true,
            Family::Mixture => !self.is_joint() && self.parts.iter().any(Self::needs_log_scale),
            _ => false,
        }
    }
}

/// The log-density of ln X, for a gamma variate X whose ratio to its mean has the logarithm `log_ratio`.
fn compute_log_gamma_density<'a>(shape: Symbol<'a>, log_ratio: Symbol<'a>) -> Symbol<'a> {
    poisson_peak(shape) + shape.log() + shape * (log_ratio - log_ratio.expm1())
}

/// The log-density of logit X, for a beta variate X.
fn compute_logit_beta_density<'a>(a: Symbol<'a>, b: Symbol<'a>, x: LogScaleValue<'a>) -> Symbol<'a> {
    let total = a + b;
    let kernel = a * (x.log - (a / total).log()) + b * (x.log_complement - (b / total).log());
    kernel + poisson_peak(a) + poisson_peak(b) - poisson_peak(total) + (a / total * b).log()
}

impl<'a> Lowerer<'a> {
    /// The logarithm of a gamma variate of rate 1. For a shape under 1, it is that of Gamma(shape + 1) U^(1 / shape).
    fn draw_log_gamma(&self, shape: Symbol<'a>) -> Symbol<'a> {
        let is_small = shape.below(1.0);
        let raised_shape = is_small.pick(shape + 1.0, shape);
        let sampled_shape = (raised_shape.at_least(1.0) & raised_shape.is_finite()).pick(raised_shape, 1.0);
        self.sheet.draw(Op::Gamma, [sampled_shape]).log() + is_small.pick(self.uniform().log() / shape, 0.0)
    }

    /// Draws one `element` of a parameter of this `shape`.
    pub fn draw_on_log_scale(&self, law: &Law<'a>, shape: Shape, element: usize) -> Lowered<LogScaleValue<'a>> {
        law.fits(shape)?;
        self.spend(ELEMENT_COST, law.span)?;
        Ok(match (law.family, &law.at(element)[..]) {
            (Family::Gamma, &[shape, rate]) => LogScaleValue::from_log(self.draw_log_gamma(shape) - rate.log()),
            (Family::InvGamma, &[shape, scale]) => LogScaleValue::from_log(scale.log() - self.draw_log_gamma(shape)),
            (Family::LogNormal, &[mean, sd]) => LogScaleValue::from_log(self.sheet.normal() * sd + mean),
            (Family::Beta, &[a, b]) => LogScaleValue::from_logit(self.draw_log_gamma(a) - self.draw_log_gamma(b)),
            (Family::Mixture, _) => {
                let (weights, _) = self.probabilities(law, 0)?;
                let chosen_index = self.category(&weights);
                let mut drawn = self.draw_on_log_scale(&law.parts[0], shape, element)?;
                for (index, part) in law.parts.iter().enumerate().skip(1) {
                    let is_chosen = chosen_index.with(Op::IntEqual, self.sheet.int(index as i32));
                    drawn = LogScaleValue::select(is_chosen, self.draw_on_log_scale(part, shape, element)?, drawn);
                }
                drawn
            }
            _ => LogScaleValue::from_value(self.draw_one(law, element)?.real()),
        })
    }

    /// The log-density of one `element` at `x`, with respect to the value itself.
    pub fn compute_density_on_log_scale(
        &self,
        law: &Law<'a>,
        element: usize,
        x: LogScaleValue<'a>,
    ) -> Lowered<Symbol<'a>> {
        self.spend(ELEMENT_COST, law.span)?;
        if !law.needs_log_scale() {
            return self.density_of_one(law, element, x.value.into(), false);
        }
        if law.family == Family::Mixture {
            let (weights, _) = self.probabilities(law, 0)?;
            let mut total = self.sheet.real(f64::NEG_INFINITY);
            for (part, weight) in law.parts.iter().zip(weights) {
                total = total.log_add_exp(self.compute_density_on_log_scale(part, element, x)? + weight.log());
            }
            return Ok(total);
        }
        self.check_arguments(law, element, false);
        let density_of_log = match (law.family, &law.at(element)[..]) {
            (Family::Gamma, &[shape, rate]) => compute_log_gamma_density(shape, x.log + (rate.log() - shape.log())),
            (Family::InvGamma, &[shape, scale]) => {
                compute_log_gamma_density(shape, (scale.log() - shape.log()) - x.log)
            }
            (Family::LogNormal, &[mean, sd]) => ((x.log - mean) / sd).square() * -0.5 - sd.log() - HALF_LN_2PI,
            (Family::Beta, &[a, b]) => {
                let density = compute_logit_beta_density(a, b, x) - x.log_complement;
                x.value.below(1.0).pick(density, f64::NEG_INFINITY)
            }
            _ => unreachable!("`needs_log_scale` is true for these families alone"),
        };
        // In a mixture, another component can put `x` outside this one's range.
        Ok(x.value.above(0.0).pick(density_of_log - x.log, f64::NEG_INFINITY))
    }
}
