//! Loops that run as the model does: `substep` and `ode`.

use super::lowerer::{Binding, Lowered, Lowerer, Place, Role};
use super::number::{Kind, Number};
use super::value::Value;
use crate::ir::{Clock, Id, Op, StepRule, Symbol, Varies};
use crate::lang::Span;
use crate::lang::ast::{Action, Annotation, Class, Expression, Statement, Target};
use std::collections::HashSet;

/// How far inside its step the first and the last stage of `ode` read the time, so that a condition such as `t >= 2` has the
/// value that holds inside the step. It exceeds the rounding error of a time, and cancels to first order in smooth terms.
fn compute_stage_margin<'a>(start: Symbol<'a>, step: Symbol<'a>) -> Symbol<'a> {
    const RELATIVE_MARGIN: f64 = 16.0 * f64::EPSILON;
    const MAX_STEP_FRACTION: f64 = 1e-3;
    ((start.abs() + step) * RELATIVE_MARGIN).min(step * MAX_STEP_FRACTION)
}

impl<'a> Lowerer<'a> {
    /// Runs `body` `count` times. It may change the bindings at `changed`.
    pub fn repeat(
        &mut self,
        count: Symbol<'a>,
        changed: &[usize],
        span: Span,
        body: impl FnOnce(&mut Self) -> Lowered<()>,
    ) -> Lowered<()> {
        let settled = |this: &Self| -> Vec<Id> {
            let items = changed.iter().flat_map(|&index| this.bindings[index].value.items.iter());
            items.map(|&item| this.settled(item, span).id).collect()
        };
        let rebind = |this: &mut Self, ids: Vec<Id>| {
            let (sheet, mut ids) = (this.sheet, ids.into_iter());
            for &index in changed {
                let value = &mut this.bindings[index].value;
                *value = Value::new(value.shape, ids.by_ref().take(value.items.len()).map(|id| sheet.at(id).into()));
            }
        };
        let kinds: Vec<Kind> = changed.iter().map(|&index| self.bindings[index].kind).collect();
        let initial = settled(self);
        self.spend(initial.len(), span)?;
        self.sheet.0.borrow_mut().begin_loop(count.id);
        let inside = initial.into_iter().map(|id| self.sheet.0.borrow_mut().carry(id)).collect();
        rebind(self, inside);
        body(self)?;
        let grown = changed.iter().zip(kinds).filter(|&(&index, kind)| self.bindings[index].kind > kind);
        let grown: Vec<&Binding> = grown.map(|(&index, _)| &self.bindings[index]).collect();
        if !grown.is_empty() {
            for binding in grown {
                if let Role::Let(name) = binding.role {
                    self.widened.insert(name, binding.kind);
                }
            }
            return Err(span.mistake("a variable changes its type in this loop"));
        }
        let next = settled(self);
        let after = self.sheet.0.borrow_mut().end_loop(&next);
        rebind(self, after);
        Ok(())
    }

    /// The bindings that `body` names as a target, of `x = e` and `x ~ d` or of `x' = e`.
    fn targets(&self, body: &'a [Statement], assignments: bool) -> Vec<usize> {
        let mut found = Vec::new();
        for statement in body {
            statement.walk(&mut |inner| match &inner.action {
                Action::Assign(target, _) if assignments => found.extend(self.find(&target.name.text)),
                Action::Derivative(target, _) => found.extend(self.find(&target.name.text)),
                _ => {}
            });
        }
        found.retain(|&index| self.bindings[index].role != Role::Counter);
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Whether the input at `index` is piecewise constant on a time grid of its own.
    pub fn has_jumps(&self, index: usize) -> bool {
        self.gridded[index] && matches!(self.model.inputs[index].annotation, Annotation::Step | Annotation::Int)
    }

    /// Returns the positions of the inputs with jumps that `body` reads, directly or through outputs.
    fn find_inputs_with_jumps(&self, body: &'a [Statement]) -> Vec<usize> {
        let mut pending = Vec::new();
        for statement in body {
            statement.collect_names(&mut pending);
        }
        let mut visited = HashSet::new();
        let mut positions = Vec::new();
        while let Some(name) = pending.pop() {
            if !visited.insert(name) {
                continue;
            }
            match self.model.names.get(name) {
                Some(&(Class::Input, index)) if self.has_jumps(index) => {
                    positions.extend(self.model.inputs[index].positions());
                }
                Some(&(Class::Output, index)) => {
                    if let Some(formula) = &self.model.outputs[index].definition {
                        formula.collect_names(&mut pending);
                    }
                }
                _ => {}
            }
        }
        positions.sort_unstable();
        positions
    }

    /// Splits the interval into steps by `rule`.
    ///
    /// `body` gets a function from a fraction of the step to the time there, and the length of the step.
    fn steps(
        &mut self,
        rule: &StepRule,
        longest: &'a Expression,
        changed: &[usize],
        span: Span,
        body: impl FnOnce(&mut Self, &dyn Fn(f64) -> Symbol<'a>, Symbol<'a>) -> Lowered<()>,
    ) -> Lowered<()> {
        let (Place::Transition, None, Some(start), Some(interval)) =
            (self.place, self.frozen, self.start, self.interval)
        else {
            return Err(span.mistake("`substep` and `ode` belong in `transition`, and not inside `ode`"));
        };
        let limit = self.single(longest)?.real();
        if !matches!(limit.varies(), Varies::Never | Varies::Time) {
            return Err(longest.span.mistake("the length of a step may depend on constants, inputs and time alone"));
        }
        if limit.above(0.0).constant() == Some(0.0) {
            return Err(longest.span.mistake("the length of a step must be above zero"));
        }
        self.require(limit.above(0.0), || "the length of a step must be above zero".into(), &[(longest.span, limit)]);
        let sheet = self.sheet;
        let outer_time = self.time;
        let outer_midpoint = self.step_midpoint;
        let end = start + interval;
        let count = sheet.node(|builder| builder.step_count(rule, [start.id, end.id, limit.id]));
        // Without jumps all steps are equal, and what depends on `dt` is computed once, outside the loop.
        let equal_step = rule.inputs.is_empty().then(|| interval / count);
        self.is_timed = true;
        // A path does not hold what its substeps drew.
        let weighs = self.given.as_mut().is_some_and(|given| std::mem::take(&mut given.weighs));
        self.repeat(count.then(Op::ToInt), changed, span, |this| {
            let turn = sheet.node(|builder| builder.local_clock(Clock::Turn));
            let exact_time_at = |fraction: f64| match equal_step {
                Some(step) => start + (turn + fraction) * step,
                None => {
                    let position = turn + fraction;
                    sheet.node(|builder| builder.step_time(count.id, position.id))
                }
            };
            let time_at = |fraction: f64| {
                let time = exact_time_at(fraction);
                sheet.node(|builder| builder.instant(time.id))
            };
            let step = equal_step.unwrap_or_else(|| exact_time_at(1.0) - exact_time_at(0.0));
            this.start = Some(time_at(0.0));
            this.time = this.start;
            this.interval = Some(step);
            this.step_midpoint = equal_step.is_none().then(|| exact_time_at(0.5));
            body(this, &time_at, step)
        })?;
        self.given.iter_mut().for_each(|given| given.weighs = weighs);
        (self.start, self.time, self.interval) = (Some(start), outer_time, Some(interval));
        self.step_midpoint = outer_midpoint;
        Ok(())
    }

    pub fn substep(&mut self, longest: &'a Expression, body: &'a [Statement], span: Span) -> Lowered<()> {
        let rule = StepRule { inputs: self.find_inputs_with_jumps(body), snaps_jumps: true };
        self.steps(&rule, longest, &self.targets(body, true), span, |this, _, _| this.block(body))
    }

    /// The classical Runge-Kutta method of order four.
    pub fn ode(&mut self, longest: &'a Expression, body: &'a [Statement], span: Span) -> Lowered<()> {
        let primed = self.targets(body, false);
        for &index in &primed {
            let binding = &mut self.bindings[index];
            if binding.role == Role::State && binding.kind != Kind::Real {
                return Err(span.mistake(format!("`{}` is an `int`, so it has no derivative", binding.name)));
            }
            (binding.kind, binding.value) = (Kind::Real, binding.value.map(|item| item.widened(Kind::Real)));
        }
        let rule = StepRule { inputs: self.find_inputs_with_jumps(body), snaps_jumps: false };
        self.steps(&rule, longest, &primed, span, |this, time_at, step| {
            let start: Vec<Value> = primed.iter().map(|&index| this.bindings[index].value.clone()).collect();
            let shift = |this: &mut Self, slopes: &[Symbol<'a>], length: Symbol<'a>| {
                let mut slopes = slopes.iter();
                for (&index, value) in primed.iter().zip(&start) {
                    let moved = value
                        .items
                        .iter()
                        .zip(&mut slopes)
                        .map(|(item, &slope)| Number::Real(slope * length + item.real()));
                    this.bindings[index].value = Value::new(value.shape, moved);
                }
            };
            let mut stages: Vec<Vec<Symbol>> = Vec::new();
            let margin = compute_stage_margin(time_at(0.0), step);
            let stage_times = [time_at(0.0) + margin, time_at(0.5), time_at(0.5), time_at(1.0) - margin];
            for (share, time) in [0.0, 0.5, 0.5, 1.0].into_iter().zip(stage_times) {
                if let Some(slopes) = stages.last() {
                    shift(this, slopes, step * share);
                }
                this.time = Some(time);
                stages.push(this.slopes(&primed, body, span)?);
            }
            let weighted = |i: usize| (stages[1][i] + stages[2][i]) * 2.0 + stages[0][i] + stages[3][i];
            shift(this, &(0..stages[0].len()).map(weighted).collect::<Vec<_>>(), step / 6.0);
            Ok(())
        })
    }

    /// The derivative of each element of the `primed` bindings. One that the body leaves out is zero.
    fn slopes(&mut self, primed: &[usize], body: &'a [Statement], span: Span) -> Lowered<Vec<Symbol<'a>>> {
        let outer = self.bindings.len();
        for &index in primed {
            let value = self.fitted(&Value::single(self.sheet.real(0.0)), self.bindings[index].value.shape, span)?;
            self.bindings.push(Binding { role: Role::Slope(index), value, ..self.bindings[index].clone() });
        }
        self.frozen = Some(outer);
        self.block(body)?;
        self.frozen = None;
        Ok(self
            .bindings
            .drain(outer..)
            .flat_map(|slope| slope.value.items.iter().map(|item| item.real()).collect::<Vec<_>>())
            .collect())
    }

    pub fn derivative(&mut self, target: &'a Target, slope: &'a Expression) -> Lowered<()> {
        let state = self.writable(&target.name)?;
        let binding = self.bindings.iter().rposition(|binding| binding.role == Role::Slope(state));
        let binding =
            binding.ok_or_else(|| target.span.mistake("only a state inside `ode(step) { }` has a derivative"))?;
        let (part, value) = (self.part(binding, target)?, self.expression(slope)?);
        self.store(part, &self.fitted(&value, part.shape, slope.span)?, target.span)
    }
}
