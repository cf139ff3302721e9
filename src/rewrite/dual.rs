//! Values with their derivatives: forward-mode differentiation of the IR's operations.

use crate::ir::{Op, Symbol};
use std::collections::BTreeMap;

/// It stands for a partial derivative that is not finite. Its product with a slope or an sd of zero is zero, as the limit
/// is at `hypot(0, 0)` or for a state that is known exactly. With any other, a variance overflows and the filter fails.
const SATURATED_PARTIAL: f64 = 1e280;

/// Whether the operation has a point at which its derivative is not finite.
pub fn has_singular_derivative(op: Op) -> bool {
    is_saturated(op) || matches!(op, Op::Div | Op::Log | Op::Log1p | Op::Lgamma)
}

/// The singular operations whose partial derivatives [`Dual::apply_saturating`] replaces. At a pole of any other, a
/// factor of zero need not make the limit zero: `1 / (1 + k / x)` has the derivative `1 / k` at 0.
fn is_saturated(op: Op) -> bool {
    matches!(op, Op::Sqrt | Op::Pow | Op::Atan2 | Op::Exp)
}

#[derive(Clone)]
pub struct Dual<'a> {
    pub value: Symbol<'a>,
    /// Its derivative in each direction in which that is not known to be zero.
    pub slopes: BTreeMap<usize, Symbol<'a>>,
}

impl<'a> From<Symbol<'a>> for Dual<'a> {
    fn from(value: Symbol<'a>) -> Self {
        Self { value, slopes: BTreeMap::new() }
    }
}

impl<'a> Dual<'a> {
    pub fn new(value: Symbol<'a>, slopes: impl IntoIterator<Item = (usize, Symbol<'a>)>) -> Self {
        Self { value, slopes: slopes.into_iter().filter(|(_, slope)| slope.constant() != Some(0.0)).collect() }
    }

    /// One that has a direction to itself.
    pub fn along(value: Symbol<'a>, direction: usize) -> Self {
        Self::new(value, [(direction, value.sheet.real(1.0))])
    }

    pub fn slope(&self, direction: usize) -> Symbol<'a> {
        self.slopes.get(&direction).copied().unwrap_or_else(|| self.value.sheet.real(0.0))
    }

    pub fn slopes(&self) -> impl Iterator<Item = (usize, Symbol<'a>)> + Clone {
        self.slopes.iter().map(|(&direction, &slope)| (direction, slope))
    }

    pub fn apply(op: Op, args: &[&Self]) -> Self {
        Self::differentiate(op, args, |partial| partial)
    }

    /// Like [`Dual::apply`], with [`SATURATED_PARTIAL`] for a partial derivative that is not finite. It needs f64.
    pub fn apply_saturating(op: Op, args: &[&Self]) -> Self {
        if !is_saturated(op) {
            return Self::apply(op, args);
        }
        Self::differentiate(op, args, |partial| partial.is_finite().pick(partial, SATURATED_PARTIAL))
    }

    fn differentiate(op: Op, args: &[&Self], map_partial: fn(Symbol<'a>) -> Symbol<'a>) -> Self {
        let (sheet, ids) = (args[0].value.sheet, args.iter().map(|arg| arg.value.id).collect::<Vec<_>>());
        let value = sheet.node(|builder| builder.apply(op, &ids));
        if args.iter().all(|arg| arg.slopes.is_empty()) {
            return value.into();
        }
        let directions = || args.iter().flat_map(|arg| arg.slopes.keys().copied());
        let each = |slope: &dyn Fn(usize) -> Symbol<'a>| Self::new(value, directions().map(|at| (at, slope(at))));
        // A branch that is not taken may have no derivative, so it is passed over and not multiplied by zero.
        let choice = |test: Symbol<'a>, yes: &Self, no: &Self| each(&|at| test.pick(yes.slope(at), no.slope(at)));
        match (op, args) {
            (Op::Select, [test, yes, no]) => choice(test.value, yes, no),
            (Op::Min, [a, b]) => choice(b.value.below(a.value), b, a),
            (Op::Max, [a, b]) => choice(a.value.below(b.value), b, a),
            (Op::Sub, [a, b]) => each(&|at| a.slope(at) - b.slope(at)),
            _ => {
                let partials = partials(op, args[0].value, args[args.len() - 1].value, value);
                let partials: Vec<Symbol> = partials.into_iter().map(map_partial).collect();
                each(&|at| sheet.sum(args.iter().zip(&partials).map(|(arg, &partial)| arg.slope(at) * partial)))
            }
        }
    }
}

/// The derivatives of `value` by its first argument `a`, and by its second `b`. None if it is constant piece by piece.
fn partials<'a>(op: Op, a: Symbol<'a>, b: Symbol<'a>, value: Symbol<'a>) -> Vec<Symbol<'a>> {
    let one = a.sheet.real(1.0);
    match op {
        Op::Add => vec![one, one],
        Op::Mul => vec![b, a],
        Op::Div => vec![1.0 / b, -value / b],
        Op::Neg => vec![-one],
        Op::Flush | Op::WrapAngle => vec![one],
        Op::Abs => vec![a.below(0.0).pick(-1.0, 1.0)],
        Op::Sqrt => vec![0.5 / value],
        Op::Exp | Op::FiniteExp => vec![value],
        Op::Expm1 => vec![a.exp()],
        Op::Log => vec![1.0 / a],
        Op::Log1p => vec![1.0 / (a + 1.0)],
        Op::LogGap => vec![-1.0 / a, one],
        Op::Pow => vec![b.equals(0.0).pick(0.0, a.with(Op::Pow, b - 1.0) * b), a.above(0.0).pick(value * a.log(), 0.0)],
        Op::Sin => vec![a.cos()],
        Op::Cos => vec![-a.sin()],
        Op::Atan2 => [b, -a].map(|side| side / (a.square() + b.square())).into(),
        Op::Lgamma => vec![digamma(a)],
        Op::StirlingError => vec![digamma(a) - a.log() + 0.5 / a],
        Op::ScaledNormalTail => vec![a * value - 1.0 / std::f64::consts::TAU.sqrt()],
        _ => Vec::new(),
    }
}

/// By the recurrence up to where the asymptotic series is good to 1e-13.
fn digamma(x: Symbol<'_>) -> Symbol<'_> {
    const STEPS: u8 = 10;
    let raised = x + f64::from(STEPS);
    let square = 1.0 / raised.square();
    let terms = [1.0 / 132.0, -1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0];
    let series = terms.into_iter().fold(x.sheet.real(0.0), |sum, term| (sum + term) * square);
    raised.log() - 0.5 / raised - series - x.sheet.sum((0..STEPS).map(|step| 1.0 / (x + f64::from(step))))
}
