//! Particle marginal Metropolis-Hastings (Andrieu, Doucet and Holenstein 2010). The chains are one bank.
//!
//! During burn-in they share what they learn: the proposal, and the number of particles. After it nothing adapts.

use super::Point;
use super::moves::{Rejections, Round, WORST_VARIANCE, ceiling, enough_particles, noise};
use super::proposal::{Proposal, Record};
use crate::bank::{Bank, Fate, Member, Tally};
use crate::compile::{Prior, PriorEvaluator};
use crate::error::Result;
use crate::inference::{Engine, Progress, likelihood};
use crate::math::dice::Dice;
use serde::{Deserialize, Serialize};

/// For each chain, the draws from the prior of which the best is its start.
const CANDIDATES: usize = 32;
/// Burn-in has this many windows of equal length. The proposal is fitted anew after each.
pub(super) const WINDOWS: usize = 10;
/// The iterations between two changes of the step.
pub(super) const TUNING_INTERVAL: usize = 10;
/// If the data comes in stages, there are so many, and each lasts half a window.
const STAGES: usize = 8;

#[derive(Clone, Debug)]
pub struct Settings {
    pub chains: usize,
    /// Iterations of each chain.
    pub burn_in: usize,
    pub kept: usize,
    /// The particles of each filter at first, and the most that they may grow to.
    pub particles: usize,
    pub most_particles: usize,
    /// A point for each chain, or none.
    pub start: Vec<Point>,
    /// Whether burn-in starts on the first rows alone. A model with no noise fits those with a wide range of
    /// parameters, so the chains follow the posterior in as it narrows.
    pub is_staged: bool,
}

impl Settings {
    /// The rows that count after so many iterations.
    fn rows(&self, all: usize, done: usize) -> usize {
        let stage = if self.is_staged { (2 * WINDOWS * done).checked_div(self.burn_in) } else { None };
        (all * stage.map_or(STAGES, |stage| STAGES.min(stage + 1))).div_ceil(STAGES)
    }
}

pub struct Sampled {
    /// By chain and iteration.
    pub points: Vec<Vec<Point>>,
    pub acceptance: f64,
    pub particles: usize,
    /// Of the log-likelihood, at the end of burn-in.
    pub variance: f64,
    pub rejections: Rejections,
    /// If burn-in left a chain with no likelihood, its filter. There are then no points.
    pub wreck: Option<(Member, Fate)>,
}

#[derive(Serialize, Deserialize)]
struct Chain {
    point: Point,
    member: Member,
    tally: Tally,
}

impl Chain {
    fn log_posterior(&self) -> f64 {
        self.point.log_prior + self.tally.log_likelihood()
    }
}

#[derive(Serialize, Deserialize)]
struct State {
    dice: Dice,
    proposal: Proposal,
    chains: Vec<Chain>,
    particles: usize,
    rows: usize,
    variance: f64,
    rejections: Rejections,
    /// For each iteration so far, the chains' points and how the proposals fared.
    past: Vec<(Vec<Point>, Record)>,
}

struct Sampler<'a> {
    engine: &'a Engine<'a>,
    settings: &'a Settings,
    prior: PriorEvaluator<'a>,
    bank: Box<dyn Bank + 'a>,
    state: State,
}

pub fn run<'a>(engine: &'a Engine<'a>, prior: &'a Prior, settings: &'a Settings) -> Result<Sampled> {
    let state = engine.recall().map_or_else(|| State::new(engine, prior, settings), Ok)?;
    let bank = engine.open(settings.chains, state.particles, false)?;
    let mut sampler = Sampler { engine, settings, prior: prior.evaluator(), bank, state };
    let (iterations, mut wreck) = (settings.burn_in + settings.kept, None);
    for done in sampler.state.past.len() + 1..=iterations {
        let (state, rows) = (&mut sampler.state, settings.rows(engine.staged.rows(), done - 1));
        if std::mem::replace(&mut state.rows, rows) != rows {
            state.move_to(engine, state.points())?;
        }
        if done == settings.burn_in + 1 {
            sampler.measure_noise()?;
            wreck = sampler
                .state
                .chains
                .iter()
                .find(|chain| !chain.tally.is_running())
                .map(|chain| (chain.member.clone(), chain.tally.fate));
        }
        if wreck.is_some() {
            break;
        }
        sampler.iterate()?;
        if done <= settings.burn_in {
            sampler.adapt(done)?;
        }
        engine.remember(|| Ok(&sampler.state))?;
        (engine.report)(Progress {
            fraction: done as f64 / iterations as f64,
            moves: Some(done),
            ..Progress::default()
        });
    }
    let State { particles, variance, rejections, past, .. } = sampler.state;
    let kept = &past[settings.burn_in..];
    let points =
        (0..settings.chains).map(|chain| kept.iter().map(|(points, _)| points[chain].clone()).collect()).collect();
    Ok(Sampled { points, acceptance: total(kept).acceptance(), particles, variance, rejections, wreck })
}

/// Where chains start, and a first proposal.
pub(super) fn first_state(engine: &Engine, prior: &Prior, settings: &Settings) -> Result<(Vec<Point>, Proposal)> {
    State::new(engine, prior, settings).map(|state| (state.points(), state.proposal))
}

fn total(iterations: &[(Vec<Point>, Record)]) -> Record {
    let mut total = Record::default();
    iterations.iter().for_each(|&(_, record)| total.add(record));
    total
}

impl State {
    fn new(engine: &Engine, prior: &Prior, settings: &Settings) -> Result<Self> {
        let (mut dice, mut proposal) = (Dice::new(engine.staged.timeline.seed), Proposal::new(prior.free.len(), 1.0));
        let drawn: Vec<Point> = dice.points(prior, CANDIDATES * settings.chains)?.into_iter().flatten().collect();
        proposal.fit(drawn.iter().map(|point| (&point.coordinates[..], 1.0)), drawn.len() as f64);
        (proposal.step, proposal.independence) = (0.1, 0.0);
        let (particles, rejections) = (settings.particles, Rejections::default());
        let rows = settings.rows(engine.staged.rows(), 0);
        let mut state =
            Self { dice, proposal, chains: Vec::new(), particles, rows, variance: 0.0, rejections, past: Vec::new() };
        if settings.start.is_empty() {
            state.move_to(engine, drawn.iter().cycle().take(drawn.len().max(settings.chains)).cloned().collect())?;
            state.chains.sort_by(|a, b| b.log_posterior().total_cmp(&a.log_posterior()));
            state.chains.truncate(settings.chains);
        } else {
            state.move_to(engine, settings.start.clone())?;
        }
        Ok(state)
    }

    fn move_to(&mut self, engine: &Engine, points: Vec<Point>) -> Result<()> {
        let members: Vec<Member> = points
            .iter()
            .map(|point| Member { parameters: point.parameters.clone(), stream: self.dice.stream() })
            .collect();
        let tallies =
            likelihood::run(&engine.quiet(), self.particles, self.rows, members.len(), |index| members[index].clone())?;
        members.iter().zip(&tallies).for_each(|(member, tally)| self.rejections.note(member, self.particles, tally));
        self.chains = points
            .into_iter()
            .zip(members)
            .zip(tallies)
            .map(|((point, member), tally)| Chain { point, member, tally })
            .collect();
        Ok(())
    }

    fn points(&self) -> Vec<Point> {
        self.chains.iter().map(|chain| chain.point.clone()).collect()
    }
}

impl Sampler<'_> {
    fn iterate(&mut self) -> Result<()> {
        let State { dice, proposal, chains, particles, rows, rejections, .. } = &mut self.state;
        let round = Round::propose(chains.iter().map(|chain| &chain.point), proposal, &mut self.prior, dice);
        let members = round.members.clone();
        self.engine.cancel.check()?;
        self.bank.reset(0, &members)?;
        self.bank.advance(0..members.len(), 0..*rows)?;
        let tallies = self.bank.tallies(0..members.len())?;
        members.iter().zip(&tallies).for_each(|(member, tally)| rejections.note(member, *particles, tally));
        let (accepted, record) =
            round.decide(|member, index| tallies[member].log_likelihood() - chains[index].tally.log_likelihood());
        for (member, index, point) in accepted {
            chains[index] = Chain { point, member: members[member].clone(), tally: tallies[member] };
        }
        self.state.past.push((self.state.points(), record));
        Ok(())
    }

    /// After so many iterations of burn-in.
    fn adapt(&mut self, done: usize) -> Result<()> {
        let (State { proposal, variance, past, .. }, burn_in) = (&mut self.state, self.settings.burn_in);
        if done.is_multiple_of(TUNING_INTERVAL) {
            proposal.tune(total(&past[done - TUNING_INTERVAL..]), ceiling(*variance));
        }
        if done == burn_in || done * WINDOWS / burn_in == (done - 1) * WINDOWS / burn_in {
            return Ok(());
        }
        // The first half of the past is mostly the way in from the start. A step is worth a part of a new point.
        let (recent, moves) = (
            past[done / 2..].iter().flat_map(|(points, _)| points),
            total(&past[done / 2..]).accepted.iter().sum::<f64>(),
        );
        if moves > 0.0 {
            proposal.fit(recent.map(|point| (&point.coordinates[..], 1.0)), moves / 2.0);
            proposal.step = proposal.step.max(0.5);
        }
        self.measure_noise()?;
        let (state, settings) = (&mut self.state, self.settings);
        let wanted = enough_particles(state.particles, state.variance)
            .min(4 * state.particles.max(64))
            .clamp(settings.particles, settings.most_particles);
        if wanted != state.particles && !(0.4..0.75 * WORST_VARIANCE).contains(&state.variance) {
            (state.variance, state.particles) = (state.variance * state.particles as f64 / wanted as f64, wanted);
            self.bank = self.engine.open(settings.chains, wanted, false)?;
            state.move_to(self.engine, state.points())?;
        }
        Ok(())
    }

    fn measure_noise(&mut self) -> Result<()> {
        let State { dice, chains, particles, variance, .. } = &mut self.state;
        let points: Vec<(&Point, f64)> = chains.iter().map(|chain| (&chain.point, 1.0)).collect();
        *variance = noise(self.engine, *particles, self.engine.staged.rows(), dice, &points, true)?;
        Ok(())
    }
}
