//! The command line: a thin shell over `job`. A failed job exits with 1, and a wrong call with 2.

mod bench;
mod completions;
mod example;
mod files;
mod flags;
mod inspect;
mod plot;
mod profile;
mod serve;
mod summary;
mod task;

use clap::{Arg, ArgAction, ArgMatches, Command};
use motes::error::{Code, Error, Result};
use motes::job::Task;
use std::io::Write;
use std::process::ExitCode;

fn command() -> Command {
    let threads =
        Arg::new("threads").long("threads").value_name("N").env("MOTES_THREADS").global(true).display_order(900);
    Command::new("motes")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .arg(threads.value_parser(clap::value_parser!(u16).range(1..)).help("The CPU threads to use [default: all]"))
        .subcommands(Task::ALL.iter().copied().map(task::command))
        .subcommand(task::run_command())
        .subcommand(plot::command())
        .subcommand(example::command())
        .subcommands(serve::commands())
        .subcommands(inspect::commands())
        .subcommand(bench::command())
        .subcommand(completions::command())
}

fn json_flag() -> Arg {
    Arg::new("json").long("json").action(ArgAction::SetTrue).help("Print the result, or the error, as JSON")
}

/// Writes to standard output. A reader that has had enough, like `head`, is no error.
fn print(text: impl std::fmt::Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::new(Code::Io, format!("the result cannot be written: {error}")))
        }
        _ => Ok(()),
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string(value).map_err(|error| Error::new(Code::Internal, error.to_string()))?)
}

/// Text that may hold a user's, with nothing in it that a terminal would act on.
fn plain(text: &str) -> String {
    text.replace(|character: char| character.is_control() && character != '\n', " ")
}

/// Ends the program as clap does for a wrong call.
fn wrong_call(message: impl std::fmt::Display) -> ! {
    clap::Error::raw(clap::error::ErrorKind::InvalidValue, plain(&format!("{message}\n"))).exit()
}

fn dispatch(verb: &str, matches: &ArgMatches) -> Result<()> {
    if let Some(&threads) = matches.get_one::<u16>("threads") {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build_global();
        pool.map_err(|error| Error::device(format!("{threads} threads cannot be started: {error}")))?;
    }
    match verb {
        "run" => task::run_file(matches),
        "plot" => plot::run(matches),
        "example" => example::run(matches),
        "completions" => completions::run(matches),
        "serve" => serve::serve(matches),
        "worker" => serve::work(matches),
        "check" => inspect::check(matches),
        "wgsl" => inspect::wgsl(matches),
        "devices" => inspect::devices(matches),
        "verify" => inspect::verify(),
        "bench" => bench::run(matches),
        verb => task::run_verb(Task::try_from(verb.to_owned()).map_err(Error::job)?, matches),
    }
}

pub fn main() -> ExitCode {
    let matches = command().get_matches();
    let (verb, matches) = matches.subcommand().expect("clap asks for a verb");
    let Err(error) = dispatch(verb, matches) else { return ExitCode::SUCCESS };
    let wants_json = verb == "run" || matches.try_get_one::<bool>("json").is_ok_and(|flag| flag == Some(&true));
    if !wants_json || print_json(&serde_json::json!({ "error": error })).is_err() {
        eprintln!("error: {}", plain(&error.message));
    }
    ExitCode::FAILURE
}
