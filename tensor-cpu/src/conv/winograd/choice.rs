//! Whether a layer is computed by Winograd's method, and with which tiles, by a rough count of cycles.

use super::tile::{METHODS, Method, tile_count};
use crate::conv::{RawFilter, Usage};
use crate::gemm::{Float, Narrowing, VECTORS_PER_CYCLE};
use crate::runtime::Machine;
use crate::simd::MAX_LANES;

/// A block of tiles spans whole dilations, so this bounds its size.
const MAX_DILATION: usize = 64;
/// The weights that one core reads from memory in a cycle: 11 to 15 GB/s at about 3 GHz.
const WEIGHTS_PER_CYCLE: f64 = 1.0;
/// The share of the shorter of fetching and multiplying that does not hide behind the longer.
const UNHIDDEN: f64 = 0.3;
/// The cycles to transform one point of one channel, measured on Zen 3.
const TRANSFORM_CYCLES: f64 = 0.45;
/// The cycles to fetch one input under one tap and round it to `bf16`, measured on Zen 5.
const ROUNDING_CYCLES: f64 = 0.3;
/// A method must cost at most this share of direct convolution, since the count is rough and its filters are larger.
const CLEAR_GAIN: f64 = 0.85;

/// A guess at the output's size, for a layer with so many `channels` whose size only a run will show.
fn likely_size(channels: usize, is_signal: bool) -> [usize; 2] {
    /// Networks tend to halve an image's sides as they double its channels. ResNet has 56 x 56 x 64, down to 7 x 7.
    const SIDE_TIMES_CHANNELS: usize = 56 * 64;
    const SHORTEST_SIDE: usize = 7;
    /// A signal is taken to have this many times fewer places, which errs towards the methods with smaller filters.
    const SIGNAL_SHORTNESS: usize = 8;
    let side = (SIDE_TIMES_CHANNELS / channels).max(SHORTEST_SIDE);
    if is_signal { [1, side * side / SIGNAL_SHORTNESS] } else { [side, side] }
}

/// The cheapest method for a layer, if any clearly beats direct convolution. Only the sizes of the weights are read.
pub(crate) fn choose(machine: &Machine, weights: &RawFilter, usage: Usage) -> Option<&'static Method> {
    let &RawFilter { inputs, outputs, .. } = weights;
    let (taps, dilations) = match weights.taps[..] {
        [x] => ([1, x.count], [1, x.dilation]),
        [y, x] => ([y.count, x.count], [y.dilation, x.dilation]),
        _ => return None,
    };
    let slides_by_one = weights.taps.iter().all(|taps| taps.stride == 1 && taps.dilation <= MAX_DILATION);
    let fills_vectors = weights.groups == 1 && weights.float == Float::F32 && inputs.min(outputs) >= MAX_LANES;
    if usage.is_direct || !slides_by_one || !fills_vectors {
        return None;
    }
    let size = usage.size.unwrap_or_else(|| likely_size(inputs.min(outputs), taps[0] == 1));
    let (images, channel_pairs) = (usage.images.unwrap_or(1) as f64, inputs as f64 * outputs as f64);

    // Either method multiplies a matrix of `rows` x `inputs` by one of `inputs` x `outputs` for each point or tap.
    let product_cycles = |matrices: usize, rows: f64, is_bf16: bool| {
        let weights = matrices as f64 * channel_pairs;
        let (speed, size) = if is_bf16 { (machine.units.bf16_speed(), 0.5) } else { (1, 1.0) };
        let multiply = rows * weights / (speed * VECTORS_PER_CYCLE * machine.isa.lanes()) as f64;
        let fetch = weights * size / WEIGHTS_PER_CYCLE;
        // Weights that serve one call are prepared first, which nothing hides.
        multiply.max(fetch) + multiply.min(fetch) * if usage.keep { UNHIDDEN } else { 1.0 }
    };
    let cycles = |method: &Method| {
        let [down, across] = [0, 1].map(|axis| tile_count(size[axis], method.outputs[axis], dilations[axis]) as f64);
        let (points, tiles) = (method.point_count(), images * down * across);
        product_cycles(points, tiles, false) + tiles * (points * (inputs + outputs)) as f64 * TRANSFORM_CYCLES
    };
    // The direct method skips the padding that a wide dilation reaches into. That is taken to keep the image's size.
    let inside = |axis: usize| {
        let reach = |tap: usize| tap.abs_diff(taps[axis] / 2) * (dilations[axis] - 1);
        (0..taps[axis]).map(|tap| size[axis].saturating_sub(reach(tap))).sum::<usize>() as f64 / taps[axis] as f64
    };
    // Only the direct method can be rounded: the transforms would magnify the errors.
    let narrowing = Narrowing::choose(machine, weights.float, [taps[0] * taps[1] * inputs, outputs], usage.keep);
    let (all_taps, pixels) = (taps[0] * taps[1], images * inside(0) * inside(1));
    let direct = product_cycles(all_taps, pixels, narrowing.is_some());
    let to_beat = match narrowing {
        // Rounding loses digits, so here it is the direct method that has to win.
        Some(Narrowing::Paired(_)) => direct + pixels * (all_taps * inputs) as f64 * ROUNDING_CYCLES,
        _ => CLEAR_GAIN * direct,
    };
    let best = METHODS.iter().filter(|method| method.taps == taps).min_by(|a, b| cycles(a).total_cmp(&cycles(b)))?;
    (cycles(best) < to_beat).then_some(best)
}
