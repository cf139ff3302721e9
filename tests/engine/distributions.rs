//! Every distribution, as a sampler and as a density, against `statrs`.

use crate::common::{assert_near, number, numbers, run};
use serde_json::json;
use statrs::distribution::{self as stats, Continuous, ContinuousCDF, Discrete, DiscreteCDF};
use statrs::function::{beta::ln_beta, erf::erfc, factorial::ln_binomial};

const DRAWS: usize = 200_000;

struct Law {
    /// With `a`, `b`, ... for the arguments.
    text: &'static str,
    arguments: Vec<f64>,
    is_discrete: bool,
    cdf: Box<dyn Fn(f64) -> f64>,
    log_density: Box<dyn Fn(f64) -> f64>,
}

fn continuous(
    text: &'static str,
    arguments: &[f64],
    law: impl Continuous<f64, f64> + ContinuousCDF<f64, f64> + Clone + 'static,
) -> Law {
    let copy = law.clone();
    by_formula(text, arguments, move |x| law.cdf(x), move |x| copy.ln_pdf(x))
}

fn by_formula(
    text: &'static str,
    arguments: &[f64],
    cdf: impl Fn(f64) -> f64 + 'static,
    log_density: impl Fn(f64) -> f64 + 'static,
) -> Law {
    Law {
        text,
        arguments: arguments.to_vec(),
        is_discrete: false,
        cdf: Box::new(cdf),
        log_density: Box::new(log_density),
    }
}

fn discrete(
    text: &'static str,
    arguments: &[f64],
    law: impl Discrete<u64, f64> + DiscreteCDF<u64, f64> + Clone + 'static,
) -> Law {
    let copy = law.clone();
    Law {
        is_discrete: true,
        ..by_formula(
            text,
            arguments,
            move |x| if x < 0.0 { 0.0 } else { law.cdf(x as u64) },
            move |x| copy.ln_pmf(x as u64),
        )
    }
}

/// For counts of which the first few thousand hold all the probability.
fn summed(text: &'static str, arguments: &[f64], log_mass: impl Fn(f64) -> f64 + Clone + 'static) -> Law {
    let copy = log_mass.clone();
    Law {
        is_discrete: true,
        ..by_formula(text, arguments, move |x| (0..=x as i64).map(|k| copy(k as f64).exp()).sum(), log_mass)
    }
}

fn truncated(mean: f64, sd: f64, low: f64, high: f64) -> Law {
    let side = if low + high > 2.0 * mean { 1.0 } else { -1.0 };
    let tail = move |x: f64| erfc(side * (x - mean) / sd / 2_f64.sqrt()) / 2.0;
    let (mass, normal) = (tail(low) - tail(high), stats::Normal::new(mean, sd).unwrap());
    by_formula(
        "truncnormal(a, b, c, d)",
        &[mean, sd, low, high],
        move |x| (tail(low) - tail(x)) / mass,
        move |x| normal.ln_pdf(x) - mass.abs().ln(),
    )
}

fn laws() -> Vec<Law> {
    let normal = |mean, sd| stats::Normal::new(mean, sd).unwrap();
    let mut laws = vec![
        continuous("normal(a, b)", &[-3.0, 0.25], normal(-3.0, 0.25)),
        continuous("lognormal(a, b)", &[0.5, 2.0], stats::LogNormal::new(0.5, 2.0).unwrap()),
        by_formula(
            "halfnormal(a)",
            &[3.0],
            move |x| 2.0 * normal(0.0, 3.0).cdf(x) - 1.0,
            move |x| normal(0.0, 3.0).ln_pdf(x) + 2_f64.ln(),
        ),
        continuous("cauchy(a, b)", &[1.0, 2.0], stats::Cauchy::new(1.0, 2.0).unwrap()),
        continuous("laplace(a, b)", &[1.0, 2.0], stats::Laplace::new(1.0, 2.0).unwrap()),
        continuous("uniform(a, b)", &[-1.0, 4.0], stats::Uniform::new(-1.0, 4.0).unwrap()),
        continuous("exponential(a)", &[0.125], stats::Exp::new(0.125).unwrap()),
        continuous("invgamma(a, b)", &[2.5, 3.0], stats::InverseGamma::new(2.5, 3.0).unwrap()),
        discrete("bernoulli(a)", &[0.25], stats::Bernoulli::new(0.25).unwrap()),
        discrete(
            "categorical([a, 0, b, c, 0])",
            &[0.25, 0.125, 0.625],
            stats::Categorical::new(&[0.25, 0.0, 0.125, 0.625, 0.0]).unwrap(),
        ),
        by_formula(
            "mixture([a, 1 - a], normal(0, 1), uniform(b, c))",
            &[0.75, -9.0, 9.0],
            move |x| 0.75 * normal(0.0, 1.0).cdf(x) + 0.25 * (x + 9.0) / 18.0,
            move |x| (0.75 * normal(0.0, 1.0).pdf(x) + 0.25 / 18.0).ln(),
        ),
    ];
    let ends =
        [(-1.0, 2.0), (-3.0, 0.5), (-8.0, 1e9), (0.25, 0.375), (12.0, 1e9), (-31.0, -30.0), (-0.015625, 0.015625)];
    laws.extend(ends.map(|(low, high)| truncated(0.0, 1.0, low, high)));
    laws.extend(
        [0.75, 4.0, 300.0]
            .map(|df| continuous("student_t(a, b, c)", &[df, 1.0, 2.0], stats::StudentsT::new(1.0, 2.0, df).unwrap())),
    );
    laws.extend(
        [0.25, 1.0, 1.5, 30.0, 1e4]
            .map(|shape| continuous("gamma(a, b)", &[shape, 4.0], stats::Gamma::new(shape, 4.0).unwrap())),
    );
    laws.extend(
        [(0.25, 0.75), (1.0, 1.0), (2.0, 5.0), (900.0, 30.0)]
            .map(|(a, b)| continuous("beta(a, b)", &[a, b], stats::Beta::new(a, b).unwrap())),
    );
    laws.extend(
        [1e-3, 0.7, 9.9, 40.0, 63.5, 64.5, 300.0, 1e5]
            .map(|mean| discrete("poisson(a)", &[mean], stats::Poisson::new(mean).unwrap())),
    );
    let trials =
        [(1, 0.5), (6, 0.45), (30, 0.875), (90, 0.5), (95, 0.5), (763, 0.078125), (763, 0.09375), (20_000, 0.75)];
    laws.extend(trials.map(|(n, p)| discrete("binomial(a, b)", &[n as f64, p], stats::Binomial::new(p, n).unwrap())));
    let rare = |k: f64| {
        (0..k as u32).map(|i| ((6e7 - f64::from(i)) * 2e-8 / f64::from(i + 1)).ln()).sum::<f64>()
            + (6e7 - k) * (-2e-8_f64).ln_1p()
    };
    laws.push(summed("binomial(a, b)", &[6e7, 2e-8], rare));
    let sizes = [(3.0, 0.25), (50.0, 4.0), (8.0, 1e4)];
    laws.extend(sizes.map(|(mean, size)| {
        discrete("negbinomial(a, b)", &[mean, size], stats::NegativeBinomial::new(size, size / (size + mean)).unwrap())
    }));
    laws.extend([(12.0, 0.5, 0.75), (400.0, 30.0, 5.0)].map(|(n, a, b)| {
        summed("betabinomial(a, b, c)", &[n, a, b], move |k| {
            ln_binomial(n as u64, k as u64) + ln_beta(k + a, n - k + b) - ln_beta(a, b)
        })
    }));
    laws
}

/// A model in which the arguments are states, so that particles do all the work.
fn model(law: &Law, rest: &str) -> String {
    let values: Vec<String> = ["a", "b", "c", "d"]
        .iter()
        .zip(law.arguments.iter().chain(&[0.0; 4]))
        .map(|(name, value)| format!("{name} = {value:?}"))
        .collect();
    format!("state a, b, c, d, x; initial {{ {}; x = 0 }}; {rest}", values.join("; "))
}

fn sorted_draws(law: &Law, precision: &str) -> Vec<f64> {
    let model = model(law, &format!("transition {{ x ~ {} }}", law.text));
    let result = run(
        &json!({"task": "simulate", "model": model, "steps": DRAWS / 4000, "paths": 4000, "keep": ["x"], "precision": precision}),
    );
    let mut draws: Vec<f64> = result["simulated"]["x"].as_array().unwrap().iter().flat_map(numbers).collect();
    draws.sort_by(f64::total_cmp);
    draws
}

/// Compares the distribution functions at points from far in one tail to far in the other.
fn assert_follows(draws: &[f64], cdf: &dyn Fn(f64) -> f64, what: &str) {
    let tails = [1e-4, 1e-3, 0.01].into_iter().flat_map(|level| [level, 1.0 - level]);
    for level in tails.chain((1..20).map(|step| f64::from(step) / 20.0)) {
        let x = draws[(level * draws.len() as f64) as usize];
        let (found, exact) = (draws.partition_point(|&draw| draw <= x) as f64, cdf(x) * draws.len() as f64);
        let sd = (exact * (1.0 - cdf(x)).max(0.0)).sqrt();
        assert!(
            (found - exact).abs() <= 4.5 * sd + 3.0,
            "{what}: {found} draws are at most {x}, where {exact} should be"
        );
    }
}

#[test]
fn samplers_and_densities_match_statrs() {
    for law in laws() {
        for (precision, tolerance) in [("f32", 3e-5), ("f64", 1e-9)] {
            let (draws, what) =
                (sorted_draws(&law, precision), format!("{} at {:?} in {precision}", law.text, law.arguments));
            assert_follows(&draws, &law.cdf, &what);
            assert!(!law.is_discrete || draws.iter().all(|draw| draw.fract() == 0.0), "{what}");
            for y in [0.001, 0.3, 0.8, 0.999].map(|level| draws[(level * DRAWS as f64) as usize]) {
                let model = model(&law, &format!("obs y; observation {{ y ~ {} }}", law.text));
                let found = number(
                    &run(&json!({"task": "likelihood", "model": model, "data": {"y": [y]}, "precision": precision}))["log_likelihood"],
                );
                let exact = (law.log_density)(y);
                assert!(
                    (found - exact).abs() <= tolerance * (3.0 + exact.abs()),
                    "{what}: the log-density at {y} is {found}, not {exact}"
                );
            }
        }
    }
}

#[test]
fn huge_counts_keep_their_spread_in_f32() {
    for (text, arguments, mean, variance) in
        [("poisson(a)", [1e9, 0.0], 1e9_f64, 1e9_f64), ("binomial(a, b)", [1e7, 0.25], 2.5e6, 1.875e6)]
    {
        // The normal law is within 1e-4 of these. The state is the count less its mean, which f32 holds exactly.
        let model = format!(
            "state a, b, x; initial {{ a = {:?}; b = {:?}; x = 0 }}; transition {{ let k ~ {text}; x = k - {mean} }}",
            arguments[0], arguments[1]
        );
        let result = run(
            &json!({"task": "simulate", "model": model, "steps": 1, "paths": DRAWS, "keep": ["x"], "precision": "f32"}),
        );
        let mut draws: Vec<f64> = result["simulated"]["x"].as_array().unwrap().iter().flat_map(numbers).collect();
        draws.sort_by(f64::total_cmp);
        assert_follows(&draws, &|x| stats::Normal::new(0.0, variance.sqrt()).unwrap().cdf(x + 0.5), text);
        assert_near(draws.iter().filter(|&&draw| draw % 2.0 == 0.0).count() as f64 / DRAWS as f64, 0.5, 0.005);
    }
}

#[test]
fn a_gamma_of_shape_a_thousandth_is_right_down_to_the_least_number() {
    let law = continuous("gamma(a, b)", &[0.001, 1.0], stats::Gamma::new(0.001, 1.0).unwrap());
    for (precision, bounds) in [("f32", [1e-36, 1e-10, 0.1]), ("f64", [1e-300, 1e-50, 0.1])] {
        let draws = sorted_draws(&law, precision);
        for bound in bounds {
            // The first two terms of the series of the incomplete gamma function.
            let exact = f64::powf(bound, 0.001) * (1.0 - 0.001 * bound / 1.001) / libm::tgamma(1.001);
            assert_near(
                draws.partition_point(|&draw| draw <= bound) as f64 / DRAWS as f64,
                exact,
                4.5 * (exact * (1.0 - exact) / DRAWS as f64).sqrt(),
            );
        }
    }
}

#[test]
fn joint_draws_have_the_right_margins() {
    let model = "state v[3]; state k[3]: int
        initial { v = 0; k = 0 }
        transition { v ~ mvnormal([1, 2, 3], [[4, 2, 6], [2, 2, 4], [6, 4, 10]]); k ~ multinomial(200, [0.7, 0.001, 0.299]) }
        output slant = v[0] - 2 * v[1]; output flat = v[2] - v[0] - v[1]; output all = sum(k)";
    let result = run(&json!({"task": "simulate", "model": model, "steps": 1, "paths": 100_000}));
    let draws = |name: &str| {
        let mut draws: Vec<f64> = result["simulated"][name].as_array().unwrap().iter().flat_map(numbers).collect();
        draws.sort_by(f64::total_cmp);
        draws
    };
    for (name, mean, variance) in [("v[0]", 1.0, 4.0_f64), ("v[2]", 3.0, 10.0), ("slant", -3.0, 4.0)] {
        assert_follows(&draws(name), &|x| stats::Normal::new(mean, variance.sqrt()).unwrap().cdf(x), name);
    }
    for (name, p) in [("k[0]", 0.7), ("k[1]", 0.001), ("k[2]", 0.299)] {
        assert_follows(&draws(name), &|x| stats::Binomial::new(p, 200).unwrap().cdf(x as u64), name);
    }
    assert!(draws("flat").iter().all(|value| value.abs() < 1e-4) && draws("all").iter().all(|&sum| sum == 200.0));
}

fn log_likelihood(observation: &str, state: f64, data: serde_json::Value, precision: &str) -> serde_json::Value {
    let size = data[0].as_array().map_or(String::new(), |row| format!("[{}]", row.len()));
    let model = format!("state x; obs y{size}; initial {{ x = {state:?} }}; observation {{ {observation} }}");
    run(&json!({"task": "likelihood", "model": model, "data": {"y": data}, "precision": precision}))["log_likelihood"]
        .take()
}

#[test]
fn joint_densities_leave_out_what_is_missing() {
    let (normal, counts) = ("y ~ mvnormal([x, 0], [[2, 1], [1, 3]])", "y ~ multinomial(10, [x, 0.3, 0.7 - x])");
    let both = stats::MultivariateNormal::new(vec![1.0, 0.0], vec![2.0, 1.0, 1.0, 3.0])
        .unwrap()
        .ln_pdf(&vec![0.5, -2.0].into());
    let all = stats::Multinomial::new(vec![0.5, 0.3, 0.2], 10).unwrap().ln_pmf(&vec![6, 1, 3].into());
    let cases = [
        (normal, 1.0, json!([0.5, -2.0]), both),
        (normal, 1.0, json!([null, -2.0]), stats::Normal::new(0.0, 3_f64.sqrt()).unwrap().ln_pdf(-2.0)),
        (counts, 0.5, json!([6, 1, 3]), all),
        (counts, 0.5, json!([6, null, 3]), all),
        (counts, 0.5, json!([null, 1, null]), stats::Binomial::new(0.3, 10).unwrap().ln_pmf(1)),
    ];
    for (law, state, row, exact) in cases {
        assert_near(number(&log_likelihood(law, state, json!([row]), "f64")), exact, 1e-10);
    }
    assert_eq!(log_likelihood(counts, 0.5, json!([[6, 1, 2]]), "f64"), "-inf");
}

#[test]
fn densities_hold_at_their_edges() {
    for precision in ["f32", "f64"] {
        let at = |law: &str, state: f64, y: f64| log_likelihood(law, state, json!([y]), precision);
        assert_near(number(&at("y ~ negbinomial(x, 2)", 0.0, 0.0)), 0.0, 1e-6);
        assert_near(number(&at("y ~ negbinomial(x, 2)", 1e-8, 1.0)), 1e-8_f64.ln(), 1e-4);
        assert_near(number(&at("y ~ negbinomial(3, 1 / x)", 0.0, 2.0)), 4.5_f64.ln() - 3.0, 1e-4);
        assert_near(number(&at("factor logcdf(y, normal(x, 1))", 0.0, -40.0)), -804.608_442_013_753_8, 2e-4);
        assert_near(number(&at("factor logprob(y, y + 1, normal(x, 1))", 0.0, 40.0)), -804.608_442_013_753_8, 2e-4);
        for (law, state, y) in [
            ("y ~ negbinomial(x, 2)", 0.0, 1.0),
            ("y ~ poisson(exp(x))", 1e3, 1.0),
            ("y ~ normal(0, exp(x))", -1e3, 1.0),
            ("y ~ normal(0, x)", 0.0, 1.0),
        ] {
            assert_eq!(at(law, state, y), "-inf", "{law} at {state} in {precision}");
        }
    }
}
