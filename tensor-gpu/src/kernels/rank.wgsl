// Sorts runs of `p.span` elements, a power of two, and writes the indices of the first `p.kept` of each. A workgroup holds
// CHUNK elements, and puts all their runs through one bitonic network. With PICKED, the elements are those that an
// earlier pass kept.

// The index of a place past the end of a row.
const NONE = ~0u;

var<workgroup> keys: array<Key, CHUNK>;
var<workgroup> indices: array<u32, CHUNK>;

fn order(low: u32, high: u32) {
    let a = keys[low];
    let b = keys[high];
    let at = vec2u(indices[low], indices[high]);
    if at.y != NONE && (at.x == NONE || precedes(b, at.y, a, at.x)) {
        keys[low] = b;
        keys[high] = a;
        indices[low] = at.y;
        indices[high] = at.x;
    }
}

fn run(group: u32, thread: u32) {
    let runs = (p.len + p.span - 1u) / p.span;
    let first_run = group * (CHUNK / p.span);
    for (var i = thread; i < CHUNK; i += THREADS) {
        let row = (first_run + i / p.span) / runs;
        var index = (first_run + i / p.span) % runs * p.span + i % p.span;
        indices[i] = NONE;
        if row < p.row_len && index < p.len {
            #if PICKED
            index = picked_load(picked_start(row), index).x;
            #end
            indices[i] = index;
            keys[i] = x_load(x_start(row), index);
        }
    }
    for (var size = 2u; size <= p.span; size *= 2u) {
        for (var gap = size / 2u; gap > 0u; gap /= 2u) {
            workgroupBarrier();
            for (var pair = thread; pair < CHUNK / 2u; pair += THREADS) {
                let low = 2u * pair - (pair & (gap - 1u));
                // The first round compares one sorted half with the other's mirror image.
                order(low, low ^ select(gap, size - 1u, 2u * gap == size));
            }
        }
    }
    workgroupBarrier();
    for (var i = thread; i < CHUNK; i += THREADS) {
        if i % p.span >= p.kept || indices[i] == NONE { continue; }
        let row = (first_run + i / p.span) / runs;
        let place = (first_run + i / p.span) % runs * p.kept + i % p.span;
        y_store(y_start(row), place, vec2u(indices[i], 0u));
        #if VALUES
        best_store(best_start(row), place, keys[i]);
        #end
    }
}
