//! Rewrites applied as nodes are made. They save work or digits, and never depend on the back end.

use super::builder::Builder;
use super::evaluate::fold;
use super::graph::{Id, Kind, Varies};
use super::op::Op;

/// A constant this close to 1 has lost at least ten bits of its distance from 1.
const NEAR_ONE: f64 = 1.0 / 1024.0;

impl Builder {
    /// The arguments of `id`, if it is an application of `op`.
    pub fn applied(&self, id: Id, op: Op) -> Option<[Id; 3]> {
        match self.graph[id].kind {
            Kind::Apply { op: found, args, .. } if found == op => Some(args),
            _ => None,
        }
    }

    /// Like [`Builder::applied`], but it also matches a constant that was folded from `op`.
    pub(super) fn match_unfolded(&self, id: Id, op: Op) -> Option<[Id; 3]> {
        match self.folded_from.get(&id) {
            Some(&(folded_op, args)) => (folded_op == op).then_some(args),
            None => self.applied(id, op),
        }
    }

    fn is(&self, id: Id, value: f64) -> bool {
        self.graph.constant(id) == Some(value)
    }

    /// Whether the node cannot be below zero, which spares checks of it.
    pub(super) fn is_non_negative(&self, kind: Kind) -> bool {
        let known = |id: Id| self.graph[id].non_negative;
        match kind {
            Kind::Constant(bits) => f64::from_bits(bits) >= 0.0,
            Kind::Apply { op, args: [a, b, c], .. } => match op {
                Op::Exp | Op::FiniteExp | Op::Abs | Op::Sqrt | Op::Uniform | Op::Gamma => true,
                Op::Mul if a == b => true,
                Op::Add | Op::Mul | Op::Div | Op::Min => known(a) && known(b),
                Op::Max => known(a) || known(b),
                Op::Pow => known(a),
                Op::Select => known(b) && known(c),
                _ => false,
            },
            _ => false,
        }
    }

    pub(super) fn simplify(&mut self, op: Op, args: &[Id]) -> Option<Id> {
        let constants: Option<Vec<f64>> = args.iter().map(|&arg| self.graph.constant(arg)).collect();
        // A selection gives the chosen node itself, which keeps what it was folded from.
        if let Some(values) = constants.filter(|_| op != Op::Select) {
            return Some(self.avoid_cancellation(op, args).unwrap_or_else(|| self.fold_constants(op, args, &values)));
        }
        if let Some(rewritten) = self.avoid_cancellation(op, args) {
            return Some(rewritten);
        }
        match *args {
            [a] => self.simplify_unary(op, a),
            [a, b] => {
                // One order for operands that commute, so that equal nodes are found: constants go last.
                let commutes = matches!(op, Op::Add | Op::Mul | Op::And | Op::Or | Op::IntAdd | Op::IntMul);
                if commutes && (self.graph[a].varies, a) < (self.graph[b].varies, b) {
                    return Some(self.apply(op, &[b, a]));
                }
                self.simplify_binary(op, a, b)
            }
            [condition, yes, no] => match self.graph.constant(condition) {
                Some(truth) => Some(if truth == 1.0 { yes } else { no }),
                None => (yes == no).then_some(yes),
            },
            _ => None,
        }
    }

    fn fold_constants(&mut self, op: Op, args: &[Id], values: &[f64]) -> Id {
        let value = fold(op, values);
        let may_cancel = match op {
            Op::Exp => true,
            Op::Add if args.iter().any(|&arg| self.match_unfolded(arg, Op::Exp).is_some()) => true,
            Op::Div if self.match_unfolded(args[1], Op::Add).is_some() => true,
            Op::Expm1 => value + 1.0 < NEAR_ONE,
            Op::Add | Op::Sub | Op::Div | Op::Neg => (value - 1.0).abs() < NEAR_ONE,
            _ => false,
        };
        if may_cancel { self.fold_traceably(op, args, value) } else { self.constant(op.result(), value) }
    }

    /// The rewrites that keep the digits of a number near 1. In f32, 1 - exp(-1e-8) would be 0.
    fn avoid_cancellation(&mut self, op: Op, args: &[Id]) -> Option<Id> {
        match (op, args) {
            (Op::Sub, &[one, power]) if self.is(one, 1.0) && self.match_unfolded(power, Op::Exp).is_some() => {
                let [x, ..] = self.match_unfolded(power, Op::Exp)?;
                let change = self.expm1(x);
                Some(self.neg(change))
            }
            (Op::Sub, &[power, one]) if self.is(one, 1.0) => {
                self.match_unfolded(power, Op::Exp).map(|[x, ..]| self.expm1(x))
            }
            (Op::Log, &[argument]) => self.simplify_log(argument),
            _ => None,
        }
    }

    fn simplify_log(&mut self, argument: Id) -> Option<Id> {
        if let Some([x, ..]) = self.match_unfolded(argument, Op::Exp) {
            return Some(x);
        }
        if let Some([a, b, _]) = self.match_unfolded(argument, Op::Add) {
            let (x, _) = [(a, b), (b, a)].into_iter().find(|&(_, other)| self.is(other, 1.0))?;
            return Some(self.log1p(x));
        }
        let [_, x, _] = self.match_unfolded(argument, Op::Sub).filter(|&[one, ..]| self.is(one, 1.0))?;
        let negated = self.neg(x);
        Some(self.log1p(negated))
    }

    fn simplify_unary(&mut self, op: Op, a: Id) -> Option<Id> {
        let Kind::Apply { op: inner, args: [x, y, _], .. } = self.graph[a].kind else { return None };
        match (op, inner) {
            (Op::Neg, Op::Neg) | (Op::Not, Op::Not) => Some(x),
            (Op::Neg, Op::Sub) => Some(self.apply(Op::Sub, &[y, x])),
            (Op::Neg, Op::Mul) if self.graph[y].varies < self.graph[x].varies => {
                let negated = self.neg(y);
                Some(self.mul(x, negated))
            }
            (Op::Log1p, Op::Expm1) => Some(x),
            // No result hangs on the last digit of an exponent, so its shared factors may be gathered.
            (Op::Exp | Op::FiniteExp | Op::Expm1, Op::Mul | Op::Div) => {
                let gathered = self.gathered(a).map(|(own, factor)| self.mul(own, factor)).filter(|&new| new != a)?;
                Some(self.apply(op, &[gathered]))
            }
            (Op::Sqrt, Op::Exp) => {
                let half = self.times(x, 0.5);
                Some(self.exp(half))
            }
            (Op::Abs, _) if self.graph[a].non_negative => Some(a),
            (Op::Flush, Op::Flush | Op::ToReal | Op::Exp) => Some(a),
            (Op::IsFinite, Op::ToReal) => Some(self.truth(true)),
            _ => None,
        }
    }

    fn simplify_binary(&mut self, op: Op, a: Id, b: Id) -> Option<Id> {
        match op {
            Op::Add | Op::Sub | Op::IntAdd | Op::IntSub | Op::Or if self.is(b, 0.0) => Some(a),
            Op::Mul | Op::Div | Op::IntMul | Op::And if self.is(b, 1.0) => Some(a),
            Op::Mul | Op::IntMul | Op::And if self.is(b, 0.0) => Some(b),
            Op::Or if self.is(b, 1.0) => Some(b),
            Op::And | Op::Or | Op::Min | Op::Max if a == b => Some(a),
            Op::SumFits if self.is(a, 0.0) => Some(self.truth(true)),
            Op::SumFits | Op::DifferenceFits if self.is(b, 0.0) => Some(self.truth(true)),
            Op::AtMost if self.is(a, 0.0) && self.graph[b].non_negative => Some(self.truth(true)),
            // 1 - exp(x) is a probability just where x is not above zero.
            Op::AtMost if self.is(a, 0.0) && self.chance(b).is_some() => {
                self.chance(b).map(|x| self.apply(op, &[x, a]))
            }
            Op::AtMost if self.is(b, 1.0) && self.chance(a).is_some() => Some(self.truth(true)),
            // Nor does one hang on the last digit of a normal draw.
            Op::Mul | Op::Div if self.graph[b].varies < Varies::Particle && self.is_scaled_normal(a) => {
                let [draw, scale, _] = self.applied(a, Op::Mul)?;
                let scale = self.apply(op, &[scale, b]);
                Some(self.mul(draw, scale))
            }
            Op::Sub if self.is(a, 0.0) => Some(self.neg(b)),
            // Only a power of two has an exact reciprocal, and floor(k * b / b) must be k.
            Op::Div => {
                let divisor = self.graph.constant(b)?;
                (divisor.to_bits() << 12 == 0 && (1e-30..1e30).contains(&divisor.abs()))
                    .then(|| self.times(a, 1.0 / divisor))
            }
            _ => None,
        }
    }

    /// The x of 1 - exp(x).
    fn chance(&self, id: Id) -> Option<Id> {
        self.applied(self.applied(id, Op::Neg)?[0], Op::Expm1).map(|[x, ..]| x)
    }

    fn is_scaled_normal(&self, id: Id) -> bool {
        let factors = self.applied(id, Op::Mul);
        factors.is_some_and(|[draw, scale, _]| {
            self.graph.op(draw) == Some(Op::Normal) && self.graph[scale].varies < Varies::Particle
        })
    }

    /// A particle's value as one of its own times one that all share, if it is a chain of products and quotients.
    fn gathered(&mut self, mut id: Id) -> Option<(Id, Id)> {
        let mut factor = None;
        while let Kind::Apply { op: op @ (Op::Mul | Op::Div), args: [own, shared, _], .. } = self.graph[id].kind
            && self.graph[own].varies == Varies::Particle
            && self.graph[shared].varies < Varies::Particle
        {
            let so_far = factor.unwrap_or_else(|| self.real(1.0));
            (id, factor) = (own, Some(self.apply(op, &[so_far, shared])));
        }
        factor.map(|factor| (id, factor))
    }

    fn times(&mut self, a: Id, value: f64) -> Id {
        let constant = self.real(value);
        self.mul(a, constant)
    }
}
