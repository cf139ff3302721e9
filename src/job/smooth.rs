//! The task `smooth`.

use super::outcome::{Each, Logarithm};
use super::scheme::Scheme;
use super::setting::{Setting, require_all, thinned};
use super::spec::{Method, count};
use super::tasks::{Running, members};
use crate::bank::{Member, Tally};
use crate::error::Result;
use crate::inference::filter::{self, Start};
use crate::inference::path::{Refusal, TransitionDensity};
use crate::inference::{likelihood, smooth};
use crate::ir::evaluate::Drawer;
use crate::ir::{Staged, Stepper};
use crate::math::dice::Dice;
use crate::math::elementary::wrap_angle;
use crate::math::{Precision, Scalar};
use crate::rewrite;

/// The paths that the summaries come from, unless more are asked for.
const LEAST_PATHS: usize = 1000;
/// With fewer different particles than this in a row, its summaries cannot be trusted.
const FEW: usize = 10;

pub(super) struct Smooth {
    pub particles: usize,
    pub vectors: Vec<Vec<f64>>,
    /// Those to return.
    paths: Option<usize>,
    way: Way,
}

enum Way {
    /// With the program that gives a path's outputs.
    Exact(Box<Staged>),
    Backward(Box<Result<TransitionDensity, Refusal>>),
}

impl Smooth {
    pub fn new(setting: &mut Setting, method: Method) -> Result<(Scheme, Self)> {
        let (job, design, draws) = (setting.job, setting.design(method)?, setting.draws()?);
        let paths = job.paths.map(|_| count("paths", job.paths, 0, 1..=1 << 24)).transpose()?;
        let Some(traced) = design.wrapped(rewrite::traced)? else {
            let reporting =
                Staged::new(rewrite::reporting(setting.program)?, setting.timeline.clone(), Precision::F64)?;
            let scheme = setting.scheme(design, Precision::F64, draws.len())?;
            return Ok((scheme, Self { particles: 1, vectors: draws, paths, way: Way::Exact(Box::new(reporting)) }));
        };
        let vectors = thinned(&draws, paths.unwrap_or(0).max(LEAST_PATHS));
        let particles = setting.particles(&design, Setting::shared_particles(vectors.len()), true)?;
        let precision = setting.precision(&design, require_all(&vectors), (particles * vectors.len()) as f64)?;
        let density = TransitionDensity::new(setting.model, setting.gridded, setting.timeline)?;
        let scheme = setting.scheme(traced, precision, 1)?;
        Ok((scheme, Self { particles, vectors, paths, way: Way::Backward(Box::new(density)) }))
    }

    /// How many paths it draws.
    pub fn drawn(&self) -> usize {
        self.paths.unwrap_or(0).max(if matches!(self.way, Way::Exact(_)) { 0 } else { LEAST_PATHS })
    }

    /// How many filters' worth of memory it holds.
    pub fn filters_held(&self, staged: &Staged) -> usize {
        match &self.way {
            Way::Exact(_) => self.vectors.len(),
            Way::Backward(density) if density.is_ok() => smooth::stretch(staged, self.particles).1.div_ceil(2),
            Way::Backward(_) => staged.rows().min(32),
        }
    }
}

impl Running<'_> {
    pub(super) fn smooth(&mut self, smooth: &Smooth) -> Result<()> {
        let members = members(&smooth.vectors);
        let tallies = match &smooth.way {
            Way::Exact(reporting) => self.smooth_exactly(smooth, &members, reporting)?,
            Way::Backward(density) => self.smooth_backwards(smooth, &members, density)?,
        };
        self.set_times(0..self.engine.staged.rows());
        self.finished.outcome.log_likelihood = Some(Each::One(Logarithm(likelihood::pool(&tallies).0)));
        Ok(())
    }

    fn smooth_exactly(&mut self, smooth: &Smooth, members: &[Member], reporting: &Staged) -> Result<Vec<Tally>> {
        let (report, staged) = (&self.prepared.report, &self.engine.staged);
        let smoothed = filter::run(self.engine, 1, Start::New(members), 0..staged.rows(), report, false)?;
        self.need_survivors(1, members, &smoothed.tallies, "smooth")?;
        self.finished.outcome.smoothed = Some(smoothed.filtered);
        let (Some(paths), Some(gaussian)) = (smooth.paths, self.scheme.gaussian()) else { return Ok(smoothed.tallies) };

        let living =
            members.iter().zip(&smoothed.tallies).filter(|(_, tally)| tally.is_running()).map(|(member, _)| member);
        let (living, mut stepper) = (thinned(&living.collect::<Vec<_>>(), paths), Stepper::new(reporting));
        let mut values = vec![vec![vec![0.0; staged.rows()]; paths]; report.columns.len()];
        let hidden = gaussian.values() - reporting.program.states();
        for (turn, member) in living.iter().enumerate() {
            stepper.set_parameters(&member.parameters);
            let mut dice = Dice::apart(staged.timeline.seed, member.stream, 0);
            let own = (paths - turn).div_ceil(living.len());
            gaussian.draw_paths(&member.parameters, own, &mut dice, &self.engine.cancel, |row, states| {
                for (states, path) in states.iter().zip((turn..).step_by(living.len())) {
                    stepper.set(0, states);
                    stepper.run(row, Drawer::default());
                    for (&column, values) in report.columns.iter().zip(&mut values) {
                        values[path][row] = stepper.get(if column < states.len() { column } else { column - hidden });
                    }
                }
            })?;
        }
        self.set_paths(values);
        Ok(smoothed.tallies)
    }

    fn smooth_backwards(
        &mut self,
        smooth: &Smooth,
        members: &[Member],
        density: &Result<TransitionDensity, Refusal>,
    ) -> Result<Vec<Tally>> {
        let (report, staged, each) =
            (&self.prepared.report, &self.engine.staged, smooth.drawn().div_ceil(members.len()));
        let found = smooth::run(self.engine, members, smooth.particles, each, density.as_ref().ok(), &report.columns)?;
        self.need_survivors(smooth.particles, members, &found.tallies, "smooth")?;
        let series = report.columns.iter().map(|&column| &staged.program.columns[column]).zip(&found.values);
        let series =
            series.map(|(column, rows)| (column.name.clone(), smooth::series(rows, column.is_angle, &report.levels)));
        self.finished.outcome.smoothed = Some(series.collect());
        if let Some(paths) = smooth.paths {
            let by_path = |rows: &Vec<Vec<f64>>| {
                let path = |path: usize| rows.iter().map(|row| row[path * row.len() / paths]).collect();
                (0..paths).map(path).collect()
            };
            self.set_paths(found.values.iter().map(by_path).collect());
        }
        let few = found.distinct.iter().rposition(|&distinct| distinct < FEW.min(smooth.particles / 4));
        self.finished.outcome.warnings.extend(few.map(|row| {
            let cause = density
                .as_ref()
                .err()
                .map_or(String::new(), |cause| format!(". They can only trace their ancestors: {cause}"));
            let (place, distinct) = (staged.timeline.place(row), found.distinct[row]);
            format!(
                "the paths go through only {distinct} different particles at {place}, so use more `particles`{cause}"
            )
        }));
        self.finished.outcome.distinct_ancestors = Some(found.distinct);
        Ok(found.tallies)
    }

    /// `values` are by reported column, path and row.
    pub(super) fn set_paths(&mut self, values: Vec<Vec<Vec<f64>>>) {
        let columns = self.prepared.report.columns.iter().map(|&column| &self.prepared.staged.program.columns[column]);
        let named = columns.zip(values).map(|(column, mut paths)| {
            paths
                .iter_mut()
                .flatten()
                .filter(|_| column.is_angle)
                .for_each(|angle| *angle = wrap_angle(Scalar(*angle)).0);
            (column.name.clone(), paths)
        });
        self.finished.outcome.paths = Some(named.collect());
    }
}
