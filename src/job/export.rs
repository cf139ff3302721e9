//! A result as one table.

use super::outcome::Outcome;
use crate::inference::Series;
use serde_json::Value;
use std::borrow::Borrow;
use std::iter::repeat_n;

enum Cell<'a> {
    Number(f64),
    Text(&'a str),
}

impl Cell<'_> {
    /// Numbers are as `Display` writes them, but sooner.
    fn write(&self, text: &mut String) {
        match *self {
            Self::Text(own) => text.push_str(own),
            Self::Number(number) if (1e-4..1e15).contains(&number.abs()) => {
                let mut digits = zmij::Buffer::new();
                let digits = digits.format_finite(number);
                text.push_str(digits.strip_suffix(".0").unwrap_or(digits));
            }
            Self::Number(number) => text.push_str(&number.to_string()),
        }
    }
}

/// Its cells are made as they are written, since a table of them would be many times the size of the result.
type Column<'a> = (String, Box<dyn Iterator<Item = Cell<'a>> + 'a>);

fn numbers<'a>(header: impl Into<String>, values: impl IntoIterator<Item: Borrow<f64>> + 'a) -> Column<'a> {
    (header.into(), Box::new(values.into_iter().map(|value| Cell::Number(*value.borrow()))))
}

fn with_gaps<'a>(header: impl Into<String>, values: &'a [Option<f64>]) -> Column<'a> {
    (header.into(), Box::new(values.iter().map(|value| value.map_or(Cell::Text(""), Cell::Number))))
}

fn series_columns<'a>(name: &str, series: &'a Series) -> Vec<Column<'a>> {
    let moments = [numbers(format!("{name}_mean"), &series.mean), numbers(format!("{name}_sd"), &series.sd)];
    let quantiles = series.quantiles.iter().map(|(level, values)| numbers(format!("{name}_q{level}"), values));
    let pit = series.pit.iter().map(|pit| with_gaps(format!("{name}_pit"), pit));
    moments.into_iter().chain(quantiles).chain(pit).collect()
}

/// A column for each element of a parameter's draws.
fn draw_columns<'a>(name: &str, indices: &[String], draws: &[&Value]) -> Vec<Column<'a>> {
    let Some(parts) = draws.first().and_then(|first| first.as_array()) else {
        let header = if indices.is_empty() { name.to_owned() } else { format!("{name}[{}]", indices.join(",")) };
        return vec![numbers(header, draws.iter().map(|draw| draw.as_f64().unwrap_or(f64::NAN)).collect::<Vec<_>>())];
    };
    let part = |index: usize| {
        draw_columns(
            name,
            &[indices, &[index.to_string()]].concat(),
            &draws.iter().map(|draw| &draw[index]).collect::<Vec<_>>(),
        )
    };
    (0..parts.len()).flat_map(part).collect()
}

impl Outcome {
    /// A row for each draw of a fit, each row of each path, each row of a summary, or each likelihood.
    ///
    /// Headers start with a name from the model, and cells are numbers or dates, so a spreadsheet finds no formula.
    pub fn to_csv(&self) -> String {
        let (headers, mut columns): (Vec<_>, Vec<_>) = self.columns().into_iter().unzip();
        let (mut writer, mut text) = (csv::Writer::from_writer(Vec::new()), String::new());
        let mut write = || {
            writer.write_record(&headers)?;
            while !columns.is_empty() {
                for cells in &mut columns {
                    let Some(cell) = cells.next() else { return Ok(()) };
                    text.clear();
                    cell.write(&mut text);
                    writer.write_field(&text)?;
                }
                writer.write_record(None::<&str>)?;
            }
            csv::Result::Ok(())
        };
        write().expect("all columns are as long, and a vector takes any number of bytes");
        String::from_utf8(writer.into_inner().unwrap_or_default()).expect("every cell is text")
    }

    /// The times or the dates, so often over.
    fn times(&self, repeats: usize) -> Column<'_> {
        match &self.dates {
            Some(dates) => ("time".into(), Box::new(repeat_n(dates, repeats).flatten().map(|date| Cell::Text(date)))),
            None => numbers("time", repeat_n(&self.time, repeats).flatten().flatten()),
        }
    }

    fn columns(&self) -> Vec<Column<'_>> {
        let mut columns = Vec::new();
        if let Some(draws) = &self.draws {
            for (name, draws) in draws {
                columns.extend(draw_columns(name, &[], &draws.as_array().into_iter().flatten().collect::<Vec<_>>()));
            }
            let ends = self.final_state.iter().flatten();
            columns.extend(ends.map(|(name, values)| numbers(format!("{name}_final"), values)));
        } else if let Some(simulated) = self.simulated.as_ref().or(self.paths.as_ref()) {
            let paths = simulated.first().map_or(&[][..], |(_, paths)| paths);
            let numbered = paths.iter().enumerate().flat_map(|(path, rows)| repeat_n(path as f64, rows.len()));
            columns.extend([numbers("path", numbered), self.times(paths.len())]);
            columns.extend(simulated.iter().map(|(name, paths)| numbers(name, paths.iter().flatten())));
        } else if let Some(filtered) = self.filtered.as_ref().or(self.smoothed.as_ref()).or(self.forecast.as_ref()) {
            let all = filtered.iter().chain(self.predicted.iter().flatten());
            columns.push(self.times(1));
            columns.extend(all.flat_map(|(name, series)| series_columns(name, series)));
            columns.extend(self.ess.iter().map(|ess| numbers("ess", ess)));
            columns.extend(self.log_likelihood_increments.iter().map(|each| numbers("log_likelihood_increment", each)));
        } else {
            columns.extend(self.estimate.iter().flatten().map(|(name, values)| numbers(name, values.as_slice())));
            let values = self.log_likelihood.iter().map(|each| each.as_slice().iter().map(|value| value.0));
            columns.extend(values.map(|values| numbers("log_likelihood", values)));
            columns.extend(self.log_likelihood_se.iter().map(|each| with_gaps("log_likelihood_se", each.as_slice())));
        }
        columns
    }
}

#[test]
fn numbers_are_written_as_by_display() {
    for number in
        [0.0, -0.0, 3.0, -20.0, 0.1 + 0.2, 1e-4, 9.9e-5, 1950.019, 999_999_999_999_999.9, 1e21, f64::NEG_INFINITY]
    {
        let mut text = String::new();
        Cell::Number(number).write(&mut text);
        assert_eq!(text, number.to_string());
    }
}
