//! What clients do with jobs: add, read, list, cancel and remove them.

use super::changes::Subscription;
use super::connection::Arg::{Bytes, Int, MaybeText, Text};
use super::connection::Connection;
use super::database::Store;
use super::items::Item;
use super::queue::{Step, new_id};
use super::record::{Record, Status, Stored, now, select_jobs};
use crate::error::{Code, Error, Result};
use std::time::Duration;

#[derive(Clone)]
pub struct Idempotency {
    pub key: String,
    /// Of the job as it was sent.
    pub digest: Vec<u8>,
}

pub struct NewJob {
    pub task: &'static str,
    pub lane: &'static str,
    pub parts: usize,
    pub items: Vec<(Item, Vec<u8>)>,
    /// A fit takes as many particles as this allows, so it stays the same for every attempt.
    pub max_memory_bytes: usize,
    pub max_run_time: Duration,
    pub idempotency: Option<Idempotency>,
}

impl Connection {
    /// False if its idempotency key is taken.
    async fn insert(&mut self, stored: &Stored, job: &NewJob) -> Result<bool> {
        let sql = "INSERT INTO motes_jobs
            (id, status, task, created_at, parts, max_run_millis, max_memory_bytes, idempotency_key, digest)
            VALUES ($1, 'queued', $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING";
        let args = [
            Text(&stored.id),
            Text(job.task),
            Int(stored.created_at),
            Int(stored.parts),
            Int(job.max_run_time.as_millis() as i64),
            Int(job.max_memory_bytes as i64),
            MaybeText(job.idempotency.as_ref().map(|each| &*each.key)),
            Bytes(job.idempotency.as_ref().map_or(&[], |each| &each.digest)),
        ];
        if self.execute(sql, &args).await? == 0 {
            return Ok(false);
        }
        for (item, bytes) in &job.items {
            self.add_item(&stored.id, *item, bytes).await?;
        }
        let steps = if job.parts == 1 { vec![Step::Whole] } else { (0..job.parts).map(Step::Part).collect() };
        self.push(job.lane, &stored.id, steps, false).await?;
        Ok(true)
    }

    async fn count(&mut self, status: Status) -> Result<i64> {
        let count = self.one("SELECT COUNT(*) FROM motes_jobs WHERE status = $1", &[Text(status.name())]).await?;
        Ok(count.map_or(0, |(count,)| count))
    }

    /// Ends a job that has not ended yet. Its tickets stay in the queue, to be dropped by whoever gets them.
    pub(super) async fn end(&mut self, id: &str, status: Status, error: Option<&Error>) -> Result<bool> {
        let sql = "UPDATE motes_jobs SET status = $2, error = $3, finished_at = $4, progress = NULL
            WHERE id = $1 AND finished_at IS NULL";
        let error = error.map(|error| serde_json::to_string(error).expect("an error is JSON"));
        if self.execute(sql, &[Text(id), Text(status.name()), MaybeText(error.as_deref()), Int(now())]).await? == 0 {
            return Ok(false);
        }
        self.remove_scratch(id).await?;
        self.announce(id);
        Ok(true)
    }
}

impl Store {
    /// The job as it was accepted, with a subscription to its end. None if another job has its idempotency key.
    pub async fn add(&self, job: NewJob, max_queue: u32) -> Result<Option<(Record, Subscription)>> {
        let stored = Stored {
            id: new_id().to_string(),
            status: Status::Queued.name().to_owned(),
            task: job.task.to_owned(),
            created_at: now(),
            parts: job.parts as i64,
            ..Stored::default()
        };
        let end = self.subscribe(&stored.id);
        let added = self.write(move |db| {
            Box::pin(async move {
                if db.count(Status::Queued).await? >= max_queue.into() {
                    let message = format!("the queue is full: the limit is {max_queue} waiting jobs (`--max-queue`)");
                    return Ok(Err(Error::new(Code::QueueFull, message)));
                }
                Ok(Ok(db.insert(&stored, &job).await?.then_some(stored)))
            })
        });
        Ok(added.await??.map(|stored| (stored.into(), end)))
    }

    /// The id of the job that has this key.
    pub async fn find(&self, Idempotency { key, digest }: &Idempotency) -> Result<Option<String>> {
        let sql = "SELECT id, digest FROM motes_jobs WHERE idempotency_key = $1";
        match self.reader().await?.one::<(String, Vec<u8>)>(sql, &[Text(key)]).await? {
            Some((id, stored)) if stored != *digest => Err(Error::new(
                Code::Conflict,
                format!("this `Idempotency-Key` belongs to the job {id}, which differs"),
            )),
            found => Ok(found.map(|(id, _)| id)),
        }
    }

    /// Without its result.
    pub async fn record(&self, id: &str) -> Result<Option<Record>> {
        Ok(self.reader().await?.one::<Stored>(select_jobs!("WHERE id = $1"), &[Text(id)]).await?.map(Record::from))
    }

    /// The newest first.
    pub async fn list(&self, status: Option<Status>, before: Option<&str>, count: usize) -> Result<Vec<Record>> {
        // It sorts after every id.
        let (before, count, mut db) = (Text(before.unwrap_or("~")), Int(count as i64), self.reader().await?);
        let page: Vec<Stored> = match status {
            None => db.all(select_jobs!("WHERE id < $1 ORDER BY id DESC LIMIT $2"), &[before, count]).await?,
            Some(status) => {
                let sql = select_jobs!("WHERE id < $1 AND status = $3 ORDER BY id DESC LIMIT $2");
                db.all(sql, &[before, count, Text(status.name())]).await?
            }
        };
        Ok(page.into_iter().map(Record::from).collect())
    }

    pub async fn count(&self, status: Status) -> Result<i64> {
        self.reader().await?.count(status).await
    }

    /// False if it had ended, or does not exist.
    pub async fn cancel(&self, id: String) -> Result<bool> {
        let error = Error::new(Code::Cancelled, "the job was cancelled");
        self.write(|db| Box::pin(async move { db.end(&id, Status::Cancelled, Some(&error)).await })).await
    }

    /// False if it does not exist.
    pub async fn remove(&self, id: String) -> Result<bool> {
        self.write(|db| {
            Box::pin(async move {
                db.announce(&id);
                Ok(db.execute("DELETE FROM motes_jobs WHERE id = $1", &[Text(&id)]).await? == 1)
            })
        })
        .await
    }

    /// Removes some of the jobs that ended longer ago, so that other writes need not wait for all. Says how many.
    pub async fn remove_older_than(&self, age: Duration) -> Result<u64> {
        let sql = "DELETE FROM motes_jobs WHERE id IN (SELECT id FROM motes_jobs WHERE finished_at < $1 LIMIT 100)";
        self.write(move |db| Box::pin(async move { db.execute(sql, &[Int(now() - age.as_millis() as i64)]).await }))
            .await
    }
}
