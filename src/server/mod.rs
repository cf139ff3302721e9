//! The service: jobs that come over HTTP, wait in a database, and run on any number of workers.
//!
//! The modules are listed in layers, and each imports only from those above it.

mod lanes;
mod settings;
mod threads;

mod store;

mod http;
mod worker;

pub use settings::{Runner, ServerSettings, WorkerSettings};
pub use threads::runtime;

use crate::error::{Code, Error, Result};
use crate::job::Devices;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use store::Store;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use worker::Worker;

/// The time that a stopping process has, beyond the grace of its jobs, to hand them back and close its connections.
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// A server that has its address and its database, and has yet to answer.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    api: Arc<http::Api>,
    worker: Option<Arc<Worker>>,
}

impl Server {
    pub async fn bind(settings: ServerSettings) -> Result<Self> {
        settings.check()?;
        let refused = |error| Error::new(Code::Io, format!("cannot listen on {}: {error}", settings.listen));
        let listener = TcpListener::bind(settings.listen).await.map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        let store = match &settings.database {
            Some(url) => Store::postgres(url).await?,
            None => Store::sqlite(&settings.directory()?).await?,
        };
        let (devices, stopping) = (Arc::new(Devices::default()), CancellationToken::new());
        let worker = match settings.no_worker {
            true => None,
            false => Some(Worker::start(&store, &devices, &settings.worker, &stopping).await?),
        };
        Ok(Self { listener, address, api: http::Api::new(store, devices, settings, stopping), worker })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` is ready, and then until the running jobs have ended or are back in the queue.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { listener, api, worker, address } = self;
        tracing::info!(%address, "listening");
        let working = async {
            if let Some(worker) = worker {
                worker.run().await;
            }
        };
        let serving = async {
            tokio::join!(http::serve(listener, &api), working, apply_retention(&api));
        };
        until_stopped(serving, stop, &api.stopping, api.settings.worker.shutdown_grace).await;
    }
}

/// Runs the jobs of a PostgreSQL database until `stop` is ready.
pub async fn work(database: &str, settings: &WorkerSettings, stop: impl Future<Output = ()>) -> Result<()> {
    let (store, stopping) = (Store::postgres(database).await?, CancellationToken::new());
    let worker = Worker::start(&store, &Arc::default(), settings, &stopping).await?;
    until_stopped(worker.run(), stop, &stopping, settings.shutdown_grace).await;
    Ok(())
}

async fn until_stopped(
    running: impl Future<Output = ()>,
    stop: impl Future<Output = ()>,
    stopping: &CancellationToken,
    grace: Duration,
) {
    let deadline = async {
        stop.await;
        tracing::info!("stopping");
        stopping.cancel();
        tokio::time::sleep(grace + CLOSING_TIME).await;
    };
    tokio::select! {
        () = running => tracing::info!("stopped"),
        () = deadline => tracing::warn!("stopped without waiting any longer; unfinished jobs will run again"),
    }
}

async fn apply_retention(api: &http::Api) {
    let Some(retention) = api.settings.retention else { return };
    let removing = async {
        loop {
            match api.store.remove_older_than(retention).await {
                Ok(0) => tokio::time::sleep(retention.min(Duration::from_secs(60))).await,
                Ok(jobs) => tracing::info!(jobs, "removed jobs past their retention time"),
                Err(error) => {
                    tracing::warn!(%error, "old jobs cannot be removed");
                    tokio::time::sleep(Duration::from_secs(10)).await;
                }
            }
        }
    };
    api.stopping.run_until_cancelled(removing).await;
}
