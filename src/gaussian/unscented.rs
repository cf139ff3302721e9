//! The unscented filter, which tries a block at two points on each axis in place of differentiating it.
//!
//! The mean is that of the unscented transform with n + kappa = 3. The loadings are first and second differences
//! (Nørgaard, Poulsen and Ravn 2000), which need no negative weight.

use super::angles::{extract_turns, sum_other_images};
use super::evidence::Evidence;
use super::exact::{MEAN_WEIGHT, Resolution, test_exactness};
use super::filter::{Filter, INITIAL, OBSERVATION, TRANSITION};
use super::number::Number;
use crate::rewrite::ResultLayout;
use std::f64::consts::SQRT_2;

/// Sigma points lie this many sds from the mean, where they match the fourth moment of a normal law too.
const REACH: f64 = 1.732_050_807_568_877_2;

/// The results of a block at two points on each axis, and last at the centre.
struct SigmaPoints<T> {
    axis_count: usize,
    result_count: usize,
    /// Indexed by point and then by result.
    values: Vec<T>,
}

impl<T: Number> SigmaPoints<T> {
    fn get(&self, point: usize, result: usize) -> T {
        self.values[point * self.result_count + result]
    }

    fn get_centre(&self, result: usize) -> T {
        self.get(2 * self.axis_count, result)
    }

    /// The whole turns by which a result at `point` differs from the same result at the centre.
    fn extract_jump(&self, point: usize, result: usize) -> T {
        extract_turns(self.get(point, result) - self.get_centre(result))
    }

    /// Removes the jumps of angles between the points, and wraps each difference of angles as at the centre.
    fn align_angles(&mut self, layout: &ResultLayout) {
        for point in 0..=2 * self.axis_count {
            let first = point * self.result_count;
            for (state, _) in layout.is_discontinuous_angle.iter().enumerate().filter(|(_, jumps)| **jumps) {
                self.values[first + state] = self.get(point, state) - self.extract_jump(point, state);
            }
            for (index, measurement) in layout.measurements.iter().enumerate() {
                for &(difference, coefficient) in &measurement.angle_terms {
                    let difference = layout.angle_differences[difference];
                    let mut turns = extract_turns(self.get_centre(difference.unwrapped));
                    if let Some(part) = difference.discontinuous_part {
                        turns = turns + self.extract_jump(point, part);
                    }
                    self.values[first + 3 * index] = self.get(point, 3 * index) - self.get(point, coefficient) * turns;
                }
            }
        }
    }

    fn find_maximum(&self, result: usize) -> T {
        (0..2 * self.axis_count)
            .fold(self.get_centre(result), |most, point| most.with(self.get(point, result), f64::max))
    }
}

impl<T: Number> Filter<'_, T> {
    #[inline(never)]
    pub(super) fn step_by_points(&mut self, row: usize, predicted: Option<&mut Vec<T>>) -> Evidence<T> {
        let (gaussian, timeline) = (self.gaussian, &self.gaussian.staged.timeline);
        self.scales.clear();
        for (block, _) in
            [(INITIAL, timeline.starts(row)), (TRANSITION, timeline.moves(row))].into_iter().filter(|each| each.1)
        {
            let points = self.evaluate_points(block, row);
            let results = self.spread(block, &points);
            self.values.iter_mut().zip(&results).for_each(|(value, (mean, _))| *value = *mean);
            self.joint.reset(gaussian.states.len(), results.first().map_or(0, |(_, loadings)| loadings.len()), 0);
            gaussian
                .states
                .iter()
                .enumerate()
                .for_each(|(at, &state)| self.joint.row_mut(at).copy_from_slice(&results[state].1));
            self.store();
        }
        predicted.into_iter().for_each(|predicted| self.values.clone_into(predicted));
        let evidence = self.update_by_points(row);
        self.store();
        evidence
    }

    /// Moves the joint's shifts into the means, and its factor in behind them.
    fn store(&mut self) {
        self.apply_shifts(false);
        self.joint.factor(self.gaussian.states.len(), &mut self.values[self.gaussian.count..], |_, variance| variance);
    }

    /// The axes are those of the states' factor, and each noise that is an argument. The stepper is left at the centre.
    fn evaluate_points(&mut self, block: usize, row: usize) -> SigmaPoints<T> {
        let (gaussian, function, zero) = (self.gaussian, &self.blocks[block], T::from_fn(|_| 0.0));
        let size = if block == INITIAL { 0 } else { gaussian.states.len() };
        let (axes, count) = (size + function.arguments - gaussian.count, function.slopes.len());
        let (mut point, mut found) = (vec![zero; function.arguments], Vec::with_capacity((2 * axes + 1) * count));
        for (axis, distance) in (0..axes).flat_map(|axis| [(axis, REACH), (axis, -REACH)]).chain([(axes, 0.0)]) {
            point.fill(zero);
            point[..gaussian.count].copy_from_slice(&self.values[..gaussian.count]);
            for (position, &state) in gaussian.states[..size].iter().enumerate().skip(axis) {
                point[state] = gaussian.loadings(&self.values, position)[axis] * zero.literal(distance) + point[state];
            }
            if (size..axes).contains(&axis) {
                point[gaussian.count + axis - size] = zero.literal(distance);
            }
            self.run(block, Some(&point), row);
            found.extend((0..count).map(|result| T::get(&self.steppers[block], function.first_result + result)));
        }
        let mut points = SigmaPoints { axis_count: axes, result_count: count, values: found };
        points.align_angles(&function.layout);
        points
    }

    /// The mean and the loadings of each result. The last loadings are of noise in substeps.
    fn spread(&self, block: usize, points: &SigmaPoints<T>) -> Vec<(T, Vec<T>)> {
        let function = &self.blocks[block];
        let zero = T::from_fn(|_| 0.0);
        let axes = points.axis_count;
        let one = |result: usize| {
            let centre = points.get_centre(result);
            let mut loadings = vec![zero; 2 * axes + function.directions];
            let mut mean = centre;
            for axis in 0..axes {
                let [up, down] = [0, 1].map(|side| points.get(2 * axis + side, result) - centre);
                let bend = (up + down) * zero.literal(0.5 / (REACH * REACH));
                (loadings[axis], loadings[axes + axis], mean) =
                    ((up - down) * zero.literal(0.5 / REACH), bend * zero.literal(SQRT_2), mean + bend);
            }
            for &(direction, index) in &function.slopes[result] {
                loadings[2 * axes + direction] = function.coefficient(&self.steppers[block], index);
            }
            (mean, loadings)
        };
        let count = if block == OBSERVATION { 3 * function.layout.measurements.len() } else { points.result_count };
        (0..count).map(one).collect()
    }

    /// Each loading of the residuals belongs to a variable of its own, and the states are sums of the first of those.
    fn update_by_points(&mut self, row: usize) -> Evidence<T> {
        let gaussian = self.gaussian;
        let size = gaussian.states.len();
        let points = self.evaluate_points(OBSERVATION, row);
        let results = self.spread(OBSERVATION, &points);
        let (stepper, first) = (&self.steppers[OBSERVATION], self.blocks[OBSERVATION].first_result);
        let (mut evidence, width) =
            (Evidence::new(T::log_density(stepper)), results.first().map_or(size, |(_, loadings)| loadings.len()));
        let (zero, one) = (evidence.count, evidence.count.literal(1.0));
        self.joint.reset(size + width, width, results.len() / 3);
        (0..size).for_each(|at| self.joint.add(at, one, gaussian.loadings(&self.values, at)));
        (0..width).for_each(|at| self.joint.row_mut(size + at)[at] = one);
        self.has_exact = zero;
        for (index, measurement) in self.blocks[OBSERVATION].layout.measurements.iter().enumerate() {
            let [sd, mut counts] = [1, 2].map(|offset| T::get(stepper, first + 3 * index + offset));
            if counts == zero {
                continue;
            }
            let loadings = &results[3 * index].1;
            let unmasked = (size..).zip(loadings.iter().copied());
            let mut residual = results[3 * index].0;
            if measurement.is_angle {
                residual = residual - extract_turns(self.joint.shift_residual(unmasked.clone(), residual));
            }
            let is_exact = test_exactness(counts, sd);
            if let Some(magnitude) = measurement.magnitude.filter(|_| is_exact != zero) {
                let resolution = Resolution::from_magnitude(points.find_maximum(magnitude), f64::EPSILON);
                let is_redundant =
                    resolution.test_redundancy(is_exact, self.joint.compute_sum_variance(unmasked.clone()));
                let innovation = self.joint.shift_residual(unmasked, residual);
                evidence.rest = evidence.rest + resolution.log_probability(is_redundant, innovation);
                counts = counts - is_redundant;
                self.has_exact = self.has_exact + is_exact;
            }
            let slopes = (size..).zip(loadings.iter().map(|&loading| counts.pick(loading, zero)));
            let innovation = self.joint.observe(slopes, counts.pick(residual, zero), counts.pick(sd, one));
            evidence.add(innovation, counts, None);
            if measurement.is_angle {
                evidence.rest = evidence.rest + sum_other_images(innovation.residual, innovation.variance, counts);
            }
        }
        if self.has_exact != zero {
            for (position, &state) in gaussian.states.iter().enumerate() {
                let sd = self.compute_state_variance(position).root();
                self.scales.push(self.values[state].abs() * zero.literal(MEAN_WEIGHT) + sd);
            }
        }
        evidence
    }
}
