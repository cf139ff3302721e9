//! From one program to another. A method that is a rewrite runs on every back end with no kernel of its own.
//!
//! [`structure`] finds what is linear and Gaussian. `replay` copies parts of a program, with derivatives if asked, and
//! `draft` puts the copies together. The rest are the rewrites themselves.

mod auxiliary;
mod draft;
mod dual;
mod guided;
mod marginal;
mod measurement_update;
mod path;
mod relax;
mod replay;
mod residuals;
mod scaling;
mod sketch;
pub mod structure;
mod wrappers;

pub use auxiliary::auxiliary;
pub use guided::guided;
pub use marginal::{Unknowns, marginal};
pub use path::{normal_path, unobserved};
pub use replay::check_size;
pub use residuals::ResultLayout;
pub use scaling::scales_every_variance;
pub use sketch::{Coefficient, Linearisation, Sketch, central_path, ensemble, reporting, reports, sampled};
pub use structure::{Obstacle, Structure};
pub use wrappers::{Ledger, Walk, across, traced, wandering, weightless};
