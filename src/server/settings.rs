//! What an operator can set, by a flag or by a `MOTES_*` variable. Some are secret, so none of this is `Debug`.

use crate::error::{Code, Error, Result};
use crate::job::{Devices, Finished, Limits, Prepared, Watch};
use clap::{Args, value_parser};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

/// What runs a whole job. A program that embeds the service can wrap [`Prepared::run`].
pub type Runner = fn(&Prepared, &Devices, &Watch) -> Result<Finished>;

#[derive(Args, Clone)]
pub struct ServerSettings {
    /// The address to listen on. Any but a loopback address needs a token
    #[arg(long, env = "MOTES_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    pub listen: SocketAddr,
    /// The bearer token that clients must send. Prefer the variable: other users can see a flag
    #[arg(long, env = "MOTES_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// Where to keep the jobs, in SQLite [default: ~/.local/share/motes]
    #[arg(long, env = "MOTES_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Keep the jobs in PostgreSQL instead, where `motes worker` can share them
    #[arg(long, env = "MOTES_DATABASE", value_name = "postgres://...", hide_env_values = true)]
    pub database: Option<String>,
    /// Leave all jobs to `motes worker`
    #[arg(long, env = "MOTES_NO_WORKER")]
    pub no_worker: bool,
    /// Delete each job this long after its end, like 30d [default: never]
    #[arg(long, env = "MOTES_RETENTION", value_name = "TIME", value_parser = duration)]
    pub retention: Option<Duration>,

    /// The largest request
    #[arg(long, env = "MOTES_MAX_BODY", value_name = "MIB", default_value_t = 256)]
    pub max_body: u32,
    /// The most memory for the particles of one job
    #[arg(long, env = "MOTES_MAX_MEMORY", value_name = "MIB", default_value_t = (Limits::default().memory_bytes >> 20) as u32)]
    pub max_memory: u32,
    /// The most numbers in one result
    #[arg(long, env = "MOTES_MAX_RESULT", value_name = "N", default_value_t = 20_000_000)]
    pub max_result: usize,
    /// The longest that one job may compute, over all its attempts and workers
    #[arg(long, env = "MOTES_MAX_RUN_TIME", value_name = "TIME", default_value = "30d", value_parser = duration)]
    pub max_run_time: Duration,
    /// The most jobs that may wait
    #[arg(long, env = "MOTES_MAX_QUEUE", value_name = "N", default_value_t = 10_000)]
    pub max_queue: u32,

    #[command(flatten)]
    pub worker: WorkerSettings,
}

#[derive(Args, Clone)]
pub struct WorkerSettings {
    /// How often a job may lose its worker or its GPU before it fails
    #[arg(long, env = "MOTES_MAX_ATTEMPTS", value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    pub max_attempts: u16,
    /// How often a fit saves its state, to go on from after an interruption
    #[arg(long, env = "MOTES_SAVE_EVERY", value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub save_every: Duration,
    /// How long another worker may be silent before its jobs are taken over, in whole seconds
    #[arg(long, env = "MOTES_WORKER_TIMEOUT", value_name = "TIME", default_value = "20s", value_parser = worker_timeout)]
    pub worker_timeout: Duration,
    /// How long running jobs get to end or save their state after a signal to stop
    #[arg(long, env = "MOTES_SHUTDOWN_GRACE", value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub shutdown_grace: Duration,
    #[arg(skip = Prepared::run as Runner)]
    pub runner: Runner,
}

fn duration(text: &str) -> Result<Duration, String> {
    let span: Option<jiff::Span> = text.parse().ok();
    let length = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
    let length = length.and_then(|length| Duration::try_from(length).ok()).filter(|length| !length.is_zero());
    length.ok_or_else(|| "write a time above zero with its unit, like 500ms, 90s, 15m, 12h or 30d".to_owned())
}

fn worker_timeout(text: &str) -> Result<Duration, String> {
    let timeout = Some(duration(text)?).filter(|timeout| timeout.as_secs() >= 2);
    timeout.ok_or_else(|| "a worker reports once a second, so it must be at least 2s".to_owned())
}

impl ServerSettings {
    pub(super) fn check(&self) -> Result<()> {
        let is_sendable = |token: &str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        let fault = match &self.token {
            None if !self.listen.ip().is_loopback() => {
                format!("other machines can reach {}, so it needs a token: set MOTES_TOKEN", self.listen)
            }
            Some(token) if !is_sendable(token) => "the token must be visible ASCII, and not empty".to_owned(),
            _ if self.database.is_some() && self.data_dir.is_some() => {
                "the jobs are kept in `--data-dir` or in `--database`, so give only one".to_owned()
            }
            _ if self.no_worker && self.database.is_none() => {
                "`--no-worker` needs `--database`, or nothing would run the jobs".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Error::new(Code::InvalidRequest, fault))
    }

    pub(super) fn directory(&self) -> Result<PathBuf> {
        let shared = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let usual = shared.or_else(|| Some(std::env::home_dir()?.join(".local/share"))).map(|path| path.join("motes"));
        self.data_dir
            .clone()
            .or(usual)
            .ok_or_else(|| Error::new(Code::Io, "there is no home folder: give `--data-dir`"))
    }

    pub(super) fn limits(&self) -> Limits {
        Limits { memory_bytes: (self.max_memory as usize) << 20, result_values: self.max_result }
    }
}
