//! A worker takes jobs from every lane, and runs each lane on threads of its own.

mod attempt;
mod compute;
mod journal;

use super::lanes::{LANES, Lane};
use super::settings::WorkerSettings;
use super::store::Store;
use super::threads::STACK_BYTES;
use crate::error::{Code, Error, Result};
use crate::job::Devices;
use attempt::Workshop;
use rayon::ThreadPool;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

/// Between heartbeats, and between looks at a lane that has not called.
const PULSE: Duration = Duration::from_secs(1);

pub struct Worker {
    /// New for each process, so that none answers for the jobs of a dead one.
    name: String,
    workshop: Arc<Workshop>,
    pools: Vec<Arc<ThreadPool>>,
}

fn pool(lane: &'static Lane) -> Result<Arc<ThreadPool>> {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).stack_size(STACK_BYTES);
    let pool = builder.thread_name(|index| format!("{}-{index}", lane.name)).build();
    pool.map(Arc::new).map_err(|error| Error::new(Code::Io, format!("threads cannot be started: {error}")))
}

impl Worker {
    pub async fn start(
        store: &Store,
        devices: &Arc<Devices>,
        settings: &WorkerSettings,
        stopping: &CancellationToken,
    ) -> Result<Arc<Self>> {
        let workshop = Workshop::new(store.clone(), devices.clone(), settings.clone(), stopping.clone());
        let pools = LANES.iter().map(pool).collect::<Result<_>>()?;
        let worker = Self { name: ulid::Ulid::generate().to_string(), workshop, pools };
        store.enrol(worker.holders()).await?;
        tracing::info!(worker = worker.name, threads = rayon::current_num_threads(), "working");
        Ok(Arc::new(worker))
    }

    fn holder(&self, lane: &Lane) -> String {
        format!("{}-{}", self.name, lane.name)
    }

    fn holders(&self) -> Vec<(&'static str, String)> {
        LANES.iter().map(|lane| (lane.name, self.holder(lane))).collect()
    }

    /// Ends when the process is stopping and holds no more jobs. Until then its heart beats.
    pub async fn run(self: Arc<Self>) {
        let mut lanes = JoinSet::new();
        for (lane, pool) in LANES.iter().zip(self.pools.clone()) {
            lanes.spawn(self.clone().serve_lane(lane, pool));
        }
        tokio::select! {
            _ = lanes.join_all() => {}
            () = self.keep_alive(), if self.workshop.store.is_shared() => {}
        }
    }

    async fn keep_alive(&self) {
        let (store, timeout) = (&self.workshop.store, self.workshop.settings.worker_timeout);
        let mut connected = Instant::now();
        loop {
            tokio::time::sleep(PULSE).await;
            let beating = async {
                store.beat(self.holders()).await?;
                // After an outage everyone has been silent, and gets the full time to speak again.
                for lane in if connected.elapsed() >= timeout { &LANES[..] } else { &[] } {
                    store.requeue_orphans(lane.name, timeout).await?;
                }
                Ok::<_, Error>(())
            };
            let late = |_| Err(Error::new(Code::Unavailable, "the job database is slow to answer"));
            if let Err(error) = tokio::time::timeout(timeout / 2, beating).await.unwrap_or_else(late) {
                tracing::warn!(%error, "a heartbeat failed");
                connected = Instant::now();
            }
        }
    }

    async fn serve_lane(self: Arc<Self>, lane: &'static Lane, pool: Arc<ThreadPool>) {
        let Workshop { store, stopping, .. } = &*self.workshop;
        let (mut calls, mut attempts) = (store.subscribe(lane.name), JoinSet::new());
        let (mut held, mut may_have_strays) = (HashMap::new(), false);
        loop {
            let ended = match attempts.len() < lane.width {
                true => attempts.try_join_next_with_id(),
                false => attempts.join_next_with_id().await,
            };
            if let Some(ended) = ended {
                may_have_strays |= ended.is_err();
                held.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                continue;
            } else if stopping.is_cancelled() {
                break;
            }
            if may_have_strays {
                may_have_strays =
                    store.put_back_strays(self.holder(lane), held.values().cloned().collect()).await.is_err();
            }
            let room = lane.width - attempts.len();
            let leases = store.claim(lane.name, self.holder(lane), room).await.unwrap_or_else(|error| {
                tracing::warn!(%error, lane = lane.name, "no job can be taken");
                may_have_strays = true;
                Vec::new()
            });
            let is_drained = leases.len() < room;
            for lease in leases.into_iter().flatten() {
                let delivery = lease.delivery_id().to_owned();
                held.insert(
                    attempts.spawn(self.workshop.clone().attempt(Arc::new(lease), pool.clone())).id(),
                    delivery,
                );
            }
            if is_drained {
                stopping.run_until_cancelled(calls.wait(PULSE)).await;
            }
        }
        while attempts.join_next().await.is_some() {}
    }
}
