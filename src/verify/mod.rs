//! Proves that a back end gives the CPU's bits. No specification promises that, so each adapter has to show it.

mod filters;
mod operations;

use crate::bank::{Backend, Snapshot};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::ir::{Op, Staged};
use crate::math::Precision;

/// One comparison of two back ends.
pub struct Trial {
    pub name: String,
    #[expect(clippy::type_complexity, reason = "it is spelled out once")]
    run: Box<dyn Fn(&dyn Backend, &dyn Backend) -> Result<Option<String>>>,
}

impl Trial {
    /// The first thing that differs, if any does.
    pub fn run(&self, tried: &dyn Backend, trusted: &dyn Backend) -> Result<Option<String>> {
        (self.run)(tried, trusted)
    }
}

/// Every operation and sampler, and then the scan, the resampler, summaries and whole filters.
pub fn trials(precision: Precision) -> Vec<Trial> {
    let of_operations = Op::ALL.chunks(8).map(|ops| Trial {
        name: ops.iter().map(|op| format!("{op:?}")).collect::<Vec<_>>().join(", "),
        run: Box::new(move |tried, trusted| operations::compare(ops, 16_384, 1, precision, tried, trusted)),
    });
    let of_filters = filters::CASES.iter().map(|case| Trial {
        name: case.name.to_owned(),
        run: Box::new(move |tried, trusted| filters::compare(case, precision, tried, trusted)),
    });
    of_operations.chain(of_filters).collect()
}

/// A short test of what compilers and hardware most often change, over two rows with resampling. An adapter that fails is given the next dialect that
/// trusts its driver less, and is tested again.
pub fn probe(gpu: &mut Gpu, trusted: &dyn Backend, precision: Precision) -> Result<Option<String>> {
    const OPS: [Op; 5] = [Op::Div, Op::Sqrt, Op::MulAdd, Op::SubAdd, Op::Exp];
    loop {
        let difference = operations::compare(&OPS, 4096, 2, precision, gpu, trusted);
        match gpu.limits.dialect.fallback() {
            Some(fallback) if !matches!(difference, Ok(None)) => gpu.limits.dialect = fallback,
            _ => return difference,
        }
    }
}

/// The first particle and column at which two filters differ. All NaNs are equal.
fn first_difference(staged: &Staged, tried: &Snapshot, trusted: &Snapshot) -> Option<(usize, usize)> {
    let places = (0..staged.plan.slots.len())
        .flat_map(|column| (0..trusted.log_weights.len()).map(move |particle| (particle, column)));
    places.into_iter().find(|&(particle, column)| {
        let [a, b] = [tried, trusted].map(|snapshot| snapshot.value(staged, column, particle));
        a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan())
    })
}
