//! Operations one by one, on arguments of every size. They go in as the columns of a filter, whose weights are unequal.

use super::first_difference;
use crate::bank::{Backend, Member, Setup, Snapshot, Tally};
use crate::error::Result;
use crate::ir::plan::encode;
use crate::ir::{Builder, Column, Op, Program, Role, Sheet, Staged, Symbol, Timeline, Type};
use crate::math::Precision;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::cell::RefCell;
use std::sync::Arc;

/// Three reals, then three ints.
const ARGUMENTS: [Type; 6] = [Type::Real, Type::Real, Type::Real, Type::Int, Type::Int, Type::Int];

const MAX_LOG_WEIGHT_RANGE: f64 = 3.0;

/// The operation on the argument columns, brought into its domain.
fn applied<'a>(op: Op, sheet: Sheet<'a>, columns: &[Symbol<'a>]) -> Symbol<'a> {
    let (a, b, c, count) = (columns[0], columns[1], columns[2], columns[3]);
    let (size, share) = (a.abs().min(2e9), b.abs() / (b.abs() + 1.0));
    match op {
        Op::Uniform | Op::Normal | Op::Place => sheet.draw(op, []),
        Op::Poisson => sheet.draw(op, [size, sheet.draw(Op::Uniform, [])]),
        Op::Binomial => {
            let trials = count.with(Op::IntLess, sheet.int(0)).pick(sheet.int(60), count);
            sheet.draw(op, [trials, (-share.is_finite().pick(share, 1.0)).log1p(), sheet.draw(Op::Uniform, [])])
        }
        Op::Gamma => sheet.draw(op, [size + 1.0]),
        Op::TruncatedNormal => sheet.draw(op, [a.max(-1e3).min(1e6), a.abs().min(1e6) * 2.0 + b.abs().min(1e6)]),
        Op::RealLookup | Op::IntLookup => {
            let (table, index) =
                ((0..100).map(|entry| f64::from(entry * entry - 70)).collect(), a.abs().min(99.0).then(Op::ToInt));
            sheet.node(|builder| builder.look_up(&table, op.result(), index.id))
        }
        Op::Sqrt | Op::Log | Op::Lgamma | Op::ScaledNormalTail => a.abs().then(op),
        Op::StirlingError => (size + 1e-9).then(op),
        Op::Log1p => a.max(-1.0).then(op),
        Op::LogGap => a.abs().with(op, a.abs() - 1.0),
        Op::Sin | Op::Cos => a.max(-1e9).min(1e9).then(op),
        // The planner makes these from pairs.
        Op::MulAdd => a * b + c,
        Op::SubAdd => a - b + b,
        _ => {
            let argument = |(index, ty): (usize, &Type)| match ty {
                Type::Real => columns[index].id,
                Type::Int => columns[3 + index].id,
                Type::Bool => columns[index].below(columns[(index + 1) % 3]).id,
            };
            let arguments: Vec<_> = op.arguments().iter().enumerate().map(argument).collect();
            sheet.node(|builder| builder.apply(op, &arguments))
        }
    }
}

fn program(ops: &[Op]) -> Program {
    let builder = RefCell::new(Builder::default());
    let sheet = Sheet(&builder);
    let arguments: Vec<Symbol> =
        ARGUMENTS.iter().enumerate().map(|(index, &ty)| sheet.node(|builder| builder.column(index, ty))).collect();
    // A subnormal may be flushed anywhere, and no column of a model keeps one.
    let stored = |result: Symbol<'_>| match result.ty() {
        Type::Real => (Type::Real, result.then(Op::Flush).id),
        Type::Int => (Type::Int, result.id),
        Type::Bool => (Type::Real, result.pick(1.0, 0.0).id),
    };
    let results = arguments
        .iter()
        .map(|argument| (argument.ty(), argument.id))
        .chain(ops.iter().map(|&op| stored(applied(op, sheet, &arguments))));
    let columns = results
        .map(|(ty, value)| Column { name: String::new(), role: Role::State, ty, is_angle: false, value })
        .collect();
    let log_density = (-arguments[0].abs().min(MAX_LOG_WEIGHT_RANGE)).id;
    let yes = sheet.truth(true).id;
    Program {
        graph: builder.take().graph,
        columns,
        terms: Vec::new(),
        log_density,
        valid: yes,
        finite: yes,
        is_summarised: false,
    }
}

fn argument(ty: Type, precision: Precision, generator: &mut Xoshiro256PlusPlus) -> f64 {
    let (sign, wide) =
        (if generator.random() { 1.0 } else { -1.0 }, if precision == Precision::F32 { 40.0 } else { 300.0 });
    let size = match (ty, generator.random_range(0..8)) {
        (Type::Real, 0) => [0.0, 1.0, 0.5, 2.0, 3.0, 88.7, 709.7, f64::INFINITY][generator.random_range(0..8)],
        (Type::Real, 1) => libm::exp2(generator.random_range(-wide..wide)),
        (Type::Real, 2 | 3) => libm::exp2(generator.random_range(-24.0..24.0)),
        (Type::Real, 4) => generator.random_range(0.0..100.0),
        (Type::Real, _) => generator.random_range(0.0..4.0),
        (_, 0) => 2_147_483_647.0,
        _ => libm::exp2(generator.random_range(-1.0..31.0)).floor(),
    };
    sign * size
}

/// With a `row_count` above 1 the filter resamples, which tests the reductions and the search for parents too.
pub fn compare(
    ops: &[Op],
    particles: usize,
    row_count: usize,
    precision: Precision,
    tried: &dyn Backend,
    trusted: &dyn Backend,
) -> Result<Option<String>> {
    let times = (1..=row_count).map(|row| row as f64).collect();
    let timeline = Timeline { times, seed: 0x1234_5678_9abc, ..Timeline::default() };
    let staged = Arc::new(Staged::new(program(ops), timeline, precision)?);
    let (mut generator, mut planes) =
        (Xoshiro256PlusPlus::seed_from_u64(1), vec![vec![0; particles]; staged.plan.planes]);
    for particle in 0..particles {
        let words = ARGUMENTS.iter().flat_map(|&ty| encode(ty, precision, argument(ty, precision, &mut generator)));
        planes.iter_mut().zip(words).for_each(|(plane, word)| plane[particle] = word);
    }
    let start = [Snapshot {
        member: Member { parameters: Vec::new(), stream: 5 << 32 | 7 },
        tally: Tally::default(),
        planes,
        log_weights: vec![0.0; particles],
    }];
    let run = |backend: &dyn Backend| -> Result<Snapshot> {
        let setup = Setup {
            staged: staged.clone(),
            filters: 1,
            particles,
            threshold: if row_count > 1 { 1.0 } else { 0.0 },
            is_inspected: true,
            cancel: Default::default(),
        };
        let mut bank = backend.open(setup)?;
        bank.import(0, &start)?;
        bank.advance(0..1, 0..row_count)?;
        Ok(bank.export(0..1)?.remove(0))
    };
    let (found, expected) = (run(tried)?, run(trusted)?);
    let of_values = first_difference(&staged, &found, &expected).map(|(particle, column)| {
        let what = column.checked_sub(ARGUMENTS.len()).map_or("a copy".to_owned(), |index| format!("{:?}", ops[index]));
        let ([got, wanted], arguments) =
            ([&found, &expected].map(|each| each.value(&staged, column, particle)), expected.values(&staged, particle));
        format!(
            "{what} in {precision} gives {got:e}, not {wanted:e}, on arguments from {:?}",
            &arguments[..ARGUMENTS.len()]
        )
    });
    let of_weights = || format!("the weights add up to {:?}, not {:?}", found.tally, expected.tally);
    Ok(of_values.or_else(|| (found.tally != expected.tally).then(of_weights)))
}
