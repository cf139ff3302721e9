//! Pins the seeded result of every task, method and precision by its SHA-256, in one file of `golden/` for each job.
//!
//! `MOTES_UPDATE_GOLDEN=1` rewrites the files. A commit that changes one says why.

use crate::common::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::path::Path;

const PARTICLE_FILTERS: [&str; 4] = ["bootstrap", "auxiliary", "guided", "rbpf"];
const GAUSSIAN_FILTERS: [&str; 4] = ["kalman", "ekf", "ukf", "enkf"];
/// These compute in f64 whatever the job's `precision` is.
const F64_METHODS: [&str; 5] = ["kalman", "ekf", "ukf", "rts", "conjugate"];

/// `level` is linear and Gaussian given `log_variance`, as `rbpf` requires.
const CONDITIONALLY_LINEAR: &str = "param phi; state level, log_variance; obs y
    initial { level ~ normal(0, 1); log_variance ~ normal(-1, 0.5) }
    transition { log_variance ~ normal(0.9 * log_variance, 0.2); level ~ normal(phi * level, exp(log_variance / 2)) }
    observation { y ~ normal(level, 0.7) }";
const SCALED_VARIANCE: &str = "param V ~ invgamma(3, 2); state x; obs y
    initial { x ~ normal(0, sqrt(V)) }
    transition { x ~ normal(0.8 * x, sqrt(V / 4)) }
    observation { y ~ normal(x, 0.7 * sqrt(V)) }";
const NOISE_FREE: &str = "param rate ~ lognormal(-2, 1); state x; obs y
    initial { x = 2 }
    transition { x = x * exp(-rate * dt) }
    observation { y ~ normal(x, 1) }";

/// Hashes all of a result but the wording of its warnings.
fn hash_result(job: &Value) -> String {
    let result = with(&run(job), json!({"warnings": null}));
    Sha256::digest(result.to_string()).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Compares each job with its file, and reports all mismatches together.
#[track_caller]
fn assert_golden(jobs: impl IntoIterator<Item = (String, Value)>) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine/golden");
    let mut mismatches = Vec::new();
    for (name, job) in jobs {
        let is_f64_only = F64_METHODS.iter().any(|method| job["method"] == *method);
        let precisions: &[&str] = if is_f64_only { &["f64"] } else { &["f32", "f64"] };
        let mut actual = String::new();
        for precision in precisions {
            actual += &format!("{precision} {}\n", hash_result(&with(&job, json!({"precision": precision}))));
        }
        let path = directory.join(format!("{name}.sha256"));
        if std::env::var_os("MOTES_UPDATE_GOLDEN").is_some() {
            std::fs::write(&path, &actual).unwrap();
        }
        if std::fs::read_to_string(&path).ok() != Some(actual) {
            mismatches.push(name);
        }
    }
    assert!(mismatches.is_empty(), "the results of {mismatches:?} differ from tests/engine/golden");
}

/// One job of `task` for each filter method.
fn build_filter_jobs(task: &str, fields: Value) -> Vec<(String, Value)> {
    let mut jobs = Vec::new();
    for method in PARTICLE_FILTERS.into_iter().chain(GAUSSIAN_FILTERS) {
        let model = if PARTICLE_FILTERS.contains(&method) { CONDITIONALLY_LINEAR } else { LINEAR };
        let job = linear(json!({"task": task, "method": method, "model": model, "particles": 700}));
        jobs.push((format!("{task}-{method}"), with(&job, fields.clone())));
    }
    jobs
}

#[test]
fn golden_filter_results_are_unchanged() {
    assert_golden(build_filter_jobs("filter", json!({"predicted": true})));
}

#[test]
fn golden_likelihood_results_are_unchanged() {
    let batch = json!({"params": null, "batch": {"phi": [0.3, 0.8]}});
    assert_golden(build_filter_jobs("likelihood", batch));
}

#[test]
fn golden_forecast_results_are_unchanged() {
    assert_golden(build_filter_jobs("forecast", json!({"horizon": 3, "paths": 2})));
}

#[test]
fn golden_resampling_results_are_unchanged() {
    let build_job = |scheme| (format!("filter-{scheme}"), linear(json!({"resampling": scheme, "particles": 700})));
    assert_golden(["stratified", "multinomial"].map(build_job));
}

#[test]
fn golden_smooth_results_are_unchanged() {
    let build_job = |method| {
        let job = linear(json!({"task": "smooth", "method": method, "particles": 700, "paths": 2}));
        (format!("smooth-{method}"), job)
    };
    assert_golden(["ffbs", "rts"].map(build_job));
}

#[test]
fn golden_count_model_results_are_unchanged() {
    let job = json!({"model": OUTBREAK, "data": CASES, "params": {"beta": 2, "gamma": 0.5, "rho": 0.95}});
    assert_golden([
        ("filter-outbreak".to_owned(), with(&job, json!({"task": "filter", "particles": 3000}))),
        ("simulate-outbreak".to_owned(), with(&job, json!({"task": "simulate", "paths": 5}))),
    ]);
}

#[test]
fn golden_fit_results_are_unchanged() {
    let settings = [
        json!({"method": "smc2", "parameter_particles": 100}),
        json!({"method": "temper", "parameter_particles": 100}),
        json!({"method": "pmmh", "chains": 2, "draws": 60, "burn_in": 30}),
        json!({"method": "pgibbs", "chains": 2, "draws": 40, "burn_in": 20, "particles": 32}),
        json!({"method": "mh", "model": NOISE_FREE, "chains": 4, "draws": 200, "burn_in": 100}),
        json!({"method": "conjugate", "model": SCALED_VARIANCE, "draws": 50}),
        json!({"method": "liu_west", "particles": 4000, "draws": 50}),
        json!({"method": "if2", "particles": 200, "chains": 2, "iterations": 5}),
    ];
    let fit = linear(json!({"task": "fit", "params": null}));
    let build_job = |fields: Value| (format!("fit-{}", fields["method"].as_str().unwrap()), with(&fit, fields));
    assert_golden(settings.map(build_job));
}
