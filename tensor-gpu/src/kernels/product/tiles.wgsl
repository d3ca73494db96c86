// A workgroup's HEIGHT x WIDTH results, of which each thread holds ROWS x QUADS quads in registers. Operands go through
// workgroup memory a step at a time, and the next step is fetched while this one is multiplied.

const DOWN = THREADS / ACROSS;

// Four cells to a row.
var<workgroup> left: array<Cell, HEIGHT * 4u>;
// Sixteen lines of a cell for each quad of columns. Four lines hold a block of 4 columns by one cell's depth.
var<workgroup> right: array<Cell, WIDTH * 4u>;

fn right_index(at: vec2u) -> u32 {
    #if B_DEEP
    return (at.y / CELL * 4u + at.x % 4u) * (WIDTH / 4u) + at.x / 4u;
    #else
    return at.y * (WIDTH / 4u) + at.x / 4u;
    #end
}

#if BYTES
alias Block = array<Cell, 4>;
const ONES = vec4u(0x01010101u);

fn dot_bytes(a: u32, b: u32) -> i32 {
    #if PACKED_DOT
    return dot4I8Packed(a, b);
    #else
    let lifts = vec4u(24u, 16u, 8u, 0u);
    return dot(bitcast<vec4i>(vec4u(a) << lifts) >> vec4u(24u), bitcast<vec4i>(vec4u(b) << lifts) >> vec4u(24u));
    #end
}

fn dot_cells(a: Cell, b: Cell) -> i32 {
    return dot_bytes(a.x, b.x) + dot_bytes(a.y, b.y) + dot_bytes(a.z, b.z) + dot_bytes(a.w, b.w);
}

fn widened(cell: Cell) -> Cell { return cell; }

fn accumulate(sums: vec4i, a: Cell, b: Block) -> vec4i {
    return sums + vec4i(dot_cells(a, b[0]), dot_cells(a, b[1]), dot_cells(a, b[2]), dot_cells(a, b[3]));
}
#else
alias Block = mat4x4f;

fn widened(cell: Cell) -> vec4f { return vec4f(cell); }

fn accumulate(sums: vec4f, a: vec4f, block: Block) -> vec4f {
    #if B_DEEP
    let b = transpose(block);
    #else
    let b = block;
    #end
    return fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], sums))));
}
#end

fn run(group: u32, thread: u32) {
    let job = job_of(group);
    let x = thread % ACROSS;
    let y = thread / ACROSS;
    #for l A_LOADS
    let left_at$l = left_slot(thread + $lu * THREADS);
    let left_line$l = left_line(job.batch, job.row + left_at$l.x);
    var left_next$l: Cell;
    #end
    #for l B_LOADS
    let right_at$l = right_slot(thread + $lu * THREADS);
    let right_line$l = right_line(job.batch, job.col + right_at$l.x);
    var right_next$l: Cell;
    #end
    #for r ROWS
    #for q QUADS
    var sum$r_$q = vec4<T>();
    #end
    #end
    #if BYTES
    #for r ROWS
    var row_sum$r = 0;
    #end
    #for q QUADS
    var col_sum$q = vec4i();
    #end
    #end

    for (var k = job.begin; ; k += 4u * CELL) {
        if k < job.end {
            #for l A_LOADS
            left_next$l = left_cell(left_line$l, k + left_at$l.y);
            #end
            #for l B_LOADS
            right_next$l = right_cell(right_line$l, k + right_at$l.y);
            #end
        }
        if k > job.begin {
            for (var cell = 0u; cell < 4u; cell++) {
                #for q QUADS
                let block$q = Block(
                    #for j 4
                    widened(right[(cell * 4u + $ju) * (WIDTH / 4u) + $qu * ACROSS + x]),
                    #end
                );
                #if BYTES
                col_sum$q = accumulate(col_sum$q, ONES, block$q);
                #end
                #end
                #for r ROWS
                let factors$r = widened(left[($ru * DOWN + y) * 4u + cell]);
                #if BYTES
                row_sum$r += dot_cells(factors$r, ONES);
                #end
                #for q QUADS
                sum$r_$q = accumulate(sum$r_$q, factors$r, block$q);
                #end
                #end
            }
        }
        if k >= job.end { break; }
        workgroupBarrier();
        #for l A_LOADS
        left[left_at$l.x * 4u + left_at$l.y / CELL] = left_next$l;
        #end
        #for l B_LOADS
        right[right_index(right_at$l)] = right_next$l;
        #end
        workgroupBarrier();
    }

    #if BYTES
    // The sum of (a - za)(b - zb) is that of ab, less za times that of (b - zb), less zb times that of a.
    let depth = i32((job.end - job.begin + 63u) & ~63u);
    #for r ROWS
    let row_zero$r = left_zero(left_line(job.batch, job.row + $ru * DOWN + y));
    #end
    #for q QUADS
    let col_zeros$q = vec4i(
        #for j 4
        right_zero(right_line(job.batch, job.col + ($qu * ACROSS + x) * 4u + $ju)),
        #end
    );
    #for r ROWS
    sum$r_$q -= row_zero$r * (col_sum$q - depth * col_zeros$q) + col_zeros$q * row_sum$r;
    #end
    #end
    #end

    // A loop, so that the epilogue is compiled once.
    var results = array(
        #for r ROWS
        #for q QUADS
        sum$r_$q,
        #end
        #end
    );
    for (var i = 0u; i < ROWS * QUADS; i++) {
        emit(job, job.row + i / QUADS * DOWN + y, job.col + (i % QUADS * ACROSS + x) * 4u, results[i]);
    }
}
