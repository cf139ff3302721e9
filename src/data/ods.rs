//! The memory that an .ods workbook takes once its repeated rows and cells are expanded.
//!
//! calamine expands them as it opens the file, so a few hundred bytes can ask for gigabytes.

use std::io::BufRead;

use calamine::Data;
use quick_xml::events::{BytesStart, Event};

/// calamine holds a value and a formula for every cell of a sheet's used range.
const CELL_BYTES: f64 = (size_of::<Data>() + size_of::<String>()) as f64;

/// The extent of one sheet so far. Counts are f64, because products of repeat counts overflow integers.
#[derive(Default)]
struct Extent {
    /// Up to the end of the current row, and of the current cell.
    row_count: f64,
    column_count: f64,
    /// Up to the last cell that is not empty. Empty ones after it are not expanded.
    used_row_count: f64,
    used_column_count: f64,
    row_repeat_count: f64,
    /// The copies of the current cell, or zero if it is empty.
    cell_copy_count: f64,
}

impl Extent {
    fn start_row(&mut self, row: &BytesStart) {
        self.row_repeat_count = read_count(row, "table:number-rows-repeated");
        self.row_count += self.row_repeat_count;
        self.column_count = 0.0;
        self.cell_copy_count = 0.0;
    }

    fn start_cell(&mut self, cell: &BytesStart) {
        let repeat_count = read_count(cell, "table:number-columns-repeated");
        self.column_count += repeat_count;
        self.cell_copy_count = 0.0;
        let mut keys = cell.attributes().flatten().map(|attribute| attribute.key.0);
        if keys.any(|key| key.starts_with("office:") || key == "table:formula") {
            self.cell_copy_count = repeat_count * self.row_repeat_count;
            self.used_row_count = self.row_count;
            self.used_column_count = self.used_column_count.max(self.column_count);
        }
    }

    fn compute_bytes(&self) -> f64 {
        self.used_row_count * self.used_column_count * CELL_BYTES
    }
}

fn read_count(element: &BytesStart, attribute: &str) -> f64 {
    let count = element.try_get_attribute(attribute).ok().flatten().and_then(|count| count.value.parse::<u64>().ok());
    count.unwrap_or(1).max(1) as f64
}

/// `content` is the archive's `content.xml`. A cell's XML stands in for the length of its text.
pub fn estimate_expanded_bytes(content: impl BufRead) -> quick_xml::Result<u64> {
    let mut reader = quick_xml::Reader::from_reader(content);
    let mut buffer = Vec::new();
    let mut extent = Extent::default();
    let mut byte_count = 0.0;
    loop {
        let start = reader.buffer_position();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) | Event::Empty(element) => match element.name().0 {
                "table:table" => byte_count += std::mem::take(&mut extent).compute_bytes(),
                "table:table-row" => extent.start_row(&element),
                "table:table-cell" | "table:covered-table-cell" => extent.start_cell(&element),
                "text:s" => byte_count += extent.cell_copy_count * read_count(&element, "text:c"),
                _ => {}
            },
            Event::Eof => return Ok((byte_count + extent.compute_bytes()) as u64),
            _ => {}
        }
        byte_count += extent.cell_copy_count * (reader.buffer_position() - start) as f64;
        buffer.clear();
    }
}
