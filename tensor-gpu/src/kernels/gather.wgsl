// LANES elements that share an index, for each thread.

fn run(group: u32, thread: u32) {
    let i = (group * THREADS + thread) * LANES;
    if i >= p.all_len { return; }
    let place = resolve(index_load(index_start(), i));
    if place < p.size {
        y_store(y_start(), i, x_load(x_start() + place * p.stride, i));
    }
}
