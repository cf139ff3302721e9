//! What is left of a program for a back end: instructions on registers, and on values that all particles share.
//!
//! Shared values ("uniforms") are 32-bit words in one array: the constants, then a filter's staged parameters, then
//! for each block its record from the tape and the values derived from that.

use super::evaluate::Evaluator;
use super::graph::{Graph, Id, Kind, ROW, Scope, Step as GraphStep, Tables, Varies};
use super::op::{Op, Type};
use super::registers::Allocator;
use super::{Program, Timeline};
use crate::math::Precision;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A register. Each type has registers of its own.
    Lane(u32),
    /// Where a uniform's words start.
    Uniform(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub op: Op,
    /// A register, or for a derived uniform the place of its words.
    pub target: u32,
    pub args: [Operand; 3],
    pub detail: u32,
    /// A back end may skip it if no lane of this mask has this value.
    pub only_where: Option<(Operand, bool)>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Run(Vec<Instruction>),
    /// The count is the uniform at this place, which lies in the record of the enclosing block.
    Loop(u32, Block),
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The uniforms that are read from the tape on each entry.
    pub record: Range<usize>,
    /// The uniforms that `derivations` then fill. They vary with both parameters and time.
    pub derived: Range<usize>,
    pub derivations: Vec<Instruction>,
    pub steps: Vec<Step>,
}

/// Where a column lives. Particles are stored as planes of 32-bit words, of which an f64 takes two.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub ty: Type,
    pub plane: usize,
    /// The register that must hold it when the row starts, if the row reads it.
    pub input: Option<u32>,
    pub output: u32,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub precision: Precision,
    pub root: Block,
    pub slots: Vec<Slot>,
    pub planes: usize,
    /// The leading planes, which resampling must move.
    pub carried_planes: usize,
    /// The registers that hold the program's values of the same names.
    pub prior_weight: Option<u32>,
    pub log_density: u32,
    pub valid: u32,
    pub finite: u32,
    /// How many registers of each type there are, in the order of [`Type`].
    pub registers: [usize; 3],
    pub constants: Vec<u32>,
    pub parameters: Range<usize>,
    pub uniform_words: usize,
    pub tables: Tables,
    /// The nodes behind `parameters`, and behind each scope's record.
    staged_parameters: Vec<Id>,
    pub(super) records: Vec<Vec<Id>>,
}

/// An operation as it will run: two nodes may have become one.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub op: Op,
    pub args: [Id; 3],
    pub detail: u32,
}

impl Form {
    pub fn arguments(&self) -> &[Id] {
        &self.args[..self.op.arguments().len()]
    }
}

impl Plan {
    pub fn new(program: &Program, precision: Precision) -> Self {
        let graph = &program.graph;
        let live = program.live();
        let results: Vec<Id> = program.columns.iter().map(|column| column.value).collect();
        let results = [results, vec![program.log_density, program.valid, program.finite]].concat();
        let uses = back_end_uses(graph, &live, &results);
        let layout = Layout::new(graph, &uses, precision);
        let forms = fuse(graph, &live, &uses);

        let mut allocator = Allocator::new(graph, &live, &forms, &layout, &results);
        let leaves = |wanted: Kind| graph.ids().find(|&id| live[id.index()] && graph[id].kind == wanted);
        let prior_weight = leaves(Kind::PriorWeight).map(|id| allocator.define(id));
        let mut inputs = vec![None; program.columns.len()];
        for id in graph.ids().filter(|id| live[id.index()]) {
            if let Kind::Column(index) = graph[id].kind {
                inputs[index] = Some(allocator.define(id));
            }
        }
        let (root, outputs) = allocator.row(&results);

        let (mut planes, mut carried_planes, mut slots) = (0, 0, Vec::new());
        for ((column, input), &output) in program.columns.iter().zip(inputs).zip(&outputs) {
            slots.push(Slot { ty: column.ty, plane: planes, input, output });
            planes += words(column.ty, precision);
            carried_planes = if input.is_some() { planes } else { carried_planes };
        }
        let [.., log_density, valid, finite] = outputs[..] else { unreachable!("these were added to the results") };
        let registers = allocator.counts();
        let constants = layout.constants.iter().flat_map(|&id| {
            encode(graph[id].ty, precision, graph.constant(id).expect("constants are folded as they are made"))
        });
        Self {
            precision,
            root,
            slots,
            planes,
            carried_planes,
            prior_weight,
            log_density,
            valid,
            finite,
            registers,
            constants: constants.collect(),
            parameters: layout.parameter_words,
            uniform_words: layout.words,
            tables: graph.tables.clone(),
            staged_parameters: layout.parameters,
            records: layout.records,
        }
    }

    /// A function from a parameter vector to its words in [`Plan::parameters`].
    pub fn stager<'a>(&'a self, program: &'a Program, timeline: &'a Timeline) -> impl FnMut(&[f64]) -> Vec<u32> + 'a {
        let mut evaluator = Evaluator::new(&program.graph, timeline, program.live(), self.precision);
        let nodes = evaluator.stage(ROW, Varies::Parameters);
        move |parameters| {
            evaluator.set_parameters(&nodes, parameters);
            let staged = self.staged_parameters.iter();
            staged.flat_map(|&id| encode(program.graph[id].ty, self.precision, evaluator.value(id))).collect()
        }
    }

    /// The uniforms as a row finds them: the constants, and room for the rest.
    pub fn blank_uniforms(&self) -> Vec<u32> {
        let mut uniforms = self.constants.clone();
        // One more, so that any uniform can be read as two words.
        uniforms.resize(self.uniform_words + 1, 0);
        uniforms
    }

    /// About how much memory a particle takes: two copies of its planes and its cumulative weight, and its log-weight.
    pub fn particle_bytes(&self) -> usize {
        4 * (2 * (self.planes + 1) + self.precision.words())
    }

    /// The entries of [`Plan::tables`], each as wide as a real.
    pub fn table_words(&self) -> Vec<u32> {
        let entries = self.tables.parts.iter().flat_map(|(ty, values)| values.iter().map(|&value| (*ty, value)));
        entries
            .flat_map(|(ty, value)| encode(ty, self.precision, value).chain([0]).take(self.precision.words()))
            .collect()
    }
}

impl Block {
    /// The instructions that particles run in this block itself.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.steps.iter().flat_map(|step| match step {
            Step::Run(instructions) => &instructions[..],
            Step::Loop(..) => &[],
        })
    }

    /// This block and those in it, in the order of their scopes.
    pub fn all(&self) -> Vec<&Self> {
        let inner = self.steps.iter().flat_map(|step| match step {
            Step::Run(_) => Vec::new(),
            Step::Loop(_, body) => body.all(),
        });
        std::iter::once(self).chain(inner).collect()
    }
}

pub fn words(ty: Type, precision: Precision) -> usize {
    if ty == Type::Real { precision.words() } else { 1 }
}

pub fn encode(ty: Type, precision: Precision, value: f64) -> impl Iterator<Item = u32> {
    let real = precision.encode(value).take(if ty == Type::Real { 2 } else { 0 });
    real.chain((ty != Type::Real).then_some(value as i32 as u32))
}

pub fn decode(ty: Type, precision: Precision, words: &[u32]) -> f64 {
    if ty == Type::Real { precision.decode(words) } else { (words[0] as i32).into() }
}

/// How often a back end reads each node.
fn back_end_uses(graph: &Graph, live: &[bool], results: &[Id]) -> Vec<u32> {
    let mut uses = vec![0; graph.nodes.len()];
    let computed = graph.ids().filter(|&id| live[id.index()] && !graph[id].varies.on_host());
    let arguments = computed.flat_map(|id| graph[id].arguments().iter().copied());
    let carried = graph.loops.iter().flat_map(|each| &each.carried).filter(|carried| live[carried.inside.index()]);
    let counts = graph.loops.iter().map(|each| each.count);
    for id in arguments.chain(carried.flat_map(|each| [each.initial, each.next])).chain(counts).chain(results.to_vec())
    {
        uses[id.index()] += 1;
    }
    uses
}

/// The form of each operation that particles run. Arithmetic with a single use joins its user, which halves the
/// interpreter's loads and stores.
fn fuse(graph: &Graph, live: &[bool], uses: &[u32]) -> Vec<Option<Form>> {
    let mut forms: Vec<Option<Form>> = vec![None; graph.nodes.len()];
    for id in graph.ids().filter(|&id| live[id.index()] && graph[id].varies == Varies::Particle) {
        let Kind::Apply { op, args, detail } = graph[id].kind else { continue };
        let joined = [(0, 1), (1, 0)].into_iter().find_map(|(side, other)| {
            let inner = args[side];
            let alone = op.arguments().len() == 2 && uses[inner.index()] == 1 && graph[inner].scope == graph[id].scope;
            let form = forms[inner.index()].filter(|_| alone)?;
            let op = match (form.op, op, side) {
                (Op::Mul, Op::Add, _) => Op::MulAdd,
                (Op::Mul, Op::Sub, 0) => Op::MulSub,
                (Op::Mul, Op::Sub, _) => Op::SubProduct,
                (Op::Mul, Op::Mul, _) => Op::MulMul,
                (Op::Sub, Op::Mul, _) => Op::SubMul,
                (Op::Add, Op::Add, _) => Op::AddAdd,
                (Op::Sub, Op::Add, _) => Op::SubAdd,
                (Op::Sub, Op::Sub, 0) => Op::SubSub,
                _ => return None,
            };
            Some((inner, Form { op, args: [form.args[0], form.args[1], args[other]], detail }))
        });
        forms[id.index()] = Some(joined.map_or(Form { op, args, detail }, |(_, form)| form));
        if let Some((inner, _)) = joined {
            forms[inner.index()] = None;
        }
    }
    forms
}

/// The place of each uniform.
pub(super) struct Layout {
    pub places: Vec<u32>,
    /// For each scope, a block with its uniforms filled in and no steps yet.
    pub blocks: Vec<Block>,
    constants: Vec<Id>,
    parameters: Vec<Id>,
    parameter_words: Range<usize>,
    records: Vec<Vec<Id>>,
    words: usize,
}

impl Layout {
    fn new(graph: &Graph, uses: &[u32], precision: Precision) -> Self {
        let (mut places, mut end) = (vec![0; graph.nodes.len()], 0);
        let mut place = |scope: Scope, stage: Varies| {
            let start = end;
            let mut nodes = Vec::new();
            for step in &graph.blocks[scope] {
                if let &GraphStep::Node(id) = step
                    && uses[id.index()] > 0
                    && graph[id].varies == stage
                {
                    places[id.index()] = end as u32;
                    end += words(graph[id].ty, precision);
                    nodes.push(id);
                }
            }
            (nodes, start..end)
        };
        let (constants, _) = place(ROW, Varies::Never);
        let (parameters, parameter_words) = place(ROW, Varies::Parameters);
        let scopes: Vec<_> =
            (0..graph.blocks.len()).map(|scope| (place(scope, Varies::Time), place(scope, Varies::Filter))).collect();

        let derivation = |&id: &Id| {
            let Kind::Apply { op, args, detail } = graph[id].kind else { unreachable!("no leaf varies with both") };
            Instruction {
                op,
                target: places[id.index()],
                args: args.map(|arg| Operand::Uniform(places[arg.index()])),
                detail,
                only_where: None,
            }
        };
        let (records, blocks) = scopes
            .into_iter()
            .map(|((recorded, record), (nodes, derived))| {
                (
                    recorded,
                    Block { record, derived, derivations: nodes.iter().map(derivation).collect(), steps: Vec::new() },
                )
            })
            .unzip();
        Self { places, blocks, constants, parameters, parameter_words, records, words: end }
    }
}
