/** Reading the bytes of a model from wherever they are. */

/** A URL, a path in Node, a `File` or `Blob`, or the bytes themselves. */
export type Source = string | URL | Blob | ArrayBuffer | ArrayBufferView;

/** How much of one file has arrived. `total` is missing where the server does not tell. */
export type OnBytes = (loaded: number, total: number | undefined) => void;

/** What is used of Node's `process`. Asking it for a module hides the import from bundlers. */
interface NodeProcess {
  getBuiltinModule?: ((name: "node:fs/promises") => { readFile(path: URL): Promise<Uint8Array> }) &
    ((name: "node:url") => { pathToFileURL(path: string): URL });
}

const node = (globalThis as { process?: NodeProcess }).process;

/** The absolute form of an address. In Node, one without a scheme is a path. */
export function locate(address: string | URL): URL {
  if (address instanceof URL) return address;
  if (node?.getBuiltinModule && !("location" in globalThis) && !/^[a-z][a-z\d+.-]+:/i.test(address)) {
    return node.getBuiltinModule("node:url").pathToFileURL(address);
  }
  return new URL(address, (globalThis.location as Location | undefined)?.href);
}

async function drain(
  stream: ReadableStream<Uint8Array>,
  total: number | undefined,
  report: OnBytes,
): Promise<Uint8Array> {
  const [reader, chunks] = [stream.getReader(), [] as Uint8Array[]];
  let loaded = 0;
  for (let next = await reader.read(); !next.done; next = await reader.read()) {
    chunks.push(next.value);
    loaded += next.value.length;
    // The stated length of a compressed response is less than what arrives.
    report(loaded, total !== undefined && total >= loaded ? total : undefined);
  }
  const bytes = new Uint8Array(loaded);
  chunks.reduce((offset, chunk) => (bytes.set(chunk, offset), offset + chunk.length), 0);
  return bytes;
}

export async function fetchBytes(
  address: string | URL,
  report: OnBytes = () => {},
  request?: RequestInit,
): Promise<Uint8Array> {
  const url = locate(address);
  try {
    if (url.protocol === "file:" && node?.getBuiltinModule) {
      return await readSource(await node.getBuiltinModule("node:fs/promises").readFile(url), report);
    }
    const response = await fetch(url, request);
    if (!response.ok || !response.body)
      throw new Error(`the server answered ${response.status} ${response.statusText}`);
    return await drain(response.body, Number(response.headers.get("content-length")) || undefined, report);
  } catch (cause) {
    if (request?.signal?.aborted) throw cause;
    throw new Error(`cannot read ${url.href.slice(0, 500)}: ${(cause as Error).message}`, { cause });
  }
}

export async function readSource(source: Source, report: OnBytes, request?: RequestInit): Promise<Uint8Array> {
  if (typeof source === "string" || source instanceof URL) return fetchBytes(source, report, request);
  if (source instanceof Blob) return drain(source.stream(), source.size, report);
  if (!(source instanceof ArrayBuffer || ArrayBuffer.isView(source))) {
    throw new Error("a model's source must be a URL, a path, a File, an ArrayBuffer or a typed array");
  }
  report(source.byteLength, source.byteLength);
  return source instanceof ArrayBuffer
    ? new Uint8Array(source)
    : new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
}

/** The address of a file that the model at `model` names, which may not lead out of the model's folder. */
export function beside(model: URL, location: string): URL {
  const parts = location.split(/[/\\]/).filter((part) => part !== ".");
  if (parts.length === 0 || parts.some((part) => part === "" || part === "..")) {
    throw new Error(`the external data ${JSON.stringify(location)} lies outside the model's folder`);
  }
  return new URL(parts.map(encodeURIComponent).join("/"), model);
}
