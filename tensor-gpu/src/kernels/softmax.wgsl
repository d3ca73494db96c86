// Softmax, or its logarithm. The second and third passes find the row in cache.

fn run(group: u32, thread: u32) {
    let row = team_job(group, thread);
    if row >= p.row_len { return; }
    let start = x_start(row);
    let first = thread % TEAM * 4u;

    var peak = LOWEST;
    for (var col = first; col < p.col_len; col += TEAM * 4u) {
        peak = max(peak, max4(select(vec4f(LOWEST), x_load(start, col), are_below(col, p.col_len))));
    }
    peak = team_max(peak, thread);

    // The ones that the peaks add are counted apart, where they cannot swallow a small rest.
    var sums = vec2f();
    for (var col = first; col < p.col_len; col += TEAM * 4u) {
        let shifted = x_load(start, col) - peak;
        let is_peak = (bitcast<vec4u>(shifted) << vec4u(1u)) == vec4u();
        let is_there = are_below(col, p.col_len);
        sums += vec2f(sum4(select(vec4f(), exp4(shifted), is_there & !is_peak)), sum4(vec4f(is_there & is_peak)));
    }
    sums = team_sum(sums, thread);

    #if LOG
    let offset = select(log1p_f32(sums.x + max(sums.y - 1.0, 0.0)), nan(), sums.y == 0.0);
    #else
    let factor = select(div_f32(1.0, sums.x + sums.y), nan(), sums.y == 0.0);
    #end
    for (var col = first; col < p.col_len; col += TEAM * 4u) {
        #if LOG
        y_store(y_start(row), col, (x_load(start, col) - peak) - offset);
        #else
        y_store(y_start(row), col, exp4(x_load(start, col) - peak) * factor);
        #end
    }
}
