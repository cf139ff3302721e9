//! Carries the state of a fit from the threads that compute it to the task that stores it.

use crate::inference::Journal;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use tokio::sync::Notify;

#[derive(Default)]
pub struct Relay {
    earlier: Option<Vec<u8>>,
    is_due: AtomicBool,
    newest: Mutex<Vec<u8>>,
    arrived: Notify,
}

impl Relay {
    /// `earlier` is what an interrupted attempt stored.
    pub fn new(earlier: Option<Vec<u8>>) -> Self {
        Self { earlier, ..Self::default() }
    }

    /// Asks for the state, and waits until the job has one to give. Only a fit ever does.
    pub async fn next(&self) -> Vec<u8> {
        self.is_due.store(true, Relaxed);
        self.arrived.notified().await;
        std::mem::take(&mut self.newest.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Journal for Relay {
    fn latest(&self) -> Option<Vec<u8>> {
        self.earlier.clone()
    }

    fn is_due(&self) -> bool {
        self.is_due.load(Relaxed)
    }

    fn keep(&self, state: Vec<u8>) {
        self.is_due.store(false, Relaxed);
        *self.newest.lock().unwrap_or_else(PoisonError::into_inner) = state;
        self.arrived.notify_one();
    }
}
