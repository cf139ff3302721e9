//! A model along a given path: `x ~ law` takes the path's value of `x`, and adds its log-density to a sum.
//!
//! Beside the model's n states the program has 2n + 1 more: that sum, the path's states at `t0`, and its states at the
//! row. A draw that the path does not fix, such as one into a `let` or in a substep, stays a draw.

use super::lowerer::{Binding, Lowered, Lowerer, Role as BindingRole};
use super::model::Model;
use super::number::{Kind, Number};
use super::program::Purpose;
use super::statements::Part;
use super::value::Value;
use crate::error::Result;
use crate::ir::{Column, Program, Role, Section, Symbol, Type};
use crate::lang::Span;
use crate::lang::ast::{Annotation, Expression};
use std::rc::Rc;

/// Which elements of the states a path gives, in `initial` and in `transition`.
#[derive(Clone, Debug)]
pub struct GivenStates {
    pub at_start: Vec<bool>,
    pub at_row: Vec<bool>,
}

pub(super) struct Given<'a> {
    elements: &'a [bool],
    /// The column of the path's first state.
    first: usize,
    /// Whether a draw at this point takes the path's value.
    pub weighs: bool,
}

impl Model {
    pub fn compile_along(&self, given: &GivenStates, gridded: &[bool]) -> Result<Program> {
        Ok(self.assemble(Purpose::Likelihood, gridded, Some(given))?.program)
    }
}

/// The sum is the binding after the states. In a block, the binding after that marks the elements drawn so far. As
/// bindings, both follow the branches of an `if`.
impl<'a> Lowerer<'a> {
    fn state_elements(&self) -> usize {
        self.model.states.last().map_or(0, |last| last.positions().end)
    }

    fn push_nameless(&mut self, value: Value<'a>) {
        self.bindings.push(Binding { name: "", role: BindingRole::Counter, kind: Kind::Real, value, unset: None });
    }

    fn add_to_sum(&mut self, term: Symbol<'a>) {
        let sum = &mut self.bindings[self.model.states.len()].value;
        *sum = Value::single(sum.at(0).real() + term);
    }

    pub fn open_path(&mut self) {
        self.push_nameless(Value::single(self.sheet.real(0.0)));
    }

    /// The columns of the sum and of the path.
    pub fn close_path(&mut self) -> Vec<Column> {
        let sum = self.bindings.remove(self.model.states.len()).value.at(0).real();
        let types = Model::elements(&self.model.states).map(|(_, state)| state.ty()).collect::<Vec<_>>().repeat(2);
        let path = (self.state_elements() + 1..).zip(types).map(|(index, ty)| self.sheet.column(index, ty));
        std::iter::once(sum).chain(path).map(|value| Column::hidden(Role::State, value)).collect()
    }

    /// Lowers a block, along the path if there is one.
    pub fn along(
        &mut self,
        given: Option<&'a GivenStates>,
        section: Section,
        lower: impl FnOnce(&mut Self) -> Lowered<()>,
    ) -> Lowered<()> {
        self.begin(section);
        let Some(given) = given else { return lower(self) };
        let count = self.state_elements();
        let (elements, first) =
            if section == Section::Initial { (&given.at_start, count + 1) } else { (&given.at_row, 2 * count + 1) };
        self.given = Some(Given { elements, first, weighs: true });
        self.push_nameless(Value::new(super::Shape::Vector(count), vec![Number::Real(self.sheet.real(0.0)); count]));
        lower(self)?;
        self.given = None;
        let marks = self.bindings.remove(self.model.states.len() + 1).value;
        for (index, state) in self.model.states.iter().enumerate() {
            for (element, position) in state.positions().enumerate() {
                let (value, wanted) =
                    (self.bindings[index].value.at(element), self.sheet.column(first + position, state.ty()));
                if marks.at(position).real().constant() == Some(0.0) || value.real().id == wanted.id {
                    continue;
                }
                if state.ty() == Type::Real {
                    let name = state.shape.name(&state.name, element);
                    return Err(state.declaration.name.span.mistake(format!("`{name}` is not drawn on every branch")));
                }
                self.add_to_sum(value.equals(wanted.into()).pick(0.0, f64::NEG_INFINITY));
            }
        }
        Ok(())
    }

    fn positions(&self, part: Part) -> std::ops::Range<usize> {
        let first = self.model.states[part.binding].first + part.start;
        first..first + part.shape.elements()
    }

    pub fn is_given(&self, part: Part) -> bool {
        self.given.as_ref().is_some_and(|given| given.weighs && self.positions(part).all(|at| given.elements[at]))
    }

    /// The path holds only the last value of a state, so that must be the one that was drawn.
    pub fn check_not_drawn(&self, part: Part, span: Span) -> Lowered<()> {
        if self.given.is_none() || self.bindings[part.binding].role != BindingRole::State {
            return Ok(());
        }
        let marks = &self.bindings[self.model.states.len() + 1].value;
        match self.positions(part).all(|position| marks.at(position).real().constant() == Some(0.0)) {
            true => Ok(()),
            false => {
                Err(span.mistake(format!("`{}` changes again after it is drawn", self.bindings[part.binding].name)))
            }
        }
    }

    pub fn weigh_given(&mut self, part: Part, law: &'a Expression) -> Lowered<()> {
        let (state, sheet, positions) = (&self.model.states[part.binding], self.sheet, self.positions(part));
        let first = self.given.as_ref().map_or(0, |given| given.first);
        let value = Value::new(part.shape, positions.clone().map(|at| sheet.column(first + at, state.ty()).into()));
        let (span, law, present) = (law.span, self.law(law)?, vec![sheet.truth(true); positions.len()]);
        let densities = self.log_densities(&law, &value, &present, state.annotation == Annotation::Angle)?;
        self.add_to_sum(sheet.sum(densities));
        self.store(part, &value, span)?;
        let marks = &mut self.bindings[self.model.states.len() + 1].value.items;
        Rc::make_mut(marks)[positions].fill(Number::Real(sheet.real(1.0)));
        Ok(())
    }
}
