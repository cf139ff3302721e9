//! The structs that the host shares with `shaders/bindings.wgsl`, and where a bank's tiles lie.

use crate::bank::weights::{Allotment, TileSums};
use crate::bank::{self, Fate, Setup, TILE};
use crate::ir::Plan;
use crate::math::Precision;
use bytemuck::{Pod, Zeroable};
use std::ops::Range;

/// A real in either precision.
pub type Packed = [u32; 2];

pub fn pack(precision: Precision, value: f64) -> Packed {
    let mut words = precision.encode(value);
    [(); 2].map(|()| words.next().unwrap_or(0))
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Args {
    pub zeros: [u32; 2],
    pub seed: [u32; 2],
    pub ess_limit: Packed,
    pub particles: u32,
    pub tiles: u32,
    pub first: u32,
    pub count: u32,
    pub page_first: u32,
    pub page_tiles: u32,
    pub spare_first: u32,
    /// In a summary: the first job, and the passes so far.
    pub row: u32,
    pub rows: u32,
    pub tape_at: u32,
    pub note: u32,
    pub inverse_tiles: u32,
    pub route: u32,
    pub keeps_log_weights: u32,
    pub share: u32,
    pub reduction_count: u32,
}

/// The bits of [`Args::route`].
pub const FINDS_PARENTS: u32 = 1;
pub const READS_SPARE: u32 = 2;
pub const WRITES_SPARE: u32 = 4;

impl Args {
    /// With the fields that hold for the whole bank.
    pub fn new(setup: &Setup) -> Self {
        let seed = setup.staged.timeline.seed;
        Self {
            seed: [seed as u32, (seed >> 32) as u32],
            ess_limit: pack(setup.staged.plan.precision, setup.ess_limit()),
            particles: setup.particles as u32,
            tiles: setup.tiles() as u32,
            inverse_tiles: u32::MAX / setup.tiles() as u32,
            keeps_log_weights: setup.keeps_log_weights().into(),
            ..Self::default()
        }
    }

    pub fn over(self, range: Range<usize>) -> Self {
        Self { first: range.start as u32, count: range.len() as u32, ..self }
    }
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Tally {
    /// The sum, its error, `pending`, `top` and `ess`.
    reals: [Packed; 5],
    resamples: u32,
    jitter: u32,
    fate: u32,
    fate_row: u32,
    least_ess: [u32; 2],
    pub rows: u32,
    flags: u32,
}

impl Tally {
    pub fn new(tally: &bank::Tally, precision: Precision, rows: u32) -> Self {
        let (fate, fate_row) = match tally.fate {
            Fate::Running => (0, 0),
            Fate::Impossible(row) => (1, row),
            Fate::Invalid(row) => (2, row),
        };
        let reals =
            [tally.sum[0], tally.sum[1], tally.pending, tally.top, tally.ess].map(|value| pack(precision, value));
        Self {
            reals,
            resamples: tally.resamples.into(),
            jitter: tally.jitter,
            fate,
            fate_row,
            least_ess: tally.least_ess,
            rows,
            flags: 0,
        }
    }

    pub fn was_cut_short(&self) -> bool {
        self.flags & 2 != 0
    }

    pub fn read(&self, precision: Precision) -> bank::Tally {
        let [sum, error, pending, top, ess] = self.reals.map(|words| precision.decode(&words));
        let fate = match self.fate {
            0 => Fate::Running,
            1 => Fate::Impossible(self.fate_row),
            _ => Fate::Invalid(self.fate_row),
        };
        bank::Tally {
            sum: [sum, error],
            pending,
            top,
            ess,
            resamples: self.resamples != 0,
            jitter: self.jitter,
            fate,
            least_ess: self.least_ess,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Tile {
    top: Packed,
    weights: u32,
    squares: u32,
    rate: Packed,
    start: u32,
    end: u32,
    fraction: u32,
    sum: u32,
    first_parent: u32,
    padding: u32,
}

impl Tile {
    pub fn new(
        sums: &TileSums,
        Allotment { start, end, fraction, rate, sum }: Allotment<u32, f64>,
        precision: Precision,
    ) -> Self {
        let (top, rate) = (pack(precision, sums.top), pack(precision, rate));
        Self { top, rate, weights: sums.weights, squares: sums.squares, start, end, fraction, sum, ..Self::default() }
    }
}

/// A stream, and the staged parameters.
pub fn member_words(plan: &Plan) -> usize {
    2 + plan.parameters.len()
}

/// The tiles that one workgroup of a scan covers, at most.
pub const CHUNK_TILES: usize = 256;
/// The size of a `Chunk` of `shaders/chunks.wgsl`.
pub const CHUNK_WORDS: usize = 6;

/// A bank's tiles, counted over all its filters, are split into pages that each fit a binding.
#[derive(Clone, Copy, Debug)]
pub struct Paging {
    /// Of a filter, of a page and of the bank.
    pub filter_tiles: usize,
    pub page_tiles: usize,
    pub all_tiles: usize,
    /// The words of a tile in `particles`.
    pub tile_words: usize,
}

impl Paging {
    /// None if not even a tile fits.
    pub fn new(setup: &Setup, binding_bytes: usize) -> Option<Self> {
        let (plan, filter_tiles) = (&setup.staged.plan, setup.tiles());
        let tile_words = (plan.planes + plan.precision.words() + 1) * TILE;
        let most = Some(binding_bytes / 4 / tile_words).filter(|&tiles| tiles > 0)?;
        let page_tiles = if most >= filter_tiles { most - most % filter_tiles } else { most };
        Some(Self { filter_tiles, page_tiles, all_tiles: setup.filters * filter_tiles, tile_words })
    }

    pub fn tiles_of(&self, slots: Range<usize>) -> Range<usize> {
        slots.start * self.filter_tiles..slots.end * self.filter_tiles
    }

    /// The filters that these tiles belong to.
    pub fn slots_of(&self, tiles: &Range<usize>) -> Range<usize> {
        tiles.start / self.filter_tiles..tiles.end.div_ceil(self.filter_tiles)
    }

    /// Each page that has some of `tiles`, with those that it has.
    pub fn split(self, tiles: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let pages = tiles.start / self.page_tiles..tiles.end.div_ceil(self.page_tiles);
        pages.map(move |page| {
            (page, tiles.start.max(page * self.page_tiles)..tiles.end.min((page + 1) * self.page_tiles))
        })
    }

    /// Where a tile starts in its page, in words.
    pub fn offset(&self, tile: usize) -> usize {
        tile % self.page_tiles * self.tile_words
    }
}

/// `range` in pieces of at most `length`.
pub fn pieces(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let (end, length) = (range.end, length.max(1));
    range.step_by(length).map(move |start| start..end.min(start.saturating_add(length)))
}
