//! Functions of one element at a time.

use smallvec::smallvec;

use super::{Arg, Argument, Inputs, Ops};
use crate::op::{Binary, Instr, Op, Unary};
use crate::{DType, Result, Scalar};

/// Applies `op`, with its operands swapped if `reversed`.
#[inline]
pub(super) fn binary<T: Ops>(op: Binary, x: &T, other: Argument<T>, reversed: bool) -> Result<T> {
    let instr = if reversed { Instr::Binary(op, 1, 0) } else { Instr::Binary(op, 0, 1) };
    if let Some(result) = x.at_once(instr, Some(&other)) {
        return Ok(result);
    }
    let mut inputs: Inputs<T> = smallvec![x];
    let second = other.instr(x.element_type()?, &mut inputs)?;
    T::apply(Op::Map([Instr::Input(0), second, instr].into()), &inputs)
}

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $name:ident $op:ident;)*) => {$(
        $(#[$doc])*
        fn $name(&self) -> Result<Self> {
            self.unary(Unary::$op)
        }
    )*};
}

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $name:ident $op:ident $reversed:literal;)*) => {$(
        $(#[$doc])*
        fn $name(&self, other: impl Arg<Self>) -> Result<Self> {
            binary(Binary::$op, self, other.argument()?, $reversed)
        }
    )*};
}

/// Arithmetic, maths functions, comparisons and casts.
pub trait Elementwise: Ops {
    /// Applies a function of one value.
    #[inline]
    fn unary(&self, op: Unary) -> Result<Self> {
        let instr = Instr::Unary(op, 0);
        self.at_once(instr, None).map_or_else(|| Self::apply(Op::Map([Instr::Input(0), instr].into()), &[self]), Ok)
    }

    /// Applies a function of two values.
    #[inline]
    fn binary(&self, op: Binary, other: impl Arg<Self>) -> Result<Self> {
        binary(op, self, other.argument()?, false)
    }

    /// Converts to another real type, by the rules of [`Scalar::to_bits`].
    fn cast(&self, dtype: DType) -> Result<Self> {
        if self.element_type()? == dtype {
            return Ok(self.clone());
        }
        Self::apply(Op::Map([Instr::Input(0), Instr::Cast(dtype, 0)].into()), &[self])
    }

    /// NumPy's `where`, with this as the condition. If both choices are numbers the result is `f32`, `i64` or
    /// bool, after the first.
    fn where_(&self, yes: impl Arg<Self>, no: impl Arg<Self>) -> Result<Self> {
        let (yes, no) = (yes.argument()?, no.argument()?);
        let dtype = match (yes.tensor().or(no.tensor()), &yes) {
            (Some(tensor), _) => tensor.element_type()?,
            (None, Argument::Scalar(Scalar::Float(_))) => DType::F32,
            (None, Argument::Scalar(Scalar::Bool(_))) => DType::Bool,
            (None, _) => DType::I64,
        };
        let mut inputs: Inputs<Self> = smallvec![self];
        let (yes, no) = (yes.instr(dtype, &mut inputs)?, no.instr(dtype, &mut inputs)?);
        Self::apply(Op::Map([Instr::Input(0), yes, no, Instr::Select(0, 1, 2)].into()), &inputs)
    }

    unary_methods! {
        /// Negation.
        neg Neg;
        /// The absolute value.
        abs Abs;
        /// -1, 0 or 1.
        sign Sign;
        /// Logical negation of bool, bitwise of integers.
        not Not;
        /// Rounds down.
        floor Floor;
        /// Rounds up.
        ceil Ceil;
        /// Rounds to the nearest integer, ties to even.
        round Round;
        /// Rounds towards zero.
        trunc Trunc;
        /// The square root.
        sqrt Sqrt;
        /// `e^x`.
        exp Exp;
        /// `e^x - 1`, accurate near 0.
        expm1 Expm1;
        /// The natural logarithm.
        log Log;
        /// `log(1 + x)`, accurate near 0.
        log1p Log1p;
        /// The sine.
        sin Sin;
        /// The cosine.
        cos Cos;
        /// The tangent.
        tan Tan;
        /// The inverse sine.
        asin Asin;
        /// The inverse cosine.
        acos Acos;
        /// The inverse tangent.
        atan Atan;
        /// The hyperbolic sine.
        sinh Sinh;
        /// The hyperbolic cosine.
        cosh Cosh;
        /// The hyperbolic tangent.
        tanh Tanh;
        /// The inverse hyperbolic sine.
        asinh Asinh;
        /// The inverse hyperbolic cosine.
        acosh Acosh;
        /// The inverse hyperbolic tangent.
        atanh Atanh;
        /// The error function.
        erf Erf;
        /// `1 / (1 + e^-x)`.
        sigmoid Sigmoid;
        /// `x * sigmoid(x)`.
        silu Silu;
        /// The exact GELU.
        gelu Gelu;
        /// The tanh approximation of GELU.
        gelu_tanh GeluTanh;
        /// Whether each element is NaN.
        is_nan IsNan;
        /// Whether each element is infinite.
        is_inf IsInf;
    }

    binary_methods! {
        /// The sum.
        add Add false;
        /// The difference.
        sub Sub false;
        /// `other - self`.
        rsub Sub true;
        /// The product.
        mul Mul false;
        /// The quotient. Integers truncate towards zero.
        div Div false;
        /// `other / self`.
        rdiv Div true;
        /// The remainder with the sign of `self`.
        fmod Rem false;
        /// The remainder with the sign of `other`.
        remainder Mod false;
        /// `self` to the power of `other`.
        pow Pow false;
        /// The smaller of the two; NaN if either is.
        minimum Min false;
        /// The larger of the two; NaN if either is.
        maximum Max false;
        /// The angle of the point `(other, self)`.
        atan2 Atan2 false;
        /// Logical "and" of bool, bitwise of integers.
        and And false;
        /// Logical "or" of bool, bitwise of integers.
        or Or false;
        /// Logical "exclusive or" of bool, bitwise of integers.
        xor Xor false;
        /// Shifts bits left.
        shl Shl false;
        /// Shifts bits right.
        shr Shr false;
        /// `self == other`.
        eq Eq false;
        /// `self != other`.
        ne Ne false;
        /// `self < other`.
        lt Lt false;
        /// `self <= other`.
        le Le false;
        /// `self > other`.
        gt Lt true;
        /// `self >= other`.
        ge Le true;
    }

    /// `x * x`.
    fn square(&self) -> Result<Self> {
        self.mul(self)
    }

    /// `1 / x`.
    fn recip(&self) -> Result<Self> {
        self.rdiv(1)
    }

    /// `1 / sqrt(x)`.
    fn rsqrt(&self) -> Result<Self> {
        self.sqrt()?.recip()
    }

    /// The base-2 logarithm.
    fn log2(&self) -> Result<Self> {
        self.log()?.div(std::f64::consts::LN_2)
    }

    /// The base-10 logarithm.
    fn log10(&self) -> Result<Self> {
        self.log()?.div(std::f64::consts::LN_10)
    }

    /// Raises each element to `low`, then lowers it to `high`.
    fn clamp(&self, low: impl Arg<Self>, high: impl Arg<Self>) -> Result<Self> {
        self.maximum(low)?.minimum(high)
    }

    /// `max(x, 0)`.
    fn relu(&self) -> Result<Self> {
        self.maximum(0)
    }

    /// `x` where it is positive, else `slope * x`.
    fn leaky_relu(&self, slope: impl Arg<Self>) -> Result<Self> {
        self.gt(0)?.where_(self, self.mul(slope))
    }

    /// `log(1 + e^x)`, without overflow.
    fn softplus(&self) -> Result<Self> {
        self.gt(0)?.where_(self, 0)?.add(self.gt(0)?.where_(self.neg(), self)?.exp()?.log1p())
    }

    /// `value` where `mask` is true, and this tensor elsewhere.
    fn masked_fill(&self, mask: &Self, value: impl Arg<Self>) -> Result<Self> {
        mask.where_(value, self)
    }
}

impl<T: Ops> Elementwise for T {}
