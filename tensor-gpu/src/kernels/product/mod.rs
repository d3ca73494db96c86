//! Matrix products and convolutions, which are all one contraction of strided views.
//!
//! The axes of a [`Product`] are its batch, rows, columns and inner axes. A convolution's left operand is a view of its
//! input's windows, so nothing is unfolded in memory.

mod conv;
mod direct;
mod prologue;
mod tiling;
mod weights;

use std::ops::Range;

use tensor_core::op::{Axes, Binary, BlockFormat, Instr, Op, Program, Reduction};
use tensor_core::{DType, Result};

pub(super) use self::conv::{Slide, slide};
pub(crate) use self::prologue::FEW_WEIGHTS;
use self::prologue::Prologue;
pub(super) use self::prologue::Source;
pub(crate) use self::tiling::FEW_ROWS;
use self::tiling::Tiling;
pub(crate) use self::weights::pack;
use super::map::dense_copy;
use super::reduce::reduce;
use super::{MAX_SPATIAL, is_single, no_kernel};
use crate::runtime::{Context, Shape, View};
use crate::shader::{Access, Formula, Guard, Lanes, Launch, Space, Template, fits, fits_with_mailbox};

/// The type of the sums of `op`, if it is a product that the tiled kernels have for a left operand of `dtype`.
pub(super) fn result(op: &Op, dtype: DType) -> Option<DType> {
    let float = Some(dtype).filter(|&dtype| is_single(dtype));
    match op {
        Op::MatMul => float,
        Op::Conv(conv) | Op::ConvTranspose(conv) | Op::ConvWeightsGrad { conv, .. }
            if conv.axes.len() <= MAX_SPATIAL =>
        {
            float
        }
        Op::IntMatMul => Some(DType::I32),
        Op::IntConv(conv) if conv.axes.len() <= MAX_SPATIAL => Some(DType::I32),
        Op::BlockMatMul(format) if (format.block * format.bits).is_multiple_of(32) => float,
        _ => None,
    }
}

/// Records a product whose sums go through `finish`, whose operands have the shape of `out`.
pub(super) fn run(context: &Context, op: &Op, inputs: &[View], finish: &Formula, out: &View) -> Result<()> {
    match (op, inputs) {
        (Op::MatMul, [a, b]) if !is_single(a.dtype) => elementwise(context, a, b, out),
        (Op::MatMul | Op::IntMatMul, [a, b, zeros @ ..]) => matmul((a, None), b, zeros, finish, out).run(context),
        (Op::BlockMatMul(format), [a, codes, tables @ ..]) => {
            blocks(context, *format, (a, None), codes, tables, finish, out)?.run(context)
        }
        (Op::Conv(conv) | Op::IntConv(conv), [x, w, zeros @ ..]) => {
            conv::forward(context, conv, [x, &weights::arranged(context, op, w)?], zeros, finish, out)
        }
        (Op::ConvTranspose(conv), [x, w]) => {
            conv::transposed(context, conv, [x, &weights::arranged(context, op, w)?], finish, out)
        }
        (Op::ConvWeightsGrad { conv, .. }, [x, grad]) => conv::weights_gradient(context, conv, [x, grad], finish, out),
        _ => Err(no_kernel(op)),
    }
}

/// As [`run`], for a matrix product whose left operand `source` makes of `inputs`. `rest` are its other operands.
pub(super) fn run_after(
    context: &Context,
    (source, inputs): (Source, &[View]),
    op: &Op,
    rest: &[View],
    finish: &Formula,
    out: &View,
) -> Result<()> {
    let is_one_pass = fits(context, inputs.iter().chain(rest).chain(&finish.operands).chain([out]));
    match (source.inlined(inputs, out).filter(|_| is_one_pass), op, rest) {
        (Some((a, prologue)), Op::MatMul, [b]) => matmul((&a, Some(&prologue)), b, &[], finish, out).run(context),
        (Some((a, prologue)), Op::BlockMatMul(format), [codes, tables @ ..]) => {
            blocks(context, *format, (&a, Some(&prologue)), codes, tables, finish, out)?.run(context)
        }
        _ => super::finished_product(context, op, &[&[source.computed(context, inputs)?], rest].concat(), finish, out),
    }
}

/// A product of integers or doubles, as a sum over broadcast views.
fn elementwise(context: &Context, a: &View, b: &View, out: &View) -> Result<()> {
    let operands = vec![a.unsqueezed(a.rank()), b.unsqueezed(b.rank() - 2)];
    let (shape, out) = (View::common_shape(&operands), out.unsqueezed(out.rank() - 1));
    let program = Program::from([Instr::Input(0), Instr::Input(1), Instr::Binary(Binary::Mul, 0, 1)]);
    reduce(
        context,
        Reduction::Sum,
        &shape,
        &Formula { program, own: None, operands },
        &Formula::identity(out.dtype),
        &out,
    )
}

/// The axes of a product by their part in it, each list outermost first.
#[derive(Clone)]
struct Roles {
    batch: Axes,
    row: Axes,
    col: Axes,
    /// The last axes of the shape.
    inner: Range<usize>,
}

#[derive(Clone)]
enum Right {
    Strided(View),
    /// Row-major words of codes, scales and perhaps zeros.
    Blocks(BlockFormat, View, Vec<View>),
}

/// Every view has `shape`, whose first axis, of size 1, is where the inner axes may be split into parts.
#[derive(Clone)]
struct Product {
    shape: Shape,
    roles: Roles,
    a: View,
    /// What is done to `a` first. Only the streaming kernel has one.
    prologue: Option<Prologue>,
    /// Where one of these is out of range, `a` counts as zero.
    guards: Vec<Guard>,
    b: Right,
    /// For bytes: what is subtracted from `a` and from `b`.
    zeros: Option<[View; 2]>,
    finish: Formula,
    out: View,
}

/// A left operand, and its prologue.
type Left<'a> = (&'a View, Option<&'a Prologue>);

fn matmul((a, prologue): Left, b: &View, zeros: &[View], finish: &Formula, out: &View) -> Product {
    let (rank, depth) = (out.rank(), a.shape[a.rank() - 1]);
    let shape: Shape = [1].into_iter().chain(out.shape.iter().copied()).chain([depth]).collect();
    let [row, col, inner] = [rank - 1, rank, rank + 1];
    let place = |view: &View, last: [usize; 2]| {
        let own: Shape = out.shape[..rank - 2].iter().copied().chain(last.map(|axis| shape[axis])).collect();
        view.broadcast(&own).placed(&shape, (1..row).chain(last))
    };
    let (a, b) = (place(a, [row, inner]), place(b, [inner, col]));
    let zeros = <&[View; 2]>::try_from(zeros).ok().map(|[a, b]| [place(a, [row, col]), place(b, [row, col])]);
    // Matrices that share their right operand are one tall matrix.
    let is_shared =
        |&axis: &usize| b.strides[axis] == 0 && zeros.as_ref().is_none_or(|[_, zero]| zero.strides[axis] == 0);
    let (rows, batch): (Axes, Axes) = (1..col).partition(|axis| *axis == row || is_shared(axis));
    Product {
        roles: Roles { batch, row: rows, col: [col].into_iter().collect(), inner: inner..inner + 1 },
        finish: finish.viewed(|view| place(view, [row, col])),
        out: place(out, [row, col]),
        prologue: prologue.map(|prologue| prologue.viewed(|view| place(view, [row, inner]))),
        guards: Vec::new(),
        b: Right::Strided(b),
        a,
        zeros,
        shape,
    }
}

fn blocks(
    context: &Context,
    format: BlockFormat,
    (a, prologue): Left,
    codes: &View,
    tables: &[View],
    finish: &Formula,
    out: &View,
) -> Result<Product> {
    let plain = |view: &View| match view.offset == 0 && view.merged_stride(0..view.rank()) == Some(1) {
        true => Ok(view.clone()),
        false => dense_copy(context, view, view.dtype, None),
    };
    let words = View::dense(plain(codes)?.slab, DType::U32, &[codes.len() / 4], None);
    let (rank, depth) = (out.rank(), a.shape[a.rank() - 1]);
    let shape: Shape = [1].into_iter().chain(out.shape.iter().copied()).chain([depth]).collect();
    let deep = |view: &View| view.placed(&shape, (1..rank).chain([rank + 1]));
    Ok(Product {
        roles: Roles {
            batch: Axes::new(),
            row: (1..rank).collect(),
            col: [rank].into_iter().collect(),
            inner: rank + 1..rank + 2,
        },
        a: deep(a),
        prologue: prologue.map(|prologue| prologue.viewed(deep)),
        guards: Vec::new(),
        b: Right::Blocks(format, words, tables.iter().map(plain).collect::<Result<_>>()?),
        zeros: None,
        finish: finish.viewed(|view| view.placed(&shape, 1..=rank)),
        out: out.placed(&shape, 1..=rank),
        shape,
    })
}

impl Product {
    /// The batch, the rows, the columns and the depth.
    fn sizes(&self) -> [usize; 4] {
        let Roles { batch, row, col, inner } = &self.roles;
        [batch, row, col, &inner.clone().collect()].map(|axes| axes.iter().map(|&axis| self.shape[axis]).product())
    }

    /// All that it reads and writes.
    fn views(&self) -> impl Iterator<Item = &View> {
        let (right, tables) = match &self.b {
            Right::Strided(b) => (b, &[][..]),
            Right::Blocks(_, words, tables) => (words, &tables[..]),
        };
        let before = self.prologue.iter().flat_map(|prologue| &prologue.formula.operands);
        let others = tables.iter().chain(self.zeros.iter().flatten()).chain(before).chain(&self.finish.operands);
        [&self.a, right, &self.out].into_iter().chain(others)
    }

    fn sum_type(&self) -> DType {
        if self.zeros.is_some() { DType::I32 } else { DType::F32 }
    }

    /// The least step through memory along any of `axes`.
    fn closest(&self, view: &View, axes: impl IntoIterator<Item = usize>) -> usize {
        let last = axes.into_iter().filter(|&axis| self.shape[axis] > 1).last();
        last.map_or(usize::MAX, |axis| view.strides[axis].unsigned_abs())
    }

    /// Whether the right operand is best read along the inner axes.
    fn is_right_deep(&self) -> bool {
        match &self.b {
            Right::Strided(b) if self.zeros.is_none() => {
                self.closest(b, self.roles.inner.clone()) < self.closest(b, self.roles.col.iter().copied())
            }
            _ => true,
        }
    }

    fn run(&self, context: &Context) -> Result<()> {
        match direct::suited(context, self) {
            Some(b) => direct::run(context, self, b),
            None => self.run_with(context, tiling::choose(context, self)?),
        }
    }

    /// Runs the product, split along its depth if that is needed to fill the GPU.
    fn run_with(&self, context: &Context, tiling: Tiling) -> Result<()> {
        let joined = tiling.joined_share(self).filter(|_| fits_with_mailbox(context, self.views()));
        let (share, depth) = (joined.unwrap_or_else(|| tiling.share(self.sizes())), self.sizes()[3]);
        if depth <= share {
            return tiling.launch(context, self, share, false);
        }
        let mut shape = self.shape.clone();
        shape[0] = depth.div_ceil(share);
        if joined.is_some() {
            return tiling.launch(context, &Self { shape, ..self.clone() }, share, true);
        }
        let (mut whole, mut sums) = (self.out.clone(), shape.clone());
        self.roles.inner.clone().for_each(|axis| (whole.shape[axis], sums[axis]) = (1, 1));
        let Roles { batch, row, col, inner } = &self.roles;
        let order: Axes =
            [0].into_iter().chain(inner.clone()).chain([batch, row, col].into_iter().flatten().copied()).collect();
        let partial = View::scratch(context, self.sum_type(), &sums, Some(&order))?;
        let parts = Self { shape, finish: Formula::identity(self.sum_type()), out: partial.clone(), ..self.clone() };
        tiling.launch(context, &parts, share, false)?;
        reduce(context, Reduction::Sum, &sums, &Formula::copy(&partial), &self.finish, &whole)
    }

    /// A launch with all that `operands.wgsl` needs, in which each part sums `share` of the depth.
    fn describe<'a>(
        &self,
        context: &'a Context,
        template: &'static Template,
        share: usize,
        wide_codes: bool,
    ) -> Result<Launch<'a>> {
        let (mut launch, roles) = (Launch::new(context, template, &self.shape), &self.roles);
        let (part, inner) = (launch.space("part", [0]), launch.space("inner", roles.inner.clone()));
        let [batch, row, col]: [Space; 3] = [("batch", &roles.batch), ("row", &roles.row), ("col", &roles.col)]
            .map(|(name, axes)| launch.space(name, axes.iter().copied()));

        let is_level = self.guards.iter().all(|guard| launch.is_level(&guard.strides, inner));
        let is_vector = is_level && launch.access(&self.a, &[batch, row, inner]) == Access::Vector;
        let is_deep = self.closest(&self.a, roles.inner.clone()) <= self.closest(&self.a, roles.row.iter().copied());
        launch.read("a", &self.a, &[batch, row, inner], Lanes::four_if(is_vector))?.guards(&self.guards, &[row, inner]);
        launch.define("A_VECTOR", is_vector).define("A_DEEP", is_deep).define("B_DEEP", self.is_right_deep());
        match &self.b {
            Right::Strided(b) => {
                launch.read(
                    "b",
                    b,
                    &if self.is_right_deep() { [batch, col, inner] } else { [batch, inner, col] },
                    Lanes::Four,
                )?;
            }
            Right::Blocks(format, words, tables) => {
                launch.read("codes", words, &[], Lanes::four_if(wide_codes))?;
                for (name, table) in ["scales", "zeros"].into_iter().zip(tables) {
                    launch.read(name, table, &[], Lanes::One)?;
                }
                launch.define("BITS", format.bits).define("ZEROS", tables.len() > 1);
                launch.parameter("block", format.block).parameter("blocks", tables[0].shape[1]);
            }
        }
        if let Some(Prologue { norm, formula }) = &self.prologue {
            launch.formula("before", formula, &[batch, row, inner], Lanes::Four)?.define("PROLOGUE", true);
            if let Some(norm) = norm {
                launch.define("NORMED", true).define("CENTRE", norm.centre).constant(
                    "epsilon",
                    DType::F32,
                    norm.epsilon,
                );
                launch.define("TOGETHER", true).define("SUBGROUPS", context.abilities.subgroups);
            }
        }
        if let Some([a_zero, b_zero]) = &self.zeros {
            launch.read("a_zero", a_zero, &[batch, row], Lanes::One)?.read(
                "b_zero",
                b_zero,
                &[batch, col],
                Lanes::One,
            )?;
            let middle = |zero: &View| if zero.dtype.is_unsigned() { 128 } else { 0 };
            launch.define("BYTES", true).parameter("a_middle", middle(a_zero)).parameter("b_middle", middle(b_zero));
        }
        launch.write(&self.out, &[part, batch, row, col], Lanes::Four)?;
        launch.formula("finish", &self.finish, &[batch, row, col], Lanes::Four)?;
        launch.alias("T", self.sum_type()).parameter("share", share);
        Ok(launch)
    }
}
