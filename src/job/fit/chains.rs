//! The results of the methods with Markov chains: `pmmh`, `mh` and `pgibbs`.

use super::Fit;
use crate::bank::Member;
use crate::compile::Model;
use crate::error::Result;
use crate::inference::fit::Point;
use crate::inference::fit::diagnostics::Diagnostics;
use crate::inference::fit::pmmh::{Sampled, Settings};
use crate::inference::likelihood;
use crate::job::outcome::Posterior;
use crate::job::prepare::is_kept;
use crate::job::spec::Method;
use crate::job::tasks::Running;
use indexmap::IndexMap;

/// What chains must reach to have converged (Vehtari and others 2021).
const MAX_R_HAT: f64 = 1.01;
const MIN_ESS: f64 = 400.0;

impl Running<'_> {
    pub(super) fn chains(&mut self, fit: &Fit, settings: &Settings, sampled: Sampled) -> Result<Vec<String>> {
        if let Some(wreck) = sampled.wreck {
            let what = "a chain found no parameters with a likelihood above zero; give a `start`";
            return Err(self.wreck(sampled.particles, wreck, what)?);
        }
        let points: Vec<&Point> = sampled.points.iter().flatten().collect();
        self.note_draws(fit, &points[..fit.draws]);
        match self.prepared.job.method {
            Some(Method::Pgibbs) => self.finished.outcome.particles = Some(sampled.particles),
            _ => self.note_filters(sampled.particles, sampled.variance, &sampled.rejections)?,
        }
        if settings.is_staged {
            self.note_final_states(&points[..fit.draws])?;
        }
        let weights = vec![1.0; points.len()];
        let mut posterior = IndexMap::new();
        for quantity in self.quantities(&fit.prior, &points) {
            let mut chains = None;
            let summary = quantity.summarise(&weights, &self.prepared.report.levels, |values, summary| {
                let by_chain: Vec<Vec<f64>> = values.chunks(settings.kept).map(<[f64]>::to_vec).collect();
                let Some((diagnostics, error)) = Diagnostics::new(&by_chain) else { return summary.sd };
                chains = Some(diagnostics);
                error
            });
            posterior.insert(quantity.name, Posterior { chains, ..summary });
        }

        let shortfall = |(name, posterior): (&String, &Posterior)| match &posterior.chains {
            Some(chains) if chains.r_hat > MAX_R_HAT => {
                Some(format!("`{name}` has an R-hat of {:.3}, over {MAX_R_HAT}", chains.r_hat))
            }
            Some(chains) => Some(chains.ess_bulk.min(chains.ess_tail))
                .filter(|&ess| ess < MIN_ESS)
                .map(|ess| format!("`{name}` has an ESS of {ess:.0}, under {MIN_ESS}")),
            None => (settings.kept < 4 || sampled.acceptance == 0.0)
                .then(|| format!("`{name}` has too few distinct draws to tell")),
        };
        let advice = self.advice(sampled.particles, sampled.variance, "raise `draws` and `burn_in`, or use `smc2`");
        let problem = posterior
            .iter()
            .take(fit.prior.free.len())
            .find_map(shortfall)
            .map(|problem| format!("{problem}; {advice}"));
        let outcome = &mut self.finished.outcome;
        (outcome.posterior, outcome.acceptance, outcome.chains) =
            (Some(posterior), Some(sampled.acceptance), Some(settings.chains));
        Ok(problem.into_iter().collect())
    }

    /// The states at the last row, which the parameters fix, for each draw.
    fn note_final_states(&mut self, draws: &[&Point]) -> Result<()> {
        // A chain repeats a draw until it moves.
        let runs: Vec<&[&Point]> = draws.chunk_by(|a, b| a.parameters == b.parameters).collect();
        let members: Vec<Member> =
            runs.iter().map(|run| Member { parameters: run[0].parameters.clone(), stream: 0 }).collect();
        let staged = &self.engine.staged;
        let ends = likelihood::ends(&self.engine.quiet(), 1, staged.rows(), &members)?;
        let states = Model::elements(&self.prepared.model.states)
            .enumerate()
            .filter(|(_, (name, _))| is_kept(&self.prepared.job, name));
        let values = |column: usize| {
            ends.iter()
                .zip(&runs)
                .flat_map(|(end, run)| std::iter::repeat_n(end.value(staged, column, 0), run.len()))
                .collect()
        };
        self.finished.outcome.final_state = Some(states.map(|(column, (name, _))| (name, values(column))).collect());
        Ok(())
    }
}
