//! The table of distributions.

use crate::compile::number::Number;
use crate::ir::{Op, Symbol};
use crate::math::INT_LIMIT;

/// The largest mean of a Poisson draw, which leaves the count room in an `int`.
pub(super) const MAX_POISSON_MEAN: f64 = 2e9;

/// The values that an argument may take.
#[derive(Clone, Copy)]
pub(super) enum Domain {
    Any,
    NotNegative,
    Positive,
    /// Zero gives a draw, but no density.
    Shape,
    Probability,
    Count,
}

impl Domain {
    /// Whether `number` is valid, and what it must be.
    pub fn test<'a>(self, number: Number<'a>, drawing: bool) -> Option<(Symbol<'a>, &'static str)> {
        let x = number.real();
        Some(match (self, number.int()) {
            (Self::Any, _) => return None,
            (Self::NotNegative, _) => (x.at_least(0.0), "not be negative"),
            (Self::Shape, _) if drawing => (x.at_least(0.0), "not be negative"),
            (Self::Positive | Self::Shape, _) => (x.above(0.0), "be above zero"),
            (Self::Probability, _) => (x.at_least(0.0) & x.at_most(1.0), "be between 0 and 1"),
            (Self::Count, Some(int)) => {
                (int.fits & !int.word.with(Op::IntLess, x.sheet.int(0)), "be between 0 and 2^31 - 1")
            }
            (Self::Count, None) => {
                (x.at_least(0.0) & x.below(INT_LIMIT) & x.floor().equals(x), "be a whole number between 0 and 2^31 - 1")
            }
        })
    }
}

macro_rules! families {
    ($($family:ident $name:literal($($argument:literal: $domain:ident),*);)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(in crate::compile) enum Family { $($family),* }

        impl Family {
            const ALL: &[Self] = &[$(Self::$family),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$family => $name),* }
            }

            pub(super) fn arguments(self) -> &'static [(&'static str, Domain)] {
                match self { $(Self::$family => &[$(($argument, Domain::$domain)),*]),* }
            }
        }
    };
}

families! {
    Normal "normal"("mean": Any, "sd": NotNegative);
    LogNormal "lognormal"("mean": Any, "sd": NotNegative);
    MvNormal "mvnormal"("mean": Any, "covariance": Any);
    HalfNormal "halfnormal"("sd": NotNegative);
    TruncNormal "truncnormal"("mean": Any, "sd": Positive, "low": Any, "high": Any);
    StudentT "student_t"("df": Positive, "location": Any, "scale": Shape);
    Cauchy "cauchy"("location": Any, "scale": Shape);
    Laplace "laplace"("location": Any, "scale": Shape);
    Uniform "uniform"("low": Any, "high": Any);
    Beta "beta"("a": Positive, "b": Positive);
    Exponential "exponential"("rate": NotNegative);
    Gamma "gamma"("shape": Shape, "rate": NotNegative);
    InvGamma "invgamma"("shape": Positive, "scale": NotNegative);
    Bernoulli "bernoulli"("p": Probability);
    Binomial "binomial"("n": Count, "p": Probability);
    BetaBinomial "betabinomial"("n": Count, "a": Positive, "b": Positive);
    Poisson "poisson"("mean": NotNegative);
    NegBinomial "negbinomial"("mean": NotNegative, "size": Positive);
    Categorical "categorical"("probabilities": Any);
    Multinomial "multinomial"("n": Count, "probabilities": Any);
    Mixture "mixture"("weights": Any, "distributions...": Any);
}

impl Family {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|family| family.name() == name)
    }

    pub(super) fn names() -> impl Iterator<Item = &'static str> {
        Self::ALL.iter().map(|family| family.name())
    }

    /// Our word for what other tools call `name`.
    pub(super) fn usual_name(name: &str) -> &str {
        match name.to_lowercase().as_str() {
            "gaussian" | "n" | "norm" | "rnorm" | "dnorm" => "normal",
            "t" | "student" => "student_t",
            "nbinom" | "negbin" | "negative_binomial" => "negbinomial",
            "multivariate_normal" | "multi_normal" => "mvnormal",
            _ => name,
        }
    }

    pub(super) fn argument_names(self) -> Vec<&'static str> {
        self.arguments().iter().map(|&(name, _)| name).collect()
    }

    pub(super) fn is_discrete(self) -> bool {
        use Family::*;
        matches!(self, Bernoulli | Binomial | BetaBinomial | Poisson | NegBinomial | Categorical | Multinomial)
    }

    /// What a family that takes arrays asks for.
    pub(super) fn needs(self) -> &'static str {
        match self {
            Self::MvNormal => "give a mean vector, and a square covariance matrix of the same size",
            Self::Multinomial => "give a count and an array of probabilities",
            Self::Mixture => "give an array of weights, and then one distribution for each",
            _ => "give an array of probabilities",
        }
    }
}
