//! What each route does when nothing goes wrong.

use crate::harness::jobs::{self, expected, small, with};
use crate::harness::{Site, eventually};
use serde_json::{Value, json};

on_both_databases![
    every_task_gives_the_result_of_the_library,
    a_job_is_acknowledged_with_its_seed_fixed,
    only_a_small_job_that_succeeds_is_transient,
    jobs_are_listed_in_pages_and_deleted,
    a_key_makes_one_job_of_many_requests,
    a_job_resumes_another_as_one_run,
    a_long_fit_reports_lets_short_jobs_by_and_stops,
    jobs_go_only_after_a_retention_time,
];

fn every_task_gives_the_result_of_the_library(site: &Site) {
    let server = site.serve(&[]);
    // The paths take more than one chunk of the database.
    let paths = with(small(1), json!({"task": "simulate", "particles": null, "paths": 1500}));
    for job in [small(1), jobs::filter(0..50), jobs::batch(5, 100), paths, jobs::pmmh(40), jobs::smc2(64, 10)] {
        let (ended, outcome) = (server.run(&job), jobs::outcome(&job));
        let id = ended["id"].as_str().unwrap();
        assert_eq!(ended["task"], job["task"]);
        assert_eq!(server.ended(id), ended);
        assert_eq!(server.result(id), jobs::without_run(serde_json::to_value(&outcome).unwrap()));
        let table = server.get(&format!("/v1/jobs/{id}/result.csv"));
        assert_eq!(table.headers["content-type"], "text/csv; charset=utf-8");
        assert_eq!(table.text, outcome.to_csv());
    }
    let failed = server.run(&with(small(1), json!({"params": {"mu": 0, "rho": 0.5, "sigma": -1}})));
    assert_eq!((&failed["status"], &failed["error"]["code"]), (&json!("failed"), &json!("invalid_operation")));
    let table = server.get(&format!("/v1/jobs/{}/result.csv", failed["id"].as_str().unwrap()));
    table.assert_error(409, "conflict", "`failed`");
}

fn a_job_is_acknowledged_with_its_seed_fixed(site: &Site) {
    let server = site.serve(&[]);
    let reply = server.post("", &[], &with(small(0), json!({"seed": null})));
    assert_eq!(reply.json(202)["status"], "queued");
    assert_eq!(reply.headers["location"], format!("/v1/jobs/{}", reply.id()));
    let seed = server.ended(&reply.id())["result"]["run"]["seed"].as_u64().unwrap();
    assert_eq!(server.result(&reply.id()), expected(&small(seed)));
}

fn only_a_small_job_that_succeeds_is_transient(site: &Site) {
    let server = site.serve(&[]);
    let prefer = [("prefer", "respond-async, Transient")];
    // On a busy machine, even a small job may be left to the queue.
    let reply = eventually("a job is transient", || {
        Some(server.post("", &prefer, &small(1))).filter(|reply| !reply.headers.contains_key("location"))
    });
    assert_eq!(reply.headers["preference-applied"], "transient");
    assert_eq!(jobs::without_run(reply.json(200)["result"].clone()), expected(&small(1)));
    server.get(&format!("/v1/jobs/{}", reply.id())).assert_error(404, "not_found", "no job");

    let kept = with(jobs::filter(0..5), json!({"checkpoint": true}));
    let failing = with(small(1), json!({"params": {"mu": 0, "rho": 0.5, "sigma": -1}}));
    for (job, status) in [(kept, "succeeded"), (jobs::pmmh(8), "succeeded"), (failing, "failed")] {
        let reply = server.post("", &prefer, &job);
        assert!(!reply.headers.contains_key("preference-applied"));
        assert_eq!(server.ended(&reply.id())["status"], status);
    }
}

fn jobs_are_listed_in_pages_and_deleted(site: &Site) {
    let server = site.serve(&[]);
    let mut ids: Vec<Value> = (0..6).map(|seed| server.run(&small(seed))["id"].clone()).collect();
    let running = server.submit(&jobs::endless());
    server.await_attempt(&running, 1);
    ids.reverse();
    let (mut listed, mut query) = (Vec::new(), String::new());
    for is_last in [false, false, true] {
        let page = server.get(&format!("/v1/jobs?status=succeeded&limit=2{query}")).json(200);
        assert_eq!(page["next"].is_null(), is_last);
        listed.extend(page["jobs"].as_array().unwrap().iter().map(|job| job["id"].clone()));
        query = format!("&before={}", page["next"].as_str().unwrap_or_default());
    }
    assert_eq!(listed, ids);
    assert_eq!(server.list("").len(), 7);
    assert!(server.list("").iter().all(|job| job.get("result").is_none()));

    for id in [ids[0].as_str().unwrap(), &running] {
        let path = format!("/v1/jobs/{id}");
        assert_eq!(server.send("DELETE", &path, &[]).status, 204);
        server.get(&path).assert_error(404, "not_found", id);
        server.send("DELETE", &path, &[]).assert_error(404, "not_found", id);
    }
    assert_eq!(server.list("").len(), 5);
    server.process.await_log("dropped");
}

fn a_key_makes_one_job_of_many_requests(site: &Site) {
    let (server, key) = (site.serve(&[]), [("idempotency-key", "monday")]);
    let job = with(small(0), json!({"seed": null}));
    let ids = std::thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(|| server.reconnected().post("", &key, &job).id()))
            .map(|client| client.join().unwrap())
    });
    assert!(ids.iter().all(|id| *id == ids[0]));
    server.post("", &key, &small(1)).assert_error(409, "conflict", &ids[0]);
    let ended = server.ended(&ids[0]);
    drop(server);
    let server = site.serve(&[]);
    assert_eq!(server.post("", &key, &job).json(200), ended);
    assert_eq!(server.list("").len(), 1);
}

fn a_job_resumes_another_as_one_run(site: &Site) {
    let server = site.serve(&[]);
    for (whole, field) in [(jobs::filter(0..12), "log_likelihood"), (jobs::smc2(64, 12), "posterior")] {
        let piece = |rows, resume: &Value| {
            with(whole.clone(), json!({"data": jobs::returns(rows), "checkpoint": true, "resume": resume}))
        };
        let mut last = server.run(&piece(0..9, &Value::Null));
        for row in 9..12 {
            let id = server.submit(&piece(row..row + 1, &last["id"]));
            assert_eq!(server.send("DELETE", &format!("/v1/jobs/{}", last["id"].as_str().unwrap()), &[]).status, 204);
            last = server.ended(&id);
        }
        let unsplit = expected(&whole);
        assert_eq!(last["result"][field], unsplit[field], "{last}");
        let newest = |result: &Value| result["filtered"]["x"]["mean"].as_array().unwrap().last().cloned();
        assert_eq!(newest(&last["result"]), newest(&unsplit));
    }
    let resuming = |id: &str| server.post("", &[], &with(jobs::filter(0..1), json!({"resume": id})));
    let plain = server.run(&jobs::filter(0..1));
    resuming(plain["id"].as_str().unwrap()).assert_error(422, "invalid_checkpoint", "has no checkpoint");
    resuming(&server.submit(&jobs::endless())).assert_error(409, "conflict", "has not ended");
}

fn a_long_fit_reports_lets_short_jobs_by_and_stops(site: &Site) {
    let server = site.serve(&[]);
    let [first, second, third] = [(); 3].map(|()| server.submit(&jobs::endless()));
    let mut events = server.events(&first);
    let moves: Vec<u64> = events.by_ref().filter_map(|(_, job)| job["progress"]["moves"].as_u64()).take(2).collect();
    assert!(moves[0] < moves[1]);
    for short in [small(1), jobs::likelihood(50_000, 750, 1), jobs::pmmh(40)] {
        assert_eq!(server.run(&short)["status"], "succeeded");
    }
    assert_eq!(server.post("?wait=0.05", &[], &jobs::endless()).json(202)["status"], "queued");

    assert_eq!(server.cancel(&second)["status"], "cancelled");
    assert_eq!(server.cancel(&first)["error"]["code"], "cancelled");
    let (name, last) = events.last().unwrap();
    assert_eq!((&*name, &last["status"]), ("end", &json!("cancelled")));
    // The lane is free again.
    server.await_attempt(&third, 1);
    assert_eq!(server.job(&second)["attempts"], 0);
    let done = server.run(&small(2));
    assert_eq!(server.cancel(done["id"].as_str().unwrap())["status"], "succeeded");
}

fn jobs_go_only_after_a_retention_time(site: &Site) {
    site.serve(&[]).run(&small(1));
    let server = site.serve(&["--retention=1d"]);
    let running = server.submit(&jobs::endless());
    assert_eq!(server.list("").len(), 2);
    drop(server);
    let server = site.serve(&["--retention=50ms"]);
    let left = eventually("the ended job is gone", || Some(server.list("")).filter(|left| left.len() < 2));
    assert_eq!(left[0]["id"], running);
}

#[test]
fn the_server_describes_itself() {
    let site = Site::sqlite();
    let server = site.serve(&["--log-format=json"]);
    let id = server.run(&small(1))["id"].clone();
    assert_eq!(server.get("/healthz").json(200)["status"], "ok");
    assert!(server.get("/v1/devices").json(200)["cpu"].as_str().unwrap().starts_with("CPU"));
    assert!(server.get("/").text.contains("openapi.json"));

    let description = server.get("/openapi.json");
    let schemas = &description.json(200)["components"]["schemas"];
    for reference in description.text.split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(schemas[name].is_object(), "`{name}` is not described");
    }
    assert!(motes::job::FIELDS.iter().all(|field| schemas["Job"]["properties"][field.name].is_object()));

    server.process.await_log("succeeded");
    let lines: Vec<Value> = server.process.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "accepted" && line["job"] == id));
    for figure in [
        r#"motes_jobs_ended_total{status="succeeded"} 1"#,
        r#"motes_jobs{status="queued"} 0"#,
        r#"motes_http_requests_total{method="POST",route="/v1/jobs",status="200"} 1"#,
    ] {
        eventually(figure, || server.get("/metrics").text.contains(figure).then_some(()));
    }
}
