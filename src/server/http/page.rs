//! The web page, its files, and those of the examples.

use crate::web::files;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

/// Only the page's own files run, it talks to this server alone, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub const ROUTES: [&str; 3] = ["/", "/web/{*path}", "/examples/{*path}"];

pub async fn file(uri: Uri) -> Response {
    let path = uri.path().strip_prefix('/').filter(|path| !path.is_empty()).unwrap_or("web/app/index.html");
    let Some(bytes) = files::get(path) else { return StatusCode::NOT_FOUND.into_response() };
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    // Never from a cache, which after an upgrade would mix the modules of two releases.
    let headers =
        [(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY), (header::CACHE_CONTROL, "no-cache")];
    (headers, bytes).into_response()
}
