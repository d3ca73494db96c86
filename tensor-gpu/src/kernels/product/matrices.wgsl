// A workgroup's 64 x 64 results on matrix units. A subgroup holds a quarter, as SPAN x SPAN matrices. The driver chooses
// the size of subgroups: any after the fourth only help to load, and fewer than four go round again.

#if SIDE_16
alias LeftMatrix = coop_mat16x16<Stored, A>;
alias RightMatrix = coop_mat16x16<Stored, B>;
alias Sums = coop_mat16x16<f32, C>;
#else
alias LeftMatrix = coop_mat8x8<Stored, A>;
alias RightMatrix = coop_mat8x8<Stored, B>;
alias Sums = coop_mat8x8<f32, C>;
#end

// Rows of 16. So are the right operand's columns if B_DEEP; otherwise it is 16 rows of 64.
var<workgroup> left: array<Stored, 1024>;
var<workgroup> right: array<Stored, 1024>;
var<workgroup> results: array<f32, 4096>;

fn run(group: u32, thread: u32) {
    let job = job_of(group);
    #for l A_LOADS
    let left_at$l = left_slot(thread + $lu * THREADS);
    let left_line$l = left_line(job.batch, job.row + left_at$l.x);
    let right_at$l = right_slot(thread + $lu * THREADS);
    let right_line$l = right_line(job.batch, job.col + right_at$l.x);
    #end

    for (var round = 0u; round < 4u; round += subgroups) {
        let quarter = round + subgroup;
        let top = quarter / 2u % 2u * 32u;
        let side = quarter % 2u * 32u;
        #for r SPAN
        #for c SPAN
        var sum$r_$c = Sums();
        #end
        #end

        for (var k = job.begin; k < job.end; k += 16u) {
            #for l A_LOADS
            let left_next$l = left_cell(left_line$l, k + left_at$l.y);
            let right_next$l = right_cell(right_line$l, k + right_at$l.y);
            #end
            workgroupBarrier();
            #for l A_LOADS
            #for j 4
            left[left_at$l.x * 16u + left_at$l.y + $ju] = left_next$l[$j];
            right[(thread + $lu * THREADS) * 4u + $ju] = right_next$l[$j];
            #end
            #end
            workgroupBarrier();
            for (var d = 0u; d < 16u && quarter < 4u; d += SIDE) {
                #for c SPAN
                #if B_DEEP
                let columns$c = coopLoad<RightMatrix>(&right[(side + $cu * SIDE) * 16u + d], 16u);
                #else
                let columns$c = coopLoadT<RightMatrix>(&right[d * 64u + side + $cu * SIDE], 64u);
                #end
                #end
                #for r SPAN
                let rows$r = coopLoadT<LeftMatrix>(&left[(top + $ru * SIDE) * 16u + d], 16u);
                #for c SPAN
                sum$r_$c = coopMultiplyAdd(rows$r, columns$c, sum$r_$c);
                #end
                #end
            }
        }

        if quarter < 4u {
            #for r SPAN
            #for c SPAN
            coopStoreT(sum$r_$c, &results[(top + $ru * SIDE) * 64u + side + $cu * SIDE], 64u);
            #end
            #end
        }
    }
    workgroupBarrier();
    for (var i = thread * 4u; i < 4096u; i += THREADS * 4u) {
        emit(job, job.row + i / 64u, job.col + i % 64u, vec4f(results[i], results[i + 1u], results[i + 2u], results[i + 3u]));
    }
}
