// What both attention kernels share. A row's running peak starts finite, so keys that a mask makes -inf give weights of 0.
// Keys that are hidden in any other way are picked out, and never made infinite, which fast maths would not allow.

// The keys that a head has.
fn key_count(head: u32) -> u32 {
    #if LENGTHS
    let count = lengths_load(lengths_start(), head);
    return select(select(p.key_len, min(count.x, p.key_len), count.y == 0u), 0u, count.y >= SIGN);
    #else
    return p.key_len;
    #end
}

// The first of `count` keys that a query sees, and the end of them.
fn seen_by(query: u32, count: u32) -> vec2u {
    let reach = max(query + 1u + count, p.query_len) - p.query_len;
    var seen = vec2u(0u, count);
    #if CAUSAL
    seen.y = reach;
    #end
    #if WINDOWED
    seen.x = max(reach, p.window) - p.window;
    #end
    return seen;
}

// Four elements along the depth, with zeros past its end.
fn deep(four: vec4f, at: u32) -> vec4f {
    return select(vec4f(), four, are_below(at, p.depth_len));
}

fn scaled(products: vec4f) -> vec4f {
    #if CAPPED
    let x = products * scale() / cap();
    return vec4f(tanh_f32(x.x), tanh_f32(x.y), tanh_f32(x.z), tanh_f32(x.w)) * cap();
    #else
    return products * scale();
    #end
}

fn averaged(sums: vec4f, weight: f32) -> vec4f {
    return select(sums / weight, vec4f(unweighted()), magnitude(weight) == 0u || isnan_f32(weight));
}
