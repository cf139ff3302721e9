//! Runs an f64 plan on a few particles whose columns the caller sets and reads, with no bank around it.

use super::interpreter::{Registers, Run};
use super::lanes::{Doubles, Lanes, MaskLanes};
use super::{Cpu, with_simd};
use crate::error::{Error, Result};
use crate::ir::evaluate::Drawer;
use crate::ir::{Staged, Type};
use fearless_simd::Simd;

/// The plan must have no parameters.
pub struct LaneStepper<'a, const N: usize> {
    staged: &'a Staged,
    cpu: Cpu,
    registers: Registers,
    tables: Vec<u32>,
}

impl<'a, const N: usize> LaneStepper<'a, N> {
    pub fn new(staged: &'a Staged, cpu: Cpu) -> Self {
        Self { staged, cpu, registers: Registers::new(&staged.plan), tables: staged.plan.table_words() }
    }

    /// For the next row alone.
    #[inline(always)]
    pub fn set(&mut self, column: usize, values: &[f64; N]) {
        let slot = self.staged.plan.slots[column];
        match (slot.input.map(|register| register as usize), slot.ty) {
            (None, _) => {}
            (Some(register), Type::Real) => {
                self.registers.reals[2 * register].0[..2 * N].copy_from_slice(bytemuck::cast_slice(values))
            }
            (Some(register), _) => {
                self.registers.ints[register].0[..N].copy_from_slice(&values.map(|value| value as i32 as u32))
            }
        }
    }

    #[inline(always)]
    fn real(&self, register: u32) -> [f64; N] {
        let values: &[f64] = bytemuck::cast_slice(&self.registers.reals[2 * register as usize].0);
        std::array::from_fn(|lane| values[lane])
    }

    #[inline(always)]
    pub fn get(&self, column: usize) -> [f64; N] {
        let slot = self.staged.plan.slots[column];
        match slot.ty {
            Type::Real => self.real(slot.output),
            _ => std::array::from_fn(|lane| f64::from(self.registers.ints[slot.output as usize].0[lane] as i32)),
        }
    }

    #[inline(always)]
    pub fn log_density(&self) -> [f64; N] {
        self.real(self.staged.plan.log_density)
    }

    /// Gives a bit for each particle whose checks all held.
    #[inline(never)]
    pub fn run(&mut self, row: usize) -> u64 {
        let ran: Result<u64> = with_simd!(self.cpu.level, |simd, _| Ok(self.run_with(simd, row)));
        ran.unwrap_or(0)
    }

    fn run_with<S: Simd>(&mut self, simd: S, row: usize) -> u64 {
        let (Self { staged, registers, tables, .. }, drawer) = (self, Drawer::default());
        Run { simd, registers, tables, feed: staged.tape.row(row), lanes: N, drawer }
            .block::<Doubles<S>>(&staged.plan.root);
        simd.vectorize(
            #[inline(always)]
            || {
                let (mut view, mut bits) = (registers.view::<S, Doubles<S>>(simd, tables, N, drawer), 0);
                for at in (0..N).step_by(Doubles::<S>::COUNT) {
                    view.at = at;
                    bits |= view.get_mask(staged.plan.valid).bits() << at;
                }
                bits
            },
        )
    }
}
