//! Data files as users save them.

use crate::command_line::Shell;
use crate::common::*;
use serde_json::{Value, json};

/// The simulated `x` is the column `u`, so the result shows what was read.
const ECHO: &str = "input u; state x; initial { x = 0 }; transition { x = u + 0 * dt }";
const VALUES: [f64; 3] = [1.234, 987.0, -0.5];
const DATES: [&str; 3] = ["2020-01-01", "2020-01-02", "2020-01-04"];
const FIXTURE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engine/files");

fn make_echo_job(data: impl Into<Value>) -> Value {
    json!({"task": "simulate", "model": ECHO, "precision": "f64", "data": data.into()})
}

fn create_shell() -> Shell {
    let shell = Shell::new();
    shell.write("echo.ssm", ECHO);
    shell.succeeds(&format!("cp '{FIXTURE_DIRECTORY}'/* ."));
    shell
}

/// Runs the echo model on the file `path`, with the output of `input_command` as standard input.
#[track_caller]
fn echo_file(shell: &Shell, input_command: &str, path: &str) -> Value {
    let output = shell.succeeds(&format!("{input_command} | motes simulate echo.ssm {path} --precision f64 --json"));
    let result: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(numbers(&result["simulated"]["x"][0]), VALUES, "{input_command} {path}");
    result
}

#[test]
fn formats_are_read_from_files_pipes_and_gzip() {
    let shell = create_shell();
    let records: Vec<Value> = DATES.iter().zip(VALUES).map(|(date, value)| json!({"time": date, "u": value})).collect();
    shell.write("columns.json", &json!({"time": DATES, "u": VALUES}).to_string());
    shell.write("records.json", &format!("{:#}", json!(records)));
    shell.write("records.jsonl", &records.iter().map(|record| format!("{record}\n")).collect::<String>());
    shell.write("spaces.dat", "time u\n2020-01-01 1.234\n2020-01-02 987\n2020-01-04 -0.5\n");
    for name in [
        "columns.json",
        "records.json",
        "records.jsonl",
        "spaces.dat",
        "dates.parquet",
        "nanoseconds.parquet",
        "zstd.parquet",
        "dates.ods",
        "dates.xls",
    ] {
        assert_eq!(echo_file(&shell, "true", name)["dates"], json!(DATES), "{name}");
        assert_eq!(echo_file(&shell, &format!("gzip -c {name}"), "-")["dates"], json!(DATES), "{name}");
    }
    echo_file(&shell, "cat records.json", "-");
    echo_file(&shell, "(head -n 2 spaces.dat | gzip; tail -n 2 spaces.dat | gzip)", "-");
}

#[test]
fn parquet_keeps_the_times_that_only_pandas_metadata_describes() {
    let shell = create_shell();
    assert_eq!(numbers(&echo_file(&shell, "true", "durations.parquet")["time"]), [0.25, 0.5, 1.5]);
    assert_eq!(numbers(&echo_file(&shell, "true", "range-index.parquet")["time"]), [10.0, 15.0, 20.0]);
}

#[test]
fn truncated_files_are_errors_that_name_the_format() {
    for (name, format) in [("dates.parquet", "Parquet"), ("dates.ods", "workbook"), ("dates.xls", "workbook")] {
        let bytes = std::fs::read(format!("{FIXTURE_DIRECTORY}/{name}")).unwrap();
        let error = motes::data::read_file(&bytes[..bytes.len() / 2], &[]).unwrap_err();
        assert!(error.message.contains(format), "{error}");
    }
}

#[test]
fn job_data_may_be_records_or_json_text() {
    let records = json!(VALUES.map(|value| json!({"u": value})));
    for data in [json!(records.to_string()), records] {
        assert_eq!(numbers(&run(&make_echo_job(data))["simulated"]["x"][0]), VALUES);
    }
}

#[test]
fn rows_out_of_order_are_errors_without_a_time_column() {
    for (data, header) in [
        (json!("Date,u\n2024-03-15,1\n2024-03-14,2\n"), "`Date`"),
        (json!("u;Sampled\n1;03/01/2024\n2;\n3;02/01/2024\n"), "`Sampled`"),
        (json!("Date,u\n2024-03-14,1\n2024-03-16,2\n2024-03-15,3\n"), "`Date`"),
        (json!(",u\n2024-03-15 06:30,1\n2024-03-15 06:20,2\n"), "`2024-03-15 06:20`"),
        (json!("\"u\"\n\"2024-03-15\" 1\n\"2024-03-14\" 2\n"), "`2024-03-14`"),
        (json!("Year,u\n2024,1\n2023,2\n2022,3\n"), "`Year`"),
        (json!({"traded": [20240301, 20240229], "u": [1, 2]}), "`traded`"),
        (json!([{"period": "2024Q1", "u": 1}, {"period": "2023Q4", "u": 2}]), "`period`"),
    ] {
        refused(&make_echo_job(data), &[header, "oldest first"]);
    }
}

#[test]
fn unused_columns_are_ignored_if_they_agree_with_the_row_order() {
    for data in [
        "Date,u\n2024-03-14,1\n2024-03-15,2\n2024-03-18,3\n",
        "Date,u\n02/01/2024,1\n01/02/2024,2\n02/02/2024,3\n",
        "Date,u\n2024-10-27 02:30,1\n2024-10-27 02:00,2\n2024-10-27 02:30,3\n",
        "born,u\n1990-03-14,1\n1950-03-15,2\n1970-03-18,3\n",
        "year,month,season,u\n2023,12,a,1\n2024,1,b,2\n2024,2,a,3\n",
        "T,days_left,u\n30,3,1\n20,2,2\n10,1,3\n",
    ] {
        assert_eq!(numbers(&run(&make_echo_job(data))["simulated"]["x"][0]), [1.0, 2.0, 3.0], "{data}");
    }
}

#[test]
fn long_format_is_an_error_in_any_row_order() {
    for data in [
        json!("time,site,u\n1,north,1\n1,south,2\n2,north,3\n2,south,4\n"),
        json!("time,site,u\n1,north,1\n2,north,3\n1,south,2\n2,south,4\n"),
        json!("time,site,u\n1,7,1\n1,7,1\n1,8,2\n1,8,2\n2,7,3\n"),
        json!("Date,site,u\n2024-03-14,north,1\n2024-03-14,south,2\n2024-03-15,north,3\n"),
        json!("day,site,u\n1,north,1\n1,south,2\n2,north,3\n"),
        json!({"time": [1, 1], "site": ["north", "south"], "u": [1, 2]}),
    ] {
        refused(&make_echo_job(data), &["`site`", "group", "remove the column to keep them as one series"]);
    }
    let inputs = json!({"inputs": "time,town,u\n0,a,1\n0,b,2\n9,a,1\n9,b,2\n"});
    refused(&with(&make_echo_job("time\n1\n2\n"), inputs), &["inputs, line 3", "`town`"]);
    refused(
        &make_echo_job("time,site,u\n1,a,1\n3,a,1\n2,b,1\n4,b,1\n"),
        &["line 4", "if the rows are one series", "group"],
    );
}

#[test]
fn repeated_measurements_stay_one_series() {
    let compute_likelihood = |labels: [&str; 6]| {
        let data = json!({"time": [1, 1, 2, 2, 3, 3], "note": labels, "y": [0.1, 0.3, 0.2, 0.5, 0.4, 0.1]});
        run(&linear(json!({"method": "kalman", "data": data})))["log_likelihood"].clone()
    };
    let expected = compute_likelihood([""; 6]);
    for labels in [
        ["north"; 6],
        ["1", "2", "1", "2", "1", "2"],
        ["s1", "s2", "s3", "s4", "s5", "s6"],
        ["ok", "ok", "ok", "suspect", "ok", "ok"],
        ["", "rerun", "", "rerun", "", "rerun"],
    ] {
        assert_eq!(compute_likelihood(labels), expected);
    }
}

#[test]
fn serial_numbers_in_inputs_are_an_error_beside_dates() {
    let job = with(&make_echo_job("time\n2024-03-02\n2024-03-03\n"), json!({"inputs": "time,u\n45352,1\n45361,2\n"}));
    refused(&job, &["numbers and dates are mixed", "`inputs` are numbers"]);
}

#[test]
fn batch_ignores_text_columns_but_not_misspelt_parameters() {
    let make_job = |batch| linear(json!({"task": "likelihood", "method": "kalman", "params": {}, "batch": batch}));
    let likelihoods = numbers(&run(&make_job("phi,Remarks\n0.5,\n0.8,checked\n"))["log_likelihood"]);
    assert_near(likelihoods[0], exact_log_likelihood(0.5, &READINGS), 1e-9);
    assert_near(likelihoods[1], exact_log_likelihood(0.8, &READINGS), 1e-9);
    refused(&make_job("phi,phii\n0.5,\n0.8,1\n"), &["`phii`", "not a parameter"]);
}
