//! Lets a long fit that was interrupted go on from where it was, to the same result.

use super::Engine;
use crate::error::Result;
use crate::math::Precision;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Keeps the latest state of one job. The bytes only save time: those of another release are ignored.
pub trait Journal: Sync {
    fn latest(&self) -> Option<Vec<u8>>;
    /// Whether it wants a newer state. It is asked often.
    fn is_due(&self) -> bool;
    fn keep(&self, state: Vec<u8>);
}

fn checksum(body: &[u8], precision: Precision) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    hasher.update(precision.to_string().as_bytes());
    hasher.update(body);
    hasher.finalize().to_le_bytes()
}

/// The latest state, if this release saved it from a run in `precision`.
fn read_state(journal: &dyn Journal, precision: Precision) -> Option<Vec<u8>> {
    let bytes = journal.latest()?;
    let (sum, body) = bytes.split_first_chunk()?;
    (*sum == checksum(body, precision)).then(|| body.to_vec())
}

pub fn has_saved_state(journal: &dyn Journal, precision: Precision) -> bool {
    read_state(journal, precision).is_some()
}

impl Engine<'_> {
    pub(super) fn recall<T: DeserializeOwned>(&self) -> Option<T> {
        postcard::from_bytes(&read_state(self.journal?, self.staged.plan.precision)?).ok()
    }

    pub(super) fn remember<T: Serialize>(&self, state: impl FnOnce() -> Result<T>) -> Result<()> {
        if let Some(journal) = self.journal.filter(|journal| journal.is_due()) {
            let body = postcard::to_vec(&state()?).expect("a vector takes any number of bytes");
            journal.keep([&checksum(&body, self.staged.plan.precision)[..], &body].concat());
        }
        Ok(())
    }
}
