//! `motes bench JOB --profile`: the time of each kernel and of the host, for one job on the GPU.

use super::{print, print_json, summary};
use motes::error::Result;
use motes::gpu::{Gpu, Profile};
use motes::job::{Count, Devices, Job, Limits, Prepared, Watch};
use serde::Serialize;
use std::time::Instant;

#[derive(Serialize)]
struct Report {
    device: String,
    /// Finding the adapter, opening it and probing it.
    open_seconds: f64,
    /// The first run, with the compilation of its kernels.
    cold_seconds: f64,
    /// The second run. The counts and the host's times in `profile` are those of this run.
    warm_seconds: f64,
    #[serde(flatten)]
    profile: Profile,
}

fn measure(job: Job) -> Result<Report> {
    // All three runs must do the same work.
    let job = Job { seed: job.seed.or(Some(Count(1))), ..job };
    let prepared = Prepared::new(job, None, &Limits::default())?;
    let start = Instant::now();
    let (cold, _) = Devices::default().gpu(prepared.staged.plan.precision)?;
    let open_seconds = start.elapsed().as_secs_f64();
    let warm = cold.handle();
    let timestamped = cold.with_timestamps()?;

    let time_run = |gpu: &Gpu| -> Result<f64> {
        let start = Instant::now();
        prepared.run_on(gpu, &Watch::default())?;
        Ok(start.elapsed().as_secs_f64())
    };
    let cold_seconds = time_run(&cold)?;
    let warm_seconds = time_run(&warm)?;
    time_run(&timestamped)?;
    let mut profile = warm.profile().clone();
    profile.compile_seconds = cold.compile_seconds();
    profile.kernels = timestamped.profile().kernels.clone();
    Ok(Report { device: cold.description.name.clone(), open_seconds, cold_seconds, warm_seconds, profile })
}

fn format_row(name: &str, count: Option<u64>, seconds: f64) -> Vec<String> {
    let mean_microseconds = count.map(|count| format!("{:.1}", 1e6 * seconds / count as f64));
    vec![
        name.to_owned(),
        format!("{:.2}", 1e3 * seconds),
        count.map(|count| count.to_string()).unwrap_or_default(),
        mean_microseconds.unwrap_or_default(),
    ]
}

fn format_report(report: &Report) -> String {
    let profile = &report.profile;
    let blocked_seconds = profile.allocation_seconds + profile.submission_seconds + profile.wait_seconds;
    let mut rows = vec![
        ["", "ms", "count", "µs each"].map(String::from).to_vec(),
        format_row("opening the GPU", None, report.open_seconds),
        format_row("cold run", None, report.cold_seconds),
        format_row("  compiling", None, profile.compile_seconds),
        format_row("warm run", None, report.warm_seconds),
        format_row("  allocating", None, profile.allocation_seconds),
        format_row("  submitting", Some(profile.submission_count), profile.submission_seconds),
        format_row("  waiting", Some(profile.read_back_count), profile.wait_seconds),
        format_row("  other host work", None, report.warm_seconds - blocked_seconds),
    ];
    for (name, time) in &profile.kernels {
        rows.push(format_row(&format!("kernel {name}"), Some(time.dispatch_count), time.seconds));
    }
    format!("{}\n{}", report.device, summary::table(&rows))
}

pub fn run(job: Job, as_json: bool) -> Result<()> {
    let report = measure(job)?;
    if as_json { print_json(&report) } else { print(format_report(&report)) }
}
