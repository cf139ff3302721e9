//! The posterior summary of one parameter or output, on the line or on the circle.

use crate::bank::mixture::{Component, marginal};
use crate::job::outcome::Posterior;
use std::f64::consts::{PI, TAU};

/// A parameter or an output, with its value at each point of a sample.
pub struct Quantity {
    pub name: String,
    pub values: Vec<f64>,
    pub is_angle: bool,
}

impl Quantity {
    /// `weights` has an entry for each value. `estimate_error` gives the Monte Carlo error of the mean of the values that
    /// it is passed, from those and their summary.
    ///
    /// An angle has its circular mean and sd, and quantiles within pi of that mean.
    pub fn summarise(
        &self,
        weights: &[f64],
        levels: &[f64],
        estimate_error: impl FnOnce(&[f64], &Posterior) -> f64,
    ) -> Posterior {
        if !self.is_angle {
            let linear = summarise_linear(&self.values, weights, levels);
            return Posterior { mcse: estimate_error(&self.values, &linear), ..linear };
        }
        let mean = libm::atan2(self.average(weights, libm::sin), self.average(weights, libm::cos));
        let unwrapped: Vec<f64> = self.values.iter().map(|value| mean + libm::remainder(value - mean, TAU)).collect();
        let linear = summarise_linear(&unwrapped, weights, levels);
        // One less the length of the mean direction, without the cancellation.
        let circular_variance = self.average(weights, |value| 2.0 * square(libm::sin((value - mean) / 2.0)));
        let circular_variance = circular_variance.min(1.0 - f64::EPSILON);
        // A value pulls on the circular mean by the sine of its deviation, over the length of the mean direction.
        let sine_sd = self.average(weights, |value| square(libm::sin(value - mean))).sqrt();
        let error_ratio = if linear.sd > 0.0 { sine_sd / (1.0 - circular_variance) / linear.sd } else { 1.0 };
        let mcse = (estimate_error(&unwrapped, &linear) * error_ratio).min(PI);
        Posterior { mean, sd: (-2.0 * libm::log1p(-circular_variance)).sqrt(), mcse, ..linear }
    }

    /// The weighted mean of a `function` of the values.
    fn average(&self, weights: &[f64], function: impl Fn(f64) -> f64) -> f64 {
        let weighted = self.values.iter().zip(weights).filter(|&(_, &weight)| weight > 0.0);
        weighted.map(|(&value, weight)| weight * function(value)).sum::<f64>() / weights.iter().sum::<f64>()
    }
}

/// The moments and quantiles of weighted values, without their Monte Carlo error.
fn summarise_linear(values: &[f64], weights: &[f64], levels: &[f64]) -> Posterior {
    let components = values.iter().zip(weights).map(|(&value, &weight)| Component::point(weight, value));
    let summary = marginal(components.collect(), levels);
    let quantiles = levels.iter().map(f64::to_string).zip(summary.quantiles).collect();
    Posterior { mean: summary.mean, sd: summary.sd, quantiles, mcse: 0.0, chains: None }
}

fn square(value: f64) -> f64 {
    value * value
}
