//! How a series of times is spaced: whether it is even, which `time_step` fits it, and how it continues.

use super::calendar::{MonthGrid, WorkingWeek};
use super::spec::{CalendarUnit, TimeStep};
use crate::error::readable;
use crate::ir::{ROUNDING_TOLERANCE, round_time};

const MILLISECONDS_PER_DAY: f64 = 86_400_000.0;

/// A gap of more steps than this gets no wider tolerance, so that a tenth of a step is never accepted.
const MAX_TOLERANCE_STEPS: f64 = 100.0;

/// A suggested `time_step` is at least the smallest gap divided by this.
const MAX_GAP_DIVISOR: u32 = 10;

/// The rule that gives the times after a series' last row.
#[derive(Clone, Copy, Debug)]
pub enum Cadence {
    Fixed(f64),
    Months { grid: MonthGrid, month_count: i64 },
    WorkingDays(WorkingWeek),
}

impl Cadence {
    /// Infers the cadence of the strictly increasing `times`. Returns `None` for fewer than two.
    pub fn infer(times: &[f64], has_dates: bool) -> Option<Self> {
        let mut gaps = compute_gaps(times);
        let last_gap = *gaps.last()?;
        if has_dates && let Some(grid) = MonthGrid::infer(times) {
            let month_count = count_month_gaps(&grid, times).into_iter().min()?;
            if month_count > 0 {
                return Some(Self::Months { grid, month_count });
            }
        }

        let magnitude = times[0].abs().max(times[gaps.len()].abs());
        let gap = if gaps.iter().all(|&gap| are_gaps_equal(gap, gaps[0])) {
            // The mean has less of the times' rounding error than any one gap.
            (times[gaps.len()] - times[0]) / gaps.len() as f64
        } else if !has_dates {
            last_gap
        } else if let Some(week) = WorkingWeek::infer(times) {
            return Some(Self::WorkingDays(week));
        } else {
            // The last gap may span a holiday or an absent row.
            gaps.sort_by(f64::total_cmp);
            gaps[(gaps.len() - 1) / 2]
        };
        Some(Self::Fixed(if has_dates { round_duration(gap, magnitude) } else { round_time(gap, magnitude) }))
    }

    /// Returns the `row_count` times after `last`, or `None` if a date would be past the year 9999.
    pub fn generate_times(&self, last: f64, row_count: usize) -> Option<Vec<f64>> {
        let rows = 1..=row_count as i64;
        match *self {
            Self::Fixed(gap) => Some(rows.map(|row| add_duration(last, gap * row as f64)).collect()),
            Self::Months { grid, month_count } => rows.map(|row| grid.add_months(last, month_count * row)).collect(),
            Self::WorkingDays(week) => {
                let times: Vec<f64> = week.iterate_after(last).take(row_count).collect();
                (times.len() == row_count).then_some(times)
            }
        }
    }
}

/// Returns `time + duration` without floating-point noise, so that three steps of 0.7 end at 2.1.
pub fn add_duration(time: f64, duration: f64) -> f64 {
    round_time(time + duration, time.abs().max(duration.abs()))
}

/// Rounds a difference of two dates near `magnitude` to whole milliseconds, if it is within their resolution of that.
fn round_duration(days: f64, magnitude: f64) -> f64 {
    let rounded = (days * MILLISECONDS_PER_DAY).round() / MILLISECONDS_PER_DAY;
    if rounded > 0.0 && (rounded - days).abs() <= 4.0 * f64::EPSILON * magnitude { rounded } else { days }
}

fn compute_gaps(times: &[f64]) -> Vec<f64> {
    times.array_windows().map(|[start, end]| end - start).collect()
}

/// Returns the months between consecutive `times`, which lie on `grid`.
pub fn count_month_gaps(grid: &MonthGrid, times: &[f64]) -> Vec<i64> {
    times.array_windows().filter_map(|&[start, end]| grid.count_months(start, end)).collect()
}

/// Whether both gaps can be the same length, each with its own rounding error.
pub fn are_gaps_equal(first: f64, second: f64) -> bool {
    (first - second).abs() <= ROUNDING_TOLERANCE * (first + second)
}

/// Returns the number of steps of length `step` in `gap`, if that is whole but for rounding.
pub fn count_whole_steps(gap: f64, step: f64) -> Option<f64> {
    let ratio = gap / step;
    let step_count = ratio.round();
    // The step may be rounded as well as the gap.
    let tolerance = ROUNDING_TOLERANCE * (2.0 * step_count).min(MAX_TOLERANCE_STEPS);
    ((ratio - step_count).abs() <= tolerance).then_some(step_count)
}

/// Returns a `time_step` that is valid for the strictly increasing `times`, if they have a plausible one.
pub fn suggest_time_step(times: &[f64], has_dates: bool) -> Option<TimeStep> {
    if has_dates && let Some(grid) = MonthGrid::infer(times) {
        let month_gaps = count_month_gaps(&grid, times);
        let divides_gaps = |unit: &CalendarUnit| month_gaps.iter().all(|&gap| gap > 0 && gap % unit.month_count() == 0);
        if let Some(unit) = CalendarUnit::ALL.iter().copied().rfind(divides_gaps) {
            return Some(TimeStep::Calendar(unit));
        }
    }

    let gaps = compute_gaps(times);
    let min_gap = gaps.iter().copied().reduce(f64::min)?;
    for divisor in 1..=MAX_GAP_DIVISOR {
        let estimate = min_gap / f64::from(divisor);
        let step_count: f64 = gaps.iter().map(|gap| (gap / estimate).round()).sum();
        // Test the value as the message will show it.
        let step: f64 = readable(gaps.iter().sum::<f64>() / step_count).parse().ok()?;
        if gaps.iter().all(|&gap| count_whole_steps(gap, step).is_some()) {
            return Some(TimeStep::Length(step));
        }
    }
    None
}
