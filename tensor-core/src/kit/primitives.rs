//! The cases of the five primitives, and of the other ops that `Host` computes directly.

use super::{Case, Draw, Family, Kind};
use crate::DType::{self, *};
use crate::op::{Binary, Fused, Instr, Op, Program, Reduction, Unary};
use crate::ops::Views;
use crate::{Result, Scalar, Tensor};

pub(super) const FAMILIES: &[Family] = &[
    ("map_unary", 2 * UNARY.len() + 16, unary),
    ("map_binary", 5 * BINARY.len(), binary),
    ("map_cast", 3 * DType::ALL.len(), cast),
    ("map_select", DType::ALL.len(), select),
    ("map_in_place", 8, in_place),
    ("reduce", 32, reduce),
    ("matmul", 30, matmul),
    ("gather", 14, gather),
    ("scatter", 20, scatter),
    ("bad_index", 4, bad_index),
    ("concat", 8, concat),
    ("cumsum", 8, cumsum),
    ("argsort", 8, argsort),
];

const UNARY: &[Unary] = {
    use Unary::*;
    &[
        Neg, Abs, Sign, Not, Floor, Ceil, Round, Trunc, Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tan, Asin, Acos, Atan,
        Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf, Sigmoid, Silu, Gelu, GeluTanh, IsNan, IsInf, Log2, Log10,
    ]
};

const BINARY: &[Binary] = {
    use Binary::*;
    &[Add, Sub, Mul, Div, Rem, Mod, Pow, Min, Max, Atan2, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le]
};

const REDUCTIONS: [Reduction; 4] = [Reduction::Sum, Reduction::Max, Reduction::Min, Reduction::Product];

/// A type of each size and kind, the common ones first.
pub(super) const NUMBERS: [DType; 8] = [F32, I64, F16, I32, U8, F64, BF16, I16];

/// The type at `index` of all that have bytes.
fn any_type(index: usize) -> DType {
    Some(DType::ALL[index % DType::ALL.len()]).filter(|&dtype| dtype != String).unwrap_or(F32)
}

fn map(instrs: impl IntoIterator<Item = Instr>) -> Op {
    Op::Map(Program::from_iter(instrs))
}

fn unary(draw: &mut Draw, index: usize) -> Result<Case> {
    let (op, dtype) = match index / UNARY.len() {
        0 => (UNARY[index], F32),
        1 => (UNARY[index % UNARY.len()], draw.pick(&[F64, F64, F16, BF16])),
        _ => (UNARY[index % 4], [I32, I64, U8, draw.pick(&[I8, I16, U32, U64, I4])][index / 4 % 4]),
    };
    let dtype = if op.result(dtype).is_ok() { dtype } else { Bool };
    Case::new(map([Instr::Input(0), Instr::Unary(op, 0)]), [draw.edges(dtype)?])?.kind(Kind::Elementwise)
}

fn binary(draw: &mut Draw, index: usize) -> Result<Case> {
    let op = BINARY[index % BINARY.len()];
    let types: [&[DType]; 5] = [&[F32], &[I32], &[I64], &[F16, BF16, F64], &[U8, I8, I16, U16, U32, U64, I4, Bool]];
    let dtype = [draw.pick(types[index / BINARY.len()]), U64, F32].into_iter().find(|&t| op.result(t, t).is_ok());
    let edges = draw.edges(dtype.unwrap_or(F32))?;
    let op = map([Instr::Input(0), Instr::Input(1), Instr::Binary(op, 0, 1)]);
    Case::new(op, [edges.unsqueeze(1)?, edges])?.kind(Kind::Elementwise)
}

fn cast(draw: &mut Draw, index: usize) -> Result<Case> {
    let own = Some(any_type(index)).filter(|dtype| dtype.is_real()).unwrap_or(I64);
    let (from, to) = [(F32, own), (own, F32), (own, draw.pick(&NUMBERS))][index / DType::ALL.len()];
    Case::new(map([Instr::Input(0), Instr::Cast(to, 0)]), [draw.edges(from)?])?.kind(Kind::Elementwise)
}

fn select(draw: &mut Draw, index: usize) -> Result<Case> {
    let (dtype, shape) = (any_type(index), draw.shape(70));
    let [condition, other] = [(); 2].map(|()| draw.thinned(&shape));
    let inputs = [draw.tensor(&condition, Bool)?, draw.tensor(&shape, dtype)?, draw.tensor(&other[1..], dtype)?];
    let op = map([Instr::Input(0), Instr::Input(1), Instr::Input(2), Instr::Select(0, 1, 2)]);
    Case::new(op, inputs)?.kind(Kind::Elementwise)
}

fn in_place(draw: &mut Draw, index: usize) -> Result<Case> {
    let (dtype, mut shape) = (NUMBERS[index], draw.shape(40));
    let target = draw.tensor(&shape, dtype)?;
    *shape.last_mut().expect("a drawn shape has axes") /= 2;
    let op = map([
        Instr::Previous(dtype),
        Instr::Input(0),
        Instr::Const(dtype, Scalar::Int(2).cast(dtype)),
        Instr::Binary(Binary::Mul, 1, 2),
        Instr::Binary(Binary::Add, 0, 3),
    ]);
    Case::new(op, [target, draw.tensor(&shape, dtype)?])?.kind(Kind::InPlace)
}

fn reduce(draw: &mut Draw, index: usize) -> Result<Case> {
    let op = REDUCTIONS[index % 4];
    let dtype = [F32, F32, F32, I64, F16, I32, U8, draw.pick(&[F64, BF16, I16, U64])][index / 4];
    let dtype = if dtype == U8 && op == Reduction::Max { Bool } else { dtype };
    let shape = if index < 2 { vec![20_011] } else { draw.shape(150) };
    let axes = (0..shape.len()).filter(|_| index < 2 || !draw.one_in(3)).collect();
    let x = match index / 4 {
        2 => draw.tensor_of(&shape, F32, |draw| Scalar::Float(if draw.one_in(50) { f64::NAN } else { 1.0 }))?,
        _ => draw.tensor(&shape, dtype)?,
    };
    Case::new(Op::Reduce { op, axes }, [x])
}

/// `case`, or every other time `case` followed by a bias, a residual and a ReLU as one fused op.
pub(super) fn with_epilogue(draw: &mut Draw, mut case: Case) -> Result<Case> {
    if draw.one_in(2) {
        return Ok(case);
    }
    let result = <Tensor as crate::ops::Ops>::apply(case.op.clone(), &case.inputs.iter().collect::<Vec<_>>())?;
    let (dtype, bias) = (result.dtype(), draw.thinned(result.shape()));
    let finish = Program::from([
        Instr::Input(0),
        Instr::Input(1),
        Instr::Input(2),
        Instr::Const(dtype, Scalar::Int(0).cast(dtype)),
        Instr::Binary(Binary::Add, 0, 1),
        Instr::Binary(Binary::Sub, 4, 2),
        Instr::Binary(Binary::Max, 5, 3),
    ]);
    case.op = Fused::new(case.op, case.inputs.len()).then(finish, 2).into();
    case.inputs.extend([draw.tensor(&bias, dtype)?, draw.tensor(result.shape(), dtype)?]);
    Ok(case)
}

fn matmul(draw: &mut Draw, index: usize) -> Result<Case> {
    let dtype = if index < 26 { Draw::float(index) } else { [I32, I64, U32, I8][index - 26] };
    let [m, k, n] = match index % 5 {
        0 => [1, draw.size(200), draw.size(70)],
        1 => [draw.size(4), draw.size(70), draw.size(70)],
        2 if index == 2 => [5, 0, 6],
        _ => [draw.size(40), draw.size(40), draw.size(40)],
    };
    let batch: Vec<usize> = (0..draw.below(3)).map(|_| draw.size(2)).collect();
    let (left, right) = (draw.thinned(&batch), draw.thinned(&batch[batch.len().min(1)..]));
    let a = draw.tensor(&[&left[..], &[m, k]].concat(), dtype)?;
    let case = Case::new(Op::MatMul, [a, draw.tensor(&[&right[..], &[k, n]].concat(), dtype)?])?;
    with_epilogue(draw, case)
}

fn indices(draw: &mut Draw, shape: &[usize], size: usize) -> Result<Tensor> {
    let dtype = draw.pick(&[I64, I64, I32]);
    draw.tensor_of(shape, dtype, |draw| Scalar::Int(draw.below(2 * size) as i64 - size as i64))
}

/// A shape, an axis of it that has elements, and the shape with another size on that axis.
fn indexed(draw: &mut Draw, most: usize) -> (Vec<usize>, usize, Vec<usize>) {
    let mut shape = draw.shape(12);
    let axis = draw.below(shape.len());
    shape[axis] = draw.positive(30);
    let mut picked = shape.clone();
    picked[axis] = draw.size(most);
    (shape, axis, picked)
}

fn gather(draw: &mut Draw, index: usize) -> Result<Case> {
    let dtype = [F32, F32, F32, F32, Bool, Complex64].iter().chain(&NUMBERS).nth(index).copied().unwrap_or(F32);
    let (shape, axis, picked) = indexed(draw, 20);
    let picked = draw.thinned(&picked);
    Case::new(Op::Gather { axis }, [draw.tensor(&shape, dtype)?, indices(draw, &picked, shape[axis])?])
}

fn scatter(draw: &mut Draw, index: usize) -> Result<Case> {
    let combine = REDUCTIONS.get(index % 5).copied();
    let dtype = [F32, F32, I64, draw.pick(&[U8, I32, I16, F64])][index / 5];
    let (shape, axis, picked) = indexed(draw, if index / 5 == 1 { 300 } else { 20 });
    let thinned = draw.thinned(&picked);
    let inputs = [draw.tensor(&shape, dtype)?, indices(draw, &thinned, shape[axis])?, draw.tensor(&picked, dtype)?];
    Case::new(Op::Scatter { axis, combine }, inputs)
}

fn bad_index(draw: &mut Draw, index: usize) -> Result<Case> {
    let data = draw.tensor(&[5], F32)?;
    let indices = Tensor::vector([0, [5i64, -6, 1 << 32, i64::MIN][index]]);
    match index % 2 {
        0 => Case::new(Op::Gather { axis: 0 }, [data, indices]),
        _ => Case::new(Op::Scatter { axis: 0, combine: None }, [data, indices, draw.tensor(&[2], F32)?]),
    }?
    .kind(Kind::BadIndex)
}

fn concat(draw: &mut Draw, index: usize) -> Result<Case> {
    let (dtype, (shape, axis, other)) = (NUMBERS[index], indexed(draw, 9));
    let parts = [&shape, &other, &shape].map(|shape| draw.tensor(shape, dtype));
    Case::new(Op::Concat { axis }, parts.into_iter().collect::<Result<Vec<_>>>()?)
}

fn cumsum(draw: &mut Draw, index: usize) -> Result<Case> {
    let shape = if index == 0 { vec![1_003] } else { draw.shape(300) };
    Case::new(Op::CumSum { axis: draw.below(shape.len()) }, [draw.tensor(&shape, NUMBERS[index])?])
}

fn argsort(draw: &mut Draw, index: usize) -> Result<Case> {
    let (dtype, shape) = (NUMBERS[index], if index < 2 { vec![701] } else { draw.shape(150) });
    let edges = draw.edges(dtype)?.to_scalars()?;
    let x = draw.tensor_of(&shape, dtype, |draw| draw.pick(&edges))?;
    Case::new(Op::ArgSort { axis: draw.below(shape.len()), descending: draw.one_in(2) }, [x])
}
