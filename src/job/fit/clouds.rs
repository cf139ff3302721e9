//! The results of the methods with a cloud of parameter particles: `smc2`, `temper` and `liu_west`.

use super::Fit;
use crate::error::{Code, Error, Result};
use crate::inference::fit::population::{Settings, State};
use crate::inference::fit::{Point, liu_west, smc2, temper};
use crate::inference::{likelihood, mean_and_variance};
use crate::job::outcome::Logarithm;
use crate::job::tasks::Running;
use crate::math::dice::Dice;
use indexmap::IndexMap;

/// A cloud has collapsed if fewer particles than this count.
const FEW: f64 = 50.0;
const WRECKED: &str = "every parameter particle has a likelihood of zero";

/// The error of the mean of `values`, which has an entry for each point of each island. None for one island.
fn estimate_island_error(islands: &[Vec<Point>], mut values: &[f64]) -> Option<f64> {
    let island_values = islands.iter().filter_map(|points| values.split_off(..points.len()));
    let means: Vec<f64> = island_values.map(|values| mean_and_variance(values).0).collect();
    (means.len() > 1).then(|| (mean_and_variance(&means).1 / means.len() as f64).sqrt())
}

impl Running<'_> {
    /// Gives what to change, if the cloud has not mixed.
    fn note_cloud(&mut self, fit: &Fit, settings: Settings, mut state: State) -> Result<Vec<String>> {
        let (weights, points) =
            (state.cloud.weights(), state.cloud.particles.iter().map(|particle| &particle.point).collect::<Vec<_>>());
        let mut chosen: Vec<&Point> =
            state.dice.choose(&weights, fit.draws).into_iter().map(|index| points[index]).collect();
        state.dice.shuffle(&mut chosen);
        self.note_draws(fit, &chosen);
        self.note_filters(state.particles, state.variance, &state.rejections)?;
        let mut posterior = IndexMap::new();
        for quantity in self.quantities(&fit.prior, &points) {
            let summary = quantity.summarise(&weights, &self.prepared.report.levels, |values, summary| {
                state.cloud.mean_error(values, summary.mean)
            });
            posterior.insert(quantity.name, summary);
        }
        let outcome = &mut self.finished.outcome;
        (outcome.log_evidence, outcome.log_evidence_se, outcome.posterior) =
            (Some(Logarithm(state.log_evidence)), Some(state.cloud.evidence_error()), Some(posterior));

        let remedy = match settings.moves {
            Some(_) => "leave `moves` out, or raise it",
            None => "rescale or fix parameters that the data cannot tell apart",
        };
        let advice = self.advice(state.particles, state.variance, remedy);
        let problem =
            format!("the last moves left a correlation of {:.2} with where they began; {advice}", state.unmixed);
        Ok(if state.unmixed > 0.8 { vec![problem] } else { Vec::new() })
    }

    pub(super) fn smc2(&mut self, fit: &Fit, settings: Settings) -> Result<Vec<String>> {
        let (prepared, snapshots) = (self.prepared, self.resumed_snapshots());
        let resumed = prepared.resumed.as_ref().and_then(|checkpoint| checkpoint.fit.clone());
        let first_row = resumed.as_ref().map_or(0, |state| state.rows);
        let resumed = resumed.map(|state| (state, snapshots));
        let fitted = smc2::run(self.engine, &fit.prior, settings, resumed, &prepared.report, self.wants_checkpoint())?;
        if let Some(wreck) = fitted.wreck {
            return Err(self.wreck(fitted.state.particles, wreck, WRECKED)?);
        }
        if self.wants_checkpoint() {
            self.keep_checkpoint(fitted.snapshots, Some(fitted.state.clone()));
        }
        self.set_times(first_row..fitted.state.rows);
        let mut problems = self.note_cloud(fit, settings, fitted.state)?;
        let least = fitted.history.ess.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1));
        problems.extend(least.filter(|&(_, &least)| least < FEW).map(|(row, least)| {
            let place = prepared.staged.timeline.place(first_row + row);
            format!("only about {least:.0} parameter particles counted at {place}; raise `parameter_particles`, or narrow the priors")
        }));
        (self.finished.outcome.history, self.finished.outcome.filtered) = (Some(fitted.history), Some(fitted.filtered));
        Ok(problems)
    }

    pub(super) fn temper(&mut self, fit: &Fit, settings: Settings) -> Result<Vec<String>> {
        let tempered = temper::run(self.engine, &fit.prior, settings)?;
        if let Some(wreck) = tempered.wreck {
            return Err(self.wreck(tempered.state.particles, wreck, WRECKED)?);
        }
        let (mut problems, least) = (self.note_cloud(fit, settings, tempered.state)?, tempered.least_ess);
        problems.extend((least < FEW).then(|| {
            format!("only about {least:.0} parameter particles counted in one step; raise `parameter_particles`, or narrow the priors")
        }));
        self.finished.outcome.temperatures = Some(tempered.temperatures);
        Ok(problems)
    }

    pub(super) fn liu_west(&mut self, fit: &Fit, particles: usize) -> Result<Vec<String>> {
        let (report, timeline) = (&self.prepared.report, &self.prepared.staged.timeline);
        let learned = liu_west::run(self.engine, &fit.prior, particles, fit.draws.max(particles.min(4000)), report)?;
        if learned.points.is_empty() {
            let place = timeline.place(self.explain(particles, learned.tallies[0].fate, None)?.0);
            return Err(Error::new(
                Code::InvalidOperation,
                format!("no particle could explain {place}; use more `particles`"),
            ));
        }
        let mut points: Vec<&Point> = learned.points.iter().flatten().collect();
        let weights = vec![1.0; points.len()];
        let mut posterior = IndexMap::new();
        for quantity in self.quantities(&fit.prior, &points) {
            let summary = quantity.summarise(&weights, &report.levels, |values, summary| {
                estimate_island_error(&learned.points, values).unwrap_or(summary.sd)
            });
            posterior.insert(quantity.name, summary);
        }
        let unsettled = posterior.iter().take(fit.prior.free.len()).find(|(_, each)| each.mcse > 0.2 * each.sd);
        let problem =
            unsettled.map(|(name, _)| format!("its filters disagree about `{name}`; use more `particles`, or `smc2`"));
        Dice::new(timeline.seed).shuffle(&mut points);
        self.note_draws(fit, &points[..fit.draws.min(points.len())]);
        self.note_collapses(particles, &learned.tallies);
        self.set_times(0..timeline.rows());
        let (outcome, (log_evidence, error)) = (&mut self.finished.outcome, likelihood::pool(&learned.tallies));
        (outcome.log_evidence, outcome.log_evidence_se) = (Some(Logarithm(log_evidence)), error);
        (outcome.posterior, outcome.filtered) = (Some(posterior), Some(learned.filtered));
        Ok(problem.into_iter().collect())
    }
}
