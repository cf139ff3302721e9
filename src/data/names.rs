//! Which header a wanted name refers to.

use std::collections::HashMap;

use super::table::quoted;
use crate::error::{Error, Result};

/// `y[1,2]` as `y` and its indices. `y[1][2]`, `y[1;2]` and `y[ 1 2 ]` are the same.
pub fn split_indices(name: &str) -> Option<(&str, Vec<usize>)> {
    let (array, indices) = name.strip_suffix(']')?.split_once('[')?;
    let indices = indices.split([',', ';', ' ', '[', ']']).filter(|index| !index.is_empty());
    Some((array.trim_end(), indices.map(|index| index.parse().ok()).collect::<Option<_>>()?))
}

fn ignoring_layout(name: &str) -> String {
    match split_indices(name.trim()) {
        Some((array, indices)) => format!("{array}{indices:?}"),
        None => name.trim().to_owned(),
    }
}

/// The same for any two spellings that may match. A header line that is a comment has a `#` before its first name.
pub fn loose_key(name: &str) -> String {
    ignoring_layout(name.strip_prefix('#').filter(|rest| !rest.is_empty()).unwrap_or(name)).to_lowercase()
}

/// The position in `headers` of each name. Closer spellings are matched first, and a header that is taken is not
/// offered to a looser one, so that `I` never stands in for `i` in a model that has both.
pub fn positions(names: &[&str], headers: &[String], what: &str) -> Result<Vec<Option<usize>>> {
    let mut found = vec![None; names.len()];
    let mut taken_by: Vec<Option<&str>> = vec![None; headers.len()];
    for key in [str::to_owned, ignoring_layout, loose_key] {
        let mut free: HashMap<String, Vec<usize>> = HashMap::new();
        for position in (0..headers.len()).filter(|&position| taken_by[position].is_none()) {
            free.entry(key(&headers[position])).or_default().push(position);
        }
        for (&name, found) in names.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
            match free.get(&key(name)).map_or(&[][..], Vec::as_slice) {
                [] => {}
                &[position] => {
                    if let Some(other) = taken_by[position].replace(name).filter(|&other| other != name) {
                        let header = quoted(&headers[position]);
                        return Err(Error::data(format!(
                            "{what}: column {header} could be `{other}` or `{name}`; spell it as one of them"
                        )));
                    }
                    *found = Some(position);
                }
                &[first, second, ..] => {
                    let [first, second] = [first, second].map(|at| format!("{} ({})", at + 1, quoted(&headers[at])));
                    return Err(Error::data(format!(
                        "{what}: columns {first} and {second} could both be `{name}`; rename one"
                    )));
                }
            }
        }
    }
    Ok(found)
}
