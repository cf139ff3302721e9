//! The parts of a result that the methods of `fit` share.

use super::Fit;
use super::quantity::Quantity;
use crate::bank::{Fate, Member};
use crate::compile::{Model, Prior};
use crate::error::{Code, Error, Result};
use crate::inference::filter::Start;
use crate::inference::fit::{Point, Rejections};
use crate::job::parameters;
use crate::job::tasks::Running;
use crate::lang::ast::Annotation;

impl Running<'_> {
    /// The inferred parameters and then the outputs of the parameters, at every point.
    pub(super) fn quantities(&self, prior: &Prior, points: &[&Point]) -> Vec<Quantity> {
        let elements: Vec<_> = Model::elements(&self.prepared.model.parameters).collect();
        let mut quantities = Vec::new();
        for &position in &prior.free {
            let (name, parameter) = &elements[position];
            let values = points.iter().map(|point| point.parameters[position]).collect();
            quantities.push(Quantity {
                name: name.clone(),
                values,
                is_angle: parameter.annotation == Annotation::Angle,
            });
        }
        let mut evaluator = prior.evaluator();
        let outputs: Vec<Vec<f64>> = points.iter().map(|point| evaluator.outputs(&point.coordinates)).collect();
        for (index, name) in prior.output_names.iter().enumerate() {
            let values = outputs.iter().map(|point_outputs| point_outputs[index]).collect();
            quantities.push(Quantity { name: name.clone(), values, is_angle: prior.is_angle_output[index] });
        }
        quantities
    }

    pub(super) fn wreck(&self, particles: usize, (member, fate): (Member, Fate), what: &str) -> Result<Error> {
        let (_, cause) = self.explain(particles, fate, Some((Start::New(&[member]), 0)))?;
        Ok(Error::new(Code::InvalidOperation, format!("{what}; in one filter, {cause}")))
    }

    pub(super) fn note_draws(&mut self, fit: &Fit, draws: &[&Point]) {
        let vectors: Vec<&[f64]> = draws.iter().map(|point| &point.parameters[..]).collect();
        self.finished.outcome.draws = Some(parameters::as_batch(&self.prepared.model, &fit.prior.free, &vectors));
    }

    /// What became of the filters behind the likelihoods.
    pub(super) fn note_filters(&mut self, particles: usize, variance: f64, rejections: &Rejections) -> Result<()> {
        if let Some((member, particles, fate)) = &rejections.first {
            let (_, cause) = self.explain(*particles, *fate, Some((Start::New(std::slice::from_ref(member)), 0)))?;
            let warning = format!(
                "{} parameter values were rejected for an invalid operation; in the first, {cause}",
                rejections.count
            );
            self.finished.outcome.warnings.push(warning);
        }
        let outcome = &mut self.finished.outcome;
        (outcome.particles, outcome.log_likelihood_variance, outcome.invalid_proposals) =
            (Some(particles), Some(variance), Some(rejections.count));
        Ok(())
    }

    /// What to change, beside `otherwise`, if the likelihood's noise is to blame.
    pub(super) fn advice(&self, particles: usize, variance: f64, otherwise: &str) -> String {
        let remedy = match self.prepared.job.particles {
            Some(_) => "leave `particles` out, so that the fit chooses it",
            None => "look for an outlier with `filter`, or set more `particles`",
        };
        match variance > 3.0 {
            true => format!(
                "with {particles} particles the log-likelihood's variance is at least {variance:.1}, where 1 is best: {remedy}"
            ),
            false => otherwise.to_owned(),
        }
    }
}
