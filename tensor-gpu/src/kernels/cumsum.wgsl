// Running sums. A workgroup scans a stretch of its part of a row by doubling, and carries the total to the next stretch.

var<workgroup> stretch: array<T, THREADS>;

fn run(group: u32, thread: u32) {
    let row = team_job(group, thread) / p.part_len;
    let part = team_job(group, thread) % p.part_len;
    if row >= p.row_len { return; }
    var carried = T();
    #if CARRIED
    for (var before = 0u; before < part; before++) { carried = combine(carried, totals_load(totals_start(row), before)); }
    #end
    for (var first = part * p.share; first < min((part + 1u) * p.share, p.col_len); first += TEAM) {
        let col = first + thread % TEAM;
        var total = x_load(x_start(row), min(col, p.col_len - 1u));
        #if TOGETHER
        stretch[thread] = total;
        #for d 8
        if (1u << $du) < THREADS {
            workgroupBarrier();
            if thread >= (1u << $du) { total = combine(stretch[thread - (1u << $du)], total); }
            workgroupBarrier();
            stretch[thread] = total;
        }
        #end
        workgroupBarrier();
        total = combine(carried, total);
        carried = combine(carried, stretch[THREADS - 1u]);
        workgroupBarrier();
        #else
        total = combine(carried, total);
        carried = total;
        #end
        if col < p.col_len { y_store(y_start(row), col, total); }
    }
}
