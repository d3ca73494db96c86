/** Optimisers, whose steps are PyTorch's. */

import type { Stepper } from "../wasm/tensor.js";
import type { Module } from "./module.js";
import { Resource } from "./resource.js";
import { engine } from "./runtime.js";
import type { Gradients } from "./tensor.js";

export interface Options {
  /** The learning rate. */
  rate: number;
  weightDecay?: number;
  /** A factor on the rate, given how many steps have been taken. */
  schedule?: (steps: number) => number;
}

export interface SgdOptions extends Options {
  momentum?: number;
  nesterov?: boolean;
}

export interface AdamOptions extends Options {
  betas?: readonly [number, number];
  epsilon?: number;
}

/** Changes the parameters of a module by their gradients. */
export abstract class Optimizer extends Resource<Stepper> {
  readonly #module: Module;
  readonly #schedule: Options["schedule"];
  #steps = 0;

  /** @internal */
  protected constructor(name: string, module: Module, options: Options, ...settings: unknown[]) {
    super(new (engine().Stepper)(name, [options.rate, options.weightDecay ?? 0, ...settings]), false);
    this.#module = module;
    this.#schedule = options.schedule;
  }

  get [Symbol.toStringTag](): string {
    return "Optimizer";
  }

  /** How many steps have been taken. */
  get steps(): number {
    return this.#steps;
  }

  /** Updates each parameter that has a gradient. */
  step(gradients: Gradients): void {
    const factor = this.#schedule?.(this.#steps) ?? 1;
    this.#module.withMembers((members) => this.handle.step(members, gradients.handle, factor));
    this.#steps += 1;
  }
}

function adamSettings({ betas = [0.9, 0.999], epsilon = 1e-8 }: AdamOptions): number[] {
  return [...betas, epsilon];
}

/** Stochastic gradient descent. */
export class Sgd extends Optimizer {
  constructor(module: Module, options: SgdOptions) {
    super("Sgd", module, options, options.momentum ?? 0, options.nesterov ?? false);
  }
}

/** Adam. */
export class Adam extends Optimizer {
  constructor(module: Module, options: AdamOptions) {
    super("Adam", module, options, ...adamSettings(options));
  }
}

/** Adam with decoupled weight decay, which is 0.01 unless given. */
export class AdamW extends Optimizer {
  constructor(module: Module, options: AdamOptions) {
    super("AdamW", module, { ...options, weightDecay: options.weightDecay ?? 0.01 }, ...adamSettings(options));
  }
}
