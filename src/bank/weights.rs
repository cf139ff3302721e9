//! Weights, the effective sample size and systematic resampling, in a form that no order of summation can change.
//!
//! Log-weights are in base 2. Each tile scales its weights by a power of two and rounds them to integers; the tiles'
//! sums are shifted to the filter's largest exponent and added in 64 bits. The functions that are generic over
//! [`Real`] also become WGSL. `shaders/weights.wgsl` repeats the 64-bit integer steps.

use super::{Setup, TILE};
use crate::ir::evaluate::Drawer;
use crate::math::elementary::{log_positive, power_of_two, rough_exp2};
use crate::math::scalar::Bits;
use crate::math::{Float, Precision, Real, Scalar, Word};
use serde::{Deserialize, Serialize};
use std::f64::consts::{LN_2, LOG2_E};
use std::ops::{Add, Sub};

/// The log-weight of a particle with no weight. Shader compilers cannot be trusted with an infinity.
pub const DEAD: f64 = -1e30;
/// A weight of 1 in a tile is 2^this.
pub const WEIGHT_BITS: i32 = 22;
/// The bits that a tile's sum gains before it is shifted down.
pub const GUARD_BITS: u32 = 12;
/// A shift that leaves nothing of a tile's sum.
pub const MAX_SHIFT: u32 = 44;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    #[default]
    Running,
    /// No particle could explain this row, counted from the start of the whole run.
    Impossible(u32),
    /// A live particle did something invalid in this row.
    Invalid(u32),
}

/// What a filter knows of itself at the end of a row. Every real is a value of the filter's precision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// With `pending`, the log-likelihood: a sum and its rounding error.
    pub sum: [f64; 2],
    /// The logarithm of the mean weight, relative to `top`.
    pub pending: f64,
    /// The largest log-weight.
    pub top: f64,
    pub ess: f64,
    /// Whether the next row starts by resampling, and the 24 random bits that it will do so with.
    pub resamples: bool,
    pub jitter: u32,
    pub fate: Fate,
    /// The whole part of the least `ess` so far (0 before any row), and the first row that had it.
    pub least_ess: [u32; 2],
}

impl Tally {
    pub fn is_running(&self) -> bool {
        self.fate == Fate::Running
    }

    pub fn log_likelihood(&self) -> f64 {
        if self.is_running() { (self.sum[0] + (self.sum[1] + self.pending)) * LN_2 } else { f64::NEG_INFINITY }
    }

    /// Adds to the log-likelihood of a filter that the host weighs, whose particles all count.
    pub fn add(&mut self, log_density: f64) {
        self.sum = accumulate(self.sum.map(Scalar), Scalar(log_density * LOG2_E)).map(Scalar::get);
        self.ess = self.ess.max(1.0);
    }

    /// Makes `sum` two values of a precision again, after the host has added to it.
    pub fn round_sum(&mut self, precision: Precision) {
        let whole = precision.round(self.sum[0]);
        self.sum = [whole, precision.round((self.sum[0] - whole) + self.sum[1])];
    }

    /// The logarithm of the mean weight that the particles take into the next row.
    pub fn carried_mean(&self) -> f64 {
        if self.resamples { 0.0 } else { self.pending }
    }
}

/// The log-weight that a particle takes into the next row, if the filter does not resample.
#[inline(always)]
pub fn carried<R: Real>(log_weight: R, top: R) -> R {
    R::select(log_weight.above(DEAD), log_weight - top, log_weight)
}

/// A particle's log-weight after a row, and whether it did something invalid there.
#[inline(always)]
pub fn weigh<R: Real>(before: R, log_density: R, valid: R::Mask, finite: R::Mask) -> (R, R::Mask) {
    let (live, dead) = (before.above(DEAD), before.constant(DEAD));
    let after = (before + log_density.times(LOG2_E)).max(dead);
    let sound = valid & after.is_finite() & (finite | after.at_most(dead));
    (R::select(live & sound, after, dead), live & !sound)
}

/// The exponent that a tile, or a filter, scales its weights by.
#[inline(always)]
pub fn exponent<R: Real>(top: R) -> R {
    -(-top).floor()
}

/// A weight and its square, as integers.
#[inline(always)]
pub fn quantise<R: Real>(log_weight: R, exponent: R) -> (R::Word, R::Word) {
    let weight = rough_exp2((log_weight - exponent).max(exponent.constant(-40.0)), WEIGHT_BITS);
    (weight.plus(0.5).to_int(), (weight * weight).times(1.0 / f64::from(1 << WEIGHT_BITS)).plus(0.5).to_int())
}

/// How far a tile's sum is shifted down to the filter's exponent.
#[inline(always)]
pub fn shift<R: Real>(tile_top: R, top: R) -> R::Word {
    (exponent(top) - exponent(tile_top)).min(top.constant(MAX_SHIFT.into())).to_int()
}

/// A 64-bit sum, from its high and low words.
#[inline(always)]
fn wide_to_real<R: Real>([high, low]: [R::Word; 2]) -> R {
    let part = low.constant((1 << 21) - 1);
    let (upper, middle) = (R::from_int(high >> 10), R::from_int(((high << 11) | (low >> 21)) & part));
    (upper.times(2_097_152.0) + middle).times(2_097_152.0) + R::from_int(low & part)
}

/// Adds to a sum that keeps its rounding error (Knuth's two-sum).
#[inline(always)]
pub fn accumulate<R: Copy + Add<Output = R> + Sub<Output = R>>([sum, error]: [R; 2], term: R) -> [R; 2] {
    let next = sum + term;
    let added = next - sum;
    let error = error + ((sum - (next - added)) + (term - added));
    let total = next + error;
    [total, error - (total - next)]
}

/// The `sum`, `pending` and `ess` of a [`Tally`] after a row. `banked` is the last row's `pending` if it resampled.
#[inline(always)]
pub fn close_row<R: Real>(
    sum: [R; 2],
    banked: R,
    top: R,
    weights: [R::Word; 2],
    squares: [R::Word; 2],
    particles: R,
) -> [R; 4] {
    let (total, guard) = (wide_to_real::<R>(weights), f64::from(1 << GUARD_BITS));
    // Dividing by the top particle's own rounded weight makes equal weights exact.
    let unit = R::from_int(quantise(top, exponent(top)).0).times(guard);
    let pending = log_positive(total / (unit * particles)).times(LOG2_E);
    let ess = total / wide_to_real::<R>(squares) * total.times(1.0 / (guard * f64::from(1 << WEIGHT_BITS)));
    let [sum, error] = accumulate(accumulate(sum, banked), top);
    [sum, error, pending, ess.max(top.constant(1.0)).min(particles)]
}

/// Offspring for each unit of a total weight of 31 bits.
#[inline(always)]
pub fn offspring_rate<R: Real>(total: R::Word, particles: R) -> R {
    particles / R::from_int(total)
}

/// That rate in fixed point, where the number of particles has so many `bits`.
#[inline(always)]
pub fn fixed_offspring_rate<R: Real>(rate: R, bits: R::Word) -> R::Word {
    (rate * power_of_two(rate, bits.constant(0) - bits, 60)).to_int()
}

/// Offspring for each unit of a tile's own weights, which were shifted down by `shift` in all.
#[inline(always)]
pub fn tile_rate<R: Real>(rate: R, shift: R::Word) -> R {
    rate * power_of_two(rate, shift.constant(0) - shift, GUARD_BITS as i32)
}

/// The slots that a tile's offspring fill.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allotment<W, R> {
    pub start: W,
    pub end: W,
    /// How far into the slot at `start` the tile begins, in 24 bits.
    pub fraction: W,
    pub rate: R,
    pub sum: W,
}

/// The slot after a particle's last offspring. `cumulative` is the tile's weight up to and including it.
#[inline(always)]
pub fn offspring_end<R: Real>(cumulative: R::Word, tile: Allotment<R::Word, R>) -> R::Word {
    let reach = R::from_int(cumulative) * tile.rate + R::from_int(tile.fraction).times(1.0 / 16_777_216.0);
    let end = tile.start + reach.to_int();
    Word::select(cumulative.less(tile.sum), Word::select(end.less(tile.end), end, tile.end), tile.end)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TileSums {
    pub top: f64,
    pub weights: u32,
    pub squares: u32,
    pub is_invalid: bool,
}

#[inline(always)]
fn aligned(sum: u32, shift: u32) -> u64 {
    (u64::from(sum) << GUARD_BITS) >> shift.min(MAX_SHIFT)
}

#[inline(always)]
fn halves(sum: u64) -> [Bits; 2] {
    [Bits((sum >> 32) as u32), Bits(sum as u32)]
}

/// Brings a tally up to the end of the row that `drawer` is in.
#[inline(always)]
pub fn close<F: Float>(tally: &mut Tally, tiles: &[TileSums], setup: &Setup, drawer: Drawer) {
    let real = Scalar::<F>::of;
    let top = tiles.iter().fold(f64::NEG_INFINITY, |top, tile| if tile.top > top { tile.top } else { top });
    if tiles.iter().any(|tile| tile.is_invalid) {
        return tally.fate = Fate::Invalid(drawer.row);
    }
    if !real(top).above(DEAD) {
        return tally.fate = Fate::Impossible(drawer.row);
    }
    let (mut weights, mut squares) = (0, 0);
    for tile in tiles {
        let Bits(shift) = shift(real(tile.top), real(top));
        weights += aligned(tile.weights, shift);
        squares += aligned(tile.squares, 2 * shift);
    }
    let (banked, particles) = (real(if tally.resamples { tally.pending } else { 0.0 }), real(setup.particles as f64));
    let [sum, error, pending, ess] =
        close_row(tally.sum.map(real), banked, real(top), halves(weights), halves(squares), particles);
    let resamples = ess.below(setup.ess_limit());
    let jitter = if resamples { drawer.at(0).words()[0].0 >> 8 } else { 0 };
    let (sum, pending, Bits(whole)) = ([sum.get(), error.get()], pending.get(), ess.to_int());
    let least_ess = if whole <= tally.least_ess[0].wrapping_sub(1) { [whole, drawer.row] } else { tally.least_ess };
    *tally = Tally { sum, pending, top, ess: ess.get(), resamples, jitter, fate: Fate::Running, least_ess };
}

/// Shares the slots of a filter that resamples among its tiles.
#[inline(always)]
pub fn allot<F: Float>(tally: &Tally, tiles: &[TileSums], particles: usize, allotments: &mut Vec<Allotment<u32, f64>>) {
    let real = Scalar::<F>::of;
    let mut total = 0;
    allotments.clear();
    for tile in tiles {
        let Bits(shift) = shift(real(tile.top), real(tally.top));
        total += aligned(tile.weights, shift);
        allotments.push(Allotment { start: shift, sum: tile.weights, ..Allotment::default() });
    }
    let (excess, bits) = (33 - total.leading_zeros(), usize::BITS - particles.leading_zeros());
    let rate = offspring_rate(Bits((total >> excess) as u32), real(particles as f64));
    let Bits(fixed_rate) = fixed_offspring_rate(rate, Bits(bits));
    let (mut before, mut position) = (0, u64::from(tally.jitter));
    for allotment in allotments {
        let shift = allotment.start;
        (allotment.start, allotment.fraction) = ((position >> 24) as u32, position as u32 & 0xff_ffff);
        before += aligned(allotment.sum, shift);
        position = (((before >> excess) * u64::from(fixed_rate)) >> (36 - bits)) + u64::from(tally.jitter);
        if before >> excess == total >> excess || position >> 24 >= particles as u64 {
            position = (particles as u64) << 24;
        }
        (allotment.end, allotment.rate) = ((position >> 24) as u32, tile_rate(rate, Bits(shift + excess)).get());
    }
}

/// All that follows from a filter's log-weights, worked out one particle at a time.
pub struct Weighing {
    precision: Precision,
    pub tiles: Vec<TileSums>,
    /// For each particle, the weight of its tile up to and including it.
    pub cumulative: Vec<u32>,
}

macro_rules! in_precision {
    ($precision:expr, $float:ident => $body:expr) => {
        match $precision {
            $crate::math::Precision::F32 => {
                type $float = f32;
                $body
            }
            $crate::math::Precision::F64 => {
                type $float = f64;
                $body
            }
        }
    };
}
pub(crate) use in_precision;

impl Weighing {
    pub fn new(precision: Precision, log_weights: &[f64]) -> Self {
        let mut weighing = Self { precision, tiles: Vec::new(), cumulative: Vec::new() };
        for tile in log_weights.chunks(TILE) {
            let mut sums =
                TileSums { top: tile.iter().copied().fold(f64::NEG_INFINITY, f64::max), ..TileSums::default() };
            for &log_weight in tile {
                let (Bits(weight), Bits(square)) = in_precision!(precision, F => quantise(Scalar::<F>::of(log_weight), exponent(Scalar::of(sums.top))));
                (sums.weights, sums.squares) = (sums.weights + weight, sums.squares + square);
                weighing.cumulative.push(sums.weights);
            }
            weighing.tiles.push(sums);
        }
        weighing
    }

    /// Empty unless the filter resamples.
    pub fn allotments(&self, tally: &Tally) -> Vec<Allotment<u32, f64>> {
        let mut allotments = Vec::new();
        if tally.resamples && tally.is_running() {
            in_precision!(self.precision, F => allot::<F>(tally, &self.tiles, self.cumulative.len(), &mut allotments));
        }
        allotments
    }

    /// The particle that each slot descends from.
    pub fn ancestors(&self, tally: &Tally) -> Vec<usize> {
        let (allotments, mut ancestors) = (self.allotments(tally), Vec::new());
        for (particle, &cumulative) in self.cumulative.iter().enumerate() {
            let Allotment { start, end, fraction, rate, sum } = allotments[particle / TILE];
            let [start, end, fraction, sum] = [start, end, fraction, sum].map(Bits);
            let Bits(end) = in_precision!(self.precision, F => {
                offspring_end(Bits(cumulative), Allotment { start, end, fraction, rate: Scalar::<F>::of(rate), sum })
            });
            ancestors.resize(end as usize, particle);
        }
        ancestors
    }
}
