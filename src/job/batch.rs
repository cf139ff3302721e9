//! The filters of a `likelihood`. They are independent, so any machine may run any of them.

use super::outcome::Run;
use super::parameters;
use super::prepare::{Prepared, Work};
use super::scheme::Scheme;
use super::setting::{DEFAULT_PARTICLES, Setting, require_all};
use super::spec::{Method, count};
use super::tasks::Finished;
use super::{Devices, Watch};
use crate::bank::{Member, Tally};
use crate::error::{Code, Error, Result};
use crate::inference::{Engine, likelihood};
use std::ops::Range;

pub(super) struct Likelihood {
    pub particles: usize,
    pub vectors: Vec<Vec<f64>>,
    pub replicates: usize,
    pub shares_random_numbers: bool,
}

impl Likelihood {
    pub fn new(setting: &mut Setting, method: Method) -> Result<(Scheme, Self)> {
        let (job, design) = (setting.job, setting.design(method)?);
        let own = Self {
            particles: setting.particles(&design, DEFAULT_PARTICLES, true)?,
            vectors: parameters::vectors(setting.model, &setting.fixed, job.batch.as_ref(), "batch")?,
            replicates: count("replicates", job.replicates, 1, 1..=1 << 24)?,
            shares_random_numbers: job.common_random_numbers == Some(true),
        };
        let precision =
            setting.precision(&design, require_all(&own.vectors), own.particles as f64 * own.filters() as f64)?;
        let design = if own.filters() > 1 { design.in_lanes(own.particles, precision) } else { design };
        Ok((setting.scheme(design, precision, own.filters())?, own))
    }

    pub fn filters(&self) -> usize {
        self.vectors.len() * self.replicates
    }

    pub fn member(&self, filter: usize) -> Member {
        let (index, replicate) = (filter / self.replicates, (filter % self.replicates) as u64);
        let own = if self.shares_random_numbers { 0 } else { index as u64 };
        Member { parameters: self.vectors[index].clone(), stream: replicate << 32 | own }
    }

    pub fn run(&self, engine: &Engine, filters: Range<usize>) -> Result<Vec<Tally>> {
        likelihood::run(engine, self.particles, engine.staged.rows(), filters.len(), |index| {
            self.member(filters.start + index)
        })
    }
}

/// What some consecutive filters of a job found.
#[derive(Clone, Debug)]
pub struct Part {
    tallies: Vec<Tally>,
    run: Run,
}

impl Part {
    /// JSON has no infinity for the tallies, and postcard cannot leave out the fields that `run` does.
    pub fn to_bytes(&self) -> Vec<u8> {
        let run = serde_json::to_string(&self.run).expect("a run is JSON");
        postcard::to_vec(&(env!("CARGO_PKG_VERSION"), run, &self.tallies)).expect("a vector takes any number of bytes")
    }

    /// None for a part from another release, whose bits may differ.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (release, run, tallies): (&str, &str, _) = postcard::from_bytes(bytes).ok()?;
        let run = serde_json::from_str(run).ok()?;
        (release == env!("CARGO_PKG_VERSION")).then_some(Self { tallies, run })
    }
}

impl Prepared {
    fn batch(&self) -> Result<&Likelihood> {
        match &self.work {
            Work::Likelihood(likelihood) => Ok(likelihood),
            _ => Err(Error::new(Code::Internal, "only a `likelihood` has parts")),
        }
    }

    /// How many filters the job has that [`Prepared::run_part`] can run apart, if it is a `likelihood`.
    pub fn separable_filters(&self) -> Option<usize> {
        self.batch().ok().map(Likelihood::filters)
    }

    pub fn run_part(&self, filters: Range<usize>, devices: &Devices, watch: &Watch) -> Result<Part> {
        let batch = self.batch()?;
        let (attempt, run) = self.on_device(devices, |backend| {
            self.running(backend, watch, |running| batch.run(running.engine, filters.clone()))
        })?;
        let (tallies, _) = attempt.expect("only `join` looks into failures");
        Ok(Part { tallies, run })
    }

    /// The result of the whole job, from all its parts in order. Its `run` is that of the first, with all their
    /// seconds. If a part has lost precision, this runs the whole job again in f64.
    pub fn join(&self, parts: &[Part], devices: &Devices, watch: &Watch) -> Result<Finished> {
        let batch = self.batch()?;
        let tallies: Vec<Tally> = parts.iter().flat_map(|part| part.tallies.iter().copied()).collect();
        if tallies.len() != batch.filters() {
            return Err(Error::new(Code::Internal, "the parts do not make up the job"));
        }
        let seconds = parts.iter().map(|part| part.run.seconds).sum();
        let attempt = self.running(&devices.cpu, watch, |running| running.likelihood(batch, &tallies))?;
        let Some(((), mut finished)) = attempt else { return self.rerun_in_f64(devices, watch, seconds) };
        finished.outcome.run = parts.first().map(|part| Run { seconds, ..part.run.clone() });
        Ok(finished)
    }
}
