//! Which ops have kernels, and how their outputs lie. Each family is a Rust file beside its WGSL.

mod attention;
mod index;
pub(crate) mod map;
mod pool;
pub(crate) mod product;
mod reduce;
mod rows;
mod scan;
pub(crate) mod sparse;
mod team;

use smallvec::SmallVec;
use tensor_core::backend::{Operand, Parts};
use tensor_core::op::{Axes, Op, Program, Scoring};
use tensor_core::{DType, Error, Result, Tensor};

use self::attention::attend;
use crate::adapter::Abilities;
use crate::runtime::{Context, View};
use crate::shader::{Formula, computes, fits, is_computable};

/// The spatial axes that kernels with windows can guard.
const MAX_SPATIAL: usize = 3;

/// Whether a type is held as an `f32`.
fn is_single(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
}

fn has_program(abilities: &Abilities, program: &Program, inputs: impl Iterator<Item = DType>) -> bool {
    let types = program.types(&inputs.collect::<SmallVec<[DType; 8]>>());
    types.is_ok_and(|types| computes(program, &types, abilities))
}

/// Whether there is a kernel for `op`. The compiler, eager calls and the backend's own rewrite all ask here.
pub(crate) fn has_kernel(abilities: &Abilities, op: &Op, operands: &[Operand]) -> bool {
    let dtypes = || operands.iter().map(|operand| operand.dtype);
    if operands.len() >= abilities.bindings() || dtypes().any(|dtype| dtype == DType::String) {
        return false;
    }
    let first = dtypes().next().unwrap_or(DType::F32);
    match op {
        Op::Map(program) => map::only_moves(program) || has_program(abilities, program, dtypes()),
        Op::Gather { .. } | Op::Scatter { combine: None, .. } => true,
        Op::Reduce { .. } | Op::Scatter { .. } | Op::MatMul => is_computable(first, abilities),
        Op::ArgReduce { .. } | Op::CumSum { .. } | Op::ArgSort { .. } => is_computable(first, abilities),
        Op::Sparse(op) => sparse::handles(op) && first != DType::Bool && is_computable(first, abilities),
        Op::Softmax { .. } | Op::Norm(_) | Op::NormGrad(_) => is_single(first),
        Op::AttentionWith(_, scoring) if scoring.has_lengths || scoring.window.is_some() => false,
        Op::Attention(_) | Op::AttentionWith(..) => is_single(first) && dtypes().take(3).all(|dtype| dtype == first),
        Op::Pool(pool) | Op::PoolGrad(pool) => {
            pool.axes.len() <= MAX_SPATIAL && first.size() <= 4 && is_computable(first, abilities)
        }
        Op::Fused(_) => op.parts(operands).is_ok_and(|parts| match classify(&parts) {
            Some(Fusion::ReducedMap(program, _)) => has_program(abilities, program, dtypes()),
            Some(Fusion::Product(program, others)) => product::result(parts.core, first).is_some_and(|own| {
                has_program(abilities, program, [own].into_iter().chain(others.iter().map(|other| other.dtype)))
            }),
            None => false,
        }),
        _ => product::result(op, first).is_some(),
    }
}

/// The fused ops that have kernels.
enum Fusion<'a, T> {
    ReducedMap(&'a Program, tensor_core::op::Reduction),
    /// A product's epilogue, and that map's other inputs.
    Product(&'a Program, &'a [T]),
}

fn classify<'a, T>(parts: &Parts<'a, T>) -> Option<Fusion<'a, T>> {
    match (parts.prologue, parts.core, parts.epilogue) {
        (Some((program, _)), &Op::Reduce { op, .. }, None) => Some(Fusion::ReducedMap(program, op)),
        (None, _, Some((program, others))) => Some(Fusion::Product(program, others)),
        _ => None,
    }
}

/// How the axes of the output should lie in memory.
pub(crate) fn order(op: &Op, inputs: &[&Tensor], rank: usize) -> Option<Axes> {
    match op.core() {
        // The operands of a reduced map need not have its rank.
        Op::Reduce { .. } if matches!(op, Op::Fused(_)) => None,
        Op::Conv(_) | Op::ConvTranspose(_) | Op::IntConv(_) => {
            Some([0].into_iter().chain(2..rank).chain([1]).collect())
        }
        Op::Pool(_) | Op::PoolGrad(_) | Op::Softmax { .. } | Op::Norm(_) | Op::NormGrad(_) | Op::Reduce { .. } => {
            Some(inputs[0].layout().order())
        }
        // The heads are about to be joined.
        Op::Attention(_) | Op::AttentionWith(..) => Some([0, 2, 1, 3].into_iter().collect()),
        _ => None,
    }
}

/// Records an op that [`has_kernel`] accepted.
pub(crate) fn run(context: &Context, op: &Op, inputs: &[View], out: &View) -> Result<()> {
    let plain = || Formula::identity(out.dtype);
    match (op, inputs) {
        (Op::Map(program), _) => map::map(context, program, inputs, out),
        (Op::Reduce { op, .. }, [x]) => reduce::reduce(context, *op, &x.shape, &Formula::copy(x), &plain(), out),
        (Op::Gather { axis }, [data, indices]) => index::gather(context, *axis, data, indices, out),
        (Op::Scatter { axis, combine }, [_, indices, updates]) => {
            index::scatter(context, *axis, *combine, [indices, updates], out)
        }
        (Op::ArgReduce { axis, max, last }, [x]) => scan::arg_reduce(context, *axis, [*max, *last], x, out),
        (Op::CumSum { axis }, [x]) => scan::cumsum(context, *axis, x, out),
        (Op::ArgSort { axis, descending }, [x]) => scan::argsort(context, *axis, *descending, x, out),
        (Op::Softmax { axis, log }, [x]) => rows::softmax(context, *axis, *log, x, out),
        (Op::Norm(norm), [x, affine @ ..]) => rows::norm(context, norm, x, None, affine, out),
        (Op::NormGrad(norm), [x, grad, scale @ ..]) => rows::norm(context, norm, x, Some(grad), scale, out),
        (Op::Attention(own), _) => {
            attend(context, own, &Scoring { has_mask: inputs.len() > 3, ..Scoring::default() }, inputs, out)
        }
        (Op::AttentionWith(own, scoring), _) => attend(context, own, scoring, inputs, out),
        (Op::Pool(pool), [x]) => pool::pool(context, pool, x, out),
        (Op::PoolGrad(pool), [x, grad]) => pool::gradient(context, pool, x, grad, out),
        (Op::Fused(_), _) => fused(context, op, inputs, out),
        _ => product::run(context, op, inputs, &plain(), out),
    }
}

fn fused(context: &Context, op: &Op, inputs: &[View], out: &View) -> Result<()> {
    // With operands that take several bindings each, the stages may have to run apart.
    let is_one_pass = fits(context, inputs.iter().chain([out]));
    let parts = op.parts(inputs)?;
    match classify(&parts).ok_or_else(|| no_kernel(op))? {
        Fusion::ReducedMap(program, op) => {
            let shape = View::common_shape(inputs);
            let mut term = Formula { program: program.clone(), own: None, operands: inputs.to_vec() };
            if !is_one_pass {
                let terms = View::scratch(context, out.dtype, &shape, None)?;
                map::map(context, program, inputs, &terms)?;
                term = Formula::copy(&terms);
            }
            reduce::reduce(context, op, &shape, &term, &Formula::identity(out.dtype), out)
        }
        Fusion::Product(program, rest) => {
            let (base, inputs) = (parts.core, parts.operands);
            let own = product::result(base, inputs[0].dtype).ok_or_else(|| no_kernel(base))?;
            if !is_one_pass {
                let between = View::scratch(context, own, &out.shape, Some(&out.order()))?;
                run(context, base, inputs, &between)?;
                return map::map(context, program, &[&[between], rest].concat(), out);
            }
            let operands = rest.iter().map(|operand| operand.broadcast(&out.shape)).collect();
            let finish = Formula { program: program.clone(), own: Some(own), operands };
            product::run(context, base, inputs, &finish, out)
        }
    }
}

fn no_kernel(op: &Op) -> Error {
    Error::Unsupported(format!("the GPU has no kernel for {} on these operands", op.name()))
}
