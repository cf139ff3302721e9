//! Exponentials, logarithms and angles, to a few units in the last place. None of them gives a subnormal.

use super::coefficients::{ATAN, COS, EXP, EXP2, LOG, Polynomial, SIN};
use super::lanes::{Real, Word, by_precision};
use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E, PI, TAU};

/// Horner's rule on the odd and the even powers apart. One chain would leave the processor waiting half the time.
#[inline(always)]
pub(super) fn polynomial<R: Real>(x: R, table: &Polynomial) -> R {
    let (coefficients, square) = (by_precision::<R, _>(table.single, table.double), x * x);
    let (mut odd, mut even) = (x.constant(coefficients[0]), x.constant(coefficients[1]));
    for &coefficient in &coefficients[2..] {
        (odd, even) = (even, (odd * square).plus(coefficient));
    }
    odd * x + even
}

/// Where the exponent starts in a real's top word.
#[inline(always)]
const fn exponent_shift<R: Real>() -> u32 {
    by_precision::<R, _>(23, 20)
}

#[inline(always)]
const fn exponent_bias<R: Real>() -> u32 {
    by_precision::<R, _>(127, 1023)
}

/// 2^(`exponent` + `offset`), or zero one step below the normal range.
#[inline(always)]
pub fn power_of_two<R: Real>(like: R, exponent: R::Word, offset: i32) -> R {
    let biased = exponent + exponent.constant(exponent_bias::<R>().wrapping_add_signed(offset));
    like.constant(0.0).with_top_bits(biased << exponent_shift::<R>())
}

/// ln 2 as a head that is exact when multiplied by any exponent, and the rest.
#[inline(always)]
const fn split_ln_2<R: Real>() -> (f64, f64) {
    by_precision::<R, _>((0.693359375, LN_2 - 0.693359375), (0.6931471803691238, 1.9082149292705877e-10))
}

/// Writes e^x as (`excess` + 2) * `scale`, with `scale` a power of two.
#[inline(always)]
fn reduce_exp<R: Real>(x: R, may_overflow: bool) -> (R, R) {
    // At the lower limit the scale is zero, and at the upper one the product overflows.
    let (low, high) = by_precision::<R, _>((-87.3, 89.0), (-708.4, 710.0));
    let x = x.clamp(low, if may_overflow { high } else { high - 1.0 });
    let k = x.times(LOG2_E).plus(0.5).floor();
    let (head, rest) = split_ln_2::<R>();
    let r = (x - k.times(head)) - k.times(rest);
    ((polynomial(r, &EXP) * r).plus(2.0) * r, power_of_two(x, k.to_int(), -1))
}

#[inline(always)]
pub fn exp<R: Real>(x: R) -> R {
    let (excess, scale) = reduce_exp(x, true);
    excess.plus(2.0) * scale
}

/// Like `exp`, but it stops just short of overflow, so that zero times it is still zero.
#[inline(always)]
pub fn finite_exp<R: Real>(x: R) -> R {
    let (excess, scale) = reduce_exp(x, false);
    excess.plus(2.0) * scale
}

#[inline(always)]
pub fn expm1<R: Real>(x: R) -> R {
    exp_and_expm1(x).1
}

#[inline(always)]
pub fn exp_and_expm1<R: Real>(x: R) -> (R, R) {
    let (excess, scale) = reduce_exp(x, true);
    (excess.plus(2.0) * scale, excess * scale + (scale + scale).plus(-1.0))
}

/// 2^(x + `offset`) to about 23 bits in either precision, for a result in the normal range.
#[inline(always)]
pub fn rough_exp2<R: Real>(x: R, offset: i32) -> R {
    let k = x.floor();
    let f = x - k;
    (polynomial(f, &EXP2) * f).plus(1.0) * power_of_two(x, k.to_int(), offset)
}

/// Writes a positive x as 2^k (1 + f), with 1 + f in [sqrt(1/2), sqrt(2)).
#[inline(always)]
fn reduce_log<R: Real>(x: R) -> (R, R) {
    let bits = x.top_bits();
    let (one, root_half) = by_precision::<R, _>((0x3f80_0000, 0x3f35_04f3), (0x3ff0_0000, 0x3fe6_a09e));
    let moved = bits + bits.constant(one - root_half);
    let k = (moved >> exponent_shift::<R>()) - bits.constant(exponent_bias::<R>());
    let mantissa = (moved & bits.constant((1 << exponent_shift::<R>()) - 1)) + bits.constant(root_half);
    (R::from_int(k), x.with_top_bits(mantissa).plus(-1.0))
}

/// [`reduce_log`] for any positive f64, with x as it was scaled into the normal range first. An f32 subnormal is left
/// as it is and counts as zero, since GPUs flush it.
#[inline(always)]
fn reduce_log_with_subnormals<R: Real>(x: R) -> (R, R, R) {
    const SHIFT: u32 = 54;
    if by_precision::<R, _>(true, false) {
        let (k, f) = reduce_log(x);
        return (x, k, f);
    }
    let is_subnormal = x.below(R::PRECISION.tiny());
    let scaled = R::select(is_subnormal, x.times((1_u64 << SHIFT) as f64), x);
    let (k, f) = reduce_log(scaled);
    (scaled, R::select(is_subnormal, k.plus(-f64::from(SHIFT)), k), f)
}

/// ln(1 + f) - f
#[inline(always)]
fn log_curvature<R: Real>(f: R) -> R {
    polynomial(f, &LOG) * (f * f)
}

#[inline(always)]
fn assemble_log<R: Real>(k: R, f: R, curvature: R) -> R {
    k.times(LN_2) + (f + curvature)
}

/// The logarithm of a number that is known to be positive, normal and finite.
#[inline(always)]
pub fn log_positive<R: Real>(x: R) -> R {
    let (k, f) = reduce_log(x);
    assemble_log(k, f, log_curvature(f))
}

/// Mends `logarithm` where x is zero, infinite or NaN.
#[inline(always)]
fn with_log_limits<R: Real>(x: R, logarithm: R) -> R {
    R::select(x.below(R::PRECISION.tiny()), x.constant(f64::NEG_INFINITY), R::select(x.is_finite(), logarithm, x))
}

#[inline(always)]
pub fn log<R: Real>(x: R) -> R {
    let (scaled, k, f) = reduce_log_with_subnormals(x);
    with_log_limits(scaled, assemble_log(k, f, log_curvature(f)))
}

#[inline(always)]
pub fn log1p<R: Real>(x: R) -> R {
    let sum = x.plus(1.0);
    let (k, f) = reduce_log(sum);
    let f = R::select(k.equals(k.constant(0.0)), x, f);
    with_log_limits(sum, assemble_log(k, f, log_curvature(f)))
}

/// d - ln(`ratio`), where `ratio` = 1 + d. Both are given, so that it is accurate near 0 and near 1 alike.
#[inline(always)]
pub fn log_gap<R: Real>(ratio: R, d: R) -> R {
    let (scaled, k, f) = reduce_log_with_subnormals(ratio);
    let near_one = k.equals(k.constant(0.0));
    let f = R::select(near_one, d, f);
    let curvature = log_curvature(f);
    let gap = R::select(near_one, -curvature, d - assemble_log(k, f, curvature));
    R::select(scaled.below(R::PRECISION.tiny()), d.constant(f64::INFINITY), gap)
}

/// A negative base needs a whole exponent. The exponents 0 and 1 are exact.
#[inline(always)]
pub fn pow<R: Real>(base: R, exponent: R) -> R {
    R::when(
        !exponent.equals(base.constant(1.0)),
        base,
        #[inline(always)]
        || {
            let size = exp(exponent * log(base.abs()));
            let half = exponent.times(0.5);
            let signed = R::select(base.below(0.0) & half.floor().less(half), -size, size);
            R::select(exponent.equals(base.constant(0.0)), base.constant(1.0), signed)
        },
    )
}

/// The sine and cosine of |r| <= pi / 4.
#[inline(always)]
pub fn sin_cos_small<R: Real>(r: R) -> (R, R) {
    let square = r * r;
    ((polynomial(square, &SIN) * square) * r + r, (polynomial(square, &COS) * square).plus(1.0))
}

/// sin(x + `quarter_turns` * pi / 2)
#[inline(always)]
fn shifted_sin<R: Real>(x: R, quarter_turns: f64) -> R {
    // pi / 2 in three parts, of which the first two multiply exactly for all arguments of ordinary size.
    let parts = by_precision::<R, _>(
        [1.5703125, 4.837512969970703e-4, FRAC_PI_2 - 1.5703125 - 4.837512969970703e-4],
        [1.5707963109016418, 1.5893254712295857e-8, 6.123233995736766e-17],
    );
    let k = x.times(FRAC_2_PI).plus(0.5).floor();
    let r = (((x - k.times(parts[0])) - k.times(parts[1])) - k.times(parts[2])).clamp(-1.0, 1.0);
    let (sine, cosine) = sin_cos_small(r);
    let quadrant = (k - k.times(0.25).floor().times(4.0)).plus(quarter_turns).to_int();
    let value = R::select((quadrant << 31).is_negative(), cosine, sine);
    R::select((quadrant << 30).is_negative(), -value, value)
}

#[inline(always)]
pub fn sin<R: Real>(x: R) -> R {
    shifted_sin(x, 0.0)
}

#[inline(always)]
pub fn cos<R: Real>(x: R) -> R {
    shifted_sin(x, 1.0)
}

#[inline(always)]
pub fn atan2<R: Real>(y: R, x: R) -> R {
    let steep = x.abs().less(y.abs());
    let (small, large) = (R::select(steep, x, y).abs(), R::select(steep, y, x).abs());
    let t = small / large.max(x.constant(R::PRECISION.tiny()));
    let square = t * t;
    let angle = (polynomial(square, &ATAN) * square) * t + t;
    let angle = R::select(steep, x.constant(FRAC_PI_2) - angle, angle);
    let angle = R::select(x.below(0.0), x.constant(PI) - angle, angle);
    R::select(y.below(0.0), -angle, angle)
}

/// The same angle in [-pi, pi).
#[inline(always)]
pub fn wrap_angle<R: Real>(x: R) -> R {
    x - x.times(1.0 / TAU).plus(0.5).floor().times(TAU)
}
