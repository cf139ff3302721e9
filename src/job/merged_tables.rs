//! The rows and inputs that a job runs on, as tables for another job. A resumed fit includes its checkpoint's rows.

use super::prepare::Prepared;
use super::tables::TIME;
use crate::compile::Model;
use crate::data::format_date;
use crate::ir::{Input, Timeline};
use serde::Serialize;
use serde_json::{Map, Value};

/// Fields for a job with the same model and `time_step`, and with no `columns`.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct MergedTables {
    /// The times, the observations and the inputs that go by row, under the model's names.
    data: Map<String, Value>,
    /// The inputs that have a time grid of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    inputs: Option<Map<String, Value>>,
    /// Absent if the default applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    t0: Option<Value>,
}

impl Prepared {
    pub fn merge_tables(&self) -> MergedTables {
        let timeline = &self.rows.timeline;
        let mut data = Map::new();
        if self.rows.has_time_column {
            data.insert(TIME.into(), timeline.times.iter().map(|&time| encode_time(timeline, time)).collect());
        }
        for ((name, _), values) in Model::elements(&self.model.observations).zip(&timeline.observations) {
            // NaN becomes null.
            data.insert(name, values.as_slice().into());
        }
        for ((name, _), input) in Model::elements(&self.model.inputs).zip(&timeline.inputs) {
            if let Input::ByRow(values) = input
                && !values.is_empty()
            {
                data.insert(name, values.as_slice().into());
            }
        }
        let t0 = match self.rows.has_default_start(self.job.time_step) {
            true => self.job.t0.clone(),
            false => Some(encode_time(timeline, timeline.start)),
        };
        MergedTables { data, inputs: merge_input_tables(timeline), t0 }
    }
}

fn encode_time(timeline: &Timeline, time: f64) -> Value {
    if timeline.has_dates { format_date(time).into() } else { time.into() }
}

/// Joins the inputs' grids in one table, with null where an input has no point. Returns `None` if there are no grids.
fn merge_input_tables(timeline: &Timeline) -> Option<Map<String, Value>> {
    let mut names = Vec::new();
    let mut points = Vec::new();
    for input in &timeline.inputs {
        if let Input::OnGrid { name, times, values, .. } = input {
            points.extend(times.iter().zip(values).map(|(&time, &value)| (time, names.len(), value)));
            names.push(name.clone());
        }
    }
    if names.is_empty() {
        return None;
    }
    // The sort is stable, so an input's points at one time keep their order, each in a row of its own.
    points.sort_by(|first, second| first.0.total_cmp(&second.0));

    let mut times = Vec::new();
    let mut columns = vec![Vec::new(); names.len()];
    for (time, column, value) in points {
        if times.last() != Some(&time) || columns[column].len() == times.len() {
            times.push(time);
        }
        columns[column].resize(times.len() - 1, Value::Null);
        columns[column].push(value.into());
    }

    let mut table = Map::new();
    table.insert(TIME.into(), times.iter().map(|&time| encode_time(timeline, time)).collect());
    for (name, mut column) in names.into_iter().zip(columns) {
        column.resize(times.len(), Value::Null);
        table.insert(name, column.into());
    }
    Some(table)
}
