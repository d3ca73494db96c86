// The entry point of every kernel. Workgroups are numbered in one line, which is folded to fit the grid's limits.
// A dispatch has those from `p.first` up to `p.groups`.

@group(0) @binding(0) var<uniform> p: Parameters;

var<private> subgroup: u32;
var<private> subgroups: u32;
var<private> subgroup_lane: u32;

@compute @workgroup_size(THREADS) fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) thread: u32,
    #if SUBGROUPS
    @builtin(subgroup_id) own: u32,
    @builtin(num_subgroups) count: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    #end
) {
    #if SUBGROUPS
    subgroup = own;
    subgroups = count;
    subgroup_lane = lane;
    #end
    let group = p.first + id.y * p.grid + id.x;
    if group < p.groups {
        run(group, thread);
    }
}

// Which of the four indices from `i` are below `len`.
fn are_below(i: u32, len: u32) -> vec4<bool> {
    return vec4u(i, i + 1u, i + 2u, i + 3u) < vec4u(len);
}
