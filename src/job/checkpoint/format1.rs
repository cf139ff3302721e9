//! The body of a checkpoint of format 1.
//!
//! Postcard encodes fields and variants by position, so nothing here may be added, removed, reordered or retyped. A
//! change needs a new format beside this one. The types hold only primitives and each other, so that no change to the
//! engine or to a dependency changes what is stored.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Body {
    /// The job as JSON, with its seed and the precision of its particles, and without its data.
    pub job: String,
    pub rows: Rows,
    pub filters: Vec<Filter>,
    /// Only `smc2` has one.
    pub population: Option<Population>,
}

#[derive(Serialize, Deserialize)]
pub struct Rows {
    pub start_time: f64,
    pub rows_before: u64,
    pub times: Vec<f64>,
    /// By observation and row, with NaN for a missing value.
    pub observations: Vec<Vec<f64>>,
    pub inputs: Vec<Input>,
    pub has_dates: bool,
    pub seed: u64,
    pub has_time_column: bool,
    pub first_gap: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub enum Input {
    ByRow(Vec<f64>),
    OnGrid { name: String, times: Vec<f64>, values: Vec<f64>, is_piecewise_constant: bool },
}

#[derive(Serialize, Deserialize)]
pub struct Filter {
    pub member: Member,
    pub tally: Tally,
    /// The states, by plane and particle. An f64 takes two planes, of which the first has the sign and exponent.
    pub planes: Vec<Vec<u32>>,
    /// In base 2.
    pub log_weights: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub parameters: Vec<f64>,
    pub stream: u64,
}

/// All logarithms are in base 2.
#[derive(Serialize, Deserialize)]
pub struct Tally {
    /// A sum and its rounding error, to which `log_mean_weight` has not been added.
    pub log_likelihood: [f64; 2],
    /// Relative to `max_log_weight`.
    pub log_mean_weight: f64,
    pub max_log_weight: f64,
    pub ess: f64,
    pub resamples_next: bool,
    pub resampling_offset: u32,
    pub status: Status,
    pub min_ess: u32,
    pub min_ess_row: u32,
}

/// A failure holds the index of its row.
#[derive(Serialize, Deserialize)]
pub enum Status {
    Running,
    Impossible(u32),
    Invalid(u32),
}

#[derive(Serialize, Deserialize)]
pub struct Population {
    pub row_count: u64,
    /// Of each filter.
    pub particle_count: u64,
    pub particles: Vec<ParameterParticle>,
    /// The part of the log-evidence's variance that is due to resamplings older than `ancestors` covers.
    pub settled_variance: f64,
    pub log_evidence: f64,
    pub rejection_count: u64,
    /// The filter, its particle count and its failure.
    pub first_rejection: Option<(Member, u64, Status)>,
    pub generator: Generator,
    pub log_likelihood_variance: f64,
    pub move_correlation: f64,
    pub proposal: Proposal,
}

#[derive(Serialize, Deserialize)]
pub struct ParameterParticle {
    /// Of the inferred parameters, on their unbounded scale.
    pub coordinates: Vec<f64>,
    pub parameters: Vec<f64>,
    pub log_prior: f64,
    /// At both ends of the last tempering bridge.
    pub log_likelihoods: [f64; 2],
    pub weight: f64,
    /// At the last three resamplings, the latest first.
    pub ancestors: [u64; 3],
}

#[derive(Serialize, Deserialize)]
pub struct Generator {
    pub seed: u64,
    pub last_stream: u64,
    /// Of xoshiro256++.
    pub state: [u64; 4],
}

#[derive(Serialize, Deserialize)]
pub struct Proposal {
    pub mean: Vec<f64>,
    pub dimension_count: u64,
    /// The Cholesky factor of the covariance, in column-major order.
    pub factor: Vec<f64>,
    pub factor_shape: [u64; 2],
    pub step: f64,
    pub independent_fraction: f64,
}
