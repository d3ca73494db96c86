//! Training ONNX models that have 16-bit floats, quantisation, dropout or batch statistics.

use tensor_autograd::optim::{Adam, Optimizer};
use tensor_autograd::prelude::*;
use tensor_autograd::{checkpoint, manual_seed, nn, no_grad, trace};
use tensor_core::grad::gradients;
use tensor_core::op::Op;
use tensor_core::{Graph, Result};
use tensor_onnx::proto::{AttributeProto, NodeProto, TensorProto};
use tensor_onnx::{Model, ModelFile, Options, export};

use crate::{assert_close, assert_fails, values};

/// A model of `x`. Each node is written as `outputs = Operator inputs`, and any `name=integer` among those is an attribute.
pub fn model(x: &Tensor, initialisers: &[(&str, Tensor)], nodes: &[&str]) -> Result<ModelFile> {
    /// The code of an attribute that is one integer.
    const INT: i32 = 2;
    let input = Expr::input(x.tensor_type()?);
    let mut file = export(&Graph::new(vec![input.clone()], vec![input])?, &["x"], &["y"], &Default::default())?;
    let graph = file.proto_mut().graph.as_mut().unwrap();
    graph.output[0].r#type = None;
    graph.initializer =
        initialisers.iter().map(|(name, value)| TensorProto::from_tensor(name, value)).collect::<Result<_>>()?;
    graph.node.clear();
    for text in nodes {
        let (outputs, call) = text.split_once(" = ").unwrap();
        let mut words = call.split(' ');
        let mut node = NodeProto { op_type: words.next().map(String::from), ..Default::default() };
        node.output = outputs.split(' ').map(String::from).collect();
        for word in words {
            match word.split_once('=') {
                Some((name, value)) => node.attribute.push(AttributeProto {
                    name: Some(name.into()),
                    i: value.parse().ok(),
                    r#type: Some(INT),
                    ..Default::default()
                }),
                None => node.input.push(word.into()),
            }
        }
        graph.node.push(node);
    }
    Ok(file)
}

/// The model as a module that trains `w`.
fn module(file: &ModelFile) -> Result<nn::GraphModule> {
    let cpu = tensor_cpu::device();
    nn::GraphModule::new(Model::new(file, &cpu, &Options::default())?.trainable(&["w"], &["y"])?, &cpu)
}

/// The gradient of the sum of `y` with respect to `w`, where `nodes` take `a = x * w` with `x` all ones to `y`. The forward
/// pass must give what inference does.
fn slope(w: Tensor, constants: &[(&str, Tensor)], nodes: &[&str]) -> Result<Vec<f64>> {
    let x = Tensor::ones(w.shape(), w.dtype())?;
    let net = module(&model(&x, &[&[("w", w)], constants].concat(), &[&["a = Mul x w"], nodes].concat())?)?;
    let y = net.forward(&Var::from(&x))?;
    assert_close(&values(y.tensor()?), &values(no_grad(|| net.forward(&x.into()))?.tensor()?), 1e-6);
    Ok(values(y.sum(.., false)?.backward()?.get(net.parameters()[0].1).unwrap()))
}

#[test]
fn a_16_bit_model_trains_in_f32_and_is_saved_in_its_own_type() -> Result<()> {
    for dtype in [DType::F16, DType::BF16] {
        let half = |numbers: &[f32]| Tensor::vector(numbers).cast(dtype);
        // The square overflows an `f16`, and the gradient of its second element is 0.
        let (x, nodes) = (half(&[512.0, 0.0])?, ["a = Mul x w", "b = Mul a a", "c = Div b k", "y = ReduceSum c"]);
        let mut file = model(&x, &[("w", half(&[1.0, 1.0])?), ("k", half(&[1024.0])?)], &nodes)?;
        let (mut net, mut adam) = (module(&file)?, Optimizer::new(Adam::new(0.25)));
        let y = net.forward(&x.into())?;
        assert_eq!((y.element_type()?, values(y.tensor()?)), (dtype, vec![256.0]));
        adam.step(&mut net, &y.backward()?)?;
        file.set_initializers(&net.state_dict()?)?;
        let saved = Model::new(&file, &Device::host(), &Options::default())?.initializers()[0].1.load()?;
        assert_eq!((saved.dtype(), values(&saved)), (dtype, vec![0.75, 1.0]));
        let too_large = file.set_initializers(&[("w".into(), Tensor::vector([1.0, f32::MAX]))].into());
        assert_fails(too_large, "out of the range");
    }
    Ok(())
}

#[test]
fn gradients_pass_straight_through_quantisation_unless_it_saturates() -> Result<()> {
    let w = Tensor::from_slice(&[0.26f32, -0.93, 100.0], &[1, 3])?;
    let constants = [
        ("s", Tensor::scalar(0.1f32)),
        ("z", Tensor::scalar(10i8)),
        ("z8", Tensor::zeros(&[], DType::F8E4M3FN)?),
        ("m", Tensor::from_slice(&[11i8, 12, 13, 14, 15, 16], &[3, 2])?),
        ("image", Tensor::vector([1i64, 1, 3])),
        ("filter", Tensor::from_slice(&[11i8, 13], &[1, 1, 2])?),
        ("bias", Tensor::vector([7])),
    ];
    let check =
        |nodes: &[&str], expected: &[f64]| assert_close(&slope(w.clone(), &constants, nodes).unwrap(), expected, 1e-5);
    let (codes, floats) = ("q = QuantizeLinear a s z", "y = DequantizeLinear r s z");
    check(&[codes, "r = Transpose q", floats], &[1.0, 1.0, 0.0]);
    check(&[codes, "r = QLinearMatMul q s z m s z s z", floats], &[0.3, 0.7, 0.0]);
    check(&[codes, "d = DequantizeLinear q s z", "n = DequantizeLinear m s z", "y = MatMul d n"], &[0.3, 0.7, 0.0]);
    check(&[codes, "i = Reshape q image", "r = QLinearConv i s z filter s z s z bias", floats], &[0.1, 0.4, 0.0]);
    check(&["q = QuantizeLinear a s z8", "y = DequantizeLinear q s z8"], &[1.0, 1.0, 0.0]);
    check(
        &["q t u = DynamicQuantizeLinear a", "i = MatMulInteger q m u z", "f = Cast i to=1", "y = Mul f t"],
        &[3.0, 7.0, 11.0],
    );
    Ok(())
}

#[test]
fn operators_have_pytorchs_gradients_at_their_kinks() -> Result<()> {
    let bounds = [("low", Tensor::scalar(0f32)), ("high", Tensor::scalar(6f32))];
    assert_eq!(slope(Tensor::vector([-1f32, 0.0, 6.0, 7.0]), &bounds, &["y = Clip a low high"])?, [0.0, 1.0, 1.0, 0.0]);
    assert_eq!(slope(Tensor::vector([0f32, 0.0]), &[], &["y = ReduceL2 a"])?, [0.0, 0.0]);
    assert!(slope(Tensor::vector([0f32, 0.0]), &[], &["y = LpNormalization a"])?.iter().all(|slope| slope.is_finite()));
    Ok(())
}

#[test]
fn dropout_follows_the_mode_the_seed_and_checkpoints() -> Result<()> {
    let x = Tensor::ones(&[64], DType::F32)?;
    let constants = [("w", x.clone()), ("ratio", Tensor::scalar(0.5f32)), ("on", Tensor::scalar(true))];
    let file = model(&x, &constants, &["a = Mul x w", "y = Dropout a ratio on seed=3"])?;
    let run = |net: &nn::GraphModule| net.forward(&Var::from(&x))?.to_vec::<f32>();
    let (mut net, mut adam) = (module(&file)?, Optimizer::new(Adam::new(0.1)));
    manual_seed(5);
    let first = run(&net)?;
    assert!(first.contains(&0.0) && first.contains(&2.0));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    checkpoint::save(&path, &net, &adam)?;
    let second = run(&net)?;
    assert_ne!(second, first);
    net = module(&file)?;
    checkpoint::load(&path, &mut net, &mut adam)?;
    net.eval();
    assert_eq!(run(&net)?, [1.0; 64]);
    trace(&[x.tensor_type()?], |x| net.run(&[&x[0]]))?;
    net.train();
    assert_eq!(run(&net)?, second);
    manual_seed(5);
    assert_eq!(run(&net)?, first);
    Ok(())
}

#[test]
fn batch_normalisation_keeps_running_statistics_for_evaluation() -> Result<()> {
    let (x, one) = (Tensor::from_slice(&[1f32, 5.0], &[2, 1])?, |value: f32| Tensor::vector([value]));
    let constants = [("w", one(1.0)), ("b", one(0.0)), ("mean", one(0.0)), ("var", one(1.0))];
    let mut net = module(&model(&x, &constants, &["y m v = BatchNormalization x w b mean var training_mode=1"])?)?;
    assert_close(&values(net.forward(&Var::from(&x))?.tensor()?), &[-1.0, 1.0], 1e-5);
    // The batch has a mean of 3 and a variance of 4, and each counts for a tenth.
    net.eval();
    net.load_state_dict(&[("w".into(), one(2.0))].into())?;
    assert_close(
        &values(net.forward(&x.into())?.tensor()?),
        &[1.0, 5.0].map(|x| 2.0 * (x - 0.3) / 1.3f64.sqrt()),
        1e-5,
    );
    assert_close(&values(&net.state_dict()?["var"]), &[1.3], 1e-6);
    Ok(())
}

#[test]
fn the_gradient_of_a_graph_passes_through_quantisation_or_is_an_error() -> Result<()> {
    let x = Tensor::vector([0.26f32, 100.0]).lazy();
    let [scale, zero] = [Tensor::scalar(0.1f32), Tensor::scalar(0i8)].map(Expr::from);
    let codes = Expr::apply(Op::Quantize, &[&x, &scale, &zero])?;
    let slopes = |y: Expr| gradients(&[(y.clone(), y.full_like(1)?)], &[x.clone(), scale.clone()]);
    let found = slopes(Expr::apply(Op::Dequantize, &[&codes, &scale, &zero])?)?;
    assert_close(&values(&found[0].eval()?), &[1.0, 0.0], 1e-6);
    // As in PyTorch's learnable fake quantisation: the rounding error, or the code where that is saturated.
    assert_close(&values(&found[1].eval()?), &[(3.0 - 2.6) + 127.0], 1e-6);
    assert_fails(slopes(codes.cast(DType::F32)?), "quantised values");
    Ok(())
}
