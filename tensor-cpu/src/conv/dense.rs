//! Images in the one layout that the gradient kernels read.

use smallvec::SmallVec;

use crate::layout::{View, innermost};
use crate::runtime::{Machine, Scratch};

/// A view as dense, channels-last `f32`, with the scratch memory that holds it if it had to be copied.
pub(crate) struct Dense<'a> {
    original: View<'a>,
    copy: Option<Scratch>,
    strides: SmallVec<[isize; 5]>,
}

impl<'a> Dense<'a> {
    /// Around each image go `(before, after)` zeros on each spatial axis, if given.
    ///
    /// # Safety
    /// The view must be valid, and of `f32`.
    pub unsafe fn new(machine: &Machine, original: View<'a>, padding: &[(usize, usize)]) -> Self {
        let (mut strides, mut len, mut first) = (SmallVec::from_elem(0, original.rank()), 1, 0);
        for &axis in innermost(1, original.rank()).iter().rev() {
            let (before, after) =
                axis.checked_sub(2).and_then(|spatial| padding.get(spatial)).copied().unwrap_or((0, 0));
            (strides[axis], first) = (len as isize, first + before * len);
            len *= before + original.shape[axis] + after;
        }
        let copy = (len != original.len() || !original.is_dense(&innermost(1, original.rank()))).then(|| {
            let copy = if len == original.len() { Scratch::new(len) } else { Scratch::filled(len, 0.0) };
            let inner = View { ptr: copy.ptr().wrapping_add(first).cast(), strides: &strides, ..original };
            // SAFETY: the scratch holds the images with their padding.
            unsafe { crate::map::convert(machine, original, inner) };
            copy
        });
        Self { original, copy, strides }
    }

    /// The view, which starts at the first image's padding.
    pub fn view(&self) -> View<'_> {
        let ptr = self.copy.as_ref().map_or(self.original.ptr, |copy| copy.ptr().cast());
        View { ptr, strides: &self.strides, ..self.original }
    }
}
