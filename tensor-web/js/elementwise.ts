/** The element-wise operations of a dense tensor. Each takes its operands by name to the engine, which checks them. */

import type { Dense } from "../wasm/tensor.js";
import type { DType } from "./data.js";
import { Resource } from "./resource.js";
import type { Tensor } from "./tensor.js";

/** The other side of an element-wise operation. Shapes broadcast, and a number takes the tensor's element type. */
export type Operand = Tensor | number | bigint | boolean;

/** The methods of {@link Tensor} that work on one element at a time. They have NumPy's and PyTorch's meanings. */
export abstract class Elementwise extends Resource<Dense> {
  /** @internal */
  protected abstract apply<R = Tensor>(name: string, ...operands: unknown[]): R;

  /** `-x`. */
  neg(): Tensor {
    return this.apply("neg");
  }

  /** The absolute value. */
  abs(): Tensor {
    return this.apply("abs");
  }

  /** -1, 0 or 1. */
  sign(): Tensor {
    return this.apply("sign");
  }

  /** Rounds down. */
  floor(): Tensor {
    return this.apply("floor");
  }

  /** Rounds up. */
  ceil(): Tensor {
    return this.apply("ceil");
  }

  /** Rounds to the nearest integer, and a tie to the even one. */
  round(): Tensor {
    return this.apply("round");
  }

  /** Rounds towards zero. */
  trunc(): Tensor {
    return this.apply("trunc");
  }

  /** The square root. */
  sqrt(): Tensor {
    return this.apply("sqrt");
  }

  /** `1 / sqrt(x)`. */
  rsqrt(): Tensor {
    return this.apply("rsqrt");
  }

  /** `x * x`. */
  square(): Tensor {
    return this.apply("square");
  }

  /** `1 / x`. */
  recip(): Tensor {
    return this.apply("recip");
  }

  /** `e^x`. */
  exp(): Tensor {
    return this.apply("exp");
  }

  /** `e^x - 1`. */
  expm1(): Tensor {
    return this.apply("expm1");
  }

  /** The natural logarithm. */
  log(): Tensor {
    return this.apply("log");
  }

  /** `log(1 + x)`. */
  log1p(): Tensor {
    return this.apply("log1p");
  }

  /** The logarithm to base 2. */
  log2(): Tensor {
    return this.apply("log2");
  }

  /** The logarithm to base 10. */
  log10(): Tensor {
    return this.apply("log10");
  }

  /** The sine. */
  sin(): Tensor {
    return this.apply("sin");
  }

  /** The cosine. */
  cos(): Tensor {
    return this.apply("cos");
  }

  /** The tangent. */
  tan(): Tensor {
    return this.apply("tan");
  }

  /** The inverse sine. */
  asin(): Tensor {
    return this.apply("asin");
  }

  /** The inverse cosine. */
  acos(): Tensor {
    return this.apply("acos");
  }

  /** The inverse tangent. */
  atan(): Tensor {
    return this.apply("atan");
  }

  /** The hyperbolic sine. */
  sinh(): Tensor {
    return this.apply("sinh");
  }

  /** The hyperbolic cosine. */
  cosh(): Tensor {
    return this.apply("cosh");
  }

  /** The hyperbolic tangent. */
  tanh(): Tensor {
    return this.apply("tanh");
  }

  /** The error function. */
  erf(): Tensor {
    return this.apply("erf");
  }

  /** The logistic function. */
  sigmoid(): Tensor {
    return this.apply("sigmoid");
  }

  /** `x * sigmoid(x)`. */
  silu(): Tensor {
    return this.apply("silu");
  }

  /** The exact GELU. */
  gelu(): Tensor {
    return this.apply("gelu");
  }

  /** `max(x, 0)`. */
  relu(): Tensor {
    return this.apply("relu");
  }

  /** `log(1 + e^x)`. */
  softplus(): Tensor {
    return this.apply("softplus");
  }

  /** Whether each element is NaN. */
  isNan(): Tensor {
    return this.apply("is_nan");
  }

  /** Whether each element is infinite. */
  isInf(): Tensor {
    return this.apply("is_inf");
  }

  /** The logical or bitwise complement. */
  not(): Tensor {
    return this.apply("not");
  }

  /** The sum. */
  add(other: Operand): Tensor {
    return this.apply("add", other);
  }

  /** The difference. */
  sub(other: Operand): Tensor {
    return this.apply("sub", other);
  }

  /** The product. */
  mul(other: Operand): Tensor {
    return this.apply("mul", other);
  }

  /** The quotient of floats. For integers see `divFloor` and `divTrunc`. */
  div(other: Operand): Tensor {
    return this.apply("div", other);
  }

  /** The quotient, rounded down. */
  divFloor(other: Operand): Tensor {
    return this.apply("div_floor", other);
  }

  /** The quotient, rounded towards zero. */
  divTrunc(other: Operand): Tensor {
    return this.apply("div_trunc", other);
  }

  /** The remainder, with the sign of `other`. */
  remainder(other: Operand): Tensor {
    return this.apply("remainder", other);
  }

  /** The power. */
  pow(other: Operand): Tensor {
    return this.apply("pow", other);
  }

  /** The smaller of each pair. */
  minimum(other: Operand): Tensor {
    return this.apply("minimum", other);
  }

  /** The larger of each pair. */
  maximum(other: Operand): Tensor {
    return this.apply("maximum", other);
  }

  /** The angle of the point `(other, this)`. */
  atan2(other: Operand): Tensor {
    return this.apply("atan2", other);
  }

  /** Logical or bitwise exclusive or. */
  xor(other: Operand): Tensor {
    return this.apply("xor", other);
  }

  /** `this == other`. */
  eq(other: Operand): Tensor {
    return this.apply("eq", other);
  }

  /** `this != other`. */
  ne(other: Operand): Tensor {
    return this.apply("ne", other);
  }

  /** `this < other`. */
  lt(other: Operand): Tensor {
    return this.apply("lt", other);
  }

  /** `this <= other`. */
  le(other: Operand): Tensor {
    return this.apply("le", other);
  }

  /** `this > other`. */
  gt(other: Operand): Tensor {
    return this.apply("gt", other);
  }

  /** `this >= other`. */
  ge(other: Operand): Tensor {
    return this.apply("ge", other);
  }

  /** Logical or bitwise and. */
  and(other: Operand): Tensor {
    return this.apply("and", other);
  }

  /** Logical or bitwise or. */
  or(other: Operand): Tensor {
    return this.apply("or", other);
  }

  /** `x`, times `slope` where it is negative. */
  leakyRelu(slope = 0.01): Tensor {
    return this.apply("leaky_relu", slope);
  }

  /** Each element, brought within two bounds. */
  clamp(low: Operand, high: Operand): Tensor {
    return this.apply("clamp", low, high);
  }

  /** `yes` where this bool tensor is true, and `no` elsewhere. */
  where(yes: Operand, no: Operand): Tensor {
    return this.apply("where", yes, no);
  }

  /** The elements in another type. */
  cast(dtype: DType): Tensor {
    return this.apply("cast", dtype);
  }
}
