//! A plan as data for `shaders/interpret.wgsl`, and the stretches of it that a row runs.

use super::library::{format_single_draw, is_shared_draw, list, takes_draw};
use super::row::operations;
use crate::ir::plan::{Block, Instruction, Operand, Step, words};
use crate::ir::{Op, Plan, Type};
use std::ops::Range;

/// Where an operand is.
#[derive(Clone, Copy)]
enum Space {
    File,
    Tables,
    Member,
    Tape,
    Plane,
    PriorWeight,
}

impl Space {
    fn at(self, index: usize) -> u32 {
        (self as u32) << 29 | index as u32
    }
}

/// How many loop turns (see `Limits::turns`) one particle takes at most, in practice, to run an operation.
pub fn turns(op: Op) -> u64 {
    if op.is_sampler() { 24 } else { 0 }
}

/// Instructions that one dispatch runs `turns` times.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub code: Range<usize>,
    pub substep: u32,
    pub turns: u32,
    /// Where the first turn's record starts in the row's tape, and how long a record is.
    pub tape_at: usize,
    pub record: usize,
}

/// A block's instructions: those before its first loop, and then each loop with those after it.
struct Part {
    head: Range<usize>,
    loops: Vec<(usize, Part, Range<usize>)>,
    record: Range<usize>,
}

pub struct Bytecode {
    /// Constants, the place in the file of each result, and instructions. They follow the tables in their buffer.
    pub words: Vec<u32>,
    /// The words of the register file for each particle.
    pub file_words: usize,
    constants_at: usize,
    results_at: usize,
    code_at: usize,
    /// The cost, in turns, of the instructions up to each.
    turns_before: Vec<u64>,
    root: Option<Part>,
}

impl Bytecode {
    /// `start` is where the words will lie in their buffer.
    pub fn new(plan: &Plan, start: usize) -> Self {
        let registers: usize = [Type::Real, Type::Int, Type::Bool]
            .into_iter()
            .zip(plan.registers)
            .map(|(ty, count)| count * words(ty, plan.precision))
            .sum();
        let columns = plan.slots.iter().map(|slot| (slot.ty, slot.output));
        let results =
            columns.chain([(Type::Real, plan.log_density), (Type::Bool, plan.valid), (Type::Bool, plan.finite)]);
        let results = results.flat_map(|(ty, register)| {
            (0..words(ty, plan.precision)).map(move |word| (home(plan, ty, register) + word) as u32)
        });
        let words: Vec<u32> = plan.constants.iter().copied().chain(results).collect();
        let (results_at, code_at) = (start + plan.constants.len(), start + words.len());
        // One more word, since every operand is read as wide as a real.
        let file_words = plan.uniform_words - plan.parameters.end + registers + 1;
        let mut code =
            Self { words, file_words, constants_at: start, results_at, code_at, turns_before: vec![0], root: None };
        for slot in &plan.slots {
            slot.input.iter().for_each(|&input| {
                code.push(plan, Op::copy(slot.ty), home(plan, slot.ty, input), [Space::Plane.at(slot.plane); 3], 0)
            });
        }
        plan.prior_weight.iter().for_each(|&input| {
            code.push(plan, Op::CopyReal, home(plan, Type::Real, input), [Space::PriorWeight.at(0); 3], 0)
        });
        code.root = Some(code.part(plan, &plan.root, 0));
        code
    }

    fn count(&self) -> usize {
        self.turns_before.len() - 1
    }

    fn push(&mut self, plan: &Plan, op: Op, target: usize, [a, b, c]: [u32; 3], detail: u32) {
        self.words.extend([
            (op as u32) << 1 | (words(op.result(), plan.precision) - 1) as u32,
            target as u32,
            a,
            b,
            c,
            detail,
        ]);
        self.turns_before.push(self.turns_before[self.count()] + 1 + turns(op));
    }

    fn translate(&mut self, plan: &Plan, instruction: &Instruction, target: usize) {
        let mut operands = [Space::File.at(0); 3];
        for ((operand, &ty), given) in operands.iter_mut().zip(instruction.op.arguments()).zip(instruction.args) {
            *operand = match given {
                Operand::Lane(register) => Space::File.at(home(plan, ty, register)),
                Operand::Uniform(place) => match place as usize {
                    place if place < plan.parameters.start => Space::Tables.at(self.constants_at + place),
                    place if place < plan.parameters.end => Space::Member.at(2 + place - plan.parameters.start),
                    place => Space::File.at(place - plan.parameters.end),
                },
            };
        }
        self.push(plan, instruction.op, target, operands, instruction.detail);
    }

    fn part(&mut self, plan: &Plan, block: &Block, first: usize) -> Part {
        for (offset, place) in block.record.clone().enumerate() {
            self.push(plan, Op::CopyInt, place - plan.parameters.end, [Space::Tape.at(offset), 0, 0], 0);
        }
        block
            .derivations
            .iter()
            .for_each(|each| self.translate(plan, each, each.target as usize - plan.parameters.end));
        let mut part = Part { head: first..self.count(), loops: Vec::new(), record: block.record.clone() };
        for step in &block.steps {
            match step {
                Step::Run(instructions) => {
                    instructions
                        .iter()
                        .for_each(|each| self.translate(plan, each, home(plan, each.op.result(), each.target)));
                    part.loops.last_mut().map_or(&mut part.head, |(.., after)| after).end = self.count();
                }
                Step::Loop(count, body) => {
                    let body = self.part(plan, body, self.count());
                    part.loops.push((*count as usize, body, self.count()..self.count()));
                }
            }
        }
        part
    }

    /// The constants that the shaders need.
    pub fn header(&self) -> String {
        let Self { file_words, results_at, code_at, .. } = self;
        format!("const FILE_WORDS = {file_words}u;\nconst RESULTS = {results_at}u;\nconst CODE = {code_at}u;\n\n")
    }

    /// What a row with this tape runs, in stretches of at most `most` turns.
    pub fn stretches(&self, plan: &Plan, tape: &[u32], most: u64) -> Vec<Stretch> {
        let mut uniforms = plan.constants.clone();
        uniforms.resize(plan.uniform_words, 0);
        let mut walk = Walk { code: self, tape, most, uniforms, tape_at: 0, substep: 0, stretches: Vec::new() };
        self.root.iter().for_each(|root| walk.part(root));
        walk.stretches
    }
}

/// The operations that the interpreter needs for a plan.
pub fn interpreted_operations(plan: &Plan) -> impl Iterator<Item = Op> {
    let mut all = operations(plan);
    all.extend([Op::CopyInt, Op::CopyReal]);
    all.into_iter()
}

/// The interpreter's `execute`.
pub fn execute(plan: &Plan) -> String {
    let case = |op: Op| {
        let operand = |(index, ty): (usize, &Type)| match ty {
            Type::Real => format!("unpack(operands[{index}])"),
            Type::Int => format!("operands[{index}].x"),
            Type::Bool => format!("operands[{index}].x != 0u"),
        };
        let value = match is_shared_draw(op) {
            true => format_single_draw(op, "draw"),
            false => list(
                &format!("op_{op:?}"),
                op.arguments().iter().enumerate().map(operand).chain(takes_draw(op).then(|| "draw".to_owned())),
            ),
        };
        let words =
            if op.result() == Type::Real { format!("pack({value})") } else { format!("vec2(u32({value}), 0u)") };
        format!("        case {}u: {{ return {words}; }}\n", op as u32)
    };
    let cases: String = interpreted_operations(plan).map(case).collect();
    format!(
        "fn execute(op: u32, operands: array<vec2<u32>, 3>, draw: Draw) -> vec2<u32> {{\n    switch op {{\n{cases}        default: {{ return vec2(0u); }}\n    }}\n}}\n\n"
    )
}

/// A register's first word in the file, where registers follow the uniforms that change with time.
fn home(plan: &Plan, ty: Type, register: u32) -> usize {
    let [reals, ints, _] = plan.registers;
    let before = [0, reals * plan.precision.words(), reals * plan.precision.words() + ints][ty as usize];
    plan.uniform_words - plan.parameters.end + before + register as usize * words(ty, plan.precision)
}

struct Walk<'a> {
    code: &'a Bytecode,
    tape: &'a [u32],
    most: u64,
    uniforms: Vec<u32>,
    tape_at: usize,
    substep: u32,
    stretches: Vec<Stretch>,
}

impl Walk<'_> {
    fn part(&mut self, part: &Part) {
        self.uniforms[part.record.clone()].copy_from_slice(&self.tape[self.tape_at..][..part.record.len()]);
        self.run(part.head.clone(), part.record.len());
        self.tape_at += part.record.len();
        for (count, body, after) in &part.loops {
            for _ in 0..self.uniforms[*count] {
                self.substep += 1;
                self.part(body);
            }
            self.run(after.clone(), 0);
        }
    }

    fn run(&mut self, mut code: Range<usize>, record: usize) {
        let before = &self.code.turns_before;
        // The next turn of a loop with no loop inside it joins the stretch of the last.
        if let Some(last) = self.stretches.last_mut()
            && last.code == code
            && (last.substep + last.turns, last.tape_at + last.turns as usize * record) == (self.substep, self.tape_at)
            && (before[code.end] - before[code.start] + 1) * u64::from(last.turns + 1) <= self.most
        {
            return last.turns += 1;
        }
        while !code.is_empty() {
            let end = (before.partition_point(|&turns| turns <= before[code.start] + self.most) - 1)
                .clamp(code.start + 1, code.end);
            self.stretches.push(Stretch {
                code: code.start..end,
                substep: self.substep,
                turns: 1,
                tape_at: self.tape_at,
                record,
            });
            code.start = end;
        }
    }
}
