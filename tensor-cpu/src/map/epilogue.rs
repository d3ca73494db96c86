//! A map that follows a product: as much of it as fits a [`Finish`] runs in registers, and the rest on hot tiles.

use smallvec::SmallVec;
use tensor_core::op::{Binary, Instr, Program, Reg};
use tensor_core::{DType, Result};

use super::compile::{Code, live};
use super::interpret::Operand;
use crate::layout::{Boxes, Space, Strides, View};
use crate::product::{Activation, Finish, Region, Sink, Target};
use crate::runtime::Machine;
use crate::simd::{Isa, Strided};

/// A step at the start of a program that a [`Finish`] may be able to do, given operands of the right layout.
#[derive(Clone, Copy)]
enum Link {
    /// Times this input.
    Scale(usize),
    /// Plus this input.
    Add(usize),
    Activate(Activation),
}

/// A program whose input 0 is the result of a product.
pub(crate) struct Epilogue {
    links: SmallVec<[Link; 4]>,
    /// For each number of links that are done, the code for the rest. `None` if the rest needs a value that those
    /// links overwrite.
    rests: SmallVec<[Option<Code>; 1]>,
}

impl Epilogue {
    /// The program must have been checked against inputs of these types, which [`Code::handles`], and give `output`.
    /// The first type is the one that the product is held in: `f32` for all floats.
    pub fn new(instrs: &[Instr], inputs: &[DType], output: DType) -> Self {
        let compile = |cut| Code::new(instrs, |index| inputs[index], inputs.len(), output, cut);
        let mut this = Self { links: SmallVec::new(), rests: smallvec::smallvec![Some(compile(None))] };
        let mut current = instrs.iter().position(|instr| *instr == Instr::Input(0)).filter(|_| inputs[0] == DType::F32);
        while let Some((reg, link)) = current.and_then(|current| next_link(instrs, inputs, current)) {
            let live = live(instrs, Some(reg), &[]);
            let clean = instrs.iter().zip(live).all(|(instr, live)| !live || *instr != Instr::Input(0));
            this.links.push(link);
            this.rests.push(clean.then(|| compile(Some(reg))));
            current = Some(reg).filter(|_| this.links.len() < 5);
        }
        this
    }

    /// Compiles `program`, or a plain copy, for a product of type `product` that is held as `f32`, and other `operands`.
    pub fn after_floats(
        program: Option<&Program>,
        product: DType,
        operands: impl Iterator<Item = DType>,
    ) -> Result<Self> {
        let mut dtypes: SmallVec<[DType; 16]> = [product].into_iter().chain(operands).collect();
        let output = program.map_or(Ok(product), |program| program.result(&dtypes))?;
        dtypes[0] = DType::F32;
        Ok(Self::new(program.map_or(&[Instr::Input(0)], Program::instrs), &dtypes, output))
    }

    /// The slope, if the whole program is a leaky ReLU.
    pub fn as_leaky(&self) -> Option<f32> {
        match (&self.links[..], self.rests.last()?) {
            ([Link::Activate(Activation::Leaky(slope))], Some(rest)) if rest.copied_operand() == Some(0) => {
                Some(*slope)
            }
            _ => None,
        }
    }

    /// Lines up the program's other `inputs` with `output`, seen as a matrix whose columns are along the last axis
    /// of `order` and whose rows count the others. Only shapes and strides are read.
    pub fn line_up(&self, inputs: &[View], output: View, order: &[usize]) -> Lining {
        let stride = |axis: usize, operand: usize| inputs.get(operand).unwrap_or(&output).stride(axis, output.rank());
        let mut outer = Space::new(inputs.len() + 1);
        for &axis in &order[..order.len() - 1] {
            outer.push(output.shape[axis], |operand| stride(axis, operand));
        }
        let (line, row_strides) = outer.pop();
        let col_strides = (0..=inputs.len()).map(|operand| stride(order[order.len() - 1], operand)).collect();
        let (cols, out_pitch) = (output.shape[order[order.len() - 1]], output.row_pitch(order));
        let mut lining = Lining { outer, line, cols, row_strides, col_strides, out_pitch, head: Head::NONE };
        lining.head = self.head(&lining);
        lining
    }

    /// The longest run of links that operands so lined up let a [`Finish`] do, and that leaves a rest which can run.
    fn head(&self, lining: &Lining) -> Head {
        let (mut best, mut head) = (Head::NONE, Head::NONE);
        for &link in &self.links {
            // A finish works in a fixed order: scale, bias, residual, activation. A link must come after all that it has.
            let no_activation = head.activation == Activation::None;
            let no_residual = no_activation && head.residual.is_none();
            let no_bias = no_residual && head.bias.is_none();
            let row_stride = |input| lining.strides(input).and_then(|(row, col)| (col == 1).then_some(row));
            match (link, head.activation) {
                (Link::Scale(input), _) if no_bias && head.scale.is_none() && row_stride(input) == Some(0) => {
                    head.scale = Some(input)
                }
                (Link::Add(input), _) if no_bias && row_stride(input) == Some(0) => head.bias = Some(input),
                (Link::Add(input), _) if no_residual && row_stride(input).is_some() => head.residual = Some(input),
                (Link::Activate(activation), Activation::None) => head.activation = activation,
                (Link::Activate(Activation::Clamp(low, high)), Activation::Clamp(old_low, old_high)) => {
                    head.activation = Activation::Clamp(old_low.max(low).min(high), old_high.max(low).min(high));
                }
                _ => break,
            }
            head.links += 1;
            if self.rests[head.links].is_some() {
                best = head;
            }
        }
        best
    }

    /// The epilogue with its operands for one call, which must be shaped and strided as those that gave `lining`.
    pub fn with<'a>(&'a self, lining: &'a Lining, isa: Isa, inputs: &'a [View<'a>], output: View<'a>) -> Bound<'a> {
        Bound { epilogue: self, lining, isa, inputs, output }
    }
}

/// The first instruction after `current` that continues a chain from it.
fn next_link(instrs: &[Instr], inputs: &[DType], current: Reg) -> Option<(Reg, Link)> {
    let other = |a: Reg, b: Reg| if a == current { Some(b) } else { (b == current).then_some(a) };
    let input = |reg: Reg| match instrs[reg] {
        Instr::Input(index) if index > 0 && inputs[index] == DType::F32 => Some(index),
        _ => None,
    };
    let constant = |reg: Reg| match instrs[reg] {
        Instr::Const(_, value) => Some(value.to_f64() as f32).filter(|value| !value.is_nan()),
        _ => None,
    };
    let link = |instr: Instr| match instr {
        Instr::Binary(Binary::Mul, a, b) => Some(Link::Scale(input(other(a, b)?)?)),
        Instr::Binary(Binary::Add, a, b) => Some(Link::Add(input(other(a, b)?)?)),
        Instr::Binary(Binary::Max, a, b) => {
            Some(Link::Activate(Activation::Clamp(constant(other(a, b)?)?, f32::INFINITY)))
        }
        Instr::Binary(Binary::Min, a, b) => {
            Some(Link::Activate(Activation::Clamp(f32::NEG_INFINITY, constant(other(a, b)?)?)))
        }
        Instr::Select(condition, if_true, if_false) => {
            let Instr::Binary(Binary::Lt | Binary::Le, low, high) = instrs[condition] else { return None };
            let (negative, positive) = if low == current { (if_true, if_false) } else { (if_false, if_true) };
            let Instr::Binary(Binary::Mul, a, b) = instrs[negative] else { return None };
            let slope = constant(other(a, b)?).filter(|slope| slope.is_finite())?;
            (positive == current && constant(other(low, high)?)? == 0.0)
                .then_some(Link::Activate(Activation::Leaky(slope)))
        }
        _ => None,
    };
    (current + 1..instrs.len()).find_map(|reg| Some((reg, link(instrs[reg])?)))
}

/// The first links of an epilogue, as a [`Finish`] whose operands are given by their numbers among the program's inputs.
#[derive(Clone, Copy)]
struct Head {
    links: usize,
    scale: Option<usize>,
    bias: Option<usize>,
    residual: Option<usize>,
    activation: Activation,
}

impl Head {
    const NONE: Self = Self { links: 0, scale: None, bias: None, residual: None, activation: Activation::None };
}

/// How an epilogue's other inputs, and last its output, lie against the matrix of results. The matrix's rows come in
/// lines, along which every operand has one stride.
pub(crate) struct Lining {
    /// Where each line starts.
    outer: Space,
    /// The rows in a line.
    line: usize,
    cols: usize,
    row_strides: Strides,
    col_strides: Strides,
    /// The distance between the output's rows, if it is a plain matrix.
    out_pitch: Option<usize>,
    head: Head,
}

impl Lining {
    /// The row and column strides of one of the program's inputs, if its rows are evenly spaced throughout.
    fn strides(&self, input: usize) -> Option<(isize, isize)> {
        let (operand, row_stride) = (input - 1, self.row_strides[input - 1]);
        let col_stride = if self.cols == 1 { 1 } else { self.col_strides[operand] };
        self.outer.continues(operand, row_stride * self.line as isize).then_some((row_stride, col_stride))
    }
}

/// An epilogue with its operands for one call.
///
/// It is *valid* if its views are, and they have the types that the [`Epilogue`] was made for and the shapes and
/// strides that gave the [`Lining`].
pub(crate) struct Bound<'a> {
    epilogue: &'a Epilogue,
    lining: &'a Lining,
    isa: Isa,
    inputs: &'a [View<'a>],
    output: View<'a>,
}

impl Bound<'_> {
    /// The code for what [`Bound::finish`] leaves to do.
    fn rest(&self) -> &Code {
        self.epilogue.rests[self.lining.head.links].as_ref().expect("a head is chosen only if its rest can run")
    }

    /// Runs what [`Bound::finish`] leaves of the program on a region, whose finished products lie at `products` in rows
    /// `stride` elements apart.
    ///
    /// # Safety
    /// `self` must be valid. The region must lie in the output, and no other call may be given any of it. `products`
    /// must hold a product for each of its results, of the type that the epilogue takes.
    pub unsafe fn apply_rest(&self, region: Region, mut products: *const u8, stride: usize) {
        let (code, Lining { outer, line, row_strides, col_strides, .. }) = (self.rest(), self.lining);
        let Region { mut row, mut rows, step, cols } = region;
        while rows > 0 && !cols.is_empty() {
            let (index, at) = if row < *line { (0, row) } else { (row / line, row % line) };
            let run = if at + (rows - 1) * step < *line { rows } else { (line - at).div_ceil(step) };
            let mut operands: SmallVec<[Operand; 8]> = SmallVec::new();
            operands.push(Operand { ptr: products, row_stride: stride as isize, col_stride: 1 });
            for (operand, view) in self.inputs.iter().chain([&self.output]).enumerate() {
                let (row_stride, col_stride) = (row_strides[operand], col_strides[operand]);
                let offset = outer.offset(index, operand) + at as isize * row_stride + cols.start as isize * col_stride;
                operands.push(Operand { ptr: view.at(offset), row_stride: row_stride * step as isize, col_stride });
            }
            // SAFETY: the run lies within the region.
            unsafe { code.run(self.isa, &operands, run, cols.len()) };
            products = products.wrapping_add(run * stride * usize::from(code.sizes[0]));
            (row, rows) = (row + run * step, rows - run);
        }
    }

    /// Runs the whole program, on this thread, on the box of the output that starts at `corner`.
    ///
    /// # Safety
    /// `self` must be valid, and take `f32` products. `products` must be a valid view of those of the box, elsewhere or
    /// in their very places in the output. The box must lie in the output, and no other call may be given any of it.
    pub unsafe fn apply_to_box(&self, machine: &Machine, corner: &[usize], products: View) {
        let code = self.epilogue.rests[0].as_ref().expect("a whole program can always run");
        let boxes = Boxes::new(self.inputs.iter().chain([&self.output]), corner);
        let views: SmallVec<[View; 8]> = [products].into_iter().chain(boxes.views(products.shape)).collect();
        if code.copied_operand() != Some(0) || products.ptr != views[views.len() - 1].ptr {
            // SAFETY: the code is compiled for these views, which are all of the box.
            unsafe { super::run(&machine.serial(), code, &views) }
        }
    }

    /// One of the program's inputs, if its rows are evenly spaced throughout.
    pub fn matrix(&self, input: usize) -> Option<Strided<u8>> {
        let (row_stride, col_stride) = self.lining.strides(input)?;
        Some(Strided { ptr: self.inputs[input - 1].ptr, row_stride, col_stride })
    }

    pub fn cols(&self) -> usize {
        self.lining.cols
    }

    /// The output's address and the distance between its rows, if it is a plain matrix.
    pub fn output(&self) -> Option<(*mut u8, usize)> {
        Some((self.output.ptr, self.lining.out_pitch?))
    }

    /// The start of the program, to do in registers.
    pub fn finish(&self) -> Finish {
        let Head { scale, bias, residual, activation, .. } = self.lining.head;
        let first =
            |input: Option<usize>| input.map_or(std::ptr::null(), |input| self.inputs[input - 1].floats().cast_const());
        let residual_stride = residual.map_or(0, |input| self.lining.row_strides[input - 1]);
        Finish { scale: first(scale), bias: first(bias), residual: first(residual), residual_stride, activation }
    }

    /// Calls `produce` with a sink that takes `f32` products through the whole program. They go straight to the output
    /// if that is a plain matrix of `f32`, and else by way of scratch memory.
    ///
    /// # Safety
    /// `self` must be valid, and take `f32` products. The sink is then valid for the whole matrix of results. `produce`
    /// must report only regions that it has stored, each once.
    pub unsafe fn with_sink<R>(&self, produce: impl FnOnce(&Sink) -> R) -> R {
        let direct = self.output().filter(|_| self.output.dtype == DType::F32);
        let (ptr, stride) = direct.map_or((std::ptr::null_mut(), 0), |(ptr, pitch)| (ptr.cast(), pitch));
        let target = Target { ptr, stride, finish: self.finish() };
        // SAFETY: a kernel reports only regions that it has stored.
        let rest =
            |region: Region, first: *const f32, stride: usize| unsafe { self.apply_rest(region, first.cast(), stride) };
        let is_complete = direct.is_some() && self.rest().copied_operand() == Some(0);
        produce(&Sink { target, is_staged: direct.is_none(), rest: if is_complete { None } else { Some(&rest) } })
    }
}
