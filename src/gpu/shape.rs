//! Chooses the kernel variant for a bank. Every variant gives the same bits.

use super::bytecode::turns;
use super::device::{Limits, Shape};
use super::kernels::Width;
use crate::bank::{Setup, TILE};
use crate::ir::plan::{Block, Plan};

/// Shader compilers take seconds for a model whose instructions cost more than this in all.
const MAX_COMPILED_COST: u64 = 16_000;
/// Four particles with more words than this each leave no room for the engine in a thread's 256 registers.
const MAX_REGISTER_WORDS: usize = 40;
/// The loop iterations that a thread spends on a row outside the model: searches and reductions.
pub const ENGINE_TURNS: u64 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    pub shape: Shape,
    pub width: Width,
}

/// The loop iterations that an entry into each scope takes a thread, in a compiled kernel.
pub fn scope_turns(setup: &Setup) -> Vec<u64> {
    let of = |block: &&Block| 1 + block.instructions().map(|each| 4 * turns(each.op)).sum::<u64>();
    setup.staged.plan.root.all().iter().map(of).collect()
}

/// A measure of the length of a model's compiled code.
fn estimate_code_size(plan: &Plan) -> u64 {
    let instructions = plan.root.all().into_iter().flat_map(|block| block.instructions().chain(&block.derivations));
    // A sampler is written out once for a thread's four particles, and any other operation four times.
    instructions.map(|each| u64::from(each.op.cost().max(1)) / if each.op.is_sampler() { 2 } else { 1 }).sum()
}

fn can_compile(setup: &Setup, limits: &Limits) -> bool {
    let staged = &setup.staged;
    let turns = scope_turns(setup);
    let longest_row = (0..staged.rows()).map(|row| staged.tape.total(row, &turns)).max().unwrap_or(0);
    estimate_code_size(&staged.plan) <= MAX_COMPILED_COST && longest_row + ENGINE_TURNS <= limits.turns
}

/// One particle a thread repeats the work that four would share, so it is only for models that would spill registers.
fn choose_width(plan: &Plan) -> Width {
    let [real_count, int_count, _] = plan.registers;
    let register_words = real_count * plan.precision.words() + int_count;
    if register_words > MAX_REGISTER_WORDS { Width::One } else { Width::Four }
}

fn fits_workgroup(setup: &Setup, limits: &Limits, width: Width) -> bool {
    let plan = &setup.staged.plan;
    let thread_count = setup.tiles() * width.threads_per_tile();
    let filter_bytes = (plan.planes + plan.precision.words() + 1) * setup.tiles() * TILE * 4;
    let workgroup_bytes = (plan.planes.max(1) + 1) * setup.tiles() * TILE * 4 + thread_count * 34 + 256;
    thread_count <= limits.workgroup_threads
        && workgroup_bytes <= limits.workgroup_bytes
        && filter_bytes <= limits.binding_bytes
}

pub fn choose_variant(setup: &Setup, limits: &Limits) -> Variant {
    if limits.shape == Some(Shape::Interpreted) || !can_compile(setup, limits) {
        return Variant { shape: Shape::Interpreted, width: Width::Four };
    }
    let width = limits.width.unwrap_or_else(|| choose_width(&setup.staged.plan));
    let is_small = limits.shape != Some(Shape::Large) && fits_workgroup(setup, limits, width);
    Variant { shape: if is_small { Shape::Small } else { Shape::Large }, width }
}
