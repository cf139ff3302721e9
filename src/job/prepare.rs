//! Checks a job and works out all that does not depend on the device. An invalid job goes no further than this.

use super::batch::Likelihood;
use super::checkpoint::Checkpoint;
use super::fit::Fit;
use super::forecast::Forecast;
use super::parameters;
use super::scheme::Scheme;
use super::setting::{Setting, require_all, thinned};
use super::smooth::Smooth;
use super::spec::{Count, Job, Method, Task, count};
use super::tables::Tables;
use super::times::Rows;
use crate::bank::MAX_PARTICLES;
use crate::bank::summary::MAX_LEVELS;
use crate::compile::{Model, Purpose};
use crate::error::{Error, Result, suggestion};
use crate::inference::Report;
use crate::ir::{Input, Program, Role, Staged, Varies};
use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

const DEFAULT_RESAMPLE_THRESHOLD: f64 = 0.5;

/// What a job may ask of the machine.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For particles.
    pub memory_bytes: usize,
    /// The numbers in a result, or the filters of a batch.
    pub result_values: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_bytes: 16 << 30, result_values: 100_000_000 }
    }
}

pub(super) enum Work {
    Filter { particles: usize, vectors: Vec<Vec<f64>> },
    Likelihood(Likelihood),
    Simulate { paths: usize, vectors: Vec<Vec<f64>> },
    Smooth(Smooth),
    Forecast(Box<Forecast>),
    Fit(Box<Fit>),
}

/// A valid job, ready for any back end.
pub struct Prepared {
    /// With its seed, and what it inherits from a checkpoint, filled in.
    pub job: Job,
    pub model: Model,
    pub staged: Arc<Staged>,
    pub warnings: Vec<String>,
    pub(super) scheme: Scheme,
    pub(super) rows: Rows,
    pub(super) work: Work,
    pub(super) report: Report,
    pub(super) resumed: Option<Checkpoint>,
    /// For each input, whether it has a time grid of its own.
    pub(super) gridded: Vec<bool>,
    pub(super) limits: Limits,
    pub(super) seconds: f64,
}

impl Work {
    /// Also gives the scheme whose columns are reported.
    fn new(setting: &mut Setting) -> Result<(Scheme, Self)> {
        let (job, method) = (setting.job, setting.job.chosen_method().unwrap_or(Method::Bootstrap));
        match job.task {
            Task::Likelihood => Likelihood::new(setting, method).map(|(scheme, own)| (scheme, Self::Likelihood(own))),
            Task::Fit => Fit::new(setting, method).map(|(scheme, own)| (scheme, Self::Fit(Box::new(own)))),
            Task::Smooth => Smooth::new(setting, method).map(|(scheme, own)| (scheme, Self::Smooth(own))),
            Task::Forecast => {
                Forecast::new(setting, method).map(|(scheme, own)| (scheme, Self::Forecast(Box::new(own))))
            }
            Task::Filter => {
                let (design, vectors) = (setting.design(method)?, setting.draws()?);
                let particles = setting.choose_predictive_particles(&design, vectors.len())?;
                let precision =
                    setting.precision(&design, require_all(&vectors), particles as f64 * vectors.len() as f64)?;
                Ok((setting.scheme(design, precision, vectors.len())?, Self::Filter { particles, vectors }))
            }
            Task::Simulate => {
                let (paths, design) = (count("paths", job.paths, 1, 1..=MAX_PARTICLES)?, setting.design(method)?);
                let vectors = thinned(&setting.draws()?, paths);
                let precision =
                    setting.precision(&design, require_all(&vectors), paths.next_multiple_of(vectors.len()) as f64)?;
                Ok((setting.scheme(design, precision, vectors.len())?, Self::Simulate { paths, vectors }))
            }
        }
    }

    /// The filters that are open at one time, the particles of each, and about how many filters run in all.
    pub fn size(&self) -> (usize, usize, f64) {
        match self {
            Self::Filter { particles, vectors } => (vectors.len(), *particles, vectors.len() as f64),
            Self::Likelihood(likelihood) => (1, likelihood.particles, likelihood.filters() as f64),
            Self::Simulate { paths, vectors } => (1, paths.div_ceil(vectors.len()), vectors.len() as f64),
            Self::Smooth(smooth) => (1, smooth.particles, 4.0 * smooth.vectors.len() as f64),
            Self::Forecast(forecast) => (2 * forecast.vectors.len(), forecast.particles, forecast.vectors.len() as f64),
            Self::Fit(fit) => fit.size(),
        }
    }

    /// How many filters' worth of memory it holds, with their history.
    fn filters_held(&self, staged: &Staged) -> usize {
        match self {
            Self::Smooth(smooth) => smooth.filters_held(staged),
            Self::Fit(fit) => fit.filters_held(staged.rows()),
            _ => self.size().0,
        }
    }

    fn result_values(&self, rows: usize, report: &Report) -> f64 {
        let each_row = |paths: usize| (report.columns.len() * (3 + report.levels.len() + paths)) as f64;
        match self {
            Self::Filter { .. } => rows as f64 * each_row(0),
            Self::Likelihood(_) => self.size().2,
            Self::Simulate { paths, .. } => rows as f64 * *paths as f64 * report.columns.len().max(1) as f64,
            Self::Smooth(smooth) => rows as f64 * each_row(smooth.drawn()),
            Self::Forecast(forecast) => (rows - forecast.observed) as f64 * each_row(forecast.paths.unwrap_or(0)),
            Self::Fit(fit) => rows as f64 * each_row(0) + fit.drawn_values(),
        }
    }
}

/// Whether `keep` lets a name through.
pub(super) fn is_kept(job: &Job, name: &str) -> bool {
    job.keep.as_ref().is_none_or(|keep| keep.iter().any(|kept| is_named(name, kept)))
}

fn is_named(element: &str, name: &str) -> bool {
    element.strip_prefix(&name.replace(' ', "")).is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
}

fn report(job: &Job, model: &Model, program: &Program) -> Result<Report> {
    let mut levels = job.quantiles.clone().unwrap_or(vec![0.05, 0.5, 0.95]);
    if let Some(level) = levels.iter().find(|level| !(0.0..=1.0).contains(*level)) {
        return Err(Error::job(format!("`quantiles` must lie between 0 and 1, but one is {level}")));
    }
    levels.sort_by(f64::total_cmp);
    levels.dedup();
    if levels.len() > MAX_LEVELS {
        return Err(Error::limit(format!("`quantiles` has {} levels, and the limit is {MAX_LEVELS}", levels.len())));
    }
    let parameters =
        Model::elements(&model.parameters).map(|(name, _)| name).chain(model.output_names().map(str::to_owned));
    let parameters = parameters.filter(|_| job.task == Task::Fit);
    let names: Vec<String> = program
        .columns
        .iter()
        .map(|column| column.name.clone())
        .filter(|name| !name.is_empty())
        .chain(parameters)
        .collect();
    if let Some(unknown) = job.keep.iter().flatten().find(|kept| !names.iter().any(|name| is_named(name, kept))) {
        let help = suggestion(unknown, names.iter().map(String::as_str));
        return Err(Error::job(format!("`keep` has `{unknown:.60}`, which this job does not report; {help}")));
    }
    let is_reported = |&index: &usize| {
        let column = &program.columns[index];
        let is_with_parameters = job.task == Task::Fit
            && column.role == Role::Output
            && program.graph[column.value].varies <= Varies::Parameters;
        !column.name.is_empty() && !is_with_parameters && is_kept(job, &column.name)
    };
    Ok(Report { levels, columns: (0..program.columns.len()).filter(is_reported).collect() })
}

fn purpose(job: &Job) -> Purpose {
    match job.task {
        Task::Filter if job.predicted == Some(true) => Purpose::Predict,
        Task::Fit if matches!(job.chosen_method(), Some(Method::Smc2 | Method::LiuWest | Method::Conjugate)) => {
            Purpose::Filter
        }
        Task::Filter | Task::Smooth | Task::Forecast => Purpose::Filter,
        Task::Likelihood | Task::Fit => Purpose::Likelihood,
        Task::Simulate => Purpose::Simulate,
    }
}

impl Prepared {
    /// `resumed` is the checkpoint that the job's `resume` names.
    pub fn new(mut job: Job, mut resumed: Option<Checkpoint>, limits: &Limits) -> Result<Self> {
        let start = Instant::now();
        job.validate()?;
        match &resumed {
            Some(checkpoint) => checkpoint.complete(&mut job)?,
            None if job.resume.is_some() => {
                return Err(Error::job("`resume` names a job of the server; here, use the flag `--resume FILE`"));
            }
            None => {}
        }
        let Count(seed) = *job.seed.get_or_insert_with(|| Count(rand::random::<u64>() >> 11));
        let model = Model::new(&job.model, job.constants.as_ref().unwrap_or(&Default::default()))?;
        let (tables, earlier) = (Tables::read(&job, &model)?, resumed.as_ref().map(|checkpoint| &checkpoint.rows));
        let is_gridded = |input: &crate::compile::Variable| match earlier {
            Some(earlier) => matches!(earlier.timeline.inputs.get(input.first), Some(Input::OnGrid { .. })),
            None => tables.is_gridded(input),
        };
        let gridded: Vec<bool> = model.inputs.iter().map(is_gridded).collect();
        let mut compiled = model.compile(purpose(&job), &gridded)?;
        resumed.iter().try_for_each(|checkpoint| checkpoint.check_columns(&model))?;
        let mut rows = Rows::new(&job, &model, &compiled, &tables, earlier, seed)?;
        if let Some(earlier) = earlier.filter(|_| job.task == Task::Fit) {
            rows.prepend(&earlier.timeline);
        }
        let mut warnings = std::mem::take(&mut compiled.warnings);
        warnings.extend(tables.unused_dates().filter(|_| compiled.is_timed));
        let fixed = parameters::fixed(&model, job.params.as_ref(), "params")?;
        let mut setting = Setting {
            job: &job,
            model: &model,
            gridded: &gridded,
            timeline: &rows.timeline,
            program: &compiled.program,
            fixed,
            warnings,
            resumed: resumed.as_ref(),
            state_bounds: &RefCell::default(),
        };
        let (scheme, mut work) = Work::new(&mut setting)?;
        let (staged, warnings) = (scheme.staged.clone(), setting.warnings);
        if let Some(checkpoint) = &mut resumed {
            checkpoint.adapt_filters(&model, &staged)?;
        }
        let report = report(&job, &model, &staged.program)?;
        limits.check(&scheme, &work, &report)?;
        if let Work::Fit(fit) = &mut work {
            fit.hold_particles_to(limits.memory_bytes / staged.plan.particle_bytes() / fit.size().0);
        }
        let seconds = start.elapsed().as_secs_f64();
        Ok(Self {
            job,
            model,
            staged,
            warnings,
            scheme,
            rows,
            work,
            report,
            resumed,
            gridded,
            limits: *limits,
            seconds,
        })
    }

    pub(super) fn resample_threshold(&self) -> f64 {
        self.job.resample_threshold.unwrap_or(DEFAULT_RESAMPLE_THRESHOLD)
    }

    /// The particles that run side by side, and the work (see `Staged::row_cost`) of the whole job.
    pub fn size(&self) -> (f64, f64) {
        let (_, particles, filters) = self.work.size();
        let side_by_side = if let Work::Fit(fit) = &self.work { fit.side_by_side() as f64 } else { filters };
        (side_by_side * particles as f64, filters * particles as f64 * self.scheme.cost())
    }
}

impl Limits {
    fn check(&self, scheme: &Scheme, work: &Work, report: &Report) -> Result<()> {
        let (values, most) = (work.result_values(scheme.staged.rows(), report), self.result_values);
        if values > most as f64 {
            return Err(Error::limit(format!("the result would have {values} numbers, and the limit is {most}")));
        }
        let bytes = work.filters_held(&scheme.staged) as f64 * scheme.filter_bytes(work.size().1);
        if bytes > self.memory_bytes as f64 {
            let (needed, most) = ((bytes / 1048576.0).ceil(), self.memory_bytes >> 20);
            return Err(Error::limit(format!(
                "the particles would take {needed} MiB of memory, and the limit is {most} MiB"
            )));
        }
        Ok(())
    }
}
