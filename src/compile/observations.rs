//! The `observation` block: terms of the log-weight, and what a missing value switches off.

use super::laws::Moments;
use super::lowerer::{Lowered, Lowerer, Place};
use super::statements::Part;
use super::value::Value;
use crate::ir::{Clock, Kind, Measurement, Symbol, Term, Type};
use crate::lang::Span;
use crate::lang::ast::{Annotation, Expression};
use std::cell::RefCell;
use std::rc::Rc;

#[derive(Default)]
pub(super) struct Observing<'a> {
    /// Whether `y ~ d` draws `y`, or weighs it.
    pub simulates: bool,
    pub terms: Vec<(Term, Symbol<'a>)>,
    /// For each node so far, the observations that it reads.
    reads: RefCell<Vec<Rc<[usize]>>>,
}

impl<'a> Lowerer<'a> {
    /// The observations that a value depends on.
    pub fn observations_in(&self, symbol: Symbol<'a>) -> Rc<[usize]> {
        let (builder, mut reads) = (self.sheet.0.borrow(), self.observing.reads.borrow_mut());
        let none: Rc<[usize]> = Rc::new([]);
        for node in builder.graph.nodes.iter().take(symbol.id.index() + 1).skip(reads.len()) {
            let mut parts =
                node.arguments().iter().map(|argument| &reads[argument.index()]).filter(|part| !part.is_empty());
            let first = match node.kind {
                Kind::Clock(Clock::Observed(index), _) => Rc::from([index]),
                _ => parts.next().unwrap_or(&none).clone(),
            };
            let all = parts.fold(first, |all, part| {
                let mut joined = [&all[..], &part[..]].concat();
                self.work.set(self.work.get() + joined.len() / 4);
                joined.sort();
                joined.dedup();
                if joined.len() == all.len() { all } else { joined.into() }
            });
            reads.push(all);
            if self.is_exhausted() {
                return none;
            }
        }
        reads[symbol.id.index()].clone()
    }

    pub fn present(&self, observation: usize) -> Symbol<'a> {
        self.sheet.node(|builder| builder.clock(Clock::Present(observation), Type::Bool))
    }

    /// Whether the row has every observation that `symbols` depend on, but for those in `except`.
    pub fn all_present(&self, symbols: &[Symbol<'a>], except: &[usize]) -> Symbol<'a> {
        if self.place != Place::Observation {
            return self.sheet.truth(true);
        }
        let read: Vec<usize> = symbols.iter().flat_map(|&symbol| self.observations_in(symbol).to_vec()).collect();
        self.sheet.all(read.into_iter().filter(|index| !except.contains(index)).map(|index| self.present(index)))
    }

    /// Adds to the log-weight. `value` itself takes care of the observations in `own` being missing.
    fn add_term(&mut self, value: Symbol<'a>, own: &[usize], moments: Moments<'a>) {
        let counts = self.path & self.all_present(&[value], own) & self.all_present(&[self.path], &[]);
        let masked = counts.pick(value, 0.0);
        let narrowed = |each: Measurement| Measurement { counts: (counts & self.sheet.at(each.counts)).id, ..each };
        let measurements = moments.measurements.into_iter().map(narrowed).collect();
        let beside_normal = moments.beside_normal.map(|rest| counts.pick(rest, 0.0).id);
        let observations = if own.is_empty() { self.observations_in(masked).to_vec() } else { own.to_vec() };
        let line = self.sheet.0.borrow().line;
        self.observing.terms.push((Term { line, observations, value: masked.id, measurements, beside_normal }, masked));
    }

    pub fn factor(&mut self, expression: &'a Expression, span: Span) -> Lowered<()> {
        if self.place != Place::Observation {
            return Err(span.mistake("`factor` belongs in `observation`"));
        }
        if !self.observing.simulates {
            // Each element is a term of its own, so that a missing one leaves the others.
            self.expression(expression)?
                .items
                .iter()
                .for_each(|item| self.add_term(item.real(), &[], Moments::default()));
        }
        Ok(())
    }

    /// `y ~ law`, for a part of the observation at `variable`.
    pub fn observe(&mut self, variable: usize, part: Part, law: &'a Expression) -> Lowered<()> {
        if self.observing.simulates {
            let drawn = self.law(law).and_then(|law| self.draw(&law, part.shape))?;
            return self.store(part, &drawn, law.span);
        }
        let variable = &self.model.observations[variable];
        let positions: Vec<usize> = variable.positions().skip(part.start).take(part.shape.elements()).collect();
        let present: Vec<Symbol> = positions.iter().map(|&position| self.present(position)).collect();
        let values =
            Value::new(part.shape, self.bindings[part.binding].value.items[part.start..][..positions.len()].to_vec());
        let is_angle = variable.annotation == Annotation::Angle;
        self.under(self.sheet.any(present.clone()), |this| {
            let law = this.law(law)?;
            let densities = this.log_densities(&law, &values, &present, is_angle)?;
            if let [joint] = densities[..] {
                let moments = this.moments(&law, &values, &present, 0, is_angle)?;
                this.add_term(joint, &positions, moments);
                return Ok(());
            }
            for (element, density) in densities.into_iter().enumerate() {
                let moments = this.moments(&law, &values, &present, element, is_angle)?;
                this.under(present[element], |this| this.add_term(density, &positions[element..=element], moments));
            }
            Ok(())
        })
    }
}
