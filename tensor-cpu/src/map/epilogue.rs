//! A map that follows a product: as much of it as fits a [`Finish`] runs in registers, and the rest on hot tiles.

use smallvec::SmallVec;
use tensor_core::DType;
use tensor_core::op::{Binary, Instr, Reg};

use super::compile::{Code, live};
use super::interpret::Operand;
use crate::gemm::{Activation, Finish, Region, Sink, Target};
use crate::layout::{Floats, Space, Strides, View};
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
    rests: Vec<Option<Code>>,
}

impl Epilogue {
    /// The program must have been checked against inputs of these types, which [`Code::handles`], and give `output`.
    /// The first type is the one that the product is held in: `f32` for all floats.
    pub fn new(instrs: &[Instr], inputs: &[DType], output: DType) -> Self {
        let compile = |cut| Code::new(instrs, |index| inputs[index], inputs.len(), output, cut);
        let mut this = Self { links: SmallVec::new(), rests: vec![Some(compile(None))] };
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
    /// of `order` and whose rows count the others.
    pub fn bind<'a>(&'a self, isa: Isa, inputs: &'a [View<'a>], output: View<'a>, order: &[usize]) -> Bound<'a> {
        let stride = |axis: usize, operand: usize| inputs.get(operand).unwrap_or(&output).stride(axis, output.rank());
        let mut outer = Space::new(inputs.len() + 1);
        for &axis in &order[..order.len() - 1] {
            outer.push(output.shape[axis], |operand| stride(axis, operand));
        }
        let (line, row_strides) = outer.pop();
        let col_strides = (0..=inputs.len()).map(|operand| stride(order[order.len() - 1], operand)).collect();
        let cols = output.shape[order[order.len() - 1]];
        Bound { epilogue: self, isa, inputs, output, outer, line, cols, row_strides, col_strides }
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

/// An epilogue with its operands for one call. Its rows come in lines, along which every operand has one stride.
pub(crate) struct Bound<'a> {
    epilogue: &'a Epilogue,
    isa: Isa,
    inputs: &'a [View<'a>],
    output: View<'a>,
    outer: Space,
    line: usize,
    cols: usize,
    row_strides: Strides,
    col_strides: Strides,
}

impl Bound<'_> {
    /// Runs the program, less its first `done` links, on a region, whose products lie at `products` in rows `stride`
    /// elements apart.
    ///
    /// # Safety
    /// The views must be valid, the region must lie in the output, and the products must be valid at its size.
    pub unsafe fn apply_rest(&self, done: usize, region: Region, mut products: *const u8, stride: usize) {
        let Some(code) = &self.epilogue.rests[done] else { return };
        let Region { mut row, mut rows, step, cols } = region;
        while rows > 0 && !cols.is_empty() {
            let (line, at) = if row < self.line { (0, row) } else { (row / self.line, row % self.line) };
            let run = if at + (rows - 1) * step < self.line { rows } else { (self.line - at).div_ceil(step) };
            let mut operands: SmallVec<[Operand; 8]> = SmallVec::new();
            operands.push(Operand { ptr: products, row_stride: stride as isize, col_stride: 1 });
            for (index, view) in self.inputs.iter().chain([&self.output]).enumerate() {
                let (row_stride, col_stride) = (self.row_strides[index], self.col_strides[index]);
                let offset =
                    self.outer.offset(line, index) + at as isize * row_stride + cols.start as isize * col_stride;
                operands.push(Operand { ptr: view.at(offset), row_stride: row_stride * step as isize, col_stride });
            }
            // SAFETY: the run lies within the region.
            unsafe { code.run(self.isa, &operands, run, cols.len()) };
            products = products.wrapping_add(run * stride * usize::from(code.sizes[0]));
            (row, rows) = (row + run * step, rows - run);
        }
    }

    /// One of the program's inputs, if its rows are evenly spaced throughout.
    pub fn matrix(&self, input: usize) -> Option<Strided<u8>> {
        let (operand, row_stride) = (input - 1, self.row_strides[input - 1]);
        let col_stride = if self.cols == 1 { 1 } else { self.col_strides[operand] };
        let is_even = self.outer.continues(operand, row_stride * self.line as isize);
        is_even.then(|| Strided { ptr: self.inputs[operand].ptr, row_stride, col_stride })
    }

    /// The output's address and columns.
    pub fn output(&self) -> (*mut u8, usize) {
        (self.output.ptr, self.cols)
    }

    /// How many links these operands let a finish do, and that finish.
    pub fn finish(&self) -> (usize, Finish) {
        let matrix = |input: usize| {
            let matrix = self.matrix(input).filter(|matrix| matrix.col_stride == 1)?;
            Some((matrix.ptr.cast::<f32>(), matrix.row_stride))
        };
        let (mut best, mut finish, mut stage) = ((0, Finish::NONE), Finish::NONE, 0);
        for (index, &link) in self.epilogue.links.iter().enumerate() {
            let operand = if let Link::Scale(input) | Link::Add(input) = link { matrix(input) } else { None };
            match (link, operand, finish.activation) {
                (Link::Scale(_), Some((scale, 0)), _) if stage < 1 => (finish.scale, stage) = (scale, 1),
                (Link::Add(_), Some((bias, 0)), _) if stage < 2 => (finish.bias, stage) = (bias, 2),
                (Link::Add(_), Some(residual), _) if stage < 3 => {
                    ((finish.residual, finish.residual_stride), stage) = (residual, 3)
                }
                (Link::Activate(activation), _, Activation::None) => (finish.activation, stage) = (activation, 4),
                (Link::Activate(Activation::Clamp(low, high)), _, Activation::Clamp(old_low, old_high)) => {
                    finish.activation = Activation::Clamp(old_low.max(low).min(high), old_high.max(low).min(high));
                }
                _ => break,
            }
            if self.epilogue.rests[index + 1].is_some() {
                best = (index + 1, finish);
            }
        }
        best
    }

    /// Calls `produce` with a sink that takes `f32` products through the whole program.
    ///
    /// # Safety
    /// The views must be valid, and the output dense in the bound order.
    pub unsafe fn with_sink<R>(&self, produce: impl FnOnce(&Sink) -> R) -> R {
        let (done, finish) = self.finish();
        let products = Floats::output(self.output);
        let target = Target { ptr: products.view().floats(), stride: self.cols, finish };
        let rest = |region: Region| {
            let (first, stride) = (target.at(region.row, region.cols.start).ptr, self.cols * region.step);
            // SAFETY: a kernel reports only regions that it has stored.
            unsafe { self.apply_rest(done, region, first.cast(), stride) }
        };
        let complete = self.epilogue.rests[done].as_ref().is_some_and(|rest| rest.copied_operand() == Some(0));
        let complete = complete && self.output.dtype == DType::F32;
        produce(&Sink { target, rest: if complete { None } else { Some(&rest) } })
    }
}
