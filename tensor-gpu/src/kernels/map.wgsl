// A formula at each position, LANES to a thread.

fn run(group: u32, thread: u32) {
    let i = (group * THREADS + thread) * LANES;
    if i < p.all_len {
        y_store(y_start(), i, formula(i));
    }
}
