//! Faults that no job can ask for, put into a server that runs in this process.

use crate::harness::jobs::{self, expected, small, with};
use crate::harness::{Client, Postgres, Site};
use clap::{Args, Command, FromArgMatches};
use motes::error::Error;
use motes::job::{Count, Prepared};
use motes::server::{Runner, Server, ServerSettings};
use serde_json::json;
use std::collections::HashSet;
use std::sync::{LazyLock, Mutex};
use tokio::runtime::Runtime;

on_both_databases![a_panic_fails_its_job_alone, a_job_whose_device_fails_is_tried_again];

/// It serves until the runtime is dropped.
fn embed(site: &Site, runner: Runner) -> (Runtime, Client) {
    let flags =
        ["serve", "--listen=127.0.0.1:0", "--max-attempts=2"].map(str::to_owned).into_iter().chain(site.flags());
    let matches = ServerSettings::augment_args(Command::new("serve")).get_matches_from(flags);
    let mut settings = ServerSettings::from_arg_matches(&matches).unwrap();
    settings.worker.runner = runner;
    let runtime = motes::server::runtime().unwrap();
    let server = runtime.block_on(Server::bind(settings)).unwrap();
    let client = Client::new(&format!("http://{}", server.address()));
    runtime.spawn(server.run(std::future::pending()));
    (runtime, client)
}

/// Tells jobs apart by their seeds.
fn is_first_attempt(prepared: &Prepared) -> bool {
    static SEEN: LazyLock<Mutex<HashSet<u64>>> = LazyLock::new(Mutex::default);
    SEEN.lock().unwrap().insert(prepared.job.seed.unwrap().0)
}

fn a_panic_fails_its_job_alone(site: &Site) {
    let (_runtime, server) = embed(site, |prepared, devices, watch| {
        rayon::join(|| assert!(prepared.job.seed != Some(Count(3)), "an unlucky seed"), || ());
        prepared.run(devices, watch)
    });
    let ids: Vec<String> = (0..8).map(|seed| server.submit(&small(seed))).collect();
    let failed = server.ended(&ids[3]);
    assert_eq!((&failed["error"]["code"], &failed["attempts"]), (&json!("internal"), &json!(1)));
    assert!(failed["error"]["message"].as_str().unwrap().contains("an unlucky seed"));
    for seed in [0, 1, 2, 4, 5, 6, 7] {
        assert_eq!(server.result(&ids[seed]), expected(&small(seed as u64)));
    }
}

fn a_job_whose_device_fails_is_tried_again(site: &Site) {
    let (_runtime, server) = embed(site, |prepared, devices, watch| match prepared.job.seed {
        Some(Count(0)) => Err(Error::device("the device was lost")),
        _ if is_first_attempt(prepared) => Err(Error::device("the device was lost")),
        _ => prepared.run(devices, watch),
    });
    let passing = small(rand::random::<u64>() >> 11);
    let [once, always] = [&passing, &small(0)].map(|job| server.submit(job));
    assert_eq!(server.result(&once), expected(&passing));
    assert_eq!(server.ended(&always)["error"], json!({"code": "device", "message": "the device was lost"}));
    assert_eq!([once, always].map(|id| server.job(&id)["attempts"].clone()), [2, 2]);
}

#[test]
fn a_result_from_a_worker_that_lost_its_job_is_not_kept() {
    static SITE: Mutex<String> = Mutex::new(String::new());
    let site = Site::postgres();
    let Site::Postgres(cluster) = &site else { unreachable!() };
    *SITE.lock().unwrap() = cluster.url();
    let (_runtime, server) = embed(&site, |prepared, devices, watch| {
        let mut finished = prepared.run(devices, watch)?;
        if is_first_attempt(prepared) {
            // What another worker does to one that it takes for dead, here just before the result is stored.
            Postgres::query(&SITE.lock().unwrap(), "UPDATE apalis.jobs SET status = 'Pending', lock_by = NULL");
            finished.outcome.warnings.push("late".to_owned());
        }
        Ok(finished)
    });
    // A fit, since its lane takes no second job until the first is settled.
    let job = with(jobs::pmmh(8), json!({"seed": 1}));
    let id = server.submit(&job);
    assert_eq!(server.result(&id), expected(&job));
    assert_eq!(server.job(&id)["attempts"], 2);
}
