//! A row of the Kalman filter by Givens rotations, in an order that is worked out once from where the slopes are.
//!
//! Trends, seasons and lags mostly shift the rows of a triangular factor. Rotations that keep to its zeros then take
//! quadratic time, where the compression of a `Joint` is cubic. Each waits for a root and a division, which pays only
//! in lanes.

use super::Function;
use super::number::Number;
use crate::math::joint::triangle_row;
use std::cmp::Reverse;

/// Moves the loading of row `pivot` from one column to another. The rows after it and before `from` are zero in both.
#[derive(Clone, Copy)]
struct Rotation {
    onto: usize,
    off: usize,
    pivot: usize,
    from: usize,
}

/// The rotations that make the loadings triangular again after a transition.
pub struct Schedule {
    /// For each state: where each old state that it is a sum of starts in the factor, its length and the place of its
    /// slope, the longest first.
    sums: Vec<Vec<[usize; 3]>>,
    /// The entries that are loadings on noise, with the places of their slopes; and those that start as zero and are
    /// read.
    noises: Vec<(usize, usize)>,
    zeros: Vec<usize>,
    rotations: Vec<Rotation>,
    /// For each variable, the column in which it ends on the diagonal. The observation's own noises are the last ones.
    diagonal: Vec<usize>,
    states: usize,
    columns: usize,
}

impl Schedule {
    pub fn new(states: &[usize], transition: &Function, observation: &Function) -> Self {
        let (size, rows, blank) = (states.len(), observation.directions, transition.directions);
        // Where each column may be other than zero. The `blank` one never is.
        let (mut filled, mut sums, mut noises) = (vec![vec![false; size]; blank], Vec::new(), Vec::new());
        for (row, &state) in states.iter().enumerate() {
            let mut sum = Vec::new();
            for &(direction, slope) in &transition.slopes[state] {
                if direction < size {
                    sum.push([triangle_row(direction).start, direction + 1, slope]);
                    filled[..=direction].iter_mut().for_each(|column| column[row] = true);
                } else {
                    noises.push((direction * rows + row, slope));
                    filled[direction][row] = true;
                }
            }
            sum.sort_by_key(|&[_, length, _]| Reverse(length));
            sums.push(sum);
        }
        let loaded = filled.clone();
        let (mut rotations, mut diagonal, mut columns) = (Vec::new(), Vec::new(), blank + 1);
        let (mut depths, mut new_column) = (vec![0; blank + 1], || (columns, columns += 1).0);
        for pivot in 0..size {
            let next_row = |column: &[bool]| (pivot + 1..size).find(|&row| column[row]).unwrap_or(size);
            let mut involved: Vec<usize> = (0..blank).filter(|&column| filled[column][pivot]).collect();
            // The emptiest go first, so that the least is filled in.
            involved.sort_by_cached_key(|&column| (Reverse(next_row(&filled[column])), Reverse(column)));
            let Some(&last) = involved.last() else {
                diagonal.push(new_column());
                continue;
            };
            if involved.len() == 1 {
                // This only makes the diagonal positive, so that a settled factor does not change its signs.
                involved.insert(0, blank);
            }
            for &[off, onto] in involved.array_windows() {
                if off != blank {
                    filled[onto] = filled[off].iter().zip(&filled[onto]).map(|(off, onto)| off | onto).collect();
                    filled[off] = filled[onto].clone();
                }
                let depth = depths[off].max(depths[onto]) + 1;
                (depths[off], depths[onto]) = (depth, depth);
                rotations.push((depth, Rotation { onto, off, pivot, from: next_row(&filled[onto]) }));
            }
            filled[last].fill(false);
            diagonal.push(last);
        }
        diagonal.extend((size..rows).map(|_| new_column()));
        // Neighbours that share no column overlap in the processor.
        rotations.sort_by_key(|(depth, _)| *depth);
        let rotations: Vec<Rotation> = rotations.into_iter().map(|(_, rotation)| rotation).collect();
        let mut is_read = vec![false; rows * columns];
        for &Rotation { onto, off, pivot, from } in &rotations {
            for column in [onto, off] {
                is_read[column * rows + pivot] = true;
                is_read[column * rows..][from..size].fill(true);
            }
        }
        diagonal.iter().enumerate().for_each(|(row, column)| is_read[column * rows..][row..rows].fill(true));
        let is_loaded = |at: usize| loaded.get(at / rows).and_then(|column| column.get(at % rows)) == Some(&true);
        let zeros = (0..rows * columns).filter(|&at| is_read[at] && !is_loaded(at)).collect();
        Self { sums, noises, zeros, rotations, diagonal, states: size, columns }
    }

    /// About how many loadings a row rewrites.
    pub fn work(&self) -> usize {
        self.rotations.iter().map(|rotation| 4 + self.states - rotation.from).sum::<usize>() + self.states.pow(2) / 2
    }
}

/// The loadings of the states and of the observation's noises, column by column.
pub struct Triangle<'a, T> {
    schedule: &'a Schedule,
    rows: usize,
    entries: Vec<T>,
    /// The measurement at hand: its loadings, and then each variable's loading on its innovation.
    probe: Vec<T>,
    gain: Vec<T>,
}

impl<'a, T: Number> Triangle<'a, T> {
    pub fn new(schedule: &'a Schedule) -> Self {
        let (rows, zeros) = (schedule.diagonal.len(), |length| vec![T::from_fn(|_| 0.0); length]);
        Self { schedule, rows, entries: zeros(rows * schedule.columns), probe: zeros(rows), gain: zeros(rows) }
    }

    /// Takes the loadings that a transition with these `slopes` makes of a packed factor.
    #[inline(always)]
    pub fn load(&mut self, factor: &[T], slopes: &[T]) {
        let (schedule, rows, entries) = (self.schedule, self.rows, &mut self.entries[..]);
        for &at in &schedule.zeros {
            entries[at] = T::from_fn(|_| 0.0);
        }
        for &(at, slope) in &schedule.noises {
            entries[at] = slopes[slope];
        }
        for row in schedule.states..rows {
            entries[schedule.diagonal[row] * rows + row] = T::from_fn(|_| 1.0);
        }
        for (row, sum) in schedule.sums.iter().enumerate() {
            let Some((&[start, length, slope], others)) = sum.split_first() else { continue };
            let slope = slopes[slope];
            for (column, &loading) in factor[start..][..length].iter().enumerate() {
                let mut entry = loading * slope;
                for &[start, length, slope] in others {
                    if column >= length {
                        break;
                    }
                    entry = factor[start + column] * slopes[slope] + entry;
                }
                entries[column * rows + row] = entry;
            }
        }
    }

    #[inline(always)]
    pub fn triangulate(&mut self) {
        let (rows, size) = (self.rows, self.schedule.states);
        for &Rotation { onto, off, pivot, from } in &self.schedule.rotations {
            let (before, after) = self.entries.split_at_mut(onto.max(off) * rows);
            let (low, high) = (&mut before[onto.min(off) * rows..][..size], &mut after[..size]);
            let (onto, off) = if onto < off { (low, high) } else { (high, low) };
            let square = onto[pivot] * onto[pivot] + off[pivot] * off[pivot];
            onto[pivot] = rotate(square, [onto[pivot], off[pivot]], &mut onto[from..], &mut off[from..]);
        }
    }

    /// An entry of the triangular factor, on or under its diagonal.
    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> T {
        self.entries[self.schedule.diagonal[column] * self.rows + row]
    }

    #[inline(always)]
    pub fn compute_variance(&self, variable: usize) -> T {
        let mut variance = T::from_fn(|_| 0.0);
        for column in 0..=variable {
            variance = self.at(variable, column) * self.at(variable, column) + variance;
        }
        variance
    }

    /// The variance of a sum of variables.
    #[inline(always)]
    pub fn compute_sum_variance(&mut self, slopes: impl Iterator<Item = (usize, T)>) -> T {
        let reach = self.build_probe(slopes);
        T::dot(&self.probe[..reach], &self.probe[..reach])
    }

    /// Multiplies the loadings of a variable by `factor`.
    #[inline(always)]
    pub fn scale_row(&mut self, variable: usize, factor: T) {
        for &column in &self.schedule.diagonal[..=variable] {
            self.entries[column * self.rows + variable] = self.entries[column * self.rows + variable] * factor;
        }
    }

    /// Makes the probe the loadings of a sum of variables, and gives how many of them may be other than zero.
    #[inline(always)]
    fn build_probe(&mut self, slopes: impl Iterator<Item = (usize, T)>) -> usize {
        let mut reach = 0;
        self.probe.fill(T::from_fn(|_| 0.0));
        for (variable, slope) in slopes {
            for column in 0..=variable {
                self.probe[column] = self.at(variable, column) * slope + self.probe[column];
            }
            reach = reach.max(variable + 1);
        }
        reach
    }

    /// Conditions on `Σ slope × variable + sd × noise`. Gives its sd, and each variable's loading on it.
    #[inline(always)]
    pub fn observe(&mut self, slopes: impl Iterator<Item = (usize, T)>, mut sd: T) -> (T, &[T]) {
        let zero = sd.literal(0.0);
        let reach = self.build_probe(slopes);
        self.gain.fill(zero);
        // From the last column back, the gain has entries only where the column has, so the factor stays triangular.
        let mut variance = sd * sd;
        sd = sd.with(zero, |sd, _| sd.abs());
        for (index, &loading) in self.probe[..reach].iter().enumerate().rev() {
            let column = &mut self.entries[self.schedule.diagonal[index] * self.rows..][index..self.rows];
            variance = loading * loading + variance;
            sd = rotate(variance, [sd, loading], &mut self.gain[index..], column);
        }
        (sd, &self.gain)
    }
}

/// Turns two columns by the angle that takes `pair` to its length and zero, and gives that length.
#[inline(always)]
fn rotate<T: Number>(square: T, pair: [T; 2], onto: &mut [T], off: &mut [T]) -> T {
    let length = square.root();
    let scale = length * square.inverse_or_zero();
    let (cosine, sine) = (scale.pick(pair[0] * scale, scale.literal(1.0)), pair[1] * scale);
    for (onto, off) in onto.iter_mut().zip(off) {
        (*onto, *off) = (cosine * *onto + sine * *off, cosine * *off - sine * *onto);
    }
    length
}
