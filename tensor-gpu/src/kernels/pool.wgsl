// A thread walks one window, for LANES channels. With NOTE it stores what the gradient needs, not the result.

#if QUADS
alias Value = vec4<T>;

fn larger(a: Value, b: Value) -> Value {
    return Value(combine(a.x, b.x), combine(a.y, b.y), combine(a.z, b.z), combine(a.w, b.w));
}
#else
alias Value = T;

fn larger(a: Value, b: Value) -> Value { return combine(a, b); }
#end

fn run(group: u32, thread: u32) {
    let i = (group * THREADS + thread) * LANES;
    if i >= p.all_len { return; }
    let corner = place_start() + place_all(i);
    #if MAX
    var result = Value(identity());
    var note = ~0u;
    #else
    var result = Value();
    var note = 0u;
    #end
    for (var line = 0u; line < p.line_len; line++) {
        for (var tap = 0u; tap < p.tap_len; tap++) {
            let place = corner + place_line(line) + place_tap(tap);
            #if !MAX
            note += u32(all(place + counted_before() < counted_len()));
            #end
            if !is_inside(place) { continue; }
            let value = x_load(x_start(line, tap), i);
            #if MAX
            #if NOTE
            if note == ~0u || !(isnan_f32(result) || le_f32(value, result)) { note = line * p.tap_len + tap; }
            #end
            result = larger(result, value);
            #else
            result += value;
            #end
        }
    }
    #if NOTE
    y_store(y_start(), i, note);
    #else
    #if !MAX
    result /= f32(note);
    #end
    y_store(y_start(), i, result);
    #end
}
