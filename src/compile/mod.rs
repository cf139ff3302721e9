//! A model's syntax to the IR. Names and shapes are checked here, arrays and `for` loops unrolled, and `if` flattened.

mod arrays;
mod dynamics;
mod expressions;
mod functions;
mod given;
mod laws;
mod lowerer;
mod model;
mod number;
mod observations;
mod prior;
mod probability;
mod program;
mod statements;
mod value;

pub use given::GivenStates;
pub use model::{Model, Variable};
pub use prior::{CoordinateKind, Prior, PriorEvaluator};
pub use program::{Compiled, Purpose};
pub use value::{Shape, flatten};
