//! The operations that every back end supplies. A value stands for any number of lanes, one particle in each.
//!
//! Every function and closure that is generic over these traits must be `#[inline(always)]`: SIMD instructions are
//! only available to code that is inlined into a kernel.

use super::Precision;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

/// The most turns of [`Real::repeat`]. No sampler gets this far with a probability over 1e-20.
pub const MAX_TURNS: u32 = 64;
/// How many reciprocals [`Real::reciprocal`] offers in each turn.
pub const TERMS_PER_TURN: usize = 8;

/// A condition in each lane.
pub trait Mask: Copy + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self> {}

/// 32 bits in each lane. Arithmetic wraps, and `>>` shifts zeros in.
pub trait Word:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    type Mask: Mask;

    /// A constant on the same back end as `self`.
    fn constant(self, value: u32) -> Self;
    fn equals(self, other: Self) -> Self::Mask;
    /// Compares as signed integers.
    fn less(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;

    #[inline(always)]
    fn rotate_left(self, bits: u32) -> Self {
        (self << bits) | (self >> (32 - bits))
    }

    #[inline(always)]
    fn is_negative(self) -> Self::Mask {
        self.less(self.constant(0))
    }
}

/// A float in each lane. `+ - * /` and `sqrt` round to nearest, and are never fused or regrouped.
///
/// GPUs may flush subnormals, so `/` and `sqrt` take them as zero and `/` never gives one.
pub trait Real:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    type Mask: Mask;
    type Word: Word<Mask = Self::Mask>;
    /// The counter of a [`Real::repeat`], which is the same in all lanes.
    type Turn: Copy;
    const PRECISION: Precision;

    /// A constant on the same back end as `self`.
    fn constant(self, value: f64) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn less(self, other: Self) -> Self::Mask;
    fn at_most(self, other: Self) -> Self::Mask;
    fn equals(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;

    /// The 32 bits that hold the sign and the exponent.
    fn top_bits(self) -> Self::Word;
    /// `self` with those bits replaced.
    fn with_top_bits(self, bits: Self::Word) -> Self;
    /// Converts a signed integer.
    fn from_int(word: Self::Word) -> Self;
    /// Truncates to a signed integer. Back ends differ on values that do not fit.
    fn to_int(self) -> Self::Word;

    /// `body()` in the lanes of `mask` and `otherwise` elsewhere. The body is skipped if no lane needs it.
    fn when(mask: Self::Mask, otherwise: Self, body: impl FnOnce() -> Self) -> Self;
    /// Updates `state` in each active lane until the body says that the lane is no longer active, and gives its first
    /// item as it was then.
    fn repeat<const N: usize>(
        active: Self::Mask,
        state: [Self; N],
        body: impl FnMut([Self; N], Self::Turn) -> ([Self; N], Self::Mask),
    ) -> Self;
    fn turn_number(self, turn: Self::Turn) -> Self::Word;
    /// 1 / (`turn` * [`TERMS_PER_TURN`] + `term` + 1), from [`RECIPROCALS`].
    fn reciprocal(self, turn: Self::Turn, term: usize) -> Self;

    #[inline(always)]
    fn plus(self, value: f64) -> Self {
        self + self.constant(value)
    }

    #[inline(always)]
    fn times(self, value: f64) -> Self {
        self * self.constant(value)
    }

    #[inline(always)]
    fn below(self, value: f64) -> Self::Mask {
        self.less(self.constant(value))
    }

    #[inline(always)]
    fn above(self, value: f64) -> Self::Mask {
        self.constant(value).less(self)
    }

    /// Keeps a NaN in `self`.
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self::select(other.less(self), other, self)
    }

    /// Keeps a NaN in `self`.
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self::select(self.less(other), other, self)
    }

    #[inline(always)]
    fn clamp(self, low: f64, high: f64) -> Self {
        self.max(self.constant(low)).min(self.constant(high))
    }

    /// Zero in place of anything nearer to it than `limit`.
    #[inline(always)]
    fn zero_below(self, limit: f64) -> Self {
        Self::select(self.abs().below(limit), self.constant(0.0), self)
    }

    /// Zero in place of a subnormal.
    #[inline(always)]
    fn flush(self) -> Self {
        self.zero_below(Self::PRECISION.tiny())
    }

    /// Tests the bits, since shader compilers assume that there is no NaN.
    #[inline(always)]
    fn is_finite(self) -> Self::Mask {
        let bits = self.top_bits();
        let exponent = bits.constant(by_precision::<Self, _>(0x7f80_0000, 0x7ff0_0000));
        (bits & exponent).less(exponent)
    }
}

#[inline(always)]
pub const fn by_precision<R: Real, T: Copy>(single: T, double: T) -> T {
    match R::PRECISION {
        Precision::F32 => single,
        Precision::F64 => double,
    }
}

/// `/` as [`Real`] defines it, from the hardware's division.
#[inline(always)]
pub fn divide_flushing<R: Real>(a: R, b: R, hardware: impl FnOnce(R, R) -> R) -> R {
    // Twice the limit, because hardware rounds to fewer bits just below it.
    hardware(a.flush(), b.flush()).zero_below(2.0 * R::PRECISION.tiny())
}

/// 1/1, 1/2, 1/3, ...
pub static RECIPROCALS: [f64; MAX_TURNS as usize * TERMS_PER_TURN] = {
    let mut table = [0.0; MAX_TURNS as usize * TERMS_PER_TURN];
    let mut index = 0;
    while index < table.len() {
        table[index] = 1.0 / (index + 1) as f64;
        index += 1;
    }
    table
};
