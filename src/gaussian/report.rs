//! Summaries of Gaussian filters. A column that is linear in the states and the noise is normal too, and exact. Any
//! other is summarised from draws.

use super::bank::Slot;
use super::{Function, Gaussian};
use crate::bank::mixture::{Component, marginal};
use crate::bank::summary::Subject;
use crate::bank::{Backend, Bank, Marginal, Member, Request, Setup};
use crate::error::{Code, Error, Result};
use crate::ir::evaluate::Drawer;
use crate::ir::{Program, Role, Staged, Stepper, Timeline};
use crate::math::elementary::wrap_angle;
use crate::math::{Precision, Scalar};
use crate::rewrite::{self, Structure};
use std::sync::Arc;

/// The draws in each row, of all filters together.
const DRAWS: usize = 1 << 15;

/// The programs for the columns after the states.
pub struct Reports {
    linear: Function,
    is_linear: Vec<bool>,
    sampled: Arc<Staged>,
}

impl Reports {
    pub fn new(source: &Program, structure: &Structure, timeline: &Timeline, parameters: usize) -> Result<Self> {
        let (sketch, is_linear) = rewrite::reports(source, structure)?;
        let sampled = Staged::new(rewrite::sampled(source, structure, parameters)?, timeline.clone(), Precision::F64)?;
        Ok(Self { linear: Function::new(sketch, timeline.clone())?, is_linear, sampled: Arc::new(sampled) })
    }
}

pub struct Reporter<'a> {
    gaussian: &'a Gaussian,
    device: &'a dyn Backend,
    setup: Setup,
    stepper: Option<Stepper<'a>>,
    sampler: Option<Box<dyn Bank + 'a>>,
}

/// A running filter as a request sees it.
struct Seen<'s> {
    slot: &'s Slot,
    values: &'s [f64],
    scale: f64,
}

impl<'a> Reporter<'a> {
    pub fn new(gaussian: &'a Gaussian, device: &'a dyn Backend, setup: Setup) -> Self {
        let stepper = gaussian.reports.as_ref().map(|reports| Stepper::new(&reports.linear.staged));
        Self { gaussian, device, setup, stepper, sampler: None }
    }

    /// The normal column that a subject follows from, if there is one.
    fn base(&self, column: usize) -> Option<usize> {
        let base = match self.gaussian.staged.program.columns[column].role {
            Role::Sine(angle) | Role::Cosine(angle) => angle,
            Role::Rank(_) => column - 1,
            _ => column,
        };
        let reported = base.checked_sub(self.gaussian.values()).zip(self.gaussian.reports.as_ref());
        reported.is_none_or(|(index, reports)| reports.is_linear[index]).then_some(base)
    }

    fn invalid(&self, row: usize) -> Error {
        let place = self.gaussian.staged.timeline.place(row);
        let message = format!(
            "at {place}, an output or the law of an observation is invalid for some states that the filter's normal law allows; \
             hold its arguments in range with `max` or `clamp`, or use a particle filter"
        );
        Error::new(Code::InvalidOperation, message)
    }

    pub fn marginals(&mut self, slots: &[Slot], request: &Request) -> Result<Vec<Marginal>> {
        let running = slots.iter().zip(&request.scales).filter(|(slot, _)| slot.tally.is_running());
        let seen: Vec<Seen> = running
            .map(|(slot, &scale)| Seen {
                slot,
                scale,
                values: if request.weights.is_some() { &slot.predicted } else { &slot.values },
            })
            .collect();
        if seen.is_empty() {
            return Ok(Vec::new());
        }
        let (exact, drawn): (Vec<Subject>, Vec<Subject>) =
            request.subjects.iter().partition(|each| self.base(each.column).is_some());
        let mut components = vec![Vec::with_capacity(seen.len()); exact.len()];
        let needs_stepper = exact.iter().any(|each| self.base(each.column) >= Some(self.gaussian.values()));
        for each in &seen {
            if let Some(stepper) = self.stepper.as_mut().filter(|_| needs_stepper) {
                stepper.set_parameters(&each.slot.member.parameters);
                stepper.set(0, &each.values[..self.gaussian.count]);
                if !stepper.run(each.slot.row, Drawer::default()) {
                    return Err(self.invalid(each.slot.row));
                }
            }
            exact.iter().zip(&mut components).for_each(|(&subject, all)| all.push(self.component(each, subject)));
        }
        let mut exact = components.into_iter().map(|components| marginal(components, &request.levels));
        let mut drawn = self.sample(&seen, drawn, &request.levels)?.into_iter();
        let next = |subject: &Subject| if self.base(subject.column).is_some() { exact.next() } else { drawn.next() };
        let marginals: Vec<Marginal> = request.subjects.iter().filter_map(next).collect();
        match marginals.iter().all(|each| each.sd.is_finite()) {
            true => Ok(marginals),
            false => Err(self.invalid(seen[0].slot.row)),
        }
    }

    /// The mean and sd of a normal column. The stepper must have run for this filter.
    fn moments(&self, values: &[f64], column: usize) -> (f64, f64) {
        let gaussian = self.gaussian;
        let (Some(result), Some(reports), Some(stepper)) =
            (column.checked_sub(gaussian.values()), &gaussian.reports, &self.stepper)
        else {
            return gaussian.moments(values, column);
        };
        let mut loadings = vec![0.0; reports.linear.directions];
        for &(direction, index) in &reports.linear.slopes[result] {
            let slope: f64 = reports.linear.coefficient(stepper, index);
            match direction < reports.linear.by_states {
                true => loadings
                    .iter_mut()
                    .zip(gaussian.loadings(values, direction))
                    .for_each(|(sum, each)| *sum += slope * each),
                false => loadings[direction] = slope,
            }
        }
        (stepper.get(reports.linear.first_result + result), loadings.iter().map(|each| each * each).sum::<f64>().sqrt())
    }

    fn component(&self, seen: &Seen, Subject { column, centre }: Subject) -> Component {
        let (staged, base) = (&self.gaussian.staged, self.base(column).unwrap_or(column));
        let ((mean, sd), weight) = (self.moments(seen.values, base), libm::exp2(seen.scale));
        let wrapped = |angle: f64| wrap_angle(Scalar(angle)).0;
        // The moments of the sine or cosine of a normal angle, where `own` is that function of its mean.
        let circular = |own: f64| {
            let lost = -libm::expm1(-sd * sd);
            let variance = 0.5 * lost * (lost + 2.0 * (1.0 - lost) * (1.0 - own * own));
            Component { weight, mean: own * (1.0 - lost).sqrt(), sd: variance.sqrt() }
        };
        match staged.program.columns[column].role {
            Role::Sine(_) => circular(libm::sin(mean)),
            Role::Cosine(_) => circular(libm::cos(mean)),
            Role::Rank(index) => {
                let gap = Some(staged.timeline.observations[index][seen.slot.row] - mean)
                    .filter(|gap| !gap.is_nan())
                    .unwrap_or(0.0);
                let gap = if staged.program.columns[base].is_angle { wrapped(gap) } else { gap };
                Component::point(weight, Component { weight, mean: 0.0, sd }.cdf(gap))
            }
            _ => Component { weight, mean: centre.map_or(mean, |centre| wrapped(mean - centre)), sd },
        }
    }

    fn sample(&mut self, seen: &[Seen], subjects: Vec<Subject>, levels: &[f64]) -> Result<Vec<Marginal>> {
        let Some(reports) = self.gaussian.reports.as_ref().filter(|_| !subjects.is_empty()) else {
            return Ok(Vec::new());
        };
        let particles = DRAWS.div_ceil(self.setup.filters).next_multiple_of(64);
        let setup = Setup {
            staged: reports.sampled.clone(),
            particles,
            threshold: 0.0,
            is_inspected: true,
            ..self.setup.clone()
        };
        let bank = match &mut self.sampler {
            Some(bank) => bank,
            none => none.insert(self.device.open(setup)?),
        };
        let member = |each: &Seen| Member {
            parameters: [&each.slot.member.parameters, each.values].concat(),
            ..each.slot.member
        };
        let (row, factor) = (seen[0].slot.row, self.gaussian.values() - self.gaussian.count);
        bank.reset(0, &seen.iter().map(member).collect::<Vec<_>>())?;
        bank.advance(0..seen.len(), row..row + 1)?;
        if !bank.tallies(0..seen.len())?.iter().all(|tally| tally.is_running()) {
            return Err(self.invalid(row));
        }
        bank.summarise(&Request {
            first: 0,
            scales: seen.iter().map(|each| each.scale).collect(),
            weights: None,
            subjects: subjects.into_iter().map(|each| Subject { column: each.column - factor, ..each }).collect(),
            levels: levels.to_vec(),
        })?;
        Ok(bank.summaries()?.into_iter().flat_map(|summary| summary.marginals).collect())
    }
}
