//! Observations by their means and variances, for the methods that treat them as normal.

use super::draws::bound_size;
use super::{Family, Law};
use crate::compile::lowerer::{Lowered, Lowerer};
use crate::compile::value::Value;
use crate::ir::{Gap, Measurement, Symbol};
use std::f64::consts::SQRT_2;

/// The parts of a [`crate::ir::Term`] with the same names.
#[derive(Default)]
pub(in crate::compile) struct Moments<'a> {
    pub measurements: Vec<Measurement>,
    pub beside_normal: Option<Symbol<'a>>,
}

fn gap(residual: Symbol, sd: Symbol) -> Gap {
    Gap { residual: residual.id, sd: sd.id }
}

/// A count whose variance at a mean is `variance(mean)`. The half keeps both scales sound at zero.
fn count<'a>(y: Symbol<'a>, mean: Symbol<'a>, variance: impl Fn(Symbol<'a>) -> Symbol<'a>) -> [Gap; 2] {
    let (seen, sd) = (y.max(0.0) + 0.5, |mean: Symbol<'a>| variance(mean).max(0.25).sqrt());
    [gap(y - mean, sd(mean)), gap(seen.log() - (mean.max(0.0) + 0.5).log(), sd(seen) / seen)]
}

impl<'a> Lowerer<'a> {
    /// Of one element of `y`, or of all of them if the law is joint.
    pub fn moments(
        &self,
        law: &Law<'a>,
        y: &Value<'a>,
        present: &[Symbol<'a>],
        element: usize,
        is_angle: bool,
    ) -> Lowered<Moments<'a>> {
        // The residuals of these are no differences of angles.
        let is_angle = is_angle && !law.is_discrete() && law.family != Family::LogNormal;
        let measurement =
            |present: Symbol, [plain, steady]: [Gap; 2]| Measurement { counts: present.id, is_angle, plain, steady };
        let zero = self.sheet.real(0.0);
        if law.family == Family::MvNormal {
            let all = self.conditionals(law, y, present, is_angle)?.into_iter().zip(present);
            let measurements = all.map(|(each, &present)| measurement(present, [gap(each.residual, each.sd); 2]));
            return Ok(Moments { measurements: measurements.collect(), beside_normal: Some(zero) });
        }
        if matches!(law.family, Family::Categorical | Family::Multinomial | Family::Mixture) {
            return Ok(Moments::default());
        }
        let y = y.at(element).real();
        let around =
            |mean: Symbol<'a>, sd: Symbol<'a>| [gap(if is_angle { (y - mean).wrap_angle() } else { y - mean }, sd); 2];
        let log_y = || y.above(0.0).pick(y, 1.0).log();
        let (gaps, beside_normal) = match (law.family, &law.at(element)[..]) {
            (Family::Normal, &[mean, sd]) => (around(mean, sd), Some(zero)),
            (Family::LogNormal, &[mean, sd]) => {
                ([gap(log_y() - mean, sd); 2], Some(y.above(0.0).pick(-log_y(), f64::NEG_INFINITY)))
            }
            (Family::TruncNormal, &[mean, sd, ..]) => (around(mean, sd), None),
            // With few degrees of freedom there is no variance, and three stand in.
            (Family::StudentT, &[df, location, scale]) => {
                (around(location, scale * (2.0 / (df.max(3.0) - 2.0) + 1.0).sqrt()), None)
            }
            (Family::Cauchy, &[location, scale]) => (around(location, scale * 3.0), None),
            (Family::Laplace, &[location, scale]) => (around(location, scale * SQRT_2), None),
            (Family::Uniform, &[low, high]) => (around((low + high) * 0.5, (high - low) * (1.0 / 12_f64.sqrt())), None),
            (Family::Gamma, &[shape, rate]) => {
                let steady = gap(log_y() - (shape / rate).log(), 1.0 / shape.sqrt());
                let plain = around(shape / rate, shape.sqrt() / rate);
                (if is_angle { plain } else { [plain[0], steady] }, None)
            }
            (Family::Beta, &[a, b]) => (around(a / (a + b), (a * b / (a + b + 1.0)).sqrt() / (a + b)), None),
            (Family::Poisson, &[mean]) => (count(y, mean, |mean| mean), None),
            (Family::NegBinomial, &[mean, size]) => {
                (count(y, mean, |mean| mean * mean / bound_size(size) + mean), None)
            }
            (Family::Binomial, &[n, p]) => (count(y, n * p, |mean| mean * (1.0 - mean / n.max(1.0))), None),
            (Family::BetaBinomial, &[n, a, b]) => {
                let spread = (a + b + n) / (a + b + 1.0);
                (count(y, n * a / (a + b), |mean| mean * (1.0 - mean / n.max(1.0)) * spread), None)
            }
            _ => return Ok(Moments::default()),
        };
        Ok(Moments { measurements: vec![measurement(present[element], gaps)], beside_normal })
    }
}
