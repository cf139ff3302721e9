//! A table from delimited text: which lines are rows, and which of their cells are requested.

use std::borrow::Cow;
use std::collections::HashSet;

use csv::StringRecord;

use super::header::{self, Header};
use super::records::{Records, WHITESPACE, collapse_whitespace};
use super::table::{Table, Values, check_size, count_allowed_unused_columns, quoted};
use super::unused::UnusedColumn;
use super::{Wanted, dates, names, numbers};
use crate::error::{Error, Result};

const STRAY_QUOTE: &str = "a quote is not closed; close it, or remove it";

/// The rows below the header. The cells stay text for now, since it takes a whole column to tell how its numbers or
/// dates are written.
struct Rows {
    /// The line of each row.
    lines: Vec<u64>,
    /// The cells of each matched column.
    columns: Vec<StringRecord>,
    unused_columns: Vec<UnusedColumn>,
}

impl Rows {
    /// Appends the row on `line`. An empty row has no `record`.
    fn push(&mut self, line: u64, record: Option<&Records>, positions: &[usize]) {
        self.lines.push(line);
        for (column, &position) in self.columns.iter_mut().zip(positions) {
            column.push_field(record.map_or("", |record| record.cell(position)));
        }
        for column in &mut self.unused_columns {
            column.cells.push_field(record.map_or("", |record| record.cell(column.index)));
        }
    }
}

pub fn read_headers(text: &str, what: &str, requested: &[Wanted]) -> Result<Vec<String>> {
    Ok(find_header(&normalize_text(text), what, requested)?.names)
}

pub fn read(text: &str, what: &str, wanted: &[Wanted]) -> Result<Table> {
    let mut text = normalize_text(text);
    let header = find_header(&text, what, wanted)?;
    if header.delimiter == WHITESPACE {
        text = collapse_whitespace(&text).into();
    }
    let headers: Vec<&str> = wanted.iter().map(|wanted| wanted.header.as_str()).collect();
    let found = wanted.iter().zip(names::positions(&headers, &header.names, what)?);
    let (wanted, positions): (Vec<&Wanted>, Vec<usize>) = found.filter_map(|(wanted, at)| Some((wanted, at?))).unzip();

    let has_time = wanted.iter().any(|wanted| wanted.is_time);
    let Rows { lines, columns, unused_columns } = collect_rows(&text, what, &header, &positions, has_time)?;

    let notation = numbers::Notation::of(&columns, header.delimiter);
    let mut table = Table::new(what, header.names, lines.len(), lines);
    table.unused_columns = unused_columns;
    for ((wanted, position), cells) in wanted.into_iter().zip(positions).zip(columns) {
        let values = if wanted.is_time && dates::are_dates(&cells) {
            dates::read(&cells).map(Values::Dates)
        } else {
            notation.read(&cells).map(Values::Numbers)
        };
        table.insert(wanted, position, values)?;
    }
    Ok(table)
}

/// Removes a byte-order mark, and ends every line in `\n`.
fn normalize_text(text: &str) -> Cow<'_, str> {
    let text = text.trim_start_matches('\u{feff}');
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() }
}

fn find_header(text: &str, what: &str, requested: &[Wanted]) -> Result<Header> {
    let header =
        header::find(text, requested).ok_or_else(|| Error::data(format!("{what} is empty: it has no header")))?;
    if header.match_count == 0 && text.contains('\0') {
        return Err(Error::data(format!(
            "{what} is neither text nor a workbook, Parquet or gzip file; save it as CSV in UTF-8"
        )));
    }
    Ok(header)
}

fn collect_rows(text: &str, what: &str, header: &Header, positions: &[usize], has_time: bool) -> Result<Rows> {
    let mut record = Records::new(text, header.delimiter);
    record.seek_line(header.line);
    let max_row_count = count_nonempty_lines(record.rest());
    check_size(what, max_row_count, positions.len())?;

    let refuse = |line: u64, problem: &str| Err(Error::data(format!("{what}, line {line}: {problem}")));
    if record.has_stray_quote() {
        return refuse(record.line, STRAY_QUOTE);
    }
    let width = header.names.len();
    let too_wide = format!(
        "there are more cells than the header's {width}, so values may be in the wrong columns; \
         give every column a name, and put quotes around a cell that holds the separator"
    );

    let columns = vec![StringRecord::new(); positions.len()];
    let mut rows = Rows { lines: Vec::new(), columns, unused_columns: Vec::new() };
    // Rows of empty cells, and a blank line, matter only if a value follows.
    let (mut empty_rows, mut blank_line) = (Vec::new(), None);
    // Extra separators at the end are harmless if every row has them.
    let (mut padded_line, mut first_width, mut widths_differ) = (None, None, false);
    // With times, a row of totals is refused for having none. A label that recurs is only a category.
    let mut first_total = None;
    while record.advance() {
        blank_line = blank_line.or(record.blank_above).filter(|_| width == 1 && !has_time && !rows.lines.is_empty());
        if record.cells().all(str::is_empty) {
            empty_rows.extend((!has_time).then_some(record.line));
            continue;
        }
        if let Some(line) = blank_line {
            return refuse(line, "a blank line could be a missing value or nothing; write `NA` there, or remove it");
        }
        if record.has_stray_quote() {
            return refuse(record.line, STRAY_QUOTE);
        }
        if header.has_row_names && !has_row_name(&record, width, rows.lines.len()) {
            return refuse(record.line, "the first row has a row name before its values, and this one does not");
        }
        if header.delimiter == WHITESPACE && !fills_header(&record, width) {
            let problem = format!(
                "there are {} cells under a header of {width}, so values may be in the wrong columns; \
                 write `NA` for a missing value, and put quotes around a cell that holds a space",
                record.width()
            );
            return refuse(record.line, &problem);
        }
        if header.delimiter != WHITESPACE && record.width() > width && may_be_shifted(&record, width, positions) {
            if record.cells().skip(width).any(|cell| !cell.is_empty()) {
                return refuse(record.line, &too_wide);
            }
            padded_line.get_or_insert(record.line);
        }
        let reaches_a_column = || positions.is_empty() || positions.iter().any(|&at| at < record.width());
        if record.width() < width && !reaches_a_column() {
            let row = quoted(record.raw.trim());
            return refuse(record.line, &format!("{row} has fewer cells than the header; complete it, or remove it"));
        }
        widths_differ |= *first_width.get_or_insert(record.width()) != record.width();
        if !has_time && first_total.is_none() && is_total(&record) {
            first_total = Some(record.line);
        }
        if rows.lines.is_empty() {
            rows.unused_columns = select_unused_columns(header, positions, &record);
            rows.unused_columns.truncate(count_allowed_unused_columns(max_row_count));
        }
        for line in empty_rows.drain(..) {
            rows.push(line, None, positions);
        }
        rows.push(record.line, Some(&record), positions);
    }
    match (padded_line, first_total) {
        (Some(line), _) if widths_differ => refuse(line, &too_wide),
        (_, Some(line)) if rows.lines.len() > 1 && rows.lines.last() == Some(&line) => {
            refuse(line, "the last row is labelled as a total, which is not a step; remove it")
        }
        _ => Ok(rows),
    }
}

/// Counts the first bytes of lines, which vectorises, unlike `str::lines`.
fn count_nonempty_lines(text: &str) -> usize {
    let bytes = text.as_bytes();
    let later_count = bytes.iter().zip(bytes.iter().skip(1)).filter(|&(&a, &b)| (a == b'\n') & (b != b'\n')).count();
    later_count + usize::from(!text.is_empty() && !text.starts_with('\n'))
}

fn select_unused_columns(header: &Header, positions: &[usize], first_row: &Records) -> Vec<UnusedColumn> {
    let used_indices: HashSet<&usize> = positions.iter().collect();
    (0..header.names.len())
        .filter(|index| !used_indices.contains(index))
        .filter_map(|index| UnusedColumn::select(index, &header.names[index], first_row.cell(index)))
        .collect()
}

/// A row name is quoted, or else it is the number of the row.
fn has_row_name(record: &Records, width: usize, row: usize) -> bool {
    record.width() == width && (record.raw.starts_with('"') || record.cell(0).parse() == Ok(row + 1))
}

/// Whether the record has one cell for each name, and then at most a comment.
fn fills_header(record: &Records, width: usize) -> bool {
    record.width() == width && !record.raw.contains(" # ") || record.cell(width).starts_with('#')
}

/// Whether the last wanted value could have been pushed to the right, into a cell that could be a value.
fn may_be_shifted(record: &Records, width: usize, positions: &[usize]) -> bool {
    let Some(&last) = positions.iter().max() else { return false };
    // Only text in a column before it is likely to push an empty cell along.
    let follows_ignored_column = positions.len() <= last;
    let mut pushed_into = record.cells().skip(last + 1).take(record.width() - width);
    pushed_into.any(|cell| if cell.is_empty() { follows_ignored_column } else { numbers::may_be_value(cell) })
}

fn is_total(record: &Records) -> bool {
    let label = record.cells().find(|cell| !cell.is_empty()).unwrap_or("").trim_end_matches(':');
    ["total", "totals", "grand total", "sum"].iter().any(|total| label.eq_ignore_ascii_case(total))
}
