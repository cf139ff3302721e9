//! Whether f32 is enough for a job. The answer depends on the job alone, and never on the device.
//!
//! `audit` takes one particle through every row in both precisions. That finds whatever time, data and parameters do to
//! a typical particle. It also gives the magnitudes of the states that its verdict holds for, which the job's own
//! particles are then held to: see [`Program::with_state_bounds`].

mod audit;
mod tolerance;

use crate::error::Result;
use crate::ir::{Program, StateBounds, Timeline};
use audit::Auditor;
use std::collections::HashSet;

/// The most parameter vectors that are audited through all rows, if there are more than `MAX_EXHAUSTIVE_VECTORS`.
const MAX_EXTREME_VECTORS: usize = 8;
const MAX_EXHAUSTIVE_VECTORS: usize = 16;
/// Other vectors are audited through this many rows, which shows the scale of their states and of their noise.
const SHORT_ROW_COUNT: usize = 3;
/// There is one short audit for this many particles of the job, which keeps their cost under 1% of it.
const PARTICLES_PER_SHORT_AUDIT: f64 = 1024.0;
const MIN_SHORT_AUDITS: usize = 256;
/// After this many nodes, about half a second's worth, the remaining vectors are only held to the bounds of the others.
const MAX_TOTAL_NODE_COUNT: u64 = 100_000_000;
/// Data is too fine for f32 if a quarter of its second differences are below this fraction of its values.
const MIN_RELATIVE_VARIATION: f64 = 3e-5;
/// Second differences below this fraction are the rounding of a straight line.
const F64_ROUNDING: f64 = 1e-14;
/// The magnitudes of data whose squares fit an f32.
const DATA_RANGE: std::ops::RangeInclusive<f64> = 1e-18..=1e18;

/// One filter to audit.
pub struct Subject<'a> {
    pub parameters: &'a [f64],
    /// The states of a particle before the first row, if the run is resumed.
    pub states: Option<Vec<f64>>,
}

pub enum Verdict {
    /// f32 is enough while the states stay within these bounds.
    F32(StateBounds),
    F64,
}

/// Asks for f64 if more than `excused_count` subjects lose precision. `particle_count` is that of the whole job.
pub fn audit_program(
    program: &Program,
    timeline: &Timeline,
    subjects: &[Subject],
    excused_count: usize,
    particle_count: f64,
) -> Result<Verdict> {
    // With no noise to hide rounding in, it adds up; and one particle is enough, so speed matters little.
    if program.is_noise_free() || timeline.observations.iter().any(|column| is_too_fine(column)) {
        return Ok(Verdict::F64);
    }
    let mut auditor = Auditor::new(program, timeline);
    let mut bounds = StateBounds::new();
    let mut failure_count = 0;
    let mut node_count = 0;
    for (subject, row_count) in plan_audits(subjects, timeline.rows(), particle_count) {
        match auditor.audit_subject(subject, row_count)? {
            Verdict::F32(subject_bounds) => merge_bounds(&mut bounds, subject_bounds),
            Verdict::F64 => failure_count += 1,
        }
        if failure_count > excused_count {
            return Ok(Verdict::F64);
        }
        node_count += auditor.evaluated_node_count();
        if node_count > MAX_TOTAL_NODE_COUNT {
            break;
        }
    }
    Ok(Verdict::F32(bounds))
}

/// Raises each of `bounds` to the one of the same name in `other`.
pub fn merge_bounds(bounds: &mut StateBounds, other: impl IntoIterator<Item = (String, f64)>) {
    for (name, other_bound) in other {
        let bound = bounds.entry(name).or_default();
        *bound = bound.max(other_bound);
    }
}

/// The subjects to audit, each with its number of rows.
fn plan_audits<'a>(
    subjects: &'a [Subject<'a>],
    row_count: usize,
    particle_count: f64,
) -> Vec<(&'a Subject<'a>, usize)> {
    let mut seen = HashSet::new();
    let mut distinct: Vec<&Subject> = subjects.iter().collect();
    distinct.retain(|subject| seen.insert(subject.parameters.iter().map(|value| value.to_bits()).collect::<Vec<_>>()));
    if distinct.len() <= MAX_EXHAUSTIVE_VECTORS {
        return distinct.into_iter().map(|subject| (subject, row_count)).collect();
    }
    let long_audits = find_extremes(&distinct).into_iter().map(|index| (distinct[index], row_count));
    let short_audit_count = ((particle_count / PARTICLES_PER_SHORT_AUDIT) as usize).max(MIN_SHORT_AUDITS);
    let spaced = distinct.iter().step_by(distinct.len().div_ceil(short_audit_count));
    long_audits.chain(spaced.map(|&subject| (subject, row_count.min(SHORT_ROW_COUNT)))).collect()
}

/// The indices of the subjects that have a parameter's least or greatest magnitude.
fn find_extremes(subjects: &[&Subject]) -> Vec<usize> {
    let mut extremes = Vec::new();
    for position in 0..subjects[0].parameters.len() {
        let magnitude = |index: usize| subjects[index].parameters[position].abs();
        let by_magnitude = |a: &usize, b: &usize| magnitude(*a).total_cmp(&magnitude(*b));
        let least = (0..subjects.len()).min_by(by_magnitude).unwrap_or(0);
        let greatest = (0..subjects.len()).max_by(by_magnitude).unwrap_or(0);
        if extremes.len() < MAX_EXTREME_VECTORS && magnitude(least) < magnitude(greatest) {
            extremes.extend([least, greatest]);
            extremes.sort_unstable();
            extremes.dedup();
        }
    }
    if extremes.is_empty() { vec![0] } else { extremes }
}

/// Whether a column of data varies by too little for its magnitude, or has a magnitude near the limits of f32.
fn is_too_fine(column: &[f64]) -> bool {
    let values: Vec<f64> = column.iter().copied().filter(|value| !value.is_nan()).collect();
    let magnitude = values.iter().fold(0.0, |magnitude: f64, value| magnitude.max(value.abs()));
    if magnitude > 0.0 && !DATA_RANGE.contains(&magnitude) {
        return true;
    }
    let variations = values.array_windows().map(|[a, b, c]| ((c - b) - (b - a)).abs() / b.abs());
    let mut variations: Vec<f64> = variations.filter(|&variation| variation > F64_ROUNDING).collect();
    let quartile = variations.len() / 4;
    !variations.is_empty() && *variations.select_nth_unstable_by(quartile, f64::total_cmp).1 < MIN_RELATIVE_VARIATION
}
