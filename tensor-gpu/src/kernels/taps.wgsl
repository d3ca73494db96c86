// Resizing and sampling: a thread adds up the weighted taps of LANES results that share them.

fn run(group: u32, thread: u32) {
    let i = (group * THREADS + thread) * LANES;
    if i >= p.all_len { return; }
    #if QUADS
    var total = vec4f();
    #else
    var total = 0.0;
    #end
    for (var tap = 0u; tap < p.tap_len; tap++) {
        let weight = weights_load(weights_start(tap), i);
        #if SKIPPING
        if magnitude(weight) == 0u { continue; }
        #end
        let index = index_load(index_start(tap), i);
        let place = select(select(p.last, min(index.x, p.last), index.y == 0u), 0u, index.y >= SIGN);
        #if QUADS
        total += weight * vec4f(x_load(x_start() + place * p.stride, i));
        #else
        total += weight * f32(x_load(x_start() + place * p.stride, i));
        #end
    }
    y_store(y_start(), i, total);
}
