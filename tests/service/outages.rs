//! A database that goes away, and a disk that fills up.

use crate::harness::jobs::{self, expected, small};
use crate::harness::{Client, Postgres, Server, Site, SmallDisk, eventually};
use serde_json::Value;

fn assert_all_done(server: &Client, accepted: &[(String, Value)]) {
    for (id, job) in accepted {
        assert_eq!(server.result(id), expected(job));
    }
    assert_eq!(server.list("?limit=1000").len(), accepted.len());
}

/// Enough to be still running when the trouble starts.
fn submit_some(server: &Client) -> Vec<(String, Value)> {
    (0..8).map(|seed| jobs::likelihood(60_000, 750, seed)).map(|job| (server.submit(&job), job)).collect()
}

#[test]
fn a_crash_of_postgres_is_a_clear_error_and_loses_nothing() {
    let site = Site::postgres();
    let Site::Postgres(cluster) = &site else { unreachable!() };
    let server = site.serve(&["--no-worker"]);
    let mut accepted = submit_some(&server);
    let worker = site.work(&["--threads=1"]);
    server.ended(&accepted[0].0);
    cluster.crash();
    server.post("", &[], &small(1)).assert_error(503, "unavailable", "the job database is unavailable");
    server.get("/healthz").assert_error(503, "unavailable", "database");
    // It may be storing a result just then, or looking for the next job.
    worker.await_log("the job database is unavailable");
    cluster.restart();
    eventually("the server is healthy", || (server.get("/healthz").status == 200).then_some(()));
    accepted.push((server.submit(&small(1)), small(1)));
    assert_all_done(&server, &accepted);
}

fn ride_out_a_full_disk(server: &Server, disk: &SmallDisk, cause: &str) -> Vec<(String, Value)> {
    let mut accepted = submit_some(server);
    disk.fill();
    // The files may have room left for a few.
    let refusal = (0..500).map(small).find_map(|job| match server.post("", &[], &job) {
        reply if reply.status == 202 => {
            accepted.push((reply.id(), job));
            None
        }
        refusal => Some(refusal),
    });
    refusal.expect("the disk is full").assert_error(503, "unavailable", cause);
    assert_eq!(server.list("?limit=1000").len(), accepted.len());
    disk.free();
    accepted.push((server.submit(&small(1)), small(1)));
    assert_all_done(server, &accepted);
    accepted
}

#[test]
fn a_full_disk_under_sqlite_is_a_clear_error_and_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = SmallDisk::command(folder.path(), 16);
    let server = Server::start(command.args([env!("CARGO_BIN_EXE_motes"), "serve", "--data-dir"]).arg(folder.path()));
    let disk = SmallDisk::of(&server.process, folder.path());
    let accepted = ride_out_a_full_disk(&server, &disk, "disk is full");

    // The files are sound for the next process too.
    let copy = tempfile::tempdir().unwrap();
    for name in ["jobs.sqlite", "jobs.sqlite-wal"] {
        std::fs::copy(disk.path().join(name), copy.path().join(name)).unwrap();
    }
    assert_all_done(&Site::Sqlite(copy).serve(&[]), &accepted);
}

#[test]
fn a_full_disk_under_postgres_is_a_clear_error_and_loses_nothing() {
    let (cluster, disk) = Postgres::on_small_disk();
    ride_out_a_full_disk(&Site::Postgres(cluster).serve(&[]), &disk, "No space left on device");
}
