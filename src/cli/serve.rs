//! The verbs of the service: `serve` and `worker`.

use super::{print, wrong_call};
use clap::{ArgMatches, Args, Command, FromArgMatches, ValueEnum};
use motes::error::{Code, Error, Result};
use motes::server::{self, Server, ServerSettings, WorkerSettings};
use tempfile::TempDir;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
struct Logging {
    /// The form of the log, which goes to standard error
    #[arg(long, env = "MOTES_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// off, error, warn, info or debug, which adds every request
    #[arg(long, env = "MOTES_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Args)]
struct Serving {
    /// Keep the jobs only until the server stops, which it also does when its standard input closes
    #[arg(long, env = "MOTES_TEMPORARY", conflicts_with_all = ["data_dir", "database"])]
    temporary: bool,
    #[command(flatten)]
    settings: ServerSettings,
}

#[derive(Args)]
struct Working {
    /// The database of a `motes serve --database`
    #[arg(long, env = "MOTES_DATABASE", value_name = "postgres://...", hide_env_values = true)]
    database: String,
    #[command(flatten)]
    worker: WorkerSettings,
}

pub fn commands() -> [Command; 2] {
    [
        Serving::augment_args(Command::new("serve")).about("Take jobs over HTTP, keep them, and run them"),
        Working::augment_args(Command::new("worker")).about("Run the jobs of a server that keeps them in PostgreSQL"),
    ]
    .map(Logging::augment_args)
}

fn read<T: FromArgMatches>(matches: &ArgMatches) -> T {
    T::from_arg_matches(matches).unwrap_or_else(|error| error.exit())
}

impl Logging {
    fn start(self) {
        // A log that cannot be written, on a full disk say, must not stop the service.
        let layer =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        let layer = match self.log_format {
            LogFormat::Text => layer.boxed(),
            LogFormat::Json => layer.json().flatten_event(true).boxed(),
        };
        // Only our own lines: those of the libraries could hold a job's data or a secret.
        tracing_subscriber::registry().with(layer).with(Targets::new().with_target("motes", self.log_level)).init();
    }
}

/// Ready at the first signal to stop. A second one ends the process at once, which loses no job.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let deaf = |error| Error::new(Code::Io, format!("signals cannot be received: {error}"));
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt()).map_err(deaf)?, signal(SignalKind::terminate()).map_err(deaf)?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) =
        (tokio::signal::windows::ctrl_c().map_err(deaf)?, tokio::signal::windows::ctrl_close().map_err(deaf)?);
    let (sender, first) = tokio::sync::oneshot::channel::<()>();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        drop(sender);
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        std::process::exit(1);
    });
    Ok(async { drop(first.await) })
}

fn run(matches: &ArgMatches, service: impl Future<Output = Result<()>>) -> Result<()> {
    read::<Logging>(matches).start();
    let runtime = server::runtime()?;
    let ended = runtime.block_on(service);
    // A job that is still being checked was never acknowledged.
    runtime.shutdown_background();
    match ended {
        Err(error) if error.code == Code::InvalidRequest => wrong_call(error),
        ended => ended,
    }
}

/// A pipe closes however the program that holds it ends, so a server on one is never left behind.
async fn input_closed() {
    let _ = tokio::task::spawn_blocking(|| std::io::copy(&mut std::io::stdin(), &mut std::io::sink())).await;
}

pub fn serve(matches: &ArgMatches) -> Result<()> {
    let Serving { temporary, mut settings } = read(matches);
    let folder = temporary.then(|| TempDir::with_prefix("motes-")).transpose();
    let folder = folder.map_err(|error| Error::new(Code::Io, format!("a temporary folder cannot be made: {error}")))?;
    // The store closes a folder to other users only if it makes it.
    settings.data_dir = folder.as_ref().map(|folder| folder.path().join("jobs")).or(settings.data_dir);
    run(matches, async {
        let server = Server::bind(settings).await?;
        let signal = stop_signal()?;
        let stop = async {
            tokio::select! { () = signal => {}, () = input_closed(), if temporary => {} }
        };
        print(format_args!("listening on http://{}", server.address()))?;
        server.run(stop).await;
        Ok(())
    })
}

pub fn work(matches: &ArgMatches) -> Result<()> {
    let Working { database, worker } = read(matches);
    run(matches, async { server::work(&database, &worker, stop_signal()?).await })
}
