//! Every field of a job as a flag.

use super::{files, wrong_call};
use clap::{Arg, ArgAction, ArgMatches};
use motes::compile::Model;
use motes::error::Result;
use motes::job::{FIELDS, Field, Job, Task, data_columns, parameter_columns};
use serde_json::{Map, Value};

/// How a field is written on the command line.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Switch,
    Value,
    List,
    /// `NAME=VALUE` any number of times, or a JSON file.
    Pairs,
    Table,
    Checkpoint,
}

fn form(field: &str) -> Form {
    match field {
        "predicted" | "common_random_numbers" => Form::Switch,
        "quantiles" | "keep" => Form::List,
        "params" | "columns" | "constants" | "start" | "random_walk" => Form::Pairs,
        "data" | "inputs" | "batch" | "parameter_draws" => Form::Table,
        "checkpoint" | "resume" => Form::Checkpoint,
        _ => Form::Value,
    }
}

pub fn flag(field: &Field) -> Arg {
    let flag = Arg::new(field.name).long(field.name.replace('_', "-")).help(field.help);
    match (field.name, form(field.name)) {
        ("data", _) => Arg::new("data")
            .value_name("DATA")
            .help(format!("{}: text, JSON, a workbook or Parquet; - is standard input", field.help)),
        ("params", _) => flag.long("set").alias("params").action(ArgAction::Append).value_name("NAME=VALUE"),
        ("columns", _) => flag.long("column").alias("columns").action(ArgAction::Append).value_name("NAME=HEADER"),
        (_, Form::Pairs) => flag.action(ArgAction::Append).value_name("NAME=VALUE|FILE.json"),
        (_, Form::Switch) => flag.action(ArgAction::SetTrue),
        (_, Form::List) => flag.action(ArgAction::Append).value_name("A,B"),
        (_, Form::Table | Form::Checkpoint) => flag.value_name("FILE"),
        (_, Form::Value) => flag.value_name("VALUE").allow_negative_numbers(true),
    }
}

pub fn model_argument() -> Arg {
    Arg::new("model").value_name("MODEL").required(true).help("The file with the model's text")
}

/// A number, a list or other JSON; or else the text itself.
fn value(text: &str) -> Value {
    let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
    serde_json::from_str(text).ok().or(number.map(Value::from)).unwrap_or_else(|| text.into())
}

/// Splits at commas, but not at those in an index like `A[0,1]`.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_separator = move |character| {
        depth += i32::from(character == '[') - i32::from(character == ']');
        character == ',' && depth == 0
    };
    text.split(is_separator).map(str::trim).filter(|item| !item.is_empty())
}

fn pairs(field: &str, given: &[&String]) -> Result<Map<String, Value>> {
    let mut pairs = Map::new();
    for text in given {
        match text.split_once('=') {
            Some((name, header)) if field == "columns" => drop(pairs.insert(name.trim().into(), header.into())),
            Some((name, text)) => drop(pairs.insert(name.trim().into(), value(text))),
            None if files::is_json(text) => match files::read_json(text)? {
                Value::Object(more) => pairs.extend(more),
                _ => wrong_call(format_args!("`{text}` must hold a JSON object of names and values")),
            },
            None => wrong_call(format_args!("`{text}` must be NAME=VALUE, or a .json file")),
        }
    }
    Ok(pairs)
}

pub fn given<'a>(matches: &'a ArgMatches, name: &str) -> Vec<&'a String> {
    matches.try_get_many(name).ok().flatten().into_iter().flatten().collect()
}

/// The files that a job is read from.
pub fn sources(matches: &ArgMatches) -> Vec<&String> {
    let fields = FIELDS.iter().map(|field| field.name).filter(|name| matches!(form(name), Form::Table | Form::Pairs));
    fields.chain(["model", "job"]).flat_map(|name| given(matches, name)).collect()
}

/// The job that the flags describe, but for `checkpoint` and `resume`.
pub fn job(task: Task, matches: &ArgMatches) -> Result<Job> {
    let mut fields = Map::from_iter([
        ("task".into(), task.name().into()),
        ("model".into(), files::read_text(given(matches, "model")[0])?.into()),
    ]);
    for &Field { name, .. } in FIELDS {
        let texts = given(matches, name);
        let listed = || texts.iter().flat_map(|text| items(text));
        let field = match (form(name), texts.first()) {
            (Form::Switch, _) if matches.try_get_one(name).is_ok_and(|flag| flag == Some(&true)) => true.into(),
            (Form::Value, Some(text)) => value(text),
            (Form::List, Some(_)) if name == "keep" => listed().collect(),
            (Form::List, Some(_)) => listed().map(value).collect(),
            (Form::Pairs, Some(_)) => pairs(name, &texts)?.into(),
            _ => continue,
        };
        fields.insert(name.into(), field);
    }
    let mut job = Job::from_value(fields.into()).unwrap_or_else(|error| wrong_call(error));
    // The model says which sheet of a workbook is meant.
    let model = Model::new(&job.model, job.constants.as_ref().unwrap_or(&Map::new()))?;
    let (data, parameters) = (data_columns(&model, job.columns.as_ref())?, parameter_columns(&model));
    let table =
        |name: &str, wanted| given(matches, name).first().map(|path| files::read_table(path, wanted)).transpose();
    (job.data, job.inputs) = (table("data", &data)?, table("inputs", &data)?);
    (job.batch, job.parameter_draws) = (table("batch", &parameters)?, table("parameter_draws", &parameters)?);
    Ok(job)
}
