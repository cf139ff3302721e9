//! Says why a filter failed.
//!
//! Kernels only report the row. Since every back end gives the same bits, the filter can be run again up to that row,
//! and its particles then taken through it one at a time, with every check and value in view.

use super::Engine;
use super::filter::Start;
use crate::bank::reference::{Mover, Particle, parents};
use crate::bank::weights::DEAD;
use crate::bank::{Fate, Snapshot};
use crate::compile::Model;
use crate::error::{Result, readable};
use crate::ir::evaluate::{Evaluator, Fault};
use crate::ir::{ROW, Role, Type, Varies};
use crate::math::Precision;

/// The work (see `Staged::row_cost`) to spend on particles one at a time: about a second.
const SEARCH_WORK: u64 = 1_000_000_000;
/// Enough particles to tell which observation rules all of them out.
const WITNESSES: usize = 512;
/// The most states or parameters that a message lists.
const LISTED: usize = 12;

/// The failure of one filter.
pub struct Failure<'a> {
    pub engine: &'a Engine<'a>,
    pub model: &'a Model,
    pub particles: usize,
    pub fate: Fate,
}

/// Why a filter failed.
pub struct Diagnosis {
    pub message: String,
    /// Whether f32 is to blame: in f64, and with no bounds on its states, the particle gets through the row.
    pub is_precision_loss: bool,
}

fn listed(values: impl Iterator<Item = (String, f64)>) -> String {
    let shown: Vec<String> =
        values.take(LISTED + 1).map(|(name, value)| format!("{name} = {}", readable(value))).collect();
    if shown.len() > LISTED { format!("{}, ...", shown[..LISTED].join(", ")) } else { shown.join(", ") }
}

impl Failure<'_> {
    /// The row's position in the timeline.
    pub fn row(&self) -> usize {
        match self.fate {
            Fate::Running => 0,
            Fate::Impossible(row) | Fate::Invalid(row) => {
                (row as usize).saturating_sub(self.engine.staged.timeline.rows_before)
            }
        }
    }

    /// What is known without running anything.
    pub fn brief(&self) -> String {
        let place = self.engine.staged.timeline.place(self.row());
        match self.fate {
            Fate::Invalid(_) => format!("a particle did an invalid operation at {place}"),
            _ => format!("no particle could explain {place}"),
        }
    }

    /// `start` has the one filter as it was before the row `first`.
    pub fn diagnose(&self, start: Start, first: usize) -> Result<Diagnosis> {
        let mut bank = self.engine.open(1, self.particles, true)?;
        start.fill(&mut *bank)?;
        bank.advance(0..1, first..self.row())?;
        let before = bank.export(0..1)?.remove(0);
        let Some(mut diagnosis) = self.search(&before)? else {
            // An invalid particle that the search did not reach may have been beyond a bound.
            return Ok(Diagnosis { message: self.brief(), is_precision_loss: matches!(self.fate, Fate::Invalid(_)) });
        };
        if !before.member.parameters.is_empty() {
            let names = Model::elements(&self.model.parameters).map(|(name, _)| name);
            diagnosis.message += &format!("\n  parameters: {}", listed(names.zip(before.member.parameters)));
        }
        Ok(diagnosis)
    }

    /// Repeats in `wide`, which computes in f64, the row that `mover` has just run. None if it is invalid there too.
    fn compute_wide_log_density(&self, mover: &Mover, wide: &mut Evaluator) -> Result<Option<f64>> {
        let program = &self.engine.staged.program;
        let narrow = &mover.evaluator;
        wide.columns.clone_from(&narrow.columns);
        wide.prior_weight = narrow.prior_weight;
        wide.run_row(narrow.row, narrow.drawer.key, narrow.drawer.particle)?;
        let log_density = wide.value(program.log_density);
        let is_finite = program.columns.iter().all(|column| wide.value(column.value).is_finite());
        let is_valid = wide.value(program.valid) == 1.0 && log_density < f64::INFINITY;
        Ok((is_valid && (is_finite || log_density <= DEAD / 4.0)).then_some(log_density))
    }

    fn search(&self, before: &Snapshot) -> Result<Option<Diagnosis>> {
        let (staged, row) = (&*self.engine.staged, self.row());
        let program = &staged.program;
        let shown = program.graph.checks.iter().flat_map(|check| check.values.iter().map(|&(_, id)| id));
        let roots = program.graph.ids().zip(program.live()).filter_map(|(id, is_live)| is_live.then_some(id));
        let live = program.graph.live(roots.chain(shown).chain(program.terms.iter().map(|term| term.value)));
        let mut mover = Mover::new(staged, &before.member, live);
        let mut wide = Evaluator::new(&program.graph, &staged.timeline, program.live(), Precision::F64);
        wide.set_parameters(&wide.stage(ROW, Varies::Parameters), &before.member.parameters);
        let mut is_precision_loss = false;

        let is_invalid = matches!(self.fate, Fate::Invalid(_));
        let most = if is_invalid { (SEARCH_WORK / staged.row_cost(row)).max(64) as usize } else { WITNESSES };
        let (mut rulings, mut last) = (vec![0; program.terms.len()], None);
        let living = parents(staged, &before.tally, &before.log_weights)
            .into_iter()
            .enumerate()
            .filter(|(_, parent)| parent.1 > DEAD / 2.0);
        for (index, (parent, log_weight)) in living.take(most) {
            self.engine.cancel.check()?;
            let values = before.values(staged, parent);
            let (particle, failed) = mover.propagate(row, index, Particle { values: values.clone(), log_weight })?;
            if failed {
                let started = staged.timeline.rows_before + row > 0;
                let states = if started {
                    format!("\n  states before the row: {}", self.states(&values))
                } else {
                    String::new()
                };
                let message = self.invalid_operation(&mover, &particle) + &states;
                let is_precision_loss = self.compute_wide_log_density(&mover, &mut wide)?.is_some();
                return Ok(Some(Diagnosis { message, is_precision_loss }));
            }
            if !is_invalid && !is_precision_loss && particle.log_weight <= DEAD / 2.0 {
                let log_density = self.compute_wide_log_density(&mover, &mut wide)?;
                is_precision_loss = log_density.is_some_and(|log_density| log_density > DEAD / 4.0);
            }
            for (count, term) in rulings.iter_mut().zip(&program.terms) {
                *count += usize::from(mover.evaluator.rounded(term.value) < DEAD / 4.0);
            }
            last = Some(particle);
        }
        let culprit = program.terms.iter().zip(rulings).rev().max_by_key(|&(_, count)| count).filter(|_| !is_invalid);
        Ok(culprit.zip(last).map(|((term, _), particle)| {
            let names: Vec<String> = Model::elements(&self.model.observations).map(|(name, _)| name).collect();
            let seen = listed(term.observations.iter().map(|&index| (names[index].clone(), staged.timeline.observations[index][row])));
            let (place, line) = (staged.timeline.place(row), term.line);
            let what = if seen.is_empty() { place } else { format!("{seen} at {place}") };
            let (text, states) = (self.model.source.line(line), self.states(&particle.values));
            let message = format!("no particle could explain {what}: line {line} gives it a probability of zero\n  {text}\n  states of one particle: {states}");
            Diagnosis { message, is_precision_loss }
        }))
    }

    fn states(&self, values: &[f64]) -> String {
        let columns = self.engine.staged.program.columns.iter().zip(values);
        listed(
            columns
                .filter(|(column, _)| column.role == Role::State && !column.name.is_empty())
                .map(|(column, &value)| (column.name.clone(), value)),
        )
    }

    fn invalid_operation(&self, mover: &Mover, particle: &Particle) -> String {
        let (staged, evaluator) = (&*self.engine.staged, &mover.evaluator);
        let (program, graph) = (&staged.program, &staged.program.graph);
        let is_broken = |(column, value): &(&crate::ir::Column, &f64)| {
            column.ty == Type::Real && !column.name.is_empty() && !value.is_finite()
        };
        let broken = program.columns.iter().zip(&particle.values).find(is_broken);
        let term = program
            .terms
            .iter()
            .map(|term| (term.line, evaluator.rounded(term.value)))
            .find(|&(_, value)| value.is_nan() || value == f64::INFINITY);
        let (line, cause) = match (&evaluator.fault, broken, term) {
            (Some(Fault { check, values }), ..) => (graph.checks[*check].line, graph.checks[*check].describe(values)),
            (_, Some((column, &value)), _) => {
                let line = graph[evaluator.origin(column.value)].line;
                let fate = if value.is_nan() {
                    "is not a number".to_owned()
                } else {
                    format!("overflowed {} to {value}", staged.plan.precision)
                };
                (line, format!("`{}` {fate}", column.name))
            }
            (.., Some((line, value))) if value.is_nan() => {
                (line, "the log-density is not a number; is an sd zero, or a value infinite?".to_owned())
            }
            (.., term) => (term.map_or(1, |(line, _)| line), "the density is infinite".to_owned()),
        };
        format!("line {line}, at {}: {cause}\n  {}", staged.timeline.place(self.row()), self.model.source.line(line))
    }
}
