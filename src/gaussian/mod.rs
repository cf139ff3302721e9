//! Filters that carry a mean and a covariance factor, in f64, behind the interface of a bank. So every caller of a
//! bank takes them too: batches, pooled draws, checkpoints and fits.
//!
//! A model with no noise is the case of no Gaussian states.

mod angles;
mod bank;
pub mod ensemble;
mod evidence;
mod exact;
mod filter;
mod lanes;
mod number;
mod report;
mod rotations;
mod smoother;
mod unscented;

pub use filter::Filter;

use crate::bank::{Backend, Bank, Setup};
use crate::error::Result;
use crate::ir::{Program, Role, Staged, Timeline};
use crate::math::Precision;
use crate::math::joint::triangle_row;
use crate::rewrite::{self, Coefficient, Linearisation, ResultLayout, Sketch, Structure};
use number::{Number, Wide};
use rotations::Schedule;
use std::sync::Arc;

/// From so many filters on, it pays to give each a SIMD lane.
const LEAST_LANES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// Exact for a linear model, and the extended filter for any other.
    Kalman,
    Unscented,
    /// Each row has the law of its states given all rows.
    Smoother,
}

/// A [`Sketch`] with its rows.
struct Function {
    staged: Staged,
    arguments: usize,
    first_result: usize,
    slopes: Vec<Vec<(usize, usize)>>,
    coefficients: Vec<Coefficient>,
    by_states: usize,
    directions: usize,
    layout: ResultLayout,
}

impl Function {
    fn new(sketch: Sketch, timeline: Timeline) -> Result<Self> {
        let Sketch { program, arguments, first_result, slopes, coefficients, by_states, directions, layout } = sketch;
        let staged = Staged::new(program, timeline, Precision::F64)?;
        Ok(Self { staged, arguments, first_result, slopes, coefficients, by_states, directions, layout })
    }

    /// After the stepper has run.
    #[inline(always)]
    fn coefficient<T: Number>(&self, stepper: &T::Stepper<'_>, index: usize) -> T {
        match self.coefficients[index] {
            Coefficient::Constant(value) => T::from_fn(|_| value),
            Coefficient::Column(column) => T::get(stepper, column),
        }
    }
}

enum Runner {
    /// `initial`, `transition` and `observation`, for so many filters at a time.
    Blocks { blocks: Box<[Function; 3]>, schedule: Option<Schedule>, lanes: usize },
    /// A model with no noise, with a particle for each parameter vector.
    Lanes(Arc<Staged>),
}

/// A model, ready for Gaussian filters. The values of one are its states, and then a packed factor.
pub struct Gaussian {
    /// It has the columns of these filters, but is never run by them: see [`rewrite::central_path`].
    pub staged: Arc<Staged>,
    variant: Variant,
    /// How many states the model has, and which of them are Gaussian.
    count: usize,
    states: Vec<usize>,
    runner: Runner,
    reports: Option<report::Reports>,
    may_observe_exactly: bool,
    has_singular_derivatives: bool,
}

impl Gaussian {
    /// `parameters` is the length of a parameter vector, and `filters` how many run side by side.
    pub fn new(
        source: &Program,
        structure: &Structure,
        variant: Variant,
        timeline: &Timeline,
        parameters: usize,
        filters: usize,
    ) -> Result<Self> {
        let stage = |program| Staged::new(program, timeline.clone(), Precision::F64).map(Arc::new);
        let (count, size) = (source.states(), structure.states.len());
        rewrite::check_size(size * size / 2)?;
        let predicts = source.columns.iter().any(|column| column.role == Role::PriorWeight);
        let runner = if variant == Variant::Kalman && !predicts && filters > 1 && source.is_noise_free() {
            Runner::Lanes(stage(rewrite::across(source, parameters)?)?)
        } else {
            let (lanes, columns) =
                if variant != Variant::Smoother && filters >= LEAST_LANES { (Wide::LANES, parameters) } else { (1, 0) };
            let by =
                if variant == Variant::Unscented { Linearisation::SigmaPoints } else { Linearisation::Derivatives };
            let [initial, transition, observation] = Sketch::blocks(source, structure, by, columns)?;
            let blocks = Box::new([
                Function::new(initial, timeline.head(usize::from(timeline.starts(0))))?,
                Function::new(transition, timeline.clone())?,
                Function::new(observation, timeline.clone())?,
            ]);
            let schedule = (lanes > 1 && variant != Variant::Unscented)
                .then(|| Schedule::new(&structure.states, &blocks[1], &blocks[2]));
            Runner::Blocks { blocks, schedule, lanes }
        };
        let reports =
            (source.columns.len() > count).then(|| report::Reports::new(source, structure, timeline, parameters));
        Ok(Self {
            staged: stage(rewrite::central_path(source, structure)?)?,
            variant,
            count,
            states: structure.states.clone(),
            runner,
            reports: reports.transpose()?,
            may_observe_exactly: structure.may_observe_exactly(source),
            has_singular_derivatives: structure.has_singular_derivatives(source),
        })
    }

    /// How many values a filter has.
    pub fn values(&self) -> usize {
        self.count + triangle_row(self.states.len()).start
    }

    /// The loadings of the Gaussian state at this position among them.
    #[inline(always)]
    fn loadings<'v, T>(&self, values: &'v [T], position: usize) -> &'v [T] {
        &values[self.count..][triangle_row(position)]
    }

    /// The mean and the sd of a state.
    pub fn moments(&self, values: &[f64], state: usize) -> (f64, f64) {
        let loadings = self.states.binary_search(&state).map_or(&[][..], |position| self.loadings(values, position));
        (values[state], loadings.iter().map(|loading| loading * loading).sum::<f64>().sqrt())
    }

    /// The states, with the Gaussian ones drawn.
    pub fn draw(&self, values: &[f64], mut normal: impl FnMut() -> f64) -> Vec<f64> {
        let (mut states, noise) =
            (values[..self.count].to_vec(), self.states.iter().map(|_| normal()).collect::<Vec<_>>());
        for (position, &state) in self.states.iter().enumerate() {
            states[state] +=
                self.loadings(values, position).iter().zip(&noise).map(|(loading, z)| loading * z).sum::<f64>();
        }
        states
    }

    /// The work (see `Staged::row_cost`) of one filter over all rows.
    pub fn cost(&self) -> f64 {
        let (rows, size) = (0..self.staged.rows(), self.states.len() as f64);
        match &self.runner {
            Runner::Lanes(staged) => 2.0 * staged.cost(rows),
            Runner::Blocks { blocks, schedule, lanes } => {
                let tries = if self.variant == Variant::Unscented { 4.0 * size + 1.0 } else { 1.0 };
                let model: f64 = blocks[1..].iter().map(|block| block.staged.cost(rows.clone())).sum();
                let algebra = schedule.as_ref().map_or(15.0 * size.powi(3), |schedule| 50.0 * schedule.work() as f64);
                (50.0 * tries * model + algebra * rows.len() as f64) / (*lanes as f64).sqrt()
            }
        }
    }

    /// About how much memory one filter takes.
    pub fn filter_bytes(&self) -> f64 {
        8.0 * self.values() as f64
            * if self.variant == Variant::Smoother { self.staged.rows() as f64 + 1.0 } else { 4.0 }
    }

    /// How many filters it takes to keep `device` busy.
    pub fn lanes(&self) -> usize {
        rayon::current_num_threads() * if let Runner::Blocks { lanes, .. } = self.runner { 16 * lanes } else { 1024 }
    }

    /// `device` runs what is done in lanes.
    pub fn open<'a>(&'a self, device: &'a dyn Backend, setup: Setup) -> Box<dyn Bank + 'a> {
        Box::new(bank::Filters::new(self, device, setup))
    }
}
