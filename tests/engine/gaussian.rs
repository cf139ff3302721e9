//! The Gaussian filters, what finds their structure, and the fits and densities that are built on them.

use crate::common::*;
use crate::oracle::*;
use motes::job::{Job, describe};
use motes::math::Precision;
use nalgebra::{DMatrix, DVector};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use statrs::distribution::{Continuous, ContinuousCDF, InverseGamma, Normal};
use std::f64::consts::{PI, TAU};

const STATES: [&str; 3] = ["p", "v", "ahead"];
const READINGS_SEEN: [&str; 2] = ["y[0]", "y[1]"];

#[test]
fn every_gaussian_filter_is_right_on_a_linear_model() {
    let oracle = Oracle::new(0.6);
    for (method, slack) in [("kalman", 1e-9), ("ekf", 1e-9), ("ukf", 1e-9), ("rbpf", 0.03), ("enkf", 0.03)] {
        for predicted in [false, true] {
            let result = run(&cart(json!({"method": method, "predicted": predicted, "particles": 50_000})));
            assert_near(number(&result["log_likelihood"]), oracle.log_likelihood(), 2.0 * slack);
            oracle.check(&result["filtered"], &STATES, 0, |row| row + 1, slack);
            assert_eq!(numbers(&result["filtered"]["count"]["mean"])[..4], [1.0, 2.0, 2.0, 3.0]);
            let (mean, sd) = oracle.given(&oracle.quantity("p", 5), 6);
            assert_near(number(&result["filtered"]["square"]["mean"][5]), mean * mean + sd * sd, 0.05);
            if predicted {
                oracle.check(&result["predicted"], &READINGS_SEEN, 0, |row| row, slack);
                let (mean, sd) = oracle.given(&oracle.quantity("y[1]", 3), 3);
                assert_near(
                    number(&result["predicted"]["y[1]"]["pit"][3]),
                    Normal::new(mean, sd).unwrap().cdf(0.7),
                    slack,
                );
            }
        }
    }
}

#[test]
fn the_smoother_and_the_forecast_are_exact_and_draw_whole_paths() {
    let oracle = Oracle::new(0.6);
    let smoothed = run(&cart(json!({"task": "smooth", "method": "rts", "paths": 4000})));
    oracle.check(&smoothed["smoothed"], &STATES, 0, |_| OBSERVED, 1e-9);
    oracle.check_paths(&smoothed["paths"], 0, 0.07);
    assert_near(number(&smoothed["paths"]["square"][9][4]), number(&smoothed["paths"]["p"][9][4]).powi(2), 1e-12);
    let forecast = run(&cart(json!({"task": "forecast", "method": "kalman", "paths": 4000})));
    oracle.check(&forecast["forecast"], &[&STATES[..], &READINGS_SEEN].concat(), OBSERVED, |_| OBSERVED, 1e-9);
    oracle.check_paths(&forecast["paths"], OBSERVED, 0.07);
}

#[test]
fn the_smoother_takes_states_that_are_copies_of_each_other() {
    let model = "param phi; state x, twice, lag; obs y
        initial { x ~ normal(0, 1); twice = 2 * x; lag = 0 }
        transition { lag = x; x ~ normal(phi * twice / 2, 0.5); twice = 2 * x }
        observation { y ~ normal(twice - x, 0.7) }";
    let [plain, copied] =
        [LINEAR, model].map(|model| run(&linear(json!({"task": "smooth", "method": "rts", "model": model}))));
    for (row, field) in (1..READINGS.len()).flat_map(|row| [(row, "mean"), (row, "sd")]) {
        assert_near(
            number(&copied["smoothed"]["lag"][field][row]),
            number(&plain["smoothed"]["x"][field][row - 1]),
            1e-9,
        );
        assert_near(
            number(&copied["smoothed"]["twice"][field][row]),
            2.0 * number(&plain["smoothed"]["x"][field][row]),
            1e-9,
        );
    }
}

#[test]
fn a_batch_is_exact_in_lanes_and_out_of_them() {
    for (method, count) in [("kalman", 3), ("kalman", 700), ("ekf", 40), ("ukf", 40)] {
        let drags: Vec<f64> = (0..count).map(|index| f64::from(index) / f64::from(count)).collect();
        let result =
            run(&cart(json!({"task": "likelihood", "method": method, "params": null, "batch": {"drag": drags}})));
        for (found, &drag) in numbers(&result["log_likelihood"]).into_iter().zip(&drags) {
            assert_near(found, Oracle::new(drag).log_likelihood(), 1e-9);
        }
    }
    let model = LINEAR.replace("0.5)", "phi)");
    for count in [2, 50] {
        let batch: Vec<f64> = (0..count).map(|index| f64::from(index) / 50.0 - 0.01).collect();
        let result = run(&linear(
            json!({"task": "likelihood", "method": "kalman", "model": model, "params": null, "batch": {"phi": batch}}),
        ));
        assert_eq!((&result["log_likelihood"][0], result["failures"].as_array().unwrap().len()), (&json!("-inf"), 1));
        assert!(result["failures"][0]["message"].as_str().unwrap().contains("line 3, at row 1"), "{result}");
    }
}

#[test]
fn piled_loadings_and_reused_gains_change_nothing() {
    // Six independent copies of one model, with gaps after which the factor has to settle again.
    let model = "param phi; state x[6]; obs y[6]
        initial { x ~ normal(0, 1) }; transition { x ~ normal(phi * x, 0.5) }; observation { y ~ normal(x, 0.7) }";
    let column = |copy: usize| -> Vec<f64> {
        (0..400).map(|row| if row % 150 == 90 + copy { f64::NAN } else { READINGS[(row * (copy + 1)) % 20] }).collect()
    };
    let data: serde_json::Map<_, _> = (0..6).map(|copy| (format!("y[{copy}]"), json!(column(copy)))).collect();
    for count in [1, 40] {
        let batch: Vec<f64> = (0..count).map(|index| 0.9 - f64::from(index) / 40.0).collect();
        let result = run(
            &json!({"task": "likelihood", "method": "kalman", "model": model, "data": data, "batch": {"phi": batch}}),
        );
        for (found, phi) in numbers(&result["log_likelihood"]).into_iter().zip(batch) {
            assert_near(found, (0..6).map(|copy| exact_log_likelihood(phi, &column(copy))).sum(), 1e-8);
        }
    }
}

/// Rotations follow where the slopes are, so these are put at random: from few, with states that are forgotten or have
/// no noise, to nearly all.
#[test]
fn any_pattern_of_slopes_gives_the_textbook_likelihood() {
    let mut dice = Xoshiro256PlusPlus::seed_from_u64(5);
    for trial in 0..60 {
        let (size, density) = (1 + trial % 10, [0.15, 0.3, 0.9][trial % 3]);
        let mut sparse = |rows: usize, columns: usize, density: f64| {
            let mut entry = |_, _| if dice.random_bool(density) { dice.random_range(-9..10_i32).into() } else { 0.0 };
            DMatrix::from_fn(rows, columns, &mut entry) / 16.0
        };
        let (moves, noise, reads) = (sparse(size, size, density), sparse(size, 3, density), sparse(2, size, 0.5));
        let sums = |matrix: &DMatrix<f64>, name: &str| {
            let terms = |row: usize| -> String {
                let used = (0..matrix.ncols()).filter(|&at| matrix[(row, at)] != 0.0);
                used.map(|at| format!(" + {} * {name}[{at}]", matrix[(row, at)])).collect()
            };
            format!("[{}]", (0..matrix.nrows()).map(|row| format!("0{}", terms(row))).collect::<Vec<_>>().join(", "))
        };
        let model = format!(
            "param error; state x[{size}]; obs y[2]
            initial {{ x ~ normal(0, 1) }}
            transition {{ let z ~ normal([0, 0, 0], 1); x = {} + {} }}
            observation {{ y ~ normal({}, error) }}",
            sums(&moves, "x"),
            sums(&noise, "z"),
            sums(&reads, "x")
        );
        let textbook = |error: f64| {
            let (mut mean, mut covariance, mut sum) = (DVector::zeros(size), DMatrix::identity(size, size), 0.0);
            for seen in READINGS[..10].iter().zip(&READINGS[10..]) {
                (mean, covariance) =
                    (&moves * mean, &moves * covariance * moves.transpose() + &noise * noise.transpose());
                for (read, seen) in reads.row_iter().zip([seen.0, seen.1]).filter(|each| !each.1.is_nan()) {
                    let shared = &covariance * read.transpose();
                    let (variance, miss) = ((read * &shared)[0] + error * error, seen - (read * &mean)[0]);
                    sum += Normal::new(0.0, variance.sqrt()).unwrap().ln_pdf(miss);
                    mean += &shared * miss / variance;
                    covariance -= &shared * shared.transpose() / variance;
                }
            }
            sum
        };
        for count in [1, 20] {
            let errors: Vec<f64> = (0..count).map(|index| 0.5 + f64::from(index) / 20.0).collect();
            let data = json!({"y[0]": READINGS[..10], "y[1]": READINGS[10..]});
            let job = json!({"task": "likelihood", "method": "kalman", "model": model, "data": data, "batch": {"error": errors}});
            for (found, error) in numbers(&run(&job)["log_likelihood"]).into_iter().zip(errors) {
                assert_near(found, textbook(error), 1e-9);
            }
        }
    }
}

#[test]
fn pooled_draws_give_a_mixture() {
    let result = run(&linear(json!({"method": "kalman", "params": null, "parameter_draws": {"phi": [-0.5, 0.9]}})));
    let laws =
        [-0.5, 0.9].map(|phi| kalman(phi, &READINGS).swap_remove(4)).map(|row| Normal::new(row.mean, row.sd).unwrap());
    let upper = number(&result["filtered"]["x"]["quantiles"]["0.95"][4]);
    assert_near((laws[0].cdf(upper) + laws[1].cdf(upper)) / 2.0, 0.95, 1e-8);
}

#[test]
fn a_covariance_stays_sound_over_a_million_rows() {
    // The level has no noise of its own, and the slope hardly any.
    let model = "state level, slope; obs y
        initial { level ~ normal(0, 1e6); slope ~ normal(0, 1e6) }
        transition { level = level + slope; slope ~ normal(slope, 1e-9) }
        observation { y ~ normal(level, 1e-6) }";
    let job = json!({"task": "filter", "method": "kalman", "model": model, "data": format!("y\n{}", "0\n".repeat(1_000_000)), "quantiles": []});
    let outcome = prepare(&job).unwrap().run_on(&motes::cpu::Cpu::default(), &Default::default()).unwrap().outcome;
    let [level, slope] = ["level", "slope"].map(|name| outcome.filtered.as_ref().unwrap()[name].sd.clone());
    assert!(level.iter().chain(&slope).all(|&sd| sd > 0.0 && sd.is_finite()) && level.len() == 1_000_000);
    // Two readings fix a line: the level to one reading's sd, and the slope to that of their difference.
    assert_near(level[1], 1e-6, 1e-12);
    assert_near(slope[1], (2e-12_f64 + 2e-18).sqrt(), 1e-12);
    // The steady state of the alpha-beta filter, whose tracking index is 1e-3.
    let (mut alpha, index) = (0.5_f64, 1e-3);
    for _ in 0..200 {
        alpha = (index * (1.0 - alpha).sqrt() * (2.0 - alpha)).sqrt();
    }
    assert_near(level[999_999], 1e-6 * alpha.sqrt(), 1e-15);
}

#[test]
fn a_diffuse_prior_beside_a_sharp_reading_loses_no_digits() {
    let model = "state x; obs y; initial { x ~ normal(0, 1e6) }; observation { y ~ normal(3 * x, 1e-6) }";
    for method in ["kalman", "ukf", "rbpf"] {
        let result = run(
            &json!({"task": "filter", "method": method, "model": model, "data": {"y": [3.0, 3.000002]}, "particles": 64}),
        );
        assert_near(number(&result["filtered"]["x"]["sd"][1]), 1e-6 / 18_f64.sqrt(), 1e-12);
        assert_near(number(&result["filtered"]["x"]["mean"][1]), 3.000001 / 3.0, 1e-12);
    }
}

#[test]
fn an_observation_may_have_no_noise() {
    let model = LINEAR.replace("0.7", "0");
    let step = |pair: &[f64]| Normal::new(0.8 * pair[0], 0.5).unwrap().ln_pdf(pair[1]);
    let exact =
        Normal::new(0.0, 0.89_f64.sqrt()).unwrap().ln_pdf(READINGS[0]) + READINGS.windows(2).map(step).sum::<f64>();
    assert_near(number(&run(&linear(json!({"method": "kalman", "model": model})))["log_likelihood"]), exact, 1e-10);
}

fn moved(method: &str, formula: &str, mean: f64, sd: f64) -> [f64; 2] {
    let model = format!(
        "const T[3] = [1, 4, 2]; state x; obs y; initial {{ x ~ normal({mean}, {sd}) }}; transition {{ x = {formula} }}"
    );
    let result = run(&json!({"task": "filter", "method": method, "model": model, "data": {"y": [0]}}));
    ["mean", "sd"].map(|field| number(&result["filtered"]["x"][field][0]))
}

#[test]
fn jacobians_match_differences_for_every_function() {
    let formulas = "exp(x); log(x); log1p(x); expm1(x); sqrt(x); abs(-x); min(x, 2 * x); max(x, x^3); clamp(x, 0, 1); sin(x); cos(x); \
        tan(x); tanh(x); atan2(x, 2 - x); hypot(x, 3); logistic(x); logit(x); softplus(x); lgamma(x); lgamma(30 * x); logaddexp(x, x^2); \
        normal_cdf(x); mod(5 * x, 2); interp(T, 2 * x); x^x; 2^x; x^-2.5; 1 / (x + x^2); logcdf(x, normal(3, 1)); logpdf(2.5, gamma(x, 3 * x))";
    for formula in formulas.split("; ") {
        let difference = (moved("ekf", formula, 0.70001, 1.0)[0] - moved("ekf", formula, 0.69999, 1.0)[0]) / 2e-5;
        // Adding x shows the sign.
        let slope = moved("ekf", &format!("{formula} + 100 * x"), 0.7, 1.0)[1] - 100.0;
        assert!((slope - difference).abs() < 1e-7 * difference.abs().max(1.0), "{formula}: {slope} and {difference}");
    }
}

#[test]
fn the_unscented_filter_is_exact_for_a_square() {
    let [mean, sd] = moved("ukf", "x^2", 1.5, 0.4);
    assert_near(mean, 2.25 + 0.16, 1e-12);
    assert_near(sd * sd, 4.0 * 2.25 * 0.16 + 2.0 * 0.16 * 0.16, 1e-12);
}

#[test]
fn angles_wrap_in_every_gaussian_filter() {
    let model = "param start; state heading: angle; obs seen: angle
        initial { heading ~ normal(start, 0.2) }
        transition { heading ~ normal(heading + 0.1, 0.1) }
        observation { seen ~ normal(heading, 0.1) }";
    let wrapped = |angle: f64| (angle + PI).rem_euclid(TAU) - PI;
    for (method, slack) in [("kalman", 1e-9), ("ekf", 1e-9), ("ukf", 1e-9), ("enkf", 1e-4), ("rbpf", 1e-4)] {
        let [plain, across] = [0.0, 2.9].map(|start| {
            let seen = [0.1, 0.3, 0.2, 0.5].map(|angle| wrapped(start + angle));
            run(&json!({"task": "filter", "method": method, "model": model, "data": {"seen": seen}, "params": {"start": start}}))
        });
        assert_near(number(&across["log_likelihood"]), number(&plain["log_likelihood"]), slack);
        let at = |result: &Value, field: &str| number(&result["filtered"]["heading"][field][3]);
        assert_near(at(&across, "mean"), wrapped(at(&plain, "mean") + 2.9), slack);
        assert_near(at(&across, "sd"), at(&plain, "sd"), slack);
    }
}

fn small(transition: &str, observation: &str) -> Value {
    let model = format!(
        "param s ~ invgamma(3, 2)\nstate x, z\nobs y\ninitial {{ x ~ normal(0, sqrt(s)); z ~ normal(1, sqrt(2 * s)) }}\n\
         transition {{ {transition} }}\nobservation {{ {observation} }}"
    );
    json!({"task": "filter", "model": model, "data": {"y": [1, 2]}, "params": {"s": 1}})
}

#[test]
fn check_lists_the_methods_and_the_others_name_their_line() {
    const ANY: &str = "kalman ekf ukf enkf rbpf conjugate rts";
    let cases = [
        ("x ~ normal(x * cos(t) + z, sqrt(s * dt))", "y ~ normal(x, sqrt(s))", ANY, 0),
        ("if t > 1 { x = z / 3 }", "y ~ lognormal(x, 2 * sqrt(s))", ANY, 0),
        ("x ~ normal(x, s)", "y ~ normal(x, sqrt(s))", "kalman ekf ukf enkf rbpf rts", 0),
        ("x ~ normal(x * z, 1)", "y ~ normal(x, 1)", "ekf ukf enkf rbpf", 5),
        ("x ~ normal(x, exp(z))", "y ~ normal(x, 1)", "ekf ukf enkf rbpf", 5),
        ("if x > z { x = z }", "y ~ normal(x, 1)", "ekf ukf enkf", 5),
        ("x ~ student_t(3, x, 1)", "y ~ normal(x, 1)", "enkf rbpf", 5),
        ("x = x + z", "y ~ poisson(exp(x))", "enkf rbpf", 6),
        ("x = x + z", "y ~ normal(0, exp(x + z))", "", 6),
        ("x = x + z", "factor -(y - x - z)^2", "", 6),
    ];
    for (transition, observation, allowed, line) in cases {
        let job = small(transition, observation);
        let (description, _) = describe(&Job::from_value(job.clone()).unwrap(), Precision::F64).unwrap();
        let listed: Vec<&str> = ANY.split(' ').filter(|method| description.methods.contains(method)).collect();
        assert_eq!(listed.join(" "), allowed, "{job}");
        for method in ["kalman", "ekf", "ukf", "enkf", "rbpf"] {
            let job = with(&job, json!({"method": method}));
            if allowed.split(' ').any(|each| each == method) {
                drop(run(&job))
            } else {
                drop(refused(&job, &[method, &format!("line {line}")]))
            }
        }
    }
    let fit = json!({"task": "fit", "method": "conjugate", "params": null});
    refused(&with(&small("x ~ normal(x + s, sqrt(s))", "y ~ normal(x, sqrt(s))"), fit.clone()), &["line 5", "mean"]);
    refused(&with(&small("x = z", "y ~ normal(x, 1)"), fit), &["line 6", "variance"]);
    refused(&linear(json!({"task": "fit", "method": "mh", "params": null})), &["no process noise", "line 2"]);
    refused(&linear(json!({"method": "kalman", "backend": "gpu"})), &["CPU alone"]);
}

fn jumps(more: Value) -> Value {
    with(
        &json!({"task": "filter", "method": "rbpf", "model": SWITCHING, "data": {"y": JUMPS}, "params": {"calm": 0.2}}),
        more,
    )
}

#[test]
fn the_rao_blackwellised_filter_matches_a_sum_over_all_switches() {
    let (result, total) = (run(&jumps(json!({"particles": 200_000}))), switching_log_likelihood(0.2));
    let moment = |of: fn([f64; 3]) -> f64| {
        (0..128).map(|course| switching(0.2, course)).map(|each| (each[0] - total).exp() * of(each)).sum::<f64>()
    };
    let (mean, square) = (moment(|[_, mean, _]| mean), moment(|[_, mean, variance]| mean * mean + variance));
    assert_near(number(&result["log_likelihood"]), total, 0.03);
    assert_near(number(&result["filtered"]["x"]["mean"][6]), mean, 5e-4);
    assert_near(number(&result["filtered"]["x"]["sd"][6]), (square - mean * mean).sqrt(), 5e-4);
}

#[test]
fn a_state_that_is_bent_is_drawn_and_the_rest_conditioned_on_it() {
    // `clamp` changes nothing here, but makes `p` a state that the particles must carry.
    let model = CART.replace("mvnormal([p, p + v]", "mvnormal([clamp(p, -99, 99), p + v]");
    let (result, oracle) =
        (run(&cart(json!({"method": "rbpf", "model": model, "particles": 100_000}))), Oracle::new(0.6));
    oracle.check(&result["filtered"], &STATES, 0, |row| row + 1, 0.04);
    assert_near(number(&result["log_likelihood"]), oracle.log_likelihood(), 0.05);
}

#[test]
fn fits_take_any_inner_filter() {
    let exact = quadrature(0.0, 2.0, |drag| Oracle::new(drag).log_likelihood());
    for (method, filter) in [
        ("temper", "kalman"),
        ("temper", "bootstrap"),
        ("smc2", "kalman"),
        ("smc2", "ukf"),
        ("pmmh", "kalman"),
        ("smc2", "guided"),
        ("pmmh", "enkf"),
    ] {
        check_fit(
            &run(&cart(json!({"task": "fit", "method": method, "filter": filter, "params": null}))),
            "drag",
            exact,
            0.13,
        );
    }
    let exact = quadrature(0.05, 1.0, switching_log_likelihood);
    check_fit(
        &run(&jumps(json!({"task": "fit", "method": "smc2", "filter": "rbpf", "params": null}))),
        "calm",
        exact,
        0.13,
    );
    // From one particle, tempering must find out that it needs more.
    let grown = run(&linear(json!({"task": "fit", "method": "temper", "initial_particles": 1, "params": null})));
    check_fit(&grown, "phi", quadrature(-1.0, 1.0, |phi| exact_log_likelihood(phi, &READINGS)), 0.13);
    assert!(number(&grown["particles"]) > 1.0);
}

#[test]
fn the_conjugate_posterior_matches_quadrature() {
    let walk = "param V ~ invgamma(3, 2); state x; obs y; output sd = sqrt(V)
        initial { x ~ normal(0, sd) }; transition { let next ~ mvnormal([0.8 * x], [[V / 4]]); x = next[0] }
        observation { y ~ normal(x, 0.7 * sd) }";
    let fixed = "param V ~ invgamma(3, 2); obs y; observation { y ~ normal(0.5, sqrt(V)) }";
    // A variance of V is one of 1 for the data over its root.
    let scaled =
        |variance: f64| exact_log_likelihood(0.8, &READINGS.map(|y| y / variance.sqrt())) - 10.0 * variance.ln();
    let independent =
        |variance: f64| READINGS.map(|y| Normal::new(0.5, variance.sqrt()).unwrap().ln_pdf(y)).iter().sum();
    for (model, log_likelihood) in [(walk, &scaled as &dyn Fn(f64) -> f64), (fixed, &independent)] {
        let exact = quadrature(0.0, 20.0, |variance| {
            log_likelihood(variance) + (20.0 * InverseGamma::new(3.0, 2.0).unwrap().pdf(variance)).ln()
        });
        let fit = run(&linear(json!({"task": "fit", "method": "conjugate", "model": model, "params": null})));
        check_fit(&fit, "V", exact, 1e-6);
        assert_near(motes::inference::mean_and_variance(&numbers(&fit["draws"]["V"])).0, exact[1], 1e-3);
    }
}

#[test]
fn paths_have_their_densities() {
    let density = |job: Value, parameter: f64, path: Vec<Vec<f64>>| {
        prepare(&job).unwrap().path_density().unwrap().log_density(&[parameter], &path).unwrap()
    };
    let ln_normal = |x: f64, mean: f64, sd: f64| Normal::new(mean, sd).unwrap().ln_pdf(x);
    let (data, path) = (json!({"y": [0.3, null]}), vec![vec![0.1], vec![0.4], vec![-0.2]]);
    let exact =
        ln_normal(0.1, 0.0, 1.0) + ln_normal(0.4, 0.08, 0.5) + ln_normal(0.3, 0.4, 0.7) + ln_normal(-0.2, 0.32, 0.5);
    let spelled_apart =
        LINEAR.replace("x ~ normal(phi * x, 0.5)", "let a ~ normal(0, 0.3); let b ~ normal(phi * x, 0.4); x = a + b");
    for model in [LINEAR, &spelled_apart] {
        assert_near(density(linear(json!({"model": model, "data": data})), 0.8, path.clone()), exact, 1e-12);
    }
    let course = 0b010_0100_u32;
    let switches = (0..=JUMPS.len()).map(|time| vec![f64::from(course << 1 >> time & 1), 0.0]).collect::<Vec<_>>();
    assert_near(density(jumps(json!({})), 0.2, switches.clone()), switching(0.2, course)[0], 1e-12);
    assert_eq!(density(jumps(json!({})), 0.2, [&[vec![1.0, 0.0]], &switches[1..]].concat()), f64::NEG_INFINITY);

    let outbreak =
        json!({"task": "filter", "model": OUTBREAK, "data": CASES, "params": {"beta": 2, "gamma": 0.5, "rho": 0.9}});
    assert!(prepare(&outbreak).unwrap().path_density().err().unwrap().message.contains("line 14"));
}

#[test]
fn smoother_is_exact_where_a_direction_contracts_with_no_noise() {
    const ROW_COUNT: usize = 80;
    let model = "state a, b; obs y
        initial { a ~ normal(0, 5); b ~ normal(0, 5) }
        transition { let flow = 0.25 * (a - b); let e ~ normal(0, 0.5); a = a - flow + e; b = b + flow + e }
        observation { let error ~ normal(0, 0.6); y ~ normal(a + error, 0.8) }";
    let readings = DVector::from_fn(ROW_COUNT, |row, _| READINGS[row % READINGS.len()]);
    // The mean of `a` and `b` is a random walk, and half their difference is halved in each row.
    let prior = DMatrix::from_fn(ROW_COUNT, ROW_COUNT, |i, j| {
        12.5 + 0.25 * (i.min(j) + 1) as f64 + 12.5 * 0.5_f64.powi((i + j + 2) as i32)
    });
    let gain = &prior * (&prior + DMatrix::identity(ROW_COUNT, ROW_COUNT)).try_inverse().unwrap();
    let means = &gain * &readings;
    let covariance = &prior - &gain * &prior;

    let job =
        json!({"task": "smooth", "method": "rts", "model": model, "data": {"y": readings.as_slice()}, "paths": 2000});
    let result = run(&job);
    for row in 0..ROW_COUNT {
        let sd = covariance[(row, row)].sqrt();
        assert_near(number(&result["smoothed"]["a"]["mean"][row]), means[row], 1e-9);
        assert_near(number(&result["smoothed"]["a"]["sd"][row]), sd, 1e-9);
        let draws: Vec<f64> = result["paths"]["a"].as_array().unwrap().iter().map(|path| number(&path[row])).collect();
        let (mean, variance) = motes::inference::mean_and_variance(&draws);
        assert_near(mean, means[row], 0.1 * sd);
        assert_near(variance.sqrt(), sd, 0.1 * sd);
    }
}

/// `u` and `v` determine both states, so `total` is redundant. `V` scales every variance.
const REDUNDANT: &str = "param V ~ invgamma(3, 2); state a, b; obs u, v, total
    initial { a = 0; b = 0 }
    transition { a ~ normal(0.5 * a, sqrt(V)); b ~ normal(0.7 * b, sqrt(V)) }
    observation { u ~ normal(0.3 * a + b, 0); v ~ normal(a - 0.7 * b, 0)
        total ~ normal(1.3 * a + 0.3 * b, 0) }";

/// A job for [`REDUNDANT`], in which the last `total` is off by `error`, and its log-likelihood as a function of `V`.
fn build_redundant_job(error: f64) -> (Value, impl Fn(f64) -> f64) {
    let (a, b) = READINGS.split_at(10);
    let combine = |on_a: f64, on_b: f64| a.iter().zip(b).map(|(a, b)| on_a * a + on_b * b).collect::<Vec<_>>();
    let mut total = combine(1.3, 0.3);
    total[9] += error;
    let data = json!({"u": combine(0.3, 1.0), "v": combine(1.0, -0.7), "total": total});
    let log_likelihood = move |variance: f64| {
        let noise = Normal::new(0.0, variance.sqrt()).unwrap();
        let sum_steps = |path: &[f64], phi: f64| {
            noise.ln_pdf(path[0]) + path.windows(2).map(|pair| noise.ln_pdf(pair[1] - phi * pair[0])).sum::<f64>()
        };
        // The map from the states to `u` and `v` has a determinant of -1.21.
        sum_steps(a, 0.5) + sum_steps(b, 0.7) - 10.0 * 1.21_f64.ln()
    };
    (json!({"task": "likelihood", "model": REDUNDANT, "data": data, "params": {"V": 1.5}}), log_likelihood)
}

#[test]
fn redundant_exact_observation_adds_nothing() {
    let (job, log_likelihood) = build_redundant_job(0.0);
    for (fields, tolerance) in [
        (json!({"method": "kalman"}), 1e-9),
        (json!({"method": "ekf"}), 1e-9),
        (json!({"method": "ukf"}), 1e-9),
        (json!({"method": "rts", "task": "smooth"}), 1e-9),
        (json!({"method": "rbpf", "precision": "f64", "particles": 64}), 1e-9),
        (json!({"method": "rbpf", "precision": "f32", "particles": 64}), 1e-4),
        (json!({"method": "enkf", "precision": "f64", "particles": 20_000}), 0.15),
        (json!({"method": "enkf", "precision": "f32", "particles": 20_000}), 0.15),
    ] {
        assert_near(number(&run(&with(&job, fields))["log_likelihood"]), log_likelihood(1.5), tolerance);
    }
    let variances: Vec<f64> = (1..=40).map(|index| f64::from(index) / 10.0).collect();
    for method in ["kalman", "ukf"] {
        let batch = run(&with(&job, json!({"method": method, "params": null, "batch": {"V": variances}})));
        for (actual, &variance) in numbers(&batch["log_likelihood"]).into_iter().zip(&variances) {
            assert_near(actual, log_likelihood(variance), 1e-9);
        }
    }
    let prior = InverseGamma::new(3.0, 2.0).unwrap();
    let posterior = quadrature(0.0, 20.0, |variance| log_likelihood(variance) + (20.0 * prior.pdf(variance)).ln());
    check_fit(&run(&with(&job, json!({"task": "fit", "method": "conjugate", "params": null}))), "V", posterior, 1e-6);
}

#[test]
fn redundant_exact_observation_is_impossible_when_inconsistent() {
    let (job, _) = build_redundant_job(0.01);
    for method in ["kalman", "ukf", "rbpf", "enkf"] {
        assert_eq!(run(&with(&job, json!({"method": method})))["log_likelihood"], "-inf", "{method}");
    }
    let result = run(&with(&job, json!({"task": "filter", "method": "kalman"})));
    let message = result["failures"][0]["message"].as_str().unwrap();
    assert!(["total = ", "row 10", "line 5"].iter().all(|words| message.contains(words)), "{message}");
}

#[test]
fn exact_observation_of_a_known_quantity_adds_nothing_in_later_rows() {
    for (quantity, variance) in [("0.3 * a", 0.09 * 4.0), ("0.3 * a + 0.7 * b", 0.09 * 4.0 + 0.49 * 9.0_f64)] {
        let model = format!(
            "param error; state a, b; obs y; initial {{ a ~ normal(1, 2); b ~ normal(0, 3) }}
            observation {{ y ~ normal({quantity}, error) }}"
        );
        for reading in [0.0, 1.7] {
            let expected = Normal::new(0.3, variance.sqrt()).unwrap().ln_pdf(reading);
            let job =
                json!({"task": "likelihood", "model": model, "data": {"y": vec![reading; 30]}, "params": {"error": 0}});
            for (method, tolerance) in [("kalman", 1e-9), ("ukf", 1e-9), ("rbpf", 1e-5), ("enkf", 0.2)] {
                let result = run(&with(&job, json!({"method": method, "particles": 20_000})));
                assert_near(number(&result["log_likelihood"]), expected, tolerance);
            }
            let batch = run(&with(&job, json!({"method": "kalman", "params": null, "batch": {"error": vec![0; 20]}})));
            assert_near(number(&batch["log_likelihood"][19]), expected, 1e-9);
        }
    }
}

#[test]
fn angle_update_takes_the_nearest_image_from_a_wide_prior() {
    // Both compasses read about half a turn from the prior mean, on opposite sides of the cut.
    let observations = [
        ("y ~ normal(heading, 0.1)", 0.0),
        ("y ~ mvnormal([heading, heading], [[0.01, 0.004], [0.004, 0.01]])", 0.004),
    ];
    for (observation, covariance) in observations {
        for (prior_sd, annotation) in [(1.0, ": angle"), (1.0, ""), (3.0_f64, ": angle")] {
            let model = format!(
                "state heading{annotation}; obs y[2]: angle; initial {{ heading ~ normal(0, {prior_sd}) }}
                observation {{ {observation} }}"
            );
            // The mean and the difference of the two readings are independent.
            let noise = (0.01 + covariance) / 2.0;
            let prediction = Normal::new(0.0, (prior_sd * prior_sd + noise).sqrt()).unwrap();
            let difference = Normal::new(0.0, (0.02 - 2.0 * covariance).sqrt()).unwrap().ln_pdf(0.2);
            // The first reading has a wrapped density, and the second is scored from its nearest image.
            let first = Normal::new(0.0, (prior_sd * prior_sd + 0.01).sqrt()).unwrap();
            let image_ratio: f64 = (-5..=5).map(|turn| first.pdf(3.0 + TAU * f64::from(turn)) / first.pdf(3.0)).sum();
            let expected = prediction.ln_pdf(3.1) + difference + image_ratio.ln();
            let shrinkage = prior_sd * prior_sd / (prior_sd * prior_sd + noise);
            for method in ["kalman", "ekf", "ukf", "enkf", "rbpf"] {
                let data = json!({"y": [[3.0, 3.2 - TAU]]});
                let result = run(
                    &json!({"task": "filter", "method": method, "model": model, "data": data, "particles": 20_000}),
                );
                assert_near(number(&result["log_likelihood"]), expected, if method == "enkf" { 0.15 } else { 1e-4 });
                assert_near(number(&result["filtered"]["heading"]["mean"][0]), 3.1 * shrinkage, 2e-3);
                assert_near(number(&result["filtered"]["heading"]["sd"][0]), (noise * shrinkage).sqrt(), 2e-3);
            }
        }
    }
}

#[test]
fn angle_prediction_density_is_wrapped_in_gaussian_filters() {
    for sd in [1.0, 2.5_f64] {
        let model =
            format!("state x; obs y: angle; initial {{ x ~ normal(0, 1) }}; observation {{ y ~ normal(x, {sd}) }}");
        let prediction = Normal::new(0.0, (1.0 + sd * sd).sqrt()).unwrap();
        let expected: f64 = (-9..=9).map(|turn| prediction.pdf(2.9 + TAU * f64::from(turn))).sum();
        for (method, tolerance) in [("kalman", 1e-10), ("ukf", 1e-10), ("rbpf", 1e-5), ("enkf", 0.02)] {
            let job = json!({"task": "likelihood", "method": method, "model": model, "data": {"y": [2.9]}, "particles": 20_000});
            assert_near(number(&run(&job)["log_likelihood"]), expected.ln(), tolerance);
        }
    }
}

#[test]
fn bearing_update_is_invariant_across_the_cut_of_atan2() {
    let model = "param side; state x, y; obs bearing: angle
        initial { x ~ normal(10 * side, 1); y ~ normal(0, 1) }
        observation { bearing ~ normal(atan2(y, x), 0.05) }";
    for (method, tolerance) in [("ukf", 1e-9), ("enkf", 0.02)] {
        let [front, behind] = [(1.0, 0.08), (-1.0, 0.08 - PI)].map(|(side, bearing)| {
            let job = json!({"task": "filter", "method": method, "model": model, "data": {"bearing": [bearing]}});
            run(&with(&job, json!({"params": {"side": side}, "particles": 50_000})))
        });
        assert_near(number(&behind["log_likelihood"]), number(&front["log_likelihood"]), tolerance);
        let get_mean = |result: &Value| number(&result["filtered"]["y"]["mean"][0]);
        assert_near(get_mean(&behind), -get_mean(&front), tolerance);
    }
}

#[test]
fn ekf_takes_the_limit_of_a_derivative_at_a_singular_point() {
    for (formula, mean, slope) in [
        ("x - hypot(x, 2 * x) * x", 0.0, 1.0),
        ("3 * x + sqrt(x^2)", 0.0, 3.0),
        ("2 * x + (x^2)^0.75", 0.0, 2.0),
        ("x + x * sqrt(abs(x))", 0.0, 1.0),
        ("x + sqrt(max(x, 0))", -1.0, 1.0),
        ("x + logistic(x)", -800.0, 1.0),
        ("logaddexp(x, 0)", 0.0, 0.5),
    ] {
        assert_near(moved("ekf", formula, mean, 1.0)[1], slope, 1e-12);
    }
    // A state that is known exactly needs no derivative.
    let model = "state h; obs y; initial { h = 0 }; transition { h ~ normal(h + 1 - sqrt(h), 0.3) }
        observation { y ~ normal(h, 0.4) }";
    let result = run(&json!({"task": "likelihood", "method": "ekf", "model": model, "data": {"y": [1.2]}}));
    assert_near(number(&result["log_likelihood"]), Normal::new(1.0, 0.5).unwrap().ln_pdf(1.2), 1e-12);
}

#[test]
fn ekf_names_the_line_of_an_infinite_derivative() {
    for (transition, mean, words) in [
        ("x = sqrt(x)", "z", ["line 4", "`sqrt`"]),
        ("x = x^0.3", "z", ["line 4", "a power"]),
        ("x = hypot(x, z)", "atan2(z, z)", ["line 5", "`atan2`"]),
    ] {
        let model = format!(
            "state x, z\nobs y\ninitial {{ x ~ normal(0, 1); z ~ normal(0, 1) }}\ntransition {{ {transition} }}\n\
             observation {{ y ~ normal({mean}, 1) }}"
        );
        let job = json!({"task": "likelihood", "method": "ekf", "model": model, "data": {"y": [1, 2]}});
        refused(&job, &[words[0], words[1], "row 1", "finite derivative"]);
    }
}
