//! Seeded properties: generated models agree on every back end, and no text makes the compiler panic.

use crate::common::*;
use crate::identical::shaped;
use motes::bank::reference::Reference;
use motes::compile::{Model, Purpose};
use motes::cpu::Cpu;
use motes::gpu::Shape;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};

/// Fills templates in which `R` is a real, `K` an int, `C` a condition, `S` a statement, `X` and `N` a state to
/// assign, and `D` a distribution. The first few of each kind end the recursion.
struct Writer(Xoshiro256PlusPlus);

const REALS: (usize, &[&str]) = (
    12,
    &[
        "a",
        "b",
        "v[0]",
        "v[1]",
        "p",
        "u",
        "t",
        "dt",
        "0.3",
        "(-1.7)",
        "m",
        "(p * u)",
        "(R + R)",
        "(R - R)",
        "(R * R)",
        "(R * R + R)",
        "(R / (1 + R^2))",
        "sqrt(abs(R))",
        "exp(-abs(R))",
        "log(0.1 + abs(R))",
        "sin(R)",
        "tanh(R)",
        "atan2(R, R)",
        "max(R, R)",
        "softplus(R)",
        "(0.5 + abs(R))^p",
        "mod(R, 1.5)",
        "interp(table, R)",
        "v[mod(K, 2)]",
        "table[mod(K, 4)]",
        "normal_cdf(R)",
        "lgamma(1 + abs(R))",
        "dot(v, [R, R])",
        "(K / 3)",
    ],
);
const INTS: (usize, &[&str]) = (
    4,
    &["m", "n", "3", "(-2)", "(K + K)", "(K - K)", "(K * K)", "round(clamp(R, -9, 9))", "min(K, K)", "abs(K)", "(C)"],
);
const CONDITIONS: (usize, &[&str]) = (3, &["a > b", "m == n", "u < p", "R < R", "K >= K", "(C && C)", "(C || !(C))"]);
const LAWS: &[&str] = &[
    "normal(R, 0.5)",
    "normal(R, 0.1 + abs(R))",
    "gamma(0.3 + abs(R), 2)",
    "beta(0.5 + abs(R), 2)",
    "uniform(-1, 1 + abs(R))",
    "laplace(R, 1)",
    "truncnormal(tanh(R), 1, 0, 2)",
    "student_t(4, R, 1)",
    "poisson(min(abs(R) * 40, 500))",
    "binomial(abs(m) * 30, logistic(R))",
];
const STATEMENTS: (usize, &[&str]) = (
    7,
    &[
        "X = clamp(R, -9, 9)",
        "X ~ normal(tanh(R), 1)",
        "N = mod(K, 11)",
        "v = [v[1], v[0]]",
        "if p > 0 { let old = a; a = b; b = old }",
        "if p > 0 { let w ~ D; X = clamp(w, -9, 9) }",
        "N ~ categorical([0.2, 0.5, 0.3])",
        "if C { S; S }",
        "if C { S } else if C { S } else { S }",
        "for i in 0..2 { S; v[i] = tanh(v[i] + R) }",
        "substep(0.4) { S; S }",
        "ode(0.6) { a' = tanh(R); v' = -v }",
        "if p > 0 { let sum = 0; substep(0.5) { S; sum = sum + tanh(R) }; X = sum }",
    ],
);

impl Writer {
    fn fill(&mut self, template: &str, depth: usize) -> String {
        let mut piece = |mark: char| {
            let (simple, all): (usize, &[&str]) = match mark {
                'R' => REALS,
                'K' => INTS,
                'C' => CONDITIONS,
                'S' => STATEMENTS,
                'D' => (LAWS.len(), LAWS),
                'X' => (4, &["a", "b", "v[0]", "v[1]"]),
                'N' => (2, &["m", "n"]),
                _ => return mark.to_string(),
            };
            let chosen = *all[..if depth == 0 { simple } else { all.len() }].choose(&mut self.0).unwrap();
            self.fill(chosen, depth.saturating_sub(1))
        };
        template.chars().map(&mut piece).collect()
    }

    fn job(&mut self) -> Value {
        let template = "const table = [0.5, -1, 2, 0.25]; param p; input u; state a, b, v[2]; state m, n: int; obs y, z
            initial { a ~ normal(0, 1); b = p; v ~ uniform(-1, 1); m ~ poisson(3); n = 2 }
            transition { S; S; S; S }
            observation { y ~ normal(tanh(R), 0.5 + logistic(R)); if C { z ~ student_t(3, tanh(R), 1) } else { factor -abs(z - tanh(R)) } }
            output o = R";
        let (model, particles) = (self.fill(template, 3), self.0.random_range(1..400));
        let data = json!({"time": [1, 1.5, 1.5, 3], "u": [0.2, 1.4, -0.6, 0.9], "y": [0.3, null, -0.8, 1.1], "z": [1.0, 0.1, null, -2.0]});
        let (precision, threshold) = (["f32", "f32", "f64"].choose(&mut self.0), [0.0, 0.7, 1.0].choose(&mut self.0));
        json!({"task": "filter", "model": model, "data": data, "params": {"p": 0.7}, "time_step": "row", "particles": particles, "precision": precision, "resample_threshold": threshold})
    }
}

#[test]
fn generated_models_agree_on_the_reference_the_cpu_and_the_gpu() {
    let mut writer = Writer(Xoshiro256PlusPlus::seed_from_u64(1));
    for index in 0..300 {
        let job = writer.job();
        let expected = try_on(&Reference, &job);
        assert!(expected.is_ok(), "{expected:?} for {job}");
        for cpu in Cpu::levels() {
            assert!(try_on(&cpu, &job) == expected, "{} differs on {job}", cpu.name());
        }
        // Compiling for a software adapter takes most of a second.
        for gpu in GPUS.iter().filter(|gpu| index < 3 && (gpu.description.has_f64 || job["precision"] == "f32")) {
            let gpu = shaped(gpu, [Shape::Small, Shape::Large, Shape::Interpreted][index % 3]);
            assert!(try_on(&gpu, &job) == expected, "{} differs on {job}", gpu.description.name);
        }
    }
}

#[test]
fn no_text_makes_the_compiler_panic() {
    let mut writer = Writer(Xoshiro256PlusPlus::seed_from_u64(2));
    let strays = [
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        ";",
        "\n",
        "~",
        "=",
        "'",
        "@",
        "^",
        "-",
        "..",
        ",",
        ":",
        "é",
        "\u{0}",
        "1e999",
        "2147483647",
        "0",
        "v",
        "y",
        "[[1, 2], [3, 4]]",
        "let",
        "mixture",
        "mvnormal",
        "inf",
        "o",
    ];
    let mut accepted = 0;
    for _ in 0..6000 {
        let text = writer.job()["model"].as_str().unwrap().to_owned();
        let mut words: Vec<&str> = text.split_inclusive([' ', '(', '[']).collect();
        for _ in 0..writer.0.random_range(1..3) {
            let [at, other] = [(); 2].map(|()| writer.0.random_range(0..words.len()));
            words[at] = *["", words[other], strays.choose(&mut writer.0).unwrap()].choose(&mut writer.0).unwrap();
        }
        let compiled = Model::new(&words.concat(), &Default::default())
            .and_then(|model| model.compile(Purpose::Predict, &vec![false; model.inputs.len()]));
        match compiled {
            Ok(_) => accepted += 1,
            Err(error) => assert!(error.message.contains("line "), "{error}"),
        }
    }
    assert!(accepted > 50, "the texts hardly reach the compiler");
}
