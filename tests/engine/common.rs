//! What the tests share.

use motes::bank::Backend;
use motes::error::{Error, Result};
use motes::gpu::{self, Gpu};
use motes::job::{Job, Limits, Prepared, Watch};
use serde_json::{Value, json};
use std::sync::LazyLock;

pub const VOLATILITY: &str = include_str!("../../examples/volatility/model.ssm");
pub const OUTBREAK: &str = include_str!("../../examples/outbreak/model.ssm");
pub const CASES: &str = include_str!("../../examples/outbreak/cases.csv");

/// x' = phi x + N(0, 0.5^2) and y = x + N(0, 0.7^2), from x = N(0, 1).
pub const LINEAR: &str = "param phi ~ uniform(-1, 1); state x; obs y
    initial { x ~ normal(0, 1) }
    transition { x ~ normal(phi * x, 0.5) }
    observation { y ~ normal(x, 0.7) }";
pub const READINGS: [f64; 20] =
    [0.3, 1.1, 1.9, 1.2, 2.4, 1.6, 0.2, 0.9, -0.4, -1.3, -0.6, -1.8, -2.2, -0.9, -1.4, 0.1, -0.3, 0.8, 1.5, 0.6];

/// Every adapter of the machine.
pub static GPUS: LazyLock<Vec<Gpu>> = LazyLock::new(|| {
    let gpus: Vec<Gpu> = gpu::adapters().iter().map(|adapter| adapter.open().unwrap()).collect();
    let wanted = std::env::var("MOTES_TEST_ADAPTERS").map_or(1, |count| count.parse().unwrap());
    assert!(gpus.len() >= wanted, "a GPU adapter is missing: `scripts/test` installs two in software");
    gpus
});

/// `base` with the fields of `more`. A null takes a field out.
pub fn with(base: &Value, more: Value) -> Value {
    let mut fields = base.as_object().unwrap().clone();
    fields.extend(more.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    fields.into()
}

pub fn linear(more: Value) -> Value {
    with(&json!({"task": "filter", "model": LINEAR, "data": {"y": READINGS}, "params": {"phi": 0.8}}), more)
}

pub fn prepare(job: &Value) -> Result<Prepared> {
    Prepared::new(Job::from_value(with(&json!({"seed": 7}), job.clone()))?, None, &Limits::default())
}

/// The result but for `run`.
pub fn try_on(backend: &dyn Backend, job: &Value) -> Result<Value> {
    Ok(serde_json::to_value(prepare(job)?.run_on(backend, &Watch::default())?.outcome).unwrap())
}

#[track_caller]
pub fn run(job: &Value) -> Value {
    try_on(&motes::cpu::Cpu::default(), job).unwrap_or_else(|error| panic!("{error}"))
}

/// The job must fail with a message that has all of `words`.
#[track_caller]
pub fn refused(job: &Value, words: &[&str]) -> Error {
    let error = try_on(&motes::cpu::Cpu::default(), job).expect_err("the job should fail");
    assert!(words.iter().all(|word| error.message.contains(word)), "{words:?} should be in: {error}");
    error
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
pub fn numbers(value: &Value) -> Vec<f64> {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list")).iter().map(number).collect()
}

#[track_caller]
pub fn assert_near(got: f64, wanted: f64, tolerance: f64) {
    assert!((got - wanted).abs() <= tolerance, "{got} is not within {tolerance} of {wanted}");
}

/// One row of the Kalman filter for [`LINEAR`].
pub struct Exact {
    pub predicted_mean: f64,
    pub predicted_sd: f64,
    pub increment: f64,
    pub mean: f64,
    pub sd: f64,
}

pub fn kalman(phi: f64, readings: &[f64]) -> Vec<Exact> {
    let (mut mean, mut variance) = (0.0, 1.0);
    let step = |&y: &f64| {
        (mean, variance) = (phi * mean, phi * phi * variance + 0.25);
        let (predicted_mean, spread, mut increment) = (mean, variance + 0.49, 0.0);
        if !y.is_nan() {
            increment = -0.5 * ((std::f64::consts::TAU * spread).ln() + (y - mean).powi(2) / spread);
            (mean, variance) = (mean + variance / spread * (y - mean), variance * 0.49 / spread);
        }
        Exact { predicted_mean, predicted_sd: spread.sqrt(), increment, mean, sd: variance.sqrt() }
    };
    readings.iter().map(step).collect()
}

pub fn exact_log_likelihood(phi: f64, readings: &[f64]) -> f64 {
    kalman(phi, readings).iter().map(|row| row.increment).sum()
}
