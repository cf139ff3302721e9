//! Wakes those who wait for a job to end, or for a lane to fill. It only saves time: they also look now and then.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::sync::watch;

/// A topic is the id of a job or the name of a lane.
#[derive(Clone, Default)]
pub struct Changes(Arc<Mutex<HashMap<String, watch::Sender<()>>>>);

pub struct Subscription {
    changes: Changes,
    topic: String,
    receiver: watch::Receiver<()>,
}

impl Changes {
    fn topics(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn subscribe(&self, topic: &str) -> Subscription {
        let receiver = self.topics().entry(topic.to_owned()).or_default().subscribe();
        Subscription { changes: self.clone(), topic: topic.to_owned(), receiver }
    }

    pub fn wake(&self, topic: &str) {
        if let Some(sender) = self.topics().get(topic) {
            sender.send_replace(());
        }
    }
}

impl Subscription {
    /// Waits for a change since the last call, for `patience` at most.
    pub async fn wait(&mut self, patience: Duration) {
        let _ = tokio::time::timeout(patience, self.receiver.changed()).await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = self.changes.topics();
        // The receiver must go under the lock, or two that leave at once could each count the other.
        self.receiver = watch::channel(()).1;
        if topics.get(&self.topic).is_some_and(watch::Sender::is_closed) {
            topics.remove(&self.topic);
        }
    }
}
