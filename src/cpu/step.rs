//! One row of one filter: resample, propagate and weigh each tile, then close the row.

use super::feed::Feeder;
use super::interpreter::{Registers, Run, Tile};
use super::lanes::{Lanes, MaskLanes, WordLanes};
use super::memory::{Aligned, Filter, Layout};
use super::resample::{Ancestors, SPAN_TILES};
use crate::bank::weights::{Allotment, DEAD, TileSums, allot, carried, close, exponent, quantise, weigh};
use crate::bank::{Setup, TILE, Tally};
use crate::error::Result;
use crate::ir::evaluate::Drawer;
use crate::math::{Float, Word};
use fearless_simd::{Simd, SimdBase};
use rayon::prelude::*;
use std::sync::Mutex;

/// What all filters of a bank share.
pub struct Shared {
    pub setup: Setup,
    pub layout: Layout,
    tables: Vec<u32>,
    workers: Pool<Worker>,
    leaders: Pool<Leader>,
}

/// Things that are costly to make, and that any thread may borrow.
struct Pool<T>(Mutex<Vec<T>>);

impl<T> Pool<T> {
    fn take(&self) -> Option<T> {
        self.0.lock().ok()?.pop()
    }

    fn give(&self, item: T) {
        if let Ok(mut items) = self.0.lock() {
            items.push(item);
        }
    }
}

/// The memory that a thread needs to work on tiles.
struct Worker {
    registers: Registers,
    ancestors: Ancestors,
}

/// The memory that a thread needs to take a filter through its rows.
struct Leader {
    /// Where the offspring go. It then changes places with the filter's own particles.
    spare: Aligned,
    feeder: Feeder,
}

/// What the tiles of a row share.
struct Row<'a> {
    shared: &'a Shared,
    tally: Tally,
    is_new: bool,
    staged: &'a [u32],
    feed: &'a [u32],
    drawer: Drawer,
    /// Empty unless the row starts by resampling.
    parents: &'a [u32],
    allotments: &'a [Allotment<u32, f64>],
}

/// The memory of consecutive tiles.
struct Span<'a> {
    first: usize,
    particles: &'a mut [u32],
    log_weights: &'a mut [u32],
    sums: &'a mut [TileSums],
}

impl Shared {
    pub fn new(setup: Setup) -> Self {
        let (layout, tables) = (Layout::new(&setup), setup.staged.plan.table_words());
        Self { setup, layout, tables, workers: Pool(Mutex::default()), leaders: Pool(Mutex::default()) }
    }

    fn worker(&self) -> Result<Worker> {
        let new = || Ok(Worker { registers: Registers::new(&self.setup.staged.plan), ancestors: Ancestors::new()? });
        self.workers.take().map_or_else(new, Ok)
    }

    /// Takes filters through `rows`, one after another. With `threads` above 1, each row is shared out by tiles.
    pub fn advance<S: Simd, R: Lanes<S>>(
        &self,
        simd: S,
        filters: &mut [Filter],
        rows: std::ops::Range<usize>,
        threads: usize,
    ) -> Result<()> {
        let mut leader = match self.leaders.take() {
            Some(leader) => leader,
            None => Leader {
                spare: Aligned::zeroed(self.layout.tiles * self.layout.tile_words)?,
                feeder: Feeder::new(&self.setup.staged),
            },
        };
        let mut worker = self.worker()?;
        for filter in filters {
            for row in rows.clone() {
                if filter.tally.is_running() {
                    self.step::<S, R>(simd, filter, row, threads, &mut leader, &mut worker)?;
                }
            }
        }
        self.leaders.give(leader);
        self.workers.give(worker);
        Ok(())
    }

    fn step<S: Simd, R: Lanes<S>>(
        &self,
        simd: S,
        filter: &mut Filter,
        row: usize,
        threads: usize,
        leader: &mut Leader,
        worker: &mut Worker,
    ) -> Result<()> {
        let (staged, layout) = (&*self.setup.staged, &self.layout);
        if filter.tally.resamples {
            std::mem::swap(&mut filter.particles, &mut leader.spare);
        }
        let key = Drawer::key(staged.timeline.seed, filter.member.stream);
        let row = Row {
            shared: self,
            tally: filter.tally,
            is_new: std::mem::take(&mut filter.is_new),
            staged: &filter.staged,
            feed: leader.feeder.row(staged, &filter.staged, row),
            drawer: Drawer { key, row: (staged.tape.first_row + row) as u32, ..Drawer::default() },
            parents: &leader.spare,
            allotments: &filter.allotments,
        };
        if threads == 1 {
            let span = Span {
                first: 0,
                particles: &mut filter.particles,
                log_weights: &mut filter.log_weights,
                sums: &mut filter.sums,
            };
            row.span::<S, R>(simd, worker, span)?;
        } else {
            let tiles = layout.tiles.div_ceil(threads * (layout.tiles / (threads * 4 * SPAN_TILES)).clamp(1, 16));
            let memory = (
                filter.particles.par_chunks_mut(tiles * layout.tile_words),
                filter.log_weights.par_chunks_mut(tiles * layout.weight_words),
                filter.sums.par_chunks_mut(tiles),
            );
            memory.into_par_iter().enumerate().with_max_len(1).try_for_each(
                |(index, (particles, log_weights, sums))| {
                    let mut worker = self.worker()?;
                    let done = row.span::<S, R>(
                        simd,
                        &mut worker,
                        Span { first: index * tiles, particles, log_weights, sums },
                    );
                    self.workers.give(worker);
                    done
                },
            )?;
        }
        let drawer = row.drawer;
        simd.vectorize(
            #[inline(always)]
            || {
                close::<R::Float>(&mut filter.tally, &filter.sums, &self.setup, drawer);
                if filter.tally.resamples && filter.tally.is_running() {
                    allot::<R::Float>(&filter.tally, &filter.sums, layout.particles, &mut filter.allotments);
                }
            },
        );
        Ok(())
    }
}

impl Row<'_> {
    fn span<S: Simd, R: Lanes<S>>(&self, simd: S, worker: &mut Worker, span: Span) -> Result<()> {
        let (Shared { setup, layout, tables, .. }, Worker { registers, ancestors }) = (self.shared, worker);
        let (plan, end) = (&setup.staged.plan, span.first + span.sums.len());
        registers.uniforms[plan.parameters.clone()].copy_from_slice(self.staged);
        let memory = span
            .particles
            .chunks_exact_mut(layout.tile_words)
            .zip(span.log_weights.chunks_exact_mut(layout.weight_words));
        for (index, ((particles, log_weights), sums)) in memory.zip(span.sums).enumerate() {
            setup.cancel.check()?;
            let (tile, drawer) =
                (span.first + index, Drawer { particle: ((span.first + index) * TILE) as u32, ..self.drawer });
            let lanes = layout.filled(tile);
            simd.vectorize(
                #[inline(always)]
                || {
                    let mut view = registers.view::<S, R>(simd, tables, lanes, drawer);
                    if self.tally.resamples {
                        if index % SPAN_TILES == 0 {
                            let slots = tile * TILE..(end.min(tile + SPAN_TILES) * TILE).min(layout.particles);
                            ancestors.mark::<S, R>(simd, layout, self.parents, self.allotments, slots);
                        }
                        ancestors.gather(simd, layout, self.parents, index % SPAN_TILES, view.lanes, particles);
                    }
                    self.load(simd, &mut view, particles, log_weights);
                },
            );
            layout.prefetch(particles, 2 * layout.tile_words, layout.planes + 1);
            Run { simd, registers, tables, feed: self.feed, lanes, drawer }.block::<R>(&plan.root);
            *sums = simd.vectorize(
                #[inline(always)]
                || {
                    self.finish(
                        simd,
                        &mut registers.view::<S, R>(simd, tables, lanes, drawer),
                        lanes,
                        particles,
                        log_weights,
                    )
                },
            );
        }
        Ok(())
    }

    /// The log-weights that the particles from `at` on start the row with.
    #[inline(always)]
    fn prior<S: Simd, R: Lanes<S>>(&self, simd: S, log_weights: &[u32], at: usize) -> R {
        match self.tally.resamples || self.is_new {
            true => R::splat(simd, Float::of(0.0)),
            false => carried(self.shared.layout.read(simd, log_weights, at), R::splat(simd, Float::of(self.tally.top))),
        }
    }

    #[inline(always)]
    fn load<S: Simd, R: Lanes<S>>(&self, simd: S, view: &mut Tile<S, R>, particles: &[u32], log_weights: &[u32]) {
        let (plan, layout) = (&self.shared.setup.staged.plan, self.shared.layout);
        for slot in &plan.slots {
            let (Some(register), plane, lanes) = (slot.input, &particles[slot.plane * layout.width..], view.lanes)
            else {
                continue;
            };
            if let Some(words) = view.plain(slot.ty, register) {
                words.copy_from_slice(&plane[..lanes]);
                continue;
            }
            for at in (0..lanes).step_by(R::COUNT) {
                view.at = at;
                view.set_real(register, layout.read(simd, plane, at));
            }
        }
        if let Some(register) = plan.prior_weight {
            for at in (0..view.lanes).step_by(R::COUNT) {
                view.at = at;
                view.set_real(register, self.prior(simd, log_weights, at));
            }
        }
    }

    /// Stores the tile's columns, and weighs its `filled` particles.
    #[inline(always)]
    fn finish<S: Simd, R: Lanes<S>>(
        &self,
        simd: S,
        view: &mut Tile<S, R>,
        filled: usize,
        particles: &mut [u32],
        log_weights: &mut [u32],
    ) -> TileSums {
        let (plan, layout) = (&self.shared.setup.staged.plan, self.shared.layout);
        for slot in &plan.slots {
            let (plane, lanes) = (&mut particles[slot.plane * layout.width..], view.lanes);
            if let Some(words) = view.plain(slot.ty, slot.output) {
                plane[..lanes].copy_from_slice(words);
                continue;
            }
            for at in (0..lanes).step_by(R::COUNT) {
                view.at = at;
                layout.write(view.get_real(slot.output), plane, at);
            }
        }

        let dead = R::splat(simd, Float::of(DEAD));
        let (mut top, mut is_invalid) = (dead, false);
        for at in (0..view.lanes).step_by(R::COUNT) {
            view.at = at;
            let mut prior = self.prior(simd, log_weights, at);
            if at + R::COUNT > filled {
                let lane: R::Word = WordLanes::counting(simd, at as u32);
                prior = R::select(lane.less(lane.constant(filled as u32)), prior, dead);
            }
            let (log_weight, invalid) =
                weigh(prior, view.get_real(plan.log_density), view.get_mask(plan.valid), view.get_mask(plan.finite));
            (top, is_invalid) = (top.max(log_weight), is_invalid | invalid.any());
            view.set_real(plan.log_density, log_weight);
            if layout.weight_words > 1 {
                layout.write(log_weight, log_weights, at);
            }
        }

        let top = top.largest();
        let (exponent, cumulative) = (exponent(R::splat(simd, top)), &mut particles[layout.planes * layout.width..]);
        let (mut weights, mut squares): (_, R::Word) = (S::u32s::splat(simd, 0), WordLanes::splat(simd, 0));
        for at in (0..view.lanes).step_by(R::COUNT) {
            view.at = at;
            let (weight, square) = quantise(view.get_real(plan.log_density), exponent);
            weight.running_sum(&mut weights).store(&mut cumulative[at..]);
            squares = squares + square;
        }
        TileSums { top: top.into(), weights: weights[0], squares: squares.total(), is_invalid }
    }
}
