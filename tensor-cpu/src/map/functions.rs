//! The loops that each apply one instruction to a tile.
//!
//! Common types and functions have loops of their own. The rest go through core's scalar definitions.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use tensor_core::op::{Binary, Instr, Unary};
use tensor_core::{DType, Scalar};

use crate::simd::{Batch, Isa, Vector, dispatch, math, prefetch};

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

/// # Safety
/// The call must be valid for a result of `f32` and one operand of `f32`, or two if it is `binary`.
#[inline(always)]
unsafe fn vectors<V: Vector>(call: &Call, binary: bool, apply: impl Fn(V, V) -> V) {
    let &Call { rows, cols, from: [a, b, _], to, .. } = call;
    let (b, whole) = (if binary { b } else { a }, cols / V::LANES * V::LANES);
    for row in 0..rows {
        let (a, b, to) = (a.row::<f32>(row), b.row::<f32>(row), to.row::<f32>(row));
        // SAFETY: the accesses stop at `cols`, and `b` is `a` where there is one operand.
        unsafe {
            let mut at = 0;
            while at < whole {
                apply(V::load(a.add(at)), V::load(b.add(at))).store(to.add(at));
                at += V::LANES;
            }
            if at < cols {
                let (a, b) = (V::load_first(a.add(at), cols - at), V::load_first(b.add(at), cols - at));
                apply(a, b).store_first(to.add(at), cols - at);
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
unsafe fn batches<V: Vector>(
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

/// A [`Function`] from one of [`math`].
macro_rules! batched {
    ($function:path) => {
        // SAFETY: a `Function` gets a valid call, and this one is chosen only from `f32` to `f32`.
        |call: &Call| dispatch!(call.isa, V => unsafe {
            batches::<V>(call, #[inline(always)] |x| $function(x), #[inline(always)] |x| $function(x))
        })
    };
}

/// A [`Function`] from a closure over scalars. With `wide` it is compiled for each instruction set.
macro_rules! each {
    (wide $($closure:tt)+) => {
        // SAFETY: a `Function` gets a valid call, and the closure's types have the sizes of those that it is chosen
        // for.
        |call: &Call| dispatch!(call.isa, V => unsafe { scalars(call, each!(@closure $($closure)+)) })
    };
    (@closure |$a:ident: $A:ty| $body:expr) => { |$a: $A, (): (), (): ()| $body };
    (@closure |$a:ident, $b:ident: $T:ty| $body:expr) => { |$a: $T, $b: $T, (): ()| $body };
    (@closure |$a:ident ? $b:ident, $c:ident: $T:ty| $body:expr) => { |$a: u8, $b: $T, $c: $T| $body };
    ($($closure:tt)+) => {
        // SAFETY: a `Function` gets a valid call, and the closure's types have the sizes of those that it is chosen
        // for.
        |call: &Call| unsafe { scalars(call, each!(@closure $($closure)+)) }
    };
}

/// A [`Function`] from a closure over `f32` vectors.
macro_rules! lanes {
    (|$a:ident| $body:expr) => {
        // SAFETY: a `Function` gets a valid call, and this one is chosen only from `f32` to `f32`.
        |call: &Call| dispatch!(call.isa, V => unsafe { vectors(call, false, #[inline(always)] |$a: V, _| $body) })
    };
    (|$a:ident, $b:ident| $body:expr) => {
        // SAFETY: a `Function` gets a valid call, and this one is chosen only from two `f32`s to `f32`.
        |call: &Call| dispatch!(call.isa, V => unsafe { vectors(call, true, #[inline(always)] |$a: V, $b: V| $body) })
    };
}

/// The loop for an instruction, and roughly what it costs in eighths of a cycle per element.
pub(super) fn choose(signature: &Signature) -> (Function, usize) {
    use Unary::{Cos, Erf, Exp, Gelu, GeluTanh, Log, Sigmoid, Silu, Sin, Tanh};
    let &Signature { instr, operand, result } = signature;
    let own = match instr {
        Instr::Unary(op, _) => unary(op, operand),
        Instr::Binary(op, ..) => binary(op, operand),
        Instr::Select(..) => Some(select(result.size())),
        _ => cast(operand, result),
    };
    match (own, instr) {
        (None, _) => (by_definition, 200),
        (Some(own), Instr::Unary(Cos | Erf | Exp | Gelu | GeluTanh | Log | Sigmoid | Silu | Sin | Tanh, _)) => {
            (own, 12)
        }
        (Some(own), Instr::Binary(Binary::Pow, ..)) => (own, 150),
        (Some(own), _) => (own, 2),
    }
}

fn unary(op: Unary, dtype: DType) -> Option<Function> {
    Some(match (dtype, op) {
        (DType::F32, Unary::Neg) => lanes!(|x| x.xor(V::splat(-0.0))),
        (DType::F32, Unary::Abs) => lanes!(|x| x.abs()),
        (DType::F32, Unary::Sign) => lanes!(|x| {
            let unit = V::splat(1.0).xor(x.sign_bit());
            V::select(V::zero().lt(x.abs()), unit, x.abs())
        }),
        (DType::F32, Unary::Sqrt) => lanes!(|x| x.sqrt()),
        (DType::F32, Unary::Exp) => batched!(math::exp),
        (DType::F32, Unary::Log) => batched!(math::log),
        (DType::F32, Unary::Log2) => batched!(math::log2),
        (DType::F32, Unary::Log10) => batched!(math::log10),
        (DType::F32, Unary::Sin) => batched!(math::sin),
        (DType::F32, Unary::Cos) => batched!(math::cos),
        (DType::F32, Unary::Tanh) => batched!(math::tanh),
        (DType::F32, Unary::Erf) => batched!(math::erf),
        (DType::F32, Unary::Sigmoid) => batched!(math::sigmoid),
        (DType::F32, Unary::Silu) => batched!(math::silu),
        (DType::F32, Unary::Gelu) => batched!(math::gelu),
        (DType::F32, Unary::GeluTanh) => batched!(math::gelu_tanh),
        (DType::F32, Unary::Floor) => each!(wide |x: f32| x.floor()),
        (DType::F32, Unary::Ceil) => each!(wide |x: f32| x.ceil()),
        (DType::F32, Unary::Round) => each!(wide |x: f32| x.round_ties_even()),
        (DType::F32, Unary::Trunc) => each!(wide |x: f32| x.trunc()),
        (DType::F32, Unary::IsNan) => each!(|x: f32| x.is_nan()),
        (DType::F32, Unary::IsInf) => each!(|x: f32| x.is_infinite()),
        (DType::F64, Unary::Neg) => each!(|x: f64| -x),
        (DType::F64, Unary::Abs) => each!(|x: f64| x.abs()),
        (DType::F64, Unary::Sqrt) => each!(|x: f64| x.sqrt()),
        (DType::I64, Unary::Neg) => each!(|x: i64| x.wrapping_neg()),
        (DType::Bool, Unary::Not) => each!(|x: u8| x == 0),
        _ => return None,
    })
}

fn binary(op: Binary, dtype: DType) -> Option<Function> {
    macro_rules! comparisons {
        ($T:ty $(, $wide:ident)?) => {
            match op {
                Binary::Eq => each!($($wide)? |a, b: $T| a == b),
                Binary::Ne => each!($($wide)? |a, b: $T| a != b),
                Binary::Lt => each!($($wide)? |a, b: $T| a < b),
                Binary::Le => each!($($wide)? |a, b: $T| a <= b),
                _ => return None,
            }
        };
    }
    macro_rules! integers {
        ($T:ty) => {
            match op {
                Binary::Add => each!(|a, b: $T| a.wrapping_add(b)),
                Binary::Sub => each!(|a, b: $T| a.wrapping_sub(b)),
                Binary::Mul => each!(|a, b: $T| a.wrapping_mul(b)),
                Binary::Min => each!(|a, b: $T| a.min(b)),
                Binary::Max => each!(|a, b: $T| a.max(b)),
                Binary::And => each!(|a, b: $T| a & b),
                Binary::Or => each!(|a, b: $T| a | b),
                Binary::Xor => each!(|a, b: $T| a ^ b),
                _ => comparisons!($T),
            }
        };
    }
    Some(match (dtype, op) {
        (DType::F32, Binary::Add) => lanes!(|a, b| a + b),
        (DType::F32, Binary::Sub) => lanes!(|a, b| a - b),
        (DType::F32, Binary::Mul) => lanes!(|a, b| a * b),
        (DType::F32, Binary::Div) => lanes!(|a, b| a / b),
        (DType::F32, Binary::Min) => lanes!(|a, b| a.min_or_nan(b)),
        (DType::F32, Binary::Max) => lanes!(|a, b| a.max_or_nan(b)),
        (DType::F32, Binary::Pow) => each!(|a, b: f32| a.powf(b)),
        (DType::F32, _) => comparisons!(f32, wide),
        (DType::F64, Binary::Add) => each!(|a, b: f64| a + b),
        (DType::F64, Binary::Sub) => each!(|a, b: f64| a - b),
        (DType::F64, Binary::Mul) => each!(|a, b: f64| a * b),
        (DType::F64, Binary::Div) => each!(|a, b: f64| a / b),
        (DType::F64, Binary::Min) => each!(|a, b: f64| if a < b || a.is_nan() { a } else { b }),
        (DType::F64, Binary::Max) => each!(|a, b: f64| if a > b || a.is_nan() { a } else { b }),
        (DType::F64, _) => comparisons!(f64),
        (DType::I64, Binary::Div) => each!(|a, b: i64| if b == 0 { 0 } else { a.wrapping_div(b) }),
        (DType::I64, _) => integers!(i64),
        (DType::I32, _) => integers!(i32),
        (DType::U32, Binary::Shr) => each!(wide |a, b: u32| a.checked_shr(b).unwrap_or(0)),
        (DType::U32, _) => integers!(u32),
        (DType::I8, _) => integers!(i8),
        (DType::U8 | DType::Bool, _) => integers!(u8),
        _ => return None,
    })
}

fn select(size: usize) -> Function {
    macro_rules! blend {
        ($T:ty $(, $wide:ident)?) => {
            each!($($wide)? |condition ? a, b: $T| b ^ ((a ^ b) & <$T>::from(condition != 0).wrapping_neg()))
        };
    }
    match size {
        1 => blend!(u8),
        2 => blend!(u16),
        4 => blend!(u32, wide),
        _ => blend!(u64),
    }
}

/// The byte of `x` as an integer type with these bounds: what `as` gives, in a form that vectorises.
#[inline(always)]
fn saturate(x: f32, low: f32, high: f32) -> u8 {
    let x = if x.is_nan() { 0.0 } else { x };
    let x = if x > low { x } else { low };
    let x = if x < high { x } else { high };
    (x.trunc() + math::ROUNDER).to_bits() as u8
}

fn cast(from: DType, to: DType) -> Option<Function> {
    use DType::{BF16, Bool, F16, F32, F64, I8, I32, I64, U8};
    Some(match (from, to) {
        (F16, F32) => half_rows::<true>,
        (F32, F16) => half_rows::<false>,
        (BF16, F32) => each!(|x: u16| u32::from(x) << 16),
        (F32, BF16) => each!(|x: f32| bf16::from_f32(x)),
        (F32, F64) => each!(|x: f32| f64::from(x)),
        (F32, I64) => each!(|x: f32| x as i64),
        (F32, I32) => each!(|x: f32| x as i32),
        (F32, I8) => each!(wide |x: f32| saturate(x, -128.0, 127.0)),
        (F32, U8) => each!(wide |x: f32| saturate(x, 0.0, 255.0)),
        (F32, Bool) => each!(|x: f32| x != 0.0),
        (F64, F32) => each!(|x: f64| x as f32),
        (I64, F32) => each!(|x: i64| x as f32),
        (I64, I32) => each!(|x: i64| x as i32),
        (I64, Bool) => each!(|x: i64| x != 0),
        (I32, F32) => each!(wide |x: i32| x as f32),
        (I32, I64) => each!(|x: i32| i64::from(x)),
        (I32, I8 | U8) => each!(|x: i32| x as u8),
        (I8, F32) => each!(wide |x: i8| f32::from(x)),
        (I8, I32) => each!(|x: i8| i32::from(x)),
        (U8 | Bool, F32) => each!(wide |x: u8| f32::from(x)),
        (U8 | Bool, I32) => each!(|x: u8| i32::from(x)),
        (U8 | Bool, I64) => each!(|x: u8| i64::from(x)),
        _ => return None,
    })
}

/// # Safety
/// The call must be valid for a cast from `f16` to `f32` if it is to `WIDEN`, and else for the reverse.
unsafe fn half_rows<const WIDEN: bool>(call: &Call) {
    use std::slice::{from_raw_parts, from_raw_parts_mut};
    for row in 0..call.rows {
        // SAFETY: each row has `cols` elements. Their sizes differ, so the rows do not overlap. The result is only
        // written.
        unsafe {
            if WIDEN {
                let to = from_raw_parts_mut(call.to.row(row), call.cols);
                from_raw_parts::<f16>(call.from[0].row(row), call.cols).convert_to_f32_slice(to);
            } else {
                let from = from_raw_parts(call.from[0].row(row), call.cols);
                from_raw_parts_mut::<f16>(call.to.row(row), call.cols).convert_from_f32_slice(from);
            }
        }
    }
}

/// # Safety
/// The call must be valid, with real types, and its instruction not be a `Select`.
unsafe fn by_definition(call: &Call) {
    let &Signature { instr, operand, result } = call.signature;
    for row in 0..call.rows {
        for col in 0..call.cols {
            // SAFETY: the row and column are within the call's size, and only operands that the instruction has are
            // read.
            unsafe {
                let read =
                    |index: usize| read_scalar(call.from[index].row::<u8>(row).add(col * operand.size()), operand);
                let value = match instr {
                    Instr::Unary(op, _) => op.eval(read(0)),
                    Instr::Binary(op, ..) => op.eval(read(0), read(1)),
                    _ => read(0),
                };
                write_scalar(value, call.to.row::<u8>(row).add(col * result.size()), result);
            }
        }
    }
}

/// Evaluates `$body` with `$T` naming an integer of `$size` bytes: 1, 2, 4 or 8.
macro_rules! by_size {
    ($size:expr, $T:ident => $body:expr) => {
        match $size {
            1 => $crate::map::by_size!(@as u8, $T => $body),
            2 => $crate::map::by_size!(@as u16, $T => $body),
            4 => $crate::map::by_size!(@as u32, $T => $body),
            _ => $crate::map::by_size!(@as u64, $T => $body),
        }
    };
    (@as $type:ty, $T:ident => $body:expr) => {{
        type $T = $type;
        $body
    }};
}
pub(crate) use by_size;

/// # Safety
/// `from` must point to an element of `dtype`, a real type.
#[inline]
#[allow(clippy::useless_conversion)]
pub(crate) unsafe fn read_scalar(from: *const u8, dtype: DType) -> Scalar {
    // SAFETY: `T` has the element's size, and any bits are a `T`.
    Scalar::from_bits(dtype, by_size!(dtype.size(), T => unsafe { *from.cast::<T>() }.into()))
}

/// # Safety
/// `to` must have room for an element of `dtype`, a real type.
#[inline]
pub(crate) unsafe fn write_scalar(value: Scalar, to: *mut u8, dtype: DType) {
    let bits = value.to_bits(dtype);
    // SAFETY: `T` has the element's size.
    by_size!(dtype.size(), T => unsafe { to.cast::<T>().write(bits as T) })
}
