//! Filters and likelihoods against exact values.

use crate::common::*;
use serde_json::{Value, json};
use statrs::distribution::{ContinuousCDF, LogNormal, Normal};
use std::f64::consts::PI;

#[test]
fn the_filter_matches_kalman_however_often_it_resamples_and_whatever_is_missing() {
    let gappy: Vec<f64> =
        READINGS.iter().enumerate().map(|(row, &y)| if row < 2 || row % 5 == 4 { f64::NAN } else { y }).collect();
    for (readings, threshold) in [
        (&READINGS[..], 1.0),
        (&READINGS[..], 0.2),
        (&READINGS[..3], 0.0),
        (&gappy, 0.5),
        (&READINGS[..1], 0.5),
        (&[f64::NAN; 3], 1.0),
    ] {
        let result = run(&linear(
            json!({"data": {"y": readings}, "particles": 400_000, "resample_threshold": threshold, "predicted": true}),
        ));
        assert_near(number(&result["log_likelihood"]), exact_log_likelihood(0.8, readings), 0.04);
        let (x, y) = (&result["filtered"]["x"], &result["predicted"]["y"]);
        for (row, exact) in kalman(0.8, readings).iter().enumerate() {
            assert_near(number(&result["log_likelihood_increments"][row]), exact.increment, 0.02);
            assert_near(number(&x["mean"][row]), exact.mean, 0.012);
            assert_near(number(&x["sd"][row]), exact.sd, 0.01);
            assert_near(number(&x["quantiles"]["0.95"][row]), exact.mean + 1.644_853_6 * exact.sd, 0.025);
            assert_near(number(&y["mean"][row]), exact.predicted_mean, 0.015);
            assert_near(number(&y["sd"][row]), exact.predicted_sd, 0.012);
            match readings[row] {
                seen if seen.is_nan() => assert_eq!(y["pit"][row], Value::Null),
                seen => assert_near(
                    number(&y["pit"][row]),
                    Normal::new(exact.predicted_mean, exact.predicted_sd).unwrap().cdf(seen),
                    0.008,
                ),
            }
        }
    }
}

#[test]
fn the_likelihood_is_unbiased_with_few_particles() {
    for (particles, threshold) in [(1, 0.5), (3, 1.0), (10, 0.5)] {
        let job = json!({"task": "likelihood", "data": {"y": READINGS[..3]}, "particles": particles, "replicates": 40_000, "resample_threshold": threshold});
        let result = run(&linear(job));
        let error = number(&result["log_likelihood_se"]);
        assert!((1e-3..0.02).contains(&error));
        assert_near(number(&result["log_likelihood"]), exact_log_likelihood(0.8, &READINGS[..3]), 4.0 * error);
    }
}

#[test]
fn quantiles_suit_skewed_and_bimodal_clouds() {
    let model = "state skewed, split; obs y
        initial { skewed ~ lognormal(0, 3); split ~ mixture([0.3, 0.7], normal(-1000, 0.01), normal(5, 1)) }
        observation { y ~ normal(0, 1) }";
    let result = run(
        &json!({"task": "filter", "model": model, "data": {"y": [0]}, "particles": 1_000_000, "quantiles": [0.001, 0.15, 0.65, 0.999], "precision": "f32"}),
    );
    let quantile = |name: &str, level: f64| number(&result["filtered"][name]["quantiles"][level.to_string()][0]);
    let split = |x: f64| 0.3 * Normal::new(-1000.0, 0.01).unwrap().cdf(x) + 0.7 * Normal::new(5.0, 1.0).unwrap().cdf(x);
    for level in [0.001_f64, 0.15, 0.65, 0.999] {
        let tolerance = 4.0 * (level * (1.0 - level)).sqrt() / 1000.0;
        assert_near(LogNormal::new(0.0, 3.0).unwrap().cdf(quantile("skewed", level)), level, tolerance);
        assert_near(split(quantile("split", level)), level, tolerance);
    }
}

#[test]
fn angles_wrap_in_residuals_and_summaries() {
    let model = "state heading: angle; obs seen: angle; initial { heading ~ normal(3.1 + 4 * pi, 0.2) }; observation { seen ~ normal(heading, 0.2) }";
    let result = run(&json!({"task": "filter", "model": model, "data": {"seen": [-3.0]}, "particles": 200_000}));
    let (gap, heading) = (2.0 * PI - 6.1, &result["filtered"]["heading"]);
    assert_near(number(&result["log_likelihood"]), -0.5 * ((2.0 * PI * 0.08).ln() + gap * gap / 0.08), 0.01);
    assert_near(number(&heading["mean"][0]), -3.0 - gap / 2.0, 0.003);
    assert_near(number(&heading["sd"][0]), 0.02_f64.sqrt(), 0.002);
    assert_near(number(&heading["quantiles"]["0.05"][0]), -3.0 - gap / 2.0 - 1.645 * 0.02_f64.sqrt(), 0.005);
}

#[test]
fn ranks_of_counts_are_uniform_under_the_model() {
    let model = "state x; obs y: int; initial { x = 0 }; transition { x ~ normal(0, 0.5) }; observation { y ~ poisson(0.7 * exp(x)) }";
    let data = run(&json!({"task": "simulate", "model": model, "steps": 2000, "seed": 99}))["simulated"]["y"][0].take();
    let mut ranks = numbers(
        &run(&json!({"task": "filter", "model": model, "data": {"y": data}, "predicted": true, "particles": 2000}))["predicted"]
            ["y"]["pit"],
    );
    ranks.sort_by(f64::total_cmp);
    ranks
        .iter()
        .enumerate()
        .for_each(|(index, &rank)| assert_near(rank, index as f64 / 2000.0, 1.95 / 2000_f64.sqrt()));
}

#[test]
fn parameter_draws_are_pooled_with_equal_weights() {
    let pooled = linear(
        json!({"params": null, "parameter_draws": {"phi": [0.9, -0.5, 0.9]}, "particles": 100_000, "predicted": true}),
    );
    let result = run(&pooled);
    for (row, (high, low)) in kalman(0.9, &READINGS).iter().zip(kalman(-0.5, &READINGS)).enumerate() {
        assert_near(number(&result["filtered"]["x"]["mean"][row]), (2.0 * high.mean + low.mean) / 3.0, 0.025);
        assert_near(
            number(&result["predicted"]["y"]["mean"][row]),
            (2.0 * high.predicted_mean + low.predicted_mean) / 3.0,
            0.02,
        );
    }
    let job = json!({"task": "simulate", "model": "param p; state x; initial { x = p }", "steps": 1, "paths": 5, "parameter_draws": {"p": [1, 2]}});
    assert_eq!(run(&job)["simulated"]["x"], json!([[1.0], [2.0], [1.0], [2.0], [1.0]]));
}

#[test]
fn common_random_numbers_do_not_depend_on_the_place_in_the_batch() {
    let values = |phi: Value, common: bool| {
        numbers(
            &run(&linear(
                json!({"task": "likelihood", "params": null, "batch": {"phi": phi}, "common_random_numbers": common, "particles": 500}),
            ))["log_likelihood"],
        )
    };
    let (first, second, apart) =
        (values(json!([0.8, 0.1, 0.8]), true), values(json!([0.1, 0.8]), true), values(json!([0.8, 0.8]), false));
    assert_eq!([first[0], first[1], first[2]], [second[1], second[0], second[1]]);
    assert_ne!(apart[0], apart[1]);
}

#[test]
fn auto_takes_f64_only_where_f32_would_do_harm() {
    let precision = |job: Value| prepare(&job).unwrap().staged.plan.precision.to_string();
    let walk = |start: &str, step: &str, data: Value| {
        let model = format!(
            "param p; state x; obs y; initial {{ x ~ normal({start}, 0.02) }}; transition {{ x ~ normal({step}, 0.01) }}; observation {{ y ~ normal(x, 0.01) }}"
        );
        json!({"task": "likelihood", "model": model, "data": data, "params": {"p": 1950.0}})
    };
    let far_off = json!({"y": [null, null, null, null, null, null, null, null]});
    assert_eq!(precision(walk("5e6", "x", json!({"y": [5_000_000.01, 5_000_000.02]}))), "f64");
    assert_eq!(precision(walk("5e6", "x", far_off.clone())), "f64");
    assert_eq!(precision(walk("1", "x", far_off)), "f32");
    let weeks = json!({"time": [1950.019, 1950.038, 1950.057, 1950.076], "y": [0.1, 0.2, 0.4, 0.5]});
    assert_eq!(precision(walk("0", "sin(2 * pi * (t - p))", weeks.clone())), "f64");
    assert_eq!(precision(walk("0", "sin(2 * pi * t)", weeks)), "f32");
    let returns = include_str!("../../examples/volatility/returns.csv");
    assert_eq!(precision(json!({"task": "fit", "model": VOLATILITY, "data": returns})), "f32");
    assert_eq!(precision(json!({"task": "fit", "model": OUTBREAK, "data": CASES})), "f32");
}
