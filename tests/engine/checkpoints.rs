//! A run that is split by checkpoints equals one that is not.

use crate::common::*;
use motes::bank::Backend;
use motes::cpu::Cpu;
use motes::error::{Code, Result};
use motes::job::{Checkpoint, Job, Limits, Prepared, Watch};
use serde_json::{Value, json};
use std::ops::Range;

const DRIVEN: &str = "param phi ~ uniform(-1, 1); input push, rain; state x; state n: int; obs y
    initial { x ~ normal(rain, 1); n = 0 }
    transition { substep(0.7) { x ~ normal(phi * x + push * rain * dt, 0.5); n = n + 1 } }
    observation { y ~ normal(x, 0.7) }";

fn rows(rows: Range<usize>) -> Value {
    let (times, pushes): (Vec<f64>, Vec<f64>) =
        rows.clone().map(|row| (1.0 + row as f64 + (row % 3) as f64 / 4.0, (row % 2) as f64)).unzip();
    let grid: Vec<f64> = (rows.start / 2..rows.end / 2 + 3).map(|point| 2.0 * point as f64 - 1.0).collect();
    let rain: Vec<f64> = grid.iter().map(|time| time % 3.0 / 10.0).collect();
    json!({"model": DRIVEN, "data": {"time": times, "push": pushes, "y": READINGS[rows]}, "inputs": {"time": grid, "rain": rain}})
}

fn go_on(backend: &dyn Backend, job: &Value, from: Option<&[u8]>) -> Result<(Value, Vec<u8>)> {
    let job = Job::from_value(with(job, json!({"checkpoint": true, "resume": from.map(|_| "saved.bin")})))?;
    let resumed = from.map(|bytes| Checkpoint::from_bytes(bytes, "saved.bin")).transpose()?;
    let finished = Prepared::new(job, resumed, &Limits::default())?.run_on(backend, &Watch::default())?;
    Ok((serde_json::to_value(finished.outcome).unwrap(), finished.checkpoint.unwrap().to_bytes()))
}

fn settings(task: &str) -> Value {
    match task {
        "filter" => json!({"task": task, "seed": 3, "t0": 0, "params": {"phi": 0.8}, "particles": 300}),
        _ => json!({"task": task, "seed": 3, "t0": 0, "parameter_particles": 40, "initial_particles": 2}),
    }
}

#[test]
fn split_runs_equal_the_unsplit_one_across_back_ends() {
    let cpu = Cpu::default();
    for task in ["filter", "fit"] {
        let (whole, _) = go_on(&cpu, &with(&rows(0..12), settings(task)), None).unwrap();
        let (first, mut saved) = go_on(&GPUS[0], &with(&rows(0..4), settings(task)), None).unwrap();
        assert!(saved == go_on(&cpu, &with(&rows(0..4), settings(task)), None).unwrap().1);
        let (mut means, mut last) = (numbers(&first["filtered"]["x"]["mean"]), first);
        for (part, backend) in [(4..5, &cpu as &dyn Backend), (5..9, &GPUS[0]), (9..12, &cpu)] {
            (last, saved) = go_on(backend, &with(&rows(part), json!({"task": task})), Some(&saved)).unwrap();
            means.extend(numbers(&last["filtered"]["x"]["mean"]));
        }
        assert_eq!(means, numbers(&whole["filtered"]["x"]["mean"]));
        for field in ["log_likelihood", "log_evidence", "posterior", "draws"] {
            assert_eq!(last[field], whole[field], "{field}");
        }
    }
}

#[test]
fn every_filter_goes_on_from_its_checkpoint() {
    let cpu = Cpu::default();
    let ways =
        ["kalman", "ukf", "enkf", "rbpf", "guided", "auxiliary"].map(|method| ("filter", json!({"method": method})));
    let inherited = [("filter", json!({"resampling": "stratified"})), ("fit", json!({"filter": "kalman"}))];
    for (task, first) in ways.into_iter().chain(inherited) {
        let job = |part| with(&with(&rows(part), settings(task)), first.clone());
        let (whole, saved) = (go_on(&cpu, &job(0..12), None).unwrap().0, go_on(&cpu, &job(0..5), None).unwrap().1);
        let (rest, _) = go_on(&cpu, &with(&rows(5..12), json!({"task": task})), Some(&saved)).unwrap();
        assert_eq!(numbers(&rest["filtered"]["x"]["sd"]), numbers(&whole["filtered"]["x"]["sd"])[5..], "{first}");
        assert_eq!(
            (&rest["log_likelihood"], &rest["posterior"]),
            (&whole["log_likelihood"], &whole["posterior"]),
            "{first}"
        );
    }
}

#[test]
fn rows_without_times_count_on() {
    let (cpu, job) = (Cpu::default(), linear(json!({"seed": 7, "resample_threshold": 1, "predicted": true})));
    let (_, saved) = go_on(&cpu, &with(&job, json!({"data": {"y": READINGS[..18]}, "predicted": null})), None).unwrap();
    let ((rest, _), whole) =
        (go_on(&cpu, &with(&job, json!({"data": {"y": READINGS[18..]}})), Some(&saved)).unwrap(), run(&job));
    assert_eq!((&rest["time"], &rest["log_likelihood"]), (&json!([19.0, 20.0]), &whole["log_likelihood"]));
    assert_eq!(rest["predicted"]["y"]["pit"][0], whole["predicted"]["y"]["pit"][18]);
    assert_eq!(rest["log_likelihood_increments"][0], whole["log_likelihood_increments"][18]);
}

#[test]
fn a_damaged_or_foreign_checkpoint_is_refused_by_name() {
    let (cpu, next) = (Cpu::default(), with(&rows(4..6), json!({"task": "filter"})));
    let (_, saved) = go_on(&cpu, &with(&rows(0..4), settings("filter")), None).unwrap();
    let changed = |at: usize| {
        saved.iter().enumerate().map(|(index, byte)| byte ^ u8::from(index == at) << 1).collect::<Vec<u8>>()
    };
    let cases = [
        (next.clone(), changed(saved.len() / 2), "damaged"),
        (next.clone(), saved[..saved.len() - 1].to_vec(), "damaged"),
        (next.clone(), changed(16), "format 3"),
        (next.clone(), Vec::new(), "not a checkpoint"),
        (with(&next, json!({"model": DRIVEN.replace("0.5", "0.6")})), saved.clone(), "another model"),
        (with(&next, json!({"params": {"phi": 0.1}})), saved.clone(), "`params`"),
        (with(&next, json!({"method": "kalman"})), saved.clone(), "by `bootstrap`"),
        (with(&next, json!({"task": "fit"})), saved.clone(), "the task `filter`"),
    ];
    for (job, bytes, cause) in cases {
        let error = go_on(&cpu, &job, Some(&bytes)).unwrap_err();
        assert!(
            error.code == Code::InvalidCheckpoint
                && error.message.contains("`saved.bin`")
                && error.message.contains(cause),
            "{error}"
        );
    }
    assert!(
        go_on(&cpu, &with(&rows(1..6), json!({"task": "filter"})), Some(&saved))
            .unwrap_err()
            .message
            .contains("only the new rows")
    );
    assert!(
        go_on(&cpu, &with(&rows(3..6), json!({"task": "filter"})), Some(&saved))
            .unwrap_err()
            .message
            .contains("only the new rows")
    );
    let respelled =
        json!({"model": format!("# A comment\n{}", DRIVEN.replace("; ", "\n")), "t0": 0.0, "params": {"phi": 0.80}});
    go_on(&cpu, &with(&next, respelled), Some(&saved)).unwrap();
}

/// These were written by the first release, from the first 12 of [`READINGS`]. They must never be written again.
#[test]
fn checkpoints_of_format_1_open() {
    let rest = |task: &str, saved: &[u8]| {
        go_on(&Cpu::default(), &json!({"task": task, "model": LINEAR, "data": {"y": READINGS[12..]}}), Some(saved))
            .unwrap()
            .0
    };
    let filtered = rest("filter", include_bytes!("stored/filter-1.checkpoint"));
    assert_near(number(&filtered["log_likelihood"]), exact_log_likelihood(0.8, &READINGS), 0.6);
    let fitted = rest("fit", include_bytes!("stored/smc2-1.checkpoint"));
    assert_eq!((&filtered["time"][0], &fitted["time"][0]), (&json!(13.0), &json!(13.0)));
    assert_near(number(&fitted["posterior"]["phi"]["mean"]), 0.77, 0.08);
}

/// The model of the files in `stored/format-1`. It has two Gaussian states, an `int`, and inputs of both kinds.
const TREND: &str = include_str!("stored/format-1/model.ssm");
/// The rows that those files have seen.
const STORED_ROW_COUNT: usize = 12;

fn read_stored_checkpoint(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/engine/stored/format-1/{name}.checkpoint", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn build_trend_job(task: &str, rows: Range<usize>) -> Value {
    let times: Vec<usize> = rows.clone().map(|row| row + 1).collect();
    let pushes: Vec<usize> = rows.clone().map(|row| row % 2).collect();
    json!({
        "task": task,
        "model": TREND,
        "data": {"time": times, "push": pushes, "y": READINGS[rows]},
        "inputs": {"time": [0, 10, 30], "rain": [0.0, 0.4, -0.4]},
    })
}

/// The stored filters, each with the tolerance of its estimates. `stored/format-1/README.md` lists their jobs.
const STORED_FILTERS: [(&str, f64); 9] = [
    ("bootstrap", 0.15),
    ("bootstrap-f64", 0.15),
    ("auxiliary", 0.15),
    ("guided", 0.15),
    ("enkf", 0.15),
    ("rbpf", 1e-4),
    ("kalman", 1e-9),
    ("ekf", 1e-9),
    ("ukf", 1e-9),
];

#[test]
fn stored_checkpoint_encodes_to_the_same_bytes() {
    let filter_names = STORED_FILTERS.map(|(name, _)| name);
    for name in filter_names.into_iter().chain(["draws", "smc2", "smc2-kalman"]) {
        let bytes = read_stored_checkpoint(name);
        assert!(Checkpoint::from_bytes(&bytes, name).unwrap().to_bytes() == bytes, "{name}");
    }
}

#[test]
fn stored_filter_resumes_to_the_kalman_result() {
    let exact_fields = json!({"method": "kalman", "params": {"phi": 0.5, "error": 0.7}});
    let expected = run(&with(&build_trend_job("filter", 0..READINGS.len()), exact_fields));
    let job = build_trend_job("filter", STORED_ROW_COUNT..READINGS.len());
    for (name, tolerance) in STORED_FILTERS {
        let (result, _) = go_on(&Cpu::default(), &job, Some(&read_stored_checkpoint(name))).unwrap();
        assert_near(number(&result["log_likelihood"]), number(&expected["log_likelihood"]), 4.0 * tolerance);
        for state in ["x", "v", "n"] {
            for moment in ["mean", "sd"] {
                let expected_value = number(&expected["filtered"][state][moment][STORED_ROW_COUNT]);
                assert_near(number(&result["filtered"][state][moment][0]), expected_value, tolerance);
            }
        }
    }
}

#[test]
fn stored_pool_resumes_without_its_failed_filter() {
    let exact_fields = json!({"method": "kalman", "params": {"phi": 0.5, "error": 0.7}});
    let expected = run(&with(&build_trend_job("filter", 0..READINGS.len()), exact_fields));
    let job = build_trend_job("filter", STORED_ROW_COUNT..READINGS.len());
    let (result, _) = go_on(&Cpu::default(), &job, Some(&read_stored_checkpoint("draws"))).unwrap();
    // One of the two draws has a likelihood of zero, which halves the mean.
    assert_near(number(&result["log_likelihood"]), number(&expected["log_likelihood"]) - 2.0_f64.ln(), 0.6);
}

#[test]
fn stored_fit_resumes_to_the_posterior_of_all_rows() {
    let exact_fields = json!({"method": "temper", "filter": "kalman"});
    let expected = run(&with(&build_trend_job("fit", 0..READINGS.len()), exact_fields));
    let job = build_trend_job("fit", STORED_ROW_COUNT..READINGS.len());
    for name in ["smc2", "smc2-kalman"] {
        let (result, _) = go_on(&Cpu::default(), &job, Some(&read_stored_checkpoint(name))).unwrap();
        assert_near(number(&result["log_evidence"]), number(&expected["log_evidence"]), 1.0);
        for parameter in ["phi", "error"] {
            let posterior = &expected["posterior"][parameter];
            let mean = number(&result["posterior"][parameter]["mean"]);
            assert_near(mean, number(&posterior["mean"]), 0.6 * number(&posterior["sd"]));
        }
    }
}
