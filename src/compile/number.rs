//! One number of a model, and arithmetic that keeps ints exact.

use super::probability::complement;
use crate::ir::{Op, Symbol, Type};
use crate::math::INT_LIMIT;

/// From the narrowest to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Truth,
    Int,
    Real,
}

/// An int that may have overflowed. That is only an error where it is used as an int: `S * I / N` is fine.
#[derive(Clone, Copy)]
pub(super) struct Int<'a> {
    pub word: Symbol<'a>,
    pub fits: Symbol<'a>,
    pub real: Symbol<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Number<'a> {
    Truth(Symbol<'a>),
    Int(Int<'a>),
    Real(Symbol<'a>),
}

impl<'a> From<Symbol<'a>> for Number<'a> {
    fn from(symbol: Symbol<'a>) -> Self {
        match symbol.ty() {
            Type::Bool => Self::Truth(symbol),
            Type::Int => Self::Int(Int::exact(symbol)),
            Type::Real => Self::Real(symbol),
        }
    }
}

impl<'a> Int<'a> {
    pub fn exact(word: Symbol<'a>) -> Self {
        Self { word, fits: word.sheet.truth(true), real: word.then(Op::ToReal) }
    }

    /// From a real that is a whole number.
    pub fn of_whole(real: Symbol<'a>) -> Self {
        Self { word: real.then(Op::ToInt), fits: real.abs().below(INT_LIMIT), real }
    }

    fn joined(self, other: Self, op: Op, fits: Op, rough: Symbol<'a>) -> Self {
        let (word, fits) = (self.word.with(op, other.word), self.fits & other.fits & self.word.with(fits, other.word));
        Self { word, fits, real: fits.pick(word.then(Op::ToReal), rough) }
    }

    fn times(self, other: Self) -> Self {
        let (word, real) = (self.word.with(Op::IntMul, other.word), self.real * other.real);
        // A product that wrapped is off by a multiple of 2^32.
        Self { word, real, fits: self.fits & other.fits & (real - word.then(Op::ToReal)).abs().below(1e9) }
    }

    /// The floored remainder. Two rounds of division leave it within one divisor of the truth, even in f32.
    fn modulo(self, divisor: Self) -> Self {
        let (zero, by) = (self.word.sheet.int(0), divisor.word);
        let reduce = |word: Symbol<'a>| {
            let quotient = (word.then(Op::ToReal) / divisor.real + 0.5).floor().min(2_147_483_000.0);
            word.with(Op::IntSub, quotient.max(-2_147_483_000.0).then(Op::ToInt).with(Op::IntMul, by))
        };
        let rest = reduce(reduce(self.word));
        let wrong_side = by.with(Op::IntLess, zero).pick(zero.with(Op::IntLess, rest), rest.with(Op::IntLess, zero));
        Self { fits: self.fits & divisor.fits, ..Self::exact(wrong_side.pick(rest.with(Op::IntAdd, by), rest)) }
    }
}

impl<'a> Number<'a> {
    pub fn kind(self) -> Kind {
        match self {
            Self::Truth(_) => Kind::Truth,
            Self::Int(_) => Kind::Int,
            Self::Real(_) => Kind::Real,
        }
    }

    /// A truth value counts as 0 or 1.
    pub fn real(self) -> Symbol<'a> {
        match self {
            Self::Truth(truth) => truth.pick(1.0, 0.0),
            Self::Int(int) => int.real,
            Self::Real(real) => real,
        }
    }

    pub fn int(self) -> Option<Int<'a>> {
        match self {
            Self::Truth(truth) => {
                Some(Int { real: self.real(), ..Int::exact(truth.pick(truth.sheet.int(1), truth.sheet.int(0))) })
            }
            Self::Int(int) => Some(int),
            Self::Real(_) => None,
        }
    }

    /// Any number but zero is true.
    pub fn truth(self) -> Symbol<'a> {
        match self {
            Self::Truth(truth) => truth,
            _ => !self.real().equals(0.0),
        }
    }

    pub fn widened(self, kind: Kind) -> Self {
        match (kind, self.int()) {
            (Kind::Truth, _) => self,
            (Kind::Int, Some(int)) => Self::Int(int),
            _ => Self::Real(self.real()),
        }
    }

    fn ints(self, other: Self) -> Option<(Int<'a>, Int<'a>)> {
        (self.kind().max(other.kind()) < Kind::Real).then(|| self.int().zip(other.int())).flatten()
    }

    pub fn plus(self, other: Self) -> Self {
        let rough = self.real() + other.real();
        self.ints(other).map_or(Self::Real(rough), |(a, b)| Self::Int(a.joined(b, Op::IntAdd, Op::SumFits, rough)))
    }

    pub fn minus(self, other: Self) -> Self {
        let rough = match self.real().constant() {
            // A constant exponential that rounds to 1 is no literal 1.
            Some(1.0) if self.real().match_unary(Op::Exp).is_none() => complement(other.real()),
            _ => self.real() - other.real(),
        };
        let exact = |(a, b): (Int<'a>, _)| Self::Int(a.joined(b, Op::IntSub, Op::DifferenceFits, rough));
        self.ints(other).map_or(Self::Real(rough), exact)
    }

    pub fn times(self, other: Self) -> Self {
        self.ints(other).map_or_else(|| Self::Real(self.real() * other.real()), |(a, b)| Self::Int(a.times(b)))
    }

    pub fn negated(self) -> Self {
        Self::from(self.real().sheet.int(0)).minus(self)
    }

    pub fn modulo(self, divisor: Self) -> Self {
        if let Some((a, b)) = self.ints(divisor) {
            return Self::Int(a.modulo(b));
        }
        let (a, b) = (self.real(), divisor.real());
        let rest = a - b * (a / b).floor();
        // Rounding can leave it just outside its range, on either side.
        let rest = (rest * b).below(0.0).pick(rest + b, rest);
        Self::Real(rest.abs().at_least(b.abs()).pick(0.0, rest))
    }

    fn compared(self, other: Self, as_ints: Op, as_reals: Op) -> Symbol<'a> {
        let rough = self.real().with(as_reals, other.real());
        self.ints(other).map_or(rough, |(a, b)| (a.fits & b.fits).pick(a.word.with(as_ints, b.word), rough))
    }

    pub fn below(self, other: Self) -> Symbol<'a> {
        self.compared(other, Op::IntLess, Op::Less)
    }

    pub fn equals(self, other: Self) -> Symbol<'a> {
        self.compared(other, Op::IntEqual, Op::Equal)
    }

    pub fn at_most(self, other: Self) -> Symbol<'a> {
        if self.ints(other).is_some() { !other.below(self) } else { self.real().at_most(other.real()) }
    }

    /// `self` where `condition` holds, and `other` elsewhere.
    pub fn or_else(self, condition: Symbol<'a>, other: Self) -> Self {
        let kind = self.kind().max(other.kind());
        match (self.widened(kind), other.widened(kind)) {
            (Self::Truth(a), Self::Truth(b)) => Self::Truth(condition.pick(a, b)),
            (Self::Int(a), Self::Int(b)) => {
                let (word, fits) = (condition.pick(a.word, b.word), condition.pick(a.fits, b.fits));
                Self::Int(Int { word, fits, real: fits.pick(word.then(Op::ToReal), condition.pick(a.real, b.real)) })
            }
            (a, b) => Self::Real(condition.pick(a.real(), b.real())),
        }
    }

    pub fn min(self, other: Self) -> Self {
        match self.ints(other) {
            Some(_) => other.or_else(other.below(self), self),
            None => Self::Real(self.real().min(other.real())),
        }
    }

    pub fn max(self, other: Self) -> Self {
        match self.ints(other) {
            Some(_) => other.or_else(self.below(other), self),
            None => Self::Real(self.real().max(other.real())),
        }
    }

    /// By repeated squaring, for an exponent of at least 1.
    pub fn power(self, exponent: u32) -> Self {
        match exponent {
            1 => self,
            _ if exponent % 2 == 1 => self.power(exponent - 1).times(self),
            _ => self.times(self).power(exponent / 2),
        }
    }
}
