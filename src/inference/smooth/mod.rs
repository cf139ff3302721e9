//! Smoothing with particles: paths drawn backwards through a filter's history.
//!
//! The engine's program is [`crate::rewrite::traced`]. Where the transition has a density, each path may change its
//! ancestor by Metropolis steps (Dau and Chopin 2023), whose cost does not grow with the particles. Elsewhere it can
//! only follow its own.

mod backward;
mod history;

use super::path::TransitionDensity;
use super::{Engine, Progress, Series};
use crate::bank::mixture::{Component, marginal};
use crate::bank::{Member, Snapshot, Tally};
use crate::error::Result;
use crate::ir::Staged;
use crate::math::Scalar;
use crate::math::elementary::wrap_angle;
use backward::Paths;
use history::Tree;
use rayon::prelude::*;

/// A history of up to this size is kept whole. A larger one is made again, a stretch at a time.
const WHOLE_BYTES: usize = 64 << 20;

pub struct Smoothed {
    /// By column, row and path, of the filters that got through. The paths take turns among those.
    pub values: Vec<Vec<Vec<f64>>>,
    /// For each row, how many different particles the paths go through.
    pub distinct: Vec<usize>,
    pub tallies: Vec<Tally>,
}

/// The rows of a stretch, and about how many rows of particles are in memory at once.
pub fn stretch(staged: &Staged, particles: usize) -> (usize, usize) {
    let (rows, row_bytes) = (staged.rows(), 4 * staged.plan.planes * particles);
    if rows * row_bytes <= WHOLE_BYTES { (rows, rows) } else { (rows.isqrt() + 1, 3 * rows.isqrt()) }
}

/// Draws so many `paths` of the `columns` for each member.
pub fn run(
    engine: &Engine,
    members: &[Member],
    particles: usize,
    paths: usize,
    density: Option<&TransitionDensity>,
    columns: &[usize],
) -> Result<Smoothed> {
    let (staged, rows) = (&*engine.staged, engine.staged.rows());
    let together = (WHOLE_BYTES / (4 * staged.plan.planes * particles * rows)).clamp(1, members.len());
    let (mut bank, mut tallies, mut drawn) = (engine.open(together, particles, true)?, Vec::new(), Vec::new());
    for (turn, some) in members.chunks(together).enumerate() {
        let report = |share: f64| {
            let fraction = (turn * together) as f64 + share * some.len() as f64;
            (engine.report)(Progress { fraction: fraction / members.len() as f64, ..Progress::default() });
        };
        let slots = 0..some.len();
        bank.reset(0, some)?;
        let begin = |ends: Vec<Snapshot>, tallies: &mut Vec<Tally>| -> Vec<Option<Paths>> {
            tallies.extend(ends.iter().map(|end| end.tally));
            ends.iter()
                .map(|end| end.tally.is_running().then(|| Paths::new(staged, end, paths, density, columns)))
                .collect()
        };
        if density.is_none() {
            let mut trees = vec![Tree::new(staged); some.len()];
            for row in 0..rows {
                bank.advance(slots.clone(), row..row + 1)?;
                trees.iter_mut().zip(bank.export(slots.clone())?).for_each(|(tree, snapshot)| tree.grow(snapshot));
                report((row + 1) as f64 / rows as f64);
            }
            for (mut paths, tree) in
                begin(bank.export(slots)?, &mut tallies).into_iter().zip(trees).filter_map(|(a, b)| a.zip(Some(b)))
            {
                paths.walk(None, &tree.generations.iter().collect::<Vec<_>>(), 0);
                drawn.push(paths.finish());
            }
            continue;
        }

        // Every back end gives the same bits again, so the first pass keeps only where each stretch starts.
        let firsts: Vec<usize> = (0..rows).step_by(stretch(staged, particles).0).collect();
        let mut marks = vec![Vec::new()];
        for pair in firsts.windows(2) {
            bank.advance(slots.clone(), pair[0]..pair[1])?;
            marks.push(bank.export(slots.clone())?);
            report(0.4 * pair[1] as f64 / rows as f64);
        }
        let (mut all, mut end) = (Vec::new(), rows);
        for (&first, mark) in firsts.iter().zip(marks).rev() {
            if first == 0 {
                bank.reset(0, some)?
            } else {
                bank.import(0, &mark)?
            }
            let mut history = Vec::new();
            for row in first..end {
                bank.advance(slots.clone(), row..row + 1)?;
                let mut snapshots = bank.export(slots.clone())?;
                if row + 1 == rows {
                    all = begin(snapshots.clone(), &mut tallies);
                }
                snapshots.iter_mut().for_each(|snapshot| snapshot.log_weights = Vec::new());
                history.push(snapshots);
            }
            backward::walk_all(&mut all, &mark, &history, first);
            end = first;
            report(1.0 - 0.6 * first as f64 / rows as f64);
        }
        drawn.extend(all.into_iter().flatten().map(Paths::finish));
    }
    let at = |column: usize, row: usize| {
        (0..paths).flat_map(|path| drawn.iter().map(move |each| each.value(path, row, column))).collect()
    };
    Ok(Smoothed {
        values: (0..columns.len()).map(|column| (0..rows).map(|row| at(column, row)).collect()).collect(),
        distinct: (0..rows).map(|row| drawn.iter().map(|each| each.distinct[row]).sum()).collect(),
        tallies,
    })
}

/// The summary of equally weighted values in each row.
pub fn series(rows: &[Vec<f64>], is_angle: bool, levels: &[f64]) -> Series {
    let summary = |values: &Vec<f64>| {
        let mean_of =
            |function: fn(f64) -> f64| values.iter().map(|&value| function(value)).sum::<f64>() / values.len() as f64;
        let circle = is_angle.then(|| (mean_of(libm::sin), mean_of(libm::cos)));
        let centre = circle.map(|(sine, cosine)| libm::atan2(sine, cosine));
        let point =
            |&value: &f64| Component::point(1.0, centre.map_or(value, |centre| wrap_angle(Scalar(value - centre)).0));
        let found = marginal(values.iter().map(point).collect(), levels);
        let sd = circle.map_or(found.sd, |(sine, cosine)| {
            (-libm::log((sine * sine + cosine * cosine).clamp(f64::EPSILON, 1.0))).sqrt()
        });
        (centre, sd, found)
    };
    let mut series = Series::new(levels);
    for (centre, sd, found) in rows.par_iter().map(summary).collect::<Vec<_>>() {
        series.push(
            centre.unwrap_or(found.mean),
            sd,
            found.quantiles.into_iter().map(|value| value + centre.unwrap_or(0.0)),
        );
    }
    series
}
