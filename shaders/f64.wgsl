// Double precision. See f32.wgsl.

enable wgpu_f64;

alias Real = f64;
alias Bits = u64;
alias Signed = i64;
const WORDS = 2u;
const MANTISSA = 52u;
const BIAS = 1023;
const LEADING = 0x10000000000000lu;
const REAL_LEADING = 4503599627370496.0lf;
const FRACTION = 0xffffffffffffflu;
const SIGN = 0x8000000000000000lu;
const UNSIGNED = 0x7ffffffffffffffflu;
const INFINITY = 0x7ff0000000000000lu;
const NOT_A_NUMBER = 0x7ff8000000000000lu;

fn unpack(words: vec2<u32>) -> Real {
    return bitcast<f64>((u64(words.x) << 32u) | u64(words.y));
}

fn pack(x: Real) -> vec2<u32> {
    let bits = bitcast<u64>(x);
    return vec2(u32(bits >> 32u), u32(bits));
}
