//! Which ops have kernels, and how their outputs lie. Each family is a Rust file beside its WGSL.

mod attention;
mod index;
pub(crate) mod map;
mod pool;
pub(crate) mod product;
mod recurrent;
mod reduce;
mod rows;
mod scan;
mod sort;
pub(crate) mod sparse;
mod taps;
mod team;

use smallvec::SmallVec;
use tensor_core::backend::{Operand, chain_layers};
use tensor_core::op::{Axes, Op, Program, Scoring};
use tensor_core::{DType, Error, Result, Tensor};

use self::attention::attend;
use self::product::Source;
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
        Op::ArgReduce { .. } | Op::CumSum { .. } | Op::ArgSort { .. } | Op::TopK(_) => is_computable(first, abilities),
        Op::Sparse(op) => sparse::handles(op) && first != DType::Bool && is_computable(first, abilities),
        Op::Softmax { .. } | Op::Norm(_) | Op::NormGrad(_) => is_single(first),
        Op::Attention(_) | Op::AttentionWith(..) => dtypes().take(3).all(is_single),
        Op::Resample { .. } | Op::Sample => is_single(operands[2].dtype),
        Op::Recurrent(layer) => recurrent::handles(abilities, layer, operands),
        Op::Pool(pool) | Op::PoolGrad(pool) => {
            pool.axes.len() <= MAX_SPATIAL && first.size() <= 4 && is_computable(first, abilities)
        }
        Op::Fused(_) | Op::Chain(_) => match classify(op, operands) {
            Some(Fusion::ReducedMap(program, _)) => has_program(abilities, program, dtypes()),
            Some(Fusion::Product { source, core, epilogue, .. }) => {
                let has_epilogue = |own: DType| {
                    epilogue.is_none_or(|(program, others)| {
                        has_program(abilities, program, [own].into_iter().chain(others.iter().map(|other| other.dtype)))
                    })
                };
                source.is_none_or(|(source, inputs)| has_source(abilities, source, inputs, core))
                    && product::result(core, first).is_some_and(has_epilogue)
            }
            None => false,
        },
        _ => product::result(op, first).is_some(),
    }
}

/// Whether the product `core` can take what `source` makes of `inputs` as its left operand.
fn has_source(abilities: &Abilities, source: Source, inputs: &[Operand], core: &Op) -> bool {
    let dtypes = SmallVec::<[DType; 8]>::from_iter(inputs.iter().map(|input| input.dtype));
    let is_known = match source {
        Source::Norm(norm) => norm.axes == 1,
        Source::Map(program) => {
            program.result(&dtypes).is_ok_and(|result| result == DType::F32)
                && has_program(abilities, program, dtypes.iter().copied())
        }
    };
    is_known && dtypes.first() == Some(&DType::F32) && matches!(core, Op::MatMul | Op::BlockMatMul(_))
}

/// The fused ops that have kernels.
enum Fusion<'a, T> {
    ReducedMap(&'a Program, tensor_core::op::Reduction),
    Product {
        /// What makes the left operand, and its inputs.
        source: Option<(Source<'a>, &'a [T])>,
        core: &'a Op,
        /// The product's other operands.
        operands: &'a [T],
        /// The epilogue, and that map's other inputs.
        epilogue: Option<(&'a Program, &'a [T])>,
    },
}

fn classify<'a, T>(op: &'a Op, inputs: &'a [T]) -> Option<Fusion<'a, T>> {
    if let Op::Chain(layers) = op {
        let [(first, affine), (product, rest)] = chain_layers(layers, inputs).ok()?[..] else { return None };
        let (Op::Norm(norm), None, None, None) = (&first.core, &first.prologue, &first.epilogue, &product.prologue)
        else {
            return None;
        };
        let (operands, others) = rest.split_at(product.operands.checked_sub(1)?);
        let (source, epilogue) = (Source::Norm(norm), product.epilogue.as_ref().map(|stage| (&stage.program, others)));
        return Some(Fusion::Product {
            source: Some((source, &inputs[..=affine.len()])),
            core: &product.core,
            operands,
            epilogue,
        });
    }
    let parts = op.parts(inputs).ok()?;
    Some(match (parts.prologue, parts.core, parts.epilogue) {
        (Some((program, _)), &Op::Reduce { op, .. }, None) => Fusion::ReducedMap(program, op),
        (prologue, core, epilogue) => {
            let source = prologue.map(|(program, inputs)| (Source::Map(program), inputs));
            Fusion::Product { source, core, operands: parts.operands, epilogue }
        }
    })
}

/// How the axes of the output should lie in memory.
pub(crate) fn order(op: &Op, inputs: &[&Tensor], rank: usize) -> Option<Axes> {
    match op.core() {
        // The operands of a reduced map need not have its rank.
        Op::Reduce { .. } if matches!(op, Op::Fused(_)) => None,
        Op::Conv(_) | Op::ConvTranspose(_) | Op::IntConv(_) => {
            Some([0].into_iter().chain(2..rank).chain([1]).collect())
        }
        Op::Pool(_)
        | Op::PoolGrad(_)
        | Op::Softmax { .. }
        | Op::Norm(_)
        | Op::NormGrad(_)
        | Op::Reduce { .. }
        | Op::Resample { .. } => Some(inputs[0].layout().order()),
        // The heads are about to be joined.
        Op::Attention(_) | Op::AttentionWith(..) => Some([0, 2, 1, 3].into_iter().collect()),
        _ => None,
    }
}

/// Records an op that [`has_kernel`] accepted.
pub(crate) fn run_many(context: &Context, op: &Op, inputs: &[View], outputs: &[View]) -> Result<()> {
    match (op, outputs) {
        (Op::TopK(top), [values, indices]) => sort::top_k(context, top, &inputs[0], [values, indices]),
        (Op::Recurrent(layer), _) => recurrent::run(context, layer, inputs, outputs),
        (_, [out]) => run(context, op, inputs, out),
        _ => Err(no_kernel(op)),
    }
}

fn run(context: &Context, op: &Op, inputs: &[View], out: &View) -> Result<()> {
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
        (Op::ArgSort { axis, descending }, [x]) => sort::argsort(context, *axis, *descending, x, out),
        (Op::Softmax { axis, log }, [x]) => rows::softmax(context, *axis, *log, x, out),
        (Op::Norm(norm), [x, affine @ ..]) => rows::norm(context, norm, x, None, affine, out),
        (Op::NormGrad(norm), [x, grad, scale @ ..]) => rows::norm(context, norm, x, Some(grad), scale, out),
        (Op::Attention(own), _) => {
            attend(context, own, &Scoring { has_mask: inputs.len() > 3, ..Scoring::default() }, inputs, out)
        }
        (Op::AttentionWith(own, scoring), _) => attend(context, own, scoring, inputs, out),
        (Op::Pool(pool), [x]) => pool::pool(context, pool, x, out),
        (Op::PoolGrad(pool), [x, grad]) => pool::gradient(context, pool, x, grad, out),
        (Op::Resample { axis }, [x, indices, weights]) => taps::resample(context, *axis, [x, indices, weights], out),
        (Op::Sample, [x, indices, weights]) => taps::sample(context, [x, indices, weights], out),
        (Op::Fused(_) | Op::Chain(_), _) => fused(context, op, inputs, out),
        _ => product::run(context, op, inputs, &plain(), out),
    }
}

/// With operands that take several bindings each, the stages may have to run apart.
fn fused(context: &Context, op: &Op, inputs: &[View], out: &View) -> Result<()> {
    match classify(op, inputs).ok_or_else(|| no_kernel(op))? {
        Fusion::ReducedMap(program, op) => {
            let shape = View::common_shape(inputs);
            let mut term = Formula { program: program.clone(), own: None, operands: inputs.to_vec() };
            if !fits(context, inputs.iter().chain([out])) {
                let terms = View::scratch(context, out.dtype, &shape, None)?;
                map::map(context, program, inputs, &terms)?;
                term = Formula::copy(&terms);
            }
            reduce::reduce(context, op, &shape, &term, &Formula::identity(out.dtype), out)
        }
        Fusion::Product { source, core, operands, epilogue } => {
            let mut finish = Formula::identity(product::result(core, inputs[0].dtype).ok_or_else(|| no_kernel(core))?);
            if let Some((program, others)) = epilogue {
                finish.program = program.clone();
                finish.operands = others.iter().map(|operand| operand.broadcast(&out.shape)).collect();
            }
            match source {
                Some(source) => product::run_after(context, source, core, operands, &finish, out),
                None => finished_product(context, core, operands, &finish, out),
            }
        }
    }
}

/// A product and its epilogue, in one dispatch if that can reach all their operands.
fn finished_product(context: &Context, op: &Op, inputs: &[View], finish: &Formula, out: &View) -> Result<()> {
    let Some(own) = finish.own.filter(|_| !fits(context, inputs.iter().chain(&finish.operands).chain([out]))) else {
        return product::run(context, op, inputs, finish, out);
    };
    let between = View::scratch(context, own, &out.shape, Some(&out.order()))?;
    run(context, op, inputs, &between)?;
    map::map(context, &finish.program, &[&[between], &finish.operands[..]].concat(), out)
}

fn no_kernel(op: &Op) -> Error {
    Error::Unsupported(format!("the GPU has no kernel for {} on these operands", op.name()))
}
