//! Times, gaps and inputs.

use crate::common::*;
use motes::job::{Checkpoint, Job, Limits, Prepared, Watch};
use serde_json::{Value, json};

fn clock(more: Value) -> Value {
    let model = "state start, length; state moves: int; initial { start = t; length = 0; moves = 0 }; transition { length = dt; moves = moves + 1 }";
    run(&with(&json!({"task": "simulate", "model": model}), more))
}

#[test]
fn t0_and_repeated_times_decide_the_transitions() {
    let result = clock(json!({"data": {"time": [3, 3, 5, 5.5]}}));
    assert_eq!(
        result["simulated"],
        json!({"start": [[1.0, 1.0, 1.0, 1.0]], "length": [[2.0, 2.0, 2.0, 0.5]], "moves": [[1.0, 1.0, 2.0, 3.0]]})
    );
    assert_eq!(clock(json!({"data": {"time": [3, 4]}, "t0": 3}))["simulated"]["moves"], json!([[0.0, 1.0]]));
    assert_eq!(clock(json!({"steps": 2, "t0": 10, "time_step": 7}))["time"], json!([17.0, 24.0]));
    let dated = clock(json!({"data": "Day\n2020-02-28\n2020-03-01\n", "columns": {"time": "day"}, "t0": "2020-02-20"}));
    assert_eq!((&dated["time"], &dated["dates"][1]), (&json!([18320.0, 18322.0]), &json!("2020-03-01")));
    assert_eq!(dated["simulated"]["length"], json!([[8.0, 2.0]]));
}

#[test]
fn uneven_gaps_need_a_time_step() {
    let uneven = linear(json!({"data": {"time": [7, 14, 35], "y": [0.3, 1.1, 0.5]}}));
    refused(&uneven, &["`time_step` to 7", "\"row\"", "row 3"]);
    let likelihood = |job: Value| run(&job)["log_likelihood"].take();
    assert_eq!(
        likelihood(with(&uneven, json!({"time_step": 7}))),
        likelihood(linear(json!({"data": {"y": [0.3, 1.1, null, null, 0.5]}})))
    );
    assert_eq!(
        likelihood(with(&uneven, json!({"time_step": "row"}))),
        likelihood(linear(json!({"data": {"y": [0.3, 1.1, 0.5]}})))
    );
    refused(&with(&uneven, json!({"time_step": 2})), &["no multiple", "row 2"]);
    refused(&with(&uneven, json!({"time_step": 1e-12})), &["limit"]);
    refused(&with(&uneven, json!({"t0": 8})), &["before `t0`"]);
}

#[test]
fn inputs_are_interpolated_or_held() {
    let model = "input rain; input lockdown: step; input day: int; input wind: angle; input dose
        output all = [rain, lockdown, day, cos(wind), dose]";
    let inputs = json!({"time": [0, 2, 4], "rain": [0, null, 8], "lockdown": [0, 0.5, 1], "day": [5, 6, 7], "wind": [3, -3, -3]});
    let job = json!({"task": "simulate", "model": model, "data": {"time": [1, 2], "dose": [9, 10]}, "inputs": inputs});
    let result = run(&job);
    let values: Vec<Vec<f64>> =
        result["simulated"].as_object().unwrap().values().map(|paths| numbers(&paths[0])).collect();
    assert_eq!([&values[0], &values[1], &values[2], &values[4]], [&[2.0, 4.0], &[0.0, 0.5], &[5.0, 6.0], &[9.0, 10.0]]);
    assert_near(values[3][0], -1.0, 1e-12);
    refused(&with(&job, json!({"data": {"time": [3, 5], "dose": [9, 10]}})), &["`rain`", "time 5", "0 to 4"]);
    refused(&with(&job, json!({"steps": 3})), &["`dose`", "time 3"]);
}

const INFUSION: &str =
    "input rate: step; state amount; initial { amount = 0 }; transition { ode(0.25) { amount' = rate } }";
const STEP_COUNTER: &str = "const h; state count: int; initial { count = 0 }
    transition { count = 0; substep(h) { count = count + 1 } }";

/// Returns the first simulated path of `name`.
#[track_caller]
fn simulate_path(model: &str, name: &str, fields: Value) -> Vec<f64> {
    let result = run(&with(&json!({"task": "simulate", "model": model, "precision": "f64"}), fields));
    numbers(&result["simulated"][name][0])
}

#[track_caller]
fn assert_all_near(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (&actual, &expected) in actual.iter().zip(expected) {
        assert_near(actual, expected, tolerance);
    }
}

/// Runs `job` after the checkpoint `previous`, and returns its result and its own checkpoint.
fn resume_job(job: &Value, previous: Option<&[u8]>) -> motes::error::Result<(Value, Vec<u8>)> {
    let job = Job::from_value(with(job, json!({"seed": 7, "checkpoint": true})))?;
    let checkpoint = previous.map(|bytes| Checkpoint::from_bytes(bytes, "previous").unwrap());
    let prepared = Prepared::new(job, checkpoint, &Limits::default())?;
    let finished = prepared.run_on(&motes::cpu::Cpu::default(), &Watch::default())?;
    Ok((serde_json::to_value(&finished.outcome).unwrap(), finished.checkpoint.unwrap().to_bytes()))
}

#[track_caller]
fn forecast_dates(dates: &[&str], time_step: Value) -> Value {
    let data = json!({"time": dates, "y": vec![0.5; dates.len()]});
    let fields = json!({"task": "forecast", "method": "kalman", "data": data, "horizon": 3, "time_step": time_step});
    run(&linear(fields))["dates"].take()
}

#[test]
fn step_input_delivers_the_exact_dose() {
    let substep = INFUSION.replace("ode(0.25) { amount' = rate }", "substep(0.25) { amount = amount + rate * dt }");
    let nested = INFUSION.replace("ode(0.25) { amount' = rate }", "substep(0.4) { ode(0.25) { amount' = rate } }");
    let through_output = INFUSION.replace("= rate }", "= inflow }") + "; output inflow = rate";
    let integer = INFUSION.replace(": step", ": int");
    for model in [INFUSION, &substep, &nested, &through_output, &integer] {
        // On step boundaries, between the stages of one step, and very short at either end of a row.
        for (start, end, rate) in
            [(1.0, 2.0, 100), (1.3, 1.35, 2000), (1.0, 1.00001, 10_000_000), (1.9999, 2.0, 1_000_000)]
        {
            let inputs = json!({"time": [0, start, end], "rate": [0, rate, 0]});
            let amounts = simulate_path(model, "amount", json!({"steps": 3, "inputs": inputs}));
            assert_all_near(&amounts, &[0.0, 100.0, 100.0], 1e-7);
        }
    }
}

#[test]
fn ode_reads_a_condition_on_time_inside_its_step() {
    let conditions = ["t >= 1 && t < 2", "t > 1 && t <= 2", "t >= 1 && t <= 2", "floor(t) == 1", "t >= onset && t < 2"];
    for condition in conditions {
        let model = format!(
            "param onset; state amount; initial {{ amount = 0 }}
            transition {{ ode(0.25) {{ amount' = 100 * ({condition}) }} }}"
        );
        let amounts = simulate_path(&model, "amount", json!({"steps": 3, "params": {"onset": 1}}));
        assert_all_near(&amounts, &[0.0, 100.0, 100.0], 1e-9);
    }
}

#[test]
fn steps_end_only_at_jumps_of_inputs_that_the_loop_reads() {
    let model = "input used[2]: step; input unused: step; state count: int; state last_start; output shown = unused
        initial { count = 0; last_start = 0 }
        transition { count = 0; substep(0.5) { count = count + 1; last_start = t + 0 * sum(used) } }";
    let inputs = json!({
        "time": [0, 0.2, 1.1, 1.3, 2.9],
        "used[0]": [1, 1, null, 2, 3],
        "used[1]": [1, 1, null, 5, null],
        "unused": [0, 1, 2, 3, 4],
    });
    let fields = json!({"steps": 3, "inputs": inputs});
    assert_eq!(simulate_path(model, "count", fields.clone()), [2.0, 3.0, 3.0]);
    assert_eq!(simulate_path(model, "last_start", fields), [0.5, 1.65, 2.9]);
}

#[test]
fn step_input_gives_the_exact_likelihood_in_every_method() {
    let model = "input rate: step; state x; obs y
        initial { x ~ normal(0, 1) }
        transition { substep(0.5) { x ~ normal(x + rate * dt, 0.5 * sqrt(dt)) } }
        observation { y ~ normal(x, 0.7) }";
    let inputs = json!({"time": [0, 1.3, 1.35, 2.8], "rate": [0, 100, 0, -10]});
    // Less the integral of `rate`, the state is the random walk of `LINEAR`.
    let integrals = [0.0, 5.0, 3.0, -7.0];
    let readings: Vec<f64> = READINGS.iter().zip(integrals).map(|(y, integral)| y + integral).collect();
    let expected = exact_log_likelihood(1.0, &READINGS[..4]);
    let job = json!({"task": "likelihood", "model": model, "data": {"y": readings}, "inputs": inputs});
    for method in ["kalman", "ekf", "ukf", "rbpf"] {
        let result = run(&with(&job, json!({"method": method, "precision": "f64"})));
        assert_near(number(&result["log_likelihood"]), expected, 1e-9);
    }
    for method in ["bootstrap", "auxiliary", "guided", "enkf"] {
        let result = run(&with(&job, json!({"method": method, "particles": 20_000})));
        assert_near(number(&result["log_likelihood"]), expected, 0.06);
    }
}

#[test]
fn step_input_keeps_its_last_value_and_has_none_before_its_first() {
    let model = "input rate: step; state total; initial { total = 0 }; transition { total = total + rate }";
    let inputs = json!({"time": [0, 2.5], "rate": [1, 4]});
    assert_eq!(simulate_path(model, "total", json!({"steps": 4, "inputs": inputs})), [1.0, 2.0, 6.0, 10.0]);
    let late = json!({"task": "simulate", "model": INFUSION, "steps": 1, "inputs": {"time": [0.01], "rate": [1]}});
    refused(&late, &["`rate`", "before time 0.01", "`t0`, 0"]);
}

#[test]
fn step_input_of_a_resumed_run_matches_the_unsplit_run() {
    let job = json!({"task": "filter", "model": INFUSION, "precision": "f64", "data": {"time": [1, 2]}});
    let first_inputs = json!({"inputs": {"time": [0, 2.5], "rate": [1, 10]}});
    let (_, checkpoint) = resume_job(&with(&job, first_inputs), None).unwrap();
    let resume_with = |inputs: Value| {
        let fields = json!({"data": {"time": [3, 4]}, "inputs": inputs});
        let (result, _) = resume_job(&with(&job, fields), Some(&checkpoint)).unwrap();
        numbers(&result["filtered"]["amount"]["mean"])
    };
    assert_all_near(&resume_with(Value::Null), &[7.5, 17.5], 1e-9);
    // The stored jump at 2.5 precedes the new table.
    assert_all_near(&resume_with(json!({"time": [3.5], "rate": [0]})), &[7.5, 12.5], 1e-9);
    // A jump at or before the checkpoint applies from the checkpoint on.
    for time in [1.5, 2.0] {
        assert_all_near(&resume_with(json!({"time": [time], "rate": [3]})), &[5.0, 8.0], 1e-9);
    }
}

#[test]
fn substep_count_ignores_the_rounding_of_times() {
    let months: Vec<f64> = (5..30).map(|month| ((1932.0 + f64::from(month) / 12.0) * 1e4).round() / 1e4).collect();
    let unix: Vec<f64> = (0..25).map(|tenth| (17e9 + f64::from(tenth)) / 10.0).collect();
    for (times, step, expected) in [(&months, 1.0 / 12.0, 1.0), (&months, 1.0 / 240.0, 20.0), (&unix, 0.1, 1.0)] {
        let fields = json!({"data": {"time": times}, "constants": {"h": step}});
        assert_eq!(simulate_path(STEP_COUNTER, "count", fields), [expected; 25]);
    }
    let fields = json!({"data": {"time": [1.0009, 2.002, 12.011, 22.022]}, "t0": 0, "constants": {"h": 1}});
    assert_eq!(simulate_path(STEP_COUNTER, "count", fields), [1.0, 2.0, 10.0, 11.0]);

    // The input jumps at the exact months, which the rounded rows miss on either side.
    let model = "input month: int; state count, seen: int; initial { count = 0; seen = 0 }
        transition { count = 0; substep(1 / 12) { count = count + 1; seen = month } }";
    let indices: Vec<f64> = (4..29).map(f64::from).collect();
    let exact_months: Vec<f64> = indices.iter().map(|month| 1932.0 + month / 12.0).collect();
    let fields = json!({"data": {"time": months}, "t0": 1932.3333, "inputs": {"time": exact_months, "month": indices}});
    assert_eq!(simulate_path(model, "count", fields.clone()), [1.0; 25]);
    assert_eq!(simulate_path(model, "seen", fields), indices);
}

#[test]
fn computed_times_reach_decimal_thresholds() {
    let model = "state count: int; initial { count = 0 }; transition { substep(0.1) { count = count + (t >= 0.2) } }";
    assert_eq!(simulate_path(model, "count", json!({"t0": -10.3, "data": {"time": [1]}})), [8.0]);
    assert_eq!(clock(json!({"steps": 3, "time_step": 0.7}))["time"], json!([0.7, 1.4, 2.1]));
    let unix = clock(json!({"data": {"time": [1700000000.0, 1700000000.1]}, "steps": 102}));
    assert_eq!(unix["time"][101], 1700000010.1);
}

#[test]
fn calendar_time_step_inserts_absent_periods() {
    let expected_likelihood = exact_log_likelihood(0.8, &[0.3, 1.1, f64::NAN, f64::NAN, 0.5]);
    for (time_step, dates) in [
        ("month", ["2019-11-15", "2019-12-15", "2020-01-15", "2020-02-15", "2020-03-15"]),
        ("month", ["2019-11-30", "2019-12-31", "2020-01-31", "2020-02-29", "2020-03-31"]),
        ("month", ["2020-11-30", "2020-12-30", "2021-01-30", "2021-02-28", "2021-03-30"]),
        ("month", ["2021-03-31", "2021-04-30", "2021-05-31", "2021-06-30", "2021-07-30"]),
        ("quarter", ["2019-07-01", "2019-10-01", "2020-01-01", "2020-04-01", "2020-07-01"]),
        ("year", ["1967-02-28", "1968-02-29", "1969-02-28", "1970-02-28", "1971-02-28"]),
    ] {
        let data = json!({"time": [dates[0], dates[1], dates[4]], "y": [0.3, 1.1, 0.5]});
        let job = linear(json!({"method": "kalman", "data": data}));
        refused(&job, &["in months", "row 3", &format!("`time_step` to \"{time_step}\"")]);
        let result = run(&with(&job, json!({"time_step": time_step})));
        assert_eq!(result["dates"], json!(dates));
        assert_near(number(&result["log_likelihood"]), expected_likelihood, 1e-9);
    }
}

#[test]
fn calendar_time_step_counts_from_a_dated_t0() {
    let result = clock(json!({"steps": 3, "t0": "2019-12-31", "time_step": "month"}));
    assert_eq!(result["dates"], json!(["2020-01-31", "2020-02-29", "2020-03-31"]));
    assert_eq!(result["simulated"]["length"], json!([[31.0, 29.0, 31.0]]));
    let undated = linear(json!({"data": {"y": [0.3, 1.1]}, "t0": "2019-10-01", "time_step": "quarter"}));
    assert_eq!(run(&undated)["dates"], json!(["2020-01-01", "2020-04-01"]));
    let default_start = clock(json!({"data": {"time": ["2021-02-01", "2021-03-01"]}, "time_step": "month"}));
    assert_eq!(default_start["simulated"]["length"], json!([[31.0, 28.0]]));
}

#[test]
fn calendar_time_step_rejects_times_off_its_grid() {
    let job = |times: Value, step: Value| linear(json!({"data": {"time": times, "y": [1, 2, 3]}, "time_step": step}));
    refused(&job(json!([1990, 1991, 1992]), json!("year")), &["needs dates", "a number"]);
    refused(&job(json!(["2020-01-01", "2020-02-01", "2020-03-15"]), json!("month")), &["2020-03-15", "same day"]);
    refused(&job(json!(["2020-01", "2020-04", "2020-06"]), json!("quarter")), &["row 3", "2 months"]);
    refused(&job(json!(["2020-01", "2020-02", "2020-03"]), json!(31)), &["no multiple", "\"month\""]);
    refused(&job(json!([1, 2, 3]), json!("week")), &["\"quarter\""]);
    let endless = json!({"task": "simulate", "model": "output x = t", "t0": "2020-01-01", "time_step": "year"});
    refused(&with(&endless, json!({"steps": 9000})), &["9999"]);
}

#[test]
fn calendar_rows_of_a_resumed_run_match_the_unsplit_run() {
    let dates = ["2020-12-30", "2021-01-30", "2021-02-28", "2021-03-30", "2021-04-30", "2021-05-30"];
    for (time_step, chunks) in [(json!("month"), [&[0, 1][..], &[2], &[5]]), (Value::Null, [&[0, 1], &[2], &[3, 4, 5]])]
    {
        let mut checkpoint: Option<Vec<u8>> = None;
        let mut readings = [f64::NAN; 6];
        let mut reported_dates = Vec::new();
        let mut log_likelihood = 0.0;
        for rows in chunks {
            let mut data = String::from("time,y\n");
            for &row in rows {
                readings[row] = READINGS[row];
                data += &format!("{},{}\n", dates[row], READINGS[row]);
            }
            let job = linear(json!({"method": "kalman", "data": data, "time_step": time_step}));
            let (result, bytes) = resume_job(&job, checkpoint.as_deref()).unwrap();
            checkpoint = Some(bytes);
            reported_dates.extend(result["dates"].as_array().unwrap().clone());
            log_likelihood = number(&result["log_likelihood"]);
        }
        assert_eq!(reported_dates, dates);
        assert_near(log_likelihood, exact_log_likelihood(0.8, &readings), 1e-9);
    }

    let monthly = |data: &str| linear(json!({"method": "kalman", "data": data}));
    let (_, checkpoint) = resume_job(&monthly("time,y\n2021-01,1\n2021-02,2\n"), None).unwrap();
    let error = resume_job(&monthly("time,y\n2021-04,1\n"), Some(&checkpoint)).unwrap_err();
    assert!(error.message.contains("in months, first 1, but 2"), "{error}");
    let error = resume_job(&monthly("time,y\n30000,1\n"), Some(&checkpoint)).unwrap_err();
    assert!(error.message.contains("are numbers, but the checkpoint's are dates"), "{error}");
}

#[test]
fn forecast_dates_follow_the_calendar_without_a_time_step() {
    let cases: [(&[&str], [&str; 3]); 6] = [
        (&["2020-12-01", "2021-01-01", "2021-02-01"], ["2021-03-01", "2021-04-01", "2021-05-01"]),
        (&["2020-12-31", "2021-01-31", "2021-02-28"], ["2021-03-31", "2021-04-30", "2021-05-31"]),
        (&["2021-06-30", "2021-09-30"], ["2021-12-31", "2022-03-31", "2022-06-30"]),
        (&["2020-01-01", "2020-07-01", "2021-01-01"], ["2021-07-01", "2022-01-01", "2022-07-01"]),
        (&["2021-01-01", "2022-01-01", "2023-01-01"], ["2024-01-01", "2025-01-01", "2026-01-01"]),
        // First trading days, of which January 4 follows a holiday.
        (&["2020-12-01", "2021-01-04", "2021-02-01", "2021-03-01"], ["2021-04-01", "2021-05-03", "2021-06-01"]),
    ];
    for (dates, expected) in cases {
        assert_eq!(forecast_dates(dates, Value::Null), json!(expected));
        assert_eq!(forecast_dates(dates, json!("row")), json!(expected));
    }
}

#[test]
fn forecast_dates_skip_the_weekdays_that_the_data_skips() {
    let cases: [(&[&str], [&str; 3]); 4] = [
        // Good Friday is absent, and the last gap spans it.
        (&["2024-03-26", "2024-03-27", "2024-03-28", "2024-04-01"], ["2024-04-02", "2024-04-03", "2024-04-04"]),
        (
            &["2024-03-08", "2024-03-11", "2024-03-12", "2024-03-13", "2024-03-14"],
            ["2024-03-15", "2024-03-18", "2024-03-19"],
        ),
        // Mondays and Thursdays.
        (
            &["2024-03-04", "2024-03-07", "2024-03-11", "2024-03-14", "2024-03-18"],
            ["2024-03-21", "2024-03-25", "2024-03-28"],
        ),
        // Weekly, with the last week but one absent.
        (&["2024-03-01", "2024-03-08", "2024-03-15", "2024-03-29"], ["2024-04-05", "2024-04-12", "2024-04-19"]),
    ];
    for (dates, expected) in cases {
        assert_eq!(forecast_dates(dates, json!("row")), json!(expected));
    }
}

#[test]
fn suggested_time_step_is_accepted() {
    let rounded_months = [1932.4167, 1932.5, 1932.5833, 1932.6667, 1932.8333];
    for (times, expected_row_count) in [(rounded_months, 6), ([0.0, 2.0, 5.0, 7.0, 9.0], 10)] {
        let job = linear(json!({"method": "kalman", "data": {"time": times, "y": &READINGS[..5]}}));
        let message = refused(&job, &["uneven"]).message;
        let suggestion = message.split("`time_step` to ").nth(1).unwrap().split(' ').next().unwrap();
        let result = run(&with(&job, json!({"time_step": suggestion.parse::<f64>().unwrap()})));
        assert_eq!(numbers(&result["time"]).len(), expected_row_count);
    }
    let even = linear(json!({"method": "kalman", "data": {"time": &rounded_months[..4], "y": &READINGS[..4]}}));
    assert_near(number(&run(&even)["log_likelihood"]), exact_log_likelihood(0.8, &READINGS[..4]), 1e-9);
}

#[test]
fn t0_must_have_the_unit_of_the_data() {
    let dated = json!({"task": "simulate", "model": "output x = dt", "data": {"time": ["2020-01-01", "2020-01-08"]}});
    refused(&with(&dated, json!({"t0": 0})), &["`t0` = 0", "1970-01-01", "as a date"]);
    let in_days = run(&with(&dated, json!({"t0": 18260, "time_step": "row"})));
    assert_eq!(in_days["simulated"]["x"], json!([[2.0, 7.0]]));
    let unix = json!({"t0": "2020-01-01", "data": {"time": [1577923200, 1578009600]}});
    refused(&with(&dated, unix), &["2020-01-01", "as a number"]);
}
