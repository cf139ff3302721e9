//! Plots as one HTML file: the flag `--plot`, and the verb that draws a saved result.

use super::files::{self, Destination};
use super::flags::{self, given};
use clap::{Arg, ArgMatches, Command};
use motes::data::Wanted;
use motes::error::{Error, Result};
use motes::job::Job;
use motes::web::{Observed, report};
use serde::Serialize;
use serde_json::Value;
use std::path::Path;

pub fn flag() -> Arg {
    Arg::new("plot").long("plot").value_name("FILE.html").help("Write the plots too, as one self-contained file")
}

pub fn command() -> Command {
    let file = |name: &'static str, value: &'static str| Arg::new(name).long(name).value_name(value);
    Command::new("plot")
        .about("Draw a saved result as one self-contained HTML file")
        .arg(Arg::new("result").value_name("RESULT").required(true).help("The JSON result, or - for standard input"))
        .arg(file("data", "FILE").help("A data file whose columns of numbers to draw too"))
        .arg(file("job", "JOB.json").conflicts_with("data").help("The job, whose observations to draw too"))
        .arg(file("title", "TEXT").help("The heading [default: the name of the result's file]"))
        .arg(file("output", "FILE.html").short('o').required(true).help("The file to write"))
}

/// The file that `--plot` names, if it is given.
pub fn destination(matches: &ArgMatches) -> Result<Option<Destination>> {
    let Some(&path) = given(matches, "plot").first() else { return Ok(None) };
    let mut others = ["output", "checkpoint", "resume"].into_iter();
    if let Some(other) = others.find(|other| given(matches, other).contains(&path)) {
        super::wrong_call(format_args!("`--plot` and `--{other}` both name `{path}`"));
    }
    Destination::new(path, &flags::sources(matches)).map(Some)
}

pub fn write(destination: &Destination, title: &str, result: &impl Serialize, observed: &Observed) -> Result<()> {
    destination.write(report(title, result, observed)?.as_bytes())
}

/// The names of the files that a call reads. Their folders are left out, since the plots get passed on.
pub fn title(matches: &ArgMatches, arguments: &[&str]) -> String {
    let paths = arguments.iter().flat_map(|name| given(matches, name));
    let names = paths.filter_map(|path| Path::new(path).file_name()?.to_str());
    names.map(|name| if name == "-" { "standard input" } else { name }).collect::<Vec<_>>().join(", ")
}

/// A result as it is printed, or inside a reply of the server.
fn read_result(path: &str) -> Result<Value> {
    let mut saved = files::read_json(path)?;
    if let Some(message) = saved["error"]["message"].as_str() {
        return Err(Error::job(format!("`{path}` holds an error, and no result: {message}")));
    }
    let result = if saved["result"].is_object() { saved["result"].take() } else { saved };
    match result["warnings"].is_array() || result["run"].is_object() || result["sweeps"].is_array() {
        true => Ok(result),
        false => Err(Error::job(format!("`{path}` is not the result of a job, or of `motes bench --json`"))),
    }
}

pub fn run(matches: &ArgMatches) -> Result<()> {
    let path = |name| given(matches, name).first().copied();
    let sources: Vec<_> = ["result", "data", "job"].into_iter().filter_map(path).collect();
    let destination = Destination::new(given(matches, "output")[0], &sources)?;
    let result = read_result(sources[0])?;
    let observed = match (path("job"), path("data")) {
        (Some(job), _) => Observed::of_job(&Job::from_json(&files::read_text(job)?)?)?,
        (_, Some(data)) => Observed::of_table(&files::read_table(data, &[Wanted::named("time")])?)?,
        _ => Observed::default(),
    };
    write(&destination, &path("title").cloned().unwrap_or_else(|| title(matches, &["result"])), &result, &observed)
}
