"""Prints src/math/coefficients.rs. Needs mpmath.

python3 tools/fit_polynomials.py > src/math/coefficients.rs && cargo fmt
"""

from collections.abc import Callable

import mpmath as mp

mp.mp.dps = 80
Function = Callable[[mp.mpf], mp.mpf]


def table(name: str, doc: str, function: Function, low: mp.mpf, high: mp.mpf, terms: tuple[int, int]) -> None:
    print(f"\n/// {doc}\npub const {name}: Polynomial = Polynomial {{")
    for field, count in zip(("single", "double"), terms, strict=True):
        # The nudge keeps a Chebyshev node off the removable singularity at 0.
        highest_first = mp.chebyfit(function, [low, high + mp.mpf(10) ** -12], count)
        print(f"    {field}: &[{', '.join(repr(float(c)) for c in highest_first)}],")
    print("};")


def normal_tail(s: mp.mpf) -> mp.mpf:
    t = (s + 1) / 2
    x = 4 / t - 4
    return mp.erfc(x / mp.sqrt(2)) / 2 * mp.exp(x * x / 2) / t


print("""//! Chebyshev fits, written by `tools/fit_polynomials.py`.
#![allow(clippy::approx_constant, reason = "a fitted coefficient may lie near a named constant")]

/// Coefficients from the highest power down, for each precision.
pub struct Polynomial {
    pub single: &'static [f64],
    pub double: &'static [f64],
}""")
half, eighth_turn = mp.log(2) / 2 + 0.001, mp.pi / 4 + 0.001
table(
    "EXP", "2 (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2.", lambda r: 2 * (mp.expm1(r) - r) / r**2, -half, half, (5, 11)
)
table(
    "EXP2", "(2^f - 1) / f on [0, 1]. Weights keep 22 bits in either precision.", lambda f: (2**f - 1) / f, 0, 1, (6, 6)
)
table(
    "LOG",
    "(ln(1 + f) - f) / f^2 for 1 + f in [sqrt(1/2), sqrt(2)].",
    lambda f: (mp.log1p(f) - f) / f**2,
    mp.sqrt(0.5) - 1,
    mp.sqrt(2) - 1,
    (9, 21),
)
table(
    "SIN",
    "(sin(r) - r) / r^3 in r^2, for |r| <= pi / 4.",
    lambda s: (mp.sinc(mp.sqrt(s)) - 1) / s,
    0,
    eighth_turn**2,
    (3, 6),
)
table(
    "COS",
    "(cos(r) - 1) / r^2 in r^2, for |r| <= pi / 4.",
    lambda s: (mp.cos(mp.sqrt(s)) - 1) / s,
    0,
    eighth_turn**2,
    (4, 7),
)
table(
    "ATAN",
    "(atan(t) - t) / t^3 in t^2, for t in [0, 1].",
    lambda s: (mp.atan(mp.sqrt(s)) / mp.sqrt(s) - 1) / s,
    0,
    1,
    (8, 20),
)
table(
    "NORMAL_TAIL", "Phi(-x) e^(x^2 / 2) / t in 2 t - 1, where t = 4 / (4 + x) and x >= 0.", normal_tail, -1, 1, (11, 25)
)
