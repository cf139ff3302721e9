//! Many workers on one PostgreSQL database.

use crate::harness::jobs::{self, expected, with};
use crate::harness::{Postgres, Site};
use serde_json::json;

#[test]
fn a_batch_is_split_over_the_workers_with_the_same_bits() {
    let site = Site::postgres();
    let server = site.serve(&["--no-worker"]);
    let workers = [site.work(&["--threads=1"]), site.work(&["--threads=2"])];
    // Some members fail, and the replicates of others fall into two parts.
    let sigma: Vec<f64> =
        (0..301).map(|index| if index % 100 == 50 { -1.0 } else { 0.1 + index as f64 / 2000.0 }).collect();
    let job = with(
        jobs::batch(1, 1000),
        json!({"params": {"mu": -1, "rho": 0.97}, "batch": {"sigma": sigma}, "replicates": 3}),
    );
    let id = server.submit(&job);
    assert_eq!(server.result(&id), expected(&job));
    assert_eq!(server.result(&id)["log_likelihood"][50], "-inf");
    // Each part and the join were delivered once.
    let ended = server.job(&id);
    assert_eq!(ended["attempts"], ended["parts"].as_u64().unwrap() + 1);
    assert!(workers.iter().all(|worker| worker.log().contains("step=Part(")), "{}", ended["parts"]);

    let Site::Postgres(cluster) = &site else { unreachable!() };
    let left = "SELECT (SELECT count(*) FROM apalis.jobs), string_agg(name, ' ' ORDER BY name) FROM motes_items";
    assert_eq!(Postgres::query(&cluster.url(), left), "0|job.json result.csv result.json");
}

#[test]
fn a_frozen_workers_job_goes_to_another_and_stays_theirs() {
    let site = Site::postgres();
    let server = site.serve(&["--no-worker"]);
    let frozen = site.work(&["--threads=1"]);
    let id = server.submit(&jobs::likelihood(600_000, 750, 1));
    server.await_attempt(&id, 1);
    frozen.signal(libc::SIGSTOP);
    let other = site.work(&["--threads=2"]);
    let ended = server.ended(&id);
    assert!(ended["result"]["run"]["device"].as_str().unwrap().contains("2 threads"));
    frozen.signal(libc::SIGCONT);
    frozen.await_log("dropped");
    assert_eq!(server.job(&id), ended);

    drop(other);
    assert_eq!(server.run(&jobs::small(1))["status"], "succeeded");
}

#[test]
fn a_cancellation_reaches_a_worker_in_another_process() {
    let site = Site::postgres();
    let (server, _worker) = (site.serve(&["--no-worker"]), site.work(&[]));
    let first = server.submit(&jobs::endless());
    server.await_attempt(&first, 1);
    let second = server.submit(&jobs::endless());
    server.cancel(&first);
    server.await_attempt(&second, 1);
}
