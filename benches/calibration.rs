//! Simulation-based calibration (Talts and others 2018). For data simulated from the prior, the rank of the true value
//! among a fit's draws is uniform. It takes some minutes; an argument sets the number of data sets.

use motes::job::Job;
use rayon::prelude::*;
use serde_json::{Value, json};
use statrs::distribution::{ChiSquared, ContinuousCDF};

/// A model without its parameters' declarations, which are states when the data is simulated.
struct Model {
    name: &'static str,
    /// Each parameter, with its prior.
    priors: &'static [(&'static str, &'static str)],
    dynamics: &'static str,
    row_count: usize,
}

const COUNTS: Model = Model {
    name: "counts",
    priors: &[("phi", "uniform(-1, 1)"), ("sigma", "gamma(4, 6)")],
    dynamics: "state x; obs y: int
        transition { x ~ normal(phi * x, sigma) }
        observation { y ~ poisson(3 * exp(x)) }",
    row_count: 20,
};

/// A filter returns zero unless a particle is within exp(log_width) of each observation.
const BOUNDED_ERROR: Model = Model {
    name: "bounded error",
    priors: &[("log_width", "uniform(-4, 0)")],
    dynamics: "state x; obs y
        transition { x ~ normal(0.5 * x, 1) }
        observation { y ~ uniform(x - exp(log_width), x + exp(log_width)) }",
    row_count: 5,
};

/// With 99 draws there are 100 ranks, in 10 bins.
const DRAWS: usize = 99;
const BINS: usize = 10;

fn run(job: Value) -> Value {
    json!(Job::from_value(job).and_then(motes::job::run).unwrap_or_else(|error| panic!("{error}")))
}

/// The bin of each parameter's rank, for the data set of this `seed`.
fn compute_rank_bins(model: &Model, seed: u64, settings: &Value) -> Vec<usize> {
    let Model { priors, dynamics, row_count, .. } = model;
    let mut states = String::new();
    let mut draws = String::new();
    let mut parameters = String::new();
    for (name, prior) in *priors {
        states += &format!("state {name}; ");
        draws += &format!("{name} ~ {prior}; ");
        parameters += &format!("param {name} ~ {prior}; ");
    }
    let simulator = format!("{states}{dynamics}; initial {{ {draws}x ~ normal(0, 1) }}");
    let truth =
        run(json!({"task": "simulate", "model": simulator, "steps": row_count, "seed": seed}))["simulated"].take();
    let source = format!("{parameters}{dynamics}; initial {{ x ~ normal(0, 1) }}");
    let mut job = json!({"task": "fit", "model": source, "data": {"y": truth["y"][0]}, "seed": seed + 1_000_000, "backend": "cpu"});
    settings.as_object().into_iter().flatten().for_each(|(field, value)| job[field] = value.clone());
    let posterior_draws = run(job)["draws"].take();
    let mut bins = Vec::new();
    for &(name, _) in *priors {
        let all = posterior_draws[name].as_array().expect("a fit has draws");
        let below = (0..DRAWS).filter(|index| all[index * all.len() / DRAWS].as_f64() < truth[name][0][0].as_f64());
        bins.push(below.count() * BINS / (DRAWS + 1));
    }
    bins
}

/// The p-value of a chi-squared test that all bins are equally likely.
fn test_uniformity(counts: &[usize; BINS]) -> f64 {
    let expected = counts.iter().sum::<usize>() as f64 / BINS as f64;
    let statistic: f64 = counts.iter().map(|&count| (count as f64 - expected).powi(2) / expected).sum();
    ChiSquared::new(BINS as f64 - 1.0).expect("there is more than one bin").sf(statistic)
}

fn main() {
    let data_sets: u64 = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(400);
    let smc2 = json!({"parameter_particles": 500});
    let pmmh = json!({"method": "pmmh", "chains": 4, "draws": 2000, "burn_in": 200});
    println!("| Model | Fit | Parameter | Ranks by tenth | p |\n| --- | --- | --- | --- | ---: |");
    for (model, name, base_settings, initial_particles) in [
        (&BOUNDED_ERROR, "`smc2` from 1 particle", &smc2, Some(1)),
        (&COUNTS, "`smc2` from 1 particle", &smc2, Some(1)),
        (&BOUNDED_ERROR, "`smc2`", &smc2, None),
        (&COUNTS, "`smc2`", &smc2, None),
        (&COUNTS, "`pmmh`", &pmmh, None),
        (&COUNTS, "`pmmh` from 1 particle", &pmmh, Some(1)),
    ] {
        let mut settings = base_settings.clone();
        if let Some(particle_count) = initial_particles {
            settings["initial_particles"] = particle_count.into();
        }
        let all_bins: Vec<Vec<usize>> =
            (0..data_sets).into_par_iter().map(|seed| compute_rank_bins(model, seed, &settings)).collect();
        for (index, (parameter, _)) in model.priors.iter().enumerate() {
            let counts = std::array::from_fn(|bin| all_bins.iter().filter(|bins| bins[index] == bin).count());
            let p = test_uniformity(&counts);
            let ranks = counts.map(|count| count.to_string()).join(" ");
            println!("| {} | {name} | `{parameter}` | {ranks} | {p:.2} |", model.name);
        }
    }
}
