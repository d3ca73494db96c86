/** Element types, and the JavaScript arrays that stand for them. */

/** The name of an element type. Models may also give ONNX's narrower floats and integers, such as `"f8e5m2"`. */
export type DType =
  | "f32"
  | "f64"
  | "f16"
  | "bf16"
  | "i64"
  | "i32"
  | "i16"
  | "i8"
  | "u64"
  | "u32"
  | "u16"
  | "u8"
  | "bool"
  | "string"
  | (string & {});

export type TypedArray =
  | Float32Array
  | Float64Array
  | BigInt64Array
  | Int32Array
  | Int16Array
  | Int8Array
  | BigUint64Array
  | Uint32Array
  | Uint16Array
  | Uint8Array
  | Uint8ClampedArray;

export type Element = number | bigint | boolean | string;

/** One element, or lists of them nested to any depth. */
export type Nested = Element | readonly Nested[];

const ARRAYS = {
  f32: Float32Array,
  f64: Float64Array,
  i64: BigInt64Array,
  i32: Int32Array,
  i16: Int16Array,
  i8: Int8Array,
  u64: BigUint64Array,
  u32: Uint32Array,
  u16: Uint16Array,
  u8: Uint8Array,
};

/** @internal Elements in row-major order, their type as they stand, and the type and shape that they suggest. */
export interface Flat {
  data: Uint8Array | string[];
  stored: DType;
  dtype: DType;
  shape: number[];
}

function ofTyped(array: ArrayBufferView, shape: number[], dtype?: DType): Flat {
  const kind = (array as TypedArray)[Symbol.toStringTag] as string | undefined;
  const others: Record<string, DType> = { Uint8ClampedArray: "u8", Float16Array: "f16" };
  const stored = Object.entries(ARRAYS).find(([, type]) => type.name === kind)?.[0] ?? others[kind ?? ""];
  if (!stored) throw new Error(`a tensor cannot be made from a ${kind ?? "view"}`);
  const data = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
  return { data, stored, dtype: dtype ?? stored, shape };
}

/** @internal */
export function flatten(source: TypedArray | Nested): Flat {
  if (ArrayBuffer.isView(source)) return ofTyped(source, [source.length]);
  const shape: number[] = [];
  let level: unknown[] = [source];
  while (Array.isArray(level[0])) {
    const size = level[0].length;
    if (!level.every((list) => Array.isArray(list) && list.length === size)) {
      throw new Error(`the lists at depth ${shape.length} are not all of length ${size}`);
    }
    shape.push(size);
    level = level.flat();
  }
  const kind = level.length === 0 ? "number" : typeof level[0];
  if (level.some((element) => typeof element !== kind)) {
    throw new Error(`the elements at depth ${shape.length} are not all of type ${kind}`);
  }
  switch (kind) {
    case "number":
      return ofTyped(Float64Array.from(level as number[]), shape, "f32");
    case "boolean":
      return ofTyped(Uint8Array.from(level as number[]), shape, "bool");
    case "bigint":
      if ((level as bigint[]).some((element) => BigInt.asIntN(64, element) !== element)) {
        throw new Error("an element does not fit in i64");
      }
      return ofTyped(BigInt64Array.from(level as bigint[]), shape);
    case "string":
      return { data: level as string[], stored: "string", dtype: "string", shape };
    default:
      throw new Error("a tensor is made from a typed array, or from lists of numbers, bigints, booleans or strings");
  }
}

/** @internal The typed array over what the engine read from a tensor of type `dtype`. */
export function view(bytes: Uint8Array<ArrayBuffer>, dtype: DType): TypedArray {
  if (dtype in ARRAYS) return new ARRAYS[dtype as keyof typeof ARRAYS](bytes.buffer);
  if (dtype === "bool" || dtype.startsWith("u")) return bytes;
  if (dtype.startsWith("i")) return new Int8Array(bytes.buffer);
  return dtype === "complex128" ? new Float64Array(bytes.buffer) : new Float32Array(bytes.buffer);
}

/** @internal Row-major elements as nested lists. */
export function nest(elements: Element[], shape: readonly number[]): Nested {
  const [size, ...inner] = shape;
  if (size === undefined) return elements[0] as Element;
  if (inner.length === 0) return elements;
  const stride = elements.length / size;
  return Array.from({ length: size }, (_, row) => nest(elements.slice(row * stride, (row + 1) * stride), inner));
}
