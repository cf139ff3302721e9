//! What workers do with jobs: take them, report on them, and end them or hand them back.
//!
//! Every change locks the delivery first and the job second, so that no two wait for each other.

use super::connection::Arg::{Int, MaybeText, Text};
use super::connection::Connection;
use super::database::Store;
use super::items::Item;
use super::queue::{Delivery, Step};
use super::record::{Status, now};
use crate::error::{Error, Result};
use crate::inference::Progress;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

/// The losses from which a job is suspected of killing its workers.
const SUSPECT_LOSSES: i64 = 2;

/// A worker's right to run one step of a job.
pub struct Lease {
    delivery: Delivery,
    /// How often the step has lost its worker or its GPU since it last got anywhere.
    losses: AtomicI64,
    pub is_fit: bool,
    pub is_first_attempt: bool,
    pub parts: usize,
    pub max_memory_bytes: usize,
    pub max_run_time: Duration,
    /// Of earlier attempts and other parts.
    pub run_time: Duration,
}

pub enum Ending {
    Succeeded(Vec<(Item, Vec<u8>)>),
    Part(usize, Vec<u8>),
    Failed(Error),
    /// Back to the queue. A loss counts against the job.
    Again {
        is_loss: bool,
    },
    /// The job has ended otherwise, or is another worker's.
    Dropped,
}

impl Lease {
    pub fn delivery_id(&self) -> &str {
        &self.delivery.id
    }

    pub fn job(&self) -> &str {
        &self.delivery.ticket.job
    }

    pub fn step(&self) -> Step {
        self.delivery.ticket.step
    }

    pub fn losses(&self) -> i64 {
        self.losses.load(Relaxed)
    }

    pub fn is_suspect(&self) -> bool {
        self.losses() >= SUSPECT_LOSSES
    }
}

impl Connection {
    /// None if the job has ended or is gone.
    async fn lease(&mut self, delivery: Delivery) -> Result<Option<Lease>> {
        let sql =
            "UPDATE motes_jobs SET status = 'running', started_at = COALESCE(started_at, $2), attempts = attempts + 1
            WHERE id = $1 AND finished_at IS NULL
            RETURNING task, attempts, parts, max_memory_bytes, max_run_millis, run_millis";
        let row = self.one::<(String, i64, i64, i64, i64, i64)>(sql, &[Text(&delivery.ticket.job), Int(now())]).await?;
        let Some((task, attempts, parts, memory, max_millis, millis)) = row else {
            self.acknowledge(&delivery).await?;
            return Ok(None);
        };
        let lease = Lease {
            losses: delivery.losses.into(),
            delivery,
            is_fit: task == "fit",
            is_first_attempt: attempts == 1,
            parts: parts as usize,
            max_memory_bytes: memory as usize,
            max_run_time: Duration::from_millis(max_millis as u64),
            run_time: Duration::from_millis(millis as u64),
        };
        if lease.is_suspect() {
            // It waits for its turn, and if the worker dies meanwhile, another job is to blame. `renew` undoes this.
            self.confirm(&lease.delivery, lease.losses() - 1).await?;
        }
        Ok(Some(lease))
    }

    /// Adds to the run time of a job, and says whether it has yet to end.
    async fn spend(&mut self, job: &str, status: Status, time: Duration, progress: Option<&str>) -> Result<bool> {
        let sql = "UPDATE motes_jobs SET status = $2, run_millis = run_millis + $3, progress = COALESCE($4, progress)
            WHERE id = $1 AND finished_at IS NULL";
        Ok(self
            .execute(sql, &[Text(job), Text(status.name()), Int(time.as_millis() as i64), MaybeText(progress)])
            .await?
            == 1)
    }

    async fn keep_part(&mut self, lease: &Lease, index: usize, bytes: &[u8]) -> Result<()> {
        self.add_item(lease.job(), Item::Part(index), bytes).await?;
        let sql = "UPDATE motes_jobs SET parts_done = parts_done + 1 WHERE id = $1 RETURNING parts_done";
        if self.one(sql, &[Text(lease.job())]).await? == Some((lease.parts as i64,)) {
            self.push(lease.delivery.lane, lease.job(), vec![Step::Join], true).await?;
        }
        Ok(())
    }

    async fn settle(&mut self, lease: &Lease, ending: &Ending, time: Duration) -> Result<bool> {
        let (delivery, job) = (&lease.delivery, lease.job());
        if let Ending::Again { is_loss } = *ending {
            self.announce(delivery.lane);
            return Ok(self.confirm(delivery, lease.losses() + i64::from(is_loss)).await?
                && self.put_back(&delivery.id, &delivery.holder).await?
                && self.spend(job, Status::Queued, time, None).await?);
        }
        if !self.acknowledge(delivery).await? {
            return Ok(false);
        }
        match ending {
            Ending::Succeeded(items) if self.end(job, Status::Succeeded, None).await? => {
                for (item, bytes) in items {
                    self.add_item(job, *item, bytes).await?;
                }
            }
            Ending::Part(index, bytes) if self.spend(job, Status::Running, time, None).await? => {
                self.keep_part(lease, *index, bytes).await?;
            }
            Ending::Failed(error) if self.end(job, Status::Failed, Some(error)).await? => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    async fn requeue_orphans(&mut self, lane: &str, silence: Duration) -> Result<()> {
        for job in self.take_over(lane, silence).await? {
            tracing::warn!(job, "the job lost its worker, and is back in the queue");
            self.spend(&job, Status::Queued, Duration::ZERO, None).await?;
        }
        Ok(())
    }
}

impl Store {
    /// Registers a new process, which has a holder for each lane. If it is alone, all earlier ones are dead.
    pub async fn enrol(&self, holders: Vec<(&'static str, String)>) -> Result<()> {
        let is_alone = !self.is_shared();
        self.write(move |db| {
            Box::pin(async move {
                for (lane, _) in holders.iter().filter(|_| is_alone).collect::<Vec<_>>() {
                    db.requeue_orphans(lane, Duration::ZERO).await?;
                }
                db.forget_holders().await?;
                for (lane, holder) in &holders {
                    db.beat(lane, holder).await?;
                }
                Ok(())
            })
        })
        .await
    }

    pub async fn beat(&self, holders: Vec<(&'static str, String)>) -> Result<()> {
        self.write(move |db| {
            Box::pin(async move {
                for (lane, holder) in &holders {
                    db.beat(lane, holder).await?;
                }
                Ok(())
            })
        })
        .await
    }

    /// Takes over from the workers who have been silent for that long.
    pub async fn requeue_orphans(&self, lane: &'static str, silence: Duration) -> Result<()> {
        self.write(move |db| Box::pin(db.requeue_orphans(lane, silence))).await
    }

    /// An entry for each of up to `count` tickets, which is None if its job no longer needs it.
    pub async fn claim(&self, lane: &'static str, holder: String, count: usize) -> Result<Vec<Option<Lease>>> {
        self.write(move |db| {
            Box::pin(async move {
                let mut leases = Vec::new();
                for delivery in db.fetch(lane, &holder, count).await? {
                    leases.push(db.lease(delivery).await?);
                }
                Ok(leases)
            })
        })
        .await
    }

    /// After a claim that failed: it may have been committed all the same, with only the answer lost.
    pub async fn put_back_strays(&self, holder: String, known: Vec<String>) -> Result<()> {
        self.write(move |db| Box::pin(async move { db.put_back_strays(&holder, &known).await })).await
    }

    /// Reports on `time` more of running, and says whether to go on.
    pub async fn renew(&self, lease: &Arc<Lease>, time: Duration, progress: Option<Progress>) -> Result<bool> {
        let (lease, progress) = (lease.clone(), progress.and_then(|progress| serde_json::to_string(&progress).ok()));
        self.write(move |db| {
            Box::pin(async move {
                Ok(db.confirm(&lease.delivery, lease.losses()).await?
                    && db.spend(lease.job(), Status::Running, time, progress.as_deref()).await?)
            })
        })
        .await
    }

    /// A job that gets further each time is not what kills its workers, so this also forgives its losses.
    pub async fn save_journal(&self, lease: &Arc<Lease>, state: Vec<u8>) -> Result<()> {
        let held = lease.clone();
        self.write(move |db| {
            Box::pin(async move {
                if db.confirm(&held.delivery, 0).await?
                    && db.spend(held.job(), Status::Running, Duration::ZERO, None).await?
                {
                    db.remove_item(held.job(), Item::Journal).await?;
                    db.add_item(held.job(), Item::Journal, &state).await?;
                }
                Ok(())
            })
        })
        .await?;
        lease.losses.store(0, Relaxed);
        Ok(())
    }

    /// Gives the lease up, after `time` more of running. False if it came too late to count.
    pub async fn settle(&self, lease: &Arc<Lease>, ending: &Arc<Ending>, time: Duration) -> Result<bool> {
        let (lease, ending) = (lease.clone(), ending.clone());
        self.write(move |db| Box::pin(async move { db.settle(&lease, &ending, time).await })).await
    }
}
