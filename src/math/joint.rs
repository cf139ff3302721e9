//! Jointly normal variables in square-root form: the one core of every Gaussian filter.
//!
//! Each variable is a mean and a row of loadings on independent standard normals, so no covariance can stop being
//! positive semi-definite. Conditioning and compression are both modified Gram-Schmidt on those rows. The entries are
//! numbers, or nodes of the IR, in which case the same steps become a program for every back end.

use std::ops::{Add, Deref, DerefMut, Mul, Sub};

/// Keeps the compiler from vectorising the loop around it. Each turn is whole vectors already, and to run turns side by
/// side would take gathers, which are ten times slower.
#[inline(always)]
pub fn keep_turns_apart() {
    // SAFETY: it is no instruction at all.
    unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) }
}

/// The variables of a sum, each with its factor.
pub trait Terms<T>: Iterator<Item = (usize, T)> + Clone {}

impl<T, I: Iterator<Item = (usize, T)> + Clone> Terms<T> for I {}

pub trait Entry: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// Rows are padded with zeros to a multiple of this, so that loops over them run in whole vectors.
    const GROUP: usize;

    /// A constant of the same kind as `self`.
    fn literal(self, value: f64) -> Self;
    fn root(self) -> Self;
    fn inverse_or_zero(self) -> Self;
    /// Of two padded rows.
    fn dot(a: &[Self], b: &[Self]) -> Self;

    /// `row += factor * added`, as far as that goes.
    #[inline(always)]
    fn add_multiple(row: &mut [Self], factor: Self, added: &[Self]) {
        for (entry, &added) in row.iter_mut().zip(added) {
            *entry = added * factor + *entry;
        }
    }

    /// The same for several of the `rows`, which lie `stride` apart and are padded.
    #[inline(always)]
    fn add_multiples(row: &mut [Self], rows: &[Self], stride: usize, terms: impl Terms<Self>) {
        for (variable, factor) in terms {
            Self::add_multiple(row, factor, &rows[variable * stride..][..row.len()]);
        }
    }

    /// [`Entry::add_multiple`], and then the new row's product with another.
    #[inline(always)]
    fn add_and_dot(row: &mut [Self], factor: Self, added: &[Self], other: &[Self]) -> Self {
        Self::add_multiple(row, factor, added);
        Self::dot(other, row)
    }
}

#[inline(always)]
fn total(sums: [f64; 8]) -> f64 {
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}

impl Entry for f64 {
    const GROUP: usize = 8;

    #[inline(always)]
    fn literal(self, value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn root(self) -> Self {
        self.sqrt()
    }

    #[inline(always)]
    fn inverse_or_zero(self) -> Self {
        if self < f64::MIN_POSITIVE { 0.0 } else { 1.0 / self }
    }

    #[inline(always)]
    fn dot(a: &[Self], b: &[Self]) -> Self {
        let mut sums = [0.0; 8];
        for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
            for lane in 0..8 {
                sums[lane] += a[lane] * b[lane];
            }
            keep_turns_apart();
        }
        total(sums)
    }

    #[inline(always)]
    fn add_multiple(row: &mut [Self], factor: Self, added: &[Self]) {
        let (groups, rest) = added.as_chunks::<8>();
        for (row, &added) in row.as_chunks_mut::<8>().0.iter_mut().zip(groups) {
            let mut sums = *row;
            for lane in 0..8 {
                sums[lane] += added[lane] * factor;
            }
            *row = sums;
            keep_turns_apart();
        }
        for (entry, added) in row[8 * groups.len()..].iter_mut().zip(rest) {
            *entry += added * factor;
        }
    }

    #[inline(always)]
    fn add_multiples(row: &mut [Self], rows: &[Self], stride: usize, terms: impl Terms<Self>) {
        for (group, row) in row.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let mut sums = *row;
            for (variable, factor) in terms.clone() {
                let added = &rows[variable * stride + 8 * group..][..8];
                for lane in 0..8 {
                    sums[lane] += added[lane] * factor;
                }
                keep_turns_apart();
            }
            *row = sums;
        }
    }

    #[inline(always)]
    fn add_and_dot(row: &mut [Self], factor: Self, added: &[Self], other: &[Self]) -> Self {
        let (mut sums, others) = ([0.0; 8], added.as_chunks::<8>().0.iter().zip(other.as_chunks::<8>().0));
        for (row, (added, other)) in row.as_chunks_mut::<8>().0.iter_mut().zip(others) {
            let mut new = *row;
            for lane in 0..8 {
                new[lane] += added[lane] * factor;
                sums[lane] += other[lane] * new[lane];
            }
            *row = new;
            keep_turns_apart();
        }
        total(sums)
    }
}

/// Where row `index` of a packed lower triangle lies.
#[inline(always)]
pub fn triangle_row(index: usize) -> std::ops::Range<usize> {
    let start = index * (index + 1) / 2;
    start..start + index + 1
}

/// Entries that begin on a cache line. A vector that straddles two is slow to load, and slower to store.
#[derive(Clone)]
struct Aligned<T> {
    entries: Vec<T>,
    first: usize,
}

impl<T: Entry> Aligned<T> {
    fn new(zero: T, length: usize) -> Self {
        let entries = vec![zero; length + T::GROUP - 1];
        Self { first: entries.as_ptr().align_offset(64).min(T::GROUP - 1), entries }
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.entries[self.first..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.entries[self.first..]
    }
}

/// What an observation brought.
#[derive(Clone, Copy)]
pub struct Innovation<T> {
    pub residual: T,
    pub variance: T,
    /// Of the variance, or zero.
    pub inverse: T,
}

#[derive(Clone)]
pub struct Joint<T> {
    /// How far each mean has moved since [`Joint::reset`].
    pub shifts: Vec<T>,
    rows: Aligned<T>,
    /// The loadings that are in use, and those that a row has room for.
    width: usize,
    stride: usize,
    /// The row of the quantity at hand.
    probe: Aligned<T>,
    /// For each observation so far: how it moved each variable, and then its variance and the inverse of that.
    gains: Vec<T>,
    products: Vec<T>,
    zero: T,
}

impl<T: Entry> Joint<T> {
    pub fn new(zero: T) -> Self {
        Self {
            shifts: Vec::new(),
            rows: Aligned::new(zero, 0),
            width: 0,
            stride: T::GROUP,
            probe: Aligned::new(zero, 0),
            gains: Vec::new(),
            products: Vec::new(),
            zero,
        }
    }

    /// Starts again with `width` loadings of zero, and room for so many `observations` between two compressions.
    #[inline(always)]
    pub fn reset(&mut self, variables: usize, width: usize, observations: usize) {
        let room = observations.min(variables + 4);
        (self.width, self.stride) = (width, (width.max(variables) + room).max(1).next_multiple_of(T::GROUP));
        self.restart(variables);
        // The buffers only grow, so that most rows have only zeros to write.
        let length = variables * self.stride;
        if self.rows.len() < length || self.probe.len() < self.stride {
            (self.rows, self.probe) = (Aligned::new(self.zero, length), Aligned::new(self.zero, self.stride));
        }
        self.rows[..length].fill(self.zero);
    }

    /// Forgets the shifts and the gains alone, for a caller that keeps the loadings itself.
    #[inline(always)]
    pub fn restart(&mut self, variables: usize) {
        self.shifts.clear();
        self.shifts.resize(variables, self.zero);
        self.gains.clear();
    }

    /// Keeps the gains of such a caller's next observation, from its sd and each variable's loading on it.
    #[inline(always)]
    pub fn record(&mut self, sd: T, loadings: &[T]) {
        let inverse = (sd * sd).inverse_or_zero();
        let scale = self.zero - sd * inverse;
        for &loading in loadings {
            self.gains.push(loading * scale);
        }
        self.gains.push(sd * sd);
        self.gains.push(inverse);
    }

    #[inline(always)]
    pub fn row(&self, variable: usize) -> &[T] {
        &self.rows[variable * self.stride..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, variable: usize) -> &mut [T] {
        &mut self.rows[variable * self.stride..][..self.width]
    }

    #[inline(always)]
    fn padded_row(&self, variable: usize) -> &[T] {
        &self.rows[variable * self.stride..][..self.padded_width()]
    }

    /// Adds a multiple of some loadings to a variable's first ones.
    #[inline(always)]
    pub fn add(&mut self, variable: usize, factor: T, loadings: &[T]) {
        T::add_multiple(&mut self.rows[variable * self.stride..][..self.stride], factor, loadings);
    }

    /// Adds multiples of the loadings of another joint's variables.
    #[inline(always)]
    pub fn add_from(&mut self, variable: usize, other: &Self, terms: impl Terms<T>) {
        T::add_multiples(
            &mut self.rows[variable * self.stride..][..other.padded_width()],
            &other.rows,
            other.stride,
            terms,
        );
    }

    pub fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    fn padded_width(&self) -> usize {
        self.width.max(1).next_multiple_of(T::GROUP)
    }

    #[inline(always)]
    pub fn variance(&self, variable: usize) -> T {
        T::dot(self.padded_row(variable), self.padded_row(variable))
    }

    /// The variance of a sum of variables.
    #[inline(always)]
    pub fn compute_sum_variance(&mut self, slopes: impl Terms<T>) -> T {
        self.aim(slopes, self.zero);
        let probe = &self.probe[..self.padded_width()];
        T::dot(probe, probe)
    }

    /// The present mean of `residual + Σ slope × (variable − its first mean)`.
    #[inline(always)]
    pub fn shift_residual(&self, slopes: impl Terms<T>, mut residual: T) -> T {
        for (variable, slope) in slopes {
            residual = self.shifts[variable] * slope + residual;
        }
        residual
    }

    /// Multiplies the loadings of a variable by `factor`.
    #[inline(always)]
    pub fn scale_row(&mut self, variable: usize, factor: T) {
        for loading in self.row_mut(variable) {
            *loading = *loading * factor;
        }
    }

    /// Drops these variables, and moves the later ones up.
    pub fn remove_variables(&mut self, variables: std::ops::Range<usize>) {
        let later = variables.end * self.stride..self.shifts.len() * self.stride;
        self.rows.copy_within(later, variables.start * self.stride);
        self.shifts.drain(variables);
    }

    /// Learns that `residual + Σ slope × (variable − its first mean) + sd × noise` is zero.
    #[inline(always)]
    pub fn observe(&mut self, slopes: impl Terms<T>, residual: T, sd: T) -> Innovation<T> {
        self.observe_with(slopes, residual, sd, T::inverse_or_zero)
    }

    /// [`Joint::observe`], where `invert` gives the inverse of the prediction variance, or zero to learn nothing.
    #[inline(always)]
    pub fn observe_with(
        &mut self,
        slopes: impl Terms<T>,
        residual: T,
        sd: T,
        invert: impl FnOnce(T) -> T,
    ) -> Innovation<T> {
        if self.width == self.stride {
            self.compress();
        }
        // The noise is a loading of its own. That is Joseph's form, in which a sharp observation cancels nothing.
        self.width += 1;
        let residual = self.aim(slopes, residual);
        self.probe[self.width - 1] = sd;
        self.project(residual, self.zero, invert, |_| None)
    }

    /// Moves the means by the gains of the observation with this number. The rows stay as they are.
    #[inline(always)]
    pub fn shift(&mut self, number: usize, slopes: impl Terms<T>, residual: T) -> Innovation<T> {
        let residual = self.shift_residual(slopes, residual);
        let (count, gains) = (self.shifts.len(), &self.gains[number * (self.shifts.len() + 2)..]);
        for (shift, &gain) in self.shifts.iter_mut().zip(gains) {
            *shift = gain * residual + *shift;
        }
        Innovation { residual, variance: gains[count], inverse: gains[count + 1] }
    }

    /// Learns that a variable is this far from its present mean.
    pub fn fix(&mut self, variable: usize, distance: T) {
        self.aim([(variable, distance.literal(1.0))].into_iter(), self.zero);
        self.project(self.zero - distance, self.zero, T::inverse_or_zero, |_| None);
    }

    /// [`Joint::observe`] of one variable with no new loading, for rows whose entries are the members of an ensemble
    /// (Whitaker and Hamill 2002).
    pub fn observe_in_place(&mut self, variable: usize, residual: T, sd: T) -> Innovation<T> {
        let one = sd.literal(1.0);
        let residual = self.aim([(variable, one)].into_iter(), residual);
        self.project(residual, sd * sd, T::inverse_or_zero, |inverse| {
            Some((sd * inverse.root() + one).inverse_or_zero())
        })
    }

    /// Makes the probe the row of a sum of variables, and gives that sum's mean.
    #[inline(always)]
    fn aim(&mut self, slopes: impl Terms<T>, mut mean: T) -> T {
        let width = self.padded_width();
        self.probe[..width].fill(self.zero);
        for (variable, slope) in slopes {
            T::add_multiple(&mut self.probe[..width], slope, &self.rows[variable * self.stride..][..width]);
            mean = self.shifts[variable] * slope + mean;
        }
        mean
    }

    /// Takes out of each row what the probe explains, or the `share` of it that follows from the inverse variance.
    #[inline(always)]
    fn project(
        &mut self,
        residual: T,
        noise: T,
        invert: impl FnOnce(T) -> T,
        share: impl FnOnce(T) -> Option<T>,
    ) -> Innovation<T> {
        let probe = &self.probe[..self.padded_width()];
        let variance = T::dot(probe, probe) + noise;
        let inverse = invert(variance);
        let (share, negated) = (share(inverse), self.zero - inverse);
        for (row, shift) in self.rows.chunks_exact_mut(self.stride).zip(&mut self.shifts) {
            let gain = T::dot(probe, row) * negated;
            T::add_multiple(row, share.map_or(gain, |share| gain * share), probe);
            *shift = gain * residual + *shift;
            self.gains.push(gain);
        }
        self.gains.push(variance);
        self.gains.push(inverse);
        Innovation { residual, variance, inverse }
    }

    /// Writes a packed lower-triangular factor of the covariance of the first `variables`, and uses up their rows.
    /// `pivot` gets each variable's variance given those before it, and may turn one that is only rounding to zero.
    #[inline(always)]
    pub fn factor(&mut self, variables: usize, factor: &mut [T], pivot: impl Fn(usize, T) -> T) {
        let (width, stride) = (self.padded_width(), self.stride);
        // Those of the row at hand with itself and with each later one.
        self.products.clear();
        for row in self.rows[..variables * stride].chunks_exact(stride) {
            self.products.push(T::dot(&self.rows[..width], row));
        }
        for index in 0..variables {
            let variance = pivot(index, self.products[index]);
            let (sd, inverse) = (variance.root(), variance.inverse_or_zero());
            let (scale, negated) = (sd * inverse, self.zero - inverse);
            factor[triangle_row(index).end - 1] = sd;
            let (own, later) = self.rows[index * stride..variables * stride].split_at_mut(stride);
            let Some((next, later)) = later.split_at_mut_checked(stride) else { break };
            let (own, next, product) = (&own[..width], &mut next[..width], self.products[index + 1]);
            factor[triangle_row(index + 1).start + index] = product * scale;
            T::add_multiple(next, product * negated, own);
            self.products[index + 1] = T::dot(next, next);
            for (other, row) in (index + 2..).zip(later.chunks_exact_mut(stride)) {
                let product = self.products[other];
                factor[triangle_row(other).start + index] = product * scale;
                self.products[other] = T::add_and_dot(row, product * negated, own, next);
            }
        }
    }

    /// The same law with no more loadings than variables.
    #[inline(never)]
    pub fn compress(&mut self) {
        let variables = self.shifts.len();
        let mut factor = vec![self.zero; triangle_row(variables).start];
        self.factor(variables, &mut factor, |_, variance| variance);
        self.rows.fill(self.zero);
        self.width = variables;
        (0..variables).for_each(|index| self.row_mut(index)[..=index].copy_from_slice(&factor[triangle_row(index)]));
    }
}
