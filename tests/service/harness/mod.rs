//! Starts databases, servers and workers, and talks to them. The benchmarks use it too.

mod client;
pub mod jobs;
mod postgres;
mod process;

pub use client::Client;
pub use postgres::Postgres;
pub use process::{Process, SmallDisk, motes};

use std::ops::Deref;
use std::process::Command;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match look() {
            Some(found) => return found,
            None => assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}"),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Where jobs are kept, from one process to the next.
pub enum Site {
    Sqlite(TempDir),
    Postgres(Postgres),
}

pub struct Server {
    pub process: Process,
    pub client: Client,
}

impl Site {
    pub fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    pub fn postgres() -> Self {
        Self::Postgres(Postgres::start())
    }

    pub fn flags(&self) -> [String; 2] {
        let place = match self {
            Self::Sqlite(folder) => format!("--data-dir={}", folder.path().display()),
            Self::Postgres(cluster) => format!("--database={}", cluster.url()),
        };
        [place, "--worker-timeout=3s".to_owned()]
    }

    pub fn serve(&self, flags: &[&str]) -> Server {
        Server::start(motes().arg("serve").args(self.flags()).args(flags))
    }

    pub fn work(&self, flags: &[&str]) -> Process {
        let worker = Process::start(motes().arg("worker").args(self.flags()).args(flags));
        worker.await_log("working");
        worker
    }
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let mut process = Process::start(command.env("MOTES_LISTEN", "127.0.0.1:0"));
        let line = process.first_line();
        let url = line.strip_prefix("listening on ").unwrap_or_else(|| panic!("it did not start: {}", process.log()));
        Self { client: Client::new(url), process }
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
