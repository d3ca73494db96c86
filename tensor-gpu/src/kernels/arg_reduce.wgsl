// The index of a row's extreme. NaN counts as the extreme.

var<private> row_start: u32;

fn beats(a: Key, b: Key) -> bool {
    #if LARGEST
    return is_less(b, a) | (differs(a, a) & !differs(b, b));
    #else
    return is_less(a, b) | (differs(a, a) & !differs(b, b));
    #end
}

// Whether `late` wins over a value that comes before it.
fn replaces(late: Key, early: Key) -> bool {
    #if LAST
    return !beats(early, late);
    #else
    return beats(late, early);
    #end
}

fn combine(a: u32, b: u32) -> u32 {
    return select(min(a, b), max(a, b), replaces(x_load(row_start, max(a, b)), x_load(row_start, min(a, b))));
}

fn run(group: u32, thread: u32) {
    let row = team_job(group, thread) / p.part_len;
    let part = team_job(group, thread) % p.part_len;
    if row >= p.row_len { return; }
    row_start = x_start(row);
    let end = min((part + 1u) * p.share, p.col_len);
    var index = min(part * p.share + thread % TEAM, end - 1u);
    var best = x_load(row_start, index);
    for (var col = index + TEAM; col < end; col += TEAM) {
        let value = x_load(row_start, col);
        if replaces(value, best) {
            best = value;
            index = col;
        }
    }
    index = team_combine(index, thread);
    var is_final = true;
    #if JOINED
    if thread == 0u { post(mailbox_at(row, part, 0u, 1u), vec4u(index)); }
    is_final = is_last_part(row, thread);
    if is_final && thread < p.part_len { index = min(collect(mailbox_at(row, thread, 0u, 1u)).x, p.col_len - 1u); }
    index = team_combine(index, thread);
    #end
    if is_final && thread % TEAM == 0u { y_store(y_start(row), 0u, vec2u(index, 0u)); }
}
