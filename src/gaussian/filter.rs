//! A Gaussian filter through one row: predict, and then update by one measurement after another.
//!
//! To compress the loadings into a factor is its cubic step. One filter spares most of those by letting its loadings
//! pile up over several rows, and filters in lanes by rotations. A factor that has stopped changing is held, so that
//! rows with the same coefficients reuse its gains.

use super::angles::{extract_turns, sum_other_images};
use super::evidence::{Evidence, fate};
use super::exact::{MEAN_WEIGHT, Resolution, test_exactness, test_significance};
use super::number::Number;
use super::rotations::Triangle;
use super::{Function, Gaussian, Runner, Variant};
use crate::bank::Fate;
use crate::cpu::Cpu;
use crate::math::joint::{Joint, keep_turns_apart, triangle_row};
use crate::rewrite::Coefficient;

/// A factor is held if no entry changes by this share of its row's pivot.
const STEADY: f64 = 1e-11;
/// Loadings pile up to so many for each state, if there are more states than the second number.
const PILE: usize = 3;
const FEW_STATES: usize = 4;

pub(super) const INITIAL: usize = 0;
pub(super) const TRANSITION: usize = 1;
pub(super) const OBSERVATION: usize = 2;

pub struct Filter<'a, T: Number = f64> {
    pub(super) gaussian: &'a Gaussian,
    pub(super) blocks: &'a [Function; 3],
    pub(super) steppers: [T::Stepper<'a>; 3],
    parameters: Vec<T>,
    /// The states, and a packed factor, which is out of date while the joint `is_piled`.
    pub(super) values: Vec<T>,
    pub(super) joint: Joint<T>,
    spare: Joint<T>,
    is_piled: bool,
    may_pile: bool,
    /// In lanes, this has the loadings after a transition, and the joint only the shifts and the gains.
    triangle: Option<Triangle<'a, T>>,
    fresh: Vec<T>,
    /// For each block, its slopes in order; then each measurement's sd, and whether it counts.
    coefficients: [Vec<T>; 3],
    /// The place and the column of those that are not constant.
    varying: [Vec<(usize, usize)>; 3],
    /// If the last row left the factor as it was: whether it moved, and what each of its variances added.
    steady: Option<bool>,
    constants: Vec<T>,
    /// A bit for each lane in which every check of the row at hand has held.
    valid: u64,
    /// Indexed by the variables of the joint: the size of the terms that its mean and sd are sums of, before the row's
    /// observations. It is empty unless some lane has an exact observation in the row at hand.
    pub(super) scales: Vec<T>,
    /// 1 in each lane that has one, and else 0.
    pub(super) has_exact: T,
    /// Whether one of them was redundant. Its innovation must be tested in every row, so the gains are not reused.
    has_redundant: bool,
    /// Whether the density of an angle is wrapped, which needs the true scale of its variance.
    wraps_densities: bool,
    cpu: Cpu,
}

impl<'a, T: Number> Filter<'a, T> {
    /// None if the model was prepared for another kind of number.
    pub fn new(gaussian: &'a Gaussian, cpu: Cpu) -> Option<Self> {
        let (blocks, schedule) = match &gaussian.runner {
            Runner::Blocks { blocks, schedule, lanes } if *lanes == T::LANES => (blocks, schedule),
            _ => return None,
        };
        let zero = T::from_fn(|_| 0.0);
        let constant =
            |each: &Coefficient| if let &Coefficient::Constant(value) = each { zero.literal(value) } else { zero };
        let column = |(index, each): (usize, &Coefficient)| {
            if let &Coefficient::Column(column) = each { Some((index, column)) } else { None }
        };
        Some(Self {
            gaussian,
            blocks,
            steppers: blocks.each_ref().map(|block| T::stepper(&block.staged, cpu)),
            parameters: Vec::new(),
            values: vec![zero; gaussian.values()],
            joint: Joint::new(zero),
            spare: Joint::new(zero),
            is_piled: false,
            may_pile: false,
            triangle: schedule.as_ref().map(Triangle::new),
            fresh: vec![zero; gaussian.values() - gaussian.count],
            coefficients: blocks.each_ref().map(|block| block.coefficients.iter().map(constant).collect()),
            varying: blocks.each_ref().map(|block| block.coefficients.iter().enumerate().filter_map(column).collect()),
            steady: None,
            constants: Vec::new(),
            valid: 0,
            scales: Vec::new(),
            has_exact: zero,
            has_redundant: false,
            wraps_densities: true,
            cpu,
        })
    }

    /// Takes up filters with these values, which mean nothing before the first row.
    pub fn begin(&mut self, parameters: Vec<T>, value: impl Fn(usize) -> T) {
        self.steppers.iter_mut().for_each(|stepper| T::set_parameters(stepper, &parameters));
        self.values.iter_mut().enumerate().for_each(|(index, own)| *own = value(index));
        (self.parameters, self.is_piled, self.may_pile, self.steady) = (parameters, false, true, None);
    }

    /// The states and the factor, as the last row left them.
    pub fn values(&mut self) -> &[T] {
        if self.is_piled {
            self.compress();
        }
        &self.values
    }

    /// `predicted` gets the values as they are before the row's observations. Where the row is invalid, the evidence is
    /// not a number.
    #[inline(always)]
    pub fn step(&mut self, row: usize, predicted: Option<&mut Vec<T>>) -> Evidence<T> {
        self.valid = u64::MAX;
        let evidence = if self.gaussian.variant == Variant::Unscented {
            self.step_by_points(row, predicted)
        } else {
            self.step_by_slopes(row, predicted)
        };
        self.poison_if_invalid(evidence)
    }

    /// Makes the evidence not a number in each lane where a check has failed or a value is not finite.
    #[inline(always)]
    fn poison_if_invalid(&self, mut evidence: Evidence<T>) -> Evidence<T> {
        let zero = evidence.rest.literal(0.0);
        let mut poison = if self.valid.trailing_ones() as usize >= T::LANES {
            zero
        } else {
            T::from_fn(|lane| [f64::NAN, 0.0][(self.valid >> lane & 1) as usize])
        };
        for &mean in &self.values[..self.gaussian.count] {
            poison = mean * zero + poison;
        }
        if self.gaussian.has_singular_derivatives {
            for position in 0..self.gaussian.states.len() {
                poison = self.compute_state_variance(position) * zero + poison;
            }
        }
        evidence.rest = evidence.rest + poison;
        evidence
    }

    /// Of the Gaussian state at `position`, between two rows.
    #[inline(always)]
    pub(super) fn compute_state_variance(&self, position: usize) -> T {
        if self.is_piled {
            return self.joint.variance(position);
        }
        let mut variance = T::from_fn(|_| 0.0);
        for &loading in self.gaussian.loadings(&self.values, position) {
            variance = loading * loading + variance;
        }
        variance
    }

    #[inline(always)]
    pub(super) fn run(&mut self, block: usize, arguments: Option<&[T]>, row: usize) {
        let arguments = arguments.unwrap_or(&self.values[..self.gaussian.count]);
        self.valid &= T::run(&mut self.steppers[block], arguments, &self.parameters, row);
    }

    /// Runs a block at the means, and says whether its coefficients are as they last were.
    #[inline(always)]
    fn linearise(&mut self, block: usize, row: usize) -> bool {
        self.run(block, None, row);
        let (function, stepper, mut is_same) = (&self.blocks[block], &self.steppers[block], true);
        for &(index, column) in &self.varying[block] {
            let coefficient = &mut self.coefficients[block][index];
            let new = T::get(stepper, column);
            is_same &= self.steady.is_some() && *coefficient == new;
            *coefficient = new;
        }
        if block != OBSERVATION {
            for (mean, column) in self.values[..self.gaussian.count].iter_mut().zip(function.first_result..) {
                *mean = T::get(stepper, column);
            }
        }
        is_same
    }

    #[inline(never)]
    fn start(&mut self, row: usize) {
        self.linearise(INITIAL, row);
        self.predict(Some(INITIAL), 0, 0);
        self.joint.factor(self.gaussian.states.len(), &mut self.values[self.gaussian.count..], |_, variance| variance);
    }

    #[inline(always)]
    fn step_by_slopes(&mut self, row: usize, predicted: Option<&mut Vec<T>>) -> Evidence<T> {
        let (gaussian, size) = (self.gaussian, self.gaussian.states.len());
        if gaussian.staged.timeline.starts(row) {
            self.start(row);
        }
        let moves = gaussian.staged.timeline.moves(row);
        let is_same = !moves || self.linearise(TRANSITION, row);
        let repeats = self.linearise(OBSERVATION, row) && is_same && self.steady == Some(moves) && predicted.is_none();
        let (more, rotates) = (self.blocks[OBSERVATION].directions - size, T::LANES > 1 && moves);
        self.scales.clear();
        if gaussian.may_observe_exactly && !repeats && self.detect_exact_measurements() {
            self.run_out_of_line(
                #[inline(always)]
                |filter| filter.compute_scales(moves),
            );
        }
        match (repeats, rotates) {
            (true, _) => {}
            (false, true) => self.predict_by_rotations(size + more),
            (false, false) => self.predict(moves.then_some(TRANSITION), more, 0),
        }
        if let Some(predicted) = predicted {
            self.foresee(predicted, rotates);
        }
        let evidence = self.update(repeats, rotates);
        self.apply_shifts(rotates);
        if repeats {
            return evidence;
        }
        let was_piled = std::mem::replace(&mut self.is_piled, !rotates);
        let is_held = match &self.triangle {
            Some(triangle) if rotates => renew(
                &mut self.values[gaussian.count..],
                size,
                #[inline(always)]
                |row, column| triangle.at(row, column),
            ),
            _ if self.may_pile && T::LANES == 1 && size > FEW_STATES && self.joint.width() < PILE * size => false,
            _ => self.compress(),
        };
        // Gains that came from a pile are not quite those that the held factor gives.
        self.steady = (is_held && !was_piled && !self.has_redundant).then_some(moves);
        evidence
    }

    /// Runs `work` with the processor's vector instructions, outside the code that every row goes through.
    #[cold]
    #[inline(never)]
    fn run_out_of_line<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let cpu = self.cpu;
        cpu.vectorize(
            #[inline(always)]
            || Ok(work(self)),
        )
        .expect("`work` returns no error")
    }

    /// Fills `has_exact` after `observation` has run, and says whether any lane has an exact measurement.
    #[inline(always)]
    fn detect_exact_measurements(&mut self) -> bool {
        let zero = T::from_fn(|_| 0.0);
        let coefficients = &self.coefficients[OBSERVATION];
        let spreads = &coefficients[coefficients.len() - 2 * self.blocks[OBSERVATION].layout.measurements.len()..];
        let mut has_exact = zero;
        for &[sd, counts] in spreads.as_chunks().0 {
            has_exact = has_exact + test_exactness(counts, sd);
        }
        self.has_exact = has_exact;
        has_exact != zero
    }

    /// Fills `scales`, after the blocks have run and before the loadings are predicted.
    #[inline(always)]
    fn compute_scales(&mut self, moves: bool) {
        let zero = T::from_fn(|_| 0.0);
        let size = self.gaussian.states.len();
        // The sds before the transition lie behind the scales until those are complete.
        self.scales.resize(size, zero);
        for position in 0..size {
            self.scales.push(self.compute_state_variance(position).root());
        }
        for (position, &state) in self.gaussian.states.iter().enumerate() {
            let mut scale = self.values[state].abs() * zero.literal(MEAN_WEIGHT);
            if moves {
                for &(direction, index) in &self.blocks[TRANSITION].slopes[state] {
                    let sd = if direction < size { self.scales[size + direction] } else { zero.literal(1.0) };
                    scale = self.coefficients[TRANSITION][index].abs() * sd + scale;
                }
            } else {
                scale = scale + self.scales[size + position];
            }
            self.scales[position] = scale;
        }
        self.scales.truncate(size);
        self.scales.resize(self.blocks[OBSERVATION].directions, zero.literal(1.0));
    }

    /// Adds the joint's shifts to the means.
    #[inline(always)]
    pub(super) fn apply_shifts(&mut self, rotates: bool) {
        for (&state, &shift) in self.gaussian.states.iter().zip(&self.joint.shifts) {
            self.values[state] = self.values[state] + shift;
        }
        if !self.scales.is_empty() {
            self.run_out_of_line(
                #[inline(always)]
                |filter| filter.clear_rounding(rotates),
            );
        }
    }

    /// A state that the row has determined loses the rounding error in its loadings, which a later row would take for a
    /// variance.
    #[inline(always)]
    fn clear_rounding(&mut self, rotates: bool) {
        for (position, (&state, &scale)) in self.gaussian.states.iter().zip(&self.scales).enumerate() {
            let mean = self.values[state];
            self.values[state] = mean * test_significance(self.has_exact, mean, self.joint.shifts[position].abs());
            match &mut self.triangle {
                Some(triangle) if rotates => {
                    let sd = triangle.compute_variance(position).root();
                    triangle.scale_row(position, test_significance(self.has_exact, sd, scale));
                }
                _ => {
                    let sd = self.joint.variance(position).root();
                    self.joint.scale_row(position, test_significance(self.has_exact, sd, scale));
                }
            }
        }
    }

    /// Brings the factor up to date from the joint, and says whether it is held.
    #[inline(always)]
    fn compress(&mut self) -> bool {
        let (size, factor) = (self.gaussian.states.len(), &mut self.values[self.gaussian.count..]);
        self.joint.factor(size, &mut self.fresh, |_, variance| variance);
        let is_held = renew(
            factor,
            size,
            #[inline(always)]
            |row, column| self.fresh[triangle_row(row).start + column],
        );
        (self.is_piled, self.may_pile) = (false, !is_held);
        is_held
    }

    #[inline(never)]
    fn foresee(&self, predicted: &mut Vec<T>, rotates: bool) {
        self.values.clone_into(predicted);
        let (size, factor) = (self.gaussian.states.len(), &mut predicted[self.gaussian.count..]);
        match &self.triangle {
            Some(triangle) if rotates => {
                let entries = (0..size).flat_map(|row| (0..=row).map(move |column| triangle.at(row, column)));
                factor.iter_mut().zip(entries).for_each(|(own, entry)| *own = entry);
            }
            _ => self.joint.clone().factor(size, factor, |_, variance| variance),
        }
    }

    #[inline(always)]
    fn predict_by_rotations(&mut self, variables: usize) {
        let Some(triangle) = &mut self.triangle else { return };
        self.joint.restart(variables);
        triangle.load(&self.values[self.gaussian.count..], &self.coefficients[TRANSITION]);
        triangle.triangulate();
    }

    /// Makes the joint that of the Gaussian states after a block, with `more` variables after them. Each of those is a
    /// noise of its own. Last come `blank_count` variables with no loadings.
    #[inline(always)]
    fn predict(&mut self, block: Option<usize>, more: usize, blank_count: usize) {
        let (gaussian, size) = (self.gaussian, self.gaussian.states.len());
        if self.is_piled {
            std::mem::swap(&mut self.joint, &mut self.spare);
        }
        let (spare, values, is_piled) = (&self.spare, &self.values, self.is_piled);
        let old_width = match block {
            Some(INITIAL) => 0,
            _ if is_piled => spare.width(),
            _ => size,
        };
        let width = old_width + block.map_or(0, |block| self.blocks[block].directions - self.blocks[block].by_states);
        self.joint.reset(size + more + blank_count, width + more, self.blocks[OBSERVATION].slopes.len() / 3);
        let one = T::from_fn(|_| 1.0);
        for index in 0..more {
            self.joint.row_mut(size + index)[width + index] = one;
        }
        let (unmoved, coefficients) = ([one], block.map(|block| &self.coefficients[block][..]));
        let coefficients = coefficients.unwrap_or(&unmoved);
        for (position, &state) in gaussian.states.iter().enumerate() {
            let (itself, by_states) = ([(position, 0)], if old_width == 0 { 0 } else { size });
            let slopes = block.map_or(&itself[..], |block| &self.blocks[block].slopes[state]);
            // They are in the order of their directions, and few are on noise.
            let noises = slopes.iter().rev().take_while(|slope| slope.0 >= by_states).count();
            let (on_states, on_noise) = slopes.split_at(slopes.len() - noises);
            let terms = on_states.iter().map(|&(direction, index)| (direction, coefficients[index]));
            if is_piled {
                self.joint.add_from(position, spare, terms);
            } else {
                for (direction, slope) in terms {
                    self.joint.add(position, slope, gaussian.loadings(values, direction));
                }
            }
            for &(direction, index) in on_noise {
                self.joint.row_mut(position)[old_width + direction - by_states] = coefficients[index];
            }
        }
    }

    /// For a measurement that is an angle or may be exact: its residual, whether it still counts, and the
    /// log-probability that it has if it is redundant.
    #[inline(always)]
    fn screen_measurement(&mut self, index: usize, rotates: bool) -> [T; 3] {
        let function = &self.blocks[OBSERVATION];
        let [mut residual, sd, counts] =
            [0, 1, 2].map(|offset| T::get(&self.steppers[OBSERVATION], function.first_result + 3 * index + offset));
        let zero = sd.literal(0.0);
        let coefficients = &self.coefficients[OBSERVATION];
        let slopes = function.slopes[3 * index].iter().map(
            #[inline(always)]
            |&(variable, at)| (variable, coefficients[at]),
        );
        if function.layout.measurements[index].is_angle {
            // The row's earlier measurements have moved the mean since the residual was wrapped.
            residual = residual - extract_turns(self.joint.shift_residual(slopes.clone(), residual));
        }
        if self.scales.is_empty() {
            return [residual, counts, zero];
        }
        let mut scale = zero;
        for (variable, slope) in slopes.clone() {
            scale = slope.abs() * self.scales[variable] + scale;
        }
        let variance = match &mut self.triangle {
            Some(triangle) if rotates => triangle.compute_sum_variance(slopes.clone()),
            _ => self.joint.compute_sum_variance(slopes.clone()),
        };
        let resolution = Resolution::from_scale(scale);
        let is_redundant = resolution.test_redundancy(test_exactness(counts, sd), variance);
        self.has_redundant |= is_redundant != zero;
        let innovation = self.joint.shift_residual(slopes, residual);
        [residual, counts - is_redundant, resolution.log_probability(is_redundant, innovation)]
    }

    #[inline(always)]
    fn update(&mut self, repeats: bool, rotates: bool) -> Evidence<T> {
        let function = &self.blocks[OBSERVATION];
        let (mut evidence, mut made) = (Evidence::new(T::log_density(&self.steppers[OBSERVATION])), 0);
        let (zero, one) = (evidence.count, evidence.count.literal(1.0));
        let first_spread = self.coefficients[OBSERVATION].len() - 2 * function.layout.measurements.len();
        self.has_redundant = false;
        if repeats {
            self.joint.shifts.fill(zero)
        } else {
            self.constants.clear()
        }
        for (index, measurement) in function.layout.measurements.iter().enumerate() {
            let mut counts = self.coefficients[OBSERVATION][first_spread + 2 * index + 1];
            if counts == zero {
                continue;
            }
            let is_angle = measurement.is_angle;
            let residual = if is_angle || !self.scales.is_empty() {
                let [residual, still_counts, log_probability] = self.run_out_of_line(
                    #[inline(always)]
                    |filter| filter.screen_measurement(index, rotates),
                );
                counts = still_counts;
                evidence.rest = evidence.rest + log_probability;
                residual
            } else {
                T::get(&self.steppers[OBSERVATION], function.first_result + 3 * index)
            };
            let coefficients = &self.coefficients[OBSERVATION];
            let sd = coefficients[first_spread + 2 * index];
            let residual = counts.pick(residual, zero);
            let slopes = function.slopes[3 * index].iter().map(
                #[inline(always)]
                |&(variable, at)| (variable, counts.pick(coefficients[at], zero)),
            );
            let innovation = match &mut self.triangle {
                _ if repeats => self.joint.shift(made, slopes, residual),
                Some(triangle) if rotates => {
                    let (sd, loadings) = triangle.observe(slopes.clone(), counts.pick(sd, one));
                    self.joint.record(sd, loadings);
                    self.joint.shift(made, slopes, residual)
                }
                _ => self.joint.observe(slopes, residual, counts.pick(sd, one)),
            };
            let constant = evidence.add(innovation, counts, self.constants.get(made).copied());
            if is_angle && self.wraps_densities {
                evidence.rest = evidence.rest + sum_other_images(innovation.residual, innovation.variance, counts);
            }
            if !repeats {
                self.constants.push(constant);
            }
            made += 1;
        }
        evidence
    }
}

/// Brings a packed factor up to date in each lane where it has changed, and says whether it has changed in none.
#[inline(always)]
fn renew<T: Number>(factor: &mut [T], size: usize, fresh: impl Fn(usize, usize) -> T) -> bool {
    let (zero, mut held) = (T::from_fn(|_| 0.0), u64::MAX >> (64 - T::LANES));
    let mut has_changed = zero;
    // The last row is the last to settle, so it mostly decides.
    for row in (0..size).rev() {
        let allowed = fresh(row, row) * zero.literal(STEADY);
        for (column, &old) in factor[triangle_row(row)].iter().enumerate() {
            let excess = (fresh(row, column) - old).with(allowed, |change, allowed| change.abs() - allowed);
            has_changed = excess.with(has_changed, |excess, so_far| if excess <= 0.0 { so_far } else { 1.0 });
        }
        held = has_changed.bits(|has_changed| has_changed == 0.0);
        if held == 0 {
            break;
        }
    }
    for row in 0..size {
        for (column, old) in factor[triangle_row(row)].iter_mut().enumerate() {
            *old = if held == 0 { fresh(row, column) } else { has_changed.pick(fresh(row, column), *old) };
            keep_turns_apart();
        }
    }
    held.count_ones() as usize == T::LANES
}

impl Filter<'_> {
    /// One filter from the start, or the fate that it meets. `each` gets every row's evidence and values.
    /// All variances may still be scaled by one factor, so the density of an angle is that of its nearest image.
    pub fn run_all(
        &mut self,
        parameters: &[f64],
        mut each: impl FnMut(Evidence<f64>, &[f64]) -> bool,
    ) -> Result<(), Fate> {
        self.begin(parameters.to_vec(), |_| 0.0);
        self.wraps_densities = false;
        for row in 0..self.gaussian.staged.rows() {
            let evidence = self.step(row, None);
            match fate(evidence.log_density(), self.gaussian.staged.timeline.rows_before + row) {
                Fate::Running if each(evidence, self.values()) => {}
                Fate::Running => break,
                fate => return Err(fate),
            }
        }
        Ok(())
    }

    /// Takes a filter with the values `before` through `row`, which is not the first. It leaves the joint that of the
    /// Gaussian states and then of the standard normals that the factor in `before` loads on. The factor is not updated.
    pub(super) fn step_jointly(&mut self, before: &[f64], row: usize) -> Evidence<f64> {
        let size = self.gaussian.states.len();
        let noise_count = self.blocks[OBSERVATION].directions - size;
        let moves = self.gaussian.staged.timeline.moves(row);
        self.values.copy_from_slice(before);
        self.valid = u64::MAX;
        if moves {
            self.linearise(TRANSITION, row);
        }
        self.linearise(OBSERVATION, row);
        self.scales.clear();
        if self.detect_exact_measurements() {
            self.compute_scales(moves);
        }
        self.predict(moves.then_some(TRANSITION), noise_count, size);
        for position in 0..size {
            self.joint.row_mut(size + noise_count + position)[position] = 1.0;
        }
        let evidence = self.update(false, false);
        self.apply_shifts(false);
        self.joint.remove_variables(size..size + noise_count);
        self.poison_if_invalid(evidence)
    }
}
