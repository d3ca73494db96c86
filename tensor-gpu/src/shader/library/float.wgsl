// Exact operations on `f32`. WGSL lets a compiler assume that there is no NaN, so tests for one look at the bits.

const SIGN = 0x80000000u;
const INFINITE = 0x7f800000u;
const LOWEST = -0x1.fffffep+127f;

fn float_of(bits: u32) -> f32 { return bitcast<f32>(bits); }

// These come from a parameter. Metal compiles with fast maths, which may turn a constant one into anything.
fn infinity() -> f32 { return float_of(p.infinity); }
fn nan() -> f32 { return float_of(p.infinity | 0x400000u); }

fn magnitude(x: f32) -> u32 { return bitcast<u32>(x) & ~SIGN; }
fn is_negative(x: f32) -> bool { return bitcast<u32>(x) >= SIGN; }
fn with_sign(x: f32, source: f32) -> f32 { return float_of(magnitude(x) | (bitcast<u32>(source) & SIGN)); }
fn mantissa(x: f32) -> u32 { return (bitcast<u32>(x) & 0x7fffffu) | select(0u, 0x800000u, magnitude(x) > 0x7fffffu); }
fn exponent(x: f32) -> u32 { return magnitude(x) >> 23u; }

fn isnan_f32(x: f32) -> bool { return magnitude(x) > INFINITE; }
fn isinf_f32(x: f32) -> bool { return magnitude(x) == INFINITE; }
fn are_ordered(a: f32, b: f32) -> bool { return max(magnitude(a), magnitude(b)) <= INFINITE; }

fn eq_f32(a: f32, b: f32) -> bool { return are_ordered(a, b) & (a == b); }
fn lt_f32(a: f32, b: f32) -> bool { return are_ordered(a, b) & (a < b); }
fn le_f32(a: f32, b: f32) -> bool { return are_ordered(a, b) & (a <= b); }
fn min_f32(a: f32, b: f32) -> f32 { return select(nan(), min(a, b), are_ordered(a, b)); }
fn max_f32(a: f32, b: f32) -> f32 { return select(nan(), max(a, b), are_ordered(a, b)); }
fn sign_f32(x: f32) -> f32 { return select(sign(x), x, isnan_f32(x)); }

// GPUs divide to within 2.5 units, which would move ties such as 7.5 / 3. The remainder of the mantissas, which is small
// enough to survive wrapping, corrects that.
fn div_f32(a: f32, b: f32) -> f32 {
    let q = a / b;
    let e = vec3u(exponent(a), exponent(b), exponent(q));
    let rest = bitcast<i32>((mantissa(a) << ((e.x + 150u - e.y - e.z) & 31u)) - mantissa(q) * mantissa(b));
    let unit = with_sign(float_of((e.z - 23u) << 23u), q);
    let is_normal = all(e > vec3u(0u, 0u, 48u)) & all(e < vec3u(255u));
    return select(q, q + f32(rest) / f32(mantissa(b)) * unit, is_normal);
}

// Long division of the mantissas, a byte at a time.
fn rem_f32(a: f32, b: f32) -> f32 {
    if magnitude(a) >= INFINITE || isnan_f32(b) || magnitude(b) == 0u { return nan(); }
    if magnitude(a) < magnitude(b) { return a; }
    let scale = max(exponent(b), 1u);
    var rest = mantissa(a) % mantissa(b);
    for (var places = max(exponent(a), 1u) - scale; places > 0u; places -= min(places, 8u)) {
        rest = (rest << min(places, 8u)) % mantissa(b);
    }
    return with_sign(f32(rest) * 0x1p-23f * float_of(scale << 23u), a);
}

fn mod_f32(a: f32, b: f32) -> f32 {
    let rest = rem_f32(a, b);
    if magnitude(rest) == 0u { return with_sign(rest, b); }
    return select(rest, rest + b, is_negative(rest) != is_negative(b));
}

// `bits >> places`, rounded to nearest even.
fn shift_rounding(bits: u32, places: u32) -> u32 {
    return (bits + (1u << (places - 1u)) - 1u + ((bits >> places) & 1u)) >> places;
}

// `pack2x16float` may round either way.
fn f16_bits(x: f32) -> u32 {
    let normal = min(shift_rounding(magnitude(x) - 0x38000000u, 13u), 0x7c00u);
    let tiny = shift_rounding(mantissa(x), clamp(126u - exponent(x), 1u, 25u));
    return select(select(normal, tiny, exponent(x) < 113u), 0x7e00u, isnan_f32(x)) | ((bitcast<u32>(x) & SIGN) >> 16u);
}

fn bf16_bits(x: f32) -> u32 { return select(shift_rounding(bitcast<u32>(x), 16u), 0x7fc0u, isnan_f32(x)); }

fn i32_of_f32(x: f32) -> i32 {
    return select(select(i32(max(x, -0x1p31f)), 0x7fffffff, x >= 0x1p31f), 0, isnan_f32(x));
}

fn u32_of_f32(x: f32) -> u32 { return select(select(u32(max(x, 0.0)), ~0u, x >= 0x1p32f), 0u, isnan_f32(x)); }

fn u64_of_f32(x: f32) -> vec2u {
    if isnan_f32(x) || x < 0x1p32f { return vec2u(u32_of_f32(x), 0u); }
    return select(shl_u64(vec2u(mantissa(x), 0u), vec2u(exponent(x) - 150u, 0u)), vec2u(~0u), x >= 0x1p64f);
}

fn i64_of_f32(x: f32) -> vec2u { return saturated_i64(u64_of_f32(abs(x)), is_negative(x)); }

// The lowest bit that is kept stands for all below it, so that there is only one rounding.
fn f32_of_u64(a: vec2u) -> f32 {
    if a.y == 0u { return f32(a.x); }
    let places = countLeadingZeros(a.y);
    let top = shl_u64(a, vec2u(places, 0u));
    return f32(top.y | min(top.x, 1u)) * float_of((159u - places) << 23u);
}

fn f32_of_i64(a: vec2u) -> f32 { return with_sign(f32_of_u64(abs_i64(a)), float_of(a.y & SIGN)); }
