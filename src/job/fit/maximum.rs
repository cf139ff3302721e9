//! `if2`: its settings, and its result. With a `batch` of fixed values it maximises over the rest for each.

use super::{checked_prior, start_points, typical_vectors, wandering};
use crate::compile::{CoordinateKind, Model, Prior};
use crate::error::{Code, Error, Result};
use crate::inference::fit::maximisation::{
    self, Chain, MAX_LOGARITHMIC_SPREAD, MIN_TESTED_ITERATIONS, Maximised, REPLICATE_COUNT, RandomWalk, Search, Status,
    evaluate_points, find_best_chain,
};
use crate::inference::fit::starts::{choose_starts, estimate_prior_spreads};
use crate::inference::fit::{Point, if2};
use crate::job::outcome::{Each, Logarithm};
use crate::job::parameters;
use crate::job::scheme::{Design, Scheme};
use crate::job::setting::Setting;
use crate::job::spec::count;
use crate::job::tasks::Running;
use crate::math::dice::Dice;
use crate::rewrite::structure::sets_only_the_start;
use indexmap::IndexMap;

/// By default, the walk of the first pass over the data spreads by this share of the prior's spread.
const REACH: f64 = 0.25;
const MAX_BATCH: usize = 10_000;
/// The most particles of the filters that rank the draws from the prior.
const MAX_RANKING_PARTICLES: usize = 256;

pub struct Maximum {
    /// One for each member of the batch, with the starts that the job gives it.
    pub priors: Vec<Prior>,
    starts: Vec<Vec<Point>>,
    search: maximisation::Settings,
    settings: if2::Settings,
    wandering: Scheme,
}

/// How far each coordinate spreads in the first pass: by the prior, but no more than its scale or `start` warrants.
fn choose_pass_spreads(prior: &Prior, start: Option<&Point>) -> Result<Vec<f64>> {
    let mut spreads = estimate_prior_spreads(prior)?;
    for (index, spread) in spreads.iter_mut().enumerate() {
        *spread = REACH * spread.min(start.map_or(f64::MAX, |start| start.coordinates[index].abs().max(2.0)));
        if prior.coordinate_kinds[index] != CoordinateKind::Linear {
            *spread = spread.min(MAX_LOGARITHMIC_SPREAD);
        }
    }
    Ok(spreads)
}

impl Maximum {
    pub(super) fn new(setting: &Setting, design: Design) -> Result<(Scheme, Self)> {
        let (job, model) = (setting.job, setting.model);
        let all = parameters::partial_vectors(model, &setting.fixed, job.batch.as_ref(), "batch")?;
        if all.len() > MAX_BATCH {
            return Err(Error::limit(format!(
                "`batch` has {} vectors, and the limit for `if2` is {MAX_BATCH}",
                all.len()
            )));
        }
        let (chains, mut priors, mut starts) = (count("chains", job.chains, 8, 1..=1 << 16)?, Vec::new(), Vec::new());
        for fixed in &all {
            let prior = checked_prior(model, fixed, setting.timeline.seed)?;
            starts.push(
                job.start.as_ref().map_or(Ok(Vec::new()), |given| start_points(given, model, &prior, fixed, chains))?,
            );
            priors.push(prior);
        }
        let (prior, given) = (&priors[0], parameters::fixed(model, job.random_walk.as_ref(), "random_walk")?);
        for ((name, _), (sd, fixed)) in Model::elements(&model.parameters).zip(given.iter().zip(&all[0])) {
            match (sd, fixed) {
                (Some(_), Some(_)) => {
                    return Err(Error::job(format!("`random_walk` has `{name}`, which is not inferred")));
                }
                (Some(sd), _) if *sd < 0.0 => {
                    return Err(Error::job(format!("`{name}` in `random_walk` must not be negative")));
                }
                _ => {}
            }
        }
        let only = sets_only_the_start(setting.program, given.len());
        let only: Vec<bool> = prior.free.iter().map(|&position| only[position]).collect();
        let mut random_walks = Vec::new();
        for (index, spread) in choose_pass_spreads(prior, starts[0].first())?.into_iter().enumerate() {
            let pass_factor = if only[index] { 1.0 } else { (setting.timeline.rows() as f64).sqrt() };
            let given_sd = given[prior.free[index]];
            let step_sd = given_sd.unwrap_or(spread / pass_factor);
            random_walks.push(RandomWalk { step_sd, pass_factor, is_given: given_sd.is_some() });
        }
        let cooling = job.cooling.unwrap_or(0.1);
        if !(cooling > 0.0 && cooling <= 1.0) {
            return Err(Error::job(format!("`cooling` must be above 0 and at most 1, but it is {cooling}")));
        }
        let settings = if2::Settings { particles: setting.particles(&design, 2000, false)?, cooling };
        let search = maximisation::Settings {
            chain_count: chains,
            random_walks,
            evaluation_particle_count: if setting.program.is_noise_free() { 1 } else { settings.particles },
            iteration_count: count("iterations", job.iterations, 100, 1..=100_000)?,
            is_single_round: job.iterations.is_some(),
        };
        let typical = starts[0]
            .first()
            .map_or_else(|| typical_vectors(prior), |start| Ok((vec![start.parameters.clone()], 0)))?;
        let work = (all.len() * chains * search.iteration_count) as f64 * settings.particles as f64;
        let precision = setting.precision(&design, typical, work)?;
        let wandering = setting.scheme(wandering(&design, prior, Some(&only))?, precision, all.len() * chains)?;
        Ok((setting.scheme(design, precision, chains)?, Self { priors, starts, search, settings, wandering }))
    }

    pub fn size(&self) -> (usize, usize, f64) {
        let starts = self.priors.len() * self.search.chain_count;
        let round_count = if self.search.iteration_count < MIN_TESTED_ITERATIONS { 1 } else { 2 };
        let filter_count = round_count * starts * (self.search.iteration_count + REPLICATE_COUNT);
        (starts, self.settings.particles, filter_count as f64)
    }
}

/// What is wrong with a search, and what to change. None if it has converged.
fn describe_status(status: Status, is_single_round: bool) -> Option<(String, &'static str)> {
    Some(match status {
        Status::Converged => return None,
        Status::Untested => (
            format!("a search of fewer than {MIN_TESTED_ITERATIONS} `iterations` is not tested"),
            "raise `iterations`, or leave it out",
        ),
        Status::Improving(gain) if is_single_round => (
            format!("a further round of passes raises the log-likelihood by {gain:.1}"),
            "leave `iterations` out, so that the search goes on",
        ),
        Status::Improving(gain) => (
            format!("the last round of passes still raised the log-likelihood by {gain:.1}"),
            "run again with the estimate as `start`, or with more `particles`",
        ),
        Status::Noisy(error) => {
            (format!("the best log-likelihood has a standard error of {error:.1}"), "raise `particles`")
        }
        Status::Unconfirmed => (
            "no second start ended near the best one".to_owned(),
            if is_single_round { "leave `iterations` out, or raise `chains`" } else { "raise `chains` or `particles`" },
        ),
    })
}

impl Running<'_> {
    fn search_maximum(&mut self, maximum: &Maximum, dice: &mut Dice) -> Result<Maximised> {
        let Maximum { priors, search, .. } = maximum;
        let engine = self.engine.quiet();
        let mut starts = Vec::new();
        for (prior, given) in priors.iter().zip(&maximum.starts) {
            if given.is_empty() {
                let particle_count = search.evaluation_particle_count.min(MAX_RANKING_PARTICLES);
                starts.extend(choose_starts(&engine, prior, search.chain_count, particle_count)?);
            } else {
                starts.extend_from_slice(given);
            }
        }
        let mut swarm_dice = Dice::apart(engine.staged.timeline.seed, 1, 0);
        let mut run_round = |round: if2::Round| {
            self.using(&maximum.wandering, |walking| {
                if2::run(walking.engine, &maximum.settings, &round, &mut swarm_dice)
            })
        };
        Search { engine: &engine, settings: search, priors, dice, run_round: &mut run_round }.maximise(starts)
    }

    pub(super) fn maximise(&mut self, maximum: &Maximum) -> Result<Vec<String>> {
        let Maximum { priors, search, .. } = maximum;
        let mut dice = Dice::apart(self.engine.staged.timeline.seed, 2, 0);
        let Maximised { chains, statuses } = self.search_maximum(maximum, &mut dice)?;
        if chains.iter().all(|chain| chain.evaluation.log_likelihood == f64::NEG_INFINITY) {
            let message =
                "no start ended at parameters with a likelihood above zero; give a `start`, or more `particles`";
            return Err(Error::new(Code::InvalidOperation, message));
        }
        // The best of several noisy values is too high, so the winners are evaluated once more.
        let best: Vec<&Point> = chains.chunks(search.chain_count).map(|own| &own[find_best_chain(own)].point).collect();
        let evaluations = evaluate_points(&self.engine.quiet(), search.evaluation_particle_count, &best, &mut dice)?;

        let is_batch = self.prepared.job.batch.is_some();
        let mut estimate = IndexMap::<String, Vec<f64>>::new();
        for quantity in best.iter().zip(priors).flat_map(|(point, prior)| self.quantities(prior, &[point])) {
            estimate.entry(quantity.name).or_default().extend(quantity.values);
        }
        let log_likelihoods = evaluations.iter().map(|evaluation| Logarithm(evaluation.log_likelihood));
        let errors = evaluations.iter().map(|evaluation| Some(evaluation.standard_error).filter(|se| se.is_finite()));
        let outcome = &mut self.finished.outcome;
        outcome.traces = Some(collect_traces(&self.prepared.model, &priors[0], &chains));
        outcome.estimate =
            Some(estimate.into_iter().map(|(name, values)| (name, Each::new(values, is_batch))).collect());
        outcome.log_likelihood = Some(Each::new(log_likelihoods.collect(), is_batch));
        outcome.log_likelihood_se = Some(Each::new(errors.collect(), is_batch));
        outcome.end_log_likelihoods =
            Some(chains.iter().map(|chain| Logarithm(chain.evaluation.log_likelihood)).collect());
        outcome.particles = Some(maximum.settings.particles);
        outcome.chains = Some(search.chain_count);

        for (index, status) in statuses.into_iter().enumerate() {
            if let Some((problem, remedy)) = describe_status(status, search.is_single_round) {
                let location = if is_batch { format!(" at index {index} of the batch") } else { String::new() };
                return Ok(vec![format!("{problem}{location}; {remedy}")]);
            }
        }
        Ok(Vec::new())
    }
}

/// By name, start and iteration. A member of a batch that needed fewer rounds than another repeats its last entry.
fn collect_traces(model: &Model, prior: &Prior, chains: &[Chain]) -> IndexMap<String, Vec<Vec<Logarithm>>> {
    let iteration_count = chains.iter().map(|chain| chain.trace.len()).max().unwrap_or(0);
    let collect_series = |get_value: &dyn Fn(&(Point, f64)) -> f64| {
        let mut series = Vec::new();
        for Chain { trace, .. } in chains {
            let entries = (0..iteration_count).map(|iteration| &trace[iteration.min(trace.len() - 1)]);
            series.push(entries.map(|entry| Logarithm(get_value(entry))).collect());
        }
        series
    };
    let names: Vec<String> = Model::elements(&model.parameters).map(|(name, _)| name).collect();
    let mut traces = IndexMap::new();
    for &position in &prior.free {
        traces.insert(names[position].clone(), collect_series(&|(point, _)| point.parameters[position]));
    }
    traces.insert("log_likelihood".to_owned(), collect_series(&|&(_, log_likelihood)| log_likelihood));
    traces
}
