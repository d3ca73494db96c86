//! Every gradient rule against central differences in `f64`, to first and second order.

use tensor_autograd::loss::Loss;
use tensor_autograd::prelude::*;
use tensor_autograd::{Backward, manual_seed, nn};
use tensor_core::Result;
use tensor_core::op::{Attention, Binary, Conv, Op, Pool, PoolKind, Reduction, Unary};
use tensor_core::ops::PadMode;

use crate::{assert_close, values, wave};

const STEP: f64 = 1e-5;

/// One number that depends on each element of `y` differently, and not linearly.
fn probe(y: &Var) -> Result<Var> {
    y.mul(Var::from(wave(y.tensor()?.shape(), 1.1, DType::F64)))?.sin()?.sum(.., false)
}

/// The gradient of `f` at `inputs`, as values that can be differentiated again.
fn gradient(f: &dyn Fn(&[Var]) -> Result<Var>, inputs: &[Var]) -> Result<Vec<Var>> {
    let found = f(inputs)?.backward_with(Backward::default().differentiable())?;
    inputs.iter().map(|input| found.var(input).map_or_else(|| input.full_like(0), |grad| Ok(grad.clone()))).collect()
}

#[track_caller]
fn check_once(f: &dyn Fn(&[Var]) -> Result<Var>, inputs: &[Tensor]) {
    let parameters = |inputs: &[Tensor]| inputs.iter().cloned().map(Var::parameter).collect::<Vec<_>>();
    let at = parameters(inputs);
    let found = f(&at).unwrap().backward().unwrap();
    for (index, input) in inputs.iter().enumerate() {
        let moved = |element: usize, by: f64| {
            let mut moved = inputs.to_vec();
            moved[index].as_mut_slice::<f64>().unwrap()[element] += by;
            f(&parameters(&moved)).unwrap().item::<f64>().unwrap()
        };
        let expected: Vec<f64> =
            (0..input.len()).map(|at| (moved(at, STEP) - moved(at, -STEP)) / (2.0 * STEP)).collect();
        let grad = found.get(&at[index]).cloned().unwrap_or_else(|| input.full_like(0).unwrap());
        assert_eq!(grad.shape(), input.shape());
        assert_close(&values(&grad), &expected, 1e-6);
    }
}

#[track_caller]
fn check_at(inputs: &[Tensor], f: impl Fn(&[Var]) -> Result<Var>) {
    let first = |x: &[Var]| probe(&f(x)?);
    check_once(&first, inputs);
    check_once(
        &|x| gradient(&first, x)?.iter().try_fold(x[0].sum(.., false)?, |sum, grad| sum.add(probe(grad))),
        inputs,
    );
}

#[track_caller]
fn check(shapes: &[&[usize]], f: impl Fn(&[Var]) -> Result<Var>) {
    let inputs =
        shapes.iter().zip(0..).map(|(shape, index)| wave(shape, 0.3 + f64::from(index), DType::F64).mul(0.9).unwrap());
    check_at(&inputs.collect::<Vec<_>>(), f);
}

fn indices(values: &[i64], shape: &[usize]) -> Var {
    Tensor::from_slice(values, shape).unwrap().into()
}

#[test]
fn functions_of_one_value() {
    check(&[&[4]], |x| x[0].add(2)?.log2()?.add(x[0].add(3)?.log10()));
    use Unary::*;
    for op in [
        Neg, Abs, Exp, Expm1, Log1p, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Atanh, Erf, Sigmoid,
        Silu, Gelu, GeluTanh,
    ] {
        check(&[&[7]], |x| x[0].unary(op));
    }
    for op in [Sqrt, Log, Acosh] {
        check(&[&[7]], |x| x[0].add(2.5)?.unary(op));
    }
    for op in [Sign, Floor, Ceil, Round, Trunc] {
        check(&[&[7]], |x| x[0].mul(3)?.unary(op)?.add(&x[0]));
    }
}

#[test]
fn functions_of_two_values_with_broadcasting() {
    use Binary::*;
    for op in [Add, Sub, Mul, Div, Rem, Mod, Min, Max, Atan2] {
        check(&[&[2, 1, 3], &[2, 1]], |x| x[0].binary(op, &x[1]));
    }
    check(&[&[4], &[2, 4]], |x| x[0].add(1)?.pow(&x[1]));
    check(&[&[7]], |x| x[0].pow(3)?.add(x[0].relu())?.add(x[0].clamp(-0.5, 0.5))?.add(x[0].softplus()));
    check(&[&[7], &[7]], |x| x[0].gt(&x[1])?.where_(x[0].exp(), &x[1]));
    check(&[&[2, 3], &[3]], |x| {
        Var::fuse([&x[0], &x[1], &x[0]], |[a, b, c]| (&a * &b).tanh()?.leaky_relu(0.1)?.mul(a + c))
    });
    check(&[&[2, 3], &[3]], |x| Var::fuse_sum([&x[0], &x[1]], 0, |[a, b]| (a * b).exp()));
}

#[test]
fn views() {
    check(&[&[2, 3, 2]], |x| x[0].permute([2, 0, 1])?.reshape([4, 3]));
    check(&[&[3, 1]], |x| x[0].broadcast_to([2, 3, 2]));
    check(&[&[3, 5]], |x| x[0].slice(1, -1, 0, -2)?.narrow(0, 1, 2));
    check(&[&[3, 2]], |x| x[0].select(0, 0)?.mul(x[0].select(0, 2))?.add(x[0].select(0, 0)));
    check(&[&[7, 2]], |x| x[0].unfold(0, 2, 1, 3));
    check(&[&[2, 1], &[2, 2]], |x| Var::concat(&[&x[0], &x[1], &x[0]], 1)?.pad_with([(2, 1)], PadMode::Reflect));
}

#[test]
fn reductions() {
    for op in [Reduction::Sum, Reduction::Product, Reduction::Min, Reduction::Max] {
        check(&[&[2, 3, 2]], |x| x[0].reduce(op, [0, 2], false));
    }
    check(&[&[2, 4]], |x| x[0].cumsum(1)?.logsumexp(0, true)?.add(x[0].std(0, 1, true)));
    let with_zeros = Tensor::from_slice(&[0.0, 2.0, 3.0, 0.0, 0.0, 4.0], &[2, 3]).unwrap();
    check_once(&|x| probe(&x[0].prod(1, false)?), &[with_zeros]);
}

#[test]
fn gathers_and_scatters_with_repeated_indices() {
    check(&[&[3, 2]], |x| x[0].index_select(0, &indices(&[2, -1, 0], &[3])));
    check(&[&[1, 3]], |x| x[0].gather(1, &indices(&[2, 2, 0, 1], &[2, 2])));
    check(&[&[5]], |x| Ok(x[0].topk(3, 0, true)?.0));
    check(&[&[2, 3], &[]], |x| x[0].pad([(1, 0), (-1, 2)], &x[1]));
    check(&[&[2, 3]], |x| x[0].resize([3, 5], tensor_core::ops::Resize::CUBIC));
    for combine in [None, Some(Reduction::Sum), Some(Reduction::Product), Some(Reduction::Min), Some(Reduction::Max)] {
        check(&[&[2, 3], &[2, 3]], |x| x[0].scatter_with(1, &indices(&[1, 2, -2], &[1, 3]), &x[1], combine));
    }
}

#[test]
fn products() {
    check(&[&[2, 2, 3], &[3, 2]], |x| x[0].matmul(&x[1]));
    check(&[&[2, 1, 1, 3], &[2, 3, 2]], |x| x[0].matmul(&x[1]));
    check(&[&[3], &[3]], |x| x[0].matmul(&x[1]));
}

#[test]
fn convolutions() {
    check(&[&[2, 2, 5], &[2, 2, 2], &[2]], |x| x[0].conv(&x[1], Some(&x[2]), &Conv::new(1).padding(1).dilation(2)));
    check(&[&[1, 2, 4, 3], &[2, 1, 2, 2]], |x| x[0].conv(&x[1], None, &Conv::new(2).stride(2).padding(1).groups(2)));
    check(&[&[1, 1, 3], &[2, 1, 1]], |x| x[0].conv(&x[1], None, &Conv::new(1).padding(2)));
    let mut extended = Conv::new(1).stride(2).padding(1).groups(2);
    extended.axes[0].pad_after = (-1).into();
    check(&[&[1, 2, 3], &[2, 2, 3]], |x| x[0].conv_transpose(&x[1], None, &extended));
}

#[test]
fn pooling_and_resizing() {
    for kind in [PoolKind::Max, PoolKind::Mean { count_padding: true }, PoolKind::Mean { count_padding: false }] {
        let mut pool = Pool { kind, ..Pool::max(&[2, 3]).stride(2).padding(1) };
        pool.axes[1].overhang = 1.into();
        check(&[&[1, 1, 3, 4]], |x| x[0].pool(&pool));
    }
}

#[test]
fn softmax_norms_and_attention() {
    check(&[&[2, 3]], |x| x[0].softmax(0)?.add(x[0].log_softmax(1)));
    check(&[&[2, 4], &[4], &[4]], |x| x[0].layer_norm(1, Some(&x[1]), Some(&x[2]), 0.01));
    check(&[&[2, 2, 2], &[2, 1]], |x| x[0].rms_norm(2, Some(&x[1]), 0.01));
    let causal = Attention { scale: 0.7, causal: true, zero_masked_rows: true };
    check(&[&[1, 2, 2, 2], &[1, 1, 3, 2], &[1, 1, 3, 1], &[3]], |x| x[0].attention(&x[1], &x[2], Some(&x[3]), causal));
    check(&[&[2, 4, 3, 2], &[2, 2, 5, 2], &[2, 2, 5, 3]], |x| x[0].attention(&x[1], &x[2], None, causal));
    let mask = Var::from(Tensor::from_slice(&[0.5, f64::NEG_INFINITY, 0.0, 0.0, 1.0, -1.0], &[2, 3]).unwrap());
    check(&[&[1, 1, 2, 2], &[1, 1, 3, 2], &[1, 1, 3, 2]], |x| {
        x[0].attention(&x[1], &x[2], Some(&mask), Attention::new(0.7))
    });
    let format = tensor_core::op::BlockFormat { bits: 4, block: 4, int8_activations: false };
    let codes = Var::from(Tensor::from_slice(&[0x1fu8, 0x80, 0x3c, 0x07], &[1, 2, 2]).unwrap());
    let scales = Var::from(Tensor::from_slice(&[0.5, -0.25], &[1, 2]).unwrap());
    check(&[&[2, 7]], |x| Var::apply(Op::BlockMatMul(format), &[&x[0], &codes, &scales]));
    let [codes, zero] = [&[3u8, 200][..], &[9]].map(|values| Var::from(Tensor::vector(values)));
    check(&[&[2]], |x| Var::apply(Op::Dequantize, &[&codes, &x[0], &zero])?.mul(0.01));
}

#[test]
fn modules_with_rules_of_their_own() {
    check(&[&[3, 2, 2], &[2], &[2]], |x| {
        let mut norm = nn::BatchNorm::new(2)?;
        (norm.weight, norm.bias) = (x[1].clone(), x[2].clone());
        for buffer in [&norm.running_mean, &norm.running_var] {
            *buffer.lock() = Tensor::ones(&[2], DType::F64)?;
        }
        norm.forward(&x[0])
    });
    check(&[&[2, 3], &[2, 3], &[2]], |x| nn::Linear::from_parameters(x[1].clone(), Some(x[2].clone())).forward(&x[0]));
    check(&[&[3, 4]], |x| {
        manual_seed(1);
        nn::Dropout::new(0.4)?.forward(&x[0])
    });
}

#[test]
fn losses() {
    check(&[&[4], &[4]], |x| {
        Loss::new().bce(&x[0].sigmoid()?, x[1].sigmoid()?)?.add(Loss::new().bce_with_logits(&x[0], &x[1]))
    });
    check(&[&[3, 3], &[3]], |x| {
        Loss::new().weights(x[1].exp()?).ignore_index(1).cross_entropy(&x[0], indices(&[2, 1, 0], &[3]))
    });
}
