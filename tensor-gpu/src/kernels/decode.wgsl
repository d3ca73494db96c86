// Attention for few queries. A workgroup takes four rows, each a query of a head, through one part of the keys that they
// share, 64 keys at a time. Eight neighbouring threads span a key, and then ACROSS threads span a value, so each is read
// once and in order. A vector of scores, peaks or weights has a lane for each row.

const KEYS = 64u;
const DOWN = THREADS / ACROSS;
// The quads that a workgroup may post: the sums of each thread, and then its peak and weight.
const POSTED = 2u * THREADS;

// Eight partial scores for each key; and at the end, each thread's sums for each row.
var<workgroup> partial: array<vec4f, 512>;
var<workgroup> scores: array<vec4f, KEYS>;
var<workgroup> chances: array<vec4f, KEYS>;

// Four results of one row over some of the keys, which are weighted as if `peak` had a weight of 1.
struct Tally { sums: vec4f, peak: f32, weight: f32 }

fn joined(a: Tally, b: Tally) -> Tally {
    let peak = max(a.peak, b.peak);
    let fade = vec2f(exp_f32(a.peak - peak), exp_f32(b.peak - peak));
    return Tally(a.sums * fade.x + b.sums * fade.y, peak, a.weight * fade.x + b.weight * fade.y);
}

fn run(group: u32, thread: u32) {
    let job = group / p.part_len;
    let part = group % p.part_len;
    let row_groups = (p.row_len + 3u) / 4u;
    let first_row = job % row_groups * 4u;
    let head = job / row_groups % p.head_len;
    let column = (job / row_groups / p.head_len * ACROSS + thread % ACROSS) * 4u;
    let rows = min(first_row + vec4u(0u, 1u, 2u, 3u), vec4u(p.row_len - 1u));
    let count = key_count(head);
    #for r 4
    let seen$r = seen_by(rows[$r] % p.query_len, count);
    #end

    var peaks = vec4f(LOWEST);
    var weights = vec4f();
    // A column for each row.
    var sums = mat4x4f();
    let begin = p.first_key + part * p.share;
    let end = min(begin + p.share, count);
    for (var first = max(begin, seen_by(0u, count).x); first < end; first += KEYS) {
        // A column for each of this thread's keys.
        var products = mat4x4f();
        for (var at = thread % 8u * 4u; at < p.depth_len; at += 32u) {
            let asked = mat4x4f(
                #for r 4
                deep(q_load(q_start(head, rows[$r]), at), at),
                #end
            );
            #for j 4
            products[$j] += deep(k_load(k_start(head, min(first + $ju * 16u + thread / 8u, end - 1u)), at), at) * asked;
            #end
        }
        #for j 4
        partial[$ju * THREADS + thread] = products[$j];
        #end
        workgroupBarrier();

        let key = first + thread;
        var score = vec4f();
        var is_shown = vec4<bool>();
        if thread < KEYS && key < end {
            #for t 8
            score += partial[thread * 8u + $tu];
            #end
            score = scaled(score);
            #for r 4
            is_shown[$r] = key >= seen$r.x && key < seen$r.y;
            #if MASKED
            score[$r] += mask_load(mask_start(head, rows[$r]), key);
            #end
            #if HIDING
            is_shown[$r] = is_shown[$r] && is_seen_load(is_seen_start(head, rows[$r]), key);
            #end
            #end
        }
        if thread < KEYS { scores[thread] = select(vec4f(LOWEST), score, is_shown); }
        workgroupBarrier();

        var raised = peaks;
        for (var t = 0u; t < KEYS; t += 8u) {
            #for t 8
            raised = max(raised, scores[t + $tu]);
            #end
        }
        if thread < KEYS { chances[thread] = select(vec4f(), exp4(score - raised), is_shown); }
        let fade = exp4(peaks - raised);
        peaks = raised;
        weights *= fade;
        #for r 4
        sums[$r] *= fade[$r];
        #end
        workgroupBarrier();

        for (var t = thread / ACROSS; t < min(KEYS, end - first); t += DOWN) {
            let chance = chances[t];
            let value = v_load(v_start(head, first + t), min(column, (p.width_len - 1u) & ~3u));
            weights += chance;
            #for r 4
            sums[$r] += chance[$r] * value;
            #end
        }
    }

    #for r 4
    partial[$ru * THREADS + thread] = sums[$r];
    #end
    if thread % ACROSS == 0u { scores[thread / ACROSS] = weights; }
    workgroupBarrier();
    // Now a thread has one row.
    let lane = thread / ACROSS % 4u;
    let has_result = thread < 4u * ACROSS && first_row + lane < p.row_len && column < p.width_len;
    var tally = Tally(vec4f(), peaks[lane], 0.0);
    for (var t = 0u; t < DOWN; t++) {
        tally.sums += partial[lane * THREADS + t * ACROSS + thread % ACROSS];
        tally.weight += scores[t][lane];
    }

    #if JOINED
    if has_result {
        post(mailbox_at(job, part, thread, POSTED), bitcast<vec4u>(tally.sums));
        post(mailbox_at(job, part, THREADS + thread, POSTED), bitcast<vec4u>(vec4f(tally.peak, tally.weight, 0.0, 0.0)));
    }
    if !is_last_part(job, thread) || !has_result { return; }
    tally = Tally(vec4f(), LOWEST, 0.0);
    for (var other = 0u; other < p.part_len; other++) {
        let theirs = bitcast<vec4f>(collect(mailbox_at(job, other, thread, POSTED)));
        let rest = bitcast<vec4f>(collect(mailbox_at(job, other, THREADS + thread, POSTED)));
        tally = joined(tally, Tally(theirs, rest.x, rest.y));
    }
    #end
    if !has_result { return; }
    #if SINKS
    tally.weight += exp_f32(sinks_load(sinks_start(head), first_row + lane) - tally.peak);
    #end
    y_store(y_start(head, first_row + lane), column, averaged(tally.sums, tally.weight));
}
