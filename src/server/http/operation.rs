//! What an operator looks at: health, devices and figures.

use super::api::Api;
use super::failure::{ErrorReply, Reply};
use crate::error::{Code, Error};
use crate::job::Inventory;
use crate::server::store::Status;
use crate::server::threads::blocking;
use axum::Json;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use serde::Serialize;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const BUCKETS: [f64; 11] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, 600.0, 3600.0, 86400.0];

/// The first call starts the recording, for the whole process.
pub fn recorder() -> &'static PrometheusHandle {
    static HANDLE: OnceLock<PrometheusHandle> = OnceLock::new();
    HANDLE.get_or_init(|| {
        let recorder = PrometheusBuilder::new().set_buckets(&BUCKETS).expect("there are buckets").build_recorder();
        let handle = recorder.handle();
        if metrics::set_global_recorder(recorder).is_err() {
            tracing::warn!("the program has a recorder of its own, so /metrics is empty");
        }
        handle
    })
}

/// A histogram keeps every value until this sorts it into a bucket, even if nobody asks for the figures.
pub async fn keep_figures_small() {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        recorder().run_upkeep();
    }
}

/// Logs and counts each request. Labels come from our routes alone, so that there are only so many.
pub async fn observe(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    let method = ["GET", "POST", "DELETE"].into_iter().find(|name| request.method() == name).unwrap_or("other");
    let start = Instant::now();
    let response = next.run(request).await;
    let (status, seconds) = (response.status().as_u16(), start.elapsed().as_secs_f64());
    tracing::debug!(method, route, status, seconds, "answered");
    metrics::histogram!("motes_http_request_seconds", "method" => method, "route" => route.clone()).record(seconds);
    metrics::counter!("motes_http_requests_total", "method" => method, "route" => route, "status" => status.to_string())
        .increment(1);
    response
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Health {
    /// Always `ok`.
    status: &'static str,
    version: &'static str,
}

/// Check that the server and its database answer
#[utoipa::path(get, path = "/healthz", tag = "operation", security(()), responses(
    (status = 200, description = "They do", body = Health),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn health(State(api): State<Arc<Api>>) -> Reply<Json<Health>> {
    let silent = |_| Error::new(Code::Unavailable, "the job database is unavailable: it has not answered in 2 s");
    tokio::time::timeout(Duration::from_secs(2), api.store.ping()).await.map_err(silent)??;
    Ok(Json(Health { status: "ok", version: env!("CARGO_PKG_VERSION") }))
}

/// List the processor and the adapters of the server's own machine
#[utoipa::path(get, path = "/v1/devices", tag = "operation", responses(
    (status = 200, description = "The devices", body = Inventory),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn devices(State(api): State<Arc<Api>>) -> Reply<Json<Inventory>> {
    Ok(Json(blocking(move || Ok(api.devices.inventory())).await?))
}

/// Read the figures for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "operation", responses(
    (status = 200, description = "The figures", body = String, content_type = "text/plain"),
    (status = "default", description = "An error", body = ErrorReply),
))]
pub async fn figures(State(api): State<Arc<Api>>) -> Response {
    let counts = tokio::try_join!(api.store.count(Status::Queued), api.store.count(Status::Running));
    metrics::gauge!("motes_database_up").set(u8::from(counts.is_ok()));
    if let Ok((queued, running)) = counts {
        metrics::gauge!("motes_jobs", "status" => Status::Queued.name()).set(queued as f64);
        metrics::gauge!("motes_jobs", "status" => Status::Running.name()).set(running as f64);
    }
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], recorder().render()).into_response()
}
