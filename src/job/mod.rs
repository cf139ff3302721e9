//! Jobs: one JSON object in and one out, for the library, the command line and the server alike.
//!
//! ```
//! let job = motes::job::Job::from_value(serde_json::json!({
//!     "task": "likelihood",
//!     "model": "state x; obs y; initial { x ~ normal(0, 1) }; observation { y ~ normal(x, 1) }",
//!     "data": {"y": [0.0]},
//!     "seed": 1,
//! }))?;
//! let outcome = motes::job::run(job)?;
//! let exact = -0.5 * (4.0 * std::f64::consts::PI).ln();
//! assert!((outcome.log_likelihood.unwrap().as_slice()[0].0 - exact).abs() < 0.02);
//! # Ok::<(), motes::error::Error>(())
//! ```

mod batch;
mod cadence;
mod calendar;
mod checkpoint;
mod describe;
mod devices;
mod export;
mod fit;
mod forecast;
mod merged_tables;
mod methods;
mod outcome;
mod parameters;
mod precision;
mod prepare;
mod schema;
mod scheme;
mod setting;
mod smooth;
mod spec;
mod tables;
mod tasks;
mod times;

pub use batch::Part;
pub use checkpoint::Checkpoint;
pub use describe::{Description, describe};
pub use devices::{Devices, Inventory};
pub use merged_tables::MergedTables;
pub use outcome::{Each, Failure, Logarithm, Outcome, Posterior, Run};
pub use parameters::wanted as parameter_columns;
pub use prepare::{Limits, Prepared};
pub use spec::{
    BackendChoice, CalendarUnit, Count, FIELDS, Field, Job, Method, PrecisionChoice, Resampling, Task, TimeStep,
};
pub use tables::wanted as data_columns;
pub use tasks::Finished;

use crate::bank::{Backend, Cancel};
use crate::cpu::Cpu;
use crate::error::{Code, Result};
use crate::inference::{Journal, Progress};
use std::time::Instant;

/// How a caller follows a job, and stops it.
#[derive(Clone)]
pub struct Watch<'a> {
    pub cancel: Cancel,
    pub report: &'a (dyn Fn(Progress) + Sync),
    pub journal: Option<&'a dyn Journal>,
}

impl Default for Watch<'_> {
    fn default() -> Self {
        Self { cancel: Cancel::default(), report: &|_| {}, journal: None }
    }
}

/// Runs one job with the default limits. To run many, keep a [`Devices`] and call [`Prepared::run`].
pub fn run(job: Job) -> Result<Outcome> {
    Ok(Prepared::new(job, None, &Limits::default())?.run(&Devices::default(), &Watch::default())?.outcome)
}

impl Prepared {
    /// All of the result but `run`, which is the same on any back end.
    pub fn run_on(&self, backend: &dyn Backend, watch: &Watch) -> Result<Finished> {
        match self.attempt_run(backend, watch)? {
            Some(finished) => Ok(finished),
            None => self.widen()?.run_on(backend, watch),
        }
    }

    pub fn run(&self, devices: &Devices, watch: &Watch) -> Result<Finished> {
        let (attempt, run) = self.on_device(devices, |backend| self.attempt_run(backend, watch))?;
        let Some(mut finished) = attempt else { return self.rerun_in_f64(devices, watch, run.seconds) };
        finished.outcome.run = Some(run);
        Ok(finished)
    }

    /// Chooses the back end anew. `lost_seconds` are those of the run in f32.
    fn rerun_in_f64(&self, devices: &Devices, watch: &Watch, lost_seconds: f64) -> Result<Finished> {
        let mut widened = self.widen()?;
        widened.seconds += lost_seconds;
        widened.run(devices, watch)
    }

    /// Does `work` on the back end that suits the job, and times it.
    fn on_device<T: Send>(
        &self,
        devices: &Devices,
        work: impl Fn(&dyn Backend) -> Result<T> + Sync,
    ) -> Result<(T, Run)> {
        let timed = |backend: &dyn Backend, choice: BackendChoice, device: String| -> Result<(T, Run)> {
            let (start, seed, precision) = (Instant::now(), self.staged.timeline.seed, self.staged.plan.precision);
            let done = work(backend)?;
            let seconds = self.seconds + start.elapsed().as_secs_f64();
            Ok((
                done,
                Run {
                    seed,
                    backend: choice.name().into(),
                    device,
                    precision,
                    seconds,
                    compile_seconds: None,
                    probe: None,
                },
            ))
        };
        let on_gpu = devices.choose(self)?.map(|(gpu, probe)| -> Result<(T, Run)> {
            let (done, run) = timed(&gpu, BackendChoice::Gpu, gpu.description.name.clone())?;
            let (seconds, compile_seconds) = (run.seconds - gpu.compile_seconds(), Some(gpu.compile_seconds()));
            Ok((done, Run { seconds, compile_seconds, probe: Some(probe), ..run }))
        });
        // The CPU gives the same result, so a job that did not ask for the GPU need not fail with it.
        let is_free = self.job.backend != Some(BackendChoice::Gpu);
        let on_gpu = on_gpu.filter(|ran| {
            !ran.as_ref().is_err_and(|error| is_free && matches!(error.code, Code::Device | Code::LimitExceeded))
        });
        on_gpu
            .unwrap_or_else(|| Cpu::host(self.size().1, || timed(&devices.cpu, BackendChoice::Cpu, devices.cpu.name())))
    }
}
