//! Complements and logarithms of probabilities, computed from the argument of the link function.
//!
//! A probability near 1 has lost the digits of its complement, and one near 0 underflows. The expression that produced
//! it still has both.

use super::laws::{log_cdf, normal_cdf};
use crate::ir::{Op, Symbol};

/// An expression for a probability whose complement is known without a subtraction from 1.
#[derive(Clone, Copy)]
enum Link<'a> {
    /// 1 / (1 + exp(-x))
    Logistic(Symbol<'a>),
    /// normal_cdf(z)
    Probit(Symbol<'a>),
    /// 1 - exp(x)
    OneMinusExp(Symbol<'a>),
    /// 1 - q
    OneMinus(Symbol<'a>),
}

fn match_link(p: Symbol<'_>) -> Option<Link<'_>> {
    if let Some(x) = match_logistic(p) {
        return Some(Link::Logistic(x));
    }
    if let Some(z) = match_probit(p) {
        return Some(Link::Probit(z));
    }
    if let Some(x) = p.match_unary(Op::Neg).and_then(|negated| negated.match_unary(Op::Expm1)) {
        return Some(Link::OneMinusExp(x));
    }
    let [minuend, q] = p.match_binary(Op::Sub)?;
    (minuend.constant() == Some(1.0)).then_some(Link::OneMinus(q))
}

/// The `x` of `logistic(x)`, `1 / (1 + exp(-x))` or `exp(x) / (1 + exp(x))`.
fn match_logistic(p: Symbol<'_>) -> Option<Symbol<'_>> {
    let [numerator, denominator] = p.match_binary(Op::Div)?;
    let [left, right] = denominator.match_binary(Op::Add)?;
    let (exponential, exponent) = [(left, right), (right, left)].into_iter().find_map(|(term, other)| {
        let exponent = term.match_unary(Op::Exp).filter(|_| other.constant() == Some(1.0))?;
        Some((term, exponent))
    })?;
    if numerator.id == exponential.id {
        return Some(exponent);
    }
    (numerator.constant() == Some(1.0)).then(|| -exponent)
}

/// The `z` of `normal_cdf(z)`.
fn match_probit(p: Symbol<'_>) -> Option<Symbol<'_>> {
    let [_, lower_tail] = p.match_binary(Op::Select)?;
    lower_tail.match_binary(Op::Mul)?.into_iter().find_map(|factor| factor.inside(Op::ScaledNormalTail))?;
    let z = p.inside(Op::Select)?.inside(Op::Less)?;
    // Equal expressions are one node.
    (normal_cdf(z).id == p.id).then_some(z)
}

/// Whether `p` is the value of `logistic` or `normal_cdf`, whose logarithms do not underflow.
pub(super) fn has_log_tails(p: Symbol<'_>) -> bool {
    matches!(match_link(p), Some(Link::Logistic(_) | Link::Probit(_)))
}

/// 1 - `p`
pub(super) fn complement(p: Symbol<'_>) -> Symbol<'_> {
    match match_link(p) {
        Some(Link::Logistic(x)) => (-x).logistic(),
        Some(Link::Probit(z)) => normal_cdf(-z),
        Some(Link::OneMinusExp(x)) => x.exp(),
        Some(Link::OneMinus(q)) => q,
        None => complement_power(p).unwrap_or_else(|| 1.0 - p),
    }
}

/// 1 - `power`, if that is (1 - p)^n: the probability of at least one success in n trials.
fn complement_power(power: Symbol<'_>) -> Option<Symbol<'_>> {
    let [base, exponent] = power.match_binary(Op::Pow)?;
    let Link::OneMinus(p) = match_link(base)? else { return None };
    // Elsewhere nothing cancels, and the base may be zero or negative.
    let is_small = p.abs().below(0.5);
    Some(is_small.pick(-(exponent * (-p).log1p()).expm1(), 1.0 - power))
}

/// ln(`p`)
pub(super) fn log_probability(p: Symbol<'_>) -> Symbol<'_> {
    match match_link(p) {
        Some(Link::Logistic(x)) => -(-x).softplus(),
        Some(Link::Probit(z)) => log_cdf(z),
        _ => p.log(),
    }
}

/// ln(1 - `p`)
pub(super) fn log_complement(p: Symbol<'_>) -> Symbol<'_> {
    match match_link(p) {
        Some(Link::Logistic(x)) => -x.softplus(),
        Some(Link::Probit(z)) => log_cdf(-z),
        Some(Link::OneMinus(q)) => log_probability(q),
        Some(Link::OneMinusExp(x)) => x,
        None => (-p).log1p(),
    }
}
