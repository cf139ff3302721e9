//! What every task is prepared from, and the steps that they share.

use super::checkpoint::Checkpoint;
use super::parameters;
use super::prepare::is_kept;
use super::scheme::{Design, Scheme};
use super::spec::{Job, Method, Task, count};
use crate::bank::MAX_PARTICLES;
use crate::compile::Model;
use crate::error::Result;
use crate::ir::{Program, StateBounds, Timeline};
use crate::math::Precision;
use crate::math::dice::Spacing;
use std::cell::RefCell;

pub const DEFAULT_PARTICLES: usize = 10_000;
/// SIMD lanes come in this many, so fewer particles would save nothing.
const MIN_PREDICTIVE_PARTICLES: usize = 64;

pub(super) struct Setting<'a> {
    pub job: &'a Job,
    pub model: &'a Model,
    /// For each input, whether it has a time grid of its own.
    pub gridded: &'a [bool],
    pub timeline: &'a Timeline,
    /// The model as it is written.
    pub program: &'a Program,
    /// The value of each element of a parameter that `params` gives.
    pub fixed: Vec<Option<f64>>,
    pub warnings: Vec<String>,
    pub resumed: Option<&'a Checkpoint>,
    /// What `precision` has found f32 to be enough for. Each later `scheme` in f32 holds its particles to these.
    pub state_bounds: &'a RefCell<StateBounds>,
}

/// The parameter vectors that decide the precision, and how many of them may lose it.
pub(super) type Typical = (Vec<Vec<f64>>, usize);

/// f32 must be enough for each of `vectors`.
pub(super) fn require_all(vectors: &[Vec<f64>]) -> Typical {
    (vectors.to_vec(), 0)
}

/// At most `most` of the items, evenly spread.
pub(super) fn thinned<T: Clone>(items: &[T], most: usize) -> Vec<T> {
    let used = most.min(items.len());
    (0..used).map(|index| items[index * items.len() / used].clone()).collect()
}

impl Setting<'_> {
    pub fn design(&mut self, method: Method) -> Result<Design> {
        Design::new(method, self.model, self.program, &mut self.warnings)
    }

    /// The job's `parameter_draws`, or its one vector.
    pub fn draws(&self) -> Result<Vec<Vec<f64>>> {
        parameters::vectors(self.model, &self.fixed, self.job.parameter_draws.as_ref(), "parameter_draws")
    }

    /// Whether all particles of a filter would be alike, so far as the job looks at them.
    pub fn is_exact(&self, design: &Design) -> bool {
        self.program.is_noise_free()
            || design.pilot().is_none_or(|program| !program.is_summarised && program.is_noise_free())
    }

    /// The particles of each filter. Where one is `enough` for a model with no noise, that is the default for it.
    pub fn particles(&self, design: &Design, default: usize, is_enough: bool) -> Result<usize> {
        let is_ensemble = matches!(design, Design::Ensemble { .. });
        let default = if is_enough && !is_ensemble && self.is_exact(design) { 1 } else { default };
        let particles = count("particles", self.job.particles, default, 1 + usize::from(is_ensemble)..=MAX_PARTICLES)?;
        Ok(if matches!(design, Design::Gaussian { .. }) { 1 } else { particles })
    }

    /// The default for filters that are pooled.
    pub fn shared_particles(vectors: usize) -> usize {
        (2_000_000 / vectors).clamp(256, DEFAULT_PARTICLES)
    }

    /// The particles of each of `vector_count` pooled filters that may have to draw observations.
    pub fn choose_predictive_particles(&self, design: &Design, vector_count: usize) -> Result<usize> {
        let is_predictive = self.job.task == Task::Forecast || self.job.predicted == Some(true);
        let mut observations = Model::elements(&self.model.observations);
        let draws_observations = is_predictive && observations.any(|(name, _)| is_kept(self.job, &name));
        // Without process noise nothing is filtered, so the pool only needs as many draws as one filter would have.
        let default = match self.program.is_noise_free() && draws_observations {
            true => DEFAULT_PARTICLES.div_ceil(vector_count).max(MIN_PREDICTIVE_PARTICLES),
            false => Self::shared_particles(vector_count),
        };
        self.particles(design, default, !draws_observations && (!is_predictive || self.program.is_noise_free()))
    }

    /// `filters` run side by side.
    pub fn scheme(&self, design: Design, precision: Precision, filters: usize) -> Result<Scheme> {
        let spacing = self.job.resampling.map_or(Spacing::Systematic, Into::into);
        let bounds = self.state_bounds.borrow();
        let bounds = (precision == Precision::F32 && !bounds.is_empty()).then_some(&*bounds);
        Scheme::new(design, self.timeline, precision, bounds, spacing, [self.fixed.len(), filters])
    }
}
