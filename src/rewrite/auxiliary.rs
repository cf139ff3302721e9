//! The auxiliary particle filter (Pitt and Shephard 1999), for a timeline that is halved.
//!
//! The first half of a row weighs each particle by how well the transition's mean explains the observations, so that
//! the filter may resample before it moves. The second half moves it, and takes that weight out again.

use super::draft::{Draft, duals};
use super::dual::Dual;
use super::relax::as_real;
use super::replay::Noise;
use crate::error::Result;
use crate::ir::{Clock, Id, Measurement, Op, Program, ROW, Step, Symbol, Type};

/// The look-ahead has the tails of a t with so many degrees of freedom, so that it never starves a useful particle.
const FREEDOM: f64 = 5.0;

/// The normal draws that stand directly in a scope.
pub(super) fn normals_in(program: &Program, scope: usize) -> impl Iterator<Item = Id> {
    let nodes =
        program.graph.blocks[scope].iter().filter_map(|&step| if let Step::Node(id) = step { Some(id) } else { None });
    nodes.filter(|&id| program.graph.op(id) == Some(Op::Normal))
}

pub(super) fn transition_scope(program: &Program) -> usize {
    program.graph.loops_in(ROW).nth(1).expect("a model's row has two loops")
}

pub(super) fn steady_nodes(each: &Measurement) -> [Id; 3] {
    [each.counts, each.steady.residual, each.steady.sd]
}

pub fn auxiliary(source: &Program) -> Result<Program> {
    let builder = Default::default();
    let mut draft = Draft::new(source, &builder);
    let (sheet, started) = (draft.sheet, draft.started()?);
    let (ahead, none) = (sheet.clock(Clock::LooksAhead, Type::Bool), sheet.int(0));
    let (looks, moves) = (ahead.pick(draft.moves(), none), ahead.pick(none, draft.moves()));
    let states = draft.moved(moves, &started)?;
    let promise = draft.when(looks, &[sheet.real(0.0)], |_| Ok(vec![look_ahead(&draft, &started)?]))?[0];
    let log_density = ahead.pick(promise, draft.weigh(&states, !ahead)? - draft.own(0, Type::Real));
    draft.keep_states(&states, &[promise])?;
    draft.keep_outputs(&states, !ahead)?;
    let finite = draft.all_finite() | ahead;
    if draft.predicts() {
        draft.keep_predictions(&draft.moved(looks, &started)?, ahead)?;
    }
    let valid = sheet.node(|builder| builder.validity());
    Ok(draft.finish_with(log_density, valid, finite))
}

/// The normal noise of the transition, outside its substeps, widens the law of each observation.
fn look_ahead<'a>(draft: &Draft<'a>, states: &[Symbol<'a>]) -> Result<Symbol<'a>> {
    let (source, sheet, mut replay) = (draft.source, draft.sheet, draft.replay(&[]));
    replay.noise = Noise::Means;
    for draw in normals_in(source, transition_scope(source)) {
        replay.give(draw, Dual::along(sheet.real(0.0), replay.directions));
        replay.directions += 1;
    }
    let means = draft.transition(&mut replay, &duals(states))?;
    let nodes: Vec<Id> = source.terms.iter().flat_map(|term| &term.measurements).flat_map(steady_nodes).collect();
    let term = |parts: &[Dual<'a>]| {
        let residual = as_real(&parts[1]);
        let variance = sheet.sum(residual.slopes().map(|(_, slope)| slope.square())) + parts[2].value.square();
        let tail = (residual.value.square() / (variance * FREEDOM)).log1p();
        let log_density = tail * (-0.5 * (FREEDOM + 1.0)) - variance.log() * 0.5;
        (parts[0].value & log_density.is_finite()).pick(log_density, 0.0)
    };
    Ok(sheet.sum(draft.after(&mut replay, &means, &nodes)?.chunks(3).map(term)))
}
