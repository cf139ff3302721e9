//! Particle Gibbs: conditional SMC draws a path, and Metropolis steps then move the parameters given that path.
//!
//! Where the path has a density, its ancestors are drawn anew (Lindsten, Jordan and Schön 2014), and the parameters
//! move with its states fixed. Where it has none, they move with its random numbers fixed.

use super::Point;
use super::moves::{Rejections, Round};
use super::pmmh::{self, Sampled, TUNING_INTERVAL, WINDOWS};
use super::proposal::{Proposal, Record};
use crate::bank::{Bank, Member, Setup, Snapshot};
use crate::compile::{Prior, PriorEvaluator};
use crate::error::{Code, Error, Result};
use crate::inference::path::{PathDensity, Walker};
use crate::inference::{Engine, Progress};
use crate::ir::evaluate::Drawer;
use crate::ir::{Staged, Stepper};
use crate::math::dice::{Dice, Spacing};
use crate::rewrite::Ledger;
use rayon::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The ancestors that are tried for the path in a row.
const CANDIDATES: usize = 12;
/// If the past matters to all later rows, a try costs a pass over them, and a sweep makes about so many.
const LONG_TRIES: f64 = 40.0;
/// The filters that may fail to find a first path.
const FIRST_TRIES: usize = 50;

pub struct Sampler {
    /// The filter's program without weights, and how many states the filter has.
    pub forward: Arc<Staged>,
    pub states: usize,
    pub density: Option<PathDensity>,
    /// The steps of the parameters in each sweep.
    pub moves: usize,
}

#[derive(Clone, Default)]
struct Path {
    /// The states as `initial` left them.
    start: Vec<f64>,
    rows: Vec<Visit>,
}

#[derive(Clone)]
struct Visit {
    states: Vec<f64>,
    /// The random numbers that led there, and the log-density of the row's observations.
    drawer: Drawer,
    log_weight: f64,
}

struct Chain<'a> {
    sampler: &'a Sampler,
    bank: Box<dyn Bank + 'a>,
    particles: usize,
    prior: PriorEvaluator<'a>,
    /// None if the path has no density.
    walker: Option<Walker<'a>>,
    stepper: Stepper<'a>,
    dice: Dice,
    point: Point,
}

pub fn run(engine: &Engine, prior: &Prior, sampler: &Sampler, settings: &pmmh::Settings) -> Result<Sampled> {
    let (starts, proposal) = pmmh::first_state(engine, prior, settings)?;
    let (sweeps, done) = (settings.burn_in + settings.kept, AtomicUsize::new(0));
    let chain = |(index, point): (usize, Point)| -> Result<(Vec<Point>, Record)> {
        let setup =
            Setup { staged: sampler.forward.clone(), threshold: 0.0, ..engine.setup(1, settings.particles, true) };
        let mut chain = Chain {
            sampler,
            bank: engine.backend.open(setup)?,
            particles: settings.particles,
            prior: prior.evaluator(),
            walker: sampler.density.as_ref().map(|density| density.walker(&point.parameters)),
            stepper: Stepper::new(&sampler.forward),
            dice: Dice::apart(engine.staged.timeline.seed, index as u64 + 1, 0),
            point,
        };
        chain.run(proposal.clone(), settings, || {
            let done = done.fetch_add(1, Ordering::Relaxed) + 1;
            let fraction = done as f64 / (sweeps * settings.chains) as f64;
            (engine.report)(Progress { fraction, moves: Some(done / settings.chains), ..Progress::default() });
        })
    };
    let chains: Vec<_> = starts.into_par_iter().enumerate().with_max_len(1).map(chain).collect::<Result<_>>()?;
    let mut total = Record::default();
    chains.iter().for_each(|&(_, record)| total.add(record));
    Ok(Sampled {
        points: chains.into_iter().map(|(points, _)| points).collect(),
        acceptance: total.acceptance(),
        particles: settings.particles,
        variance: 0.0,
        rejections: Rejections::default(),
        wreck: None,
    })
}

impl Chain<'_> {
    fn run(
        &mut self,
        mut proposal: Proposal,
        settings: &pmmh::Settings,
        report: impl Fn(),
    ) -> Result<(Vec<Point>, Record)> {
        let mut path = self.first_path()?;
        let (mut past, mut record, burn_in) = (Vec::<Point>::new(), Record::default(), settings.burn_in);
        for done in 1..=burn_in + settings.kept {
            record.add(self.move_parameters(&mut path, &proposal));
            path = self.sweep(Some(&path))?.unwrap_or(path);
            past.push(self.point.clone());
            if done <= burn_in && (done.is_multiple_of(TUNING_INTERVAL) || done == burn_in) {
                proposal.tune(std::mem::take(&mut record), 1.0);
            }
            if done < burn_in && done * WINDOWS / burn_in != (done - 1) * WINDOWS / burn_in {
                proposal.fit(past[done / 2..].iter().map(|point| (&point.coordinates[..], 1.0)), done as f64 / 8.0);
            }
            report();
        }
        Ok((past.split_off(burn_in), record))
    }

    fn first_path(&mut self) -> Result<Path> {
        for _ in 0..FIRST_TRIES {
            let Some(path) = self.sweep(None)? else { continue };
            // A transition whose noise is singular has no density after all.
            if !self.score(&self.point.parameters.clone(), &mut path.clone()).is_finite() {
                self.walker = None;
            }
            return Ok(path);
        }
        let message = "a chain found no path that explains the data; give a `start`, or more `particles`";
        Err(Error::new(Code::InvalidOperation, message))
    }

    /// The log-density of the path and the data. All that follows from the parameters is worked out anew in `path`.
    fn score(&mut self, parameters: &[f64], path: &mut Path) -> f64 {
        let (ledger, mut states, mut total) = (Ledger::after(self.sampler.states), vec![0.0; self.sampler.states], 0.0);
        self.walker.as_mut().map_or(&mut self.stepper, |walker| &mut walker.stepper).set_parameters(parameters);
        for (row, visit) in path.rows.iter_mut().enumerate() {
            let [moved, seen] = match &mut self.walker {
                Some(walker) => walker.step(row, &mut states, &path.start, &visit.states),
                None => {
                    self.stepper.set(0, &states);
                    self.stepper.set(ledger.total, &[0.0; 3]);
                    self.stepper.run(row, visit.drawer);
                    states.iter_mut().enumerate().for_each(|(column, state)| *state = self.stepper.get(column));
                    [
                        if self.stepper.get(ledger.fate) == 0.0 { 0.0 } else { f64::NEG_INFINITY },
                        self.stepper.get(ledger.total),
                    ]
                }
            };
            total += moved + seen;
            if total == f64::NEG_INFINITY {
                break;
            }
            visit.log_weight = seen;
            visit.states.copy_from_slice(&states);
        }
        total
    }

    fn move_parameters(&mut self, path: &mut Path, proposal: &Proposal) -> Record {
        let (mut total, mut current) = (Record::default(), self.score(&self.point.parameters.clone(), path));
        let mut other = path.clone();
        for _ in 0..self.sampler.moves {
            let round = Round::propose(std::iter::once(&self.point), proposal, &mut self.prior, &mut self.dice);
            let score =
                round.members.first().map_or(f64::NEG_INFINITY, |member| self.score(&member.parameters, &mut other));
            let (mut accepted, record) = round.decide(|_, _| score - current);
            total.add(record);
            if let Some((_, _, point)) = accepted.pop() {
                (self.point, current) = (point, score);
                std::mem::swap(path, &mut other);
            }
        }
        total
    }

    /// Conditional SMC, with `kept` as the first particle. None if no particle gets through.
    fn sweep(&mut self, kept: Option<&Path>) -> Result<Option<Path>> {
        let (staged, ledger) = (&*self.sampler.forward, Ledger::after(self.sampler.states));
        let member = Member { parameters: self.point.parameters.clone(), stream: self.dice.stream() };
        let (key, fixed) = (Drawer::key(staged.timeline.seed, member.stream), usize::from(kept.is_some()));
        self.walker.iter_mut().for_each(|walker| walker.stepper.set_parameters(&member.parameters));
        let mut history: Vec<(Snapshot, Vec<usize>)> = Vec::with_capacity(staged.rows());
        let (blank, mut weights) = (Snapshot::blank(staged, member, self.particles), vec![1.0; self.particles]);
        for row in 0..staged.rows() {
            let before = history.last().map_or(&blank, |(snapshot, _)| snapshot);
            let mut parents = vec![0; fixed];
            parents.extend(self.dice.resample(&weights, self.particles - fixed, Spacing::Multinomial));
            let visit = kept.map(|path| self.rejoin(path, row, before, &weights, &mut parents[0]));
            let mut next = before.resampled(staged, &parents);
            next.planes[staged.plan.slots[ledger.total].plane..].iter_mut().for_each(|plane| plane.fill(0));
            self.bank.import(0, &[next])?;
            self.bank.advance(0..1, row..row + 1)?;
            let mut after = self.bank.export(0..1)?.remove(0);
            if let Some((states, log_weight)) = visit {
                states
                    .into_iter()
                    .chain([log_weight, 0.0, 0.0])
                    .enumerate()
                    .for_each(|(column, value)| after.set(staged, column, 0, value));
            }
            let log_weight = |at| {
                if after.value(staged, ledger.fate, at) == 0.0 {
                    after.value(staged, ledger.total, at)
                } else {
                    f64::NEG_INFINITY
                }
            };
            weights = (0..self.particles).map(log_weight).collect();
            let top = weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            if top == f64::NEG_INFINITY {
                return Ok(None);
            }
            weights.iter_mut().for_each(|weight| *weight = libm::exp(*weight - top));
            history.push((after, parents));
        }
        let (mut index, mut path) = (self.dice.choose(&weights, 1)[0], Path::default());
        for (row, (snapshot, parents)) in history.iter().enumerate().rev() {
            let (mut states, old) = (snapshot.values(staged, index), kept.filter(|_| index == 0));
            path.start = old.map_or_else(|| states[ledger.rest..].to_vec(), |old| old.start.clone());
            let drawer =
                old.map_or(Drawer { key, particle: index as u32, ..Drawer::default() }, |old| old.rows[row].drawer);
            let log_weight = states.drain(ledger.total..).next().unwrap_or_default();
            path.rows.push(Visit { states, drawer, log_weight });
            index = parents[index];
        }
        path.rows.reverse();
        Ok(Some(path))
    }

    /// Chooses the `parent` of the kept path in a row by Metropolis steps, and gives its states and its log-weight
    /// there.
    fn rejoin(
        &mut self,
        path: &Path,
        row: usize,
        before: &Snapshot,
        weights: &[f64],
        parent: &mut usize,
    ) -> (Vec<f64>, f64) {
        let (staged, count, rows) = (&*self.sampler.forward, self.sampler.states, path.rows.len());
        let (Some(walker), Some(density)) = (&mut self.walker, &self.sampler.density) else {
            return (path.rows[row].states.clone(), path.rows[row].log_weight);
        };
        let tries = match density.is_markov {
            _ if row == 0 || !staged.timeline.moves(row) => 0,
            true => CANDIDATES,
            false => (LONG_TRIES / rows as f64 + self.dice.uniform()).min(CANDIDATES as f64) as usize,
        };
        let mut follow = |parent: usize| {
            let mut states: Vec<f64> = (0..count).map(|column| before.value(staged, column, parent)).collect();
            let [moved, seen] = walker.step(row, &mut states, &path.start, &path.rows[row].states);
            let mut total = moved + seen;
            if density.is_markov && states != path.rows[row].states {
                total = f64::NEG_INFINITY;
            } else if !density.is_markov && tries > 0 {
                let mut later = states.clone();
                total += (row + 1..rows)
                    .flat_map(|row| walker.step(row, &mut later, &[], &path.rows[row].states))
                    .sum::<f64>();
            }
            (total, states, seen)
        };
        let (mut current, mut candidates) = (follow(0), self.dice.resample(weights, tries, Spacing::Multinomial));
        self.dice.shuffle(&mut candidates);
        for candidate in candidates {
            let other = follow(candidate);
            if self.dice.accepts(other.0 - current.0) {
                (current, *parent) = (other, candidate);
            }
        }
        (current.1, current.2)
    }
}
