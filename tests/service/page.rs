//! The routes that the page uses. The page itself is tested in `web/tests`.

use crate::harness::jobs::{self, with};
use crate::harness::{Server, Site, motes};
use serde_json::json;

#[test]
fn the_page_is_open_under_its_policy_and_its_routes_are_not() {
    let site = Site::sqlite();
    let server = Server::start(motes().arg("serve").args(site.flags()).env("MOTES_TOKEN", "a-token"));
    for (path, kind) in
        [("/", "text/html"), ("/web/app/main.js", "text/javascript"), ("/examples/radar/model.ssm", "text/plain")]
    {
        let reply = server.get(path);
        assert_eq!(
            (reply.status, reply.headers["content-type"].to_str().unwrap().split(';').next()),
            (200, Some(kind))
        );
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'; script-src 'self';") && !policy.contains("unsafe"));
    }
    server.get("/web/package.json").assert_error(404, "not_found", "no such route");
    let id = server.post("", &[("authorization", "Bearer a-token")], &jobs::small(1)).id();
    let views = ["job.json", "observations", "plots.html"].map(|view| ("GET", format!("/v1/jobs/{id}/{view}")));
    let drafts = [("GET", "tasks"), ("GET", "examples"), ("POST", "check"), ("POST", "convert")];
    for (method, path) in drafts.map(|(method, name)| (method, format!("/v1/{name}"))).into_iter().chain(views) {
        server.send(method, &path, &[]).assert_error(401, "unauthorized", "Bearer");
    }
}

#[test]
fn a_draft_is_checked_and_a_file_is_read_with_nothing_stored() {
    let site = Site::sqlite();
    let server = site.serve(&[]);
    let post =
        |path: &str, kind: &str, body: &[u8]| server.try_send("POST", path, &[("content-type", kind)], body).unwrap();
    let check = |model: &str| {
        post("/v1/check", "application/json", json!({"task": "fit", "model": model}).to_string().as_bytes())
    };
    let checked =
        check("param b[2]; state x; obs y[2]; initial { x = b[0] }; observation { y ~ normal(x, 1) }").json(200);
    assert_eq!((&checked["parameters"], &checked["wanted"]), (&json!(["b[2]"]), &json!(["time", "y[0]", "y[1]"])));
    check("state x\ninitial { x = z }").assert_error(422, "invalid_model", "line 2");

    let convert = |bytes| post("/v1/convert?column=time&column=y", "application/octet-stream", bytes);
    assert_eq!(convert(b"y;H\xf6he\n1;2\n").json(200), json!({"csv": "y;Höhe\n1;2\n", "headers": ["y", "Höhe"]}));
    assert_eq!(convert(br#"[{"y": 1}, {"y": 2}]"#).json(200), json!({"csv": {"y": [1, 2]}, "headers": ["y"]}));
    assert_eq!(
        convert(include_bytes!("../engine/files/dates.parquet")).json(200)["headers"],
        json!(["site", "time", "u"])
    );
    convert(b"PK\x03\x04 and no more").assert_error(422, "invalid_data", "workbook");
    post("/v1/convert", "text/plain", b"y\n1").assert_error(415, "invalid_request", "application/octet-stream");
    assert!(server.list("").is_empty());

    let variants = server.get("/v1/tasks").json(200);
    let knows = |method: &str| {
        let variant = variants.as_array().unwrap().iter().find(|each| each["method"] == method).unwrap();
        variant["fields"].as_array().unwrap().contains(&json!("chains"))
    };
    assert!(knows("pmmh") && !knows("smc2"));
}

#[test]
fn a_stored_job_can_be_read_back_and_has_plots_once_it_has_succeeded() {
    let site = Site::sqlite();
    let server = site.serve(&[]);
    let id = server.submit(&with(jobs::filter(0..3), json!({"seed": null, "data": "y\n0.5\nNA\n"})));
    let below = |id: &str, view: &str| server.get(&format!("/v1/jobs/{id}/{view}"));
    assert_eq!(server.result(&id), jobs::expected(&below(&id, "job.json").json(200)));
    assert_eq!(below(&id, "observations").json(200)["columns"], json!({"y": [0.5, null]}));
    assert!(below(&id, "plots.html").text.contains(r#""columns":{"y":[0.5,null]}"#));

    let endless = server.submit(&jobs::endless());
    below(&endless, "plots.html").assert_error(409, "conflict", "no result");
    server.send("DELETE", &format!("/v1/jobs/{endless}"), &[]);
    below(&endless, "job.json").assert_error(404, "not_found", &endless);
}
