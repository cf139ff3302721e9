//! A plan as the WGSL function `run_row`. A register has one value for each of a thread's particles.

use super::kernels::Width;
use super::library::{format_single_draw, is_shared_draw, list, parameters, takes_draw, type_name};
use super::writer::literal;
use crate::ir::plan::{Block, Instruction, Operand, Step, decode, words};
use crate::ir::{Op, Plan, Type};
use crate::math::Precision;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

/// A branch around instructions that cost less than this would save nothing.
const MIN_GUARDED_COST: u32 = 10;

/// Every operation that a plan uses.
pub fn operations(plan: &Plan) -> BTreeSet<Op> {
    plan.root
        .all()
        .iter()
        .flat_map(|block| block.instructions().chain(&block.derivations))
        .map(|each| each.op)
        .collect()
}

/// `four_Add` and the like, which apply an operation to a thread's particles. Samplers are long, so they loop.
fn for_four(op: Op) -> String {
    let call = |lane: &str| {
        let arguments = (0..op.arguments().len()).map(|index| format!("a{index}[{lane}]"));
        let draw = format!("Draw(draw.key, draw.row, draw.substep, draw.site, draw.particle + 64u * {lane})");
        list(&format!("op_{op:?}"), arguments.chain(takes_draw(op).then_some(draw)))
    };
    let result = format!("vec4<{}>", type_name(op.result()));
    let body = match op.is_sampler() {
        true => format!(
            "var all: {result};\n    for (var k = 0u; k < count_live_lanes(draw); k++) {{\n        \
             all = select(all, vec4({}), vec4(k) == vec4(0u, 1u, 2u, 3u));\n    }}\n    return all;",
            call("k")
        ),
        false => format!("return {};", list("vec4", ["0u", "1u", "2u", "3u"].map(call))),
    };
    format!(
        "fn {} -> {result} {{\n    {body}\n}}\n\n",
        list(&format!("four_{op:?}"), parameters(op, |ty| format!("vec4<{ty}>")))
    )
}

fn register(ty: Type, index: u32) -> String {
    format!("{}{index}", ["r", "i", "m"][ty as usize])
}

struct Writer<'a> {
    plan: &'a Plan,
    width: Width,
    /// The type of each uniform that is read.
    types: BTreeMap<usize, Type>,
    text: String,
}

pub fn run_row(plan: &Plan, width: Width) -> String {
    let mut types = BTreeMap::new();
    for block in plan.root.all() {
        let instructions = block.instructions().chain(&block.derivations);
        let arguments = instructions.flat_map(|each| each.args.into_iter().zip(each.op.arguments().iter().copied()));
        let counts = block.steps.iter().filter_map(|step| {
            if let Step::Loop(count, _) = step { Some((Operand::Uniform(*count), Type::Int)) } else { None }
        });
        types.extend(arguments.chain(counts).filter_map(|(operand, ty)| {
            if let Operand::Uniform(place) = operand { Some((place as usize, ty)) } else { None }
        }));
    }
    let wrappers = operations(plan).into_iter().filter(|&op| width == Width::Four && !is_shared_draw(op)).map(for_four);
    let mut writer = Writer { plan, width, types, text: wrappers.collect() };
    writer.function();
    writer.text
}

impl Writer<'_> {
    fn line(&mut self, depth: usize, text: impl std::fmt::Display) {
        let _ = writeln!(self.text, "{:1$}{text}", "", 4 * depth);
    }

    fn function(&mut self) {
        let plan = self.plan;
        self.line(
            0,
            "fn run_row(slot: u32, tape_at: ptr<function, u32>, first_draw: Draw, prior: vec4<Real>) -> Outcome {",
        );
        self.line(1, "var draw = first_draw;");
        self.declare_registers();
        self.read_inputs();
        // The threads past a filter's last particle only take part in the barriers.
        self.line(1, "if draw.particle < args.particles {");
        self.load(2, plan.parameters.clone(), "members", "slot * MEMBER_WORDS + 2u");
        self.block(&plan.root, 2);
        self.line(1, "}");
        self.write_outputs();
        let outcome = format!("vec4(r{}), vec4(m{}), vec4(m{})", plan.log_density, plan.valid, plan.finite);
        self.line(1, format_args!("return Outcome({outcome});\n}}\n"));
    }

    fn declare_registers(&mut self) {
        for (ty, count) in [Type::Real, Type::Int, Type::Bool].into_iter().zip(self.plan.registers) {
            let register_type = match self.width {
                Width::One => type_name(ty).to_owned(),
                Width::Four => format!("vec4<{}>", type_name(ty)),
            };
            for index in 0..count as u32 {
                self.line(1, format_args!("var {}: {register_type};", register(ty, index)));
            }
        }
    }

    fn read_inputs(&mut self) {
        let plan = self.plan;
        let component = if self.width == Width::One { ".x" } else { "" };
        for slot in &plan.slots {
            let Some(input) = slot.input else { continue };
            let first = format!("read_plane({}u)", slot.plane);
            let value = match (slot.ty, plan.precision) {
                (Type::Real, Precision::F32) => format!("reals_of({first}, vec4(0u))"),
                (Type::Real, Precision::F64) => format!("reals_of({first}, read_plane({}u))", slot.plane + 1),
                _ => first,
            };
            self.line(1, format_args!("{} = {value}{component};", register(slot.ty, input)));
        }
        self.line(1, "finish_reading();");
        if let Some(input) = plan.prior_weight {
            self.line(1, format_args!("r{input} = prior{component};"));
        }
    }

    fn write_outputs(&mut self) {
        let plan = self.plan;
        for slot in &plan.slots {
            let value = format!("vec4({})", register(slot.ty, slot.output));
            for word in 0..words(slot.ty, plan.precision) {
                let plane = if slot.ty == Type::Real { format!("words_of({value}, {word}u)") } else { value.clone() };
                self.line(1, format_args!("write_plane({}u, {plane});", slot.plane + word));
            }
        }
    }

    /// Names the uniforms at `places`, which lie in `buffer` from `start` on.
    fn load(&mut self, depth: usize, places: std::ops::Range<usize>, buffer: &str, start: &str) {
        for (place, ty) in self.types.range(places.clone()).map(|(&place, &ty)| (place, ty)).collect::<Vec<_>>() {
            let word = |more: usize| format!("{buffer}[{start} + {}u]", place - places.start + more);
            let value = match ty {
                Type::Real => format!("unpack(vec2({}, {}))", word(0), word(self.plan.precision.words() - 1)),
                Type::Int => word(0),
                Type::Bool => format!("{} != 0u", word(0)),
            };
            self.line(depth, format_args!("let u{place} = {value};"));
        }
    }

    fn uniform(&self, place: u32, ty: Type) -> String {
        let Some(words) = self.plan.constants.get(place as usize..).filter(|words| !words.is_empty()) else {
            return format!("u{place}");
        };
        match ty {
            Type::Real => literal(self.plan.precision, decode(ty, self.plan.precision, words)),
            Type::Int => format!("{}u", words[0]),
            Type::Bool => (words[0] != 0).to_string(),
        }
    }

    /// At [`Width::One`] its operands are scalars, as those of a derived uniform are.
    fn call(&self, instruction: &Instruction, width: Width) -> String {
        let (op, draw) = (instruction.op, format!("at_site(draw, {}u)", instruction.detail));
        if is_shared_draw(op) {
            return match width {
                Width::One => format_single_draw(op, &draw),
                Width::Four => format!("op_{op:?}(random_words({draw}))"),
            };
        }
        let arguments = instruction.args.iter().zip(op.arguments()).map(|(&operand, &ty)| match operand {
            Operand::Lane(index) => register(ty, index),
            Operand::Uniform(place) if width == Width::Four => format!("vec4({})", self.uniform(place, ty)),
            Operand::Uniform(place) => self.uniform(place, ty),
        });
        list(
            &format!("{}_{op:?}", if width == Width::Four { "four" } else { "op" }),
            arguments.chain(takes_draw(op).then_some(draw)),
        )
    }

    /// Writes instructions that share their `only_where`, in a branch if they cost enough.
    fn write_guarded(&mut self, instructions: &[Instruction], depth: usize) {
        let cost: u32 = instructions.iter().map(|instruction| instruction.op.cost()).sum();
        let guard = instructions[0].only_where.filter(|_| cost >= MIN_GUARDED_COST);
        if let Some((mask, value)) = guard {
            let mask = match mask {
                Operand::Lane(index) => register(Type::Bool, index),
                Operand::Uniform(offset) => self.uniform(offset, Type::Bool),
            };
            self.line(depth, format_args!("if any({}{mask}) {{", if value { "" } else { "!" }));
        }
        for instruction in instructions {
            let target = register(instruction.op.result(), instruction.target);
            let value = self.call(instruction, self.width);
            self.line(depth + usize::from(guard.is_some()), format_args!("{target} = {value};"));
        }
        if guard.is_some() {
            self.line(depth, "}");
        }
    }

    fn block(&mut self, block: &Block, depth: usize) {
        self.load(depth, block.record.clone(), "tape", "*tape_at");
        self.line(depth, format_args!("*tape_at += {}u;", block.record.len()));
        for instruction in &block.derivations {
            self.line(depth, format!("let u{} = {};", instruction.target, self.call(instruction, Width::One)));
        }
        for step in &block.steps {
            match step {
                Step::Run(instructions) => {
                    for group in instructions.chunk_by(|a, b| a.only_where == b.only_where) {
                        self.write_guarded(group, depth);
                    }
                }
                Step::Loop(count, body) => {
                    self.line(
                        depth,
                        format!("for (var turn = 0u; turn < {}; turn++) {{", self.uniform(*count, Type::Int)),
                    );
                    self.line(depth + 1, "draw.substep++;");
                    self.block(body, depth + 1);
                    self.line(depth, "}");
                }
            }
        }
    }
}
