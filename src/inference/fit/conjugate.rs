//! The closed form where one inverse-gamma variance scales every covariance (West and Harrison 1997, chapter 4).
//!
//! The Kalman filter runs once with that variance at 1. Its means hold for any variance, and its innovations update
//! the prior.

use crate::bank::{Cancel, Fate};
use crate::cpu::Cpu;
use crate::error::Result;
use crate::gaussian::{Filter, Gaussian};
use crate::inference::{Report, Series};
use indexmap::IndexMap;
use statrs::distribution::{ContinuousCDF, Gamma, StudentsT};

/// An inverse-gamma law.
#[derive(Clone, Copy, Debug)]
pub struct Variance {
    pub shape: f64,
    pub scale: f64,
}

impl Variance {
    pub fn mean(self) -> f64 {
        if self.shape > 1.0 { self.scale / (self.shape - 1.0) } else { f64::INFINITY }
    }

    pub fn sd(self) -> f64 {
        if self.shape > 2.0 { self.mean() / (self.shape - 2.0).sqrt() } else { f64::INFINITY }
    }

    pub fn quantile(self, level: f64) -> f64 {
        Gamma::new(self.shape, 1.0).map_or(f64::NAN, |gamma| self.scale / gamma.inverse_cdf(1.0 - inside(level)))
    }

    /// Of the density's constant.
    fn log_normaliser(self) -> f64 {
        self.shape * libm::log(self.scale) - libm::lgamma(self.shape)
    }
}

/// These laws have no greatest value.
fn inside(level: f64) -> f64 {
    level.clamp(1e-10, 1.0 - 1e-10)
}

pub struct Solved {
    pub posterior: Variance,
    pub log_evidence: f64,
    /// Of the states, each a t.
    pub filtered: IndexMap<String, Series>,
}

/// `parameters` has 1 for the variance.
pub fn run(
    gaussian: &Gaussian,
    parameters: &[f64],
    prior: Variance,
    report: &Report,
    cancel: &Cancel,
) -> Result<Result<Solved, Fate>> {
    let mut filter = Filter::new(gaussian, Cpu::default()).expect("one filter does not run in lanes");
    let states: Vec<usize> = report.columns.iter().copied().filter(|&column| column < gaussian.values()).collect();
    let mut series = vec![Series::new(&report.levels); states.len()];
    let (mut posterior, mut rest) = (prior, 0.0);
    let ran = filter.run_all(parameters, |evidence, values| {
        posterior =
            Variance { shape: posterior.shape + 0.5 * evidence.count, scale: posterior.scale + 0.5 * evidence.squares };
        rest += evidence.rest;
        let t = StudentsT::new(0.0, (posterior.scale / posterior.shape).sqrt(), 2.0 * posterior.shape);
        let steps: Vec<f64> =
            report.levels.iter().map(|&level| t.as_ref().map_or(0.0, |t| t.inverse_cdf(inside(level)))).collect();
        for (&state, series) in states.iter().zip(&mut series) {
            let (mean, sd) = gaussian.moments(values, state);
            series.push(mean, sd * posterior.mean().min(f64::MAX).sqrt(), steps.iter().map(|step| mean + sd * step));
        }
        cancel.check().is_ok()
    });
    if let Err(fate) = cancel.check().map(|()| ran)? {
        return Ok(Err(fate));
    }
    let names = states.iter().map(|&state| gaussian.staged.program.columns[state].name.clone());
    let log_evidence = rest + prior.log_normaliser() - posterior.log_normaliser();
    Ok(Ok(Solved { posterior, log_evidence, filtered: names.zip(series).collect() }))
}
