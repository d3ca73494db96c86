//! What is asked of a matrix unit: the raw sums of some rows times one panel.

#[cfg(target_arch = "x86_64")]
use std::cell::Cell;
use std::marker::PhantomData;

#[cfg(target_arch = "x86_64")]
use super::{amx, tiles};

/// The words in a row of an AMX tile, at most.
pub(crate) const MAX_STEP: usize = 16;

/// A matrix unit that this thread may use. Values come only from [`Units::find`](super::Units::find).
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Matrix {
    #[cfg(target_arch = "x86_64")]
    Amx,
    /// AMX's instructions in software, so that any machine can test the code around them.
    #[cfg(all(test, target_arch = "x86_64"))]
    Model,
    /// i8mm, and `bfmmla`.
    #[cfg(target_arch = "aarch64")]
    Arm,
}

impl Matrix {
    /// See [`Units::bf16_speed`](super::Units::bf16_speed). Memory and epilogues keep AMX far from its peak of 16.
    pub(super) fn bf16_speed(self) -> usize {
        if cfg!(target_arch = "x86_64") { 6 } else { 3 }
    }
}

/// What the words of a product hold. Those of the right operand are signed bytes if the left's are bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Terms {
    UnsignedBytes,
    SignedBytes,
    Pairs,
}

/// `sums = left * right`, in `i32` for bytes and in `f32` for pairs. No sum depends on the other rows and columns.
///
/// It is *valid* if it has some rows, `width` is whole vectors, `words` is [padded](super::Units::padded), and the three
/// matrices have those sizes. Pairs need a unit that takes them.
#[derive(Clone, Copy)]
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(dead_code))]
pub(crate) struct Job {
    pub terms: Terms,
    pub rows: usize,
    pub words: usize,
    pub width: usize,
    /// `rows` x `words`, whose rows are `left_stride` bytes apart.
    pub left: *const u8,
    pub left_stride: isize,
    /// `words` x `width`, dense.
    pub right: *const u32,
    /// `rows` x `width`, dense.
    pub sums: *mut u32,
    /// So many bytes that will be wanted soon, to be fetched meanwhile. Any addresses will do.
    pub upcoming: (*const u8, usize),
}

/// The words that one instruction takes from a row of so many. The steps are few and equal, so that padding is little, and
/// even, since Arm takes two words at a time.
pub(super) fn step(words: usize) -> usize {
    let steps = words.div_ceil(MAX_STEP).max(1);
    words.div_ceil(steps).next_multiple_of(2).max(2)
}

/// One thread's use of a matrix unit, during which no other code on that thread may use it.
///
/// AMX's tiles have shapes, which are state of the thread and are slow to set. A session sets them when they change. It
/// gives the tiles up at its end, which spares the system from saving them, and leaves the caller's thread as it was.
pub(crate) struct Session {
    matrix: Matrix,
    #[cfg(target_arch = "x86_64")]
    shape: Cell<Option<tiles::Shape>>,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Session {
    pub fn new(matrix: Matrix) -> Self {
        Self {
            matrix,
            #[cfg(target_arch = "x86_64")]
            shape: Cell::new(None),
            stays_on_its_thread: PhantomData,
        }
    }

    /// # Safety
    /// The job must be valid.
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(unused_variables))]
    pub unsafe fn multiply(&self, job: &Job) {
        match self.matrix {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this process may use the tiles, and they have the job's shape.
            Matrix::Amx => unsafe {
                let shape = tiles::Shape::of(job);
                if self.shape.replace(Some(shape)) != Some(shape) {
                    amx::configure(shape);
                }
                tiles::multiply(&mut amx::Amx, shape, job)
            },
            #[cfg(all(test, target_arch = "x86_64"))]
            // SAFETY: the tiles have the job's shape.
            Matrix::Model => unsafe {
                let shape = tiles::Shape::of(job);
                tiles::multiply(&mut super::model::Model::new(&shape.config()), shape, job)
            },
            #[cfg(target_arch = "aarch64")]
            // SAFETY: the processor has the instruction for the job's terms.
            Matrix::Arm => unsafe { super::arm::multiply(job) },
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for Session {
    fn drop(&mut self) {
        if self.shape.get().is_some() {
            // SAFETY: only AMX is given a shape.
            unsafe { amx::release() }
        }
    }
}
