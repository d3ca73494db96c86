//! Static quantisation. The nodes stay as they are, between DequantizeLinear and QuantizeLinear, and a runtime fuses the
//! three into one integer kernel.

use std::collections::{HashMap, HashSet};

use tensor_core::prelude::*;

use super::readers::{Reader, Usage};
use super::{Calibration, Channels, Writer, largest};
use crate::Result;
use crate::proto::{AttributeProto, GraphProto, NodeProto};
use crate::toolkit::walk::{self, input, int_or, standard_op};

/// Operators whose results get a range of their own if all their inputs are quantised, and those that keep their input's.
const MIXING: [&str; 4] = ["Add", "AveragePool", "Concat", "GlobalAveragePool"];
const MOVING: [&str; 6] = ["Flatten", "MaxPool", "Reshape", "Squeeze", "Transpose", "Unsqueeze"];

/// The scale and the `u8` zero point that cover a range and 0.
fn parameters([low, high]: [f32; 2]) -> (f32, u8) {
    /// Keeps the scale of a bias, which is the product of two others, a normal number.
    const MIN_SCALE: f32 = 1e-12;
    let scale = ((high.max(0.0) - low.min(0.0)) / 255.0).max(MIN_SCALE);
    (scale, (-low.min(0.0) / scale).round() as u8)
}

/// The inputs of a DequantizeLinear with a scale for each channel.
type PerChannel = [String; 3];

fn store(writer: &mut Writer, name: &str, codes: &Tensor, scales: Vec<f32>) -> Result<PerChannel> {
    let zeros = Tensor::zeros(&[scales.len()], codes.dtype())?;
    Ok([
        writer.store(&format!("{name}_codes"), codes)?,
        writer.store(&format!("{name}_scales"), &Tensor::vector(scales))?,
        writer.store(&format!("{name}_zeros"), &zeros)?,
    ])
}

pub(super) struct Codes {
    weight: PerChannel,
    /// For each reader that has a stored bias, by its output.
    biases: HashMap<String, PerChannel>,
}

impl Codes {
    pub fn new(
        writer: &mut Writer,
        name: &str,
        weight: &Channels,
        readers: &[Reader],
        calibration: &Calibration,
        stored_biases: HashMap<String, Tensor>,
        reduces_range: bool,
    ) -> Result<Self> {
        let reach = |row: &[f32]| largest(row).max(largest_pair(row, weight.shape[1]));
        // Depthwise kernels have wide sums.
        let is_depthwise = weight.shape[1] == 1 && readers.iter().all(|reader| int_or(reader.node, "group", 1) > 1);
        let (codes, scales) = match (is_depthwise, reduces_range) {
            (true, _) => weight.symmetric(127.0, largest),
            (false, true) => weight.symmetric(63.0, largest),
            (false, false) => weight.symmetric(127.0, reach),
        };
        let mut biases = HashMap::new();
        for Reader { node, .. } in readers {
            let (bias, range) = (stored_biases.get(input(node, 2)), calibration.range(input(node, 0)));
            let (Some(bias), Some(range)) = (bias.filter(|bias| bias.shape() == &weight.shape[..1]), range) else {
                continue;
            };
            let is_plain = ["alpha", "beta"]
                .iter()
                .all(|factor| walk::attribute(node, factor).is_none_or(|factor| factor.f() == 1.0));
            let shifts = mean_errors(weight, &codes, &scales, &calibration.channel_means(input(node, 0)));
            let bias_scales = Vec::from_iter(scales.iter().map(|scale| scale * parameters(range).0));
            let corrected = bias.to_vec::<f32>()?.into_iter().zip(shifts).map(|(bias, shift)| bias - shift);
            let steps = Vec::from_iter(corrected.zip(&bias_scales).map(|(bias, scale)| (bias / scale).round()));
            // A bias that is too large for its sums stays a float.
            if is_plain && steps.iter().all(|steps| steps.abs() < (i32::MAX / 2) as f32) {
                let codes = Tensor::vector(steps).cast(DType::I32)?;
                biases.insert(node.output[0].clone(), store(writer, input(node, 2), &codes, bias_scales)?);
            }
        }
        let codes = Tensor::from_vec(codes, &weight.shape)?;
        let codes = if codes.rank() == 2 { codes.t()? } else { codes };
        Ok(Self { weight: store(writer, name, &codes, scales)?, biases })
    }

    /// Writes the node again, on the codes.
    pub fn read(&self, writer: &mut Writer, node: &NodeProto, usage: Usage) {
        let mut dequantised = |[codes, scales, zeros]: &PerChannel, axis: bool| {
            writer.emit("DequantizeLinear", &[codes, scales, zeros], &[AttributeProto::new("axis", i64::from(axis))])
        };
        let mut node = node.clone();
        node.input[1] = dequantised(&self.weight, usage != Usage::Filters);
        if let Some(bias) = self.biases.get(&node.output[0]) {
            node.input[2] = dequantised(bias, false);
        }
        node.attribute.retain(|attribute| attribute.name() != "transB");
        writer.nodes.push(node);
    }
}

/// The largest sum of two neighbours among an output's weights, with their input channels innermost.
///
/// Signed codes are the ones that runtimes multiply fast. Without VNNI, ONNX Runtime adds the products of two such
/// neighbours in 16 bits, which is exact only while the two codes add up to no more than 128.
fn largest_pair(row: &[f32], inputs: usize) -> f32 {
    let (taps, pairs) = (row.len() / inputs, 0..row.len() / 2);
    let at = |index: usize| row[index % inputs * taps + index / inputs];
    pairs.fold(0.0, |largest, pair| largest.max((at(2 * pair) + at(2 * pair + 1)).abs()))
}

/// What rounding a weight adds to each of its outputs on average, given the `means` of its inputs. Pooling and later
/// layers do not average that away, as they do noise, so it is taken off the bias.
fn mean_errors(weight: &Channels, codes: &[i8], scales: &[f32], means: &[f32]) -> Vec<f32> {
    let (outputs, inputs, len) = (weight.shape[0], weight.shape[1], weight.values.len() / weight.shape[0]);
    let (groups, taps) = (means.len() / inputs, len / inputs);
    let shift = |(output, (values, codes)): (usize, (&[f32], &[i8]))| {
        let errors = values.iter().zip(codes).map(|(value, &code)| f32::from(code) * scales[output] - value);
        let own =
            means.iter().skip(output * groups / outputs * inputs).flat_map(|mean| std::iter::repeat_n(mean, taps));
        errors.zip(own).map(|(error, mean)| error * mean).sum()
    };
    weight.rows().zip(codes.chunks(len)).enumerate().map(shift).collect()
}

/// Puts QuantizeLinear and DequantizeLinear around the nodes that give `rewritten`, and the cheap ones between them.
pub(super) fn quantise_activations(
    graph: &mut GraphProto,
    calibration: &Calibration,
    rewritten: &HashSet<String>,
    writer: &mut Writer,
) -> Result<()> {
    let (clamps, outputs) = (clamps(graph, calibration), graph.output.iter().map(|output| output.name().to_owned()));
    let outputs: HashSet<String> = outputs.collect();
    // The values that all their readers get quantised, with their ranges, and those that only products do.
    let (mut quantised, mut for_products) = (HashMap::<String, [f32; 2]>::new(), HashMap::new());
    for mut node in std::mem::take(&mut graph.node) {
        let (op, x, y) =
            (standard_op(&node), input(&node, 0).to_owned(), node.output.first().cloned().unwrap_or_default());
        if quantised.contains_key(&y) {
            // It is a clamp that the node before it has absorbed.
            continue;
        }
        let (is_product, is_moving) = (rewritten.contains(&y), MOVING.contains(&op) && quantised.contains_key(&x));
        // A matrix product turns its sums straight into floats.
        let is_mixing = (is_product && op == "Conv")
            || (MIXING.contains(&op) && node.input.iter().all(|name| quantised.contains_key(name)));
        if let Some(range) = calibration.range(&x).filter(|_| is_product && !quantised.contains_key(&x)) {
            if !for_products.contains_key(&x) {
                for_products.insert(x.clone(), round_trip(writer, &x, range)?);
            }
            node.input[0].clone_from(&for_products[&x]);
        }
        let result = clamps.get(&y).filter(|clamped| is_mixing && !outputs.contains(*clamped)).unwrap_or(&y);
        let range =
            if is_moving { quantised.get(&x).copied() } else { calibration.range(result).filter(|_| is_mixing) };
        let Some(range) = range.filter(|_| node.output.len() == 1 && !outputs.contains(result)) else {
            writer.nodes.push(node);
            continue;
        };
        let exact = writer.names.fresh(&format!("{y}_exact"));
        writer.nodes.push(NodeProto { output: vec![exact.clone()], ..node });
        round_trip(writer, &exact, range)?;
        writer.nodes.last_mut().into_iter().for_each(|last| last.output = vec![result.clone()]);
        quantised.insert(result.clone(), range);
    }
    graph.node.append(&mut writer.nodes);
    graph.initializer.append(&mut writer.stored);
    walk::prune(graph, &HashSet::new());
    Ok(())
}

fn round_trip(writer: &mut Writer, x: &str, range: [f32; 2]) -> Result<String> {
    let (scale, zero) = parameters(range);
    let scale = writer.store(&format!("{x}_scale"), &Tensor::scalar(scale))?;
    let zero = writer.store(&format!("{x}_zero"), &Tensor::scalar(zero))?;
    let codes = writer.emit("QuantizeLinear", &[x, &scale, &zero], &[]);
    Ok(writer.emit("DequantizeLinear", &[&codes, &scale, &zero], &[]))
}

/// For each value that only a Relu or a Clip reads, that node's output. Quantising to its range clamps just as well, if the
/// range has 0 in it.
fn clamps(graph: &GraphProto, calibration: &Calibration) -> HashMap<String, String> {
    let mut readers: HashMap<&str, usize> = graph.output.iter().map(|output| (output.name(), 1)).collect();
    graph.node.iter().flat_map(walk::reads).for_each(|name| *readers.entry(name).or_default() += 1);
    let stored: HashSet<&str> = walk::stored_names(graph).chain([""]).collect();
    let clamp = |node: &NodeProto| {
        let ([x, bounds @ ..], [y]) = (&node.input[..], &node.output[..]) else { return None };
        let [low, high] = calibration.range(y)?;
        let is_fixed = bounds.iter().all(|bound| stored.contains(bound.as_str()));
        let is_clamp =
            standard_op(node) == "Relu" || (standard_op(node) == "Clip" && is_fixed && low <= 0.0 && high >= 0.0);
        (is_clamp && readers.get(x.as_str()) == Some(&1)).then(|| (x.clone(), y.clone()))
    };
    graph.node.iter().filter_map(clamp).collect()
}
