//! Matches a model's names to the columns of a job's `data` and `inputs`.

use super::spec::Job;
use crate::compile::{Model, Variable};
use crate::data::{Table, Wanted};
use crate::error::{Error, Result, suggestion};
use crate::ir::{Input, Type};
use crate::lang::ast::Annotation;
use crate::math::Scalar;
use crate::math::elementary::wrap_angle;
use serde_json::{Map, Value};

pub const TIME: &str = "time";

/// The columns to look for: the time, each input and each observation.
pub fn wanted(model: &Model, columns: Option<&Map<String, Value>>) -> Result<Vec<Wanted>> {
    let variables = || model.inputs.iter().chain(&model.observations);
    let mut wanted = vec![Wanted { name: TIME.into(), header: TIME.into(), is_time: true }];
    let names = variables().flat_map(Variable::element_names).filter(|name| name != TIME);
    wanted.extend(names.map(|name| Wanted { header: name.clone(), name, is_time: false }));
    for (name, header) in columns.into_iter().flatten() {
        let header = header
            .as_str()
            .ok_or_else(|| Error::job(format!("`{name:.60}` in `columns` must be a header, as text")))?;
        let (name, mut is_known) = (name.replace(' ', ""), false);
        for each in &mut wanted {
            if let Some(indices) = each.name.strip_prefix(&name).filter(|rest| rest.is_empty() || rest.starts_with('['))
            {
                (each.header, is_known) = (format!("{header}{indices}"), true);
            }
        }
        if !is_known {
            let help = suggestion(&name, variables().map(|variable| variable.name.as_str()).chain([TIME]));
            return Err(Error::job(format!(
                "`columns` has `{name:.60}`, which is not an `obs`, an `input` or `time`; {help}"
            )));
        }
    }
    Ok(wanted)
}

/// A name of the model, and the column that it gets.
#[derive(Clone, Debug, serde::Serialize, utoipa::ToSchema)]
pub struct Match {
    pub name: String,
    /// `data` or `inputs`.
    pub table: &'static str,
    pub header: String,
    pub missing: usize,
}

pub struct Tables {
    wanted: Vec<Wanted>,
    pub data: Option<Table>,
    pub inputs: Option<Table>,
    /// The header of a column of dates, if `data` has one and no time column.
    unused_date_header: Option<String>,
}

impl Tables {
    pub fn read(job: &Job, model: &Model) -> Result<Self> {
        let mut wanted = wanted(model, job.columns.as_ref())?;
        let data = job.data.as_ref().map(|source| Table::read(source, "data", &wanted)).transpose()?;
        let mut tables = Self { wanted: wanted.clone(), data, inputs: None, unused_date_header: None };
        if let Some(data) = &tables.data {
            if wanted[0].header != TIME && data.column(TIME).is_none() {
                return Err(tables.absent(data, "data", TIME));
            }
            if data.rows() == 0 && wanted.iter().any(|each| data.column(&each.name).is_some()) {
                return Err(Error::data("the data has no rows (a line that starts with `#` is a comment)"));
            }
            if data.column(TIME).is_none() {
                tables.unused_date_header = data.check_implicit_times()?.map(str::to_owned);
            }
        }
        let Some(source) = &job.inputs else { return Ok(tables) };
        wanted.truncate(1 + Model::elements(&model.inputs).filter(|(name, _)| name != TIME).count());
        let mut inputs = Table::read(source, "inputs", &wanted)?;
        // `columns` may name the time of the data alone.
        if inputs.column(TIME).is_none() && wanted[0].header != TIME {
            wanted[0].header = TIME.into();
            inputs = Table::read(source, "inputs", &wanted)?;
        }
        inputs.check_times(tables.needed(&inputs, "inputs", TIME)?)?;
        if let Some(data) = tables.data.as_ref().filter(|data| data.column(TIME).is_some()) {
            check_time_types(data, &inputs)?;
        }
        if !wanted[1..].iter().any(|each| inputs.column(&each.name).is_some()) {
            return Err(wanted.get(1).map_or_else(
                || Error::job("the job has `inputs`, but the model has no `input`"),
                |first| tables.absent(&inputs, "inputs", &first.name),
            ));
        }
        tables.inputs = Some(inputs);
        Ok(tables)
    }

    fn absent(&self, table: &Table, what: &str, name: &str) -> Error {
        let header = self.wanted.iter().find(|each| each.name == name).map_or(name, |each| &each.header);
        let help = suggestion(header, table.headers().iter().map(String::as_str));
        Error::data(format!(
            "{what} has no column `{header}` (`columns`, or `--column {name}=HEADER`, names another); {help}"
        ))
    }

    fn needed<'a>(&self, table: &'a Table, what: &str, name: &str) -> Result<&'a [f64]> {
        table.column(name).ok_or_else(|| self.absent(table, what, name))
    }

    /// Whether an input is in the job's `inputs`.
    pub fn is_gridded(&self, input: &Variable) -> bool {
        self.inputs.as_ref().is_some_and(|table| input.element_names().any(|name| table.column(&name).is_some()))
    }

    fn values<'a>(&self, table: &'a Table, what: &str, name: &str, variable: &Variable) -> Result<&'a [f64]> {
        let values = self.needed(table, what, name)?;
        match values
            .iter()
            .position(|&value| variable.ty() == Type::Int && !value.is_nan() && f64::from(value as i32) != value)
        {
            Some(row) => Err(Error::data(format!(
                "{what}, {}: `{name}` is {}, but the model declares it an `int`, a whole number below 2^31",
                table.place(row),
                values[row]
            ))),
            None => Ok(values),
        }
    }

    /// A column for each observation. Unless they are `needed`, those that are not there are empty.
    pub fn observations(&self, model: &Model, needed: bool) -> Result<Vec<Vec<f64>>> {
        let column = |(name, variable): (String, &Variable)| match &self.data {
            Some(data) if needed || data.column(&name).is_some() => {
                self.values(data, "data", &name, variable).map(<[f64]>::to_vec)
            }
            _ => Ok(Vec::new()),
        };
        Model::elements(&model.observations).map(column).collect()
    }

    pub fn input(&self, name: String, variable: &Variable) -> Result<Input> {
        if let Some(table) = self.inputs.as_ref().filter(|_| self.is_gridded(variable)) {
            // An empty cell is no point of this input's grid, so that inputs with different grids can share a table.
            let points = self.needed(table, "inputs", TIME)?.iter().zip(self.values(table, "inputs", &name, variable)?);
            let (times, mut values): (Vec<f64>, Vec<f64>) = points.filter(|(_, value)| !value.is_nan()).unzip();
            if times.is_empty() {
                return Err(Error::data(format!("inputs: the input `{name}` has no values")));
            }
            if variable.annotation == Annotation::Angle {
                (1..values.len()).for_each(|index| {
                    values[index] = values[index - 1] + wrap_angle(Scalar(values[index] - values[index - 1])).0
                });
            }
            return Ok(Input::OnGrid {
                name,
                times,
                values,
                held: matches!(variable.annotation, Annotation::Int | Annotation::Step),
            });
        }
        let data = self
            .data
            .as_ref()
            .ok_or_else(|| Error::data(format!("the input `{name}` needs values, in `data` or in `inputs`")))?;
        let values = self.values(data, "data", &name, variable)?;
        match values.iter().position(|value| value.is_nan()) {
            Some(row) => Err(Error::data(format!(
                "data, {}: the input `{name}` is missing; only an `obs` may be",
                data.place(row)
            ))),
            None => Ok(Input::ByRow(values.to_vec())),
        }
    }

    pub fn matches(&self) -> Vec<Match> {
        let mut matches = Vec::new();
        for (table, found) in [("data", &self.data), ("inputs", &self.inputs)] {
            for Wanted { name, .. } in &self.wanted {
                let Some((header, values)) =
                    found.as_ref().and_then(|found| found.matched(name).zip(found.column(name)))
                else {
                    continue;
                };
                let missing = values.iter().filter(|value| value.is_nan()).count();
                matches.push(Match { name: name.clone(), table, header: header.to_owned(), missing });
            }
        }
        matches
    }

    /// A warning if the data seems to have times that the job does not use.
    pub fn unused_dates(&self) -> Option<String> {
        let header = self.unused_date_header.as_ref()?;
        Some(format!(
            "the rows are at times 1, 2, ...; to use the column `{header}`, name it as `time` in `columns` (`--column time={header}`)"
        ))
    }
}

/// Numbers beside dates have an unknown origin: a spreadsheet counts days from 1899, and motes from 1970.
fn check_time_types(data: &Table, inputs: &Table) -> Result<()> {
    if data.has_dates() == inputs.has_dates() {
        return Ok(());
    }
    let [with_dates, with_numbers] = if data.has_dates() { ["data", "inputs"] } else { ["inputs", "data"] };
    Err(Error::data(format!(
        "numbers and dates are mixed: the times of `{with_dates}` are dates, and those of `{with_numbers}` are \
         numbers; write both as dates (in a spreadsheet, give serial numbers a date format), or both as numbers"
    )))
}
