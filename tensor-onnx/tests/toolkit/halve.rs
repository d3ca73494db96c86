//! Converting to `f16`.

use tensor_core::prelude::*;
use tensor_onnx::toolkit;

use crate::{assert_near, floats, graph, model, run};

#[test]
fn products_become_f16_and_what_would_overflow_does_not() {
    let text = "g (float[1, 2] x, float[1, 2] hidden) => (float[1, 2] normed, float[1, 2] weights)
        <float[2, 2] w = {100, 0, 0, 100}, float two = {2}, float tiny = {1e-12}, float lowest = {-3e38}> {
        big = MatMul (x, w)  squares = Pow (big, two)  mean = ReduceMean (squares)
        shifted = Add (mean, tiny)  root = Sqrt (shifted)  normed = Div (big, root)
        mask = Mul (hidden, lowest)  masked = Add (big, mask)  weights = Softmax (masked) }";
    let mut file = model(13, text);
    assert_eq!(toolkit::convert_to_f16(&mut file, &[]).unwrap(), 1);
    let stored = graph(&file).initializer.iter().filter(|tensor| tensor.dims.len() == 2);
    assert_eq!(Vec::from_iter(stored.map(|tensor| tensor.to_tensor().unwrap().dtype())), [DType::F16]);
    let outputs = run(&file, &[floats(&[1, 2], &[7.0, -1.0]), floats(&[1, 2], &[1.0, 1.0])]);
    assert_near(&outputs.concat(), &[1.4, -0.2, 0.5, 0.5], 1e-3);
}

#[test]
fn branches_are_converted_and_scales_and_excluded_nodes_are_not() {
    let text =
        "g (float[1, 1, 1] x, bool c) => (float[1, 1, 4] y) <float[1, 2, 2] w = {1, 2, 3, 4}, float[3] s = {1, 1, 2}> {
        wide = Concat <axis = 2> (x, x)
        chosen = If <then_branch = t () => (float[1, 1, 2] a) { [inner] a = MatMul (wide, w) },
                     else_branch = e () => (float[1, 1, 2] b) { b = Neg (wide) }> (c)
        [outer] again = MatMul (chosen, w)  y = Resize (again, , s) }";
    for (excluded, count) in [(&[][..], 3), (&["inner"], 2)] {
        let mut file = model(13, text);
        assert_eq!(toolkit::convert_to_f16(&mut file, excluded).unwrap(), count);
        assert_eq!(run(&file, &[floats(&[1, 1, 1], &[1.0]), Tensor::scalar(true)]), [[22.0, 22.0, 32.0, 32.0]]);
    }
}
