//! Delivery, by apalis: its tables, and its statements that push, fetch and take over from the dead.
//!
//! They run inside our transactions rather than in apalis's own worker. So a job and its delivery are written in one
//! commit, and an error of the database is tried again, where it would end that worker.

use super::connection::Arg::{Int, Text};
use super::connection::{Connection, Link, Sql, unavailable};
use crate::error::Result;
use apalis_core::backend::WorkerFilter;
use apalis_core::task::builder::TaskBuilder;
use apalis_core::task::task_id::TaskId;
use apalis_core::worker::context::WorkerContext;
use serde::{Deserialize, Serialize};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// A statement on one of apalis's tables, which in PostgreSQL have a schema of their own.
macro_rules! on_queue {
    ($before:literal $after:literal) => {
        Sql { sqlite: concat!($before, " ", $after), postgres: concat!($before, " apalis.", $after) }
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Whole,
    Part(usize),
    /// Makes the result from all parts.
    Join,
}

/// What the queue holds, as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub job: String,
    pub step: Step,
}

/// A ticket in the hands of a worker.
#[derive(Clone)]
pub struct Delivery {
    pub id: String,
    pub lane: &'static str,
    pub holder: String,
    pub ticket: Ticket,
    /// How often it has lost its worker or its GPU.
    pub losses: i64,
}

/// A ULID that sorts after all that this process has made.
pub fn new_id() -> ulid::Ulid {
    static GENERATOR: Mutex<ulid::Generator> = Mutex::new(ulid::Generator::new());
    let mut generator = GENERATOR.lock().unwrap_or_else(PoisonError::into_inner);
    generator.generate().unwrap_or_else(|overflow| overflow.commit_overflow_random())
}

fn read(bytes: &[u8]) -> Result<Ticket> {
    serde_json::from_slice(bytes).map_err(|error| unavailable(format_args!("its queue has a foreign entry: {error}")))
}

impl Connection {
    /// An urgent ticket goes before all others.
    pub async fn push(&mut self, lane: &str, job: &str, steps: Vec<Step>, is_urgent: bool) -> Result<()> {
        let task = |step| {
            let ticket = serde_json::to_vec(&Ticket { job: job.to_owned(), step }).expect("a ticket is JSON");
            // Long past, so that it is due by any machine's clock. The queue goes by this time, in seconds, so it is
            // shifted rather than fixed.
            let due = (super::record::now() / 1000 - 86_400) as u64;
            let task = TaskBuilder::new(ticket).task_id(TaskId::from_ulid(new_id())).run_at_timestamp(due);
            task.priority(is_urgent.into()).build()
        };
        let tasks: Vec<_> = steps.into_iter().map(task).collect();
        match &mut self.link {
            Link::Sqlite(link) => {
                apalis_sqlite::queries::push_tasks(&mut **link, lane, &tasks).await.map_err(unavailable)?
            }
            Link::Postgres(link) => {
                apalis_postgres::queries::push_tasks(&mut **link, lane, tasks).await.map_err(unavailable)?
            }
        }
        self.announce(lane);
        Ok(())
    }

    pub async fn fetch(&mut self, lane: &'static str, holder: &str, count: usize) -> Result<Vec<Delivery>> {
        let worker = WorkerContext::new(holder);
        let tasks = match &mut self.link {
            Link::Sqlite(link) => {
                let config = apalis_sqlite::Config::default().queue(lane).batch_size(count);
                apalis_sqlite::queries::fetch_next(&mut **link, &config, &worker).await.map_err(unavailable)?
            }
            Link::Postgres(link) => {
                let config = apalis_postgres::Config::default().queue(lane).batch_size(count);
                apalis_postgres::queries::fetch_next(&mut **link, &config, &worker).await.map_err(unavailable)?
            }
        };
        let delivery = |task: &apalis_core::task::Task<Vec<u8>>| {
            let id = task.task_id().map(ToString::to_string).unwrap_or_default();
            Ok(Delivery {
                id,
                lane,
                holder: holder.to_owned(),
                ticket: read(&task.args)?,
                losses: task.attempt() as i64,
            })
        };
        tasks.iter().map(delivery).collect()
    }

    /// Says that a holder is alive, and registers it if it is new or was forgotten.
    pub async fn beat(&mut self, lane: &str, holder: &str) -> Result<()> {
        let sql = on_queue!("INSERT INTO" "workers (id, worker_type, storage_name) VALUES ($1, $2, 'motes')
            ON CONFLICT (id) DO UPDATE SET last_seen = excluded.last_seen");
        self.execute(sql, &[Text(holder), Text(lane)]).await.map(drop)
    }

    /// Puts back what holders have who were silent for that long, each with one more loss, and gives their jobs.
    pub async fn take_over(&mut self, lane: &str, silence: Duration) -> Result<Vec<String>> {
        let count = match &mut self.link {
            Link::Sqlite(link) => {
                // With no silence asked for, it takes all, even if the clock has been set back.
                let seconds = if silence.is_zero() { i64::MIN } else { silence.as_secs() as i64 };
                apalis_sqlite::queries::reenqueue_orphaned(&mut **link, seconds, lane, &WorkerFilter::None).await?
            }
            Link::Postgres(link) => {
                let count = apalis_postgres::queries::reenqueue_orphaned(&mut **link, lane, silence.as_secs());
                count.await.map_err(unavailable)?
            }
        };
        if count == 0 {
            return Ok(Vec::new());
        }
        self.announce(lane);
        let sql = on_queue!("SELECT job FROM" "jobs WHERE job_type = $1 AND status = 'Pending' AND attempts > 0");
        let tickets: Vec<(Vec<u8>,)> = self.all(sql, &[Text(lane)]).await?;
        tickets.iter().map(|(ticket,)| Ok(read(ticket)?.job)).collect()
    }

    /// Forgets those who hold nothing and have long been silent.
    pub async fn forget_holders(&mut self) -> Result<()> {
        let sql = Sql {
            sqlite: "DELETE FROM workers WHERE id NOT IN (SELECT lock_by FROM jobs WHERE lock_by IS NOT NULL)",
            postgres: "DELETE FROM apalis.workers WHERE last_seen < now() - interval '1 day' AND storage_name = 'motes'
                AND id NOT IN (SELECT lock_by FROM apalis.jobs WHERE lock_by IS NOT NULL)",
        };
        self.execute(sql, &[]).await.map(drop)
    }

    /// Puts back all that a holder has but `known`.
    pub async fn put_back_strays(&mut self, holder: &str, known: &[String]) -> Result<()> {
        let held: Vec<(String,)> =
            self.all(on_queue!("SELECT id FROM" "jobs WHERE lock_by = $1"), &[Text(holder)]).await?;
        for (id,) in held.iter().filter(|(id,)| !known.contains(id)) {
            self.put_back(id, holder).await?;
        }
        Ok(())
    }

    // Each of the rest says whether the holder still had the delivery, and keeps others from taking it over until the
    // commit. That is what shuts out a worker who was taken for dead.

    pub async fn confirm(&mut self, delivery: &Delivery, losses: i64) -> Result<bool> {
        let sql = on_queue!("UPDATE" "jobs SET status = 'Running', attempts = $3 WHERE id = $1 AND lock_by = $2");
        Ok(self.execute(sql, &[Text(&delivery.id), Text(&delivery.holder), Int(losses)]).await? == 1)
    }

    pub async fn put_back(&mut self, id: &str, holder: &str) -> Result<bool> {
        let sql = on_queue!("UPDATE" "jobs SET status = 'Pending', lock_by = NULL, lock_at = NULL WHERE id = $1 AND lock_by = $2");
        Ok(self.execute(sql, &[Text(id), Text(holder)]).await? == 1)
    }

    /// Removes it, where apalis would keep it as done.
    pub async fn acknowledge(&mut self, delivery: &Delivery) -> Result<bool> {
        let sql = on_queue!("DELETE FROM" "jobs WHERE id = $1 AND lock_by = $2");
        Ok(self.execute(sql, &[Text(&delivery.id), Text(&delivery.holder)]).await? == 1)
    }
}
