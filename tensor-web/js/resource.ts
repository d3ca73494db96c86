/** The lifetime of what JavaScript holds in WebAssembly or GPU memory. */

/** What each open scope has made, innermost last. */
const scopes: Set<Resource<Handle>>[] = [];

interface Handle {
  free(): void;
}

/** Something that holds memory until `dispose()` is called, or until the garbage collector finds it. */
export abstract class Resource<H extends Handle> {
  #handle: H | undefined;

  /** @internal */
  constructor(handle: H, isTemporary: boolean) {
    this.#handle = handle;
    if (isTemporary) scopes.at(-1)?.add(this);
  }

  /** @internal */
  get handle(): H {
    if (!this.#handle) throw new Error(`this ${this[Symbol.toStringTag]} has been disposed of`);
    return this.#handle;
  }

  abstract get [Symbol.toStringTag](): string;

  /** Releases the memory. Doing so twice is harmless. */
  dispose(): void {
    this.#handle?.free();
    this.#handle = undefined;
  }
}

/** @internal Every resource in `value`, through arrays, maps and plain objects. */
export function resourcesIn(value: unknown, found = new Set<unknown>()): Resource<Handle>[] {
  if (value instanceof Resource) return [value];
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value) || found.has(value)) return [];
  found.add(value);
  const parts: unknown[] = value instanceof Map ? [...value.values()] : Object.values(value);
  return parts.flatMap((part) => resourcesIn(part, found));
}

/** Disposes of every tensor in a value, such as the outputs of a run. */
export function dispose(value: unknown): void {
  for (const resource of resourcesIn(value)) resource.dispose();
}

/**
 * Runs `body`, and then disposes of the tensors and gradients that it made, except those in what it returns.
 * Parameters, modules, optimisers and models are kept. The scope ends when `body` returns, so it must not be async.
 */
export function scope<T>(body: () => T): T {
  const made = new Set<Resource<Handle>>();
  scopes.push(made);
  try {
    const result = body();
    if (result instanceof Promise) {
      result.catch(() => {});
      throw new Error("a scope cannot wait: return the tensor, and await its data outside");
    }
    for (const kept of resourcesIn(result)) {
      if (made.delete(kept)) scopes.at(-2)?.add(kept);
    }
    return result;
  } finally {
    scopes.pop();
    for (const resource of made) resource.dispose();
  }
}

/** @internal Arguments as the engine takes them. It frees the handles, so it gets copies. */
export function lower(value: unknown): unknown {
  if (value instanceof Resource) return (value.handle as { share?: () => unknown }).share?.();
  if (value instanceof Map) return new Map([...value].map(([key, item]) => [key, lower(item)]));
  return Array.isArray(value) ? value.map(lower) : value;
}

/** @internal */
export function lowerAll(values: readonly unknown[]): unknown[] {
  return values.map(lower);
}
