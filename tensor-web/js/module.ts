/** Trees of layers and parameters. */

import type { Block, Dense, Members } from "../wasm/tensor.js";
import { lowerAll } from "./resource.js";
import { type Backend, engine, init } from "./runtime.js";
import { Tensor, lift } from "./tensor.js";

/**
 * A network. Extend it and keep layers, other modules and tensors in its fields, or in arrays there: they are found
 * by name, as in PyTorch. A tensor that is no {@link Tensor.parameter} is moved and saved, but not trained.
 */
export abstract class Module {
  /** Applies the module. */
  abstract forward(...inputs: Tensor[]): Tensor;

  /** @internal The module's parts, by name. */
  protected parts(): [string, unknown][] {
    return Object.entries(this);
  }

  /** The parameters as they are now, to look gradients up with. */
  parameters(): Record<string, Tensor> {
    return this.withMembers((members) => named(members.parameters()));
  }

  /** The values of the parameters and of the running statistics. */
  stateDict(): Record<string, Tensor> {
    return this.withMembers((members) => named(members.state()));
  }

  /** Sets them. Unless the names and shapes all match, nothing changes, and the error lists each difference. */
  loadStateDict(state: Readonly<Record<string, Tensor>>): void {
    this.withMembers((members) => members.load(lowerAll([Object.keys(state), Object.values(state)])));
  }

  /** Switches dropout and batch statistics on, as they are at first. */
  train(): this {
    this.withMembers((members) => members.train(true));
    return this;
  }

  /** Switches dropout and batch statistics off. */
  eval(): this {
    this.withMembers((members) => members.train(false));
    return this;
  }

  /** Moves the module to a backend. Do so before an optimiser takes its first step. */
  async to(backend: Backend): Promise<this> {
    await init(backend);
    await this.withMembers((members) => members.to(backend));
    return this;
  }

  /** Releases the memory of every part. */
  dispose(): void {
    for (const leaf of this.leaves().keys()) leaf.dispose();
  }

  /** @internal */
  withMembers<T>(body: (members: Members) => T): T {
    const members = new (engine().Members)();
    try {
      for (const [leaf, name] of this.leaves()) {
        if (leaf instanceof Tensor) members.addTensor(name, leaf.handle);
        else members.addLayer(name, leaf.block);
      }
      return body(members);
    } finally {
      members.free();
    }
  }

  /** Each layer and tensor once, under the first name that leads to it. */
  private leaves(): Map<Layer | Tensor, string> {
    const [leaves, seen] = [new Map<Layer | Tensor, string>(), new Set<unknown>()];
    const visit = (part: unknown, name: string): void => {
      if (seen.has(part)) return;
      seen.add(part);
      if (part instanceof Layer || part instanceof Tensor) leaves.set(part, name);
      else if (part instanceof Module || Array.isArray(part)) {
        const parts = part instanceof Module ? part.parts() : Object.entries(part);
        for (const [key, inner] of parts) visit(inner, name ? `${name}.${key}` : key);
      }
    };
    visit(this, "");
    return leaves;
  }
}

function named(entries: unknown[][]): Record<string, Tensor> {
  return Object.fromEntries((entries as [string, Dense][]).map(([name, handle]) => [name, lift(handle)]));
}

/** A layer of the engine's own. It starts on the wasm backend, initialised as in PyTorch. */
export class Layer extends Module {
  #block: Block | undefined;

  /** @internal */
  protected constructor(name: string, ...settings: unknown[]) {
    super();
    this.#block = new (engine().Block)(name, settings);
  }

  /** @internal */
  get block(): Block {
    if (!this.#block) throw new Error("this layer has been disposed of");
    return this.#block;
  }

  forward(x: Tensor): Tensor {
    if (!(x instanceof Tensor)) throw new Error("the input of a layer must be a Tensor");
    return lift(this.block.forward(x.handle));
  }

  override dispose(): void {
    this.#block?.free();
    this.#block = undefined;
  }
}
