//! Adaptive tempering: one bridge from the prior to the posterior, over all rows at once.
//!
//! With an estimated likelihood it is the sampler of Duan and Fulop (2015), whose evidence is still unbiased.

use super::Point;
use super::moves::{WORST_VARIANCE, enough_particles, noise};
use super::population::{Bridge, Effort, Population, Settings, State};
use crate::bank::{Fate, Member, Tally};
use crate::compile::Prior;
use crate::error::Result;
use crate::inference::{Engine, Progress, likelihood};
use crate::math::dice::Dice;

/// Each step costs the cloud half of its effective size.
const RESAMPLE_SHARE: f64 = 0.5;

pub struct Tempered {
    pub state: State,
    /// The power of the likelihood after each step.
    pub temperatures: Vec<f64>,
    pub least_ess: f64,
    /// If no draw from the prior has a likelihood, one of them.
    pub wreck: Option<(Member, Fate)>,
}

struct Likelihoods<'a> {
    engine: &'a Engine<'a>,
    share: f64,
    moves: usize,
}

impl Likelihoods<'_> {
    fn run(&self, members: &[Member], state: &State) -> Result<Vec<Tally>> {
        likelihood::run(&self.engine.quiet(), state.particles, state.rows, members.len(), |index| {
            members[index].clone()
        })
    }
}

impl Bridge for Likelihoods<'_> {
    fn ends(&mut self, members: &[Member], share: f64, state: &mut State) -> Result<Vec<[f64; 2]>> {
        let tallies = self.run(members, state)?;
        self.share = share;
        members.iter().zip(&tallies).for_each(|(member, tally)| state.rejections.note(member, state.particles, tally));
        Ok(tallies.iter().map(|tally| [0.0, tally.log_likelihood()]).collect())
    }

    fn adopt(&mut self, _: &[(usize, usize)], _: &[Member], state: &State) -> Result<()> {
        self.moves += 1;
        // The power grows by about the same factor at each step.
        let fraction = libm::pow(self.share, 0.25);
        (self.engine.report)(Progress { fraction, row: None, ess: Some(state.cloud.ess()), moves: Some(self.moves) });
        self.engine.cancel.check()
    }
}

/// If the likelihood proves too noisy on the way, it starts again with more particles.
pub fn run(engine: &Engine, prior: &Prior, mut settings: Settings) -> Result<Tempered> {
    let mut bridge = Likelihoods { engine, share: 0.0, moves: 0 };
    let mut recalled: Option<(State, Vec<f64>, f64)> = engine.recall();
    let mut dice = Dice::new(engine.staged.timeline.seed);
    'attempts: loop {
        let (state, mut temperatures, least_ess) = match recalled.take() {
            Some(recalled) => recalled,
            None => {
                let mut state = State::new(prior, settings, dice)?;
                state.rows = engine.staged.rows();
                let members = state.members();
                let tallies = bridge.run(&members, &state)?;
                state.reach(&members, &tallies);
                if state.cloud.ess_after(1e-300) == 0.0 && state.particles < settings.most_particles {
                    (settings.particles, dice) = ((8 * state.particles).min(settings.most_particles), state.dice);
                    continue;
                } else if state.cloud.ess_after(1e-300) == 0.0 {
                    let wreck = Some((members[0].clone(), tallies[0].fate));
                    return Ok(Tempered { state, temperatures: Vec::new(), least_ess: 0.0, wreck });
                }
                (state, Vec::new(), f64::INFINITY)
            }
        };
        let (threshold, effort) =
            (RESAMPLE_SHARE * settings.parameter_particles as f64, Effort { least_ess, ..Effort::default() });
        let mut population =
            Population { prior: prior.evaluator(), settings, state, threshold, effort, reference: None };
        loop {
            let step = population.plan_step(temperatures.last().copied().unwrap_or(0.0), temperatures.len());
            let log_ratio = population.take_step(&mut bridge, step)?;
            let share = step.temperature;
            let (state, least_ess) = (&mut population.state, population.effort.least_ess);
            state.log_evidence += log_ratio;
            temperatures.push(share);
            let points: Vec<(&Point, f64)> =
                state.cloud.particles.iter().map(|each| (&each.point, each.weight)).collect();
            let may_grow = state.particles < settings.most_particles;
            let variance = noise(engine, state.particles, state.rows, &mut state.dice, &points, may_grow)?;
            state.variance = variance * share * share;
            if may_grow && state.variance > WORST_VARIANCE {
                settings.particles = enough_particles(state.particles, variance).min(settings.most_particles);
                dice = population.state.dice;
                continue 'attempts;
            }
            if share >= 1.0 {
                return Ok(Tempered { state: population.state, temperatures, least_ess, wreck: None });
            }
            engine.remember(|| Ok((&*state, &temperatures, least_ess)))?;
        }
    }
}
