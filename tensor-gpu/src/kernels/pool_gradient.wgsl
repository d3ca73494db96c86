// A thread adds up what the windows over one element send back to it.

fn run(group: u32, thread: u32) {
    let i = group * THREADS + thread;
    if i >= p.all_len { return; }
    let place = place_start() + place_all(i);
    let span = (sizes() - 1u) * dilations();
    let first = (max(place, span) - span + strides() - 1u) / strides();
    let end = min(place / strides() + 1u, counts());

    var total = 0.0;
    for (var a = first.x; a < end.x; a++) {
        for (var b = first.y; b < end.y; b++) {
            for (var c = first.z; c < end.z; c++) {
                let window = vec3u(a, b, c);
                let distance = place - window * strides();
                let tap = distance / dilations();
                if any(tap * dilations() != distance) { continue; }
                let note = notes_load(notes_start() + dot(window, notes_strides()), i);
                let sent = grad_load(grad_start() + dot(window, grad_strides()), i);
                #if MAX
                total += select(0.0, sent, note == (tap.x * sizes().y + tap.y) * sizes().z + tap.z);
                #else
                total += sent / f32(note);
                #end
            }
        }
    }
    y_store(y_start(), i, total);
}
