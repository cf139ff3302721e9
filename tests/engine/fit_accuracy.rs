//! Fits under priors and likelihoods that are hard on them, against closed forms and quadrature.

use crate::common::*;
use motes::cpu::Cpu;
use motes::job::{Job, Limits, Prepared, Watch};
use serde_json::{Value, json};
use statrs::function::beta::ln_beta;
use statrs::function::erf::erf;
use statrs::function::gamma::ln_gamma;
use std::f64::consts::{PI, SQRT_2, TAU};

/// A filter's likelihood is zero unless a particle falls within exp(a) of each observation.
const BOUNDED_ERROR: &str = "param a ~ uniform(-4.5, -0.5); state x; obs y
    initial { x = 0 }
    transition { x ~ normal(0, 1) }
    observation { y ~ uniform(x - exp(a), x + exp(a)) }";
const BOUNDED_OBSERVATIONS: [f64; 5] = [0.4, -1.1, 0.8, 1.6, -0.2];

fn run_fit(model: &str, observations: &[f64], fields: Value) -> Value {
    run(&with(&json!({"task": "fit", "model": model, "data": {"y": observations}}), fields))
}

fn compute_normal_log_density(residual: f64, variance: f64) -> f64 {
    -0.5 * ((TAU * variance).ln() + residual * residual / variance)
}

/// The logarithm of a density's integral, and its mean and sd.
struct Moments {
    log_integral: f64,
    mean: f64,
    sd: f64,
}

fn integrate(low: f64, high: f64, log_density: impl Fn(f64) -> f64) -> Moments {
    let step = (high - low) / 4000.0;
    let mut sums = [0.0; 3];
    for index in 0..4000 {
        let x = low + (f64::from(index) + 0.5) * step;
        let mass = log_density(x).exp() * step;
        sums = [sums[0] + mass, sums[1] + mass * x, sums[2] + mass * x * x];
    }
    let mean = sums[1] / sums[0];
    Moments { log_integral: sums[0].ln(), mean, sd: (sums[2] / sums[0] - mean * mean).sqrt() }
}

#[track_caller]
fn assert_moments(result: &Value, name: &str, expected: &Moments) {
    let posterior = &result["posterior"][name];
    assert_eq!(result["converged"], true, "{}", result["warnings"]);
    assert!(number(&posterior["mcse"]) < 0.08 * expected.sd, "{posterior}");
    assert_near(number(&posterior["mean"]), expected.mean, 4.0 * number(&posterior["mcse"]));
    assert_near(number(&posterior["sd"]), expected.sd, 0.12 * expected.sd);
    if !result["log_evidence"].is_null() {
        assert!(number(&result["log_evidence_se"]) < 0.25, "{}", result["log_evidence_se"]);
        assert_near(number(&result["log_evidence"]), expected.log_integral, 4.0 * number(&result["log_evidence_se"]));
    }
}

#[test]
fn fits_are_unbiased_when_small_filters_return_zero() {
    let expected = integrate(-4.5, -0.5, |a| {
        let width = a.exp();
        let get_density = |y: f64| (erf((y + width) / SQRT_2) - erf((y - width) / SQRT_2)) / (4.0 * width);
        BOUNDED_OBSERVATIONS.map(|y| get_density(y).ln()).iter().sum::<f64>() - 4.0_f64.ln()
    });
    for method in ["smc2", "temper", "pmmh"] {
        let result = run_fit(BOUNDED_ERROR, &BOUNDED_OBSERVATIONS, json!({"method": method, "initial_particles": 8}));
        assert!(number(&result["particles"]) >= 64.0);
        assert_moments(&result, "a", &expected);
    }
}

#[test]
fn smc2_restart_keeps_both_modes() {
    let model = "param m ~ normal(0.3, 1); state x; obs y
        initial { x = 0 }; transition { x ~ normal(m^2, 0.5) }; observation { y ~ normal(x, 0.1) }";
    let observations = [2.1, 1.4, 2.6, 1.9, 2.3, 1.7];
    let expected = integrate(-4.0, 4.0, |m| {
        let log_likelihood: f64 = observations.iter().map(|y| compute_normal_log_density(y - m * m, 0.26)).sum();
        log_likelihood + compute_normal_log_density(m - 0.3, 1.0)
    });
    let result = run_fit(model, &observations, json!({"initial_particles": 2}));
    assert!(number(&result["particles"]) > 2.0);
    assert_moments(&result, "m", &expected);
}

#[test]
fn smc2_split_run_equals_unsplit_run_across_restarts() {
    let job = json!({
        "task": "fit", "model": BOUNDED_ERROR, "initial_particles": 2, "parameter_particles": 200, "seed": 7,
        "precision": "f32", "checkpoint": true,
    });
    let run_rows = |observations: &[f64], checkpoint| {
        let job = Job::from_value(with(&job, json!({"data": {"y": observations}}))).unwrap();
        let prepared = Prepared::new(job, checkpoint, &Limits::default()).unwrap();
        prepared.run_on(&Cpu::default(), &Watch::default()).unwrap()
    };
    let observations = [0.1, 0.3, 2.4, -2.6, 0.5];
    let unsplit = json!(run_rows(&observations, None).outcome);
    let particle_counts = numbers(&unsplit["history"]["particles"]);
    assert!(2.0 < particle_counts[1] && particle_counts[1] < particle_counts[4], "{particle_counts:?}");
    let resumed = json!(run_rows(&observations[2..], run_rows(&observations[..2], None).checkpoint).outcome);
    for field in ["posterior", "draws", "log_evidence", "log_evidence_se"] {
        assert_eq!(resumed[field], unsplit[field], "{field}");
    }
    assert_eq!(numbers(&resumed["filtered"]["x"]["mean"]), numbers(&unsplit["filtered"]["x"]["mean"])[2..]);
}

#[test]
fn smc2_keeps_small_filters_under_a_wide_prior() {
    let model = "param level ~ normal(0, 1e5); state x; obs y
        initial { x = 0 }; transition { x ~ normal(0, 1) }; observation { y ~ normal(level + x, 0.5) }";
    let observations = [0.7, -0.4, 1.1];
    let expected = integrate(-6.0, 6.0, |level| {
        let log_likelihood: f64 = observations.iter().map(|y| compute_normal_log_density(y - level, 1.25)).sum();
        log_likelihood + compute_normal_log_density(level, 1e10)
    });
    let result = run_fit(model, &observations, json!({}));
    assert_eq!(numbers(&result["history"]["particles"]), [128.0; 3]);
    assert!(number(&result["log_likelihood_variance"]) < 1.0);
    assert_moments(&result, "level", &expected);
}

#[test]
fn smc2_shrinks_filters_when_the_posterior_leaves_the_noise() {
    // The first row says nothing of the sd, and its filters are noisy wherever that is large.
    let model = "param level ~ normal(0, 3000); param spread ~ uniform(0.5, 600); state x; obs y
        initial { x = 0 }; transition { x ~ normal(0, spread) }; observation { y ~ normal(level + x, 1) }";
    let result = run_fit(model, &READINGS[..8], json!({"parameter_particles": 500}));
    let particle_counts = numbers(&result["history"]["particles"]);
    assert!(particle_counts[0] > 128.0 && particle_counts[7] < particle_counts[0], "{particle_counts:?}");
    // Under a flat prior, the level's posterior is symmetric about the mean of the observations.
    assert_near(number(&result["posterior"]["level"]["mean"]), READINGS[..8].iter().sum::<f64>() / 8.0, 0.15);
}

#[test]
fn angle_posterior_is_circular_in_every_method() {
    let observations = [3.1, -3.12, 3.0, 3.08];
    let mean = (3.1 + (TAU - 3.12) + 3.0 + 3.08) / 4.0;
    let model = "param offset: angle ~ uniform(-pi, pi); output opposite: angle = offset + pi; state x; obs y: angle
        initial { x = 0 }; transition { x ~ normal(0, 0.12) }; observation { y ~ normal(offset + x, 0.16) }";
    for fields in [
        json!({"method": "smc2", "particles": 32}),
        json!({"method": "temper", "particles": 32}),
        json!({"method": "pmmh", "particles": 32, "start": {"offset": 2.9}, "draws": 16_000}),
        json!({"method": "pgibbs", "particles": 8, "chains": 4}),
        json!({"method": "liu_west"}),
    ] {
        let result = run_fit(model, &observations, fields.clone());
        assert_eq!(result["converged"], true, "{fields}: {}", result["warnings"]);
        for (name, expected_mean) in [("offset", mean), ("opposite", mean - PI)] {
            let posterior = &result["posterior"][name];
            assert!(number(&posterior["mcse"]) < 0.008, "{fields}: {posterior}");
            assert_near(number(&posterior["mean"]), expected_mean, 0.015);
            assert_near(number(&posterior["sd"]), 0.1, 0.012);
            assert_near(number(&posterior["quantiles"]["0.95"]), expected_mean + 0.1645, 0.03);
        }
    }
}

#[test]
fn evidence_counts_prior_mass_that_rounds_to_a_bound() {
    let gamma_evidence = (0.001_f64 / 3.001).powf(0.001);
    let beta_evidence =
        |successes: f64, failures: f64| (ln_beta(0.002 + successes, 0.01 + failures) - ln_beta(0.002, 0.01)).exp();
    let count_evidence = (0.01 * 0.01_f64.ln() - ln_gamma(0.01) + ln_gamma(3.01) - 3.01 * 3.01_f64.ln()).exp();
    let cases = [
        ("gamma(0.001, 0.001)", "poisson(p)", 0.0, gamma_evidence),
        ("gamma(0.01, 0.01)", "poisson(p)", 1.0, count_evidence),
        ("invgamma(0.001, 0.001)", "poisson(1 / p)", 0.0, gamma_evidence),
        ("lognormal(0, 2000)", "poisson(min(p, 100))", 0.0, 0.5),
        ("beta(0.002, 0.01)", "bernoulli(p)", 0.0, beta_evidence(0.0, 3.0)),
        ("beta(0.002, 0.01)", "bernoulli(p)", 1.0, beta_evidence(3.0, 0.0)),
        ("mixture([0.4, 0.6], gamma(0.001, 0.001), exponential(1))", "poisson(p)", 0.0, 0.4 * gamma_evidence + 0.15),
    ];
    for (prior, distribution, observation, expected) in cases {
        let model = format!("param p ~ {prior}; obs y: int; observation {{ y ~ {distribution} }}");
        for method in ["smc2", "temper"] {
            let result = run_fit(&model, &[observation; 3], json!({"method": method, "parameter_particles": 8000}));
            let error = number(&result["log_evidence_se"]);
            assert!(error < 0.12, "{prior}: {error}");
            let log_evidence = number(&result["log_evidence"]);
            assert!(
                (log_evidence - expected.ln()).abs() < 4.0 * error + 1e-3,
                "{prior}: {log_evidence} for {expected}"
            );
        }
    }
}

#[test]
fn chains_sample_prior_mass_that_rounds_to_a_bound() {
    // The posterior is gamma(0.001, 3.001), whose logarithm is below -c with a probability of about exp(-c / 1000).
    let model = "param p ~ gamma(0.001, 0.001); obs y: int; observation { y ~ poisson(p) }";
    let draws = numbers(&run_fit(model, &[0.0; 3], json!({"method": "mh"}))["draws"]["p"]);
    let fraction = draws.iter().filter(|draw| draw.ln() < -600.0).count() as f64 / draws.len() as f64;
    assert_near(fraction, (-0.6_f64).exp(), 0.03);
}

#[test]
fn smc2_restart_uses_normalised_prior_densities() {
    // A restart weighs by the prior's density, so a wrong constant in that would show in the evidence.
    let model = "param g ~ gamma(0.5, 2); param i ~ invgamma(3, 2); param l ~ lognormal(1, 2); param b ~ beta(0.7, 4)
        param m ~ mixture([0.3, 0.7], gamma(2, 1), lognormal(0, 1)); param k: int ~ poisson(2)
        param heading: angle ~ normal(1, 4); state x; obs y
        initial { x = 0 }; transition { x ~ normal(0, 1) }; observation { y ~ normal(x, 0.2) }";
    let result = run_fit(model, &READINGS[..4], json!({"initial_particles": 1, "parameter_particles": 4000}));
    assert!(number(&result["particles"]) > 1.0);
    let log_integral = READINGS[..4].iter().map(|&y| compute_normal_log_density(y, 1.04)).sum();
    assert_moments(&result, "b", &Moments { log_integral, mean: 0.7 / 4.7, sd: (2.8 / (4.7 * 4.7 * 5.7_f64)).sqrt() });
}

/// `priors` declares `m` and `s`, and `spread` is an expression in `s`.
fn run_if2(priors: &str, spread: &str, fields: Value) -> Value {
    let model = format!(
        "{priors}; state x; obs y; initial {{ x = 0 }}
        transition {{ x ~ normal(0, {spread}) }}; observation {{ y ~ normal(m + x, 0.7) }}"
    );
    run_fit(&model, &READINGS, with(&json!({"method": "if2", "particles": 500, "chains": 3}), fields))
}

/// Of the model of [`run_if2`], whose observations are independent and normal.
fn compute_maximum_log_likelihood() -> f64 {
    let mean = READINGS.iter().sum::<f64>() / 20.0;
    let variance = READINGS.iter().map(|y| (y - mean).powi(2)).sum::<f64>() / 20.0;
    -10.0 * ((TAU * variance).ln() + 1.0)
}

#[test]
fn if2_reaches_the_maximum_whatever_the_prior() {
    for (priors, spread) in [
        ("param m ~ normal(0, 1); param s ~ gamma(0.001, 0.001)", "1 / sqrt(s)"),
        ("param m ~ normal(0, 1e6); param s ~ gamma(0.001, 0.001)", "s"),
        ("param m ~ uniform(-1000, 1000); param s ~ invgamma(0.001, 0.001)", "sqrt(s)"),
        ("param m ~ normal(3, 0.001); param s ~ lognormal(-20, 0.1)", "s"),
    ] {
        let result = run_if2(priors, spread, json!({}));
        assert_eq!(result["converged"], true, "{priors}: {}", result["warnings"]);
        assert_near(number(&result["log_likelihood"]), compute_maximum_log_likelihood(), 0.5);
    }
}

#[test]
fn if2_does_not_converge_where_starts_agree_below_the_maximum() {
    let priors = "param m ~ normal(0, 1); param s ~ lognormal(0, 1)";
    let on_plateau = run_if2(priors, "s", json!({"start": {"m": 0.2, "s": 1e-12}, "iterations": 20}));
    let ends = numbers(&on_plateau["end_log_likelihoods"]);
    assert!(ends.iter().all(|end| (end - ends[0]).abs() < 1.0 && *end < compute_maximum_log_likelihood() - 5.0));
    assert_eq!(on_plateau["converged"], false);
    assert!(on_plateau["warnings"][0].as_str().unwrap().contains("leave `iterations` out"));
    assert_eq!(numbers(&on_plateau["traces"]["s"][0]).len(), 20);
}

#[test]
fn replicate_standard_error_shows_collapsed_filters() {
    let model = "param s; state x; obs y
        initial { x = 0 }; transition { x ~ normal(0, 1) }; observation { y ~ normal(x, s) }";
    let job =
        json!({"task": "likelihood", "model": model, "data": {"y": READINGS}, "particles": 100, "replicates": 10});
    let result = run(&with(&job, json!({"params": {"s": 0.001}})));
    let exact: f64 = READINGS.iter().map(|&y| compute_normal_log_density(y, 1.0 + 1e-6)).sum();
    assert!(exact - number(&result["log_likelihood"]) > 1000.0);
    assert!(number(&result["log_likelihood_se"]) > 10.0, "{}", result["log_likelihood_se"]);
}

#[test]
fn keep_leaves_the_posterior_whole() {
    let model = format!("{LINEAR}\noutput doubled = 2 * x; output squared = phi^2");
    let fields = json!({"parameter_particles": 100, "particles": 16});
    let all = run_fit(&model, &READINGS[..5], fields.clone());
    let kept = run_fit(&model, &READINGS[..5], with(&fields, json!({"keep": ["doubled"]})));
    assert_eq!(kept["posterior"].as_object().unwrap().keys().collect::<Vec<_>>(), ["phi", "squared"]);
    assert_eq!(kept["posterior"], all["posterior"]);
    assert_eq!(kept["filtered"], json!({"doubled": all["filtered"]["doubled"]}));
}
