//! WGSL to SPIR-V whose float arithmetic is marked `NoContraction`, which naga never writes.
//!
//! Vulkan may then neither fuse nor regroup it, so the kernels' fences can be left out.

use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use spirv::{Decoration, GlslStd450Op, Op};

const HEADER_WORDS: usize = 5;
/// The first word of an instruction has its length above its opcode.
const LENGTH_SHIFT: u32 = 16;

/// Each instruction's opcode, and where it starts.
fn instructions(words: &[u32]) -> impl Iterator<Item = (Option<Op>, usize)> {
    let next = |&at: &usize| Some(at + (words[at] >> LENGTH_SHIFT) as usize).filter(|&next| next < words.len());
    std::iter::successors(Some(HEADER_WORDS), next).map(|at| (Op::from_u32(words[at] & 0xffff), at))
}

pub fn without_contraction(source: &str, has_subgroups: bool) -> Result<Vec<u32>, String> {
    let module = naga::front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all())
        .validate(&module)
        .map_err(|error| error.emit_to_string(source))?;
    let unchecked = BoundsCheckPolicy::Unchecked;
    let options = spv::Options {
        lang_version: (1, if has_subgroups { 3 } else { 0 }),
        // wgpu turns on Vulkan's robust buffer access, and no value of a model is an index into anything but a buffer.
        bounds_check_policies: BoundsCheckPolicies { index: unchecked, buffer: unchecked, ..Default::default() },
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..Default::default()
    };
    let mut words = spv::write_vec(&module, &info, &options, None).map_err(|error| error.to_string())?;

    let arithmetic = instructions(&words).filter(|&(op, at)| match op {
        Some(Op::ExtInst) => words[at + 4] == GlslStd450Op::Fma as u32,
        _ => matches!(op, Some(Op::FAdd | Op::FSub | Op::FMul)),
    });
    let mark = |(_, at)| [3 << LENGTH_SHIFT | Op::Decorate as u32, words[at + 2], Decoration::NoContraction as u32];
    let marks: Vec<u32> = arithmetic.flat_map(mark).collect();
    let (_, at) = instructions(&words).find(|&(op, _)| op == Some(Op::Decorate)).ok_or("it has no bindings")?;
    words.splice(at..at, marks);
    Ok(words)
}
