//! Gaussian filters as a bank. Each counts as one particle whose states are its values.

use super::evidence::fate;
use super::filter::Filter;
use super::lanes::Lanes;
use super::number::{Number, Wide};
use super::report::Reporter;
use super::{Gaussian, Runner, Variant};
use crate::bank::weights::accumulate;
use crate::bank::{Backend, Bank, Cancel, Fork, Member, Request, Setup, Snapshot, Summary, Tally};
use crate::cpu::Cpu;
use crate::error::Result;
use crate::ir::Role;
use rayon::prelude::*;
use std::f64::consts::LOG2_E;
use std::ops::Range;

/// The work (see `Staged::row_cost`) under which threads cost more to wake than they save.
const PARALLEL_WORK: f64 = 1e7;

#[derive(Clone, Default)]
pub struct Slot {
    pub member: Member,
    pub tally: Tally,
    pub values: Vec<f64>,
    /// The last row, and the values before its observations if those are wanted.
    pub row: usize,
    pub predicted: Vec<f64>,
    /// For a smoother: the values at every row.
    smoothed: Vec<f64>,
}

pub struct Filters<'a> {
    gaussian: &'a Gaussian,
    device: &'a dyn Backend,
    setup: Setup,
    slots: Vec<Slot>,
    cpu: Cpu,
    filter: Option<Filter<'a>>,
    wide: Option<Filter<'a, Wide>>,
    lanes: Option<Lanes<'a>>,
    reporter: Reporter<'a>,
    summaries: Vec<Summary>,
}

impl<'a> Filters<'a> {
    pub fn new(gaussian: &'a Gaussian, device: &'a dyn Backend, setup: Setup) -> Self {
        let cpu = Cpu::default();
        let (slots, reporter) = (vec![Slot::default(); setup.filters], Reporter::new(gaussian, device, setup.clone()));
        Self {
            gaussian,
            device,
            setup,
            slots,
            cpu,
            filter: Filter::new(gaussian, cpu),
            wide: Filter::new(gaussian, cpu),
            lanes: None,
            reporter,
            summaries: Vec::new(),
        }
    }
}

/// Takes as many filters as `T` has lanes through rows.
#[inline(always)]
fn advance<T: Number>(
    filter: &mut Filter<T>,
    slots: &mut [&mut Slot],
    rows: Range<usize>,
    cancel: &Cancel,
) -> Result<()> {
    let (staged, last) = (&filter.gaussian.staged, slots.len() - 1);
    let parameters =
        (0..slots[0].member.parameters.len()).map(|at| T::from_fn(|lane| slots[lane.min(last)].member.parameters[at]));
    filter.begin(parameters.collect(), |at| T::from_fn(|lane| slots[lane.min(last)].values[at]));
    let predicts = staged.program.columns[filter.gaussian.values()..].iter().any(|each| each.role == Role::PriorWeight);
    let (mut predicted, mut running) = (Vec::new(), (1 << slots.len()) - 1);
    // The sum and its rounding error, as a tally keeps them.
    let mut sums = [0, 1].map(|part| T::from_fn(|lane| slots[lane.min(last)].tally.sum[part]));
    for row in rows {
        cancel.check()?;
        let log_density = filter.step(row, predicts.then_some(&mut predicted)).log_density();
        let ended = running & !log_density.bits(f64::is_finite);
        for (lane, slot) in slots.iter_mut().enumerate().filter(|(lane, _)| ended != 0 && ended >> lane & 1 == 1) {
            slot.tally.fate = fate(log_density.at(lane), staged.timeline.rows_before + row);
        }
        running &= !ended;
        if running == 0 {
            return Ok(());
        }
        sums = accumulate(sums, log_density * log_density.literal(LOG2_E));
    }
    let values = filter.values();
    for (lane, slot) in slots.iter_mut().enumerate().filter(|(_, slot)| slot.tally.is_running()) {
        slot.values.iter_mut().zip(values).for_each(|(own, value)| *own = value.at(lane));
        slot.predicted = predicted.iter().map(|value| value.at(lane)).collect();
        (slot.tally.sum, slot.tally.ess) = (sums.map(|part| part.at(lane)), 1.0);
    }
    Ok(())
}

/// Does `work` on one group of slots after another, with `own` or with a filter like it for each thread.
fn share_out<'a, T: Number>(
    own: &mut Filter<'a, T>,
    slots: &mut [&mut Slot],
    cpu: Cpu,
    is_worth_threads: bool,
    work: impl Fn(&mut Filter<'a, T>, &mut [&mut Slot]) -> Result<()> + Sync,
) -> Result<()> {
    if !is_worth_threads || slots.len() <= T::LANES {
        return slots.chunks_mut(T::LANES).try_for_each(|slots| work(own, slots));
    }
    let (gaussian, least) = (own.gaussian, slots.len() / (8 * T::LANES * rayon::current_num_threads()));
    let new = || Filter::new(gaussian, cpu).expect("there is one like it");
    slots.par_chunks_mut(T::LANES).with_min_len(least.max(1)).try_for_each_init(new, &work)
}

impl Slot {
    /// A smoother does all its work for the first row that it is asked for.
    fn recall(&mut self, gaussian: &Gaussian, filter: &mut Filter, row: usize, cancel: &Cancel) -> Result<()> {
        if self.tally.ess == 0.0 {
            match gaussian.forward(filter, &self.member.parameters, cancel)? {
                Ok((all, log_likelihood)) => {
                    self.smoothed = all;
                    self.tally.add(log_likelihood);
                }
                Err(fate) => {
                    self.tally.fate = fate;
                    return Ok(());
                }
            }
            gaussian.smooth(filter, &mut self.smoothed, cancel)?;
        }
        self.values.copy_from_slice(&self.smoothed[row * gaussian.values()..][..gaussian.values()]);
        Ok(())
    }
}

impl Bank for Filters<'_> {
    fn reset(&mut self, first: usize, members: &[Member]) -> Result<()> {
        for (slot, member) in self.slots[first..].iter_mut().zip(members) {
            *slot = Slot { member: member.clone(), values: vec![0.0; self.gaussian.values()], ..Slot::default() };
        }
        Ok(())
    }

    fn advance(&mut self, slots: Range<usize>, rows: Range<usize>) -> Result<()> {
        let (gaussian, cancel) = (self.gaussian, &self.setup.cancel);
        let mut slots: Vec<&mut Slot> = self.slots[slots].iter_mut().filter(|slot| slot.tally.is_running()).collect();
        if rows.is_empty() || slots.is_empty() {
            return Ok(());
        }
        slots.iter_mut().for_each(|slot| slot.row = rows.end - 1);
        if let Runner::Lanes(staged) = &gaussian.runner {
            let lanes = match &mut self.lanes {
                Some(lanes) => lanes,
                none => none.insert(Lanes::open(self.device, staged, &self.setup)?),
            };
            return lanes.advance(&mut slots, rows);
        }
        let is_whole = gaussian.variant == Variant::Smoother && rows.start == 0;
        let share = if is_whole { 1.0 } else { rows.len() as f64 / gaussian.staged.rows() as f64 };
        let (cpu, is_worth_threads) = (self.cpu, slots.len() as f64 * share * gaussian.cost() > PARALLEL_WORK);
        match (&mut self.filter, &mut self.wide) {
            (Some(filter), _) if gaussian.variant == Variant::Smoother => {
                share_out(filter, &mut slots, cpu, is_worth_threads, |filter, slots| {
                    slots[0].recall(gaussian, filter, rows.end - 1, cancel)
                })
            }
            (Some(filter), _) => share_out(filter, &mut slots, cpu, is_worth_threads, |filter, slots| {
                cpu.vectorize(
                    #[inline(always)]
                    || advance(filter, slots, rows.clone(), cancel),
                )
            }),
            (_, wide) => share_out(
                wide.as_mut().expect("the model has blocks"),
                &mut slots,
                cpu,
                is_worth_threads,
                |filter, slots| {
                    cpu.vectorize(
                        #[inline(always)]
                        || advance(filter, slots, rows.clone(), cancel),
                    )
                },
            ),
        }
    }

    fn tallies(&mut self, slots: Range<usize>) -> Result<Vec<Tally>> {
        Ok(self.slots[slots].iter().map(|slot| slot.tally).collect())
    }

    fn fork(&mut self, forks: &[Fork]) -> Result<()> {
        for fork in forks {
            self.slots[fork.to] = self.slots[fork.from].clone();
            self.slots[fork.to].member.stream = fork.stream;
        }
        Ok(())
    }

    fn summarise(&mut self, request: &Request) -> Result<()> {
        let slots = &self.slots[request.first..];
        self.summaries.push(Summary { tally: slots[0].tally, marginals: self.reporter.marginals(slots, request)? });
        Ok(())
    }

    fn summaries(&mut self) -> Result<Vec<Summary>> {
        Ok(std::mem::take(&mut self.summaries))
    }

    fn export(&mut self, slots: Range<usize>) -> Result<Vec<Snapshot>> {
        let staged = &self.gaussian.staged;
        let snapshot = |slot: &Slot| {
            let mut snapshot = Snapshot { tally: slot.tally, ..Snapshot::blank(staged, slot.member.clone(), 1) };
            slot.values.iter().enumerate().for_each(|(column, &value)| snapshot.set(staged, column, 0, value));
            snapshot
        };
        Ok(self.slots[slots].iter().map(snapshot).collect())
    }

    fn import(&mut self, first: usize, snapshots: &[Snapshot]) -> Result<()> {
        for (slot, snapshot) in self.slots[first..].iter_mut().zip(snapshots) {
            let values = (0..self.gaussian.values()).map(|column| snapshot.value(&self.gaussian.staged, column, 0));
            *slot = Slot {
                member: snapshot.member.clone(),
                tally: snapshot.tally,
                values: values.collect(),
                ..Slot::default()
            };
        }
        Ok(())
    }
}
