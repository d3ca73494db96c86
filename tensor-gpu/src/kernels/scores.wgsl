// What both attention kernels share. A row's running peak starts finite, so keys that are masked out give weights of 0.

// The number of leading keys that a query sees.
fn seen_by(query: u32) -> u32 {
    #if CAUSAL
    return max(query + 1u + p.key_len, p.query_len) - p.query_len;
    #else
    return p.key_len;
    #end
}

// Four elements along the depth, with zeros past its end.
fn deep(four: vec4f, at: u32) -> vec4f {
    return select(vec4f(), four, are_below(at, p.depth_len));
}

fn averaged(sums: vec4f, weight: f32) -> vec4f {
    return select(sums / weight, vec4f(unweighted()), magnitude(weight) == 0u || isnan_f32(weight));
}
