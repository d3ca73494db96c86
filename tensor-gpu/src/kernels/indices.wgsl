// Indices that come from data.

// The place along the axis that an index picks, or `p.size` if it is out of range, which is noted in `faults`.
#if LONG
fn resolve(index: vec2u) -> u32 {
#else
fn resolve(short: i32) -> u32 {
    let index = i64_of_i32(short);
#end
    let place = index.x + (index.y & p.size);
    #if CHECKED
    if place >= p.size || index.y + 1u > 1u {
        let row = p.ticket % 64u * 6u;
        if atomicExchange(&faults[row], p.ticket) != p.ticket {
            atomicStore(&faults[row + 1u], p.caller);
            atomicStore(&faults[row + 2u], p.axis);
            atomicStore(&faults[row + 3u], p.size);
            atomicStore(&faults[row + 4u], index.x);
            atomicStore(&faults[row + 5u], index.y);
        }
        return p.size;
    }
    #end
    return place;
}
