//! Weights in 8 bits, whose activations are quantised as a run meets them.

use std::collections::HashMap;

use tensor_core::prelude::*;

use super::readers::Usage;
use super::{Channels, Writer, largest};
use crate::Result;
use crate::proto::NodeProto;
use crate::toolkit::walk::input;

/// The code of zero in an unsigned weight.
const UNSIGNED_ZERO: u8 = 128;

pub(super) struct Codes {
    codes: String,
    /// One for each channel, shaped to broadcast against a product's result.
    scales: String,
    zero: Option<String>,
    /// Whether the codes are a table's rows, which a product has to transpose.
    is_table: bool,
    dtype: DType,
    rank: usize,
}

impl Codes {
    pub fn new(
        writer: &mut Writer,
        name: &str,
        weight: &Channels,
        usages: &[Usage],
        reduces_range: bool,
    ) -> Result<Self> {
        let (is_table, is_multiplied) =
            (usages.contains(&Usage::Table), usages.iter().any(|&usage| usage != Usage::Table));
        let (rank, (codes, scales)) =
            (weight.shape.len(), weight.symmetric(if reduces_range && is_multiplied { 63.0 } else { 127.0 }, largest));
        // Runtimes have ConvInteger only for unsigned codes. For a matrix, see `QuantizeOptions::reduce_range`.
        let is_unsigned = rank > 2 || (is_multiplied && !reduces_range);
        let codes = match is_unsigned {
            true => Tensor::from_vec(
                codes.into_iter().map(|code| UNSIGNED_ZERO.wrapping_add_signed(code)).collect(),
                &weight.shape,
            )?,
            false => Tensor::from_vec(codes, &weight.shape)?,
        };
        let codes = if rank == 2 && !is_table { codes.t()? } else { codes };
        let scales = Tensor::vector(scales).along(0, rank - 1)?;
        Ok(Self {
            codes: writer.store(&format!("{name}_codes"), &codes)?,
            scales: writer.store(&format!("{name}_scales"), &scales)?,
            zero: is_unsigned
                .then(|| writer.store(&format!("{name}_zero"), &Tensor::scalar(UNSIGNED_ZERO)))
                .transpose()?,
            is_table,
            dtype: weight.dtype,
            rank,
        })
    }

    /// Writes the nodes that replace `node`. `activations` has the codes, scale and zero point of those that its graph
    /// quantises already.
    pub fn read(
        &self,
        writer: &mut Writer,
        node: &NodeProto,
        usage: Usage,
        activations: &mut HashMap<String, [String; 3]>,
    ) -> Result<()> {
        if usage == Usage::Table {
            return self.look_up(writer, input(node, 1));
        }
        let x = input(node, 0);
        if !activations.contains_key(x) {
            let (floats, parts) = (writer.cast(x, self.dtype, DType::F32)?, ["codes", "scale", "zero"]);
            let parts = parts.map(|part| writer.names.fresh(&format!("{x}_{part}")));
            writer.nodes.push(NodeProto::new("DynamicQuantizeLinear", [&*floats], parts.iter().map(String::as_str)));
            activations.insert(x.into(), parts);
        }
        let [x, scale, zero] = &activations[x];
        let codes = if self.is_table { writer.emit("Transpose", &[&self.codes], &[]) } else { self.codes.clone() };
        let operands = Vec::from_iter([x, &codes, zero].into_iter().chain(&self.zero).map(String::as_str));
        let sums = match usage {
            Usage::Filters => writer.emit("ConvInteger", &operands, &node.attribute),
            _ => writer.emit("MatMulInteger", &operands, &[]),
        };
        let (scale, floats) =
            (writer.emit("Mul", &[scale, &self.scales], &[]), writer.cast(&sums, DType::I32, DType::F32)?);
        let product = writer.emit("Mul", &[&floats, &scale], &[]);
        let product = writer.cast(&product, DType::F32, self.dtype)?;
        writer.finish(product, node, self.dtype, self.rank)
    }

    fn look_up(&self, writer: &mut Writer, indices: &str) -> Result<()> {
        let rows = writer.emit("Gather", &[&self.codes, indices], &[]);
        let mut steps = writer.cast(&rows, DType::I8, DType::F32)?;
        if let Some(zero) = &self.zero {
            let zero = writer.cast(zero, DType::U8, DType::F32)?;
            steps = writer.emit("Sub", &[&steps, &zero], &[]);
        }
        let column = writer.store("column", &Tensor::vector([-1i64, 1]))?;
        let scales = writer.emit("Reshape", &[&self.scales, &column], &[]);
        let scales = writer.emit("Gather", &[&scales, indices], &[]);
        let rows = writer.emit("Mul", &[&steps, &scales], &[]);
        writer.cast(&rows, DType::F32, self.dtype).map(drop)
    }
}
