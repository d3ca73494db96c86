// `f64`, on adapters that have it. They have its arithmetic, but none of its elementary functions.

fn double_from(bits: vec2u) -> f64 { return bitcast<f64>(u64(bits.x) | (u64(bits.y) << 32u)); }
fn double_bits(x: f64) -> vec2u { return vec2u(u32(bitcast<u64>(x)), u32(bitcast<u64>(x) >> 32u)); }
fn double_of(high: u32) -> f64 { return double_from(vec2u(0u, high)); }
fn magnitude_f64(x: f64) -> vec2u { return double_bits(x) & vec2u(~0u, ~SIGN); }
fn isnan_f64(x: f64) -> bool { return lt_u64(vec2u(0u, 0x7ff00000u), magnitude_f64(x)); }
fn isinf_f64(x: f64) -> bool { return eq_u64(vec2u(0u, 0x7ff00000u), magnitude_f64(x)); }
fn are_ordered_f64(a: f64, b: f64) -> bool { return !(isnan_f64(a) | isnan_f64(b)); }

fn eq_f64(a: f64, b: f64) -> bool { return are_ordered_f64(a, b) & (a == b); }
fn lt_f64(a: f64, b: f64) -> bool { return are_ordered_f64(a, b) & (a < b); }
fn le_f64(a: f64, b: f64) -> bool { return are_ordered_f64(a, b) & (a <= b); }
fn min_f64(a: f64, b: f64) -> f64 { return select(double_of(0x7ff80000u), min(a, b), are_ordered_f64(a, b)); }
fn max_f64(a: f64, b: f64) -> f64 { return select(double_of(0x7ff80000u), max(a, b), are_ordered_f64(a, b)); }
fn sign_f64(x: f64) -> f64 { return select(f64(i32(x > 0.0) - i32(x < 0.0)), x, isnan_f64(x)); }
fn sqrt_f64(x: f64) -> f64 { return select(sqrt(x), double_of(0x7ff80000u), x < 0.0); }

fn exp_f64(x: f64) -> f64 {
    let bounded = clamp(x, -746.0, 710.0);
    let n = round(bounded * 1.4426950408889634);
    let rest = bounded - n * 0.6931471803691238 - n * 1.9082149292705877e-10;
    var series = f64(1.0);
    for (var i = 14; i > 0; i--) { series = 1.0 + series * rest / f64(i); }
    let half = i32(n) >> 1u;
    let power = series * double_of(u32(half + 1023) << 20u) * double_of(u32(i32(n) - half + 1023) << 20u);
    return select(select(power, double_of(0x7ff00000u), x > 709.782712893384), x, isnan_f64(x));
}

fn log_near_one_f64(f: f64) -> f64 {
    let s = f / (2.0 + f);
    var series = f64(0.0);
    for (var i = 23; i > 0; i -= 2) { series = series * s * s + 2.0 / f64(i); }
    return s * series;
}

fn expm1_f64(x: f64) -> f64 {
    var series = f64(1.0);
    for (var i = 16; i > 1; i--) { series = 1.0 + series * x / f64(i); }
    return select(exp_f64(x) - 1.0, x * series, abs(x) < 0.5);
}

fn tanh_f64(x: f64) -> f64 {
    let e = expm1_f64(2.0 * clamp(x, -20.0, 20.0));
    return select(e / (e + 2.0), x, isnan_f64(x));
}

fn log_f64(x: f64) -> f64 {
    if isnan_f64(x) || x < 0.0 { return double_of(0x7ff80000u); }
    if x == 0.0 { return double_of(0xfff00000u); }
    if isinf_f64(x) { return x; }
    let is_tiny = x < 1e-300;
    let bits = double_bits(select(x, x * 0x1p64, is_tiny));
    let e = bitcast<i32>(bits.y - 0x3fe6a09eu) >> 20u;
    let m = double_from(vec2u(bits.x, bits.y - (u32(e) << 20u)));
    return f64(e - select(0, 64, is_tiny)) * 0.6931471805599453 + log_near_one_f64(m - 1.0);
}

fn log1p_f64(x: f64) -> f64 { return select(log_f64(1.0 + x), log_near_one_f64(x), abs(x) < 0.29); }

fn pow_f64(a: f64, b: f64) -> f64 {
    if eq_f64(b, 0.0) || eq_f64(a, 1.0) { return 1.0; }
    let is_whole = b == trunc(b);
    if !are_ordered_f64(a, b) || (a < 0.0 && !is_whole && !isinf_f64(a)) { return double_of(0x7ff80000u); }
    var power = f64(1.0);
    if is_whole && abs(b) <= 64.0 {
        var square = abs(a);
        for (var n = u32(abs(b)); n != 0u; n >>= 1u) {
            power = select(power, power * square, (n & 1u) == 1u);
            square *= square;
        }
        power = select(power, 1.0 / power, b < 0.0);
    } else if abs(b) == 0.5 {
        power = select(sqrt(abs(a)), 1.0 / sqrt(abs(a)), b < 0.0);
    } else if a != -1.0 {
        power = exp_f64(b * log_f64(abs(a)));
    }
    let is_odd = is_whole && b * 0.5 != trunc(b * 0.5);
    return select(power, -power, is_odd && double_bits(a).y >= SIGN);
}

fn i32_of_f64(x: f64) -> i32 { return select(i32(clamp(x, -2147483648.0, 2147483647.0)), 0, isnan_f64(x)); }
fn u32_of_f64(x: f64) -> u32 { return select(u32(clamp(x, 0.0, 4294967295.0)), 0u, isnan_f64(x)); }

fn u64_of_f64(x: f64) -> vec2u {
    let high = u32_of_f64(x * 0x1p-32);
    return vec2u(u32_of_f64(x - f64(high) * 0x1p32), high);
}

fn i64_of_f64(x: f64) -> vec2u { return saturated_i64(u64_of_f64(abs(x)), x < 0.0); }
fn f64_of_u64(a: vec2u) -> f64 { return f64(a.y) * 0x1p32 + f64(a.x); }
fn f64_of_i64(a: vec2u) -> f64 { return f64(i32(a.y)) * 0x1p32 + f64(a.x); }
