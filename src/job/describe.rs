//! What a model declares, and which columns it finds, without running it.

use super::spec::{Job, Task};
use super::tables::{Match, Tables};
use super::times::Rows;
use crate::compile::{Model, Prior, Purpose, Shape, Variable};
use crate::error::Result;
use crate::ir::Staged;
use crate::math::Precision;
use indexmap::IndexMap;
use serde::Serialize;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[schema(as = ModelDescription)]
pub struct Description {
    /// Each as it would be declared, such as `b[3]: int`.
    pub parameters: Vec<String>,
    pub without_prior: Vec<String>,
    pub states: Vec<String>,
    pub inputs: Vec<String>,
    pub observations: Vec<String>,
    pub outputs: Vec<String>,
    /// The methods that suit the model, and why each other does not.
    pub methods: Vec<&'static str>,
    pub ruled_out: IndexMap<&'static str, String>,
    pub data: Option<DataDescription>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct DataDescription {
    pub rows: usize,
    pub t0: String,
    pub first_time: String,
    pub last_time: String,
    pub columns: Vec<Match>,
    pub ignored: Vec<String>,
}

fn declared(variables: &[Variable]) -> Vec<String> {
    let spelled = |variable: &Variable| {
        let sizes = match variable.shape {
            Shape::Single => String::new(),
            Shape::Vector(length) => format!("[{length}]"),
            Shape::Matrix(rows, columns) => format!("[{rows}, {columns}]"),
        };
        let annotation = if variable.annotation == Default::default() {
            String::new()
        } else {
            format!(": {}", variable.annotation.keyword())
        };
        format!("{}{sizes}{annotation}", variable.name)
    };
    variables.iter().map(spelled).collect()
}

/// Also gives the model as a back end would get it, for a job with this task and precision.
pub fn describe(job: &Job, precision: Precision) -> Result<(Description, Staged)> {
    let model = Model::new(&job.model, job.constants.as_ref().unwrap_or(&Default::default()))?;
    let tables = Tables::read(job, &model)?;
    // With no tables yet, every input may still come on a grid of its own.
    let gridded: Vec<bool> = model.inputs.iter().map(|input| tables.is_gridded(input) || job.data.is_none()).collect();
    let compiled =
        model.compile(if job.task == Task::Likelihood { Purpose::Likelihood } else { Purpose::Filter }, &gridded)?;
    let stand_ins =
        model.parameters.iter().flat_map(|each| each.positions().map(|_| (!each.has_prior()).then_some(1.0)));
    Prior::new(&model, &stand_ins.collect::<Vec<_>>())?;

    let rows = tables.data.as_ref().map(|_| Rows::new(job, &model, &compiled, &tables, None, 0)).transpose()?;
    let data = rows.as_ref().zip(tables.data.as_ref()).map(|(Rows { timeline, .. }, data)| {
        let columns = tables.matches();
        let is_used = |header: &String| columns.iter().any(|each| each.table == "data" && each.header == *header);
        let ignored = data.headers().iter().filter(|header| !header.is_empty() && !is_used(header)).cloned().collect();
        let [t0, first_time, last_time] = [timeline.start, timeline.times[0], timeline.times[timeline.rows() - 1]]
            .map(|time| timeline.format_time(time));
        DataDescription { rows: timeline.rows(), t0, first_time, last_time, columns, ignored }
    });
    let (methods, ruled_out) = super::methods::sort_out(&model, &compiled.program);
    let description = Description {
        parameters: declared(&model.parameters),
        without_prior: model.parameters.iter().filter(|each| !each.has_prior()).map(|each| each.name.clone()).collect(),
        states: declared(&model.states),
        inputs: declared(&model.inputs),
        observations: declared(&model.observations),
        outputs: model.output_names().map(str::to_owned).collect(),
        methods,
        ruled_out,
        data,
        warnings: compiled.warnings.into_iter().chain(tables.unused_dates()).collect(),
    };
    Ok((description, Staged::new(compiled.program, rows.map(|rows| rows.timeline).unwrap_or_default(), precision)?))
}
