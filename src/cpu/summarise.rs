//! Summaries in four passes over the particles: their range, a histogram, the bins that hold quantiles, the moments.

use super::lanes::{Lanes, MaskLanes, WordLanes};
use super::memory::{Filter, Layout};
use crate::bank::summary::{
    Findings, Subject, centred, int_deviation, moment_terms, pooled_weight, rank, rounded_weight, value_of_key,
};
use crate::bank::{Request, TILE};
use crate::ir::{Plan, Type};
use crate::math::{Float, Real, Scalar, Word};
use fearless_simd::Simd;
use rayon::prelude::*;
use std::marker::PhantomData;

/// The tiles of a piece of work for one thread.
const PIECE_TILES: usize = 128;
/// More bins than this are slower, but keep the candidates of a huge filter few.
const CACHED_BINS: usize = 1 << 13;

/// Some lanes of the particles that are summarised.
#[derive(Clone, Copy)]
struct Sample<R: Real> {
    value: R,
    /// The top word of the value, changed so that it sorts as a signed integer.
    key: R::Word,
    weight: R,
    /// The weight, rounded.
    count: R::Word,
    counted: R::Mask,
}

/// Turns the top word of a real into a key.
#[inline(always)]
fn sortable<W: Word>(bits: W) -> W {
    W::select(bits.is_negative(), bits ^ bits.constant(0x7fff_ffff), bits)
}

/// What one pass gathers from all samples.
trait Pass<S: Simd, R: Lanes<S>>: Clone + Send + Sync {
    /// Whether it may want any of these particles. If not, their weights are not worked out.
    #[inline(always)]
    fn may_want(&self, _value: R, _key: R::Word) -> bool {
        true
    }
    fn take(&mut self, simd: S, sample: Sample<R>);
    /// Called at the end of each tile, before sums of 32 bits can overflow.
    #[inline(always)]
    fn settle(&mut self, _: S) {}
    fn merge(self, other: Self) -> Self;
}

pub struct Pool<'a, S, R> {
    simd: S,
    layout: Layout,
    plan: &'a Plan,
    request: &'a Request,
    /// The running filters, each with its scale.
    filters: Vec<(&'a Filter, f64)>,
    real: PhantomData<fn() -> R>,
}

impl<'a, S: Simd, R: Lanes<S>> Pool<'a, S, R> {
    pub fn new(simd: S, layout: Layout, plan: &'a Plan, filters: &'a [Filter], request: &'a Request) -> Self {
        let filters = filters[request.first..].iter().zip(request.scales.iter().copied());
        Self {
            simd,
            layout,
            plan,
            request,
            filters: filters.filter(|(filter, _)| filter.tally.is_running()).collect(),
            real: PhantomData,
        }
    }

    fn pass<P: Pass<S, R>>(&self, subject: Subject, blank: P) -> P {
        let (tiles, threads) = (self.filters.len() * self.layout.tiles, 2 * rayon::current_num_threads());
        let piece = |tiles: std::ops::Range<usize>| {
            let mut pass = blank.clone();
            self.simd.vectorize(
                #[inline(always)]
                || {
                    for tile in tiles {
                        self.tile(subject, tile, &mut pass);
                    }
                },
            );
            pass
        };
        if tiles <= PIECE_TILES {
            return piece(0..tiles);
        }
        let length = tiles.div_ceil(threads);
        let pieces = (0..threads).into_par_iter().map(|index| piece(index * length..tiles.min((index + 1) * length)));
        pieces.reduce_with(P::merge).unwrap_or(blank)
    }

    #[inline(always)]
    fn tile<P: Pass<S, R>>(&self, subject: Subject, tile: usize, pass: &mut P) {
        let (simd, layout, slot) = (self.simd, self.layout, self.plan.slots[subject.column]);
        let ((filter, scale), tile) = (self.filters[tile / layout.tiles], tile % layout.tiles);
        let (log_weights, top) = match self.request.weights {
            Some(column) => (&filter.particles[layout.place(self.plan.slots[column].plane, tile * TILE)..], 0.0),
            None => (&filter.log_weights[tile * layout.weight_words..], filter.tally.top),
        };
        let (values, filled) = (&filter.particles[layout.place(slot.plane, tile * TILE)..], layout.filled(tile));
        let (top, scale) = (R::splat(simd, Float::of(top)), R::splat(simd, Float::of(scale)));
        for at in (0..filled).step_by(R::COUNT) {
            let (value, key) = if slot.ty == Type::Real {
                let value: R = layout.read(simd, values, at);
                let value =
                    if let Some(centre) = subject.centre { centred(value, value.constant(centre)) } else { value };
                (value, sortable(value.top_bits()))
            } else {
                (top, WordLanes::load(simd, &values[at..]))
            };
            if !pass.may_want(value, key) {
                continue;
            }
            let mut weight = pooled_weight(layout.read(simd, log_weights, at), top, scale);
            if at + R::COUNT > filled {
                let lane: R::Word = WordLanes::counting(simd, at as u32);
                weight = R::select(lane.less(lane.constant(filled as u32)), weight, top.constant(0.0));
            }
            let count = rounded_weight(weight);
            pass.take(simd, Sample { value, key, weight, count, counted: count.constant(0).less(count) });
        }
        pass.settle(simd);
    }

    pub fn findings(&self, subject: Subject) -> Option<Findings> {
        let (ty, precision) = (self.plan.slots[subject.column].ty, R::PRECISION);
        let is_wide = ty == Type::Real && precision.words() == 2;
        let Range { least, greatest } = Some(self.pass(subject, Range { least: i32::MAX, greatest: i32::MIN }))
            .filter(|range| range.least <= range.greatest)?;

        let particles = self.filters.len() * self.layout.particles;
        let wanted_bins = (particles / 4).clamp(16, CACHED_BINS).max(particles >> 9).next_power_of_two();
        let value = |key: u64| value_of_key(key, ty, precision);
        let of_top = |key: i32| value(u64::from(key as u32 ^ 1 << 31) << 32);
        let (ends, count) = ([least, greatest].map(|key| (of_top(key), key)), wanted_bins.ilog2());
        let bins = Bins::new::<R::Float>(ends, ty == Type::Real, count);
        let Histogram { weights, .. } =
            self.pass(subject, Histogram { bins, weights: vec![0; wanted_bins], lanes: [[0; 64]; 2] });

        // The least and the greatest value are the quantiles of the first and the last rank.
        let sums: Vec<u64> =
            weights.iter().scan(0, |sum, weight| Some(std::mem::replace(sum, *sum + weight) + weight)).collect();
        let total = sums[sums.len() - 1];
        let levels = self.request.fixed_levels();
        let ranks = levels.iter().map(|&level| rank(total, level)).chain([1, total].into_iter().filter(|_| is_wide));
        let places: Vec<(u32, u64)> = ranks
            .map(|rank| {
                let bin = sums.partition_point(|&sum| sum < rank);
                (bin as u32, rank - (sums[bin] - weights[bin]))
            })
            .collect();
        let mut quantiles: Vec<f64> = if bins.shift == 0 && bins.floor.is_none() && !is_wide {
            places.iter().map(|&(bin, _)| of_top(least + bin as i32)).collect()
        } else {
            let mut wanted: Vec<u32> = places.iter().map(|&(bin, _)| bin).collect();
            wanted.sort_unstable();
            wanted.dedup();
            let blank =
                Candidates { bins, is_wide, found: vec![Vec::new(); wanted.len()], wanted, lanes: [[0; 64]; 4] };
            let Candidates { mut found, wanted, .. } = self.pass(subject, blank);
            places
                .iter()
                .map(|&(bin, rank)| value(select(&mut found[wanted.partition_point(|&other| other < bin)], rank)))
                .collect()
        };
        let (least, greatest) = match quantiles.split_off(levels.len())[..] {
            [least, greatest] => (least, greatest),
            _ => (of_top(least), of_top(greatest)),
        };

        let mut findings = Findings { least, greatest, quantiles, sums: [0; 6] };
        let (median, unit) = (findings.median(), findings.unit(ty, precision));
        findings.sums = self.pass(subject, Moments { ty, median, unit, lanes: [[0; 64]; 6], sums: [0; 6] }).sums;
        Some(findings)
    }
}

/// The least key at which the weights so far reach `rank`.
fn select(mut items: &mut [(u64, u64)], mut rank: u64) -> u64 {
    loop {
        let (below, &mut (key, weight), above) = items.select_nth_unstable_by_key(items.len() / 2, |&(key, _)| key);
        let before: u64 = below.iter().map(|&(_, weight)| weight).sum();
        match rank.checked_sub(before) {
            None | Some(0) => items = below,
            Some(rest) if rest <= weight => return key,
            Some(rest) => (items, rank) = (above, rest - weight),
        }
    }
}

#[derive(Clone)]
struct Range {
    least: i32,
    greatest: i32,
}

impl Range {
    #[inline(always)]
    fn is_outside<W: Word>(&self, key: W) -> W::Mask {
        key.less(key.constant(self.least as u32)) | key.constant(self.greatest as u32).less(key)
    }
}

impl<S: Simd, R: Lanes<S>> Pass<S, R> for Range {
    #[inline(always)]
    fn may_want(&self, _: R, key: R::Word) -> bool {
        self.is_outside(key).any()
    }

    #[inline(always)]
    fn take(&mut self, _: S, Sample { key, counted, .. }: Sample<R>) {
        let (least, greatest) = (key.constant(self.least as u32), key.constant(self.greatest as u32));
        if (counted & self.is_outside(key)).any() {
            self.least = Word::select(counted, key, least).extremes().0.min(self.least);
            self.greatest = Word::select(counted, key, greatest).extremes().1.max(self.greatest);
        }
    }

    fn merge(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), greatest: self.greatest.max(other.greatest) }
    }
}

/// Equal ranges of keys.
#[derive(Clone, Copy)]
struct Bins {
    least: u32,
    shift: u32,
    /// Most keys belong to tiny numbers. If the values come near zero, this is added to their size to skip those.
    floor: Option<f64>,
}

impl Bins {
    /// 2^`bits` of them, from the least to the greatest value, each with its key.
    fn new<F: Float>(ends: [(f64, i32); 2], is_real: bool, bits: u32) -> Self {
        let (low, high) = (ends[0].0, ends[1].0);
        let floor = low.abs().max(high.abs()) / 64.0;
        let is_near_zero = is_real && low < floor / 64.0 && high > -floor / 64.0 && (1e-30..1e30).contains(&floor);
        // The ends of an f64 are known only by their top words, so its bins reach a little further.
        let reach = |value: f64| (Scalar::<F>::of(value), sortable(Scalar::<F>::of(value).top_bits()));
        let mut bins = Self { least: 0, shift: 0, floor: is_near_zero.then_some(floor) };
        let wider =
            [low - floor / 1000.0, high + floor / 1000.0].map(reach).map(|(value, key)| bins.of(value, key).0 as i32);
        let [least, greatest] = if is_near_zero { wider } else { ends.map(|(_, key)| key) };
        (bins.least, bins.shift) = (least as u32, (32 - greatest.abs_diff(least).leading_zeros()).saturating_sub(bits));
        bins
    }

    #[inline(always)]
    fn of<R: Real>(self, value: R, mut key: R::Word) -> R::Word {
        if let Some(floor) = self.floor {
            let size = value.abs().plus(floor).top_bits() - value.constant(floor).top_bits();
            key = Word::select(key.is_negative(), key.constant(0) - size, size);
        }
        (key - key.constant(self.least)) >> self.shift
    }
}

#[derive(Clone)]
struct Histogram {
    bins: Bins,
    /// As many as a power of two.
    weights: Vec<u64>,
    /// The bin and the count of each lane.
    lanes: [[u32; 64]; 2],
}

impl<S: Simd, R: Lanes<S>> Pass<S, R> for Histogram {
    #[inline(always)]
    fn take(&mut self, _: S, sample: Sample<R>) {
        let ([bins, counts], weights) = (&mut self.lanes, &mut self.weights[..]);
        let Some(last) = weights.len().checked_sub(1) else { return };
        self.bins.of(sample.value, sample.key).store(bins);
        sample.count.store(counts);
        for (bins, counts) in bins[..R::COUNT].as_chunks::<8>().0.iter().zip(counts.as_chunks::<8>().0) {
            for lane in 0..8 {
                weights[bins[lane] as usize & last] += u64::from(counts[lane]);
            }
        }
    }

    fn merge(mut self, other: Self) -> Self {
        self.weights.iter_mut().zip(other.weights).for_each(|(weight, more)| *weight += more);
        self
    }
}

/// The particles in some bins, each as a whole key that sorts without a sign, and a weight.
#[derive(Clone)]
struct Candidates {
    bins: Bins,
    is_wide: bool,
    wanted: Vec<u32>,
    found: Vec<Vec<(u64, u64)>>,
    /// The bin, both words of the key and the count of each lane.
    lanes: [[u32; 64]; 4],
}

impl Candidates {
    #[inline(always)]
    fn is_wanted<S: Simd, W: WordLanes<S>>(&self, bins: W) -> W::Mask {
        let mut nearest = bins.constant(1);
        for &bin in &self.wanted {
            nearest = nearest.least(bins ^ bins.constant(bin));
        }
        nearest.less(bins.constant(1))
    }
}

impl<S: Simd, R: Lanes<S>> Pass<S, R> for Candidates {
    #[inline(always)]
    fn may_want(&self, value: R, key: R::Word) -> bool {
        self.is_wanted::<S, _>(self.bins.of(value, key)).any()
    }

    #[inline(always)]
    fn take(&mut self, _: S, sample: Sample<R>) {
        let own = self.bins.of(sample.value, sample.key);
        let (mut lanes, [bins, keys, lows, counts]) =
            ((sample.counted & self.is_wanted::<S, _>(own)).bits(), &mut self.lanes);
        own.store(bins);
        (sample.key ^ own.constant(1 << 31)).store(keys);
        sample.count.store(counts);
        if self.is_wide {
            let low = sample.value.low_bits();
            Word::select(sample.key.is_negative(), low ^ low.constant(u32::MAX), low).store(lows);
        }
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            lanes &= lanes - 1;
            let found = &mut self.found[self.wanted.partition_point(|&bin| bin < bins[lane])];
            let (key, count) = (u64::from(keys[lane]) << 32 | u64::from(lows[lane]), u64::from(counts[lane]));
            // A value that many particles share takes little room.
            match found.last_mut() {
                Some((last, weight)) if *last == key => *weight += count,
                _ => found.push((key, count)),
            }
        }
    }

    fn merge(mut self, other: Self) -> Self {
        self.found.iter_mut().zip(other.found).for_each(|(found, more)| found.extend(more));
        self
    }
}

#[derive(Clone)]
struct Moments {
    ty: Type,
    median: f64,
    unit: f64,
    /// The sums of each lane, within a tile.
    lanes: [[u32; 64]; 6],
    sums: [i64; 6],
}

impl<S: Simd, R: Lanes<S>> Pass<S, R> for Moments {
    #[inline(always)]
    fn take(&mut self, simd: S, Sample { value, key, weight, counted, .. }: Sample<R>) {
        let deviation = match self.ty {
            Type::Real => value - value.constant(self.median),
            _ => int_deviation(key, key.constant(self.median as i32 as u32)),
        };
        let zero = value.constant(0.0);
        let terms = moment_terms(
            R::select(counted, weight, zero),
            R::select(counted, deviation, zero),
            value.constant(self.unit),
        );
        for (term, sums) in terms.iter().zip(&mut self.lanes) {
            (*term + WordLanes::load(simd, sums)).store(sums);
        }
    }

    #[inline(always)]
    fn settle(&mut self, simd: S) {
        for (sum, lanes) in self.sums.iter_mut().zip(&mut self.lanes) {
            *sum += i64::from(<R::Word as WordLanes<S>>::load(simd, lanes).total() as i32);
            *lanes = [0; 64];
        }
    }

    fn merge(self, other: Self) -> Self {
        Self { sums: std::array::from_fn(|index| self.sums[index] + other.sums[index]), ..self }
    }
}
