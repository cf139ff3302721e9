//! The lane traits on text: running a function of `math` on these types writes it out as WGSL.

use crate::math::lanes::{MAX_TURNS, TERMS_PER_TURN};
use crate::math::random::Draw;
use crate::math::scalar::binary_operators;
use crate::math::{Float, Mask, Precision, Real, Word};
use std::cell::RefCell;
use std::fmt::{Display, Formatter, Write};
use std::marker::PhantomData;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

#[derive(Default)]
struct Body {
    text: String,
    names: u32,
    depth: usize,
}

thread_local! {
    /// The function being written. Operators have no other way to reach it.
    static BODY: RefCell<Body> = RefCell::default();
}

fn line(text: impl Display, indent: isize) {
    BODY.with_borrow_mut(|body| {
        body.depth = body.depth.saturating_add_signed(indent.min(0));
        let _ = writeln!(body.text, "{:1$}{text}", "", 4 * (body.depth + 1));
        body.depth = body.depth.saturating_add_signed(indent.max(0));
    });
}

#[derive(Clone, Copy)]
pub struct Name(u32);

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        write!(f, "v{}", self.0)
    }
}

fn declare(keyword: &str, value: impl Display) -> Name {
    let name = BODY.with_borrow_mut(|body| {
        body.names += 1;
        Name(body.names)
    });
    line(format_args!("{keyword} {name} = {value};"), 0);
    name
}

macro_rules! bind {
    ($($format:tt)*) => { declare("let", format_args!($($format)*)) };
}

/// A whole function. `body` gives the expression to return.
pub fn function(signature: &str, body: impl FnOnce() -> String) -> String {
    let result = body();
    format!("fn {signature} {{\n{}    return {result};\n}}\n\n", BODY.take().text)
}

#[derive(Clone, Copy)]
pub struct ShaderMask(pub Name);

#[derive(Clone, Copy)]
pub struct ShaderWord(pub Name);

#[derive(Clone, Copy)]
pub struct ShaderReal<F>(pub Name, PhantomData<F>);

pub fn mask(expression: impl Display) -> ShaderMask {
    ShaderMask(bind!("{expression}"))
}

pub fn word(expression: impl Display) -> ShaderWord {
    ShaderWord(bind!("{expression}"))
}

pub fn real<F>(expression: impl Display) -> ShaderReal<F> {
    ShaderReal(bind!("{expression}"), PhantomData)
}

/// The fields of the argument `draw`.
pub fn draw() -> Draw<ShaderWord> {
    let [row, substep, site, particle] =
        ["row", "substep", "site", "particle"].map(|field| word(format_args!("draw.{field}")));
    Draw { key: [0, 1, 2, 3].map(|index| word(format_args!("draw.key[{index}]"))), row, substep, site, particle }
}

/// A real constant. Compilers rewrite arithmetic on zero and assume away the rest of these, unless they are hidden.
pub fn literal(precision: Precision, value: f64) -> String {
    match precision {
        Precision::F32 if (value as f32).is_normal() => format!("{:e}f", value as f32),
        Precision::F64 if value.is_normal() => format!("{value:e}lf"),
        Precision::F32 => format!("opaque({:#x}u)", (value as f32).to_bits()),
        Precision::F64 => format!("opaque({:#x}lu)", value.to_bits()),
    }
}

binary_operators!([] ShaderMask {
    BitAnd bitand(a, b: Self) Self(bind!("{} & {}", a.0, b.0));
    BitOr bitor(a, b: Self) Self(bind!("{} | {}", a.0, b.0));
});

impl Not for ShaderMask {
    type Output = Self;

    fn not(self) -> Self {
        Self(bind!("!{}", self.0))
    }
}

impl Mask for ShaderMask {}

binary_operators!([] ShaderWord {
    Add add(a, b: Self) Self(bind!("{} + {}", a.0, b.0));
    Sub sub(a, b: Self) Self(bind!("{} - {}", a.0, b.0));
    Mul mul(a, b: Self) Self(bind!("{} * {}", a.0, b.0));
    BitAnd bitand(a, b: Self) Self(bind!("{} & {}", a.0, b.0));
    BitOr bitor(a, b: Self) Self(bind!("{} | {}", a.0, b.0));
    BitXor bitxor(a, b: Self) Self(bind!("{} ^ {}", a.0, b.0));
    Shl shl(a, b: u32) Self(bind!("{} << {b}u", a.0));
    Shr shr(a, b: u32) Self(bind!("{} >> {b}u", a.0));
});

impl Word for ShaderWord {
    type Mask = ShaderMask;

    fn constant(self, value: u32) -> Self {
        Self(bind!("{value:#x}u"))
    }

    fn equals(self, other: Self) -> ShaderMask {
        ShaderMask(bind!("{} == {}", self.0, other.0))
    }

    fn less(self, other: Self) -> ShaderMask {
        ShaderMask(bind!("bitcast<i32>({}) < bitcast<i32>({})", self.0, other.0))
    }

    fn select(mask: ShaderMask, yes: Self, no: Self) -> Self {
        Self(bind!("select({}, {}, {})", no.0, yes.0, mask.0))
    }
}

binary_operators!([F] ShaderReal<F> {
    Add add(a, b: Self) real(format_args!("fence({} + {})", a.0, b.0));
    Sub sub(a, b: Self) real(format_args!("fence({} - {})", a.0, b.0));
    Mul mul(a, b: Self) real(format_args!("fence({} * {})", a.0, b.0));
    Div div(a, b: Self) real(format_args!("divide({}, {})", a.0, b.0));
});

impl<F> Neg for ShaderReal<F> {
    type Output = Self;

    fn neg(self) -> Self {
        real(format_args!("negate({})", self.0))
    }
}

impl<F: Float> Real for ShaderReal<F> {
    type Mask = ShaderMask;
    type Word = ShaderWord;
    type Turn = Name;
    const PRECISION: Precision = F::PRECISION;

    fn constant(self, value: f64) -> Self {
        real(literal(F::PRECISION, value))
    }

    fn abs(self) -> Self {
        real(format_args!("magnitude({})", self.0))
    }

    fn sqrt(self) -> Self {
        real(format_args!("square_root({})", self.0))
    }

    fn floor(self) -> Self {
        real(format_args!("fence(floor({}))", self.0))
    }

    fn less(self, other: Self) -> ShaderMask {
        ShaderMask(bind!("{} < aside({})", self.0, other.0))
    }

    fn at_most(self, other: Self) -> ShaderMask {
        ShaderMask(bind!("{} <= aside({})", self.0, other.0))
    }

    fn equals(self, other: Self) -> ShaderMask {
        ShaderMask(bind!("{} == aside({})", self.0, other.0))
    }

    /// The constant is the side to hide, since that is done once and not for each particle.
    fn above(self, value: f64) -> ShaderMask {
        ShaderMask(bind!("{} > aside({})", self.0, literal(F::PRECISION, value)))
    }

    fn select(mask: ShaderMask, yes: Self, no: Self) -> Self {
        real(format_args!("select({}, {}, {})", no.0, yes.0, mask.0))
    }

    fn top_bits(self) -> ShaderWord {
        ShaderWord(bind!("pack({}).x", self.0))
    }

    fn with_top_bits(self, bits: ShaderWord) -> Self {
        real(format_args!("unpack(vec2({}, pack({}).y))", bits.0, self.0))
    }

    fn from_int(word: ShaderWord) -> Self {
        real(format_args!("fence(Real(bitcast<i32>({})))", word.0))
    }

    fn to_int(self) -> ShaderWord {
        ShaderWord(bind!("bitcast<u32>(i32({}))", self.0))
    }

    fn when(mask: ShaderMask, otherwise: Self, body: impl FnOnce() -> Self) -> Self {
        let result = declare("var", otherwise.0);
        line(format_args!("if {} {{", mask.0), 1);
        line(format!("{result} = {};", body().0), 0);
        line("}", -1);
        real(result)
    }

    fn repeat<const N: usize>(
        active: ShaderMask,
        state: [Self; N],
        mut body: impl FnMut([Self; N], Name) -> ([Self; N], ShaderMask),
    ) -> Self {
        let (active, state, turn) =
            (declare("var", active.0), state.map(|value| declare("var", value.0)), declare("var", "0u"));
        line(format_args!("for (; {active} & ({turn} < {MAX_TURNS}u); {turn}++) {{"), 1);
        let (next, still_active) = body(state.map(real), turn);
        state.iter().zip(next).for_each(|(variable, value)| line(format_args!("{variable} = {};", value.0), 0));
        line(format_args!("{active} = {};", still_active.0), 0);
        line("}", -1);
        real(state[0])
    }

    fn turn_number(self, turn: Name) -> ShaderWord {
        word(turn)
    }

    fn reciprocal(self, turn: Name, term: usize) -> Self {
        real(format_args!("load_reciprocal({turn} * {TERMS_PER_TURN}u, {term}u)"))
    }
}
