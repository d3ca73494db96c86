// A formula at each position, LANES to a thread. With COPIES, the threads after those each copy a word; see bundle.rs.

#if !COPIES
fn run(group: u32, thread: u32) {
    let i = (group * THREADS + thread) * LANES;
    if i < p.all_len {
        y_store(y_start(), i, formula(i));
    }
}
#else
// Which copy a thread serves, and its two positions.
struct Move { copy: u32, read: u32, written: u32 }
const NO_MOVE = Move(31u, 0u, 0u);

fn coordinates(i: u32, sizes: vec3u) -> vec4u {
    let line = i / sizes.x;
    let plane = line / sizes.y;
    return vec4u(i % sizes.x, line % sizes.y, plane % sizes.z, plane / sizes.z);
}

fn run(group: u32, thread: u32) {
    let job = group * THREADS + thread;
    #if COPIES_ALONE
    let m = locate(job);
    put(m, fetch(m));
    #else
    let is_mapping = job < p.all_len / LANES;
    var m = NO_MOVE;
    if !is_mapping { m = locate(job - p.all_len / LANES); }
    var bits = fetch(m);
    // COMPUTED has a bit for each copy that reads the map's result. One call serves both, so they round alike.
    if is_mapping || ((COMPUTED >> m.copy) & 1u) == 1u {
        let i = select(m.read / LANES, job, is_mapping) * LANES;
        let value = formula(i);
        if is_mapping { y_store(y_start(), i, value); }
        #if COMPUTED
        #if QUADS
        bits = bitcast<u32>(value[m.read % 4u]);
        #else
        bits = bitcast<u32>(value);
        #end
        #end
    }
    put(m, bits);
    #end
}
#end
