//! The `motes` command, as a process.

use crate::common::*;
use serde_json::{Value, json};
use std::process::Command;
use tempfile::TempDir;

/// A folder with the examples in it, and with `motes` on its shell's path.
pub struct Shell(TempDir);

impl Shell {
    pub fn new() -> Self {
        let shell = Self(TempDir::new().unwrap());
        shell.succeeds(&format!("cp -R '{}/examples' .", env!("CARGO_MANIFEST_DIR")));
        shell.write("linear.ssm", LINEAR);
        shell.write("y.csv", &format!("y\n{}\n", READINGS.map(|y| y.to_string()).join("\n")));
        shell
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    /// The exit code, standard output and standard error.
    fn run(&self, script: &str) -> (i32, String, String) {
        let folder = std::path::Path::new(env!("CARGO_BIN_EXE_motes")).parent().unwrap();
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        let output = Command::new("sh").args(["-ec", script]).env("PATH", path).current_dir(&self.0).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }

    #[track_caller]
    pub fn succeeds(&self, script: &str) -> String {
        let (code, output, errors) = self.run(script);
        assert_eq!(code, 0, "{script}\n{output}{errors}");
        output
    }

    #[track_caller]
    fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.succeeds(script)).unwrap()
    }
}

const FILTER: &str = "motes filter linear.ssm y.csv --set phi=.8 --seed 7";

#[test]
fn flags_files_and_json_give_the_library_s_result() {
    let (shell, expected) = (Shell::new(), run(&linear(json!({"quantiles": [0.1, 0.9], "particles": 1000}))));
    shell.write("job.json", &linear(json!({"quantiles": [0.1, 0.9], "particles": 1e3, "seed": 7})).to_string());
    shell.write(
        "saved.csv",
        &format!(
            "\u{feff}Readings\r\n\r\nn; Level \r\n{}",
            READINGS.map(|y| format!("1;{y}\r\n").replace('.', ",")).concat()
        ),
    );
    let flags = "--quantiles 0.1,0.9 --particles 1e3 --json";
    let calls = [
        format!("{FILTER} {flags} -o out.csv"),
        format!("{} --column y=level {flags}", FILTER.replace("y.csv", "saved.csv")),
        "motes run - < job.json".into(),
    ];
    for call in calls {
        let result = shell.json(&call);
        assert_eq!((&result["run"]["backend"], &result["run"]["seed"]), (&json!("cpu"), &json!(7)));
        assert_eq!(with(&result, json!({"run": null})), expected);
    }
    let table = shell.succeeds("cat out.csv");
    assert!(table.starts_with(&format!(
        "time,x_mean,x_sd,x_q0.1,x_q0.9,ess,log_likelihood_increment\n1,{},",
        expected["filtered"]["x"]["mean"][0]
    )));
    let on_gpu = shell.json(&format!("{FILTER} {flags} --backend gpu"));
    assert_eq!((&on_gpu["filtered"], &on_gpu["run"]["probe"]), (&expected["filtered"], &json!("passed")));
}

#[test]
fn a_fit_s_saved_draws_serve_as_a_batch_and_as_parameter_draws() {
    let shell = Shell::new();
    shell.succeeds("for out in fit.json fit.csv; do motes fit linear.ssm y.csv --parameter-particles 200 --draws 5 --seed 1 -o $out; done");
    let likelihoods = |file: &str| {
        shell.json(&format!("motes likelihood linear.ssm y.csv --batch {file} --seed 2 --json"))["log_likelihood"]
            .take()
    };
    assert_eq!((numbers(&likelihoods("fit.csv")).len(), likelihoods("fit.csv")), (5, likelihoods("fit.json")));
    let paths = shell.json("motes simulate linear.ssm --steps 3 --paths 7 --parameter-draws fit.json --json");
    assert_eq!(numbers(&paths["simulated"]["y"][6]).len(), 3);
}

#[test]
fn failures_exit_with_1_and_wrong_calls_with_2() {
    let shell = Shell::new();
    let cases = [
        ("motes filter linear.ssm y.csv", 1, "`phi` has no value"),
        ("motes filter linear.ssm absent.csv", 1, "`absent.csv` cannot be read"),
        (&format!("{FILTER} -o y.csv"), 1, "would be overwritten"),
        (&format!("{FILTER} -o nowhere/out.csv"), 1, "cannot be written"),
        (&format!("{FILTER} --resume y.csv"), 1, "`y.csv` is not a checkpoint"),
        (&format!("{FILTER} --particles many"), 2, "`particles`"),
        (&format!("{FILTER} --chains 2"), 2, "--chains"),
        (&format!("{FILTER} --set phi"), 2, "NAME=VALUE"),
        ("motes filter linear.ssm", 2, "DATA"),
    ];
    for (call, expected, cause) in cases {
        let (code, _, errors) = shell.run(call);
        assert!(code == expected && errors.contains(cause), "{call}: {code}, {errors}");
    }
    let (code, output, _) = shell.run("echo '{\"task\": 3' | motes run -");
    assert_eq!((code, &serde_json::from_str::<Value>(&output).unwrap()["error"]["code"]), (1, &json!("invalid_job")));
}

#[test]
fn with_no_vulkan_a_large_job_runs_quietly_on_the_cpu() {
    let (shell, hidden) = (Shell::new(), "VK_ICD_FILENAMES=absent VK_DRIVER_FILES=absent WGPU_BACKEND=vulkan");
    for prefix in [hidden, ""] {
        let (code, output, errors) = shell.run(&format!(
            "{prefix} motes likelihood linear.ssm y.csv --set phi=0.8 --particles 1e6 --replicates 16 --threads 1"
        ));
        assert!(code == 0 && output.contains("on CPU") && errors.is_empty(), "{output}{errors}");
    }
    assert!(shell.run(&format!("{hidden} {FILTER} --backend gpu")).2.contains("no GPU adapter"));
}

#[test]
fn check_devices_and_bench_report() {
    let shell = Shell::new();
    shell.write("more.csv", "Y,note\n1,a\nNA,b\n");
    let checked = shell.json("motes check linear.ssm more.csv --json");
    assert_eq!(checked["data"]["columns"], json!([{"name": "y", "table": "data", "header": "Y", "missing": 1}]));
    assert_eq!((&checked["data"]["ignored"], &checked["states"]), (&json!(["note"]), &json!(["x"])));
    assert_eq!(shell.json("motes devices --json")["adapters"].as_array().unwrap().len(), GPUS.len());
    shell.write("job.json", &linear(json!({})).to_string());
    let cell = &shell.json("motes bench job.json --particles 300 --filters 2 --json")["sweeps"][0]["cells"][0];
    assert!(cell["equal"] == true && cell["filters"] == 2 && number(&cell["ratio"]) > 0.0);
}

#[test]
fn the_examples_recover_what_they_were_simulated_from() {
    let shell = Shell::new();
    let fitted =
        shell.json("motes fit examples/predator-prey/model.ssm examples/predator-prey/counts.csv --seed 1 --json");
    for (name, truth) in [("growth", 1.1), ("mortality", 0.7), ("error", 0.2)] {
        let posterior = &fitted["posterior"][name];
        assert!(number(&posterior["sd"]) < 0.03);
        assert_near(number(&posterior["mean"]), truth, 3.0 * number(&posterior["sd"]));
    }
    let track = shell
        .json("motes filter examples/radar/model.ssm examples/radar/echoes.csv --particles 100000 --seed 1 --json");
    let direction = &track["filtered"]["direction"];
    assert!(
        number(&direction["mean"][0]) > 2.0 && number(&direction["mean"][39]) < -2.0 && track["warnings"] == json!([])
    );
    assert!(numbers(&direction["sd"]).iter().all(|&sd| sd < 0.05));
}
