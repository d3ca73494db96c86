//! Running sums along one axis.

use tensor_core::DType;

use crate::layout::{Space, View};
use crate::runtime::Machine;

pub(crate) fn sums(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64 | DType::I64 | DType::I32)
}

/// # Safety
/// The views must be valid, of one shape, and of one type that this module [`sums`].
pub(crate) unsafe fn cumulative_sum(machine: &Machine, axis: usize, x: View, out: View) {
    /// # Safety
    /// As for `cumulative_sum`, and `T` must be the views' element type.
    unsafe fn run<T: Copy, Total: Default>(
        machine: &Machine,
        axis: usize,
        x: View,
        out: View,
        add: impl Fn(&mut Total, T) -> T + Sync,
    ) {
        let lanes = Space::lanes(axis, &[x, out]);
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
