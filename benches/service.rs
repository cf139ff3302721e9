//! What the service adds to a job. `cargo bench --bench service -- NAME...` runs only some, and `postgres` among the
//! names puts those that use SQLite on PostgreSQL. The clients run on the same cores as the server.

#[allow(dead_code, unused_imports, reason = "the tests use more of it")]
#[path = "../tests/service/harness/mod.rs"]
mod harness;

use harness::jobs::{self, small};
use harness::{Client, Server, Site};
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

const CLIENTS: usize = 64;

/// The milliseconds of each call, in order of size.
fn times(count: u64, mut call: impl FnMut(u64)) -> Vec<f64> {
    let timed = |index| {
        let start = Instant::now();
        call(index);
        start.elapsed().as_secs_f64() * 1e3
    };
    let mut times: Vec<f64> = (0..count).map(timed).collect();
    times.sort_by(f64::total_cmp);
    times
}

fn spread(times: &[f64]) -> String {
    let at = |share: f64| times[((times.len() - 1) as f64 * share) as usize];
    format!("median {:.2} ms, 99% {:.2} ms, worst {:.2} ms", at(0.5), at(0.99), at(1.0))
}

fn succeed(server: &Client, job: &serde_json::Value) {
    assert_eq!(server.run(job)["status"], "succeeded");
}

fn latency(site: &Site) {
    let (server, job, mut file) = (site.serve(&[]), small(1), tempfile::tempfile().unwrap());
    println!("  library call: {}", spread(&times(500, |_| drop(jobs::outcome(&job)))));
    println!("  through ?wait=: {}", spread(&times(500, |_| succeed(&server, &job))));
    let sync = |_| file.write_all(&[0; 4096]).and_then(|()| file.sync_data()).unwrap();
    println!("  one sync of the disk (a job takes three): {}", spread(&times(200, sync)));
}

/// The jobs a second.
fn load(server: &Server, count: u64) -> f64 {
    let (next, start) = (AtomicU64::new(0), Instant::now());
    std::thread::scope(|scope| {
        for _ in 0..CLIENTS {
            scope.spawn(|| {
                let (client, mut job) = (server.reconnected(), small(0));
                while let Some(seed) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&seed| seed < count) {
                    job["seed"] = seed.into();
                    succeed(&client, &job);
                }
            });
        }
    });
    count as f64 / start.elapsed().as_secs_f64()
}

fn throughput(site: &Site) {
    println!("  {CLIENTS} clients: {:.0} jobs a second, all succeeded", load(&site.serve(&[]), 5000));
}

fn memory(site: &Site) {
    let server = site.serve(&[]);
    for done in (10_000..=50_000).step_by(10_000) {
        let rate = load(&server, 10_000);
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap().trim();
        println!("  after {done} jobs: {resident} resident ({rate:.0} jobs a second)");
    }
}

fn health(site: &Site) {
    let server = site.serve(&[]);
    // One for each lane that keeps its threads busy.
    server.submit(&jobs::endless());
    server.submit(&jobs::likelihood(20_000_000, 750, 1));
    (0..20).for_each(|seed| drop(server.submit(&jobs::likelihood(600_000, 750, seed))));
    let ask = |_| {
        std::thread::sleep(Duration::from_millis(10));
        times(1, |_| assert_eq!(server.get("/healthz").status, 200))[0]
    };
    let mut answers: Vec<f64> = (0..500).map(ask).collect();
    answers.sort_by(f64::total_cmp);
    println!("  /healthz with {} jobs on every core: {}", server.list("?status=running").len(), spread(&answers));
}

fn cancellation(site: &Site) {
    let server = site.serve(&[]);
    let mut running = server.submit(&jobs::endless());
    let cancel = |_| {
        let next = server.submit(&jobs::endless());
        std::thread::sleep(Duration::from_millis(200));
        let took = times(1, |_| {
            server.cancel(&running);
            server.await_attempt(&next, 1);
        });
        running = next;
        took[0]
    };
    let mut took: Vec<f64> = (0..20).map(cancel).collect();
    took.sort_by(f64::total_cmp);
    println!("  from cancelling a fit until the next one runs: {}", spread(&took));
}

fn scaling(_: &Site) {
    let site = Site::postgres();
    let (server, job) = (site.serve(&["--no-worker"]), jobs::batch(8000, 1000));
    let mut workers = Vec::new();
    let [one, two] = [1, 2].map(|_| {
        workers.push(site.work(&["--threads=1"]));
        let start = Instant::now();
        let result = server.result(&server.submit(&job));
        (start.elapsed().as_secs_f64(), result)
    });
    assert_eq!(one.1, two.1);
    println!("  one worker {:.2} s, two {:.2} s: {:.2} times as fast, with the same bits", one.0, two.0, one.0 / two.0);
}

fn main() {
    let mut names: Vec<String> = std::env::args().skip(1).filter(|name| !name.starts_with('-')).collect();
    let site = if names.extract_if(.., |name| name == "postgres").count() > 0 { Site::postgres } else { Site::sqlite };
    let all = [
        ("latency", latency as fn(&Site)),
        ("throughput", throughput),
        ("health", health),
        ("cancellation", cancellation),
        ("memory", memory),
        ("scaling", scaling),
    ];
    for (name, run) in all.into_iter().filter(|(name, _)| names.is_empty() || names.iter().any(|given| given == name)) {
        println!("{name}");
        run(&site());
    }
}
