//! The routes, and what wraps them all.

mod api;
mod drafts;
mod events;
mod failure;
mod guard;
mod jobs;
mod operation;
mod page;
mod submit;
mod transient;
mod views;

pub use api::Api;

use axum::http::{HeaderValue, header};
use axum::middleware::{from_fn, from_fn_with_state, map_response};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::RequestBodyTimeoutLayer;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

#[derive(OpenApi)]
#[openapi(security((), ("token" = [])), components(schemas(failure::ErrorReply)))]
struct Description;

fn router(api: &Arc<Api>) -> Router {
    let (routes, mut description) = OpenApiRouter::with_openapi(Description::openapi())
        .routes(routes!(submit::submit, jobs::list))
        .routes(routes!(jobs::read, jobs::delete))
        .routes(routes!(jobs::cancel))
        .routes(routes!(jobs::csv))
        .routes(routes!(events::events))
        .routes(routes!(views::job))
        .routes(routes!(views::observations))
        .routes(routes!(views::get_job_tables))
        .routes(routes!(views::plots))
        .routes(routes!(drafts::tasks))
        .routes(routes!(drafts::list_examples))
        .routes(routes!(drafts::check))
        .routes(routes!(drafts::convert))
        .routes(routes!(operation::devices))
        .routes(routes!(operation::health))
        .routes(routes!(operation::figures))
        .split_for_parts();
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", token);
    page::ROUTES
        .into_iter()
        .fold(routes, |routes, path| routes.route(path, get(page::file)))
        .route("/openapi.json", get(async move || Json(description)))
        .layer(RequestBodyTimeoutLayer::new(Duration::from_secs(60)))
        .layer(from_fn_with_state(api.clone(), guard::admit))
        .layer(CatchPanicLayer::new())
        .layer(map_response(failure::in_one_form))
        .layer(SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")))
        .layer(from_fn(operation::observe))
        .with_state(api.clone())
}

/// Ends when the process is stopping and every request has its answer.
pub async fn serve(listener: TcpListener, api: &Arc<Api>) {
    operation::recorder();
    // Or the last packet of a reply waits for the client to acknowledge the one before.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let serving = axum::serve(listener, router(api)).with_graceful_shutdown(api.stopping.clone().cancelled_owned());
    tokio::select! {
        _ = serving.into_future() => {}
        () = operation::keep_figures_small() => {}
    }
}
