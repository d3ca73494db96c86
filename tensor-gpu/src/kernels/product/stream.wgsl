// A product of few rows, which reads each weight once, straight into registers. A thread sums a slice of the depth for
// four columns, and the slices meet in workgroup memory.

const ACROSS = WIDTH / 4u;
const DEEP = THREADS / ACROSS;

var<workgroup> slices: array<vec4<T>, THREADS * HEIGHT>;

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
            unscaled$r += left_quad(left_line$r, k + (w * WORD_QUADS + $ju) * 4u) * steps$j;
            #end
            #end
        }
        let factors = vec4f(
            #for c 4
            scales_get(scales_start() + blocks[$c]),
            #end
        );
        #for r HEIGHT
        sum$r += unscaled$r * factors;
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
        let four$r = left_quad(left_line$r, k);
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
    if thread < HEIGHT * ACROSS {
        let row = thread / ACROSS;
        var total = vec4<T>();
        for (var i = 0u; i < DEEP; i++) { total += slices[(row * DEEP + i) * ACROSS + thread % ACROSS]; }
        emit(job, job.row + row, job.col + thread % ACROSS * 4u, total);
    }
}
