//! Which methods suit a model, and the density of a given path.

use super::fit::variance_parameter;
use super::prepare::Prepared;
use super::scheme::structure;
use super::spec::Method;
use crate::compile::{Model, Prior, Purpose};
use crate::error::{Error, Result};
use crate::inference::path::PathDensity;
use crate::ir::{Input, Program};
use indexmap::IndexMap;

/// The names of those that suit it, and for each other the line that rules it out.
pub(super) fn sort_out(model: &Model, program: &Program) -> (Vec<&'static str>, IndexMap<&'static str, String>) {
    let (mut allowed, mut ruled_out) = (Vec::new(), IndexMap::new());
    for &method in Method::ALL {
        match structure(method, program).map_err(|obstacle| format!("line {} {}", obstacle.line, obstacle.reason)) {
            Ok(_) if method == Method::Conjugate && !has_variance_parameter(model, program) => {
                ruled_out
                    .insert(method.name(), "no parameter with an `invgamma` prior scales every variance".to_owned());
            }
            Ok(_) => allowed.push(method.name()),
            Err(reason) => drop(ruled_out.insert(method.name(), reason)),
        }
    }
    (allowed, ruled_out)
}

/// Whether some parameter suits `conjugate`, once the others are fixed.
fn has_variance_parameter(model: &Model, program: &Program) -> bool {
    let count = Model::elements(&model.parameters).count();
    model.parameters.iter().filter(|each| each.has_prior_of("invgamma")).take(16).any(|parameter| {
        let fixed: Vec<Option<f64>> = (0..count).map(|position| (position != parameter.first).then_some(1.0)).collect();
        Prior::new(model, &fixed).is_ok_and(|prior| variance_parameter(model, program, &prior).is_ok())
    })
}

impl Prepared {
    /// The density of whole paths through the job's rows. If its method is `rbpf`, the states that are Gaussian given
    /// the others are integrated out.
    ///
    /// ```
    /// use motes::job::{Job, Limits, Prepared};
    /// let job = Job::from_value(serde_json::json!({
    ///     "task": "likelihood",
    ///     "model": "state x; obs y; initial { x ~ normal(0, 1) }; transition { x ~ normal(x, 1) }; observation { y ~ normal(x, 1) }",
    ///     "data": {"y": [0.0]},
    /// }))?;
    /// let density = Prepared::new(job, None, &Limits::default())?.path_density()?;
    /// let at_the_mode = density.log_density(&[], &[vec![0.0], vec![0.0]])?;
    /// assert!((at_the_mode + 1.5 * std::f64::consts::TAU.ln()).abs() < 1e-12);
    /// # Ok::<(), motes::error::Error>(())
    /// ```
    pub fn path_density(&self) -> Result<PathDensity> {
        let (model, timeline) = (&self.model, &self.rows.timeline);
        let gridded: Vec<bool> =
            model.inputs.iter().map(|input| matches!(timeline.inputs[input.first], Input::OnGrid { .. })).collect();
        let program = model.compile(Purpose::Likelihood, &gridded)?.program;
        let integrated = Some(Method::Rbpf).filter(|&rbpf| self.job.methods().any(|method| method == rbpf));
        let integrated = integrated.and_then(|method| structure(method, &program).ok()).flatten();
        PathDensity::new(model, &gridded, timeline, integrated.as_ref())?.map_err(Error::job)
    }
}
