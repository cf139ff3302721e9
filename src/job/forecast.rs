//! The task `forecast`: a filter as far as the last observation, and from there the model with no weights.

use super::outcome::{Each, Logarithm};
use super::scheme::{Design, Scheme};
use super::setting::{Setting, require_all, thinned};
use super::spec::{Method, count};
use super::tasks::{Ended, Running, members};
use crate::bank::{Snapshot, Tally};
use crate::compile::{Model, Purpose};
use crate::error::Result;
use crate::inference::filter::{self, Start};
use crate::inference::{Engine, likelihood, simulate};
use crate::ir::Staged;
use crate::ir::plan::words;
use crate::math::Precision;
use crate::math::dice::Dice;

pub(super) struct Forecast {
    /// Of each filter in the future, and in the past. Without process noise, one particle holds the whole past.
    pub particles: usize,
    past_particles: usize,
    pub vectors: Vec<Vec<f64>>,
    pub past: Scheme,
    /// The rows up to the last with an observation.
    pub observed: usize,
    pub paths: Option<usize>,
    /// The model itself, to draw paths from a Gaussian filter's states.
    plain: Option<Scheme>,
}

impl Forecast {
    pub fn new(setting: &mut Setting, method: Method) -> Result<(Scheme, Self)> {
        let (job, design, vectors) = (setting.job, setting.design(method)?, setting.draws()?);
        let paths = job.paths.map(|_| count("paths", job.paths, 0, 1..=1 << 24)).transpose()?;
        let particles = setting.choose_predictive_particles(&design, vectors.len())?;
        let past_particles = setting.particles(&design, particles, setting.program.is_noise_free())?;
        let future = setting.model.compile(Purpose::Forecast, setting.gridded)?;
        setting.warnings.extend(future.warnings);

        let observed = setting.timeline.observed_rows();
        let timeline = setting.timeline.head(observed.max(1));
        let before = Setting { timeline: &timeline, fixed: setting.fixed.clone(), warnings: Vec::new(), ..*setting };
        let particle_count = (particles * vectors.len()) as f64;
        let mut precision = before.precision(&design, require_all(&vectors), particle_count)?;
        if precision == Precision::F32 {
            let unweighted = Design::Particles { program: future.program.clone(), is_halved: false };
            precision = setting.precision(&unweighted, require_all(&vectors), particle_count)?;
        }
        let past = before.scheme(design, precision, vectors.len())?;
        let scheme = |method| {
            setting.scheme(Design::new(method, setting.model, &future.program, &mut Vec::new())?, precision, 1)
        };
        let is_gaussian = past.gaussian().is_some();
        let plain = (is_gaussian && paths.is_some()).then(|| scheme(Method::Bootstrap)).transpose()?;
        Ok((
            scheme(if is_gaussian { method } else { Method::Bootstrap })?,
            Self { particles, past_particles, vectors, past, observed, paths, plain },
        ))
    }

    /// A filter of the past as one of `future`.
    fn carried_over(&self, model: &Model, future: &Staged, end: &Snapshot) -> Snapshot {
        let (past, mut planes) = (&self.past.staged, Vec::new());
        if self.past.gaussian().is_some() {
            planes.extend_from_slice(&end.planes[..past.program.state_planes(past.plan.precision)]);
        } else {
            for (name, _) in Model::elements(&model.states) {
                let column = past.program.columns.iter().position(|column| column.name == name);
                let slot = past.plan.slots[column.expect("a filter reports every state")];
                planes.extend_from_slice(&end.planes[slot.plane..][..words(slot.ty, past.plan.precision)]);
            }
        }
        planes.resize(future.plan.planes, vec![0; self.past_particles]);
        let start =
            Snapshot { member: end.member.clone(), tally: end.tally, planes, log_weights: end.log_weights.clone() };
        if self.past_particles < self.particles { start.resampled(future, &vec![0; self.particles]) } else { start }
    }
}

impl Running<'_> {
    pub(super) fn forecast(&mut self, forecast: &Forecast) -> Result<()> {
        let (prepared, members, particles) = (self.prepared, members(&forecast.vectors), forecast.particles);
        let (ends, tallies) = self.using(&forecast.past, |past| {
            let ends = likelihood::ends(past.engine, forecast.past_particles, forecast.observed, &members)?;
            let tallies: Vec<Tally> = ends.iter().map(|end| end.tally).collect();
            past.need_survivors(forecast.past_particles, &members, &tallies, "forecast from").map(|()| (ends, tallies))
        })?;
        let living = ends.into_iter().filter(|end| end.tally.is_running());
        let starts: Vec<Snapshot> =
            living.map(|end| forecast.carried_over(&prepared.model, &prepared.staged, &end)).collect();

        let (engine, rows) =
            (Engine { threshold: 0.0, ..self.engine.quiet() }, forecast.observed..prepared.staged.rows());
        let found = filter::run(&engine, particles, Start::Resumed(&starts), rows.clone(), &prepared.report, false)?;
        self.fail_in_the_future(particles, &starts, &found.tallies, rows.start)?;
        self.set_times(rows.clone());
        let outcome = &mut self.finished.outcome;
        (outcome.log_likelihood, outcome.forecast) =
            (Some(Each::One(Logarithm(likelihood::pool(&tallies).0))), Some(found.filtered));

        let Some(paths) = forecast.paths else { return Ok(()) };
        let (starts, scheme) =
            (thinned(&starts.iter().collect::<Vec<_>>(), paths), forecast.plain.as_ref().unwrap_or(self.scheme));
        let each = paths.div_ceil(starts.len());
        let chosen = |start: &&Snapshot| {
            let mut dice = Dice::apart(prepared.staged.timeline.seed, start.member.stream | 1 << 31, 0);
            let Some(gaussian) = self.scheme.gaussian() else {
                return start.resampled(&scheme.staged, &dice.choose(&start.weights(), each));
            };
            let (values, mut drawn) =
                (start.values(&prepared.staged, 0), Snapshot::blank(&scheme.staged, start.member.clone(), each));
            for particle in 0..each {
                let states = gaussian.draw(&values, || dice.normal()).into_iter().enumerate();
                states.for_each(|(column, value)| drawn.set(&scheme.staged, column, particle, value));
            }
            drawn
        };
        let starts: Vec<Snapshot> = starts.iter().map(chosen).collect();
        let place = |&column: &usize| {
            scheme
                .staged
                .program
                .columns
                .iter()
                .position(|each| each.name == prepared.staged.program.columns[column].name)
        };
        let columns: Vec<usize> = prepared.report.columns.iter().filter_map(place).collect();
        let values = self.using(scheme, |future| {
            let simulated =
                simulate::run(&future.engine.quiet(), Start::Resumed(&starts), rows.clone(), paths, &columns)?;
            future.fail_in_the_future(each, &starts, &simulated.tallies, rows.start).map(|()| simulated.values)
        })?;
        self.set_paths(values);
        Ok(())
    }

    /// A forecast that leaves out the futures in which the model breaks would be wrong, so any of those is an error.
    fn fail_in_the_future(
        &mut self,
        particles: usize,
        starts: &[Snapshot],
        tallies: &[Tally],
        first: usize,
    ) -> Result<()> {
        let Some((start, &tally)) = starts.iter().zip(tallies).find(|(_, tally)| !tally.is_running()) else {
            return Ok(());
        };
        let ended = Ended { index: 0, tally, member: start.member.clone(), snapshot: Some((start, first)) };
        self.note_failures(particles, std::iter::once(ended), None)
    }
}
