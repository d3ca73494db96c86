//! How a product is dealt out to workgroups and threads, and choosing among the ways.

use tensor_core::{DType, Result};

use super::{Product, Right};
use crate::kernels::team::share_of;
use crate::runtime::Context;
use crate::shader::template;

/// Up to this many rows, a product is bound by reading its right operand, and tiles would be mostly empty.
pub(crate) const FEW_ROWS: usize = 8;

/// Workgroups enough for one on each core of a large GPU.
const BUSY_GROUPS: usize = 128;

/// A part of the depth is at least this long, so that its sums outweigh writing and reading them.
const LEAST_SHARE: usize = 512;

/// And at most this long, which bounds the time of a workgroup and the rounding error.
const MAX_SHARE: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Tiling {
    /// Threads `across` by `down`, each with `rows` by `quads` of four columns in registers.
    Tiles { across: usize, down: usize, rows: usize, quads: usize },
    /// Threads `across` quads of columns by `deep` along the depth, for `rows` rows.
    Stream { across: usize, deep: usize, rows: usize },
    /// Four times `threads`, the likely size of a subgroup, with 64 by 64 results in cooperative matrices of this `side`.
    Matrices { side: usize, threads: usize, is_half: bool },
}

/// From 128 by 128 results down to 32 by 32. All fit WebGPU's least workgroup memory.
const TILES: [Tiling; 5] = [
    Tiling::Tiles { across: 16, down: 16, rows: 8, quads: 2 },
    Tiling::Tiles { across: 8, down: 8, rows: 8, quads: 2 },
    Tiling::Tiles { across: 8, down: 16, rows: 8, quads: 1 },
    Tiling::Tiles { across: 16, down: 8, rows: 4, quads: 1 },
    Tiling::Tiles { across: 8, down: 8, rows: 4, quads: 1 },
];

/// Whether the operands are, or may be rounded to, `f16`.
fn is_half(context: &Context, product: &Product) -> bool {
    let dtype = product.a.dtype;
    context.abilities.f16 && (dtype == DType::F16 || (dtype == DType::F32 && context.options.f16))
}

/// The tilings that can run `product`, the likeliest to be quickest first.
fn candidates(context: &Context, product: &Product) -> Vec<Tiling> {
    let (sizes @ [_, rows, ..], abilities) = (product.sizes(), &context.abilities);
    if rows <= FEW_ROWS {
        let shapes = if product.is_right_deep() { [(4, 32), (8, 16), (2, 64)] } else { [(8, 32), (16, 16), (4, 64)] };
        // With four rows, the sums of more than 128 threads would take all of WebGPU's least workgroup memory.
        let (rows, most) = if rows == 1 { (1, 256) } else { (4, 128) };
        return shapes.map(|(across, deep)| Tiling::Stream { across, deep: (most / across).min(deep), rows }).into();
    }
    // The time is about the rounds that the cores make, by the results of a tile, by the cost of each multiplication
    // with its share of the reads from workgroup memory.
    let cores = if abilities.is_software { 1 } else { BUSY_GROUPS };
    let cost = |tiling: &Tiling| {
        let ([height, width], Tiling::Tiles { rows, quads, .. }) = (tiling.extent(), *tiling) else { return 0 };
        tiling.groups(sizes).max(cores) as u64 * (height * width * (64 + 64 / quads + 256 / rows)) as u64
    };
    let mut tilings = TILES.to_vec();
    let halves = abilities.matrix_f16.filter(|_| is_half(context, product));
    if let Some(side) = halves.or(abilities.matrix_f32).filter(|_| product.zeros.is_none() && rows >= 32) {
        tilings.push(Tiling::Matrices { side, threads: abilities.subgroup_size, is_half: halves.is_some() });
    }
    tilings.sort_by_key(cost);
    tilings
}

/// The quickest tiling, as measured on the first product of this kind and about this size, or else the likeliest.
pub(super) fn choose(context: &Context, product: &Product) -> Result<Tiling> {
    let tilings = candidates(context, product);
    #[cfg(test)]
    if let Some(forced) = context.options.tiling {
        return Ok(tilings[forced % tilings.len()]);
    }
    #[cfg(not(target_arch = "wasm32"))]
    if context.options.tune.unwrap_or(!context.abilities.is_software) {
        return tuned(context, product, &tilings);
    }
    Ok(tilings[0])
}

#[cfg(not(target_arch = "wasm32"))]
fn tuned(context: &Context, product: &Product, tilings: &[Tiling]) -> Result<Tiling> {
    /// Below this many multiplications, the launch takes longer than any tiling.
    const SMALL: usize = 1 << 21;
    const TRIALS: usize = 3;
    let sizes = product.sizes();
    if sizes.iter().product::<usize>() < SMALL {
        return Ok(tilings[0]);
    }
    let right = match &product.b {
        Right::Strided(view) | Right::Blocks(_, view, _) => view.dtype,
    };
    let kind = (product.a.dtype, right, product.guards.len(), product.is_right_deep(), context.options.f16);
    let time =
        |&tiling: &Tiling| (0..TRIALS).map(|_| context.time(&mut || product.run_with(context, tiling))).collect();
    let quickest = context.disk.choice((kind, sizes.map(usize::next_power_of_two), tilings), tilings.len(), || {
        Ok(crate::runtime::timing::quickest(&tilings.iter().map(time).collect::<Result<Vec<_>>>()?))
    });
    Ok(tilings[quickest?])
}

impl Tiling {
    /// The rows and the columns of a workgroup.
    fn extent(self) -> [usize; 2] {
        match self {
            Self::Tiles { across, down, rows, quads } => [down * rows, across * quads * 4],
            Self::Stream { across, rows, .. } => [rows, across * 4],
            Self::Matrices { .. } => [64, 64],
        }
    }

    fn groups(self, [batch, rows, cols, _]: [usize; 4]) -> usize {
        batch * rows.div_ceil(self.extent()[0]) * cols.div_ceil(self.extent()[1])
    }

    /// How much of the depth one workgroup sums, if a second pass adds up the parts. That is paid for only if most of
    /// the GPU would be idle.
    pub fn share(self, sizes @ [.., depth]: [usize; 4]) -> usize {
        let least = if matches!(self, Self::Stream { .. }) { 8 * LEAST_SHARE } else { LEAST_SHARE };
        let parts = Some((BUSY_GROUPS / self.groups(sizes)).min(depth / least)).filter(|&parts| parts >= 4);
        depth.div_ceil(parts.unwrap_or(1)).next_multiple_of(64).min(MAX_SHARE)
    }

    /// The same if the dispatch joins its own parts, as a streaming one can. A part is then worth two turns of its loop.
    pub fn joined_share(self, product: &Product) -> Option<usize> {
        let sizes @ [.., depth] = product.sizes();
        let share = share_of(depth, self.groups(sizes), 2 * self.stride(product)?);
        (share < depth && share <= MAX_SHARE).then_some(share)
    }

    /// The codes in sixteen bytes, if a streaming thread reads that many at once.
    fn wide_codes(self, product: &Product) -> Option<usize> {
        let (Self::Stream { .. }, Right::Blocks(format, ..)) = (self, &product.b) else { return None };
        (format.block * format.bits).is_multiple_of(128).then_some(128 / format.bits)
    }

    /// The depth that a streaming workgroup covers in one turn.
    fn stride(self, product: &Product) -> Option<usize> {
        let Self::Stream { deep, .. } = self else { return None };
        Some(deep * self.wide_codes(product).unwrap_or(4))
    }

    /// Each part sums `share` of the depth. Unless they `are_joined`, each writes its own sums.
    pub fn launch(self, context: &Context, product: &Product, share: usize, are_joined: bool) -> Result<()> {
        let (groups, [height, width]) = (self.groups(product.sizes()) * product.shape[0], self.extent());
        let (template, threads) = match self {
            Self::Tiles { across, down, .. } => (template!("tiles", "staging", "operands"), across * down),
            Self::Stream { across, deep, .. } => (template!("stream", "operands"), across * deep),
            Self::Matrices { threads, .. } => (template!("matrices", "staging", "operands"), 4 * threads),
        };
        let wide_codes = self.wide_codes(product);
        let mut launch = product.describe(context, template, share, wide_codes.is_some())?;
        launch
            .define("HEIGHT", height)
            .define("WIDTH", width)
            .define("A_LOADS", 4 * height / threads)
            .define("B_LOADS", 4 * width / threads);
        let turns = match self {
            Self::Tiles { across, rows, quads, .. } => {
                launch.define("ACROSS", across).define("ROWS", rows).define("QUADS", quads);
                launch.define("HALVES", is_half(context, product)).define("PACKED_DOT", context.abilities.packed_dot);
                share / 2
            }
            Self::Stream { deep, .. } => {
                launch.define("WORD_QUADS", wide_codes.unwrap_or(0) / 16).use_mailbox(are_joined);
                share / deep + deep
            }
            Self::Matrices { side, is_half, .. } => {
                launch.define("SIDE", side).define("SIDE_16", side == 16).define("SPAN", 32 / side);
                launch.define("HALVES", is_half).define("SUBGROUPS", true);
                share / 2
            }
        };
        launch.run(groups, threads, turns)
    }
}
