//! `motes bench`: the GPU against the CPU, over a sweep of particles and filters.

use super::{files, flags, json_flag, plot, print, print_json, profile, summary};
use clap::{Arg, ArgAction, ArgMatches, Command};
use motes::data::Source;
use motes::error::{Error, Result};
use motes::job::{BackendChoice, Count, Devices, Job, Limits, Outcome, Prepared, Task, Watch};
use serde::Serialize;
use serde_json::json;

#[derive(Serialize)]
struct Sweep {
    workload: String,
    cells: Vec<Cell>,
    /// The fewest particles in all from which the GPU is always the faster.
    crossover: Option<u64>,
}

#[derive(Serialize)]
struct Cell {
    particles: u64,
    filters: u64,
    /// Particle-steps a second. None where it would have taken too long.
    cpu: Option<f64>,
    gpu: Option<f64>,
    ratio: Option<f64>,
    equal: Option<bool>,
}

pub fn command() -> Command {
    let sizes = |name: &'static str, default: &'static str, help: &'static str| {
        Arg::new(name)
            .long(name)
            .value_name("A,B")
            .value_delimiter(',')
            .value_parser(clap::value_parser!(u64).range(1..))
            .default_value(default)
            .help(help)
    };
    let seconds =
        Arg::new("seconds").long("seconds").value_name("S").value_parser(clap::value_parser!(f64)).default_value("2");
    Command::new("bench")
        .about("Time the likelihood on the GPU and on the CPU")
        .arg(
            Arg::new("job")
                .value_name("JOB")
                .help("A JSON job whose model, data and params to time [default: built-in workloads]"),
        )
        .arg(sizes("particles", "256,1024,16384,262144,4194304", "The particles of each filter"))
        .arg(sizes("filters", "1,64,4096", "The filters that run side by side"))
        .arg(seconds.help("Leave out a run that would take longer than about this"))
        .arg(
            Arg::new("profile")
                .long("profile")
                .action(ArgAction::SetTrue)
                .requires("job")
                .conflicts_with_all(["particles", "filters", "seconds", "plot"])
                .help("Run JOB as it is on the GPU, and give the time of each kernel and of the host"),
        )
        .arg(json_flag())
        .arg(plot::flag())
}

fn built_in() -> Result<Vec<(String, Job)>> {
    let returns: Vec<&str> = include_str!("../../examples/volatility/returns.csv").lines().take(101).collect();
    let volatility = (
        include_str!("../../examples/volatility/model.ssm"),
        returns.join("\n"),
        json!({"mu": -1.02, "rho": 0.9702, "sigma": 0.178}),
    );
    let cases = include_str!("../../examples/outbreak/cases.csv").to_owned();
    let outbreak =
        (include_str!("../../examples/outbreak/model.ssm"), cases, json!({"beta": 2, "gamma": 0.5, "rho": 0.95}));
    let job = |(name, (model, data, params)): (&str, _)| -> Result<_> {
        let job =
            Job::from_value(json!({"task": "likelihood", "model": model, "params": params, "resample_threshold": 1}))?;
        Ok((name.to_owned(), Job { data: Some(Source::Csv(data)), ..job }))
    };
    [("volatility", volatility), ("outbreak", outbreak)].into_iter().map(job).collect()
}

/// The likelihood of a user's job.
fn likelihood_of(job: Job) -> Job {
    let Job { data, inputs, constants, columns, params, batch, resample_threshold, t0, time_step, precision, .. } = job;
    Job {
        data,
        inputs,
        constants,
        columns,
        params,
        batch,
        resample_threshold,
        t0,
        time_step,
        precision,
        ..Job::new(Task::Likelihood, job.model)
    }
}

/// Times one back end, and remembers its best speed, to skip what is too slow.
struct Timer<'a> {
    devices: &'a Devices,
    backend: BackendChoice,
    patience: f64,
    best_rate: Option<f64>,
}

impl Timer<'_> {
    fn time(&mut self, prepared: &mut Prepared) -> Result<Option<(f64, Outcome)>> {
        let steps = prepared.size().0 * prepared.staged.rows() as f64;
        if self.best_rate.is_some_and(|rate| steps / rate > self.patience)
            || (self.backend == BackendChoice::Gpu && self.devices.adapters().is_empty())
        {
            return Ok(None);
        }
        prepared.job.backend = Some(self.backend);
        // The first run warms up, and may compile.
        prepared.run(self.devices, &Watch::default())?;
        let start = std::time::Instant::now();
        let outcome = prepared.run(self.devices, &Watch::default())?.outcome;
        let rate = steps / start.elapsed().as_secs_f64();
        self.best_rate = Some(self.best_rate.map_or(rate, |best| best.max(rate)));
        Ok(Some((rate, outcome)))
    }
}

fn sweep(workload: String, job: &Job, devices: &Devices, matches: &ArgMatches) -> Result<Sweep> {
    let sizes = |name: &str| matches.get_many::<u64>(name).into_iter().flatten().copied();
    let mut grid: Vec<(u64, u64)> =
        sizes("particles").flat_map(|particles| sizes("filters").map(move |filters| (particles, filters))).collect();
    grid.sort_by_key(|&(particles, filters)| particles.saturating_mul(filters));
    let patience = *matches.get_one("seconds").ok_or_else(|| Error::job("`--seconds` has no value"))?;
    let [mut on_cpu, mut on_gpu] =
        [BackendChoice::Cpu, BackendChoice::Gpu].map(|backend| Timer { devices, backend, patience, best_rate: None });
    let mut cells = Vec::new();
    for (particles, replicates) in grid {
        let job = Job {
            particles: Some(Count(particles)),
            replicates: Some(Count(replicates)),
            seed: Some(Count(1)),
            ..job.clone()
        };
        let mut prepared = Prepared::new(job, None, &Limits::default())?;
        let (cpu, gpu) = (on_cpu.time(&mut prepared)?, on_gpu.time(&mut prepared)?);
        let (ratio, equal) = cpu
            .as_ref()
            .zip(gpu.as_ref())
            .map(|(cpu, gpu)| (gpu.0 / cpu.0, cpu.1.log_likelihood == gpu.1.log_likelihood))
            .unzip();
        let filters = prepared.separable_filters().unwrap_or(1) as u64;
        cells.push(Cell {
            particles,
            filters,
            cpu: cpu.map(|(rate, _)| rate),
            gpu: gpu.map(|(rate, _)| rate),
            ratio,
            equal,
        });
    }
    cells.retain(|cell| cell.cpu.or(cell.gpu).is_some());
    let crossover =
        cells.iter().rev().take_while(|cell| cell.gpu > cell.cpu).last().map(|cell| cell.particles * cell.filters);
    Ok(Sweep { workload, cells, crossover })
}

fn text(sweep: &Sweep) -> String {
    let shown = |value: Option<String>| value.unwrap_or_else(|| "-".into());
    let row = |cell: &Cell| {
        let [cpu, gpu] = [cell.cpu, cell.gpu].map(|rate| shown(rate.map(|rate| format!("{rate:.2e}"))));
        let equal = shown(cell.equal.map(|equal| if equal { "yes" } else { "NO" }.into()));
        vec![
            cell.particles.to_string(),
            cell.filters.to_string(),
            cpu,
            gpu,
            shown(cell.ratio.map(|ratio| format!("{ratio:.3}"))),
            equal,
        ]
    };
    let header = ["particles", "filters", "CPU", "GPU", "GPU / CPU", "equal"].map(String::from).to_vec();
    let table = summary::table(&std::iter::once(header).chain(sweep.cells.iter().map(row)).collect::<Vec<_>>());
    let crossover = sweep.crossover.map_or("none in this sweep".into(), |particles| {
        format!("the GPU is the faster from {particles} particles in all")
    });
    format!("\n{}, in particle-steps a second\n{table}\ncrossover: {crossover}", sweep.workload)
}

pub fn run(matches: &ArgMatches) -> Result<()> {
    let (devices, as_json) = (Devices::default(), matches.get_flag("json"));
    let plots = plot::destination(matches)?;
    let workloads = match flags::given(matches, "job").first() {
        Some(&path) => {
            let job = Job::from_json(&files::read_text(path)?)?;
            if matches.get_flag("profile") {
                return profile::run(job, as_json);
            }
            vec![(path.clone(), likelihood_of(job))]
        }
        None => built_in()?,
    };
    let (inventory, mut sweeps) = (devices.inventory(), Vec::new());
    if !as_json {
        let gpu = inventory.adapters.first().map(|gpu| {
            format!("{}{}", gpu.name, if gpu.is_software { ", whose timings say nothing of GPUs" } else { "" })
        });
        print(format_args!("{} against {}", inventory.cpu, gpu.unwrap_or_else(|| "no GPU".into())))?;
    }
    for (name, job) in workloads {
        sweeps.push(sweep(name, &job, &devices, matches)?);
        sweeps.last().filter(|_| !as_json).map_or(Ok(()), |sweep| print(text(sweep)))?;
    }
    let figures = json!({"devices": inventory, "sweeps": sweeps});
    plots.map_or(Ok(()), |file| plot::write(&file, "GPU against CPU", &figures, &Default::default()))?;
    if as_json { print_json(&figures) } else { Ok(()) }
}
