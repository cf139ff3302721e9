//! The snippets of the manual run.
//!
//! A block that is marked with a file name is written to that file, and an `sh` block that starts with `motes` or
//! `head` is run. A `text` block must be part of what the block before it printed.

use crate::command_line::Shell;
use crate::common::{assert_near, number, numbers};

fn run_snippets(page: &str) -> Shell {
    let (shell, mut printed, mut commands) = (Shell::new(), String::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        let (header, body) = block.split_once('\n').unwrap();
        let (language, file) = header.split_once(' ').unwrap_or((header, "snippet"));
        shell.write(file, body);
        match language {
            "sh" if body.starts_with("motes") || body.starts_with("head") => {
                (printed, commands) = (shell.succeeds(&format!("exec 2>&1\n{body}")), commands + 1)
            }
            "text" => assert!(printed.contains(body.trim_end()), "{body}\nis not in\n{printed}"),
            _ => {}
        }
    }
    assert!(commands > 0);
    shell
}

fn saved(shell: &Shell, name: &str) -> serde_json::Value {
    serde_json::from_str(&shell.succeeds(&format!("cat {name}.json"))).unwrap()
}

#[test]
fn language() {
    run_snippets(include_str!("../../docs/language.md"));
}

#[test]
fn data() {
    run_snippets(include_str!("../../docs/data.md"));
}

#[test]
fn jobs() {
    run_snippets(include_str!("../../docs/jobs.md"));
}

#[test]
fn fitting() {
    run_snippets(include_str!("../../docs/fitting.md"));
}

#[test]
fn methods() {
    run_snippets(include_str!("../../docs/methods.md"));
}

#[test]
fn page() {
    run_snippets(include_str!("../../docs/page.md"));
}

#[test]
fn the_tutorial_finds_what_it_says() {
    let shell = run_snippets(include_str!("../../docs/tutorial.md"));
    let saved = |name| saved(&shell, name);
    for (fit, claims) in [(saved("first"), [-65.8, 4.0, 0.4]), (saved("second"), [-59.9, 2.9, 0.8])] {
        let found = [&fit["log_evidence"], &fit["posterior"]["R0"]["mean"], &fit["posterior"]["R0"]["sd"]];
        for ((found, claim), tolerance) in found.into_iter().zip(claims).zip([0.4, 0.2, 0.15]) {
            assert!((found.as_f64().unwrap() - claim).abs() < tolerance, "{found} is not about {claim}");
        }
    }
    let check = saved("check");
    let pit = check["predicted"]["in_bed"]["pit"].as_array().unwrap();
    assert!(pit[11..].iter().all(|pit| pit.as_f64().unwrap() < 0.05), "{pit:?}");
}

#[test]
fn the_forecasts_show_what_the_page_says() {
    let shell = run_snippets(include_str!("../../docs/forecasting.md"));
    let [rt, usual, halved] = ["rt", "usual", "halved"].map(|name| saved(&shell, name));
    assert!(numbers(&rt["smoothed"]["Rt"]["quantiles"]["0.05"]).iter().all(|&low| low > 1.0));
    assert!(shell.succeeds("cat rt.html").contains("\"Rt\""));
    assert_eq!(usual["log_likelihood"], halved["log_likelihood"]);
    for (scenario, in_bed, infected) in [(usual, 296.0, 749.0), (halved, 141.0, 601.0)] {
        let median = |name: &str, row: usize| number(&scenario["forecast"][name]["quantiles"]["0.5"][row]);
        assert_near(median("in_bed", 2), in_bed, 12.0);
        assert_near(median("infected", 9), infected, 12.0);
    }
}

#[test]
fn examples() {
    run_snippets(include_str!("../../examples/README.md"));
}
