//! Draws of single numbers, as expressions in the samplers of `math`.

use super::family::MAX_POISSON_MEAN;
use super::normal::Interval;
use super::{Family, Law};
use crate::compile::lowerer::{Lowered, Lowerer};
use crate::compile::number::{Int, Number};
use crate::compile::probability::log_complement;
use crate::ir::{Op, Symbol};
use std::f64::consts::FRAC_PI_2;

/// From here up a gamma variate equals its mean to the last place, and an infinite shape acts like this one.
pub(super) const HUGE_SHAPE: f64 = 1e30;

/// The gamma shape behind a t distribution.
pub(super) fn halve_df(df: Symbol<'_>) -> Symbol<'_> {
    (df * 0.5).min(HUGE_SHAPE)
}

/// The size of a negative binomial. Zero is valid only beside a mean of zero, where any size gives the same point mass.
pub(super) fn bound_size(size: Symbol<'_>) -> Symbol<'_> {
    size.equals(0.0).pick(1.0, size.min(HUGE_SHAPE))
}

impl<'a> Lowerer<'a> {
    pub(super) fn uniform(&self) -> Symbol<'a> {
        self.sheet.draw(Op::Uniform, [])
    }

    fn signed(&self, size: Symbol<'a>) -> Symbol<'a> {
        self.uniform().below(0.5).pick(-size, size)
    }

    /// A gamma variate of rate 1, as a number and the logarithm of a factor that may underflow.
    fn gamma_parts(&self, shape: Symbol<'a>) -> (Symbol<'a>, Symbol<'a>) {
        let small = shape.below(1.0);
        let raised = small.pick(shape + 1.0, shape);
        let raised = raised.at_least(1.0).pick(raised.min(HUGE_SHAPE), 1.0);
        (self.sheet.draw(Op::Gamma, [raised]), small.pick(self.uniform().log() / shape, 0.0))
    }

    /// A gamma variate of rate 1, and of shape [`HUGE_SHAPE`] at most.
    fn gamma(&self, shape: Symbol<'a>) -> Symbol<'a> {
        let (base, log_factor) = self.gamma_parts(shape);
        base * log_factor.exp()
    }

    fn beta(&self, a: Symbol<'a>, b: Symbol<'a>) -> Symbol<'a> {
        let ((x, log_x), (y, log_y)) = (self.gamma_parts(a), self.gamma_parts(b));
        // The limit keeps the logarithm of an infinite shape finite.
        let log_excess = |shape: Symbol<'a>| shape.above(HUGE_SHAPE).pick((shape / HUGE_SHAPE).log().min(800.0), 0.0);
        let log_x = log_x + log_excess(a);
        let log_y = log_y + log_excess(b);
        let (x, y) = (x * (log_x - log_x.max(log_y)).exp(), y * (log_y - log_x.max(log_y)).exp());
        x / (x + y)
    }

    /// Dead particles and untaken branches draw too, so arguments that are not `valid` are replaced.
    pub(super) fn binomial(&self, trials: Symbol<'a>, p: Symbol<'a>, valid: Symbol<'a>) -> Symbol<'a> {
        let log_failure = valid.pick(log_complement(p), 0.0);
        self.sheet.draw(Op::Binomial, [valid.pick(trials, self.sheet.int(0)), log_failure, self.uniform()])
    }

    fn poisson(&self, mean: Symbol<'a>, valid: Symbol<'a>, law: &Law<'a>) -> Symbol<'a> {
        let (fits, name) = (mean.at_most(MAX_POISSON_MEAN), law.family.name());
        let rule =
            || format!("a draw from `{name}` must fit an `int`, so its mean must be at most {MAX_POISSON_MEAN:e}");
        self.require(fits | !valid, rule, &[(law.spans[0], mean)]);
        self.sheet.draw(Op::Poisson, [(valid & fits).pick(mean, 0.0), self.uniform()])
    }

    pub(super) fn trials(law: &Law<'a>, element: usize) -> Int<'a> {
        let trials = law.arguments[0].at(element);
        trials.int().unwrap_or_else(|| Int::of_whole(trials.real()))
    }

    pub(super) fn draw_one(&self, law: &Law<'a>, element: usize) -> Lowered<Number<'a>> {
        if law.family == Family::Categorical {
            return Ok(self.category(&self.probabilities(law, 0)?.0).into());
        }
        let valid = self.check_arguments(law, element, true);
        Ok(Number::from(match (law.family, &law.at(element)[..]) {
            (Family::Normal, &[mean, sd]) => self.sheet.normal() * sd + mean,
            (Family::LogNormal, &[mean, sd]) => (self.sheet.normal() * sd + mean).exp(),
            (Family::HalfNormal, &[sd]) => self.sheet.normal().abs() * sd,
            (Family::TruncNormal, &[mean, sd, low, high]) => {
                let Interval { near, width, mirrored, .. } = Interval::new(mean, sd, low, high);
                let usable = valid & near.is_finite();
                let distance = self.sheet.draw(Op::TruncatedNormal, [usable.pick(near, 0.0), usable.pick(width, 1.0)]);
                let origin = near.at_least(-1.0).pick(mirrored.pick(high, low), mean);
                (distance * mirrored.pick(-sd, sd) + origin).max(low).min(high)
            }
            (Family::StudentT, &[df, location, scale]) => {
                let half = halve_df(df);
                self.sheet.normal() * (half / self.gamma(half)).sqrt() * scale + location
            }
            (Family::Cauchy, &[location, scale]) => {
                let angle = self.uniform() * FRAC_PI_2;
                self.signed(angle.cos() / angle.sin()) * scale + location
            }
            (Family::Laplace, &[location, scale]) => self.signed(self.uniform().log()) * scale + location,
            (Family::Uniform, &[low, high]) => self.uniform() * (high - low) + low,
            (Family::Beta, &[a, b]) => self.beta(a, b),
            (Family::Exponential, &[rate]) => self.uniform().log() * (-1.0 / rate),
            (Family::Gamma, &[shape, rate]) => shape.above(HUGE_SHAPE).pick(shape / rate, self.gamma(shape) / rate),
            (Family::InvGamma, &[shape, scale]) => {
                shape.above(HUGE_SHAPE).pick(scale / shape, scale / self.gamma(shape))
            }
            (Family::Bernoulli, &[p]) => self.uniform().below(p).pick(self.sheet.int(1), self.sheet.int(0)),
            (Family::Binomial, &[_, p]) => self.binomial(Self::trials(law, element).word, p, valid),
            (Family::BetaBinomial, &[_, a, b]) => {
                let p = self.beta(a, b);
                self.binomial(Self::trials(law, element).word, p, valid & p.is_finite())
            }
            (Family::Poisson, &[mean]) => self.poisson(mean, valid, law),
            (Family::NegBinomial, &[mean, size]) => {
                let size = bound_size(size);
                self.poisson(self.gamma(size) * (mean / size), valid, law)
            }
            _ => unreachable!("the arguments were counted, and joint laws are drawn elsewhere"),
        }))
    }

    /// An index, drawn with the given probabilities.
    pub(super) fn category(&self, probabilities: &[Symbol<'a>]) -> Symbol<'a> {
        let sums = running_sums(probabilities.iter().copied());
        let u = self.uniform() * sums[sums.len() - 1];
        (1..sums.len())
            .fold(self.sheet.int(0), |index, next| u.at_least(sums[next - 1]).pick(self.sheet.int(next as i32), index))
    }
}

pub(super) fn running_sums<'a>(items: impl Iterator<Item = Symbol<'a>>) -> Vec<Symbol<'a>> {
    let mut sums: Vec<Symbol> = Vec::new();
    for item in items {
        sums.push(sums.last().map_or(item, |&sum| sum + item));
    }
    sums
}
