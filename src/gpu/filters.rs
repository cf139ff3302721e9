//! The bank itself.

use super::advance::Stepper;
use super::bytecode::Bytecode;
use super::device::{Gpu, Shape};
use super::kernels::Kernel;
use super::layout::{self, Args, Tile, member_words};
use super::shape::choose_variant;
use super::storage::{Call, Storage, TALLY_WORDS, TILE_RECORD_WORDS};
use super::summarise::{Summariser, longest_note};
use crate::bank::weights::{DEAD, Weighing};
use crate::bank::{Bank, Fork, Member, Request, Setup, Snapshot, Summary, TILE, Tally};
use crate::error::{Error, Result};
use crate::math::Precision;
use std::ops::Range;

pub struct Filters<'a> {
    storage: Storage<'a>,
    stepper: Stepper,
    summariser: Summariser,
    members: Vec<Member>,
    /// A copy of the buffer of members.
    member_words: Vec<u32>,
    /// How many rows each filter should have closed.
    rows: Vec<u32>,
    /// The last tallies that were read, until a filter changes.
    known: Option<(Range<usize>, Vec<Tally>)>,
}

impl<'a> Filters<'a> {
    pub fn new(gpu: &'a Gpu, setup: Setup) -> Result<Self> {
        let (plan, filters) = (&setup.staged.plan, setup.filters);
        if plan.precision == Precision::F64 && !gpu.description.has_f64 {
            let name = &gpu.description.name;
            return Err(Error::device(format!(
                "the job needs f64, which {name} does not have; use the `cpu` back end"
            )));
        }
        let variant = choose_variant(&setup, &gpu.limits);
        let mut tables = plan.table_words();
        let bytecode = (variant.shape == Shape::Interpreted).then(|| Bytecode::new(plan, tables.len()));
        tables.extend(bytecode.iter().flat_map(|bytecode| &bytecode.words));
        let (member_words, note) = (vec![0; filters * member_words(plan)], longest_note(&setup));
        let storage = Storage::new(gpu, setup, &tables, note)?;
        let stepper = Stepper::new(&storage, variant, bytecode)?;
        Ok(Self {
            storage,
            stepper,
            summariser: Summariser::default(),
            members: vec![Member::default(); filters],
            member_words,
            rows: vec![0; filters],
            known: None,
        })
    }

    fn upload_members(&mut self, slots: Range<usize>) -> Result<()> {
        let each = member_words(&self.storage.setup.staged.plan);
        self.known = None;
        for slot in slots.clone() {
            let stream = self.members[slot].stream;
            self.member_words[slot * each..][..2].copy_from_slice(&[stream as u32, (stream >> 32) as u32]);
        }
        self.storage.recorder.write(
            &self.storage.members,
            slots.start * each,
            &self.member_words[slots.start * each..slots.end * each],
        )
    }
}

impl Bank for Filters<'_> {
    fn reset(&mut self, first: usize, members: &[Member]) -> Result<()> {
        let (staged, slots) = (self.storage.setup.staged.clone(), first..first + members.len());
        let (mut stage, each) = (staged.plan.stager(&staged.program, &staged.timeline), member_words(&staged.plan));
        for (slot, member) in slots.clone().zip(members) {
            self.member_words[slot * each + 2..(slot + 1) * each].copy_from_slice(&stage(&member.parameters));
            (self.members[slot], self.rows[slot]) = (member.clone(), 0);
        }
        self.upload_members(slots.clone())?;
        self.storage.recorder.clear(&self.storage.tallies, slots.start * TALLY_WORDS..slots.end * TALLY_WORDS);
        Ok(())
    }

    fn advance(&mut self, slots: Range<usize>, rows: Range<usize>) -> Result<()> {
        self.known = None;
        self.rows[slots.clone()].iter_mut().for_each(|count| *count += rows.len() as u32);
        if slots.is_empty() { Ok(()) } else { self.stepper.advance(&mut self.storage, slots, rows) }
    }

    fn tallies(&mut self, slots: Range<usize>) -> Result<Vec<Tally>> {
        if let Some((_, tallies)) = self.known.as_ref().filter(|(known, _)| *known == slots) {
            return Ok(tallies.clone());
        }
        let words =
            self.storage.recorder.read(&self.storage.tallies, slots.start * TALLY_WORDS..slots.end * TALLY_WORDS)?;
        let checked = |(stored, &rows): (&layout::Tally, &u32)| {
            let tally = stored.read(self.storage.setup.staged.plan.precision);
            match stored.was_cut_short() || (tally.is_running() && stored.rows != rows) {
                true => Err(self.storage.gpu.error("its driver stopped a kernel before the end")),
                false => Ok(tally),
            }
        };
        let tallies = bytemuck::cast_slice(&words)
            .iter()
            .zip(&self.rows[slots.clone()])
            .map(checked)
            .collect::<Result<Vec<_>>>()?;
        self.known = Some((slots, tallies.clone()));
        Ok(tallies)
    }

    fn fork(&mut self, forks: &[Fork]) -> Result<()> {
        let (paging, each) = (self.storage.paging, member_words(&self.storage.setup.staged.plan));
        let Some((low, high)) = forks.iter().map(|fork| fork.to).min().zip(forks.iter().map(|fork| fork.to).max())
        else {
            return Ok(());
        };
        let mut copies = Vec::new();
        for &Fork { from, to, stream } in forks {
            (self.members[to], self.rows[to]) = (Member { stream, ..self.members[from].clone() }, self.rows[from]);
            self.member_words.copy_within(from * each..(from + 1) * each, to * each);
            let moved =
                |tile: usize, from: usize, to: usize| tile - from * paging.filter_tiles + to * paging.filter_tiles;
            for (source, tiles) in paging.split(paging.tiles_of(from..from + 1)) {
                let targets = paging.split(moved(tiles.start, from, to)..moved(tiles.end, from, to));
                copies.extend(
                    targets
                        .filter(|&(target, _)| target != source)
                        .map(|(target, tiles)| (source, moved(tiles.start, to, from), target, tiles)),
                );
            }
        }
        self.upload_members(low..high + 1)?;
        let storage = &mut self.storage;
        let note: Vec<u32> = forks.iter().flat_map(|fork| [fork.from as u32, fork.to as u32]).collect();
        let args = Args::new(&storage.setup).over(0..forks.len() * paging.filter_tiles);
        for (page, _) in paging.split(paging.tiles_of(low..high + 1)) {
            storage.call(Call {
                note: &note,
                ..Call::new(Kernel::Fork, args, page, f64::from(args.count) * paging.tile_words as f64)
            })?;
        }
        let bytes = |words: usize| words as u64 * 4;
        for (source, first, target, tiles) in copies {
            let (source, target) = (&storage.pages[source].particles, &storage.pages[target].particles);
            let (from, to) = (bytes(paging.offset(first)), bytes(paging.offset(tiles.start)));
            let length = bytes(tiles.len() * paging.tile_words);
            storage.recorder.commands().copy_buffer_to_buffer(source, from, target, to, length);
        }
        Ok(())
    }

    fn summarise(&mut self, request: &Request) -> Result<()> {
        self.summariser.enqueue(&mut self.storage, request)
    }

    fn summaries(&mut self) -> Result<Vec<Summary>> {
        self.summariser.drain(&mut self.storage)
    }

    fn export(&mut self, slots: Range<usize>) -> Result<Vec<Snapshot>> {
        let (paging, setup) = (self.storage.paging, self.storage.setup.clone());
        let (plan, mut snapshots) = (&setup.staged.plan, Vec::new());
        for (tally, member) in self.tallies(slots.clone())?.into_iter().zip(&self.members[slots.clone()]) {
            snapshots.push(Snapshot {
                member: member.clone(),
                tally,
                planes: vec![Vec::new(); plan.planes],
                log_weights: Vec::new(),
            });
        }
        for (page, tiles) in paging.split(paging.tiles_of(slots.clone())) {
            let start = paging.offset(tiles.start);
            let words = self
                .storage
                .recorder
                .read(&self.storage.pages[page].particles, start..start + tiles.len() * paging.tile_words)?;
            for (tile, words) in tiles.zip(words.chunks(paging.tile_words)) {
                let (slot, filled) =
                    (tile / paging.filter_tiles, (setup.particles - tile % paging.filter_tiles * TILE).min(TILE));
                let (snapshot, weights) = (&mut snapshots[slot - slots.start], &words[plan.planes * TILE..]);
                snapshot
                    .planes
                    .iter_mut()
                    .zip(words.chunks(TILE))
                    .for_each(|(plane, words)| plane.extend(&words[..filled]));
                let log_weight = |lane: usize| {
                    if self.rows[slot] == 0 {
                        0.0
                    } else {
                        plan.precision.decode(&[weights[lane], weights[TILE + lane]])
                    }
                };
                snapshot.log_weights.extend((0..filled).map(log_weight));
            }
        }
        Ok(snapshots)
    }

    fn import(&mut self, first: usize, snapshots: &[Snapshot]) -> Result<()> {
        self.reset(first, &snapshots.iter().map(|snapshot| snapshot.member.clone()).collect::<Vec<_>>())?;
        let (paging, precision, slots) =
            (self.storage.paging, self.storage.setup.staged.plan.precision, first..first + snapshots.len());
        let (mut tallies, mut records, mut words) = (Vec::new(), Vec::new(), Vec::new());
        for snapshot in snapshots {
            let weighing = Weighing::new(precision, &snapshot.log_weights);
            let allotments = weighing.allotments(&snapshot.tally);
            tallies.push(layout::Tally::new(&snapshot.tally, precision, 1));
            for (tile, sums) in weighing.tiles.iter().enumerate() {
                records.push(Tile::new(sums, allotments.get(tile).copied().unwrap_or_default(), precision));
                let lanes = || tile * TILE..(tile + 1) * TILE;
                words.extend(
                    snapshot.planes.iter().flat_map(|plane| lanes().map(|lane| plane.get(lane).copied().unwrap_or(0))),
                );
                for word in 0..precision.words() {
                    words.extend(lanes().map(|lane| {
                        layout::pack(precision, snapshot.log_weights.get(lane).copied().unwrap_or(DEAD))[word]
                    }));
                }
                words.extend(lanes().map(|lane| weighing.cumulative.get(lane).copied().unwrap_or(sums.weights)));
            }
        }
        self.rows[slots.clone()].fill(1);
        let (storage, all_tiles) = (&mut self.storage, paging.tiles_of(slots));
        storage.recorder.write(&storage.tallies, first * TALLY_WORDS, bytemuck::cast_slice(&tallies))?;
        storage.recorder.write(&storage.tiles, all_tiles.start * TILE_RECORD_WORDS, bytemuck::cast_slice(&records))?;
        paging.split(all_tiles.clone()).try_for_each(|(page, tiles)| {
            let words =
                &words[(tiles.start - all_tiles.start) * paging.tile_words..][..tiles.len() * paging.tile_words];
            storage.recorder.write(&storage.pages[page].particles, paging.offset(tiles.start), words)
        })
    }
}
