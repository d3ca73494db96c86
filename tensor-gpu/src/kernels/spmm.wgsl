// A thread adds up LANES columns of one job's terms. Its neighbours take the next, and so read a row together.

fn run(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    if i / p.across >= p.count { return; }
    let job = jobs_start() + i / p.across * 3u;
    let col = i % p.across * LANES;
    let end = u32(jobs_get(job + 1u));

    #if QUADS
    var total = vec4<T>();
    #else
    var total = T();
    #end
    for (var entry = u32(jobs_get(job)); entry < end; entry++) {
        #if WEIGHTED
        let weight = weights_load(weights_start(), entry);
        let picked = x_load(x_start(u32(columns_load(columns_start(), entry))), col);
        #if QUADS
        let term = weight * picked;
        #else
        let term = times(weight, picked);
        #end
        #else
        let term = x_load(x_start(entry), col);
        #end
        #if QUADS
        total += term;
        #else
        total = combine(total, term);
        #end
    }
    y_store(y_start(u32(jobs_get(job + 2u))), col, total);
}
