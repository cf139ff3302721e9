//! The dispatches that take filters through rows, in each shape.

use super::bytecode::Bytecode;
use super::device::Shape;
use super::kernels::{Kernel, Width};
use super::layout::{Args, FINDS_PARENTS, READS_SPARE, WRITES_SPARE, pieces};
use super::scan::Scanner;
use super::shape::{ENGINE_TURNS, Variant, scope_turns};
use super::storage::{Call, Storage};
use crate::bank::TILE;
use crate::error::Result;
use std::ops::Range;

/// The words of the interpreter's register file.
const FILE_WORDS: usize = 1 << 24;

pub struct Stepper {
    shape: Shape,
    width: Width,
    scanner: Scanner,
    /// The loop turns that an entry into each scope takes a thread, in a compiled kernel.
    turns: Vec<u64>,
    interpreter: Option<(Bytecode, wgpu::Buffer)>,
}

impl Stepper {
    pub fn new(storage: &Storage, Variant { shape, width }: Variant, bytecode: Option<Bytecode>) -> Result<Self> {
        let with_file = |bytecode: Bytecode| {
            let tiles = (FILE_WORDS.min(storage.gpu.limits.binding_bytes / 4) / (bytecode.file_words * TILE))
                .clamp(1, storage.paging.all_tiles);
            storage
                .gpu
                .storage(tiles * bytecode.file_words * TILE, "the model's registers")
                .map(|file| (bytecode, file))
        };
        Ok(Self {
            shape,
            width,
            scanner: Scanner::new(storage)?,
            turns: scope_turns(&storage.setup),
            interpreter: bytecode.map(with_file).transpose()?,
        })
    }

    pub fn advance(&self, storage: &mut Storage, slots: Range<usize>, mut rows: Range<usize>) -> Result<()> {
        let (staged, limits) = (storage.setup.staged.clone(), storage.gpu.limits);
        // A row that finds its own parents cannot overwrite them, so such rows go in pairs: to `spare` and back.
        let is_one_page = storage.paging.filter_tiles <= storage.paging.page_tiles;
        let paired = if self.shape == Shape::Large && is_one_page { rows.len() / 2 * 2 } else { 0 };
        while let Some(row) = rows.next() {
            let (row_number, tape_at) = ((staged.tape.first_row + row) as u32, staged.tape.starts[row] as u32);
            let args = Args { row: row_number, tape_at, ..Args::new(&storage.setup) };
            let mut tile_work = (staged.row_cost(row) * TILE as u64) as f64;
            if self.shape != Shape::Small {
                let side = if rows.len() % 2 == 1 { WRITES_SPARE } else { READS_SPARE };
                let route = if rows.len() < paired { FINDS_PARENTS | side } else { 0 };
                self.large_row(storage, slots.clone(), row, Args { route, ..args }, tile_work)?;
                continue;
            }
            let (paging, row_turns) = (storage.paging, |row| staged.tape.total(row, &self.turns) + ENGINE_TURNS);
            // A dispatch should have enough filters to fill the device, and then as many rows as it can.
            let (mut turns, together) = (row_turns(row), (slots.len().min(4096) * paging.filter_tiles) as f64);
            while let Some(next) = rows.clone().next() {
                let more = (staged.row_cost(next) * TILE as u64) as f64;
                if turns + row_turns(next) > limits.turns || (tile_work + more) * together > limits.work {
                    break;
                }
                (turns, tile_work, rows.start) = (turns + row_turns(next), tile_work + more, next + 1);
            }
            let (args, filter_work) =
                (Args { rows: (rows.start - row) as u32, ..args }, tile_work * paging.filter_tiles as f64);
            for (page, tiles) in paging.split(paging.tiles_of(slots.clone())) {
                for slots in pieces(paging.slots_of(&tiles), (limits.work / filter_work) as usize) {
                    let work = filter_work * slots.len() as f64;
                    storage.call(Call::new(
                        Kernel::SmallFilter(paging.filter_tiles, self.width),
                        args.over(slots),
                        page,
                        work,
                    ))?;
                }
            }
        }
        Ok(())
    }

    fn large_row(
        &self,
        storage: &mut Storage,
        slots: Range<usize>,
        row: usize,
        args: Args,
        tile_work: f64,
    ) -> Result<()> {
        let (paging, limits, staged) = (storage.paging, storage.gpu.limits, storage.setup.staged.clone());
        let pages = || paging.split(paging.tiles_of(slots.clone()));
        for (page, tiles) in pages().filter(|_| args.route == 0) {
            for (source, _) in paging.split(paging.tiles_of(paging.slots_of(&tiles))) {
                let call = Call::new(Kernel::Gather, args.over(tiles.clone()), page, (tiles.len() * TILE * 64) as f64);
                storage.call(Call { pages: [source, page], ..call })?;
            }
        }
        let Some((bytecode, file)) = &self.interpreter else {
            for (page, tiles) in pages().flat_map(|(page, tiles)| {
                pieces(tiles, (limits.work / tile_work) as usize).map(move |tiles| (page, tiles))
            }) {
                storage.call(Call::new(
                    Kernel::Propagate(self.width),
                    args.over(tiles.clone()),
                    page,
                    tile_work * tiles.len() as f64,
                ))?;
            }
            return self.scanner.scan(storage, args.over(slots));
        };
        // An interpreted instruction costs about as much as thirty compiled ones.
        let at_once =
            (file.size() as usize / 4 / (bytecode.file_words * TILE)).min(paging.tiles_of(slots.clone()).len());
        let instruction_work = (at_once * TILE * 30) as f64;
        let stretches = bytecode.stretches(
            &staged.plan,
            staged.tape.row(row),
            limits.turns.min((limits.work / instruction_work) as u64),
        );
        for (page, tiles) in pages().flat_map(|(page, tiles)| pieces(tiles, at_once).map(move |tiles| (page, tiles))) {
            let args = args.over(tiles);
            for stretch in &stretches {
                let note = [
                    stretch.code.start as u32,
                    stretch.code.end as u32,
                    stretch.substep,
                    stretch.turns,
                    stretch.record as u32,
                ];
                let work = instruction_work * stretch.code.len() as f64 * f64::from(stretch.turns);
                let args = Args { tape_at: args.tape_at + stretch.tape_at as u32, ..args };
                storage.call(Call {
                    scratch: Some(file),
                    note: &note,
                    ..Call::new(Kernel::Interpret, args, page, work)
                })?;
            }
            storage
                .call(Call { scratch: Some(file), ..Call::new(Kernel::Collect, args, page, instruction_work * 4.0) })?;
        }
        self.scanner.scan(storage, args.over(slots))
    }
}
