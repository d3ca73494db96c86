// Layer or RMS normalisation, or its gradient. The variance is taken about the mean, so a large offset costs nothing.

fn within(four: vec4f, col: u32) -> vec4f {
    return select(vec4f(), four, are_below(col, p.col_len));
}

fn scaled(four: vec4f, row: u32, col: u32) -> vec4f {
    #if SCALED
    return four * scale_load(scale_start(row), col);
    #else
    return four;
    #end
}

// The gradient of the normalised values.
fn pull(row: u32, col: u32) -> vec4f {
    #if GRADIENT
    return within(scaled(grad_load(grad_start(row), col), row, col), col);
    #else
    return vec4f();
    #end
}

fn team_mean(sums: vec2f, thread: u32) -> vec2f {
    let totals = team_sum(sums, thread);
    return vec2f(div_f32(totals.x, f32(p.col_len)), totals.y / f32(p.col_len));
}

fn run(group: u32, thread: u32) {
    let row = team_job(group, thread);
    if row >= p.row_len { return; }
    let start = x_start(row);
    let first = thread % TEAM * 4u;

    var means = vec2f();
    #if CENTRE
    for (var col = first; col < p.col_len; col += TEAM * 4u) {
        means += vec2f(sum4(within(x_load(start, col), col)), sum4(pull(row, col)));
    }
    means = team_mean(means, thread);
    #end

    var moments = vec2f();
    for (var col = first; col < p.col_len; col += TEAM * 4u) {
        let centred = within(x_load(start, col) - means.x, col);
        moments += vec2f(dot(centred, centred), dot(centred, pull(row, col)));
    }
    moments = team_mean(moments, thread);
    let inverse = div_f32(1.0, sqrt_f32(moments.x + epsilon()));

    for (var col = first; col < p.col_len; col += TEAM * 4u) {
        let normal = (x_load(start, col) - means.x) * inverse;
        #if GRADIENT
        var result = (pull(row, col) - means.y - normal * (moments.y * inverse)) * inverse;
        #else
        var result = scaled(normal, row, col);
        #end
        #if SHIFTED
        result += bias_load(bias_start(row), col);
        #end
        y_store(y_start(row), col, result);
    }
}
