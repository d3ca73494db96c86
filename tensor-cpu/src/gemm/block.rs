//! One thread's part of a product: a block of rows times a range of columns, cut along the inner dimension to fit
//! the caches.

use std::ops::Range;

use super::{Float, Panels, Rows, Strip, TILE_ROWS, pack::pack_panels, thin, widening};
use crate::product::Target;
use crate::runtime::{Scratch, part};
use crate::simd::{Arithmetic, Isa, Singles, Strided, Vector, dispatch};

/// A right operand.
///
/// It is *valid* at `depth` x `cols` if its [`Panels`] or its [`Strided`] matrix is.
#[derive(Clone, Copy)]
pub(crate) enum Right {
    Packed(Panels),
    /// Packed piece by piece, as it is needed.
    Strided(Strided),
}

impl Right {
    /// The columns from `col` on. If it is packed, that must start a panel.
    #[inline]
    pub fn starting_at(self, col: usize) -> Self {
        match self {
            Self::Packed(panels) => Self::Packed(panels.starting_at(col)),
            Self::Strided(matrix) => Self::Strided(matrix.at(0, col)),
        }
    }
}

/// The most of the inner dimension that one pass over the results covers. Both operands stream from L2 at full speed,
/// so on Zen 3 few long passes beat ones whose panel fits L1, by some 4%.
pub(super) const MAX_DEPTH: usize = if cfg!(test) { 48 } else { 1024 };
/// The elements of a panel in one pass, at most: 128 KiB, so that it and the next leave most of L2 to the rows.
const MAX_PANEL: usize = 32 << 10;
/// The block of an unpacked row-major operand that is packed at a time. It is wide, since memory delivers a long row
/// several times faster than the same bytes down a column.
const ROW_MAJOR_DEPTH: usize = if cfg!(test) { 24 } else { 384 };
const ROW_MAJOR_COLS: usize = if cfg!(test) { 64 } else { 192 };

/// `target[.., cols] = rows * right[.., cols]`.
///
/// # Safety
/// The rows must be valid, `right` valid at their depth and `cols.end` columns, and the target valid for those rows and
/// `cols`. If `right` is packed, `cols` must start at a panel, and end at one or at its last column.
pub(crate) unsafe fn multiply_block(isa: Isa, rows: &Rows, right: Right, mut cols: Range<usize>, target: &Target) {
    // SAFETY: the single row takes whole panels from the front of `cols`, and the passes take the rest.
    unsafe {
        if let (1, Right::Packed(panels)) = (rows.count, right) {
            cols.start = thin::row_times_panels(isa, rows, panels, cols.clone(), target);
        }
        dispatch!(isa, V => passes::<V, Singles>(rows, right, cols, target))
    }
}

/// # Safety
/// As for [`multiply_block`], with elements that are what `A` multiplies.
#[inline(always)]
pub(super) unsafe fn passes<V: Vector, A: Arithmetic<V>>(
    rows: &Rows,
    right: Right,
    cols: Range<usize>,
    target: &Target,
) {
    let by_rows = matches!(right, Right::Strided(matrix) if matrix.col_stride == 1) && cols.len() > V::PANEL;
    let (max_depth, group) =
        if by_rows { (ROW_MAJOR_DEPTH, ROW_MAJOR_COLS) } else { (MAX_DEPTH.min(MAX_PANEL / V::PANEL), V::PANEL) };
    // A pass takes whole segments if they are short, and part of one if they are long.
    let (groups, cuts) = match rows.depth() {
        depth if depth <= max_depth => (1, 1),
        _ if rows.len <= max_depth => (rows.segments.div_ceil(max_depth / rows.len), 1),
        _ => (rows.segments, rows.len.div_ceil(max_depth)),
    };
    let in_place = matches!(right, Right::Packed(Panels { float: Float::F32, .. }));
    let buffer = Scratch::<f32>::new(if in_place { 0 } else { rows.depth().min(max_depth) * group });
    let mut k = 0;
    for pass in 0..groups * cuts {
        let mut rows = *rows;
        if groups * cuts > 1 {
            let (segments, cut) = (part(rows.segments, groups, pass / cuts), part(rows.len, cuts, pass % cuts));
            rows.table = rows.table.wrapping_add(segments.start * rows.table_stride);
            (rows.segments, rows.offset, rows.len) = (segments.len(), rows.offset + cut.start, cut.len());
        }
        let (depth, last) = (rows.depth(), pass + 1 == groups * cuts);
        let target = if last { *target } else { Target::plain(target.ptr, target.stride) };
        for col in cols.clone().step_by(V::PANEL) {
            let count = V::PANEL.min(cols.end - col);
            let width = count.next_multiple_of(V::LANES);
            // SAFETY: the buffer holds a group of panels of a pass's depth. Rows `k..k + depth` of `right` go with this
            // pass's part of the rows, and the strip's columns lie in `cols`.
            unsafe {
                let (mut rows, mut target) = (rows, target.at(0, col));
                let (panel, upcoming) = match right {
                    Right::Packed(panels) => {
                        let mut panel = panels.row(col, width, k).cast::<f32>();
                        if !in_place {
                            if panels.float == Float::BF16 && widening::suits::<V>(&rows, count) {
                                widening::first_tile::<V>(&rows, panel.cast(), buffer.ptr(), &target, pass > 0);
                                (rows.table, rows.count) = (rows.table.add(TILE_ROWS), rows.count - TILE_ROWS);
                                target = target.at(TILE_ROWS, 0);
                            } else {
                                panels.widen::<V>(panel.cast(), depth * width, buffer.ptr());
                            }
                            panel = buffer.ptr();
                        }
                        (panel, panels.upcoming(V::PANEL, &cols, col + width, k..k + depth, last))
                    }
                    Right::Strided(matrix) => {
                        let in_group = (col - cols.start) % group;
                        if in_group == 0 {
                            pack_panels::<V, f32>(
                                matrix.at(k, col),
                                depth,
                                group.min(cols.end - col),
                                buffer.ptr(),
                                depth,
                                0,
                            );
                        }
                        let panel = buffer.ptr().add(in_group * depth).cast_const();
                        (panel, (panel, 0))
                    }
                };
                Strip { rows, panel, cols: count, target, accumulates: pass > 0, upcoming }.run_with::<V, A>();
            }
        }
        k += depth;
    }
}
