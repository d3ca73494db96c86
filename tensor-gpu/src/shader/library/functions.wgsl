// Elementary functions of `f32`, over its whole range. WGSL's own promise little: its sine is good to 2^-11, its
// logarithm has no relative accuracy near 1, and its tanh may overflow.

const LN_2 = 0.693147180559945f;
const PI = 3.14159265358979f;

// WGSL's root may be a few units off, so that of 196 could be under 14. As in `div_f32`, the remainder of the mantissas
// corrects that: the true root is further on by the remainder over twice the root.
fn sqrt_f32(x: f32) -> f32 {
    let root = sqrt(x);
    let places = (exponent(x) + 150u - 2u * exponent(root)) & 31u;
    let rest = bitcast<i32>((mantissa(x) << places) - mantissa(root) * mantissa(root));
    let exact = root + f32(rest) / f32(2u * mantissa(root)) * float_of((exponent(root) - 23u) << 23u);
    let other = select(select(root, x, magnitude(x) == 0u || magnitude(x) >= INFINITE), nan(), lt_f32(x, 0.0));
    return select(other, exact, !is_negative(x) && exponent(x) > 0u && exponent(x) < 255u);
}

fn exp2_f32(x: f32) -> f32 {
    return select(select(select(exp2(x), 0.0, x < -126.0), infinity(), x >= 128.0), x, isnan_f32(x));
}

fn exp_f32(x: f32) -> f32 { return exp2_f32(x * 1.44269504088896); }
fn exp4(v: vec4f) -> vec4f { return vec4f(exp_f32(v.x), exp_f32(v.y), exp_f32(v.z), exp_f32(v.w)); }

fn expm1_f32(x: f32) -> f32 {
    let tail = 1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720 + x * (1.0 / 5040)));
    return select(exp_f32(x) - 1.0, x + x * x * (0.5 + x * (1.0 / 6 + x * tail)), abs(x) < 0.35);
}

// log(1 + f) for f from -0.3 to 0.42, as 2 atanh(f / (2 + f)).
fn log_near_one(f: f32) -> f32 {
    let s = f / (2.0 + f);
    let z = s * s;
    return f - s * (f - z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * (2.0 / 9)))));
}

// For a finite x above 0: e and log(m), where x = m 2^e and m is near 1.
fn log_parts(x: f32) -> vec2f {
    let is_tiny = exponent(x) == 0u;
    let bits = select(magnitude(x), bitcast<u32>(f32(mantissa(x))), is_tiny);
    let e = bitcast<i32>(bits - 0x3f3504f3u) >> 23u;
    return vec2f(f32(e - select(0, 149, is_tiny)), log_near_one(float_of(bits - (bitcast<u32>(e) << 23u)) - 1.0));
}

fn log_f32(x: f32) -> f32 {
    if magnitude(x) == 0u { return -infinity(); }
    if bitcast<u32>(x) >= INFINITE { return select(x, nan(), is_negative(x)); }
    let parts = log_parts(x);
    return parts.x * LN_2 + parts.y;
}

fn log2_f32(x: f32) -> f32 {
    if magnitude(x) == 0u || bitcast<u32>(x) >= INFINITE { return log_f32(x); }
    let parts = log_parts(x);
    return parts.x + parts.y * 1.44269504088896;
}

// A driver may regroup the sum, so a power of 10 is not left to its rounding.
fn log10_f32(x: f32) -> f32 {
    if magnitude(x) == 0u || bitcast<u32>(x) >= INFINITE { return log_f32(x); }
    let parts = log_parts(x);
    let estimate = parts.x * 0.301029995663981 + parts.y * 0.434294481903252;
    let whole = round(estimate);
    return select(estimate, whole, whole != 0.0 && abs(estimate - whole) <= abs(whole) * 1.2e-7);
}

fn log1p_f32(x: f32) -> f32 { return select(log_f32(1.0 + x), log_near_one(x), abs(x) < 0.29); }

fn pow_f32(a: f32, b: f32) -> f32 {
    if magnitude(b) == 0u || bitcast<u32>(a) == 0x3f800000u { return 1.0; }
    if !are_ordered(a, b) { return nan(); }
    let is_whole = b == trunc(b);
    var power = 1.0;
    if magnitude(a) == 0u || isinf_f32(a) || isinf_f32(b) {
        power = select(select(0.0, infinity(), (abs(a) > 1.0) == (b > 0.0)), 1.0, abs(a) == 1.0);
    } else if is_whole && abs(b) <= 32.0 {
        // Small powers of integers must come out exact.
        var square = abs(a);
        for (var n = u32(abs(b)); n != 0u; n >>= 1u) {
            power = select(power, power * square, (n & 1u) == 1u);
            square *= square;
        }
        power = select(power, div_f32(1.0, power), b < 0.0);
    } else if a < 0.0 && !is_whole {
        return nan();
    } else {
        let parts = log_parts(a);
        power = exp2_f32(b * (parts.x + parts.y * 1.44269504088896));
    }
    let is_odd = is_whole && b * 0.5 != trunc(b * 0.5);
    return select(power, with_sign(power, a), is_odd);
}

// The sine and the cosine. The angle is reduced to a fraction of a turn with 96 bits of 2 / pi (Payne and Hanek).
fn sin_cos(x: f32) -> vec2f {
    var angle = abs(x);
    var quadrant = 0u;
    if angle > PI / 4 {
        var digits = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
        let first = (exponent(x) - 120u) / 32u;
        let places = vec3u((exponent(x) - 120u) % 32u);
        let ahead = vec3u(digits[first], digits[first + 1u], digits[first + 2u]) << places;
        let behind = vec3u(digits[first + 1u], digits[first + 2u], digits[first + 3u]) >> vec3u(1u);
        let window = ahead | (behind >> (vec3u(31u) - places));
        let m = mantissa(x);
        let turns = add_u64(mul_wide(m, window.y), vec2u(mul_wide(m, window.z).y, m * window.x));
        quadrant = (turns.y + 0x20000000u) >> 30u;
        angle = (f32(bitcast<i32>(turns.y - (quadrant << 30u))) + f32(turns.x) * 0x1p-32f) * (PI * 0x1p-31f);
    }
    let z = angle * angle;
    let sine = angle + angle * z * (-1.0 / 6 + z * (1.0 / 120 + z * (-1.0 / 5040 + z * (1.0 / 362880))));
    let cosine = 1.0 + z * (-0.5 + z * (1.0 / 24 + z * (-1.0 / 720 + z * (1.0 / 40320 + z * (-1.0 / 3628800)))));
    var both = select(vec2f(sine, cosine), vec2f(cosine, -sine), (quadrant & 1u) == 1u);
    both = select(both, -both, quadrant >= 2u);
    return select(vec2f(select(both.x, -both.x, is_negative(x)), both.y), vec2f(nan()), magnitude(x) >= INFINITE);
}

fn sin_f32(x: f32) -> f32 { return sin_cos(x).x; }
fn cos_f32(x: f32) -> f32 { return sin_cos(x).y; }

fn tan_f32(x: f32) -> f32 {
    let both = sin_cos(x);
    return both.x / both.y;
}

fn atan2_f32(a: f32, b: f32) -> f32 {
    let large = max(abs(a), abs(b));
    let ratio = select(select(min(abs(a), abs(b)) / large, 1.0, abs(a) == abs(b)), 0.0, large == 0.0);
    let is_far = ratio > 0.41421356;
    let t = select(ratio, (ratio - 1.0) / (ratio + 1.0), is_far);
    let z = t * t;
    let tail = 1.0 / 9 + z * (-1.0 / 11 + z * (1.0 / 13 + z * (-1.0 / 15 + z * (1.0 / 17))));
    var angle = t + t * z * (-1.0 / 3 + z * (1.0 / 5 + z * (-1.0 / 7 + z * tail))) + select(0.0, PI / 4, is_far);
    angle = select(angle, PI / 2 - angle, abs(a) > abs(b));
    return select(nan(), with_sign(select(angle, PI - angle, is_negative(b)), a), are_ordered(a, b));
}

fn atan_f32(x: f32) -> f32 { return atan2_f32(x, 1.0); }
fn asin_f32(x: f32) -> f32 { return atan2_f32(x, sqrt_f32((1.0 - x) * (1.0 + x))); }
fn acos_f32(x: f32) -> f32 { return atan2_f32(sqrt_f32((1.0 - x) * (1.0 + x)), x); }

fn tanh_f32(x: f32) -> f32 {
    let e = expm1_f32(2.0 * min(abs(x), 10.0));
    return select(with_sign(select(e / (e + 2.0), 1.0, abs(x) > 9.1), x), x, isnan_f32(x));
}

fn cosh_f32(x: f32) -> f32 {
    let half = exp_f32(abs(x) - LN_2);
    return half + 0.25 / half;
}

fn sinh_f32(x: f32) -> f32 {
    let e = expm1_f32(abs(x));
    return with_sign(select(0.5 * (e + e / (e + 1.0)), cosh_f32(x), abs(x) > 10.0), x);
}

fn asinh_f32(x: f32) -> f32 {
    let a = abs(x);
    return with_sign(select(log1p_f32(a + a * a / (1.0 + sqrt(1.0 + a * a))), log_f32(a) + LN_2, a > 1e4), x);
}

fn acosh_f32(x: f32) -> f32 {
    let t = x - 1.0;
    return select(select(log1p_f32(t + sqrt(t * (x + 1.0))), log_f32(x) + LN_2, x > 1e4), nan(), x < 1.0);
}

fn atanh_f32(x: f32) -> f32 { return 0.5 * (log1p_f32(x) - log1p_f32(-x)); }

// erfc(|x|), by the fit in Numerical Recipes, whose relative error is 1.2e-7.
fn erfc_above(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.5 * abs(x));
    let tail = 0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223 + t * 0.17087277)));
    let fit = -1.26551223 + t * (1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 + t * tail))));
    return t * exp_f32(fit - x * x);
}

fn erf_f32(x: f32) -> f32 {
    let z = x * x;
    let series = 1.0 + z * (-1.0 / 3 + z * (1.0 / 10 + z * (-1.0 / 42 + z * (1.0 / 216 + z * (-1.0 / 1320)))));
    return select(with_sign(1.0 - erfc_above(x), x), 1.12837916709551 * x * series, abs(x) < 0.5);
}

fn sigmoid_f32(x: f32) -> f32 {
    let e = exp_f32(-abs(x));
    return select(1.0, e, is_negative(x)) / (1.0 + e);
}

fn silu_f32(x: f32) -> f32 { return x * sigmoid_f32(x); }

fn gelu_f32(x: f32) -> f32 {
    let tail = 0.5 * erfc_above(x * 0.707106781186548);
    return x * select(1.0 - tail, tail, is_negative(x));
}

fn gelutanh_f32(x: f32) -> f32 { return x * sigmoid_f32(1.59576912160573 * (x + 0.044715 * x * x * x)); }
