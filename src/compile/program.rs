//! Puts a model's three blocks together as the program for one row.

use super::given::GivenStates;
use super::lowerer::{Binding, Lowered, Lowerer, Place, Role as BindingRole};
use super::model::{Model, Variable};
use super::number::{Kind, Number};
use super::value::Value;
use crate::error::Result;
use crate::ir::{Builder, Clock, Column, Id, Program, Role, Section, Symbol, Type};
use crate::lang::Span;
use crate::lang::ast::Annotation;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

/// What a program is for, which decides the columns that it has beside the states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Likelihood,
    /// With the outputs.
    Filter,
    /// With a draw of each observation too, its rank, and the weight before it is seen.
    Predict,
    /// With outputs and drawn observations, and no weights.
    Simulate,
    /// The same, to be summarised.
    Forecast,
}

#[derive(Clone, Debug)]
pub struct Compiled {
    pub program: Program,
    /// Whether the transition uses `dt`, `substep` or `ode`.
    pub is_timed: bool,
    /// For each input, whether the program reads it.
    pub reads_input: Vec<bool>,
    pub warnings: Vec<String>,
}

impl Model {
    /// `gridded` says of each input whether it comes on a time grid of its own.
    pub fn compile(&self, purpose: Purpose, gridded: &[bool]) -> Result<Compiled> {
        self.assemble(purpose, gridded, None)
    }

    pub(super) fn assemble(&self, purpose: Purpose, gridded: &[bool], given: Option<&GivenStates>) -> Result<Compiled> {
        let (mut widened, mut work) = (HashMap::new(), 0);
        loop {
            let builder = RefCell::new(Builder::default());
            let mut lowerer = Lowerer::new(self, &builder, Place::Initial);
            (lowerer.gridded, lowerer.widened) = (gridded, widened.clone());
            lowerer.work.set(work);
            let mut assembly = Assembly { lowerer, given, columns: Vec::new(), warnings: Vec::new() };
            match assembly.row(purpose) {
                Ok(compiled) => return Ok(compiled),
                Err(mistake) if assembly.lowerer.widened == widened => return Err(self.source.explain(mistake)),
                Err(_) => (widened, work) = (assembly.lowerer.widened, assembly.lowerer.work.get()),
            }
        }
    }
}

impl<'a> Lowerer<'a> {
    /// A variable's value, from a node for each of its elements.
    pub fn leaves(&self, variable: &Variable, make: impl Fn(&mut Builder, usize, Type) -> Id) -> Value<'a> {
        let leaf = |position| self.sheet.node(|builder| make(builder, position, variable.ty())).into();
        Value::new(variable.shape, variable.positions().map(leaf))
    }

    pub fn begin(&self, section: Section) {
        self.sheet.0.borrow_mut().section = section;
    }

    fn declare(&mut self, variable: &'a Variable, role: BindingRole, value: Value<'a>) {
        self.bindings.push(Binding { name: &variable.name, role, kind: value.kind(), value, unset: None });
        self.declared = self.bindings.len();
    }

    fn initial(&mut self) -> Lowered<()> {
        self.time = Some(self.sheet.node(|builder| builder.local_clock(Clock::From)));
        for binding in &mut self.bindings[..self.model.states.len()] {
            binding.unset = Some(Rc::new(vec![true; binding.value.items.len()]));
        }
        self.block(&self.model.syntax.initial)?;
        for (binding, state) in self.bindings.iter_mut().zip(&self.model.states) {
            if let Some(index) = binding.unset.take().and_then(|unset| unset.iter().position(|&unset| unset)) {
                let message = format!("`initial` must always set the state `{}`", state.shape.name(&state.name, index));
                return Err(state.declaration.name.span.mistake(message));
            }
        }
        Ok(())
    }

    /// Lowers `observation`, and gives the value that each observation has at its end.
    fn observation(&mut self, simulates: bool) -> Lowered<Vec<Number<'a>>> {
        (self.place, self.observing.simulates) = (Place::Observation, simulates);
        self.begin(if simulates { Section::Predictions } else { Section::Observation });
        for (index, variable) in self.model.observations.iter().enumerate() {
            let value = self.leaves(variable, |builder, position, ty| builder.clock(Clock::Observed(position), ty));
            self.declare(variable, BindingRole::Observation(index), value);
        }
        self.block(&self.model.syntax.observation)?;
        self.declared = self.model.states.len();
        Ok(self.bindings.drain(self.declared..).flat_map(|binding| binding.value.items.to_vec()).collect())
    }
}

struct Assembly<'a> {
    lowerer: Lowerer<'a>,
    given: Option<&'a GivenStates>,
    columns: Vec<Column>,
    warnings: Vec<String>,
}

impl<'a> Assembly<'a> {
    fn row(&mut self, purpose: Purpose) -> Lowered<Compiled> {
        let (model, sheet) = (self.lowerer.model, self.lowerer.sheet);
        self.advance_states()?;
        if !matches!(purpose, Purpose::Simulate | Purpose::Forecast) {
            self.lowerer.observation(false)?;
            self.warn_of_unused_observations();
        }
        // Outputs are lowered for every purpose, so that a mistake in one is always found.
        self.outputs(purpose != Purpose::Likelihood)?;
        if matches!(purpose, Purpose::Predict | Purpose::Simulate | Purpose::Forecast) {
            self.drawn_observations(purpose == Purpose::Predict)?;
        }
        let is_summarised = matches!(purpose, Purpose::Filter | Purpose::Predict | Purpose::Forecast);
        if is_summarised {
            Column::add_circles(&mut self.columns, sheet);
        }
        let reported = self.columns.iter().filter(|column| column.ty == Type::Real && !column.name.is_empty());
        let finite = sheet.all(reported.map(|column| sheet.at(column.value).is_finite())).id;
        let (terms, values): (Vec<_>, Vec<_>) = self.lowerer.observing.terms.drain(..).unzip();
        let (log_density, valid) = (sheet.sum(values).id, sheet.node(Builder::validity).id);
        self.lowerer.spend(0, Span::default())?;
        let (graph, columns) = (sheet.0.take().graph, std::mem::take(&mut self.columns));
        Ok(Compiled {
            program: Program { graph, columns, terms, log_density, valid, finite, is_summarised },
            is_timed: self.lowerer.is_timed,
            reads_input: (0..model.inputs.len()).map(|index| self.lowerer.inputs_read.contains(&index)).collect(),
            warnings: std::mem::take(&mut self.warnings),
        })
    }

    /// `initial` and `transition`, each in a loop that runs once or not at all.
    fn advance_states(&mut self) -> Lowered<()> {
        let lowerer = &mut self.lowerer;
        let model = lowerer.model;
        lowerer.parameters =
            model.parameters.iter().map(|each| Some(lowerer.leaves(each, Builder::parameter))).collect();
        for state in &model.states {
            lowerer.declare(state, BindingRole::State, lowerer.leaves(state, Builder::column));
        }
        let given = self.given;
        given.iter().for_each(|_| lowerer.open_path());
        let states: Vec<usize> = (0..lowerer.bindings.len()).collect();
        lowerer.repeat(lowerer.sheet.clock(Clock::Starts, Type::Int), &states, Span::default(), |lowerer| {
            lowerer.along(given, Section::Initial, Lowerer::initial)
        })?;

        let (from, to) = (lowerer.sheet.clock(Clock::From, Type::Real), lowerer.sheet.clock(Clock::To, Type::Real));
        (lowerer.place, lowerer.start, lowerer.time, lowerer.interval) =
            (Place::Transition, Some(from), Some(to), Some(to - from));
        let moves = lowerer.sheet.clock(Clock::Moves, Type::Int);
        lowerer.repeat(moves, &states, Span::default(), |lowerer| {
            lowerer.along(given, Section::Transition, |lowerer| lowerer.block(&model.syntax.transition))
        })?;

        let values: Vec<Number> = lowerer.bindings.iter().flat_map(|binding| binding.value.items.to_vec()).collect();
        for ((name, state), value) in Model::elements(&model.states).zip(values) {
            let value = self.lowerer.settled(value, state.declaration.name.span);
            self.push(name, Role::State, value, state.annotation == Annotation::Angle);
        }
        if given.is_some() {
            self.columns.extend(self.lowerer.close_path());
        }
        Ok(())
    }

    fn push(&mut self, name: String, role: Role, value: Symbol<'a>, is_angle: bool) {
        self.columns.push(Column { name, is_angle, ..Column::hidden(role, value) });
    }

    fn outputs(&mut self, reported: bool) -> Lowered<()> {
        self.lowerer.place = Place::Output;
        self.lowerer.begin(Section::Outputs);
        for (index, output) in self.lowerer.model.outputs.iter().enumerate() {
            let span = output.name.span;
            self.lowerer.set_line(span);
            let value =
                self.lowerer.under(self.lowerer.sheet.truth(reported), |lowerer| lowerer.output(index, span))?;
            let is_int = output.annotation == Some(Annotation::Int);
            if is_int && value.kind() == Kind::Real {
                return Err(span.mistake(format!("`{}` is an `int`, but it is given a real", output.name.text)));
            }
            for (element, item) in value.items.iter().enumerate().filter(|_| reported) {
                let symbol = self.lowerer.settled(item.widened(if is_int { Kind::Int } else { Kind::Real }), span);
                let is_angle = output.annotation == Some(Annotation::Angle);
                self.push(value.shape.name(&output.name.text, element), Role::Output, symbol, is_angle);
            }
        }
        Ok(())
    }

    fn drawn_observations(&mut self, with_ranks: bool) -> Lowered<()> {
        let (model, sheet) = (self.lowerer.model, self.lowerer.sheet);
        let drawn = self.lowerer.observation(true)?;
        self.lowerer.place = Place::Output;
        let names: Vec<String> = Model::elements(&model.observations).map(|(name, _)| name).collect();
        for (position, ((name, variable), drawn)) in Model::elements(&model.observations).zip(drawn).enumerate() {
            let (span, given) = (variable.declaration.name.span, self.lowerer.observations_in(drawn.real()));
            if given.contains(&position) {
                self.warnings.push(format!(
                    "`{name}` cannot be drawn, since `observation` does not always give it a law with `~`"
                ));
                continue;
            }
            self.lowerer.set_line(span);
            for &other in given.iter() {
                let rule =
                    || format!("drawing `{name}` needs the value of `{}`; declare that as an `input`", names[other]);
                self.lowerer.require(self.lowerer.present(other), rule, &[]);
            }
            let is_angle = variable.annotation == Annotation::Angle;
            let drawn = if is_angle { drawn.real().wrap_angle().into() } else { drawn };
            self.push(name, Role::Observation(position), self.lowerer.settled(drawn, span), is_angle);
            if with_ranks {
                let seen = self.lowerer.sheet.clock(Clock::Observed(position), variable.ty());
                let seen = Number::from(if is_angle { seen.wrap_angle() } else { seen });
                let tie = drawn.equals(seen).pick(self.lowerer.sheet.clock(Clock::TieBreak(position), Type::Real), 0.0);
                self.push(String::new(), Role::Rank(position), drawn.below(seen).pick(1.0, tie), false);
            }
        }
        if with_ranks {
            self.push(String::new(), Role::PriorWeight, sheet.node(Builder::prior_weight), false);
        }
        Ok(())
    }

    fn warn_of_unused_observations(&mut self) {
        let lowerer = &self.lowerer;
        let terms = lowerer.observing.terms.iter();
        let used: std::collections::HashSet<usize> =
            terms.flat_map(|&(_, value)| lowerer.observations_in(value).to_vec()).collect();
        for variable in
            lowerer.model.observations.iter().filter(|each| !each.positions().any(|position| used.contains(&position)))
        {
            self.warnings.push(format!("`observation` gives `{}` no law, so its data has no effect", variable.name));
        }
    }
}
