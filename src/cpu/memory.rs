//! How a filter lies in memory.

use super::lanes::{Lanes, WordLanes};
use crate::bank::weights::{Allotment, TileSums, Weighing};
use crate::bank::{Member, Setup, Snapshot, TILE, Tally};
use crate::error::{Error, Result};
use crate::math::{Float, Precision};
use fearless_simd::Simd;
use rayon::prelude::*;
use std::ops::{Deref, DerefMut};

/// The words of a cache line.
const LINE: usize = 16;
/// A filter with more tiles does not stay in the second-level cache.
const CACHED_TILES: usize = 256;

/// Words that start at a cache line. An unaligned vector would straddle two.
#[derive(Debug, Default)]
pub struct Aligned {
    words: Vec<u32>,
    start: usize,
}

impl Aligned {
    pub fn zeroed(length: usize) -> Result<Self> {
        let words: Vec<u32> = bytemuck::try_zeroed_vec(length + LINE)
            .map_err(|()| Error::limit(format!("there is no memory for {} bytes of particles", length * 4)))?;
        ask_for_huge_pages(&words);
        Ok(Self { start: (words.as_ptr() as usize).wrapping_neg() / 4 % LINE, words })
    }
}

/// A large filter touches a new page of 4 KiB at every other tile, and each costs a walk of the page tables.
fn ask_for_huge_pages(words: &[u32]) {
    const HUGE_PAGE: usize = 2 << 20;
    let bytes: &[u8] = bytemuck::cast_slice(words);
    let Some(aligned) = bytes.get(bytes.as_ptr().align_offset(HUGE_PAGE)..).filter(|rest| rest.len() >= HUGE_PAGE)
    else {
        return;
    };
    #[cfg(target_os = "linux")]
    // SAFETY: the range is ours, and this advice changes none of its contents.
    unsafe {
        libc::madvise(aligned.as_ptr().cast_mut().cast(), aligned.len() / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE);
    }
    let _ = aligned;
}

impl Deref for Aligned {
    type Target = [u32];

    #[inline(always)]
    fn deref(&self) -> &[u32] {
        &self.words[self.start..][..self.words.len().saturating_sub(LINE)]
    }
}

impl DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u32] {
        let length = self.words.len().saturating_sub(LINE);
        &mut self.words[self.start..][..length]
    }
}

/// Tiles lie one after another. Each has a plane of `width` words for every plane of the plan, and one more for its
/// cumulative weights.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub particles: usize,
    pub tiles: usize,
    /// A whole tile, or less if the filter is smaller.
    pub width: usize,
    pub planes: usize,
    pub carried_planes: usize,
    /// The words of a tile's particles, and of its log-weights. Those are 1 if they are not kept, so that they still
    /// split.
    pub tile_words: usize,
    pub weight_words: usize,
}

impl Layout {
    pub fn new(setup: &Setup) -> Self {
        let (plan, width) = (&setup.staged.plan, setup.particles.next_multiple_of(64).min(TILE));
        Self {
            particles: setup.particles,
            tiles: setup.tiles(),
            width,
            planes: plan.planes,
            carried_planes: plan.carried_planes,
            tile_words: (plan.planes + 1) * width,
            weight_words: if setup.keeps_log_weights() { plan.precision.words() * width } else { 1 },
        }
    }

    /// How many particles a tile has.
    #[inline(always)]
    pub fn filled(&self, tile: usize) -> usize {
        (self.particles - tile * TILE).min(TILE)
    }

    #[inline(always)]
    pub fn place(&self, plane: usize, particle: usize) -> usize {
        particle / TILE * self.tile_words + plane * self.width + particle % TILE
    }

    /// Starts to load planes of a large filter into the cache. They may lie past the end of `words`.
    #[inline(always)]
    pub fn prefetch(&self, words: &[u32], at: usize, planes: usize) {
        if self.tiles <= CACHED_TILES {
            return;
        }
        for line in (0..planes.min(8) * TILE).step_by(LINE).map(|offset| words.as_ptr().wrapping_add(at + offset)) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a prefetch never faults, whatever the address.
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast());
            }
            let _ = line;
        }
    }

    /// Reads reals from the plane that starts at `at`, and for f64 from the next one too.
    #[inline(always)]
    pub fn read<S: Simd, R: Lanes<S>>(&self, simd: S, words: &[u32], at: usize) -> R {
        let rest = at + (R::PRECISION.words() - 1) * self.width;
        R::from_planes(WordLanes::load(simd, &words[at..]), WordLanes::load(simd, &words[rest..]))
    }

    #[inline(always)]
    pub fn write<S: Simd, R: Lanes<S>>(&self, value: R, words: &mut [u32], at: usize) {
        value.top_bits().store(&mut words[at..]);
        if R::PRECISION.words() == 2 {
            value.low_bits().store(&mut words[at + self.width..]);
        }
    }
}

#[derive(Debug, Default)]
pub struct Filter {
    pub member: Member,
    /// The member's parameters, as the plan stages them.
    pub staged: Vec<u32>,
    pub tally: Tally,
    /// Whether it has yet to see a row, so that its memory holds nothing.
    pub is_new: bool,
    pub particles: Aligned,
    pub log_weights: Aligned,
    pub allotments: Vec<Allotment<u32, f64>>,
    pub sums: Vec<TileSums>,
}

impl Filter {
    pub fn new(layout: &Layout) -> Result<Self> {
        Ok(Self {
            particles: Aligned::zeroed(layout.tiles * layout.tile_words)?,
            log_weights: Aligned::zeroed(layout.tiles * layout.weight_words)?,
            sums: vec![TileSums::default(); layout.tiles],
            ..Self::default()
        })
    }

    pub fn export(&self, layout: &Layout, precision: Precision) -> Snapshot {
        let plane = |index: usize| {
            let mut plane = Vec::with_capacity(layout.particles);
            for tile in 0..layout.tiles {
                plane.extend_from_slice(&self.particles[layout.place(index, tile * TILE)..][..layout.filled(tile)]);
            }
            plane
        };
        let log_weights = || {
            let mut all = Vec::with_capacity(layout.particles);
            for (tile, words) in self.log_weights.chunks(layout.weight_words).enumerate() {
                let filled = layout.filled(tile);
                match precision {
                    _ if self.is_new => all.resize(all.len() + filled, 0.0),
                    Precision::F32 => all.extend(words[..filled].iter().map(|&word| f64::from(f32::from_bits(word)))),
                    Precision::F64 => all
                        .extend(words[..filled].iter().zip(&words[layout.width..]).map(|(&a, &b)| f64::read(&[a, b]))),
                }
            }
            all
        };
        let (planes, log_weights) = match layout.tiles > CACHED_TILES {
            true => rayon::join(|| (0..layout.planes).into_par_iter().map(plane).collect(), log_weights),
            false => ((0..layout.planes).map(plane).collect(), log_weights()),
        };
        Snapshot { member: self.member.clone(), tally: self.tally, planes, log_weights }
    }

    pub fn import(&mut self, layout: &Layout, precision: Precision, snapshot: &Snapshot) {
        (self.tally, self.is_new) = (snapshot.tally, false);
        let weighing = snapshot.tally.resamples.then(|| Weighing::new(precision, &snapshot.log_weights));
        if let Some(weighing) = &weighing {
            self.allotments = weighing.allotments(&snapshot.tally);
            // Lanes past the last particle must add no weight.
            let last = layout.particles - 1;
            self.particles[layout.place(layout.planes, last)..].fill(weighing.cumulative[last]);
        }
        for (plane, words) in snapshot.planes.iter().chain(weighing.iter().map(|each| &each.cumulative)).enumerate() {
            for (tile, words) in words.chunks(TILE).enumerate() {
                self.particles[layout.place(plane, tile * TILE)..][..words.len()].copy_from_slice(words);
            }
        }
        for (words, log_weights) in
            self.log_weights.chunks_mut(layout.weight_words).zip(snapshot.log_weights.chunks(TILE))
        {
            for (lane, &log_weight) in log_weights.iter().enumerate() {
                match precision {
                    Precision::F32 => words[lane] = (precision.round(log_weight) as f32).to_bits(),
                    Precision::F64 => [words[lane], words[layout.width + lane]] = log_weight.to_words(),
                }
            }
        }
    }

    pub fn copy_from(&mut self, other: &Self) {
        (self.tally, self.is_new) = (other.tally, other.is_new);
        self.member.clone_from(&other.member);
        self.staged.clone_from(&other.staged);
        self.allotments.clone_from(&other.allotments);
        self.particles.copy_from_slice(&other.particles);
        self.log_weights.copy_from_slice(&other.log_weights);
    }
}
