//! The samplers that need a loop. All others are expressions in these and in uniform and normal draws.
//!
//! Arguments are taken to be valid and finite; the model's checks see to that.

use super::elementary::{exp, exp_and_expm1, expm1, log_gap, log_positive, log1p};
use super::lanes::{Real, TERMS_PER_TURN, Word, by_precision};
use super::random::{Draw, normal_pair, uniform};
use super::special::stirling_series;
use std::f64::consts::{LN_2, TAU};

/// Counts are drawn by inversion while the probability of zero is above e^-this, and by rejection beyond.
const INVERSION_LIMIT: f64 = 64.0;
/// No law that is drawn by inversion gets this far with a probability over 1e-20.
const WALK_END: f64 = 160.0;
/// The least mean at which Hörmann's hats hold.
const REJECTION_START: f64 = 10.0;

/// A law on 0, 1, 2, ... in which P(k) / P(k - 1) = `rise` / k - `fall`.
#[derive(Clone, Copy)]
struct Recurrence<R> {
    log_zero: R,
    rise: R,
    fall: R,
}

/// Draws a count by walking up its probabilities. It gives [`WALK_END`] or more for the sliver that is left over.
///
/// It compares `u` with the probability of a count above zero, so that rare events keep their relative accuracy. The
/// terms are shrunk by more than their rounding error: a sum over 1 would cut off the upper tail.
#[inline(always)]
fn invert<R: Real>(wanted: R::Mask, law: Recurrence<R>, u: R) -> R {
    let (none, negated) = exp_and_expm1(law.log_zero);
    let slack = law.log_zero.plus(-1.0).times(4.0 * by_precision::<R, _>(f32::EPSILON as f64, f64::EPSILON));
    // It is below zero until the walk has passed the draw, and its sign bits are counted, which takes no comparison.
    let excess = u + negated;
    R::repeat(
        wanted & excess.below(0.0),
        [R::select(wanted, u.constant(0.0), u.constant(WALK_END)), none + none * slack, excess],
        #[inline(always)]
        |[count, mut term, mut excess], turn| {
            let mut steps = excess.top_bits().constant(0);
            for index in 0..TERMS_PER_TURN {
                steps = steps + (excess.top_bits() >> 31);
                term = term * (law.rise * u.reciprocal(turn, index) - law.fall);
                excess = excess + term;
            }
            let count = count + R::from_int(steps);
            ([count, term, excess], excess.below(0.0) & count.below(WALK_END))
        },
    )
}

/// The log-probability, but for a constant, that a Poisson count lies `excess` above its mean.
///
/// Stirling's formula is expanded about the mean, so nothing cancels however large that is.
#[inline(always)]
fn poisson_shape<R: Real>(excess: R, mean: R, inverse_mean: R) -> R {
    let step = excess.plus(1.0);
    let (z, d) = (mean + step, step * inverse_mean);
    (z.plus(-0.5) * log_gap(z * inverse_mean, d) - step.plus(-0.5) * d) - stirling_series(z)
}

/// The constants of Hörmann's (1993) transformed rejection. Counts are offsets from the whole part of the mean.
#[derive(Clone, Copy)]
struct Hat<R> {
    a: R,
    b: R,
    centre: R,
    /// A height under which no test is needed.
    squeeze: R,
    scale: R,
    lowest: R,
    highest: R,
}

#[inline(always)]
fn reject<R: Real>(wanted: R::Mask, hat: Hat<R>, draw: Draw<R::Word>, log_target: impl Fn(R) -> R) -> R {
    R::repeat(
        wanted,
        [hat.a.constant(0.0)],
        #[inline(always)]
        |_, turn| {
            let words = draw.attempt(hat.a.turn_number(turn));
            let (u, v) = (uniform::<R>(words[0]).plus(-0.5), uniform::<R>(words[1]));
            let margin = (u.constant(0.5) - u.abs()).max(u.constant(1e-9));
            let stretch = u.constant(1.0) / margin;
            let offset = (((hat.a + hat.a) * stretch + hat.b) * u + hat.centre).floor();
            let possible = hat.lowest.at_most(offset) & offset.at_most(hat.highest);
            let offset = R::select(possible, offset, u.constant(0.0));
            let height = v * hat.scale / (hat.a * stretch * stretch + hat.b);
            let under = (margin.above(0.07) & v.less(hat.squeeze)) | log_positive(height).less(log_target(offset));
            ([offset], !(possible & under))
        },
    )
}

/// Joins the two methods. The sliver that inversion leaves goes to rejection, or to the mode if the mean is small.
#[inline(always)]
fn draw_count<R: Real>(
    law: Recurrence<R>,
    most: R,
    u: R,
    mean: impl FnOnce() -> R,
    by_rejection: impl FnOnce(R::Mask, R) -> R,
) -> R::Word {
    let count = invert(law.log_zero.above(-INVERSION_LIMIT), law, u);
    let open = !(count.below(WALK_END) & count.at_most(most));
    let mean = R::when(open, u.constant(0.0), mean);
    let rejecting = mean.above(REJECTION_START);
    let offset = R::when(
        rejecting,
        count,
        #[inline(always)]
        || by_rejection(rejecting, mean),
    );
    mean.to_int() + R::select(open & !rejecting, u.constant(0.0), offset).to_int()
}

/// `u` is a uniform draw of its own. The mean must leave the count room in an `i32`.
#[inline(always)]
pub fn poisson<R: Real>(mean: R, u: R, draw: Draw<R::Word>) -> R::Word {
    let law = Recurrence { log_zero: -mean, rise: mean, fall: u.constant(0.0) };
    draw_count(
        law,
        u.constant(WALK_END),
        u,
        #[inline(always)]
        || mean,
        #[inline(always)]
        |wanted, mean| {
            let mean = mean.max(u.constant(REJECTION_START));
            let (whole, inverse) = (mean.floor(), u.constant(1.0) / mean);
            let b = mean.sqrt().times(2.53).plus(0.931);
            let hat = Hat {
                a: b.times(0.02483).plus(-0.059),
                b,
                centre: (mean - whole).plus(0.43),
                squeeze: (u.constant(-3.6224) / b.plus(-2.0)).plus(0.9277),
                scale: (u.constant(1.1328) / b.plus(-3.4)).plus(1.1239) * mean.times(TAU).sqrt(),
                lowest: -whole,
                highest: u.constant(1e8),
            };
            reject(
                wanted,
                hat,
                draw,
                #[inline(always)]
                |offset| poisson_shape(offset - (mean - whole), mean, inverse),
            )
        },
    )
}

/// It takes the logarithm of the chance of a failure, which models mostly have at hand: a rate times a time.
/// `u` is a uniform draw of its own.
#[inline(always)]
pub fn binomial<R: Real>(trials: R::Word, log_failure: R, u: R, draw: Draw<R::Word>) -> R::Word {
    let (one, mirrored) = (u.constant(1.0), log_failure.below(-LN_2));
    let log_q = R::when(
        mirrored,
        log_failure,
        #[inline(always)]
        || log1p(-exp(log_failure)),
    );
    let (n, odds) = (R::from_int(trials), expm1(-log_q));
    let law = Recurrence { log_zero: n * log_q, rise: n.plus(1.0) * odds, fall: odds };
    let count = draw_count(
        law,
        n,
        u,
        #[inline(always)]
        || n * (odds / odds.plus(1.0)),
        #[inline(always)]
        |wanted, mean| {
            let p = odds / odds.plus(1.0);
            let q = one - p;
            let mean = mean.max(u.constant(REJECTION_START));
            let (whole, failures) = (mean.floor(), (n - mean).max(mean));
            let (fraction, inverse, inverse_failures) = (mean - whole, one / mean, one / failures);
            // A binomial is a Poisson count of successes and one of failures, given their sum.
            let shape = {
                #[inline(always)]
                |offset: R| {
                    let excess = offset - fraction;
                    poisson_shape(excess, mean, inverse) + poisson_shape(-excess, failures, inverse_failures)
                }
            };
            let at_mode = shape((fraction + p).floor());
            let sd = (mean * q).sqrt();
            let b = sd.times(2.53).plus(1.15);
            let inverse_b = one / b;
            let hat = Hat {
                a: (b.times(0.0248) + p.times(0.01)).plus(-0.0873),
                b,
                centre: fraction.plus(0.5),
                squeeze: inverse_b.times(-4.2).plus(0.92),
                scale: inverse_b.times(5.1).plus(2.83) * sd,
                lowest: -whole,
                highest: (n - whole).min(u.constant(1e8)),
            };
            reject(
                wanted,
                hat,
                draw,
                #[inline(always)]
                |offset| shape(offset) - at_mode,
            )
        },
    );
    Word::select(mirrored, trials - count, count)
}

/// A gamma variate of rate 1 and `shape` >= 1 (Marsaglia and Tsang 2000).
#[inline(always)]
pub fn gamma<R: Real>(shape: R, draw: Draw<R::Word>) -> R {
    let d = shape.plus(-1.0 / 3.0);
    let c = d.constant(1.0 / 3.0) / d.sqrt();
    let cube = R::repeat(
        d.above(0.0),
        [d.constant(1.0)],
        #[inline(always)]
        |_, turn| {
            let words = draw.attempt(d.turn_number(turn));
            let (x, _) = normal_pair::<R>(words[0], words[1]);
            let step = c * x;
            let root = step.plus(1.0);
            let (cube, growth) = (root * root * root, (step.plus(3.0) * step).plus(3.0) * step);
            let bound = (x * x).times(0.5) - d * log_gap(cube, growth);
            ([cube], !(root.above(0.0) & log_positive(uniform::<R>(words[2])).less(bound)))
        },
    );
    d * cube
}

/// A standard normal held to [`low`, `low` + `width`], where `low` is the end nearer to zero.
///
/// From -1 up, the result is the distance from `low`, which keeps its digits far in the tail.
#[inline(always)]
pub fn truncated_normal<R: Real>(low: R, width: R, draw: Draw<R::Word>) -> R {
    let (zero, one) = (low.constant(0.0), low.constant(1.0));
    // Below -1 the interval holds two thirds of all normal draws. Above, Robert's (1995) exponential proposal fits.
    let central = low.below(-1.0);
    let edge = low.max(-one);
    let lead = low.constant(2.0) / (edge + (edge * edge).plus(4.0).sqrt());
    let mass = expm1(-(width / lead));
    let slack = (lead - width).max(zero);
    R::repeat(
        width.above(0.0),
        [zero],
        #[inline(always)]
        |_, turn| {
            let words = draw.attempt(low.turn_number(turn));
            let (normal, _) = normal_pair::<R>(words[0], words[1]);
            // The rate of the proposal is 1 / `lead`, and the ratio to the target peaks `lead` above `low`.
            let distance = -(log1p(mass * uniform::<R>(words[2])) * lead);
            let miss = distance - lead;
            let fits = log_positive(uniform::<R>(words[3])).less((slack * slack - miss * miss).times(0.5));
            let inside = low.less(normal) & normal.less(low + width);
            ([R::select(central, normal, distance)], !((central & inside) | (!central & fits)))
        },
    )
}
