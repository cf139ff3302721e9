//! Checks that the rows of a table are one series, in order of time.

use std::collections::HashMap;

use super::table::{Table, quoted};
use super::unused::{UnusedColumn, is_group_header, is_time_header};
use super::{dates, numbers};
use crate::error::Result;

/// Local times go back by up to an hour when daylight saving ends. In days, with a margin for rounding.
const MAX_CLOCK_CHANGE: f64 = 1.001 / 24.0;
const ORDER_ADVICE: &str = "if the rows are one series, sort them by time, oldest first; \
                            if they are several, run one job for each group of rows";

impl Table {
    /// Checks the order of `times`, the table's own time column.
    pub fn check_times(&self, times: &[f64]) -> Result<()> {
        self.check_single_series(times, None)?;
        match find_decrease(times, 0.0) {
            Some(row) => Err(self.make_row_error(row, format!("the time goes back; {ORDER_ADVICE}"))),
            None => Ok(()),
        }
    }

    /// For a table with no time column, checks that no other column contradicts the order of the rows. Returns the
    /// header of the first column of dates.
    pub fn check_implicit_times(&self) -> Result<Option<&str>> {
        let mut date_header = None;
        for column in &self.unused_columns {
            let header = self.headers()[column.index].as_str();
            if dates::are_increasing_iso_dates(&column.cells) {
                date_header.get_or_insert(header);
                continue;
            }
            let readings = dates::list_readings(&column.cells);
            // Of the ways to read ambiguous dates, one that is in order is enough.
            let ordered = readings.iter().find(|days| find_decrease(days, MAX_CLOCK_CHANGE).is_none());
            let descending = readings.iter().find(|days| is_descending(days));
            let Some(days) = ordered.or(descending).or(readings.first()) else { continue };
            if ordered.is_some() || is_descending(days) || is_time_header(header) {
                self.check_single_series(days, Some(column.index))?;
                self.check_unused_times(column, days, if is_descending(days) { 0.0 } else { MAX_CLOCK_CHANGE })?;
                date_header.get_or_insert(header);
            }
        }
        if date_header.is_none() {
            self.check_numeric_time_columns()?;
        }
        Ok(date_header)
    }

    /// Checks columns such as `year` or `day`. These may wrap around, so only a steady decrease is an error.
    fn check_numeric_time_columns(&self) -> Result<()> {
        let mut columns = Vec::new();
        for column in self.unused_columns.iter().filter(|column| is_time_header(&self.headers()[column.index])) {
            let times: Option<Vec<f64>> = column.cells.iter().map(numbers::plain).collect();
            columns.extend(times.map(|times| (column, times)));
        }
        for (column, times) in &columns {
            // One decrease may be December to January.
            let decrease_count = times.windows(2).filter(|pair| pair[1] < pair[0]).count();
            if is_descending(times) && decrease_count > 1 {
                self.check_unused_times(column, times, 0.0)?;
            }
        }
        match columns.as_slice() {
            [(column, times)] if find_decrease(times, 0.0).is_none() => {
                self.check_single_series(times, Some(column.index))
            }
            _ => Ok(()),
        }
    }

    fn check_unused_times(&self, column: &UnusedColumn, times: &[f64], tolerance: f64) -> Result<()> {
        let Some(row) = find_decrease(times, tolerance) else { return Ok(()) };
        let header = quoted(&self.headers()[column.index]);
        let cell = quoted(&column.cells[row]);
        let problem = format!(
            "the column {header} goes back in time at {cell}, and rows are read from first to last; {ORDER_ADVICE}; \
             if it is not their time, remove the column"
        );
        Err(self.make_row_error(row, problem))
    }

    /// Refuses long format: rows that share a time and differ in a label. `time_index` is the unused column, if any,
    /// that `times` come from.
    fn check_single_series(&self, times: &[f64], time_index: Option<usize>) -> Result<()> {
        if self.unused_columns.is_empty() || times.is_sorted_by(|earlier, later| earlier < later) {
            return Ok(());
        }
        let mut rows: Vec<usize> = (0..times.len()).collect();
        rows.sort_by(|&a, &b| times[a].total_cmp(&times[b]));
        let rows_by_time: Vec<&[usize]> = rows.chunk_by(|&a, &b| times[a] == times[b]).collect();
        for column in self.unused_columns.iter().filter(|column| Some(column.index) != time_index) {
            let header = &self.headers()[column.index];
            if (is_group_header(header) || column.has_text())
                && let Some([first_row, second_row]) = find_separated_rows(column, &rows_by_time)
            {
                let problem = format!(
                    "this row has the same time as {} but another value in the column {} ({} and {}), so the table \
                     holds several series; run one job for each group of rows, or remove the column to keep them \
                     as one series of repeated measurements",
                    self.place(first_row),
                    quoted(header),
                    quoted(&column.cells[first_row]),
                    quoted(&column.cells[second_row]),
                );
                return Err(self.make_row_error(second_row, problem));
            }
        }
        Ok(())
    }
}

/// The first two rows with one time and different labels, if `column` labels series. It does if it separates the rows
/// at most repeated times, unlike a quality flag, and if a label recurs at another time, unlike a sample's identifier.
fn find_separated_rows(column: &UnusedColumn, rows_by_time: &[&[usize]]) -> Option<[usize; 2]> {
    let mut first_pair = None;
    let mut separated_count = 0;
    let mut has_recurring_label = rows_by_time.len() == 1;
    let mut time_index_by_label = HashMap::new();
    for (time_index, rows) in rows_by_time.iter().enumerate() {
        let mut first_row = None;
        let mut pair = None;
        for &row in rows.iter().filter(|&&row| !column.cells[row].is_empty()) {
            let label = &column.cells[row];
            has_recurring_label =
                has_recurring_label || *time_index_by_label.entry(label).or_insert(time_index) != time_index;
            let first_row = *first_row.get_or_insert(row);
            if label != &column.cells[first_row] {
                pair.get_or_insert([first_row, row]);
            }
        }
        separated_count += usize::from(pair.is_some());
        first_pair = first_pair.or(pair);
    }
    let repeated_count = rows_by_time.iter().filter(|rows| rows.len() > 1).count();
    first_pair.filter(|_| has_recurring_label && 2 * separated_count > repeated_count)
}

/// The first row whose time is more than `tolerance` before the previous time that is not missing.
fn find_decrease(times: &[f64], tolerance: f64) -> Option<usize> {
    let mut previous = f64::NEG_INFINITY;
    for (row, &time) in times.iter().enumerate().filter(|(_, time)| !time.is_nan()) {
        if time < previous - tolerance {
            return Some(row);
        }
        previous = time;
    }
    None
}

fn is_descending(times: &[f64]) -> bool {
    times.iter().filter(|time| !time.is_nan()).is_sorted_by(|earlier, later| earlier >= later)
        && find_decrease(times, 0.0).is_some()
}
