// One pass of a stable sort of indices. The first sorts runs of `span`, and each later one merges two such runs.

fn is_before(a: Key, b: Key) -> bool {
    #if DESCENDING
    return is_less(b, a) | (differs(a, a) & !differs(b, b));
    #else
    return is_less(a, b) | (differs(b, b) & !differs(a, a));
    #end
}

// Whether element `other` of the row goes before element `index`, which is `key`.
fn precedes(start: u32, other: u32, index: u32, key: Key) -> bool {
    let theirs = x_load(start, other);
    return select(is_before(theirs, key), !is_before(key, theirs), other < index);
}

fn run(group: u32, thread: u32) {
    let row = (group * THREADS + thread) / p.col_len;
    let col = (group * THREADS + thread) % p.col_len;
    if row >= p.row_len { return; }
    let start = x_start(row);
    let own = col / p.span * p.span;
    #if MERGE
    let index = sorted_load(sorted_start(row), col).x;
    let key = x_load(start, index);
    let partner = own ^ p.span;
    var low = partner;
    var high = min(partner + p.span, p.col_len);
    while low < high {
        let middle = (low + high) / 2u;
        if precedes(start, sorted_load(sorted_start(row), middle).x, index, key) { low = middle + 1u; } else { high = middle; }
    }
    y_store(y_start(row), min(own, partner) + (col - own) + (low - partner), vec2u(index, 0u));
    #else
    let key = x_load(start, col);
    var rank = own;
    for (var other = own; other < min(own + p.span, p.col_len); other++) {
        rank += u32(precedes(start, other, col, key));
    }
    y_store(y_start(row), rank, vec2u(col, 0u));
    #end
}
