//! Jobs of every size, and what the library makes of them.

use motes::job::{Job, Outcome};
use serde_json::{Value, json};
use std::ops::Range;

const MODEL: &str = include_str!("../../../examples/volatility/model.ssm");
const RETURNS: &str = include_str!("../../../examples/volatility/returns.csv");

pub fn returns(rows: Range<usize>) -> Value {
    let values = RETURNS.lines().skip(1 + rows.start).take(rows.len()).map(|line| line.parse().unwrap());
    json!({"y": values.collect::<Vec<f64>>()})
}

/// With more fields. A null takes one out.
pub fn with(mut job: Value, fields: Value) -> Value {
    let own = job.as_object_mut().unwrap();
    own.extend(fields.as_object().unwrap().clone());
    own.retain(|_, value| !value.is_null());
    job
}

pub fn likelihood(particles: usize, rows: usize, seed: u64) -> Value {
    let params = json!({"mu": -1.02, "rho": 0.9702, "sigma": 0.178});
    json!({"task": "likelihood", "model": MODEL, "data": returns(0..rows), "params": params, "particles": particles, "seed": seed})
}

pub fn small(seed: u64) -> Value {
    likelihood(1000, 100, seed)
}

pub fn filter(rows: Range<usize>) -> Value {
    with(small(7), json!({"task": "filter", "data": returns(rows)}))
}

pub fn batch(vectors: usize, particles: usize) -> Value {
    let mu: Vec<f64> = (0..vectors).map(|index| -2.0 + 2.0 * index as f64 / vectors as f64).collect();
    with(likelihood(particles, 750, 3), json!({"params": {"rho": 0.97, "sigma": 0.178}, "batch": {"mu": mu}}))
}

pub fn pmmh(draws: usize) -> Value {
    with(small(5), json!({"task": "fit", "method": "pmmh", "params": null, "chains": 2, "burn_in": 50, "draws": draws}))
}

pub fn smc2(parameter_particles: usize, rows: usize) -> Value {
    with(likelihood(128, rows, 5), json!({"task": "fit", "params": null, "parameter_particles": parameter_particles}))
}

/// A fit of hours.
pub fn endless() -> Value {
    with(pmmh(1_000_000), json!({"particles": 4000, "data": returns(0..750), "backend": "cpu"}))
}

pub fn outcome(job: &Value) -> Outcome {
    motes::job::run(Job::from_value(job.clone()).unwrap()).unwrap()
}

pub fn without_run(result: Value) -> Value {
    with(result, json!({"run": null}))
}

pub fn expected(job: &Value) -> Value {
    without_run(serde_json::to_value(outcome(job)).unwrap())
}
