// Integers as the CPU computes them: dividing by zero gives 0, and a shift by too much moves every bit out. One of 64
// bits is two words, the low one first.

fn sign_u32(a: u32) -> u32 { return min(a, 1u); }
fn div_u32(a: u32, b: u32) -> u32 { return select(a / max(b, 1u), 0u, b == 0u); }
fn rem_u32(a: u32, b: u32) -> u32 { return a % max(b, 1u); }
fn shl_u32(a: u32, b: u32) -> u32 { return select(0u, a << (b & 31u), b < 32u); }
fn shr_u32(a: u32, b: u32) -> u32 { return select(0u, a >> (b & 31u), b < 32u); }

fn pow_u32(a: u32, b: u32) -> u32 {
    var power = 1u;
    var square = a;
    for (var n = b; n != 0u; n >>= 1u) {
        power *= select(1u, square, (n & 1u) == 1u);
        square *= square;
    }
    return power;
}

fn div_i32(a: i32, b: i32) -> i32 {
    let size = i32(div_u32(u32(abs(a)), u32(abs(b))));
    return select(size, -size, (a ^ b) < 0);
}

fn rem_i32(a: i32, b: i32) -> i32 { return select(a - div_i32(a, b) * b, 0, b == 0); }

fn mod_i32(a: i32, b: i32) -> i32 {
    let rest = rem_i32(a, b);
    return select(rest, rest + b, rest != 0 && (rest ^ b) < 0);
}

fn pow_i32(a: i32, b: i32) -> i32 { return select(i32(pow_u32(u32(a), u32(b))), 0, b < 0 && abs(a) != 1); }
fn shl_i32(a: i32, b: i32) -> i32 { return i32(shl_u32(u32(a), u32(b))); }
fn shr_i32(a: i32, b: i32) -> i32 { return a >> min(u32(b), 31u); }
fn zero_outside(a: i32, low: i32, high: i32) -> i32 { return select(a, 0, a != clamp(a, low, high)); }

fn eq_u64(a: vec2u, b: vec2u) -> bool { return all(a == b); }
fn lt_u64(a: vec2u, b: vec2u) -> bool { return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x)); }
fn add_u64(a: vec2u, b: vec2u) -> vec2u { return a + b + vec2u(0u, u32(a.x + b.x < a.x)); }
fn sub_u64(a: vec2u, b: vec2u) -> vec2u { return a - b - vec2u(0u, u32(a.x < b.x)); }
fn neg_u64(a: vec2u) -> vec2u { return sub_u64(vec2u(), a); }
fn sign_u64(a: vec2u) -> vec2u { return vec2u(min(a.x | a.y, 1u), 0u); }

fn mul_wide(a: u32, b: u32) -> vec2u {
    let parts = vec4u(a & 0xffffu, a >> 16u, a & 0xffffu, a >> 16u) * vec4u(vec2u(b & 0xffffu), vec2u(b >> 16u));
    let middle = (parts.x >> 16u) + (parts.y & 0xffffu) + (parts.z & 0xffffu);
    return vec2u(a * b, parts.w + (parts.y >> 16u) + (parts.z >> 16u) + (middle >> 16u));
}

fn mul_u64(a: vec2u, b: vec2u) -> vec2u { return mul_wide(a.x, b.x) + vec2u(0u, a.x * b.y + a.y * b.x); }

fn shl_u64(a: vec2u, b: vec2u) -> vec2u {
    let n = select(64u, min(b.x, 64u), b.y == 0u);
    return vec2u(shl_u32(a.x, n), shl_u32(a.y, n) | shr_u32(a.x, 32u - n) | shl_u32(a.x, n - 32u));
}

fn shr_u64(a: vec2u, b: vec2u) -> vec2u {
    let n = select(64u, min(b.x, 64u), b.y == 0u);
    return vec2u(shr_u32(a.x, n) | shl_u32(a.y, 32u - n) | shr_u32(a.y, n - 32u), shr_u32(a.y, n));
}

// The quotient and the remainder.
fn divide_u64(a: vec2u, b: vec2u) -> vec4u {
    if (a.y | b.y) == 0u || (b.x | b.y) == 0u { return vec4u(div_u32(a.x, b.x), 0u, rem_u32(a.x, b.x), 0u); }
    var quotient = a;
    var rest = vec2u();
    for (var i = 0u; i < 64u; i++) {
        rest = add_u64(rest, rest) | vec2u(quotient.y >> 31u, 0u);
        quotient = add_u64(quotient, quotient);
        if !lt_u64(rest, b) {
            rest = sub_u64(rest, b);
            quotient.x |= 1u;
        }
    }
    return vec4u(quotient, rest);
}

fn div_u64(a: vec2u, b: vec2u) -> vec2u { return divide_u64(a, b).xy; }
fn rem_u64(a: vec2u, b: vec2u) -> vec2u { return divide_u64(a, b).zw; }

fn pow_u64(a: vec2u, b: vec2u) -> vec2u {
    var power = vec2u(1u, 0u);
    var square = a;
    for (var n = b; (n.x | n.y) != 0u; n = shr_u64(n, vec2u(1u, 0u))) {
        power = select(power, mul_u64(power, square), (n.x & 1u) == 1u);
        square = mul_u64(square, square);
    }
    return power;
}

fn i64_of_i32(a: i32) -> vec2u { return vec2u(u32(a), u32(a >> 31u)); }
fn negated_if(a: vec2u, condition: bool) -> vec2u { return select(a, neg_u64(a), condition); }
fn abs_i64(a: vec2u) -> vec2u { return negated_if(a, a.y >= SIGN); }
fn sign_i64(a: vec2u) -> vec2u { return negated_if(sign_u64(a), a.y >= SIGN); }
fn lt_i64(a: vec2u, b: vec2u) -> bool { return lt_u64(a ^ vec2u(0u, SIGN), b ^ vec2u(0u, SIGN)); }
fn div_i64(a: vec2u, b: vec2u) -> vec2u { return negated_if(div_u64(abs_i64(a), abs_i64(b)), (a.y ^ b.y) >= SIGN); }
fn rem_i64(a: vec2u, b: vec2u) -> vec2u { return negated_if(rem_u64(abs_i64(a), abs_i64(b)), a.y >= SIGN); }

fn mod_i64(a: vec2u, b: vec2u) -> vec2u {
    let rest = rem_i64(a, b);
    return select(rest, add_u64(rest, b), (rest.x | rest.y) != 0u && (rest.y ^ b.y) >= SIGN);
}

fn pow_i64(a: vec2u, b: vec2u) -> vec2u {
    return select(pow_u64(a, b), vec2u(), b.y >= SIGN && !eq_u64(abs_i64(a), vec2u(1u, 0u)));
}

fn shr_i64(a: vec2u, b: vec2u) -> vec2u {
    let fill = vec2u(select(0u, ~0u, a.y >= SIGN));
    return shr_u64(a ^ fill, b) ^ fill;
}

// The `i64` nearest to a size with a sign.
fn saturated_i64(size: vec2u, is_below_zero: bool) -> vec2u {
    let limit = select(vec2u(~0u, ~SIGN), vec2u(0u, SIGN), is_below_zero);
    return select(negated_if(size, is_below_zero), limit, size.y >= SIGN);
}
