//! The lane traits on SIMD vectors. A value is four vectors of reals, so that their latencies overlap.

use crate::math::lanes::{MAX_TURNS, RECIPROCALS, TERMS_PER_TURN, divide_flushing};
use crate::math::scalar::binary_operators;
use crate::math::{Float, Mask, Precision, Real, Word};
use fearless_simd::prelude::*;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

/// `std::array::from_fn` for up to four items, with no loop. A sampler has thousands of these, and LLVM takes minutes
/// to unroll that many.
#[inline(always)]
fn each<T: Copy, const K: usize>(make: impl Fn(usize) -> T) -> [T; K] {
    const { assert!(K <= 4) };
    let mut items = [make(0); K];
    if K > 1 {
        items[1 % K] = make(1);
    }
    if K > 2 {
        items[2 % K] = make(2);
    }
    if K > 3 {
        items[3 % K] = make(3);
    }
    items
}

macro_rules! vectors {
    (|$index:ident| $body:expr) => {
        each(
            #[inline(always)]
            |$index| $body,
        )
    };
}

/// Held as vectors, which the compiler turns back into masks. An array of AVX-512's own masks is so small that it
/// would be packed into one scalar register, and unpacked at every use.
#[derive(Clone, Copy)]
pub struct Masks<S: Simd, const K: usize>([S::i32s; K]);

impl<S: Simd, const K: usize> Masks<S, K> {
    #[inline(always)]
    fn new(make: impl Fn(usize) -> S::mask32s) -> Self {
        Self(vectors!(|i| make(i).to_vector()))
    }

    #[inline(always)]
    fn get(self, index: usize) -> S::mask32s {
        S::mask32s::from_vector(self.0[index])
    }
}

macro_rules! masks {
    (|$index:ident| $body:expr) => {
        Masks::new(
            #[inline(always)]
            |$index| $body,
        )
    };
}

#[derive(Clone, Copy)]
pub struct Words<S: Simd, const K: usize>([S::u32s; K]);

#[derive(Clone, Copy)]
pub struct Singles<S: Simd>([S::f32s; 4]);

#[derive(Clone, Copy)]
pub struct Doubles<S: Simd>([S::f64s; 4]);

/// What kernels need of masks, beyond the maths.
pub trait MaskLanes<S: Simd>: Mask {
    fn splat(simd: S, value: bool) -> Self;
    /// From an entry for each vector.
    fn load(simd: S, entries: &[u16]) -> Self;
    fn store(self, entries: &mut [u16]);
    fn bits(self) -> u64;
    fn any(self) -> bool;
}

pub trait WordLanes<S: Simd>: Word {
    fn splat(simd: S, value: u32) -> Self;
    /// `first`, `first` + 1, ...
    fn counting(simd: S, first: u32) -> Self;
    fn load(simd: S, words: &[u32]) -> Self;
    fn store(self, words: &mut [u32]);
    /// Of signed integers.
    fn least(self, other: Self) -> Self;
    fn greatest(self, other: Self) -> Self;
    fn extremes(self) -> (i32, i32);
    fn total(self) -> u32;
    /// Each lane plus those before it and `carry`, which becomes the last of these sums.
    fn running_sum(self, carry: &mut S::u32s) -> Self;
}

pub trait Lanes<S: Simd>: Real<Word: WordLanes<S>, Mask: MaskLanes<S>> {
    type Float: Float;
    const COUNT: usize;

    fn splat(simd: S, value: Self::Float) -> Self;
    /// In the order of memory, as registers hold them.
    fn load(simd: S, words: &[u32]) -> Self;
    fn store(self, words: &mut [u32]);
    /// From the words that hold the top bits, and those that hold the rest (which an f32 ignores).
    fn from_planes(top: Self::Word, rest: Self::Word) -> Self;
    fn low_bits(self) -> Self::Word;
    /// None may be NaN.
    fn largest(self) -> Self::Float;
}

binary_operators!([S: Simd, const K: usize] Masks<S, K> {
    BitAnd bitand(a, b: Self) Self(vectors!(|i| a.0[i] & b.0[i]));
    BitOr bitor(a, b: Self) Self(vectors!(|i| a.0[i] | b.0[i]));
});

impl<S: Simd, const K: usize> Not for Masks<S, K> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(vectors!(|i| !self.0[i]))
    }
}

impl<S: Simd, const K: usize> Mask for Masks<S, K> {}

/// Methods that must be inlined, one to a line.
macro_rules! inlined {
    ($($(#[$attribute:meta])* fn $name:ident($($arguments:tt)*) $(-> $result:ty)? $body:block)*) => {
        $($(#[$attribute])* #[inline(always)] fn $name($($arguments)*) $(-> $result)? $body)*
    };
}

impl<S: Simd, const K: usize> MaskLanes<S> for Masks<S, K> {
    inlined! {
        fn splat(simd: S, value: bool) -> Self { Self([S::i32s::splat(simd, -i32::from(value)); K]) }
        fn load(simd: S, entries: &[u16]) -> Self { masks!(|i| S::mask32s::from_bitmask(simd, entries[..K][i].into())) }
        fn store(self, entries: &mut [u16]) {
            for (index, entry) in entries[..K].iter_mut().enumerate() {
                *entry = self.get(index).to_bitmask() as u16;
            }
        }
        fn bits(self) -> u64 {
            let mut bits = 0;
            for index in 0..K {
                bits |= self.get(index).to_bitmask() << (index * S::u32s::LEN);
            }
            bits
        }
        fn any(self) -> bool { S::mask32s::from_vector((self.0[0] | self.0[1]) | (self.0[K - 2] | self.0[K - 1])).any_true() }
    }
}

binary_operators!([S: Simd, const K: usize] Words<S, K> {
    Add add(a, b: Self) Self(vectors!(|i| a.0[i] + b.0[i]));
    Sub sub(a, b: Self) Self(vectors!(|i| a.0[i] - b.0[i]));
    Mul mul(a, b: Self) Self(vectors!(|i| a.0[i] * b.0[i]));
    BitAnd bitand(a, b: Self) Self(vectors!(|i| a.0[i] & b.0[i]));
    BitOr bitor(a, b: Self) Self(vectors!(|i| a.0[i] | b.0[i]));
    BitXor bitxor(a, b: Self) Self(vectors!(|i| a.0[i] ^ b.0[i]));
    Shl shl(a, b: u32) Self(vectors!(|i| a.0[i] << b));
    Shr shr(a, b: u32) Self(vectors!(|i| a.0[i] >> b));
});

impl<S: Simd, const K: usize> Words<S, K> {
    #[inline(always)]
    fn signed(self, index: usize) -> S::i32s {
        self.0[index].bitcast()
    }
}

impl<S: Simd, const K: usize> Word for Words<S, K> {
    type Mask = Masks<S, K>;

    inlined! {
        fn constant(self, value: u32) -> Self { Self::splat(self.0[0].token(), value) }
        fn equals(self, other: Self) -> Self::Mask { masks!(|i| self.0[i].simd_eq(other.0[i])) }
        fn less(self, other: Self) -> Self::Mask { masks!(|i| self.signed(i).simd_lt(other.signed(i))) }
        fn select(mask: Self::Mask, yes: Self, no: Self) -> Self { Self(vectors!(|i| mask.get(i).select(yes.0[i], no.0[i]))) }
    }
}

/// Joins each lane with all before it and with `carry`, which takes in the whole vector. Zero must be neutral.
#[inline(always)]
pub fn scan<S: Simd>(mut vector: S::u32s, carry: &mut S::u32s, join: impl Fn(S::u32s, S::u32s) -> S::u32s) -> S::u32s {
    vector = join(vector, vector.shift_elements_right::<1>(0));
    vector = join(vector, vector.shift_elements_right::<2>(0));
    vector = join(vector, vector.shift_elements_right::<4>(0));
    vector = join(vector, vector.shift_elements_right::<8>(0));
    let scanned = join(vector, *carry);
    *carry = join(*carry, S::u32s::splat(vector.token(), vector[S::u32s::LEN - 1]));
    scanned
}

impl<S: Simd, const K: usize> WordLanes<S> for Words<S, K> {
    inlined! {
        fn splat(simd: S, value: u32) -> Self { Self([S::u32s::splat(simd, value); K]) }
        fn counting(simd: S, first: u32) -> Self {
            const LANES: [u32; 64] = {
                let (mut lanes, mut lane) = ([0; 64], 0);
                while lane < 64 {
                    lanes[lane] = lane as u32;
                    lane += 1;
                }
                lanes
            };
            Self::load(simd, &LANES) + Self::splat(simd, first)
        }
        fn load(simd: S, words: &[u32]) -> Self {
            let words = &words[..K * S::u32s::LEN];
            Self(vectors!(|i| S::u32s::from_slice(simd, &words[i * S::u32s::LEN..][..S::u32s::LEN])))
        }
        fn store(self, words: &mut [u32]) {
            let words = &mut words[..K * S::u32s::LEN];
            self.0[0].store_slice(&mut words[..S::u32s::LEN]);
            self.0[1].store_slice(&mut words[S::u32s::LEN..][..S::u32s::LEN]);
            self.0[K - 2].store_slice(&mut words[(K - 2) * S::u32s::LEN..][..S::u32s::LEN]);
            self.0[K - 1].store_slice(&mut words[(K - 1) * S::u32s::LEN..]);
        }
        fn least(self, other: Self) -> Self { Self(vectors!(|i| self.signed(i).min(other.signed(i)).bitcast())) }
        fn greatest(self, other: Self) -> Self { Self(vectors!(|i| self.signed(i).max(other.signed(i)).bitcast())) }
        fn extremes(self) -> (i32, i32) {
            let [a, b, c, d] = [self.signed(0), self.signed(1), self.signed(K - 2), self.signed(K - 1)];
            (a.min(b).min(c.min(d)).reduce_min(), a.max(b).max(c.max(d)).reduce_max())
        }
        fn total(self) -> u32 {
            let pair = self.0[0] + self.0[1];
            if K == 2 { pair } else { pair + (self.0[K - 2] + self.0[K - 1]) }.reduce_sum()
        }
        fn running_sum(self, carry: &mut S::u32s) -> Self {
            let mut sums = self;
            for vector in &mut sums.0 {
                *vector = scan::<S>(*vector, carry, #[inline(always)] |a, b| a + b);
            }
            sums
        }
    }
}

/// What the two precisions have in common.
macro_rules! reals {
    ($name:ident, $float:ty, $vector:ident, $precision:ident, $words:literal; real { $($real:tt)* } lanes { $($lanes:tt)* }) => {
        binary_operators!([S: Simd] $name<S> {
            Add add(a, b: Self) Self(vectors!(|i| a.0[i] + b.0[i]));
            Sub sub(a, b: Self) Self(vectors!(|i| a.0[i] - b.0[i]));
            Mul mul(a, b: Self) Self(vectors!(|i| a.0[i] * b.0[i]));
            Div div(a, b: Self) divide_flushing(a, b, #[inline(always)] |a, b| Self(vectors!(|i| a.0[i] / b.0[i])));
        });

        impl<S: Simd> Neg for $name<S> {
            type Output = Self;

            inlined! { fn neg(self) -> Self { Self(vectors!(|i| -self.0[i])) } }
        }

        impl<S: Simd> Real for $name<S> {
            type Mask = Masks<S, $words>;
            type Word = Words<S, $words>;
            type Turn = u32;
            const PRECISION: Precision = Precision::$precision;

            inlined! {
                fn constant(self, value: f64) -> Self { Self::splat(self.0[0].token(), value as $float) }
                fn abs(self) -> Self { Self(vectors!(|i| self.0[i].abs())) }
                fn sqrt(self) -> Self {
                    let flushed = self.flush();
                    Self(vectors!(|i| flushed.0[i].sqrt()))
                }
                fn floor(self) -> Self { Self(vectors!(|i| self.0[i].floor())) }
                fn less(self, other: Self) -> Self::Mask { Self::narrow(#[inline(always)] |i| self.0[i].simd_lt(other.0[i])) }
                fn at_most(self, other: Self) -> Self::Mask { Self::narrow(#[inline(always)] |i| self.0[i].simd_le(other.0[i])) }
                fn equals(self, other: Self) -> Self::Mask { Self::narrow(#[inline(always)] |i| self.0[i].simd_eq(other.0[i])) }
                fn select(mask: Self::Mask, yes: Self, no: Self) -> Self { Self(vectors!(|i| Self::widen(mask, i).select(yes.0[i], no.0[i]))) }
                // The instructions of x86 give their second operand for a NaN or a tie, as `Real` asks. Others differ.
                #[cfg(target_arch = "x86_64")]
                fn min(self, other: Self) -> Self { Self(vectors!(|i| other.0[i].min(self.0[i]))) }
                #[cfg(target_arch = "x86_64")]
                fn max(self, other: Self) -> Self { Self(vectors!(|i| other.0[i].max(self.0[i]))) }
                fn with_top_bits(self, bits: Self::Word) -> Self { Self::from_planes(bits, self.low_bits()) }
                fn when(mask: Self::Mask, otherwise: Self, body: impl FnOnce() -> Self) -> Self {
                    if mask.any() { Self::select(mask, body(), otherwise) } else { otherwise }
                }
                fn turn_number(self, turn: u32) -> Self::Word { Words::splat(self.0[0].token(), turn) }
                fn reciprocal(self, turn: u32, term: usize) -> Self { self.constant(RECIPROCALS[turn as usize * TERMS_PER_TURN + term]) }
                $($real)*
            }

            #[inline(always)]
            fn repeat<const N: usize>(
                mut active: Self::Mask,
                mut state: [Self; N],
                mut body: impl FnMut([Self; N], u32) -> ([Self; N], Self::Mask),
            ) -> Self {
                let mut turn = 0;
                while active.any() && turn < MAX_TURNS {
                    let (mut next, still_active) = body(state, turn);
                    next[0] = Self::select(active, next[0], state[0]);
                    state = next;
                    (active, turn) = (active & still_active, turn + 1);
                }
                state[0]
            }
        }

        impl<S: Simd> Lanes<S> for $name<S> {
            type Float = $float;
            const COUNT: usize = $words * S::u32s::LEN;

            inlined! {
                fn splat(simd: S, value: $float) -> Self { Self([S::$vector::splat(simd, value); 4]) }
                fn load(simd: S, words: &[u32]) -> Self {
                    let words = Words::<S, 4>::load(simd, words);
                    Self(vectors!(|i| words.0[i].bitcast()))
                }
                fn store(self, words: &mut [u32]) { Words::<S, 4>(vectors!(|i| self.0[i].bitcast())).store(words) }
                fn largest(self) -> $float { self.0[0].max(self.0[1]).max(self.0[2].max(self.0[3])).reduce_max() }
                $($lanes)*
            }
        }
    };
}

impl<S: Simd> Singles<S> {
    inlined! {
        fn narrow(make: impl Fn(usize) -> S::mask32s) -> Masks<S, 4> { Masks::new(make) }
        fn widen(masks: Masks<S, 4>, index: usize) -> S::mask32s { masks.get(index) }
    }
}

reals! {
    Singles, f32, f32s, F32, 4;
    real {
        fn top_bits(self) -> Self::Word { Words(vectors!(|i| self.0[i].bitcast())) }
        fn from_int(word: Self::Word) -> Self { Self(vectors!(|i| word.signed(i).to_float())) }
        fn to_int(self) -> Self::Word { Words(vectors!(|i| self.0[i].to_int::<S::i32s>().bitcast())) }
    }
    lanes {
        fn from_planes(top: Self::Word, _: Self::Word) -> Self { Self(vectors!(|i| top.0[i].bitcast())) }
        fn low_bits(self) -> Self::Word { self.top_bits() }
    }
}

/// An f64 of this size has a whole number in its low word. Not every instruction set converts between the two.
const WHOLE: f64 = 4_503_599_627_370_496.0;

impl<S: Simd> Doubles<S> {
    inlined! {
        fn narrow(make: impl Fn(usize) -> S::mask64s) -> Masks<S, 2> { masks!(|i| make(2 * i).narrow(make(2 * i + 1))) }
        fn widen(masks: Masks<S, 2>, index: usize) -> S::mask64s {
            let (low, high) = masks.get(index / 2).widen();
            if index.is_multiple_of(2) { low } else { high }
        }
        fn words(self, index: usize) -> S::u32s { self.0[index].bitcast() }
    }
}

reals! {
    Doubles, f64, f64s, F64, 2;
    real {
        fn top_bits(self) -> Self::Word { Words(vectors!(|i| self.words(2 * i).unzip_high(self.words(2 * i + 1)))) }
        fn from_int(word: Self::Word) -> Self {
            Self::from_planes(word.constant(0x4330_0000), word ^ word.constant(1 << 31)).plus(-WHOLE - 2_147_483_648.0)
        }
        fn to_int(self) -> Self::Word { Self(vectors!(|i| self.0[i].trunc())).plus(1.5 * WHOLE).low_bits() }
    }
    lanes {
        fn from_planes(top: Self::Word, rest: Self::Word) -> Self {
            let ((a, b), (c, d)) = (rest.0[0].interleave(top.0[0]), rest.0[1].interleave(top.0[1]));
            Self([a.bitcast(), b.bitcast(), c.bitcast(), d.bitcast()])
        }
        fn low_bits(self) -> Self::Word { Words(vectors!(|i| self.words(2 * i).unzip_low(self.words(2 * i + 1)))) }
    }
}
