//! Liu and West (2001): the parameters are states, and each resampling shrinks and jitters them.
//!
//! The engine's program has their coordinates as its last states. Independent filters show the Monte Carlo error.

use super::Point;
use super::proposal::Proposal;
use crate::bank::weights::DEAD;
use crate::bank::{Member, Snapshot, Tally};
use crate::compile::Prior;
use crate::error::Result;
use crate::inference::chronicle::{Chronicle, View, equal_scales};
use crate::inference::{Engine, Progress, Report, Series};
use crate::ir::Staged;
use crate::math::dice::Dice;
use indexmap::IndexMap;
use rayon::prelude::*;

pub const ISLANDS: usize = 8;
/// Each coordinate keeps this share of its distance from the mean, and the jitter restores the variance.
const SHRINKAGE: f64 = 0.98;

pub struct Learned {
    /// For each filter that got through, equally weighted points.
    pub points: Vec<Vec<Point>>,
    pub tallies: Vec<Tally>,
    pub filtered: IndexMap<String, Series>,
}

/// The columns of so many coordinates.
pub(super) fn coordinates(staged: &Staged, count: usize) -> std::ops::Range<usize> {
    staged.program.states() - count..staged.program.states()
}

fn points_of(snapshot: &Snapshot, staged: &Staged, count: usize) -> Vec<f64> {
    let own = |particle| coordinates(staged, count).map(move |column| snapshot.value(staged, column, particle));
    (0..snapshot.log_weights.len()).flat_map(own).collect()
}

fn renewed(snapshot: &Snapshot, staged: &Staged, kernel: &mut Proposal, dice: &mut Dice, count: usize) -> Snapshot {
    let (weights, points) = (snapshot.weights(), points_of(snapshot, staged, count));
    kernel.fit(points.chunks(count).zip(weights.iter().copied()), snapshot.tally.ess);
    let ancestors = dice.choose(&weights, weights.len());
    let mut next = snapshot.resampled(staged, &ancestors);
    for (particle, ancestor) in ancestors.into_iter().enumerate() {
        let point = kernel.shrunk(&points[ancestor * count..][..count], SHRINKAGE, dice);
        coordinates(staged, count).zip(point).for_each(|(column, x)| next.set(staged, column, particle, x));
    }
    next
}

/// `particles` and `draws` are those of each filter.
pub fn run(engine: &Engine, prior: &Prior, particles: usize, draws: usize, report: &Report) -> Result<Learned> {
    let (staged, count) = (&*engine.staged, prior.free.len());
    let island = |index: usize| -> Result<(Snapshot, (Proposal, Dice))> {
        let mut dice = Dice::apart(staged.timeline.seed, index as u64 + 1, 0);
        let points = dice.points(prior, particles)?;
        let spare = points.iter().flatten().next().cloned().unwrap_or_default();
        let mut snapshot =
            Snapshot::blank(staged, Member { parameters: spare.parameters.clone(), stream: index as u64 }, particles);
        for (particle, point) in points.iter().enumerate() {
            snapshot.log_weights[particle] = if point.is_some() { 0.0 } else { DEAD };
            let values = &point.as_ref().unwrap_or(&spare).coordinates;
            coordinates(staged, count).zip(values).for_each(|(column, &x)| snapshot.set(staged, column, particle, x));
        }
        Ok((snapshot, (Proposal::new(count, 1.0), dice)))
    };
    let (snapshots, mut hosts): (Vec<_>, Vec<_>) =
        (0..ISLANDS).into_par_iter().map(island).collect::<Result<Vec<_>>>()?.into_iter().unzip();
    let (mut bank, mut chronicle) = (engine.open(ISLANDS, particles, true)?, Chronicle::new(&staged.program, report));
    bank.import(0, &snapshots)?;
    for row in 0..staged.rows() {
        let is_due = |tally: &Tally| tally.resamples && tally.is_running();
        if bank.tallies(0..ISLANDS)?.iter().any(is_due) {
            let mut snapshots = bank.export(0..ISLANDS)?;
            snapshots.par_iter_mut().zip(&mut hosts).filter(|(each, _)| is_due(&each.tally)).for_each(
                |(snapshot, (kernel, dice))| {
                    *snapshot = renewed(snapshot, staged, kernel, dice, count);
                },
            );
            bank.import(0, &snapshots)?;
        }
        bank.advance(0..ISLANDS, row..row + 1)?;
        let tallies = bank.tallies(0..ISLANDS)?;
        chronicle.note(&mut *bank, View::Filtered, equal_scales(&tallies, &tallies, |tally| tally.pending))?;
        chronicle.catch_up(&mut *bank)?;
        let ess = tallies.iter().filter(|tally| tally.is_running()).map(|tally| tally.ess).sum();
        (engine.report)(Progress {
            fraction: (row + 1) as f64 / staged.rows() as f64,
            row: Some(row + 1),
            ess: Some(ess),
            moves: None,
        });
    }
    let (snapshots, mut evaluator) = (bank.export(0..ISLANDS)?, prior.evaluator());
    let drawn =
        snapshots.iter().zip(&mut hosts).filter(|(each, _)| each.tally.is_running()).map(|(snapshot, (_, dice))| {
            let all = points_of(snapshot, staged, count);
            let chosen =
                dice.choose(&snapshot.weights(), draws).into_iter().map(|index| all[index * count..][..count].to_vec());
            chosen.filter_map(|coordinates| Point::at(coordinates, &mut evaluator)).collect::<Vec<_>>()
        });
    let (points, [filtered, _]) = (drawn.filter(|points| !points.is_empty()).collect(), chronicle.finish(&[]));
    Ok(Learned { points, tallies: snapshots.iter().map(|snapshot| snapshot.tally).collect(), filtered })
}
