//! What a row adds to a Gaussian filter's log-likelihood.

use super::number::Number;
use crate::bank::Fate;
use crate::math::joint::Innovation;
use crate::math::special::HALF_LN_2PI;
use crate::math::{Scalar, elementary};

/// The row's log-density is `rest - squares / 2`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence<T> {
    /// Of the innovations, each over its variance.
    pub squares: T,
    pub count: T,
    pub rest: T,
}

impl<T: Number> Evidence<T> {
    #[inline(always)]
    pub(super) fn new(rest: T) -> Self {
        Self { squares: rest.literal(0.0), count: rest.literal(0.0), rest }
    }

    #[inline(always)]
    pub fn log_density(self) -> T {
        self.rest - self.squares * self.rest.literal(0.5)
    }

    /// `counts` is 1 or 0. Gives what the variance has added, which a later row may reuse.
    #[inline(always)]
    pub(super) fn add(&mut self, new: Innovation<T>, counts: T, known: Option<T>) -> T {
        let constant = match known {
            Some(constant) => constant,
            None => new.variance.with(
                counts,
                // A variance that has overflowed is an invalid operation, and no density of zero.
                #[inline(always)]
                |variance, counts| 0.5 * elementary::log(Scalar(variance)).0 + counts * HALF_LN_2PI + 0.0 * variance,
            ),
        };
        self.squares = new.residual * new.residual * new.inverse + self.squares;
        (self.rest, self.count) = (self.rest - constant, self.count + counts);
        constant
    }
}

/// What becomes of a filter with this log-density in a row, counted from the start of the run.
pub(super) fn fate(log_density: f64, row: usize) -> Fate {
    match log_density {
        f64::NEG_INFINITY => Fate::Impossible(row as u32),
        _ if log_density.is_finite() => Fate::Running,
        _ => Fate::Invalid(row as u32),
    }
}
