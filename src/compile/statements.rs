//! Assignments, `if` and `for`.

use super::lowerer::{Binding, Lowered, Lowerer, Place, Role};
use super::number::{Kind, Number};
use super::value::{Shape, Value};
use crate::ir::Symbol;
use crate::lang::Span;
use crate::lang::ast::{Action, Class, Expression, Name, Right, Statement, Target};
use std::rc::Rc;

/// The elements of a binding that a statement writes.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub binding: usize,
    pub start: usize,
    pub shape: Shape,
}

impl<'a> Lowerer<'a> {
    /// Lowers statements in a scope of their own.
    pub fn block(&mut self, statements: &'a [Statement]) -> Lowered<()> {
        let outer = self.bindings.len();
        statements.iter().try_for_each(|statement| self.statement(statement))?;
        self.bindings.truncate(outer);
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement) -> Lowered<()> {
        let span = statement.span;
        self.set_line(span);
        match &statement.action {
            Action::Let(name, sizes, right) => {
                let shape = if sizes.is_empty() { None } else { Some(self.shape(sizes)?) };
                let value = self.right(right, shape)?;
                self.bind(name, Role::Let(name.span), &value)
            }
            Action::Assign(target, right) => self.assign(target, right),
            Action::Derivative(target, slope) => self.derivative(target, slope),
            Action::Factor(value) => self.factor(value, span),
            Action::If(branches, otherwise) => self.branches(branches, otherwise),
            Action::For(name, first, end, body) => {
                let counts = self.fixed_int(first, "a bound of `for`")?..self.fixed_int(end, "a bound of `for`")?;
                self.spend(counts.len(), span)?;
                for count in counts {
                    self.bind(name, Role::Counter, &Value::single(self.sheet.int(count)))?;
                    self.block(body)?;
                    self.bindings.pop();
                }
                Ok(())
            }
            Action::Substep(step, body) => self.substep(step, body, span),
            Action::Ode(step, body) => self.ode(step, body, span),
        }
    }

    fn right(&mut self, right: &'a Right, shape: Option<Shape>) -> Lowered<Value<'a>> {
        match right {
            Right::Value(expression) => {
                let value = self.expression(expression)?;
                self.fitted(&value, shape.unwrap_or(value.shape), expression.span)
            }
            Right::Law(law) if self.frozen.is_some() => {
                Err(law.span.mistake("`ode` cannot draw random numbers").help("draw before it, or use `substep`"))
            }
            Right::Law(law) => self.law(law).and_then(|law| self.draw(&law, shape.unwrap_or(law.shape))),
        }
    }

    fn bind(&mut self, name: &'a Name, role: Role, value: &Value<'a>) -> Lowered<()> {
        let text = name.text.as_str();
        match self.model.names.get(text) {
            Some((Class::State | Class::Obs, _)) => {
                let help = "to assign it, leave out `let`; or choose another name";
                Err(name.span.mistake(format!("`{text}` is already declared")).help(help))
            }
            None if matches!(text, "t" | "dt") => {
                Err(name.span.mistake(format!("`{text}` is built in")).help("choose another name"))
            }
            _ => {
                let kind = value.kind().max(self.widened.get(&name.span).copied().unwrap_or(Kind::Truth));
                self.bindings.push(Binding {
                    name: text,
                    role,
                    kind,
                    value: value.map(|item| item.widened(kind)),
                    unset: None,
                });
                Ok(())
            }
        }
    }

    /// The binding that a statement's target names.
    pub fn writable(&self, name: &Name) -> Lowered<usize> {
        self.find(&name.text).ok_or_else(|| match self.model.names.get(&name.text) {
            Some((Class::Obs, _)) => name.span.mistake(format!("the law of `{}` belongs in `observation`", name.text)),
            Some((class, _)) => {
                let help = "use `let` for a value derived from it";
                name.span
                    .mistake(format!("`{}` is declared by `{}`, and cannot be assigned", name.text, class.keyword()))
                    .help(help)
            }
            None => {
                let hint =
                    format!("`{}` is not declared: write `let` before it, or declare it as a `state`", name.text);
                self.unknown(&name.text, name.span).titled(hint)
            }
        })
    }

    pub fn part(&mut self, binding: usize, target: &'a Target) -> Lowered<Part> {
        let mut part = Part { binding, start: 0, shape: self.bindings[binding].value.shape };
        for expression in &target.indices {
            let (size, inner) = self.dimension(part.shape, target.name.span, expression.span)?;
            let index = self.in_range(expression, size, target.name.span)?.constant().ok_or_else(|| {
                let help = "loop over the elements with `for`, and choose one with `if`";
                expression.span.mistake("the index of an assignment must be a constant").help(help)
            })?;
            (part.start, part.shape) = (part.start + index as usize * inner.elements(), inner);
        }
        Ok(part)
    }

    fn assign(&mut self, target: &'a Target, right: &'a Right) -> Lowered<()> {
        let (index, name) = (self.writable(&target.name)?, &target.name.text);
        let part = self.part(index, target)?;
        let refusal = match (self.bindings[index].role, right) {
            (Role::Observation(variable), Right::Law(law)) => return self.observe(variable, part, law),
            (Role::Observation(_), _) => format!("`{name}` comes from the data: give its law with `~`"),
            (Role::State, _) if self.place == Place::Observation => {
                format!("`observation` cannot assign the state `{name}`")
            }
            (Role::Counter, _) => format!("`{name}` counts the turns of `for`, and cannot be assigned"),
            _ if self.frozen.is_some_and(|frozen| index < frozen) => {
                format!("`ode` cannot assign `{name}`: write its derivative, `{name}' = ...`")
            }
            (Role::State, Right::Law(law)) if self.is_given(part) => return self.weigh_given(part, law),
            _ => return self.right(right, Some(part.shape)).and_then(|value| self.store(part, &value, target.span)),
        };
        Err(target.span.mistake(refusal))
    }

    pub fn store(&mut self, part: Part, value: &Value<'a>, span: Span) -> Lowered<()> {
        let binding = &self.bindings[part.binding];
        let kind = binding.kind.max(value.kind());
        if kind > binding.kind && binding.role == Role::State {
            let message = format!("`{}` is an `int`, but it is given a real", binding.name);
            return Err(span.mistake(message).help("use `floor` or `round`, or make the state real"));
        }
        let is_state = binding.role == Role::State;
        self.check_not_drawn(part, span)?;
        let stored =
            value.map(|item| if is_state { self.settled(item.widened(kind), span).into() } else { item.widened(kind) });
        let binding = &mut self.bindings[part.binding];
        if kind > binding.kind {
            (binding.kind, binding.value) = (kind, binding.value.map(|item| item.widened(kind)));
        }
        let elements = part.start..part.start + stored.items.len();
        Rc::make_mut(&mut binding.value.items)[elements.clone()].copy_from_slice(&stored.items);
        if let Some(unset) = &mut binding.unset {
            Rc::make_mut(unset)[elements].fill(false);
        }
        Ok(())
    }

    /// Every branch runs, and each variable then takes its value from the one that applies.
    fn branches(&mut self, branches: &'a [(Expression, Vec<Statement>)], otherwise: &'a [Statement]) -> Lowered<()> {
        let (outer_path, mut outcomes, mut last) = (self.path, Vec::new(), otherwise);
        for (condition, body) in branches {
            self.set_line(condition.span);
            let holds = self.single(condition)?.truth();
            match holds.constant() {
                Some(0.0) => {}
                Some(_) => {
                    last = body;
                    break;
                }
                None => {
                    self.spend(self.bindings.len() / 8, condition.span)?;
                    let before = self.bindings.clone();
                    self.under(holds, |this| this.block(body))?;
                    outcomes.push((holds, std::mem::replace(&mut self.bindings, before), condition.span));
                    self.path = self.path & !holds;
                }
            }
        }
        self.block(last)?;
        self.path = outer_path;
        outcomes.into_iter().rev().try_for_each(|(holds, taken, span)| self.merge(holds, taken, span))
    }

    fn merge(&mut self, holds: Symbol<'a>, taken: Vec<Binding<'a>>, span: Span) -> Lowered<()> {
        for (index, yes) in taken.into_iter().enumerate() {
            if Rc::ptr_eq(&yes.value.items, &self.bindings[index].value.items) {
                continue;
            }
            self.spend(yes.value.items.len() / 4, span)?;
            let no = &mut self.bindings[index];
            let items = yes.value.items.iter().zip(no.value.items.iter());
            no.value = Value::new(no.value.shape, items.map(|(&yes, &no)| Number::or_else(yes, holds, no)));
            no.kind = no.kind.max(yes.kind);
            if let (Some(first), Some(second)) = (&yes.unset, &no.unset) {
                no.unset = Some(Rc::new(first.iter().zip(second.iter()).map(|(a, b)| a | b).collect()));
            }
        }
        Ok(())
    }
}
