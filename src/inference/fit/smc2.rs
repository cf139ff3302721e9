//! SMC² (Chopin, Jacob and Papaspiliopoulos 2013): a cloud of parameter particles, each with a filter of its own.
//!
//! Its bridges lead from the likelihood before a row to that after it. To change the size of its filters, it restarts
//! from a [`super::reference::Reference`], with one bridge over all rows so far. The paper's exchange step is biased
//! where the old filters can give a likelihood of zero.
//!
//! The bank's first M slots hold the cloud's filters, and the next M those of proposals.

use super::Point;
use super::moves::{WORST_VARIANCE, enough_particles, estimate_tempered_variance};
use super::population::{Bridge, Effort, Population, Settings, State, TemperingStep};
use crate::bank::{Bank, Fate, Fork, Member, Snapshot, Tally};
use crate::compile::Prior;
use crate::error::Result;
use crate::inference::chronicle::{Chronicle, Saved, View, scales};
use crate::inference::{Engine, Progress, Report, Series};
use crate::math::dice::Dice;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// The cloud is resampled when its effective size falls under this share. Moves cost far more than rows, so it pays to
/// wait longer than a filter does.
const RESAMPLE_SHARE: f64 = 1.0 / 3.0;
/// The cloud has reached the posterior once this fraction of it would count there.
const MIN_COVERAGE: f64 = 0.01;
/// The filters grow by this factor if all of them give a likelihood of zero.
const ZERO_LIKELIHOOD_GROWTH: usize = 8;
/// Filters shrink to where the log-likelihood would have this variance, if that saves at least this factor.
const SHRUNK_VARIANCE: f64 = 0.5;
const MIN_SHRINK_FACTOR: usize = 4;

/// An entry for each row.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct History {
    pub log_evidence: Vec<f64>,
    /// The least effective size that the cloud had in the row.
    pub ess: Vec<f64>,
    /// None where it did not move.
    pub acceptance: Vec<Option<f64>>,
    pub moves: Vec<usize>,
    pub particles: Vec<usize>,
}

pub struct Fitted {
    pub state: State,
    pub history: History,
    pub filtered: IndexMap<String, Series>,
    pub snapshots: Vec<Snapshot>,
    /// If a row left no particle any weight, the filter that got furthest. The cloud then means nothing.
    pub wreck: Option<(Member, Fate)>,
}

struct Filters<'a> {
    engine: &'a Engine<'a>,
    bank: Box<dyn Bank + 'a>,
    /// What is in the cloud's slots.
    members: Vec<Member>,
    moves: usize,
}

struct Sampler<'a> {
    population: Population<'a>,
    filters: Filters<'a>,
}

pub fn run<'a>(
    engine: &'a Engine<'a>,
    prior: &'a Prior,
    settings: Settings,
    resumed: Option<(State, Vec<Snapshot>)>,
    report: &Report,
    keeps_snapshots: bool,
) -> Result<Fitted> {
    let (count, staged) = (settings.parameter_particles, &*engine.staged);
    let (mut state, snapshots, mut history, saved) = match (engine.recall(), resumed) {
        (Some(recalled), _) => recalled,
        (None, Some((state, snapshots))) => (state, snapshots, History::default(), Saved::new()),
        (None, None) => (
            State::new(prior, settings, Dice::new(staged.timeline.seed))?,
            Vec::new(),
            History::default(),
            Saved::new(),
        ),
    };
    let members = snapshots.iter().map(|each| each.member.clone()).collect();
    let mut filters = Filters { engine, bank: engine.open(2 * count, state.particles, true)?, members, moves: 0 };
    if snapshots.is_empty() {
        filters.renew(&mut state)?
    } else {
        filters.bank.import(0, &snapshots)?
    }
    drop(snapshots);
    let threshold = RESAMPLE_SHARE * count as f64;
    let population =
        Population { prior: prior.evaluator(), settings, state, threshold, effort: Effort::default(), reference: None };
    let mut sampler = Sampler { population, filters };

    let (mut chronicle, mut wreck) = (Chronicle::new(&staged.program, report), None);
    chronicle.restore(saved);
    while sampler.population.state.rows < staged.rows() && wreck.is_none() {
        wreck = sampler.take_row()?;
        if wreck.is_none() {
            let (Population { state, effort, .. }, bank) = (&mut sampler.population, &mut *sampler.filters.bank);
            let filters = state.cloud.particles.iter().zip(bank.tallies(0..count)?);
            let scales = scales(filters.map(|(particle, tally)| (libm::log(particle.weight), tally.pending)));
            chronicle.note(bank, View::Filtered, scales)?;
            chronicle.catch_up(bank)?;
            let Effort { record, moves, least_ess } = std::mem::take(effort);
            history.log_evidence.push(state.log_evidence);
            history.ess.push(least_ess);
            history.acceptance.push((moves > 0).then(|| record.acceptance()));
            history.moves.push(moves);
            history.particles.push(state.particles);
            engine.remember(|| Ok((&*state, bank.export(0..count)?, &history, chronicle.saved())))?;
            sampler.filters.report(state);
        }
    }
    let snapshots = if keeps_snapshots { sampler.filters.bank.export(0..count)? } else { Vec::new() };
    let [filtered, _] = chronicle.finish(&[]);
    Ok(Fitted { state: sampler.population.state, history, filtered, snapshots, wreck })
}

impl Filters<'_> {
    fn report(&self, state: &State) {
        // Moves grow rarer as they grow longer, so rows take about the same time each.
        let fraction = state.rows as f64 / self.engine.staged.rows() as f64;
        (self.engine.report)(Progress {
            fraction,
            row: Some(state.rows),
            ess: Some(state.cloud.ess()),
            moves: Some(self.moves),
        });
    }

    /// Gives each parameter particle a new filter, as far as the rows so far.
    fn renew(&mut self, state: &mut State) -> Result<()> {
        self.members = state.members();
        self.bank.reset(0, &self.members)?;
        self.bank.advance(0..self.members.len(), 0..state.rows)
    }

    /// Makes the filters' likelihoods the far end of the next bridge.
    fn read_far_ends(&mut self, state: &mut State) -> Result<Vec<Tally>> {
        let tallies = self.bank.tallies(0..self.members.len())?;
        state.reach(&self.members, &tallies);
        Ok(tallies)
    }

    fn fork(&mut self, forks: Vec<(usize, usize, Member)>) -> Result<()> {
        let fork = |(from, to, member): (usize, usize, Member)| {
            self.members[to] = member;
            Fork { from, to, stream: self.members[to].stream }
        };
        let forks: Vec<Fork> = forks.into_iter().map(fork).collect();
        self.bank.fork(&forks)
    }
}

impl Bridge for Filters<'_> {
    fn ends(&mut self, members: &[Member], share: f64, state: &mut State) -> Result<Vec<[f64; 2]>> {
        let (first, rows) = (self.members.len(), state.rows);
        let slots = first..first + members.len();
        self.bank.reset(first, members)?;
        let mut near = Vec::new();
        let mut first_row = 0;
        // At the far end, the likelihood before the last row has no weight, and is not worth a read-back.
        if share < 1.0 {
            first_row = rows - 1;
            self.bank.advance(slots.clone(), 0..first_row)?;
            near = self.bank.tallies(slots.clone())?;
        }
        self.bank.advance(slots.clone(), first_row..rows)?;
        let far = self.bank.tallies(slots)?;
        members.iter().zip(&far).for_each(|(member, tally)| state.rejections.note(member, state.particles, tally));
        let near = if share < 1.0 { &near } else { &far };
        Ok(near.iter().zip(&far).map(|(near, far)| [near.log_likelihood(), far.log_likelihood()]).collect())
    }

    fn copy(&mut self, copies: &[(usize, usize)], dice: &mut Dice) -> Result<()> {
        let copy =
            |&(from, to): &(usize, usize)| (from, to, Member { stream: dice.stream(), ..self.members[from].clone() });
        self.fork(copies.iter().map(copy).collect())
    }

    fn adopt(&mut self, accepted: &[(usize, usize)], members: &[Member], state: &State) -> Result<()> {
        self.moves += 1;
        self.report(state);
        self.fork(
            accepted
                .iter()
                .map(|&(member, slot)| (self.members.len() + member, slot, members[member].clone()))
                .collect(),
        )
    }
}

impl Sampler<'_> {
    /// Gives a failed filter, if even the largest filters leave no particle any weight.
    fn take_row(&mut self) -> Result<Option<(Member, Fate)>> {
        let state = &mut self.population.state;
        self.filters.bank.advance(0..self.filters.members.len(), state.rows..state.rows + 1)?;
        state.rows += 1;
        loop {
            let state = &mut self.population.state;
            let tallies = self.filters.read_far_ends(state)?;
            let max_particle_count = self.population.settings.most_particles;
            if state.cloud.ess_after(1.0) > 0.0 {
                let Some(particle_count) = self.cross_bridge()? else { return Ok(None) };
                self.restart(particle_count)?;
            } else if state.particles < max_particle_count {
                // A cloud that is only a sample of the reference has nothing to add to it.
                if self.population.reference.is_none() {
                    state.fit_proposal();
                }
                let particle_count = (ZERO_LIKELIHOOD_GROWTH * state.particles).min(max_particle_count);
                self.restart(particle_count)?;
            } else {
                return Ok(Some(self.find_last_failure(&tallies)));
            }
        }
    }

    /// Of the filters whose particles have weight, the one that failed in the latest row, and then the heaviest.
    fn find_last_failure(&self, tallies: &[Tally]) -> (Member, Fate) {
        let weights = self.population.state.cloud.weights();
        let get_rank = |&index: &usize| match tallies[index].fate {
            Fate::Impossible(row) | Fate::Invalid(row) if weights[index] > 0.0 => Some((row, weights[index].to_bits())),
            _ => None,
        };
        let index = (0..tallies.len()).rev().max_by_key(get_rank).unwrap_or(0);
        (self.filters.members[index].clone(), tallies[index].fate)
    }

    /// Takes the cloud to the posterior of the rows so far. If its filters prove to be of the wrong size, it stops with
    /// the proposal fitted to the cloud, and gives the particle count to restart with.
    fn cross_bridge(&mut self) -> Result<Option<usize>> {
        let Population { state, threshold, reference, .. } = &self.population;
        let mut needs_variance = reference.is_some() || state.cloud.ess_after(1.0) < *threshold;
        let mut temperature = 0.0;
        let mut log_ratio = 0.0;
        let mut step_count = 0;
        while temperature < 1.0 {
            let step = self.population.plan_step(temperature, step_count);
            if needs_variance {
                let is_at_posterior = self.measure_variance(temperature, step)?;
                needs_variance = !is_at_posterior;
                if let Some(particle_count) = self.choose_particle_count(is_at_posterior, step) {
                    self.population.state.cloud.reweigh(step.size);
                    self.population.state.fit_proposal();
                    return Ok(Some(particle_count));
                }
            }
            log_ratio += self.population.take_step(&mut self.filters, step)?;
            temperature = step.temperature;
            step_count += 1;
        }
        self.population.state.log_evidence += log_ratio;
        self.population.finish_bridge();
        Ok(None)
    }

    /// Measures the log-likelihood's variance at the particles that the far end favours, and tells whether those are a
    /// sample of the posterior. If they are not, as under a wide prior, their noise can be far above the posterior's, and
    /// only the tempered noise that the moves of this `step` will meet is measured.
    fn measure_variance(&mut self, temperature: f64, step: TemperingStep) -> Result<bool> {
        let Population { state, settings, .. } = &mut self.population;
        let min_ess = (MIN_COVERAGE * settings.parameter_particles as f64).max(2.0);
        let is_at_posterior = step.is_last || state.cloud.ess_after(1.0 - temperature) >= min_ess;
        let (weights, _) = state.cloud.reweighted(1.0 - temperature);
        let points: Vec<(&Point, f64)> = state.cloud.particles.iter().map(|each| &each.point).zip(weights).collect();
        state.variance = estimate_tempered_variance(
            self.filters.engine,
            state.particles,
            state.rows,
            &mut state.dice,
            &points,
            settings.particles < settings.most_particles,
            if is_at_posterior { 1.0 } else { step.temperature },
        )?;
        Ok(is_at_posterior)
    }

    /// Another size for the filters, if the variance that was just measured calls for one.
    fn choose_particle_count(&self, is_at_posterior: bool, step: TemperingStep) -> Option<usize> {
        let Population { state, settings, reference, .. } = &self.population;
        if state.variance > WORST_VARIANCE {
            let power = if is_at_posterior { 1.0 } else { step.temperature };
            let larger = enough_particles(state.particles, state.variance / (power * power));
            return Some(larger.min(settings.most_particles)).filter(|&count| count > state.particles);
        }
        // Early rows can leave a posterior that is noisier than the later ones. After a restart the filters only grow
        // until the next row, so that the restarts end.
        let smaller = enough_particles(state.particles, state.variance / SHRUNK_VARIANCE).max(settings.particles);
        (is_at_posterior && reference.is_none() && smaller * MIN_SHRINK_FACTOR <= state.particles).then_some(smaller)
    }

    /// Starts a new cloud whose filters have `particle_count` particles, and runs those through the rows so far.
    fn restart(&mut self, particle_count: usize) -> Result<()> {
        self.population.restart()?;
        self.population.state.particles = particle_count;
        let filters = &mut self.filters;
        // The old bank is freed before the new one is allocated.
        filters.bank = filters.engine.open(1, 1, false)?;
        filters.bank = filters.engine.open(2 * filters.members.len(), particle_count, true)?;
        filters.renew(&mut self.population.state)
    }
}
