//! `GroupQueryAttention`. The queries are 0, so an output is the mean of the values that it sees. Which those are, and
//! the positions of keys, are as in ONNX Runtime 1.32.

use tensor_core::prelude::*;

use crate::build::*;

/// A tensor of `shape` and a last axis of 2, which holds each value twice.
fn pairs(shape: &[usize], values: &[f32]) -> Tensor {
    floats(shape, values).unsqueeze(-1).unwrap().repeat([vec![1; shape.len()], vec![2]].concat()).unwrap()
}

/// One head, with `new` and `past` as both keys and values, for entries that end up `lengths` long.
fn step(queries: usize, new: &[f32], past: &[f32], lengths: &[i32]) -> Single {
    let batch = lengths.len();
    let (new, past) = (pairs(&[batch, new.len() / batch], new), pairs(&[batch, 1, past.len() / batch], past));
    let node = single("com.microsoft.GroupQueryAttention", 1).attr("num_heads", 1).attr("kv_num_heads", 1);
    node.input(Tensor::zeros(&[batch, queries, 2], DType::F32).unwrap())
        .input(new.clone())
        .input(new)
        .input(past.clone())
        .input(past)
        .input(Tensor::vector(lengths).sub(1).unwrap())
        .input(Tensor::scalar(*lengths.iter().max().unwrap()))
}

#[test]
fn with_no_keys_of_its_own_a_layer_attends_to_the_cache_as_it_is() {
    let cache = [2.0, 4.0, 9.0];
    step(3, &[], &cache, &[3]).gives(&[pairs(&[1, 3], &[2.0, 3.0, 5.0]), pairs(&[1, 1, 3], &cache)]);
    step(1, &[], &cache, &[3]).gives(&[pairs(&[1, 1], &[5.0]), pairs(&[1, 1, 3], &cache)]);
    step(1, &[], &cache, &[3]).attr("local_window_size", 2).gives(&[pairs(&[1, 1], &[6.5])]);
    let ragged = [pairs(&[2, 1], &[5.0, 3.0]), pairs(&[2, 1, 3], &[2.0, 4.0, 9.0, 2.0, 4.0, 0.0])];
    step(1, &[], &cache.repeat(2), &[3, 2]).gives(&ragged);
}

#[test]
fn keys_that_fit_neither_the_queries_nor_the_cache_are_refused() {
    assert!(step(2, &[1.0], &[2.0, 4.0], &[3]).run(1).is_err());
    assert!(step(1, &[], &[2.0, 4.0], &[3]).run(1).is_err());
}

#[test]
fn the_padding_of_a_first_prompt_is_not_attended_to() {
    let prompt = step(3, &[2.0, 4.0, 9.0].repeat(2), &[], &[3, 1]);
    prompt.gives(&[pairs(&[2, 3], &[2.0, 3.0, 5.0, 2.0, 2.0, 2.0])]);
    prompt.clone().attr("causal", 0).gives(&[pairs(&[2, 3], &[5.0, 5.0, 5.0, 2.0, 2.0, 2.0])]);
    prompt.attr("local_window_size", 2).gives(&[pairs(&[2, 3], &[2.0, 3.0, 6.5, 2.0, 2.0, 0.0])]);
}

#[test]
fn a_first_prompt_counts_from_its_first_position_and_later_steps_read_all() {
    // With these tables a rotation multiplies a key by its position.
    let keys = |step: Single, positions: Tensor| {
        let step = step.attr("do_rotary", 1).input(counting(&[10, 1])).input(floats(&[10, 1], &[0.0; 10]));
        step.input(positions).run(2).unwrap().remove(1)
    };
    let first = keys(step(2, &[1.0; 4], &[], &[2, 2]), tensor(&[2, 2], &[5i64, 9, 7, 3]));
    assert_close(&first, &pairs(&[2, 1, 2], &[5.0, 6.0, 5.0, 6.0]));
    let later = keys(step(2, &[1.0; 2], &[1.0], &[3]), tensor(&[1, 2], &[5i64, 9]));
    assert_close(&later, &pairs(&[1, 1, 3], &[1.0, 5.0, 9.0]));
}
