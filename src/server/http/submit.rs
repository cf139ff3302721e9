//! The route that takes a job: it is checked in full, and on the disk, before it is acknowledged.

use super::api::{Api, job_id};
use super::failure::{ErrorReply, Failure, Reply};
use super::jobs::{Waiting, follow, with_result};
use super::transient;
use crate::error::{Code, Error, Result};
use crate::job::{BackendChoice, Checkpoint, Job, Prepared};
use crate::server::lanes;
use crate::server::store::{Idempotency, Item, NewJob, Record, Subscription};
use crate::server::threads::blocking;
use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use futures_util::StreamExt;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use std::time::Duration;

enum Accepted {
    /// New or with the same key, and with a subscription to its end.
    Stored(Record, Subscription),
    /// It has its result.
    Transient(Record),
}

/// Submit a job
#[utoipa::path(post, path = "/v1/jobs", tag = "jobs", request_body(content = Job, example = json!({
        "task": "filter",
        "model": "state x; obs y; initial { x ~ normal(0, 1) }; transition { x ~ normal(x, 1) }; observation { y ~ normal(x, 1) }",
        "data": {"y": [0.2, null, 0.3]},
    })),
    params(Waiting, ("Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1, max_length = 255,
        description = "A second request with this key and the same job gets the first one's job"),
        ("Prefer" = Option<String>, Header, nullable = false,
        description = "`transient` lets a small job run at once and not be stored. Its reply then has no `Location`")),
    responses(
        (status = 200, description = "The job has ended", body = Record, headers(("Location" = String))),
        (status = 202, description = "The job is stored, and will run", body = Record, headers(("Location" = String))),
        (status = 409, description = "The key belongs to another job, or the job to resume has not ended", body = ErrorReply),
        (status = 413, description = "The request is too large", body = ErrorReply),
        (status = 422, description = "The job is invalid, or past a limit", body = ErrorReply),
        (status = 429, description = "The queue is full", body = ErrorReply),
        (status = "default", description = "An error", body = ErrorReply),
    ),
)]
pub async fn submit(
    State(api): State<Arc<Api>>,
    Query(waiting): Query<Waiting>,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let (deadline, key) = (waiting.deadline()?, idempotency_key(&headers)?);
    let text = read_body(&headers, body, "application/json", api.settings.max_body).await?;
    // In a task of its own, so that a client who hangs up does not free a checker that is still at work.
    let accepted = tokio::spawn(accept(api.clone(), text, key, transient::is_preferred(&headers))).await;
    let (mut record, end) = match accepted.map_err(|error| Error::new(Code::Internal, error.to_string()))?? {
        Accepted::Stored(record, end) => (record, end),
        Accepted::Transient(record) => {
            return Ok(([("preference-applied", transient::PREFERENCE)], Json(record)).into_response());
        }
    };

    let location = [(header::LOCATION, format!("/v1/jobs/{}", record.id))];
    follow(&api, &mut record, end, deadline).await?;
    Ok(match record.status.has_ended() {
        true => (location, with_result(&api, record).await.map_err(Failure::from)).into_response(),
        false => (StatusCode::ACCEPTED, location, Json(record)).into_response(),
    })
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>> {
    let Some(key) = headers.get("idempotency-key") else { return Ok(None) };
    let key = key.to_str().ok().filter(|key| (1..=255).contains(&key.len()));
    let wrong = || Error::new(Code::InvalidRequest, "the `Idempotency-Key` must be 1 to 255 ASCII characters");
    Ok(Some(key.ok_or_else(wrong)?.to_owned()))
}

pub async fn read_body(headers: &HeaderMap, body: Body, wanted_type: &str, max_mebibytes: u32) -> Reply<Vec<u8>> {
    let field = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    // No form can send the types that we want, and a script from another origin would have to ask first.
    if !field(header::CONTENT_TYPE).split(';').next().is_some_and(|kind| kind.trim().eq_ignore_ascii_case(wanted_type))
    {
        let error = Error::new(Code::InvalidRequest, format!("send the body with `Content-Type: {wanted_type}`"));
        return Err(Failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
    }
    let (most, declared) = ((max_mebibytes as usize) << 20, field(header::CONTENT_LENGTH).parse().unwrap_or(0));
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while bytes.len().max(declared) <= most {
        let Some(chunk) = chunks.next().await else { return Ok(bytes) };
        let broken = |error| Error::new(Code::InvalidRequest, format!("the request did not arrive whole: {error}"));
        bytes.extend_from_slice(&chunk.map_err(broken)?);
    }
    // Many clients read no reply until they have sent all, and would only see a broken connection.
    tokio::spawn(tokio::time::timeout(Duration::from_secs(10), async move {
        while chunks.next().await.is_some_and(|chunk| chunk.is_ok()) {}
    }));
    let error = Error::limit(format!("the request is too large: the limit is {max_mebibytes} MiB (`--max-body`)"));
    Err(Failure(StatusCode::PAYLOAD_TOO_LARGE, error))
}

pub fn parse_job(text: &[u8]) -> Result<Job> {
    Job::from_json(str::from_utf8(text).map_err(|error| Error::job(format!("the job is not UTF-8: {error}")))?)
}

fn parse(text: &[u8], key: Option<String>) -> Result<(Job, Option<Idempotency>)> {
    let job = parse_job(text)?;
    let idempotency = key.map(|key| Idempotency { key, digest: Sha256::digest(text).to_vec() });
    Ok((job, idempotency))
}

async fn accept(api: Arc<Api>, text: Vec<u8>, key: Option<String>, may_be_transient: bool) -> Result<Accepted> {
    let checker = api.checkers.acquire().await;
    let (job, idempotency) = blocking(move || parse(&text, key)).await?;
    // Before any check, because a repeat gets its answer even if the queue has filled, or what it resumed is gone.
    if let Some(earlier) = repeated(&api, idempotency.as_ref()).await? {
        return Ok(earlier);
    }
    let resumed = match &job.resume {
        Some(id) => Some(checkpoint_of(&api, id).await?),
        None => None,
    };
    let (shared, own) = (api.clone(), idempotency.clone());
    let (prepared, job) = blocking(move || check(&shared, job, resumed, own)).await?;
    if may_be_transient && let Some(record) = transient::run(&api, &prepared).await {
        metrics::counter!("motes_jobs_transient_total", "task" => job.task).increment(1);
        return Ok(Accepted::Transient(record));
    }
    // Freeing a large job takes too long for a thread that answers requests.
    tokio::task::spawn_blocking(move || drop(prepared));
    drop(checker);

    let (task, lane, parts) = (job.task, job.lane, job.parts);
    let Some((record, end)) = api.store.add(job, api.settings.max_queue).await? else {
        let gone = || Error::new(Code::Conflict, "the job with this `Idempotency-Key` has just been deleted");
        return repeated(&api, idempotency.as_ref()).await?.ok_or_else(gone);
    };
    tracing::info!(job = record.id, task, lane, parts, "accepted");
    metrics::counter!("motes_jobs_accepted_total", "task" => task, "lane" => lane).increment(1);
    Ok(Accepted::Stored(record, end))
}

async fn repeated(api: &Api, idempotency: Option<&Idempotency>) -> Result<Option<Accepted>> {
    let Some(idempotency) = idempotency else { return Ok(None) };
    let Some(id) = api.store.find(idempotency).await? else { return Ok(None) };
    let end = api.store.subscribe(&id);
    Ok(api.store.record(&id).await?.map(|record| Accepted::Stored(record, end)))
}

async fn checkpoint_of(api: &Api, name: &str) -> Result<Vec<u8>> {
    let refusal = |code, cause| Error::new(code, format!("`resume` is `{name:.40}`, {cause}"));
    let unknown = || refusal(Code::InvalidCheckpoint, "which is not the id of a job on this server");
    let Record { id, status, .. } =
        api.store.record(&job_id(name).map_err(|_| unknown())?).await?.ok_or_else(unknown)?;
    if !status.has_ended() {
        return Err(refusal(Code::Conflict, "which has not ended yet"));
    }
    let none =
        || refusal(Code::InvalidCheckpoint, "which has no checkpoint: it must succeed with `\"checkpoint\": true`");
    api.store.item(&id, Item::Checkpoint).await?.ok_or_else(none)
}

fn check(
    api: &Api,
    job: Job,
    resumed: Option<Vec<u8>>,
    idempotency: Option<Idempotency>,
) -> Result<(Arc<Prepared>, NewJob)> {
    let (limits, max_run_time, is_shared) = (api.settings.limits(), api.settings.max_run_time, api.store.is_shared());
    let checkpoint = resumed.as_ref().zip(job.resume.as_ref()).map(|(bytes, name)| Checkpoint::from_bytes(bytes, name));
    let prepared = Prepared::new(job, checkpoint.transpose()?, &limits)?;
    let (least, most) = (lanes::least_seconds(&prepared), max_run_time.as_secs_f64());
    if least > most {
        let message = format!(
            "the job would run for over {least:.0} s on any machine, and the limit is {most} s (`--max-run-time`)"
        );
        return Err(Error::limit(message));
    }
    if prepared.job.backend == Some(BackendChoice::Gpu) && !is_shared && api.devices.adapters().is_empty() {
        return Err(Error::device("the server has no GPU adapter (/v1/devices lists them); use the `cpu` back end"));
    }
    let mut items = vec![(Item::Job, serde_json::to_vec(&prepared.job).expect("a job is JSON"))];
    items.extend(resumed.map(|bytes| (Item::Resumed, bytes)));
    let job = NewJob {
        task: prepared.job.task.name(),
        lane: lanes::of(&prepared).name,
        parts: if is_shared { lanes::parts(&prepared) } else { 1 },
        items,
        max_memory_bytes: limits.memory_bytes,
        max_run_time,
        idempotency,
    };
    Ok((Arc::new(prepared), job))
}
