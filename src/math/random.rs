//! Counter-based random numbers: a function of who draws, and where, with no stored state.

use super::elementary::{log_positive, sin_cos_small};
use super::lanes::{Real, Word, by_precision};
use std::f64::consts::FRAC_PI_4;

/// The low bits of a counter's third word count a rejection sampler's attempts; the draw site is above them.
pub const ATTEMPT_BITS: u32 = 8;

/// Threefry-4x32 with 12 rounds (Salmon, Moraes, Dror and Shaw 2011). It needs no wide multiply, which WGSL lacks.
#[inline(always)]
pub fn threefry<W: Word>(key: [W; 4], counter: [W; 4]) -> [W; 4] {
    let parity = key[0].constant(0x1bd1_1bda) ^ key[0] ^ key[1] ^ key[2] ^ key[3];
    let [a, b, c, d] = key;
    let x = inject(counter, [a, b, c, d]);
    let x = inject(four_rounds(x, FIRST_ROTATIONS), [b, c, d, parity + a.constant(1)]);
    let x = inject(four_rounds(x, SECOND_ROTATIONS), [c, d, parity, a + a.constant(2)]);
    inject(four_rounds(x, FIRST_ROTATIONS), [d, parity, a, b + a.constant(3)])
}

const FIRST_ROTATIONS: [u32; 8] = [10, 26, 11, 21, 13, 27, 23, 5];
const SECOND_ROTATIONS: [u32; 8] = [6, 20, 17, 11, 25, 10, 18, 20];

#[inline(always)]
fn inject<W: Word>(x: [W; 4], key: [W; 4]) -> [W; 4] {
    [x[0] + key[0], x[1] + key[1], x[2] + key[2], x[3] + key[3]]
}

#[inline(always)]
fn four_rounds<W: Word>(x: [W; 4], by: [u32; 8]) -> [W; 4] {
    round(round(round(round(x, by[0], by[1]), by[2], by[3]), by[4], by[5]), by[6], by[7])
}

#[inline(always)]
fn round<W: Word>(x: [W; 4], first: u32, second: u32) -> [W; 4] {
    let (left, right) = (x[0] + x[1], x[2] + x[3]);
    [left, x[3].rotate_left(second) ^ right, right, x[1].rotate_left(first) ^ left]
}

/// The place of one draw.
#[derive(Clone, Copy)]
pub struct Draw<W> {
    /// The job's seed and the filter's stream, two words each.
    pub key: [W; 4],
    pub row: W,
    /// How many loop bodies (substeps) the row has entered so far.
    pub substep: W,
    /// The draw's number in the model, above [`ATTEMPT_BITS`].
    pub site: W,
    pub particle: W,
}

impl<W: Word> Draw<W> {
    #[inline(always)]
    pub fn words(self) -> [W; 4] {
        threefry(self.key, [self.row, self.substep, self.site, self.particle])
    }

    #[inline(always)]
    pub fn attempt(self, number: W) -> [W; 4] {
        Self { site: self.site + number, ..self }.words()
    }
}

/// A uniform number strictly between 0 and 1, in steps of 2^-31 near 0.
#[inline(always)]
pub fn uniform<R: Real>(word: R::Word) -> R {
    let x = R::from_int(word >> 1).plus(0.5).times(1.0 / 2_147_483_648.0);
    x.min(x.constant(1.0 - by_precision::<R, _>(f32::EPSILON as f64, f64::EPSILON) / 2.0))
}

/// Two independent standard normals, by the method of Box and Muller.
#[inline(always)]
pub fn normal_pair<R: Real>(radial: R::Word, angular: R::Word) -> (R, R) {
    let radius = log_positive(uniform::<R>(radial)).times(-2.0).sqrt();
    // The angle covers a quarter of the circle; two more bits reflect and transpose it onto the rest.
    let (sine, cosine) = sin_cos_small(R::from_int(angular << 2).times(FRAC_PI_4 / 2_147_483_648.0));
    let radius = R::select(angular.is_negative(), -radius, radius);
    let transpose = (angular << 1).is_negative();
    (radius * R::select(transpose, sine, cosine), radius * R::select(transpose, cosine, sine))
}

#[inline(always)]
pub fn four_uniforms<R: Real>(words: [R::Word; 4]) -> [R; 4] {
    [uniform(words[0]), uniform(words[1]), uniform(words[2]), uniform(words[3])]
}

#[inline(always)]
pub fn four_normals<R: Real>(words: [R::Word; 4]) -> [R; 4] {
    let ((a, b), (c, d)) = (normal_pair(words[0], words[1]), normal_pair(words[2], words[3]));
    [a, b, c, d]
}
