//! The distribution from which SMC² restarts when it changes the size of its filters.
//!
//! Tempering from any distribution that covers the posterior is valid, and from one fitted to it takes a step or two.

use super::Point;
use super::proposal::Proposal;
use crate::compile::PriorEvaluator;
use crate::inference::log_mean_exp;
use crate::math::dice::Dice;

/// One point in this many is from the prior. That bounds the importance weights, whatever the fitted part has missed.
const POINTS_PER_PRIOR_DRAW: usize = 10;

/// A mixture of a fitted Student t and the prior, with a fixed number of points from each.
pub(super) struct Reference {
    fitted: Proposal,
    fitted_count: usize,
    prior_count: usize,
}

impl Reference {
    pub fn new(fitted: Proposal, point_count: usize) -> Self {
        let prior_count = point_count.div_ceil(POINTS_PER_PRIOR_DRAW);
        Self { fitted, fitted_count: point_count - prior_count, prior_count }
    }

    /// A point that the prior rules out is None.
    pub fn draw_points(&self, prior: &mut PriorEvaluator, dice: &mut Dice) -> Vec<Option<Point>> {
        let mut points = Vec::new();
        for index in 0..self.fitted_count + self.prior_count {
            let is_fitted = index < self.fitted_count;
            let coordinates =
                if is_fitted { self.fitted.draw_independent(dice) } else { prior.draw(dice.seed, dice.stream()) };
            points.push(Point::at(coordinates, prior));
        }
        points
    }

    /// ln(reference density / prior density), which stands in for the log-likelihood at the near end of a bridge.
    pub fn compute_log_ratio(&self, point: &Point) -> f64 {
        let mean_count = (self.fitted_count + self.prior_count) as f64 / 2.0;
        let fitted_log_ratio = self.fitted.compute_independent_log_density(&point.coordinates) - point.log_prior;
        log_mean_exp(&[
            libm::log(self.fitted_count as f64 / mean_count) + fitted_log_ratio,
            libm::log(self.prior_count as f64 / mean_count),
        ])
    }
}
