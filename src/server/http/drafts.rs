//! The routes that help to write a job. They store nothing.

use super::api::Api;
use super::failure::{ErrorReply, Reply};
use super::submit::{parse_job, read_body};
use crate::compile::Model;
use crate::data::{Source, Wanted, read_file};
use crate::error::Result;
use crate::job::{Description, FIELDS, Job, Method, Task, data_columns, describe};
use crate::math::Precision;
use crate::web::examples::{self, Example};
use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use serde::Serialize;
use std::sync::Arc;
use utoipa::ToSchema;

/// A task with one of its methods.
#[derive(Serialize, ToSchema)]
pub struct Variant {
    task: Task,
    /// Null for a task that has none.
    method: Option<Method>,
    /// What such a job may have beside `task` and `model`.
    fields: Vec<&'static str>,
}

/// List each task with each of its methods, the default first, and the fields that they know
#[utoipa::path(get, path = "/v1/tasks", tag = "drafts", responses(
    (status = 200, description = "The tasks and methods", body = Vec<Variant>),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn tasks() -> Json<Vec<Variant>> {
    let variants = Task::ALL.iter().flat_map(|&task| {
        let methods = task.methods().iter().copied().map(Some).chain(task.methods().is_empty().then_some(None));
        methods.map(move |method| {
            let known = FIELDS.iter().filter(|field| field.is_known_to(task, method.as_slice()));
            Variant { task, method, fields: known.map(|field| field.name).collect() }
        })
    });
    Json(variants.collect())
}

/// List the examples
#[utoipa::path(get, path = "/v1/examples", tag = "drafts", responses(
    (status = 200, description = "The examples", body = Vec<Example>),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn list_examples() -> Json<Vec<Example>> {
    Json(examples::all())
}

#[derive(Serialize, ToSchema)]
pub struct Checked {
    #[serde(flatten)]
    description: Description,
    /// The names that look for a column: `time`, each input and each observation.
    wanted: Vec<String>,
}

/// Say what a job's model declares, and which columns of its data it matches
///
/// As `motes check` does. The job needs no data and no parameters.
#[utoipa::path(post, path = "/v1/check", tag = "drafts", request_body = Job, responses(
    (status = 200, description = "The model is valid, and fits the data", body = Checked),
    (status = 422, description = "It is not, or does not", body = ErrorReply),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn check(State(api): State<Arc<Api>>, headers: HeaderMap, body: Body) -> Reply<Json<Checked>> {
    let text = read_body(&headers, body, "application/json", api.settings.max_body).await?;
    let checked = api.examine(move || {
        let job = parse_job(&text)?;
        let (description, _) = describe(&job, Precision::F64)?;
        let model = Model::new(&job.model, job.constants.as_ref().unwrap_or(&Default::default()))?;
        Ok(Checked { description, wanted: data_columns(&model, None)?.into_iter().map(|each| each.name).collect() })
    });
    Ok(Json(checked.await?))
}

#[derive(Serialize, ToSchema)]
pub struct Converted {
    /// The value to give as a job's `data`: text, or the object of columns of a JSON file.
    csv: Source,
    headers: Vec<String>,
}

fn converted(bytes: &[u8], wanted: &[Wanted]) -> Result<Converted> {
    let csv = read_file(bytes, wanted)?;
    // A bad cell is for the check of the job to report, since the job may use other columns.
    Ok(Converted { headers: csv.read_headers(wanted)?, csv })
}

/// Turn a data file into a job's table
///
/// The file is text in any usual encoding, JSON, an .xlsx, .xls or .ods workbook, or Parquet. Each may be gzipped.
#[utoipa::path(post, path = "/v1/convert", tag = "drafts",
    request_body(content_type = "application/octet-stream", description = "The file"),
    params(("column" = Option<Vec<String>>, Query, nullable = false,
        description = "The headers to look for, which choose the sheet and the line of headers")),
    responses(
        (status = 200, description = "The table", body = Converted),
        (status = 422, description = "The file cannot be read", body = ErrorReply),
        (status = "default", description = "An error", body = ErrorReply),
    ),
)]
pub async fn convert(
    State(api): State<Arc<Api>>,
    Query(query): Query<Vec<(String, String)>>,
    headers: HeaderMap,
    body: Body,
) -> Reply<Json<Converted>> {
    let bytes = read_body(&headers, body, "application/octet-stream", api.settings.max_body).await?;
    let columns = query.iter().filter(|(key, _)| key == "column");
    let wanted: Vec<_> = columns.map(|(_, header)| Wanted::named(header)).collect();
    Ok(Json(api.examine(move || converted(&bytes, &wanted)).await?))
}
