// A team takes the dot product for one entry, so the lengths of the sparse rows play no part.

fn run(group: u32, thread: u32) {
    let entry = team_job(group, thread);
    if entry >= p.entry_len { return; }
    let a = left_start(u32(rows_load(rows_start(), entry)));
    let b = right_start(u32(columns_load(columns_start(), entry)));

    var total = T();
    for (var col = thread % TEAM * LANES; col < p.col_len; col += TEAM * LANES) {
        #if QUADS
        total += dot(left_load(a, col), right_load(b, col));
        #else
        total = combine(total, times(left_load(a, col), right_load(b, col)));
        #end
    }
    total = team_combine(total, thread);
    if thread % TEAM == 0u {
        y_store(y_start(), entry, total);
    }
}
