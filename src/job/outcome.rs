//! The result of a job.

use super::schema::schema;
use crate::inference::Series;
use crate::inference::fit::diagnostics::Diagnostics;
use crate::inference::fit::smc2::History;
use crate::math::Precision;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};
use utoipa::openapi::{Object, OneOf, Type};

/// A logarithm. JSON has no infinity, so that of zero is the string `"-inf"`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Logarithm(pub f64);

schema!(Logarithm: OneOf::builder()
    .item(Object::builder().schema_type(Type::Number))
    .item(Object::builder().schema_type(Type::String).enum_values(Some(["-inf"]))));

impl Serialize for Logarithm {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0 == f64::NEG_INFINITY { serializer.serialize_str("-inf") } else { serializer.serialize_f64(self.0) }
    }
}

/// One value, or one for each member of a batch.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(untagged)]
pub enum Each<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> Each<T> {
    pub fn new(mut values: Vec<T>, is_batch: bool) -> Self {
        if is_batch { Self::Many(values) } else { Self::One(values.remove(0)) }
    }

    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }
}

/// A parameter vector whose filter stopped.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Failure {
    /// Counted from 0, like the lists of the result.
    pub index: usize,
    /// Counted from 1.
    pub row: usize,
    pub time: f64,
    /// `invalid_operation`, or `impossible_observation`.
    pub code: &'static str,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Posterior {
    pub mean: f64,
    pub sd: f64,
    pub quantiles: IndexMap<String, f64>,
    /// The Monte Carlo standard error of the mean.
    pub mcse: f64,
    #[serde(flatten)]
    pub chains: Option<Diagnostics>,
}

/// All that depends on the device or the clock, and the seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Run {
    pub seed: u64,
    /// `cpu` or `gpu`.
    pub backend: String,
    pub device: String,
    pub precision: Precision,
    /// Of the computation, without opening the device and compiling for it.
    pub seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compile_seconds: Option<f64>,
    /// What the adapter's probe found: `passed`, or the first difference from the CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probe: Option<String>,
}

macro_rules! outcome {
    ($($(#[$attribute:meta])* $name:ident: $ty:ty,)*) => {
        /// Each task fills in its own fields.
        #[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
        pub struct Outcome {
            /// For a fit. If not, the first warning says what to change.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub converged: Option<bool>,
            pub warnings: Vec<String>,
            $(
                $(#[$attribute])*
                #[serde(skip_serializing_if = "Option::is_none")]
                #[schema(nullable = false)]
                pub $name: Option<$ty>,
            )*
        }
    };
}

outcome! {
    log_likelihood: Each<Logarithm>,
    log_likelihood_se: Each<Option<f64>>,
    log_evidence: Logarithm,
    log_evidence_se: f64,
    posterior: IndexMap<String, Posterior>,
    /// The parameters with the highest likelihood that `if2` found, and their outputs.
    estimate: IndexMap<String, Each<f64>>,
    /// For each start of `if2`, the log-likelihood where it ended.
    end_log_likelihoods: Vec<Logarithm>,
    /// The power of the likelihood after each step of `temper`.
    temperatures: Vec<f64>,
    /// Of each filter, at the end of a fit.
    particles: usize,
    /// Of the log-likelihood, when a fit last measured it.
    log_likelihood_variance: f64,
    acceptance: f64,
    /// `draws` has the whole of one chain, and then the next.
    chains: usize,
    /// The filters of a fit that failed by an invalid operation.
    invalid_proposals: usize,
    failures: Vec<Failure>,
    time: Vec<f64>,
    /// The same times, if the data gave them as dates.
    dates: Vec<String>,
    log_likelihood_increments: Vec<f64>,
    ess: Vec<f64>,
    history: History,
    filtered: IndexMap<String, Series>,
    predicted: IndexMap<String, Series>,
    smoothed: IndexMap<String, Series>,
    /// For each row, the different particles that the paths of `ffbs` go through.
    distinct_ancestors: Vec<usize>,
    forecast: IndexMap<String, Series>,
    /// By name, path and row.
    paths: IndexMap<String, Vec<Vec<f64>>>,
    /// By name, start and iteration.
    traces: IndexMap<String, Vec<Vec<Logarithm>>>,
    /// The states at the last row, for each of the `draws` of `mh`.
    final_state: IndexMap<String, Vec<f64>>,
    simulated: IndexMap<String, Vec<Vec<f64>>>,
    draws: Map<String, Value>,
    run: Run,
}
