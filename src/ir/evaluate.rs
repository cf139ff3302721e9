//! Runs a graph on plain numbers, a node at a time. Every value is held as an f64, ints and truth values too.

use super::graph::{Graph, Id, Kind, ROW, Scope, Step, Tables, Varies};
use super::op::{Machine, Op, Operands, Type};
use super::schedule::Schedule;
use super::timeline::Timeline;
use crate::error::{Error, Result};
use crate::math::random::Draw;
use crate::math::scalar::Bits;
use crate::math::{Float, Precision, Scalar};
use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;

/// Particles this far apart share a call of the generator, four at a time.
pub const DRAW_STRIDE: usize = 64;

/// The most substeps, of all loops together, between two rows.
const MAX_SUBSTEPS: u64 = 1_000_000;

/// Who is drawing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Drawer {
    pub key: [u32; 4],
    pub row: u32,
    pub substep: u32,
    pub particle: u32,
}

impl Drawer {
    pub fn key(seed: u64, stream: u64) -> [u32; 4] {
        [seed as u32, (seed >> 32) as u32, stream as u32, (stream >> 32) as u32]
    }

    /// This particle's part of a call of the generator that four share.
    pub fn shared<T: Copy>(self, site: u32, shape: impl Fn([Bits; 4]) -> [T; 4]) -> T {
        let place = self.particle as usize / DRAW_STRIDE % 4;
        let first = self.particle - (place * DRAW_STRIDE) as u32;
        shape(Self { particle: first, ..self }.at(site).words())[place]
    }

    pub fn at(self, site: u32) -> Draw<Bits> {
        let Self { key, row, substep, particle } = self;
        Draw { key: key.map(Bits), row: Bits(row), substep: Bits(substep), site: Bits(site), particle: Bits(particle) }
    }
}

/// One operation on one lane.
struct Lane<'a, F> {
    values: &'a [f64],
    /// The places of its arguments among those.
    args: &'a [Id; 3],
    detail: u32,
    drawer: &'a Drawer,
    tables: &'a Tables,
    result: f64,
    precision: PhantomData<F>,
}

impl<F: Float> Operands for Lane<'_, F> {
    type Real = Scalar<F>;

    fn real(&self, index: usize) -> Scalar<F> {
        Scalar::of(self.values[self.args[index].index()])
    }

    fn int(&self, index: usize) -> Bits {
        Bits(self.values[self.args[index].index()] as i32 as u32)
    }

    fn mask(&self, index: usize) -> bool {
        self.values[self.args[index].index()] != 0.0
    }

    fn draw(&self) -> Draw<Bits> {
        self.drawer.at(self.detail)
    }

    fn put_real(&mut self, value: Scalar<F>) {
        self.result = value.get();
    }

    fn put_int(&mut self, value: Bits) {
        self.result = (value.0 as i32).into();
    }

    fn put_mask(&mut self, value: bool) {
        self.result = value.into();
    }
}

impl<F: Float> Machine for Lane<'_, F> {
    type Real = Scalar<F>;
    type Operands = Self;

    #[inline(always)]
    fn light(&mut self, _: usize, work: impl Fn(&mut Self)) {
        work(self);
    }

    fn shared_draw(&mut self, shape: impl Fn([Bits; 4]) -> [Scalar<F>; 4]) {
        self.result = self.drawer.shared(self.detail, shape).get();
    }

    fn look_up(&mut self, ty: Type) {
        let entry = self.tables.get(self.detail, self.int(0).0 as usize);
        self.result = if ty == Type::Real { F::PRECISION.round(entry) } else { entry };
    }
}

#[inline(always)]
fn apply(
    precision: Precision,
    op: Op,
    values: &[f64],
    args: &[Id; 3],
    detail: u32,
    drawer: &Drawer,
    tables: &Tables,
) -> f64 {
    fn run<F: Float>(op: Op, values: &[f64], args: &[Id; 3], detail: u32, drawer: &Drawer, tables: &Tables) -> f64 {
        let mut lane = Lane { values, args, detail, drawer, tables, result: 0.0, precision: PhantomData::<F> };
        op.apply(&mut lane);
        lane.result
    }
    match precision {
        Precision::F32 => run::<f32>(op, values, args, detail, drawer, tables),
        Precision::F64 => run::<f64>(op, values, args, detail, drawer, tables),
    }
}

/// The result of one operation in the given precision.
pub fn compute(precision: Precision, op: Op, args: [f64; 3], detail: u32, drawer: Drawer, tables: &Tables) -> f64 {
    apply(precision, op, &args, &[Id(0), Id(1), Id(2)], detail, &drawer, tables)
}

/// The result of an operation that draws nothing, in f64.
pub fn fold(op: Op, values: &[f64]) -> f64 {
    let args = std::array::from_fn(|index| values.get(index).copied().unwrap_or(0.0));
    compute(Precision::F64, op, args, 0, Drawer::default(), &Tables::default())
}

/// The first check that failed in a row.
#[derive(Clone, Debug)]
pub struct Fault {
    pub check: usize,
    /// Those that the check shows.
    pub values: Vec<f64>,
}

/// Evaluates nodes for one filter, and one row and particle at a time.
pub struct Evaluator<'a> {
    graph: &'a Graph,
    timeline: &'a Timeline,
    live: Vec<bool>,
    precision: Precision,
    /// Each node's value as the host has it, and as a back end has it.
    values: Vec<f64>,
    rounded: Vec<f64>,
    /// For each scope, the steps that a row must take.
    steps: Arc<[Vec<Step>]>,
    /// Index into the timeline.
    pub row: usize,
    pub drawer: Drawer,
    /// The particle's columns at the start of the row, and its weight then.
    pub columns: Vec<f64>,
    pub prior_weight: f64,
    pub fault: Option<Fault>,
    substeps: u64,
    /// The steps that each `StepCount` node last counted.
    schedules: HashMap<Id, Schedule>,
    /// How many nodes it has evaluated in all.
    pub effort: u64,
}

impl<'a> Evaluator<'a> {
    /// Only the nodes marked in `live` are ever evaluated.
    pub fn new(graph: &'a Graph, timeline: &'a Timeline, live: Vec<bool>, precision: Precision) -> Self {
        let is_taken = |step: &Step| match *step {
            Step::Node(id) => live[id.index()] && graph[id].varies > Varies::Parameters,
            Step::Loop(_) => true,
            Step::Check(index) => live[graph.checks[index].holds.index()],
        };
        let steps = graph.blocks.iter().map(|block| block.iter().copied().filter(is_taken).collect()).collect();
        let mut evaluator = Self {
            graph,
            timeline,
            live,
            precision,
            values: vec![0.0; graph.nodes.len()],
            rounded: vec![0.0; graph.nodes.len()],
            steps,
            row: 0,
            drawer: Drawer::default(),
            columns: Vec::new(),
            prior_weight: 1.0,
            fault: None,
            substeps: 0,
            schedules: HashMap::new(),
            effort: 0,
        };
        graph.ids().filter_map(|id| Some((id, graph.constant(id)?))).for_each(|(id, value)| evaluator.set(id, value));
        evaluator
    }

    #[inline(always)]
    fn set(&mut self, id: Id, value: f64) {
        let is_rounded = self.graph[id].ty == Type::Real && self.graph[id].varies.on_host();
        self.values[id.index()] = value;
        self.rounded[id.index()] = if is_rounded { self.precision.round(value) } else { value };
    }

    /// The value as the host has it.
    pub fn value(&self, id: Id) -> f64 {
        self.values[id.index()]
    }

    /// The value as a back end has it.
    pub fn rounded(&self, id: Id) -> f64 {
        self.rounded[id.index()]
    }

    /// Follows a value that is not finite back to where it first was not, as far as the last turns of loops show.
    pub fn origin(&self, mut id: Id) -> Id {
        loop {
            let sources = match self.graph[id].kind {
                Kind::After(scope, index) => {
                    let carried = self.graph.loop_at(scope).carried[index];
                    vec![carried.next, carried.initial]
                }
                Kind::Inside(scope, index) => vec![self.graph.loop_at(scope).carried[index].initial],
                _ => self.graph[id].arguments().to_vec(),
            };
            match sources
                .into_iter()
                .find(|&source| !self.rounded(source).is_finite() && self.graph.constant(source).is_none())
            {
                Some(source) => id = source,
                None => return id,
            }
        }
    }

    /// The live nodes of a scope that vary with `stage`, in order.
    pub fn stage(&self, scope: Scope, stage: Varies) -> Vec<Id> {
        let nodes = self.graph.blocks[scope].iter().filter_map(|step| match *step {
            Step::Node(id) => Some(id),
            _ => None,
        });
        nodes.filter(|&id| self.live[id.index()] && self.graph[id].varies == stage).collect()
    }

    /// Evaluates `nodes`, which are those that vary with the parameters alone.
    pub fn set_parameters(&mut self, nodes: &[Id], parameters: &[f64]) {
        for &id in nodes {
            let value = match &self.graph[id].kind {
                &Kind::Parameter(index) => parameters[index],
                Kind::Apply { op, args, detail } => self.apply(id, *op, args, *detail),
                _ => unreachable!("nothing else varies with the parameters alone"),
            };
            self.set(id, value);
        }
    }

    #[inline(always)]
    fn apply(&self, id: Id, op: Op, args: &[Id; 3], detail: u32) -> f64 {
        let on_host = self.graph[id].varies.on_host();
        let (precision, values) =
            if on_host { (Precision::F64, &self.values) } else { (self.precision, &self.rounded) };
        apply(precision, op, values, args, detail, &self.drawer, &self.graph.tables)
    }

    /// Evaluates one node in the given turn of its loop.
    #[inline(always)]
    pub fn evaluate(&mut self, id: Id, turn: u32) -> Result<()> {
        let value = match self.graph[id].kind {
            Kind::Clock(clock, _) => self.timeline.read(clock, self.row, turn),
            Kind::InputAt(index, time) => self.timeline.input_at(index, self.value(time))?,
            Kind::Instant(time) => self.timeline.round_step_time(self.row, self.value(time)),
            Kind::StepCount(rule, args) => self.schedule_steps(id, rule, args),
            Kind::StepTime([step_count, position]) => self.schedules[&step_count].compute_time(self.value(position)),
            Kind::Column(index) => self.columns[index],
            Kind::PriorWeight => self.prior_weight,
            Kind::Apply { op, ref args, detail } => self.apply(id, op, args, detail),
            Kind::Constant(_) | Kind::Parameter(_) | Kind::Inside(..) | Kind::After(..) => return Ok(()),
        };
        self.set(id, value);
        Ok(())
    }

    /// Stores the steps of the `StepCount` node `id`, and returns their number.
    fn schedule_steps(&mut self, id: Id, rule: usize, args: [Id; 3]) -> f64 {
        let [start, end, max_step] = args.map(|arg| self.value(arg));
        let schedule = Schedule::new(self.timeline, &self.graph.step_rules[rule], start, end, max_step);
        let step_count = schedule.step_count();
        self.schedules.insert(id, schedule);
        step_count
    }

    pub fn start_row(&mut self, row: usize) {
        (self.row, self.fault, self.substeps) = (row, None, 0);
    }

    /// The turns that the loop `body` in `scope` is about to take, which count towards the row's limit.
    pub fn turns(&mut self, body: Scope, scope: Scope) -> Result<u32> {
        let each = self.graph.loop_at(body);
        let count = self.value(each.count) as u32;
        // The row's own loops are `initial` and `transition`, which run once or not at all.
        self.substeps += if scope == ROW { 0 } else { u64::from(count) };
        if self.substeps > MAX_SUBSTEPS {
            let (line, place) = (each.line, self.timeline.place(self.row));
            return Err(Error::limit(format!(
                "line {line}: {place} takes more than the limit of {MAX_SUBSTEPS} substeps; use a longer step"
            )));
        }
        Ok(count)
    }

    /// Takes one particle through the row. The parameters must have been set.
    pub fn run_row(&mut self, row: usize, key: [u32; 4], particle: u32) -> Result<()> {
        self.start_row(row);
        self.drawer = Drawer { key, row: (self.timeline.rows_before + row) as u32, substep: 0, particle };
        self.run_block(&self.steps.clone(), ROW, 0)
    }

    fn run_block(&mut self, steps: &[Vec<Step>], scope: Scope, turn: u32) -> Result<()> {
        let graph = self.graph;
        self.effort += graph.blocks[scope].len() as u64 + 1;
        for &step in &steps[scope] {
            match step {
                Step::Node(id) => self.evaluate(id, turn)?,
                Step::Loop(body) => self.run_loop(steps, body, scope)?,
                Step::Check(index) => {
                    let check = &graph.checks[index];
                    if self.value(check.holds) == 0.0 && self.fault.is_none() {
                        self.fault = Some(Fault {
                            check: index,
                            values: check.values.iter().map(|&(_, id)| self.value(id)).collect(),
                        });
                    }
                }
            }
        }
        Ok(())
    }

    fn run_loop(&mut self, steps: &[Vec<Step>], body: Scope, scope: Scope) -> Result<()> {
        let each = self.graph.loop_at(body);
        let mut variables: Vec<f64> = each.carried.iter().map(|carried| self.rounded(carried.initial)).collect();
        for turn in 0..self.turns(body, scope)? {
            self.drawer.substep += 1;
            for (carried, &value) in each.carried.iter().zip(&variables) {
                self.set(carried.inside, value);
            }
            self.run_block(steps, body, turn)?;
            for (carried, value) in each.carried.iter().zip(&mut variables) {
                *value = self.rounded(carried.next);
            }
        }
        for (carried, value) in each.carried.iter().zip(variables) {
            self.set(carried.after, value);
        }
        Ok(())
    }
}
