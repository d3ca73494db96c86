//! Ops on strings. Each string is replaced by its rank among all those involved, which moves, compares and
//! sorts just as it does.

use crate::backend::dispatch;
use crate::op::Op;
use crate::op::infer::infer;
use crate::ops::Outputs;
use crate::tensor::construct::pick_strings;
use crate::{DType, Device, Result, Tensor, TensorType};

pub(crate) fn with_strings(op: &Op, inputs: &[&Tensor]) -> Result<Outputs<Tensor>> {
    let types = infer(op, &inputs.iter().map(|&input| input.into()).collect::<Vec<TensorType>>())?;
    let mut table: Vec<&String> = inputs.iter().filter_map(|input| input.buffer().strings()).flatten().collect();
    table.sort_unstable();
    table.dedup();

    let encode = |input: &&Tensor| match input.buffer().strings() {
        Some(strings) => {
            let codes: Vec<i64> =
                strings.iter().map(|text| table.partition_point(|other| *other < text) as i64).collect();
            Ok(Tensor::vector(codes).with_layout(input.layout().clone()))
        }
        None => input.to(&Device::UNPLACED),
    };
    let encoded = inputs.iter().map(encode).collect::<Result<Vec<_>>>()?;
    let outputs = dispatch::eager(op, &encoded.iter().collect::<Vec<_>>())?;

    let decode = |(output, ty): (Tensor, TensorType)| {
        if ty.dtype != DType::String {
            return Ok(output);
        }
        let codes = output.to_vec::<i64>()?;
        Tensor::from_strings(pick_strings(|| codes.iter().map(|&code| table[code as usize]))?, output.shape())
    };
    outputs.into_iter().zip(types).map(decode).collect()
}
