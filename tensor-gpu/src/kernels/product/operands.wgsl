// Reading a product's operands four at a time, with zeros outside them, and storing its results.

// The results of one workgroup, and its part of the depth.
struct Job { part: u32, batch: u32, row: u32, col: u32, begin: u32, end: u32 }

// Neighbouring workgroups share their columns of the right operand, which is most often the larger.
fn job_of(group: u32) -> Job {
    let down = (p.row_len + HEIGHT - 1u) / HEIGHT;
    let across = (p.col_len + WIDTH - 1u) / WIDTH;
    let matrix = group / down / across;
    let part = matrix / p.batch_len;
    let end = min((part + 1u) * p.share, p.inner_len);
    return Job(part, matrix % p.batch_len, group % down * HEIGHT, group / down % across * WIDTH, part * p.share, end);
}

// What stays the same along a row of the left operand or a column of the right. Those past the end repeat the last.
struct Line { start: u32, place: vec3u, zero: T }

fn left_line(batch: u32, any_row: u32) -> Line {
    let row = min(any_row, p.row_len - 1u);
    #if BYTES
    return Line(a_start(batch, row), place_start() + place_row(row), T(a_zero_load(a_zero_start(batch), row)));
    #else
    return Line(a_start(batch, row), place_start() + place_row(row), T());
    #end
}

// Four along the depth.
fn left_quad(line: Line, k: u32) -> vec4<T> {
    var four = vec4<T>();
    #if A_VECTOR
    if k < p.inner_len && is_inside(line.place + place_inner(k)) { four = vec4<T>(a_load(line.start, k)) - line.zero; }
    #else
    #for j 4
    if k + $ju < p.inner_len && is_inside(line.place + place_inner(k + $ju)) {
        four[$j] = T(a_load(line.start, k + $ju)) - line.zero;
    }
    #end
    #end
    return four;
}

#if BITS
// `start` is the number of the column's first block.
fn right_line(batch: u32, col: u32) -> Line { return Line(min(col, p.col_len - 1u) * p.blocks, vec3u(), T()); }

fn block_zero(block: u32) -> f32 {
    #if ZEROS
    return zeros_get(zeros_start() + block);
    #else
    return f32(1u << (BITS - 1u));
    #end
}

// The four codes at the low end of a word.
fn unpacked(word: u32) -> vec4f {
    return vec4f((vec4u(word) >> (vec4u(0u, 1u, 2u, 3u) * BITS)) & vec4u((1u << BITS) - 1u));
}

fn right_quad(line: Line, k: u32) -> vec4f {
    if k >= p.inner_len { return vec4f(); }
    let block = line.start + k / p.block;
    let word = codes_get(codes_start() + line.start * (p.block * BITS / 32u) + k / (32u / BITS));
    return (unpacked(word >> (k * BITS % 32u)) - block_zero(block)) * scales_get(scales_start() + block);
}
#else
#if B_DEEP
fn right_line(batch: u32, any_col: u32) -> Line {
    let col = min(any_col, p.col_len - 1u);
    #if BYTES
    return Line(b_start(batch, col), vec3u(), T(b_zero_load(b_zero_start(batch), col)));
    #else
    return Line(b_start(batch, col), vec3u(), T());
    #end
}

// Four along the depth.
fn right_quad(line: Line, k: u32) -> vec4<T> {
    if k >= p.inner_len { return vec4<T>(); }
    return select(vec4<T>(), vec4<T>(b_load(line.start, k)) - line.zero, are_below(k, p.inner_len));
}
#else
// Four columns, from the one in `place`.
fn right_line(batch: u32, col: u32) -> Line { return Line(b_start(batch, 0u), vec3u(min(col, (p.col_len - 1u) & ~3u)), T()); }

fn right_quad(line: Line, k: u32) -> vec4<T> {
    if k >= p.inner_len { return vec4<T>(); }
    return b_load(line.start + b_inner(k), line.place.x);
}
#end
#end

fn emit(job: Job, row: u32, col: u32, sums: vec4<T>) {
    if row < p.row_len && col < p.col_len {
        y_store(y_start(job.part, job.batch, row), col, finish(job.batch, row, col, sums));
    }
}
