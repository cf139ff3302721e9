//! A table from JSON: an object of columns, or a list of records.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use csv::StringRecord;
use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::names::{self, split_indices};
use super::table::{Flaw, MAX_ROWS, Table, Values, check_size, count_allowed_unused_columns, quoted};
use super::unused::UnusedColumn;
use super::{Wanted, dates, numbers};
use crate::error::{Error, Result};

/// The limit on the nulls that fill in for the keys that records omit. Without one, n records could make n² values.
const MAX_OMITTED_VALUES: usize = MAX_ROWS;

/// A wanted column, and where it is.
struct Found<'a> {
    wanted: &'a Wanted,
    position: usize,
    /// The way down through a row of nested lists: each index, with the list's length if the model fixes it.
    path: Vec<(usize, Option<usize>)>,
}

/// Whether the text is JSON, valid or not. A title such as `[Data]` above a CSV table is not.
pub fn is_json(text: &str) -> bool {
    let text = text.trim_start_matches('\u{feff}').trim();
    let mut characters = text.chars().filter(|character| !character.is_whitespace());
    match (characters.next(), characters.next()) {
        (Some('{'), Some('"' | '}')) | (Some('['), Some('{')) => true,
        (Some('['), _) => text.ends_with(']'),
        _ => false,
    }
}

/// Parses columns, a list of records, JSON Lines, or the saved result of a fit, which gives its draws.
pub fn parse_columns(text: &str) -> Result<Map<String, Value>> {
    let stream = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    let mut values: Vec<Value> = stream.collect::<Result<_, _>>().map_err(|cause| {
        let advice = if text.contains("NaN") { "; JSON has no `NaN`, so write `null` for a missing value" } else { "" };
        Error::data(format!("the table is not valid JSON: {cause}{advice}"))
    })?;
    convert_to_columns(match values.as_mut_slice() {
        [result] if result["posterior"].is_object() => result["draws"].take(),
        [table] => table.take(),
        _ => Value::Array(values),
    })
}

pub fn convert_to_columns(table: Value) -> Result<Map<String, Value>> {
    match table {
        Value::Object(columns) => Ok(columns),
        Value::Array(records) if records.iter().all(Value::is_object) => transpose_records(records),
        _ => Err(Error::data(
            r#"a table must be an object of columns, like {"y": [0.2, null]}, a list of records, like [{"y": 0.2}], or the text of a CSV file"#,
        )),
    }
}

/// A key that a record omits is a missing value.
fn transpose_records(mut records: Vec<Value>) -> Result<Map<String, Value>> {
    let entries = records.iter().filter_map(Value::as_object).flatten();
    let keys: IndexSet<&String> = entries.clone().map(|(key, _)| key).collect();
    let omitted_count = records.len().saturating_mul(keys.len()) - entries.count();
    if omitted_count > MAX_OMITTED_VALUES {
        return Err(Error::limit(format!(
            "the records omit {omitted_count} values, and the limit is {MAX_OMITTED_VALUES}; give all the same keys"
        )));
    }
    let keys: Vec<String> = keys.into_iter().cloned().collect();
    let mut columns = Map::new();
    for key in keys {
        let column = records.iter_mut().map(|record| record.get_mut(&key).map_or(Value::Null, Value::take)).collect();
        columns.insert(key, column);
    }
    Ok(columns)
}

pub fn read(object: &Map<String, Value>, what: &str, wanted: &[Wanted]) -> Result<Table> {
    let headers: Vec<String> = object.keys().cloned().collect();
    let lists: Vec<Option<&Vec<Value>>> = object.values().map(Value::as_array).collect();
    let found = find(wanted, &headers, what)?;

    let list_at = |position: usize| {
        let header = quoted(&headers[position]);
        lists[position].ok_or_else(|| Error::data(format!("{what}, column {header}: write a list, one value a row")))
    };
    let rows = match found.first() {
        Some(first) => list_at(first.position)?.len(),
        None => lists.iter().flatten().map(|list| list.len()).max().unwrap_or(0),
    };
    check_size(what, rows, found.len())?;

    let mut table = Table::new(what, headers.clone(), rows, Vec::new());
    for column in &found {
        let list = list_at(column.position)?;
        if list.len() != rows {
            let [first, this] = [found[0].position, column.position].map(|position| quoted(&headers[position]));
            return Err(Error::data(format!(
                "{what}: columns {first} and {this} differ in length, {rows} and {}; write `null` for a missing value",
                list.len()
            )));
        }
        table.insert(column.wanted, column.position, read_column(list, column))?;
    }
    let used_indices: HashSet<usize> = found.iter().map(|column| column.position).collect();
    table.unused_columns = (0..headers.len())
        .filter(|index| !used_indices.contains(index))
        .filter_map(|index| read_unused_column(index, &headers[index], lists[index].filter(|list| list.len() == rows)?))
        .take(count_allowed_unused_columns(rows))
        .collect();
    Ok(table)
}

fn read_unused_column(index: usize, header: &str, list: &[Value]) -> Option<UnusedColumn> {
    if list.iter().any(|value| value.is_array() || value.is_object()) {
        return None;
    }
    let mut column = UnusedColumn::select(index, header, &format_cell(list.first()?))?;
    column.cells = list.iter().map(format_cell).collect();
    Some(column)
}

/// The value as a CSV file would hold it.
fn format_cell(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.trim().into(),
        _ => value.to_string().into(),
    }
}

/// `y[0]` is the column of that name, or else the first element of each row of `y`.
fn find<'a>(wanted: &'a [Wanted], headers: &[String], what: &str) -> Result<Vec<Found<'a>>> {
    let mut shapes: HashMap<&str, Vec<usize>> = HashMap::new();
    for (array, indices) in wanted.iter().filter_map(|wanted| split_indices(&wanted.name)) {
        let shape = shapes.entry(array).or_insert_with(|| vec![0; indices.len()]);
        shape.iter_mut().zip(indices).for_each(|(length, index)| *length = index.saturating_add(1).max(*length));
    }
    let own_names: Vec<&str> = wanted.iter().map(|wanted| wanted.header.as_str()).collect();
    let own_positions = names::positions(&own_names, headers, what)?;
    let (names, paths): (Vec<&str>, Vec<_>) = (wanted.iter().zip(own_positions))
        .map(|(wanted, own)| match split_indices(&wanted.header).filter(|_| own.is_none()) {
            None => (wanted.header.as_str(), Vec::new()),
            Some((array, indices)) => {
                // `columns` may pick an element out of rows of any length.
                let same_element = split_indices(&wanted.name).filter(|(_, own_indices)| *own_indices == indices);
                let length = |axis| shapes.get(same_element.as_ref()?.0)?.get(axis).copied();
                (array, indices.iter().enumerate().map(|(axis, &index)| (index, length(axis))).collect())
            }
        })
        .unzip();
    let found = wanted.iter().zip(names::positions(&names, headers, what)?).zip(paths);
    Ok(found.filter_map(|((wanted, position), path)| Some(Found { wanted, position: position?, path })).collect())
}

fn read_column(list: &[Value], column: &Found) -> Result<Values, Flaw> {
    let elements = list.iter().enumerate().map(|(row, value)| element(row, value, &column.path));
    let elements = elements.collect::<Result<Vec<&Value>, Flaw>>()?;
    if column.wanted.is_time && elements.iter().any(|value| value.is_string()) {
        let cells: StringRecord = elements.iter().map(|value| format_cell(value)).collect();
        if dates::are_dates(&cells) {
            return dates::read(&cells).map(Values::Dates);
        }
    }
    let number = |(row, value): (usize, &Value)| match value {
        Value::Null => Ok(f64::NAN),
        Value::Bool(truth) => Ok(f64::from(*truth)),
        Value::String(text) => numbers::checked(row, text, numbers::plain(text.trim())),
        _ => value.as_f64().map_or_else(|| numbers::checked(row, &value.to_string(), None), Ok),
    };
    elements.into_iter().enumerate().map(number).collect::<Result<_, _>>().map(Values::Numbers)
}

fn element<'a>(row: usize, mut value: &'a Value, path: &[(usize, Option<usize>)]) -> Result<&'a Value, Flaw> {
    for &(index, length) in path {
        value = match value {
            Value::Null => break,
            Value::String(text) if numbers::is_missing(text.trim()) => break,
            Value::Array(list) if index < list.len() && length.is_none_or(|length| length == list.len()) => {
                &list[index]
            }
            // An array of one element needs no brackets.
            Value::Number(_) if length == Some(1) => value,
            _ => {
                let length = length.map_or_else(|| format!("more than {index}"), |length| length.to_string());
                let problem = format!("is not a list of {length}; write one, or `null` if all of it is missing");
                return Err(Flaw::new(row, &value.to_string(), problem));
            }
        };
    }
    Ok(value)
}
