//! Passes along one axis: the index of an extreme, and running sums.

use tensor_core::DType;

use crate::layout::{Floats, Space, View, innermost};
use crate::rowwise::fold;
use crate::runtime::Machine;
use crate::simd::{Vector, dispatch};

/// The starts of the lanes along `axis`, in `x` and in `out`.
fn lanes(axis: usize, x: View, out: View) -> Space {
    let mut lanes = Space::new(2);
    for other in (0..x.rank()).filter(|&other| other != axis) {
        lanes.push(x.shape[other], |operand| [x, out][operand].strides[other]);
    }
    lanes
}

/// # Safety
/// The views must be valid and of the op's shapes, `x` of floats and `out` of `i64`.
pub(crate) unsafe fn arg_reduce(machine: &Machine, axis: usize, max: bool, last: bool, x: View, out: View) {
    let (x, len) = (Floats::input(machine, x, x.is_unit(axis), || innermost(axis, x.rank())), x.shape[axis]);
    let x = x.view();
    let (lanes, sign) = (lanes(axis, x, out), if max { 1.0 } else { -1.0 });
    machine.parallel_ranges(lanes.len(), lanes.len() * (len / 2 + 30), &|some| {
        // SAFETY: each task writes its own results, and a lane is contiguous.
        dispatch!(machine.isa, V => for lane in some { unsafe {
            let row = std::slice::from_raw_parts(x.at(lanes.offset(lane, 0)).cast::<f32>(), len);
            let (start, flip) = (f32::NEG_INFINITY, V::splat(sign));
            let peaks = fold::<V>(row.as_ptr(), len, start, #[inline(always)] |x| x * flip, V::max_or_nan);
            let peaks = peaks.to_array();
            let peak = sign * peaks[..V::LANES].iter().fold(start, |a, &b| if b > a || b.is_nan() { b } else { a });
            let is_peak = |&x: &f32| x == peak || x.is_nan();
            let index = if last { row.iter().rposition(is_peak) } else { row.iter().position(is_peak) };
            out.at(lanes.offset(lane, 1)).cast::<i64>().write(index.unwrap_or(0) as i64);
        }})
    });
}

pub(crate) fn sums(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64 | DType::I64 | DType::I32)
}

/// # Safety
/// The views must be valid, of one shape, and of one type that this module [`sums`].
pub(crate) unsafe fn cumulative_sum(machine: &Machine, axis: usize, x: View, out: View) {
    unsafe fn run<T: Copy, Total: Default>(
        machine: &Machine,
        axis: usize,
        x: View,
        out: View,
        add: impl Fn(&mut Total, T) -> T + Sync,
    ) {
        let lanes = lanes(axis, x, out);
        machine.parallel_ranges(lanes.len(), 4 * x.len(), &|some| {
            for lane in some {
                let (from, to) = (x.at(lanes.offset(lane, 0)).cast::<T>(), out.at(lanes.offset(lane, 1)).cast::<T>());
                let mut total = Total::default();
                for at in 0..x.shape[axis] as isize {
                    // SAFETY: each task writes its own lanes.
                    unsafe {
                        to.offset(at * out.strides[axis]).write(add(&mut total, *from.offset(at * x.strides[axis])))
                    };
                }
            }
        });
    }
    macro_rules! run {
        ($T:ty, $Total:ty, $add:expr) => {
            run(machine, axis, x, out, |total: &mut $Total, x: $T| {
                *total = $add(*total, <$Total>::from(x));
                *total as $T
            })
        };
    }
    // SAFETY: each arm takes the views as their own type.
    unsafe {
        match x.dtype {
            DType::F32 => run!(f32, f64, std::ops::Add::add),
            DType::F64 => run!(f64, f64, std::ops::Add::add),
            DType::I64 => run!(i64, i64, i64::wrapping_add),
            _ => run!(i32, i32, i32::wrapping_add),
        }
    }
}
