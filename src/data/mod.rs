//! Files and JSON to columns of numbers. Nothing here knows of models: the caller names the columns it wants.

mod dates;
mod file;
mod header;
mod json;
mod names;
mod numbers;
mod ods;
mod order;
mod parquet;
mod records;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod unused;
mod workbook;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::openapi::{Array, Object, OneOf, RefOr, Schema, Type};

pub use dates::format_date;
pub use file::{decode, read_file};
pub use table::{MAX_ROWS, MAX_VALUES, Table};

use crate::error::{Error, Result};

/// A table of a job: the text of a file, or a JSON object of columns. A JSON list of records deserializes to columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub enum Source {
    Csv(String),
    Columns(Map<String, Value>),
}

impl Source {
    /// The names of all columns. `requested` identifies the header line of a text.
    pub fn read_headers(&self, requested: &[Wanted]) -> Result<Vec<String>> {
        match self {
            Self::Csv(text) => text::read_headers(text, "the file", requested),
            Self::Columns(columns) => Ok(columns.keys().cloned().collect()),
        }
    }
}

impl TryFrom<Value> for Source {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        match value {
            Value::String(text) => Ok(Self::Csv(text)),
            value => json::convert_to_columns(value).map(Self::Columns),
        }
    }
}

impl utoipa::PartialSchema for Source {
    fn schema() -> RefOr<Schema> {
        OneOf::builder()
            .description(Some("The text of a table, an object of columns, or a list of records"))
            .item(Object::with_type(Type::String))
            .item(Object::with_type(Type::Object))
            .item(Array::new(Object::with_type(Type::Object)))
            .into()
    }
}

impl utoipa::ToSchema for Source {}

/// A column that the caller looks for.
#[derive(Clone, Debug)]
pub struct Wanted {
    /// The model's name for it: `y`, `y[0]`, `y[1,2]`, `time`.
    pub name: String,
    /// What the table calls it: the same, unless the job's `columns` renames it.
    pub header: String,
    /// Whether it may hold dates, and may not have gaps.
    pub is_time: bool,
}

impl Wanted {
    /// The column with this header.
    pub fn named(header: &str) -> Self {
        Self { name: header.to_owned(), header: header.to_owned(), is_time: header == "time" }
    }
}
