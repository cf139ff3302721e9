//! Means, standard deviations and quantiles of weighted particles, again from sums of integers alone.
//!
//! Quantiles are exact. Moments are taken about the median, so nothing cancels, and in units of the largest deviation.

use super::weights::{Tally, WEIGHT_BITS, in_precision};
use crate::ir::Type;
use crate::ir::plan::decode;
use crate::math::elementary::{power_of_two, rough_exp2, wrap_angle};
use crate::math::lanes::by_precision;
use crate::math::scalar::Bits;
use crate::math::{Precision, Real, Scalar, Word};

/// The most quantiles of one request.
pub const MAX_LEVELS: usize = 101;
/// The bits of a term of a moment that lie behind the point.
const FRACTION: f64 = (1 << 22) as f64;

#[derive(Clone, Debug)]
pub struct Request {
    /// The first slot. The particles of one filter for each of `scales` are pooled.
    pub first: usize,
    /// For each filter, the logarithm (base 2, at most 0) of the weight of its heaviest particle.
    pub scales: Vec<f64>,
    /// A column of log-weights whose largest is 0, to use in place of the filters' own.
    pub weights: Option<usize>,
    pub subjects: Vec<Subject>,
    /// Between 0 and 1.
    pub levels: Vec<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Subject {
    pub column: usize,
    /// For an angle: it is taken relative to this one, within half a turn.
    pub centre: Option<f64>,
}

impl Request {
    /// The levels in 32 bits of fixed point, and then the median.
    pub fn fixed_levels(&self) -> Vec<u32> {
        self.levels.iter().chain(&[0.5]).map(|level| (level * 4_294_967_296.0) as u32).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Marginal {
    pub mean: f64,
    pub sd: f64,
    pub quantiles: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// Of the first filter.
    pub tally: Tally,
    /// One for each subject, or none if every filter has failed.
    pub marginals: Vec<Marginal>,
}

/// A particle's weight, at most 2^22.
#[inline(always)]
pub fn pooled_weight<R: Real>(log_weight: R, top: R, scale: R) -> R {
    rough_exp2(((log_weight - top) + scale).max(top.constant(-40.0)), WEIGHT_BITS)
}

/// What quantiles go by. Particles whose rounded weight is zero do not count at all.
#[inline(always)]
pub fn rounded_weight<R: Real>(weight: R) -> R::Word {
    weight.plus(0.5).to_int()
}

#[inline(always)]
pub fn centred<R: Real>(angle: R, centre: R) -> R {
    wrap_angle(angle - centre).flush()
}

/// The quantile at a level is the least value at which the weights so far reach this.
pub fn rank(total: u64, level: u32) -> u64 {
    ((u128::from(total) * u128::from(level)) >> 32) as u64 + 1
}

/// Exact for ints that are close, and free of overflow for all.
#[inline(always)]
pub fn int_deviation<R: Real>(value: R::Word, median: R::Word) -> R {
    R::select((value ^ median).is_negative(), R::from_int(value) - R::from_int(median), R::from_int(value - median))
}

/// A power of two that brings the deviations of the least and the greatest value within 1.
#[inline(always)]
pub fn unit<R: Real>(least: R, greatest: R) -> R {
    let (limit, shift, bias) = by_precision::<R, _>((1e37, 23, 127), (1e307, 20, 1023));
    let exponent = greatest.max(-least).clamp(1.0 / limit, limit).top_bits() >> shift;
    power_of_two(least, exponent.constant(0) - exponent, bias - 1)
}

/// A particle's terms of the three moments, each as a whole part and a fraction.
#[inline(always)]
pub fn moment_terms<R: Real>(weight: R, deviation: R, unit: R) -> [R::Word; 6] {
    #[inline(always)]
    fn split<R: Real>(term: R) -> (R::Word, R::Word) {
        (term.floor().to_int(), (term - term.floor()).times(FRACTION).plus(0.5).to_int())
    }
    let deviation = (deviation.flush() * unit).clamp(-1.0, 1.0);
    let (zeroth, first, second) = (split(weight), split(weight * deviation), split(weight * deviation * deviation));
    [zeroth.0, zeroth.1, first.0, first.1, second.0, second.1]
}

/// The value behind a key: its words, changed so that they sort as one unsigned integer.
pub fn value_of_key(key: u64, ty: Type, precision: Precision) -> f64 {
    let bits = if ty == Type::Real && key >> 63 == 0 { !key } else { key ^ 1 << 63 };
    decode(ty, precision, &[(bits >> 32) as u32, bits as u32])
}

/// What a back end finds out about one subject.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub least: f64,
    pub greatest: f64,
    /// The median is last.
    pub quantiles: Vec<f64>,
    /// The sums of [`moment_terms`].
    pub sums: [i64; 6],
}

impl Findings {
    pub fn median(&self) -> f64 {
        self.quantiles[self.quantiles.len() - 1]
    }

    /// A value's deviation from the median, as a back end computes it.
    pub fn deviation(&self, value: f64, ty: Type, precision: Precision) -> f64 {
        in_precision!(precision, F => match ty {
            Type::Real => (Scalar::<F>::of(value) - Scalar::of(self.median())).get(),
            _ => int_deviation::<Scalar<F>>(Bits(value as i32 as u32), Bits(self.median() as i32 as u32)).get(),
        })
    }

    pub fn unit(&self, ty: Type, precision: Precision) -> f64 {
        let [least, greatest] = [self.least, self.greatest].map(|value| self.deviation(value, ty, precision));
        in_precision!(precision, F => unit(Scalar::<F>::of(least), Scalar::of(greatest)).get())
    }

    pub fn marginal(mut self, ty: Type, precision: Precision) -> Marginal {
        let moment = |order: usize| self.sums[2 * order] as f64 + self.sums[2 * order + 1] as f64 / FRACTION;
        let (shift, square, unit) = (moment(1) / moment(0), moment(2) / moment(0), self.unit(ty, precision));
        let (mean, sd) = (self.median() + shift / unit, (square - shift * shift).max(0.0).sqrt() / unit);
        self.quantiles.pop();
        Marginal { mean, sd, quantiles: self.quantiles }
    }
}
