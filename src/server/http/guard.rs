//! Who may ask: the holder of the token or, with no token, this machine. Never a web page from another origin.

use super::api::Api;
use super::failure::Reply;
use super::page;
use crate::error::{Code, Error, Result};
use axum::extract::{MatchedPath, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, header};
use axum::middleware::Next;
use sha2::{Digest, Sha256};
use std::net::IpAddr;
use std::sync::Arc;
use subtle::ConstantTimeEq;

/// These tell nothing of any job.
fn is_open(route: &MatchedPath) -> bool {
    page::ROUTES.iter().chain(&["/healthz", "/openapi.json"]).any(|open| *open == route.as_str())
}

pub async fn admit(State(api): State<Arc<Api>>, request: Request, next: Next) -> Reply {
    let headers = request.headers();
    check_origin(headers)?;
    match &api.settings.token {
        Some(_) if request.extensions().get().is_some_and(is_open) => {}
        Some(token) => check_token(headers, token)?,
        None => check_host(headers)?,
    }
    Ok(next.run(request).await)
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A browser names the page that makes a request, unless that is a plain GET, whose answer it keeps from the page.
fn check_origin(headers: &HeaderMap) -> Result<()> {
    let Some(origin) = text(headers, header::ORIGIN) else { return Ok(()) };
    match origin.split_once("://").zip(text(headers, header::HOST)) {
        Some(((_, page), host)) if page.eq_ignore_ascii_case(host) => Ok(()),
        _ => Err(Error::new(Code::Forbidden, format!("a web page from `{origin:.100}` may not use this server"))),
    }
}

/// A page whose name has been pointed at this machine counts as the same origin, but its `Host` gives it away.
fn check_host(headers: &HeaderMap) -> Result<()> {
    let host = text(headers, header::HOST).unwrap_or_default();
    let is_loopback = |name: &str| {
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    if host.parse::<Authority>().is_ok_and(|authority| is_loopback(authority.host())) {
        return Ok(());
    }
    let message = format!("with no token, the server answers only as localhost, but the `Host` is `{host:.100}`");
    Err(Error::new(Code::Forbidden, message))
}

fn check_token(headers: &HeaderMap, token: &str) -> Result<()> {
    let sent = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let sent = sent.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, sent)| sent.trim());
    // Digests are all as long, so the time tells nothing of the token's length either.
    match sent.is_some_and(|sent| Sha256::digest(sent)[..].ct_eq(&Sha256::digest(token)[..]).into()) {
        true => Ok(()),
        false => Err(Error::new(Code::Unauthorized, "send the server's token as `Authorization: Bearer TOKEN`")),
    }
}
