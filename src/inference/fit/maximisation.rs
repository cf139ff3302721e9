//! Maximum likelihood by rounds of iterated filtering, and the test of whether it has been reached.
//!
//! The first round takes its random walk from the prior. Each later one goes on from where the last ended, with a walk
//! on the likelihood's own scale. Starts can agree far below the maximum, on a ridge or a plateau, so a search has
//! converged only when such a round gains nothing.

use super::Point;
use super::if2::{self, Trace};
use super::line_search::{Centre, Neighbourhood, search_coordinates};
use crate::bank::{Member, Tally};
use crate::compile::{CoordinateKind, Prior};
use crate::error::Result;
use crate::inference::{Engine, likelihood, mean_and_variance};
use crate::math::dice::Dice;
use std::ops::Range;

/// The filters that evaluate each point.
pub const REPLICATE_COUNT: usize = 8;
/// On a logarithmic coordinate, a pass spreads by at most this. More would throw the swarm onto a plateau.
pub const MAX_LOGARITHMIC_SPREAD: f64 = 0.5;
/// A search of fewer passes is not tested, and never counts as converged.
pub const MIN_TESTED_ITERATIONS: usize = 10;
const MAX_ROUNDS: usize = 6;
/// A later round ends at the mean over its last passes, one in this many, which averages out the swarm's own noise.
const AVERAGED_DIVISOR: usize = 4;
/// The line searches before a round. Each after the first starts from a better point that the last one found.
const MAX_SWEEPS: usize = 8;
/// A round has gained if the log-likelihood rose by more than this, and more than its standard error.
const MIN_GAIN: f64 = 0.5;
/// Two starts agree if they end this close in log-likelihood, beyond twice its standard error.
const AGREEMENT_TOLERANCE: f64 = 1.0;
/// With a larger standard error at the best start, nothing can be told of convergence.
const MAX_STANDARD_ERROR: f64 = 1.0;
/// The most that the standard error of one evaluation widens a tolerance by.
const MAX_ERROR_ALLOWANCE: f64 = 0.5;

/// The random walk of one coordinate.
#[derive(Clone, Copy)]
pub struct RandomWalk {
    /// The sd of a step in the first pass.
    pub step_sd: f64,
    /// The sd of a whole pass, as a multiple of that of a step.
    pub pass_factor: f64,
    /// Whether the job gave `step_sd`, which then holds in every round.
    pub is_given: bool,
}

pub struct Settings {
    /// For each member of the batch.
    pub chain_count: usize,
    pub random_walks: Vec<RandomWalk>,
    /// The particles of the filters that evaluate a point.
    pub evaluation_particle_count: usize,
    /// The passes of the first round.
    pub iteration_count: usize,
    /// Whether the result is that of the first round, which a second one only tests.
    pub is_single_round: bool,
}

/// The log-likelihood at a point, from [`REPLICATE_COUNT`] filters.
#[derive(Clone, Copy)]
pub struct Evaluation {
    pub log_likelihood: f64,
    /// Infinite if fewer than two filters have a likelihood above zero.
    pub standard_error: f64,
    /// Of the filters' own log-likelihoods.
    median: f64,
    noise_sd: f64,
}

impl Evaluation {
    fn new(tallies: &[Tally]) -> Self {
        let (log_likelihood, standard_error) = likelihood::pool(tallies);
        let mut values: Vec<f64> = tallies.iter().map(Tally::log_likelihood).collect();
        values.sort_by(f64::total_cmp);
        let median = values[values.len() / 2];
        values.retain(|value| value.is_finite());
        let noise_sd = mean_and_variance(&values).1.sqrt();
        Self { log_likelihood, standard_error: standard_error.unwrap_or(f64::INFINITY), median, noise_sd }
    }

    /// The standard error of the difference, as far as it may widen a tolerance.
    fn get_allowance(self, other: Self) -> f64 {
        libm::hypot(self.standard_error.min(MAX_ERROR_ALLOWANCE), other.standard_error.min(MAX_ERROR_ALLOWANCE))
    }

    fn improves_on(self, earlier: Self) -> bool {
        self.log_likelihood - earlier.log_likelihood > MIN_GAIN.max(self.get_allowance(earlier))
    }
}

/// Evaluates each point by filters that nothing has used before.
pub fn evaluate_points(
    engine: &Engine,
    particle_count: usize,
    points: &[&Point],
    dice: &mut Dice,
) -> Result<Vec<Evaluation>> {
    let replicates = points.iter().flat_map(|point| [point; REPLICATE_COUNT]);
    let members: Vec<Member> =
        replicates.map(|point| Member { parameters: point.parameters.clone(), stream: dice.stream() }).collect();
    let row_count = engine.staged.rows();
    let tallies = likelihood::run(engine, particle_count, row_count, members.len(), |index| members[index].clone())?;
    Ok(tallies.chunks(REPLICATE_COUNT).map(Evaluation::new).collect())
}

/// The search from one start.
#[derive(Clone)]
pub struct Chain {
    /// The best point so far.
    pub point: Point,
    pub evaluation: Evaluation,
    /// For each pass, the mean of the swarm and the log-likelihood of the perturbed model.
    pub trace: Vec<(Point, f64)>,
    step_sds: Vec<f64>,
}

/// The index of the chain with the highest log-likelihood, or of the first of several.
pub fn find_best_chain(chains: &[Chain]) -> usize {
    let get_value = |index: usize| chains[index].evaluation.log_likelihood;
    (0..chains.len()).rev().max_by(|&a, &b| get_value(a).total_cmp(&get_value(b))).unwrap_or(0)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Converged,
    /// No second round has tested the result.
    Untested,
    /// The last round raised the best log-likelihood by this much.
    Improving(f64),
    /// The best log-likelihood has this standard error.
    Noisy(f64),
    /// No second start ended near the best one.
    Unconfirmed,
}

/// The status of one member's `chains`. `earlier` is them before the last round, unless that was the first.
fn assess_convergence(chains: &[Chain], earlier: Option<&[Chain]>) -> Status {
    let best = chains[find_best_chain(chains)].evaluation;
    let earlier_best = earlier.map(|earlier| earlier[find_best_chain(earlier)].evaluation);
    let agrees = |chain: &&Chain| {
        best.log_likelihood - chain.evaluation.log_likelihood
            <= AGREEMENT_TOLERANCE + 2.0 * best.get_allowance(chain.evaluation)
    };
    match earlier_best {
        _ if best.standard_error > MAX_STANDARD_ERROR => Status::Noisy(best.standard_error),
        Some(earlier) if best.improves_on(earlier) => Status::Improving(best.log_likelihood - earlier.log_likelihood),
        _ if chains.iter().filter(agrees).count() < chains.len().min(2) => Status::Unconfirmed,
        Some(_) => Status::Converged,
        None => Status::Untested,
    }
}

pub struct Maximised {
    /// All the chains of one member of the batch, and then those of the next.
    pub chains: Vec<Chain>,
    /// For each member.
    pub statuses: Vec<Status>,
}

/// Runs a [`if2::Round`] on the program with wandering parameters.
pub type RoundRunner<'a> = dyn FnMut(if2::Round) -> Result<Vec<Trace>> + 'a;

pub struct Search<'a> {
    /// With the model's own program. It reports no progress.
    pub engine: &'a Engine<'a>,
    pub settings: &'a Settings,
    /// One for each member of the batch.
    pub priors: &'a [Prior],
    pub dice: &'a mut Dice,
    pub run_round: &'a mut RoundRunner<'a>,
}

impl Search<'_> {
    /// `starts` has a point for each chain of each member.
    pub fn maximise(&mut self, starts: Vec<Point>) -> Result<Maximised> {
        let settings = self.settings;
        let mut chains = self.run_first_round(starts)?;
        let mut statuses: Vec<Status> =
            chains.chunks(settings.chain_count).map(|chains| assess_convergence(chains, None)).collect();
        let mut active_members: Vec<usize> = (0..statuses.len()).collect();
        if settings.is_single_round {
            let is_testable = settings.iteration_count >= MIN_TESTED_ITERATIONS;
            active_members.retain(|&member| is_testable && statuses[member] == Status::Untested);
        }
        for round_index in 1..MAX_ROUNDS {
            if active_members.is_empty() {
                break;
            }
            let members = std::mem::take(&mut active_members);
            let continued = self.run_later_round(&chains, &members, round_index)?;
            for (member, later) in members.into_iter().zip(continued.chunks(settings.chain_count)) {
                let earlier = &mut chains[self.get_chain_indices(member)];
                statuses[member] = assess_convergence(later, Some(earlier));
                if settings.is_single_round {
                    continue;
                }
                let has_gained =
                    later.iter().zip(&*earlier).any(|(new, old)| new.evaluation.improves_on(old.evaluation));
                if has_gained && statuses[member] != Status::Converged {
                    active_members.push(member);
                }
                earlier.clone_from_slice(later);
            }
        }
        Ok(Maximised { chains, statuses })
    }

    fn get_chain_indices(&self, member: usize) -> Range<usize> {
        member * self.settings.chain_count..(member + 1) * self.settings.chain_count
    }

    fn evaluate(&mut self, points: &[&Point]) -> Result<Vec<Evaluation>> {
        evaluate_points(self.engine, self.settings.evaluation_particle_count, points, self.dice)
    }

    fn run_first_round(&mut self, starts: Vec<Point>) -> Result<Vec<Chain>> {
        let step_sds: Vec<f64> = self.settings.random_walks.iter().map(|walk| walk.step_sd).collect();
        let priors: Vec<&Prior> =
            (0..starts.len()).map(|index| &self.priors[index / self.settings.chain_count]).collect();
        let starts = starts.iter().map(|point| if2::Start { point, step_sds: &step_sds }).collect();
        self.run_passes(if2::Round { index: 0, iteration_count: self.settings.iteration_count, starts }, &priors)
    }

    /// Gives the chains of `members` after one more round.
    fn run_later_round(&mut self, all_chains: &[Chain], members: &[usize], round_index: usize) -> Result<Vec<Chain>> {
        let mut chains = Vec::new();
        let mut priors = Vec::new();
        for &member in members {
            chains.extend_from_slice(&all_chains[self.get_chain_indices(member)]);
            priors.resize(chains.len(), &self.priors[member]);
        }
        let points = self.prepare_round(&mut chains, &priors)?;
        let starts =
            points.iter().zip(&chains).map(|(point, chain)| if2::Start { point, step_sds: &chain.step_sds }).collect();
        let round = if2::Round { index: round_index, iteration_count: self.settings.iteration_count, starts };
        let ends = self.run_passes(round, &priors)?;
        for (chain, end) in chains.iter_mut().zip(ends) {
            chain.trace.extend(end.trace);
            let loss = chain.evaluation.log_likelihood - end.evaluation.log_likelihood;
            if loss > 2.0 * chain.evaluation.get_allowance(end.evaluation) {
                continue;
            }
            chain.point = end.point;
            chain.evaluation = end.evaluation;
        }
        Ok(chains)
    }

    /// Gives a chain for each start of the `round`, with the trace of that round alone. `priors` has one for each too.
    fn run_passes(&mut self, round: if2::Round, priors: &[&Prior]) -> Result<Vec<Chain>> {
        let starts = round.starts.clone();
        // The first round may still be travelling when it ends.
        let averaged_count = if round.index == 0 { 1 } else { round.iteration_count.div_ceil(AVERAGED_DIVISOR) };
        let mut traces = Vec::new();
        for (index, swarm_trace) in (self.run_round)(round)?.into_iter().enumerate() {
            traces.push(convert_trace(swarm_trace, starts[index].point, priors[index]));
        }
        let averages = traces.iter().zip(priors);
        let ends: Vec<Point> =
            averages.map(|(trace, prior)| average_points(&trace[trace.len() - averaged_count..], prior)).collect();
        let evaluations = self.evaluate(&ends.iter().collect::<Vec<_>>())?;
        let mut chains = Vec::new();
        for (index, (trace, point)) in traces.into_iter().zip(ends).enumerate() {
            let step_sds = starts[index].step_sds.to_vec();
            chains.push(Chain { point, evaluation: evaluations[index], trace, step_sds });
        }
        Ok(chains)
    }

    /// Sets each chain's steps by line searches, and moves it to any better point that those find. Gives the point
    /// that each swarm starts from.
    fn prepare_round(&mut self, chains: &mut [Chain], priors: &[&Prior]) -> Result<Vec<Point>> {
        let mut starts: Vec<Point> = chains.iter().map(|chain| chain.point.clone()).collect();
        let walks = &self.settings.random_walks;
        let mut pending: Vec<usize> = (0..chains.len()).collect();
        for _ in 0..MAX_SWEEPS {
            let centres: Vec<Centre> =
                pending.iter().map(|&index| chains[index].to_centre(priors[index], walks)).collect();
            let particle_count = self.settings.evaluation_particle_count;
            let neighbourhoods = search_coordinates(self.engine, particle_count, &centres, self.dice)?;
            let mut candidates = Vec::new();
            for (index, neighbourhood) in std::mem::take(&mut pending).into_iter().zip(neighbourhoods) {
                chains[index].set_step_sds(&neighbourhood, &priors[index].coordinate_kinds, walks);
                starts[index] = move_to_plateau_edges(&chains[index].point, &neighbourhood, priors[index]);
                candidates.extend(neighbourhood.improvement.map(|(point, _)| (index, point)));
            }
            // The best of many noisy probes may only have been lucky.
            let evaluations = self.evaluate(&candidates.iter().map(|(_, point)| point).collect::<Vec<_>>())?;
            for ((index, point), evaluation) in candidates.into_iter().zip(evaluations) {
                if evaluation.improves_on(chains[index].evaluation) {
                    starts[index] = point.clone();
                    chains[index].point = point;
                    chains[index].evaluation = evaluation;
                    pending.push(index);
                }
            }
        }
        Ok(starts)
    }
}

/// Where the likelihood is flat on one side, a swarm has no slope to follow. From the plateau's edge it climbs any peak
/// that lies between, even one too low for a line search to tell from noise.
fn move_to_plateau_edges(point: &Point, neighbourhood: &Neighbourhood, prior: &Prior) -> Point {
    let mut coordinates = point.coordinates.clone();
    for (coordinate, distances) in coordinates.iter_mut().zip(&neighbourhood.distances) {
        match *distances {
            [Some(below), None] => *coordinate -= below,
            [None, Some(above)] => *coordinate += above,
            _ => {}
        }
    }
    Point::at(coordinates, &mut prior.evaluator()).unwrap_or_else(|| point.clone())
}

impl Chain {
    fn to_centre<'a>(&'a self, prior: &'a Prior, walks: &[RandomWalk]) -> Centre<'a> {
        let steps = walks.iter().zip(&self.step_sds);
        Centre {
            prior,
            point: &self.point,
            log_likelihood: self.evaluation.median,
            noise_sd: self.evaluation.noise_sd,
            initial_distances: steps.map(|(walk, sd)| (!walk.is_given).then_some(sd * walk.pass_factor)).collect(),
        }
    }

    /// Makes the first pass spread about as far as the likelihood stays high, and so the last by a fraction of a standard
    /// error. A longer walk would forget the early rows, and all starts would agree on the wrong point.
    fn set_step_sds(&mut self, neighbourhood: &Neighbourhood, kinds: &[CoordinateKind], walks: &[RandomWalk]) {
        for (index, distances) in neighbourhood.distances.iter().enumerate() {
            let mut spread = match *distances {
                [Some(below), Some(above)] => (below + above) / 2.0,
                [Some(distance), None] | [None, Some(distance)] => {
                    distance.min(self.step_sds[index] * walks[index].pass_factor)
                }
                [None, None] => continue,
            };
            if kinds[index] != CoordinateKind::Linear {
                spread = spread.min(MAX_LOGARITHMIC_SPREAD);
            }
            self.step_sds[index] = spread / walks[index].pass_factor;
        }
    }
}

/// The mean of the points of a `trace`, or its last point if the prior rules that out.
fn average_points(trace: &[(Point, f64)], prior: &Prior) -> Point {
    let (last, _) = &trace[trace.len() - 1];
    let mut mean = vec![0.0; last.coordinates.len()];
    for (point, _) in trace {
        for (sum, coordinate) in mean.iter_mut().zip(&point.coordinates) {
            *sum += coordinate / trace.len() as f64;
        }
    }
    Point::at(mean, &mut prior.evaluator()).unwrap_or_else(|| last.clone())
}

/// A mean that the prior rules out is replaced by the last one that it allowed.
fn convert_trace(trace: Trace, start: &Point, prior: &Prior) -> Vec<(Point, f64)> {
    let mut evaluator = prior.evaluator();
    let mut last = start.clone();
    let mut converted = Vec::new();
    for (mean, log_likelihood) in trace.coordinates.into_iter().zip(trace.log_likelihood) {
        last = Point::at(mean, &mut evaluator).unwrap_or(last);
        converted.push((last.clone(), log_likelihood));
    }
    converted
}
