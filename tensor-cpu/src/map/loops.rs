//! The loops that apply a function to a tile, and the macros that make a [`Function`] of each.

use tensor_core::DType;
use tensor_core::op::Instr;

use crate::simd::{Batch, Isa, Vector, prefetch};

/// Contiguous rows that are `stride` bytes apart.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub ptr: *mut u8,
    pub stride: isize,
}

impl Span {
    #[inline(always)]
    pub fn row<T>(self, row: usize) -> *mut T {
        self.ptr.wrapping_offset(row as isize * self.stride).cast()
    }

    /// Asks for the start of these rows. Short rows that lie apart defeat the processor's own prefetchers.
    #[inline]
    pub fn prefetch(self, rows: std::ops::Range<usize>, bytes: usize) {
        rows.for_each(|row| (0..bytes).step_by(64).for_each(|at| prefetch(self.row::<u8>(row).wrapping_add(at))));
    }
}

/// One instruction on one tile. `to` may be the very same memory as an operand of its element size.
///
/// A call is *valid* if `to`, and a span of `from` for each operand of the instruction, has `rows` rows of `cols`
/// elements of the type that the signature gives it. The spans overlap in no other way than that.
pub(super) struct Call<'a> {
    pub isa: Isa,
    pub rows: usize,
    pub cols: usize,
    pub from: [Span; 3],
    pub to: Span,
    pub signature: &'a Signature,
}

/// What a loop computes. The instruction's registers mean nothing here.
#[derive(Clone, Copy)]
pub(super) struct Signature {
    pub instr: Instr,
    pub operand: DType,
    pub result: DType,
    /// The numbers that are built into an [idiom](super::idioms).
    pub constants: [f32; 5],
}

impl Signature {
    #[inline]
    pub fn new(instr: Instr, operand: DType, result: DType) -> Self {
        Self { instr, operand, result, constants: [0.0; 5] }
    }
}

/// A loop. Its [`Call`] must be valid, and have the signature that the loop was chosen for.
pub(super) type Function = unsafe fn(&Call);

/// Elements that a loop over scalars takes at a time. Reading them all before writing any lets the compiler
/// vectorise it although the result may overwrite an operand.
const CHUNK: usize = 16;

/// # Safety
/// The call must be valid for operands of `A`, `B` and `C` and a result of `R`. An operand that it lacks must be `()`.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn scalars<A: Copy, B: Copy, C: Copy, R: Copy + Default>(call: &Call, apply: impl Fn(A, B, C) -> R) {
    let &Call { rows, cols, from: [a, b, c], to, .. } = call;
    for row in 0..rows {
        let (a, b, c, to) = (a.row::<A>(row), b.row::<B>(row), c.row::<C>(row), to.row::<R>(row));
        // SAFETY: every index is below `cols`, and a read of `()` touches no memory.
        unsafe {
            let mut at = 0;
            while at + CHUNK <= cols {
                let mut results = [R::default(); CHUNK];
                for i in 0..CHUNK {
                    results[i] = apply(a.add(at + i).read(), b.add(at + i).read(), c.add(at + i).read());
                }
                to.add(at).cast::<[R; CHUNK]>().write(results);
                at += CHUNK;
                // This keeps the compiler from vectorising across chunks, which it would do with gathers.
                std::hint::black_box(());
            }
            // The volatile write keeps the compiler from vectorising the tail too.
            for at in at..at + cols % CHUNK {
                to.add(at).write_volatile(apply(a.add(at).read(), b.add(at).read(), c.add(at).read()));
            }
        }
    }
}

/// As [`scalars`] with two operands, for a function that has a `quick` form which vectorises, but is right only where
/// the operands are `usual`. The two must agree there.
///
/// # Safety
/// As for [`scalars`].
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn guarded<A: Copy, B: Copy, R: Copy + Default>(
    call: &Call,
    is_usual: impl Fn(A, B) -> bool,
    quick: impl Fn(A, B) -> R,
    exact: impl Fn(A, B) -> R,
) {
    let &Call { rows, cols, from: [a, b, _], to, .. } = call;
    for row in 0..rows {
        for at in (0..cols).step_by(CHUNK) {
            // SAFETY: every index is below `cols`, and a read of `()` touches no memory.
            unsafe {
                let (a, b, to) = (a.row::<A>(row).add(at), b.row::<B>(row).add(at), to.row::<R>(row).add(at));
                let mut is_quick = at + CHUNK <= cols;
                if is_quick {
                    for i in 0..CHUNK {
                        is_quick &= is_usual(*a.add(i), *b.add(i));
                    }
                }
                if is_quick {
                    let mut results = [R::default(); CHUNK];
                    for i in 0..CHUNK {
                        results[i] = quick(*a.add(i), *b.add(i));
                    }
                    to.cast::<[R; CHUNK]>().write(results);
                } else {
                    (0..CHUNK.min(cols - at)).for_each(|i| to.add(i).write_volatile(exact(*a.add(i), *b.add(i))));
                }
            }
        }
    }
}

/// # Safety
/// The call must be valid for a result of `f32` and `N` operands of `f32`.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn vectors<V: Vector, const N: usize>(call: &Call, apply: impl Fn([V; N]) -> V) {
    let &Call { rows, cols, from, to, .. } = call;
    let whole = cols / V::LANES * V::LANES;
    for row in 0..rows {
        let (from, to) = ([from[0].row::<f32>(row), from[1].row(row), from[2].row(row)], to.row::<f32>(row));
        let (mut operands, mut at) = ([V::zero(); N], 0);
        // SAFETY: the accesses stop at `cols`.
        unsafe {
            while at < whole {
                for i in 0..N {
                    operands[i] = V::load(from[i].add(at));
                }
                apply(operands).store(to.add(at));
                at += V::LANES;
            }
            if at < cols {
                for i in 0..N {
                    operands[i] = V::load_first(from[i].add(at), cols - at);
                }
                apply(operands).store_first(to.add(at), cols - at);
            }
        }
    }
}

/// The vectors that a transcendental function takes at a time. More would spill AVX2's 16 registers.
const BATCH: usize = 3;

/// Applies a function that is given both for a batch and for one vector.
///
/// # Safety
/// The call must be valid for one operand and a result of `f32`.
#[inline(always)]
pub(super) unsafe fn batches<V: Vector>(
    call: &Call,
    many: impl Fn(Batch<V, BATCH>) -> Batch<V, BATCH>,
    one: impl Fn(Batch<V, 1>) -> Batch<V, 1>,
) {
    let &Call { rows, cols, from: [from, ..], to, .. } = call;
    for row in 0..rows {
        let (from, to, mut at) = (from.row::<f32>(row), to.row::<f32>(row), 0);
        // SAFETY: the accesses stop at `cols`.
        unsafe {
            while at + BATCH * V::LANES <= cols {
                many(Batch::load(from.add(at), V::LANES)).store(to.add(at), V::LANES);
                at += BATCH * V::LANES;
            }
            while at < cols {
                one(Batch([V::load_upto(from.add(at), cols - at)])).0[0].store_upto(to.add(at), cols - at);
                at += V::LANES;
            }
        }
    }
}

/// A [`Function`] from one of [`math`](crate::simd::math). A `rare` one is not worth the code for batches.
macro_rules! batched {
    (rare $function:path) => {
        $crate::map::loops::lanes!(|x| $function($crate::simd::Batch([x])).0[0])
    };
    ($function:path) => {
        // SAFETY: a `Function` gets a valid call, and this one is chosen only from `f32` to `f32`.
        |call: &$crate::map::loops::Call| $crate::simd::dispatch!(call.isa, V => unsafe {
            $crate::map::loops::batches::<V>(call, #[inline(always)] |x| $function(x), #[inline(always)] |x| $function(x))
        })
    };
}

/// A [`Function`] from a closure over scalars. With `wide` it is compiled for each instruction set.
macro_rules! each {
    (wide $($closure:tt)+) => {
        // SAFETY: a `Function` gets a valid call, and the closure's types have the sizes of those that it is chosen
        // for.
        |call: &$crate::map::loops::Call| $crate::simd::dispatch!(call.isa, V => unsafe {
            each!(@run call, $($closure)+)
        })
    };
    (@run $call:ident, |$a:ident: $A:ty| $body:expr) => {
        $crate::map::loops::scalars($call, #[inline(always)] |$a: $A, (): (), (): ()| $body)
    };
    (@run $call:ident, |$a:ident, $b:ident: $T:ty| $body:expr) => {
        $crate::map::loops::scalars($call, #[inline(always)] |$a: $T, $b: $T, (): ()| $body)
    };
    (@run $call:ident, |$a:ident ? $b:ident, $c:ident: $T:ty| $body:expr) => {
        $crate::map::loops::scalars($call, #[inline(always)] |$a: u8, $b: $T, $c: $T| $body)
    };
    ($($closure:tt)+) => {
        // SAFETY: a `Function` gets a valid call, and the closure's types have the sizes of those that it is chosen
        // for.
        |call: &$crate::map::loops::Call| unsafe { each!(@run call, $($closure)+) }
    };
}

/// A [`Function`] from a closure over `f32` vectors, whose type it may name as `V`. It may first name its
/// [constants](Signature::constants), which are vectors too.
macro_rules! lanes {
    ($([$($constant:ident),+])? |$($operand:ident),+| $body:expr) => {
        |call: &$crate::map::loops::Call| $crate::simd::dispatch!(call.isa, V => {
            $(let [$($constant),+, ..] = call.signature.constants; $(let $constant = V::splat($constant);)+)?
            // SAFETY: a `Function` gets a valid call, and this one is chosen only from so many `f32`s to `f32`.
            unsafe { $crate::map::loops::vectors::<V, _>(call, #[inline(always)] |[$($operand),+]| $body) }
        })
    };
}
pub(super) use {batched, each, lanes};
