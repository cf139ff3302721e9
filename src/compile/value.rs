//! Numbers and arrays of them, as the compiler holds them.

use super::number::{Kind, Number};
use crate::error::{Error, Result};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Single,
    Vector(usize),
    Matrix(usize, usize),
}

impl Shape {
    pub fn elements(self) -> usize {
        match self {
            Self::Single => 1,
            Self::Vector(length) => length,
            Self::Matrix(rows, columns) => rows.saturating_mul(columns),
        }
    }

    /// How many parts the first index chooses from, and their shape.
    pub fn parts(self) -> Option<(usize, Self)> {
        match self {
            Self::Single => None,
            Self::Vector(length) => Some((length, Self::Single)),
            Self::Matrix(rows, columns) => Some((rows, Self::Vector(columns))),
        }
    }

    /// The name of an element, as results and data files spell it.
    pub fn name(self, array: &str, index: usize) -> String {
        match self {
            Self::Single => array.to_owned(),
            Self::Vector(_) => format!("{array}[{index}]"),
            Self::Matrix(_, columns) => format!("{array}[{},{}]", index / columns, index % columns),
        }
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Single => write!(f, "a single number"),
            Self::Vector(length) => write!(f, "an array of {length}"),
            Self::Matrix(rows, columns) => write!(f, "a {rows} by {columns} matrix"),
        }
    }
}

/// The numbers of a JSON value that must have the given shape, row by row. `what` names it in the error.
pub fn flatten(value: &serde_json::Value, shape: Shape, what: &str) -> Result<Vec<f64>> {
    fn collect(value: &serde_json::Value, shape: Shape, numbers: &mut Vec<f64>) -> Option<()> {
        match shape.parts() {
            None => value.as_f64().map(|number| numbers.push(number)),
            Some((count, part)) => {
                let parts = value.as_array().filter(|parts| parts.len() == count)?;
                parts.iter().try_for_each(|each| collect(each, part, numbers))
            }
        }
    }
    let mut numbers = Vec::new();
    collect(value, shape, &mut numbers).ok_or_else(|| {
        let given: String = value.to_string().chars().take(60).collect();
        Error::job(format!("{what} must be {shape}, but it is {given}"))
    })?;
    Ok(numbers)
}

/// A matrix is held row by row. Copies share their elements.
#[derive(Clone)]
pub(super) struct Value<'a> {
    pub shape: Shape,
    pub items: Rc<Vec<Number<'a>>>,
}

impl<'a> Value<'a> {
    pub fn new(shape: Shape, items: impl IntoIterator<Item = Number<'a>>) -> Self {
        Self { shape, items: Rc::new(items.into_iter().collect()) }
    }

    pub fn single(number: impl Into<Number<'a>>) -> Self {
        Self::new(Shape::Single, [number.into()])
    }

    /// An element; a single number stands for all of them.
    pub fn at(&self, index: usize) -> Number<'a> {
        self.items[if self.shape == Shape::Single { 0 } else { index }]
    }

    pub fn kind(&self) -> Kind {
        self.items.iter().map(|item| item.kind()).max().unwrap_or(Kind::Truth)
    }

    pub fn map(&self, change: impl FnMut(Number<'a>) -> Number<'a>) -> Self {
        Self::new(self.shape, self.items.iter().copied().map(change))
    }
}
