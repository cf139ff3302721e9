//! A filter with a summary of every row. Several filters are pooled with equal weights.

use super::chronicle::{Chronicle, View, equal_scales};
use super::{Engine, Progress, Report, Series, log_mean_exp};
use crate::bank::{Bank, Member, Snapshot, Tally};
use crate::error::Result;
use indexmap::IndexMap;
use std::ops::Range;

#[derive(Clone, Copy)]
pub enum Start<'a> {
    New(&'a [Member]),
    Resumed(&'a [Snapshot]),
}

impl Start<'_> {
    pub fn filters(self) -> usize {
        match self {
            Self::New(members) => members.len(),
            Self::Resumed(snapshots) => snapshots.len(),
        }
    }

    pub fn part(self, filters: Range<usize>) -> Self {
        match self {
            Self::New(members) => Self::New(&members[filters]),
            Self::Resumed(snapshots) => Self::Resumed(&snapshots[filters]),
        }
    }

    /// Puts the filters in the bank's first slots.
    pub fn fill(self, bank: &mut dyn Bank) -> Result<()> {
        match self {
            Self::New(members) => bank.reset(0, members),
            Self::Resumed(snapshots) => bank.import(0, snapshots),
        }
    }
}

/// Each list has an entry for every row that some filter got through.
pub struct Filtered {
    pub log_likelihood: f64,
    pub increments: Vec<f64>,
    /// The mean over the filters.
    pub ess: Vec<f64>,
    pub filtered: IndexMap<String, Series>,
    pub predicted: IndexMap<String, Series>,
    pub tallies: Vec<Tally>,
    pub snapshots: Vec<Snapshot>,
}

/// The log-likelihood and the effective sample size of the pool, unless all of it has failed.
fn pooled(tallies: &[Tally]) -> Option<(f64, f64)> {
    let sizes: Vec<f64> = tallies.iter().filter(|tally| tally.is_running()).map(|tally| tally.ess).collect();
    let values: Vec<f64> = tallies.iter().map(Tally::log_likelihood).collect();
    (!sizes.is_empty()).then(|| (log_mean_exp(&values), sizes.iter().sum::<f64>() / sizes.len() as f64))
}

pub fn run(
    engine: &Engine,
    particles: usize,
    start: Start,
    rows: Range<usize>,
    report: &Report,
    keeps_snapshots: bool,
) -> Result<Filtered> {
    let staged = &*engine.staged;
    let mut tallies = match start {
        Start::New(members) => vec![Tally::default(); members.len()],
        Start::Resumed(snapshots) => snapshots.iter().map(|snapshot| snapshot.tally).collect(),
    };
    let (slots, mut bank) = (0..tallies.len(), engine.open(tallies.len(), particles, true)?);
    start.fill(&mut *bank)?;
    let (mut chronicle, mut totals) = (Chronicle::new(&staged.program, report), vec![pooled(&tallies)]);
    for stride in engine.strides(rows.clone(), particles * slots.len()) {
        for row in stride.clone() {
            let has_looked_ahead = bank.look_ahead(slots.clone(), row)?;
            if has_looked_ahead {
                chronicle.note(&mut *bank, View::Predicted, equal_scales(&tallies, &tallies, Tally::carried_mean))?;
            }
            bank.advance(slots.clone(), row..row + 1)?;
            // One filter needs no scale, so the host need not wait for it.
            let (mut before, mut after) = (vec![0.0], vec![0.0]);
            if slots.len() > 1 {
                let earlier = std::mem::replace(&mut tallies, bank.tallies(slots.clone())?);
                before = equal_scales(&tallies, &earlier, Tally::carried_mean);
                after = equal_scales(&tallies, &tallies, |tally| tally.pending);
                totals.push(pooled(&tallies));
            }
            if !has_looked_ahead {
                chronicle.note(&mut *bank, View::Predicted, before)?;
            }
            chronicle.note(&mut *bank, View::Filtered, after)?;
        }
        chronicle.catch_up(&mut *bank)?;
        totals.extend(chronicle.tallies[totals.len() - 1..].iter().map(|&tally| pooled(&[tally])));
        let Some((_, ess)) = totals[totals.len() - 1] else { break };
        (engine.report)(Progress {
            fraction: (stride.end - rows.start) as f64 / rows.len() as f64,
            row: Some(stride.end),
            ess: Some(ess),
            moves: None,
        });
    }
    let tallies = bank.tallies(slots.clone())?;
    let totals: Vec<(f64, f64)> = totals.into_iter().map_while(|total| total).collect();
    let [filtered, predicted] = chronicle.finish(&staged.timeline.observations);
    Ok(Filtered {
        log_likelihood: pooled(&tallies).map_or(f64::NEG_INFINITY, |(value, _)| value),
        increments: totals.windows(2).map(|pair| pair[1].0 - pair[0].0).collect(),
        ess: totals.iter().skip(1).map(|&(_, ess)| ess).collect(),
        filtered,
        predicted,
        snapshots: if keeps_snapshots { bank.export(slots)? } else { Vec::new() },
        tallies,
    })
}
