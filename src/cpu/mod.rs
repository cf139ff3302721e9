//! The bank on threads and SIMD. The instruction set is chosen as the program runs.

mod feed;
mod interpreter;
mod lanes;
mod memory;
mod resample;
mod step;
mod stepper;
mod summarise;

pub use stepper::LaneStepper;

use crate::bank::{Backend, Bank, Fork, Member, Request, Setup, Snapshot, Summary, Tally};
use crate::error::{Error, Result};
use crate::math::Precision;
use fearless_simd::{Level, Simd};
use lanes::{Doubles, Lanes, Singles};
use memory::Filter;
use rayon::prelude::*;
use std::marker::PhantomData;
use std::ops::Range;
use step::Shared;
use summarise::Pool;

/// The work (see `Staged::row_cost`) under which threads cost more to wake than they save.
const PARALLEL_WORK: f64 = 1.5e6;

#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    level: Level,
}

impl Default for Cpu {
    /// The widest instruction set that the machine has, or the one that `MOTES_SIMD` names.
    fn default() -> Self {
        let (levels, wanted) = (Self::levels(), std::env::var("MOTES_SIMD").unwrap_or_default());
        *levels.iter().find(|cpu| cpu.instruction_set().eq_ignore_ascii_case(&wanted)).unwrap_or(&levels[0])
    }
}

/// Runs `$body` with `$simd` as the token of an instruction set, and `$name` as its name.
macro_rules! with_simd {
    ($level:expr, |$simd:ident, $name:pat_param| $body:expr) => {
        'found: {
            #[cfg(target_arch = "x86_64")]
            with_simd!(@try 'found, $level, $simd, $name, $body, as_avx512 "avx512", as_avx2 "avx2", as_sse2 "sse2");
            #[cfg(target_arch = "aarch64")]
            with_simd!(@try 'found, $level, $simd, $name, $body, as_neon "neon");
            Err(Error::device("motes needs an x86-64 or AArch64 processor"))
        }
    };
    (@try $label:lifetime, $level:expr, $simd:ident, $name:pat_param, $body:expr, $($method:ident $text:literal),*) => {
        $(if let Some($simd) = $level.$method() {
            let $name = $text;
            break $label $body;
        })*
    };
}
use with_simd;

impl Cpu {
    /// Every instruction set that the machine has, the widest first.
    pub fn levels() -> Vec<Self> {
        let best = Level::new();
        #[cfg(target_arch = "x86_64")]
        let levels =
            [best.as_avx512().map(Level::Avx512), best.as_avx2().map(Level::Avx2), best.as_sse2().map(Level::Sse2)];
        #[cfg(not(target_arch = "x86_64"))]
        let levels = [Some(best)];
        levels.into_iter().flatten().map(|level| Self { level }).collect()
    }

    pub fn instruction_set(&self) -> &'static str {
        with_simd!(self.level, |_simd, name| Ok(name)).unwrap_or("none")
    }

    /// Runs a whole job of this much `work` on a thread of the pool, so that the others are still awake whenever it
    /// next has work for them. A small job does not start the pool at all.
    pub fn host<T: Send>(work: f64, job: impl FnOnce() -> T + Send) -> T {
        if work < 200.0 * PARALLEL_WORK { job() } else { rayon::scope(|_| job()) }
    }

    /// Runs `work` with this instruction set, which the compiler may use in all that is inlined into it.
    #[inline(always)]
    pub fn vectorize<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        with_simd!(self.level, |simd, _| simd.vectorize(work))
    }

    pub fn name(&self) -> String {
        format!("CPU ({}, {} threads)", self.instruction_set(), rayon::current_num_threads())
    }
}

impl Backend for Cpu {
    fn open(&self, setup: Setup) -> Result<Box<dyn Bank + '_>> {
        with_simd!(self.level, |simd, _| match setup.staged.plan.precision {
            Precision::F32 => Filters::<_, Singles<_>>::open(simd, setup),
            Precision::F64 => Filters::<_, Doubles<_>>::open(simd, setup),
        })
    }

    fn comfortable_bytes(&self) -> usize {
        rayon::current_num_threads() << 21
    }

    fn lanes(&self, particles: usize) -> usize {
        // The threads share a larger filter by tiles.
        if particles < 1 << 17 { rayon::current_num_threads() } else { 1 }
    }

    fn stride(&self) -> f64 {
        4e9 * rayon::current_num_threads() as f64
    }
}

struct Filters<S, R> {
    simd: S,
    shared: Shared,
    filters: Vec<Filter>,
    summaries: Vec<Summary>,
    real: PhantomData<R>,
}

impl<S: Simd, R: Lanes<S> + 'static> Filters<S, R> {
    fn open(simd: S, setup: Setup) -> Result<Box<dyn Bank>> {
        let shared = Shared::new(setup);
        let filters = (0..shared.setup.filters).map(|_| Filter::new(&shared.layout)).collect::<Result<_>>()?;
        Ok(Box::new(Self { simd, shared, filters, summaries: Vec::new(), real: PhantomData }))
    }
}

impl<S: Simd, R: Lanes<S>> Bank for Filters<S, R> {
    fn reset(&mut self, first: usize, members: &[Member]) -> Result<()> {
        let staged = &self.shared.setup.staged;
        let mut stage = None;
        for (filter, member) in self.filters[first..].iter_mut().zip(members) {
            // Callers that change particles on the host come back with the same parameters at every row.
            let bits = |parameter: &f64| parameter.to_bits();
            if !filter.member.parameters.iter().map(bits).eq(member.parameters.iter().map(bits)) {
                let stage = stage.get_or_insert_with(|| staged.plan.stager(&staged.program, &staged.timeline));
                filter.staged = stage(&member.parameters);
            }
            filter.member.clone_from(member);
            (filter.tally, filter.is_new) = (Tally::default(), true);
        }
        Ok(())
    }

    fn advance(&mut self, slots: Range<usize>, rows: Range<usize>) -> Result<()> {
        let (simd, shared, filters) = (self.simd, &self.shared, &mut self.filters[slots]);
        let filter_work = shared.setup.staged.cost(rows.clone()) * shared.layout.particles.next_multiple_of(64) as f64;
        if filter_work * (filters.len() as f64) < PARALLEL_WORK {
            return shared.advance::<S, R>(simd, filters, rows, 1);
        }
        let threads = rayon::current_num_threads();
        let sharers = ((2.0 * filter_work / rows.len() as f64 / PARALLEL_WORK) as usize)
            .clamp(1, threads.min(shared.layout.tiles));
        if filters.len() == 1 && sharers == 1 {
            shared.advance::<S, R>(simd, filters, rows, 1)
        } else if sharers > filters.len()
            || (sharers == threads && filters.len() < 8 * threads && filters.len() % threads != 0)
        {
            shared.advance::<S, R>(simd, filters, rows, sharers)
        } else {
            let together = filters.len().div_ceil(64 * threads);
            filters
                .par_chunks_mut(together)
                .with_max_len(1)
                .try_for_each(|filters| shared.advance::<S, R>(simd, filters, rows.clone(), 1))
        }
    }

    fn tallies(&mut self, slots: Range<usize>) -> Result<Vec<Tally>> {
        Ok(self.filters[slots].iter().map(|filter| filter.tally).collect())
    }

    fn fork(&mut self, forks: &[Fork]) -> Result<()> {
        for fork in forks {
            let [from, to] = self.filters.get_disjoint_mut([fork.from, fork.to]).expect("a fork has two slots");
            to.copy_from(from);
            to.member.stream = fork.stream;
        }
        Ok(())
    }

    fn summarise(&mut self, request: &Request) -> Result<()> {
        let plan = &self.shared.setup.staged.plan;
        let pool = Pool::<S, R>::new(self.simd, self.shared.layout, plan, &self.filters, request);
        let mut marginals = Vec::new();
        for &subject in &request.subjects {
            self.shared.setup.cancel.check()?;
            marginals.extend(
                pool.findings(subject).map(|findings| findings.marginal(plan.slots[subject.column].ty, plan.precision)),
            );
        }
        self.summaries.push(Summary { tally: self.filters[request.first].tally, marginals });
        Ok(())
    }

    fn summaries(&mut self) -> Result<Vec<Summary>> {
        Ok(std::mem::take(&mut self.summaries))
    }

    fn export(&mut self, slots: Range<usize>) -> Result<Vec<Snapshot>> {
        Ok(self.filters[slots].iter().map(|filter| filter.export(&self.shared.layout, R::PRECISION)).collect())
    }

    fn import(&mut self, first: usize, snapshots: &[Snapshot]) -> Result<()> {
        self.reset(first, &snapshots.iter().map(|snapshot| snapshot.member.clone()).collect::<Vec<_>>())?;
        for (filter, snapshot) in self.filters[first..].iter_mut().zip(snapshots) {
            filter.import(&self.shared.layout, R::PRECISION, snapshot);
        }
        Ok(())
    }
}
