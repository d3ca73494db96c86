// Updates in place. `Turn` in index.rs describes the ways.

fn update(turn: u32, lane: u32) {
    let place = resolve(index_load(index_start(turn), lane));
    if place >= p.size { return; }
    #if CLAIMED
    if claims_load(claims_start(turn) + place * p.stride, lane) != turn { return; }
    #end
    let at = y_start(turn) + y_lane(lane) + place * p.stride;
    #if CLAIM
    let value = turn;
    #else
    let value = x_load(x_start(turn), lane);
    #end
    #if ATOMIC
    loop {
        let old = y_get(at);
        if y_swap(at, old, combine(old, value)) { break; }
    }
    #else
    #if COMBINED
    y_put(at, combine(y_get(at), value));
    #else
    y_put(at, value);
    #end
    #end
}

fn run(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    #if SERIAL
    if i >= p.lane_len { return; }
    for (var turn = 0u; turn < p.turn_len; turn++) { update(turn, i); }
    #else
    if i < p.turn_len * p.lane_len { update(i / p.lane_len, i % p.lane_len); }
    #end
}
