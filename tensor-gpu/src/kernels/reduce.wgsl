// A team combines one share of the terms of one result.

fn run(group: u32, thread: u32) {
    let job = team_job(group, thread);
    if job >= p.part_len * p.outer_len { return; }
    let part = job / p.outer_len;
    let outer = job % p.outer_len;
    let end = min(p.inner_len, (part + 1u) * p.share);

    var total = identity();
    #if QUADS
    for (var i = part * p.share + thread % TEAM * 4u; i < end; i += TEAM * 4u) {
        let four = term(outer, i);
        total = combine(total, combine(combine(four[0], four[1]), combine(four[2], four[3])));
    }
    #else
    for (var i = part * p.share + thread % TEAM; i < end; i += TEAM) {
        total = combine(total, term(outer, i));
    }
    #end

    #if FLOAT_SUM
    total = team_sum(vec2f(total, 0.0), thread).x;
    #else
    total = team_combine(total, thread);
    #end
    if thread % TEAM == 0u {
        y_store(y_start(part), outer, finish(outer, total));
    }
}
