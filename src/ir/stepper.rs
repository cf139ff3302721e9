//! Runs a plan on one particle. All its values lie in one array of words, and each instruction knows their places.

use super::Staged;
use super::evaluate::Drawer;
use super::graph::Tables;
use super::op::{Machine, Operands, Type};
use super::plan::{Block, Instruction, Operand, Plan, Step, words};
use crate::math::random::Draw;
use crate::math::scalar::Bits;
use crate::math::{Float, Precision, Scalar};
use std::marker::PhantomData;

/// Carries out instructions whose operands and targets are all places in `words`.
pub fn execute(plan: &Plan, instructions: &[Instruction], words: &mut [u32], drawer: &Drawer) {
    fn run<F: Float>(instructions: &[Instruction], words: &mut [u32], tables: &Tables, drawer: &Drawer) {
        for instruction in instructions {
            instruction.op.apply(&mut Places { words, instruction, tables, drawer, precision: PhantomData::<F> });
        }
    }
    match plan.precision {
        _ if instructions.is_empty() => {}
        Precision::F32 => run::<f32>(instructions, words, &plan.tables, drawer),
        Precision::F64 => run::<f64>(instructions, words, &plan.tables, drawer),
    }
}

/// Takes one particle at a time through rows, to the bits that a bank gives it.
pub struct Stepper<'a> {
    pub staged: &'a Staged,
    root: Block,
    /// The uniforms, and then the registers of each type.
    words: Vec<u32>,
    /// Those of the columns, then of the log-density and of the checks.
    ports: Vec<Port>,
    stage: Stager<'a>,
    parameters: Option<Vec<f64>>,
}

/// Where a value goes in, and where it comes out.
#[derive(Clone, Copy)]
struct Port {
    input: Option<u32>,
    output: u32,
    /// None for an int or a truth value.
    real: Option<Precision>,
}

type Stager<'a> = Box<dyn FnMut(&[f64]) -> Vec<u32> + Send + 'a>;

/// For each type, where its registers start and how wide they are.
#[derive(Clone, Copy)]
struct Files([(usize, usize); 3]);

impl Files {
    fn place(self, ty: Type, register: u32) -> usize {
        let (start, width) = self.0[ty as usize];
        start + width * register as usize
    }

    fn resolve(self, block: &mut Block) {
        for step in &mut block.steps {
            let instructions = match step {
                Step::Loop(_, body) => {
                    self.resolve(body);
                    continue;
                }
                Step::Run(instructions) => instructions,
            };
            for Instruction { op, target, args, .. } in instructions {
                *target = self.place(op.result(), *target) as u32;
                for (arg, &ty) in args.iter_mut().zip(op.arguments()) {
                    if let Operand::Lane(register) = *arg {
                        *arg = Operand::Uniform(self.place(ty, register) as u32);
                    }
                }
            }
        }
    }
}

impl<'a> Stepper<'a> {
    pub fn new(staged: &'a Staged) -> Self {
        let (plan, mut all) = (&staged.plan, staged.plan.blank_uniforms());
        let files = Files([Type::Real, Type::Int, Type::Bool].map(|ty| {
            let (start, width) = (all.len(), words(ty, plan.precision));
            all.resize(start + width * plan.registers[ty as usize], 0);
            (start, width)
        }));
        let mut root = plan.root.clone();
        files.resolve(&mut root);
        let stage = Box::new(plan.stager(&staged.program, &staged.timeline));
        let slots = plan.slots.iter().map(|slot| (slot.ty, slot.input, slot.output));
        let port = |(ty, input, output): (Type, Option<u32>, u32)| Port {
            input: input.map(|register| files.place(ty, register) as u32),
            output: files.place(ty, output) as u32,
            real: (ty == Type::Real).then_some(plan.precision),
        };
        let ports =
            slots.chain([(Type::Real, None, plan.log_density), (Type::Bool, None, plan.valid)]).map(port).collect();
        Self { staged, root, words: all, ports, stage, parameters: None }
    }

    pub fn set_parameters(&mut self, parameters: &[f64]) {
        if self.parameters.as_deref() != Some(parameters) {
            self.words[self.staged.plan.parameters.clone()].copy_from_slice(&(self.stage)(parameters));
            parameters.clone_into(self.parameters.get_or_insert_default());
        }
    }

    /// Sets the columns from `first` on, for the next row alone.
    #[inline(always)]
    pub fn set(&mut self, first: usize, values: &[f64]) {
        for (port, &value) in self.ports[first..].iter().zip(values) {
            match (port.input.map(|place| place as usize), port.real) {
                (None, _) => {}
                (Some(place), Some(Precision::F64)) => self.words[place..place + 2].copy_from_slice(&value.to_words()),
                (Some(place), Some(Precision::F32)) => self.words[place] = (value as f32).to_bits(),
                (Some(place), None) => self.words[place] = value as i32 as u32,
            }
        }
    }

    /// A column at the end of the last row.
    #[inline(always)]
    pub fn get(&self, column: usize) -> f64 {
        let (place, real) = (self.ports[column].output as usize, self.ports[column].real);
        match real {
            Some(Precision::F64) => f64::read(&self.words[place..place + 2]),
            Some(Precision::F32) => f32::from_bits(self.words[place]).into(),
            None => (self.words[place] as i32).into(),
        }
    }

    #[inline(always)]
    pub fn log_density(&self) -> f64 {
        self.get(self.ports.len() - 2)
    }

    /// Runs a row for the particle and the key in `drawer`, and says whether all its checks held.
    #[inline]
    pub fn run(&mut self, row: usize, drawer: Drawer) -> bool {
        let (plan, tape) = (&self.staged.plan, &self.staged.tape);
        let mut drawer = Drawer { row: (tape.first_row + row) as u32, substep: 0, ..drawer };
        run_block(plan, &self.root, &mut self.words, &mut tape.row(row), &mut drawer);
        self.get(self.ports.len() - 1) != 0.0
    }
}

fn run_block(plan: &Plan, block: &Block, words: &mut [u32], tape: &mut &[u32], drawer: &mut Drawer) {
    if !block.record.is_empty() {
        words[block.record.clone()]
            .copy_from_slice(tape.split_off(..block.record.len()).expect("the tape has every record"));
    }
    execute(plan, &block.derivations, words, drawer);
    for step in &block.steps {
        match step {
            Step::Run(instructions) => execute(plan, instructions, words, drawer),
            Step::Loop(count, body) => {
                for _ in 0..words[*count as usize] {
                    drawer.substep += 1;
                    run_block(plan, body, words, tape, drawer);
                }
            }
        }
    }
}

/// The places of one instruction.
struct Places<'a, F> {
    words: &'a mut [u32],
    instruction: &'a Instruction,
    tables: &'a Tables,
    drawer: &'a Drawer,
    precision: PhantomData<F>,
}

impl<F> Places<'_, F> {
    #[inline(always)]
    fn place(&self, index: usize) -> usize {
        let (Operand::Uniform(place) | Operand::Lane(place)) = self.instruction.args[index];
        place as usize
    }
}

impl<F: Float> Operands for Places<'_, F> {
    type Real = Scalar<F>;

    #[inline(always)]
    fn real(&self, index: usize) -> Scalar<F> {
        let place = self.place(index);
        Scalar(F::read(&self.words[place..place + F::PRECISION.words()]))
    }

    #[inline(always)]
    fn int(&self, index: usize) -> Bits {
        Bits(self.words[self.place(index)])
    }

    #[inline(always)]
    fn mask(&self, index: usize) -> bool {
        self.int(index).0 != 0
    }

    fn draw(&self) -> Draw<Bits> {
        self.drawer.at(self.instruction.detail)
    }

    #[inline(always)]
    fn put_real(&mut self, Scalar(value): Scalar<F>) {
        let (place, words) = (self.instruction.target as usize, F::PRECISION.words());
        self.words[place..place + words].copy_from_slice(&value.to_words()[..words]);
    }

    #[inline(always)]
    fn put_int(&mut self, Bits(value): Bits) {
        self.words[self.instruction.target as usize] = value;
    }

    #[inline(always)]
    fn put_mask(&mut self, value: bool) {
        self.put_int(Bits(value.into()));
    }
}

impl<F: Float> Machine for Places<'_, F> {
    type Real = Scalar<F>;
    type Operands = Self;

    #[inline(always)]
    fn light(&mut self, _: usize, work: impl Fn(&mut Self)) {
        work(self);
    }

    fn shared_draw(&mut self, shape: impl Fn([Bits; 4]) -> [Scalar<F>; 4]) {
        self.put_real(self.drawer.shared(self.instruction.detail, shape));
    }

    fn look_up(&mut self, ty: Type) {
        match self.tables.get(self.instruction.detail, self.int(0).0 as usize) {
            entry if ty == Type::Real => self.put_real(Scalar::of(F::PRECISION.round(entry))),
            entry => self.put_int(Bits(entry as i32 as u32)),
        }
    }
}
