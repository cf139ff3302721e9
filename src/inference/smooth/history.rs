//! A filter's ancestry without the lines that have died out (Jacob, Murray and Rubenthaler 2015).
//!
//! Those that live on merge within about N rows, so it takes memory of the order of T + N log N in place of T N.

use crate::bank::Snapshot;
use crate::ir::Staged;

#[derive(Clone)]
pub struct Tree {
    /// For each row, the particles that may still have descendants. The last has all.
    pub generations: Vec<Snapshot>,
    /// The plane with each particle's place in the generation before.
    parents: usize,
    size: usize,
    /// The size at which it is pruned next.
    limit: usize,
}

impl Tree {
    pub fn new(staged: &Staged) -> Self {
        Self { generations: Vec::new(), parents: staged.plan.slots[staged.program.states()].plane, size: 0, limit: 0 }
    }

    pub fn grow(&mut self, mut snapshot: Snapshot) {
        if !snapshot.tally.is_running() {
            return;
        }
        let particles = std::mem::take(&mut snapshot.log_weights).len();
        self.generations.push(snapshot);
        self.size += particles;
        if self.size > self.limit {
            self.prune();
            self.size = self.generations.iter().map(|each| each.planes[self.parents].len()).sum();
            self.limit = 2 * self.size + 8 * particles;
        }
    }

    /// Every resampling lists the parents in order, so the living ones are the runs in that list.
    fn prune(&mut self) {
        for row in (1..self.generations.len()).rev() {
            let [older, newer] = &mut self.generations[row - 1..=row] else { unreachable!("the range has two rows") };
            let mut living: Vec<u32> = Vec::new();
            for parent in &mut newer.planes[self.parents] {
                if living.last() != Some(parent) {
                    living.push(*parent);
                }
                *parent = living.len() as u32 - 1;
            }
            if living.len() < older.planes[self.parents].len() {
                older
                    .planes
                    .iter_mut()
                    .for_each(|plane| *plane = living.iter().map(|&place| plane[place as usize]).collect());
            }
        }
    }
}
