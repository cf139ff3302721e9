//! Bad models, data and fields are refused with their cause and its place; failures are explained.

use crate::common::*;
use motes::error::Code;
use serde_json::{Value, json};

fn with_blocks(transition: &str, observation: &str) -> Value {
    let model = format!(
        "const gains = [1, 2]; param phi; state x; state n: int; obs y\ninitial {{ x ~ normal(0, 1); n = 1 }}\ntransition {{ {transition} }}\nobservation {{ {observation} }}"
    );
    linear(json!({"model": model, "particles": 1000}))
}

fn moving(transition: &str) -> Value {
    with_blocks(transition, "y ~ normal(x, 1)")
}

#[test]
fn a_mistake_has_its_line_a_caret_and_a_suggestion() {
    let expected = "line 3: unknown name `phii`\n  |\n3 | transition { x = phii * x }\n  |                  ^^^^ did you mean `phi`?";
    assert_eq!(refused(&moving("x = phii * x"), &[]).message, expected);
    let cases = [
        ("x ~ gaussian(0, 1)", "did you mean `normal`"),
        ("x = sqroot(2)", "did you mean `sqrt`"),
        ("x = normal(0, 1)", "draw from it with `~`"),
        ("x ~ normal(0)", "normal(mean, sd)"),
        ("n = n / 2", "is an `int`"),
        ("phi = 1", "cannot be assigned"),
        ("z = 1", "write `let`"),
        ("let x = 1", "already declared"),
        ("x = y", "a covariate is an `input`"),
        ("x = gains[2]", "from 0 to 1"),
        ("x = gains[x]", "must be an int"),
        ("x = gains", "an array of 2"),
        ("x = sum(gains + [1, 2, 3])", "do not go together"),
        ("for i in 0..n { }", "must be a constant"),
        ("x' = 1", "inside `ode"),
        ("ode(1) { x ~ normal(0, 1) }", "cannot assign"),
        ("substep(phi) { }", "length of a step"),
        ("factor 1", "belongs in `observation`"),
        ("x = x ** 2", "with `^`"),
        ("x = (1 + 2", "never closed"),
    ];
    for (transition, help) in cases {
        assert_eq!(refused(&moving(transition), &["line 3", "^", help]).code, Code::InvalidModel);
    }
    refused(&with_blocks("", "x = 1"), &["line 4", "cannot assign the state"]);
    refused(
        &linear(json!({"model": "param phi; state z[2]; obs y; initial { if phi > 0 { z = 0 }; z[0] = 1 }"})),
        &["always set", "`z[1]`"],
    );
    refused(&linear(json!({"model": "state a, b; initial { a = b; b = 1 }"})), &["`b` is read before"]);
    refused(&linear(json!({"model": "output a = b; output b = a"})), &["depends on itself"]);
}

#[test]
fn bad_fields_and_data_are_named() {
    let cases = [
        (json!({"particels": 5}), "did you mean `particles`"),
        (json!({"particles": -1}), "`particles`"),
        (json!({"particles": 0.5}), "whole number"),
        (json!({"chains": 2}), "`filter` has no field `chains`"),
        (json!({"task": "fit", "params": null, "chains": 2}), "`smc2` has no field `chains`"),
        (json!({"method": "smc2"}), "write `bootstrap`"),
        (json!({"backend": "cuda"}), "`backend`"),
        (json!({"quantiles": [5]}), "between 0 and 1"),
        (json!({"keep": ["z"]}), "`keep` has `z`"),
        (json!({"resample_threshold": 2}), "between 0 and 1"),
        (json!({"params": {"phi": "0.8"}}), "must be a single number"),
        (json!({"params": {"psi": 1}}), "did you mean `phi`"),
        (json!({"params": null}), "`phi` has no value"),
        (json!({"task": "likelihood", "batch": {"phi": [1]}}), "both `params` and `batch`"),
        (json!({"task": "likelihood", "params": null, "batch": {"phi": [1, null]}}), "row 2 of `batch`"),
        (json!({"task": "likelihood", "params": null, "batch": {"phi": [1], "rho": [1]}}), "`rho`"),
        (json!({"task": "fit"}), "nothing to fit"),
        (json!({"data": null}), "needs `data`"),
        (json!({"data": {"y": []}}), "no rows"),
        (json!({"data": "Y1\n3\n"}), "no column `y`"),
        (json!({"data": {"y": [1, 2], "time": [2, 1]}}), "row 2: the time goes back"),
        (json!({"columns": {"x": "y"}}), "`columns` has `x`"),
        (json!({"model": LINEAR.replace("obs y", "obs y: int")}), "row 1: `y` is 0.3"),
        (json!({"model": null}), "`model`"),
    ];
    cases.into_iter().for_each(|(fields, cause)| drop(refused(&linear(fields), &[cause])));
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let doubling: String = (1..60).map(|index| format!("output o{index} = o{0} + o{0}\n", index - 1)).collect();
    let jobs = [
        moving(&format!("x = {}1{}", "(".repeat(100_000), ")".repeat(100_000))),
        moving("for i in 0..2000000000 { }"),
        moving("for i in 0..3000 { for j in 0..3000 { x = x * x + j } }"),
        moving("let big[40000, 40000] = x"),
        moving("let big[1500, 1500] = x; x = sum(big @ big)"),
        moving("substep(1e-9) { x = x + dt }"),
        linear(json!({"model": "state z[1000000]"})),
        linear(json!({"model": format!("param phi; obs y; output o0 = phi\n{doubling}")})),
        linear(json!({"model": "#".repeat(5 << 20)})),
        linear(json!({"particles": 1_u64 << 40})),
        linear(json!({"task": "fit", "params": null, "particles": 1 << 24})),
        linear(json!({"task": "simulate", "paths": 1 << 27})),
    ];
    for job in jobs {
        assert_eq!(refused(&job, &["limit"]).code, Code::LimitExceeded);
    }
}

#[test]
fn an_invalid_operation_names_its_line_row_and_values() {
    let cases = [
        (
            moving("if t == 3 { x ~ normal(0, phi - t) }"),
            "line 3, at row 3 (time 3): the sd of `normal` must not be negative, but `phi - t` is -2.2",
        ),
        (
            moving("n ~ binomial(n, 0.3 * t)"),
            "row 4 (time 4): the p of `binomial` must be between 0 and 1, but `0.3 * t` is 1.2",
        ),
        (moving("x = log(x)"), "`log` needs a number that is not negative, but `x` is -"),
        (moving("x = gains[n]; n = n + 1"), "row 2 (time 2): the indices of `gains` go from 0 to 1, but `n` is 2"),
        (moving("n = n * 50000"), "row 2 (time 2): an `int` must stay between"),
        (moving("if (n - 1) / (n - 1) > 2 { x = 0 }"), "this quotient is not a number"),
        (with_blocks("x = exp(exp(exp(exp(t))))", "y ~ normal(0, 1)"), "line 3, at row 1 (time 1): `x` overflowed"),
        (
            with_blocks("", "factor exp(1000 * n) - exp(2000 * n)"),
            "line 4, at row 1 (time 1): the log-density is not a number",
        ),
        (with_blocks("", "y ~ poisson(1)"), "has no density at a fraction"),
    ];
    for (job, cause) in cases {
        let error = refused(&job, &[cause, "phi = 0.8"]);
        assert_eq!(error.code, Code::InvalidOperation);
        assert_eq!(try_on(&GPUS[0], &job), Err(error));
    }
}

#[test]
fn what_dead_particles_do_is_no_failure() {
    let job = with_blocks("if t > 1 { x = sqrt(x) }", "if x < 0 { factor log(0) }; y ~ normal(0, 1)");
    let result =
        run(&with(&job, json!({"resample_threshold": 0, "data": {"y": [null, null, null]}, "particles": 100_000})));
    assert_near(number(&result["log_likelihood"]), 0.5_f64.ln(), 0.02);
    assert!(number(&result["filtered"]["x"]["sd"][2]) < 0.3);
}

#[test]
fn an_impossible_row_and_a_collapse_are_explained() {
    let model = "param top; state x; obs a, b\ninitial { x ~ normal(0, 1) }\nobservation {\na ~ normal(x, 1)\nb ~ uniform(0, top) }";
    let job = json!({"task": "filter", "model": model, "data": {"time": ["2021-03-01", "2021-03-02", "2021-03-03"], "a": [0, 0, 0], "b": [1, 7.5, 1]}, "params": {"top": 2}});
    let result = run(&job);
    assert_eq!(
        (&result["log_likelihood"], numbers(&result["filtered"]["x"]["mean"]).len(), numbers(&result["time"]).len()),
        (&json!("-inf"), 1, 1)
    );
    assert!(
        result["warnings"][0]
            .as_str()
            .unwrap()
            .starts_with("no particle could explain b = 7.5 at row 2 (time 2021-03-02): line 5")
    );

    let batch = run(&with(&job, json!({"task": "likelihood", "params": null, "batch": {"top": [8, 2, -1]}})));
    assert!(
        batch["log_likelihood"][0].is_f64()
            && batch["log_likelihood"][1] == "-inf"
            && batch["log_likelihood"][2] == "-inf"
    );
    let failures: Vec<Value> = batch["failures"]
        .as_array()
        .unwrap()
        .iter()
        .map(|each| json!([each["index"], each["row"], each["code"]]))
        .collect();
    assert_eq!(failures, [json!([1, 2, "impossible_observation"]), json!([2, 1, "invalid_operation"])]);

    for task in ["filter", "likelihood"] {
        let warnings =
            run(&linear(json!({"task": task, "data": {"y": [0.1, 0.2, 30.0, 3.0]}})))["warnings"].to_string();
        assert!(warnings.contains("effective sample size collapsed") && warnings.contains("row 3"), "{warnings}");
    }
    assert_eq!(run(&linear(json!({})))["warnings"], json!([]));
}
