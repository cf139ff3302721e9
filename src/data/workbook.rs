//! A sheet of an .xlsx, .xls or .ods workbook as CSV text, so that workbooks and text files share one reader.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::{BufReader, Cursor, read_to_string};
use std::panic::catch_unwind;

use calamine::{Data, Reader, SheetType, SheetVisible, Sheets, open_workbook_auto_from_rs};
use zip::ZipArchive;

use super::dates::convert_to_days;
use super::table::{check_decompressed_size, quoted};
use super::{Wanted, header, ods};
use crate::error::{Error, Result};

const MAX_SHEETS: usize = 256;
/// A used range with more cells than this must have a value in one cell in a hundred.
const MAX_SPARSE_AREA: usize = 1_000_000;
/// A larger serial number is a date even in a column of elapsed times, such as a date in the title above them.
const MAX_ELAPSED_DAYS: f64 = 10_000.0;
/// Replaces a formula that has no result, so that it is an error only in a column that the job reads.
const UNCALCULATED_FORMULA: &str = "uncalculated formula: recalculate and save the workbook";

/// The cells that are not empty, by row and column.
type Cells = BTreeMap<(u32, u32), Data>;

struct Sheet {
    name: String,
    csv: String,
}

struct WorkbookReader<'a> {
    sheets: Sheets<Cursor<&'a [u8]>>,
    /// Whether a formula's stored result of 0 may be a placeholder.
    needs_recalculation: bool,
    /// The size of the cells so far. It is limited too, since any number of cells may share one long string.
    cell_bytes: u64,
}

/// Converts the sheet that has most of `requested`. If none has any, converts the largest, so that the caller can
/// list its headers.
pub fn convert_to_csv(bytes: &[u8], requested: &[Wanted]) -> Result<String> {
    // calamine does not promise never to panic on a malformed workbook.
    let mut sheets = catch_unwind(|| read_sheets(bytes)).unwrap_or_else(|_| Err(make_read_error("it is malformed")))?;
    let max_match_count = sheets.iter().map(|sheet| count_matches(sheet, requested)).max().unwrap_or(0);
    sheets.retain(|sheet| count_matches(sheet, requested) == max_match_count);
    if sheets.len() > 1 && max_match_count > 0 {
        let names = sheets.iter().map(|sheet| quoted(&sheet.name)).collect::<Vec<_>>().join(", ");
        return Err(Error::data(format!(
            "the workbook's sheets {names} each hold as many of the columns needed; \
             save the right one as a file of its own"
        )));
    }
    let largest = sheets.into_iter().map(|sheet| sheet.csv).max_by_key(|csv| csv.lines().count());
    largest.ok_or_else(|| Error::data("the workbook is empty"))
}

fn count_matches(sheet: &Sheet, requested: &[Wanted]) -> usize {
    header::find(&sheet.csv, requested).map_or(0, |header| header.match_count)
}

fn make_read_error(cause: impl Display) -> Error {
    Error::data(format!(
        "the file cannot be read as an .xlsx, .xls or .ods workbook ({cause}); save it again, or as CSV"
    ))
}

/// The visible sheets that are not empty.
fn read_sheets(bytes: &[u8]) -> Result<Vec<Sheet>> {
    let mut reader = WorkbookReader::new(bytes)?;
    let mut metadata = reader.sheets.sheets_metadata().to_vec();
    metadata.retain(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    if metadata.len() > MAX_SHEETS {
        return Err(Error::limit(format!("the workbook has {} sheets; the limit is {MAX_SHEETS}", metadata.len())));
    }
    let mut sheets = Vec::new();
    for calamine::Sheet { name, .. } in metadata {
        let cells = reader.read_cells(&name)?;
        if !cells.is_empty() {
            sheets.push(Sheet { csv: write_csv(&name, &cells, &mut reader.cell_bytes)?, name });
        }
    }
    Ok(sheets)
}

impl<'a> WorkbookReader<'a> {
    fn new(bytes: &'a [u8]) -> Result<Self> {
        let mut needs_recalculation = false;
        // An .xls file is not an archive, and is not compressed.
        if let Ok(mut archive) = ZipArchive::new(Cursor::new(bytes)) {
            // The declared sizes can be trusted, since `zip` stops reading an entry that outgrows its own.
            let mut total_bytes = 0;
            for index in 0..archive.len() {
                add_bytes(&mut total_bytes, archive.by_index_raw(index).map_err(make_read_error)?.size())?;
            }
            if let Ok(content) = archive.by_name("content.xml") {
                let expanded_bytes = ods::estimate_expanded_bytes(BufReader::new(content)).map_err(make_read_error)?;
                check_decompressed_size(expanded_bytes)?;
            }
            // XlsxWriter stores 0 for every formula and sets this flag, which calamine does not expose.
            let settings = archive.by_name("xl/workbook.xml").ok().and_then(|entry| read_to_string(entry).ok());
            needs_recalculation = settings
                .is_some_and(|xml| xml.contains(r#"fullCalcOnLoad="1""#) || xml.contains(r#"fullCalcOnLoad="true""#));
        }
        let sheets = open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(make_read_error)?;
        Ok(Self { sheets, needs_recalculation, cell_bytes: 0 })
    }

    fn read_cells(&mut self, sheet_name: &str) -> Result<Cells> {
        let mut cells = Cells::new();
        if let Sheets::Xlsx(workbook) = &mut self.sheets {
            // Cell by cell, because `worksheet_range` allocates the whole used range, however empty.
            let mut reader = workbook.worksheet_cells_reader(sheet_name).map_err(make_read_error)?;
            while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(make_read_error)? {
                let mut value = Data::from(cell.value);
                let is_placeholder = self.needs_recalculation && value == Data::Float(0.0);
                if cell.formula.is_some() && (value == Data::Empty || is_placeholder) {
                    value = UNCALCULATED_FORMULA.into();
                }
                insert_cell(&mut cells, cell.pos, value, &mut self.cell_bytes)?;
            }
            return Ok(cells);
        }
        let values = self.sheets.worksheet_range(sheet_name).map_err(make_read_error)?;
        for (row, column, value) in values.used_cells() {
            let position = offset_position(values.start(), row, column);
            insert_cell(&mut cells, position, value.clone(), &mut self.cell_bytes)?;
        }
        let formulas = self.sheets.worksheet_formula(sheet_name).map_err(make_read_error)?;
        for (row, column, _) in formulas.used_cells() {
            let position = offset_position(formulas.start(), row, column);
            if values.get_value(position).is_none_or(|value| *value == Data::Empty) {
                insert_cell(&mut cells, position, UNCALCULATED_FORMULA.into(), &mut self.cell_bytes)?;
            }
        }
        Ok(cells)
    }
}

/// The position in the sheet of a cell that is given relative to the `start` of a range.
fn offset_position(start: Option<(u32, u32)>, row: usize, column: usize) -> (u32, u32) {
    let (first_row, first_column) = start.unwrap_or_default();
    (first_row + row as u32, first_column + column as u32)
}

fn add_bytes(total_bytes: &mut u64, byte_count: u64) -> Result<()> {
    *total_bytes = total_bytes.saturating_add(byte_count);
    check_decompressed_size(*total_bytes)
}

fn insert_cell(cells: &mut Cells, position: (u32, u32), value: Data, cell_bytes: &mut u64) -> Result<()> {
    let text_length = match &value {
        Data::Empty => return Ok(()),
        Data::String(text) if text.trim().is_empty() => return Ok(()),
        Data::String(text) => text.len(),
        _ => 0,
    };
    cells.insert(position, value);
    add_bytes(cell_bytes, (size_of::<Data>() + text_length) as u64)
}

/// `is_elapsed_time` says that the column holds times with no date, which count in days even past midnight.
fn format_cell(value: &Data, is_elapsed_time: bool) -> String {
    match value {
        // A line break in a cell would make line numbers differ from row numbers.
        Data::String(text) => text.replace(['\r', '\n'], " "),
        Data::DurationIso(text) => match text.parse() {
            Ok(duration) => convert_to_days(duration).to_string(),
            Err(_) => text.clone(),
        },
        Data::DateTime(days) if days.is_duration() || is_elapsed_time && days.as_f64() < MAX_ELAPSED_DAYS => {
            days.as_f64().to_string()
        }
        Data::DateTime(datetime) => match datetime.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, 0) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, milli) => {
                format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}")
            }
        },
        _ => value.to_string(),
    }
}

/// One line for each row from the sheet's first, without the columns that hold nothing.
fn write_csv(sheet_name: &str, cells: &Cells, cell_bytes: &mut u64) -> Result<String> {
    let columns: BTreeSet<u32> = cells.keys().map(|&(_, column)| column).collect();
    let last_row = cells.last_key_value().map_or(0, |(&(row, _), _)| row);
    let row_count = last_row as usize + 1;
    let area = row_count.saturating_mul(columns.len());
    if area > MAX_SPARSE_AREA.max(100 * cells.len()) {
        return Err(Error::limit(format!(
            "sheet {} has only {} cells, spread over {row_count} rows; clear the stray ones far from the table",
            quoted(sheet_name),
            cells.len()
        )));
    }
    add_bytes(cell_bytes, area as u64)?;
    let elapsed_time_columns: BTreeSet<u32> = cells
        .iter()
        .filter(|(_, value)| matches!(value, Data::DateTime(days) if days.as_f64() < 1.0))
        .map(|(&(_, column), _)| column)
        .collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in 0..=last_row {
        let record = columns.iter().map(|column| match cells.get(&(row, *column)) {
            Some(value) => format_cell(value, elapsed_time_columns.contains(column)),
            None => String::new(),
        });
        writer.write_record(record).map_err(make_read_error)?;
    }
    String::from_utf8(writer.into_inner().map_err(make_read_error)?).map_err(make_read_error)
}
