//! Random bits, elementary functions and samplers, each written once over the traits in [`lanes`].
//!
//! Plain numbers, SIMD vectors and the WGSL writer all implement those traits. Only operations that IEEE 754 fixes to
//! the bit are used, so all three give the same results.

mod coefficients;
pub mod dice;
pub mod elementary;
pub mod joint;
pub mod lanes;
pub mod random;
pub mod samplers;
pub mod scalar;
pub mod special;

pub use lanes::{Mask, Real, Word};
pub use scalar::{Float, Scalar};

/// An `int` holds the whole numbers whose size is under this.
pub const INT_LIMIT: f64 = 2_147_483_648.0;

/// The floating-point type that a job's particles use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    F32,
    F64,
}

impl Precision {
    /// How many 32-bit words a real takes.
    pub const fn words(self) -> usize {
        match self {
            Self::F32 => 1,
            Self::F64 => 2,
        }
    }

    /// The smallest positive number that is not subnormal.
    pub const fn tiny(self) -> f64 {
        match self {
            Self::F32 => f32::MIN_POSITIVE as f64,
            Self::F64 => f64::MIN_POSITIVE,
        }
    }

    /// The nearest value of this precision, with subnormals taken as zero.
    pub fn round(self, value: f64) -> f64 {
        match self {
            _ if value.abs() < self.tiny() => 0.0_f64.copysign(value),
            Self::F32 => f64::from(value as f32),
            Self::F64 => value,
        }
    }

    /// The words of a real, the one with the sign and exponent first.
    pub fn encode(self, value: f64) -> impl Iterator<Item = u32> {
        let words = match self {
            Self::F32 => (self.round(value) as f32).to_words(),
            Self::F64 => self.round(value).to_words(),
        };
        words.into_iter().take(self.words())
    }

    /// The real that starts at the head of `words`.
    pub fn decode(self, words: &[u32]) -> f64 {
        match self {
            Self::F32 => f32::read(words).into(),
            Self::F64 => f64::read(words),
        }
    }
}

impl std::fmt::Display for Precision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
        })
    }
}
