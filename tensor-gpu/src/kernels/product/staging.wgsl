// Which thread brings which cell of a step's operands into workgroup memory. A step is four cells deep. Neighbouring
// slots are neighbours in the operand's own memory.

#if BYTES
// Sixteen signed bytes. Outside an operand they hold its zero.
alias Cell = vec4u;
const CELL = 16u;

fn packed(centred: vec4i, zero: i32) -> u32 {
    let bytes = (vec4u(centred + zero) & vec4u(255u)) << vec4u(0u, 8u, 16u, 24u);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

fn left_zero(line: Line) -> i32 { return line.zero - i32(p.a_middle); }
fn right_zero(line: Line) -> i32 { return line.zero - i32(p.b_middle); }

fn left_cell(line: Line, k: u32) -> Cell {
    return Cell(
        #for j 4
        packed(left_quad(line, k + 4u * $ju), left_zero(line)),
        #end
    );
}

fn right_cell(line: Line, k: u32) -> Cell {
    return Cell(
        #for j 4
        packed(right_quad(line, k + 4u * $ju), right_zero(line)),
        #end
    );
}
#else
#if HALVES
alias Stored = f16;
#else
alias Stored = f32;
#end
alias Cell = vec4<Stored>;
const CELL = 4u;

fn left_cell(line: Line, k: u32) -> Cell { return Cell(left_quad(line, k)); }
fn right_cell(line: Line, k: u32) -> Cell { return Cell(right_quad(line, k)); }
#end

// The row and the depth at which a slot's cell starts.
fn left_slot(slot: u32) -> vec2u {
    #if A_DEEP
    return vec2u(slot / 4u, slot % 4u * CELL);
    #else
    return vec2u(slot % HEIGHT, slot / HEIGHT * CELL);
    #end
}

// The column and the depth.
fn right_slot(slot: u32) -> vec2u {
    #if B_DEEP
    return vec2u(slot / 4u, slot % 4u * CELL);
    #else
    return vec2u(slot * 4u % WIDTH, slot * 4u / WIDTH);
    #end
}
