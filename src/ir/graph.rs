//! The graph of a model: nodes in single-assignment form, grouped in nested loops.

use super::op::{Op, Type};
use super::schedule::StepRule;
use crate::error::readable;
use std::ops::BitOr;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub u32);

impl Id {
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// [`ROW`], or the body of the loop at `scope - 1`. An inner scope has a higher number than those around it.
pub type Scope = usize;
pub const ROW: Scope = 0;

/// What a value depends on. Cheaper stages sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Varies {
    Never,
    Parameters,
    Time,
    /// With parameters and time, but not from one particle to the next.
    Filter,
    Particle,
}

impl BitOr for Varies {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (Self::Parameters, Self::Time) => Self::Filter,
            (_, later) => later,
        }
    }
}

impl Varies {
    /// Whether the host computes it, in f64.
    pub fn on_host(self) -> bool {
        self < Self::Filter
    }
}

/// What the timeline knows of the row at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Clock {
    /// 1 in the very first row, which runs `initial`, and else 0.
    Starts,
    /// 1 if the row has a transition, and else 0.
    Moves,
    /// Whether this is the first half of a row, in a timeline that is halved.
    LooksAhead,
    /// The time of the row before, or `t0`.
    From,
    To,
    /// The number of finished turns of the loop that the node is in.
    Turn,
    /// The value of an observation, or 1 if it is missing.
    Observed(usize),
    Present(usize),
    /// An input that is a column of the data.
    Input(usize),
    /// A uniform number for each row and observation, to break ties in ranks.
    TieBreak(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// The bits of an f64. Ints and truth values are numbers too.
    Constant(u64),
    Parameter(usize),
    Clock(Clock, Scope),
    /// An input on a grid of its own, at the time in the node.
    InputAt(usize, Id),
    /// A computed time, cleared of rounding noise.
    Instant(Id),
    /// The number of steps of a loop, from an index into `Graph::step_rules` and the nodes `[start, end, max_step]`.
    StepCount(usize, [Id; 3]),
    /// A time among a loop's steps, from the nodes `[step_count, position]`. Position 0.5 is the middle of the first.
    StepTime([Id; 2]),
    /// A column's value at the start of the row.
    Column(usize),
    PriorWeight,
    /// `detail` is a draw's site, or where a table starts.
    Apply {
        op: Op,
        args: [Id; 3],
        detail: u32,
    },
    /// A loop's variable, inside the loop and after it.
    Inside(Scope, usize),
    After(Scope, usize),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub ty: Type,
    pub varies: Varies,
    /// The outermost scope that has all it needs.
    pub scope: Scope,
    /// The line of the model that first asked for it.
    pub line: u32,
    pub non_negative: bool,
}

impl Node {
    /// The nodes that it is computed from, loops aside.
    pub fn arguments(&self) -> &[Id] {
        match &self.kind {
            Kind::Apply { op, args, .. } => &args[..op.arguments().len()],
            Kind::InputAt(_, time) | Kind::Instant(time) => std::slice::from_ref(time),
            Kind::StepCount(_, args) => args,
            Kind::StepTime(args) => args,
            _ => &[],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Carried {
    pub initial: Id,
    pub inside: Id,
    pub next: Id,
    pub after: Id,
}

#[derive(Clone, Debug)]
pub struct Loop {
    /// An int that depends on time alone.
    pub count: Id,
    pub line: u32,
    pub carried: Vec<Carried>,
}

/// The part of a model that a check comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Section {
    #[default]
    Initial,
    Transition,
    Observation,
    Outputs,
    /// The draws of observations.
    Predictions,
}

/// A condition without which an operation is invalid, and what to say if it fails.
#[derive(Clone, Debug)]
pub struct Check {
    pub holds: Id,
    pub section: Section,
    pub line: u32,
    pub rule: String,
    pub values: Vec<(String, Id)>,
}

impl Check {
    /// The rule, and how the values that it shows break it.
    pub fn describe(&self, values: &[f64]) -> String {
        let shown =
            self.values.iter().zip(values).map(|((text, _), &value)| format!("`{text}` is {}", readable(value)));
        let shown: Vec<String> = shown.collect();
        if shown.is_empty() { self.rule.clone() } else { format!("{}, but {}", self.rule, shown.join(" and ")) }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Node(Id),
    Loop(Scope),
    Check(usize),
}

/// The constant arrays that are read at computed indices, end to end.
#[derive(Clone, Debug, Default)]
pub struct Tables {
    pub parts: Vec<(Type, Arc<[f64]>)>,
    /// Where each part starts, as counted by a lookup's `detail`.
    pub starts: Vec<u32>,
}

impl Tables {
    pub fn entries(&self) -> usize {
        self.parts.iter().map(|(_, values)| values.len()).sum()
    }

    pub fn part(&self, start: u32) -> &Arc<[f64]> {
        &self.parts[self.starts.partition_point(|&other| other <= start) - 1].1
    }

    pub fn get(&self, start: u32, index: usize) -> f64 {
        self.part(start)[index]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// The steps of each scope, in the order in which they run.
    pub blocks: Vec<Vec<Step>>,
    pub loops: Vec<Loop>,
    pub checks: Vec<Check>,
    pub tables: Tables,
    pub step_rules: Vec<StepRule>,
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }
}

impl Graph {
    pub fn loop_at(&self, scope: Scope) -> &Loop {
        &self.loops[scope - 1]
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = Id> + use<> {
        (0..self.nodes.len() as u32).map(Id)
    }

    /// The operation of a node that applies one.
    pub fn op(&self, id: Id) -> Option<Op> {
        if let Kind::Apply { op, .. } = self[id].kind { Some(op) } else { None }
    }

    /// The loops that stand directly in a scope.
    pub fn loops_in(&self, scope: Scope) -> impl Iterator<Item = Scope> {
        self.blocks[scope].iter().filter_map(|&step| if let Step::Loop(body) = step { Some(body) } else { None })
    }

    pub fn constant(&self, id: Id) -> Option<f64> {
        match self[id].kind {
            Kind::Constant(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// Which nodes `roots` need. Every loop runs, so that the numbering of substeps never depends on what is asked for.
    pub fn live(&self, roots: impl IntoIterator<Item = Id>) -> Vec<bool> {
        self.upstream(roots.into_iter().chain(self.loops.iter().map(|each| each.count)), |_| false)
    }

    /// Which nodes `roots` are computed from. The search takes in the nodes that are `given`, and goes no further.
    pub fn upstream(&self, roots: impl IntoIterator<Item = Id>, given: impl Fn(Id) -> bool) -> Vec<bool> {
        let (mut live, mut pending) = (vec![false; self.nodes.len()], Vec::from_iter(roots));
        while let Some(id) = pending.pop() {
            if std::mem::replace(&mut live[id.index()], true) || given(id) {
                continue;
            }
            pending.extend(self[id].arguments());
            if let Kind::Inside(scope, index) | Kind::After(scope, index) = self[id].kind {
                let (count, carried) = (self.loop_at(scope).count, self.loop_at(scope).carried[index]);
                pending.extend([count, carried.initial, carried.inside, carried.next, carried.after]);
            }
        }
        live
    }
}
