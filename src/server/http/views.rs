//! The routes that show a stored job: as it was accepted, its observations, and its plots.

use super::api::{Api, job_id, no_job};
use super::failure::{ErrorReply, Reply};
use super::jobs::{parse_result, product};
use super::submit::parse_job;
use crate::error::{Code, Error, Result};
use crate::job::{Checkpoint, Job, MergedTables, Prepared};
use crate::server::store::Item;
use crate::web::{Observed, report};
use axum::Json;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{Html, IntoResponse};
use std::sync::Arc;

async fn stored_job(api: &Api, id: &str) -> Result<Vec<u8>> {
    api.store.item(&job_id(id)?, Item::Job).await?.ok_or_else(|| no_job(id))
}

async fn load_resumed_checkpoint(api: &Api, resumed_id: &str) -> Result<Vec<u8>> {
    api.store.item(&job_id(resumed_id)?, Item::Checkpoint).await?.ok_or_else(|| {
        let message = format!("the earlier rows are unavailable: the resumed job `{resumed_id}` has been deleted");
        Error::new(Code::Conflict, message)
    })
}

/// Read a job as it was accepted, with its seed and its precision
#[utoipa::path(get, path = "/v1/jobs/{id}/job.json", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 200, description = "The job", body = Job),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn job(State(api): State<Arc<Api>>, Path(id): Path<String>) -> Reply {
    Ok(([(header::CONTENT_TYPE, "application/json")], stored_job(&api, &id).await?).into_response())
}

/// Read the observations of a job, as numbers under the model's names
#[utoipa::path(get, path = "/v1/jobs/{id}/observations", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 200, description = "The observations", body = Observed),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn observations(State(api): State<Arc<Api>>, Path(id): Path<String>) -> Reply {
    let text = stored_job(&api, &id).await?;
    Ok(api.examine(move || Ok(Json(Observed::of_job(&parse_job(&text)?)?).into_response())).await?)
}

/// Read the `data`, `inputs` and `t0` that a job runs on. A resumed fit includes the rows of its checkpoint
#[utoipa::path(get, path = "/v1/jobs/{id}/tables", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 200, description = "Fields for another job with the same model", body = MergedTables),
    (status = 409, description = "The job that it resumed has been deleted", body = ErrorReply),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn get_job_tables(State(api): State<Arc<Api>>, Path(id): Path<String>) -> Reply {
    let text = stored_job(&api, &id).await?;
    let job = api.examine(move || parse_job(&text)).await?;
    let resumed = match &job.resume {
        Some(name) => Some(load_resumed_checkpoint(&api, name).await?),
        None => None,
    };
    let limits = api.settings.limits();
    let response = api.examine(move || {
        let checkpoint = resumed.map(|bytes| Checkpoint::from_bytes(&bytes, &id)).transpose()?;
        let prepared = Prepared::new(job, checkpoint, &limits)?;
        Ok(Json(prepared.merge_tables()).into_response())
    });
    Ok(response.await?)
}

/// Read the plots of a job's result, as one self-contained file
#[utoipa::path(get, path = "/v1/jobs/{id}/plots.html", tag = "jobs", params(("id" = String, Path)), responses(
    (status = 200, description = "The file", body = String, content_type = "text/html"),
    (status = 409, description = "The job has not succeeded", body = ErrorReply),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn plots(State(api): State<Arc<Api>>, Path(id): Path<String>) -> Reply<Html<String>> {
    let (result, text) = (product(&api, &id, Item::Result).await?, stored_job(&api, &id).await?);
    let written = api.examine(move || {
        let job = parse_job(&text)?;
        report(&format!("{} {id}", job.task.name()), &parse_result(&result)?, &Observed::of_job(&job)?)
    });
    Ok(Html(written.await?))
}
