/** Dense tensors: making them, reading them, and their gradients. */

import { Dense, type Grads } from "../wasm/tensor.js";
import { type DType, type Element, type Nested, type TypedArray, flatten, nest, view } from "./data.js";
import { Operations } from "./operations.js";
import { Resource, lowerAll } from "./resource.js";
import { type Backend, engine, init } from "./runtime.js";

export interface TensorOptions {
  /** The element type. It is `"f32"` unless the data says otherwise. */
  dtype?: DType;
  /** Where the tensor lives: `"wasm"` unless given. WebGPU must have been opened with `init`. */
  backend?: Backend;
}

/** @internal What the engine returned, with a `Tensor` for each handle. */
export function lift<R = Tensor>(value: unknown): R {
  if (value instanceof Dense) return new Tensor(value, true) as R;
  if (value instanceof Map) return new Map([...value].map(([key, item]) => [key, lift(item)])) as R;
  return (Array.isArray(value) ? value.map(lift) : value) as R;
}

function create(name: string, { backend = "wasm", dtype = "f32" }: TensorOptions, ...values: unknown[]): Tensor {
  return lift(engine().create(name, [backend, dtype, ...values]));
}

/**
 * An n-dimensional array. Operations return at once with a new tensor, and only reading the elements is awaited.
 * Whatever is computed from a {@link Tensor.parameter} is recorded, so that `backward` can differentiate it.
 */
export class Tensor extends Operations {
  get [Symbol.toStringTag](): string {
    return "Tensor";
  }

  /**
   * Copies a typed array or nested lists. Numbers give `f32`, and bigints `i64`; `options.dtype` converts them.
   * The shape is that of the data unless given.
   */
  static from(data: TypedArray | Nested, shape?: readonly number[], options: TensorOptions = {}): Tensor {
    const flat = flatten(data);
    const dtype = options.dtype ?? flat.dtype;
    return create("from", { ...options, dtype }, flat.data, shape ?? flat.shape, flat.stored);
  }

  /** Every element is `value`. */
  static full(shape: readonly number[], value: number | bigint | boolean, options: TensorOptions = {}): Tensor {
    return create("full", options, shape, value);
  }

  /** Every element is 0. */
  static zeros(shape: readonly number[], options?: TensorOptions): Tensor {
    return Tensor.full(shape, 0, options);
  }

  /** Every element is 1. */
  static ones(shape: readonly number[], options?: TensorOptions): Tensor {
    return Tensor.full(shape, 1, options);
  }

  /** The identity matrix. */
  static eye(size: number, options: TensorOptions = {}): Tensor {
    return create("eye", options, size);
  }

  /** From `start` up to, and without, `end`. */
  static arange(start: number, end: number, step = 1, options: TensorOptions = {}): Tensor {
    return create("arange", options, start, end, step);
  }

  /** `count` evenly spaced numbers, with both ends. */
  static linspace(start: number, end: number, count: number, options: TensorOptions = {}): Tensor {
    return create("linspace", options, start, end, count);
  }

  /** Uniform random numbers from 0 to 1. */
  static rand(shape: readonly number[], options: TensorOptions = {}): Tensor {
    return create("rand", options, shape);
  }

  /** Standard normal random numbers. */
  static randn(shape: readonly number[], options: TensorOptions = {}): Tensor {
    return create("randn", options, shape);
  }

  /** Random integers from `low` up to, and without, `high`; `i64` unless told. */
  static randint(shape: readonly number[], low: number, high: number, options: TensorOptions = {}): Tensor {
    return create("randint", { ...options, dtype: options.dtype ?? "i64" }, shape, low, high);
  }

  /** Joins tensors along an axis that they have. */
  static concat(parts: readonly Tensor[], axis = 0): Tensor {
    return lift(engine().dense("concat", lowerAll([parts, axis])));
  }

  /** Joins tensors of one shape along a new axis. */
  static stack(parts: readonly Tensor[], axis = 0): Tensor {
    return lift(engine().dense("stack", lowerAll([parts, axis])));
  }

  /** A value to find gradients for, and for an optimiser to change. No scope disposes of it. */
  static parameter(initial: Tensor): Tensor {
    return new Tensor(engine().dense("parameter", lowerAll([initial])) as Dense, false);
  }

  /** The size of each axis. */
  get shape(): number[] {
    return [...this.handle.shape()];
  }

  /** The element type. */
  get dtype(): DType {
    return this.handle.dtype();
  }

  /** Where the elements are. */
  get backend(): Backend {
    return this.handle.backend() as Backend;
  }

  /** Whether it is, or was computed from, a parameter. */
  get requiresGrad(): boolean {
    return this.handle.requiresGrad();
  }

  /** The value on a backend, which is opened if need be. No gradient flows through the move. */
  async to(backend: Backend): Promise<Tensor> {
    const source = new Tensor(this.handle.share(), false);
    try {
      await init(backend);
      return lift(await source.handle.to(backend));
    } finally {
      source.dispose();
    }
  }

  /**
   * A copy of the elements in row-major order. Floats narrower than `f32` come as a `Float32Array`, bools as a
   * `Uint8Array`, and complex numbers as pairs. The tensor may be disposed of without waiting.
   */
  async data<T extends TypedArray | string[] = Float32Array>(): Promise<T> {
    const dtype = this.dtype;
    const read = (await this.handle.read()) as Uint8Array<ArrayBuffer> | string[];
    return (Array.isArray(read) ? read : view(read, dtype)) as T;
  }

  /** The elements as nested lists. */
  async toArray(): Promise<Nested> {
    const { shape, dtype } = this;
    const elements = Array.from<Element>(await this.data<TypedArray | string[]>());
    return nest(
      dtype === "bool" ? elements.map(Boolean) : elements,
      dtype.startsWith("complex") ? [...shape, 2] : shape,
    );
  }

  /** The only element, as a number. */
  async item(): Promise<number> {
    if (this.dtype === "string" || this.shape.some((size) => size !== 1)) {
      throw new Error(`item: ${this.toString()} is not one number`);
    }
    return Number((await this.data<TypedArray>())[0]);
  }

  /**
   * The gradients of this scalar with respect to the parameters that it was computed from. `retain` allows another
   * call, and `differentiable` records the gradients in turn.
   */
  backward({ retain = false, differentiable = false } = {}): Gradients {
    return new Gradients(new (engine().Grads)(this.handle, retain, differentiable), true);
  }

  /** The type and shape, such as `f32[1, 3]`. */
  override toString(): string {
    return `${this.dtype}[${this.shape.join(", ")}]`;
  }

  /** @internal */
  protected apply<R = Tensor>(name: string, ...operands: unknown[]): R {
    return lift(engine().dense(name, lowerAll([this, ...operands])));
  }
}

/** What {@link Tensor.backward} found. */
export class Gradients extends Resource<Grads> {
  get [Symbol.toStringTag](): string {
    return "Gradients";
  }

  /** The gradient of a parameter, unless the result did not depend on it. */
  get(parameter: Tensor): Tensor | undefined {
    return lift(this.handle.get(parameter.handle));
  }

  /** Brings each element of each gradient within `limit` of zero. */
  clipValue(limit: number): void {
    this.handle.clipValue(limit);
  }
}

/** Runs `body` without recording anything for gradients. */
export function noGrad<T>(body: () => T): T {
  return engine().noGrad(body) as T;
}
