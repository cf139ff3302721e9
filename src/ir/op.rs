//! The operations of the IR: for each, its types, its cost and the maths that it stands for.

use crate::math::random::{self, Draw};
use crate::math::{INT_LIMIT, Real, Word, elementary, samplers, special};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Real,
    Int,
    Bool,
}

/// A back end that can carry out one operation. [`Op::apply`] tells it what to compute.
///
/// `light` work is a few instructions; `heavy` work deserves a function of its own.
pub trait Machine: Sized {
    type Real: Real;
    type Operands: Operands<Real = Self::Real>;

    fn light(&mut self, arity: usize, work: impl Fn(&mut Self::Operands));
    #[inline(always)]
    fn heavy(&mut self, arity: usize, work: impl Fn(&mut Self::Operands)) {
        self.light(arity, work);
    }
    /// Turns one call of the generator into a draw for each of the four particles that share it.
    fn shared_draw(&mut self, shape: impl Fn([WordOf<Self>; 4]) -> [Self::Real; 4]);
    /// Reads the table that starts at the instruction's `detail`, at the index in its operand.
    fn look_up(&mut self, ty: Type);
}

type WordOf<M> = <<M as Machine>::Real as Real>::Word;

/// The arguments and the result of the operation at hand, for some lanes.
pub trait Operands {
    type Real: Real;

    fn real(&self, index: usize) -> Self::Real;
    fn int(&self, index: usize) -> <Self::Real as Real>::Word;
    fn mask(&self, index: usize) -> <Self::Real as Real>::Mask;
    /// The first attempt of a rejection sampler at this site.
    fn draw(&self) -> Draw<<Self::Real as Real>::Word>;
    fn put_real(&mut self, value: Self::Real);
    fn put_int(&mut self, value: <Self::Real as Real>::Word);
    fn put_mask(&mut self, value: <Self::Real as Real>::Mask);
}

macro_rules! operand {
    ($operands:ident, Real, $index:expr) => { $operands.real($index) };
    ($operands:ident, Int, $index:expr) => { $operands.int($index) };
    ($operands:ident, Bool, $index:expr) => { $operands.mask($index) };
    ($operands:ident, put Real, $value:expr) => { $operands.put_real($value) };
    ($operands:ident, put Int, $value:expr) => { $operands.put_int($value) };
    ($operands:ident, put Bool, $value:expr) => { $operands.put_mask($value) };
    ($operands:ident, $index:expr;) => {};
    ($operands:ident, $index:expr; $arg:ident: $ty:ident $($rest:tt)*) => {
        let $arg = operand!($operands, $ty, $index);
        operand!($operands, $index + 1; $($rest)*);
    };
}

macro_rules! operations {
    (
        with $real:ident;
        $($weight:ident $cost:literal $name:ident($($arg:ident: $ty:ident),*) $([$draw:ident])? -> $result:ident = $body:expr;)*
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Op { $($name,)* Uniform, Normal, RealLookup, IntLookup }

        impl Op {
            pub const ALL: &[Self] = &[$(Self::$name,)* Self::Uniform, Self::Normal, Self::RealLookup, Self::IntLookup];

            pub const fn arguments(self) -> &'static [Type] {
                match self {
                    $(Self::$name => &[$(Type::$ty),*],)*
                    Self::Uniform | Self::Normal => &[],
                    Self::RealLookup | Self::IntLookup => &[Type::Int],
                }
            }

            pub const fn result(self) -> Type {
                match self {
                    $(Self::$name => Type::$result,)*
                    Self::Uniform | Self::Normal | Self::RealLookup => Type::Real,
                    Self::IntLookup => Type::Int,
                }
            }

            /// Roughly how many machine operations it takes for one particle.
            pub const fn cost(self) -> u32 {
                match self {
                    $(Self::$name => $cost,)*
                    Self::Uniform => 28,
                    Self::Normal => 55,
                    Self::RealLookup | Self::IntLookup => 16,
                }
            }

            #[inline(always)]
            pub fn apply<$real: Real, M: Machine<Real = $real>>(self, machine: &mut M) {
                match self {
                    $(Self::$name => machine.$weight(const { Self::$name.arguments().len() }, #[inline(always)] |operands| {
                        operand!(operands, 0; $($arg: $ty)*);
                        $(let $draw = operands.draw();)?
                        operand!(operands, put $result, $body)
                    }),)*
                    Self::Uniform => machine.shared_draw(#[inline(always)] |words| random::four_uniforms(words)),
                    Self::Normal => machine.shared_draw(#[inline(always)] |words| random::four_normals(words)),
                    Self::RealLookup | Self::IntLookup => machine.look_up(self.result()),
                }
            }
        }
    };
}

operations! {
    with R;
    light 1 Add(a: Real, b: Real) -> Real = a + b;
    light 1 Sub(a: Real, b: Real) -> Real = a - b;
    light 1 Mul(a: Real, b: Real) -> Real = a * b;
    heavy 12 Div(a: Real, b: Real) -> Real = a / b;
    light 1 Neg(a: Real) -> Real = -a;
    light 1 Abs(a: Real) -> Real = a.abs();
    heavy 12 Sqrt(a: Real) -> Real = a.sqrt();
    light 1 Floor(a: Real) -> Real = a.floor();
    light 2 Min(a: Real, b: Real) -> Real = a.min(b);
    light 2 Max(a: Real, b: Real) -> Real = a.max(b);
    light 3 Flush(a: Real) -> Real = a.flush();
    light 1 Select(mask: Bool, yes: Real, no: Real) -> Real = R::select(mask, yes, no);
    light 1 Less(a: Real, b: Real) -> Bool = a.less(b);
    light 1 AtMost(a: Real, b: Real) -> Bool = a.at_most(b);
    light 1 Equal(a: Real, b: Real) -> Bool = a.equals(b);
    light 2 IsFinite(a: Real) -> Bool = a.is_finite();
    light 2 IsWithin(a: Real, bound: Real) -> Bool = a.abs().at_most(bound);

    heavy 24 Exp(a: Real) -> Real = elementary::exp(a);
    heavy 24 FiniteExp(a: Real) -> Real = elementary::finite_exp(a);
    heavy 26 Expm1(a: Real) -> Real = elementary::expm1(a);
    heavy 32 Log(a: Real) -> Real = elementary::log(a);
    heavy 36 Log1p(a: Real) -> Real = elementary::log1p(a);
    heavy 36 LogGap(ratio: Real, d: Real) -> Real = elementary::log_gap(ratio, d);
    heavy 66 Pow(a: Real, b: Real) -> Real = elementary::pow(a, b);
    heavy 42 Sin(a: Real) -> Real = elementary::sin(a);
    heavy 42 Cos(a: Real) -> Real = elementary::cos(a);
    heavy 48 Atan2(y: Real, x: Real) -> Real = elementary::atan2(y, x);
    light 5 WrapAngle(a: Real) -> Real = elementary::wrap_angle(a);
    heavy 96 Lgamma(a: Real) -> Real = special::lgamma(a);
    heavy 120 StirlingError(a: Real) -> Real = special::stirling_error(a);
    heavy 36 ScaledNormalTail(a: Real) -> Real = special::scaled_normal_tail(a);

    light 1 IntAdd(a: Int, b: Int) -> Int = a + b;
    light 1 IntSub(a: Int, b: Int) -> Int = a - b;
    light 1 IntMul(a: Int, b: Int) -> Int = a * b;
    light 4 SumFits(a: Int, b: Int) -> Bool = !(((a + b) ^ a) & ((a + b) ^ b)).is_negative();
    light 4 DifferenceFits(a: Int, b: Int) -> Bool = !((a ^ b) & ((a - b) ^ a)).is_negative();
    light 1 IntSelect(mask: Bool, yes: Int, no: Int) -> Int = Word::select(mask, yes, no);
    light 1 IntLess(a: Int, b: Int) -> Bool = a.less(b);
    light 1 IntEqual(a: Int, b: Int) -> Bool = a.equals(b);
    light 1 ToReal(a: Int) -> Real = R::from_int(a);
    light 3 ToInt(a: Real) -> Int = R::select(a.abs().below(INT_LIMIT), a, a.constant(0.0)).to_int();

    light 0 And(a: Bool, b: Bool) -> Bool = a & b;
    light 0 Or(a: Bool, b: Bool) -> Bool = a | b;
    light 0 Not(a: Bool) -> Bool = !a;

    heavy 400 Poisson(mean: Real, u: Real) [draw] -> Int = samplers::poisson(mean, u, draw);
    heavy 500 Binomial(n: Int, log_failure: Real, u: Real) [draw] -> Int = samplers::binomial(n, log_failure, u, draw);
    heavy 450 Gamma(shape: Real) [draw] -> Real = samplers::gamma(shape, draw);
    heavy 900 TruncatedNormal(low: Real, width: Real) [draw] -> Real = samplers::truncated_normal(low, width, draw);
    heavy 1 Place() [draw] -> Int = draw.particle;

    // Only plans have the rest. The pairs round twice, like the two operations that they replace.
    light 1 CopyReal(a: Real) -> Real = a;
    light 1 CopyInt(a: Int) -> Int = a;
    light 0 CopyBool(a: Bool) -> Bool = a;
    light 2 MulAdd(a: Real, b: Real, c: Real) -> Real = a * b + c;
    light 2 MulSub(a: Real, b: Real, c: Real) -> Real = a * b - c;
    light 2 SubProduct(a: Real, b: Real, c: Real) -> Real = c - a * b;
    light 2 MulMul(a: Real, b: Real, c: Real) -> Real = a * b * c;
    light 2 SubMul(a: Real, b: Real, c: Real) -> Real = (a - b) * c;
    light 2 AddAdd(a: Real, b: Real, c: Real) -> Real = a + b + c;
    light 2 SubAdd(a: Real, b: Real, c: Real) -> Real = a - b + c;
    light 2 SubSub(a: Real, b: Real, c: Real) -> Real = a - b - c;
}

impl Op {
    /// Whether it takes a [`Draw`] of its own, as the samplers that loop do. `Place` only reads the particle's index
    /// there.
    pub const fn is_sampler(self) -> bool {
        matches!(self, Self::Poisson | Self::Binomial | Self::Gamma | Self::TruncatedNormal | Self::Place)
    }

    pub const fn is_random(self) -> bool {
        self.is_sampler() || matches!(self, Self::Uniform | Self::Normal)
    }

    pub const fn copy(ty: Type) -> Self {
        match ty {
            Type::Real => Self::CopyReal,
            Type::Int => Self::CopyInt,
            Type::Bool => Self::CopyBool,
        }
    }
}
