//! Log-densities of angles.
//!
//! An angle is known only up to whole turns, so its density is the sum of the distribution's density over all its
//! images `y + 2 pi k`. The terms that a narrow distribution does not need stand behind a condition, which is folded
//! for a constant scale and lets a back end skip them for any other.

use super::densities::{IMPOSSIBLE, normal, student_t};
use super::draws::halve_df;
use super::normal::{Interval, normal_cdf};
use super::{Family, Law};
use crate::compile::lowerer::{Lowered, Lowerer};
use crate::compile::number::Number;
use crate::ir::{Op, Symbol};
use std::f64::consts::{PI, TAU};

/// Up to this scale, the second image of a Laplace distribution matters only where the log-density is below -490.
const NARROW_LAPLACE_SCALE: f64 = 0.006;
/// The other images of a t distribution are omitted where each is below exp(-this) times the nearest one.
const NEGLIGIBLE_T_LOG_RATIO: f64 = 20.0;
/// The images of a t distribution that are summed on each side. The others are integrated.
const T_IMAGES_PER_SIDE: u8 = 3;
/// The terms of the series for the incomplete beta function, which is then accurate to 1e-6.
const BETA_SERIES_TERMS: u8 = 40;
/// The images that are summed for a distribution with no closed form on the circle.
const WINDOW_IMAGES: u8 = 8;
/// The greatest probability that may lie outside those images, where no distribution function gives its value.
const MAX_OMITTED_PROBABILITY: f64 = 1e-4;

fn wrapped_cauchy<'a>(residual: Symbol<'a>, scale: Symbol<'a>) -> Symbol<'a> {
    let gap = -(-scale).expm1();
    let peak = ((2.0 - gap) / (gap * TAU)).log();
    let stretch = (scale * -0.5).exp() * 2.0 / gap;
    peak - ((residual * 0.5).sin() * stretch).square().log1p()
}

fn wrapped_laplace<'a>(residual: Symbol<'a>, scale: Symbol<'a>) -> Symbol<'a> {
    let needs_images = scale.above(NARROW_LAPLACE_SCALE);
    let distance = residual.abs();
    let nearest = -(scale * 2.0).log() - distance / scale;
    let other_side = ((distance - PI) * (2.0 / scale)).exp().log1p();
    needs_images.pick(nearest + (other_side - (-(-TAU / scale).expm1()).log()), nearest)
}

/// The density is the number of images between `low` and `high`, over the width.
fn wrapped_uniform<'a>(y: Symbol<'a>, low: Symbol<'a>, high: Symbol<'a>) -> Symbol<'a> {
    let width = high - low;
    let is_arc = width.below(TAU);
    let middle = (low + high) * 0.5;
    let nearest = (y - middle).wrap_angle() + middle;
    // An end of the arc is inside it, however `nearest` was rounded.
    let is_inside = (nearest.at_least(low) & nearest.at_most(high)) | y.equals(low) | y.equals(high);
    let turns = (width / TAU).floor();
    let image_count = reduce_to_turn(y - low).below(width - turns * TAU).pick(turns + 1.0, turns);
    is_arc.pick(is_inside.pick(-width.log(), IMPOSSIBLE), (image_count / width).log())
}

/// The same angle in [0, 2 pi).
fn reduce_to_turn(angle: Symbol<'_>) -> Symbol<'_> {
    (angle - (angle / TAU).floor() * TAU).max(0.0)
}

/// The probability that a t variable is further than `edge` from its location, where its density is `edge_density`.
/// `odds` is `edge`^2 / (df scale^2).
fn student_t_tails<'a>(half_df: Symbol<'a>, odds: Symbol<'a>, edge: f64, edge_density: Symbol<'a>) -> Symbol<'a> {
    // The incomplete beta function has one hypergeometric series for the tails and one for the centre. The first is
    // also used where the tails are below 1e-6, since the second would cancel there.
    let x = 1.0 / (odds + 1.0);
    let sums_tails = x.below(0.7) | (half_df * odds.log1p()).above(13.0);
    let argument = sums_tails.pick(x, odds * x);
    let denominator = sums_tails.pick(half_df + 1.0, 1.5);
    let mut series = half_df.sheet.real(1.0);
    for term in (0..BETA_SERIES_TERMS).rev().map(f64::from) {
        series = series * argument * ((half_df + (0.5 + term)) / (denominator + term)) + 1.0;
    }
    let scaled = series * edge_density * edge;
    sums_tails.pick(scaled / half_df, 1.0 - scaled * 2.0)
}

fn wrapped_student_t<'a>(residual: Symbol<'a>, half_df: Symbol<'a>, scale: Symbol<'a>) -> Symbol<'a> {
    let sheet = residual.sheet;
    let power = half_df + 0.5;
    let odds_at = |distance: f64| (distance / scale).square() * (0.5 / half_df);
    // Every other image is at least pi away.
    let max_odds = (odds_at(PI).log1p() - NEGLIGIBLE_T_LOG_RATIO / power).expm1();
    let needs_images = residual.square().above(max_odds / odds_at(1.0));
    let nearest = student_t(residual, half_df, scale);

    // The Euler-Maclaurin formula gives the images beyond `edge`: the probability there, and two Bernoulli polynomials
    // that integrate to zero on the circle.
    let edge = (2.0 * f64::from(T_IMAGES_PER_SIDE) + 1.0) * PI;
    let odds = odds_at(edge);
    let edge_density = student_t(sheet.real(edge), half_df, scale).exp();
    let fraction = odds / (odds + 1.0);
    let [first, second, third] = [0.0, 1.0, 2.0].map(|offset| (power + offset) * fraction);
    let slope = edge_density * first * (-2.0 / edge);
    let third_derivative = edge_density * first * second * (12.0 - third * 8.0) / (edge * edge * edge);
    let square = residual.square();
    let quadratic = square - PI * PI / 3.0;
    let quartic = (square - 2.0 * PI * PI) * square + 7.0 / 15.0 * PI * PI * PI * PI;
    let tails = student_t_tails(half_df, odds, edge, edge_density);
    let distant = (tails - quadratic * slope - quartic * (third_derivative / 12.0)) * (1.0 / TAU);

    let shifts = (1..=T_IMAGES_PER_SIDE).flat_map(|turn| [TAU, -TAU].map(|step| step * f64::from(turn)));
    let images = sheet.sum(shifts.map(|shift| (student_t(residual + shift, half_df, scale) - nearest).exp()));
    let ratio = images + (distant.max(0.0).log() - nearest).exp();
    needs_images.pick(nearest + ratio.log1p(), nearest)
}

/// Chernoff's bound on the probability that a gamma variate of rate 1 is beyond `x`, on the side away from its mean.
fn bound_gamma_tail<'a>(shape: Symbol<'a>, x: Symbol<'a>) -> Symbol<'a> {
    let ratio = (x / shape).min(1e30);
    (-shape * ratio.with(Op::LogGap, ratio - 1.0)).exp()
}

impl<'a> Lowerer<'a> {
    /// The log-density on the circle of one element of a continuous distribution, whose arguments have been checked.
    pub(super) fn wrapped_density(&self, law: &Law<'a>, element: usize, seen: Number<'a>) -> Lowered<Symbol<'a>> {
        let y = seen.real();
        let residual_from = |location: Symbol<'a>| (y - location).wrap_angle();
        Ok(match (law.family, &law.at(element)[..]) {
            (Family::Normal, &[mean, sd]) => {
                let residual = residual_from(mean);
                normal(residual, sd).wrap_normal(residual, sd.square())
            }
            (Family::StudentT, &[df, location, scale]) => {
                wrapped_student_t(residual_from(location), halve_df(df), scale)
            }
            (Family::Cauchy, &[location, scale]) => wrapped_cauchy(residual_from(location), scale),
            (Family::Laplace, &[location, scale]) => wrapped_laplace(residual_from(location), scale),
            (Family::Uniform, &[low, high]) => wrapped_uniform(y, low, high),
            (Family::Beta, _) => self.line_density(law, element, Number::Real(reduce_to_turn(y))),
            (Family::Exponential, &[rate]) => {
                let first = self.line_density(law, element, Number::Real(reduce_to_turn(y)));
                rate.above(0.0).pick(first - (-(rate * -TAU).expm1()).log(), IMPOSSIBLE)
            }
            _ => self.sum_window_images(law, element, y)?,
        })
    }

    /// Sums the images in a window around the bulk of the distribution. Those outside the window are integrated, with
    /// the first Euler-Maclaurin term, so the result integrates to 1.
    fn sum_window_images(&self, law: &Law<'a>, element: usize, y: Symbol<'a>) -> Lowered<Symbol<'a>> {
        self.spend(32 * usize::from(WINDOW_IMAGES), law.span)?;
        let zero = self.sheet.real(0.0);
        let length = TAU * f64::from(WINDOW_IMAGES);
        let start_around = |centre: Symbol<'a>| (centre - 0.5 * length).max(0.0);
        let mut image_count = WINDOW_IMAGES;
        let never = self.sheet.truth(false);
        let always = self.sheet.truth(true);
        // `is_cut` says of each end of the window whether `outside` has probability from beyond it.
        let (start, outside, is_cut) = match (law.family, &law.at(element)[..]) {
            (Family::HalfNormal, &[sd]) => (zero, normal_cdf(-length / sd) * 2.0, [never, always]),
            (Family::LogNormal, &[mean, sd]) => {
                let start = start_around(mean.exp());
                let below = start.above(0.0).pick(normal_cdf((start.log() - mean) / sd), 0.0);
                (start, below + normal_cdf((mean - (start + length).log()) / sd), [start.above(0.0), always])
            }
            (Family::TruncNormal, &[mean, sd, low, high]) => {
                if let Some(width) = (high - low).constant() {
                    image_count = image_count.min((width / TAU).ceil() as u8).max(1);
                }
                let start = (mean - 0.5 * length).min(high - length).max(low);
                let is_long = (high - low).above(length);
                let is_cut = [is_long & low.below(start), is_long & start.below(high - length)];
                let total = Interval::new(mean, sd, low, high).log_probability();
                let probability_between =
                    |from, to| (Interval::new(mean, sd, from, to).log_probability() - total).exp();
                let below = is_cut[0].pick(probability_between(low, start), 0.0);
                (start, below + is_cut[1].pick(probability_between(start + length, high), 0.0), is_cut)
            }
            (Family::Gamma, &[shape, rate]) => {
                let start = start_around(shape / rate);
                self.require_window_covers(law, shape, [start * rate, (start + length) * rate]);
                (start, zero, [never, never])
            }
            (Family::InvGamma, &[shape, scale]) => {
                let start = start_around(scale / shape);
                self.require_window_covers(law, shape, [scale / start, scale / (start + length)]);
                (start, zero, [never, never])
            }
            _ => unreachable!("every other continuous distribution has a wrapped density of its own"),
        };
        let log_density_at = |x: Symbol<'a>| self.line_density(law, element, Number::Real(x));
        // Whole turns are added to `y` itself, so that an image at an end of the support is not rounded past it.
        let first_turn = -((y - start) / TAU).floor();
        let get_image = |index: u8| (first_turn + f64::from(index)) * TAU + y;
        let density_drop = is_cut[0].pick(log_density_at(start).exp(), 0.0)
            - is_cut[1].pick(log_density_at(start + length).exp(), 0.0);
        let distant = (density_drop * (get_image(0) - start - PI) + outside).max(0.0) / TAU;
        Ok((0..image_count).fold(distant.log(), |total, index| total.log_add_exp(log_density_at(get_image(index)))))
    }

    /// `ends` are those of the window, on the scale of a gamma variate of rate 1.
    fn require_window_covers(&self, law: &Law<'a>, shape: Symbol<'a>, ends: [Symbol<'a>; 2]) {
        let omitted = bound_gamma_tail(shape, ends[0]) + bound_gamma_tail(shape, ends[1]);
        let name = law.family.name();
        let rule = || {
            format!(
                "`{name}` is too wide for an `angle`: all but {MAX_OMITTED_PROBABILITY:e} of its probability must lie \
                 within {WINDOW_IMAGES} turns"
            )
        };
        self.require(omitted.at_most(MAX_OMITTED_PROBABILITY), rule, &[(law.spans[0], shape)]);
    }
}
