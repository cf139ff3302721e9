//! Runs a plan on one tile, which stays in the first-level cache: one SIMD loop for each instruction.

use super::lanes::{Lanes, MaskLanes, WordLanes};
use crate::bank::TILE;
use crate::ir::evaluate::{DRAW_STRIDE, Drawer};
use crate::ir::op::{Machine, Operands};
use crate::ir::plan::{Block, Instruction, Operand, Step};
use crate::ir::{Op, Plan, Type};
use crate::math::Float;
use crate::math::random::Draw;
use fearless_simd::{Simd, SimdBase};
use std::marker::PhantomData;

/// A word for each particle of a tile. An f64 register is two of these.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Row(pub [u32; TILE]);

/// An entry for each vector of a tile, however narrow.
type MaskRow = [u16; TILE / 4];

static UNIFORM_MASKS: [MaskRow; 2] = [[0; TILE / 4], [u16::MAX; TILE / 4]];

pub struct Registers {
    pub reals: Vec<Row>,
    pub ints: Vec<Row>,
    masks: Vec<MaskRow>,
    pub uniforms: Vec<u32>,
}

impl Registers {
    pub fn new(plan: &Plan) -> Self {
        let [reals, ints, masks] = plan.registers;
        let rows = |count| vec![Row([0; TILE]); count];
        Self {
            reals: rows(reals * plan.precision.words()),
            ints: rows(ints),
            masks: vec![[0; TILE / 4]; masks],
            uniforms: plan.blank_uniforms(),
        }
    }

    #[inline(always)]
    pub fn view<'a, S: Simd, R: Lanes<S>>(
        &'a mut self,
        simd: S,
        tables: &'a [u32],
        lanes: usize,
        drawer: Drawer,
    ) -> Tile<'a, S, R> {
        let Self { reals, ints, masks, uniforms } = self;
        let (args, lanes) = ([Operand::Lane(0); 3], lanes.next_multiple_of(R::COUNT));
        Tile {
            simd,
            reals,
            ints,
            masks,
            uniforms,
            tables,
            lanes,
            drawer,
            args,
            target: 0,
            detail: 0,
            at: 0,
            real: PhantomData,
        }
    }
}

/// The registers, and the place in them of the instruction at hand.
pub struct Tile<'a, S, R> {
    simd: S,
    reals: &'a mut [Row],
    ints: &'a mut [Row],
    masks: &'a mut [MaskRow],
    uniforms: &'a [u32],
    tables: &'a [u32],
    pub lanes: usize,
    /// With the tile's first particle.
    drawer: Drawer,
    args: [Operand; 3],
    target: u32,
    detail: u32,
    /// The first of the lanes at hand.
    pub at: usize,
    real: PhantomData<R>,
}

impl<S: Simd, R: Lanes<S>> Tile<'_, S, R> {
    /// The lanes at hand. The mask only tells the compiler what is true already, so that it drops the bounds checks.
    #[inline(always)]
    fn offset(&self) -> usize {
        self.at & (TILE - R::COUNT)
    }

    #[inline(always)]
    fn real_place(&self, register: u32) -> (usize, usize) {
        let words = R::PRECISION.words();
        (register as usize * words + self.offset() * words / TILE, self.offset() * words % TILE)
    }

    #[inline(always)]
    pub fn get_real(&self, register: u32) -> R {
        let (row, offset) = self.real_place(register);
        R::load(self.simd, &self.reals[row].0[offset..])
    }

    #[inline(always)]
    pub fn set_real(&mut self, register: u32, value: R) {
        let (row, offset) = self.real_place(register);
        value.store(&mut self.reals[row].0[offset..]);
    }

    #[inline(always)]
    fn get_int(&self, register: u32) -> R::Word {
        WordLanes::load(self.simd, &self.ints[register as usize].0[self.offset()..])
    }

    #[inline(always)]
    fn set_int(&mut self, register: u32, value: R::Word) {
        let offset = self.offset();
        value.store(&mut self.ints[register as usize].0[offset..]);
    }

    #[inline(always)]
    pub fn get_mask(&self, register: u32) -> R::Mask {
        MaskLanes::load(self.simd, &self.masks[register as usize][self.offset() / S::u32s::LEN..])
    }

    #[inline(always)]
    fn sweep(&mut self, work: &impl Fn(&mut Self)) {
        self.at = 0;
        loop {
            work(self);
            self.at += R::COUNT;
            if self.at >= self.lanes {
                break;
            }
        }
    }

    /// The words of an int or an f32 register, which lie as they do in a plane.
    #[inline(always)]
    pub fn plain(&mut self, ty: Type, register: u32) -> Option<&mut [u32]> {
        match ty {
            Type::Real if R::PRECISION.words() == 2 => None,
            Type::Real => Some(&mut self.reals[register as usize].0[..self.lanes]),
            _ => Some(&mut self.ints[register as usize].0[..self.lanes]),
        }
    }

    /// Whether any lane of a mask has this value.
    #[inline(always)]
    fn has(&self, mask: Operand, value: bool) -> bool {
        let row = match mask {
            Operand::Uniform(place) => return (self.uniforms[place as usize] != 0) == value,
            Operand::Lane(register) => &self.masks[register as usize][..TILE / S::u32s::LEN],
        };
        let (flip, mut found) = (if value { 0 } else { u16::MAX }, 0);
        for (index, entry) in row.iter().enumerate() {
            found |= if (index as u16) < (self.lanes / S::u32s::LEN) as u16 { entry ^ flip } else { 0 };
        }
        found << (16 - S::u32s::LEN) != 0
    }

    /// Carries out what needs no loop over lanes: logic on a tile's bits.
    #[inline(always)]
    fn takes_shortcut(&mut self, op: Op) -> bool {
        match (op, self.args) {
            (Op::And, [a, b, _]) => self.join_masks(a, b, |a, b| a & b),
            (Op::Or, [a, b, _]) => self.join_masks(a, b, |a, b| a | b),
            (Op::Not, [a, ..]) => self.join_masks(a, a, |a, _| !a),
            (Op::CopyBool, [a, ..]) => self.join_masks(a, a, |a, _| a),
            _ => return false,
        }
        true
    }

    #[inline(always)]
    fn join_masks(&mut self, first: Operand, second: Operand, join: impl Fn(u16, u16) -> u16) {
        let row = |operand| match operand {
            Operand::Lane(register) => &self.masks[register as usize],
            Operand::Uniform(place) => &UNIFORM_MASKS[usize::from(self.uniforms[place as usize] != 0)],
        };
        let (first, second, mut joined, entries) = (row(first), row(second), [0; TILE / 4], TILE / S::u32s::LEN);
        for index in 0..entries {
            joined[index] = join(first[index], second[index]);
        }
        self.masks[self.target as usize][..entries].copy_from_slice(&joined[..entries]);
    }

    /// Runs `work` in a function of its own, which keeps the interpreter's loop small and its registers free.
    ///
    /// The fields move to a local there and back, since the compiler would reload them after every store to a register.
    #[inline(always)]
    fn outlined(&mut self, work: impl FnOnce(&mut Self)) {
        #[inline(never)]
        fn call<S: Simd>(simd: S, work: impl FnOnce()) {
            simd.vectorize(work);
        }
        let mut lent = self.take();
        call(
            self.simd,
            #[inline(always)]
            || {
                let mut local = lent.take();
                work(&mut local);
                lent = local;
            },
        );
        *self = lent;
    }

    #[inline(always)]
    fn take(&mut self) -> Self {
        use std::mem::take;
        Self { reals: take(&mut self.reals), ints: take(&mut self.ints), masks: take(&mut self.masks), ..*self }
    }
}

impl<S: Simd, R: Lanes<S>> Operands for Tile<'_, S, R> {
    type Real = R;

    #[inline(always)]
    fn real(&self, index: usize) -> R {
        match self.args[index] {
            Operand::Lane(register) => self.get_real(register),
            Operand::Uniform(place) => R::splat(self.simd, Float::read(&self.uniforms[place as usize..])),
        }
    }

    #[inline(always)]
    fn int(&self, index: usize) -> R::Word {
        match self.args[index] {
            Operand::Lane(register) => self.get_int(register),
            Operand::Uniform(place) => WordLanes::splat(self.simd, self.uniforms[place as usize]),
        }
    }

    #[inline(always)]
    fn mask(&self, index: usize) -> R::Mask {
        match self.args[index] {
            Operand::Lane(register) => self.get_mask(register),
            Operand::Uniform(place) => MaskLanes::splat(self.simd, self.uniforms[place as usize] != 0),
        }
    }

    #[inline(always)]
    fn draw(&self) -> Draw<R::Word> {
        let (Drawer { key: [a, b, c, d], row, substep, particle }, simd) = (self.drawer, self.simd);
        let word = <R::Word as WordLanes<S>>::splat;
        Draw {
            key: [word(simd, a), word(simd, b), word(simd, c), word(simd, d)],
            row: word(simd, row),
            substep: word(simd, substep),
            site: word(simd, self.detail),
            particle: WordLanes::counting(simd, particle + self.at as u32),
        }
    }

    #[inline(always)]
    fn put_real(&mut self, value: R) {
        self.set_real(self.target, value);
    }

    #[inline(always)]
    fn put_int(&mut self, value: R::Word) {
        self.set_int(self.target, value);
    }

    #[inline(always)]
    fn put_mask(&mut self, value: R::Mask) {
        let offset = self.offset() / S::u32s::LEN;
        value.store(&mut self.masks[self.target as usize][offset..]);
    }
}

impl<S: Simd, R: Lanes<S>> Machine for Tile<'_, S, R> {
    type Real = R;
    type Operands = Self;

    #[inline(always)]
    fn light(&mut self, arity: usize, work: impl Fn(&mut Self)) {
        use Operand::{Lane, Uniform};
        // In each arm the compiler knows where the operands are, and so keeps their tests out of the loop.
        match (arity, self.args) {
            (2, [Lane(_), Lane(_), _]) | (3, [Lane(_), Lane(_), Lane(_)]) => self.sweep(&work),
            (2, [Lane(_), Uniform(_), _]) | (3, [Lane(_), Uniform(_), Lane(_)]) => self.sweep(&work),
            (3, [Lane(_), Uniform(_), Uniform(_)]) => self.sweep(&work),
            (3, [Lane(_), Lane(_), Uniform(_)]) => self.sweep(&work),
            _ => self.sweep(&work),
        }
    }

    #[inline(always)]
    fn heavy(&mut self, _: usize, work: impl Fn(&mut Self)) {
        self.outlined(
            #[inline(always)]
            |tile| tile.sweep(&work),
        );
    }

    #[inline(always)]
    fn shared_draw(&mut self, shape: impl Fn([R::Word; 4]) -> [R; 4]) {
        self.outlined(
            #[inline(always)]
            |tile| {
                for first in (0..DRAW_STRIDE.min(tile.lanes)).step_by(R::COUNT) {
                    tile.at = first;
                    for value in shape(tile.draw().words()) {
                        tile.put_real(value);
                        tile.at += DRAW_STRIDE;
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn look_up(&mut self, ty: Type) {
        let words = R::PRECISION.words();
        let table = &self.tables[self.detail as usize * words..];
        self.heavy(
            1,
            #[inline(always)]
            |tile| {
                let (mut indices, mut planes) = ([0; 64], [[0; 64]; 2]);
                tile.int(0).store(&mut indices);
                for (word, plane) in planes.iter_mut().enumerate().take(words) {
                    for lane in 0..R::COUNT {
                        plane[lane] = table[indices[lane] as usize * words + word];
                    }
                }
                let (top, rest) = (WordLanes::load(tile.simd, &planes[0]), WordLanes::load(tile.simd, &planes[1]));
                if ty == Type::Real {
                    tile.put_real(<R as Lanes<S>>::from_planes(top, rest))
                } else {
                    tile.put_int(top)
                }
            },
        );
    }
}

/// One row for one tile.
pub struct Run<'a, S> {
    pub simd: S,
    pub registers: &'a mut Registers,
    pub tables: &'a [u32],
    /// What is left of the row's uniforms: for each block that it enters, its record and then what is derived from it.
    pub feed: &'a [u32],
    pub lanes: usize,
    pub drawer: Drawer,
}

impl<S: Simd> Run<'_, S> {
    pub fn block<R: Lanes<S>>(&mut self, block: &Block) {
        let (fed, rest) = self.feed.split_at(block.derived.end - block.record.start);
        if !fed.is_empty() {
            self.registers.uniforms[block.record.start..block.derived.end].copy_from_slice(fed);
        }
        self.feed = rest;
        for step in &block.steps {
            match step {
                Step::Run(instructions) => self.simd.vectorize(
                    #[inline(always)]
                    || self.instructions::<R>(instructions),
                ),
                Step::Loop(count, body) => {
                    for _ in 0..self.registers.uniforms[*count as usize] {
                        self.drawer.substep += 1;
                        self.block::<R>(body);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn instructions<R: Lanes<S>>(&mut self, instructions: &[Instruction]) {
        let mut tile = self.registers.view::<S, R>(self.simd, self.tables, self.lanes, self.drawer);
        // Instructions in a row with one condition ask for it once.
        let mut asked = (None, true);
        for instruction in instructions {
            if instruction.only_where != asked.0 {
                asked = (
                    instruction.only_where,
                    instruction.only_where.is_none_or(
                        #[inline(always)]
                        |(mask, value)| tile.has(mask, value),
                    ),
                );
            }
            if !asked.1 {
                continue;
            }
            (tile.args, tile.target, tile.detail) = (instruction.args, instruction.target, instruction.detail);
            if !tile.takes_shortcut(instruction.op) {
                instruction.op.apply(&mut tile);
            }
        }
    }
}
