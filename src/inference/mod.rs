//! Algorithms on banks. Each is written once, and cannot tell which back end it runs on.
//!
//! Host maths that steers a run uses `libm`, so that results are the same on every platform.

mod chronicle;
pub mod explain;
pub mod filter;
pub mod fit;
mod journal;
pub mod likelihood;
pub mod path;
pub mod precision;
pub mod simulate;
pub mod smooth;

pub use chronicle::{Report, Series};
pub use journal::{Journal, has_saved_state};

use crate::bank::{Backend, Bank, Cancel, Setup};
use crate::error::Result;
use crate::ir::Staged;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Progress {
    /// The share of the work that is done. For a fit that tunes itself, it is a guess.
    pub fraction: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ess: Option<f64>,
    /// The moves, or the iterations of a chain, so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moves: Option<usize>,
}

/// What every algorithm runs with.
#[derive(Clone)]
pub struct Engine<'a> {
    pub backend: &'a dyn Backend,
    pub staged: Arc<Staged>,
    pub threshold: f64,
    pub cancel: Cancel,
    pub report: &'a (dyn Fn(Progress) + Sync),
    pub journal: Option<&'a dyn Journal>,
}

impl<'a> Engine<'a> {
    pub fn setup(&self, filters: usize, particles: usize, is_inspected: bool) -> Setup {
        Setup {
            staged: self.staged.clone(),
            filters,
            particles,
            threshold: self.threshold,
            is_inspected,
            cancel: self.cancel.clone(),
        }
    }

    pub fn open(&self, filters: usize, particles: usize, is_inspected: bool) -> Result<Box<dyn Bank + 'a>> {
        self.backend.open(self.setup(filters, particles, is_inspected))
    }

    /// The same engine, for a part of the work that reports no progress of its own.
    pub fn quiet(&self) -> Self {
        Self { report: &|_| {}, ..self.clone() }
    }

    /// Splits rows into stretches that take this many particles about a twentieth of a second.
    pub fn strides(&self, rows: Range<usize>, particles: usize) -> Vec<Range<usize>> {
        let (mut strides, mut work) = (Vec::<Range<usize>>::new(), f64::INFINITY);
        for row in rows {
            match strides.last_mut() {
                Some(stride) if work < self.backend.stride() => stride.end = row + 1,
                _ => {
                    strides.push(row..row + 1);
                    work = 0.0;
                }
            }
            work += self.staged.row_cost(row) as f64 * particles.max(256) as f64;
        }
        strides
    }
}

/// The logarithm of the mean of the numbers with these logarithms.
pub fn log_mean_exp(logarithms: &[f64]) -> f64 {
    let top = logarithms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if top == f64::NEG_INFINITY {
        return top;
    }
    top + libm::log(logarithms.iter().map(|each| libm::exp(each - top)).sum::<f64>() / logarithms.len() as f64)
}

/// The mean, and the variance with n - 1 in its denominator.
pub fn mean_and_variance(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (mean, values.iter().map(|value| (value - mean) * (value - mean)).sum::<f64>() / (count - 1.0).max(1.0))
}
