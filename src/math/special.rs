//! The gamma function and the normal tail.

use super::coefficients::{NORMAL_TAIL, Polynomial};
use super::elementary::{log, log_positive, polynomial};
use super::lanes::{Real, by_precision};

pub const HALF_LN_2PI: f64 = 0.918_938_533_204_672_8;

/// Stirling's series in 1 / z^2: the Bernoulli numbers B(2n) over 2n (2n - 1).
const STIRLING: Polynomial = Polynomial {
    single: &[-1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0],
    double: &[1.0 / 156.0, -691.0 / 360360.0, 1.0 / 1188.0, -1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0],
};

/// From here up, the series is good to the last place.
#[inline(always)]
const fn series_start<R: Real>() -> u32 {
    by_precision::<R, _>(4, 10)
}

/// [`stirling_error`] for large z. At z = 1 it is still good to 0.005.
#[inline(always)]
pub fn stirling_series<R: Real>(z: R) -> R {
    let inverse = z.constant(1.0) / z;
    polynomial(inverse * inverse, &STIRLING) * inverse
}

/// (z - 1/2) ln z - z + ln(2 pi) / 2
#[inline(always)]
fn stirling<R: Real>(z: R) -> R {
    (z.plus(-0.5) * log_positive(z) - z).plus(HALF_LN_2PI)
}

/// Raises a small z to where the series holds. Gives that z, and the logarithm of the factors passed on the way.
#[inline(always)]
fn raise<R: Real>(z: R) -> (R, R) {
    let start = f64::from(series_start::<R>());
    let small = z.below(start);
    let factors = R::when(
        small,
        z.constant(0.0),
        #[inline(always)]
        || {
            let mut product = z;
            for step in 1..series_start::<R>() {
                product = product * z.plus(f64::from(step));
            }
            log(product)
        },
    );
    (R::select(small, z.plus(start), z), factors)
}

/// ln Gamma(z) for z > 0.
#[inline(always)]
pub fn lgamma<R: Real>(z: R) -> R {
    let (raised, factors) = raise(z);
    R::select(z.is_finite(), (stirling(raised) - factors) + stirling_series(raised), z)
}

/// What Stirling's formula leaves out of ln Gamma(z). Densities built on it do not cancel at large counts.
#[inline(always)]
pub fn stirling_error<R: Real>(z: R) -> R {
    let (raised, factors) = raise(z);
    let moved = R::when(
        z.less(raised),
        z.constant(0.0),
        #[inline(always)]
        || (stirling(raised) - factors) - stirling(z),
    );
    stirling_series(raised) + moved
}

/// Phi(-x) e^(x^2 / 2) for x >= 0, which neither underflows nor cancels.
#[inline(always)]
pub fn scaled_normal_tail<R: Real>(x: R) -> R {
    let t = x.constant(4.0) / x.plus(4.0);
    polynomial((t + t).plus(-1.0), &NORMAL_TAIL) * t
}
