//! What the filters that evaluate an observation at many points (`ukf`, `enkf`) need beside its residual.
//!
//! The residual of an angle must be continuous across those points, so the caller wraps it once for all of them. The
//! residual of an exact observation may be rounding error alone, which the caller can tell from the size of its terms.

use super::dual::Dual;
use super::replay::Replay;
use super::structure::Structure;
use crate::ir::{Graph, Id, Op, Program, Symbol};
use std::collections::HashMap;

/// A difference of angles that the model wraps. Its fields are indices of results.
#[derive(Clone, Copy, Debug)]
pub struct AngleDifference {
    pub unwrapped: usize,
    /// The sum of its terms that may jump by whole turns, such as `atan2`. None if it is continuous.
    pub discontinuous_part: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct MeasurementLayout {
    pub is_angle: bool,
    /// The result that is the sum of the absolute values of the residual's terms. None unless the sd may be zero.
    pub magnitude: Option<usize>,
    /// For each angle difference in the residual: its index, and the result that is its coefficient.
    pub angle_terms: Vec<(usize, usize)>,
}

/// The meaning of a block's results. In `observation`, measurement `i` has the results `3 i` to `3 i + 2`, and the others follow.
#[derive(Clone, Debug, Default)]
pub struct ResultLayout {
    pub measurements: Vec<MeasurementLayout>,
    pub angle_differences: Vec<AngleDifference>,
    /// For each state: whether it is an angle that may jump by whole turns from one point to the next.
    pub is_discontinuous_angle: Vec<bool>,
}

impl ResultLayout {
    /// For a filter that evaluates the observation at the mean alone.
    pub(super) fn new(source: &Program, structure: &Structure) -> Self {
        let layout = |is_angle| MeasurementLayout { is_angle, magnitude: None, angle_terms: Vec::new() };
        let measurements = structure.list_measurements(source).map(|each| layout(each.is_angle)).collect();
        Self { measurements, ..Self::default() }
    }

    /// For the states that `initial` (block 0) or `transition` (block 1) gives.
    pub(super) fn for_states(source: &Program, block: usize, may_jump: &[bool]) -> Self {
        let states = source.blocks()[block].iter().zip(&source.columns);
        let is_discontinuous_angle =
            states.map(|(carried, column)| column.is_angle && may_jump[carried.next.index()]).collect();
        Self { is_discontinuous_angle, ..Self::default() }
    }

    /// Unwraps the residuals in `results`, which `replay` has just copied, and appends the other results. `may_jump`
    /// marks the nodes that are not continuous in the randomness.
    pub(super) fn extend_results<'a>(
        source: &Program,
        structure: &Structure,
        may_jump: &[bool],
        replay: &Replay<'a>,
        results: &mut Vec<Dual<'a>>,
    ) -> Self {
        let graph = &source.graph;
        let residuals = structure.list_measurements(source).map(|each| each.plain.residual);
        let is_leaf = |id: Id| graph.op(id).is_none() || !structure.marks[id.index()];
        let is_upstream = graph.upstream(residuals, is_leaf);
        let nodes: Vec<Id> = graph.ids().filter(|&id| is_upstream[id.index()] && !is_leaf(id)).collect();

        let mut layout = Self::new(source, structure);
        let append = |results: &mut Vec<Dual<'a>>, value: Symbol<'a>| {
            results.push(value.into());
            results.len() - 1
        };
        let wraps: Vec<Id> = nodes.iter().copied().filter(|&id| graph.op(id) == Some(Op::WrapAngle)).collect();
        for &wrap in &wraps {
            let difference = graph[wrap].arguments()[0];
            let unwrapped = append(results, replay.value(difference));
            let discontinuous_part =
                sum_discontinuous_terms(graph, may_jump, replay, difference).map(|part| append(results, part));
            layout.angle_differences.push(AngleDifference { unwrapped, discontinuous_part });
        }

        let unwrapped = unwrap_nodes(graph, replay, &nodes, &wraps);
        let has_exact = structure.may_observe_exactly(source);
        let magnitudes = if has_exact { compute_magnitudes(graph, replay, &nodes) } else { HashMap::new() };
        for (index, measurement) in structure.list_measurements(source).enumerate() {
            let own = &mut layout.measurements[index];
            if let Some(residual) = unwrapped.get(&measurement.plain.residual) {
                results[3 * index].value = residual.value;
                own.angle_terms = residual.slopes().map(|(wrap, slope)| (wrap, append(results, slope))).collect();
            }
            own.magnitude = magnitudes.get(&measurement.plain.residual).map(|&magnitude| append(results, magnitude));
        }
        layout
    }
}

/// The sum of the terms of the node `sum` that may jump, with their signs.
fn sum_discontinuous_terms<'a>(graph: &Graph, may_jump: &[bool], replay: &Replay<'a>, sum: Id) -> Option<Symbol<'a>> {
    /// It bounds the work on sums that share their terms. A sum that is left unexpanded is wrapped as a whole.
    const MAX_EXPANSIONS: usize = 64;
    let mut pending = vec![(sum, 1.0)];
    let mut terms = Vec::new();
    let mut expansion_count = 0;
    while let Some((id, sign)) = pending.pop() {
        if !may_jump[id.index()] {
            continue;
        }
        expansion_count += 1;
        match (graph.op(id).filter(|_| expansion_count <= MAX_EXPANSIONS), graph[id].arguments()) {
            (Some(Op::Add), &[a, b]) => pending.extend([(a, sign), (b, sign)]),
            (Some(Op::Sub), &[a, b]) => pending.extend([(a, sign), (b, -sign)]),
            (Some(Op::Neg), &[a]) => pending.push((a, -sign)),
            _ => terms.push(replay.value(id) * sign),
        }
    }
    Some(terms.first()?.sheet.sum(terms))
}

/// The `nodes` that depend on `wraps`, recomputed with no wrapping, and with their derivatives by each of `wraps`.
fn unwrap_nodes<'a>(graph: &Graph, replay: &Replay<'a>, nodes: &[Id], wraps: &[Id]) -> HashMap<Id, Dual<'a>> {
    let mut unwrapped: HashMap<Id, Dual> = HashMap::new();
    for &id in nodes {
        let arguments = graph[id].arguments();
        if let Ok(index) = wraps.binary_search(&id) {
            unwrapped.insert(id, Dual::along(replay.value(arguments[0]), index));
        } else if let Some(op) = graph.op(id)
            && arguments.iter().any(|argument| unwrapped.contains_key(argument))
        {
            let get_dual = |id: &Id| unwrapped.get(id).cloned().unwrap_or_else(|| replay.value(*id).into());
            let duals: Vec<Dual> = arguments.iter().map(get_dual).collect();
            unwrapped.insert(id, Dual::apply(op, &duals.iter().collect::<Vec<_>>()));
        }
    }
    unwrapped
}

/// For each sum or product among `nodes`, its value if none of its terms cancelled.
fn compute_magnitudes<'a>(graph: &Graph, replay: &Replay<'a>, nodes: &[Id]) -> HashMap<Id, Symbol<'a>> {
    let mut magnitudes: HashMap<Id, Symbol> = HashMap::new();
    for &id in nodes {
        let get_magnitude = |id: Id| magnitudes.get(&id).copied().unwrap_or_else(|| replay.value(id).abs());
        let magnitude = match (graph.op(id), graph[id].arguments()) {
            (Some(Op::Add | Op::Sub), &[a, b]) => get_magnitude(a) + get_magnitude(b),
            (Some(Op::Mul), &[a, b]) => get_magnitude(a) * get_magnitude(b),
            (Some(Op::Div), &[a, b]) => get_magnitude(a) / replay.value(b).abs(),
            (Some(Op::Neg | Op::WrapAngle), &[a]) => get_magnitude(a),
            (Some(Op::Select), &[test, a, b]) => replay.value(test).pick(get_magnitude(a), get_magnitude(b)),
            _ => continue,
        };
        magnitudes.insert(id, magnitude);
    }
    magnitudes
}
