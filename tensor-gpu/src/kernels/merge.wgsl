// Merges pairs of sorted runs of `p.span` indices. Each finds its own place, by a binary search of the other run.

fn run(group: u32, thread: u32) {
    let row = (group * THREADS + thread) / p.col_len;
    let col = (group * THREADS + thread) % p.col_len;
    if row >= p.row_len { return; }
    let start = x_start(row);
    let own = col / p.span * p.span;
    let index = picked_load(picked_start(row), col).x;
    let key = x_load(start, index);
    let partner = own ^ p.span;
    var low = partner;
    var high = min(partner + p.span, p.col_len);
    while low < high {
        let middle = (low + high) / 2u;
        let other = picked_load(picked_start(row), middle).x;
        if precedes(x_load(start, other), other, key, index) { low = middle + 1u; } else { high = middle; }
    }
    y_store(y_start(row), min(own, partner) + (col - own) + (low - partner), vec2u(index, 0u));
}
