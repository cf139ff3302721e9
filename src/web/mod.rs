//! What the binary carries for people to look at: the page, the examples, and the plots of a result as one file.

pub mod examples;
pub mod files;
mod observed;
mod report;

pub use observed::Observed;
pub use report::report;
