//! Posteriors and evidences against quadrature and closed forms, and the diagnostics against ArviZ.

use crate::common::*;
use motes::bank::Cancel;
use motes::cpu::Cpu;
use motes::error::Code;
use motes::inference::Journal;
use motes::inference::fit::diagnostics::Diagnostics;
use motes::job::Watch;
use serde_json::{Value, json};
use std::sync::Mutex;

fn fit(more: Value) -> Value {
    with(&linear(json!({"task": "fit", "params": null})), more)
}

/// The log-evidence of [`LINEAR`], and the posterior means of phi, of its square and of the last state.
fn quadrature() -> [f64; 4] {
    let mut sums = [0.0; 4];
    for phi in (0..2000).map(|step| (f64::from(step) + 0.5) / 1000.0 - 1.0) {
        let (weight, last) = (exact_log_likelihood(phi, &READINGS).exp() / 2000.0, kalman(phi, &READINGS)[19].mean);
        sums.iter_mut().zip([1.0, phi, phi * phi, last]).for_each(|(sum, value)| *sum += weight * value);
    }
    [sums[0].ln(), sums[1] / sums[0], sums[2] / sums[0], sums[3] / sums[0]]
}

#[track_caller]
fn assert_posterior(result: &Value, name: &str, mean: f64, sd: f64) {
    let posterior = &result["posterior"][name];
    assert!(number(&posterior["mcse"]) < 0.08 * sd, "{posterior}");
    assert_near(number(&posterior["mean"]), mean, 4.0 * number(&posterior["mcse"]));
    assert_near(number(&posterior["sd"]), sd, 0.12 * sd);
}

#[track_caller]
fn assert_evidence(result: &Value, exact: f64) {
    assert!(number(&result["log_evidence_se"]) < 0.25, "{}", result["log_evidence_se"]);
    assert_near(number(&result["log_evidence"]), exact, 4.0 * number(&result["log_evidence_se"]));
}

#[test]
fn both_methods_match_quadrature_also_from_far_too_few_particles() {
    let [evidence, mean, square, last] = quadrature();
    for (method, particles) in [("smc2", None), ("smc2", Some(1)), ("pmmh", None), ("pmmh", Some(1))] {
        let result = run(&fit(json!({"method": method, "initial_particles": particles})));
        assert_eq!((&result["converged"], &result["warnings"]), (&json!(true), &json!([])));
        assert!(number(&result["particles"]) >= 64.0);
        assert_posterior(&result, "phi", mean, (square - mean * mean).sqrt());
        if method == "smc2" {
            assert_evidence(&result, evidence);
            assert_eq!(result["history"]["log_evidence"][19], result["log_evidence"]);
            assert_near(number(&result["filtered"]["x"]["mean"][19]), last, 0.015);
        }
    }
}

#[test]
fn one_very_informative_row_is_tempered() {
    let model = "param m ~ normal(0, 1000); obs y; observation { y ~ normal(m, 0.001) }";
    let result = run(&fit(json!({"model": model, "data": {"y": [300]}})));
    assert_posterior(&result, "m", 300.0, 0.001);
    assert_evidence(&result, -0.045 - (1000.0 * std::f64::consts::TAU.sqrt()).ln());
    assert!(number(&result["history"]["ess"][0]) > 500.0);
}

#[test]
fn vectors_dependent_priors_counts_and_outputs_are_inferred() {
    let model = "param m ~ normal(0, 1); param b[2] ~ normal(m, 1); param k: int ~ poisson(3); param top ~ uniform(0, 2); param low ~ uniform(0, top)
        obs y[2]; obs n: int; output gap = b[0] - b[1]
        observation { y ~ normal(b, 1); n ~ binomial(k, 0.5) }";
    for method in ["smc2", "pmmh"] {
        let job = fit(json!({"model": model, "data": {"y": [[3, -1]], "n": [2]}, "method": method, "draws": 40_000}));
        let result = run(&job);
        assert_posterior(&result, "m", 0.5, 0.5_f64.sqrt());
        assert_posterior(&result, "b[0]", 1.75, 0.625_f64.sqrt());
        assert_posterior(&result, "gap", 2.0, 1.0);
        assert_posterior(&result, "k", 3.5, 1.5_f64.sqrt());
        assert_posterior(&result, "low", 0.5, (4.0 / 9.0 - 0.25_f64).sqrt());
        let again = with(&job, json!({"task": "likelihood", "method": null, "draws": null, "batch": result["draws"]}));
        assert_eq!(numbers(&run(&again)["log_likelihood"]).len(), 40_000);
    }
}

#[test]
fn a_cloud_that_falls_to_one_point_recovers_and_says_so() {
    let model = "param a, b ~ uniform(0, 1); obs y; observation { y ~ uniform(a + b - 0.002, a + b + 0.002) }";
    let result = run(&fit(json!({"model": model, "data": {"y": [1]}, "parameter_particles": 500})));
    assert!(
        number(&result["history"]["ess"][0]) < 6.0 && number(&result["posterior"]["a"]["sd"]) > 0.15,
        "{}",
        result["posterior"]
    );
    assert!(
        result["converged"] == false && result["warnings"][0].as_str().unwrap().contains("raise `parameter_particles`")
    );
}

#[test]
fn invalid_proposals_are_rejected_and_counted() {
    let model = "param s ~ normal(0, 1); obs y; observation { y ~ normal(0, s) }";
    for method in ["smc2", "pmmh"] {
        let result = run(&fit(json!({"model": model, "data": {"y": [0.3, -0.2, 0.1]}, "method": method})));
        assert!(
            numbers(&result["draws"]["s"]).iter().all(|&s| s > 0.0) && number(&result["invalid_proposals"]) > 100.0
        );
        assert!(result["warnings"].to_string().contains("the sd of `normal` must not be negative"));
    }
    let hopeless = fit(
        json!({"model": "param p ~ beta(1, 1); obs y: int; observation { y ~ binomial(3, p) }", "data": {"y": [1, 4]}}),
    );
    refused(&hopeless, &["every parameter particle", "y = 4 at row 2"]);
    refused(&with(&hopeless, json!({"method": "pmmh"})), &["y = 4 at row 2", "`start`"]);
}

#[test]
fn a_fit_that_has_not_converged_says_so_first() {
    let stuck = run(&fit(json!({"method": "pmmh", "particles": 1, "start": {"phi": 0.2}, "draws": 400})));
    assert!(stuck.to_string().starts_with(r#"{"converged":false,"warnings":["the fit has not converged"#));
    assert!(stuck["warnings"][0].as_str().unwrap().contains("leave `particles` out"));
    let started =
        run(&fit(json!({"method": "pmmh", "chains": 2, "start": {"phi": [-0.9, 0.9]}, "burn_in": 0, "draws": 2})));
    assert!(
        numbers(&started["draws"]["phi"])[0] < 0.0
            && numbers(&started["draws"]["phi"])[1] > 0.0
            && started["converged"] == false
    );
    refused(&fit(json!({"method": "pmmh", "start": {"phi": 1.5}})), &["`phi`", "range of its prior"]);
}

/// Cancels the job once it has kept so many states.
struct Interrupter(Mutex<(Option<Vec<u8>>, usize)>, Cancel);

impl Journal for Interrupter {
    fn latest(&self) -> Option<Vec<u8>> {
        self.0.lock().unwrap().0.clone()
    }

    fn is_due(&self) -> bool {
        true
    }

    fn keep(&self, state: Vec<u8>) {
        let mut kept = self.0.lock().unwrap();
        *kept = (Some(state), kept.1 - 1);
        if kept.1 == 0 {
            self.1.request();
        }
    }
}

#[test]
fn an_interrupted_fit_goes_on_to_the_same_result() {
    for (job, states) in
        [(json!({"parameter_particles": 100}), 20), (json!({"method": "pmmh", "burn_in": 30, "draws": 80}), 40)]
    {
        let job = with(&fit(job), json!({"initial_particles": 2}));
        let (prepared, journal) = (prepare(&job).unwrap(), Interrupter(Mutex::new((None, 12)), Cancel::default()));
        let watch = Watch { journal: Some(&journal), ..Watch::default() };
        let stopped = prepared.run_on(&Cpu::default(), &Watch { cancel: journal.1.clone(), ..watch.clone() });
        assert_eq!(stopped.err().map(|error| error.code), Some(Code::Cancelled));
        journal.0.lock().unwrap().1 = 1000;
        assert!(serde_json::to_value(prepared.run_on(&Cpu::default(), &watch).unwrap().outcome).unwrap() == run(&job));
        assert_eq!(journal.0.lock().unwrap().1, 1000 - (states - 12));
    }
}

#[test]
fn diagnostics_match_arviz() {
    // From `tools/arviz_values.py`: R-hat, bulk and tail ESS, the error of the mean, and the autocorrelation at lag 3.
    let cases = [
        (
            (4, 1000, 0.9, 0.0, 1e-09),
            [1.0227187056753106, 234.86947752391396, 445.9013564332584, 0.04246853410706493, 0.7111004871969788],
        ),
        (
            (3, 501, 0.5, 0.2, 0.25),
            [1.168141455919029, 13.714885803690878, 17.49799753421611, 0.09515693255269252, 0.12189718834982166],
        ),
        (
            (2, 200, -0.6, 0.0, 1e-09),
            [1.0234757553962377, 1040.823996531185, 376.48724519183986, 0.010958058754947627, -0.17870150485273295],
        ),
        (
            (8, 60, 0.99, 0.0, 1e-09),
            [2.767408369035068, 10.615090384260222, 11.607770757646092, 1.8003567228548172, 0.7321406246334401],
        ),
    ];
    for ((count, length, memory, drift, grain), expected) in cases {
        let (mut state, mut value) = (1_u64, 0.0);
        let mut next = |chain: usize| {
            state = state * 48271 % 2147483647;
            value = memory * value + (state as f64 / 2147483647.0).powi(3);
            ((value + drift * chain as f64) / grain).floor() * grain
        };
        let chains: Vec<Vec<f64>> = (0..count).map(|chain| (0..length).map(|_| next(chain)).collect()).collect();
        let (found, error) = Diagnostics::new(&chains).unwrap();
        let found = [found.r_hat, found.ess_bulk, found.ess_tail, error, found.autocorrelation[3]];
        found
            .into_iter()
            .zip(expected)
            .for_each(|(found, expected): (f64, f64)| assert_near(found, expected, 1e-7 * expected.abs()));
    }
}
