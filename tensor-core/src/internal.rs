//! What the other crates of this workspace need, and users do not.
//!
//! Nothing here is promised: any release may change it. Those crates can rely on it because they are released together,
//! and require each other's exact version with `=`.
//!
//! A method stays beside the private fields that it uses, as `pub(crate)`, and is documented there. The trait named
//! after its type lends it to the other crates.

#[cfg(feature = "tracing")]
pub use tracing;

pub use crate::backend::device::in_parallel;
pub use crate::backend::parallel::{for_each, threads_for};
pub use crate::dim::DimForm;
pub use crate::graph::{TrainableParts, Weight};
#[cfg(feature = "files")]
pub use crate::io::draft::{Draft, Renamed};
#[cfg(feature = "files")]
pub use crate::io::file::{check_spares, follow_links, is_same_file, write_file, write_file_with, wrong_file};
#[cfg(feature = "image")]
pub use crate::io::image::decode_image;
#[cfg(feature = "npy")]
pub use crate::io::npy::npy_header;
#[cfg(feature = "kit")]
pub use crate::kit::draw::Draw as KitRandom;
pub use crate::limits::functions::{check_expansion, check_nesting};
pub use crate::op::control::DeferredOp;
pub use crate::op::hosted::{HostFunction, call};
pub use crate::op::sparse::Sides;
use crate::op::{Csr, Instr, Op, Reg};
use crate::ops::Ops;
pub use crate::ops::checks::{require, with_classes};
pub use crate::ops::resampling::{Filter, Taps};
pub use crate::ops::sampling::{Outside, sample};
pub use crate::random::Draw;
pub use crate::routines::boxes::Suppression;
pub use crate::routines::order::ordinals;
pub use crate::routines::regions::{Bins, Pooling};
pub use crate::routines::running::Running;
#[cfg(feature = "signal")]
pub use crate::signal::{
    fourier::{Transform, mirrored, rectangle},
    shapes::{BLACKMAN, HANN, cosine_sum, triangles},
};
pub use crate::storage::shared::SharedBytes;
pub use crate::storage::stored::{StoredBytes, StoredReader};
pub use crate::storage::version::FileVersion;
// Rust exports a macro only from the crate's root, so each has a hidden name there too.
pub use crate::{__bail as bail, __ensure as ensure, __span as span};
use crate::{Compiler, Constant, DType, Dim, Expr, Graph, Result, Tensor, Type};

/// Moves tensors to host memory, with one wait for them all. In a browser that is an error if they are on a GPU.
pub fn bring_to_host(tensors: &mut [&mut Tensor]) -> Result<()> {
    crate::backend::wait(Tensor::bring_to_host(tensors))
}

/// Declares traits whose methods call the private methods of the same names.
macro_rules! lend {
    ($(trait $name:ident for $type:ty {
        $(fn $method:ident $(<$generic:ident: $bound:path>)? ($($argument:ident: $kind:ty),*) $(-> $output:ty)?;)*
    })*) => {$(
        pub trait $name: Sized {
            $(fn $method $(<$generic: $bound>)? ($($argument: $kind),*) $(-> $output)?;)*
        }

        impl $name for $type {$(
            #[inline]
            fn $method $(<$generic: $bound>)? ($($argument: $kind),*) $(-> $output)? {
                <$type>::$method($($argument),*)
            }
        )*}
    )*};
}

lend! {
    trait CompilerExt for Compiler {
        fn condense(self: &Self, graph: &Graph) -> Result<Graph>;
    }

    trait ConstantExt for Constant {
        fn from_stored(bytes: StoredBytes, dtype: DType, shape: &[usize]) -> Result<Self>;
        fn from_stored_rows(bytes: StoredBytes, dtype: DType, shape: &[usize]) -> Result<Self>;
        fn from_loader(
            dtype: DType,
            shape: &[usize],
            encoded: Option<(StoredBytes, u32)>,
            load: impl Fn() -> Result<Tensor> + Send + Sync + 'static
        ) -> Self;
    }

    trait CsrExt for Csr {
        fn entry_rows(self: &Self) -> Result<Tensor>;
        fn transpose<T: Ops>(self: &Self, values: &T) -> Result<(Self, T)>;
    }

    trait DimExt for Dim {
        fn positive_symbol(name: &str) -> Self;
        fn range(self: &Self) -> (i64, i64);
        fn form(self: &Self) -> DimForm;
        fn is_less(self: &Self, other: impl Into<Dim>) -> Self;
        fn is_equal(self: &Self, other: impl Into<Dim>) -> Self;
        fn select(self: &Self, yes: impl Into<Dim>, no: impl Into<Dim>) -> Self;
        fn shares_symbol(self: &Self, others: &[Self]) -> bool;
    }

    trait ExprExt for Expr {
        fn deferred(op: impl DeferredOp + 'static, inputs: &[Self], types: Vec<Type>) -> Result<Vec<Self>>;
        fn shape_tensor(self: &Self) -> Result<Self>;
    }

    trait GraphExt for Graph {
        fn apply_after<T: Ops>(
            self: &Self,
            inputs: &[&T],
            known: &mut dyn FnMut() -> Result<Vec<(Expr, T)>>
        ) -> Result<Vec<T>>;
        fn split(self: &Self, data: usize, is_late: &dyn Fn(&Expr) -> bool) -> (Self, Vec<Expr>);
    }

    trait InstrExt for Instr {
        fn renamed(self: Self, rename: impl FnMut(Reg) -> Reg) -> Self;
    }

    trait OpExt for Op {
        fn visit_dims(self: &mut Self, visit: &mut dyn FnMut(&mut Dim));
    }

    trait TensorExt for Tensor {
        fn read_by(dtype: DType, shape: &[usize], read: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self>;
        fn from_shared(bytes: SharedBytes, dtype: DType, shape: &[usize]) -> Result<Self>;
        fn dense_bytes(self: &Self) -> Result<&[u8]>;
    }

    trait TypeExt for Type {
        fn join(self: &Self, other: &Self) -> Self;
    }
}
