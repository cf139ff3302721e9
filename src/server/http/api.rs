//! What all routes share.

use crate::error::{Code, Error, Result};
use crate::job::Devices;
use crate::server::settings::ServerSettings;
use crate::server::store::{Record, Store};
use crate::server::threads::blocking;
use std::sync::Arc;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// The jobs that are checked at once. Each takes several times the memory of its text.
const CHECKERS: usize = 8;

pub struct Api {
    pub store: Store,
    pub devices: Arc<Devices>,
    pub settings: ServerSettings,
    pub stopping: CancellationToken,
    pub checkers: Arc<Semaphore>,
}

pub fn no_job(id: &str) -> Error {
    Error::new(Code::NotFound, format!("there is no job `{id:.40}`"))
}

/// Only what has the form of an id goes on to the database.
pub fn job_id(text: &str) -> Result<String> {
    ulid::Ulid::from_string(text).map(|_| text.to_ascii_uppercase()).map_err(|_| no_job(text))
}

impl Api {
    pub fn new(
        store: Store,
        devices: Arc<Devices>,
        settings: ServerSettings,
        stopping: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self { store, devices, settings, stopping, checkers: Arc::new(Semaphore::new(CHECKERS)) })
    }

    /// Does `work` on a job's text, as one of the checkers. A client who hangs up does not free that checker.
    pub async fn examine<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let checker = self.checkers.clone().acquire_owned().await;
        blocking(move || {
            let _held = checker;
            work()
        })
        .await
    }

    pub async fn record(&self, id: &str) -> Result<Record> {
        self.store.record(id).await?.ok_or_else(|| no_job(id))
    }
}
