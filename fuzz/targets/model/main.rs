//! ONNX bytes, through the toolkit or through loading to a run on the CPU.
//!
//! The bits of the model's `model_version` say how it is treated, so that a finding is one self-contained file.

#![no_main]

mod mutate;

use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_onnx::proto::{GraphProto, ValueInfoProto};
use tensor_onnx::{Model, ModelFile, Options, Size, ValueInfo, ValueType, toolkit};

/// Initialisers become inputs, so that kernels run on them rather than folding.
const FED: i64 = 1;
/// Those inputs have symbolic sizes.
const SYMBOLIC: i64 = 2;
const UNOPTIMISED: i64 = 4;
const TOOLKIT: i64 = 8;

/// Turns the graph's initialisers into inputs, and gives their values. Every other one stays if `keeps_some`.
fn lift(graph: &mut GraphProto, is_symbolic: bool, keeps_some: bool) -> Vec<(String, Tensor)> {
    let mut inputs = Vec::new();
    graph.initializer.retain(|stored| {
        let Some(tensor) = stored.to_tensor().ok().filter(|_| !keeps_some || inputs.is_empty()) else { return true };
        let sizes = tensor.shape().iter().map(|&size| if is_symbolic { Size::Unknown } else { size.into() });
        graph.input.retain(|input| input.name != stored.name);
        graph.input.push(ValueInfoProto::new(stored.name(), &ValueType::tensor(tensor.dtype(), sizes)));
        inputs.push((stored.name().to_owned(), tensor));
        false
    });
    inputs
}

fn make_up(input: &ValueInfo) -> Result<Tensor> {
    let ValueType::Tensor { dtype: Some(dtype), shape: Some(shape) } = &input.ty else {
        return Ok(Tensor::scalar(1f32));
    };
    let shape: Vec<usize> = shape.iter().map(|size| if let Size::Fixed(size) = size { *size } else { 2 }).collect();
    match dtype {
        DType::String => Tensor::from_strings(vec!["1".into()], &[])?.broadcast_to(&shape),
        _ => Tensor::ones(&shape, *dtype),
    }
}

fn run(file: &ModelFile, mut inputs: Vec<(String, Tensor)>, optimise: bool) -> Result<()> {
    let model = Model::new(file, &tensor_cpu::device_with_threads(1), &Options::default().optimise(optimise))?;
    for input in model.inputs() {
        if inputs.iter().all(|(name, _)| *name != input.name) {
            inputs.push((input.name.clone(), make_up(input)?));
        }
    }
    let outputs = model.run(inputs)?;
    outputs.iter().filter_map(|(_, value)| value.as_tensor().ok()).try_for_each(|tensor| tensor.contiguous().map(drop))
}

fn rewrite(mut file: ModelFile, choice: i64) -> Result<()> {
    toolkit::check(&file);
    match choice % 4 {
        0 => toolkit::infer_shapes(&mut file).map(|_| drop(toolkit::print(file.proto(), std::io::sink()))),
        1 => toolkit::simplify(&mut file).map(|()| drop(toolkit::cost(&file))),
        2 => toolkit::inline_functions(&mut file),
        _ => toolkit::convert(&mut file, 7 + choice / 4 % 23),
    }
}

fn target(input: &[u8]) {
    let Ok(mut file) = ModelFile::from_bytes(input.to_vec()) else { return };
    let mode = file.proto().model_version() & i64::MAX;
    let (has, rest) = (|bit: i64| mode & bit != 0, mode >> 4);
    let graph = file.proto_mut().graph.get_or_insert_default();
    let inputs = if has(FED) { lift(graph, has(SYMBOLIC), rest % 3 == 1) } else { Vec::new() };
    let result = if has(TOOLKIT) { rewrite(file, rest) } else { run(&file, inputs, !has(UNOPTIMISED)) };
    let _ = result.map_err(|error| error.to_string());
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| tensor_fuzz::exercise(input, target));
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate::one(data, size, most, seed)
});
libfuzzer_sys::fuzz_crossover!(|a: &[u8], b: &[u8], out: &mut [u8], seed: u32| { mutate::two(a, b, out, seed) });
