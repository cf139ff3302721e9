//! Joins the files in `shaders/` with generated code, to make the source of each kernel.

use super::bytecode::{Bytecode, execute, interpreted_operations};
use super::layout::{CHUNK_TILES, member_words};
use super::library::{operation, summary_formulas, weight_formulas};
use super::row::{operations, run_row};
use crate::bank::TILE;
use crate::bank::weights::in_precision;
use crate::ir::{Op, Plan};
use crate::math::Precision;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    Gather,
    Propagate(Width),
    /// The two passes over a filter's chunks of tiles that come before `Scan`, if it has many.
    Reduce,
    /// With this many threads.
    Scan(usize),
    /// For filters of this many tiles.
    SmallFilter(usize, Width),
    Interpret,
    /// `Propagate`, after `Interpret`.
    Collect,
    Fork,
    Histogram,
    Pick,
    Moments,
}

/// What a kernel may count on. The default suits every adapter, and the results are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dialect {
    /// It goes through `spirv::without_contraction`, and so needs no fences.
    pub is_contraction_off: bool,
    /// `fma` rounds once, so division and square root can use it. It requires `is_contraction_off`.
    pub has_fma: bool,
    /// The threads of every subgroup.
    pub subgroup: Option<u32>,
}

impl Dialect {
    /// The next dialect that assumes less, if there is one.
    pub fn fallback(self) -> Option<Self> {
        let fallback = if self.has_fma { Self { has_fma: false, ..self } } else { Self::default() };
        (fallback != self).then_some(fallback)
    }
}

/// The particles that one thread takes through the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    /// Four times the threads, each with a quarter of the registers and of the code.
    One = 1,
    /// They share a call of the generator, and all values that do not vary by particle.
    Four = 4,
}

impl Width {
    pub const fn threads_per_tile(self) -> usize {
        TILE / self as usize
    }
}

macro_rules! files {
    ($($name:literal),*) => { concat!($(include_str!(concat!("../../shaders/", $name, ".wgsl")), "\n"),*) };
}

impl Kernel {
    /// Its name in a profile, and for `motes wgsl --kernel`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Gather => "gather",
            Self::Propagate(_) => "propagate",
            Self::Reduce => "reduce",
            Self::Scan(_) => "scan",
            Self::SmallFilter(..) => "small",
            Self::Interpret => "interpret",
            Self::Collect => "collect",
            Self::Fork => "fork",
            Self::Histogram => "histogram",
            Self::Pick => "pick",
            Self::Moments => "moments",
        }
    }

    /// Its entry point is `main`. Nothing of a model's text is in it: registers and uniforms have numbers for names.
    pub fn source(self, plan: &Plan, dialect: Dialect) -> String {
        let precision = plan.precision;
        let functions = |ops: &mut dyn Iterator<Item = Op>| -> String {
            ops.map(|op| in_precision!(precision, F => operation::<F>(op))).collect()
        };
        let width = match self {
            Self::Propagate(width) | Self::SmallFilter(_, width) => width,
            _ => Width::Four,
        };
        let model = || functions(&mut operations(plan).into_iter()) + &run_row(plan, width);
        let weights = || in_precision!(precision, F => weight_formulas::<F>());
        let summary = || in_precision!(precision, F => summary_formulas::<F>()) + files!("sample");
        let file = || Bytecode::new(plan, plan.table_words().len()).header() + files!("register_file");
        let teams = || match dialect.subgroup {
            Some(size) => format!("const TEAM = {size}u;\n") + files!("subgroup_teams"),
            None => "const TEAM = 8u;\n".to_owned() + files!("memory_teams"),
        };
        let weigh = || teams() + files!("weigh");
        let chunks = |thread_count: usize| {
            format!("const THREADS = {thread_count}u;\n") + &weights() + &teams() + files!("weights", "chunks")
        };
        let own = match self {
            Self::Gather => weights() + files!("ends", "ancestors", "gather"),
            Self::Propagate(_) => weights() + &model() + &weigh() + files!("ends", "ancestors", "propagate"),
            Self::Reduce => chunks(CHUNK_TILES) + files!("reduce"),
            Self::Scan(thread_count) => chunks(thread_count) + files!("scan"),
            Self::SmallFilter(tiles, _) => {
                format!("const HELD_TILES = {tiles}u;\n")
                    + &weights()
                    + &model()
                    + &weigh()
                    + files!("weights", "ends", "small_filter")
            }
            Self::Interpret => {
                weights()
                    + &functions(&mut interpreted_operations(plan))
                    + &execute(plan)
                    + &file()
                    + files!("interpret")
            }
            Self::Collect => weights() + &file() + &weigh() + files!("filed_row", "ends", "ancestors", "propagate"),
            Self::Fork => files!("fork").to_owned(),
            Self::Histogram => summary() + files!("histogram"),
            Self::Pick => summary() + files!("pick"),
            Self::Moments => summary() + files!("moments"),
        };
        let (planes, carried, members) = (plan.planes, plan.carried_planes, member_words(plan));
        let sizes = format!(
            "const PLANES = {planes}u;\nconst CARRIED_PLANES = {carried}u;\nconst MEMBER_WORDS = {members}u;\n\n"
        );
        let Dialect { is_contraction_off, has_fma, .. } = dialect;
        let variant = format!(
            "const IS_CONTRACTION_OFF = {is_contraction_off};\nconst HAS_FMA = {has_fma};\nconst WIDTH = {}u;\n",
            width as usize
        );
        let reals = if precision == Precision::F32 { files!("f32") } else { files!("f64") };
        [reals, &variant, &sizes, files!("bindings", "arithmetic", "wide"), &own].concat()
    }
}
