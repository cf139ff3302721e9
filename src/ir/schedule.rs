//! Divides the interval of a `substep` or `ode` loop into steps.
//!
//! The interval is cut at each jump of the piecewise-constant inputs that the loop reads, and each segment takes the
//! fewest equal steps that the loop's maximum step length allows.

use super::timeline::{Input, Timeline, compute_input_tolerance};

/// The relative error in an interval that is attributed to times rounded in a file, such as months as 1932.5833.
pub const ROUNDING_TOLERANCE: f64 = 1e-3;

/// The largest fraction of a step by which a jump is moved to an end of the interval.
const MAX_SNAP_FRACTION: f64 = 0.01;

/// Keeps a step count within an `int`. The evaluator enforces a much lower limit.
const MAX_STEP_COUNT: f64 = 2e9;

/// What decides a loop's steps, besides its interval and its maximum step length.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepRule {
    /// Indices into `Timeline::inputs` of the piecewise-constant inputs whose jumps end a step.
    pub inputs: Vec<usize>,
    /// Whether a jump within rounding error of an end of the interval counts as being at that end.
    ///
    /// The body of a `substep` may ignore `dt`, and would then apply a whole extra update for a negligible segment.
    pub snaps_jumps: bool,
}

/// A part of the interval in which no input jumps.
#[derive(Clone, Copy, Debug)]
struct Segment {
    start: f64,
    step_length: f64,
    /// The number of steps in all earlier segments.
    first_step: f64,
}

/// The steps of one run of a loop.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    segments: Vec<Segment>,
    step_count: f64,
    end: f64,
}

impl Schedule {
    pub fn new(timeline: &Timeline, rule: &StepRule, start: f64, end: f64, max_step: f64) -> Self {
        let mut schedule = Self { segments: Vec::new(), step_count: 0.0, end };
        let mut segment_start = start;
        for jump in find_jumps(timeline, rule, start, end, max_step) {
            // Two inputs may jump at the same time.
            if jump > segment_start {
                schedule.push_segment(segment_start, jump, max_step);
                segment_start = jump;
            }
        }
        schedule.push_segment(segment_start, end, max_step);
        schedule
    }

    fn push_segment(&mut self, start: f64, end: f64, max_step: f64) {
        let step_count = count_steps(start, end, max_step);
        self.segments.push(Segment { start, step_length: (end - start) / step_count, first_step: self.step_count });
        self.step_count += step_count;
    }

    pub fn step_count(&self) -> f64 {
        self.step_count.min(MAX_STEP_COUNT)
    }

    /// Returns the time at `position`, which counts steps: 2.5 is the middle of the third step.
    pub fn compute_time(&self, position: f64) -> f64 {
        if position >= self.step_count {
            return self.end;
        }
        let index = self.segments.partition_point(|segment| segment.first_step <= position);
        let segment = self.segments[index - 1];
        segment.start + (position - segment.first_step) * segment.step_length
    }
}

/// Returns the fewest equal steps of at most `max_step` from `start` to `end`, allowing for rounded times.
fn count_steps(start: f64, end: f64, max_step: f64) -> f64 {
    // The model's own check reports a step length that is not positive.
    if max_step.is_nan() || max_step <= 0.0 {
        return 1.0;
    }
    let ratio = (end - start) / max_step;
    let nearest = ratio.round();
    let representation_error = f64::EPSILON * start.abs().max(end.abs()) / max_step;
    let is_whole = (ratio - nearest).abs() <= ROUNDING_TOLERANCE * nearest + representation_error;
    let step_count = if is_whole { nearest } else { ratio.ceil() };
    step_count.clamp(1.0, MAX_STEP_COUNT)
}

/// Returns the sorted times strictly between `start` and `end` at which an input of `rule` changes its value.
fn find_jumps(timeline: &Timeline, rule: &StepRule, start: f64, end: f64, max_step: f64) -> Vec<f64> {
    let mut jumps = Vec::new();
    for &input in &rule.inputs {
        let Input::OnGrid { times, values, .. } = &timeline.inputs[input] else { continue };
        let first_index = times.partition_point(|&time| time <= start);
        let end_index = times.partition_point(|&time| time < end);
        for index in first_index..end_index {
            // The first point counts as a jump, so that the segment before it is reported as not covered.
            if index > 0 && values[index] == values[index - 1] {
                continue;
            }
            let time = times[index];
            let mut tolerance = 2.0 * compute_input_tolerance(times, time);
            if rule.snaps_jumps {
                // Bounded by the spacing of the input's points too, so that a short pulse keeps its duration.
                let rounding_error = ROUNDING_TOLERANCE * compute_spacing(times, index).min(end - start);
                tolerance = tolerance.max(rounding_error.min(MAX_SNAP_FRACTION * max_step));
            }
            if time - start > tolerance && end - time > tolerance {
                jumps.push(time);
            }
        }
    }
    jumps.sort_by(f64::total_cmp);
    jumps
}

/// Returns the distance from `times[index]` to the nearest different time, or infinity if there is none.
fn compute_spacing(times: &[f64], index: usize) -> f64 {
    let time = times[index];
    let before = times[..index].iter().rfind(|&&other| other < time);
    let after = times[index..].iter().find(|&&other| other > time);
    before.into_iter().chain(after).map(|other| (other - time).abs()).fold(f64::INFINITY, f64::min)
}
