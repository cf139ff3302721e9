//! The computation of one step of a job, from stored bytes to bytes to store.

use crate::error::{Code, Error, Result};
use crate::job::{Checkpoint, Devices, Finished, Job, Limits, Part, Prepared, Watch};
use crate::server::settings::Runner;
use crate::server::store::{Ending, Item, Lease, Step, Store};
use crate::server::threads::blocking;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub struct Inputs {
    job: Job,
    resumed: Option<Vec<u8>>,
    parts: Vec<Option<Vec<u8>>>,
}

impl Inputs {
    /// The inner error is the job's, and the outer one the database's.
    pub async fn read(store: &Store, lease: &Lease) -> Result<Result<Self>> {
        let text = store.item(lease.job(), Item::Job).await?.unwrap_or_default();
        let job = match blocking(move || Job::from_json(&String::from_utf8_lossy(&text))).await {
            Ok(job) => job,
            Err(error) => return Ok(Err(error)),
        };
        let resumed = if job.resume.is_some() { store.item(lease.job(), Item::Resumed).await? } else { None };
        let mut parts = Vec::new();
        for index in 0..if lease.step() == Step::Join { lease.parts } else { 0 } {
            parts.push(store.item(lease.job(), Item::Part(index)).await?);
        }
        Ok(Ok(Self { job, resumed, parts }))
    }

    /// A panic fails this job alone.
    pub fn compute(self, lease: &Lease, runner: Runner, devices: &Devices, watch: &Watch) -> Result<Ending> {
        catch_unwind(AssertUnwindSafe(|| self.run(lease, runner, devices, watch))).unwrap_or_else(|panic| {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Error::new(Code::Internal, format!("a fault in motes stopped the job: {}", cause.unwrap_or("a panic"))))
        })
    }

    fn run(self, lease: &Lease, runner: Runner, devices: &Devices, watch: &Watch) -> Result<Ending> {
        let resumed =
            self.resumed.zip(self.job.resume.as_ref()).map(|(bytes, name)| Checkpoint::from_bytes(&bytes, name));
        let limits = Limits { memory_bytes: lease.max_memory_bytes, result_values: usize::MAX };
        let prepared = Prepared::new(self.job, resumed.transpose()?, &limits)?;
        let run_part = |index: usize| {
            let edge = |index: usize| prepared.separable_filters().unwrap_or(0) * index / lease.parts;
            prepared.run_part(edge(index)..edge(index + 1), devices, watch)
        };
        match lease.step() {
            Step::Whole => succeeded(runner(&prepared, devices, watch)?),
            Step::Part(index) => Ok(Ending::Part(index, run_part(index)?.to_bytes())),
            Step::Join => {
                // A part that another release stored is made again.
                let stored = self.parts.iter().map(|bytes| Part::from_bytes(bytes.as_ref()?));
                let parts = stored.enumerate().map(|(index, part)| part.map_or_else(|| run_part(index), Ok));
                succeeded(prepared.join(&parts.collect::<Result<Vec<_>>>()?, devices, watch)?)
            }
        }
    }
}

fn succeeded(Finished { outcome, checkpoint }: Finished) -> Result<Ending> {
    let json = serde_json::to_vec(&outcome).map_err(|error| Error::new(Code::Internal, error.to_string()))?;
    let mut items = vec![(Item::Result, json), (Item::Csv, outcome.to_csv().into_bytes())];
    items.extend(checkpoint.map(|checkpoint| (Item::Checkpoint, checkpoint.to_bytes())));
    Ok(Ending::Succeeded(items))
}
