//! Cells as numbers: missing values, truth values, and whether the point or the comma is the decimal mark.

use csv::StringRecord;

use super::table::Flaw;

const MISSING: [&str; 12] = ["", "NA", "N/A", "NaN", "null", "none", "missing", "#N/A", "#NA", "<NA>", "NaT", "."];
const POINT: char = '.';
const COMMA: char = ',';

pub fn is_missing(cell: &str) -> bool {
    !cell.as_bytes().first().is_some_and(u8::is_ascii_digit)
        && MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing))
}

/// True of dates too.
pub fn starts_like_number(cell: &str) -> bool {
    cell.trim_start_matches(['-', '−', '+', POINT]).starts_with(|c: char| c.is_ascii_digit())
}

pub fn may_be_value(cell: &str) -> bool {
    starts_like_number(cell) || plain(cell).is_some()
}

pub fn is_number(cell: &str) -> bool {
    parse(cell, POINT).or_else(|| parse(cell, COMMA)).is_some()
}

/// A value as programs write one. NaN if it is missing.
pub fn plain(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| match cell {
        _ if is_missing(cell) => Some(f64::NAN),
        _ if cell.eq_ignore_ascii_case("true") => Some(1.0),
        _ if cell.eq_ignore_ascii_case("false") => Some(0.0),
        _ => None,
    })
}

/// The value that `cell` was read as, if it may go in a column.
pub fn checked(row: usize, cell: &str, value: Option<f64>) -> Result<f64, Flaw> {
    match value {
        Some(value) if !value.is_infinite() => Ok(value),
        Some(_) => Err(Flaw::new(row, cell, "is not finite; write a number, or `NA` for a missing value")),
        None => Err(Flaw::new(row, cell, "is not a number; write one like `-1234.5`, or `NA` for a missing value")),
    }
}

fn other(mark: char) -> char {
    if mark == POINT { COMMA } else { POINT }
}

/// A value with the given decimal mark, and perhaps with separators between its thousands.
fn parse(cell: &str, mark: char) -> Option<f64> {
    if let Some(value) = plain(cell).filter(|value| mark == POINT || value.is_nan() || !cell.contains(POINT)) {
        return Some(value);
    }
    let (sign, unsigned) = match cell.strip_prefix(['-', '−']) {
        Some(unsigned) => ('-', unsigned),
        None => ('+', cell.strip_prefix('+').unwrap_or(cell)),
    };
    let (whole, fraction) = unsigned.split_once(mark).unzip();
    let mut groups = whole.unwrap_or(unsigned).split([other(mark), ' ', '\u{a0}', '\u{202f}', '\'', '’']);
    let first = groups.next()?;
    let mut number = String::with_capacity(cell.len() + 1);
    number.extend([sign].into_iter().chain(first.chars()));
    for group in groups {
        let can_lead = (1..=3).contains(&first.len()) && !first.starts_with('0');
        if !can_lead || group.len() != 3 || !group.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        number.push_str(group);
    }
    number.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    number.parse().ok()
}

fn has_mark(cell: &str) -> bool {
    cell.contains([POINT, COMMA]) && !is_missing(cell)
}

/// The decimal mark of the first cell that can be read in only one way.
fn shown_mark(cells: &StringRecord) -> Option<char> {
    for cell in cells.iter().filter(|cell| has_mark(cell)) {
        match (parse(cell, POINT), parse(cell, COMMA)) {
            (Some(_), Some(_)) => {}
            (Some(_), None) => return Some(POINT),
            (None, Some(_)) => return Some(COMMA),
            // Dates, or a mistake that reading the column will report.
            (None, None) => break,
        }
    }
    None
}

/// What a file as a whole says of its decimal mark, for a column that does not show its own.
pub struct Notation {
    agreed: Option<char>,
    delimiter: u8,
}

impl Notation {
    pub fn of(columns: &[StringRecord], delimiter: u8) -> Self {
        let mut marks = columns.iter().filter_map(shown_mark);
        let agreed = marks.next().filter(|&first| marks.all(|mark| mark == first));
        Self { agreed, delimiter }
    }

    pub fn read(&self, cells: &StringRecord) -> Result<Vec<f64>, Flaw> {
        let mark = shown_mark(cells).map_or_else(|| self.settle(cells), Ok)?;
        let read_cell = |(row, cell)| match parse(cell, mark) {
            None if is_number(cell) => Err(Flaw::new(
                row,
                cell,
                format!("does not fit this column, whose decimal mark is `{mark}`; write all its numbers alike"),
            )),
            value => checked(row, cell, value),
        };
        cells.iter().enumerate().map(read_cell).collect()
    }

    /// The mark of a column in which every point or comma has three digits after it.
    fn settle(&self, cells: &StringRecord) -> Result<char, Flaw> {
        let Some((row, cell)) = cells.iter().enumerate().find(|(_, cell)| has_mark(cell)) else { return Ok(POINT) };
        if let Some((row, cell)) = cells.iter().enumerate().find(|(_, cell)| !is_number(cell)) {
            checked(row, cell, None)?;
        }
        let written = if cell.contains(COMMA) { COMMA } else { POINT };
        let is_uniform = !cells.iter().any(|cell| has_mark(cell) && !cell.contains(written));
        // Beside `987`, `1.234` looks like a count; among its like, it looks like three decimals.
        let has_whole_numbers = || cells.iter().any(|cell| cell.parse::<i64>().is_ok());
        let mark = match self.agreed {
            Some(COMMA) if written == POINT && self.delimiter != b';' => None,
            Some(mark) => Some(mark),
            // Spreadsheets export with these delimiters in locales whose point separates thousands.
            None if matches!(self.delimiter, b';' | b'\t' | b'|') && has_whole_numbers() => None,
            None if self.delimiter == b';' => Some(written),
            None => (written == POINT).then_some(POINT),
        };
        mark.filter(|_| is_uniform).ok_or_else(|| {
            let (whole, decimal) = (cell.replace(written, ""), cell.replace(COMMA, "."));
            let fix = format!("save the column with no separators of thousands, or write `{cell}0` if it has none");
            Flaw::new(row, cell, format!("could be {whole} or {decimal}; {fix}"))
        })
    }
}
