//! Evaluates one particle's row in f32 and f64 at once, so that rounding can be compared with the model's own noise.

use super::evaluate::{Drawer, Evaluator, compute};
use super::graph::{Graph, Id, Kind, ROW, Scope, Step, Varies};
use super::op::{Op, Type};
use super::timeline::Timeline;
use crate::error::Result;
use crate::math::Precision;
use crate::math::dice::Dice;

/// Normal draws come from a table of this many, since a look-up costs a tenth of a draw.
const NORMAL_COUNT: usize = 128;
/// The number of different uniform draws. The midpoints of that many intervals are exact in f32.
const UNIFORM_COUNT: usize = 1 << 23;

/// Three evaluations of one node.
#[derive(Clone, Copy, Debug, Default)]
pub struct PairedValue {
    /// As a back end computes it in f32.
    pub single: f64,
    /// In f64, with the same random numbers.
    pub double: f64,
    /// In f64, with other random numbers.
    pub sibling: f64,
}

impl PairedValue {
    /// A value that is known in f64, and that a back end receives rounded.
    #[inline]
    pub fn from_exact(ty: Type, value: f64) -> Self {
        let single = if ty == Type::Real { Precision::F32.round(value) } else { value };
        Self { single, double: value, sibling: value }
    }

    /// Infinite if `single` is NaN.
    #[inline]
    pub fn rounding_error(self) -> f64 {
        if self.single.is_nan() { f64::INFINITY } else { (self.single - self.double).abs() }
    }

    /// How far the other random numbers move the value.
    #[inline]
    pub fn noise(self) -> f64 {
        (self.sibling - self.double).abs()
    }

    /// For the operations whose result in f32 is their f64 result, rounded.
    #[inline]
    fn combine(self, other: Self, operation: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            single: f64::from(operation(self.single, other.single) as f32),
            double: operation(self.double, other.double),
            sibling: operation(self.sibling, other.sibling),
        }
    }

    #[inline]
    fn flush_subnormals(self) -> Self {
        Self {
            single: Precision::F32.round(self.single),
            double: Precision::F64.round(self.double),
            sibling: Precision::F64.round(self.sibling),
        }
    }

    /// `yes` in the evaluations where this condition holds, and `no` in the others.
    #[inline]
    fn select(self, yes: Self, no: Self) -> Self {
        Self {
            single: if self.single != 0.0 { yes.single } else { no.single },
            double: if self.double != 0.0 { yes.double } else { no.double },
            sibling: if self.sibling != 0.0 { yes.sibling } else { no.sibling },
        }
    }
}

#[derive(Clone, Copy)]
enum Instruction {
    /// A node that varies with time alone.
    Host(Id, Type),
    Column(Id, usize),
    Apply {
        target: Id,
        op: Op,
        args: [Id; 3],
        detail: u32,
    },
    Loop(Scope),
}

pub struct PairedEvaluator<'a> {
    graph: &'a Graph,
    /// Evaluates the nodes that the host computes in f64.
    host: Evaluator<'a>,
    parameter_nodes: Vec<Id>,
    /// By scope.
    blocks: Vec<Vec<Instruction>>,
    /// By node.
    values: Vec<PairedValue>,
    /// The next values of a loop's variables, while they replace the current ones.
    scratch: Vec<PairedValue>,
    dice: Dice,
    normals: [f64; NORMAL_COUNT],
    /// The number of calls of a rejection sampler so far, which selects its random numbers.
    sampler_call_count: u32,
    /// The number of nodes that may still be evaluated. At zero, loops are skipped and the values mean nothing.
    pub remaining_node_count: u64,
}

impl<'a> PairedEvaluator<'a> {
    /// Evaluates what `roots` need. The random numbers are the same for every job.
    pub fn new(graph: &'a Graph, timeline: &'a Timeline, roots: &[Id]) -> Self {
        let live = graph.live(roots.iter().copied());
        let blocks = graph.blocks.iter().map(|block| compile_block(graph, block, &live)).collect();
        let host = Evaluator::new(graph, timeline, live, Precision::F64);
        let mut values = vec![PairedValue::default(); graph.nodes.len()];
        for id in graph.ids() {
            if let Some(constant) = graph.constant(id) {
                values[id.index()] = PairedValue::from_exact(graph[id].ty, constant);
            }
        }
        let mut dice = Dice::new(0);
        let mut normals = [0.0; NORMAL_COUNT];
        // Opposite pairs keep the mean at zero, so that a random walk does not drift.
        for pair in normals.as_chunks_mut().0 {
            let normal = Precision::F32.round(dice.normal());
            *pair = [normal, -normal];
        }
        Self {
            graph,
            parameter_nodes: host.stage(ROW, Varies::Parameters),
            host,
            blocks,
            values,
            scratch: Vec::new(),
            dice,
            normals,
            sampler_call_count: 0,
            remaining_node_count: u64::MAX,
        }
    }

    /// Also restarts the random numbers, so that what follows does not depend on earlier parameters.
    pub fn set_parameters(&mut self, parameters: &[f64]) {
        self.host.set_parameters(&self.parameter_nodes, parameters);
        for &id in &self.parameter_nodes {
            self.values[id.index()] = PairedValue::from_exact(self.graph[id].ty, self.host.value(id));
        }
        self.dice = Dice::new(1);
        self.sampler_call_count = 0;
    }

    #[inline(always)]
    pub fn value(&self, id: Id) -> PairedValue {
        self.values[id.index()]
    }

    /// Takes a particle with the given `states` through `row`, with new random numbers.
    pub fn run_row(&mut self, row: usize, states: &[PairedValue]) -> Result<()> {
        self.host.start_row(row);
        let blocks = std::mem::take(&mut self.blocks);
        let result = self.run_block(&blocks, ROW, 0, states);
        self.blocks = blocks;
        result
    }

    fn run_block(
        &mut self,
        blocks: &[Vec<Instruction>],
        scope: Scope,
        iteration: u32,
        states: &[PairedValue],
    ) -> Result<()> {
        self.remaining_node_count = self.remaining_node_count.saturating_sub(blocks[scope].len() as u64 + 1);
        for instruction in &blocks[scope] {
            match *instruction {
                Instruction::Host(id, ty) => {
                    self.host.evaluate(id, iteration)?;
                    self.values[id.index()] = PairedValue::from_exact(ty, self.host.value(id));
                }
                Instruction::Column(id, index) => self.values[id.index()] = states[index],
                Instruction::Apply { target, op, ref args, detail } => {
                    self.values[target.index()] = self.apply(op, args, detail);
                }
                Instruction::Loop(body) => self.run_loop(blocks, body, scope, states)?,
            }
        }
        Ok(())
    }

    fn run_loop(
        &mut self,
        blocks: &[Vec<Instruction>],
        body: Scope,
        scope: Scope,
        states: &[PairedValue],
    ) -> Result<()> {
        let variables = &self.graph.loop_at(body).carried;
        for variable in variables {
            self.values[variable.inside.index()] = self.value(variable.initial);
        }
        for iteration in 0..self.host.turns(body, scope)? {
            if self.remaining_node_count == 0 {
                break;
            }
            self.run_block(blocks, body, iteration, states)?;
            self.scratch.clear();
            self.scratch.extend(variables.iter().map(|variable| self.values[variable.next.index()]));
            for (variable, &value) in variables.iter().zip(&self.scratch) {
                self.values[variable.inside.index()] = value;
            }
        }
        for variable in variables {
            self.values[variable.after.index()] = self.value(variable.inside);
        }
        Ok(())
    }

    /// The commonest operations skip the general dispatch, which would cost more than they do.
    #[inline(always)]
    fn apply(&mut self, op: Op, args: &[Id; 3], detail: u32) -> PairedValue {
        match op {
            Op::Add => self.value(args[0]).combine(self.value(args[1]), |a, b| a + b),
            Op::Sub => self.value(args[0]).combine(self.value(args[1]), |a, b| a - b),
            Op::Mul => self.value(args[0]).combine(self.value(args[1]), |a, b| a * b),
            Op::Div => self.value(args[0]).combine(self.value(args[1]), |a, b| a / b),
            Op::Neg => self.value(args[0]).combine(PairedValue::default(), |a, _| -a),
            Op::Flush => self.value(args[0]).flush_subnormals(),
            Op::Select | Op::IntSelect => self.value(args[0]).select(self.value(args[1]), self.value(args[2])),
            Op::Normal => self.draw_normal(),
            Op::Uniform => {
                let uniform = self.draw_uniform();
                PairedValue { single: uniform, double: uniform, sibling: self.draw_uniform() }
            }
            _ => self.apply_separately(op, args, detail),
        }
    }

    fn apply_separately(&mut self, op: Op, args: &[Id; 3], detail: u32) -> PairedValue {
        let [a, b, c] = [self.value(args[0]), self.value(args[1]), self.value(args[2])];
        let double_operands = [a.double, b.double, c.double];
        let sibling_operands = [a.sibling, b.sibling, c.sibling];
        self.sampler_call_count = self.sampler_call_count.wrapping_add(op.is_sampler().into());
        let drawer = Drawer { row: self.sampler_call_count, ..Drawer::default() };
        let tables = &self.graph.tables;
        let single = compute(Precision::F32, op, [a.single, b.single, c.single], detail, drawer, tables);
        let double = compute(Precision::F64, op, double_operands, detail, drawer, tables);
        if sibling_operands == double_operands && !op.is_sampler() {
            return PairedValue { single, double, sibling: double };
        }
        let sibling = compute(Precision::F64, op, sibling_operands, detail, Drawer { particle: 1, ..drawer }, tables);
        PairedValue { single, double, sibling }
    }

    /// The sibling's draw always differs.
    fn draw_normal(&mut self) -> PairedValue {
        let index = self.dice.below(NORMAL_COUNT);
        let sibling_index = (index + 1 + self.dice.below(NORMAL_COUNT - 1)) % NORMAL_COUNT;
        PairedValue { single: self.normals[index], double: self.normals[index], sibling: self.normals[sibling_index] }
    }

    fn draw_uniform(&mut self) -> f64 {
        (self.dice.below(UNIFORM_COUNT) as f64 + 0.5) / UNIFORM_COUNT as f64
    }
}

/// The instructions for the `live` nodes of `block` that change from row to row. The prior weight stays at zero.
fn compile_block(graph: &Graph, block: &[Step], live: &[bool]) -> Vec<Instruction> {
    let mut instructions = Vec::new();
    for &step in block {
        match step {
            Step::Loop(body) => instructions.push(Instruction::Loop(body)),
            Step::Node(id) if live[id.index()] => match (graph[id].varies, graph[id].kind) {
                (Varies::Never | Varies::Parameters, _) => {}
                (Varies::Time, _) => instructions.push(Instruction::Host(id, graph[id].ty)),
                (_, Kind::Column(index)) => instructions.push(Instruction::Column(id, index)),
                (_, Kind::Apply { op, args, detail }) => {
                    instructions.push(Instruction::Apply { target: id, op, args, detail });
                }
                _ => {}
            },
            Step::Node(_) | Step::Check(_) => {}
        }
    }
    instructions
}
