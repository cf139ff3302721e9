//! Systematic resampling without branches: mark each parent's first slot, take a running maximum, and gather.

use super::lanes::{Lanes, WordLanes, scan};
use super::memory::{Aligned, Layout};
use crate::bank::TILE;
use crate::bank::weights::{Allotment, offspring_end};
use crate::error::Result;
use crate::math::Float;
use fearless_simd::prelude::*;
use std::ops::Range;

/// The tiles whose ancestors are found together. More would leave the first-level cache.
pub const SPAN_TILES: usize = 16;
const SPAN: usize = SPAN_TILES * TILE;

/// The ancestors of the slots of a span, and one more entry for the marks that fall past it. The rest is never touched,
/// but lets a 16-bit index go unchecked.
pub struct Ancestors(Aligned);

impl Ancestors {
    pub fn new() -> Result<Self> {
        Aligned::zeroed(1 << 16).map(Self)
    }

    /// Marks the first slot of each parent of `slots`, which start at a tile.
    #[inline(always)]
    pub fn mark<S: Simd, R: Lanes<S>>(
        &mut self,
        simd: S,
        layout: &Layout,
        parents: &[u32],
        allotments: &[Allotment<u32, f64>],
        slots: Range<usize>,
    ) {
        let word = <R::Word as WordLanes<S>>::splat;
        let (first, count) = (slots.start as u32, slots.len().next_multiple_of(64));
        let marks = &mut self.0[..1 << 16];
        marks[..count].fill(0);
        let skipped = allotments.partition_point(|tile| tile.end <= first);
        for (index, tile) in allotments.iter().enumerate().skip(skipped) {
            if tile.start as usize >= slots.end {
                break;
            }
            if tile.start == tile.end {
                continue;
            }
            let lanes = Allotment {
                start: word(simd, tile.start),
                end: word(simd, tile.end),
                fraction: word(simd, tile.fraction),
                rate: R::splat(simd, Float::of(tile.rate)),
                sum: word(simd, tile.sum),
            };
            layout.prefetch(parents, layout.place(0, index * TILE), layout.carried_planes);
            layout.prefetch(parents, layout.place(layout.planes, (index + 3) * TILE), 1);
            let cumulative = &parents[layout.place(layout.planes, index * TILE)..][..layout.width];
            let (mut ends, filled) = ([0; TILE], layout.filled(index));
            for at in (0..filled).step_by(R::COUNT) {
                let end = offspring_end::<R>(WordLanes::load(simd, &cumulative[at..]), lanes) - word(simd, first);
                end.greatest(word(simd, 0)).least(word(simd, SPAN as u32)).store(&mut ends[at..]);
            }
            // A parent with no offspring marks the same slot as the next one, which overwrites it.
            let mut parent = (index * TILE) as u32;
            marks[tile.start.saturating_sub(first) as usize] = parent;
            for group in ends[..filled.next_multiple_of(8)].as_chunks::<8>().0 {
                for &end in group {
                    parent += 1;
                    marks[usize::from(end as u16)] = parent;
                }
            }
        }
        let (mut carry, last) = (S::u32s::splat(simd, 0), S::u32s::splat(simd, layout.particles as u32 - 1));
        for marks in marks[..count].chunks_exact_mut(S::u32s::LEN) {
            scan::<S>(
                S::u32s::from_slice(simd, marks).min(last),
                &mut carry,
                #[inline(always)]
                |a, b| a.max(b),
            )
            .store_slice(marks);
        }
    }

    /// Fills the carried planes of the span's tile at `index`.
    #[inline(always)]
    pub fn gather<S: Simd>(
        &self,
        simd: S,
        layout: &Layout,
        parents: &[u32],
        index: usize,
        lanes: usize,
        tile: &mut [u32],
    ) {
        let (length, width) = (S::u32s::LEN, layout.width);
        for (group, ancestors) in self.0[index * TILE..][..lanes].chunks_exact(length).enumerate() {
            // Ancestors rise slowly, so those of a wide vector mostly lie within two vectors of one tile.
            let (first, at) = (ancestors[0] as usize, group * length);
            let window = first - (first % TILE + 2 * length).saturating_sub(width);
            if length == 16 && (ancestors[length - 1] as usize) < window + 2 * length {
                let offsets = S::u32s::from_slice(simd, ancestors) - window as u32;
                let bytes = (offsets * 0x0404_0404 + 0x0302_0100).to_bytes();
                for plane in 0..layout.carried_planes {
                    let (low, high) = parents[layout.place(plane, window)..][..2 * length].split_at(length);
                    let gathered =
                        S::u32s::from_slice(simd, low).concat_swizzle_dyn(S::u32s::from_slice(simd, high), bytes);
                    gathered.store_slice(&mut tile[plane * width + at..][..length]);
                }
                continue;
            }
            let ancestors = S::u32s::from_slice(simd, ancestors);
            let places = (ancestors >> TILE.ilog2()) * layout.tile_words as u32 + (ancestors & (TILE as u32 - 1));
            for plane in 0..layout.carried_planes {
                let source = &parents[plane * width..];
                for (word, &place) in tile[plane * width + at..][..length].iter_mut().zip(places.as_slice()) {
                    *word = source[place as usize];
                }
            }
        }
    }
}
