//! The density of a path whose states are normal given the last ones, however the model spells that.

use super::draft::{Draft, duals, values};
use super::replay::{Noise, joint_of};
use super::structure::Flow;
use crate::error::Result;
use crate::ir::{Op, Program, Section, Symbol};
use crate::math::special::HALF_LN_2PI;

/// Of a state's variance, the share that must be left given the states before it.
const SINGULAR: f64 = 1e-14;

/// From a program along a path (see `compile/given.rs`) that still has draws in some of the `blocks`, one in which the
/// states that those reach are given too. None unless they are normal and the states linear in them.
pub fn normal_path(along: &Program, blocks: &[Section]) -> Result<Option<Program>> {
    let (flow, count, builder) = (Flow::new(along), along.states() / 3, Default::default());
    let mut draft = Draft::new(along, &builder);
    let (sheet, mut states, mut marks) = (draft.sheet, draft.found()?, [Vec::new(), Vec::new()]);
    let sections = [[Section::Initial], [Section::Transition]];
    for (block, marks) in marks.iter_mut().enumerate() {
        let needed = flow.needed_by(along.blocks()[block].iter().map(|carried| carried.next));
        let draws =
            flow.draws(|_| true).into_iter().filter(|id| needed[id.index()] && blocks.contains(&sections[block][0]));
        *marks = flow.reached(draws.collect::<Vec<_>>());
        if along.first_draw(marks, |op| op != Op::Normal).is_some() || !flow.offences(marks).is_empty() {
            return Ok(None);
        }
    }
    let mut is_regular = true;
    for (block, runs) in [draft.starts(), draft.moves()].into_iter().enumerate() {
        states = draft.when(runs, &states, |before| {
            let mut replay = draft.replay(&sections[block]);
            replay.noise = Noise::Directions(&marks[block]);
            let after = draft.block(block, &mut replay, &duals(before))?;
            let random: Vec<usize> = (0..count).filter(|&index| !after[index].slopes.is_empty()).collect();
            is_regular &= random.len() <= replay.directions;
            let variables: Vec<_> = random.iter().map(|&index| after[index].clone()).collect();
            let (mut joint, mut states) = (joint_of(sheet, &variables, replay.directions, 0)?, values(&after));
            let variances: Vec<Symbol> = (0..random.len()).map(|variable| joint.variance(variable)).collect();
            for (variable, &index) in random.iter().enumerate() {
                let given = sheet.column((block + 1) * count + 1 + index, states[index].ty());
                let (distance, variance) = (given - states[index] - joint.shifts[variable], joint.variance(variable));
                joint.fix(variable, distance);
                let density = (distance.square() / variance + variance.log()) * -0.5 - HALF_LN_2PI;
                states[count] =
                    states[count] + variance.above(variances[variable] * SINGULAR).pick(density, f64::NEG_INFINITY);
                states[index] = given;
            }
            Ok(states)
        })?;
    }
    let log_density = draft.weigh(&states, sheet.truth(true))?;
    draft.keep_states(&states, &[])?;
    Ok(is_regular.then(|| draft.finish(log_density)))
}

/// The two blocks of a program, and nothing after them.
pub fn unobserved(source: &Program) -> Result<Program> {
    let builder = Default::default();
    let mut draft = Draft::new(source, &builder);
    let (sheet, states) = (draft.sheet, draft.moved(draft.moves(), &draft.started()?)?);
    draft.keep_states(&states, &[])?;
    Ok(draft.finish(sheet.real(0.0)))
}
