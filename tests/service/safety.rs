//! Who may use the server.

use crate::harness::jobs::{self, small, with};
use crate::harness::{Server, Site, motes};
use serde_json::json;
use std::os::unix::fs::PermissionsExt;

const TOKEN: &str = "a-token-for-this-test";

#[track_caller]
fn assert_refused(arguments: &[&str], status: i32, cause: &str) -> String {
    let output = motes().args(arguments).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{message}");
    assert!(message.contains(cause), "{message}");
    message
}

#[test]
fn it_does_not_start_unsafely_or_on_a_wrong_setting() {
    let site = Site::sqlite();
    let [place, _] = site.flags();
    assert_refused(&["serve", &place, "--listen=0.0.0.0:0"], 2, "needs a token");
    assert_refused(&["serve", &place, "--listen=0.0.0.0:0", "--token="], 2, "not empty");
    assert_refused(&["serve", &place, "--no-worker"], 2, "needs `--database`");
    assert_refused(&["serve", &place, "--retention=5"], 2, "with its unit");
    assert!(
        !assert_refused(&["worker", "--database=mysql://me:secret@localhost/db"], 2, "postgres://").contains("secret")
    );
    let empty = tempfile::tempdir().unwrap();
    let absent = format!("--database=postgres://me:secret@localhost/db?host={}", empty.path().display());
    assert!(!assert_refused(&["worker", &absent], 1, "database is unavailable").contains("secret"));

    let _first = site.serve(&[]);
    assert_refused(&["serve", &place, "--listen=127.0.0.1:0"], 1, "another `motes serve` has it");
}

#[test]
fn with_no_flag_it_keeps_jobs_in_a_private_folder() {
    let home = tempfile::tempdir().unwrap();
    Server::start(motes().arg("serve").env("HOME", home.path()).env_remove("XDG_DATA_HOME")).run(&small(1));
    let folder = home.path().join(".local/share/motes");
    assert!(folder.join("jobs.sqlite").exists());
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_token_guards_every_job_and_is_never_shown() {
    let site = Site::sqlite();
    let server =
        Server::start(motes().args(["serve", "--log-level=debug"]).args(site.flags()).env("MOTES_TOKEN", TOKEN));
    let bearer = format!("Bearer {TOKEN}");
    let job = format!("/v1/jobs/{}", server.post("", &[("authorization", &bearer)], &small(1)).id());
    let below = |rest| format!("{job}/{rest}");
    let reads =
        ["/v1/jobs", "/v1/devices", "/metrics", &job, &below("events"), &below("result.csv")].map(str::to_owned);
    let changes = [("POST", "/v1/jobs".to_owned()), ("POST", below("cancel")), ("DELETE", job.clone())];
    for (method, path) in reads.map(|path| ("GET", path)).into_iter().chain(changes) {
        let reply = server.send(method, &path, &[]);
        reply.assert_error(401, "unauthorized", "Bearer");
        assert_eq!(reply.headers["www-authenticate"], "Bearer");
        for wrong in ["Bearer", TOKEN, &bearer[..bearer.len() - 1], &format!("{bearer}s"), &format!("Basic {TOKEN}")] {
            assert_eq!(server.send(method, &path, &[("authorization", wrong)]).status, 401);
        }
    }
    // Behind a proxy, it has another name.
    assert_eq!(server.send("GET", &job, &[("authorization", &bearer), ("host", "motes.example")]).status, 200);
    assert_eq!(server.get("/healthz").status, 200);
    assert!(server.process.log().contains("answered") && !server.process.log().contains(&TOKEN[..12]));
    let help = motes().args(["serve", "--help"]).env("MOTES_TOKEN", TOKEN).output().unwrap();
    assert!(!String::from_utf8(help.stdout).unwrap().contains(TOKEN));
}

#[test]
fn a_page_from_another_origin_can_neither_submit_nor_read() {
    let site = Site::sqlite();
    let server = site.serve(&[]);
    for origin in ["https://other.example", "null", "http://localhost:1"] {
        server.post("", &[("origin", origin)], &small(1)).assert_error(403, "forbidden", origin);
        server.send("GET", "/v1/jobs", &[("origin", origin)]).assert_error(403, "forbidden", origin);
        let preflight =
            server.send("OPTIONS", "/v1/jobs", &[("origin", origin), ("access-control-request-method", "POST")]);
        assert!(!preflight.headers.contains_key("access-control-allow-origin"));
    }
    for host in ["other.example", "localhost.other.example:8080", "127.0.0.1.other.example"] {
        let headers = [("host", host), ("origin", &format!("http://{host}"))];
        server.send("GET", "/v1/jobs", &headers).assert_error(403, "forbidden", host);
    }
    for kind in ["text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"] {
        let reply = server.try_send("POST", "/v1/jobs", &[("content-type", kind)], small(1).to_string().as_bytes());
        reply.unwrap().assert_error(415, "invalid_request", "application/json");
    }
    assert!(server.list("").is_empty());
    for host in ["localhost:8080", "[::1]:8080"] {
        assert_eq!(server.post("", &[("host", host), ("origin", &format!("http://{host}"))], &small(1)).status, 202);
    }
}

#[test]
fn no_field_names_a_file() {
    let site = Site::sqlite();
    let server = site.serve(&[]);
    let example = |name| format!("{}/examples/volatility/{name}", env!("CARGO_MANIFEST_DIR"));
    for (fields, code) in [
        (json!({"data": example("returns.csv")}), "invalid_data"),
        (json!({"model": example("model.ssm")}), "invalid_model"),
        (json!({"resume": example("returns.csv")}), "invalid_checkpoint"),
        (json!({"checkpoint": example("written")}), "invalid_job"),
    ] {
        assert_eq!(server.post("", &[], &with(jobs::filter(0..5), fields)).json(422)["error"]["code"], code);
    }
}
