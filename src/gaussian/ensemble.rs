//! The ensemble Kalman filter, in its serial square-root form. A bank moves the members, and the host updates them.

use super::angles::{compute_alignment, extract_turns, sum_other_images};
use super::evidence::{Evidence, fate};
use super::exact::Resolution;
use crate::bank::adapters::pass_on;
use crate::bank::{Backend, Bank, Fork, Member, Request, Setup, Snapshot, Summary, Tally};
use crate::error::{Code, Error, Result};
use crate::ir::{Program, Staged, Timeline, Type};
use crate::math::Precision;
use crate::math::joint::Joint;
use crate::rewrite::{self, ResultLayout, Structure};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

/// A model, ready for ensembles: see [`rewrite::ensemble`].
pub struct Ensemble {
    pub staged: Arc<Staged>,
    reporting: Arc<Staged>,
    /// The states that are random.
    states: Vec<usize>,
    layout: ResultLayout,
}

impl Ensemble {
    pub fn new(source: &Program, structure: &Structure, timeline: &Timeline, precision: Precision) -> Result<Self> {
        let stage = |program| Staged::new(program, timeline.clone(), precision).map(Arc::new);
        let (program, layout) = rewrite::ensemble(source, structure)?;
        let reporting = stage(rewrite::reporting(source)?)?;
        Ok(Self { staged: stage(program)?, reporting, states: structure.states.clone(), layout })
    }

    pub fn open<'a>(&'a self, device: &'a dyn Backend, setup: Setup) -> Result<Box<dyn Bank + 'a>> {
        let open = |staged: &Arc<Staged>| {
            device.open(Setup { staged: staged.clone(), threshold: 0.0, is_inspected: true, ..setup.clone() })
        };
        let reporting = setup.is_inspected.then(|| open(&self.reporting)).transpose()?;
        Ok(Box::new(Filters { ensemble: self, inner: open(&self.staged)?, reporting, row: 0, summaries: Vec::new() }))
    }

    /// Each member's value of the observation's result with this index.
    fn read_result(&self, snapshot: &Snapshot, result: usize) -> Vec<f64> {
        snapshot.column(&self.staged, self.reporting.program.columns.len() + result)
    }

    /// Each member's value of a state, with no jumps of whole turns between them.
    fn read_state(&self, snapshot: &Snapshot, state: usize) -> Vec<f64> {
        let values = snapshot.column(&self.staged, state);
        if !self.layout.is_discontinuous_angle[state] {
            return values;
        }
        values.iter().zip(compute_alignment(&values)).map(|(angle, turns)| angle - turns).collect()
    }

    /// Each member's residual of a measurement. Differences of angles are wrapped as their mean is.
    fn read_residual(&self, snapshot: &Snapshot, measurement: usize) -> Vec<f64> {
        let mut residuals = self.read_result(snapshot, 3 * measurement);
        for &(difference, coefficient) in &self.layout.measurements[measurement].angle_terms {
            let difference = self.layout.angle_differences[difference];
            let jumps = match difference.discontinuous_part {
                Some(part) => compute_alignment(&self.read_result(snapshot, part)),
                None => vec![0.0; residuals.len()],
            };
            let unwrapped = self.read_result(snapshot, difference.unwrapped);
            let total: f64 = unwrapped.iter().zip(&jumps).map(|(angle, jump)| angle - jump).sum();
            let turns = extract_turns(total / residuals.len() as f64);
            for ((residual, jump), coefficient) in
                residuals.iter_mut().zip(jumps).zip(self.read_result(snapshot, coefficient))
            {
                *residual -= coefficient * (turns + jump);
            }
        }
        residuals
    }

    /// The members' deviations from their mean are the loadings of a joint law of the states and the residuals.
    fn update(&self, snapshot: &mut Snapshot, row: usize) {
        let (staged, members) = (&*self.staged, snapshot.log_weights.len());
        let (columns, scale) = (&staged.program.columns, (members as f64 - 1.0).sqrt());
        let first_result = self.reporting.program.columns.len();
        let is_present = |measurement: &usize| snapshot.value(staged, first_result + 3 * measurement + 2, 0) != 0.0;
        let measurements: Vec<usize> = (0..self.layout.measurements.len()).filter(is_present).collect();
        let states = if measurements.is_empty() { &[][..] } else { &self.states[..] };
        let (mut joint, mut means, mut floors) = (Joint::new(0.0), Vec::new(), Vec::new());
        joint.reset(states.len() + measurements.len(), members, 0);
        let state_values = states.iter().map(|&state| self.read_state(snapshot, state));
        let residuals = measurements.iter().map(|&measurement| self.read_residual(snapshot, measurement));
        let mut magnitudes = Vec::new();
        for (variable, values) in state_values.chain(residuals).enumerate() {
            let first = values[0];
            let mean = first + values.iter().map(|value| value - first).sum::<f64>() / members as f64;
            joint
                .row_mut(variable)
                .iter_mut()
                .zip(&values)
                .for_each(|(loading, value)| *loading = (value - mean) / scale);
            means.push(mean);
            floors.push(if values.iter().all(|&value| value >= 0.0) { 0.0 } else { f64::MIN });
            magnitudes.push(mean.abs() + joint.variance(variable).sqrt());
        }
        let epsilon = if staged.plan.precision == Precision::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let mut evidence = Evidence::new(snapshot.value(staged, columns.len() - 1, 0));
        let mut has_exact = false;
        for (variable, &measurement) in (states.len()..).zip(&measurements) {
            let layout = &self.layout.measurements[measurement];
            let sds = self.read_result(snapshot, 3 * measurement + 1);
            let sd = (sds.iter().map(|sd| sd * sd).sum::<f64>() / members as f64).sqrt();
            let mut residual = means[variable];
            if layout.is_angle {
                residual -= extract_turns(residual + joint.shifts[variable]);
            }
            if let Some(magnitude) = layout.magnitude.filter(|_| sd == 0.0) {
                has_exact = true;
                let magnitude = self.read_result(snapshot, magnitude).iter().sum::<f64>() / members as f64;
                let resolution = Resolution::from_magnitude(magnitude, epsilon);
                if resolution.test_redundancy(1.0, joint.variance(variable)) == 1.0 {
                    evidence.rest += resolution.log_probability(1.0, residual + joint.shifts[variable]);
                    continue;
                }
            }
            let innovation = joint.observe_in_place(variable, residual, sd);
            evidence.add(innovation, 1.0, None);
            if layout.is_angle {
                evidence.rest += sum_other_images(innovation.residual, innovation.variance, 1.0);
            }
        }
        for (variable, &column) in states.iter().enumerate() {
            let mut mean = means[variable] + joint.shifts[variable];
            if has_exact {
                // A state that the row has determined loses its rounding error, which a later row would take for a variance.
                let resolution = Resolution::from_magnitude(magnitudes[variable], epsilon);
                let is_known = resolution.test_redundancy(1.0, joint.variance(variable));
                joint.scale_row(variable, 1.0 - is_known);
                mean *= 1.0 - resolution.test_redundancy(is_known, mean * mean);
            }
            let values = joint.row(variable).iter().map(|loading| mean + loading * scale);
            // A count stays whole, and one that was never negative stays so.
            let held =
                |value: f64| if columns[column].ty == Type::Int { value.round().max(floors[variable]) } else { value };
            snapshot.set_column(staged, column, values.map(held));
        }
        snapshot.tally.fate = fate(evidence.log_density(), staged.timeline.rows_before + row);
        if snapshot.tally.is_running() {
            snapshot.tally.add(evidence.log_density());
            snapshot.tally.round_sum(staged.plan.precision);
        }
    }
}

struct Filters<'a> {
    ensemble: &'a Ensemble,
    inner: Box<dyn Bank + 'a>,
    /// It works out the outputs again, from the states as the update left them.
    reporting: Option<Box<dyn Bank + 'a>>,
    row: usize,
    summaries: Vec<Summary>,
}

impl Bank for Filters<'_> {
    pass_on! {
        reset(first: usize, members: &[Member]) -> ();
        tallies(slots: Range<usize>) -> Vec<Tally>;
        fork(forks: &[Fork]) -> ();
        export(slots: Range<usize>) -> Vec<Snapshot>;
        import(first: usize, snapshots: &[Snapshot]) -> ();
    }

    fn advance(&mut self, slots: Range<usize>, rows: Range<usize>) -> Result<()> {
        for row in rows {
            self.inner.advance(slots.clone(), row..row + 1)?;
            let (mut snapshots, ensemble) = (self.inner.export(slots.clone())?, self.ensemble);
            snapshots.par_iter_mut().filter(|each| each.tally.is_running()).for_each(|each| ensemble.update(each, row));
            self.inner.import(slots.start, &snapshots)?;
            self.row = row;
        }
        Ok(())
    }

    fn summarise(&mut self, request: &Request) -> Result<()> {
        let slots = request.first..request.first + request.scales.len();
        let tallies = self.inner.tallies(slots.clone())?;
        let bank = match self.reporting.as_mut().filter(|_| request.weights.is_none()) {
            None => &mut self.inner,
            Some(bank) => {
                let (mut snapshots, staged) = (self.inner.export(slots.clone())?, &self.ensemble.reporting);
                snapshots.iter_mut().for_each(|snapshot| snapshot.planes.truncate(staged.plan.planes));
                bank.import(slots.start, &snapshots)?;
                bank.advance(slots.clone(), self.row..self.row + 1)?;
                if bank.tallies(slots)?.iter().zip(&tallies).any(|(after, before)| after.fate != before.fate) {
                    let place = staged.timeline.place(self.row);
                    return Err(Error::new(
                        Code::InvalidOperation,
                        format!("at {place}, the update moved a member to where an output is invalid"),
                    ));
                }
                bank
            }
        };
        bank.summarise(request)?;
        self.summaries.extend(bank.summaries()?.into_iter().map(|summary| Summary { tally: tallies[0], ..summary }));
        Ok(())
    }

    fn summaries(&mut self) -> Result<Vec<Summary>> {
        Ok(std::mem::take(&mut self.summaries))
    }
}
