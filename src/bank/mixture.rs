//! The mean, sd and quantiles of a mixture of normal laws and single points, on the host.

use super::Marginal;
use statrs::distribution::{ContinuousCDF, Normal};
use std::f64::consts::{FRAC_1_SQRT_2, TAU};

/// A normal law has no least or greatest value, so levels stop this far short of 0 and 1.
const EDGE: f64 = 1e-10;

#[derive(Clone, Copy, Debug)]
pub struct Component {
    pub weight: f64,
    pub mean: f64,
    pub sd: f64,
}

impl Component {
    pub fn point(weight: f64, mean: f64) -> Self {
        Self { weight, mean, sd: 0.0 }
    }

    /// The probability below `x`.
    pub fn cdf(self, x: f64) -> f64 {
        if self.sd > 0.0 {
            0.5 * libm::erfc((self.mean - x) / self.sd * FRAC_1_SQRT_2)
        } else {
            f64::from(x >= self.mean)
        }
    }
}

pub fn marginal(mut components: Vec<Component>, levels: &[f64]) -> Marginal {
    components.retain(|each| each.weight > 0.0);
    components.sort_by(|a, b| a.mean.total_cmp(&b.mean));
    let total: f64 = components.iter().map(|each| each.weight).sum();
    let average =
        |term: &dyn Fn(Component) -> f64| components.iter().map(|&each| each.weight * term(each)).sum::<f64>() / total;
    let middle = components[components.len() / 2].mean;
    let mean = middle + average(&|each| each.mean - middle);
    let sd = average(&|each| (each.mean - mean) * (each.mean - mean) + each.sd * each.sd).sqrt();
    let of_points = |level: f64| {
        let mut so_far = 0.0;
        let reached = components.iter().find(|each| {
            so_far += each.weight;
            so_far > level * total
        });
        reached.unwrap_or(&components[components.len() - 1]).mean
    };
    // Newton's method, kept between the components' own quantiles.
    let of_normals = |level: f64| {
        let z = Normal::standard().inverse_cdf(level);
        let own = components.iter().map(|each| each.mean + z * each.sd);
        let (mut low, mut high) = own.fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)));
        let mut x = (mean + z * sd).clamp(low, high);
        for _ in 0..if low < high { 60 } else { 0 } {
            let excess = average(&|each| each.cdf(x)) - level;
            if excess.abs() < 1e-9 * level.min(1.0 - level) {
                break;
            }
            (low, high) = if excess < 0.0 { (x, high) } else { (low, x) };
            let height = |each: Component| libm::exp(-0.5 * ((x - each.mean) / each.sd).powi(2)) / each.sd;
            let next = x - excess * TAU.sqrt() / average(&height);
            x = if low < next && next < high { next } else { (low + high) / 2.0 };
        }
        x
    };
    let has_spread = components.iter().any(|each| each.sd > 0.0);
    let quantile = |&level: &f64| if has_spread { of_normals(level.clamp(EDGE, 1.0 - EDGE)) } else { of_points(level) };
    Marginal { mean, sd, quantiles: levels.iter().map(quantile).collect() }
}
