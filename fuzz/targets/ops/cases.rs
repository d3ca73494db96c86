//! One op with its operands. Most fit each other, so that kernels are reached, but any part may be wrong.

use std::sync::Arc;

use tensor_core::op::*;
use tensor_core::ops::PadMode;
use tensor_core::prelude::*;
use tensor_core::{Dim, Result, Scalar, TensorType};

use crate::source::Source;

pub struct Case {
    pub op: Op,
    pub inputs: Vec<Tensor>,
    /// Whether no rounding error can grow, as it does through a comparison or a difference, so that values must agree.
    pub is_stable: bool,
}

const REDUCTIONS: [Reduction; 3] = [Reduction::Sum, Reduction::Min, Reduction::Max];

type Family = fn(&mut Source) -> Result<Case>;

const FAMILIES: &[Family] = &[
    map, map, along_axis, along_axis, indexed, matmul, conv, conv, pool, chain, attention, quantised, resized,
    recurrent,
];

fn case(op: Op, inputs: impl Into<Vec<Tensor>>) -> Result<Case> {
    Ok(Case { op, inputs: inputs.into(), is_stable: true })
}

impl Case {
    pub fn new(source: &mut Source) -> Result<Self> {
        let mut case = source.pick(FAMILIES)(source)?;
        if source.errs() {
            case.inputs.pop();
        }
        match source.below(8) {
            0..=2 => case.with_epilogue(source),
            3 => case.with_prologue(source),
            _ => Ok(case),
        }
    }

    /// Whether the op's results are exact on the source's values, so that any map may follow it.
    fn is_exact(&self) -> bool {
        let is_wide = self.inputs.iter().all(|input| !matches!(input.dtype(), DType::F16 | DType::BF16));
        is_wide && matches!(self.op, Op::MatMul | Op::IntMatMul | Op::IntConv(_) | Op::Conv(_) | Op::ConvTranspose(_))
    }

    fn with_epilogue(mut self, source: &mut Source) -> Result<Self> {
        let inputs: Vec<Expr> = self.inputs.iter().map(|input| Expr::input(TensorType::from(input))).collect();
        let result = Expr::apply(self.op.clone(), &inputs.iter().collect::<Vec<_>>())?;
        let shape = result.dims()?.iter().map(Dim::size).collect::<Result<Vec<_>>>()?;
        let others = operands(source, &shape, result.element_type()?)?;
        let dtypes: Vec<DType> = [result.element_type()?].into_iter().chain(others.iter().map(Tensor::dtype)).collect();
        let (program, is_stable) = program(source, &dtypes);
        self.is_stable &= is_stable && self.is_exact();
        self.op = Fused::new(self.op, inputs.len()).then(program, others.len()).precision(Precision::Direct).into();
        self.inputs.extend(others);
        Ok(self)
    }

    fn with_prologue(mut self, source: &mut Source) -> Result<Self> {
        let dtype = self.inputs.first().map_or(DType::F32, Tensor::dtype);
        let stand_in = Expr::input(TensorType::new(dtype, [1]));
        let is_leaky = source.flag();
        let function = Expr::fuse([&stand_in], |[x]| if is_leaky { x.leaky_relu(0.5) } else { x.abs() })?;
        if let Op::Map(program) = function.op() {
            self.op = Fused::new(self.op, self.inputs.len()).after(program.clone(), 1).into();
        }
        Ok(self)
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.op)?;
        self.inputs.iter().try_for_each(|input| write!(f, "\n    {} {:?}", input.dtype(), input.layout()))
    }
}

/// Up to three tensors that broadcast to `shape`, mostly of one type.
fn operands(source: &mut Source, shape: &[usize], dtype: DType) -> Result<Vec<Tensor>> {
    let operand = |source: &mut Source| {
        let (own, dtype) = (source.thinned(shape), if source.below(8) == 0 { source.dtype() } else { dtype });
        source.tensor(&own, dtype)
    };
    (0..source.below(4)).map(|_| operand(source)).collect()
}

/// A program over inputs of these types, and whether only its last instruction can round.
fn program(source: &mut Source, inputs: &[DType]) -> (Program, bool) {
    use Binary::*;
    use Unary::*;
    let mut program: Program = (0..inputs.len()).map(Instr::Input).collect();
    let (mut is_stable, mut has_rounded, mut products) = (true, false, 0);
    for _ in 0..source.below(7) {
        let count = program.instrs().len();
        let [a, b, c] =
            [(); 3].map(|()| if source.errs() { count } else { count.saturating_sub(1 + source.below(count)) });
        let dtype = if source.flag() { inputs.first().copied().unwrap_or(DType::F32) } else { source.dtype() };
        let (instr, rounds) = match source.below(32) {
            0 => (Instr::Previous(dtype), false),
            1 => (Instr::Input(source.below(inputs.len() + 1)), false),
            2..=5 => (Instr::Const(dtype, Scalar::Int(source.below(7) as i64 - 3).cast(dtype)), false),
            6..=8 => (Instr::Cast(dtype, a), matches!(dtype, DType::F16 | DType::BF16)),
            9..=10 => (Instr::Select(a, b, c), false),
            11..=14 => {
                (Instr::Unary(source.pick(&[Neg, Abs, Sign, Not, Floor, Ceil, Round, Trunc, IsNan, IsInf]), a), false)
            }
            15..=16 => {
                (Instr::Unary(source.pick(&[Sqrt, Exp, Log, Log2, Sin, Cos, Tanh, Erf, Sigmoid, Silu, Gelu]), a), true)
            }
            17..=18 => (Instr::Binary(source.pick(&[Div, Pow]), a, b), true),
            19..=21 => (Instr::Binary(Mul, a, b), std::mem::replace(&mut products, 1) > 0),
            _ => (
                Instr::Binary(
                    source.pick(&[Add, Add, Sub, Rem, Mod, Min, Max, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le]),
                    a,
                    b,
                ),
                false,
            ),
        };
        is_stable &= !has_rounded;
        has_rounded |= rounds;
        program.push(instr);
    }
    (program, is_stable)
}

fn map(source: &mut Source) -> Result<Case> {
    let (shape, dtype) = (source.shape(0), source.dtype());
    let mut inputs = operands(source, &shape, dtype)?;
    inputs.push(source.tensor(&shape, dtype)?);
    let dtypes: Vec<DType> = inputs.iter().map(Tensor::dtype).collect();
    let read = dtypes.len() - usize::from(source.flag());
    let (program, is_stable) = program(source, &dtypes[..read]);
    Ok(Case { op: Op::Map(program), inputs, is_stable })
}

fn along_axis(source: &mut Source) -> Result<Case> {
    let (shape, dtype) = (source.shape(1), source.dtype());
    let (axis, [yes, also], mut inputs) =
        (source.axis(&shape), [source.flag(), source.flag()], vec![source.tensor(&shape, dtype)?]);
    let norm = Norm { centre: yes, axes: 1 + source.below(shape.len()), epsilon: 0.25 };
    let op = match source.below(8) {
        0 => Op::Reduce { op: source.pick(&REDUCTIONS), axes: (0..shape.len()).filter(|_| source.flag()).collect() },
        1 => Op::ArgReduce { axis, max: yes, last: also },
        2 => Op::CumSum { axis },
        3 => Op::ArgSort { axis, descending: yes },
        4 => Op::TopK(TopK { axis, count: (source.size() as i64 - i64::from(also)).into(), largest: yes }),
        5 => Op::Softmax { axis, log: yes },
        6 => Op::Norm(norm),
        _ => Op::NormGrad(norm),
    };
    if let Op::NormGrad(_) = op {
        inputs.push(source.tensor(&shape, dtype)?);
    }
    if let Op::Norm(_) | Op::NormGrad(_) = op {
        let last = source.below(shape.len());
        inputs.extend(operands(source, &shape[last..], dtype)?);
    }
    case(op, inputs)
}

fn indexed(source: &mut Source) -> Result<Case> {
    let (mut shape, dtype, index_type) = (source.shape(1), source.dtype(), source.pick(&[DType::I64, DType::I32]));
    let (data, axis) = (source.tensor(&shape, dtype)?, source.below(shape.len()));
    let size = std::mem::replace(&mut shape[axis], source.size()).max(1) as i64 + i64::from(source.errs());
    let thinned = source.thinned(&shape);
    let indices = source.tensor_of(&thinned, index_type, |noise| Scalar::Int(noise.i64(-size..size)))?;
    match source.below(5) {
        0 => case(Op::Gather { axis }, [data, indices]),
        kind => case(
            Op::Scatter { axis, combine: REDUCTIONS.get(kind - 1).copied() },
            [data, indices, source.tensor(&shape, dtype)?],
        ),
    }
}

fn factors(source: &mut Source) -> [Vec<usize>; 2] {
    let (batch, [rows, depth, cols]) = (source.shape(0), [(); 3].map(|()| source.size()));
    let shared = source.below(batch.len() + 1);
    [
        [source.thinned(&batch), vec![rows, depth]].concat(),
        [source.thinned(&batch[shared..]), vec![depth, cols]].concat(),
    ]
}

fn matmul(source: &mut Source) -> Result<Case> {
    let (dtype, [a, b]) = (source.dtype(), factors(source));
    case(Op::MatMul, [source.tensor(&a, dtype)?, source.tensor(&b, dtype)?])
}

fn sweep(source: &mut Source) -> Sweep {
    let [pad_before, pad_after] =
        [(); 2].map(|()| Dim::from(if source.errs() { -1 } else { source.pick(&[0, 0, 1, 1, 2, 4]) }));
    let [stride, dilation] = [(); 2].map(|()| if source.errs() { 0 } else { source.pick(&[1, 1, 1, 1, 2, 3]) });
    Sweep { stride, dilation, pad_before, pad_after }
}

/// A convolution, and the shapes of its input and weights.
fn convolution(source: &mut Source) -> (Conv, Vec<usize>, Vec<usize>) {
    let (groups, inputs, outputs) = (source.pick(&[1, 1, 1, 1, 2, 9, 17]), source.size(), source.size());
    let conv = Conv { axes: (0..source.pick(&[1, 1, 2, 2, 3])).map(|_| sweep(source)).collect(), groups };
    let (mut x, mut w) = (vec![source.pick(&[1, 1, 2, 0]), groups * inputs], vec![groups * outputs, inputs]);
    x.extend(conv.axes.iter().map(|_| source.size()));
    w.extend(conv.axes.iter().map(|_| source.pick(&[1, 2, 3, 3, 3, 5, 7])));
    (conv, x, w)
}

/// Values in the shape of the result of `op`.
fn gradient(source: &mut Source, op: Op, inputs: &[&Tensor]) -> Result<Tensor> {
    let inputs: Vec<Expr> = inputs.iter().map(|&input| Expr::input(TensorType::from(input))).collect();
    let ty = Expr::apply(op, &inputs.iter().collect::<Vec<_>>())?.tensor_type()?;
    source.tensor(&ty.shape.iter().map(Dim::size).collect::<Result<Vec<_>>>()?, ty.dtype)
}

fn conv(source: &mut Source) -> Result<Case> {
    let (dtype, kind, (conv, mut x, w)) = (source.float(), source.below(4), convolution(source));
    if kind == 0 {
        x[1] = w[0];
    }
    let (size, x, w) = (w[2..].iter().map(Dim::from).collect(), source.tensor(&x, dtype)?, source.tensor(&w, dtype)?);
    match kind {
        0 => case(Op::ConvTranspose(conv), [x, w]),
        1 => {
            let grad = gradient(source, Op::Conv(conv.clone()), &[&x, &w])?;
            case(Op::ConvWeightsGrad { conv, size }, [x, grad])
        }
        _ => case(Op::Conv(conv), [x, w]),
    }
}

fn pool(source: &mut Source) -> Result<Case> {
    let (dtype, (conv, x, w)) = (source.dtype(), convolution(source));
    let kind = if source.flag() { PoolKind::Max } else { PoolKind::Mean { count_padding: source.flag() } };
    let axis = |(sweep, &size): (Sweep, &usize)| PoolAxis { size, sweep, overhang: source.below(2).into() };
    let pool = Pool { kind, axes: conv.axes.into_iter().zip(&w[2..]).map(axis).collect() };
    let x = source.tensor(&x, dtype)?;
    if source.below(4) > 0 {
        return case(Op::Pool(pool), [x]);
    }
    let grad = gradient(source, Op::Pool(pool.clone()), &[&x])?;
    case(Op::PoolGrad(pool), [x, grad])
}

fn chain(source: &mut Source) -> Result<Case> {
    let [images, mut channels, height, width] = [(); 4].map(|()| source.size());
    let (mut inputs, mut layers) = (vec![source.tensor(&[images, channels, height, width], DType::F32)?], Vec::new());
    for _ in 0..source.pick(&[2, 2, 3, 3, 1, 0]) {
        let taps = source.pick(&[1, 1, 2, 3, 3, 5]);
        let (groups, shape) = match source.flag() {
            true => (channels, [channels, 1, taps, taps]),
            false => (1, [source.size(), channels, taps, taps]),
        };
        let mut layer = Fused::new(Op::Conv(Conv { axes: [sweep(source), sweep(source)].into(), groups }), 2);
        channels = shape[0];
        inputs.push(source.tensor(&shape, DType::F32)?);
        if source.flag() {
            let bias = source.thinned(&[channels, 1, 1]);
            layer = layer.then(
                [Instr::Input(0), Instr::Input(1), Instr::Binary(source.pick(&[Binary::Add, Binary::Max]), 0, 1)]
                    .into(),
                1,
            );
            inputs.push(source.tensor(&bias, DType::F32)?);
        }
        layers.push(layer);
    }
    case(Op::Chain(layers.into()), inputs)
}

fn attention(source: &mut Source) -> Result<Case> {
    let ([batch, shared, group], [queries, keys, depth, width]) =
        ([(); 3].map(|()| source.pick(&[1, 1, 2, 3, 0])), [(); 4].map(|()| source.size()));
    let (dtype, heads) = (source.float(), shared * group);
    let own = Attention { scale: 0.25, causal: source.flag(), zero_masked_rows: source.flag() };
    let scoring = Scoring {
        soft_cap: source.flag().then_some(2.0),
        has_mask: source.flag(),
        has_is_seen: source.flag(),
        has_sinks: source.flag(),
        has_lengths: source.flag(),
        window: source.flag().then(|| source.size()),
    };
    let mut types = vec![
        (vec![batch, heads, queries, depth], dtype),
        (vec![batch, shared, keys, depth], dtype),
        (vec![batch, shared, keys, width], dtype),
    ];
    types.extend(scoring.has_mask.then(|| (source.thinned(&[batch, heads, queries, keys]), dtype)));
    types.extend(scoring.has_is_seen.then(|| (source.thinned(&[batch, heads, queries, keys]), DType::Bool)));
    types.extend(scoring.has_sinks.then(|| (vec![heads], dtype)));
    types.extend(scoring.has_lengths.then(|| (vec![batch], DType::I64)));
    let inputs = types.iter().map(|(shape, dtype)| source.tensor(shape, *dtype)).collect::<Result<Vec<_>>>()?;
    case(if source.below(4) == 0 { Op::Attention(own) } else { Op::AttentionWith(own, scoring) }, inputs)
}

fn quantised(source: &mut Source) -> Result<Case> {
    let [left, right] = [(); 2].map(|()| source.pick(&[DType::U8, DType::I8]));
    let (op, shapes) = match source.below(3) {
        0 => {
            let [a, b] = factors(source);
            let zeros = [source.thinned(&[a[a.len() - 2], 1]), source.thinned(&b[b.len() - 1..])];
            (Op::IntMatMul, [[a, b], zeros].concat())
        }
        1 => {
            let (conv, x, w) = convolution(source);
            let zeros = source.thinned(&w[..1]);
            (Op::IntConv(conv), vec![x, w, vec![], zeros])
        }
        _ => return blocks(source),
    };
    let bytes =
        |(shape, dtype): (&Vec<usize>, DType)| source.tensor_of(shape, dtype, |noise| Scalar::Int(noise.i64(..)));
    case(op, shapes.iter().zip([left, right, left, right]).map(bytes).collect::<Result<Vec<_>>>()?)
}

fn blocks(source: &mut Source) -> Result<Case> {
    let format = BlockFormat {
        bits: source.pick(&[2, 4, 4, 8, 3]),
        block: source.pick(&[4, 8, 16, 32]),
        int8_activations: source.flag(),
    };
    let (a, cols) = (source.shape(1), source.size());
    let blocks = a[a.len() - 1].div_ceil(format.block);
    let codes = source
        .tensor_of(&[cols, blocks, format.block * format.bits / 8], DType::U8, |noise| Scalar::Int(noise.i64(..)))?;
    let mut inputs = vec![source.tensor(&a, DType::F32)?, codes];
    for _ in 0..1 + source.below(2) {
        inputs.push(source.tensor(&[cols, blocks], DType::F32)?);
    }
    Ok(Case { op: Op::BlockMatMul(format), inputs, is_stable: !format.int8_activations })
}

fn resized(source: &mut Source) -> Result<Case> {
    let (shape, dtype) = (source.shape(0), source.dtype());
    let x = source.tensor(&shape, dtype)?;
    if let ([images, _, _], true) = (&shape[..], source.flag()) {
        let taps = [*images, source.below(10), source.size()];
        return case(Op::Sample, [x, source.tensor(&taps, DType::I64)?, source.tensor(&taps, dtype)?]);
    }
    if source.flag() {
        let taps = [source.size(), source.below(6)];
        return case(
            Op::Resample { axis: source.axis(&shape) },
            [x, source.tensor(&taps, DType::I64)?, source.tensor(&taps, dtype)?],
        );
    }
    let mode = [PadMode::Edge, PadMode::Reflect, PadMode::Symmetric, PadMode::Wrap].get(source.below(6)).copied();
    let amounts = shape.iter().map(|_| sweep(source)).map(|sweep| [sweep.pad_before, sweep.pad_after]).collect();
    let fill = mode.is_none().then(|| source.tensor(&[], dtype)).transpose()?;
    case(Op::Pad(Pad { amounts, mode }), Vec::from_iter([x].into_iter().chain(fill)))
}

fn recurrent(source: &mut Source) -> Result<Case> {
    let gru = Cell::Gru { resets_product: source.flag() };
    let cell = source.pick(&[Cell::Rnn, gru, Cell::Lstm { has_peepholes: false, is_coupled: false }]);
    let (steps, batch, size, has_lengths) = (source.below(3), source.size(), source.size(), source.flag());
    let mut types =
        vec![(vec![steps, batch, cell.gates() * size], DType::F32), (vec![size, cell.gates() * size], DType::F32)];
    types.extend((cell == Cell::Gru { resets_product: true }).then(|| (vec![size], DType::F32)));
    types.extend(has_lengths.then(|| (vec![steps, batch, 1], DType::Bool)));
    types.extend((0..cell.states()).map(|_| (vec![batch, size], DType::F32)));
    let functions: &[Unary] = match cell {
        Cell::Rnn => &[Unary::Tanh],
        Cell::Gru { .. } => &[Unary::Sigmoid, Unary::Tanh],
        Cell::Lstm { .. } => &[Unary::Sigmoid, Unary::Tanh, Unary::Tanh],
    };
    let activations = functions.iter().map(|&function| [Instr::Input(0), Instr::Unary(function, 0)].into()).collect();
    let inputs = types.iter().map(|(shape, dtype)| source.tensor(shape, *dtype)).collect::<Result<Vec<_>>>()?;
    case(Op::Recurrent(Arc::new(Recurrent { cell, activations, has_lengths })), inputs)
}
