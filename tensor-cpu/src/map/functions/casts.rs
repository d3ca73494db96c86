//! Conversions between types.

use half::{bf16, f16};
use tensor_core::DType;

use crate::map::loops::{Call, Function, each, guarded};
use crate::simd::{MAX_LANES, Vector, dispatch};

/// A [`Function`] that casts floats to wide integers. Vector units convert only to `i32`, and do not saturate.
macro_rules! truncating {
    ($Float:ty => $Integer:ty) => {
        // SAFETY: a `Function` gets a valid call for these types, and the quick closure only floats within `i32`.
        |call: &Call| dispatch!(call.isa, V => unsafe {
            guarded(
                call,
                #[inline(always)] |x: $Float, ()| x.abs() < i32::MAX as $Float,
                #[inline(always)] |x, ()| <$Integer>::from(x.to_int_unchecked::<i32>()),
                |x, ()| x as $Integer,
            )
        })
    };
}

pub(super) fn cast(from: DType, to: DType) -> Option<Function> {
    use DType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    Some(match (from, to) {
        (F16, F32) => halves::<true>,
        (F32, F16) => halves::<false>,
        (BF16, F32) => each!(|x: u16| u32::from(x) << 16),
        (F32, BF16) => each!(|x: f32| bf16::from_f32(x)),
        (F32, F64) => each!(wide |x: f32| f64::from(x)),
        (F64, F32) => each!(wide |x: f64| x as f32),

        (F32, I64) => truncating!(f32 => i64),
        (F32, I32) => truncating!(f32 => i32),
        (F32, I16) => each!(|x: f32| saturate(x, i16::MIN.into(), i16::MAX.into()) as i16),
        (F32, I8) => each!(wide |x: f32| saturate(x, i8::MIN.into(), i8::MAX.into()) as i8),
        (F32, U8) => each!(wide |x: f32| saturate(x, 0.0, u8::MAX.into()) as u8),
        (F64, I64) => truncating!(f64 => i64),
        (F64, I32) => each!(|x: f64| x as i32),

        (I64, F32) => each!(|x: i64| x as f32),
        (I64, F64) => each!(|x: i64| x as f64),
        (U64, F32) => each!(|x: u64| x as f32),
        (I32, F32) => each!(wide |x: i32| x as f32),
        (I32, F64) => each!(|x: i32| f64::from(x)),
        (I16, F32) => each!(wide |x: i16| f32::from(x)),
        (I8, F32) => each!(wide |x: i8| f32::from(x)),
        (U8 | Bool, F32) => each!(wide |x: u8| f32::from(x)),

        (F32, Bool) => each!(|x: f32| x != 0.0),
        (F64, Bool) => each!(|x: f64| x != 0.0),
        (I64 | U64, Bool) => each!(|x: i64| x != 0),
        (I32 | U32, Bool) => each!(|x: i32| x != 0),

        (I64 | U64, I64 | U64) => each!(|x: i64| x),
        (I64 | U64, I32 | U32) => each!(|x: i64| x as i32),
        (I32, I64 | U64) => each!(|x: i32| i64::from(x)),
        (U32, I64 | U64) => each!(|x: u32| i64::from(x)),
        (I32 | U32, I32 | U32) => each!(|x: i32| x),
        (I32 | U32, I16 | U16) => each!(|x: i32| x as u16),
        (I32 | U32, I8 | U8) => each!(|x: i32| x as u8),
        (I16, I32) => each!(|x: i16| i32::from(x)),
        (U16, I32) => each!(|x: u16| i32::from(x)),
        (I8, I32) => each!(|x: i8| i32::from(x)),
        (U8 | Bool, I32) => each!(|x: u8| i32::from(x)),
        (U8 | Bool, I64) => each!(|x: u8| i64::from(x)),
        (I8 | U8 | Bool, I8 | U8) => each!(|x: u8| x),
        _ => return None,
    })
}

/// What `as` gives for an integer type with these bounds, which are within `i32`, in a form that vectorises.
#[inline(always)]
fn saturate(x: f32, low: f32, high: f32) -> i32 {
    let x = if low < 0.0 && x.is_nan() { 0.0 } else { x };
    let x = if x > low { x } else { low };
    // SAFETY: the value lies between the two bounds.
    unsafe { if x < high { x } else { high }.to_int_unchecked() }
}

/// # Safety
/// The call must be valid for a cast from `f16` to `f32` if it is to `WIDEN`, and else for the reverse.
unsafe fn halves<const WIDEN: bool>(call: &Call) {
    let &Call { rows, cols, from: [from, ..], to, .. } = call;
    let (narrow, wide) = if WIDEN { (from, to) } else { (to, from) };
    dispatch!(call.isa, V => for row in 0..rows {
        let (narrow, wide, whole) = (narrow.row::<f16>(row), wide.row::<f32>(row), cols / V::LANES * V::LANES);
        // SAFETY: each row has `cols` elements, and a last part of a vector goes through `spare`.
        unsafe {
            for at in (0..whole).step_by(V::LANES) {
                if WIDEN { V::load_f16(narrow.add(at)).store(wide.add(at)) } else { V::load(wide.add(at)).store_f16(narrow.add(at)) }
            }
            let (mut spare, rest) = ([f16::ZERO; MAX_LANES], cols - whole);
            if rest > 0 && WIDEN {
                spare.as_mut_ptr().copy_from_nonoverlapping(narrow.add(whole), rest);
                V::load_f16(spare.as_ptr()).store_first(wide.add(whole), rest);
            } else if rest > 0 {
                V::load_first(wide.add(whole), rest).store_f16(spare.as_mut_ptr());
                narrow.add(whole).copy_from_nonoverlapping(spare.as_ptr(), rest);
            }
        }
    })
}
