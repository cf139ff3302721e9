//! Finds the header and the delimiter together: they are the pair that shows most of the requested names.
//!
//! A dialect sniffer does not know those names, and takes `time y` for one column and `1;0,5` for `1;0` and `5`.

use std::collections::HashSet;

use super::Wanted;
use super::names::loose_key;
use super::numbers::may_be_value;
use super::records::{NO_DELIMITER, Records, WHITESPACE, collapse_whitespace};

/// In order of precedence, for a tie.
const DELIMITERS: [u8; 5] = [b',', b';', b'\t', b'|', WHITESPACE];
const MAX_HEADER_LINE: u64 = 1000;
/// How many lines below a line with requested names to look for a better one, in case that line was only a note.
const LOOK_AHEAD: u64 = 30;

pub struct Header {
    pub names: Vec<String>,
    pub line: u64,
    pub delimiter: u8,
    /// R's `write.table` starts each row with a name that has no cell in the header. `names` then starts with `""`.
    pub has_row_names: bool,
    /// How many of the requested names are in `names`.
    pub match_count: usize,
    is_comment: bool,
    /// Whether no other name could be a value.
    is_all_text: bool,
    /// The number of values below `names` in the next row.
    next_value_count: usize,
}

impl Header {
    /// Describes the current record as a candidate for the header.
    fn new(record: &Records, delimiter: u8, keys: &HashSet<String>) -> Self {
        let mut names = rejoin_indices(record.cells());
        if delimiter == WHITESPACE && record.cell(0) == "#" {
            names.remove(0);
        }
        let mut matched_keys = HashSet::new();
        let mut is_all_text = true;
        for name in &names {
            match keys.get(&loose_key(name)) {
                Some(key) => drop(matched_keys.insert(key)),
                None => is_all_text &= !is_value(name),
            }
        }
        Self {
            names,
            line: record.line,
            delimiter,
            has_row_names: false,
            match_count: matched_keys.len(),
            is_comment: record.is_comment(),
            is_all_text,
            next_value_count: 0,
        }
    }

    /// The number of names, less any empty ones at the end.
    fn count_columns(&self) -> usize {
        self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)
    }

    fn compute_rank(&self) -> (usize, bool, bool, usize, usize) {
        (self.match_count, self.is_all_text, !self.is_comment, self.next_value_count, self.count_columns())
    }

    /// Completes the candidate from the row below it. Returns `None` if that row shows that it is prose.
    fn check_against_row(mut self, row: &Records) -> Option<Self> {
        if row.width() == self.names.len() + 1 && self.starts_with_row_name(row) {
            self.has_row_names = true;
            self.names.insert(0, String::new());
        }
        self.next_value_count = row.cells().take(self.count_columns()).filter(|cell| is_value(cell)).count();
        let mut extra_cells = row.cells().skip(self.names.len()).take_while(|cell| !cell.starts_with('#'));
        let is_aligned = self.next_value_count > 0 && extra_cells.all(str::is_empty);
        let may_be_prose = self.is_comment || self.delimiter == WHITESPACE;
        (!may_be_prose || is_aligned && row.width() >= self.names.len()).then_some(self)
    }

    /// After a comma or a semicolon, only a quoted row number differs from a value that is split at its decimal comma.
    fn starts_with_row_name(&self, row: &Records) -> bool {
        let is_quoted = row.raw.starts_with('"') && row.raw.matches('"').count() < 2 * row.width();
        let is_row_name = match self.delimiter {
            WHITESPACE | b'\t' => is_quoted || row.cell(0) == "1" && self.names.len() > 1,
            _ => is_quoted && row.cell(0).parse::<u64>().is_ok(),
        };
        is_row_name && !row.cell(row.width() - 1).is_empty()
    }

    /// Whether `self` replaces `best`, which was found with a delimiter of higher precedence.
    fn overrides(&self, best: &Self) -> bool {
        // `time (d)<tab>y` has two columns, although its spaces would show one more name.
        let splits_names = self.delimiter == WHITESPACE
            && self.line == best.line
            && best.names.len() > 1
            && (best.match_count > 0 || self.match_count == 0);
        !splits_names && self.compute_rank() > best.compute_rank()
    }
}

/// `None` if the text has no cell that holds anything.
pub fn find(text: &str, requested: &[Wanted]) -> Option<Header> {
    let keys: HashSet<String> = requested.iter().map(|column| loose_key(&column.header)).collect();
    let mut best: Option<Header> = None;
    for delimiter in DELIMITERS {
        let matched = best.as_ref().filter(|best| best.match_count > 0);
        let line_count = matched.map_or(MAX_HEADER_LINE, |best| best.line + LOOK_AHEAD) + 1;
        let prefix = &text[..text.split_inclusive('\n').take(line_count as usize).map(str::len).sum()];
        let candidate = match delimiter {
            b',' => find_best_line(prefix, delimiter, &keys),
            _ if !prefix.contains(char::from(delimiter)) => None,
            WHITESPACE => find_best_line(&collapse_whitespace(prefix), delimiter, &keys),
            _ => find_best_line(prefix, delimiter, &keys),
        };
        if let Some(candidate) = candidate
            && best.as_ref().is_none_or(|best| candidate.overrides(best))
        {
            best = Some(candidate);
        }
    }
    let mut header = best?;
    if header.names.len() == 1 {
        header.delimiter = NO_DELIMITER;
    }
    Some(header)
}

fn find_best_line(text: &str, delimiter: u8, keys: &HashSet<String>) -> Option<Header> {
    let mut records = Records::new(text, delimiter);
    let mut search = Search::default();
    // The last line that is not a comment, and the comments after it. NumPy writes the header as a comment.
    let mut pending: Vec<Header> = Vec::new();
    while records.advance_including_comments() && !search.has_ended(records.line) {
        if records.cells().all(str::is_empty) {
            continue;
        }
        if !records.is_comment() {
            for candidate in pending.drain(..).filter_map(|candidate| candidate.check_against_row(&records)) {
                search.consider_line(candidate);
            }
        }
        pending.push(Header::new(&records, delimiter, keys));
    }
    if let Some(last) = pending.into_iter().find(|candidate| !candidate.is_comment && delimiter != WHITESPACE) {
        search.consider_line(last);
    }
    search.best
}

/// The search from top to bottom with one delimiter.
#[derive(Default)]
struct Search {
    best: Option<Header>,
    has_rows_below_best: bool,
    max_text_column_count: usize,
}

impl Search {
    fn has_ended(&self, line: u64) -> bool {
        self.has_rows_below_best
            && self.best.as_ref().is_some_and(|best| best.match_count > 0 && line > best.line + LOOK_AHEAD)
    }

    fn consider_line(&mut self, candidate: Header) {
        let is_better = match &self.best {
            None => true,
            // A row of data under some header, even if one of its cells happens to spell a requested name.
            Some(_) if !candidate.is_all_text && candidate.count_columns() <= self.max_text_column_count => false,
            // A header that is merely repeated must not hide the rows above it.
            Some(best) if best.match_count > 0 && self.has_rows_below_best => candidate.match_count > best.match_count,
            Some(best) => candidate.compute_rank() > best.compute_rank(),
        };
        if candidate.is_all_text && !candidate.is_comment {
            self.max_text_column_count = self.max_text_column_count.max(candidate.count_columns());
        }
        self.has_rows_below_best = !is_better && (self.has_rows_below_best || !candidate.is_all_text);
        if is_better {
            self.best = Some(candidate);
        }
    }
}

fn is_value(cell: &str) -> bool {
    !cell.is_empty() && may_be_value(cell)
}

/// Puts an unquoted `y[1,2]` back together.
fn rejoin_indices<'a>(cells: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for cell in cells {
        let ends_indices = cell.split_once(']').is_some_and(|(index, _)| index.trim().parse::<usize>().is_ok());
        match names.last_mut() {
            Some(name) if ends_indices && name.rfind('[') > name.rfind(']') => name.extend([",", cell]),
            _ => names.push(cell.to_owned()),
        }
    }
    names
}
