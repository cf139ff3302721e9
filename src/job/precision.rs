//! `precision: auto`: the choice before a run, the check after a fit, and the second run in f64.

use super::Watch;
use super::outcome::Outcome;
use super::parameters;
use super::prepare::Prepared;
use super::scheme::Design;
use super::setting::{Setting, Typical};
use super::spec::{Job, Method, PrecisionChoice, Task};
use super::tasks::Finished;
use crate::bank::{Backend, Fate, Member};
use crate::compile::{Model, Purpose};
use crate::data::Source;
use crate::error::Result;
use crate::inference::precision::{Subject, Verdict, audit_program, merge_bounds};
use crate::inference::{Engine, has_saved_state, likelihood};
use crate::ir::{Program, Staged};
use crate::math::Precision;
use serde_json::{Value, json};
use std::sync::Arc;

/// The draws of a posterior at which a fit is checked, and how many of them may lose precision.
const CHECKED_DRAW_COUNT: usize = 9;
const EXCUSED_DRAW_COUNT: usize = 1;
/// The particles of each filter in that check.
const CHECK_PARTICLE_COUNT: usize = 256;
/// How far the states of a resumed run may exceed the largest in its checkpoint, whatever the audit saw.
const RESUMED_HEADROOM: f64 = 16.0;

impl Job {
    pub(super) fn has_auto_precision(&self) -> bool {
        self.precision.is_none_or(|choice| choice == PrecisionChoice::Auto)
    }
}

impl Setting<'_> {
    /// The precision to start in. `particle_count` is that of all the job's filters together.
    pub fn precision(&self, design: &Design, typical: Typical, particle_count: f64) -> Result<Precision> {
        match (design.pilot(), self.job.precision) {
            (None, _) | (_, Some(PrecisionChoice::F64)) => Ok(Precision::F64),
            (_, Some(PrecisionChoice::F32)) => Ok(Precision::F32),
            (Some(program), _) => self.audit(program, typical, particle_count),
        }
    }

    /// Also raises `state_bounds` to what the audit allows.
    fn audit(&self, program: &Program, (vectors, excused_count): Typical, particle_count: f64) -> Result<Precision> {
        // A resumed fit goes back over all rows, so it starts from no particle.
        let resumed = self.resumed.filter(|_| self.timeline.rows_before > 0);
        let subjects = match resumed {
            Some(checkpoint) => checkpoint.list_audit_subjects(program),
            None => vectors.iter().map(|parameters| Subject { parameters, states: None }).collect(),
        };
        let Verdict::F32(bounds) = audit_program(program, self.timeline, &subjects, excused_count, particle_count)?
        else {
            return Ok(Precision::F64);
        };
        // A fit visits parameters that are far from its posterior, where a failed filter would bias it.
        if self.job.task != Task::Fit {
            let magnitudes = resumed.into_iter().flat_map(|checkpoint| checkpoint.find_max_magnitudes(program));
            let resumed_bounds = magnitudes.map(|(name, magnitude)| (name, RESUMED_HEADROOM * magnitude));
            merge_bounds(&mut self.state_bounds.borrow_mut(), bounds.into_iter().chain(resumed_bounds));
        }
        Ok(Precision::F32)
    }
}

impl Prepared {
    /// Whether the job runs in f32 by a choice that a loss of precision would undo.
    pub(super) fn may_widen(&self) -> bool {
        self.job.has_auto_precision() && self.staged.plan.precision == Precision::F32
    }

    /// The same job in f64.
    pub(super) fn widen(&self) -> Result<Self> {
        let job = Job { precision: Some(PrecisionChoice::F64), ..self.job.clone() };
        Self::new(job, self.resumed.clone(), &self.limits)
    }

    /// Runs the job in its own precision. None if it must run again in f64.
    pub(super) fn attempt_run(&self, backend: &dyn Backend, watch: &Watch) -> Result<Option<Finished>> {
        let was_widened = |journal| has_saved_state(journal, Precision::F64);
        if self.may_widen() && watch.journal.is_some_and(was_widened) {
            return Ok(None);
        }
        let Some(((), finished)) = self.running(backend, watch, |running| running.run())? else { return Ok(None) };
        if self.may_widen()
            && self.job.task == Task::Fit
            && self.fit_loses_precision(&finished.outcome, backend, watch)?
        {
            return Ok(None);
        }
        Ok(Some(finished))
    }

    /// Checks the parameters that a fit ended at, as a `likelihood` of them would be checked.
    fn fit_loses_precision(&self, outcome: &Outcome, backend: &dyn Backend, watch: &Watch) -> Result<bool> {
        let source = self.model.compile(Purpose::Likelihood, &self.gridded)?.program;
        let method = self.job.filter.unwrap_or(Method::Bootstrap);
        let design = Design::new(method, &self.model, &source, &mut Vec::new())?;
        let Some(program) = design.pilot() else { return Ok(false) };
        let (vectors, excused_count) = self.read_fitted_vectors(outcome)?;
        let subjects: Vec<Subject> = vectors.iter().map(|parameters| Subject { parameters, states: None }).collect();
        let timeline = &self.rows.timeline;
        let Verdict::F32(bounds) = audit_program(program, timeline, &subjects, excused_count, 0.0)? else {
            return Ok(true);
        };

        let staged = Staged::new(program.clone().with_state_bounds(&bounds), timeline.clone(), Precision::F32)?;
        let engine = Engine {
            backend,
            staged: Arc::new(staged),
            threshold: self.resample_threshold(),
            cancel: watch.cancel.clone(),
            report: &|_| {},
            journal: None,
        };
        let member = |index: usize| Member { parameters: vectors[index].clone(), stream: index as u64 };
        let tallies = likelihood::run(&engine, CHECK_PARTICLE_COUNT, timeline.rows(), vectors.len(), member)?;
        Ok(tallies.iter().filter(|tally| matches!(tally.fate, Fate::Invalid(_))).count() > excused_count)
    }

    /// Some draws of the posterior, or every estimate of `if2`.
    fn read_fitted_vectors(&self, outcome: &Outcome) -> Result<Typical> {
        let fixed = parameters::fixed(&self.model, self.job.params.as_ref(), "params")?;
        if let Some(draws) = &outcome.draws {
            let draw_count = draws.values().next().and_then(Value::as_array).map_or(0, Vec::len);
            let mut vectors = Vec::new();
            for index in (0..draw_count).step_by(draw_count.div_ceil(CHECKED_DRAW_COUNT).max(1)) {
                let draw = draws.iter().map(|(name, column)| (name.clone(), json!([column[index]]))).collect();
                // A draw that overflowed f64 is null, and no filter can run at it.
                let readable = parameters::vectors(&self.model, &fixed, Some(&Source::Columns(draw)), "draws");
                vectors.extend(readable.unwrap_or_default());
            }
            let excused_count = EXCUSED_DRAW_COUNT.min(vectors.len().saturating_sub(1));
            return Ok((vectors, excused_count));
        }
        let partial_vectors = parameters::partial_vectors(&self.model, &fixed, self.job.batch.as_ref(), "batch")?;
        let mut vectors = Vec::new();
        for (index, given) in partial_vectors.into_iter().enumerate() {
            let estimate = |name: &str| Some(outcome.estimate.as_ref()?.get(name)?.as_slice()[index]);
            let elements = Model::elements(&self.model.parameters).zip(given);
            let vector: Option<Vec<f64>> =
                elements.map(|((name, _), value)| value.or_else(|| estimate(&name))).collect();
            vectors.push(vector.expect("a fit without draws estimates every parameter that is not given"));
        }
        Ok((vectors, 0))
    }
}
