//! Processes that are killed, or told to stop.

use crate::harness::jobs::{self, expected};
use crate::harness::{Client, Site};
use serde_json::{Value, json};
use std::sync::LazyLock;
use std::time::Duration;

on_both_databases![
    killing_the_server_loses_no_job_and_changes_no_result,
    a_fit_goes_on_from_its_saved_state,
    a_job_that_keeps_losing_its_worker_fails,
    a_server_that_stops_hands_its_jobs_back,
];

/// With their results. Most are over in a moment, and every tenth is in a lane where it is likely to be hit.
static WORKLOAD: LazyLock<Vec<(Value, Value)>> = LazyLock::new(|| {
    let job =
        |seed| if seed % 10 == 0 { jobs::likelihood(40_000, 750, seed) } else { jobs::likelihood(4000, 300, seed) };
    (0..200).map(job).map(|job| (job.clone(), expected(&job))).collect()
});

fn random_pause() {
    std::thread::sleep(Duration::from_millis(rand::random_range(10..150)));
}

/// Submits the jobs after those that have `ids`, until the server is gone.
fn submit_rest(server: &Client, ids: &mut Vec<String>) {
    while let Some((job, _)) = WORKLOAD.get(ids.len()) {
        let Some(reply) = server.try_post("", &[("idempotency-key", &ids.len().to_string())], job) else { return };
        ids.push(reply.id());
    }
}

/// Says how many of the jobs were interrupted.
fn assert_all_done(server: &Client, ids: &[String]) -> usize {
    assert_eq!(ids.len(), 200);
    for (id, (_, result)) in ids.iter().zip(&*WORKLOAD) {
        assert_eq!(server.result(id), *result);
    }
    let listed = server.list("?limit=1000");
    assert_eq!(listed.len(), 200);
    listed.iter().filter(|job| job["attempts"] != 1).count()
}

fn killing_the_server_loses_no_job_and_changes_no_result(site: &Site) {
    LazyLock::force(&WORKLOAD);
    // More attempts than kills, so that no job can be unlucky.
    let (mut ids, flags) = (Vec::new(), ["--max-attempts=20", "--threads=1"]);
    for _ in 0..10 {
        let server = site.serve(&flags);
        std::thread::scope(|scope| {
            scope.spawn(|| submit_rest(&server, &mut ids));
            random_pause();
            server.process.signal(libc::SIGKILL);
        });
    }
    let server = site.serve(&flags);
    submit_rest(&server, &mut ids);
    assert!(assert_all_done(&server, &ids) > 0, "no kill hit a job");
}

#[test]
fn killing_workers_loses_no_job_and_changes_no_result() {
    let (site, mut ids, flags) = (Site::postgres(), Vec::new(), ["--max-attempts=20", "--threads=1"]);
    let server = site.serve(&["--no-worker"]);
    submit_rest(&server, &mut ids);
    let mut workers = [site.work(&flags), site.work(&flags)];
    for _ in 0..10 {
        random_pause();
        workers[rand::random_range(0..2)] = site.work(&flags);
    }
    assert!(assert_all_done(&server, &ids) > 0, "no kill hit a job");
}

fn a_fit_goes_on_from_its_saved_state(site: &Site) {
    // Progress shows up to 0.75 s late, so each takes seconds, or it could end before the signal.
    static FITS: LazyLock<[(Value, Value); 2]> =
        LazyLock::new(|| [jobs::pmmh(12_000), jobs::smc2(2400, 400)].map(|job| (job.clone(), expected(&job))));
    let fraction = |(_, job): (String, Value)| job["progress"]["fraction"].as_f64();
    // One saves as it goes and is killed, and the other saves only because it is told to stop.
    for ((job, result), (flag, signal)) in
        FITS.iter().zip([("--save-every=50ms", libc::SIGKILL), ("--save-every=1d", libc::SIGTERM)])
    {
        let mut server = site.serve(&[flag, "--threads=1"]);
        let id = server.submit(job);
        let reached =
            server.events(&id).filter_map(fraction).find(|&fraction| fraction > 0.4).expect("it takes a while");
        server.process.stop(signal);
        let server = site.serve(&["--threads=1"]);
        let least = server.events(&id).filter_map(fraction).fold(1.0, f64::min);
        assert!(least > 0.75 * reached, "it went back from {reached} to {least}");
        assert_eq!(server.result(&id), *result);
        assert_eq!(server.job(&id)["attempts"], 2);
    }
}

fn a_job_that_keeps_losing_its_worker_fails(site: &Site) {
    let flags = ["--max-attempts=2"];
    let mut server = site.serve(&flags);
    let id = server.submit(&jobs::endless());
    for attempt in 1..=2 {
        server.await_attempt(&id, attempt);
        drop(server);
        server = site.serve(&flags);
    }
    let ended = server.ended(&id);
    assert_eq!((&ended["status"], &ended["error"]["code"]), (&json!("failed"), &json!("worker_lost")));
    assert_eq!(server.run(&jobs::small(1))["status"], "succeeded");
}

#[test]
fn a_job_beside_one_that_kills_its_workers_is_spared() {
    let (site, flags) = (Site::sqlite(), ["--max-attempts=3"]);
    let mut server = site.serve(&flags);
    // They are in different lanes, so they run side by side.
    let ids = [jobs::endless(), jobs::likelihood(8_000_000, 750, 1)].map(|job| server.submit(&job));
    for attempt in 1..=2 {
        ids.iter().for_each(|id| server.await_attempt(id, attempt));
        drop(server);
        server = site.serve(&flags);
    }
    server.process.await_log("on trial");
    let log = server.process.log();
    let trial = log.lines().find(|line| line.contains("on trial")).unwrap();
    let [guilty, spared] = if trial.contains(&ids[0]) { [&ids[0], &ids[1]] } else { [&ids[1], &ids[0]] };
    server.await_attempt(spared, 3);
    drop(server);
    let server = site.serve(&flags);
    assert_eq!(server.ended(guilty)["error"]["code"], "worker_lost");
    server.process.await_log("on trial");
    assert_eq!(server.job(spared)["status"], "running");
}

/// The file is what `kill -9` left of a server of that release, compacted. Never make it again: add one.
#[test]
fn a_database_of_release_0_1_opens_and_its_jobs_go_on() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("jobs.sqlite"), include_bytes!("release-0.1.sqlite")).unwrap();
    let site = Site::Sqlite(folder);
    let server = site.serve(&[]);
    let ids: Vec<String> = server.list("").iter().map(|job| job["id"].as_str().unwrap().to_owned()).collect();
    let [queued, interrupted, ended] = &ids[..] else { panic!("{ids:?}") };
    assert_eq!(server.result(ended)["time"], json!([1.0, 2.0, 3.0]));
    let resuming = jobs::with(jobs::filter(3..4), json!({"particles": null, "seed": null, "resume": ended}));
    assert_eq!(server.run(&resuming)["result"]["time"], json!([4.0]));
    server.await_attempt(interrupted, 2);
    server.cancel(interrupted);
    server.await_attempt(queued, 1);
}

fn a_server_that_stops_hands_its_jobs_back(site: &Site) {
    // With one attempt, a stop that counted as a loss would fail the job.
    let flags = ["--max-attempts=1", "--shutdown-grace=100ms"];
    let mut server = site.serve(&flags);
    let long = jobs::with(jobs::likelihood(20_000_000, 750, 1), json!({"backend": "cpu"}));
    let id = server.submit(&long);
    server.await_attempt(&id, 1);
    let events = server.events(&id);
    assert!(server.process.stop(libc::SIGTERM).success());
    assert!(events.into_iter().all(|(name, _)| name == "progress"));
    assert!(server.process.log().contains("handed back") && !server.process.log().contains("WARN"));
    site.serve(&flags).await_attempt(&id, 2);
}
