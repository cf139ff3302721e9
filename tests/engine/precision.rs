//! The choice between f32 and f64. Each expected value comes from a Kalman recursion or a closed form.

use crate::common::*;
use motes::bank::Backend;
use motes::cpu::Cpu;
use motes::inference::Journal;
use motes::job::{Checkpoint, Devices, Finished, Job, Limits, Part, Prepared, Watch};
use motes::math::Precision;
use serde_json::{Value, json};
use std::ops::Range;
use std::sync::Mutex;

/// A random walk that a known displacement carries to where f32 cannot resolve its noise.
const DISPLACED_WALK: &str = "input move, plan; state x; obs y
    initial { x ~ normal(0, 0.01) }
    transition { x ~ normal(x + move, 0.01) }
    observation { y ~ normal(x - plan, 0.01) }";
const WALK_SD: f64 = 0.01;
const DISPLACEMENT: f64 = 5e6;

/// The same walk, displaced by a rare event that only `seen` reveals. One particle in 500 takes it, so the audit's
/// particle does not, and only the job's own particles can show the loss.
const JUMPING_WALK: &str = "param size ~ uniform(4e6, 6e6); state x; state jumps: int; obs y; obs seen: int
    initial { x ~ normal(0, 0.01); jumps = 0 }
    transition { let jump ~ bernoulli(0.002); jumps = jumps + jump; x ~ normal(x + jump * size, 0.01) }
    observation { y ~ normal(x - jumps * size, 0.01); seen ~ bernoulli(jumps == 1) }";
const JUMP_PROBABILITY: f64 = 0.002;
const JUMP_ROW: usize = 4;
const JUMPING_ROW_COUNT: usize = 12;

fn generate_readings(rows: Range<usize>) -> Vec<f64> {
    rows.map(|row| 0.02 * (row as f64 / 3.0).sin() + 0.008 * (row as f64 * 2.3).cos()).collect()
}

/// The log-likelihood of the walk's first `row_count` readings, and its variance after them.
fn filter_walk_exactly(row_count: usize) -> (f64, f64) {
    let step_variance = WALK_SD * WALK_SD;
    let mut mean = 0.0;
    let mut variance = step_variance;
    let mut log_likelihood = 0.0;
    for reading in generate_readings(0..row_count) {
        variance += step_variance;
        let innovation_variance = variance + step_variance;
        let innovation = reading - mean;
        log_likelihood -= 0.5 * ((std::f64::consts::TAU * innovation_variance).ln());
        log_likelihood -= 0.5 * innovation * innovation / innovation_variance;
        mean += variance / innovation_variance * innovation;
        variance *= step_variance / innovation_variance;
    }
    (log_likelihood, variance)
}

fn build_displaced_job(task: &str, rows: Range<usize>, displaced_row: usize) -> Value {
    let moves: Vec<f64> = rows.clone().map(|row| if row == displaced_row { DISPLACEMENT } else { 0.0 }).collect();
    let plans: Vec<f64> = rows.clone().map(|row| if row >= displaced_row { DISPLACEMENT } else { 0.0 }).collect();
    let data = json!({"y": generate_readings(rows), "move": moves, "plan": plans});
    json!({"task": task, "model": DISPLACED_WALK, "data": data, "seed": 7})
}

fn build_jumping_job(task: &str) -> Value {
    let seen: Vec<u8> = (0..JUMPING_ROW_COUNT).map(|row| u8::from(row >= JUMP_ROW)).collect();
    let data = json!({"y": generate_readings(0..JUMPING_ROW_COUNT), "seen": seen});
    json!({"task": task, "model": JUMPING_WALK, "data": data, "params": {"size": DISPLACEMENT}, "particles": 200_000})
}

fn compute_jumping_log_likelihood() -> f64 {
    let log_path_probability = JUMP_PROBABILITY.ln() + (JUMPING_ROW_COUNT - 1) as f64 * (-JUMP_PROBABILITY).ln_1p();
    filter_walk_exactly(JUMPING_ROW_COUNT).0 + log_path_probability
}

fn get_starting_precision(job: &Value) -> Precision {
    prepare(job).unwrap().staged.plan.precision
}

fn to_json(finished: &Finished) -> Value {
    serde_json::to_value(&finished.outcome).unwrap()
}

/// The result with its `run`.
fn run_on_devices(job: &Value) -> Value {
    to_json(&prepare(job).unwrap().run(&Devices::default(), &Watch::default()).unwrap())
}

/// Runs `job` from the checkpoint `resumed`, and returns its result and its own checkpoint.
fn run_with_checkpoint(job: &Value, resumed: Option<&[u8]>) -> (Value, Vec<u8>) {
    let job = Job::from_value(with(job, json!({"checkpoint": true, "resume": resumed.map(|_| "saved")}))).unwrap();
    let resumed = resumed.map(|bytes| Checkpoint::from_bytes(bytes, "saved").unwrap());
    let prepared = Prepared::new(job, resumed, &Limits::default()).unwrap();
    let finished = prepared.run(&Devices::default(), &Watch::default()).unwrap();
    (to_json(&finished), finished.checkpoint.unwrap().to_bytes())
}

#[test]
fn auto_covers_late_rows_in_every_method() {
    let (expected, _) = filter_walk_exactly(100);
    for method in ["bootstrap", "auxiliary", "guided", "rbpf", "enkf"] {
        let job = with(&build_displaced_job("likelihood", 0..100, 90), json!({"method": method, "particles": 4000}));
        assert_near(number(&run(&job)["log_likelihood"]), expected, 0.6);
    }
    assert_near(number(&run(&build_displaced_job("smooth", 0..100, 90))["log_likelihood"]), expected, 0.6);
    assert_eq!(get_starting_precision(&build_displaced_job("likelihood", 0..90, 90)), Precision::F32);
}

#[test]
fn auto_covers_a_single_row_with_cancellation() {
    let mut offsets = vec![0.0; 200];
    offsets[150] = 1e7;
    let model = DISPLACED_WALK.replace("x - plan", "(x + plan) - plan");
    let data = json!({"y": generate_readings(0..200), "move": vec![0; 200], "plan": offsets});
    let result = run_on_devices(&json!({"task": "likelihood", "model": model, "data": data}));
    assert_eq!(result["run"]["precision"], "f64");
    assert_near(number(&result["log_likelihood"]), filter_walk_exactly(200).0, 0.5);
}

#[test]
fn auto_covers_the_future_of_a_forecast() {
    let mut job = build_displaced_job("forecast", 0..60, 50);
    job["data"]["y"].as_array_mut().unwrap()[10..].fill(Value::Null);
    let expected_sd = (filter_walk_exactly(10).1 + 50.0 * WALK_SD * WALK_SD).sqrt();
    assert_near(number(&run(&job)["forecast"]["x"]["sd"][49]), expected_sd, 0.05 * expected_sd);
}

#[test]
fn auto_covers_drift_that_is_harmless_in_each_row() {
    // In f32 the steps near 4000 are rounded by 2e-3 of their noise, all in one direction.
    let model = "state x; initial { x = 4100 }; transition { x ~ normal(x + 0.0002, 0.1) }";
    let job = json!({"task": "simulate", "model": model, "steps": 20_000});
    assert_eq!(get_starting_precision(&job), Precision::F64);
    assert_eq!(get_starting_precision(&with(&job, json!({"steps": 50}))), Precision::F32);
}

#[test]
fn auto_covers_drift_in_a_state_without_noise() {
    let model = "state x, clock; initial { x = 0; clock = 0 }; transition { x ~ normal(0, 1); clock = clock + 0.1 }";
    let result = run(&json!({"task": "simulate", "model": model, "steps": 20_000}));
    assert_near(number(&result["simulated"]["clock"][0][19_999]), 2000.0, 1e-6);
}

#[test]
fn auto_covers_underflow_with_and_without_noise() {
    let rates: Vec<f64> = [0.0, -2.0, 2.0].into_iter().flat_map(|rate| [rate; 60]).collect();
    for growth in ["r + 0.01 * e", "r"] {
        let model = format!(
            "input r; state n, e; initial {{ n = 1; e = 0 }}; transition {{ e ~ normal(0, 1); n = n * exp({growth}) }}"
        );
        let result = run(&json!({"task": "simulate", "model": model, "data": {"r": rates}}));
        assert_near(number(&result["simulated"]["n"][0][179]).ln(), 0.0, 0.6);
    }
}

#[test]
fn auto_keeps_f32_for_a_decay_that_underflows_harmlessly() {
    let model = "state dose, x; initial { dose = 1; x = 0 }; transition { dose = dose / 3; x ~ normal(dose, 1) }";
    let result = run_on_devices(&json!({"task": "simulate", "model": model, "steps": 200}));
    assert_eq!(result["run"]["precision"], "f32");
}

#[test]
fn auto_covers_a_batch_member_that_is_extreme_in_no_parameter() {
    let model = "param level, sd; state x; obs y
        initial { x ~ normal(level, sd) }; transition { x ~ normal(x, sd) }; observation { y ~ normal(x - level, sd) }";
    let scales: Vec<f64> = (0..40).map(|index| 10.0_f64.powf(f64::from(index) / 4.0 - 3.0)).collect();
    let mut job = json!({"task": "likelihood", "model": model, "data": {"y": generate_readings(0..20)}});
    job["batch"] = json!({"level": scales, "sd": scales});
    job["batch"]["sd"][0] = json!(0.009);
    assert_eq!(get_starting_precision(&job), Precision::F32);
    job["batch"]["level"][20] = json!(DISPLACEMENT);
    job["batch"]["sd"][20] = json!(WALK_SD);
    assert_near(number(&run(&job)["log_likelihood"][20]), filter_walk_exactly(20).0, 0.3);
}

#[test]
fn rare_event_reruns_in_f64_in_every_task() {
    for task in ["likelihood", "filter", "smooth", "forecast"] {
        let job = with(&build_jumping_job(task), json!({"horizon": (task == "forecast").then_some(1)}));
        assert_eq!(get_starting_precision(&job), Precision::F32, "{task}");
        let result = run_on_devices(&job);
        assert_eq!(result["run"]["precision"], "f64", "{task}");
        assert_near(number(&result["log_likelihood"]), compute_jumping_log_likelihood(), 0.4);
    }
    let fields = json!({"data": null, "particles": null, "steps": 5, "paths": 2000});
    let job = with(&build_jumping_job("simulate"), fields);
    assert_eq!(get_starting_precision(&job), Precision::F32);
    assert_eq!(run_on_devices(&job)["run"]["precision"], "f64");
}

#[test]
fn rerun_is_identical_on_every_back_end() {
    let job = with(&build_jumping_job("likelihood"), json!({"particles": 5000}));
    let expected = run(&with(&job, json!({"precision": "f64"})));
    let cpu = Cpu::default();
    let gpus = GPUS.iter().filter(|gpu| gpu.description.has_f64).map(|gpu| gpu as &dyn Backend);
    for backend in gpus.chain([&cpu as &dyn Backend]) {
        assert_eq!(try_on(backend, &job).unwrap(), expected);
    }
}

#[test]
fn bounded_state_that_is_nan_fails_on_every_back_end() {
    let model =
        "input scale; state x; initial { x ~ normal(0, 1) }; transition { x = x * exp(scale) - x * exp(2 * scale) }";
    let job = json!({"task": "simulate", "model": model, "data": {"scale": [1000]}});
    assert_eq!(get_starting_precision(&job), Precision::F32);
    let expected = refused(&job, &["`x` is not a number"]);
    for gpu in GPUS.iter() {
        assert_eq!(try_on(gpu, &job).unwrap_err(), expected);
    }
}

#[test]
fn explicit_f32_is_never_widened() {
    let job = with(&build_jumping_job("likelihood"), json!({"particles": 5000, "precision": "f32"}));
    assert_eq!(run_on_devices(&job)["run"]["precision"], "f32");
}

#[test]
fn batch_in_parts_reruns_like_the_whole_job() {
    let fields = json!({"particles": 5000, "params": null, "batch": {"size": [0.0, DISPLACEMENT]}});
    let prepared = prepare(&with(&build_jumping_job("likelihood"), fields)).unwrap();
    let devices = Devices::default();
    let watch = Watch::default();
    let parts: Vec<Part> = (0..2).map(|index| prepared.run_part(index..index + 1, &devices, &watch).unwrap()).collect();
    let joined = to_json(&prepared.join(&parts, &devices, &watch).unwrap());
    assert_eq!(joined["run"]["precision"], "f64");
    assert_eq!(joined["log_likelihood"], to_json(&prepared.run(&devices, &watch).unwrap())["log_likelihood"]);
}

#[test]
fn invalid_batch_members_neither_cause_nor_hide_a_rerun() {
    let model = JUMPING_WALK.replace("param size", "param sd; param size").replace("normal(0, 0.01)", "normal(0, sd)");
    let mut sds = vec![-1.0; 12];
    sds.push(WALK_SD);
    let job = with(&build_jumping_job("likelihood"), json!({"model": model, "particles": 5000, "batch": {"sd": sds}}));
    for (size, expected_precision) in [(0.0, "f32"), (DISPLACEMENT, "f64")] {
        let result = run_on_devices(&with(&job, json!({"params": {"size": size}})));
        assert_eq!(result["run"]["precision"], expected_precision);
        assert_eq!(result["failures"].as_array().unwrap().len(), 12);
    }
}

#[test]
fn resumed_filter_widens_its_checkpoint() {
    for method in ["bootstrap", "auxiliary", "guided", "enkf"] {
        let job = with(&build_displaced_job("filter", 0..10, 12), json!({"method": method}));
        let (first, checkpoint) = run_with_checkpoint(&job, None);
        let (second, checkpoint) = run_with_checkpoint(&build_displaced_job("filter", 10..11, 12), Some(&checkpoint));
        let (third, checkpoint) = run_with_checkpoint(&build_displaced_job("filter", 11..20, 12), Some(&checkpoint));
        let (last, _) = run_with_checkpoint(&build_displaced_job("filter", 20..30, 12), Some(&checkpoint));
        let precisions = [&first, &second, &third, &last].map(|result| result["run"]["precision"].as_str().unwrap());
        assert_eq!(precisions, ["f32", "f32", "f64", "f64"], "{method}");
        assert_near(number(&last["log_likelihood"]), filter_walk_exactly(30).0, 0.3);
    }
}

#[test]
fn resumed_fit_widens_its_checkpoint() {
    // The unused parameter leaves the evidence equal to the likelihood.
    let model = format!("param unused ~ normal(0, 1); {DISPLACED_WALK}");
    let fields = json!({"model": model, "parameter_particles": 100, "particles": 200});
    let (first, checkpoint) = run_with_checkpoint(&with(&build_displaced_job("fit", 0..10, 12), fields.clone()), None);
    let (last, _) = run_with_checkpoint(&with(&build_displaced_job("fit", 10..20, 12), fields), Some(&checkpoint));
    assert_eq!([&first["run"]["precision"], &last["run"]["precision"]], ["f32", "f64"]);
    assert_near(number(&last["log_evidence"]), filter_walk_exactly(20).0, 0.3);
}

/// Nearly all of the prior has noise that f32 resolves at 20,000, and the posterior has not.
fn build_narrowing_fit(method: &str) -> Value {
    let model = "param sd ~ lognormal(3, 2); state x; obs y
        initial { x = 20000 }
        transition { x ~ normal(20000, sd) }
        observation { y ~ normal(x - 20000, sd) }";
    let readings: Vec<f64> = (0..40).map(|row| if row % 2 == 0 { 0.003 } else { -0.003 }).collect();
    json!({"task": "fit", "method": method, "model": model, "data": {"y": readings}, "particles": 64})
}

#[test]
fn fit_reruns_in_f64_if_its_posterior_needs_it() {
    let methods = [
        ("smc2", json!({"parameter_particles": 200})),
        ("pmmh", json!({"draws": 400, "burn_in": 200})),
        ("if2", json!({"start": {"sd": 5}, "iterations": 30, "chains": 2})),
    ];
    for (method, fields) in methods {
        let job = with(&build_narrowing_fit(method), fields);
        assert_eq!(get_starting_precision(&job), Precision::F32, "{method}");
        let result = run_on_devices(&job);
        assert_eq!(result["run"]["precision"], "f64", "{method}");
        // y has a variance of twice the square of `sd`, so the maximum is at 0.0021. The prior adds a tenth.
        let sd = if method == "if2" { &result["estimate"]["sd"] } else { &result["posterior"]["sd"]["mean"] };
        assert_near(number(sd), 0.0022, 0.0006);
    }
}

#[test]
fn fit_keeps_f32_despite_extreme_prior_draws() {
    let model = LINEAR.replace("state x", "param sd ~ lognormal(-1, 8); state x").replace("x, 0.5", "x, sd");
    let data = json!({"y": READINGS});
    let job = json!({"task": "fit", "model": model, "data": data, "parameter_particles": 300, "particles": 128});
    assert_eq!(run_on_devices(&job)["run"]["precision"], "f32");
}

/// Keeps every state that it is offered.
#[derive(Default)]
struct RecordingJournal {
    states: Mutex<Vec<Vec<u8>>>,
}

impl Journal for RecordingJournal {
    fn latest(&self) -> Option<Vec<u8>> {
        self.states.lock().unwrap().last().cloned()
    }

    fn is_due(&self) -> bool {
        true
    }

    fn keep(&self, state: Vec<u8>) {
        self.states.lock().unwrap().push(state);
    }
}

#[test]
fn interrupted_rerun_goes_on_in_f64() {
    let prepared = prepare(&with(&build_narrowing_fit("smc2"), json!({"parameter_particles": 100}))).unwrap();
    let journal = RecordingJournal::default();
    let watch = Watch { journal: Some(&journal), ..Watch::default() };
    let expected = to_json(&prepared.run_on(&Cpu::default(), &watch).unwrap());
    let state_count = journal.states.lock().unwrap().len();
    journal.states.lock().unwrap().truncate(state_count - 5);
    assert_eq!(to_json(&prepared.run_on(&Cpu::default(), &watch).unwrap()), expected);
    assert_eq!(journal.states.lock().unwrap().len(), state_count);
}

const NOISE_FREE: &str = "param rate; state x; obs y
    initial { x = 1 }; transition { x = rate * x }; observation { y ~ normal(x, 0.2) }";

#[test]
fn noise_free_forecast_has_no_redundant_particles() {
    let rates: Vec<f64> = (0..50).map(|index| 0.5 + f64::from(index) / 100.0).collect();
    let job = json!({
        "task": "forecast", "model": NOISE_FREE, "data": {"y": [0.7]}, "horizon": 1, "parameter_draws": {"rate": rates},
    });
    let mean = rates.iter().map(|rate| rate * rate).sum::<f64>() / 50.0;
    let variance = rates.iter().map(|rate| (rate * rate - mean).powi(2)).sum::<f64>() / 50.0;

    let states_only = with(&job, json!({"keep": ["x"], "paths": 100}));
    assert_eq!(prepare(&states_only).unwrap().size().0, 50.0);
    assert_near(number(&run(&states_only)["forecast"]["x"]["mean"][0]), mean, 1e-5);

    assert_eq!(prepare(&job).unwrap().size().0, 10_000.0);
    assert_near(number(&run(&job)["forecast"]["y"]["sd"][0]), (variance + 0.04).sqrt(), 0.006);

    let predicted = with(&job, json!({"task": "filter", "horizon": null, "predicted": true}));
    assert_eq!(prepare(&predicted).unwrap().size().0, 10_000.0);
}

#[test]
fn collapse_warning_suggests_kalman_only_for_a_linear_gaussian_model() {
    let job = linear(json!({"data": {"y": [0.0, 30.0]}}));
    let warning = run(&job)["warnings"][0].to_string();
    assert!(warning.contains("collapsed") && warning.contains("`kalman`"), "{warning}");
    let warning =
        run(&with(&job, json!({"model": LINEAR.replace("phi * x", "phi * sin(x)")})))["warnings"][0].to_string();
    assert!(warning.contains("collapsed") && !warning.contains("kalman"), "{warning}");
}
