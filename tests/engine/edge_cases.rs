//! Distributions and functions at the edges of their domains, and the densities of angles.

use crate::common::{assert_near, number, numbers, refused, run};
use serde_json::{Value, json};
use statrs::distribution::{
    Beta, Cauchy, Continuous, ContinuousCDF, Exp, Gamma, InverseGamma, Laplace, LogNormal, MultivariateNormal, Normal,
    StudentsT, Uniform,
};
use std::f64::consts::{PI, TAU};

/// Each way to declare `x`, since each is computed at a stage of its own.
fn declare_at_every_stage(value: f64) -> [(String, Value); 3] {
    [
        (format!("const x = {value:?}"), json!({})),
        ("param x".into(), json!({"x": value})),
        (format!("state x; initial {{ x = {value:?} }}"), json!({})),
    ]
}

/// The log-likelihood of one row, for `x` as a constant, a parameter and a state.
fn compute_log_likelihoods(observation: &str, x: f64, y: f64, precision: &str) -> [f64; 3] {
    declare_at_every_stage(x).map(|(declaration, params)| {
        let model = format!("{declaration}; obs y; observation {{ {observation} }}");
        let job =
            json!({"task": "likelihood", "model": model, "params": params, "data": {"y": [y]}, "precision": precision});
        let result = run(&job);
        if result["log_likelihood"] == "-inf" { f64::NEG_INFINITY } else { number(&result["log_likelihood"]) }
    })
}

#[track_caller]
fn assert_log_likelihood(observation: &str, x: f64, y: f64, expected: f64) {
    for (precision, tolerance) in [("f32", 1e-5), ("f64", 1e-10)] {
        for actual in compute_log_likelihoods(observation, x, y, precision) {
            assert!(
                actual == expected || (actual - expected).abs() <= tolerance * (1.0 + expected.abs().min(1e9)),
                "`{observation}` at x = {x}, y = {y} in {precision} gives {actual}, not {expected}"
            );
        }
    }
}

fn build_simulation(distribution: &str, x: f64) -> Value {
    let model = format!("param x; state z; initial {{ z = 0 }}; transition {{ z ~ {distribution} }}");
    json!({"task": "simulate", "model": model, "params": {"x": x}, "steps": 1, "paths": 64, "precision": "f64"})
}

fn simulate_draws(distribution: &str, x: f64) -> Vec<f64> {
    run(&build_simulation(distribution, x))["simulated"]["z"].as_array().unwrap().iter().flat_map(numbers).collect()
}

/// ln Phi(-z) for a large z, from the asymptotic series.
fn compute_log_normal_tail(z: f64) -> f64 {
    let series: f64 = (1..12).rev().fold(1.0, |sum, k| 1.0 - sum * f64::from(2 * k - 1) / (z * z));
    -0.5 * (z * z + TAU.ln()) + (series / z).ln()
}

#[test]
fn draws_equal_their_mean_at_huge_shapes() {
    for shape in [1e29, 1e33, 1e200] {
        for (distribution, mean) in [("gamma(x, 4 * x)", 0.25), ("invgamma(x, 4 * x)", 4.0), ("beta(x, 3 * x)", 0.25)] {
            for draw in simulate_draws(distribution, shape) {
                assert_near(draw, mean, 1e-11);
            }
        }
    }
}

#[test]
fn gamma_draw_fails_with_two_infinite_arguments() {
    refused(&build_simulation("gamma(1 / x, 1 / x)", 0.0), &["`gamma`", "infinite"]);
}

#[test]
fn zero_mean_gives_a_point_mass() {
    for (distribution, point) in
        [("negbinomial(x, x)", 0.0), ("betabinomial(5, x, 2)", 0.0), ("betabinomial(5, 2, x)", 5.0)]
    {
        assert_log_likelihood(&format!("y ~ {distribution}"), 0.0, point, 0.0);
        assert_log_likelihood(&format!("y ~ {distribution}"), 0.0, 1.0, f64::NEG_INFINITY);
        assert!(simulate_draws(distribution, 0.0).iter().all(|&draw| draw == point), "{distribution}");
    }
    refused(&build_simulation("negbinomial(1, x)", 0.0), &["size", "above zero"]);
}

#[test]
fn particle_with_zero_shape_gets_zero_weight() {
    let gamma = Gamma::new(3.0, 2.0).unwrap().pdf(0.4);
    let beta = Beta::new(3.0, 2.0).unwrap().pdf(0.4);
    for (distribution, density) in [("gamma(3 * alive, 2)", gamma), ("beta(3 * alive, 2)", beta)] {
        let model = format!(
            "state alive: int; obs y; initial {{ alive ~ bernoulli(0.5) }}; observation {{ y ~ {distribution} }}"
        );
        let result = run(&json!({"task": "likelihood", "model": model, "data": {"y": [0.4]}, "particles": 100_000}));
        assert_near(number(&result["log_likelihood"]), (0.5 * density).ln(), 0.015);
    }
}

#[test]
fn link_functions_keep_both_tails() {
    let links = [
        ("logistic(x)", 18.0, -18.0 - (-18_f64).exp()),
        ("logistic(x)", 60.0, -60.0),
        ("1 / (1 + exp(-x))", 60.0, -60.0),
        ("exp(x) / (1 + exp(x))", 60.0, -60.0),
        ("normal_cdf(x)", 12.0, compute_log_normal_tail(12.0)),
        ("1 - exp(-x)", 60.0, -60.0),
    ];
    for (link, x, log_complement) in links {
        let log_success = (-log_complement.exp()).ln_1p();
        assert_log_likelihood(&format!("y ~ bernoulli({link})"), x, 0.0, log_complement);
        assert_log_likelihood(&format!("y ~ bernoulli(1 - ({link}))"), x, 1.0, log_complement);
        assert_log_likelihood(&format!("let p = {link}; y ~ categorical([1 - p, p])"), x, 0.0, log_complement);
        assert_log_likelihood(&format!("factor y * log(1 - ({link}))"), x, 1.0, log_complement);
        let binomial = 10_f64.ln() + 2.0 * log_complement + 3.0 * log_success;
        assert_log_likelihood(&format!("y ~ binomial(5, {link})"), x, 3.0, binomial);
    }
}

#[test]
fn link_functions_do_not_underflow_in_a_density() {
    for (link, x, log_tail) in [("logistic", 900.0, -900.0), ("normal_cdf", 50.0, compute_log_normal_tail(50.0))] {
        for (x, count) in [(x, 0.0), (-x, 1.0)] {
            for distribution in [format!("bernoulli({link}(x))"), format!("binomial(1, {link}(x))")] {
                let [_, as_parameter, as_state] =
                    compute_log_likelihoods(&format!("y ~ {distribution}"), x, count, "f64");
                assert_near(as_parameter, log_tail, 1e-9);
                assert_near(as_state, log_tail, 1e-9);
            }
        }
    }
}

#[test]
fn differences_from_one_do_not_cancel() {
    for formula in
        ["1 - exp(-x)", "exp(x) - 1", "log(1 + x)", "log(x + 1)", "-log(1 - x)", "1 - (1 - x)", "log(exp(x))"]
    {
        assert_log_likelihood(&format!("let p = {formula}; y ~ bernoulli(p)"), 1e-17, 1.0, 1e-17_f64.ln());
    }
    assert_log_likelihood("let survival = exp(-x); y ~ bernoulli(1 - survival)", 1e-17, 1.0, 1e-17_f64.ln());
    // A literal 1 is not mistaken for the exponential that rounds to it.
    assert_log_likelihood("let survival = exp(-x); y ~ bernoulli(1.0 - 1.0)", 1e-17, 1.0, f64::NEG_INFINITY);
}

#[test]
fn probability_of_any_success_does_not_cancel() {
    for (p, expected) in [(1e-20, 1e-18), (0.01, 1.0 - 0.99_f64.powi(100)), (1.0, 1.0)] {
        let [_, as_parameter, as_state] = compute_log_likelihoods("y ~ bernoulli(1 - (1 - x)^100)", p, 1.0, "f64");
        assert_near(as_parameter, expected.ln(), 1e-12);
        assert_near(as_state, expected.ln(), 1e-12);
    }
}

#[test]
fn truncnormal_density_is_exponential_far_from_the_mean() {
    let rate = 1e7_f64;
    assert_log_likelihood("y ~ truncnormal(-x, 1, 0, inf)", rate, 2.0 / rate, rate.ln() - 2.0);
    assert_log_likelihood("y ~ truncnormal(x, 1, -1, 0)", rate, -2.0 / rate, rate.ln() - 2.0);
    let log_mass = (-(-0.05_f64).exp_m1()).ln();
    let [as_constant, ..] = compute_log_likelihoods("y ~ truncnormal(-x, 1, 0, 0.05 / x)", rate, 0.0, "f64");
    assert_near(as_constant, rate.ln() - log_mass, 1e-9);
}

#[test]
fn negbinomial_of_tiny_size_is_zero_almost_surely() {
    for actual in compute_log_likelihoods("y ~ negbinomial(3, x)", 1e-200, 0.0, "f64") {
        assert_near(actual, 0.0, 1e-12);
    }
}

#[test]
fn log_is_finite_for_f64_subnormals() {
    for x in [1e-155_f64, 3e-160, 2.3e-162] {
        for actual in compute_log_likelihoods("factor y * log(x * x)", x, 1.0, "f64") {
            assert_near(actual, libm::log(x * x), 1e-12);
        }
        let [.., as_state] = compute_log_likelihoods("y ~ poisson(x * x)", x, 1.0, "f64");
        assert_near(as_state, libm::log(x * x), 1e-12);
    }
}

/// The log-density of the angle `y` under `distribution`, whose argument `x` is a constant, a parameter and a state.
fn compute_angle_log_densities(distribution: &str, x: f64, y: f64, precision: &str) -> [f64; 3] {
    declare_at_every_stage(x).map(|(declaration, params)| {
        let model = format!("{declaration}; obs y: angle; observation {{ y ~ {distribution} }}");
        let job =
            json!({"task": "likelihood", "model": model, "params": params, "data": {"y": [y]}, "precision": precision});
        number(&run(&job)["log_likelihood"])
    })
}

/// Sums 4001 images, and spreads the probability beyond them over the circle.
fn sum_images(distribution: &(impl Continuous<f64, f64> + ContinuousCDF<f64, f64>), y: f64) -> f64 {
    let edge = 2000.5 * TAU;
    let images: f64 = (-2000..=2000).map(|turn| distribution.pdf(y + TAU * f64::from(turn))).sum();
    images + (distribution.cdf(y - edge) + distribution.sf(y + edge)) / TAU
}

#[track_caller]
fn assert_wrapped(distribution: &str, x: f64, tolerance: f64, density: impl Fn(f64) -> f64) {
    for y in [-3.1, -1.0, 0.3, 2.0, 9.0] {
        let expected = density(y).ln();
        for (precision, rounding) in [("f32", 2e-5 * (1.0 + expected.abs())), ("f64", 0.0)] {
            for actual in compute_angle_log_densities(distribution, x, y, precision) {
                assert!(
                    (actual - expected).abs() <= tolerance + rounding,
                    "{distribution} at x = {x}, y = {y} in {precision} gives {actual}, not {expected}"
                );
            }
        }
    }
}

#[test]
fn angle_density_sums_images_of_location_scale_families() {
    for scale in [0.2, 0.9, 1.99, 2.01, 7.0, 40.0] {
        assert_wrapped("normal(0.1, x)", scale, 1e-10, |y| sum_images(&Normal::new(0.1, scale).unwrap(), y));
        assert_wrapped("laplace(0.1, x)", scale, 1e-10, |y| sum_images(&Laplace::new(0.1, scale).unwrap(), y));
        assert_wrapped("cauchy(0.1, x)", scale, 1e-9, |y| sum_images(&Cauchy::new(0.1, scale).unwrap(), y));
        for df in [0.5, 4.0, 200.0] {
            let line = StudentsT::new(0.1, scale, df).unwrap();
            assert_wrapped(&format!("student_t({df}, 0.1, x)"), scale, 3e-5, |y| sum_images(&line, y));
        }
    }
}

#[test]
fn angle_density_sums_images_of_bounded_families() {
    let standard = Normal::standard();
    for width in [6.2, TAU, 8.0, 30.0] {
        assert_wrapped("uniform(-0.5, x - 0.5)", width, 1e-10, |y| {
            sum_images(&Uniform::new(-0.5, width - 0.5).unwrap(), y)
        });
        let line = Normal::new(5.0, 3.0).unwrap();
        let mass = standard.cdf((width - 5.0) / 3.0) - standard.cdf(-5.0 / 3.0);
        let truncated = |y: f64| if (0.0..=width).contains(&y) { line.pdf(y) / mass } else { 0.0 };
        assert_wrapped("truncnormal(5, 3, 0, x)", width, 1e-9, |y| {
            (-9..9).map(|k| truncated(y + TAU * f64::from(k))).sum()
        });
    }
    for x in [0.7, 2.0] {
        let line = Normal::new(0.0, 4.0 * x).unwrap();
        let half = |y: f64| if y >= 0.0 { 2.0 * line.pdf(y) } else { 0.0 };
        assert_wrapped("halfnormal(4 * x)", x, 1e-8, |y| (-9..99).map(|k| half(y + TAU * f64::from(k))).sum());
        assert_wrapped("exponential(x)", x, 1e-10, |y| sum_images(&Exp::new(x).unwrap(), y));
        assert_wrapped("gamma(3, x)", x, 1e-8, |y| sum_images(&Gamma::new(3.0, x).unwrap(), y));
        assert_wrapped("invgamma(9, 9 * x)", x, 1e-5, |y| sum_images(&InverseGamma::new(9.0, 9.0 * x).unwrap(), y));
        assert_wrapped("lognormal(0.5, x)", x, 5e-4, |y| sum_images(&LogNormal::new(0.5, x).unwrap(), y));
    }
    for actual in compute_angle_log_densities("beta(2, x)", 3.0, 0.4 - TAU, "f64") {
        assert_near(actual, Beta::new(2.0, 3.0).unwrap().ln_pdf(0.4), 1e-10);
    }
}

#[test]
fn uniform_angle_counts_its_ends_once() {
    for (distribution, y) in [("uniform(-pi, pi)", PI), ("uniform(-pi, pi)", -PI), ("uniform(0, 2 * pi)", 0.0)] {
        for precision in ["f32", "f64"] {
            assert_near(compute_angle_log_densities(distribution, 0.0, y, precision)[0], -TAU.ln(), 1e-6);
        }
    }
}

#[test]
fn gamma_angle_fails_when_too_wide() {
    let model = "obs y: angle; observation { y ~ gamma(2, 0.01) }";
    refused(&json!({"task": "likelihood", "model": model, "data": {"y": [1]}}), &["too wide", "`angle`"]);
}

#[test]
fn correlated_angle_density_sums_the_lattice_of_images() {
    let model =
        "param v; obs y[2]: angle; observation { y ~ mvnormal([0.1, -0.2], [[v, 0.7 * v], [0.7 * v, 1.2 * v]]) }";
    for variance in [0.05, 0.8, 4.0] {
        let covariance = [1.0, 0.7, 0.7, 1.2].map(|entry| entry * variance);
        let plane = MultivariateNormal::new(vec![0.1, -0.2], covariance.into()).unwrap();
        let compute = |y: Value| {
            let job = json!({"task": "likelihood", "model": model, "params": {"v": variance}, "data": {"y": [y]}, "precision": "f64"});
            number(&run(&job)["log_likelihood"])
        };
        let shifts = || (-6..=6).map(|turn| TAU * f64::from(turn));
        for [a, b] in [[0.5, 0.3], [2.0, 1.5]].into_iter().chain((variance > 0.1).then_some([3.0, -2.9])) {
            let images = shifts().flat_map(|first| shifts().map(move |second| vec![a + first, b + second]));
            let expected: f64 = images.map(|image| plane.pdf(&image.into())).sum();
            assert_near(compute(json!([a, b])), expected.ln(), 1e-8);
        }
        let margin = Normal::new(-0.2, (1.2 * variance).sqrt()).unwrap();
        assert_near(compute(json!([null, 2.0])), sum_images(&margin, 2.0).ln(), 1e-8);
    }
}
