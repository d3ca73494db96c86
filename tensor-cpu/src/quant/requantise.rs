//! The usual end of an 8-bit product, as one pass from sums to bytes: scale, bias and quantise, and then perhaps add a
//! quantised residual and quantise again.
//!
//! The division by each output scale is folded into the factors before it, so a value within a rounding error of a tie
//! may land one step from where the separate ops would put it.

use tensor_core::DType;
use tensor_core::op::{Binary, Instr, Reg, Unary};

use super::lanes::{Lanes, Unit, dispatch};
use crate::map::Bound;
use crate::product::Region;
use crate::runtime::Scratch;
use crate::simd::math::ROUNDER;
use crate::simd::{Isa, MAX_LANES, Strided, Vector};

/// `round(x / scale) + zero`, where the rounded steps are first held between two bounds.
#[derive(Clone, Copy)]
struct Grid {
    scale: f32,
    zero: f32,
    bounds: [f32; 2],
}

/// A value for each column.
#[derive(Clone, Copy)]
enum Term {
    Constant(f32),
    Input(usize),
}

/// `first` of `(sums + offset) * scale + bias`.
#[derive(Clone, Copy)]
pub(super) struct Requantise {
    offset: Option<usize>,
    scale: Term,
    bias: Term,
    first: Grid,
    residual: Option<Residual>,
}

/// `last` of the sum of the first codes and of an input's, each dequantised.
#[derive(Clone, Copy)]
struct Residual {
    input: usize,
    is_signed: bool,
    /// The scale and zero point of the first codes, and of the input's.
    steps: [[f32; 2]; 2],
    last: Grid,
}

/// A program whose input 0 is the sums, and the types of its inputs.
struct Parser<'a>(&'a [Instr], &'a [DType]);

impl Parser<'_> {
    fn constant(&self, reg: Reg) -> Option<f32> {
        let Instr::Const(DType::F32, value) = self.0[reg] else { return None };
        Some(value.to_f64() as f32).filter(|value| !value.is_nan())
    }

    fn input(&self, reg: Reg, dtype: DType) -> Option<usize> {
        let Instr::Input(index @ 1..) = self.0[reg] else { return None };
        (self.1[index] == dtype).then_some(index)
    }

    fn term(&self, reg: Reg) -> Option<Term> {
        self.constant(reg).map(Term::Constant).or_else(|| self.input(reg, DType::F32).map(Term::Input))
    }

    /// If `reg` is `op` of something and an operand that `read` accepts, the two.
    fn operation<T>(&self, reg: Reg, op: Binary, read: impl Fn(Reg) -> Option<T>) -> Option<(Reg, T)> {
        let Instr::Binary(own, a, b) = self.0[reg] else { return None };
        let commutes = !matches!(op, Binary::Sub | Binary::Div);
        (own == op).then(|| read(b).map(|b| (a, b)).or_else(|| read(a).map(|a| (b, a)).filter(|_| commutes)))?
    }

    /// As [`Parser::operation`] with a constant, which is `neutral` where the op is left out.
    fn optional(&self, reg: Reg, op: Binary, neutral: f32) -> (Reg, f32) {
        self.operation(reg, op, |reg| self.constant(reg)).unwrap_or((reg, neutral))
    }

    fn quantised(&self, reg: Reg) -> Option<(Reg, Grid)> {
        let Instr::Cast(dtype @ (DType::U8 | DType::I8), shifted) = self.0[reg] else { return None };
        let (rounded, zero) = self.optional(shifted, Binary::Add, 0.0);
        let Instr::Unary(Unary::Round, quotient) = self.0[rounded] else { return None };
        let (clamped, scale) = self.optional(quotient, Binary::Div, 1.0);
        let (raised, high) = self.optional(clamped, Binary::Min, f32::INFINITY);
        let (x, low) = self.optional(raised, Binary::Max, f32::NEG_INFINITY);
        let least = if dtype == DType::U8 { 0.0 } else { -128.0 } - zero;
        let is_plain = scale.is_normal() && scale > 0.0 && zero.fract() == 0.0 && zero.abs() < 256.0 && low <= high;
        let bound = |limit: f32| (limit / scale).clamp(least, least + 255.0);
        is_plain.then(|| (x, Grid { scale, zero, bounds: [bound(low), bound(high)] }))
    }

    /// The codes of a dequantisation, with its scale and zero point.
    fn dequantised(&self, reg: Reg) -> Option<(Reg, [f32; 2])> {
        let (steps, scale) = self.optional(reg, Binary::Mul, 1.0);
        let (widened, zero) = self.optional(steps, Binary::Sub, 0.0);
        let Instr::Cast(DType::F32, codes) = self.0[widened] else { return None };
        (zero.fract() == 0.0 && zero.abs() < 256.0).then_some((codes, [scale, zero]))
    }

    fn product(&self, reg: Reg) -> Option<Requantise> {
        let (biased, first) = self.quantised(reg)?;
        let term = |reg: Reg, op, neutral| {
            self.operation(reg, op, |reg| self.term(reg)).unwrap_or((reg, Term::Constant(neutral)))
        };
        let (scaled, bias) = term(biased, Binary::Add, 0.0);
        let (floats, scale) = term(scaled, Binary::Mul, 1.0);
        let Instr::Cast(DType::F32, sums) = self.0[floats] else { return None };
        let offset = self.operation(sums, Binary::Add, |reg| self.input(reg, DType::I32));
        let is_sums = self.0[offset.map_or(sums, |(sums, _)| sums)] == Instr::Input(0);
        is_sums.then_some(Requantise { offset: offset.map(|(_, input)| input), scale, bias, first, residual: None })
    }

    fn with_residual(&self, reg: Reg) -> Option<Requantise> {
        let (sum, last) = self.quantised(reg)?;
        let (own, (input, theirs)) = self.operation(sum, Binary::Add, |reg| {
            let (codes, steps) = self.dequantised(reg)?;
            Some((self.input(codes, DType::U8).or(self.input(codes, DType::I8))?, steps))
        })?;
        let (codes, ours) = self.dequantised(own)?;
        let residual = Residual { input, is_signed: self.1[input] == DType::I8, steps: [ours, theirs], last };
        let product = self.product(codes)?;
        let is_plain = ours[1] == product.first.zero && [ours, theirs].iter().all(|x| (x[0] / last.scale).abs() < 1e30);
        is_plain.then_some(Requantise { residual: Some(residual), ..product })
    }
}

impl Requantise {
    /// What a program does to `i32` sums, its input 0, if it has this form.
    pub fn of(instrs: &[Instr], inputs: &[DType]) -> Option<Self> {
        let (parser, last) = (Parser(instrs, inputs), instrs.len() - 1);
        parser.product(last).or_else(|| parser.with_residual(last)).filter(|_| inputs[0] == DType::I32)
    }

    /// The pass for one call, if its operands are laid out to suit.
    ///
    /// # Safety
    /// `bound` must be [valid](Bound), and be of the program that this was made from.
    pub unsafe fn bind(&self, isa: Isa, unit: Unit, bound: &Bound) -> Option<Pass> {
        let ((out, out_pitch), cols) = (bound.output()?, bound.cols());
        let residual = match self.residual {
            Some(residual) => bound.matrix(residual.input).filter(|codes| codes.col_stride == 1)?,
            None => Strided { ptr: out, row_stride: 0, col_stride: 1 },
        };
        let pitch = cols + MAX_LANES;
        let tables = Scratch::<f32>::filled(3 * pitch, 0.0);
        for (row, term) in [Some(self.scale), Some(self.bias), self.offset.map(Term::Input)].iter().enumerate() {
            let from = match term {
                None => continue,
                Some(Term::Constant(value)) => Strided { ptr: value, row_stride: 0, col_stride: 0 },
                Some(Term::Input(input)) => {
                    let Strided { ptr, row_stride: 0, col_stride } = bound.matrix(*input)? else { return None };
                    Strided { ptr: ptr.cast::<f32>(), row_stride: 0, col_stride }
                }
            };
            // SAFETY: the table has this row, and the operand a 32-bit value for each column.
            let table = unsafe {
                let table = std::slice::from_raw_parts_mut(tables.ptr().add(row * pitch), cols);
                table.iter_mut().enumerate().for_each(|(col, value)| *value = *from.at(0, col).ptr);
                table
            };
            if row < 2 {
                table.iter_mut().for_each(|value| *value /= self.first.scale);
                table.iter().fold(true, |all, value| all & value.is_finite()).then_some(())?;
            }
        }
        Some(Pass { isa, unit, form: *self, tables, pitch, residual, out, out_pitch })
    }
}

pub(super) struct Pass {
    isa: Isa,
    unit: Unit,
    form: Requantise,
    /// Rows of each column's scale, bias and integer offset, `pitch` apart.
    tables: Scratch,
    pitch: usize,
    residual: Strided<u8>,
    out: *mut u8,
    out_pitch: usize,
}

impl Pass {
    /// Writes a region of the output from its sums, which lie in rows `stride` apart.
    ///
    /// # Safety
    /// The views that the pass was bound to must still be valid. The region must lie in the output with a step of 1,
    /// and no other call may be given any of it. Each row of sums must be readable up to a whole vector.
    pub unsafe fn run(&self, region: &Region, sums: *const i32, stride: usize) {
        // SAFETY: `RESIDUAL` is set just where the form has a residual.
        dispatch!(self.isa, self.unit, L => unsafe {
            match self.form.residual {
                None => self.columns::<L, false>(region, sums, stride),
                Some(_) => self.columns::<L, true>(region, sums, stride),
            }
        })
    }

    /// # Safety
    /// As for [`Pass::run`], and `RESIDUAL` must say whether the form has a residual.
    #[inline(always)]
    unsafe fn columns<L: Lanes, const RESIDUAL: bool>(&self, region: &Region, sums: *const i32, stride: usize) {
        let (lanes, Requantise { first, residual, .. }) = (L::Float::LANES, self.form);
        let last = residual.map_or(first, |residual| residual.last);
        let [[ours, _], [theirs, zero]] = residual.map_or([[0.0; 2]; 2], |residual| residual.steps);
        let (ours, theirs) = (L::Float::splat(ours / last.scale), L::Float::splat(theirs / last.scale));
        let flip = if residual.is_some_and(|residual| residual.is_signed) { 128 } else { 0 };
        let (rounder, negated_zero) = (L::Float::splat(ROUNDER), L::splat(-flip - zero as i32));
        let (out_stride, residual_stride) = (self.out_pitch, self.residual.row_stride);
        for col in region.cols.clone().step_by(lanes) {
            let (count, mut spare) = (region.cols.end - col, [0; MAX_LANES]);
            // SAFETY: the tables and the sums have whole vectors, and a last short run of bytes goes through `spare`.
            unsafe {
                let table = self.tables.ptr().add(col);
                let (scale, bias) = (L::Float::load(table), L::Float::load(table.add(self.pitch)));
                let offset = L::load(table.add(2 * self.pitch).cast());
                let (mut sums, mut codes) = (sums.add(col - region.cols.start), self.residual.at(region.row, col).ptr);
                let mut to = self.out.add(region.row * out_stride + col);
                for _ in 0..region.rows {
                    let mut steps = held(L::load(sums).add(offset).to_floats().mul_add(scale, bias), first) + rounder;
                    if RESIDUAL {
                        if count < lanes {
                            spare.as_mut_ptr().copy_from_nonoverlapping(codes, count);
                        }
                        let mut bytes = L::load_bytes(if count < lanes { spare.as_ptr() } else { codes });
                        if flip != 0 {
                            bytes = bytes.add(L::splat(flip)).and(L::splat(0xff));
                        }
                        let sum = (steps - rounder).mul_add(ours, bytes.add(negated_zero).to_floats() * theirs);
                        steps = held(sum, last) + rounder;
                    }
                    let bytes = L::from_bits(steps).add(L::splat(last.zero as i32));
                    if count < lanes {
                        bytes.store_bytes(spare.as_mut_ptr());
                        to.copy_from_nonoverlapping(spare.as_ptr(), count);
                    } else {
                        bytes.store_bytes(to);
                    }
                    (sums, to) = (sums.wrapping_add(stride), to.wrapping_add(out_stride));
                    codes = codes.wrapping_offset(residual_stride);
                }
            }
        }
    }
}

#[inline(always)]
fn held<V: Vector>(steps: V, grid: Grid) -> V {
    steps.max(V::splat(grid.bounds[0])).min(V::splat(grid.bounds[1]))
}
