// A thread sums LANES results. What its neighbours read too, it finds in cache.

#if QUADS
alias Value = vec4<T>;
#else
alias Value = T;
#end

fn run(group: u32, thread: u32) {
    let i = (group * THREADS + thread) * LANES;
    if i >= p.all_len { return; }
    let corner = place_start() + place_all(i);
    #if BYTES
    let level = Value(a_zero_load(a_zero_start(), i));
    let middle = Value(b_zero_load(b_zero_start(), i));
    #end
    var total = Value();
    for (var line = 0u; line < p.line_len; line++) {
        for (var tap = 0u; tap < p.tap_len; tap++) {
            if !is_inside(corner + place_line(line) + place_tap(tap)) { continue; }
            #if BYTES
            total += (Value(a_load(a_start(line, tap), i)) - level) * (Value(b_load(b_start(line, tap), i)) - middle);
            #else
            total = fma(a_load(a_start(line, tap), i), b_load(b_start(line, tap), i), total);
            #end
        }
    }
    y_store(y_start(), i, finish(i, total));
}
