//! The derivative of a scalar program is another one, so each gradient of a map is a single pass.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, LN_2, LN_10};

use smallvec::SmallVec;

use super::{Call, InputGradients, unbroadcast};
use crate::error::bail;
use crate::op::{Binary, Instr, Op, Program, Reg, Unary};
use crate::ops::{Inputs, Ops};
use crate::{DType, Result, Scalar, TensorType};

/// For each input, its gradient before broadcasting is undone; `None` if that is zero or not wanted.
pub(super) struct MapRule(Vec<Option<Derivative>>);

#[derive(PartialEq)]
struct Derivative {
    program: Program,
    /// What its inputs are: the map's inputs by index, then its output, then the gradient of that.
    operands: SmallVec<[usize; 4]>,
}

impl MapRule {
    pub fn new(program: &Program, inputs: &[TensorType], wanted: &[bool]) -> Result<Self> {
        let types = program.types(&inputs.iter().map(|ty| ty.dtype).collect::<SmallVec<[DType; 8]>>())?;
        let (forward, last) = (program.instrs(), types.len() - 1);
        let mut writer = Writer { instrs: SmallVec::from_slice(forward), dtype: types[last] };
        if !matches!(forward[last], Instr::Input(_)) {
            writer.instrs[last] = Instr::Input(inputs.len());
        }
        let mut adjoints: SmallVec<[Option<Reg>; 16]> = smallvec::smallvec![None; types.len()];
        let mut totals: SmallVec<[Option<Reg>; 8]> = smallvec::smallvec![None; inputs.len()];
        adjoints[last] = Some(writer.push(Instr::Input(inputs.len() + 1)));
        for (y, &instr) in forward.iter().enumerate().rev() {
            let Some(g) = adjoints[y].filter(|_| types[y].is_float()) else { continue };
            writer.dtype = types[y];
            let is_const = |reg: Reg| matches!(forward[reg], Instr::Const(..));
            let parts = match instr {
                Instr::Input(index) => {
                    totals[index] = Some(writer.accumulate(totals[index], g));
                    continue;
                }
                Instr::Const(..) => continue,
                Instr::Previous(_) => bail!(Unsupported, "an in-place map has no gradient"),
                Instr::Cast(_, a) => {
                    // A round trip through a float of 8 bits or fewer is a quantisation, which gradients pass straight.
                    let a = match forward[a] {
                        Instr::Cast(codes, source) if codes.is_float() && codes.bits() <= 8 => source,
                        _ => a,
                    };
                    [(a, types[a].is_float().then(|| writer.push(Instr::Cast(types[a], g)))), (a, None)]
                }
                Instr::Unary(op, a) => [(a, writer.unary_gradient(op, a, y, g)), (a, None)],
                // Against a constant, a tie goes to the second operand. A clamp puts its bound first.
                Instr::Binary(Binary::Max | Binary::Min, bound, x) if is_const(bound) => {
                    let (is_kept, zero) = (writer.binary(Binary::Eq, y, x), writer.number(0.0));
                    [(x, Some(writer.push(Instr::Select(is_kept, g, zero)))), (x, None)]
                }
                // Here the result tells which side won, so a ReLU keeps only its output.
                Instr::Binary(Binary::Max | Binary::Min, x, bound) if is_const(bound) => {
                    let (is_bound, zero) = (writer.binary(Binary::Eq, y, bound), writer.number(0.0));
                    [(x, Some(writer.push(Instr::Select(is_bound, zero, g)))), (x, None)]
                }
                Instr::Binary(op, a, b) => {
                    let [da, db] = writer.binary_gradients(op, [a, b], y, g);
                    [(a, da), (b, db)]
                }
                Instr::Select(condition, a, b) => {
                    let zero = writer.number(0.0);
                    [(a, g, zero), (b, zero, g)]
                        .map(|(x, yes, no)| (x, Some(writer.push(Instr::Select(condition, yes, no)))))
                }
            };
            for (x, part) in parts {
                adjoints[x] = part.map(|part| writer.accumulate(adjoints[x], part)).or(adjoints[x]);
            }
        }
        Ok(Self(
            totals.iter().zip(wanted).map(|(total, &wanted)| Some(writer.extract(total.filter(|_| wanted)?))).collect(),
        ))
    }

    pub fn reads(&self, operand: usize) -> bool {
        self.0.iter().flatten().any(|derivative| derivative.operands.contains(&operand))
    }

    pub fn apply<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        let operand = |&index: &usize| match index.checked_sub(self.0.len()) {
            None => call.input(index),
            Some(0) => call.output(0),
            Some(_) => Ok(call.grad),
        };
        let mut full: InputGradients<T> = SmallVec::new();
        for (index, derivative) in self.0.iter().enumerate() {
            full.push(match (derivative, self.0[..index].iter().position(|earlier| earlier == derivative)) {
                (None, _) => None,
                (_, Some(earlier)) => full[earlier].clone(),
                (Some(Derivative { program, .. }), _) if program.instrs().len() == 1 => Some(call.grad.clone()),
                (Some(Derivative { program, operands }), _) => Some(T::apply(
                    Op::Map(program.clone()),
                    &operands.iter().map(operand).collect::<Result<Inputs<T>>>()?,
                )?),
            });
        }
        let reduced =
            |(index, grad): (usize, Option<T>)| grad.map(|grad| unbroadcast(&grad, call.shape(index))).transpose();
        full.into_iter().enumerate().map(reduced).collect()
    }
}

/// Appends instructions on values of one float type.
struct Writer {
    instrs: SmallVec<[Instr; 32]>,
    dtype: DType,
}

/// Writes a formula of registers, numbers, `{ expressions }`, `(a + b)` and the like, and `[Function a]`.
macro_rules! formula {
    ($w:ident, $reg:ident) => { $reg };
    ($w:ident, $number:literal) => { $w.number($number) };
    ($w:ident, {$number:expr}) => { $w.number($number) };
    ($w:ident, [$op:ident $a:tt]) => {{ let a = formula!($w, $a); $w.push(Instr::Unary(Unary::$op, a)) }};
    ($w:ident, [$op:ident $a:tt $b:tt]) => {{ let (a, b) = (formula!($w, $a), formula!($w, $b)); $w.binary(Binary::$op, a, b) }};
    ($w:ident, ($a:tt + $b:tt)) => { formula!($w, [Add $a $b]) };
    ($w:ident, ($a:tt - $b:tt)) => { formula!($w, [Sub $a $b]) };
    ($w:ident, ($a:tt * $b:tt)) => { formula!($w, [Mul $a $b]) };
    ($w:ident, ($a:tt / $b:tt)) => { formula!($w, [Div $a $b]) };
    ($w:ident, (if $c:tt $a:tt else $b:tt)) => {{
        let (c, a, b) = (formula!($w, $c), formula!($w, $a), formula!($w, $b));
        $w.push(Instr::Select(c, a, b))
    }};
}

impl Writer {
    fn push(&mut self, instr: Instr) -> Reg {
        self.instrs.push(instr);
        self.instrs.len() - 1
    }

    fn number(&mut self, value: f64) -> Reg {
        self.push(Instr::Const(self.dtype, Scalar::Float(value).cast(self.dtype)))
    }

    fn binary(&mut self, op: Binary, a: Reg, b: Reg) -> Reg {
        self.push(Instr::Binary(op, a, b))
    }

    fn accumulate(&mut self, total: Option<Reg>, part: Reg) -> Reg {
        total.map_or(part, |total| self.binary(Binary::Add, total, part))
    }

    /// The gradient of `x`, where `y = op(x)` has gradient `g`.
    fn unary_gradient(&mut self, op: Unary, x: Reg, y: Reg, g: Reg) -> Option<Reg> {
        let w = self;
        Some(match op {
            Unary::Sign
            | Unary::Not
            | Unary::Floor
            | Unary::Ceil
            | Unary::Round
            | Unary::Trunc
            | Unary::IsNan
            | Unary::IsInf => return None,
            Unary::Neg => formula!(w, [Neg g]),
            Unary::Abs => formula!(w, (g * [Sign x])),
            Unary::Sqrt => formula!(w, (g / (y + y))),
            Unary::Exp => formula!(w, (g * y)),
            Unary::Expm1 => formula!(w, (g * (y + 1.0))),
            Unary::Log => formula!(w, (g / x)),
            Unary::Log2 => formula!(w, (g / (x * { LN_2 }))),
            Unary::Log10 => formula!(w, (g / (x * { LN_10 }))),
            Unary::Log1p => formula!(w, (g / (x + 1.0))),
            Unary::Sin => formula!(w, (g * [Cos x])),
            Unary::Cos => formula!(w, [Neg (g * [Sin x])]),
            Unary::Tan => formula!(w, (g * ((y * y) + 1.0))),
            Unary::Asin => formula!(w, (g / [Sqrt(1.0 - (x * x))])),
            Unary::Acos => formula!(w, [Neg(g / [Sqrt(1.0 - (x * x))])]),
            Unary::Atan => formula!(w, (g / ((x * x) + 1.0))),
            Unary::Sinh => formula!(w, (g * [Cosh x])),
            Unary::Cosh => formula!(w, (g * [Sinh x])),
            Unary::Tanh => formula!(w, (g * (1.0 - (y * y)))),
            Unary::Asinh => formula!(w, (g / [Sqrt((x * x) + 1.0)])),
            Unary::Acosh => formula!(w, (g / [Sqrt((x * x) - 1.0)])),
            Unary::Atanh => formula!(w, (g / (1.0 - (x * x)))),
            Unary::Erf => formula!(w, (g * ([Exp[Neg(x * x)]] * { FRAC_2_SQRT_PI }))),
            Unary::Sigmoid => formula!(w, (g * (y * (1.0 - y)))),
            Unary::Silu => {
                let s = formula!(w, [Sigmoid x]);
                formula!(w, (g * (s * ((x * (1.0 - s)) + 1.0))))
            }
            Unary::Gelu => {
                let density = formula!(w, ([Exp((x * x) * { -0.5 })] * { FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0 }));
                formula!(w, (g * ((([Erf(x * { FRAC_1_SQRT_2 })] * 0.5) + 0.5) + (x * density))))
            }
            Unary::GeluTanh => {
                let (rate, square) = (2.0 * FRAC_2_PI.sqrt(), formula!(w, (x * x)));
                let s = formula!(w, [Sigmoid(x * ((square * { 0.044715 * rate }) + { rate }))]);
                formula!(w, (g * (s + (((s * (1.0 - s)) * x) * ((square * { 3.0 * 0.044715 * rate }) + { rate })))))
            }
        })
    }

    /// The gradients of `a` and `b`, where `y = op(a, b)` has gradient `g`.
    fn binary_gradients(&mut self, op: Binary, [a, b]: [Reg; 2], y: Reg, g: Reg) -> [Option<Reg>; 2] {
        let w = self;
        let pair = match op {
            Binary::Add => [g, g],
            Binary::Sub => [g, formula!(w, [Neg g])],
            Binary::Mul => [formula!(w, (g * b)), formula!(w, (g * a))],
            Binary::Div => [formula!(w, (g / b)), formula!(w, [Neg((g * y) / b)])],
            Binary::Rem => [g, formula!(w, [Neg(g * [Trunc(a / b)])])],
            Binary::Mod => [g, formula!(w, [Neg(g * [Floor(a / b)])])],
            Binary::Pow => [
                formula!(w, (if [Eq b 0.0] 0.0 else (g * (b * [Pow a (b - 1.0)])))),
                formula!(w, (if [Eq a 0.0] 0.0 else (g * (y * [Log a])))),
            ],
            // A tie shares the gradient, as in PyTorch.
            Binary::Min | Binary::Max => {
                let share = formula!(w, (if [Eq a b] (g * 0.5) else g));
                [a, b].map(|x| formula!(w, (if [Eq x y] share else 0.0)))
            }
            Binary::Atan2 => {
                let scaled = formula!(w, (g / ((a * a) + (b * b))));
                [formula!(w, (scaled * b)), formula!(w, [Neg(scaled * a)])]
            }
            Binary::And
            | Binary::Or
            | Binary::Xor
            | Binary::Shl
            | Binary::Shr
            | Binary::Eq
            | Binary::Ne
            | Binary::Lt
            | Binary::Le => {
                return [None, None];
            }
        };
        pair.map(Some)
    }

    /// The program that computes just `result`.
    fn extract(&self, result: Reg) -> Derivative {
        let mut is_live: SmallVec<[bool; 64]> = smallvec::smallvec![false; result + 1];
        is_live[result] = true;
        for reg in (0..=result).rev() {
            if is_live[reg] {
                self.instrs[reg].operands().for_each(|read| is_live[read] = true);
            }
        }
        let mut derivative = Derivative { program: Program::default(), operands: SmallVec::new() };
        let mut renamed: SmallVec<[Reg; 32]> = smallvec::smallvec![0; result + 1];
        for reg in (0..=result).filter(|&reg| is_live[reg]) {
            renamed[reg] = derivative.program.push(match self.instrs[reg] {
                Instr::Input(index) => {
                    derivative.operands.push(index);
                    Instr::Input(derivative.operands.len() - 1)
                }
                other => other.renamed(|read| renamed[read]),
            });
        }
        derivative
    }
}
