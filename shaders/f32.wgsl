// Single precision. A real is stored as two words in either precision, the one with its exponent first.

alias Real = f32;
alias Bits = u32;
alias Signed = i32;
const WORDS = 1u;
const MANTISSA = 23u;
const BIAS = 127;
const LEADING = 0x800000u;
const REAL_LEADING = 0x1p23f;
const FRACTION = 0x7fffffu;
const SIGN = 0x80000000u;
const UNSIGNED = 0x7fffffffu;
const INFINITY = 0x7f800000u;
const NOT_A_NUMBER = 0x7fc00000u;

fn unpack(words: vec2<u32>) -> Real {
    return bitcast<f32>(words.x);
}

fn pack(x: Real) -> vec2<u32> {
    return vec2(bitcast<u32>(x), 0u);
}
