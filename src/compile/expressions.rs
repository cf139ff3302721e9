//! Names and operators.

use super::lowerer::{Lowered, Lowerer, Place};
use super::model::Variable;
use super::number::{Int, Number};
use super::value::{Shape, Value};
use crate::error::suggestion;
use crate::ir::{Clock, Op, Symbol, Varies};
use crate::lang::ast::{Class, Expression, Form, Operator};
use crate::lang::{Mistake, Span};
use std::ops::Range;

/// Outputs may name each other, so expressions can go deeper than the parser lets one text go.
const MAX_DEPTH: usize = 256;

impl<'a> Lowerer<'a> {
    pub fn expression(&mut self, expression: &'a Expression) -> Lowered<Value<'a>> {
        let span = expression.span;
        self.spend(1, span)?;
        if self.depth == MAX_DEPTH {
            return Err(span.past_limit(format!("the nesting is deeper than the limit of {MAX_DEPTH}")));
        }
        self.depth += 1;
        let value = self.form(&expression.form, span);
        self.depth -= 1;
        value
    }

    fn form(&mut self, form: &'a Form, span: Span) -> Lowered<Value<'a>> {
        match form {
            &Form::Int(value) => Ok(Value::single(self.sheet.int(value))),
            &Form::Real(value) => Ok(Value::single(self.sheet.real(value))),
            Form::Name(name) => self.read(name, None, span),
            Form::Array(items) => self.array(items, span),
            Form::Index(array, indices) => self.index(array, indices, span),
            Form::Call(name, arguments) => self.call(name, arguments, span),
            Form::Negate(inner) => self.each(inner, Number::negated),
            Form::Not(inner) => self.each(inner, |number| Number::Truth(!number.truth())),
            Form::Chain(first, rest) => self.chain(first, rest),
        }
    }

    fn each(&mut self, expression: &'a Expression, change: fn(Number<'a>) -> Number<'a>) -> Lowered<Value<'a>> {
        let value = self.expression(expression)?;
        self.spend(value.items.len(), expression.span)?;
        Ok(value.map(change))
    }

    pub fn single(&mut self, expression: &'a Expression) -> Lowered<Number<'a>> {
        let value = self.expression(expression)?;
        match value.shape {
            Shape::Single => Ok(value.at(0)),
            shape => Err(expression.span.mistake(format!("this is {shape}, where a single number is needed"))),
        }
    }

    /// An int that is known before the model runs. `what` says what it is for.
    pub fn fixed_int(&mut self, expression: &'a Expression, what: &str) -> Lowered<i32> {
        match self.single(expression)?.real().constant() {
            Some(value) if f64::from(value as i32) == value => Ok(value as i32),
            Some(value) => Err(expression.span.mistake(format!("{what} must be an int, but this is {value}"))),
            None => Err(expression.span.mistake(format!("{what} must be a constant"))),
        }
    }

    pub fn shape(&mut self, sizes: &'a [Expression]) -> Lowered<Shape> {
        let mut size = |expression: &'a Expression| match self.fixed_int(expression, "a size")? {
            size @ 1.. => Ok(size as usize),
            size => Err(expression.span.mistake(format!("a size must be at least 1, but this is {size}"))),
        };
        match sizes {
            [] => Ok(Shape::Single),
            [length] => Ok(Shape::Vector(size(length)?)),
            [rows, columns] => Ok(Shape::Matrix(size(rows)?, size(columns)?)),
            [_, _, third, ..] => Err(third.span.mistake("an array has one or two dimensions")),
        }
    }

    /// The value of a name. `needed` are the elements that will be used, if not all.
    pub fn read(&mut self, name: &str, needed: Option<Range<usize>>, span: Span) -> Lowered<Value<'a>> {
        if let Some(index) = self.find(name) {
            let binding = &self.bindings[index];
            let mut needed = needed.unwrap_or(0..binding.value.items.len());
            if let Some(index) = binding.unset.as_ref().and_then(|unset| needed.find(|&index| unset[index])) {
                let element = binding.value.shape.name(name, index);
                return Err(span.mistake(format!("`{element}` is read before `initial` sets it")));
            }
            return Ok(binding.value.clone());
        }
        let out_of_place =
            |what: &str, help: &str| span.mistake(format!("{what} `{name}` cannot be read here")).help(help);
        let static_help = "constants, sizes and priors come before any state or data";
        match (self.model.names.get(name), name) {
            (Some(&(Class::Const, index)), _) => {
                let constant = &self.model.constants[index];
                self.spend(constant.values.len(), span)?;
                let number = |&value| self.sheet.node(|builder| builder.constant(constant.ty, value)).into();
                Ok(Value::new(constant.shape, constant.values.iter().map(number)))
            }
            (Some(&(Class::Param, index)), _) => self.parameters.get(index).cloned().flatten().ok_or_else(|| {
                out_of_place("the parameter", "only a later parameter's prior, an output or a block can read it")
            }),
            (Some(&(Class::Input, index)), _) => {
                let time = self.time.ok_or_else(|| out_of_place("the input", static_help))?;
                self.input(index, time, span)
            }
            (Some(&(Class::Output, index)), _) => self.output(index, span),
            (Some((Class::State, _)), _) => Err(out_of_place("the state", static_help)),
            (Some((Class::Obs, _)), _) => {
                Err(out_of_place("the observation", "only `observation` reads it; a covariate is an `input`"))
            }
            (None, "t") => self.time.map(Value::single).ok_or_else(|| out_of_place("the time", static_help)),
            (None, "dt") => {
                self.is_timed |= self.place == Place::Transition;
                self.interval.map(Value::single).ok_or_else(|| out_of_place("the interval", "`transition` has it"))
            }
            (None, "pi") => Ok(Value::single(self.sheet.real(std::f64::consts::PI))),
            (None, "inf") => Ok(Value::single(self.sheet.real(f64::INFINITY))),
            (None, _) => Err(self.unknown(name, span)),
        }
    }

    pub fn unknown(&self, name: &str, span: Span) -> Mistake {
        let declared = self.model.syntax.declarations.iter().map(|declaration| declaration.name.text.as_str());
        if declared.clone().any(|other| other == name) {
            return span.mistake(format!("`{name}` is not a constant that is declared above"));
        }
        let local = self.bindings[self.declared..].iter().map(|binding| binding.name);
        let help = match name {
            "time" => "the time is `t`".to_owned(),
            _ => suggestion(name, declared.chain(local)),
        };
        span.mistake(format!("unknown name `{name}`")).help(help)
    }

    fn input(&mut self, index: usize, time: Symbol<'a>, span: Span) -> Lowered<Value<'a>> {
        let (input, gridded): (&Variable, _) = (&self.model.inputs[index], self.gridded[index]);
        if self.place == Place::Initial && !gridded {
            let message = format!("`initial` cannot read the input `{}`, which has no value at `t0`", input.name);
            return Err(span.mistake(message).help("give it in the job's `inputs`, with a `time` column"));
        }
        self.spend(input.shape.elements(), span)?;
        self.inputs_read.insert(index);
        let time = self.step_midpoint.filter(|_| self.has_jumps(index)).unwrap_or(time);
        let element = |position| {
            self.sheet.node(|builder| match gridded {
                true => builder.input_at(position, input.ty(), time.id),
                false => builder.clock(Clock::Input(position), input.ty()),
            })
        };
        Ok(Value::new(input.shape, input.positions().map(|position| element(position).into())))
    }

    /// An output's formula, on the states as they are now.
    pub fn output(&mut self, index: usize, span: Span) -> Lowered<Value<'a>> {
        let declaration = &self.model.outputs[index];
        if self.expanding.contains(&index) {
            return Err(span.mistake(format!("the output `{}` depends on itself", declaration.name.text)));
        }
        let formula = declaration.definition.as_deref().expect("the parser asks for an output's formula");
        let visible_from = std::mem::replace(&mut self.visible_from, self.bindings.len());
        self.expanding.push(index);
        let value = self.expression(formula).and_then(|value| match declaration.sizes.is_empty() {
            true => Ok(value),
            false => self.shape(&declaration.sizes).and_then(|shape| self.fitted(&value, shape, formula.span)),
        });
        self.expanding.pop();
        self.visible_from = visible_from;
        value
    }

    fn chain(&mut self, first: &'a Expression, rest: &'a [(Operator, Expression)]) -> Lowered<Value<'a>> {
        let (mut left, mut left_span) = (self.expression(first)?, first.span);
        for (operator, operand) in rest {
            // The right side of `&&` and `||` is only checked where it is needed.
            let right = match (operator, left.shape) {
                (Operator::And, Shape::Single) => self.under(left.at(0).truth(), |this| this.expression(operand))?,
                (Operator::Or, Shape::Single) => self.under(!left.at(0).truth(), |this| this.expression(operand))?,
                _ => self.expression(operand)?,
            };
            let (spans, whole) = ([left_span, operand.span], left_span.to(operand.span));
            left = if *operator == Operator::MatrixProduct {
                self.matrix_product(&left, &right, whole)?
            } else {
                let shape = self.common_shape([&left, &right], whole)?;
                Value::new(shape, (0..shape.elements()).map(|i| self.binary(*operator, left.at(i), right.at(i), spans)))
            };
            left_span = whole;
        }
        Ok(left)
    }

    fn binary(&self, operator: Operator, a: Number<'a>, b: Number<'a>, spans: [Span; 2]) -> Number<'a> {
        let shown = || [(spans[0], a.real()), (spans[1], b.real())];
        match operator {
            Operator::Add => a.plus(b),
            Operator::Subtract => a.minus(b),
            Operator::Multiply | Operator::MatrixProduct => a.times(b),
            Operator::Divide => {
                let quotient = a.real() / b.real();
                if [a, b].iter().all(|side| side.real().constant().is_none_or(|value| value == 0.0)) {
                    // A divisor that all particles share mostly settles it, so that they need not be asked.
                    let is_safe = b.real().abs().above(1e-30) & b.real().abs().below(1e30);
                    let is_shared = b.real().varies() < quotient.varies() && quotient.varies() == Varies::Particle;
                    let holds = if is_shared { quotient.equals(quotient) | is_safe } else { quotient.equals(quotient) };
                    self.require(holds, || "this quotient is not a number".into(), &shown());
                }
                Number::Real(quotient)
            }
            Operator::Power => self.power(a, b, &shown()),
            Operator::Less => Number::Truth(a.below(b)),
            Operator::AtMost => Number::Truth(a.at_most(b)),
            Operator::Greater => Number::Truth(b.below(a)),
            Operator::AtLeast => Number::Truth(b.at_most(a)),
            Operator::Equal => Number::Truth(a.equals(b)),
            Operator::Unequal => Number::Truth(!a.equals(b)),
            Operator::And => Number::Truth(a.truth() & b.truth()),
            Operator::Or => Number::Truth(a.truth() | b.truth()),
        }
    }

    fn power(&self, base: Number<'a>, exponent: Number<'a>, shown: &[(Span, Symbol<'a>)]) -> Number<'a> {
        let (x, e) = (base.real(), exponent.real());
        if let Some(whole) = e.constant().filter(|e| e.fract() == 0.0 && e.abs() <= 64.0) {
            let base = base.widened(exponent.kind());
            return match whole as i32 {
                0 => Number::from(self.sheet.int(1)).widened(base.kind()),
                count @ 1.. => base.power(count as u32),
                count => Number::Real(1.0 / Number::Real(x).power(count.unsigned_abs()).real()),
            };
        }
        let is_whole = if exponent.int().is_some() { self.sheet.truth(true) } else { e.floor().equals(e) };
        self.require(x.at_least(0.0) | is_whole, || "a negative number has only whole powers".into(), shown);
        if e.constant() == Some(0.5) {
            return Number::Real(x.sqrt());
        }
        let power = x.with(Op::Pow, e);
        match base.int().and(exponent.int()) {
            // 2^k must be a whole number, though it is computed through logarithms.
            Some(_) => Number::Real(e.at_least(0.0).pick(round(power).real, power)),
            None => Number::Real(power),
        }
    }
}

/// To the nearest int, and halves away from zero.
pub(super) fn round(x: Symbol<'_>) -> Int<'_> {
    let whole = x.abs().floor();
    let size = (x.abs() - whole).at_least(0.5).pick(whole + 1.0, whole);
    Int::of_whole(x.below(0.0).pick(-size, size))
}
