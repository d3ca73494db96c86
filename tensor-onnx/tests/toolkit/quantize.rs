//! Dynamic quantisation.

use tensor_core::Generator;
use tensor_core::prelude::*;
use tensor_onnx::ModelFile;
use tensor_onnx::proto::TensorProto;
use tensor_onnx::toolkit::{self, Calibration, QuantizeOptions};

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

fn with_weights(text: &str, weights: &[(&str, &[usize])]) -> ModelFile {
    let (mut file, mut random) = (model(13, text), Generator::new(1));
    for (name, shape) in weights {
        let tensor = TensorProto::from_tensor(name, &random.uniform(shape, -1.0, 1.0, DType::F32).unwrap()).unwrap();
        file.proto_mut().graph.as_mut().unwrap().initializer.push(tensor);
    }
    file
}

/// The bytes of the weights as a part of what they were. The output must move by under `error` of the largest.
#[track_caller]
fn quantised_share(file: &mut ModelFile, options: &QuantizeOptions, input: &Tensor, error: f32) -> f64 {
    let (exact, before) = (run(file, std::slice::from_ref(input)).remove(0), toolkit::cost(file).bytes);
    toolkit::quantize(file, options).unwrap();
    let largest = exact.iter().fold(0.0, |most, value| value.abs().max(most));
    assert_near(&run(file, std::slice::from_ref(input))[0], &exact, error * largest);
    toolkit::cost(file).bytes as f64 / before as f64
}

#[test]
fn tied_weights_are_stored_once_or_left_with_a_reason() {
    let text = "g (int64[2] i) => (float[2, 50] y) { x = Gather (w, i)  same = Identity (w)  t = Transpose (same)  [head] y = MatMul (x, t) }";
    let (tied, ids) = (with_weights(text, &[("w", &[50, 64])]), Tensor::vector([3i64, 7]));
    for bits in [8, 4] {
        let mut options = QuantizeOptions::default();
        options.bits = bits;
        assert!(quantised_share(&mut tied.clone(), &options, &ids, 0.02) < 0.28);
    }
    let (mut file, mut options) = (tied.clone(), QuantizeOptions::default());
    options.excluded = vec!["head".into()];
    let (changed, skipped) = toolkit::quantize_noting(&mut file, &options).unwrap();
    assert_eq!((changed, skipped[0].place.as_str()), (0, r#"node "head" (MatMul)"#));

    let skipped = toolkit::simplify_noting(&mut file).unwrap();
    assert_eq!(
        (toolkit::cost(&file).bytes, operators(&file)),
        (toolkit::cost(&tied).bytes, vec!["Gather", "Transpose", "MatMul"])
    );
    assert_eq!(skipped[0].to_string(), r#"node "t" (Transpose): folding it would add 12800 bytes"#);
}

#[test]
fn models_of_either_float_type_take_8_or_4_bits() {
    let text = "g (float[3, 80] x) => (float[3, 20] y) { y = Gemm <transB = 1, alpha = 2.0> (x, w, b) }";
    for (is_half, bits, share, error) in [(false, 4, 0.21, 0.12), (true, 4, 0.38, 0.12), (true, 8, 0.55, 0.02)] {
        let (mut file, mut options) =
            (with_weights(text, &[("w", &[20, 80]), ("b", &[20])]), QuantizeOptions::default());
        if is_half {
            toolkit::convert_to_f16(&mut file, &[]).unwrap();
        }
        options.bits = bits;
        assert!(quantised_share(&mut file, &options, &random(&[3, 80]), error) < share);
        assert_eq!(operators(&file).contains(&"MatMulNBits"), bits == 4);
        assert!(toolkit::cost(&file).parameters >= 1600);
    }
}

#[test]
fn a_calibrated_network_is_quantised_from_end_to_end() {
    let text = "g (float[1, 8, 6, 6] x) => (float[1, 160] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w, b)  r = Relu (a)  d = Conv <group = 8> (r, k)  sum = Add (r, d)
        mean = GlobalAveragePool (sum)  flat = Flatten (mean)  y = Gemm <transB = 1> (flat, m) }";
    let mut file = with_weights(text, &[("w", &[8, 8, 3, 3]), ("b", &[8]), ("k", &[8, 1, 1, 1]), ("m", &[160, 8])]);
    let (x, mut options) = (random(&[1, 8, 6, 6]), QuantizeOptions::default());
    let samples = [Ok(vec![("x".into(), x.clone().into())])];
    options.calibration = Some(Calibration::new(&file, &tensor_cpu::device(), samples).unwrap());
    assert!(quantised_share(&mut file, &options, &x, 0.03) < 0.5);
    let count = |name: &str| operators(&file).into_iter().filter(|op| *op == name).count();
    assert_eq!(["QuantizeLinear", "Relu", "DynamicQuantizeLinear"].map(count), [6, 0, 0]);
}
