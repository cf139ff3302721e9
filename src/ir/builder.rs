//! Builds a graph. Equal nodes are shared, and each lands in the outermost loop that can compute it.

use super::graph::{Carried, Check, Clock, Graph, Id, Kind, Loop, Node, ROW, Scope, Section, Step, Varies};
use super::op::{Op, Type};
use super::schedule::StepRule;
use crate::math::random::ATTEMPT_BITS;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// The most operations that a model may unroll to, or be rewritten to.
pub const MAX_OPERATIONS: usize = 2_000_000;

/// A scope that is being built, and the checks made in it so far.
struct Open {
    scope: Scope,
    conditions: Vec<Id>,
}

pub struct Builder {
    pub graph: Graph,
    /// The line of the model that new nodes belong to.
    pub line: u32,
    /// The part of the model that new checks belong to.
    pub section: Section,
    known: HashMap<(Kind, Type), Id>,
    /// The operation and the arguments of each constant that [`Builder::fold_traceably`] made.
    pub(super) folded_from: HashMap<Id, (Op, [Id; 3])>,
    checked: HashSet<(Id, Scope)>,
    open: Vec<Open>,
    /// Site 0 belongs to the resampler.
    sites: u32,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            graph: Graph { blocks: vec![Vec::new()], ..Graph::default() },
            line: 0,
            section: Section::default(),
            known: HashMap::new(),
            folded_from: HashMap::new(),
            checked: HashSet::new(),
            open: vec![Open { scope: ROW, conditions: Vec::new() }],
            sites: 0,
        }
    }
}

macro_rules! shorthands {
    ($($name:ident $op:ident($($arg:ident),*);)*) => {
        $(pub(super) fn $name(&mut self, $($arg: Id),*) -> Id {
            self.apply(Op::$op, &[$($arg),*])
        })*
    };
}

impl Builder {
    shorthands! {
        mul Mul(a, b); neg Neg(a); exp Exp(a); expm1 Expm1(a); log1p Log1p(a); and And(a, b); or Or(a, b); not Not(a);
    }

    fn scope(&self) -> Scope {
        self.open.last().map_or(ROW, |open| open.scope)
    }

    fn intern(&mut self, kind: Kind, ty: Type, varies: Varies, scope: Scope) -> Id {
        if let Some(&id) = self.known.get(&(kind, ty)) {
            return id;
        }
        let id = Id(self.graph.nodes.len() as u32);
        let non_negative = self.is_non_negative(kind);
        self.graph.nodes.push(Node { kind, ty, varies, scope, line: self.line, non_negative });
        self.graph.blocks[scope].push(Step::Node(id));
        self.known.insert((kind, ty), id);
        id
    }

    pub fn constant(&mut self, ty: Type, value: f64) -> Id {
        self.intern(Kind::Constant(value.to_bits()), ty, Varies::Never, ROW)
    }

    /// A constant for the `value` of `op` at constant `args`. It is a node apart from every equal literal, so that a later
    /// operation can recover the digits that rounding took from `value`.
    pub(super) fn fold_traceably(&mut self, op: Op, args: &[Id], value: f64) -> Id {
        let args = std::array::from_fn(|index| args.get(index).copied().unwrap_or_default());
        let id = self.intern(Kind::Apply { op, args, detail: 0 }, Type::Real, Varies::Never, ROW);
        let node = &mut self.graph.nodes[id.index()];
        node.kind = Kind::Constant(value.to_bits());
        node.non_negative = value >= 0.0;
        self.folded_from.insert(id, (op, args));
        id
    }

    pub fn real(&mut self, value: f64) -> Id {
        self.constant(Type::Real, value)
    }

    pub fn truth(&mut self, value: bool) -> Id {
        self.constant(Type::Bool, value.into())
    }

    pub fn parameter(&mut self, index: usize, ty: Type) -> Id {
        self.intern(Kind::Parameter(index), ty, Varies::Parameters, ROW)
    }

    pub fn clock(&mut self, clock: Clock, ty: Type) -> Id {
        self.intern(Kind::Clock(clock, ROW), ty, Varies::Time, ROW)
    }

    /// A reading of the clock that stays inside the current loop, along with all that is computed from it.
    pub fn local_clock(&mut self, clock: Clock) -> Id {
        self.intern(Kind::Clock(clock, self.scope()), Type::Real, Varies::Time, self.scope())
    }

    pub fn input_at(&mut self, index: usize, ty: Type, time: Id) -> Id {
        self.intern(Kind::InputAt(index, time), ty, Varies::Time, self.graph[time].scope)
    }

    pub fn instant(&mut self, time: Id) -> Id {
        self.intern(Kind::Instant(time), Type::Real, Varies::Time, self.graph[time].scope)
    }

    /// The number of steps that `rule` gives for `args`, which are `[start, end, max_step]`.
    pub fn step_count(&mut self, rule: &StepRule, args: [Id; 3]) -> Id {
        let rules = &mut self.graph.step_rules;
        let index = rules.iter().position(|other| other == rule).unwrap_or_else(|| {
            rules.push(rule.clone());
            rules.len() - 1
        });
        let scope = args.iter().map(|&arg| self.graph[arg].scope).fold(ROW, Scope::max);
        self.intern(Kind::StepCount(index, args), Type::Real, Varies::Time, scope)
    }

    /// The time at `position` among the steps of the node `step_count`.
    pub fn step_time(&mut self, step_count: Id, position: Id) -> Id {
        let scope = self.graph[step_count].scope.max(self.graph[position].scope);
        self.intern(Kind::StepTime([step_count, position]), Type::Real, Varies::Time, scope)
    }

    pub fn column(&mut self, index: usize, ty: Type) -> Id {
        self.intern(Kind::Column(index), ty, Varies::Particle, ROW)
    }

    pub fn prior_weight(&mut self) -> Id {
        self.intern(Kind::PriorWeight, Type::Real, Varies::Particle, ROW)
    }

    pub fn apply(&mut self, op: Op, args: &[Id]) -> Id {
        debug_assert!(args.iter().map(|&arg| self.graph[arg].ty).eq(op.arguments().iter().copied()), "{op:?}");
        self.simplify(op, args).unwrap_or_else(|| self.node(op, args, 0))
    }

    fn node(&mut self, op: Op, args: &[Id], detail: u32) -> Id {
        let least = if op.is_random() { (Varies::Particle, self.scope()) } else { (Varies::Never, ROW) };
        let (varies, scope) = args
            .iter()
            .fold(least, |(varies, scope), &arg| (varies | self.graph[arg].varies, scope.max(self.graph[arg].scope)));
        let args = std::array::from_fn(|index| args.get(index).copied().unwrap_or_default());
        self.intern(Kind::Apply { op, args, detail }, op.result(), varies, scope)
    }

    /// A draw at a site of its own.
    pub fn draw(&mut self, op: Op, args: &[Id]) -> Id {
        self.sites += 1;
        self.node(op, args, self.sites << ATTEMPT_BITS)
    }

    /// The entry of a constant array at an `index` that is known to be in range.
    pub fn look_up(&mut self, table: &Arc<[f64]>, ty: Type, index: Id) -> Id {
        if let Some(index) = self.graph.constant(index) {
            return self.constant(ty, table[index as usize]);
        }
        let tables = &mut self.graph.tables;
        let part = tables.parts.iter().position(|(_, other)| Arc::ptr_eq(table, other)).unwrap_or_else(|| {
            tables.starts.push(tables.entries() as u32);
            tables.parts.push((ty, table.clone()));
            tables.parts.len() - 1
        });
        let start = tables.starts[part];
        self.node(if ty == Type::Int { Op::IntLookup } else { Op::RealLookup }, &[index], start)
    }

    pub fn select(&mut self, condition: Id, yes: Id, no: Id) -> Id {
        match self.graph[yes].ty {
            Type::Real => self.apply(Op::Select, &[condition, yes, no]),
            Type::Int => self.apply(Op::IntSelect, &[condition, yes, no]),
            Type::Bool if yes == no => yes,
            Type::Bool => {
                let otherwise = self.not(condition);
                let (first, second) = (self.and(condition, yes), self.and(otherwise, no));
                self.or(first, second)
            }
        }
    }

    /// Folds `items` with `op`, those of the cheaper stages first, so that particles do as little of it as they can.
    pub fn combine(&mut self, op: Op, identity: Id, items: impl IntoIterator<Item = Id>) -> Id {
        let mut items: Vec<Id> = items.into_iter().collect();
        items.sort_by_key(|&id| (self.graph[id].varies, self.graph[id].scope));
        items.into_iter().fold(identity, |sum, item| self.apply(op, &[sum, item]))
    }

    /// Makes the row invalid unless `holds`. `describe` gives the rule and the values to show.
    pub fn check(&mut self, holds: Id, describe: impl FnOnce() -> (String, Vec<(String, Id)>)) {
        let scope = self.scope();
        if self.graph.constant(holds) == Some(1.0) || !self.checked.insert((holds, scope)) {
            return;
        }
        let (rule, values) = describe();
        self.graph.blocks[scope].push(Step::Check(self.graph.checks.len()));
        self.graph.checks.push(Check { holds, section: self.section, line: self.line, rule, values });
        self.conditions().push(holds);
    }

    fn conditions(&mut self) -> &mut Vec<Id> {
        &mut self.open.last_mut().expect("the row's scope stays open").conditions
    }

    /// Whether all checks of the current scope held.
    pub fn validity(&mut self) -> Id {
        let (conditions, yes) = (self.conditions().clone(), self.truth(true));
        self.combine(Op::And, yes, conditions)
    }

    pub fn begin_loop(&mut self, count: Id) {
        self.graph.loops.push(Loop { count, line: self.line, carried: Vec::new() });
        self.graph.blocks.push(Vec::new());
        self.open.push(Open { scope: self.graph.loops.len(), conditions: Vec::new() });
    }

    /// A variable of the current loop that starts at `initial`.
    pub fn carry(&mut self, initial: Id) -> Id {
        let scope = self.scope();
        let index = self.graph.loop_at(scope).carried.len();
        let inside = self.intern(Kind::Inside(scope, index), self.graph[initial].ty, Varies::Particle, scope);
        self.graph.loops[scope - 1].carried.push(Carried { initial, inside, next: inside, after: inside });
        inside
    }

    /// Closes the loop with each variable's value at the end of a turn, and gives their values after it.
    pub fn end_loop(&mut self, next: &[Id]) -> Vec<Id> {
        let (scope, mut next) = (self.scope(), next.to_vec());
        let (variables, has_checks) = (next.len(), !self.conditions().is_empty());
        if has_checks {
            let (yes, held) = (self.truth(true), self.validity());
            let so_far = self.carry(yes);
            next.push(self.and(so_far, held));
        }
        self.open.pop();
        let outer = self.scope();
        self.graph.blocks[outer].push(Step::Loop(scope));
        let mut after = Vec::new();
        for (index, next) in next.into_iter().enumerate() {
            let id = self.intern(Kind::After(scope, index), self.graph[next].ty, Varies::Particle, outer);
            let carried = &mut self.graph.loops[scope - 1].carried[index];
            (carried.next, carried.after) = (next, id);
            after.push(id);
        }
        let held = after.split_off(variables);
        self.conditions().extend(held);
        after
    }
}
