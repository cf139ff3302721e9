//! Log-densities of single numbers.
//!
//! Those with factorials are built on one kernel, after Loader (2000): Stirling's formula is applied by hand, so that
//! the huge terms which would cancel are never formed.

use super::draws::{bound_size, halve_df};
use super::normal::Interval;
use super::{Family, Law};
use crate::compile::lowerer::{Lowered, Lowerer};
use crate::compile::number::Number;
use crate::compile::probability::{complement, has_log_tails, log_complement, log_probability};
use crate::ir::{Op, Symbol};
use crate::math::special::HALF_LN_2PI;
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI};

pub(super) const IMPOSSIBLE: f64 = f64::NEG_INFINITY;
/// Below this probability, a binomial log-density is linear in its logarithm, for any count that fits an `int`.
const TINY_PROBABILITY: f64 = 1e-26;
/// Below this size of a negative binomial, the square that its kernel forms at a count of zero may underflow.
const TINY_SIZE: f64 = 1e-15;
/// A truncation interval this far from the mean has a density that is computed from its nearer end.
const FAR_TAIL_SDS: f64 = 8.0;

/// ln(k^k e^-k / k!), for a real k >= 0.
pub(super) fn poisson_peak(k: Symbol<'_>) -> Symbol<'_> {
    let safe = k.above(0.0).pick(k, 1.0);
    k.above(0.0).pick(safe.log() * -0.5 - safe.then(Op::StirlingError) - HALF_LN_2PI, 0.0)
}

/// ln(mean^k e^-mean / k!) for a real k, where `excess` is mean - k.
pub(super) fn poisson<'a>(k: Symbol<'a>, mean: Symbol<'a>, excess: Symbol<'a>) -> Symbol<'a> {
    let inverse = 1.0 / k.above(0.0).pick(k, 1.0);
    let peak = k.below(0.0).pick(IMPOSSIBLE, poisson_peak(k));
    peak - k.above(0.0).pick((mean * inverse).with(Op::LogGap, excess * inverse) * k, mean)
}

/// The binomial log-probability of k successes and j failures, which may be real. `excess` is (k + j) p - k.
fn binomial<'a>(
    k: Symbol<'a>,
    j: Symbol<'a>,
    n: Symbol<'a>,
    [p, q]: [Symbol<'a>; 2],
    excess: Symbol<'a>,
) -> Symbol<'a> {
    poisson(k, n * p, excess) + (poisson(j, n * q, -excess) - poisson_peak(n))
}

/// The binomial log-probability of `successes` and `failures` in `n` trials.
fn binomial_at<'a>(successes: Symbol<'a>, failures: Symbol<'a>, n: Symbol<'a>, p: Symbol<'a>) -> Symbol<'a> {
    let q = complement(p);
    let kernel = |p: Symbol<'a>, q: Symbol<'a>| binomial(successes, failures, n, [p, q], failures * p - successes * q);
    if !has_log_tails(p) {
        return kernel(p, q);
    }
    // The kernel gets probabilities that cannot underflow, and the link function supplies the rest of the logarithm.
    let remainder = |count: Symbol<'a>, probability: Symbol<'a>| {
        let is_tiny = probability.below(TINY_PROBABILITY) & count.above(0.0);
        is_tiny.pick(count * (log_probability(probability) - libm::log(TINY_PROBABILITY)), 0.0)
    };
    kernel(p.max(TINY_PROBABILITY), q.max(TINY_PROBABILITY)) + (remainder(successes, p) + remainder(failures, q))
}

/// ln(p^a q^b / B(a, b))
fn beta_kernel<'a>(a: Symbol<'a>, b: Symbol<'a>, [p, q]: [Symbol<'a>; 2]) -> Symbol<'a> {
    binomial(a, b, a + b, [p, q], b * p - a * q) + (a / (a + b) * b).log()
}

/// The density at an end of the range, where it goes like distance^(shape - 1).
fn at_edge<'a>(shape: Symbol<'a>, if_flat: Symbol<'a>) -> Symbol<'a> {
    shape.equals(1.0).pick(if_flat, shape.above(1.0).pick(IMPOSSIBLE, f64::INFINITY))
}

pub(super) fn normal<'a>(residual: Symbol<'a>, sd: Symbol<'a>) -> Symbol<'a> {
    // The half in front of the square goes with whichever factor is computed less often. With an sd of zero the square
    // is infinite, and the logarithm must not cancel it.
    let (scaled, log_sd) = match sd.inside(Op::Exp) {
        Some(log_sd) if log_sd.varies() >= residual.varies() => {
            ((residual * FRAC_1_SQRT_2) * (-log_sd).then(Op::FiniteExp), log_sd)
        }
        Some(log_sd) => (residual * ((-log_sd).then(Op::FiniteExp) * FRAC_1_SQRT_2), log_sd),
        None if sd.varies() < residual.varies() => (residual * (FRAC_1_SQRT_2 / sd), sd.log().max(-800.0)),
        None => (residual * FRAC_1_SQRT_2 / sd, sd.log().max(-800.0)),
    };
    (-HALF_LN_2PI - log_sd) - scaled.square()
}

pub(super) fn student_t<'a>(residual: Symbol<'a>, half_df: Symbol<'a>, scale: Symbol<'a>) -> Symbol<'a> {
    let gammas =
        half_df * (0.5 / half_df).log1p() + (half_df + 0.5).then(Op::StirlingError) - half_df.then(Op::StirlingError);
    let spread = ((residual / scale).square() * (0.5 / half_df)).log1p();
    (gammas - (0.5 + HALF_LN_2PI) - scale.log()) - spread * (half_df + 0.5)
}

impl<'a> Lowerer<'a> {
    pub(super) fn density_of_one(
        &self,
        law: &Law<'a>,
        element: usize,
        seen: Number<'a>,
        is_angle: bool,
    ) -> Lowered<Symbol<'a>> {
        let seen = if law.is_discrete() { Number::Int(self.whole(seen, law)) } else { seen };
        let y = seen.real();
        if law.family == Family::Categorical {
            let (probabilities, _) = self.probabilities(law, 0)?;
            let choose = |rest, (index, &p): (usize, &Symbol<'a>)| y.equals(index as f64).pick(p, rest);
            return Ok(probabilities.iter().enumerate().fold(self.sheet.real(0.0), choose).log());
        }
        self.check_arguments(law, element, false);
        if is_angle && !law.is_discrete() {
            return self.wrapped_density(law, element, seen);
        }
        Ok(self.line_density(law, element, seen))
    }

    /// The log-density on the real line of one element of a distribution, whose arguments have been checked.
    pub(super) fn line_density(&self, law: &Law<'a>, element: usize, seen: Number<'a>) -> Symbol<'a> {
        let y = seen.real();
        // Two ints are subtracted exactly.
        let from = |argument: usize| seen.minus(law.arguments[argument].at(element)).real();
        let positive = y.above(0.0).pick(y, 1.0);
        match (law.family, &law.at(element)[..]) {
            (Family::Normal, &[_, sd]) => normal(from(0), sd),
            (Family::LogNormal, &[mean, sd]) => {
                normal(positive.log() - mean, sd) - y.above(0.0).pick(positive.log(), f64::INFINITY)
            }
            (Family::HalfNormal, &[sd]) => normal(y, sd) + y.at_least(0.0).pick(LN_2, IMPOSSIBLE),
            (Family::TruncNormal, &[mean, sd, low, high]) => {
                let interval = Interval::new(mean, sd, low, high);
                let is_far_out = interval.near.above(FAR_TAIL_SDS);
                let in_tail = interval.log_tail_density(interval.mirrored.pick(high - y, y - low) / sd) - sd.log();
                let density = is_far_out.pick(in_tail, normal(from(0), sd) - interval.log_probability());
                (y.at_least(low) & y.at_most(high) & !mean.abs().equals(f64::INFINITY)).pick(density, IMPOSSIBLE)
            }
            (Family::StudentT, &[df, _, scale]) => student_t(from(1), halve_df(df), scale),
            (Family::Cauchy, &[_, scale]) => -(scale * PI).log() - (from(0) / scale).square().log1p(),
            (Family::Laplace, &[_, scale]) => -(scale * 2.0).log() - from(0).abs() / scale,
            (Family::Uniform, &[low, high]) => {
                (y.at_least(low) & y.at_most(high)).pick(-(high - low).log(), IMPOSSIBLE)
            }
            (Family::Beta, &[a, b]) => {
                let inside = beta_kernel(a, b, [y, 1.0 - y]) - (y.log() + (-y).log1p());
                let edges =
                    y.equals(0.0).pick(at_edge(a, b.log()), y.equals(1.0).pick(at_edge(b, a.log()), IMPOSSIBLE));
                (y.above(0.0) & y.below(1.0)).pick(inside, edges)
            }
            (Family::Exponential, &[rate]) => y.at_least(0.0).pick(rate.log().min(800.0) - rate * y, IMPOSSIBLE),
            (Family::Gamma, &[shape, rate]) => {
                let inside = poisson(shape, rate * positive, rate * positive - shape) + (shape.log() - positive.log());
                y.above(0.0).pick(inside, y.equals(0.0).pick(at_edge(shape, rate.log()), IMPOSSIBLE))
            }
            (Family::InvGamma, &[shape, scale]) => {
                let inside =
                    poisson(shape, scale / positive, scale / positive - shape) + (shape.log() - positive.log());
                y.above(0.0).pick(inside, IMPOSSIBLE)
            }
            (Family::Bernoulli, &[p]) => {
                y.equals(1.0).pick(log_probability(p), y.equals(0.0).pick(log_complement(p), IMPOSSIBLE))
            }
            (Family::Binomial, &[n, p]) => binomial_at(y, -from(0), n, p),
            (Family::BetaBinomial, &[n, a, b]) => {
                // Bayes' rule holds at any p, and at the posterior mean all three terms are small.
                let failures = -from(0);
                let (after_a, after_b) = (a + y.max(0.0), b + failures.max(0.0));
                let [p, q] = [after_a, after_b].map(|part| part / (after_a + after_b));
                let prior_over_posterior = beta_kernel(a, b, [p, q]) - beta_kernel(after_a, after_b, [p, q]);
                let density = binomial(y, failures, n, [p, q], failures * p - y * q) + prior_over_posterior;
                let point_mass = a.equals(0.0).pick(y, failures).equals(0.0).pick(0.0, IMPOSSIBLE);
                (a.equals(0.0) | b.equals(0.0)).pick(point_mass, density)
            }
            (Family::Poisson, &[mean]) => poisson(y, mean, -from(0)),
            (Family::NegBinomial, &[mean, size]) => {
                let size = bound_size(size);
                let (n, q) = (y.max(0.0) + size, size / (mean + size));
                let density = binomial(y, size, n, [mean / (mean + size), q], -from(0) * q) + (size / n).log();
                let is_tiny_at_zero = y.equals(0.0) & size.below(TINY_SIZE);
                let density = is_tiny_at_zero.pick(size * (size.log() - (mean + size).log()), density);
                mean.equals(f64::INFINITY).pick(IMPOSSIBLE, density)
            }
            _ => unreachable!("the arguments were counted, and joint laws are weighed elsewhere"),
        }
    }
}
