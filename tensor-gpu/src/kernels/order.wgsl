// The order of a stable sort, in which NaN is largest.

fn is_before(a: Key, b: Key) -> bool {
    #if DESCENDING
    return is_less(b, a) | (differs(a, a) & !differs(b, b));
    #else
    return is_less(a, b) | (differs(b, b) & !differs(a, a));
    #end
}

// Whether `a`, which is element `i` of its row, goes before `b`, which is element `j`.
fn precedes(a: Key, i: u32, b: Key, j: u32) -> bool {
    return select(is_before(a, b), !is_before(b, a), i < j);
}
