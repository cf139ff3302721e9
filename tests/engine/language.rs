//! What statements and expressions mean.

use crate::common::*;
use serde_json::json;

/// The value of `expression`, with its operands once as constants and once as states in each precision.
#[track_caller]
fn assert_gives(expression: &str, expected: f64) {
    let operands = [("a", "", "0.75"), ("b", "", "-2.5"), ("k", ": int", "7"), ("big", ": int", "2147483647")];
    let tables = "const H[2, 3]; const v = [1, 2, 4]; const M = [[1, 2], [3, 4]]";
    let constants = operands.map(|(name, _, value)| format!("const {name} = {value}")).join("\n");
    let states = operands.map(|(name, ty, _)| format!("state {name}{ty}")).join("\n");
    let states =
        format!("{states}\ninitial {{ {} }}", operands.map(|(name, _, value)| format!("{name} = {value}")).join("; "));
    for (declarations, precision, tolerance) in
        [(&constants, "f64", 1e-13), (&states, "f64", 1e-13), (&states, "f32", 2e-6)]
    {
        let model = format!("{tables}\n{declarations}\noutput value = {expression}");
        let job = json!({"task": "simulate", "model": model, "steps": 1, "constants": {"H": [[0, 10, 20], [1.5, 11.5, 41.5]]}, "precision": precision});
        let found = number(&run(&job)["simulated"]["value"][0][0]);
        assert!(
            (found - expected).abs() <= tolerance * expected.abs(),
            "{expression} in {precision} gives {found}, not {expected}"
        );
    }
}

#[test]
fn expressions_mean_what_the_manual_says() {
    let (a, b) = (0.75_f64, -2.5_f64);
    let cases = [
        ("-a^2 + 2^-1 + 2^3^2", -0.5625 + 0.5 + 512.0),
        ("k / 2 - 10 - 3", -9.5),
        ("b^k + b^-2 + a^b", b.powi(7) + 0.16 + a.powf(b)),
        ("floor(b) + 10 * round(b) + 100 * round(a) + 1000 * floor(2^k / 128)", 1067.0),
        ("mod(b, 2) + mod(-k, 3) + 10 * mod(k, -3)", -16.5),
        ("mod(big, 1000) + (mod(big - 1, big) - big)", 646.0),
        ("big * k / big + (big + big > big)", 8.0),
        ("abs(-k) + min(k, 3) + max(a, b) + clamp(b, -1, 1) + max(v)", 13.75),
        ("(a > 0 && !(b > 0)) + 2 * (b > 0 && log(b) > 0) + 4 * (k != 7 || k <= 7)", 5.0),
        ("tan(a) + tanh(b) + hypot(a, b) + atan2(b, -a)", a.tan() + b.tanh() + a.hypot(b) + b.atan2(-a)),
        (
            "logistic(b) + logit(a) + softplus(400 * a) + logaddexp(a, b)",
            1.0 / (1.0 + 2.5_f64.exp()) + 3_f64.ln() + 300.0 + (a.exp() + b.exp()).ln(),
        ),
        ("1 - exp(-1e-9 * a * t)", -(-0.75e-9_f64).exp_m1()),
        ("normal_cdf(b) + lgamma(k) / 1000", 0.006_209_665_325_776_132 + 720_f64.ln() / 1000.0),
        ("sum(M @ [a, b]) + dot(v, v * a) + (transpose(M) @ M)[0, 1] + sum(diag(diag(M)))", -12.0 + 15.75 + 14.0 + 5.0),
        ("v[k - 5] + M[k - 6][0] + [a, b][k - 6] + sum(H[k - 6])", 59.0),
        ("interp(H, a, 1.5) + interp(v, b) + interp(v, k) + interp([a, b], 0.5)", 23.625 + 5.0 - 0.875),
    ];
    cases.into_iter().for_each(|(expression, expected)| assert_gives(expression, expected));
}

fn last(model: &str, name: &str) -> f64 {
    let job = json!({"task": "simulate", "model": model, "data": {"time": [0.5, 2]}, "t0": 0, "time_step": "row"});
    number(&run(&job)["simulated"][name][0][1])
}

#[test]
fn a_let_is_real_if_any_of_its_values_is() {
    let model = "state x; initial { x = 0 }; transition { let total = 0; substep(1) { substep(0.25) { total = total + dt } }; x = total }";
    assert_eq!(last(model, "x"), 1.5);
}

#[test]
fn branches_and_loops_see_earlier_statements() {
    let model = "state a, b: int; state z[3]
        initial { a = 1; b = 2; for i in 0..3 { z[i] = i } }
        transition {
          substep(0.5) { let old = a; a = b; b = old + b }
          for i in 0..3 { if a > 100 { z[i] = log(-a) } else if i > 0 && z[i - 1] >= 0 && a > 2 { z[i] = z[i - 1] + a } }
        }";
    assert_eq!([last(model, "a"), last(model, "b"), last(model, "z[2]")], [8.0, 13.0, 16.0]);
}

#[test]
fn ode_is_of_fourth_order() {
    let error = |step: f64| {
        let model = format!(
            "state x, v; initial {{ x = 0; v = 1 }}; transition {{ ode({step}) {{ x' = v; v' = -x + 2 * exp(t) }} }}"
        );
        (last(&model, "x") - (2_f64.exp() - 2_f64.cos())).abs()
    };
    assert!(error(0.05) < 1e-6);
    assert_near(error(0.1) / error(0.05), 16.0, 1.5);
}

#[test]
fn a_pulse_stays_put_when_the_step_changes() {
    for step in [0.1, 0.05, 0.025, 0.01] {
        let model = format!(
            "state dose; initial {{ dose = 0 }}; transition {{ substep({step}) {{ if t >= 0.3 && t < 1.1 {{ dose = dose + t * 0 + dt }} }} }}"
        );
        assert_near(last(&model, "dose"), 0.8, 1e-12);
    }
}

#[test]
fn a_factor_is_skipped_where_what_it_reads_is_missing() {
    let model = "state x; obs y, z; initial { x = 1 }
        observation { let gap = y - x; if z > 0 { factor gap } else { factor -100 }; factor -log(z + 2 * x); factor 1000 * x }";
    let result =
        run(&json!({"task": "filter", "model": model, "data": {"y": [3, null, 3, null], "z": [1, 1, null, -1]}}));
    let expected = [1002.0 - 3_f64.ln(), 1000.0 - 3_f64.ln(), 1000.0, 900.0];
    numbers(&result["log_likelihood_increments"])
        .into_iter()
        .zip(expected)
        .for_each(|(found, expected)| assert_near(found, expected, 1e-9));
}
