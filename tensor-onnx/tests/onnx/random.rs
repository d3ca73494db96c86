//! Random operators, whose values the specification leaves open: their statistics and their seeds.

use tensor_core::prelude::*;

use crate::build::*;

fn mean(x: &Tensor) -> f64 {
    x.cast(DType::F64).unwrap().mean(.., false).unwrap().item().unwrap()
}

fn filled(value: f32) -> Tensor {
    Tensor::full(&[4000], value, DType::F32).unwrap()
}

#[test]
fn each_run_and_each_node_draws_anew_and_a_seed_repeats_the_series() {
    let series = || {
        let noise = |output| node("RandomNormal", "", output).attr("shape", [4]);
        let graph = Graph::new("", "a b c").node(noise("a").attr("seed", 1.0)).node(noise("b")).node(noise("c"));
        let model = graph.model(22).unwrap();
        [(); 2].map(|()| run(&model, &[]).unwrap().iter().map(mean).collect::<Vec<_>>())
    };
    let (first, again) = (series(), series());
    assert!(first[0][0] != first[1][0] && first[0][1] != first[0][2] && first[0][1] != again[0][1]);
    assert_eq!(first.map(|outputs| outputs[0]), again.map(|outputs| outputs[0]));
}

#[test]
fn draws_have_the_stated_means() {
    let seeded = |op| single(op, 22).attr("seed", 2.0);
    let logits = floats(&[1, 3], &[0.0, f32::NEG_INFINITY, 3f32.ln()]);
    let cases = [
        (seeded("RandomNormalLike").attr("mean", 5.0).attr("scale", 0.5).input(filled(0.0)), 5.0),
        (seeded("RandomUniform").attr("low", 2.0).attr("high", 3.0).attr("shape", [4000]), 2.5),
        (seeded("Bernoulli").input(filled(0.2)), 0.2),
        (seeded("Multinomial").attr("sample_size", 4000).input(logits), 1.5),
    ];
    for (node, expected) in cases {
        let found = mean(&node.run(1).unwrap()[0]);
        assert!((found - expected).abs() < 0.05, "{found} is not near {expected}");
    }
}

#[test]
fn dropout_scales_what_it_keeps() {
    let node = single("Dropout", 13).attr("seed", 3).input(filled(3.0)).input(Tensor::scalar(0.25f32));
    let outputs = node.input(Tensor::scalar(true)).run(2).unwrap();
    assert_close(&outputs[0], &outputs[1].where_(4.0, 0.0).unwrap());
    assert!((mean(&outputs[1]) - 0.75).abs() < 0.03);
    single("Dropout", 7).input(counting(&[2])).gives(&[counting(&[2]), floats(&[2], &[1.0, 1.0])]);
}
