//! The verbs that run a job: one for each task, and `run`.

use super::files::{self, Destination};
use super::flags::{self, given};
use super::{json_flag, plain, plot, print, print_json, summary};
use clap::{Arg, ArgMatches, Command};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use motes::error::{Code, Error, Result};
use motes::inference::Progress;
use motes::job::{Checkpoint, Devices, FIELDS, Job, Limits, Prepared, Task, Watch};
use motes::web::Observed;
use std::time::Duration;

/// Work that ends sooner shows no progress bar.
const QUIET_TIME: Duration = Duration::from_millis(400);
const BAR_STEPS: f64 = 10_000.0;

fn with_common_flags(command: Command) -> Command {
    let memory = Arg::new("max-memory").long("max-memory").value_name("MIB").value_parser(clap::value_parser!(u32));
    command
        .arg(
            Arg::new("output")
                .long("output")
                .short('o')
                .value_name("FILE")
                .help("Write the result to a .csv or .json file too"),
        )
        .arg(plot::flag())
        .arg(memory.help(format!("The most memory for particles [default: {}]", Limits::default().memory_bytes >> 20)))
}

pub fn command(task: Task) -> Command {
    let about = match task {
        Task::Filter => "Estimate the states at every row, and the log-likelihood",
        Task::Likelihood => "Estimate the log-likelihood of one parameter vector, or of a batch",
        Task::Fit => "Infer the parameters that are not set",
        Task::Smooth => "Estimate the states at every row from all the data",
        Task::Forecast => "Predict the states and the observations after the last observed row",
        Task::Simulate => "Draw paths of the states and the observations",
    };
    let fields = FIELDS.iter().filter(|field| field.is_known_to(task, task.methods()));
    let command = Command::new(task.name()).about(about).arg(flags::model_argument()).args(fields.map(flags::flag));
    let names: Vec<&str> = task.methods().iter().map(|method| method.name()).collect();
    let command = match names.first() {
        Some(default) => {
            command.mut_arg("method", |flag| flag.help(format!("{} [default: {default}]", names.join(", "))))
        }
        None => command,
    };
    with_common_flags(command.arg(json_flag()).mut_arg("data", |data| data.required(task != Task::Simulate)))
}

pub fn run_command() -> Command {
    let job =
        Arg::new("job").value_name("JOB").required(true).help("The JSON file of the job, or - for standard input");
    let checkpoints = FIELDS.iter().filter(|field| matches!(field.name, "checkpoint" | "resume")).map(flags::flag);
    with_common_flags(
        Command::new("run")
            .about("Run a job that is written as JSON, and print its result as JSON")
            .arg(job)
            .args(checkpoints),
    )
}

pub fn run_verb(task: Task, matches: &ArgMatches) -> Result<()> {
    execute(flags::job(task, matches)?, matches, matches.get_flag("json"))
}

pub fn run_file(matches: &ArgMatches) -> Result<()> {
    execute(Job::from_json(&files::read_text(given(matches, "job")[0])?)?, matches, true)
}

fn show(bar: &ProgressBar, Progress { fraction, row, ess, moves }: Progress) {
    if bar.elapsed() < QUIET_TIME {
        return;
    }
    if bar.position() == 0 {
        bar.set_draw_target(ProgressDrawTarget::stderr());
    }
    let parts = [
        row.map(|row| format!("row {row}")),
        ess.map(|ess| format!("ESS {ess:.0}")),
        moves.map(|moves| format!("{moves} moves")),
    ];
    bar.set_message(parts.into_iter().flatten().collect::<Vec<_>>().join(", "));
    bar.set_position((fraction * BAR_STEPS).ceil() as u64);
}

fn execute(mut job: Job, matches: &ArgMatches, as_json: bool) -> Result<()> {
    let path = |flag: &str| given(matches, flag).first().copied();
    let destination = |flag: &str| path(flag).map(|path| Destination::new(path, &flags::sources(matches))).transpose();
    let (output, checkpoint) = (destination("output")?, destination("checkpoint")?);
    let plots = plot::destination(matches)?;
    match (&checkpoint, job.checkpoint) {
        (Some(_), _) => job.checkpoint = Some(true),
        (None, Some(true)) => {
            return Err(Error::job("`checkpoint` is for the server; here, use the flag `--checkpoint FILE`"));
        }
        (None, _) => {}
    }
    let resumed = path("resume").map(|path| Checkpoint::from_bytes(&files::read(path)?, path)).transpose()?;
    job.resume = path("resume").cloned().or(job.resume);
    let mut limits = Limits::default();
    limits.memory_bytes =
        matches.get_one::<u32>("max-memory").map_or(limits.memory_bytes, |&mebibytes| (mebibytes as usize) << 20);
    let prepared = Prepared::new(job, resumed, &limits)?;

    let style =
        ProgressStyle::with_template("{bar:30} {percent:>3}%  {eta} left  {msg}").expect("the template is valid");
    let bar = ProgressBar::with_draw_target(Some(BAR_STEPS as u64), ProgressDrawTarget::hidden()).with_style(style);
    let finished =
        prepared.run(&Devices::default(), &Watch { report: &|progress| show(&bar, progress), ..Watch::default() });
    bar.finish_and_clear();
    let finished = finished?;

    let outcome = &finished.outcome;
    if let Some((destination, path)) = output.zip(path("output")) {
        let json = || serde_json::to_string(outcome).map_err(|error| Error::new(Code::Internal, error.to_string()));
        destination.write(if files::is_json(path) { json()? } else { outcome.to_csv() }.as_bytes())?;
    }
    if let Some(destination) = plots {
        let title = format!("{}: {}", prepared.job.task.name(), plot::title(matches, &["model", "data", "job"]));
        plot::write(&destination, &title, outcome, &Observed::of_job(&prepared.job)?)?;
    }
    // It may replace the checkpoint that the job resumed, so it goes last: a job that failed can be run again.
    checkpoint
        .zip(finished.checkpoint)
        .map_or(Ok(()), |(destination, checkpoint)| destination.write(&checkpoint.to_bytes()))?;
    if as_json {
        return print_json(outcome);
    }
    outcome.warnings.iter().for_each(|warning| eprintln!("warning: {}", plain(warning)));
    print(summary::of(outcome))
}
