//! Dynamic quantisation.

use tensor_core::Generator;
use tensor_core::prelude::*;
use tensor_onnx::proto::TensorProto;
use tensor_onnx::toolkit::{self, QuantizeOptions};

use crate::{assert_fails, assert_near, graph, model, operators, run};

/// The model's weights `w` take a quarter of the room, and its output moves by under 3% of the largest.
#[track_caller]
fn assert_quantises(text: &str, weights: &[usize], input: Tensor, operator: &str) {
    let (mut file, weights) = (model(13, text), Generator::new(1).uniform(weights, -1.0, 1.0, DType::F32).unwrap());
    file.proto_mut().graph.as_mut().unwrap().initializer.push(TensorProto::from_tensor("w", &weights).unwrap());
    let (exact, before) = (run(&file, std::slice::from_ref(&input)).remove(0), toolkit::cost(&file).bytes);
    assert_eq!(toolkit::quantize(&mut file, &QuantizeOptions::default()).unwrap(), 1);
    assert!(operators(&file).contains(&operator) && toolkit::cost(&file).bytes < before / 3);
    assert_near(&run(&file, &[input])[0], &exact, 0.03 * exact.iter().fold(0.0, |most, value| value.abs().max(most)));
}

fn random(shape: &[usize]) -> Tensor {
    Generator::new(2).uniform(shape, -1.0, 2.0, DType::F32).unwrap()
}

#[test]
fn products_convolutions_and_tables_stay_close() {
    let text = "g (float[2, 3, 64] x) => (float[2, 3, 20] y) { y = MatMul (x, w) }";
    assert_quantises(text, &[64, 20], random(&[2, 3, 64]), "MatMulInteger");
    let text = "g (float[3, 64] x) => (float[3, 20] y) <float[1] c = {9}> {
        y = Gemm <transB = 1, alpha = 2.0, beta = 0.5> (x, w, c) }";
    assert_quantises(text, &[20, 64], random(&[3, 64]), "MatMulInteger");
    let text = "g (float[1, 60, 4, 4] x) => (float[1, 2, 2, 2] y) <float[2] c = {9, -9}> {
        y = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, w, c) }";
    assert_quantises(text, &[2, 60, 3, 3], random(&[1, 60, 4, 4]), "ConvInteger");
    let text = "g (int64[2] i) => (float[2, 64] y) { y = Gather (w, i) }";
    assert_quantises(text, &[20, 64], Tensor::vector([3i64, -1]), "Cast");
}

#[test]
fn small_excluded_and_unfit_weights_are_left_or_refused() {
    let text = "g (float[1, 1] x) => (float[1, 2] y) <float[1, 2] w = {1, inf}> { [dense] y = MatMul (x, w) }";
    let (mut file, mut options) = (model(13, text), QuantizeOptions::default());
    assert_eq!(toolkit::quantize(&mut file, &options).unwrap(), 0);
    options.min_elements = 1;
    assert_fails(toolkit::quantize(&mut file, &options), r#"the weight "w" has an infinity"#);
    options.excluded = vec!["dense".into()];
    assert_eq!(toolkit::quantize(&mut file, &options).unwrap(), 0);
    assert_eq!(graph(&file), graph(&model(13, text)));
}

#[test]
fn no_pair_of_products_can_overflow_16_bits_in_a_signed_kernel() {
    // Without VNNI, ONNX Runtime sums two products of an unsigned and a signed byte in 16 bits.
    for (reduce_range, dtype, code) in [(false, DType::U8, 255), (true, DType::I8, 63)] {
        let text = "g (float[1, 2] x) => (float[1, 1] y) <float[2, 1] w = {1, 1}> { y = MatMul (x, w) }";
        let (mut file, mut options) = (model(13, text), QuantizeOptions::default());
        (options.min_elements, options.reduce_range) = (1, reduce_range);
        toolkit::quantize(&mut file, &options).unwrap();
        let codes =
            graph(&file).initializer.iter().find(|tensor| tensor.name() == "w_codes").unwrap().to_tensor().unwrap();
        assert_eq!((codes.dtype(), codes.cast(DType::I32).unwrap().to_vec::<i32>().unwrap()), (dtype, vec![code; 2]));
        assert_near(&run(&file, &[Tensor::ones(&[1, 2], DType::F32).unwrap()])[0], &[2.0], 1e-5);
    }
}
