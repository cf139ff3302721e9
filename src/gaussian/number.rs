//! What a Gaussian filter computes with: one number, or one for each of several filters that go side by side.

use crate::cpu::{Cpu, LaneStepper};
use crate::ir::evaluate::Drawer;
use crate::ir::{Staged, Stepper};
use crate::math::joint::{Entry, keep_turns_apart};
use crate::math::scalar::binary_operators;
use std::ops::{Add, Mul, Sub};

pub trait Number: Entry + PartialEq + Send {
    const LANES: usize;
    /// What runs a block of the model.
    type Stepper<'a>: Send;

    fn from_fn(make: impl Fn(usize) -> f64) -> Self;
    fn at(&self, lane: usize) -> f64;

    fn stepper(staged: &Staged, cpu: Cpu) -> Self::Stepper<'_>;
    /// Gives a bit for each lane whose checks all held. In lanes, the parameters are the columns after the arguments.
    fn run(stepper: &mut Self::Stepper<'_>, arguments: &[Self], parameters: &[Self], row: usize) -> u64;
    fn get(stepper: &Self::Stepper<'_>, column: usize) -> Self;
    fn log_density(stepper: &Self::Stepper<'_>) -> Self;
    fn set_parameters(_stepper: &mut Self::Stepper<'_>, _parameters: &[Self]) {}

    /// A bit for each lane that passes `test`.
    #[inline(always)]
    fn bits(self, test: impl Fn(f64) -> bool) -> u64 {
        (0..Self::LANES).fold(0, |bits, lane| bits | u64::from(test(self.at(lane))) << lane)
    }

    #[inline(always)]
    fn with(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        Self::from_fn(
            #[inline(always)]
            |lane| join(self.at(lane), other.at(lane)),
        )
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.with(self, |value, _| value.abs())
    }

    /// `yes` where `self` is above zero, and `no` elsewhere.
    #[inline(always)]
    fn pick(self, yes: Self, no: Self) -> Self {
        Self::from_fn(|lane| if self.at(lane) > 0.0 { yes.at(lane) } else { no.at(lane) })
    }
}

impl Number for f64 {
    const LANES: usize = 1;
    type Stepper<'a> = Stepper<'a>;

    #[inline(always)]
    fn from_fn(make: impl Fn(usize) -> f64) -> Self {
        make(0)
    }

    #[inline(always)]
    fn at(&self, _: usize) -> f64 {
        *self
    }

    fn stepper(staged: &Staged, _: Cpu) -> Stepper<'_> {
        Stepper::new(staged)
    }

    #[inline(always)]
    fn run(stepper: &mut Stepper, arguments: &[f64], _: &[f64], row: usize) -> u64 {
        stepper.set(0, arguments);
        stepper.run(row, Drawer::default()).into()
    }

    #[inline(always)]
    fn get(stepper: &Stepper, column: usize) -> f64 {
        stepper.get(column)
    }

    #[inline(always)]
    fn log_density(stepper: &Stepper) -> f64 {
        stepper.log_density()
    }

    fn set_parameters(stepper: &mut Stepper, parameters: &[f64]) {
        stepper.set_parameters(parameters);
    }
}

/// As many as the CPU's interpreter takes at a time with AVX-512.
const WIDTH: usize = 32;

/// The compiler makes vectors of its loops, in code that is inlined into [`Cpu::vectorize`].
#[derive(Clone, Copy, PartialEq)]
#[repr(align(64))]
pub struct Wide([f64; WIDTH]);

binary_operators!([] Wide {
    Add add(a, b: Self) a.with(b, |a, b| a + b);
    Sub sub(a, b: Self) a.with(b, |a, b| a - b);
    Mul mul(a, b: Self) a.with(b, |a, b| a * b);
});

impl Entry for Wide {
    const GROUP: usize = 1;

    #[inline(always)]
    fn literal(self, value: f64) -> Self {
        Self([value; WIDTH])
    }

    #[inline(always)]
    fn root(self) -> Self {
        Self::from_fn(|lane| self.0[lane].sqrt())
    }

    #[inline(always)]
    fn inverse_or_zero(self) -> Self {
        Self::from_fn(|lane| self.0[lane].inverse_or_zero())
    }

    #[inline(always)]
    fn dot(a: &[Self], b: &[Self]) -> Self {
        let mut sum = Self([0.0; WIDTH]);
        for (&a, &b) in a.iter().zip(b) {
            sum = a * b + sum;
        }
        sum
    }

    #[inline(always)]
    fn add_and_dot(row: &mut [Self], factor: Self, added: &[Self], other: &[Self]) -> Self {
        let mut sum = Self([0.0; WIDTH]);
        for ((entry, &added), &other) in row.iter_mut().zip(added).zip(other) {
            let new = added * factor + *entry;
            (*entry, sum) = (new, other * new + sum);
        }
        sum
    }
}

impl Number for Wide {
    const LANES: usize = WIDTH;
    type Stepper<'a> = LaneStepper<'a, WIDTH>;

    #[inline(always)]
    fn from_fn(make: impl Fn(usize) -> f64) -> Self {
        let mut lanes = [0.0; WIDTH];
        for (lane, value) in lanes.iter_mut().enumerate() {
            *value = make(lane);
        }
        keep_turns_apart();
        Self(lanes)
    }

    #[inline(always)]
    fn at(&self, lane: usize) -> f64 {
        self.0[lane]
    }

    fn stepper(staged: &Staged, cpu: Cpu) -> Self::Stepper<'_> {
        LaneStepper::new(staged, cpu)
    }

    #[inline(always)]
    fn run(stepper: &mut Self::Stepper<'_>, arguments: &[Self], parameters: &[Self], row: usize) -> u64 {
        for (first, all) in [(0, arguments), (arguments.len(), parameters)] {
            for (column, values) in (first..).zip(all) {
                stepper.set(column, &values.0);
            }
        }
        stepper.run(row)
    }

    #[inline(always)]
    fn get(stepper: &Self::Stepper<'_>, column: usize) -> Self {
        Self(stepper.get(column))
    }

    #[inline(always)]
    fn log_density(stepper: &Self::Stepper<'_>) -> Self {
        Self(stepper.log_density())
    }
}
