//! The distributions that take arrays: `mvnormal`, `multinomial` and `mixture`.

use super::Law;
use super::densities::{poisson, poisson_peak};
use super::draws::running_sums;
use crate::compile::lowerer::{Lowered, Lowerer};
use crate::compile::number::Number;
use crate::compile::value::{Shape, Value};
use crate::ir::{Op, Symbol};
use crate::math::special::HALF_LN_2PI;
use std::f64::consts::TAU;

/// How far probabilities may be from summing to 1, and one of them below zero, by rounding.
const SUM_SLACK: f64 = 1e-4;
const ZERO_SLACK: f64 = 1e-6;
/// Up to this sd, the other images of a correlated angle hold less than 1e-35 of its probability.
const NARROW_JOINT_SD: f64 = 0.25;
/// The most combinations of images that the density of correlated angles sums.
const MAX_IMAGE_COMBINATIONS: usize = 125;

/// The rows of a lower-triangular factor, and the inverses of its diagonal (zero where it is singular).
struct Cholesky<'a> {
    rows: Vec<Vec<Symbol<'a>>>,
    inverses: Vec<Symbol<'a>>,
}

/// An element of a multivariate normal, given those before it.
pub(super) struct Conditional<'a> {
    pub residual: Symbol<'a>,
    pub sd: Symbol<'a>,
    inverse: Symbol<'a>,
    standard: Symbol<'a>,
}

/// Jointly normal angles. Their density is a product of wrapped normal densities, each given the images of the earlier
/// angles, so it integrates to 1 however few images are summed.
struct WrappedJoint<'a, 'f> {
    factor: &'f Cholesky<'a>,
    residuals: &'f [Symbol<'a>],
    present: &'f [Symbol<'a>],
    /// For each angle, the images that are summed on each side of the nearest one.
    image_radii: Vec<i8>,
}

impl<'a, 'f> WrappedJoint<'a, 'f> {
    fn new(factor: &'f Cholesky<'a>, residuals: &'f [Symbol<'a>], present: &'f [Symbol<'a>]) -> Self {
        // The image of an angle matters only to the later angles that are correlated with it.
        let has_dependents = |i: usize| factor.rows[i + 1..].iter().any(|row| row[i].constant() != Some(0.0));
        let with_radius = |radius: i8| {
            let image_radii = (0..residuals.len()).map(|i| if has_dependents(i) { radius } else { 0 }).collect();
            Self { factor, residuals, present, image_radii }
        };
        let mut candidates = [2, 1].into_iter().map(with_radius);
        candidates.find(|joint| joint.count_combinations() <= MAX_IMAGE_COMBINATIONS).unwrap_or_else(|| with_radius(0))
    }

    fn count_combinations(&self) -> usize {
        self.image_radii.iter().fold(1, |count, &radius| count.saturating_mul(2 * radius as usize + 1))
    }

    /// The log-density of the remaining angles, given the standardised residuals of the `earlier` ones.
    fn log_density(&self, earlier: &[Symbol<'a>]) -> Symbol<'a> {
        let sheet = self.residuals[0].sheet;
        let mut standardised = earlier.to_vec();
        let mut terms = Vec::new();
        for i in earlier.len()..self.residuals.len() {
            let row = &self.factor.rows[i];
            let inverse = self.factor.inverses[i];
            let explained = sheet.sum(standardised.iter().zip(row).map(|(&standard, &entry)| standard * entry));
            let residual = (self.residuals[i] - explained).wrap_angle();
            let nearest = (residual * inverse).square() * -0.5 + (inverse.log() - HALF_LN_2PI);
            terms.push(self.present[i].pick(nearest.wrap_normal(residual, row[i].square()), 0.0));
            // A missing angle has a loading of zero in every later row.
            if self.image_radii[i] > 0 {
                terms.push(self.average_over_images(&standardised, residual));
                break;
            }
            standardised.push(residual * inverse);
        }
        sheet.sum(terms)
    }

    /// The log-density of the angles after the one with this `residual`, averaged over its images.
    fn average_over_images(&self, earlier: &[Symbol<'a>], residual: Symbol<'a>) -> Symbol<'a> {
        let radius = self.image_radii[earlier.len()];
        let mut log_weight_sum = residual.sheet.real(f64::NEG_INFINITY);
        let mut log_weighted_sum = log_weight_sum;
        for turn in -radius..=radius {
            let standard = (residual + f64::from(turn) * TAU) * self.factor.inverses[earlier.len()];
            let log_weight = standard.square() * -0.5;
            let later = self.log_density(&[earlier, &[standard]].concat());
            log_weight_sum = log_weight_sum.log_add_exp(log_weight);
            log_weighted_sum = log_weighted_sum.log_add_exp(log_weight + later);
        }
        log_weighted_sum - log_weight_sum
    }
}

impl<'a> Lowerer<'a> {
    /// The checked probabilities in an argument, and the condition that they are valid.
    pub(super) fn probabilities(&self, law: &Law<'a>, argument: usize) -> Lowered<(Vec<Symbol<'a>>, Symbol<'a>)> {
        let (name, span) = (law.family.name(), law.spans[argument]);
        let given: Vec<Symbol> = law.arguments[argument].items.iter().map(|item| item.real()).collect();
        self.spend(given.len() * 4, span)?;
        let (least, total) = (given.iter().fold(given[0], |least, &p| least.min(p)), self.sheet.sum(given.clone()));
        let (not_negative, whole) = (least.at_least(-ZERO_SLACK), (total - 1.0).abs().at_most(SUM_SLACK));
        self.require(
            not_negative,
            || format!("the least probability of `{name}` must not be negative"),
            &[(span, least)],
        );
        self.require(whole, || format!("the sum of the probabilities of `{name}` must be 1"), &[(span, total)]);
        Ok((given.into_iter().map(|p| p.max(0.0)).collect(), not_negative & whole))
    }

    /// Factors the covariance of the elements that are `present`; the others get a variance of 1.
    fn cholesky(&self, law: &Law<'a>, present: &[Symbol<'a>], singular_too: bool) -> Lowered<Cholesky<'a>> {
        let (size, span) = (present.len(), law.spans[1]);
        let given = |i: usize, j: usize| law.arguments[1].at(i * size + j).real();
        let entry = |i: usize, j: usize| (present[i] & present[j]).pick(given(i, j), f64::from(i == j));
        let definite = if singular_too { "positive semi-definite" } else { "positive definite" };
        let rule = || format!("the covariance of `mvnormal` must be symmetric and {definite}");
        let mut factor = Cholesky { rows: Vec::new(), inverses: Vec::new() };
        for i in 0..size {
            self.spend(i * (i + 8) / 2, span)?;
            let (mut row, variance) = (Vec::<Symbol>::new(), entry(i, i));
            let mut sound = Vec::new();
            for j in 0..i {
                let rest = entry(i, j) - self.sheet.sum((0..j).map(|k| row[k] * factor.rows[j][k]));
                let negligible = variance * entry(j, j) * 1e-5;
                sound.push((entry(i, j) - entry(j, i)).square().at_most(negligible * 1e-3));
                sound.push(factor.inverses[j].above(0.0) | rest.square().at_most(negligible));
                row.push(rest * factor.inverses[j]);
            }
            let pivot = variance - self.sheet.sum(row.iter().map(|entry| entry.square()));
            let regular = pivot.above(variance * if pivot.varies().on_host() { 1e-14 } else { 2e-7 });
            sound.push(if singular_too { pivot.at_least(variance * -1e-5) & variance.at_least(0.0) } else { regular });
            self.require(self.sheet.all(sound), rule, &[]);
            row.push(regular.pick(pivot.sqrt(), 0.0));
            factor.inverses.push(regular.pick(1.0 / pivot.sqrt(), 0.0));
            factor.rows.push(row);
        }
        Ok(factor)
    }

    pub(super) fn draw_mvnormal(&self, law: &Law<'a>) -> Lowered<Vec<Number<'a>>> {
        let size = law.shape.elements();
        let factor = self.cholesky(law, &vec![self.sheet.truth(true); size], true)?;
        let noise: Vec<Symbol> = (0..size).map(|_| self.sheet.normal()).collect();
        let element = |(i, row): (usize, &Vec<Symbol<'a>>)| {
            Number::Real(
                self.sheet.sum(row.iter().zip(&noise).map(|(&entry, &z)| z * entry)) + law.arguments[0].at(i).real(),
            )
        };
        Ok(factor.rows.iter().enumerate().map(element).collect())
    }

    /// Each element of `y`, given those before it that are `present`.
    pub(super) fn conditionals(
        &self,
        law: &Law<'a>,
        y: &Value<'a>,
        present: &[Symbol<'a>],
        is_angle: bool,
    ) -> Lowered<Vec<Conditional<'a>>> {
        let (factor, mut all) = (self.cholesky(law, present, false)?, Vec::<Conditional>::new());
        for (i, (row, &inverse)) in factor.rows.iter().zip(&factor.inverses).enumerate() {
            let residual = y.at(i).minus(law.arguments[0].at(i)).real();
            let residual = present[i].pick(if is_angle { residual.wrap_angle() } else { residual }, 0.0);
            let residual = residual - self.sheet.sum(all.iter().zip(row).map(|(each, &entry)| each.standard * entry));
            all.push(Conditional { residual, sd: row[i], inverse, standard: residual * inverse });
        }
        Ok(all)
    }

    pub(super) fn mvnormal_density(
        &self,
        law: &Law<'a>,
        y: &Value<'a>,
        present: &[Symbol<'a>],
        is_angle: bool,
    ) -> Lowered<Symbol<'a>> {
        let all = self.conditionals(law, y, present, is_angle)?;
        let constants =
            all.iter().zip(present).map(|(each, present)| present.pick(each.inverse.log() - HALF_LN_2PI, 0.0));
        let nearest = self.sheet.sum(all.iter().map(|each| each.standard.square())) * -0.5 + self.sheet.sum(constants);
        if !is_angle {
            return Ok(nearest);
        }
        let size = present.len();
        let variances = (0..size).map(|i| present[i].pick(law.arguments[1].at(i * size + i).real(), 0.0));
        let is_wide = self.sheet.any(variances.map(|variance| variance.above(NARROW_JOINT_SD * NARROW_JOINT_SD)));
        if is_wide.constant() == Some(0.0) {
            return Ok(nearest);
        }
        let factor = self.cholesky(law, present, false)?;
        let residuals: Vec<Symbol> = (0..size).map(|i| y.at(i).minus(law.arguments[0].at(i)).real()).collect();
        let angles = WrappedJoint::new(&factor, &residuals, present);
        self.spend(64 * size * angles.count_combinations(), law.span)?;
        Ok(is_wide.pick(angles.log_density(&[]), nearest))
    }

    /// One binomial after another, each for its share of what is left.
    pub(super) fn draw_multinomial(&self, law: &Law<'a>) -> Lowered<Vec<Number<'a>>> {
        let (probabilities, valid) = self.probabilities(law, 1)?;
        let (valid, mut left) = (valid & self.check_arguments(law, 0, true), Self::trials(law, 0).word);
        let mut tails = running_sums(probabilities.iter().rev().copied());
        tails.reverse();
        let mut counts = Vec::new();
        for (&p, tails) in probabilities.iter().zip(tails.windows(2)) {
            // The rarer side is drawn, since 1 - p would lose its digits.
            let drawn = self.binomial(left, p.min(tails[1]) / tails[0], valid & tails[0].above(1e-37));
            let count = p.at_most(tails[1]).pick(drawn, left.with(Op::IntSub, drawn));
            left = left.with(Op::IntSub, count);
            counts.push(count.into());
        }
        counts.push(left.into());
        Ok(counts)
    }

    /// Independent Poisson counts, given their sum. The missing ones are lumped into one.
    pub(super) fn multinomial_density(
        &self,
        law: &Law<'a>,
        y: &Value<'a>,
        present: &[Symbol<'a>],
    ) -> Lowered<Symbol<'a>> {
        let (probabilities, _) = self.probabilities(law, 1)?;
        self.check_arguments(law, 0, false);
        self.spend(16 * present.len(), law.span)?;
        let (trials, zero) = (Number::Int(Self::trials(law, 0)), Number::from(self.sheet.int(0)));
        let counts: Vec<Number> = present
            .iter()
            .enumerate()
            .map(|(i, &present)| Number::Int(self.whole(y.at(i), law)).or_else(present, zero))
            .collect();
        let term = |count: Number<'a>, p: Symbol<'a>| {
            poisson(count.real(), trials.real() * p, trials.real() * p - count.real())
        };
        let unseen = self.sheet.sum(present.iter().zip(&probabilities).map(|(present, &p)| present.pick(0.0, p)));
        let seen = counts
            .iter()
            .zip(present)
            .zip(&probabilities)
            .map(|((&count, present), &p)| term(count, present.pick(p, 0.0)));
        Ok(self
            .sheet
            .sum(seen.chain([term(trials.minus(self.total(counts.clone())), unseen), -poisson_peak(trials.real())])))
    }

    pub(super) fn draw_mixture(&mut self, law: &Law<'a>, shape: Shape) -> Lowered<Vec<Number<'a>>> {
        let (weights, _) = self.probabilities(law, 0)?;
        let parts = law.parts.iter().map(|part| self.draw(part, shape)).collect::<Lowered<Vec<_>>>()?;
        let shared = law.is_joint().then(|| self.category(&weights));
        let element = |element: usize| {
            let chosen = shared.unwrap_or_else(|| self.category(&weights));
            (1..parts.len()).fold(parts[0].at(element), |value, index| {
                parts[index].at(element).or_else(chosen.with(Op::IntEqual, self.sheet.int(index as i32)), value)
            })
        };
        Ok((0..shape.elements()).map(element).collect())
    }

    pub(super) fn mixture_densities(
        &mut self,
        law: &Law<'a>,
        y: &Value<'a>,
        present: &[Symbol<'a>],
        is_angle: bool,
    ) -> Lowered<Vec<Symbol<'a>>> {
        let (weights, _) = self.probabilities(law, 0)?;
        let mut totals: Vec<Symbol> = Vec::new();
        for (part, weight) in law.parts.iter().zip(weights) {
            let mut densities = self.log_densities(part, y, present, is_angle)?;
            if law.is_joint() && !part.is_joint() {
                densities = vec![
                    self.sheet.sum(densities.iter().zip(present).map(|(&density, present)| present.pick(density, 0.0))),
                ];
            }
            let weighted = densities.into_iter().map(|density| density + weight.log()).enumerate();
            totals = weighted.map(|(i, term)| totals.get(i).map_or(term, |total| total.log_add_exp(term))).collect();
        }
        Ok(totals)
    }
}
