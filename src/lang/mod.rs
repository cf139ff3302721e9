//! The text of a model to its syntax tree.

pub mod ast;
mod diagnostic;
mod lexer;
mod parser;

pub use diagnostic::{Mistake, Source, Span};
pub use lexer::essence;
pub use parser::parse;
