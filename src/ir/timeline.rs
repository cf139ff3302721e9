//! The rows that a filter goes through: their times, observations and inputs.

use super::graph::Clock;
use crate::data::format_date;
use crate::error::{Error, Result};
use crate::math::random::{threefry, uniform};
use crate::math::scalar::{Bits, Scalar};
use serde::{Deserialize, Serialize};

/// The relative error of a time that was saved with 15 digits, or accumulated from many steps.
const INPUT_TIME_TOLERANCE: f64 = 1e-13;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    /// One value for each row.
    ByRow(Vec<f64>),
    /// Values at increasing times, interpolated linearly or else held.
    OnGrid { name: String, times: Vec<f64>, values: Vec<f64>, held: bool },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// `t0`, or the time of the last row before a checkpoint.
    pub start: f64,
    /// How many rows came before these, in a run that is resumed.
    pub rows_before: usize,
    pub times: Vec<f64>,
    /// A column for each observation, with NaN where it is missing.
    pub observations: Vec<Vec<f64>>,
    pub inputs: Vec<Input>,
    /// Whether the times are days since 1970, given as dates.
    pub has_dates: bool,
    /// The job's seed.
    pub seed: u64,
    /// Whether each time has two rows: one that looks ahead, and one that moves. All rows are then counted so.
    #[serde(skip)]
    pub is_halved: bool,
}

impl Timeline {
    pub fn rows(&self) -> usize {
        self.times.len() << u8::from(self.is_halved)
    }

    pub fn halved(&self) -> Self {
        Self { rows_before: 2 * self.rows_before, is_halved: true, ..self.clone() }
    }

    /// The first `rows` rows.
    pub fn head(&self, rows: usize) -> Self {
        let head = |column: &Vec<f64>| column[..rows.min(column.len())].to_vec();
        let input =
            |input: &Input| if let Input::ByRow(values) = input { Input::ByRow(head(values)) } else { input.clone() };
        Self {
            times: head(&self.times),
            observations: self.observations.iter().map(head).collect(),
            inputs: self.inputs.iter().map(input).collect(),
            ..*self
        }
    }

    /// The rows up to the last that has an observation.
    pub fn observed_rows(&self) -> usize {
        let last = |column: &Vec<f64>| column.iter().rposition(|value| !value.is_nan());
        self.observations.iter().filter_map(last).max().map_or(0, |row| row + 1)
    }

    /// Whether the row runs `initial`.
    pub fn starts(&self, row: usize) -> bool {
        self.rows_before + row == 0
    }

    /// Whether the row runs `transition`.
    pub fn moves(&self, row: usize) -> bool {
        self.read(Clock::Moves, row, 0) == 1.0
    }

    /// A time as the user wrote it.
    pub fn format_time(&self, time: f64) -> String {
        if self.has_dates { format_date(time) } else { time.to_string() }
    }

    /// Where a row stands, for messages.
    pub fn place(&self, row: usize) -> String {
        let shift = u8::from(self.is_halved);
        format!("row {} (time {})", ((self.rows_before + row) >> shift) + 1, self.format_time(self.times[row >> shift]))
    }

    pub(super) fn read(&self, clock: Clock, given: usize, turn: u32) -> f64 {
        let shift = u8::from(self.is_halved);
        let row = given >> shift;
        let from = || if row == 0 { self.start } else { self.times[row - 1] };
        match clock {
            Clock::Starts => self.starts(given).into(),
            Clock::LooksAhead => (self.is_halved && given.is_multiple_of(2)).into(),
            Clock::Moves => (self.times[row] > from()).into(),
            Clock::From => from(),
            Clock::To => self.times[row],
            Clock::Turn => turn.into(),
            Clock::Observed(index) => Some(self.observations[index][row]).filter(|y| !y.is_nan()).unwrap_or(1.0),
            Clock::Present(index) => (!self.observations[index][row].is_nan()).into(),
            Clock::Input(index) => match &self.inputs[index] {
                Input::ByRow(values) => values[row],
                Input::OnGrid { .. } => unreachable!("the program was compiled for these inputs"),
            },
            Clock::TieBreak(index) => {
                let key = [self.seed as u32, (self.seed >> 32) as u32, 0, 0];
                let counter = [((self.rows_before >> shift) + row) as u32, index as u32, 1, 0];
                uniform::<Scalar<f64>>(threefry(key.map(Bits), counter.map(Bits))[0]).0
            }
        }
    }

    /// Removes the floating-point noise from a time that was computed from the two ends of `row`.
    pub(super) fn round_step_time(&self, row: usize, time: f64) -> f64 {
        let start = self.read(Clock::From, row, 0);
        let end = self.read(Clock::To, row, 0);
        round_time(time, start.abs().max(end.abs()))
    }

    pub(super) fn input_at(&self, index: usize, time: f64) -> Result<f64> {
        let Input::OnGrid { name, times, values, held } = &self.inputs[index] else {
            unreachable!("the program was compiled for these inputs")
        };
        let (first, last) = (times[0], times[times.len() - 1]);
        let slack = compute_input_tolerance(times, time);
        if *held && time < first - slack {
            let first = self.format_time(first);
            return Err(Error::data(format!(
                "the input `{name}` is needed before time {first}, which is its first point in `inputs`; \
                 add a point at `t0`, {}",
                self.format_time(self.start.min(time))
            )));
        }
        if !*held && !(first - slack..=last + slack).contains(&time) {
            let [time, first, last] = [time, first, last].map(|time| self.format_time(time));
            return Err(Error::data(format!(
                "the input `{name}` is needed at time {time}, but `inputs` only covers {first} to {last}"
            )));
        }
        // Most grids are even, and need no search.
        let guess = ((time - first) / (last - first) * (times.len() - 1) as f64) as usize;
        let before = match times.get(guess..guess.saturating_add(2)) {
            Some(&[low, high]) if (low..high).contains(&(time + slack)) => guess,
            _ => times.partition_point(|&other| other <= time + slack).max(1) - 1,
        };
        if *held || before + 1 == times.len() {
            return Ok(values[before]);
        }
        let share = ((time - times[before]) / (times[before + 1] - times[before])).max(0.0);
        Ok(values[before] + share * (values[before + 1] - values[before]))
    }
}

/// Returns the distance within which `time` counts as equal to a point of an input's grid `times`.
pub fn compute_input_tolerance(times: &[f64], time: f64) -> f64 {
    INPUT_TIME_TOLERANCE * times[0].abs().max(time.abs())
}

/// Returns the short decimal that `time` misses by rounding alone, or else `time` itself.
///
/// The third step of 0.1 must be at 0.3, or a pulse written `t >= 0.3` would move with the step size. `magnitude` is
/// that of the largest value that `time` was computed from, which bounds the rounding error.
pub fn round_time(time: f64, magnitude: f64) -> f64 {
    let scale = if magnitude < 1e5 { 1e9 } else { 1e3 };
    // Adding zero turns -0 into 0.
    let short = (time * scale).round() / scale + 0.0;
    if (short - time).abs() <= 4.0 * f64::EPSILON * magnitude { short } else { time }
}
