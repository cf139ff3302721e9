//! A filter's method: what it makes of the model, and which bank runs that.

use super::spec::Method;
use crate::bank::adapters::{Halved, Resampler};
use crate::bank::{Backend, Bank, Setup};
use crate::compile::Model;
use crate::error::{Code, Error, Result};
use crate::gaussian::ensemble::Ensemble;
use crate::gaussian::{Gaussian, Variant};
use crate::ir::{Program, Staged, StateBounds, Timeline};
use crate::math::Precision;
use crate::math::dice::Spacing;
use crate::rewrite::{self, Obstacle, Structure, Unknowns};
use std::sync::Arc;

/// A method's view of a model, before its precision is known.
pub(super) enum Design {
    Particles { program: Program, is_halved: bool },
    Gaussian { source: Program, structure: Structure, variant: Variant },
    Ensemble { source: Program, structure: Structure },
}

/// What `method` treats as Gaussian, if it treats anything so.
pub(super) fn structure(method: Method, program: &Program) -> Result<Option<Structure>, Obstacle> {
    match method {
        Method::Kalman | Method::Rts => Structure::linear(program).map(Some),
        Method::Conjugate => {
            Structure::linear(program).map(|structure| Some(structure.with_every_normal_term(program)))
        }
        Method::Ekf | Method::Ukf => Structure::smooth(program).map(Some),
        Method::Enkf => Structure::measured(program).map(Some),
        Method::Rbpf => Structure::conditional(program).map(Some),
        Method::Mh => {
            let ends = program.blocks().into_iter().flatten().map(|carried| carried.next);
            Obstacle::of_draw(program, ends.chain([program.log_density]), "draws a random number").map(|()| None)
        }
        _ => Ok(None),
    }
}

/// The error for a method that does not suit the model.
pub(super) fn refusal(method: Method, model: &Model, obstacle: &Obstacle) -> Error {
    let needs = match method {
        Method::Ekf | Method::Ukf => "a model with normal noise, whose observations show the states in their means",
        Method::Enkf => "observations with a mean that shows the states, and a variance",
        Method::Rbpf => "a state that is linear and Gaussian given the others",
        Method::Mh => "a model with no process noise",
        Method::Conjugate => "a linear-Gaussian model in which one `invgamma` parameter scales every variance",
        _ => "a linear-Gaussian model",
    };
    let (name, place) = (method.name(), obstacle.describe(&model.source));
    Error::new(
        Code::InvalidJob,
        format!("`{name}` needs {needs}, but {place}\n`motes check` lists the methods that suit it"),
    )
}

impl Design {
    /// `warnings` hears if the method has nothing to add to the bootstrap filter.
    pub fn new(method: Method, model: &Model, source: &Program, warnings: &mut Vec<String>) -> Result<Self> {
        let structure = structure(method, source).map_err(|obstacle| refusal(method, model, &obstacle))?;
        let particles = |program| Self::Particles { program, is_halved: false };
        let gaussian = |structure, variant| Self::Gaussian { source: source.clone(), structure, variant };
        Ok(match (method, structure) {
            (Method::Rbpf, Some(structure)) => particles(rewrite::marginal(source, &structure, Unknowns::of(source))?),
            (Method::Enkf, Some(structure)) => Self::Ensemble { source: source.clone(), structure },
            (Method::Ukf, Some(structure)) => gaussian(structure, Variant::Unscented),
            (Method::Rts, Some(structure)) => gaussian(structure, Variant::Smoother),
            (_, Some(structure)) => gaussian(structure, Variant::Kalman),
            (Method::Auxiliary, _) => Self::Particles { program: rewrite::auxiliary(source)?, is_halved: true },
            (Method::Guided, _) => particles(rewrite::guided(source)?.unwrap_or_else(|| {
                let warning = "`guided` steers the transition's normal draws, and the mean of no observation depends on one; \
                               so this is the bootstrap filter";
                warnings.push(warning.into());
                source.clone()
            })),
            _ => particles(source.clone()),
        })
    }

    /// The program whose rounding decides the precision. None if that is always f64.
    pub fn pilot(&self) -> Option<&Program> {
        match self {
            Self::Particles { program, .. } | Self::Ensemble { source: program, .. } => Some(program),
            Self::Gaussian { .. } => None,
        }
    }

    /// The same method for a program that `wrap` makes of its own. None unless it is a particle filter.
    pub fn wrapped(&self, wrap: impl FnOnce(&Program) -> Result<Program>) -> Result<Option<Self>> {
        let &Self::Particles { ref program, is_halved } = self else { return Ok(None) };
        Ok(Some(Self::Particles { program: wrap(program)?, is_halved }))
    }

    /// One particle of a model with no noise would leave the other SIMD lanes idle, so many such filters share them.
    pub fn in_lanes(self, particles: usize, precision: Precision) -> Self {
        match self {
            Self::Particles { program, is_halved: false } if (particles, precision) == (1, Precision::F64) => {
                match Structure::linear(&program)
                    .ok()
                    .filter(|found| found.states.is_empty() && program.is_noise_free())
                {
                    Some(structure) => Self::Gaussian { source: program, structure, variant: Variant::Kalman },
                    None => Self::Particles { program, is_halved: false },
                }
            }
            other => other,
        }
    }
}

enum Kind {
    /// With the program on a halved timeline, if it needs one.
    Particles(Option<Arc<Staged>>),
    Gaussian(Box<Gaussian>),
    Ensemble(Ensemble),
}

/// A method with its rows, ready for any back end.
pub(super) struct Scheme {
    pub staged: Arc<Staged>,
    kind: Kind,
    spacing: Spacing,
}

impl Scheme {
    /// `crowd` is the length of a parameter vector, and how many filters run side by side.
    pub fn new(
        design: Design,
        timeline: &Timeline,
        precision: Precision,
        bounds: Option<&StateBounds>,
        spacing: Spacing,
        crowd: [usize; 2],
    ) -> Result<Self> {
        let stage = |program: Program, timeline| {
            let program = if let Some(bounds) = bounds { program.with_state_bounds(bounds) } else { program };
            Staged::new(program, timeline, precision).map(Arc::new)
        };
        let (staged, kind) = match design {
            Design::Particles { program, is_halved } => {
                let halved = is_halved.then(|| stage(program.clone(), timeline.halved())).transpose()?;
                (stage(program, timeline.clone())?, Kind::Particles(halved))
            }
            Design::Gaussian { source, structure, variant } => {
                let gaussian = Gaussian::new(&source, &structure, variant, timeline, crowd[0], crowd[1])?;
                (gaussian.staged.clone(), Kind::Gaussian(Box::new(gaussian)))
            }
            Design::Ensemble { source, structure } => {
                let mut ensemble = Ensemble::new(&source, &structure, timeline, precision)?;
                if bounds.is_some() {
                    ensemble.staged = stage(ensemble.staged.program.clone(), timeline.clone())?;
                }
                (ensemble.staged.clone(), Kind::Ensemble(ensemble))
            }
        };
        Ok(Self { staged, kind, spacing })
    }

    pub fn gaussian(&self) -> Option<&Gaussian> {
        if let Kind::Gaussian(gaussian) = &self.kind { Some(gaussian) } else { None }
    }

    /// Whether its particles have weights, and so an effective sample size.
    pub fn weighs(&self) -> bool {
        matches!(self.kind, Kind::Particles(_))
    }

    /// The work (see `Staged::row_cost`) of one particle over all rows.
    pub fn cost(&self) -> f64 {
        let whole = |staged: &Staged| staged.cost(0..staged.rows());
        match &self.kind {
            Kind::Particles(halved) => whole(halved.as_ref().unwrap_or(&self.staged)),
            Kind::Gaussian(gaussian) => gaussian.cost(),
            Kind::Ensemble(_) => whole(&self.staged) + 500.0 * (self.staged.plan.planes * self.staged.rows()) as f64,
        }
    }

    /// About how much memory one filter takes.
    pub fn filter_bytes(&self, particles: usize) -> f64 {
        let each = self.staged.plan.particle_bytes() as f64;
        self.gaussian().map_or(each * particles.next_multiple_of(64) as f64, Gaussian::filter_bytes)
    }

    pub fn on<'a>(&'a self, device: &'a dyn Backend) -> On<'a> {
        On { scheme: self, device }
    }
}

/// The banks of a scheme on a device.
pub(super) struct On<'a> {
    scheme: &'a Scheme,
    device: &'a dyn Backend,
}

impl Backend for On<'_> {
    fn open(&self, mut setup: Setup) -> Result<Box<dyn Bank + '_>> {
        let halved = match &self.scheme.kind {
            Kind::Gaussian(gaussian) => return Ok(gaussian.open(self.device, setup)),
            Kind::Ensemble(ensemble) => return ensemble.open(self.device, setup),
            Kind::Particles(halved) => halved,
        };
        let (spacing, staged) = (self.scheme.spacing, halved.clone().unwrap_or_else(|| setup.staged.clone()));
        (setup.staged, setup.is_inspected) = (staged.clone(), setup.is_inspected || spacing != Spacing::Systematic);
        let mut bank = self.device.open(setup)?;
        if spacing != Spacing::Systematic {
            bank = Box::new(Resampler { inner: bank, staged, spacing });
        }
        Ok(if halved.is_some() { Box::new(Halved::new(bank)) } else { bank })
    }

    fn comfortable_bytes(&self) -> usize {
        self.device.comfortable_bytes()
    }

    fn lanes(&self, particles: usize) -> usize {
        self.scheme.gaussian().map_or_else(|| self.device.lanes(particles), Gaussian::lanes)
    }

    fn stride(&self) -> f64 {
        // A Gaussian filter compresses its factor at the end of each stride, so those must be the same on any machine.
        if self.scheme.gaussian().is_some() { 1e10 } else { self.device.stride() }
    }
}
