//! The one interface to the engine: a bank of M filters of N particles.
//!
//! Every back end gives the same bits, because [`weights`] and [`summary`] define all that joins particles together.

pub mod adapters;
pub mod mixture;
pub mod reference;
mod snapshot;
pub mod summary;
pub mod weights;

pub use snapshot::Snapshot;
pub use summary::{Marginal, Request, Summary};
pub use weights::{Fate, Tally};

use crate::error::{Code, Error, Result};
use crate::ir::Staged;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The particles of one filter that are weighed together, in every back end and kernel shape.
pub const TILE: usize = 256;
/// The fixed-point sums of weights have room for this many particles in a filter.
pub const MAX_PARTICLES: usize = 1 << 28;

/// A switch that stops a computation from another thread.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(Error::new(Code::Cancelled, "the job was cancelled")) } else { Ok(()) }
    }
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub staged: Arc<Staged>,
    pub filters: usize,
    pub particles: usize,
    /// The share of the particles under which the effective sample size makes a filter resample. 1 is every row.
    pub threshold: f64,
    /// Whether the particles will be summarised or exported. A likelihood alone needs less.
    pub is_inspected: bool,
    pub cancel: Cancel,
}

impl Setup {
    pub fn tiles(&self) -> usize {
        self.particles.div_ceil(TILE)
    }

    /// The effective sample size under which a filter resamples.
    pub fn ess_limit(&self) -> f64 {
        self.particles as f64 * if self.threshold >= 1.0 { 2.0 } else { self.threshold }
    }

    /// About how much memory one filter takes.
    pub fn filter_bytes(&self) -> usize {
        self.tiles() * TILE * self.staged.plan.particle_bytes()
    }

    pub fn keeps_log_weights(&self) -> bool {
        self.is_inspected || self.threshold < 1.0
    }
}

/// What sets one filter apart from the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// A value for each element of each parameter.
    pub parameters: Vec<f64>,
    /// Its random numbers. It never depends on the filter's slot.
    pub stream: u64,
}

/// A filter that goes on from where another is, with random numbers of its own.
#[derive(Clone, Copy, Debug)]
pub struct Fork {
    pub from: usize,
    pub to: usize,
    pub stream: u64,
}

/// A filter that has failed stays as it is. Its particles mean nothing, and summaries leave it out.
pub trait Bank {
    /// Starts new filters in the slots from `first` on.
    fn reset(&mut self, first: usize, members: &[Member]) -> Result<()>;
    /// Takes filters through rows of the timeline. The work may still be under way when this returns.
    fn advance(&mut self, slots: Range<usize>, rows: Range<usize>) -> Result<()>;
    /// If a row's predictions are made before the rest of it, does that part, which [`Bank::advance`] then goes on
    /// from.
    fn look_ahead(&mut self, _slots: Range<usize>, _row: usize) -> Result<bool> {
        Ok(false)
    }
    fn tallies(&mut self, slots: Range<usize>) -> Result<Vec<Tally>>;
    /// No slot may be both a source and a target.
    fn fork(&mut self, forks: &[Fork]) -> Result<()>;
    /// Adds a summary of the filters as they are now to those that [`Bank::summaries`] will give.
    fn summarise(&mut self, request: &Request) -> Result<()>;
    fn summaries(&mut self) -> Result<Vec<Summary>>;
    fn export(&mut self, slots: Range<usize>) -> Result<Vec<Snapshot>>;
    fn import(&mut self, first: usize, snapshots: &[Snapshot]) -> Result<()>;
}

/// Where banks come from.
pub trait Backend: Sync {
    fn open(&self, setup: Setup) -> Result<Box<dyn Bank + '_>>;
    /// How many bytes the filters of a bank should take, where the caller is free to run them in turns.
    fn comfortable_bytes(&self) -> usize;
    /// How many filters of this size it takes to keep it busy.
    fn lanes(&self, _particles: usize) -> usize {
        1
    }
    /// How much work (see [`Staged::row_cost`]) it does in about a twentieth of a second.
    fn stride(&self) -> f64;
}
