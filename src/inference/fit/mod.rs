//! Inference of parameters. Points are on the unbounded scale of a [`Prior`].

pub(crate) mod cloud;
pub mod conjugate;
pub mod diagnostics;
pub mod if2;
mod line_search;
pub mod liu_west;
pub mod maximisation;
mod moves;
pub mod pgibbs;
pub mod pmmh;
pub mod population;
pub(crate) mod proposal;
mod reference;
pub mod smc2;
pub mod starts;
pub mod temper;

pub use moves::Rejections;

use crate::compile::{Prior, PriorEvaluator};
use crate::error::{Code, Error, Result};
use crate::math::dice::Dice;
use serde::{Deserialize, Serialize};

/// A value of the parameters.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Point {
    pub coordinates: Vec<f64>,
    /// Of all parameters, the fixed ones too.
    pub parameters: Vec<f64>,
    pub log_prior: f64,
}

impl Point {
    /// None where the prior rules it out.
    pub fn at(coordinates: Vec<f64>, prior: &mut PriorEvaluator) -> Option<Self> {
        prior.at(&coordinates).map(|(parameters, log_prior)| Self { coordinates, parameters, log_prior })
    }
}

impl Dice {
    /// Draws from the prior. One that the prior itself rules out, by an invalid argument or an underflow, is None.
    pub fn points(&mut self, prior: &Prior, count: usize) -> Result<Vec<Option<Point>>> {
        let mut evaluator = prior.evaluator();
        let mut draw = || Point::at(evaluator.draw(self.seed, self.stream()), &mut evaluator);
        let points: Vec<Option<Point>> = (0..count).map(|_| draw()).collect();
        match points.iter().any(Option::is_some) {
            true => Ok(points),
            false => Err(Error::new(
                Code::InvalidOperation,
                format!("no draw from the prior is valid: {}", evaluator.objection()),
            )),
        }
    }
}
