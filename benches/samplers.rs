//! Nanoseconds a draw for each sampler, on one thread. A lost `#[inline(always)]` shows here as a factor of five or
//! more.

use motes::cpu::Cpu;
use motes::job::{Job, Limits, Prepared, Watch};
use serde_json::json;

const LAWS: &[&str] = &[
    "uniform(0, a)",
    "normal(0, a)",
    "gamma(3 * a, 1)",
    "gamma(0.3 * a, 1)",
    "beta(2 * a, 5)",
    "truncnormal(0, a, 5, 9)",
    "poisson(3 * a)",
    "poisson(3000 * a)",
    "binomial(100, 0.1 * a)",
    "binomial(100000, 0.1 * a)",
];
const PARTICLES: usize = 4096;
const SUBSTEPS: usize = 2000;

fn nanoseconds(law: &str, precision: &str, cpu: &Cpu) -> motes::error::Result<f64> {
    let model =
        format!("state a, x; initial {{ a = 1; x = 0 }}; transition {{ substep(1 / {SUBSTEPS}) {{ x ~ {law} }} }}");
    let job = json!({"task": "likelihood", "model": model, "data": {"time": [1]}, "particles": PARTICLES, "precision": precision});
    let prepared = Prepared::new(Job::from_value(job)?, None, &Limits::default())?;
    let start = std::time::Instant::now();
    prepared.run_on(cpu, &Watch::default())?;
    Ok(start.elapsed().as_secs_f64() * 1e9 / (PARTICLES * SUBSTEPS) as f64)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global()?;
    let settings: Vec<(Cpu, &str)> = Cpu::levels().into_iter().flat_map(|cpu| [(cpu, "f32"), (cpu, "f64")]).collect();
    let headers: Vec<String> =
        settings.iter().map(|(cpu, precision)| format!("{} {precision}", cpu.instruction_set())).collect();
    println!("| Law | {} |\n| --- |{}", headers.join(" | "), " ---: |".repeat(settings.len()));
    for law in LAWS {
        let cells =
            settings.iter().map(|(cpu, precision)| nanoseconds(law, precision, cpu).map(|time| format!("{time:.1}")));
        println!("| `{law}` | {} |", cells.collect::<Result<Vec<_>, _>>()?.join(" | "));
    }
    Ok(())
}
