//! The columns that no name of the model matches, but which show the order of the rows or a grouping of them.

use csv::StringRecord;

use super::{dates, numbers};

/// Headers of columns that order the rows, even if they hold plain numbers.
#[rustfmt::skip]
const TIME_HEADERS: &[&str] = &[
    "date", "dates", "datetime", "date time", "date_time", "timestamp", "time", "day", "week", "month", "quarter",
    "year", "yyyymm",
];
/// Headers of columns that label a series, even if they hold plain numbers.
const GROUP_HEADERS: &[&str] =
    &["group", "series", "site", "station", "location", "region", "subject", "patient", "id"];

#[derive(Clone, Debug)]
pub struct UnusedColumn {
    /// The index of the column's header.
    pub index: usize,
    /// The text of each row.
    pub cells: StringRecord,
}

impl UnusedColumn {
    /// An empty column to collect the cells in, unless its first cell and header show that it holds measurements.
    pub fn select(index: usize, header: &str, first_cell: &str) -> Option<Self> {
        let is_informative = !numbers::is_number(first_cell)
            || numbers::is_missing(first_cell)
            || first_cell.parse().is_ok_and(|number| dates::parse_yyyymmdd(number).is_some())
            || is_time_header(header)
            || is_group_header(header);
        is_informative.then(|| Self { index, cells: StringRecord::new() })
    }

    pub fn has_numbers(&self) -> bool {
        self.cells.iter().any(|cell| numbers::is_number(cell) && !numbers::is_missing(cell))
    }

    pub fn has_text(&self) -> bool {
        self.cells.iter().any(|cell| !numbers::is_number(cell))
    }
}

/// A unit in brackets is ignored. `T` is not a time, since it is as often a temperature.
pub fn is_time_header(header: &str) -> bool {
    let name = header.split(['(', '[']).next().unwrap_or(header).trim();
    name == "t" || TIME_HEADERS.contains(&name.to_lowercase().as_str())
}

/// `site`, `site_id` and `SiteID` are all group headers.
pub fn is_group_header(header: &str) -> bool {
    let header = header.to_lowercase();
    let stem = header.strip_suffix("id").unwrap_or(&header).trim_end_matches(['_', ' ', '.']);
    GROUP_HEADERS.contains(&header.as_str()) || GROUP_HEADERS.contains(&stem)
}
