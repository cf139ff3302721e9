//! Bounds on the magnitudes of states, which a back end checks for every particle in every row.

use super::graph::{Graph, Id, Kind, Node, ROW, Step, Varies};
use super::op::{Op, Type};
use super::{Program, Role};
use std::collections::HashMap;

/// The largest magnitude that each real state may have, by its name.
pub type StateBounds = HashMap<String, f64>;

impl Program {
    /// Makes a row invalid for a particle that survives it with a state beyond its bound.
    ///
    /// The comparison replaces that state's test for finiteness, so it adds no instruction and changes no value.
    pub fn with_state_bounds(mut self, bounds: &StateBounds) -> Self {
        let mut bounds_by_node = HashMap::new();
        for column in self.columns.iter().filter(|column| column.role == Role::State) {
            if let Some(&bound) = bounds.get(&column.name) {
                bounds_by_node.insert(column.value, bound);
            }
        }
        let mut replacements = HashMap::new();
        let is_needed = self.graph.upstream([self.finite], |id| self.graph[id].ty != Type::Bool);
        // Arguments come before their users, so each node finds the replacements of its own.
        for id in self.graph.ids().filter(|id| is_needed[id.index()]) {
            let Kind::Apply { op, args: [first, second, _], .. } = self.graph[id].kind else { continue };
            if op == Op::IsFinite
                && let Some(&bound) = bounds_by_node.get(&first)
            {
                replacements.insert(id, append_bound_check(&mut self.graph, first, bound));
            } else if matches!(op, Op::And | Op::Or) && [first, second].iter().any(|arg| replacements.contains_key(arg))
            {
                let args = [first, second].map(|arg| replacements.get(&arg).copied().unwrap_or(arg));
                replacements.insert(id, append_operation(&mut self.graph, op, &args));
            }
        }
        self.finite = replacements.get(&self.finite).copied().unwrap_or(self.finite);
        self
    }
}

fn append_bound_check(graph: &mut Graph, value: Id, bound: f64) -> Id {
    let finite_bound = bound.min(f32::MAX.into());
    let bound = append_node(graph, Kind::Constant(finite_bound.to_bits()), Type::Real, Varies::Never);
    append_operation(graph, Op::IsWithin, &[value, bound])
}

fn append_operation(graph: &mut Graph, op: Op, operands: &[Id]) -> Id {
    let varies = operands.iter().fold(Varies::Never, |varies, &operand| varies | graph[operand].varies);
    let args = std::array::from_fn(|index| operands.get(index).copied().unwrap_or_default());
    append_node(graph, Kind::Apply { op, args, detail: 0 }, op.result(), varies)
}

/// Adds a node at the end of the row.
fn append_node(graph: &mut Graph, kind: Kind, ty: Type, varies: Varies) -> Id {
    let id = Id(graph.nodes.len() as u32);
    graph.nodes.push(Node { kind, ty, varies, scope: ROW, line: 0, non_negative: false });
    graph.blocks[ROW].push(Step::Node(id));
    id
}
