//! Building, indexing, multiplying and interpolating arrays.

use super::lowerer::{Lowered, Lowerer};
use super::model::Constant;
use super::number::{Kind, Number};
use super::value::{Shape, Value};
use crate::ir::{Op, Symbol};
use crate::lang::Span;
use crate::lang::ast::{Class, Expression, Form};

/// An array to read from. A constant stays a table, however large it is.
enum Source<'a> {
    Table(&'a Constant),
    Listed(Value<'a>),
}

impl Source<'_> {
    fn shape(&self) -> Shape {
        match self {
            Self::Table(table) => table.shape,
            Self::Listed(value) => value.shape,
        }
    }
}

/// An index that is in range, with the size of its dimension and the distance between its elements.
#[derive(Clone, Copy)]
struct Axis<'a> {
    index: Symbol<'a>,
    size: usize,
    stride: usize,
}

impl<'a> Lowerer<'a> {
    pub fn array(&mut self, items: &'a [Expression], span: Span) -> Lowered<Value<'a>> {
        let parts = items.iter().map(|item| self.expression(item)).collect::<Lowered<Vec<_>>>()?;
        let first = parts.first().ok_or_else(|| span.mistake("an array needs at least one element"))?.shape;
        if let Some((part, item)) = parts.iter().zip(items).find(|(part, _)| part.shape != first) {
            return Err(item.span.mistake(format!("this is {}, but the first element is {first}", part.shape)));
        }
        let shape = match first {
            Shape::Single => Shape::Vector(parts.len()),
            Shape::Vector(columns) => Shape::Matrix(parts.len(), columns),
            Shape::Matrix(..) => return Err(span.mistake("an array has one or two dimensions")),
        };
        self.spend(shape.elements(), span)?;
        let kind = parts.iter().map(Value::kind).max().unwrap_or(Kind::Real);
        Ok(Value::new(shape, parts.iter().flat_map(|part| part.items.iter().map(|item| item.widened(kind)))))
    }

    fn source(&mut self, array: &'a Expression) -> Lowered<Source<'a>> {
        let Form::Name(name) = &array.form else { return self.expression(array).map(Source::Listed) };
        match self.model.names.get(name) {
            Some(&(Class::Const, index)) if self.find(name).is_none() => {
                Ok(Source::Table(&self.model.constants[index]))
            }
            _ => self.read(name, Some(0..0), array.span).map(Source::Listed),
        }
    }

    pub fn index(&mut self, array: &'a Expression, indices: &'a [Expression], span: Span) -> Lowered<Value<'a>> {
        let source = self.source(array)?;
        let (mut shape, mut axes) = (source.shape(), Vec::new());
        for expression in indices {
            let (size, part) = self.dimension(shape, array.span, expression.span)?;
            axes.push(Axis { index: self.in_range(expression, size, array.span)?, size, stride: part.elements() });
            shape = part;
        }
        if let (Form::Name(name), Source::Listed(_)) = (&array.form, &source) {
            let start: Option<usize> =
                axes.iter().map(|axis| Some(axis.index.constant()? as usize * axis.stride)).sum();
            self.read(name, start.map(|start| start..start + shape.elements()), array.span)?;
        }
        let items = (0..shape.elements()).map(|offset| self.element(&source, &axes, offset, span));
        Ok(Value::new(shape, items.collect::<Lowered<Vec<_>>>()?))
    }

    /// The size of the first dimension of `shape`, and what an index into it gives.
    pub fn dimension(&self, shape: Shape, array: Span, index: Span) -> Lowered<(usize, Shape)> {
        shape
            .parts()
            .ok_or_else(|| index.mistake(format!("`{}` has no such dimension", self.model.source.quote(array))))
    }

    /// An index, checked now if it is constant, and else as the model runs.
    pub fn in_range(&mut self, expression: &'a Expression, size: usize, array: Span) -> Lowered<Symbol<'a>> {
        let (number, span, source) = (self.single(expression)?, expression.span, &self.model.source);
        let index =
            number.int().ok_or_else(|| span.mistake("an index must be an int").help("use `floor` or `round`"))?;
        let rule = || format!("the indices of `{}` go from 0 to {}", source.quote(array), size - 1);
        let zero = self.sheet.int(0);
        let inside = index.word.with(Op::IntLess, self.sheet.int(size as i32)) & !index.word.with(Op::IntLess, zero);
        if let Some(value) = index
            .real
            .constant()
            .filter(|_| (inside & index.fits).constant() == Some(0.0) && self.path.constant() != Some(0.0))
        {
            return Err(span.mistake(format!("the index {value} is out of range: {}", rule())));
        }
        self.require(inside & index.fits, rule, &[(span, index.real)]);
        Ok(inside.pick(index.word, zero))
    }

    fn element(&self, source: &Source<'a>, axes: &[Axis<'a>], offset: usize, span: Span) -> Lowered<Number<'a>> {
        self.spend(1, span)?;
        match (source, axes) {
            (Source::Table(table), _) => {
                let position = axes.iter().fold(self.sheet.int(offset as i32), |position, axis| {
                    position.with(Op::IntAdd, axis.index.with(Op::IntMul, self.sheet.int(axis.stride as i32)))
                });
                Ok(self.sheet.node(|builder| builder.look_up(&table.values, table.ty, position.id)).into())
            }
            (Source::Listed(value), []) => Ok(value.items[offset]),
            (Source::Listed(_), [axis, rest @ ..]) => {
                let choice = |index: usize| self.element(source, rest, offset + index * axis.stride, span);
                if let Some(index) = axis.index.constant() {
                    return choice(index as usize);
                }
                (1..axis.size).try_fold(choice(0)?, |chosen, index| {
                    Ok(choice(index)?.or_else(axis.index.with(Op::IntEqual, self.sheet.int(index as i32)), chosen))
                })
            }
        }
    }

    /// Reads an array linearly between its elements, held at its edges.
    pub fn interpolate(&mut self, array: &'a Expression, at: &'a [Expression], span: Span) -> Lowered<Value<'a>> {
        let source = self.source(array)?;
        if let Source::Listed(_) = source {
            self.expression(array)?;
        }
        let dimensions = match (source.shape(), at.len()) {
            (Shape::Vector(length), 1) => vec![(length, 1)],
            (Shape::Matrix(rows, columns), 2) => vec![(rows, columns), (columns, 1)],
            (shape, count) => return Err(span.mistake(format!("`interp` has {count} indices for {shape}"))),
        };
        let at = at.iter().map(|expression| self.expression(expression)).collect::<Lowered<Vec<_>>>()?;
        let shape = self.common_shape(&at, span)?;
        let items = (0..shape.elements()).map(|element| {
            let places: Vec<_> = at.iter().map(|value| value.at(element).real()).zip(dimensions.clone()).collect();
            self.blend(&source, &places, &[], span).map(Number::Real)
        });
        Ok(Value::new(shape, items.collect::<Lowered<Vec<_>>>()?))
    }

    fn blend(
        &self,
        source: &Source<'a>,
        places: &[(Symbol<'a>, (usize, usize))],
        axes: &[Axis<'a>],
        span: Span,
    ) -> Lowered<Symbol<'a>> {
        let [(place, (size, stride)), ref rest @ ..] = *places else {
            return Ok(self.element(source, axes, 0, span)?.real());
        };
        let last = (size - 1) as f64;
        let place = place.max(0.0).min(last);
        let side = |index: Symbol<'a>| {
            self.blend(source, rest, &[axes, &[Axis { index: index.then(Op::ToInt), size, stride }]].concat(), span)
        };
        let (low, high) = (side(place.floor())?, side((place.floor() + 1.0).min(last))?);
        Ok((high - low) * (place - place.floor()) + low)
    }

    /// The sum of some numbers, exact if all are ints.
    pub fn total(&self, items: Vec<Number<'a>>) -> Number<'a> {
        match items.iter().any(|item| item.kind() == Kind::Real) {
            true => Number::Real(self.sheet.sum(items.into_iter().map(Number::real))),
            false => items.into_iter().fold(self.sheet.int(0).into(), Number::plus),
        }
    }

    pub fn matrix_product(&self, left: &Value<'a>, right: &Value<'a>, span: Span) -> Lowered<Value<'a>> {
        let (rows, inner, columns, shape) = match (left.shape, right.shape) {
            (Shape::Vector(a), Shape::Vector(b)) if a == b => (1, a, 1, Shape::Single),
            (Shape::Matrix(rows, a), Shape::Vector(b)) if a == b => (rows, a, 1, Shape::Vector(rows)),
            (Shape::Vector(a), Shape::Matrix(b, columns)) if a == b => (1, a, columns, Shape::Vector(columns)),
            (Shape::Matrix(rows, a), Shape::Matrix(b, columns)) if a == b => {
                (rows, a, columns, Shape::Matrix(rows, columns))
            }
            (a, b) => return Err(span.mistake(format!("{a} and {b} have no matrix product"))),
        };
        let entry = |index: usize| {
            self.spend(inner, span)?;
            let (row, column) = (index / columns, index % columns);
            Ok(self.total((0..inner).map(|k| left.at(row * inner + k).times(right.at(k * columns + column))).collect()))
        };
        Ok(Value::new(shape, (0..rows * columns).map(entry).collect::<Lowered<Vec<_>>>()?))
    }
}
