//! Better proposals, smoothing, forecasts and the fits that stand on them.

use crate::common::*;
use crate::oracle::*;
use motes::cpu::Cpu;
use motes::inference::mean_and_variance;
use serde_json::{Value, json};

fn outbreak(more: Value) -> Value {
    with(
        &json!({"task": "filter", "model": OUTBREAK, "data": CASES, "params": {"beta": 2, "gamma": 0.5, "rho": 0.95}}),
        more,
    )
}

/// The log of the mean of many small filters, and its standard error.
fn mean_likelihood(job: &Value, particles: usize, replicates: usize) -> (f64, f64) {
    let result = run(&with(job, json!({"task": "likelihood", "particles": particles, "replicates": replicates})));
    (number(&result["log_likelihood"]), number(&result["log_likelihood_se"]))
}

#[test]
fn likelihoods_stay_unbiased_with_few_particles() {
    let counts = "param phi; state x; obs y: int; initial { x ~ normal(1, 1) }
        transition { let wild ~ gamma(4, 4); x ~ normal(phi * x + 0.3, 0.5 * wild) }; observation { y ~ poisson(exp(x)) }";
    let counts = linear(json!({"model": counts, "data": {"y": [3, 0, 12, 7, null, 1]}}));
    let short = outbreak(json!({"data": {"in_bed": [3, 8, 26, 76]}}));
    let jobs = [
        (linear(json!({"data": {"y": READINGS[..6]}})), exact_log_likelihood(0.8, &READINGS[..6])),
        (cart(json!({})), Oracle::new(0.6).log_likelihood()),
        (counts.clone(), mean_likelihood(&counts, 100_000, 20).0),
        (short.clone(), mean_likelihood(&short, 100_000, 20).0),
    ];
    let ways = [
        ("guided", "systematic"),
        ("auxiliary", "systematic"),
        ("bootstrap", "stratified"),
        ("auxiliary", "multinomial"),
    ];
    for ((job, exact), (method, resampling)) in jobs.iter().flat_map(|job| ways.map(|way| (job, way))) {
        let (found, error) =
            mean_likelihood(&with(job, json!({"method": method, "resampling": resampling})), 16, 20_000);
        assert!(
            error < 0.03 && (found - exact).abs() < 4.0 * error + 0.005,
            "{method}, {resampling}: {found} ± {error} for {exact} in {job}"
        );
    }
}

#[test]
fn steered_filters_report_the_same_laws() {
    let oracle = Oracle::new(0.6);
    for more in [json!({"method": "guided"}), json!({"method": "auxiliary"}), json!({"resampling": "multinomial"})] {
        let job = cart(with(&more, json!({"particles": 100_000})));
        let (result, predicted) = (run(&job), run(&with(&job, json!({"predicted": true}))));
        oracle.check(&result["filtered"], &["p", "v", "ahead"], 0, |row| row + 1, 0.04);
        oracle.check(&predicted["predicted"], &["y[0]", "y[1]"], 0, |row| row, 0.04);
        assert_eq!(predicted["filtered"], result["filtered"]);
    }
}

#[test]
fn guiding_tames_sharp_observations() {
    let variance = |model: &str, method: &str| {
        let job =
            linear(json!({"task": "likelihood", "model": model, "method": method, "particles": 256, "params": {}}));
        mean_and_variance(&numbers(&run(&with(&job, json!({"batch": {"phi": vec![0.8; 100]}})))["log_likelihood"])).1
    };
    let sharp = LINEAR.replace("0.7", "0.05").replace("0.5)", "1)");
    let in_substeps =
        sharp.replace("x ~ normal(phi * x, 1)", "substep(0.2) { x ~ normal(x + (phi - 1) * x * dt, sqrt(dt)) }");
    for model in [sharp.clone(), sharp.replace("normal(x, 0.05)", "normal(x + 0.1 * sin(x), 0.05)"), in_substeps] {
        assert!(variance(&model, "guided") * 50.0 < variance(&model, "bootstrap"), "{model}");
    }
    let warnings = &run(&outbreak(json!({"method": "guided"})))["warnings"];
    assert!(warnings[0].as_str().unwrap().contains("bootstrap"));
}

#[test]
fn backward_sampling_and_tracing_both_smooth() {
    // The transition has a density only where it has two substeps or more, and with `clamp` none is found.
    let (oracle, job) = (Oracle::new(0.6), cart(json!({"task": "smooth", "particles": 40_000, "paths": 4000})));
    let traced = CART.replace("0.8 * kick", "0.8 * clamp(kick, -99, 99)");
    for more in
        [json!({}), json!({"model": traced}), json!({"particles": 400_000}), json!({"resampling": "stratified"})]
    {
        let result = run(&with(&job, more));
        oracle.check(&result["smoothed"], &["p", "v", "ahead"], 0, |_| OBSERVED, 0.08);
        oracle.check_paths(&result["paths"], 0, 0.08);
    }
}

#[test]
fn backward_sampling_keeps_the_ancestors_that_tracing_loses() {
    let job = linear(json!({"task": "smooth", "particles": 500, "data": {"y": READINGS.repeat(40)}}));
    let exact = run(&with(&job, json!({"method": "rts"})));
    let (sampled, traced) =
        (run(&job), run(&with(&job, json!({"model": LINEAR.replace("0.5) }", "0.5); x = min(x, 99) }")}))));
    assert!(number(&sampled["distinct_ancestors"][0]) > 200.0 && number(&traced["distinct_ancestors"][0]) < 5.0);
    assert!(traced["warnings"][0].as_str().unwrap().contains("changes again"), "{}", traced["warnings"]);
    assert_near(number(&sampled["smoothed"]["x"]["mean"][0]), number(&exact["smoothed"]["x"]["mean"][0]), 0.1);
    // Pruning must leave whole lines of descent.
    let paths =
        run(&outbreak(json!({"task": "smooth", "particles": 2000, "paths": 50, "resample_threshold": 1})))["paths"]
            .take();
    for susceptible in paths["S"].as_array().unwrap().iter().map(numbers) {
        assert!(susceptible.is_sorted_by(|a, b| a >= b), "{susceptible:?}");
    }
}

#[test]
fn smoothing_and_forecasts_pool_parameter_draws() {
    let (oracles, draws) = (
        [0.1, 1.9].map(Oracle::new),
        json!({"params": {}, "parameter_draws": {"drag": [0.1, 1.9]}, "particles": 50_000}),
    );
    for (task, method, field, row) in [
        ("smooth", "ffbs", "smoothed", 9),
        ("smooth", "rts", "smoothed", 9),
        ("forecast", "bootstrap", "forecast", 1),
        ("forecast", "kalman", "forecast", 1),
    ] {
        let result = run(&cart(with(&draws, json!({"task": task, "method": method, "paths": 4001}))));
        let [(a, a_sd), (b, b_sd)] = oracles.each_ref().map(|oracle| oracle.given(&oracle.quantity("p", 9), OBSERVED));
        let (mean, sd) = ((a + b) / 2.0, ((a_sd * a_sd + b_sd * b_sd) / 2.0 + (a - b).powi(2) / 4.0).sqrt());
        let ends: Vec<f64> = result["paths"]["p"].as_array().unwrap().iter().map(|path| number(&path[row])).collect();
        let (series, (path_mean, path_variance)) = (&result[field]["p"], mean_and_variance(&ends));
        assert_eq!(ends.len(), 4001);
        for (found, wanted) in [
            (number(&series["mean"][row]), mean),
            (number(&series["sd"][row]), sd),
            (path_mean, mean),
            (path_variance.sqrt(), sd),
        ] {
            assert_near(found, wanted, 0.07 * sd);
        }
    }
}

#[test]
fn every_filter_forecasts() {
    let oracle = Oracle::new(0.6);
    for method in ["bootstrap", "auxiliary", "guided", "rbpf", "enkf", "ukf"] {
        let result = run(&cart(
            json!({"task": "forecast", "method": method, "particles": 50_000, "paths": 4000, "resample_threshold": 1}),
        ));
        assert_eq!(result["time"], json!([9.0, 10.0]));
        oracle.check(&result["forecast"], &["p", "ahead", "y[1]"], OBSERVED, |_| OBSERVED, 0.04);
        oracle.check_paths(&result["paths"], OBSERVED, 0.07);
    }
    refused(&linear(json!({"task": "forecast"})), &["horizon"]);
    refused(&cart(json!({"task": "forecast", "horizon": 3})), &["`push`", "time 11"]);
    let breaks = LINEAR.replace("0.5)", "21.5 - t)");
    refused(&linear(json!({"task": "forecast", "model": breaks, "horizon": 3})), &["line 3", "row 22"]);
    let blind = run(&linear(json!({"task": "forecast", "method": "kalman", "data": {"y": [null]}})));
    assert_near(number(&blind["forecast"]["y"]["sd"][0]), (0.64_f64 + 0.25 + 0.49).sqrt(), 1e-12);
}

#[test]
fn two_scenarios_differ_only_by_their_inputs() {
    let [calm, pushed] = [0.0, 2.0].map(|push| {
        let mut job = cart(json!({"task": "forecast", "paths": 20, "precision": "f64"}));
        job["data"]["push"][9] = push.into();
        run(&job)["paths"]["v"].take()
    });
    for path in 0..20 {
        assert_eq!(calm[path][0], pushed[path][0]);
        // Two substeps of a half, with a drag of 0.6.
        assert_near(number(&pushed[path][1]) - number(&calm[path][1]), 0.7 + 1.0, 1e-12);
    }
}

#[test]
fn particle_gibbs_is_right_with_a_density_without_one_and_integrated() {
    let fit = json!({"task": "fit", "method": "pgibbs", "params": {}, "particles": 16, "draws": 12_000, "chains": 4});
    let exact = quadrature(-1.0, 1.0, |phi| exact_log_likelihood(phi, &READINGS));
    let lagged = LINEAR
        .replace("state x", "state x, old")
        .replace("(0, 1) }", "(0, 1); old = 0 }")
        .replace("x ~ normal(phi * x", "old = phi * x; x ~ normal(old");
    for model in [LINEAR, &lagged, &LINEAR.replace("0.5) }", "0.5); x = min(x, 99) }")] {
        check_fit(&run(&linear(with(&fit, json!({"model": model})))), "phi", exact, 0.12);
    }
    check_fit(&run(&cart(fit.clone())), "drag", quadrature(0.0, 2.0, |drag| Oracle::new(drag).log_likelihood()), 0.12);
    for filter in ["rbpf", "bootstrap"] {
        let job = with(&fit, json!({"model": SWITCHING, "data": {"y": JUMPS}, "filter": filter}));
        check_fit(&run(&job), "calm", quadrature(0.05, 1.0, switching_log_likelihood), 0.12);
    }
}

#[test]
fn liu_and_west_come_near_the_posterior() {
    let fit = run(&linear(json!({"task": "fit", "method": "liu_west", "params": {}})));
    check_fit(&fit, "phi", quadrature(-1.0, 1.0, |phi| exact_log_likelihood(phi, &READINGS)), 0.15);
    assert_eq!((numbers(&fit["draws"]["phi"]).len(), numbers(&fit["filtered"]["x"]["mean"]).len()), (8000, 20));
}

fn highest(low: f64, high: f64, log_likelihood: impl Fn(f64) -> f64) -> (f64, f64) {
    let points = (1..2000).map(|at| low + (high - low) * f64::from(at) / 2000.0);
    points.map(|x| (x, log_likelihood(x))).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
}

#[test]
fn iterated_filtering_finds_the_maximum_and_a_profile() {
    let model = LINEAR.replace("state x", "param shift; state x").replace("normal(x, 0.7)", "normal(x + shift, 0.7)");
    let job = linear(
        json!({"task": "fit", "method": "if2", "model": model, "params": {}, "batch": {"shift": [0, 1.5]}, "chains": 3}),
    );
    let fit = run(&job);
    for (index, shift) in [0.0, 1.5].into_iter().enumerate() {
        let (phi, top) = highest(-1.0, 1.0, |phi| exact_log_likelihood(phi, &READINGS.map(|y| y - shift)));
        assert_near(number(&fit["estimate"]["phi"][index]), phi, 0.03);
        assert_near(number(&fit["log_likelihood"][index]), top, 0.25);
    }
    assert_eq!(
        (fit["traces"]["phi"].as_array().unwrap().len(), numbers(&fit["traces"]["log_likelihood"][5]).len()),
        (6, 200)
    );
    let held = run(&with(&job, json!({"start": {"phi": 0.25}, "random_walk": {"phi": 0}, "iterations": 2})));
    assert_near(number(&held["estimate"]["phi"][0]), 0.25, 1e-6);
    refused(&with(&job, json!({"random_walk": {"shift": 1}})), &["`shift`", "not inferred"]);
    refused(&with(&job, json!({"filter": "kalman"})), &["`filter` cannot be `kalman`"]);
}

const DECAY: &str = "param size ~ uniform(0, 10); state x; obs y
    initial { x = size }; transition { ode(0.1) { x' = -0.2 * x } }; observation { y ~ normal(x, 0.5) }";
const DECAYING: [f64; 6] = [4.3, 3.1, 2.9, 2.0, 2.2, 1.3];

fn decay_log_likelihood(size: f64) -> f64 {
    let term = |(row, y): (usize, &f64)| {
        -2.0 * (y - size * (-0.2 * (row + 1) as f64).exp()).powi(2) - (0.5 * std::f64::consts::TAU.sqrt()).ln()
    };
    DECAYING.iter().enumerate().map(term).sum()
}

#[test]
fn a_model_with_no_noise_is_fitted_by_every_way() {
    let (job, exact) =
        (json!({"task": "fit", "model": DECAY, "data": {"y": DECAYING}}), quadrature(0.0, 10.0, decay_log_likelihood));
    for method in ["temper", "smc2", "pmmh"] {
        check_fit(&run(&with(&job, json!({"method": method}))), "size", exact, 0.1);
    }
    let fit = run(&with(&job, json!({"method": "mh"})));
    check_fit(&fit, "size", exact, 0.04);
    for (size, end) in numbers(&fit["draws"]["size"]).into_iter().zip(numbers(&fit["final_state"]["x"])) {
        assert_near(end, size * (-1.2_f64).exp(), 1e-8);
    }
    // The parameter sets only the start, so it must not wander afterwards.
    let best = run(&with(&job, json!({"method": "if2", "chains": 2})));
    assert_near(number(&best["estimate"]["size"]), highest(0.0, 10.0, decay_log_likelihood).0, 0.02);
}

#[test]
fn the_rewrites_give_the_same_bits_on_every_adapter() {
    let (short, fit) = (json!({"y": READINGS[..5]}), json!({"task": "fit", "params": {}, "particles": 100}));
    let jobs = [
        cart(json!({"method": "guided", "particles": 300, "keep": ["p"]})),
        outbreak(
            json!({"method": "auxiliary", "particles": 300, "data": {"in_bed": [3, 8, 26]}, "keep": ["I"], "resampling": "stratified"}),
        ),
        json!({"task": "forecast", "method": "rbpf", "model": SWITCHING, "data": {"y": JUMPS}, "params": {"calm": 0.2}, "particles": 300, "horizon": 1, "paths": 3}),
        linear(json!({"task": "smooth", "particles": 3000, "data": short})),
        linear(with(&fit, json!({"method": "if2", "iterations": 2, "chains": 2, "data": short}))),
        linear(with(&fit, json!({"method": "liu_west", "data": short}))),
    ];
    for job in jobs.map(|job| with(&job, json!({"precision": "f32"}))) {
        let expected = run(&job);
        for gpu in GPUS.iter() {
            assert!(try_on(gpu, &job).unwrap() == expected, "{} differs on {job}", gpu.description.name);
        }
        assert!(try_on(&Cpu::levels().pop().unwrap(), &job).unwrap() == expected, "{job}");
    }
    let lanes = json!({"task": "likelihood", "model": DECAY, "data": {"y": DECAYING}, "batch": {"size": [4, 5, 6]}});
    for gpu in GPUS.iter().filter(|gpu| gpu.description.has_f64) {
        assert_eq!(try_on(gpu, &lanes).unwrap(), run(&lanes));
    }
    assert_near(number(&run(&lanes)["log_likelihood"][2]), decay_log_likelihood(6.0), 1e-7);
}
