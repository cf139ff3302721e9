//! CSV records with their true line numbers, without blank lines and comments.

use std::io::Cursor;

use csv::{Position, Reader, ReaderBuilder, StringRecord};

/// The delimiter of text whose runs of spaces and tabs [`collapse_whitespace`] has reduced to one space.
pub const WHITESPACE: u8 = b' ';
/// ASCII's unit separator, which splits nothing: in a file of one column, a comma belongs to the number.
pub const NO_DELIMITER: u8 = 0x1f;
/// Small, because skipping a line discards the buffer.
const BUFFER_BYTES: usize = 1024;
/// Cells that spreadsheets write. A line that starts with one is a row, and skipping it would shift the later rows.
const SPREADSHEET_ERRORS: &[&str] =
    &["#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"];

/// A cursor over text whose lines end in `\n`.
pub struct Records<'a> {
    text: &'a str,
    delimiter: u8,
    reader: Reader<Cursor<&'a str>>,
    cells: StringRecord,
    /// The current record as written.
    pub raw: &'a str,
    /// The line that it starts on.
    pub line: u64,
    /// The first of the blank lines just above it.
    pub blank_above: Option<u64>,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(BUFFER_BYTES)
            .from_reader(Cursor::new(text));
        Self { text, delimiter, reader, cells: StringRecord::new(), raw: "", line: 0, blank_above: None }
    }

    /// Moves to the next record that is neither a blank line nor a comment, if there is one.
    pub fn advance(&mut self) -> bool {
        self.skip_lines(true);
        self.read_record()
    }

    pub fn advance_including_comments(&mut self) -> bool {
        self.skip_lines(false);
        self.read_record()
    }

    /// Moves to the record that starts on `line`, without parsing the lines above it.
    pub fn seek_line(&mut self, line: u64) {
        self.seek(self.text.split_inclusive('\n').take(line as usize - 1).map(str::len).sum(), line);
        self.read_record();
    }

    pub fn is_comment(&self) -> bool {
        is_comment(self.raw, self.delimiter)
    }

    fn seek(&mut self, offset: usize, line: u64) {
        let mut position = Position::new();
        position.set_byte(offset as u64).set_line(line);
        self.reader.seek(position).expect("seeking in memory cannot fail");
    }

    fn skip_lines(&mut self, skips_comments: bool) {
        self.blank_above = None;
        let rest = self.rest();
        if !rest.starts_with(|first: char| first == '#' || first.is_whitespace()) {
            return;
        }
        let mut skipped_bytes = 0;
        let mut line_number = self.reader.position().line();
        for line in rest.split_inclusive('\n') {
            if line.trim().is_empty() && !line.contains(char::from(self.delimiter)) {
                self.blank_above.get_or_insert(line_number);
            } else if !(skips_comments && is_comment(line, self.delimiter)) {
                break;
            }
            skipped_bytes += line.len();
            line_number += 1;
        }
        if skipped_bytes > 0 {
            self.seek(self.text.len() - rest.len() + skipped_bytes, line_number);
        }
    }

    fn read_record(&mut self) -> bool {
        let rest = self.rest();
        self.line = self.reader.position().line();
        // Reading cannot fail: the text is UTF-8 in memory, the delimiter is ASCII, and any width is allowed.
        let has_record = self.reader.read_record(&mut self.cells).unwrap_or(false);
        self.raw = &rest[..rest.len() - self.rest().len()];
        has_record
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// Empty past the end of the record.
    pub fn cell(&self, position: usize) -> &str {
        let cell = self.cells.get(position).unwrap_or("");
        // Most cells have nothing to trim, and this check is much faster than trimming.
        if let [first, .., last] = cell.as_bytes()
            && first.is_ascii_alphanumeric()
            && last.is_ascii_alphanumeric()
        {
            return cell;
        }
        let cell = cell.trim();
        // The reader leaves the quotes on a cell that has a space before them.
        cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).map_or(cell, str::trim)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|position| self.cell(position))
    }

    /// The text after the current record.
    pub fn rest(&self) -> &'a str {
        self.text.get(self.reader.position().byte() as usize..).unwrap_or("")
    }

    /// Whether a quote that was never properly closed has swallowed later lines, which the reader allows.
    pub fn has_stray_quote(&self) -> bool {
        if !self.raw.trim_end().contains('\n') {
            return false;
        }
        let mut raw = self.raw;
        for cell in self.cells.iter().filter(|cell| cell.contains('\n')) {
            match raw.split_once(&format!("\"{}\"", cell.replace('"', "\"\""))) {
                Some((_, after)) => raw = after,
                None => return true,
            }
        }
        false
    }
}

fn is_comment(line: &str, delimiter: u8) -> bool {
    let line = line.trim_start_matches(' ');
    if !line.starts_with('#') {
        return false;
    }
    let first_cell = line.split(char::from(delimiter)).next().unwrap_or(line).trim();
    // Spreadsheets also fill a cell with `#` if its value does not fit.
    let is_overflow = delimiter != WHITESPACE
        && line.contains(char::from(delimiter))
        && first_cell.starts_with("###")
        && first_cell.bytes().all(|byte| byte == b'#');
    !is_overflow && !SPREADSHEET_ERRORS.iter().any(|error| first_cell.eq_ignore_ascii_case(error))
}

/// Trims each line, and replaces each run of spaces and tabs in it by one space.
pub fn collapse_whitespace(text: &str) -> String {
    let mut collapsed = String::with_capacity(text.len() + 1);
    for line in text.lines() {
        let mut words = line.split_ascii_whitespace();
        collapsed.extend(words.next());
        collapsed.extend(words.flat_map(|word| [" ", word]));
        collapsed.push('\n');
    }
    collapsed
}
