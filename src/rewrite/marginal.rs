//! A Kalman filter inside each particle, for the states that are Gaussian given the others.
//!
//! Such a state's column holds its mean, and the draft's own states hold a packed factor of their covariance.

use super::draft::{Draft, duals, values};
use super::dual::Dual;
use super::measurement_update::{ExactRow, MaskedMeasurement};
use super::replay::{Noise, Replay, factor_of, joint_of};
use super::structure::Structure;
use crate::error::Result;
use crate::ir::{Column, Id, Measurement, Op, Program, Role, Section, Symbol, Term, Type};
use crate::math::joint::{Entry, Joint, triangle_row};

/// What a rewritten program says of its Gaussian states.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unknowns {
    Hidden,
    /// A draw of each under its name, with its mean and sd; and the source's outputs, from those draws.
    Drawn,
}

impl Unknowns {
    /// What suits the purpose of a program.
    pub fn of(source: &Program) -> Self {
        if source.is_summarised { Self::Drawn } else { Self::Hidden }
    }
}

/// The states, of which the Gaussian ones have their loadings as slopes.
#[derive(Clone)]
struct Belief<'a> {
    states: Vec<Dual<'a>>,
    width: usize,
}

struct Filter<'a> {
    draft: Draft<'a>,
    structure: &'a Structure,
}

pub fn marginal(source: &Program, structure: &Structure, unknowns: Unknowns) -> Result<Program> {
    let builder = Default::default();
    let mut filter = Filter { draft: Draft::new(source, &builder), structure };
    let predicted = filter.predict()?;
    let (states, factor, log_density) = filter.update(&predicted)?;
    filter.draft.keep_states(&states, &factor)?;
    if unknowns == Unknowns::Drawn {
        filter.report(&filter.belief(&states, &factor), &predicted)?;
    }
    for &index in &structure.states {
        let mean = &mut filter.draft.columns[index];
        (mean.name, mean.is_angle) = (String::new(), false);
    }
    Ok(filter.draft.finish(log_density))
}

impl<'a> Filter<'a> {
    fn belief(&self, means: &[Symbol<'a>], factor: &[Symbol<'a>]) -> Belief<'a> {
        let mut states = duals(means);
        for (row, &index) in self.structure.states.iter().enumerate() {
            states[index] = Dual::new(means[index], factor[triangle_row(row)].iter().copied().enumerate());
        }
        Belief { states, width: self.structure.states.len() }
    }

    fn replay(&self, checked: &'a [Section], directions: usize) -> Replay<'a> {
        let mut replay = self.draft.replay(checked);
        (replay.noise, replay.directions) = (Noise::Directions(&self.structure.marks), directions);
        replay
    }

    /// Draws each other state that the Gaussian ones have reached, and conditions on it. Those come first in the joint.
    fn settle(&self, states: &[Dual<'a>], width: usize) -> Result<(Vec<Symbol<'a>>, Joint<Symbol<'a>>)> {
        let (sheet, gaussian) = (self.draft.sheet, &self.structure.states);
        let reached = (0..states.len()).filter(|index| !gaussian.contains(index) && !states[*index].slopes.is_empty());
        let order: Vec<usize> = gaussian.iter().copied().chain(reached).collect();
        let mut joint =
            joint_of(sheet, &order.iter().map(|&index| states[index].clone()).collect::<Vec<_>>(), width, 0)?;
        for variable in gaussian.len()..order.len() {
            joint.fix(variable, sheet.normal() * joint.variance(variable).sqrt());
        }
        let mut means = values(states);
        order.iter().zip(&joint.shifts).for_each(|(&index, &shift)| means[index] = means[index] + shift);
        Ok((means, joint))
    }

    fn predict(&self) -> Result<Belief<'a>> {
        let (draft, sheet, gaussian) = (&self.draft, self.draft.sheet, &self.structure.states);
        let factor = (0..triangle_row(gaussian.len()).start).map(|index| draft.own(index, Type::Real));
        let mut found = draft.found()?;
        let count = found.len();
        found.extend(factor);
        let started = draft.when(draft.starts(), &found, |found| {
            let mut replay = self.replay(&[Section::Initial], 0);
            let states = draft.initial(&mut replay, &duals(&found[..count]))?;
            let (means, joint) = self.settle(&states, replay.directions)?;
            Ok([means, factor_of(sheet, joint, gaussian.len())?].concat())
        })?;

        // The loadings leave the loop as they are, so that one compression serves both this and the update.
        let mut places: Vec<(usize, usize)> =
            (0..gaussian.len()).flat_map(|row| (0..=row).map(move |at| (row, at))).collect();
        let mut width = 0;
        let moved = draft.when(draft.moves(), &started, |before| {
            let mut replay = self.replay(&[Section::Transition], gaussian.len());
            let states = draft.transition(&mut replay, &self.belief(&before[..count], &before[count..]).states)?;
            let (means, joint) = self.settle(&states, replay.directions)?;
            width = replay.directions;
            for row in 0..gaussian.len() {
                for at in (row + 1..width).filter(|&at| joint.row(row)[at].constant() != Some(0.0)) {
                    let zero = sheet.real(0.0);
                    sheet.node(|builder| builder.carry(zero.id));
                    places.push((row, at));
                }
            }
            Ok(means.into_iter().chain(places.iter().map(|&(row, at)| joint.row(row)[at])).collect())
        })?;
        let mut states = duals(&moved[..count]);
        for (&(row, at), &loading) in places.iter().zip(&moved[count..]) {
            states[gaussian[row]].slopes.insert(at, loading);
        }
        Ok(Belief { states, width })
    }

    /// The means and the factor after the row's observations, and the log-density of those.
    fn update(&mut self, predicted: &Belief<'a>) -> Result<(Vec<Symbol<'a>>, Vec<Symbol<'a>>, Symbol<'a>)> {
        let (source, sheet, structure) = (self.draft.source, self.draft.sheet, self.structure);
        let mut means = values(&predicted.states);
        let mut replay = self.replay(&[Section::Observation], structure.states.len());
        let parts = Part::all(&self.draft, structure, &mut replay, &means)?;

        let own_noise = (0..replay.directions - structure.states.len())
            .map(|at| Dual::along(sheet.real(0.0), predicted.width + at));
        let variables: Vec<Dual> =
            structure.states.iter().map(|&index| predicted.states[index].clone()).chain(own_noise).collect();
        let observations = parts.iter().map(|part| part.measurements.len()).sum();
        let mut joint =
            joint_of(sheet, &variables, predicted.width + variables.len() - structure.states.len(), observations)?;
        let measurements = parts.iter().flat_map(|part| &part.measurements);
        let has_exact = sheet.any(measurements.map(|(counts, _, sd)| *counts & sd.equals(0.0)));
        let state_means = structure.states.iter().map(|&index| means[index]);
        let exact = structure.may_observe_exactly(source).then(|| ExactRow::new(has_exact, &joint, state_means));
        let mut total = Vec::new();
        for (term, part) in source.terms.iter().zip(&parts) {
            let mut densities = Vec::new();
            for (measurement, (counts, residual, sd)) in term.measurements.iter().zip(&part.measurements) {
                let slopes = residual.slopes().map(|(variable, slope)| (variable, counts.pick(slope, 0.0)));
                let residual = Dual::new(counts.pick(residual.value, 0.0), slopes);
                let masked = MaskedMeasurement { counts: *counts, residual, sd: counts.pick(*sd, 1.0) };
                densities.push(masked.observe(&mut joint, measurement.is_angle, exact.as_ref()));
            }
            let value = sheet.sum(densities) + part.rest;
            self.draft.note_term(term, value);
            total.push(value);
        }
        let shifts = joint.shifts.clone();
        let mut factor = factor_of(sheet, joint, structure.states.len())?;
        for (position, (&index, &shift)) in structure.states.iter().zip(&shifts).enumerate() {
            means[index] = means[index] + shift;
            if let Some(exact) = &exact {
                exact.clear_rounding(position, shift, &mut means[index], &mut factor[triangle_row(position)]);
            }
        }
        Ok((means, factor, sheet.sum(total)))
    }

    fn draw(&self, belief: &Belief<'a>) -> Vec<Symbol<'a>> {
        let sheet = self.draft.sheet;
        let noise: Vec<Symbol> = (0..belief.width).map(|_| sheet.normal()).collect();
        let drawn = |state: &Dual<'a>| match state.value.ty() {
            Type::Real => sheet.sum(state.slopes().map(|(at, loading)| noise[at] * loading)) + state.value,
            _ => state.value,
        };
        belief.states.iter().map(drawn).collect()
    }

    fn report(&mut self, filtered: &Belief<'a>, predicted: &Belief<'a>) -> Result<()> {
        let (drawn, always) = (self.draw(filtered), self.draft.sheet.truth(true));
        for &index in &self.structure.states {
            let (column, state) = (&self.draft.source.columns[index], &filtered.states[index]);
            self.draft.columns.push(Column {
                role: Role::Output,
                value: drawn[index].then(Op::Flush).id,
                ..column.clone()
            });
            if !column.is_angle {
                let variance = self.draft.sheet.sum(state.slopes().map(|(_, loading)| loading.square()));
                self.draft.keep(Role::Mean, &[state.value]);
                self.draft.keep(Role::Spread, &[variance.root()]);
            }
        }
        self.draft.keep_outputs(&drawn, always)?;
        if self.draft.predicts() {
            self.draft.keep_predictions(&self.draw(predicted), always)?;
        }
        Ok(())
    }
}

/// A term of the log-density, as a Gaussian update takes it.
pub(super) struct Part<'a> {
    /// Whether each counts, its residual, and its sd.
    pub measurements: Vec<(Symbol<'a>, Dual<'a>, Symbol<'a>)>,
    pub rest: Symbol<'a>,
}

impl<'a> Part<'a> {
    /// One for each term, at `states`. The Gaussian states are the first directions.
    pub fn all(
        draft: &Draft<'a>,
        structure: &Structure,
        replay: &mut Replay<'a>,
        states: &[Symbol<'a>],
    ) -> Result<Vec<Self>> {
        let mut seeds = duals(states);
        for (direction, &index) in structure.states.iter().enumerate().take(replay.directions) {
            seeds[index] = Dual::along(states[index], direction);
        }
        let split = |term: &'a Term| match structure.is_observed_by(term) {
            true => (&term.measurements[..], term.beside_normal),
            false => (&[][..], Some(term.value)),
        };
        let nodes = |(measurements, rest): (&'a [Measurement], Option<Id>)| {
            measurements.iter().flat_map(|each| [each.counts, each.plain.residual, each.plain.sd]).chain(rest)
        };
        draft.after(replay, &seeds, &draft.source.terms.iter().map(split).flat_map(nodes).collect::<Vec<_>>())?;
        let part = |(measurements, rest): (&[Measurement], Option<Id>)| Self {
            measurements: (measurements.iter())
                .map(|each| {
                    (replay.value(each.counts), replay.dual(each.plain.residual).clone(), replay.value(each.plain.sd))
                })
                .collect(),
            rest: rest.map_or(draft.sheet.real(0.0), |rest| replay.value(rest)),
        };
        Ok(draft.source.terms.iter().map(split).map(part).collect())
    }
}
