// A workgroup takes one sequence through the steps of a recurrent layer, with a thread for each unit of its state.

// What the weights multiply, and the product for each gate of each unit.
var<workgroup> state: array<f32, THREADS>;
var<workgroup> sums: array<f32, 4u * THREADS>;

// Multiplies the units' values by the weights of the gates from `first` up to `end`. A thread takes four columns.
fn multiply(own: f32, thread: u32, first: u32, end: u32) {
    state[thread] = own;
    workgroupBarrier();
    let col = thread * 4u;
    if col + 4u > first * p.unit_len && col < end * p.unit_len {
        var total = vec4f();
        for (var unit = 0u; unit < p.unit_len; unit++) { total += state[unit] * weights_load(weights_start(unit), col); }
        #for j 4
        sums[col + $ju] = total[$j];
        #end
    }
    workgroupBarrier();
}

fn run(group: u32, thread: u32) {
    let unit = min(thread, p.unit_len - 1u);
    // Where this unit's column of each gate is.
    let at = unit + vec4u(0u, 1u, 2u, 3u) * p.unit_len;
    var hidden = hidden_in_load(hidden_in_start(group), unit);
    #if LSTM
    var cell = cell_in_load(cell_in_start(group), unit);
    var peepholes = vec3f();
    #if EXTRA
    #for g 3
    peepholes[$g] = extra_load(extra_start(), at[$g]);
    #end
    #end
    #end

    for (var step = 0u; step < p.step_len; step++) {
        var given = vec4f();
        #for g GATES
        given[$g] = projected_load(projected_start(step, group), at[$g]);
        #end
        multiply(hidden, thread, 0u, FIRST_GATES);

        #if RNN
        let next = first_function(0u, sums[at.x] + given.x);
        #end
        #if GRU
        let update = first_function(0u, sums[at.x] + given.x);
        let reset = first_function(0u, sums[at.y] + given.y);
        #if EXTRA
        let recalled = (sums[at.z] + extra_load(extra_start(), unit)) * reset;
        #else
        multiply(reset * hidden, thread, 2u, 3u);
        let recalled = sums[at.z];
        #end
        let next = (1.0 - update) * second_function(0u, recalled + given.z) + update * hidden;
        #end
        #if LSTM
        // The input, output, forget and candidate gates.
        var gates = vec4f(sums[at.x], sums[at.y], sums[at.z], sums[at.w]) + given;
        #if EXTRA
        gates += vec4f(peepholes.x * cell, 0.0, peepholes.z * cell, 0.0);
        #end
        let admitted = first_function(0u, gates.x);
        #if COUPLED
        let kept = 1.0 - admitted;
        #else
        let kept = first_function(0u, gates.z);
        #end
        let next_cell = kept * cell + admitted * second_function(0u, gates.w);
        #if EXTRA
        gates.y += peepholes.y * next_cell;
        #end
        let next = first_function(0u, gates.y) * third_function(0u, next_cell);
        #end

        #if LENGTHS
        let is_real = real_load(real_start(step), group);
        #else
        let is_real = true;
        #end
        hidden = select(hidden, next, is_real);
        #if LSTM
        cell = select(cell, next_cell, is_real);
        #end
        if thread == unit { y_store(y_start(step, group), unit, select(0.0, next, is_real)); }
    }

    if thread == unit {
        hidden_out_store(hidden_out_start(group), unit, hidden);
        #if LSTM
        cell_out_store(cell_out_start(group), unit, cell);
        #end
    }
}
