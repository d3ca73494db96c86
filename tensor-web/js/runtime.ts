/** Loading the WebAssembly module, and opening a backend. */

import instantiate, * as bindings from "../wasm/tensor.js";
import { hasRelaxedSimd, relax } from "./relaxed.js";
import { readSource } from "./source.js";

/** Where tensors live and are computed: WebAssembly SIMD kernels on one thread, or the GPU. */
export type Backend = "wasm" | "webgpu";

/** A backend, or `"auto"` for WebGPU where there is an adapter and wasm elsewhere. */
export type BackendChoice = Backend | "auto";

/** Only the first call reads these. */
export interface InitOptions {
  /** The package's `.wasm` file or its address, if it is served from somewhere else. */
  wasm?: string | URL | BufferSource;
  /**
   * Whether to use relaxed SIMD where the engine has it; true unless given. It is faster, but the last bits of a result
   * then depend on the engine and the processor.
   */
  relaxedSimd?: boolean;
}

let loading: Promise<void> | undefined;
let opening: Promise<void> | undefined;
let memory: WebAssembly.Memory | undefined;

async function load(options: InitOptions): Promise<void> {
  const { wasm = new URL("../wasm/tensor_bg.wasm", import.meta.url), relaxedSimd = true } = options;
  const plain = await readSource(wasm, () => {});
  const bytes = relaxedSimd && hasRelaxedSimd() ? relax(plain) : plain;
  memory = (await instantiate({ module_or_path: bytes })).memory;
}

/**
 * Loads the engine and opens a backend, and says which. Await it before making tensors; `Model.load` does so itself.
 * The wasm backend is always opened too. Calling it again costs nothing.
 */
export async function init(backend: BackendChoice = "wasm", options: InitOptions = {}): Promise<Backend> {
  if (!["wasm", "webgpu", "auto"].includes(backend)) {
    throw new Error(`there is no backend ${JSON.stringify(backend)}: choose "wasm", "webgpu" or "auto"`);
  }
  await (loading ??= load(options).catch((error: unknown) => {
    loading = undefined;
    throw error;
  }));
  if (backend === "wasm") return "wasm";
  try {
    if (!(globalThis.navigator as { gpu?: unknown } | undefined)?.gpu) {
      throw new Error("WebGPU is not available here: it needs a browser that has it, and an https or localhost page");
    }
    await (opening ??= bindings.openGpu());
    return "webgpu";
  } catch (error) {
    if (backend === "auto") return "wasm";
    throw error;
  }
}

/** @internal The module's exports. */
export function engine(): typeof bindings {
  if (!memory) throw new Error("tensor-web is not loaded yet: await init() first");
  return bindings;
}

/** The size of the WebAssembly memory. It never shrinks, but what is disposed of is used again. */
export function memoryBytes(): number {
  return memory?.buffer.byteLength ?? 0;
}

/** Restarts the random numbers that `Tensor.randn`, new layers and dropout draw. */
export function seed(value: number): void {
  engine().seed([value]);
}
