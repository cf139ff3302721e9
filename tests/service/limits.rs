//! Requests that ask too much, or are wrong.

use crate::harness::Site;
use crate::harness::jobs::{self, small, with};
use serde_json::json;

on_both_databases![a_full_queue_refuses_until_there_is_room, a_job_stops_at_the_limit_on_run_time];

fn a_full_queue_refuses_until_there_is_room(site: &Site) {
    let server = site.serve(&["--max-queue=2"]);
    server.await_attempt(&server.submit(&jobs::endless()), 1);
    let key = [("idempotency-key", "last")];
    let waiting = [server.submit(&jobs::endless()), server.post("", &key, &jobs::endless()).id()];
    let refusal = server.post("", &[], &small(1));
    refusal.assert_error(429, "queue_full", "2 waiting jobs (`--max-queue`)");
    assert!(refusal.headers.contains_key("retry-after"));
    assert_eq!(server.post("", &key, &jobs::endless()).id(), waiting[1]);
    server.cancel(&waiting[0]);
    assert_eq!(server.run(&small(1))["status"], "succeeded");
}

fn a_job_stops_at_the_limit_on_run_time(site: &Site) {
    let server = site.serve(&["--max-run-time=700ms"]);
    server.post("", &[], &jobs::endless()).assert_error(422, "limit_exceeded", "`--max-run-time`");
    let stopped = server.run(&with(jobs::pmmh(500_000), json!({"backend": "cpu"})));
    assert_eq!((&stopped["status"], &stopped["error"]["code"]), (&json!("failed"), &json!("limit_exceeded")));
    assert!(stopped["error"]["message"].as_str().unwrap().contains("0.7 s (`--max-run-time`)"));
}

#[test]
fn a_job_past_a_limit_is_refused() {
    let site = Site::sqlite();
    let server = site.serve(&["--max-body=1", "--max-memory=8", "--max-result=1000"]);
    let padded = |bytes| {
        with(small(1), json!({"model": format!("{}#{}", small(1)["model"].as_str().unwrap(), " ".repeat(bytes))}))
    };
    server.post("", &[], &padded(20 << 20)).assert_error(413, "limit_exceeded", "1 MiB (`--max-body`)");
    let unsized_body = [("transfer-encoding", "chunked")];
    server.post("", &unsized_body, &padded(1 << 20)).assert_error(413, "limit_exceeded", "`--max-body`");
    server.post("", &[], &jobs::likelihood(10_000_000, 5, 1)).assert_error(422, "limit_exceeded", "limit is 8 MiB");
    server.post("", &[], &jobs::filter(0..750)).assert_error(422, "limit_exceeded", "the limit is 1000");
    assert!(server.list("").is_empty());
    assert_eq!(server.post("?wait=60", &unsized_body, &padded(1000)).json(200)["status"], "succeeded");
}

#[test]
fn every_error_has_the_one_form() {
    let site = Site::sqlite();
    let server = site.serve(&[]);
    for (path, status, code, cause) in [
        ("/nowhere", 404, "not_found", "route"),
        ("/v1/jobs/7", 404, "not_found", "`7`"),
        ("/v1/jobs/%00", 404, "not_found", "no job"),
        ("/v1/jobs/%FF", 400, "invalid_request", "UTF-8"),
        ("/v1/jobs/01ARZ3NDEKTSV4RRFFQ69G5FAV/events", 404, "not_found", "no job"),
        ("/v1/jobs/01ARZ3NDEKTSV4RRFFQ69G5FAV?wait=NaN", 400, "invalid_request", "`wait`"),
        ("/v1/jobs?status=done", 400, "invalid_request", "`succeeded`"),
        ("/v1/jobs?limit=0", 400, "invalid_request", "`limit`"),
        ("/v1/jobs?before=7", 400, "invalid_request", "`before`"),
        ("/v1/jobs?page=2", 400, "invalid_request", "`page`"),
    ] {
        server.get(path).assert_error(status, code, cause);
    }
    let reply = server.send("DELETE", "/v1/jobs", &[]);
    reply.assert_error(405, "invalid_request", "method");
    assert!(reply.headers["allow"].to_str().unwrap().contains("POST"));
    for (body, cause) in
        [(&b"{"[..], "not valid JSON"), (b"\xff", "UTF-8"), (b"[]", "JSON object"), (&[b'['; 9999], "JSON")]
    {
        let reply = server.try_send("POST", "/v1/jobs", &[("content-type", "application/json")], body);
        reply.unwrap().assert_error(422, "invalid_job", cause);
    }
    server.post("", &[], &with(small(1), json!({"particle": 5}))).assert_error(422, "invalid_job", "`particles`");
    server.post("?wait=-1", &[], &small(1)).assert_error(400, "invalid_request", "`wait`");
    server.post("", &[("idempotency-key", &"k".repeat(256))], &small(1)).assert_error(400, "invalid_request", "255");
    assert!(server.list("").is_empty());
}
