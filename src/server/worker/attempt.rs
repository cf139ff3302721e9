//! One attempt at one step of a job: its computation, what watches over that, and its ending.

use super::compute::Inputs;
use super::journal::Relay;
use crate::bank::Cancel;
use crate::error::{Code, Error, Result};
use crate::inference::Progress;
use crate::job::{Devices, Watch};
use crate::server::settings::WorkerSettings;
use crate::server::store::{Ending, Item, Lease, Status, Store};
use rayon::ThreadPool;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

/// Between reports of progress, which also find out if the job is no longer ours.
const REPORT_TIME: Duration = Duration::from_millis(500);
const RETRY_TIME: Duration = Duration::from_millis(500);
/// How long a suspect keeps the others waiting.
const TRIAL_TIME: Duration = Duration::from_secs(30);

/// What all attempts of a process share.
pub struct Workshop {
    pub store: Store,
    devices: Arc<Devices>,
    pub settings: WorkerSettings,
    pub stopping: CancellationToken,
    /// Jobs that were running each time a worker died start one at a time, so that only the guilty one fails.
    trial: Arc<Semaphore>,
}

struct Attempt<'a> {
    workshop: &'a Workshop,
    lease: Arc<Lease>,
    /// Up to when the database knows of the run time.
    reported: Mutex<Instant>,
}

/// Tries until the database is back. A result may have taken hours, so it is not given up.
async fn insist<T, F: Future<Output = Result<T>>>(job: &str, mut call: impl FnMut() -> F) -> T {
    loop {
        match call().await {
            Ok(answer) => return answer,
            Err(error) => tracing::warn!(job, %error, "trying again"),
        }
        sleep(RETRY_TIME).await;
    }
}

impl Workshop {
    pub fn new(
        store: Store,
        devices: Arc<Devices>,
        settings: WorkerSettings,
        stopping: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self { store, devices, settings, stopping, trial: Arc::new(Semaphore::new(1)) })
    }

    pub async fn attempt(self: Arc<Self>, lease: Arc<Lease>, pool: Arc<ThreadPool>) {
        let (start, job) = (Instant::now(), lease.job());
        tracing::debug!(job, step = ?lease.step(), "started");
        let attempt = Attempt { workshop: &self, lease: lease.clone(), reported: Mutex::new(start) };
        let ending = Arc::new(attempt.ending(&pool).await);
        let time = attempt.unreported();
        let counts = insist(job, || self.store.settle(&lease, &ending, time)).await;

        let seconds = start.elapsed().as_secs_f64();
        let status = match &*ending {
            _ if !counts => return tracing::info!(job, "dropped: it has ended, or is another worker's"),
            Ending::Succeeded(_) => Status::Succeeded,
            Ending::Failed(_) => Status::Failed,
            Ending::Again { .. } => return tracing::info!(job, "handed back to the queue"),
            Ending::Part(..) | Ending::Dropped => return tracing::info!(job, step = ?lease.step(), seconds, "done"),
        };
        let error =
            if let Ending::Failed(error) = &*ending { Some(tracing::field::debug(&error.message)) } else { None };
        tracing::info!(job, status = status.name(), seconds, error, "ended");
        metrics::counter!("motes_jobs_ended_total", "status" => status.name()).increment(1);
        metrics::histogram!("motes_job_seconds").record(seconds);
    }
}

impl Attempt<'_> {
    fn unreported(&self) -> Duration {
        self.reported.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }

    async fn ending(&self, pool: &ThreadPool) -> Ending {
        let (Workshop { store, settings, stopping, trial, .. }, lease) = (self.workshop, &self.lease);
        let most = i64::from(settings.max_attempts);
        if lease.losses() >= most {
            let message =
                format!("the job's worker died while it ran, {most} times (`--max-attempts`); it may lack memory");
            return Ending::Failed(Error::new(Code::WorkerLost, message));
        }
        let mut turn = None;
        if lease.is_suspect() {
            turn = stopping.run_until_cancelled(trial.clone().acquire_owned()).await.and_then(Result::ok);
            if turn.is_none() {
                return Ending::Again { is_loss: false };
            } else if !insist(lease.job(), || store.renew(lease, Duration::ZERO, None)).await {
                return Ending::Dropped;
            }
            tracing::warn!(job = lease.job(), losses = lease.losses(), "on trial: other suspects wait for it");
        }
        match self.run(pool, turn).await {
            Ok(ending) => ending,
            Err(error) if error.code == Code::Device && lease.losses() + 1 < most => {
                tracing::warn!(job = lease.job(), %error, "the device failed");
                // A driver takes a moment to reset it.
                stopping.run_until_cancelled(sleep(RETRY_TIME * (lease.losses() + 1) as u32)).await;
                Ending::Again { is_loss: true }
            }
            Err(error) => Ending::Failed(error),
        }
    }

    async fn run(&self, pool: &ThreadPool, turn: Option<OwnedSemaphorePermit>) -> Result<Ending> {
        let (Workshop { store, devices, settings, .. }, lease) = (self.workshop, &self.lease);
        let inputs = insist(lease.job(), || Inputs::read(store, lease)).await?;
        let journal = Arc::new(Relay::new(match lease.is_fit && !lease.is_first_attempt {
            true => insist(lease.job(), || store.item(lease.job(), Item::Journal)).await,
            false => None,
        }));
        let (cancel, (progress, latest), (done, mut computed)) =
            (Cancel::default(), watch::channel(None), oneshot::channel());
        *self.reported.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        pool.spawn({
            let (lease, devices, journal, cancel, runner) =
                (lease.clone(), devices.clone(), journal.clone(), cancel.clone(), settings.runner);
            move || {
                let report = |now| _ = progress.send_replace(Some(now));
                let watch = Watch { cancel, report: &report, journal: Some(&*journal) };
                drop(done.send(inputs.compute(&lease, runner, &devices, &watch)));
            }
        });
        let interruption = tokio::select! {
            ending = &mut computed => return ending.expect("the computation catches its panics"),
            () = self.until_ended() => Ok(Ending::Dropped),
            () = self.report(latest) => Ok(Ending::Dropped),
            () = self.keep_journal(&journal) => Ok(Ending::Again { is_loss: false }),
            () = self.until_grace_is_over() => Ok(Ending::Again { is_loss: false }),
            error = self.until_out_of_time(turn) => Err(error),
        };
        cancel.request();
        // The lane is not free until its threads are.
        drop(computed.await);
        interruption
    }

    /// Ends when a client has cancelled or deleted the job, or another of its parts has failed.
    async fn until_ended(&self) {
        let (store, job) = (&self.workshop.store, self.lease.job());
        let mut end = store.subscribe(job);
        loop {
            end.wait(Duration::MAX).await;
            if store.record(job).await.is_ok_and(|record| record.is_none_or(|record| record.status.has_ended())) {
                return;
            }
        }
    }

    /// Ends when the job is no longer ours. While the database is away, the job goes on.
    async fn report(&self, latest: watch::Receiver<Option<Progress>>) {
        loop {
            sleep(REPORT_TIME).await;
            let (time, progress) = (self.unreported(), latest.borrow().clone());
            match self.workshop.store.renew(&self.lease, time, progress).await {
                Ok(true) => *self.reported.lock().unwrap_or_else(PoisonError::into_inner) += time,
                Ok(false) => return,
                Err(error) => tracing::debug!(job = self.lease.job(), %error, "progress cannot be reported"),
            }
        }
    }

    /// Ends when the process is stopping, and the job has saved its state for the next one.
    async fn keep_journal(&self, journal: &Relay) {
        let (Workshop { store, settings, stopping, .. }, job) = (self.workshop, self.lease.job());
        loop {
            stopping.run_until_cancelled(sleep(settings.save_every)).await;
            match store.save_journal(&self.lease, journal.next().await).await {
                Ok(()) => tracing::debug!(job, "saved its state"),
                Err(error) => tracing::warn!(job, %error, "its state cannot be saved"),
            }
            if stopping.is_cancelled() {
                return;
            }
        }
    }

    async fn until_grace_is_over(&self) {
        self.workshop.stopping.cancelled().await;
        sleep(self.workshop.settings.shutdown_grace).await;
    }

    /// On the way, it ends a suspect's `turn`.
    async fn until_out_of_time(&self, turn: Option<OwnedSemaphorePermit>) -> Error {
        let left = self.lease.max_run_time.saturating_sub(self.lease.run_time);
        sleep(left.min(TRIAL_TIME)).await;
        drop(turn);
        sleep(left.saturating_sub(TRIAL_TIME)).await;
        let seconds = self.lease.max_run_time.as_secs_f64();
        Error::limit(format!("the job was stopped at the limit on run time, which is {seconds} s (`--max-run-time`)"))
    }
}
