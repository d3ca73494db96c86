/** Layers. */

import { Layer, Module } from "./module.js";
import { type ConvOptions, geometry } from "./operations.js";
import { scope } from "./resource.js";
import type { Tensor } from "./tensor.js";

export { Module };

/** A module, or a function such as `(x) => x.relu()`. */
export type Step = Module | ((x: Tensor) => Tensor);

/** Applies its steps in order. They are named by their positions. */
export class Sequential extends Module {
  readonly #steps: readonly Step[];

  constructor(...steps: Step[]) {
    super();
    this.#steps = steps;
  }

  /** @internal */
  protected override parts(): [string, unknown][] {
    return Object.entries(this.#steps);
  }

  forward(x: Tensor): Tensor {
    return scope(() =>
      this.#steps.reduce((y: Tensor, step) => (step instanceof Module ? step.forward(y) : step(y)), x),
    );
  }
}

/** `x @ weight.t() + bias`. */
export class Linear extends Layer {
  constructor(inputs: number, outputs: number, { bias = true } = {}) {
    super("Linear", inputs, outputs, bias);
  }
}

/** A convolution, over as many spatial axes as `window` has sizes. */
export class Conv extends Layer {
  constructor(
    inputs: number,
    outputs: number,
    window: readonly number[],
    options: ConvOptions & { bias?: boolean } = {},
  ) {
    super("Conv", inputs, outputs, window, ...geometry(options), options.bias ?? true);
  }
}

/** A transposed convolution. */
export class ConvTranspose extends Layer {
  constructor(
    inputs: number,
    outputs: number,
    window: readonly number[],
    options: ConvOptions & { bias?: boolean } = {},
  ) {
    super("ConvTranspose", inputs, outputs, window, ...geometry(options), options.bias ?? true);
  }
}

/** A table of `count` vectors, looked up by index. */
export class Embedding extends Layer {
  constructor(count: number, size: number) {
    super("Embedding", count, size);
  }
}

/** Standardises the last axes, which have this shape, and then scales and shifts. */
export class LayerNorm extends Layer {
  constructor(shape: readonly number[]) {
    super("LayerNorm", shape);
  }
}

/** Gives the last axes a mean square of 1, and then scales. */
export class RmsNorm extends Layer {
  constructor(shape: readonly number[]) {
    super("RmsNorm", shape);
  }
}

/** Standardises each channel of `[n, c, ...]`: by the batch in training, and by running statistics after `eval`. */
export class BatchNorm extends Layer {
  constructor(channels: number) {
    super("BatchNorm", channels);
  }
}

/** In training, zeroes elements at random and scales the rest. */
export class Dropout extends Layer {
  constructor(probability = 0.5) {
    super("Dropout", probability);
  }
}

/** The outputs of an LSTM for `[batch, steps, inputs]`. */
export class Lstm extends Layer {
  constructor(inputs: number, hidden: number, { layers = 1, bidirectional = false } = {}) {
    super("Lstm", inputs, hidden, layers, bidirectional);
  }
}

/** Multi-head attention of `[batch, tokens, size]` to itself. */
export class SelfAttention extends Layer {
  constructor(size: number, heads: number, { causal = false } = {}) {
    super("SelfAttention", size, heads, causal);
  }
}
