//! Takes one particle through the rows in f32 and f64, and judges the difference.
//!
//! A trial is one evaluation of a row. Most rows take one. If that looks wrong, more trials from the same parent tell a
//! loss of precision from chance: two draws that happen to be close, or a count that rounding tips to the next integer.

use super::tolerance::{History, Quantity};
use super::{Subject, Verdict};
use crate::error::Result;
use crate::ir::paired::{PairedEvaluator, PairedValue};
use crate::ir::{Id, Program, Role, StateBounds, Timeline, Type};

/// A row is judged after this many trials, and goes on to the next count unless all of them pass.
const TRIAL_COUNTS: [usize; 3] = [1, 5, 32];
/// A value has lost precision if this many trials reject it, and at least a quarter of those in which it moved.
const MIN_REJECTION_COUNT: usize = 3;
/// An audit that needs more trials than these for each row, and beside that, has rounding at the tolerance throughout.
const MAX_TRIALS_PER_ROW: usize = 4;
const SPARE_TRIALS: usize = 256;
/// The nodes to evaluate for one subject, about a second's worth. One that is too long to audit runs in f64.
const MAX_NODE_COUNT: u64 = 200_000_000;

pub struct Auditor<'a> {
    program: &'a Program,
    timeline: &'a Timeline,
    evaluator: PairedEvaluator<'a>,
    /// The states, then the outputs, then the log-density.
    nodes: Vec<Id>,
    quantities: Vec<Quantity>,
    /// By position in `nodes`.
    histories: Vec<History>,
    noise_scales: Vec<f64>,
    /// The particle before the current row.
    states: Vec<PairedValue>,
    /// The values of `nodes` in each trial of the current row that is finite in f64, end to end.
    trials: Vec<PairedValue>,
    remaining_trial_count: usize,
}

impl<'a> Auditor<'a> {
    pub fn new(program: &'a Program, timeline: &'a Timeline) -> Self {
        let mut nodes = Vec::new();
        let mut quantities = Vec::new();
        for column in &program.columns {
            quantities.push(match column.role {
                Role::State if column.name.is_empty() => Quantity::InternalState,
                Role::State => Quantity::State,
                Role::Output => Quantity::Output,
                Role::Observation(_) if program.terms.is_empty() => Quantity::Output,
                _ => continue,
            });
            nodes.push(column.value);
        }
        nodes.push(program.log_density);
        quantities.push(Quantity::LogDensity);
        Self {
            program,
            timeline,
            evaluator: PairedEvaluator::new(&program.graph, timeline, &nodes),
            noise_scales: vec![0.0; nodes.len()],
            nodes,
            quantities,
            histories: Vec::new(),
            states: Vec::new(),
            trials: Vec::new(),
            remaining_trial_count: 0,
        }
    }

    /// Audits the first `row_count` rows.
    pub fn audit_subject(&mut self, subject: &Subject, row_count: usize) -> Result<Verdict> {
        self.start_subject(subject);
        self.remaining_trial_count = MAX_TRIALS_PER_ROW * row_count + SPARE_TRIALS;
        for row in 0..row_count {
            let loses_precision = self.judge_row(row)?;
            if loses_precision || self.remaining_trial_count == 0 || self.evaluator.remaining_node_count == 0 {
                return Ok(Verdict::F64);
            }
            self.advance_particle(row);
            if self.histories.iter().any(History::has_drifted) {
                return Ok(Verdict::F64);
            }
        }
        let mut bounds = StateBounds::new();
        for (column, history) in self.program.columns.iter().zip(&self.histories) {
            if history.quantity == Quantity::State && column.ty == Type::Real {
                bounds.insert(column.name.clone(), history.compute_bound(row_count));
            }
        }
        Ok(Verdict::F32(bounds))
    }

    /// The nodes that the last subject took.
    pub fn evaluated_node_count(&self) -> u64 {
        MAX_NODE_COUNT - self.evaluator.remaining_node_count
    }

    fn start_subject(&mut self, subject: &Subject) {
        self.evaluator.set_parameters(subject.parameters);
        self.evaluator.remaining_node_count = MAX_NODE_COUNT;
        self.histories = self.quantities.iter().copied().map(History::new).collect();
        self.states = vec![PairedValue::default(); self.program.states()];
        for (index, &value) in subject.states.iter().flatten().enumerate() {
            self.states[index] = PairedValue::from_exact(self.program.columns[index].ty, value);
            self.histories[index].record_value(value);
        }
    }

    /// Whether `row` loses precision. Leaves its trials and their noise scales for `advance_particle`.
    fn judge_row(&mut self, row: usize) -> Result<bool> {
        self.trials.clear();
        let mut finished_count = 0;
        for trial_count in TRIAL_COUNTS {
            for _ in finished_count..trial_count {
                self.run_trial(row)?;
            }
            finished_count = trial_count;
            if self.accepts_all_trials() {
                return Ok(false);
            }
        }
        Ok((0..self.nodes.len()).any(|position| self.is_lost(position)))
    }

    fn run_trial(&mut self, row: usize) -> Result<()> {
        self.remaining_trial_count = self.remaining_trial_count.saturating_sub(1);
        self.evaluator.run_row(row, &self.states)?;
        let start = self.trials.len();
        self.trials.extend(self.nodes.iter().map(|&id| self.evaluator.value(id)));
        // A row that fails in f64 as well says nothing about f32. Only the log-density may be infinite.
        let columns = &self.trials[start..self.trials.len() - 1];
        if columns.iter().any(|value| !value.double.is_finite() || !value.sibling.is_finite()) {
            self.trials.truncate(start);
        }
        Ok(())
    }

    /// Also updates `noise_scales`.
    fn accepts_all_trials(&mut self) -> bool {
        let mut is_accepted = true;
        if self.trials.len() == self.nodes.len() {
            for (position, &value) in self.trials.iter().enumerate() {
                self.noise_scales[position] = if value.noise().is_finite() { value.noise() } else { 0.0 };
                is_accepted &= !self.histories[position].rejects(value, self.noise_scales[position]);
            }
            return is_accepted;
        }
        for position in 0..self.nodes.len() {
            self.noise_scales[position] = self.estimate_noise(position);
            is_accepted &= self.count_rejections(position) == 0;
        }
        is_accepted
    }

    fn values_at(&self, position: usize) -> impl Iterator<Item = PairedValue> {
        self.trials.iter().copied().skip(position).step_by(self.nodes.len())
    }

    /// The median over the trials that have noise, or zero if none has.
    fn estimate_noise(&self, position: usize) -> f64 {
        let mut noises: Vec<f64> = self.values_at(position).map(PairedValue::noise).collect();
        noises.retain(|&noise| noise > 0.0 && noise.is_finite());
        noises.sort_by(f64::total_cmp);
        noises.get(noises.len() / 2).copied().unwrap_or(0.0)
    }

    fn count_rejections(&self, position: usize) -> usize {
        let history = &self.histories[position];
        self.values_at(position).filter(|&value| history.rejects(value, self.noise_scales[position])).count()
    }

    fn is_lost(&self, position: usize) -> bool {
        let moved = self.values_at(position).filter(|value| value.noise() > 0.0 || value.rounding_error() > 0.0);
        self.count_rejections(position) >= (moved.count() / 4).max(MIN_REJECTION_COUNT)
    }

    /// Goes on with the likelier child of the first trial, which keeps the particle near the data.
    fn advance_particle(&mut self, row: usize) {
        let Some((log_density, values)) = self.trials.get(..self.nodes.len()).and_then(<[_]>::split_last) else {
            return;
        };
        let takes_sibling = log_density.sibling > log_density.double;
        for (position, &value) in values.iter().enumerate() {
            let history = &mut self.histories[position];
            let noise = self.noise_scales[position];
            let is_accepted = !history.rejects(value, noise);
            let child = if takes_sibling { value.sibling } else { value.double };
            history.record_value(value.double);
            history.record_value(value.sibling);
            let Some(state) = self.states.get_mut(position) else { continue };
            let ty = self.program.columns[position].ty;
            // Noise would part the two precisions by chaos alone. Without it, f32 keeps its own value and its errors.
            let keeps_error = is_accepted && noise == 0.0 && ty == Type::Real;
            *state = if keeps_error { value } else { PairedValue::from_exact(ty, child) };
            // The spread of `initial` is not the noise of a step.
            let is_step = is_accepted && !self.timeline.starts(row);
            if is_step && noise > 0.0 && ty == Type::Real && history.quantity == Quantity::State {
                history.record_noise(value, noise);
            }
        }
    }
}
