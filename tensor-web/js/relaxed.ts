/**
 * Relaxed SIMD. The package's module has only plain SIMD, so that every engine takes it, and lists in a section of its
 * own the places where a relaxed instruction does the same. `xtask/bindgen/src/relaxed.rs` writes that section.
 */

const SECTION = "relaxed-simd";
const [HEADER_BYTES, CUSTOM_SECTION, NOP, SIMD_PREFIX] = [8, 0, 0x01, 0xfd];

/** A module of one function, which gives the `f32x4.relaxed_madd` of its three vectors. */
const PROBE = [
  [0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
  [1, 8, 1, 0x60, 3, 0x7b, 0x7b, 0x7b, 1, 0x7b],
  [3, 2, 1, 0],
  [10, 13, 1, 11, 0, 0x20, 0, 0x20, 1, 0x20, 2, SIMD_PREFIX, 0x85, 0x02, 0x0b],
];

/** @internal */
export function hasRelaxedSimd(): boolean {
  return WebAssembly.validate(Uint8Array.from(PROBE.flat()));
}

class Reader {
  #rest: Uint8Array;

  constructor(bytes: Uint8Array) {
    this.#rest = bytes;
  }

  get isDone(): boolean {
    return this.#rest.length === 0;
  }

  /** An unsigned LEB128 number. */
  number(): number {
    const digits = this.#take(this.#rest.findIndex((byte) => byte < 0x80) + 1 || this.#rest.length);
    return digits.reduceRight((high, digit) => high * 0x80 + (digit & 0x7f), 0);
  }

  /** A length, and then so many bytes. */
  bytes(): Uint8Array {
    return this.#take(this.number());
  }

  #take(count: number): Uint8Array {
    const taken = this.#rest.subarray(0, count);
    this.#rest = this.#rest.subarray(count);
    return taken;
  }
}

function findList(module: Uint8Array): Reader | undefined {
  for (const sections = new Reader(module.subarray(HEADER_BYTES)); !sections.isDone;) {
    const [id, content] = [sections.number(), new Reader(sections.bytes())];
    if (id === CUSTOM_SECTION && new TextDecoder().decode(content.bytes()) === SECTION) return content;
  }
  return undefined;
}

/** @internal A copy of the module with a relaxed instruction in each such place, padded to its length. */
export function relax(plain: Uint8Array): Uint8Array {
  const [module, list] = [new Uint8Array(plain), findList(plain)];
  let end = 0;
  while (list && !list.isDone) {
    const [start, length, opcode] = [end + list.number(), list.number(), list.number()];
    end = start + length;
    module.fill(NOP, start, end).set([SIMD_PREFIX, 0x80 | (opcode & 0x7f), opcode >> 7], start);
  }
  return module;
}
