//! One lane: plain numbers, for the host's staging and for the reference filter.

use super::Precision;
use super::lanes::{MAX_TURNS, Mask, RECIPROCALS, Real, TERMS_PER_TURN, Word, divide_flushing};
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Shl, Shr, Sub};

/// `f32` or `f64`.
pub trait Float:
    bytemuck::Pod
    + Into<f64>
    + PartialOrd
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const PRECISION: Precision;

    fn of(value: f64) -> Self;
    /// The word with the sign and exponent, then the rest (zero for `f32`).
    fn to_words(self) -> [u32; 2];
    /// The inverse of `to_words`; it reads only as many words as the type has.
    fn read(words: &[u32]) -> Self;
}

impl Float for f32 {
    const PRECISION: Precision = Precision::F32;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn to_words(self) -> [u32; 2] {
        [self.to_bits(), 0]
    }

    #[inline(always)]
    fn read(words: &[u32]) -> Self {
        Self::from_bits(words[0])
    }
}

impl Float for f64 {
    const PRECISION: Precision = Precision::F64;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn to_words(self) -> [u32; 2] {
        [(self.to_bits() >> 32) as u32, self.to_bits() as u32]
    }

    #[inline(always)]
    fn read(words: &[u32]) -> Self {
        Self::from_bits(u64::from(words[0]) << 32 | u64::from(words[1]))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar<F>(pub F);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits(pub u32);

impl<F: Float> Scalar<F> {
    #[inline(always)]
    pub fn of(value: f64) -> Self {
        Self(F::of(value))
    }

    #[inline(always)]
    pub fn get(self) -> f64 {
        self.0.into()
    }
}

macro_rules! binary_operators {
    (@one [$($generics:tt)*] $type:ty, $trait:ident $method:ident $rhs:ty, |$a:ident, $b:ident| $body:expr) => {
        impl<$($generics)*> $trait<$rhs> for $type {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $b: $rhs) -> Self {
                let $a = self;
                $body
            }
        }
    };
    ($generics:tt $type:ty { $($trait:ident $method:ident($a:ident, $b:ident: $rhs:ty) $body:expr;)* }) => {
        $($crate::math::scalar::binary_operators!(@one $generics $type, $trait $method $rhs, |$a, $b| $body);)*
    };
}
pub(crate) use binary_operators;

binary_operators!([] Bits {
    Add add(a, b: Self) Self(a.0.wrapping_add(b.0));
    Sub sub(a, b: Self) Self(a.0.wrapping_sub(b.0));
    Mul mul(a, b: Self) Self(a.0.wrapping_mul(b.0));
    BitAnd bitand(a, b: Self) Self(a.0 & b.0);
    BitOr bitor(a, b: Self) Self(a.0 | b.0);
    BitXor bitxor(a, b: Self) Self(a.0 ^ b.0);
    Shl shl(a, b: u32) Self(a.0 << b);
    Shr shr(a, b: u32) Self(a.0 >> b);
});

binary_operators!([F: Float] Scalar<F> {
    Add add(a, b: Self) Self(a.0 + b.0);
    Sub sub(a, b: Self) Self(a.0 - b.0);
    Mul mul(a, b: Self) Self(a.0 * b.0);
    Div div(a, b: Self) divide_flushing(a, b, |a, b| Self(a.0 / b.0));
});

impl<F: Float> Neg for Scalar<F> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl Mask for bool {}

impl Word for Bits {
    type Mask = bool;

    #[inline(always)]
    fn constant(self, value: u32) -> Self {
        Self(value)
    }

    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        self == other
    }

    #[inline(always)]
    fn less(self, other: Self) -> bool {
        (self.0 as i32) < other.0 as i32
    }

    #[inline(always)]
    fn select(mask: bool, yes: Self, no: Self) -> Self {
        if mask { yes } else { no }
    }
}

impl<F: Float> Real for Scalar<F> {
    type Mask = bool;
    type Word = Bits;
    type Turn = u32;
    const PRECISION: Precision = F::PRECISION;

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::of(value)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self::of(self.get().abs())
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        // f64 has more than twice the bits of f32, so rounding twice is harmless.
        Self::of(self.flush().get().sqrt())
    }

    #[inline(always)]
    fn floor(self) -> Self {
        Self::of(self.get().floor())
    }

    #[inline(always)]
    fn less(self, other: Self) -> bool {
        self.0 < other.0
    }

    #[inline(always)]
    fn at_most(self, other: Self) -> bool {
        self.0 <= other.0
    }

    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        self.0 == other.0
    }

    #[inline(always)]
    fn select(mask: bool, yes: Self, no: Self) -> Self {
        if mask { yes } else { no }
    }

    #[inline(always)]
    fn top_bits(self) -> Bits {
        Bits(self.0.to_words()[0])
    }

    #[inline(always)]
    fn with_top_bits(self, bits: Bits) -> Self {
        Self(F::read(&[bits.0, self.0.to_words()[1]]))
    }

    #[inline(always)]
    fn from_int(word: Bits) -> Self {
        Self::of(f64::from(word.0 as i32))
    }

    #[inline(always)]
    fn to_int(self) -> Bits {
        Bits(self.get() as i32 as u32)
    }

    #[inline(always)]
    fn when(mask: bool, otherwise: Self, body: impl FnOnce() -> Self) -> Self {
        if mask { body() } else { otherwise }
    }

    #[inline(always)]
    fn repeat<const N: usize>(
        mut active: bool,
        mut state: [Self; N],
        mut body: impl FnMut([Self; N], u32) -> ([Self; N], bool),
    ) -> Self {
        let mut turn = 0;
        while active && turn < MAX_TURNS {
            (state, active) = body(state, turn);
            turn += 1;
        }
        state[0]
    }

    #[inline(always)]
    fn turn_number(self, turn: u32) -> Bits {
        Bits(turn)
    }

    #[inline(always)]
    fn reciprocal(self, turn: u32, term: usize) -> Self {
        Self::of(RECIPROCALS[turn as usize * TERMS_PER_TURN + term])
    }
}
