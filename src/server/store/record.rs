//! What is known of a job, as clients see it.

use super::queue::new_id;
use crate::error::Error;
use crate::inference::Progress;
use crate::job::{Outcome, Task};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl Status {
    pub const ALL: [Self; 5] = [Self::Queued, Self::Running, Self::Succeeded, Self::Failed, Self::Cancelled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = JobRecord)]
pub struct Record {
    pub id: String,
    pub status: Status,
    #[schema(value_type = Task)]
    pub task: String,
    #[schema(format = DateTime)]
    pub created_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    pub started_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    pub finished_at: Option<String>,
    /// How often a worker has taken it, or one of its parts.
    pub attempts: i64,
    /// The pieces that it is cut into, for as many workers.
    pub parts: i64,
    /// Until it ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// If it failed or was cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// If it succeeded. Lists and events leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Outcome>)]
    pub result: Option<Box<RawValue>>,
}

/// A row of `motes_jobs`.
#[derive(Default, sqlx::FromRow)]
pub(super) struct Stored {
    pub id: String,
    pub status: String,
    pub task: String,
    pub created_at: i64,
    pub started_at: Option<i64>,
    pub finished_at: Option<i64>,
    pub attempts: i64,
    pub parts: i64,
    pub parts_done: i64,
    pub progress: Option<String>,
    pub error: Option<String>,
}

/// Selects a [`Stored`]. With `*`, a migration would break the prepared statements of running processes.
macro_rules! select_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT id, status, task, created_at, started_at, finished_at, attempts, parts, parts_done, progress, error ",
            "FROM motes_jobs ",
            $rest
        )
    };
}

pub(super) use select_jobs;

/// As the tables hold a time.
pub(super) fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn date(millis: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(millis).unwrap_or_default())
}

impl Record {
    /// Of a job that has just succeeded, and was never in the database.
    pub fn unstored(task: Task, start: jiff::Timestamp, outcome: &Outcome) -> Self {
        let stored = Stored {
            id: new_id().to_string(),
            status: Status::Succeeded.name().to_owned(),
            task: task.name().to_owned(),
            created_at: start.as_millisecond(),
            started_at: Some(start.as_millisecond()),
            finished_at: Some(now()),
            attempts: 1,
            parts: 1,
            ..Stored::default()
        };
        Self { result: Some(to_raw_value(outcome).expect("a result is JSON")), ..stored.into() }
    }
}

impl From<Stored> for Record {
    fn from(stored: Stored) -> Self {
        let status = Status::ALL.into_iter().find(|status| status.name() == stored.status).unwrap_or(Status::Failed);
        let progress = match stored.parts {
            1 => stored.progress.and_then(|text| serde_json::from_str(&text).ok()),
            parts => Some(Progress { fraction: stored.parts_done as f64 / parts as f64, ..Progress::default() }),
        };
        Self {
            id: stored.id,
            status,
            task: stored.task,
            created_at: date(stored.created_at),
            started_at: stored.started_at.map(date),
            finished_at: stored.finished_at.map(date),
            attempts: stored.attempts,
            parts: stored.parts,
            progress: progress.filter(|_| !status.has_ended()),
            error: stored.error.and_then(|text| serde_json::from_str(&text).ok()),
            result: None,
        }
    }
}
