//! The result of `conjugate`.

use super::Fit;
use crate::bank::Member;
use crate::compile::{Model, Prior};
use crate::error::{Code, Error, Result};
use crate::inference::fit::Point;
use crate::inference::fit::conjugate::{self, Variance};
use crate::ir::Program;
use crate::job::outcome::{Logarithm, Posterior};
use crate::job::scheme::refusal;
use crate::job::spec::Method;
use crate::job::tasks::Running;
use crate::math::dice::Dice;
use crate::rewrite::scales_every_variance;
use indexmap::IndexMap;

/// The prior of the one inferred parameter, if that scales every variance.
pub(in crate::job) fn variance_parameter(model: &Model, program: &Program, prior: &Prior) -> Result<Variance> {
    let [shape, scale] = prior.inverse_gamma().ok_or_else(|| {
        Error::job("`conjugate` infers just one parameter, whose prior is an `invgamma`; give the others in `params`")
    })?;
    scales_every_variance(program, prior.free[0]).map_err(|obstacle| refusal(Method::Conjugate, model, &obstacle))?;
    Ok(Variance { shape, scale })
}

impl Running<'_> {
    pub(super) fn conjugate(&mut self, fit: &Fit, parameters: &[f64]) -> Result<Vec<String>> {
        let (report, timeline) = (&self.prepared.report, &self.prepared.staged.timeline);
        let (Some(gaussian), Some([shape, scale])) = (self.scheme.gaussian(), fit.prior.inverse_gamma()) else {
            unreachable!("the job was checked for both")
        };
        let solved = match conjugate::run(gaussian, parameters, Variance { shape, scale }, report, &self.engine.cancel)?
        {
            Ok(solved) => solved,
            Err(fate) => {
                return Err(self.wreck(
                    1,
                    (Member { parameters: parameters.to_vec(), stream: 0 }, fate),
                    "the likelihood is zero",
                )?);
            }
        };
        let exact = solved.posterior;
        if !exact.sd().is_finite() {
            let message = format!(
                "the posterior is an `invgamma` of shape {}, which has no sd; that needs more data",
                exact.shape
            );
            return Err(Error::new(Code::InvalidOperation, message));
        }
        // One draw from each slice of equal probability.
        let (mut evaluator, mut dice) = (fit.prior.evaluator(), Dice::new(timeline.seed));
        let values = (0..fit.draws).map(|slice| exact.quantile((slice as f64 + dice.uniform()) / fit.draws as f64));
        let mut points: Vec<Point> =
            values.filter_map(|value| Point::at(vec![libm::log(value)], &mut evaluator)).collect();
        dice.shuffle(&mut points);
        let points: Vec<&Point> = points.iter().collect();
        self.note_draws(fit, &points);
        let weights = vec![1.0; points.len()];
        let mut posterior = IndexMap::new();
        for quantity in self.quantities(&fit.prior, &points) {
            let summary = quantity
                .summarise(&weights, &report.levels, |values, summary| summary.sd / (values.len() as f64).sqrt());
            posterior.insert(quantity.name, summary);
        }
        let quantiles = report.levels.iter().map(|&level| (level.to_string(), exact.quantile(level))).collect();
        posterior[0] = Posterior { mean: exact.mean(), sd: exact.sd(), quantiles, mcse: 0.0, chains: None };
        self.set_times(0..timeline.rows());
        let outcome = &mut self.finished.outcome;
        (outcome.log_evidence, outcome.log_evidence_se) = (Some(Logarithm(solved.log_evidence)), Some(0.0));
        (outcome.posterior, outcome.filtered) = (Some(posterior), Some(solved.filtered));
        Ok(Vec::new())
    }
}
