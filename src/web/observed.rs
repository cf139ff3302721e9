//! The observations to draw beside a result, which does not repeat them.

use crate::compile::Model;
use crate::data::{Source, Table, Wanted};
use crate::error::{Error, Result};
use crate::job::{Job, TimeStep, data_columns};
use indexmap::IndexMap;
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Observed {
    /// Null if the data has no column of times.
    time: Option<Vec<f64>>,
    /// The job's `time_step` as a length: in days for a calendar unit, and null for "row".
    time_step: Option<f64>,
    /// Whether the times are days since 1970.
    has_dates: bool,
    /// By the model's names. A missing value is null, and a column that a simulation lacks is empty.
    #[schema(value_type = IndexMap<String, Vec<Option<f64>>>)]
    columns: IndexMap<String, Vec<f64>>,
}

impl Observed {
    pub fn of_job(job: &Job) -> Result<Self> {
        let model = Model::new(&job.model, job.constants.as_ref().unwrap_or(&Default::default()))?;
        let wanted = data_columns(&model, job.columns.as_ref())?;
        let table = job.data.as_ref().map(|data| Table::read(data, "data", &wanted)).transpose()?;
        let time_step = job.time_step.and_then(TimeStep::mean_length);
        Ok(Self { time_step, ..Self::new(table.as_ref(), Model::elements(&model.observations).map(|(name, _)| name)) })
    }

    /// With no model to name them, every column of numbers is taken.
    pub fn of_table(data: &Source) -> Result<Self> {
        let mut wanted = vec![Wanted::named("time")];
        let table = Table::read(data, "data", &wanted)?;
        let others = table.headers().iter().filter(|each| !each.is_empty() && table.matched("time") != Some(each));
        let holds_numbers = |column: &Wanted| {
            let alone = Table::read(data, "data", std::slice::from_ref(column));
            alone.is_ok_and(|table| table.column(&column.name).is_some())
        };
        wanted.extend(others.map(|header| Wanted::named(header)).filter(holds_numbers));
        if wanted.len() == 1 {
            return Err(Error::data("the data has no column of numbers to draw"));
        }
        Ok(Self::new(Some(&Table::read(data, "data", &wanted)?), wanted.drain(1..).map(|each| each.name)))
    }

    fn new(table: Option<&Table>, names: impl Iterator<Item = String>) -> Self {
        let column = |name: &str| table?.column(name).map(<[f64]>::to_vec);
        let columns = names.map(|name| (name.clone(), column(&name).unwrap_or_default())).collect();
        Self { time: column("time"), time_step: None, has_dates: table.is_some_and(Table::has_dates), columns }
    }
}
