//! The wanted columns of a table, and what the CSV and JSON readers share.

use std::collections::HashMap;
use std::fmt::Display;

use super::unused::UnusedColumn;
use super::{Source, Wanted, dates, json, text};
use crate::error::{Error, Result};

pub const MAX_ROWS: usize = 10_000_000;
pub const MAX_VALUES: usize = 100_000_000;
/// The limit on the content of a gzip file, a workbook or a Parquet file.
pub(super) const MAX_DECOMPRESSED_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub struct Table {
    what: String,
    headers: Vec<String>,
    rows: usize,
    /// The line of each row; empty for JSON.
    lines: Vec<u64>,
    /// By `Wanted::name`: the position in `headers`, and the values.
    columns: HashMap<String, (usize, Vec<f64>)>,
    has_dates: bool,
    pub(super) unused_columns: Vec<UnusedColumn>,
}

/// What is wrong with one cell of a column.
pub(super) struct Flaw {
    pub row: usize,
    pub problem: String,
}

impl Flaw {
    /// `problem` continues a sentence that starts with the cell.
    pub fn new(row: usize, cell: &str, problem: impl Display) -> Self {
        Self { row, problem: format!("{} {problem}", quoted(cell)) }
    }
}

pub(super) enum Values {
    Numbers(Vec<f64>),
    Dates(Vec<f64>),
}

impl Table {
    /// `what` is "data", "inputs" or "batch", for messages. Columns that are absent are not an error here.
    pub fn read(source: &Source, what: &str, wanted: &[Wanted]) -> Result<Table> {
        match source {
            Source::Csv(text) if json::is_json(text) => json::read(&json::parse_columns(text)?, what, wanted),
            Source::Csv(csv) => text::read(csv, what, wanted),
            Source::Columns(columns) => json::read(columns, what, wanted),
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// By `Wanted::name`. NaN marks a missing value; there are no infinities.
    pub fn column(&self, name: &str) -> Option<&[f64]> {
        self.columns.get(name).map(|(_, values)| values.as_slice())
    }

    /// The header, as spelled in the table, that `name` was matched to.
    pub fn matched(&self, name: &str) -> Option<&str> {
        self.columns.get(name).map(|(position, _)| self.headers[*position].as_str())
    }

    /// Every header of the table, wanted or not.
    pub fn headers(&self) -> &[String] {
        &self.headers
    }

    /// Where a 0-based row stands, for messages: "line 12" for CSV, "row 11" for JSON.
    pub fn place(&self, row: usize) -> String {
        match self.lines.get(row) {
            Some(line) => format!("line {line}"),
            None => format!("row {}", row.saturating_add(1)),
        }
    }

    /// Whether the time column held dates.
    pub fn has_dates(&self) -> bool {
        self.has_dates
    }

    /// Whether `header` is that of an unmatched column without any number, such as one of remarks.
    pub fn is_text_column(&self, header: &str) -> bool {
        self.unused_columns.iter().any(|column| self.headers[column.index] == header && !column.has_numbers())
    }

    pub(super) fn make_row_error(&self, row: usize, problem: String) -> Error {
        Error::data(format!("{}, {}: {problem}", self.what, self.place(row)))
    }

    pub(super) fn new(what: &str, headers: Vec<String>, rows: usize, lines: Vec<u64>) -> Self {
        Self {
            what: what.to_owned(),
            headers,
            rows,
            lines,
            columns: HashMap::new(),
            has_dates: false,
            unused_columns: Vec::new(),
        }
    }

    /// Keeps the column read from under the header at `position`, or gives its flaw a place.
    pub(super) fn insert(&mut self, wanted: &Wanted, position: usize, read: Result<Values, Flaw>) -> Result<()> {
        let located = |Flaw { row, problem }| {
            let column = quoted(&self.headers[position]);
            Error::data(format!("{}, {}, column {column}: {problem}", self.what, self.place(row)))
        };
        let (values, are_dates) = match read.map_err(located)? {
            Values::Dates(days) => (days, true),
            Values::Numbers(numbers) if !wanted.is_time => (numbers, false),
            Values::Numbers(numbers) => match dates::read_digits(&numbers).map_err(located)? {
                Some(days) => (days, true),
                None => (numbers, false),
            },
        };
        if wanted.is_time
            && let Some(row) = values.iter().position(|time| time.is_nan())
        {
            return Err(located(Flaw { row, problem: "the time is missing; give one, or remove the row".into() }));
        }
        self.has_dates |= are_dates;
        self.columns.insert(wanted.name.clone(), (position, values));
        Ok(())
    }
}

/// Refuses a table that is too large, before its columns are allocated.
pub(super) fn check_size(what: &str, rows: usize, columns: usize) -> Result<()> {
    if rows > MAX_ROWS {
        return Err(Error::limit(format!("{what} has {rows} rows; the limit is {MAX_ROWS}")));
    }
    if rows.saturating_mul(columns) > MAX_VALUES {
        let size = format!("{rows} rows of {columns} columns");
        return Err(Error::limit(format!("{what} has {size}; the limit is {MAX_VALUES} values")));
    }
    Ok(())
}

pub(super) fn check_decompressed_size(byte_count: u64) -> Result<()> {
    if byte_count > MAX_DECOMPRESSED_BYTES {
        return Err(Error::limit(format!(
            "the file decompresses to more than the limit of {} MiB; save the needed columns as uncompressed CSV",
            MAX_DECOMPRESSED_BYTES >> 20
        )));
    }
    Ok(())
}

/// How many unused columns a table of `row_count` rows may keep.
pub(super) fn count_allowed_unused_columns(row_count: usize) -> usize {
    MAX_VALUES / row_count.max(1)
}

/// Text from a file as a message shows it: short, and with nothing that a terminal would act on.
pub(super) fn quoted(text: &str) -> String {
    let mut characters = text.chars().map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c });
    let start: String = characters.by_ref().take(60).collect();
    format!("`{start}{}`", if characters.next().is_some() { "..." } else { "" })
}
