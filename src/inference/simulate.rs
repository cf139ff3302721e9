//! Whole paths from the model: particles that are never weighed or resampled.

use super::filter::Start;
use super::{Engine, Progress};
use crate::bank::Tally;
use crate::error::Result;
use crate::math::Scalar;
use crate::math::elementary::wrap_angle;
use std::ops::Range;

pub struct Simulated {
    /// By column, path and row. It is only complete if no filter failed.
    pub values: Vec<Vec<Vec<f64>>>,
    pub tallies: Vec<Tally>,
    pub particles: usize,
}

/// The paths take turns among the filters, which have just enough particles for that.
pub fn run(engine: &Engine, start: Start, rows: Range<usize>, paths: usize, columns: &[usize]) -> Result<Simulated> {
    let (engine, count) = (Engine { threshold: 0.0, ..engine.clone() }, start.filters());
    let (staged, particles) = (&*engine.staged, paths.div_ceil(count));
    let together =
        (engine.backend.comfortable_bytes() / engine.setup(1, particles, true).filter_bytes()).clamp(1, count);
    let mut bank = engine.open(together, particles, true)?;
    let (mut values, mut tallies) = (vec![vec![Vec::with_capacity(rows.len()); paths]; columns.len()], Vec::new());
    for first in (0..count).step_by(together) {
        let some = together.min(count - first);
        start.part(first..first + some).fill(&mut *bank)?;
        for row in rows.clone() {
            bank.advance(0..some, row..row + 1)?;
            for (member, snapshot) in (first..).zip(bank.export(0..some)?) {
                for (&column, values) in columns.iter().zip(&mut values) {
                    let is_angle = staged.program.columns[column].is_angle;
                    for (particle, path) in values.iter_mut().skip(member).step_by(count).enumerate() {
                        let value = snapshot.value(staged, column, particle);
                        path.push(if is_angle { wrap_angle(Scalar(value)).0 } else { value });
                    }
                }
            }
            let fraction = (first * rows.len() + (row + 1 - rows.start) * some) as f64 / (count * rows.len()) as f64;
            (engine.report)(Progress { fraction, row: Some(row + 1), ..Progress::default() });
        }
        tallies.extend(bank.tallies(0..some)?);
    }
    Ok(Simulated { values, tallies, particles })
}
