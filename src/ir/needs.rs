//! Which operations matter only where some condition holds. Every branch of a model runs, so most of a rare one is
//! waste.

use super::graph::{Graph, Id, Varies};
use super::op::Op;
use super::plan::Form;

/// A condition, and the value that it has in the lanes that need something.
pub(super) type Need = Option<(Id, bool)>;

/// For each node, the condition that all its uses share. `always` are those that leave their block.
pub(super) fn needs(graph: &Graph, forms: &[Option<Form>], always: impl Iterator<Item = Id>) -> Vec<Need> {
    // The outer option is empty until a use has been seen.
    let mut found: Vec<Option<Need>> = vec![None; forms.len()];
    always.for_each(|id| found[id.index()] = Some(None));
    for id in graph.ids().rev() {
        let (Some(form), own) = (forms[id.index()], found[id.index()].flatten()) else { continue };
        let is_shared = |index: usize| graph[form.args[index]].varies < Varies::Particle;
        for (index, &argument) in form.arguments().iter().enumerate() {
            let by_place = match form.op {
                Op::Select | Op::IntSelect if index > 0 => Some((form.args[0], index == 1)),
                Op::And | Op::Or if is_shared(1 - index) => Some((form.args[1 - index], form.op == Op::And)),
                _ => None,
            };
            let is_known_in_time = |&(condition, _): &(Id, bool)| {
                graph[condition].scope <= graph[argument].scope
                    && (condition < argument || graph[condition].varies < Varies::Particle)
            };
            let need = by_place.filter(is_known_in_time).or(own.filter(is_known_in_time));
            found[argument.index()] =
                Some(need.filter(|_| found[argument.index()].is_none_or(|earlier| earlier == need)));
        }
    }
    found.into_iter().map(Option::flatten).collect()
}
