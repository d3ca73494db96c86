//! The scalar programs that [`Op::Map`](super::Op::Map) runs at each position.

use smallvec::SmallVec;

use crate::error::{bail, ensure};
use crate::{DType, Result, Scalar};

/// The result of an earlier instruction, by its index.
pub type Reg = usize;

/// A function of one value. The result has the operand's type, except for the two tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the functions of the C library need no description")]
pub enum Unary {
    /// Negation; integers wrap.
    Neg,
    Abs,
    /// -1, 0 or 1; NaN stays NaN.
    Sign,
    /// Logical on bool, bitwise on integers.
    Not,
    Floor,
    Ceil,
    /// To the nearest integer, ties to even.
    Round,
    Trunc,
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Log2,
    Log10,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// `x * sigmoid(x)`.
    Silu,
    /// `x * (1 + erf(x / sqrt(2))) / 2`.
    Gelu,
    /// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2`.
    GeluTanh,
    /// Gives bool.
    IsNan,
    /// Gives bool.
    IsInf,
}

/// A function of two values of one type. Comparisons give bool. Integers wrap, and dividing one by zero gives 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Binary {
    /// Addition.
    Add,
    /// Subtraction.
    Sub,
    /// Multiplication.
    Mul,
    /// Division; integers truncate towards zero.
    Div,
    /// The remainder with the sign of the dividend, like C's `fmod`.
    Rem,
    /// The remainder with the sign of the divisor, like Python's `%`.
    Mod,
    /// Exponentiation. An integer to a negative power truncates towards zero.
    Pow,
    /// The smaller; NaN if either is.
    Min,
    /// The larger; NaN if either is.
    Max,
    /// The angle of the point `(b, a)`.
    Atan2,
    /// Logical on bool, bitwise on integers.
    And,
    /// Logical on bool, bitwise on integers.
    Or,
    /// Logical on bool, bitwise on integers.
    Xor,
    /// Left shift. A count that is negative or past the width shifts every bit out.
    Shl,
    /// Right shift, arithmetic if signed. A count that is negative or past the width shifts every bit out.
    Shr,
    /// Equality.
    Eq,
    /// Inequality.
    Ne,
    /// Less than.
    Lt,
    /// Less than or equal.
    Le,
}

impl Unary {
    /// The type of the result.
    #[inline]
    pub fn result(self, operand: DType) -> Result<DType> {
        let accepted = match self {
            Self::Not => operand.is_integer() || operand == DType::Bool,
            Self::Neg | Self::Abs | Self::Sign | Self::Floor | Self::Ceil | Self::Round | Self::Trunc => {
                operand.is_float() || operand.is_integer()
            }
            _ => operand.is_float(),
        };
        ensure!(accepted, DType, "{self:?} is not defined for {operand}");
        Ok(if matches!(self, Self::IsNan | Self::IsInf) { DType::Bool } else { operand })
    }
}

impl Binary {
    /// Whether the result is bool.
    #[inline]
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le)
    }

    /// The type of the result.
    #[inline]
    pub fn result(self, a: DType, b: DType) -> Result<DType> {
        ensure!(a == b, DType, "{self:?} needs operands of one type, but got {a} and {b}: cast one of them");
        let accepted = match self {
            _ if self.is_comparison() => a.is_real() || a == DType::String,
            Self::Min | Self::Max => a.is_real(),
            Self::And | Self::Or | Self::Xor => a.is_integer() || a == DType::Bool,
            Self::Shl | Self::Shr => a.is_integer(),
            Self::Atan2 => a.is_float(),
            _ => a.is_float() || a.is_integer(),
        };
        ensure!(accepted, DType, "{self:?} is not defined for {a}");
        Ok(if self.is_comparison() { DType::Bool } else { a })
    }
}

/// One step of a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Instr {
    /// The element of one of the op's inputs.
    Input(usize),
    /// The element that the output holds now, with the type of the result. Only a map that runs in place has it.
    Previous(DType),
    /// A constant that the type holds exactly.
    Const(DType, Scalar),
    /// A function of one value.
    Unary(Unary, Reg),
    /// A function of two values.
    Binary(Binary, Reg, Reg),
    /// The second value where the first, a bool, is true, and else the third.
    Select(Reg, Reg, Reg),
    /// A conversion, by the rules of [`Scalar::to_bits`].
    Cast(DType, Reg),
}

impl Instr {
    /// The registers that the instruction reads.
    #[inline]
    pub fn operands(self) -> impl Iterator<Item = Reg> {
        let (registers, count) = match self {
            Self::Input(_) | Self::Previous(_) | Self::Const(..) => ([0; 3], 0),
            Self::Unary(_, a) | Self::Cast(_, a) => ([a; 3], 1),
            Self::Binary(_, a, b) => ([a, b, b], 2),
            Self::Select(condition, a, b) => ([condition, a, b], 3),
        };
        registers.into_iter().take(count)
    }

    /// The instruction with each register that it reads passed through `rename`.
    #[inline]
    pub(crate) fn renamed(self, mut rename: impl FnMut(Reg) -> Reg) -> Self {
        match self {
            Self::Input(_) | Self::Previous(_) | Self::Const(..) => self,
            Self::Unary(op, a) => Self::Unary(op, rename(a)),
            Self::Binary(op, a, b) => Self::Binary(op, rename(a), rename(b)),
            Self::Select(condition, a, b) => Self::Select(rename(condition), rename(a), rename(b)),
            Self::Cast(dtype, a) => Self::Cast(dtype, rename(a)),
        }
    }
}

/// Straight-line code over scalars. The last instruction gives the result. A backend may keep `f16` and
/// `bf16` intermediates in `f32`, and may contract a multiplication and an addition.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Program(SmallVec<[Instr; 4]>);

impl Program {
    /// The program that copies input 0.
    pub fn copy() -> Self {
        Self::from_iter([Instr::Input(0)])
    }

    /// Appends an instruction, and returns its register.
    #[inline]
    pub fn push(&mut self, instr: Instr) -> Reg {
        self.0.push(instr);
        self.0.len() - 1
    }

    /// The instructions, in order.
    #[inline]
    pub fn instrs(&self) -> &[Instr] {
        &self.0
    }

    /// Whether it reads what its output holds, and so can only run in place.
    #[inline]
    pub fn reads_previous(&self) -> bool {
        self.0.iter().any(|instr| matches!(instr, Instr::Previous(_)))
    }

    /// Checks the program against the types of its inputs, and gives the type of each register.
    #[inline]
    pub fn types(&self, inputs: &[DType]) -> Result<SmallVec<[DType; 64]>> {
        let mut types = SmallVec::from_elem(DType::Bool, self.0.len());
        self.check(inputs, &mut types)?;
        Ok(types)
    }

    /// Fills in the type of each register, and gives the last.
    #[inline]
    fn check(&self, inputs: &[DType], all: &mut [DType]) -> Result<DType> {
        ensure!(!self.0.is_empty(), Argument, "a map needs at least one instruction");
        for (register, &instr) in self.0.iter().enumerate() {
            let types = &all[..register];
            let of = |list: &[DType], index: usize| match list.get(index) {
                Some(&dtype) => Ok(dtype),
                None => bail!(Argument, "the instruction {instr:?} reads a value that does not exist"),
            };
            all[register] = match instr {
                Instr::Input(index) => of(inputs, index)?,
                Instr::Previous(dtype) => dtype,
                Instr::Const(dtype, value) => {
                    ensure!(dtype.is_real(), DType, "{value} is not a value of type {dtype}");
                    dtype
                }
                Instr::Unary(op, a) => op.result(of(types, a)?)?,
                Instr::Binary(op, a, b) => op.result(of(types, a)?, of(types, b)?)?,
                Instr::Select(condition, a, b) => {
                    let (condition, a, b) = (of(types, condition)?, of(types, a)?, of(types, b)?);
                    ensure!(condition == DType::Bool, DType, "a condition must be bool, but is {condition}");
                    ensure!(a == b, DType, "cannot select between {a} and {b}: cast one of them");
                    a
                }
                Instr::Cast(to, a) => {
                    let from = of(types, a)?;
                    ensure!(from.is_real() && to.is_real(), DType, "cannot cast {from} to {to}");
                    to
                }
            };
        }
        // A kernel loads the old element as the type that it stores.
        let result = all[self.0.len() - 1];
        match self.0.iter().find(|instr| matches!(instr, Instr::Previous(dtype) if *dtype != result)) {
            Some(instr) => bail!(DType, "a map that gives {result} cannot read its output as {instr:?}"),
            None => Ok(result),
        }
    }

    /// Checks the program against the types of its inputs, and gives the type of its result.
    #[inline]
    pub fn result(&self, inputs: &[DType]) -> Result<DType> {
        match self.0.len() {
            ..=8 => self.check(inputs, &mut [DType::Bool; 8]),
            len => Ok(self.types(inputs)?[len - 1]),
        }
    }
}

impl<const N: usize> From<[Instr; N]> for Program {
    #[inline]
    fn from(instrs: [Instr; N]) -> Self {
        match N {
            ..=4 => Self(SmallVec::from_buf_and_len(
                std::array::from_fn(|at| *instrs.get(at).unwrap_or(&Instr::Input(0))),
                N,
            )),
            _ => Self(SmallVec::from_slice(&instrs)),
        }
    }
}

impl FromIterator<Instr> for Program {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Instr>>(instrs: I) -> Self {
        Self(instrs.into_iter().collect())
    }
}
