//! The routes that read, list, cancel and delete jobs.

use super::api::{Api, job_id, no_job};
use super::failure::{ErrorReply, Reply};
use crate::error::{Code, Error, Result};
use crate::server::store::{Item, Record, Status, Subscription};
use crate::server::threads::blocking;
use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::sync::Arc;
use std::time::{Duration, Instant};
use utoipa::{IntoParams, ToSchema};

/// Between looks at a job, in case the news of its end was lost.
const LOOK_TIME: Duration = Duration::from_secs(1);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Waiting {
    /// The seconds to wait for the job to end
    #[param(minimum = 0, maximum = 86400)]
    wait: Option<f64>,
}

impl Waiting {
    pub fn deadline(&self) -> Result<Instant> {
        match self.wait.unwrap_or(0.0) {
            seconds @ 0.0..=86400.0 => Ok(Instant::now() + Duration::from_secs_f64(seconds)),
            _ => Err(Error::new(Code::InvalidRequest, "`wait` must be from 0 to 86400 seconds")),
        }
    }
}

/// Keeps `record` up to date until the job ends, the time is up or the server stops. `end` is older than `record`.
pub async fn follow(api: &Api, record: &mut Record, mut end: Subscription, deadline: Instant) -> Result<()> {
    while !record.status.has_ended() && !api.stopping.is_cancelled() && Instant::now() < deadline {
        let patience = deadline.saturating_duration_since(Instant::now()).min(LOOK_TIME);
        api.stopping.run_until_cancelled(end.wait(patience)).await;
        match api.record(&record.id).await {
            Ok(newer) => *record = newer,
            // The database may be back before the deadline.
            Err(error) if error.code == Code::Unavailable => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

pub fn parse_result(stored: &[u8]) -> Result<Box<RawValue>> {
    let damaged = |error| Error::new(Code::Internal, format!("the stored result is damaged: {error}"));
    serde_json::from_slice(stored).map_err(damaged)
}

/// Something that only a job that has succeeded has.
pub async fn product(api: &Api, id: &str, item: Item) -> Result<Vec<u8>> {
    let Record { id, status, .. } = api.record(&job_id(id)?).await?;
    let absent = || Error::new(Code::Conflict, format!("the job has no result: its status is `{}`", status.name()));
    api.store.item(&id, item).await?.ok_or_else(absent)
}

pub async fn with_result(api: &Api, mut record: Record) -> Result<Response> {
    if record.status != Status::Succeeded {
        return Ok(Json(record).into_response());
    }
    let result = api.store.item(&record.id, Item::Result).await?.ok_or_else(|| no_job(&record.id))?;
    blocking(move || {
        record.result = Some(parse_result(&result)?);
        Ok(Json(record).into_response())
    })
    .await
}

/// Read a job, with its result or its error once it has ended
#[utoipa::path(get, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path), Waiting), responses(
    (status = 200, description = "The job", body = Record),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn read(State(api): State<Arc<Api>>, Path(id): Path<String>, Query(waiting): Query<Waiting>) -> Reply {
    let (id, deadline) = (job_id(&id)?, waiting.deadline()?);
    let end = api.store.subscribe(&id);
    let mut record = api.record(&id).await?;
    follow(&api, &mut record, end, deadline).await?;
    Ok(with_result(&api, record).await?)
}

/// Read the result of a job as one table
#[utoipa::path(get, path = "/v1/jobs/{id}/result.csv", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 200, description = "The table", body = String, content_type = "text/csv"),
    (status = 409, description = "The job has not succeeded", body = ErrorReply),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn csv(State(api): State<Arc<Api>>, Path(id): Path<String>) -> Reply {
    let table = product(&api, &id, Item::Csv).await?;
    Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], table).into_response())
}

/// Stop a job. One that has ended stays as it is
#[utoipa::path(post, path = "/v1/jobs/{id}/cancel", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 200, description = "The job, without its result", body = Record),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn cancel(State(api): State<Arc<Api>>, Path(id): Path<String>) -> Reply<Json<Record>> {
    let id = job_id(&id)?;
    if api.store.cancel(id.clone()).await? {
        tracing::info!(job = id, status = Status::Cancelled.name(), "ended");
        metrics::counter!("motes_jobs_ended_total", "status" => Status::Cancelled.name()).increment(1);
    }
    Ok(Json(api.record(&id).await?))
}

/// Remove a job with its result and its checkpoint, and stop it if it runs
#[utoipa::path(delete, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 204, description = "It is gone"),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn delete(State(api): State<Arc<Api>>, Path(id): Path<String>) -> Reply<StatusCode> {
    if !api.store.remove(job_id(&id)?).await? {
        return Err(no_job(&id).into());
    }
    tracing::info!(job = id, "deleted");
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// Only the jobs with this status
    #[param(inline)]
    status: Option<Status>,
    /// The most jobs on a page
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// Only the jobs older than this one: the `next` of the page before
    #[param(pattern = "^[0-9A-HJKMNP-TV-Z]{26}$")]
    before: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Page {
    jobs: Vec<Record>,
    /// The `before` of the next page, or null on the last.
    next: Option<String>,
}

/// List the jobs, the newest first, without their results
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs", params(Listing), responses(
    (status = 200, description = "A page", body = Page),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn list(State(api): State<Arc<Api>>, Query(listing): Query<Listing>) -> Reply<Json<Page>> {
    let wrong = |message| Error::new(Code::InvalidRequest, message);
    let limit = Some(listing.limit.unwrap_or(100)).filter(|limit| (1..=1000).contains(limit));
    let limit = limit.ok_or_else(|| wrong("`limit` must be from 1 to 1000"))?;
    let before =
        listing.before.as_deref().map(job_id).transpose().map_err(|_| wrong("`before` must be the id of a job"))?;
    let mut jobs = api.store.list(listing.status, before.as_deref(), limit + 1).await?;
    let next = (jobs.len() > limit).then(|| jobs[limit - 1].id.clone());
    jobs.truncate(limit);
    Ok(Json(Page { jobs, next }))
}
