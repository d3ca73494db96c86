// A thread sums one window, for LANES channels. Its neighbours' windows overlap in cache.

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
    let level = Value(x_zero_load(x_zero_start(), i));
    let middle = Value(w_zero_load(w_zero_start(), i));
    #end
    var total = Value();
    for (var line = 0u; line < p.line_len; line++) {
        for (var tap = 0u; tap < p.tap_len; tap++) {
            if !is_inside(corner + place_line(line) + place_tap(tap)) { continue; }
            #if BYTES
            total += (Value(x_load(x_start(line, tap), i)) - level) * (Value(w_load(w_start(line, tap), i)) - middle);
            #else
            total = fma(x_load(x_start(line, tap), i), w_load(w_start(line, tap), i), total);
            #end
        }
    }
    y_store(y_start(), i, finish(i, total));
}
