//! Runs `filter`, `likelihood` and `simulate`, and turns what went wrong into errors and warnings.

use super::Watch;
use super::batch::Likelihood;
use super::checkpoint::Checkpoint;
use super::outcome::{Each, Failure, Logarithm, Outcome};
use super::prepare::{Prepared, Work};
use super::scheme::Scheme;
use super::spec::Task;
use crate::bank::{Backend, Fate, Member, Snapshot, Tally};
use crate::compile::Purpose;
use crate::cpu::Cpu;
use crate::data::format_date;
use crate::error::{Code, Error, Result};
use crate::inference::filter::{self, Start};
use crate::inference::fit::population::State;
use crate::inference::{Engine, explain, likelihood, simulate};
use crate::rewrite::Structure;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

/// The failures of a batch that are explained in full. Each costs up to one more filter.
const EXPLAINED: usize = 10;
/// The rows that may be run again to tell whether f32 caused further failures. Past that, the job takes f64.
const MAX_DIAGNOSED_ROWS: usize = 10_000;

pub struct Finished {
    pub outcome: Outcome,
    pub checkpoint: Option<Checkpoint>,
}

/// A job on its back end, with one of its schemes.
pub(super) struct Running<'a> {
    pub prepared: &'a Prepared,
    pub scheme: &'a Scheme,
    pub engine: &'a Engine<'a>,
    device: &'a dyn Backend,
    pub finished: &'a mut Finished,
    /// Whether a failure has been traced to f32, in a job that may run again in f64.
    has_lost_precision: &'a AtomicBool,
}

/// A filter that has run, with the position of its parameter vector.
pub(super) struct Ended<'a> {
    pub index: usize,
    pub tally: Tally,
    pub member: Member,
    /// What it went on from, and at which row.
    pub snapshot: Option<(&'a Snapshot, usize)>,
}

impl Prepared {
    /// None if `work` failed for a loss of precision.
    pub(super) fn running<T>(
        &self,
        device: &dyn Backend,
        watch: &Watch,
        work: impl FnOnce(&mut Running) -> Result<T>,
    ) -> Result<Option<(T, Finished)>> {
        let outcome = Outcome { warnings: self.warnings.clone(), ..Outcome::default() };
        let mut finished = Finished { outcome, checkpoint: None };
        let engine = Engine {
            backend: &self.scheme.on(device),
            staged: self.staged.clone(),
            threshold: self.resample_threshold(),
            cancel: watch.cancel.clone(),
            report: watch.report,
            journal: watch.journal,
        };
        let has_lost_precision = AtomicBool::new(false);
        let result = work(&mut Running {
            prepared: self,
            scheme: &self.scheme,
            engine: &engine,
            device,
            finished: &mut finished,
            has_lost_precision: &has_lost_precision,
        });
        match result {
            Err(error) if error.code == Code::InvalidOperation && has_lost_precision.into_inner() => Ok(None),
            result => Ok(Some((result?, finished))),
        }
    }
}

impl Running<'_> {
    pub fn run(&mut self) -> Result<()> {
        match &self.prepared.work {
            Work::Filter { particles, vectors } => self.filter(*particles, vectors),
            Work::Likelihood(likelihood) => {
                self.likelihood(likelihood, &likelihood.run(self.engine, 0..likelihood.filters())?)
            }
            Work::Simulate { paths, vectors } => self.simulate(*paths, vectors),
            Work::Smooth(smooth) => self.smooth(smooth),
            Work::Forecast(forecast) => self.forecast(forecast),
            Work::Fit(fit) => self.fit(fit),
        }
    }

    /// Does a part of the work with another scheme.
    pub fn using<T>(&mut self, scheme: &Scheme, work: impl FnOnce(&mut Running) -> Result<T>) -> Result<T> {
        let engine = Engine { backend: &scheme.on(self.device), staged: scheme.staged.clone(), ..self.engine.clone() };
        work(&mut Running { scheme, engine: &engine, finished: self.finished, ..*self })
    }

    pub fn set_times(&mut self, rows: Range<usize>) {
        let (timeline, outcome) = (&self.prepared.staged.timeline, &mut self.finished.outcome);
        outcome.dates =
            timeline.has_dates.then(|| timeline.times[rows.clone()].iter().copied().map(format_date).collect());
        outcome.time = Some(timeline.times[rows].to_vec());
    }

    /// The checkpoint's filters, with room for the columns of this job.
    pub fn resumed_snapshots(&self) -> Vec<Snapshot> {
        let mut snapshots =
            self.prepared.resumed.as_ref().map(|checkpoint| checkpoint.snapshots.clone()).unwrap_or_default();
        snapshots
            .iter_mut()
            .for_each(|each| each.planes.resize(self.prepared.staged.plan.planes, vec![0; each.log_weights.len()]));
        snapshots
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.prepared.job.checkpoint == Some(true)
    }

    pub fn keep_checkpoint(&mut self, mut snapshots: Vec<Snapshot>, fit: Option<State>) {
        let staged = &self.prepared.staged;
        for snapshot in &mut snapshots {
            snapshot.planes.truncate(staged.program.state_planes(staged.plan.precision));
            if !snapshot.tally.is_running() {
                // What a failed filter holds depends on the back end.
                snapshot.planes.iter_mut().for_each(|plane| plane.fill(0));
                snapshot.log_weights.fill(0.0);
            }
        }
        self.finished.checkpoint = Some(Checkpoint::new(
            &self.prepared.job,
            staged.plan.precision,
            self.prepared.rows.clone(),
            snapshots,
            fit,
        ));
    }

    /// Runs a failed filter again on the CPU, from how it was before a row, to say where and why it failed.
    pub fn explain(&self, particles: usize, fate: Fate, start: Option<(Start, usize)>) -> Result<(usize, String)> {
        let cpu = Cpu::default();
        let engine = Engine { backend: &self.scheme.on(&cpu), ..self.engine.quiet() };
        let failure = explain::Failure { engine: &engine, model: &self.prepared.model, particles, fate };
        let Some((start, first_row)) = start else { return Ok((failure.row(), failure.brief())) };
        let diagnosis = failure.diagnose(start, first_row)?;
        self.has_lost_precision.fetch_or(diagnosis.is_precision_loss && self.prepared.may_widen(), Ordering::Relaxed);
        Ok((failure.row(), diagnosis.message))
    }

    /// Lists the failures of many parameter vectors. That of a single one is an error, or a warning if it only
    /// makes the likelihood zero.
    pub fn note_failures<'e>(
        &mut self,
        particles: usize,
        ended: impl Iterator<Item = Ended<'e>>,
        of_many: Option<usize>,
    ) -> Result<()> {
        let (timeline, mut failures) = (&self.prepared.staged.timeline, Vec::new());
        let mut diagnosed_row_count = 0;
        for Ended { index, tally, member, snapshot } in ended.filter(|ended| !ended.tally.is_running()) {
            let members = [member];
            let start = snapshot.map_or((Start::New(&members), 0), |(snapshot, row)| {
                (Start::Resumed(std::slice::from_ref(snapshot)), row)
            });
            let (row, message) = self.explain(particles, tally.fate, (failures.len() < EXPLAINED).then_some(start))?;
            let is_invalid = matches!(tally.fate, Fate::Invalid(_));
            if is_invalid && failures.len() >= EXPLAINED && self.prepared.may_widen() {
                // A state beyond its bound looks like any other invalid operation, until it is diagnosed.
                diagnosed_row_count += row + 1;
                if diagnosed_row_count <= MAX_DIAGNOSED_ROWS {
                    self.explain(particles, tally.fate, Some(start))?;
                } else {
                    self.has_lost_precision.store(true, Ordering::Relaxed);
                }
            }
            if (is_invalid && of_many.is_none()) || self.has_lost_precision.load(Ordering::Relaxed) {
                return Err(Error::new(Code::InvalidOperation, message));
            }
            let code = if is_invalid { "invalid_operation" } else { "impossible_observation" };
            failures.push(Failure {
                index,
                row: timeline.rows_before + row + 1,
                time: timeline.times[row],
                code,
                message,
            });
        }
        let outcome = &mut self.finished.outcome;
        outcome.warnings.extend(failures.first().map(|first| match of_many {
            Some(count) => format!(
                "{} of {count} parameter vectors failed; at index {}, {}",
                failures.len(),
                first.index,
                first.message
            ),
            None => first.message.clone(),
        }));
        outcome.failures = (of_many.is_some() || !failures.is_empty()).then_some(failures);
        Ok(())
    }

    pub fn note_collapses(&mut self, particles: usize, tallies: &[Tally]) {
        let timeline = &self.prepared.staged.timeline;
        let collapsed: Vec<[u32; 2]> =
            tallies.iter().filter(|tally| tally.is_running()).map(|tally| tally.least_ess).collect();
        let collapsed: Vec<[u32; 2]> = collapsed
            .into_iter()
            .filter(|&[ess, row]| (ess as usize) < (particles / 20).min(10) && row as usize >= timeline.rows_before)
            .collect();
        // In a pool with equal weights, a few filters count for little.
        let least = if self.prepared.job.parameter_draws.is_some() { tallies.len() / 20 } else { 0 };
        if let Some(&[ess, row]) = collapsed.iter().min().filter(|_| collapsed.len() > least) {
            let among = if tallies.len() > 1 {
                format!(" in {} of {} filters, at worst", collapsed.len(), tallies.len())
            } else {
                String::new()
            };
            let remedy = match self.suggest_exact_method() {
                Some(setting) => format!("the model is linear-Gaussian, so {setting} gives the exact result"),
                None => "check that row for an outlier, or use more particles or more noise in the observation".into(),
            };
            self.finished.outcome.warnings.push(format!(
                "the effective sample size collapsed{among} to {ess} of {particles} particles at {}, so the results from there on are \
                 unreliable: {remedy}",
                timeline.place(row as usize - timeline.rows_before)
            ));
        }
    }

    /// The fields that replace this job's particles by a Kalman filter, if the model allows one.
    fn suggest_exact_method(&self) -> Option<&'static str> {
        let compiled = self.prepared.model.compile(Purpose::Likelihood, &self.prepared.gridded).ok()?;
        Structure::linear(&compiled.program).ok()?;
        Some(match self.prepared.job.task {
            Task::Smooth => "the method `rts`, which smooths the `kalman` filter,",
            Task::Fit => "the method `smc2` with the filter `kalman`",
            _ => "the method `kalman`",
        })
    }

    /// Notes what became of the filters of a task that has no result unless one got through.
    pub fn need_survivors(
        &mut self,
        particles: usize,
        members: &[Member],
        tallies: &[Tally],
        task: &str,
    ) -> Result<()> {
        let ended = tallies.iter().zip(members).enumerate();
        let ended =
            ended.map(|(index, (&tally, member))| Ended { index, tally, member: member.clone(), snapshot: None });
        self.note_failures(particles, ended, self.prepared.job.parameter_draws.as_ref().map(|_| members.len()))?;
        if !tallies.iter().any(Tally::is_running) {
            let cause = self.finished.outcome.warnings.last().cloned().unwrap_or_default();
            return Err(Error::new(Code::InvalidOperation, format!("there is nothing to {task}: {cause}")));
        }
        self.note_collapses(particles, tallies);
        Ok(())
    }

    fn filter(&mut self, particles: usize, vectors: &[Vec<f64>]) -> Result<()> {
        let (job, members, snapshots) = (&self.prepared.job, members(vectors), self.resumed_snapshots());
        let particles = snapshots.first().map_or(particles, |snapshot| snapshot.log_weights.len());
        let start = if snapshots.is_empty() { Start::New(&members) } else { Start::Resumed(&snapshots) };
        let filtered = filter::run(
            self.engine,
            particles,
            start,
            0..self.engine.staged.rows(),
            &self.prepared.report,
            self.wants_checkpoint(),
        )?;
        let ended = filtered.tallies.iter().zip(members).enumerate();
        let ended = ended.map(|(index, (&tally, member))| Ended {
            index,
            tally,
            member,
            snapshot: snapshots.get(index).zip(Some(0)),
        });
        let ended = ended.filter(|ended| ended.snapshot.is_none_or(|(snapshot, _)| snapshot.tally.is_running()));
        self.note_failures(particles, ended, job.parameter_draws.as_ref().map(|_| vectors.len()))?;
        self.note_collapses(particles, &filtered.tallies);
        self.set_times(0..filtered.ess.len());
        if self.wants_checkpoint() && filtered.log_likelihood == f64::NEG_INFINITY {
            let cause = self.finished.outcome.warnings.last().cloned().unwrap_or_default();
            return Err(Error::new(Code::InvalidOperation, format!("there is nothing to checkpoint: {cause}")));
        } else if self.wants_checkpoint() {
            self.keep_checkpoint(filtered.snapshots, None);
        }
        let outcome = &mut self.finished.outcome;
        outcome.log_likelihood = Some(Each::One(Logarithm(filtered.log_likelihood)));
        (outcome.log_likelihood_increments, outcome.ess) =
            (Some(filtered.increments), self.scheme.weighs().then_some(filtered.ess));
        (outcome.filtered, outcome.predicted) =
            (Some(filtered.filtered), (job.predicted == Some(true)).then_some(filtered.predicted));
        Ok(())
    }

    /// Makes the result of a `likelihood` from the tallies of all its filters.
    pub fn likelihood(&mut self, likelihood: &Likelihood, tallies: &[Tally]) -> Result<()> {
        let (job, &Likelihood { particles, ref vectors, replicates, .. }) = (&self.prepared.job, likelihood);
        // One replicate that finds a likelihood of zero is only noise. One that is invalid fails its vector.
        let failed = |tallies: &[Tally]| {
            let invalid = tallies.iter().position(|tally| matches!(tally.fate, Fate::Invalid(_)));
            invalid.or((!tallies.iter().any(Tally::is_running)).then_some(0))
        };
        let ended = tallies.chunks(replicates).enumerate().filter_map(|(index, own)| {
            failed(own).map(|replicate| Ended {
                index,
                tally: own[replicate],
                member: likelihood.member(index * replicates + replicate),
                snapshot: None,
            })
        });
        self.note_failures(particles, ended, job.batch.as_ref().map(|_| vectors.len()))?;
        self.note_collapses(particles, tallies);
        let pooled =
            |own: &[Tally]| if failed(own).is_some() { (f64::NEG_INFINITY, None) } else { likelihood::pool(own) };
        let (values, errors) =
            tallies.chunks(replicates).map(pooled).map(|(value, error)| (Logarithm(value), error)).unzip();
        self.finished.outcome.log_likelihood = Some(Each::new(values, job.batch.is_some()));
        self.finished.outcome.log_likelihood_se = job.replicates.map(|_| Each::new(errors, job.batch.is_some()));
        Ok(())
    }

    fn simulate(&mut self, paths: usize, vectors: &[Vec<f64>]) -> Result<()> {
        let (members, Prepared { staged, report, .. }) = (members(vectors), self.prepared);
        let simulated = simulate::run(self.engine, Start::New(&members), 0..staged.rows(), paths, &report.columns)?;
        let ended = simulated.tallies.iter().zip(members).map(|(&tally, member)| Ended {
            index: 0,
            tally,
            member,
            snapshot: None,
        });
        self.note_failures(simulated.particles, ended, None)?;
        self.set_times(0..staged.rows());
        let names = report.columns.iter().map(|&column| staged.program.columns[column].name.clone());
        self.finished.outcome.simulated = Some(names.zip(simulated.values).collect());
        Ok(())
    }
}

pub(super) fn members(vectors: &[Vec<f64>]) -> Vec<Member> {
    (0..).zip(vectors).map(|(stream, vector)| Member { parameters: vector.clone(), stream }).collect()
}
