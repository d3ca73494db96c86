// A team shares one job, such as a row. If TOGETHER it is a whole workgroup of a multiple of 8 threads, and else one
// thread. Every member must make the same calls, and gets the same result.

#if TOGETHER
const TEAM = THREADS;

var<workgroup> pairs: array<vec2f, THREADS + 8u>;
var<workgroup> values: array<T, THREADS + 8u>;

fn fold(a: vec2f, b: vec2f, is_max: bool) -> vec2f {
    return select(a + b, max(a, b), is_max);
}

fn team_fold(own: vec2f, thread: u32, is_max: bool) -> vec2f {
    #if SUBGROUPS
    var total: vec2f;
    if is_max { total = subgroupMax(own); } else { total = subgroupAdd(own); }
    workgroupBarrier();
    if subgroup_lane == 0u { pairs[subgroup] = total; }
    workgroupBarrier();
    total = pairs[0];
    for (var i = 1u; i < subgroups; i++) { total = fold(total, pairs[i], is_max); }
    #else
    var total = own;
    pairs[thread] = own;
    workgroupBarrier();
    if thread < 8u {
        for (var i = thread + 8u; i < THREADS; i += 8u) { total = fold(total, pairs[i], is_max); }
        pairs[THREADS + thread] = total;
    }
    workgroupBarrier();
    total = pairs[THREADS];
    for (var i = 1u; i < 8u; i++) { total = fold(total, pairs[THREADS + i], is_max); }
    #end
    return total;
}

// The members' values of type T, joined by the kernel's `combine`.
fn team_combine(own: T, thread: u32) -> T {
    var total = own;
    values[thread] = own;
    workgroupBarrier();
    if thread < 8u {
        for (var i = thread + 8u; i < THREADS; i += 8u) { total = combine(total, values[i]); }
        values[THREADS + thread] = total;
    }
    workgroupBarrier();
    total = values[THREADS];
    for (var i = 1u; i < 8u; i++) { total = combine(total, values[THREADS + i]); }
    return total;
}

fn team_job(group: u32, thread: u32) -> u32 { return group; }
#else
const TEAM = 1u;

fn team_fold(own: vec2f, thread: u32, is_max: bool) -> vec2f { return own; }
fn team_combine(own: T, thread: u32) -> T { return own; }
fn team_job(group: u32, thread: u32) -> u32 { return group * THREADS + thread; }
#end

fn team_sum(own: vec2f, thread: u32) -> vec2f { return team_fold(own, thread, false); }

// A NaN may be passed over.
fn team_max(own: f32, thread: u32) -> f32 { return team_fold(vec2f(own), thread, true).x; }

fn sum4(v: vec4f) -> f32 { return (v.x + v.y) + (v.z + v.w); }
fn max4(v: vec4f) -> f32 { return max(max(v.x, v.y), max(v.z, v.w)); }
