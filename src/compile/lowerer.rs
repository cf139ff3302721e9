//! What the compiler knows at a point in a model: the variables in scope, the time, and the branches taken.

use super::given::Given;
use super::model::Model;
use super::number::{Int, Kind, Number};
use super::observations::Observing;
use super::value::{Shape, Value};
use crate::ir::{Builder, MAX_OPERATIONS, Sheet, Symbol};
use crate::lang::{Mistake, Span};
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// The most steps spent on unrolling a model.
const MAX_WORK: usize = 20_000_000;

pub(super) type Lowered<T> = Result<T, Mistake>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// A constant's value or an array's size.
    Declaration,
    /// A prior, or an output that is reported beside the parameters.
    Parameters,
    Initial,
    Transition,
    Observation,
    Output,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    State,
    /// With the place of its name.
    Let(Span),
    Counter,
    /// With its position among the model's observations.
    Observation(usize),
    /// The derivative of the binding at this position.
    Slope(usize),
}

#[derive(Clone)]
pub(super) struct Binding<'a> {
    pub name: &'a str,
    pub role: Role,
    pub kind: Kind,
    pub value: Value<'a>,
    /// Which elements `initial` has yet to set.
    pub unset: Option<Rc<Vec<bool>>>,
}

pub(super) struct Lowerer<'a> {
    pub model: &'a Model,
    pub sheet: Sheet<'a>,
    pub place: Place,
    /// The states, then the observations if they are in scope, then each `let` and loop counter.
    pub bindings: Vec<Binding<'a>>,
    /// Bindings from here up to `visible_from` are hidden, so that an output's formula sees no `let`.
    pub declared: usize,
    pub visible_from: usize,
    /// Inside `ode`, the bindings below this one may not be assigned.
    pub frozen: Option<usize>,
    /// The value of each parameter that may be read so far.
    pub parameters: Vec<Option<Value<'a>>>,
    /// For each input, whether it has a time grid of its own.
    pub gridded: &'a [bool],
    pub time: Option<Symbol<'a>>,
    /// Where the interval at hand starts, and its length.
    pub start: Option<Symbol<'a>>,
    pub interval: Option<Symbol<'a>>,
    /// Inside `substep` and `ode`, the time at which piecewise-constant inputs are read.
    pub step_midpoint: Option<Symbol<'a>>,
    /// Whether the transition takes note of how long it lasts.
    pub is_timed: bool,
    /// Whether the branches around this point are taken.
    pub path: Symbol<'a>,
    pub observing: Observing<'a>,
    /// Set while the block at hand weighs a given path, in place of drawing one.
    pub given: Option<Given<'a>>,
    /// The outputs being expanded, innermost last.
    pub expanding: Vec<usize>,
    /// Each `let` that turned out wider inside a loop than it was before it. Lowering starts again when this grows.
    pub widened: HashMap<Span, Kind>,
    pub inputs_read: HashSet<usize>,
    pub work: Cell<usize>,
    pub depth: usize,
}

impl<'a> Lowerer<'a> {
    pub fn new(model: &'a Model, builder: &'a RefCell<Builder>, place: Place) -> Self {
        let sheet = Sheet(builder);
        Self {
            model,
            sheet,
            place,
            bindings: Vec::new(),
            declared: 0,
            visible_from: 0,
            frozen: None,
            parameters: Vec::new(),
            gridded: &[],
            time: None,
            start: None,
            interval: None,
            step_midpoint: None,
            is_timed: false,
            path: sheet.truth(true),
            observing: Observing::default(),
            given: None,
            expanding: Vec::new(),
            widened: HashMap::new(),
            inputs_read: HashSet::new(),
            work: Cell::new(0),
            depth: 0,
        }
    }

    /// Counts work that is about to be done, and refuses it past the limits.
    pub fn spend(&self, amount: usize, span: Span) -> Lowered<()> {
        self.work.set(self.work.get().saturating_add(amount));
        if self.is_exhausted() || self.sheet.0.borrow().graph.nodes.len() + amount / 4 > MAX_OPERATIONS {
            let message = format!("loops and arrays unroll to more than the limit of {MAX_OPERATIONS} operations");
            return Err(span.past_limit(message));
        }
        Ok(())
    }

    pub fn is_exhausted(&self) -> bool {
        self.work.get() > MAX_WORK
    }

    pub fn set_line(&self, span: Span) {
        self.sheet.0.borrow_mut().line = self.model.source.line_of(span);
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let named = |binding: &Binding| binding.name == name && !matches!(binding.role, Role::Slope(_));
        let local = (self.visible_from.max(self.declared)..self.bindings.len()).rev();
        self.work.set(self.work.get() + self.bindings.len() / 64);
        local.chain(0..self.declared).find(|&index| named(&self.bindings[index]))
    }

    /// Makes the row invalid if `holds` fails where this point is reached. `shown` are values to explain it with.
    pub fn require(&self, holds: Symbol<'a>, rule: impl FnOnce() -> String, shown: &[(Span, Symbol<'a>)]) {
        if holds.constant() == Some(1.0) {
            return;
        }
        let excused = holds | !(self.path & self.all_present(&[holds, self.path], &[]));
        let values = || shown.iter().map(|&(span, value)| (self.model.source.quote(span), value.id)).collect();
        self.sheet.0.borrow_mut().check(excused.id, || (rule(), values()));
    }

    /// Runs `lower` as if inside `if condition`.
    pub fn under<T>(&mut self, condition: Symbol<'a>, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.path;
        self.path = outer & condition;
        let lowered = lower(self);
        self.path = outer;
        lowered
    }

    /// The int itself, which must not have overflowed.
    pub fn checked(&self, int: Int<'a>, span: Span) -> Symbol<'a> {
        self.require(int.fits, || "an `int` must stay between -2^31 and 2^31 - 1".into(), &[(span, int.real)]);
        int.word
    }

    /// The one node that holds a number.
    pub fn settled(&self, number: Number<'a>, span: Span) -> Symbol<'a> {
        match number {
            Number::Int(int) => self.checked(int, span),
            Number::Truth(symbol) | Number::Real(symbol) => symbol,
        }
    }

    /// The shape that `values` broadcast to.
    pub fn common_shape<'v>(&self, values: impl IntoIterator<Item = &'v Value<'a>>, span: Span) -> Lowered<Shape>
    where
        'a: 'v,
    {
        let shape = values.into_iter().try_fold(Shape::Single, |shape, value| match (shape, value.shape) {
            (Shape::Single, other) | (other, Shape::Single) => Ok(other),
            (first, second) if first == second => Ok(first),
            (first, second) => Err(span.mistake(format!("{first} and {second} do not go together by element"))),
        })?;
        self.spend(shape.elements(), span)?;
        Ok(shape)
    }

    /// `value` in the shape of the place that it goes to. A single number fills it.
    pub fn fitted(&self, value: &Value<'a>, shape: Shape, span: Span) -> Lowered<Value<'a>> {
        self.spend(shape.elements(), span)?;
        match value.shape {
            Shape::Single => Ok(Value::new(shape, vec![value.at(0); shape.elements()])),
            given if given == shape => Ok(value.clone()),
            given => Err(span.mistake(format!("this is {given}, where {shape} is needed"))),
        }
    }
}
