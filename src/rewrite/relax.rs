//! A model at its means. The mean of a count is no whole number, so arithmetic on ints becomes arithmetic on reals.

use super::dual::Dual;
use crate::ir::{Op, Sheet, Type};

pub fn as_real<'a>(dual: &Dual<'a>) -> Dual<'a> {
    if dual.value.ty() == Type::Int { dual.value.then(Op::ToReal).into() } else { dual.clone() }
}

/// What stands for a draw.
pub fn mean_of<'a>(sheet: Sheet<'a>, op: Op, args: &[&Dual<'a>]) -> Dual<'a> {
    match op {
        Op::Poisson | Op::Gamma => args[0].clone(),
        Op::Binomial => {
            Dual::apply(Op::Mul, &[&as_real(args[0]), &Dual::apply(Op::Neg, &[&Dual::apply(Op::Expm1, &args[1..2])])])
        }
        Op::Uniform => sheet.real(0.5).into(),
        _ => sheet.real(0.0).into(),
    }
}

/// An operation of which some int argument has become a real.
pub fn apply<'a>(op: Op, args: &[&Dual<'a>]) -> Dual<'a> {
    let reals: Vec<Dual> = args.iter().map(|arg| as_real(arg)).collect();
    let op = match op {
        Op::IntAdd => Op::Add,
        Op::IntSub => Op::Sub,
        Op::IntMul => Op::Mul,
        Op::IntSelect => Op::Select,
        Op::IntLess => Op::Less,
        Op::IntEqual => Op::Equal,
        Op::SumFits | Op::DifferenceFits => return args[0].value.sheet.truth(true).into(),
        _ => return args[0].clone(),
    };
    Dual::apply(op, &reals.iter().collect::<Vec<_>>())
}
