//! Quantised operators at the edges of their ranges, and the cache of a quantised decoder.

use tensor_core::prelude::*;

use crate::build::*;

#[test]
fn sums_of_the_largest_codes_are_exact_for_every_pair_of_types() {
    let extremes = [(DType::U8, 255, 0), (DType::U8, 0, 255), (DType::I8, -128, 127), (DType::I8, 127, 0)];
    for (a, b) in extremes.iter().flat_map(|a| extremes.iter().map(move |b| (a, b))) {
        let operands = |op, a_shape: &[usize], b_shape: &[usize]| {
            let full = |shape: &[usize], value: i32, dtype| Tensor::full(shape, value, dtype).unwrap();
            let codes = single(op, 10).input(full(a_shape, a.1, a.0)).input(full(b_shape, b.1, b.0));
            codes.input(full(&[], a.2, a.0)).input(full(&[], b.2, b.0))
        };
        let sum = 70 * (a.1 - a.2) * (b.1 - b.2);
        operands("MatMulInteger", &[1, 70], &[70, 1]).gives(&[tensor(&[1, 1], &[sum])]);
        operands("ConvInteger", &[1, 35, 2], &[1, 35, 2]).gives(&[tensor(&[1, 1, 1], &[sum])]);
    }
}

#[test]
fn a_vector_of_zero_points_on_the_left_is_per_row() {
    let product =
        single("MatMulInteger", 10).input(tensor(&[2, 2], &[5u8, 6, 7, 8])).input(tensor(&[2, 1], &[1u8, 10]));
    product.input(tensor(&[2], &[5u8, 1])).gives(&[tensor(&[2, 1], &[10, 76])]);
}

#[test]
fn halves_round_to_even_before_the_zero_point_is_added() {
    let x = floats(&[6], &[0.5, 1.5, 2.5, -0.5, 1e9, f32::NEG_INFINITY]);
    for (dtype, low, high) in [(DType::U8, 0, 255), (DType::I16, -32768, 32767), (DType::I4, -8, 7)] {
        let node = single("QuantizeLinear", 21).input(x.clone()).input(Tensor::scalar(1.0f32));
        let expected = Tensor::from_scalars([3, 5, 5, 3, high, low], dtype, &[6]).unwrap();
        node.input(Tensor::full(&[], 3, dtype).unwrap()).gives(&[expected]);
    }
}

#[test]
fn a_partial_last_block_ignores_its_spare_codes() {
    // 18 codes of 9, which is 1 above the default zero, and then 14 of 15.
    let codes: Vec<u8> = (0..16).map(|byte| if byte < 9 { 0x99 } else { 0xff }).collect();
    let node = single("com.microsoft.MatMulNBits", 1).attr("K", 18).attr("N", 1).attr("block_size", 16);
    let node = node.input(Tensor::ones(&[1, 18], DType::F32).unwrap()).input(tensor(&[1, 2, 8], &codes));
    node.input(floats(&[2], &[1.0, 100.0])).gives(&[floats(&[1, 1], &[216.0])]);
}

#[test]
fn a_cache_that_is_handed_back_grows_in_place() {
    let attention = node("com.microsoft.GroupQueryAttention", "x _ _ k v last total", "y new_k new_v");
    let graph = Graph::new("", "y new_k new_v").node(attention.attr("num_heads", 2).attr("kv_num_heads", 1));
    let graph =
        graph.input("x", DType::F32, "1 s 8").input("k", DType::F32, "1 1 p 2").input("v", DType::F32, "1 1 p 2");
    let model = graph.input("last", DType::I32, "1").input("total", DType::I32, "").model(1).unwrap();
    let (mut cache, mut addresses) = (vec![counting(&[1, 1, 0, 2]); 2], Vec::new());
    for step in 0..4 {
        // With equal keys, each head gives the mean of the values so far.
        let x = floats(&[1, 1, 8], &[1.0, 2.0, 3.0, 4.0, 1.0, 1.0, step as f32, 6.0]);
        let inputs = [x, Tensor::vector([step]), Tensor::scalar(step + 1)].into_iter().chain(cache);
        let outputs = model.run(["x", "last", "total", "k", "v"].into_iter().zip(inputs)).unwrap().into_values();
        cache = outputs.into_iter().map(|value| value.into_tensor().unwrap()).collect();
        assert_close(&cache.remove(0), &floats(&[1, 1, 4], &[step as f32 / 2.0, 6.0].repeat(2)));
        addresses.push([0, 1].map(|index| cache[index].raw::<f32>().unwrap().as_ptr()));
    }
    // It gets its room when it is first handed back.
    assert!(addresses[1..].iter().all(|address| *address == addresses[1]), "{addresses:?}");
}
