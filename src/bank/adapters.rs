//! Banks that stand on another bank, on any back end.

use super::{Bank, Fate, Fork, Member, Request, Snapshot, Summary, Tally};
use crate::error::Result;
use crate::ir::Staged;
use crate::math::dice::{Dice, Spacing};
use std::ops::Range;
use std::sync::Arc;

/// Passes methods of [`Bank`] on to `self.inner`.
macro_rules! pass_on {
    ($($method:ident($($argument:ident: $ty:ty),*) -> $result:ty;)*) => {
        $(fn $method(&mut self, $($argument: $ty),*) -> Result<$result> {
            self.inner.$method($($argument),*)
        })*
    };
}
pub(crate) use pass_on;

/// Makes one row of each two in a timeline that is halved.
pub struct Halved<'a> {
    inner: Box<dyn Bank + 'a>,
    has_looked_ahead: bool,
}

impl<'a> Halved<'a> {
    pub fn new(inner: Box<dyn Bank + 'a>) -> Self {
        Self { inner, has_looked_ahead: false }
    }
}

fn renumbered(tally: Tally, row: fn(u32) -> u32) -> Tally {
    let fate = match tally.fate {
        Fate::Running => Fate::Running,
        Fate::Impossible(at) => Fate::Impossible(row(at)),
        Fate::Invalid(at) => Fate::Invalid(row(at)),
    };
    Tally { fate, least_ess: [tally.least_ess[0], row(tally.least_ess[1])], ..tally }
}

fn outward(tally: Tally) -> Tally {
    renumbered(tally, |row| row / 2)
}

impl Bank for Halved<'_> {
    pass_on! {
        reset(first: usize, members: &[Member]) -> ();
        fork(forks: &[Fork]) -> ();
        summarise(request: &Request) -> ();
    }

    fn look_ahead(&mut self, slots: Range<usize>, row: usize) -> Result<bool> {
        self.has_looked_ahead = true;
        self.inner.advance(slots, 2 * row..2 * row + 1).map(|()| true)
    }

    fn advance(&mut self, slots: Range<usize>, rows: Range<usize>) -> Result<()> {
        self.inner
            .advance(slots, 2 * rows.start + usize::from(std::mem::take(&mut self.has_looked_ahead))..2 * rows.end)
    }

    fn tallies(&mut self, slots: Range<usize>) -> Result<Vec<Tally>> {
        Ok(self.inner.tallies(slots)?.into_iter().map(outward).collect())
    }

    fn summaries(&mut self) -> Result<Vec<Summary>> {
        Ok(self.inner.summaries()?.into_iter().map(|each| Summary { tally: outward(each.tally), ..each }).collect())
    }

    fn export(&mut self, slots: Range<usize>) -> Result<Vec<Snapshot>> {
        Ok(self.inner.export(slots)?.into_iter().map(|each| Snapshot { tally: outward(each.tally), ..each }).collect())
    }

    fn import(&mut self, first: usize, snapshots: &[Snapshot]) -> Result<()> {
        let inward = |each: &Snapshot| Snapshot { tally: renumbered(each.tally, |row| 2 * row), ..each.clone() };
        self.inner.import(first, &snapshots.iter().map(inward).collect::<Vec<_>>())
    }
}

/// Resamples on the host, before the inner bank can do so in its own way.
pub struct Resampler<'a> {
    pub inner: Box<dyn Bank + 'a>,
    pub staged: Arc<Staged>,
    pub spacing: Spacing,
}

impl Bank for Resampler<'_> {
    pass_on! {
        reset(first: usize, members: &[Member]) -> ();
        tallies(slots: Range<usize>) -> Vec<Tally>;
        fork(forks: &[Fork]) -> ();
        summarise(request: &Request) -> ();
        summaries() -> Vec<Summary>;
        export(slots: Range<usize>) -> Vec<Snapshot>;
        import(first: usize, snapshots: &[Snapshot]) -> ();
    }

    fn advance(&mut self, slots: Range<usize>, rows: Range<usize>) -> Result<()> {
        let timeline = &self.staged.timeline;
        let is_due = |tally: &Tally| tally.resamples && tally.is_running();
        for row in rows {
            if self.inner.tallies(slots.clone())?.iter().any(is_due) {
                let mut snapshots = self.inner.export(slots.clone())?;
                for snapshot in snapshots.iter_mut().filter(|snapshot| is_due(&snapshot.tally)) {
                    let mut dice = Dice::apart(timeline.seed, snapshot.member.stream, timeline.rows_before + row);
                    let ancestors = dice.resample(&snapshot.weights(), snapshot.log_weights.len(), self.spacing);
                    *snapshot = snapshot.resampled(&self.staged, &ancestors);
                }
                self.inner.import(slots.start, &snapshots)?;
            }
            self.inner.advance(slots.clone(), row..row + 1)?;
        }
        Ok(())
    }
}
