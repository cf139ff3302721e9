//! Every error has one form, whether it is ours or the framework's.

use crate::error::{Code, Error};
use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

#[derive(Serialize, utoipa::ToSchema)]
pub struct ErrorReply {
    error: Error,
}

pub struct Failure(pub StatusCode, pub Error);

pub type Reply<T = Response> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.code {
            Code::InvalidRequest => StatusCode::BAD_REQUEST,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Conflict => StatusCode::CONFLICT,
            Code::QueueFull => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Io | Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            // The rest are faults of the job.
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self(status, error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        if status.is_server_error() {
            tracing::error!(%error, "a request failed");
        }
        let advice = match error.code {
            Code::Unauthorized => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            Code::QueueFull | Code::Unavailable => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (status, advice, Json(ErrorReply { error })).into_response()
    }
}

/// Rewrites the plain errors of the router, the extractors and a panic.
pub async fn in_one_form(response: Response) -> Response {
    let status = response.status();
    let is_json = response.headers().get(header::CONTENT_TYPE) == Some(&HeaderValue::from_static("application/json"));
    if status.as_u16() < 400 || is_json {
        return response;
    }
    let (parts, body) = response.into_parts();
    let text = axum::body::to_bytes(body, 1 << 20).await.unwrap_or_default();
    let error = match status {
        StatusCode::NOT_FOUND => Error::new(Code::NotFound, "there is no such route; /openapi.json lists them"),
        StatusCode::METHOD_NOT_ALLOWED => Error::new(Code::InvalidRequest, "this route does not take that method"),
        _ if status.is_server_error() => Error::new(Code::Internal, "a fault in motes; the server's log has more"),
        _ => Error::new(Code::InvalidRequest, format!("{:.300}", String::from_utf8_lossy(&text))),
    };
    let allowed = parts.headers.get(header::ALLOW).map(|methods| [(header::ALLOW, methods.clone())]);
    (allowed, Failure(status, error)).into_response()
}
