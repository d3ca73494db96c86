/** ONNX models. */

import type { Compiled } from "../wasm/tensor.js";
import type { DType } from "./data.js";
import { Resource, dispose, lowerAll } from "./resource.js";
import { type Backend, type BackendChoice, engine, init } from "./runtime.js";
import { type Source, beside, locate, readSource } from "./source.js";
import { type Tensor, lift } from "./tensor.js";

/** What a model takes and gives: a tensor, a sequence, a map, or an optional value that is absent. */
export type Value = Tensor | Value[] | Map<string | bigint, Value> | null;

/** An input or an output, as the model declares it. */
export interface ValueInfo {
  name: string;
  /** The whole type as text, such as `f32[batch, 3]` or `sequence<i64[2]>`. */
  type: string;
  /** The element type of a tensor. */
  dtype: DType | undefined;
  /** The sizes of a tensor: each a number, a name, or null where it is open. */
  shape: (number | string | null)[] | undefined;
}

export interface Progress {
  /** The external file that is being read, or nothing for the model itself. */
  file: string | undefined;
  /** Its bytes so far. */
  loaded: number;
  /** Its size, where that is known. */
  total: number | undefined;
}

export interface LoadOptions {
  /** Where to run: `"auto"` unless given. {@link Model.backend} says what was chosen. */
  backend?: BackendChoice;
  /** Called as bytes arrive. */
  onProgress?: (progress: Progress) => void;
  /**
   * The files that the model names, by those names or as a list of `File`s. The others are looked for beside a model
   * that has an address.
   */
  externalData?: Readonly<Record<string, Source>> | readonly File[];
  /** Headers, credentials or an abort signal for each download. */
  request?: RequestInit;
}

function findExternal(location: string, model: Source, given: LoadOptions["externalData"] = {}): Source {
  const found: Source | undefined = Array.isArray(given)
    ? (given as File[]).find((file) => file.name === location.split("/").at(-1))
    : Object.entries(given).find(([name]) => name === location)?.[1];
  if (found !== undefined) return found;
  if (typeof model === "string" || model instanceof URL) return beside(locate(model), location);
  throw new Error(`the model keeps weights in the file ${JSON.stringify(location)}: give that as externalData`);
}

function describe([name, type, dtype, shape]: unknown[]): ValueInfo {
  return { name, type, dtype, shape } as ValueInfo;
}

/** An ONNX model, compiled for a backend. One model serves inputs of any size. */
export class Model extends Resource<Compiled> {
  /** The backend that runs it. */
  readonly backend: Backend;
  /** The inputs that a run must give, in the model's order. */
  readonly inputs: readonly ValueInfo[];
  /** The outputs, in the model's order. */
  readonly outputs: readonly ValueInfo[];
  /** The model's own notes. */
  readonly metadata: ReadonlyMap<string, string>;

  private constructor(handle: Compiled, backend: Backend) {
    super(handle, false);
    this.backend = backend;
    this.inputs = handle.inputs().map(describe);
    this.outputs = handle.outputs().map(describe);
    this.metadata = new Map(handle.metadata() as [string, string][]);
  }

  get [Symbol.toStringTag](): string {
    return "Model";
  }

  /** Reads and compiles a model, with its external data. */
  static async load(source: Source, options: LoadOptions = {}): Promise<Model> {
    const read = (from: Source, file?: string) =>
      readSource(from, (loaded, total) => options.onProgress?.({ file, loaded, total }), options.request);
    const [backend, bytes] = await Promise.all([init(options.backend ?? "auto"), read(source)]);
    const parsed = new (engine().Parsed)(bytes);
    try {
      for (const location of parsed.externalFiles()) {
        parsed.supply(location, await read(findExternal(location, source, options.externalData), location));
      }
      return new Model(parsed.compile(backend), backend);
    } finally {
      parsed.free();
    }
  }

  /**
   * Computes the outputs, which stay on the model's backend until they are read. Name their type as `Outputs` if they
   * are not all tensors. With `disposeInputs`, a key/value cache that is handed back grows in place.
   */
  async run<Outputs extends Record<string, Value> = Record<string, Tensor>>(
    inputs: Readonly<Record<string, Value>>,
    { disposeInputs = false } = {},
  ): Promise<Outputs> {
    const running = this.handle.run(Object.keys(inputs), lowerAll(Object.values(inputs)));
    if (disposeInputs) dispose(inputs);
    const values = lift<Value[]>(await running);
    return Object.fromEntries(this.outputs.map(({ name }, index) => [name, values[index]])) as Outputs;
  }
}
