//! Which states of a model are linear and Gaussian, outright or given the others.
//!
//! Randomness is followed forward from the draws. An operation bends it unless it is a sum, or a product or quotient
//! with a coefficient that it has not reached.

use super::dual::has_singular_derivative;
use crate::ir::{Graph, Id, Kind, Measurement, Op, Program, ROW, Term, Type};
use crate::lang::Source;

/// Why a method does not suit a model.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub line: u32,
    /// It follows "line 7".
    pub reason: &'static str,
}

/// The part of a model that a method treats as Gaussian.
#[derive(Clone, Debug)]
pub struct Structure {
    /// The positions of its states among the columns.
    pub states: Vec<usize>,
    /// Its draws, and each node that they reach.
    pub marks: Vec<bool>,
}

/// Where each value goes: through operations and through substeps, but not from one block or row to the next.
pub(super) struct Flow<'a> {
    program: &'a Program,
    users: Vec<Vec<Id>>,
    /// The nodes that the states and the weights need.
    used: Vec<bool>,
}

fn sources(graph: &Graph, id: Id) -> Vec<Id> {
    match graph[id].kind {
        Kind::Inside(scope, index) | Kind::After(scope, index) if !graph.loops_in(ROW).any(|own| own == scope) => {
            let carried = graph.loop_at(scope).carried[index];
            vec![carried.initial, carried.next]
        }
        _ => graph[id].arguments().to_vec(),
    }
}

/// The nodes that a term stands for: its measurements if it is normal, and else its value.
fn parts(term: &Term) -> Vec<Id> {
    let measured = term.measurements.iter().flat_map(|each| [each.counts, each.plain.residual, each.plain.sd]);
    term.beside_normal.map_or_else(|| vec![term.value], |rest| measured.chain([rest]).collect())
}

fn spread(count: usize, from: impl IntoIterator<Item = Id>, next: impl Fn(Id) -> Vec<Id>) -> Vec<bool> {
    let (mut marks, mut pending) = (vec![false; count], Vec::from_iter(from));
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut marks[id.index()], true) {
            pending.extend(next(id));
        }
    }
    marks
}

impl<'a> Flow<'a> {
    pub fn new(program: &'a Program) -> Self {
        let (graph, mut users) = (&program.graph, vec![Vec::new(); program.graph.nodes.len()]);
        graph.ids().for_each(|id| sources(graph, id).into_iter().for_each(|source| users[source.index()].push(id)));
        let ends = program.blocks().into_iter().flatten().map(|carried| carried.next);
        let used = spread(users.len(), ends.chain(program.terms.iter().flat_map(parts)), |id| sources(graph, id));
        Self { program, users, used }
    }

    /// Lets the states that pass `test` carry what reaches them on to the next block and the next row.
    pub fn link(&mut self, test: impl Fn(usize) -> bool) {
        let [initial, transition] = self.program.blocks();
        for (_, (initial, transition)) in initial.iter().zip(transition).enumerate().filter(|&(index, _)| test(index)) {
            for end in [initial.next, transition.next] {
                self.users[end.index()].extend([transition.inside, transition.after]);
            }
        }
    }

    pub fn reached(&self, from: impl IntoIterator<Item = Id>) -> Vec<bool> {
        spread(self.users.len(), from, |id| self.users[id.index()].clone())
    }

    pub fn needed_by(&self, roots: impl IntoIterator<Item = Id>) -> Vec<bool> {
        spread(self.users.len(), roots, |id| sources(&self.program.graph, id))
    }

    pub fn draws(&self, test: impl Fn(Op) -> bool) -> Vec<Id> {
        let graph = &self.program.graph;
        graph.ids().filter(|&id| graph.op(id).is_some_and(|op| op.is_random() && test(op))).collect()
    }

    /// The marked arguments that a node bends. Of a product with two, that is the one that is not a bare draw.
    pub fn bent(&self, id: Id, marks: &[bool]) -> Vec<Id> {
        let (graph, is_marked) = (&self.program.graph, |id: &Id| marks[id.index()]);
        match (graph.op(id), graph[id].arguments()) {
            (None | Some(Op::Add | Op::Sub | Op::Neg | Op::Flush | Op::WrapAngle | Op::Select), _) => Vec::new(),
            (Some(Op::Mul), &[a, b]) if is_marked(&a) && is_marked(&b) => {
                vec![if graph.op(b) == Some(Op::Normal) { a } else { b }]
            }
            (Some(Op::Mul), _) => Vec::new(),
            (Some(Op::Div), arguments) => arguments[1..].iter().copied().filter(is_marked).collect(),
            (_, arguments) => arguments.iter().copied().filter(is_marked).collect(),
        }
    }

    /// Each marked value that the states or the weights use in a way that is not linear, with the reason.
    pub fn offences(&self, marks: &[bool]) -> Vec<(Id, Obstacle)> {
        let mut found = Vec::new();
        for id in self.program.graph.ids().filter(|id| self.used[id.index()]) {
            let obstacle = Obstacle { line: self.program.graph[id].line, reason: "is not linear in the states" };
            found.extend(self.bent(id, marks).into_iter().map(|bent| (bent, obstacle.clone())));
        }
        for term in &self.program.terms {
            let (values, reason) = match term.beside_normal {
                Some(_) => (
                    term.measurements.iter().map(|each| each.plain.sd).collect(),
                    "has an sd that depends on the states",
                ),
                None => (vec![term.value], NOT_NORMAL),
            };
            let marked = values.into_iter().filter(|id: &Id| marks[id.index()]);
            found.splice(..0, marked.map(|id| (id, Obstacle { line: term.line, reason })));
        }
        found
    }

    /// The nodes that may jump as the `marked` ones move, as an angle does that `atan2`, `mod` or an `if` keeps in range.
    pub fn mark_discontinuous(&self, marks: &[bool]) -> Vec<bool> {
        let graph = &self.program.graph;
        let jumps = |&id: &Id| match graph.op(id) {
            Some(Op::Atan2 | Op::Floor) => marks[id.index()],
            Some(Op::Select) => marks[graph[id].arguments()[0].index()],
            _ => false,
        };
        self.reached(graph.ids().filter(jumps))
    }

    fn structure(&self, marks: Vec<bool>) -> Structure {
        let states = self.program.blocks()[1].iter().enumerate().filter(|(_, carried)| marks[carried.after.index()]);
        Structure { states: states.map(|(index, _)| index).collect(), marks }
    }
}

const NOT_NORMAL: &str = "observes the states by a law that is not normal";

impl Structure {
    /// All that is random, which must come from normal draws and be observed with normal noise.
    fn normal(flow: &mut Flow) -> Result<Self, Obstacle> {
        let (program, graph) = (flow.program, &flow.program.graph);
        if let Some(draw) = program.first_draw(&flow.used, |op| op != Op::Normal) {
            return Err(Obstacle { line: graph[draw].line, reason: "draws from a law that is not normal" });
        }
        flow.link(|_| true);
        let structure = flow.structure(flow.reached(flow.draws(|op| op == Op::Normal)));
        let is_marked = |id: Id| structure.marks[id.index()];
        match program.terms.iter().find(|term| term.beside_normal.is_none() && is_marked(term.value)) {
            Some(term) => Err(Obstacle { line: term.line, reason: NOT_NORMAL }),
            None => Ok(structure),
        }
    }

    /// For the Kalman filter.
    pub fn linear(program: &Program) -> Result<Self, Obstacle> {
        let mut flow = Flow::new(program);
        let structure = Self::normal(&mut flow)?;
        let first =
            flow.offences(&structure.marks).into_iter().map(|(_, obstacle)| obstacle).min_by_key(|each| each.line);
        first.map_or(Ok(structure), Err)
    }

    /// For the filters that linearise.
    pub fn smooth(program: &Program) -> Result<Self, Obstacle> {
        let structure = Self::normal(&mut Flow::new(program))?;
        let ends = program.blocks().into_iter().flatten().map(|carried| carried.next);
        match ends.filter(|&id| structure.marks[id.index()]).find(|&id| program.graph[id].ty == Type::Int) {
            Some(id) => Err(Obstacle { line: program.graph[id].line, reason: "makes an `int` state random" }),
            None => structure.shows_in_means(program).map(|()| structure),
        }
    }

    /// For the ensemble filter.
    pub fn measured(program: &Program) -> Result<Self, Obstacle> {
        let mut flow = Flow::new(program);
        flow.link(|_| true);
        let structure = flow.structure(flow.reached(flow.draws(|_| true)));
        match program.terms.iter().find(|term| term.measurements.is_empty() && structure.marks[term.value.index()]) {
            Some(term) => Err(Obstacle { line: term.line, reason: "observes the states with no mean and variance" }),
            None => structure.shows_in_means(program).map(|()| structure),
        }
    }

    /// A Gaussian update learns nothing from an observation whose mean is the same for all states.
    fn shows_in_means(&self, program: &Program) -> Result<(), Obstacle> {
        let is_blind = |term: &&Term| {
            let mut gaps = term.measurements.iter().map(|each| each.plain);
            gaps.any(|gap| self.marks[gap.sd.index()] && !self.marks[gap.residual.index()])
        };
        let blind = program.terms.iter().find(is_blind);
        blind.map_or(Ok(()), |term| Err(Obstacle { line: term.line, reason: "shows the states only through an sd" }))
    }

    /// The states that are linear and Gaussian given the others, for the Rao-Blackwellised filter.
    pub fn conditional(program: &Program) -> Result<Self, Obstacle> {
        let (mut flow, graph, transition) = (Flow::new(program), &program.graph, program.blocks()[1]);
        let (mut pinned, mut first) = (vec![false; graph.nodes.len()], None::<Obstacle>);
        let is_open = |pinned: &[bool], index: usize| {
            let carried = transition[index];
            graph[carried.inside].ty == Type::Real && !pinned[carried.inside.index()] && !pinned[carried.after.index()]
        };
        let normals = flow.draws(|op| op == Op::Normal);
        let open_draws = |pinned: &[bool]| normals.iter().copied().filter(|id| !pinned[id.index()]).collect::<Vec<_>>();
        // A product needs only one side pinned, so it waits to see what the rest pins.
        for with_products in [false, true] {
            let open = (0..transition.len()).filter(|&index| is_open(&pinned, index));
            let states = open.flat_map(|index| [transition[index].inside, transition[index].after]);
            let marks = flow.reached(states.chain(open_draws(&pinned)));
            let mut offences = flow.offences(&marks);
            let bends_alone = |id: Id| {
                flow.users[id.index()].iter().any(|&user| {
                    flow.used[user.index()] && graph.op(user) != Some(Op::Mul) && flow.bent(user, &marks).contains(&id)
                })
            };
            offences.retain(|(id, obstacle)| with_products || obstacle.reason == NOT_NORMAL || bends_alone(*id));
            first = first.or_else(|| offences.first().map(|(_, obstacle)| obstacle.clone()));
            let roots = offences.into_iter().map(|(id, _)| id).chain(graph.ids().filter(|id| pinned[id.index()]));
            pinned = flow.needed_by(roots.collect::<Vec<_>>());
        }
        flow.link(|index| is_open(&pinned, index));
        let structure = flow.structure(flow.reached(open_draws(&pinned)));
        match structure.states.is_empty() {
            true => Err(first
                .or_else(|| Self::normal(&mut flow).err())
                .unwrap_or(Obstacle { line: 1, reason: "starts a model with no noise" })),
            false => Ok(structure),
        }
    }

    /// The same, with the normal terms that no noise reaches as measurements too.
    pub fn with_every_normal_term(mut self, program: &Program) -> Self {
        program
            .terms
            .iter()
            .filter(|term| term.beside_normal.is_some())
            .for_each(|term| self.marks[term.value.index()] = true);
        self
    }

    /// Whether a term is an observation of the Gaussian part.
    pub fn is_observed_by(&self, term: &Term) -> bool {
        !term.measurements.is_empty() && self.marks[term.value.index()]
    }

    /// The measurements of the Gaussian part, in the order in which a filter takes them.
    pub fn list_measurements<'p>(&'p self, program: &'p Program) -> impl Iterator<Item = &'p Measurement> {
        program.terms.iter().filter(|term| self.is_observed_by(term)).flat_map(|term| &term.measurements)
    }

    /// Whether the sd of some measurement may be zero.
    pub fn may_observe_exactly(&self, program: &Program) -> bool {
        self.list_measurements(program).any(|each| program.graph.constant(each.plain.sd).is_none_or(|sd| sd == 0.0))
    }

    /// Whether the Gaussian part goes through an operation whose derivative is not finite everywhere.
    pub fn has_singular_derivatives(&self, program: &Program) -> bool {
        let flow = Flow::new(program);
        let is_singular = |id: Id| program.graph.op(id).is_some_and(has_singular_derivative);
        program.graph.ids().any(|id| flow.used[id.index()] && is_singular(id) && !flow.bent(id, &self.marks).is_empty())
    }
}

impl Obstacle {
    pub fn describe(&self, source: &Source) -> String {
        format!("line {} {}\n  {}", self.line, self.reason, source.line(self.line))
    }

    /// At the first draw among the nodes that `roots` need, if there is one.
    pub fn of_draw(program: &Program, roots: impl IntoIterator<Item = Id>, reason: &'static str) -> Result<(), Self> {
        let needed = Flow::new(program).needed_by(roots);
        program
            .first_draw(&needed, |_| true)
            .map_or(Ok(()), |draw| Err(Self { line: program.graph[draw].line, reason }))
    }
}

/// For each of so many parameters, whether nothing but `initial` reads it.
pub fn sets_only_the_start(program: &Program, parameters: usize) -> Vec<bool> {
    let (graph, mut only) = (&program.graph, vec![true; parameters]);
    let roots = program.blocks()[1].iter().map(|carried| carried.next).chain([program.log_density]);
    let needed = Flow::new(program).needed_by(roots);
    for id in graph.ids().filter(|id| needed[id.index()]) {
        if let Kind::Parameter(index) = graph[id].kind {
            only[index] = false;
        }
    }
    only
}
