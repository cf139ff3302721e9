//! The verbs around jobs: `plot`, `example` and `completions`. What the plots show is tested in `web/tests`.

use crate::command_line::Shell;
use serde_json::{Value, json};

const FILTER: &str = "motes filter linear.ssm y.csv --set phi=.8 --seed 7";

/// What a file of plots has to draw.
fn content(shell: &Shell, call: &str) -> Value {
    let html = shell.succeeds(&format!("{call} >/dev/null; cat out.html"));
    let (_, rest) = html.split_once(r#"id="content">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[track_caller]
fn assert_fails(shell: &Shell, call: &str, status: i32, cause: &str) {
    let printed = shell.succeeds(&format!("{call} 2>&1 || echo \"status $?\""));
    assert!(printed.contains(cause) && printed.ends_with(&format!("status {status}\n")), "{call}: {printed}");
}

#[test]
fn a_saved_result_is_drawn_as_the_flag_draws_it() {
    let shell = Shell::new();
    let direct = content(&shell, &format!("{FILTER} -o result.json --plot out.html"));
    assert!(direct["observed"]["columns"]["y"][0].is_number() && direct["result"]["filtered"].is_object());
    let saved = content(&shell, "motes plot result.json --data y.csv -o out.html");
    assert_eq!((&saved["result"], &saved["observed"]), (&direct["result"], &direct["observed"]));

    let data = json!({"day": ["1970-01-02", "1970-01-03"], "level": [0.5, null], "other": [1, 2]});
    let model = shell.succeeds("cat linear.ssm");
    let job = json!({"task": "filter", "model": model, "data": data, "columns": {"time": "day", "y": "level"}});
    shell.write("job.json", &job.to_string());
    shell.write("reply.json", &json!({"status": "succeeded", "result": direct["result"]}).to_string());
    let replied = content(&shell, "motes plot - --job job.json -o out.html < reply.json");
    let observed = json!({"time": [1.0, 2.0], "time_step": null, "has_dates": true, "columns": {"y": [0.5, null]}});
    assert_eq!((&replied["result"], &replied["observed"]), (&direct["result"], &observed));
}

#[test]
fn plots_refuse_what_is_no_result_and_overwrite_no_input() {
    let shell = Shell::new();
    shell.succeeds(&format!("{FILTER} -o result.json"));
    shell.write("job.json", r#"{"task": "filter"}"#);
    shell.write("failed.json", r#"{"error": {"code": "io", "message": "the disk is full"}}"#);
    shell.write("words.csv", "name\nnorth\n");
    for (call, status, cause) in [
        ("motes plot job.json -o out.html", 1, "is not the result of a job"),
        ("motes plot failed.json -o out.html", 1, "the disk is full"),
        ("motes plot result.json --data words.csv -o out.html", 1, "no column of numbers"),
        ("motes plot result.json -o result.json", 1, "would be overwritten"),
        ("motes plot result.json --data y.csv --job job.json -o out.html", 2, "cannot be used with"),
        (&format!("{FILTER} --plot y.csv"), 1, "would be overwritten"),
        (&format!("{FILTER} --plot absent/out.html"), 1, "cannot be written"),
        (&format!("{FILTER} --plot out.html -o out.html"), 2, "both name"),
    ] {
        assert_fails(&shell, call, status, cause);
    }
    shell.succeeds("test ! -e out.html");
}

#[test]
fn every_example_is_built_in_with_its_commands_and_its_credit() {
    let (shell, examples) = (Shell::new(), motes::web::examples::all());
    assert_eq!(
        shell.succeeds("motes example | cut -d' ' -f1 | sort"),
        shell.succeeds("cd examples; ls -d */ | tr -d / | sort")
    );
    for example in examples {
        let name = example.name;
        assert!(!example.commands.is_empty() && !example.notes.is_empty(), "examples/README.md lacks `{name}`");
        let printed = shell.succeeds(&format!("motes example {name}; diff -r {name} examples/{name}"));
        assert!(printed.contains(&example.notes) && !printed.contains(&format!("examples/{name}")), "{printed}");
    }
    let printed = shell.succeeds("motes example volatility -o \"Ann's folder\" | grep -m1 '^  motes' | sh");
    assert!(printed.contains("log-likelihood"), "{printed}");
}

#[test]
fn an_example_replaces_a_changed_file_only_by_force() {
    let shell = Shell::new();
    shell.succeeds(
        "motes example outbreak; motes example outbreak; rm outbreak/cases.csv; echo mine > outbreak/model.ssm",
    );
    assert_fails(&shell, "motes example outbreak", 1, "`outbreak/model.ssm` exists and differs");
    assert_eq!(shell.succeeds("cat outbreak/*"), "mine\n");
    shell.succeeds("motes example outbreak --force; diff -r outbreak examples/outbreak");
    assert_fails(&shell, "motes example outbrake", 2, "outbreak");
}

#[test]
fn bash_completes_verbs_flags_and_examples() {
    let shell = Shell::new();
    let complete = r#"source <(motes completions bash); COMP_WORDS=(motes "$@"); COMP_CWORD=$#
        _motes motes "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    shell.write("complete.sh", complete);
    for (typed, offered) in [("lik", "likelihood\n"), ("filter --plo", "--plot\n"), ("example vol", "volatility\n")] {
        assert_eq!(shell.succeeds(&format!("bash complete.sh {typed}")), offered);
    }
}
