// Workgroups that each do one of `p.part_len` parts of a job post their results, and the last to finish joins them. That
// saves a second dispatch.
//
// Only atomics pass between workgroups, and WGSL does not order them. So no posted word is 0, and a reader tries again
// if it finds one: the word is then on its way, since its writer has already been counted. Readers leave zeros behind.

const MAILBOX_JOBS = 256u;

var<workgroup> finished: u32;

// Five words for each of a workgroup's `count` quads, behind a counter for each job.
fn mailbox_at(job: u32, part: u32, quad: u32, count: u32) -> u32 {
    return MAILBOX_JOBS + ((job * p.part_len + part) * count + quad) * 5u;
}

// The fifth word has the lowest bits of the others.
fn post(at: u32, quad: vec4u) {
    #for j 4
    atomicStore(&mailbox[at + $ju], quad[$j] | 1u);
    #end
    atomicStore(&mailbox[at + 4u], 16u + dot(quad & vec4u(1u), vec4u(1u, 2u, 4u, 8u)));
}

// The whole workgroup calls this once, after posting.
fn is_last_part(job: u32, thread: u32) -> bool {
    storageBarrier();
    if thread == 0u {
        finished = atomicAdd(&mailbox[job], 1u) + 1u;
        if finished == p.part_len { atomicStore(&mailbox[job], 0u); }
    }
    workgroupBarrier();
    return finished == p.part_len;
}

// The tries are bounded, so a faulty driver gives NaN and does not hang.
fn collect(at: u32) -> vec4u {
    var high = vec4u();
    var low = 0u;
    for (var tries = 0u; tries < 100000u; tries++) {
        #for j 4
        high[$j] |= atomicExchange(&mailbox[at + $ju], 0u);
        #end
        low |= atomicExchange(&mailbox[at + 4u], 0u);
        if low != 0u && all(high != vec4u()) {
            return (high & vec4u(~1u)) | ((vec4u(low) >> vec4u(0u, 1u, 2u, 3u)) & vec4u(1u));
        }
    }
    return vec4u(~0u);
}
