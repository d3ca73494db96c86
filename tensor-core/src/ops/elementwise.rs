//! Functions of one element at a time.

use smallvec::smallvec;

use super::checks::{check_arithmetic, require};
use super::{Arg, Argument, Inputs, Ops};
use crate::error::bail;
use crate::op::{Binary, Instr, Op, Unary};
use crate::{DType, Result, Scalar};

/// As [`binary`], but refuses what NumPy would answer otherwise.
#[inline]
pub(super) fn checked<T: Ops>(op: Binary, x: &T, other: Argument<T>, reversed: bool) -> Result<T> {
    check_arithmetic(op, x.element_type()?, &other)?;
    binary(op, x, other, reversed)
}

/// Applies `op`, with its operands swapped if `reversed`.
#[inline]
fn binary<T: Ops>(op: Binary, x: &T, other: Argument<T>, reversed: bool) -> Result<T> {
    let instr = if reversed { Instr::Binary(op, 1, 0) } else { Instr::Binary(op, 0, 1) };
    if let Some(result) = x.at_once(instr, Some(&other)) {
        return Ok(result);
    }
    let mut inputs: Inputs<T> = smallvec![x];
    let second = other.instr(x.element_type()?, &mut inputs)?;
    T::apply(Op::Map([Instr::Input(0), second, instr].into()), &inputs)
}

/// One side of [`Elementwise::clamp`]: `op` is `Max` for a lower bound and `Min` for an upper one. An element that
/// equals the bound keeps its whole gradient.
fn bounded<T: Ops>(op: Binary, x: &T, bound: Argument<T>) -> Result<T> {
    match bound.tensor() {
        Some(bound) if x.element_type()?.is_float() => x.eq(bound)?.where_(x, x.binary(op, bound)),
        // Against a number, the gradient of a tie goes to the second operand.
        _ => binary(op, x, bound, true),
    }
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
            checked(Binary::$op, self, other.argument()?, $reversed)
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

    /// Applies a function of two values, with the rules of [`Binary`] for integers.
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
        choose(self, yes.argument()?, no.argument()?)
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
        /// The base-2 logarithm.
        log2 Log2;
        /// The base-10 logarithm.
        log10 Log10;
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
        /// The quotient of floats. For integers see [`Elementwise::div_floor`] and [`Elementwise::div_trunc`].
        div Div false;
        /// `other / self`.
        rdiv Div true;
        /// The remainder with the sign of `self`.
        fmod Rem false;
        /// The remainder with the sign of `other`.
        remainder Mod false;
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

    /// The quotient, rounded towards zero. An integer divided by zero gives 0.
    fn div_trunc(&self, other: impl Arg<Self>) -> Result<Self> {
        let quotient = self.binary(Binary::Div, other)?;
        if self.element_type()?.is_float() { quotient.trunc() } else { Ok(quotient) }
    }

    /// The quotient, rounded down: NumPy's `//`. An integer divided by zero gives 0.
    fn div_floor(&self, other: impl Arg<Self>) -> Result<Self> {
        let (dtype, divisor) = (self.element_type()?, other.argument()?.into_tensor(self)?);
        let rest = self.fmod(&divisor)?;
        let truncated = if dtype.is_float() {
            // The rest goes first, because `1 / 0.1` rounds up to 10 though 0.1 fits only 9 times.
            divisor.eq(0)?.where_(self.div(&divisor), self.sub(&rest)?.div(&divisor)?.round())?
        } else {
            self.div_trunc(&divisor)?
        };
        let was_rounded_up = rest.sign()?.mul(divisor.sign())?.lt(0)?;
        truncated.sub(was_rounded_up.cast(dtype))
    }

    /// `self` to the power of `other`. As in NumPy, an integer to a negative power is an error.
    fn pow(&self, other: impl Arg<Self>) -> Result<Self> {
        const FAULT: &str = "an integer to a negative power is no integer: cast to a float type first";
        let (dtype, exponent) = (self.element_type()?, other.argument()?);
        let exponent = match (&exponent, exponent.tensor()) {
            _ if !dtype.is_integer() || dtype.is_unsigned() => exponent,
            (Argument::Scalar(number), _) if number.to_f64() < 0.0 => bail!(Argument, "{FAULT}"),
            (_, Some(powers)) if powers.element_type()? == dtype => {
                Argument::Owned(powers.add(require(&powers.ge(0)?, FAULT)?.cast(dtype))?)
            }
            _ => exponent,
        };
        checked(Binary::Pow, self, exponent, false)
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

    /// Raises each element to `low`, then lowers it to `high`. At a bound the gradient passes, as in PyTorch.
    fn clamp(&self, low: impl Arg<Self>, high: impl Arg<Self>) -> Result<Self> {
        self.clamp_min(low)?.clamp_max(high)
    }

    /// As [`Elementwise::clamp`], with no upper bound.
    fn clamp_min(&self, low: impl Arg<Self>) -> Result<Self> {
        bounded(Binary::Max, self, low.argument()?)
    }

    /// As [`Elementwise::clamp`], with no lower bound.
    fn clamp_max(&self, high: impl Arg<Self>) -> Result<Self> {
        bounded(Binary::Min, self, high.argument()?)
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

    /// Whether each element is neither infinite nor NaN.
    fn is_finite(&self) -> Result<Self> {
        if self.element_type()?.is_float() { self.is_inf()?.or(self.is_nan())?.not() } else { self.eq(self) }
    }

    /// Whether each float is below 0 or is -0. It is false for NaN.
    fn signbit(&self) -> Result<Self> {
        self.lt(0)?.or(self.recip()?.lt(0))
    }

    /// The magnitude of each float, with the sign that [`Elementwise::signbit`] finds in `other`.
    fn copysign(&self, other: impl Arg<Self>) -> Result<Self> {
        let sign = other.argument()?.into_tensor(self)?.signbit()?;
        self.signbit()?.eq(sign)?.where_(self, self.neg())
    }

    /// `sqrt(x^2 + other^2)`, without overflow.
    fn hypot(&self, other: impl Arg<Self>) -> Result<Self> {
        let (a, b) = (self.abs()?, other.argument()?.into_tensor(self)?.abs()?);
        let (long, short) = (a.maximum(&b)?, a.minimum(&b)?);
        let ratio = short.div(long.eq(0)?.where_(1, &long))?;
        a.is_inf()?.or(b.is_inf())?.where_(f64::INFINITY, ratio.square()?.add(1)?.sqrt()?.mul(long))
    }

    /// `log(e^x + e^other)`, without overflow.
    fn logaddexp(&self, other: impl Arg<Self>) -> Result<Self> {
        let other = other.argument()?.into_tensor(self)?;
        // Equal infinities would make a NaN of their difference.
        let gap = self.eq(&other)?.where_(0, self.sub(&other)?.abs())?;
        gap.neg()?.exp()?.log1p()?.add(self.maximum(other))
    }

    /// `value` where `mask` is true, and this tensor elsewhere.
    fn masked_fill(&self, mask: &Self, value: impl Arg<Self>) -> Result<Self> {
        mask.where_(value, self)
    }
}

impl<T: Ops> Elementwise for T {}

/// [`Elementwise::where_`], compiled once for all the ways to give its arguments.
fn choose<'a, T: Ops>(condition: &'a T, yes: Argument<'a, T>, no: Argument<'a, T>) -> Result<T> {
    let dtype = match (yes.tensor().or(no.tensor()), &yes) {
        (Some(tensor), _) => tensor.element_type()?,
        (None, Argument::Scalar(Scalar::Float(_))) => DType::F32,
        (None, Argument::Scalar(Scalar::Bool(_))) => DType::Bool,
        (None, _) => DType::I64,
    };
    let mut inputs: Inputs<T> = smallvec![condition];
    let (yes, no) = (yes.instr(dtype, &mut inputs)?, no.instr(dtype, &mut inputs)?);
    T::apply(Op::Map([Instr::Input(0), yes, no, Instr::Select(0, 1, 2)].into()), &inputs)
}
