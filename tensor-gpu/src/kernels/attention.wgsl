// A workgroup takes 32 queries through the keys, 32 at a time, with a running softmax. Each of its 8 x 8 threads holds
// 4 x 4 scores, and 4 x 4 results of each of CHUNKS chunks of 32 columns.

// Queries and then weights, as 32 rows of 8 quads.
var<workgroup> left: array<vec4f, 256>;
// Keys, by quad of depth and with a gap that spreads them over the banks; and then values, as 32 rows of 8 quads.
var<workgroup> right: array<vec4f, 264>;
var<workgroup> shares: array<vec4f, 64>;

fn block_at(i: u32) -> mat4x4f { return mat4x4f(right[i], right[i + 8u], right[i + 16u], right[i + 24u]); }

// Each row's value, joined across the 8 threads that have a part of it.
fn across_row(own: vec4f, thread: u32, is_max: bool) -> vec4f {
    shares[thread] = own;
    workgroupBarrier();
    var total = shares[thread & ~7u];
    #for t 7
    total = select(total + shares[(thread & ~7u) + $tu + 1u], max(total, shares[(thread & ~7u) + $tu + 1u]), is_max);
    #end
    return total;
}

fn run(group: u32, thread: u32) {
    let query_tiles = (p.query_len + 31u) / 32u;
    let first_query = group % query_tiles * 32u;
    let head = group / query_tiles % p.head_len;
    let first_column = group / query_tiles / p.head_len * CHUNKS * 32u;
    let x = thread % 8u;
    let y = thread / 8u;
    let queries = min(first_query + y * 4u + vec4u(0u, 1u, 2u, 3u), vec4u(p.query_len - 1u));

    var peaks = vec4f(LOWEST);
    var weights = vec4f();
    #for c CHUNKS
    #for r 4
    var sum$c_$r = vec4f();
    #end
    #end

    let count = key_count(head);
    let end = seen_by(min(first_query + 31u, p.query_len - 1u), count).y;
    for (var first_key = seen_by(first_query, count).x & ~31u; first_key < end; first_key += 32u) {
        let fetched = min(first_key + y * 4u + vec4u(0u, 1u, 2u, 3u), vec4u(end - 1u));
        #for r 4
        var score$r = vec4f();
        #end
        for (var first = 0u; first < p.depth_len; first += 32u) {
            let at = first + x * 4u;
            let inside = min(at, (p.depth_len - 1u) & ~3u);
            workgroupBarrier();
            #for r 4
            left[(y * 4u + $ru) * 8u + x] = deep(q_load(q_start(head, queries[$r]), inside), at);
            right[x * 33u + $ru * 8u + y] = deep(k_load(k_start(head, fetched[$r]), inside), at);
            #end
            workgroupBarrier();
            for (var d = 0u; d < 8u; d++) {
                let four = block_at(d * 33u + x);
                #for r 4
                score$r += left[(y * 4u + $ru) * 8u + d] * four;
                #end
            }
        }

        let key = first_key + x * 4u;
        var highest = vec4f();
        #for r 4
        score$r = scaled(score$r);
        #if MASKED
        score$r += mask_load(mask_start(head, queries[$r]), min(key, (p.key_len - 1u) & ~3u));
        #end
        let seen$r = seen_by(queries[$r], count);
        var is_shown$r = are_below(key, seen$r.y) & !are_below(key, seen$r.x);
        #if HIDING
        is_shown$r &= is_seen_load(is_seen_start(head, queries[$r]), min(key, (p.key_len - 1u) & ~3u));
        #end
        highest[$r] = max4(select(vec4f(LOWEST), score$r, is_shown$r));
        #end
        workgroupBarrier();
        let raised = max(peaks, across_row(highest, thread, true));
        let fade = exp4(peaks - raised);
        peaks = raised;
        #for r 4
        score$r = select(vec4f(), exp4(score$r - peaks[$r]), is_shown$r);
        left[(y * 4u + $ru) * 8u + x] = score$r;
        #end
        weights = weights * fade + vec4f(sum4(score0), sum4(score1), sum4(score2), sum4(score3));

        #for c CHUNKS
        {
            let column = min(first_column + $cu * 32u + x * 4u, (p.width_len - 1u) & ~3u);
            #for r 4
            sum$c_$r *= fade[$r];
            right[(y * 4u + $ru) * 8u + x] = v_load(v_start(head, fetched[$r]), column);
            #end
            workgroupBarrier();
            for (var t = 0u; t < 8u; t++) {
                let four = block_at(t * 32u + x);
                #for r 4
                sum$c_$r += four * left[(y * 4u + $ru) * 8u + t];
                #end
            }
            workgroupBarrier();
        }
        #end
    }

    weights = across_row(weights, thread, false);
    #if SINKS
    weights += exp4(vec4f(sinks_load(sinks_start(head), queries.x)) - peaks);
    #end
    #for c CHUNKS
    #for r 4
    if first_query + y * 4u + $ru < p.query_len && first_column + $cu * 32u + x * 4u < p.width_len {
        y_store(y_start(head, queries[$r]), first_column + $cu * 32u + x * 4u, averaged(sum$c_$r, weights[$r]));
    }
    #end
    #end
}
