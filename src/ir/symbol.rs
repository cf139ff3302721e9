//! Nodes that take Rust's operators, so that a formula for the graph reads like a formula.

mod wrapped_normal;

use super::builder::Builder;
use super::graph::{Clock, Id, Varies};
use super::op::{Op, Type};
use crate::math::joint::Entry;
use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// The builder that symbols write to.
#[derive(Clone, Copy)]
pub struct Sheet<'a>(pub &'a RefCell<Builder>);

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub sheet: Sheet<'a>,
    pub id: Id,
}

impl<'a> Sheet<'a> {
    pub fn at(self, id: Id) -> Symbol<'a> {
        Symbol { sheet: self, id }
    }

    pub fn node(self, make: impl FnOnce(&mut Builder) -> Id) -> Symbol<'a> {
        self.at(make(&mut self.0.borrow_mut()))
    }

    pub fn real(self, value: f64) -> Symbol<'a> {
        self.node(|builder| builder.real(value))
    }

    pub fn int(self, value: i32) -> Symbol<'a> {
        self.node(|builder| builder.constant(Type::Int, value.into()))
    }

    pub fn truth(self, value: bool) -> Symbol<'a> {
        self.node(|builder| builder.truth(value))
    }

    pub fn clock(self, clock: Clock, ty: Type) -> Symbol<'a> {
        self.node(|builder| builder.clock(clock, ty))
    }

    pub fn column(self, index: usize, ty: Type) -> Symbol<'a> {
        self.node(|builder| builder.column(index, ty))
    }

    pub fn normal(self) -> Symbol<'a> {
        self.draw(Op::Normal, [])
    }

    pub fn apply<const N: usize>(self, op: Op, args: [Symbol<'a>; N]) -> Symbol<'a> {
        self.node(|builder| builder.apply(op, &args.map(|arg| arg.id)))
    }

    pub fn draw<const N: usize>(self, op: Op, args: [Symbol<'a>; N]) -> Symbol<'a> {
        self.node(|builder| builder.draw(op, &args.map(|arg| arg.id)))
    }

    fn combine(self, op: Op, identity: Symbol<'a>, items: impl IntoIterator<Item = Symbol<'a>>) -> Symbol<'a> {
        let items: Vec<Id> = items.into_iter().map(|item| item.id).collect();
        self.node(|builder| builder.combine(op, identity.id, items))
    }

    pub fn sum(self, items: impl IntoIterator<Item = Symbol<'a>>) -> Symbol<'a> {
        self.combine(Op::Add, self.real(0.0), items)
    }

    pub fn all(self, items: impl IntoIterator<Item = Symbol<'a>>) -> Symbol<'a> {
        self.combine(Op::And, self.truth(true), items)
    }

    pub fn any(self, items: impl IntoIterator<Item = Symbol<'a>>) -> Symbol<'a> {
        self.combine(Op::Or, self.truth(false), items)
    }
}

/// A symbol, or a number that stands for a real constant.
pub trait Argument<'a>: Copy {
    fn on(self, sheet: Sheet<'a>) -> Symbol<'a>;
}

impl<'a> Argument<'a> for Symbol<'a> {
    fn on(self, _: Sheet<'a>) -> Self {
        self
    }
}

impl<'a> Argument<'a> for f64 {
    fn on(self, sheet: Sheet<'a>) -> Symbol<'a> {
        sheet.real(self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident;)*) => {$(
        impl<'a, A: Argument<'a>> $trait<A> for Symbol<'a> {
            type Output = Self;

            fn $method(self, other: A) -> Self {
                self.with(Op::$op, other)
            }
        }

        impl<'a> $trait<Symbol<'a>> for f64 {
            type Output = Symbol<'a>;

            fn $method(self, other: Symbol<'a>) -> Symbol<'a> {
                other.sheet.real(self).with(Op::$op, other)
            }
        }
    )*};
}

operators! { Add add Add; Sub sub Sub; Mul mul Mul; Div div Div; BitAnd bitand And; BitOr bitor Or; }

impl Neg for Symbol<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.then(Op::Neg)
    }
}

impl Not for Symbol<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.then(Op::Not)
    }
}

impl Entry for Symbol<'_> {
    const GROUP: usize = 1;

    fn literal(self, value: f64) -> Self {
        self.sheet.real(value)
    }

    fn root(self) -> Self {
        self.sqrt()
    }

    fn inverse_or_zero(self) -> Self {
        let inverse = 1.0 / self;
        inverse.is_finite().pick(inverse, 0.0)
    }

    fn dot(a: &[Self], b: &[Self]) -> Self {
        a[0].sheet.sum(a.iter().zip(b).map(|(&a, &b)| a * b))
    }
}

macro_rules! methods {
    ($($name:ident $op:ident),*; $($binary_name:ident $binary_op:ident),*) => {
        $(pub fn $name(self) -> Self {
            self.then(Op::$op)
        })*
        $(pub fn $binary_name(self, other: impl Argument<'a>) -> Self {
            self.with(Op::$binary_op, other)
        })*
    };
}

impl<'a> Symbol<'a> {
    methods! {
        abs Abs, sqrt Sqrt, floor Floor, exp Exp, expm1 Expm1, log Log, log1p Log1p, sin Sin, cos Cos,
        is_finite IsFinite, wrap_angle WrapAngle;
        min Min, max Max, below Less, at_most AtMost, equals Equal
    }

    pub fn then(self, op: Op) -> Self {
        self.sheet.apply(op, [self])
    }

    pub fn with(self, op: Op, other: impl Argument<'a>) -> Self {
        self.sheet.apply(op, [self, other.on(self.sheet)])
    }

    pub fn above(self, other: impl Argument<'a>) -> Self {
        other.on(self.sheet).below(self)
    }

    pub fn at_least(self, other: impl Argument<'a>) -> Self {
        other.on(self.sheet).at_most(self)
    }

    pub fn square(self) -> Self {
        self * self
    }

    /// `yes` where this condition holds, and `no` elsewhere.
    pub fn pick(self, yes: impl Argument<'a>, no: impl Argument<'a>) -> Self {
        let (yes, no) = (yes.on(self.sheet), no.on(self.sheet));
        self.sheet.node(|builder| builder.select(self.id, yes.id, no.id))
    }

    /// ln(e^self + e^other), also where both are infinite.
    pub fn log_add_exp(self, other: Self) -> Self {
        // A finite tie keeps the difference, whose derivative gives each side half.
        let is_infinite_tie = self.equals(other) & !self.is_finite();
        self.max(other) + is_infinite_tie.pick(0.0, -(self - other).abs()).exp().log1p()
    }

    pub fn logistic(self) -> Self {
        1.0 / ((-self).exp() + 1.0)
    }

    pub fn softplus(self) -> Self {
        self.max(0.0) + (-self.abs()).exp().log1p()
    }

    pub fn constant(self) -> Option<f64> {
        self.sheet.0.borrow().graph.constant(self.id)
    }

    pub fn varies(self) -> Varies {
        self.sheet.0.borrow().graph[self.id].varies
    }

    pub fn ty(self) -> Type {
        self.sheet.0.borrow().graph[self.id].ty
    }

    /// Its first argument, if it is an application of `op`.
    pub fn inside(self, op: Op) -> Option<Self> {
        self.sheet.0.borrow().applied(self.id, op).map(|[first, ..]| self.sheet.at(first))
    }

    /// Like [`Symbol::inside`], but it also matches a constant that was folded from `op`.
    pub fn match_unary(self, op: Op) -> Option<Self> {
        self.match_binary(op).map(|[first, _]| first)
    }

    /// The first two arguments, if it is an application of `op` or a constant that was folded from one.
    pub fn match_binary(self, op: Op) -> Option<[Self; 2]> {
        let [first, second, _] = self.sheet.0.borrow().match_unfolded(self.id, op)?;
        Some([self.sheet.at(first), self.sheet.at(second)])
    }
}
