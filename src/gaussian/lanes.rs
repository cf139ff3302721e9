//! Many filters with no randomness of their own, each as one particle of a bank, so that SIMD runs across them.

use super::bank::Slot;
use crate::bank::{Backend, Bank, Fate, Member, Setup, Snapshot, TILE};
use crate::error::Result;
use crate::ir::Staged;
use crate::rewrite::Ledger;
use std::ops::Range;
use std::sync::Arc;

/// The lanes of the widest instruction in f64. Fewer take as long.
const VECTOR: usize = 32;

pub struct Lanes<'a> {
    staged: &'a Staged,
    bank: Box<dyn Bank + 'a>,
    /// The particles of each filter of that bank.
    width: usize,
}

impl<'a> Lanes<'a> {
    pub fn open(device: &'a dyn Backend, staged: &'a Arc<Staged>, outer: &Setup) -> Result<Self> {
        let width = outer.filters.div_ceil(device.lanes(TILE)).next_multiple_of(VECTOR).min(TILE);
        let (filters, cancel) = (outer.filters.div_ceil(width), outer.cancel.clone());
        let setup =
            Setup { staged: staged.clone(), filters, particles: width, threshold: 0.0, is_inspected: true, cancel };
        Ok(Self { staged, bank: device.open(setup)?, width })
    }

    pub fn advance(&mut self, slots: &mut [&mut Slot], rows: Range<usize>) -> Result<()> {
        let (staged, ledger) = (self.staged, Ledger::after(slots[0].values.len()));
        let pack = |slots: &[&mut Slot]| {
            let mut snapshot = Snapshot::blank(staged, Member::default(), self.width);
            for (lane, slot) in slots.iter().enumerate() {
                let parameters = (ledger.rest..).zip(&slot.member.parameters);
                for (column, &value) in slot.values.iter().enumerate().chain(parameters) {
                    snapshot.set(staged, column, lane, value);
                }
            }
            snapshot
        };
        let snapshots: Vec<Snapshot> = slots.chunks(self.width).map(pack).collect();
        self.bank.import(0, &snapshots)?;
        self.bank.advance(0..snapshots.len(), rows.clone())?;
        for (slots, snapshot) in slots.chunks_mut(self.width).zip(self.bank.export(0..snapshots.len())?) {
            for (lane, slot) in slots.iter_mut().enumerate() {
                let read = |column: usize| snapshot.value(staged, column, lane);
                let row = (staged.timeline.rows_before + rows.start) as u32 + read(ledger.rows) as u32;
                slot.values.iter_mut().enumerate().for_each(|(column, value)| *value = read(column));
                slot.tally.add(read(ledger.total));
                slot.tally.fate =
                    [Fate::Running, Fate::Impossible(row), Fate::Invalid(row)][read(ledger.fate) as usize];
            }
        }
        Ok(())
    }
}
