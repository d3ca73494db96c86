//! The methods of a dense tensor that work on one element at a time.

use tensor_autograd::prelude::*;

use super::arguments::{Operand, either, unknown};
use super::table::methods;

methods! {
    METHODS, fn apply(name, x: Var, args) -> Var, else unknown();

    /// `-x`.
    neg() => x.neg();
    /// The absolute value.
    abs() => x.abs();
    /// -1, 0 or 1.
    sign() => x.sign();
    /// Rounds down.
    floor() => x.floor();
    /// Rounds up.
    ceil() => x.ceil();
    /// Rounds to the nearest integer, and a tie to the even one.
    round() => x.round();
    /// Rounds towards zero.
    trunc() => x.trunc();
    /// The square root.
    sqrt() => x.sqrt();
    /// `1 / sqrt(x)`.
    rsqrt() => x.rsqrt();
    /// `x * x`.
    square() => x.square();
    /// `1 / x`.
    recip() => x.recip();
    /// `e^x`.
    exp() => x.exp();
    /// `e^x - 1`.
    expm1() => x.expm1();
    /// The natural logarithm.
    log() => x.log();
    /// `log(1 + x)`.
    log1p() => x.log1p();
    /// The logarithm to base 2.
    log2() => x.log2();
    /// The logarithm to base 10.
    log10() => x.log10();
    /// The sine.
    sin() => x.sin();
    /// The cosine.
    cos() => x.cos();
    /// The tangent.
    tan() => x.tan();
    /// The inverse sine.
    asin() => x.asin();
    /// The inverse cosine.
    acos() => x.acos();
    /// The inverse tangent.
    atan() => x.atan();
    /// The hyperbolic sine.
    sinh() => x.sinh();
    /// The hyperbolic cosine.
    cosh() => x.cosh();
    /// The hyperbolic tangent.
    tanh() => x.tanh();
    /// The error function.
    erf() => x.erf();
    /// The logistic function.
    sigmoid() => x.sigmoid();
    /// `x * sigmoid(x)`.
    silu() => x.silu();
    /// The exact GELU.
    gelu() => x.gelu();
    /// `max(x, 0)`.
    relu() => x.relu();
    /// `log(1 + e^x)`.
    softplus() => x.softplus();
    /// Whether each element is NaN.
    is_nan() => x.is_nan();
    /// Whether each element is infinite.
    is_inf() => x.is_inf();
    /// The logical or bitwise complement.
    not() => x.not();
    /// The sum.
    add(other: Operand) => either!(other; x.add(other));
    /// The difference.
    sub(other: Operand) => either!(other; x.sub(other));
    /// The product.
    mul(other: Operand) => either!(other; x.mul(other));
    /// The quotient of floats. For integers see `div_floor` and `div_trunc`.
    div(other: Operand) => either!(other; x.div(other));
    /// The quotient, rounded down.
    div_floor(other: Operand) => either!(other; x.div_floor(other));
    /// The quotient, rounded towards zero.
    div_trunc(other: Operand) => either!(other; x.div_trunc(other));
    /// The remainder, with the sign of `other`.
    remainder(other: Operand) => either!(other; x.remainder(other));
    /// The power.
    pow(other: Operand) => either!(other; x.pow(other));
    /// The smaller of each pair.
    minimum(other: Operand) => either!(other; x.minimum(other));
    /// The larger of each pair.
    maximum(other: Operand) => either!(other; x.maximum(other));
    /// The angle of the point `(other, x)`.
    atan2(other: Operand) => either!(other; x.atan2(other));
    /// Logical or bitwise exclusive or.
    xor(other: Operand) => either!(other; x.xor(other));
    /// `x == other`.
    eq(other: Operand) => either!(other; x.eq(other));
    /// `x != other`.
    ne(other: Operand) => either!(other; x.ne(other));
    /// `x < other`.
    lt(other: Operand) => either!(other; x.lt(other));
    /// `x <= other`.
    le(other: Operand) => either!(other; x.le(other));
    /// `x > other`.
    gt(other: Operand) => either!(other; x.gt(other));
    /// `x >= other`.
    ge(other: Operand) => either!(other; x.ge(other));
    /// Logical or bitwise and.
    and(other: Operand) => either!(other; x.and(other));
    /// Logical or bitwise or.
    or(other: Operand) => either!(other; x.or(other));
    /// `x`, times `slope` where it is negative.
    leaky_relu(slope: Operand = 0.01) => either!(slope; x.leaky_relu(slope));
    /// Each element, brought within the bounds that are given.
    clamp(min: Option<Operand> = None, max: Option<Operand> = None) => match (min, max) {
        (Some(min), Some(max)) => either!(min max; x.clamp(min, max)),
        (Some(min), None) => either!(min; x.clamp_min(min)),
        (None, Some(max)) => either!(max; x.clamp_max(max)),
        (None, None) => Ok(x.clone()),
    };
    /// `yes` where this bool tensor is true, and `no` elsewhere.
    where(yes: Operand, no: Operand) => either!(yes no; x.where_(yes, no));
    /// The elements in another type.
    cast(dtype: DType) => x.cast(dtype);
}
