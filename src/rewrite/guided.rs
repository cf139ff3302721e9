//! The guided particle filter: the transition's normal draws are steered towards the row's observations.
//!
//! The observations are linearised in those draws, which are then drawn from their Gaussian posterior. That is the
//! optimal proposal if the linearisation is exact. A draw in a substep is steered through its level and its trend.
//! The weight has only densities of draws, so the transition itself needs none.

use super::auxiliary::{normals_in, steady_nodes, transition_scope};
use super::draft::{Draft, duals, values};
use super::dual::Dual;
use super::replay::{Noise, Replay, Turns, joint_of};
use super::structure::Flow;
use crate::error::Result;
use crate::ir::{Id, Op, Program, Section, Symbol};
use crate::math::joint::Joint;

/// Where the linearisation is not exact, this share of the particles is not steered. That bounds the weights.
const UNSTEERED: f64 = 0.1;
/// How often it is made, each time about the last one's posterior mean.
const PASSES: usize = 2;

/// What is steered.
struct Rudder {
    /// Those outside substeps have a control each. The others have two, which come after those.
    direct: Vec<Id>,
    looped: Vec<Id>,
    /// The other draws that depend on none of these, which the proposal may look at.
    settled: Vec<Id>,
    is_linear: bool,
}

/// A measurement as `residual + Σ slope × draw`, with normal noise.
struct Line<'a> {
    residual: Dual<'a>,
    sd: Symbol<'a>,
}

impl Rudder {
    fn new(source: &Program) -> Option<Self> {
        let (graph, flow, scope) = (&source.graph, Flow::new(source), transition_scope(source));
        let transition = source.blocks()[1];
        // The states at the end of the transition stand for what the observations read.
        let reach = |from: &[Id]| {
            let marks = flow.reached(from.to_vec());
            let states = transition.iter().filter(|carried| marks[carried.next.index()]).map(|carried| carried.after);
            flow.reached(from.iter().copied().chain(states))
        };
        let measurements = || source.terms.iter().flat_map(|term| &term.measurements);
        let shown = flow.needed_by(measurements().map(|each| each.steady.residual));
        let seen = flow
            .needed_by(transition.iter().filter(|carried| shown[carried.after.index()]).map(|carried| carried.next));
        let own = |scope| normals_in(source, scope).filter(|id| seen[id.index()]);
        let (direct, looped): (Vec<Id>, Vec<Id>) =
            (own(scope).collect(), graph.loops_in(scope).flat_map(own).collect());
        let draws = [&direct[..], &looped[..]].concat();

        let (marks, carried) = (reach(&draws), graph.loops_in(scope).flat_map(|body| &graph.loop_at(body).carried));
        let unsettled = flow.reached(draws.iter().copied().chain(carried.map(|carried| carried.after)));
        let others = flow.draws(|_| true).into_iter().filter(|&id| seen[id.index()] && !draws.contains(&id));
        let (settled, rest): (Vec<Id>, Vec<Id>) =
            others.partition(|&id| graph[id].scope == scope && !unsettled[id.index()]);
        let is_linear = rest.is_empty() && flow.offences(&marks).is_empty();
        (!draws.is_empty()).then_some(Self { direct, looped, settled, is_linear })
    }

    fn controls(&self) -> usize {
        self.direct.len() + 2 * self.looped.len()
    }

    fn is_exact(&self) -> bool {
        self.is_linear && self.looped.is_empty()
    }
}

/// None if the means of the observations depend on no normal draw of the transition.
pub fn guided(source: &Program) -> Result<Option<Program>> {
    let Some(rudder) = Rudder::new(source) else { return Ok(None) };
    let builder = Default::default();
    let mut draft = Draft::new(source, &builder);
    let (sheet, started) = (draft.sheet, draft.started()?);
    let mut states = draft.when(draft.moves(), &[&started[..], &[sheet.real(0.0)]].concat(), |before| {
        Step::new(&draft, &rudder, &before[..started.len()])?.take()
    })?;
    let (correction, always) = (states.split_off(started.len())[0], sheet.truth(true));
    let log_density = draft.weigh(&states, always)? + correction;
    draft.keep_states(&states, &[])?;
    draft.keep_outputs(&states, always)?;
    if draft.predicts() {
        draft.keep_predictions(&draft.moved(draft.moves(), &started)?, always)?;
    }
    Ok(Some(draft.finish(log_density)))
}

struct Step<'a, 'd> {
    draft: &'d Draft<'a>,
    rudder: &'d Rudder,
    before: Vec<Dual<'a>>,
    settled: Vec<Dual<'a>>,
}

impl<'a, 'd> Step<'a, 'd> {
    fn new(draft: &'d Draft<'a>, rudder: &'d Rudder, before: &[Symbol<'a>]) -> Result<Self> {
        let mut replay = draft.replay(&[]);
        draft.source.blocks()[1].iter().zip(before).for_each(|(carried, &state)| replay.give(carried.inside, state));
        Ok(Self { draft, rudder, before: duals(before), settled: replay.run(&rudder.settled)? })
    }

    fn replay(&self, checked: &'a [Section]) -> Replay<'a> {
        let mut replay = self.draft.replay(checked);
        self.rudder.settled.iter().zip(&self.settled).for_each(|(&draw, value)| replay.give(draw, value.clone()));
        replay
    }

    /// The measurements, linearised about these values of the draws.
    fn lines(&self, about: &[Symbol<'a>]) -> Result<Vec<Line<'a>>> {
        let (sheet, count, mut replay) = (self.draft.sheet, about.len(), self.replay(&[]));
        (replay.noise, replay.directions) = (Noise::Means, 2 * count);
        let Rudder { direct, looped, .. } = self.rudder;
        direct.iter().enumerate().for_each(|(at, &draw)| replay.give(draw, Dual::along(about[at], at)));
        for (&draw, at) in looped.iter().zip((direct.len()..).step_by(2)) {
            replay.turns.insert(draw, Turns::Line([about[at], about[at + 1]], [at, at + 1, count + at]));
        }
        let states = self.draft.transition(&mut replay, &self.before)?;
        let nodes: Vec<Id> =
            self.draft.source.terms.iter().flat_map(|term| &term.measurements).flat_map(steady_nodes).collect();
        let line = |parts: &[Dual<'a>]| {
            let [counts, residual, sd] = parts else { unreachable!("a measurement has three nodes") };
            let (steered, bends): (Vec<_>, Vec<_>) = residual.slopes().partition(|&(direction, _)| direction < count);
            // What the substeps' draws do beyond their trend is noise to the proposal.
            let variance = sheet.sum(bends.iter().map(|(_, slope)| slope.square())) + sd.value.square();
            let at_zero =
                residual.value - sheet.sum(steered.iter().map(|&(direction, slope)| slope * about[direction]));
            let size = sheet.sum(steered.iter().map(|(_, slope)| slope.square())) + variance;
            let usable = counts.value & variance.above(0.0) & size.is_finite() & (at_zero.square() / size).below(1e12);
            let slopes = steered.iter().map(|&(direction, slope)| (direction, usable.pick(slope, 0.0)));
            let sd = if bends.is_empty() { sd.value } else { variance.sqrt() };
            Line { residual: Dual::new(usable.pick(at_zero, 0.0), slopes), sd: usable.pick(sd, 1.0) }
        };
        let all = self.draft.after(&mut replay, &states, &nodes)?;
        Ok(all.chunks(3).filter(|parts| !parts[1].slopes.is_empty()).map(line).collect())
    }

    /// The posterior of the draws, and twice the negated logarithm of the lines' evidence, over their own sds.
    fn posterior(&self, lines: &[Line<'a>]) -> Result<(Joint<Symbol<'a>>, Symbol<'a>)> {
        let (sheet, count) = (self.draft.sheet, self.rudder.controls());
        let prior: Vec<Dual> = (0..count).map(|direction| Dual::along(sheet.real(0.0), direction)).collect();
        let mut joint = joint_of(sheet, &prior, count, lines.len())?;
        let surprises: Vec<Symbol> = (lines.iter())
            .map(|line| {
                let new = joint.observe(line.residual.slopes(), line.residual.value, line.sd);
                new.residual.square() * new.inverse + (new.variance / line.sd.square()).log()
            })
            .collect();
        Ok((joint, sheet.sum(surprises)))
    }

    /// The states after the transition, and then the logarithm of the draws' prior over their proposal.
    fn take(&self) -> Result<Vec<Symbol<'a>>> {
        let (sheet, rudder) = (self.draft.sheet, self.rudder);
        let mut lines = self.lines(&vec![sheet.real(0.0); rudder.controls()])?;
        for _ in 1..if rudder.is_linear { 1 } else { PASSES } {
            lines = self.lines(&self.posterior(&lines)?.0.shifts)?;
        }
        let (mut joint, surprise) = self.posterior(&lines)?;
        // A draw from the prior, updated by observations with noise of their own, is a draw from the posterior.
        let noise: Vec<Symbol> = (0..rudder.controls()).map(|_| sheet.normal()).collect();
        joint.shifts.copy_from_slice(&noise);
        for (number, line) in lines.iter().enumerate() {
            joint.shift(number, line.residual.slopes(), sheet.normal() * line.sd + line.residual.value);
        }
        let is_steered =
            if rudder.is_exact() { sheet.truth(true) } else { sheet.draw(Op::Uniform, []).above(UNSTEERED) };
        let drawn: Vec<Symbol> =
            joint.shifts.iter().zip(noise).map(|(&steered, z)| is_steered.pick(steered, z)).collect();

        // By Bayes' rule, the posterior over the prior is the lines' likelihood over their evidence.
        let misfit = |line: &Line<'a>| {
            let moved = sheet.sum(line.residual.slopes().map(|(direction, slope)| drawn[direction] * slope));
            ((moved + line.residual.value) / line.sd).square()
        };
        let gain = (surprise - sheet.sum(lines.iter().map(misfit))) * 0.5;
        let mixed = || (gain + libm::log(1.0 - UNSTEERED)).log_add_exp(sheet.real(libm::log(UNSTEERED)));

        let mut replay = self.replay(&[Section::Transition]);
        rudder.direct.iter().zip(&drawn).for_each(|(&draw, &value)| replay.give(draw, value));
        let bridges = drawn[rudder.direct.len()..].as_chunks().0.iter().copied().map(Turns::Bridge);
        replay.turns.extend(rudder.looped.iter().copied().zip(bridges));
        let mut states = values(&self.draft.transition(&mut replay, &self.before)?);
        states.push(-if rudder.is_exact() { gain } else { mixed() });
        Ok(states)
    }
}
