// A product of few rows, which reads each weight once, straight into registers. A thread sums a slice of the depth for
// four columns, and the slices meet in workgroup memory. With a PROLOGUE, the left operand is computed as it is read.

const ACROSS = WIDTH / 4u;
const DEEP = THREADS / ACROSS;

var<workgroup> slices: array<vec4<T>, THREADS * HEIGHT>;

#if PROLOGUE
// The mean of a row, and the inverse of its deviation.
fn moments_of(line: Line, thread: u32) -> vec2f {
    #if NORMED
    var mean = 0.0;
    #if CENTRE
    for (var k = thread * 4u; k < p.inner_len; k += THREADS * 4u) { mean += sum4(left_quad(line, k)); }
    mean = div_f32(team_sum(vec2f(mean), thread).x, f32(p.inner_len));
    #end
    var squares = 0.0;
    for (var k = thread * 4u; k < p.inner_len; k += THREADS * 4u) {
        let centred = select(vec4f(), left_quad(line, k) - mean, are_below(k, p.inner_len));
        squares += dot(centred, centred);
    }
    let variance = div_f32(team_sum(vec2f(squares), thread).x, f32(p.inner_len));
    return vec2f(mean, div_f32(1.0, sqrt_f32(variance + epsilon())));
    #else
    return vec2f(0.0, 1.0);
    #end
}

// Four of the left operand along the depth.
fn factors(job: Job, row: u32, line: Line, moments: vec2f, k: u32) -> vec4f {
    if k >= p.inner_len { return vec4f(); }
    var four = left_quad(line, k);
    #if NORMED
    four = (four - moments.x) * moments.y;
    #end
    return select(vec4f(), before(job.batch, min(job.row + row, p.row_len - 1u), k, four), are_below(k, p.inner_len));
}
#else
fn moments_of(line: Line, thread: u32) -> vec2f { return vec2f(); }
fn factors(job: Job, row: u32, line: Line, moments: vec2f, k: u32) -> vec4<T> { return left_quad(line, k); }
#end

fn run(group: u32, thread: u32) {
    let job = job_of(group);
    #if B_DEEP
    let x = thread / DEEP;
    let z = thread % DEEP;
    #for c 4
    let right_line$c = right_line(job.batch, job.col + x * 4u + $cu);
    #end
    #else
    let x = thread % ACROSS;
    let z = thread / ACROSS;
    let columns = right_line(job.batch, job.col + x * 4u);
    #end
    #for r HEIGHT
    let left_line$r = left_line(job.batch, job.row + $ru);
    let moments$r = moments_of(left_line$r, thread);
    var sum$r = vec4<T>();
    #end

    #if WORD_QUADS
    // Sixteen bytes of codes at a time, which share a scale and a zero.
    for (var k = job.begin + z * 16u * WORD_QUADS; k < job.end; k += DEEP * 16u * WORD_QUADS) {
        let blocks = vec4u(right_line0.start, right_line1.start, right_line2.start, right_line3.start) + k / p.block;
        #for c 4
        let words$c = codes_get4(codes_start() + right_line$c.start * (p.block * BITS / 32u) + k / (32u / BITS));
        let zero$c = block_zero(blocks[$c]);
        #end
        #for r HEIGHT
        var unscaled$r = vec4f();
        #end
        for (var w = 0u; w < 4u; w++) {
            #for j WORD_QUADS
            let steps$j = mat4x4f(
                #for c 4
                unpacked(words$c[w] >> ($ju * 4u * BITS)) - zero$c,
                #end
            );
            #for r HEIGHT
            unscaled$r += factors(job, $ru, left_line$r, moments$r, k + (w * WORD_QUADS + $ju) * 4u) * steps$j;
            #end
            #end
        }
        let scales = vec4f(
            #for c 4
            scales_get(scales_start() + blocks[$c]),
            #end
        );
        #for r HEIGHT
        sum$r += unscaled$r * scales;
        #end
    }
    #else
    for (var k = job.begin + z * 4u; k < job.end; k += DEEP * 4u) {
        #for j 4
        #if B_DEEP
        let weights$j = right_quad(right_line$j, k);
        #else
        let weights$j = right_quad(columns, k + $ju);
        #end
        #end
        #for r HEIGHT
        let four$r = factors(job, $ru, left_line$r, moments$r, k);
        #if B_DEEP
        sum$r += vec4(dot(four$r, weights0), dot(four$r, weights1), dot(four$r, weights2), dot(four$r, weights3));
        #else
        sum$r += four$r.x * weights0 + four$r.y * weights1 + four$r.z * weights2 + four$r.w * weights3;
        #end
        #end
    }
    #end

    #for r HEIGHT
    slices[($ru * DEEP + z) * ACROSS + x] = sum$r;
    #end
    workgroupBarrier();
    let has_result = thread < HEIGHT * ACROSS;
    let row = thread / ACROSS;
    var total = vec4<T>();
    for (var i = 0u; i < DEEP && has_result; i++) { total += slices[(row * DEEP + i) * ACROSS + thread % ACROSS]; }
    #if JOINED
    let tile = group % (p.groups / p.part_len);
    if has_result { post(mailbox_at(tile, job.part, thread, THREADS), bitcast<vec4u>(total)); }
    if !is_last_part(tile, thread) || !has_result { return; }
    total = vec4<T>();
    for (var part = 0u; part < p.part_len; part++) {
        total += bitcast<vec4<T>>(collect(mailbox_at(tile, part, thread, THREADS)));
    }
    #end
    if has_result { emit(job, job.row + row, job.col + thread % ACROSS * 4u, total); }
}
