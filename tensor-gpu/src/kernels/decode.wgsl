// A workgroup takes one query through the keys. Each thread scores a key; then ACROSS threads span a row of values,
// and the rest split the keys between them.

var<workgroup> chances: array<f32, THREADS>;
var<workgroup> partial: array<vec4f, THREADS>;

fn run(group: u32, thread: u32) {
    let query = group % p.query_len;
    let head = group / p.query_len % p.head_len;
    let column = (group / p.query_len / p.head_len * ACROSS + thread % ACROSS) * 4u;
    let asked = q_start(head, query);
    let end = seen_by(query);

    var peak = LOWEST;
    var weight = 0.0;
    var sums = vec4f();
    for (var first = 0u; first < end; first += THREADS) {
        let key = first + thread;
        var score = -infinity();
        if key < end {
            let start = k_start(head, key);
            var products = vec4f();
            for (var at = 0u; at < p.depth_len; at += 4u) {
                products += deep(q_load(asked, at) * k_load(start, at), at);
            }
            score = sum4(products) * scale();
            #if CAPPED
            score = tanh_f32(score / cap()) * cap();
            #end
            #if MASKED
            score += mask_load(mask_start(head, query), key);
            #end
            #if HIDING
            score = select(score, -infinity(), is_seen_load(is_seen_start(head, query), key) == 0.0);
            #end
        }
        let raised = max(peak, team_max(score, thread));
        let fade = exp_f32(peak - raised);
        let chance = exp_f32(score - raised);
        peak = raised;
        weight = weight * fade + chance;
        sums *= fade;
        chances[thread] = chance;
        workgroupBarrier();
        if column < p.width_len {
            for (var t = thread / ACROSS; t < min(THREADS, end - first); t += THREADS / ACROSS) {
                sums += chances[t] * v_load(v_start(head, first + t), column);
            }
        }
    }

    partial[thread] = sums;
    weight = team_sum(vec2f(weight, 0.0), thread).x;
    #if SINKS
    weight += exp_f32(sinks_load(sinks_start(head, query), 0u) - peak);
    #end
    if thread < ACROSS && column < p.width_len {
        for (var other = thread + ACROSS; other < THREADS; other += ACROSS) { sums += partial[other]; }
        y_store(y_start(head, query), column, averaged(sums, weight));
    }
}
