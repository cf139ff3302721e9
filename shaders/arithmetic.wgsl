// Float arithmetic that rounds as IEEE 754 says, whatever the shader compiler and the hardware would rather do.

const TOP_EXPONENT = 2 * BIAS + 1;

// A compiler must not fuse or regroup across this. Where it has been told so (see `src/gpu/spirv.rs`), it costs nothing.
fn fence(x: Real) -> Real {
    if IS_CONTRACTION_OFF {
        return x;
    }
    return opaque(bitcast<Bits>(x));
}

// The compiler cannot know that `args.zero` is zero.
fn opaque(bits: Bits) -> Real {
    return bitcast<Real>(bits ^ Bits(args.zero));
}

// For one side of a comparison. It keeps `x == x` and `select(a, b, a < b)` from being rewritten as if there were no NaN.
fn aside(x: Real) -> Real {
    return bitcast<Real>(bitcast<Bits>(x) ^ Bits(args.other_zero));
}

fn negate(x: Real) -> Real {
    return bitcast<Real>(bitcast<Bits>(x) ^ SIGN);
}

fn magnitude(x: Real) -> Real {
    return bitcast<Real>(bitcast<Bits>(x) & UNSIGNED);
}

fn exponent_of(bits: Bits) -> i32 {
    return i32(u32(bits >> MANTISSA)) & TOP_EXPONENT;
}

fn mantissa_of(bits: Bits) -> Bits {
    return (bits & FRACTION) | LEADING;
}

fn nearest(x: Real) -> Bits {
    return Bits(Signed(floor(x + 0.5)));
}

// The hardware only estimates the quotient of the mantissas. The remainder, which is exact in wrapping integers,
// corrects it. Subnormals count as zero, as `divide_flushing` in `math/lanes.rs` has it.
fn divide_by_remainder(a: Real, b: Real) -> Real {
    let x = bitcast<Bits>(a);
    let y = bitcast<Bits>(b);
    let divisor = mantissa_of(y);
    let is_smaller = mantissa_of(x) < divisor;
    let dividend = mantissa_of(x) << u32(is_smaller);
    let inverse = 1.0 / Real(Signed(divisor));
    var quotient = Bits(Signed(Real(Signed(dividend)) * inverse * REAL_LEADING));
    quotient += nearest(Real(Signed((dividend << MANTISSA) - quotient * divisor)) * inverse);
    let twice_the_rest = Signed(((dividend << MANTISSA) - quotient * divisor) << 1u);
    quotient += Bits(twice_the_rest > Signed(divisor)) - Bits(twice_the_rest < -Signed(divisor));

    let over = exponent_of(x);
    let under = exponent_of(y);
    let exponent = over - under + BIAS - i32(is_smaller) + i32(u32(quotient >> (MANTISSA + 1u)));
    let sign = (x ^ select(y, Bits(0), under == 0)) & SIGN;
    var bits = sign | (Bits(u32(exponent)) << MANTISSA) | (quotient & FRACTION);
    bits = select(bits, Bits(0), exponent < 2);
    bits = select(bits, sign | INFINITY, (exponent >= TOP_EXPONENT) | (over == TOP_EXPONENT) | (under == 0));
    bits = select(bits, Bits(0), (over == 0) | (under == TOP_EXPONENT));
    let is_undefined = (over == under) & ((over == 0) | (over == TOP_EXPONENT));
    return opaque(select(bits, NOT_A_NUMBER, is_undefined | (max(x & UNSIGNED, y & UNSIGNED) > INFINITY)));
}

// Corrected in the same way.
fn square_root_by_remainder(a: Real) -> Real {
    let x = bitcast<Bits>(a);
    let exponent = exponent_of(x) - BIAS;
    let square = mantissa_of(x) << u32(exponent & 1);
    let scaled = Real(Signed(square)) / REAL_LEADING;
    let inverse = inverseSqrt(scaled);
    var root = Bits(Signed(scaled * inverse * REAL_LEADING));
    root += nearest(Real(Signed((square << MANTISSA) - root * root)) * (inverse * (0.5 / REAL_LEADING)));
    let rest = Signed((square << MANTISSA) - root * root);
    root += Bits(rest > Signed(root)) - Bits(rest <= -Signed(root));

    var bits = (Bits(u32((exponent >> 1u) + BIAS - 1)) << MANTISSA) + root;
    bits = select(bits, select(NOT_A_NUMBER, x, x == INFINITY), x >= INFINITY);
    return opaque(select(bits, Bits(0), exponent == -BIAS));
}

// Operands between 2^-60 and 2^60 keep every step of the fused algorithms clear of overflow and of subnormals.
const TOP_MANTISSA = MANTISSA % 32u;
const FUSED_RANGE_START = u32(BIAS - 60) << TOP_MANTISSA;
const FUSED_RANGE_LENGTH = 120u << TOP_MANTISSA;
// The mantissa bits of a top word, but for the last eight.
const LEADING_MANTISSA_MASK = (1u << TOP_MANTISSA) - 256u;

fn refine_reciprocal(estimate: Real, b: Real) -> Real {
    return fma(fma(-b, estimate, 1.0), estimate, estimate);
}

// Markstein's division, from a reciprocal that is within 8 units in the last place (ULP). The second residual is exact, so
// the last step errs by less than the distance of any quotient from a rounding boundary, unless the mantissa of `b` is
// within 256 ULP of 2.
fn divide_fused(a: Real, b: Real) -> Real {
    var reciprocal = refine_reciprocal(1.0 / b, b);
    if WORDS == 2u {
        // Vulkan promises only the accuracy of f32 for an estimate in f64.
        reciprocal = refine_reciprocal(refine_reciprocal(reciprocal, b), b);
    }
    let estimate = a * reciprocal;
    let quotient = fma(fma(-b, estimate, a), reciprocal, estimate);
    return fma(fma(-b, quotient, a), reciprocal, quotient);
}

// Newton's method brings the root within one ULP, and Tuckerman's test chooses among it and its two neighbours.
fn square_root_fused(a: Real) -> Real {
    let inverse = inverseSqrt(a);
    let half_inverse = 0.5 * inverse;
    var root = a * inverse;
    root = fma(fma(-root, root, a), half_inverse, root);
    if WORDS == 2u {
        root = fma(fma(-root, root, a), half_inverse, root);
    }
    let previous = bitcast<Bits>(root) - Bits(1);
    let next = bitcast<Bits>(root) + Bits(1);
    let exceeds_previous = fma(-root, bitcast<Real>(previous), a) > 0.0;
    let reaches_next = fma(-root, bitcast<Real>(next), a) > 0.0;
    return bitcast<Real>(previous + Bits(exceeds_previous) + Bits(reaches_next));
}

// False for a negative number.
fn is_in_fused_range(top_word: u32) -> bool {
    return top_word - FUSED_RANGE_START < FUSED_RANGE_LENGTH;
}

fn divide(a: Real, b: Real) -> Real {
    let is_dividend_safe = is_in_fused_range(pack(a).x & 0x7fffffffu) | ((bitcast<Bits>(a) & UNSIGNED) == Bits(0));
    let is_divisor_safe = is_in_fused_range(pack(b).x) & ((~pack(b).x & LEADING_MANTISSA_MASK) != 0u);
    if HAS_FMA & is_dividend_safe & is_divisor_safe {
        return divide_fused(a, b);
    }
    return divide_by_remainder(a, b);
}

fn square_root(a: Real) -> Real {
    if HAS_FMA & is_in_fused_range(pack(a).x) {
        return square_root_fused(a);
    }
    return square_root_by_remainder(a);
}
