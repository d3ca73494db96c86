/** The fields for what a model's inputs leave open: one for each size, shared by name, and one for each scalar. */

import type { ValueInfo } from "tensor-web";
import { element, fillList, find, wrappable } from "./page.js";
import type { Recipe } from "./worker/timing.js";

/** How to read a field's text, which gives nothing if that is not what is `wanted`. */
interface Kind<T> {
  wanted: string;
  read(text: string): T | undefined;
}

const SIZE: Kind<number> = {
  wanted: "a whole number, 0 or more",
  read: (text) => (/^\d{1,9}$/.test(text) ? Number(text) : undefined),
};
const SHAPE: Kind<number[]> = {
  wanted: "sizes such as 1, 3, 224, 224",
  read(text) {
    const sizes = (text.match(/[^\s,x]+/g) ?? []).map(SIZE.read);
    return sizes.every((size) => size !== undefined) ? sizes : undefined;
  },
};
const INTEGER: Kind<bigint> = {
  wanted: "a whole number",
  read: (text) => (/^-?\d+$/.test(text) ? BigInt(text) : undefined),
};
const REAL: Kind<number> = { wanted: "a number", read: (text) => (text && !isNaN(+text) ? +text : undefined) };
const TRUTH: Kind<boolean> = {
  wanted: "true or false",
  read: (text) => (["true", "false"].includes(text) ? text === "true" : undefined),
};
const TEXT: Kind<string> = { wanted: "text", read: (text) => text };

/** The usual sizes of a short text, a picture's side and an attention head. */
const [SHORT_TEXT, PICTURE_SIDE, HEAD_SIZE] = [16, 224, 64];

/** A first guess at an open size of an input. */
function guess(name: string, shape: (number | string | null)[], axis: number): number {
  const isLast = axis === shape.length - 1;
  if (axis === 0) return 1;
  // A decoder starts with nothing in its cache of keys and values.
  if (/past|cache/i.test(name) && shape.length > 2) return isLast ? HEAD_SIZE : axis === shape.length - 2 ? 0 : 1;
  if (shape.length === 4) return axis === 1 && shape[3] !== 3 ? 3 : PICTURE_SIDE;
  // A recurrent state has its layers first, and then its batch.
  return axis === 1 && !isLast && Number(shape[0]) > 1 ? 1 : SHORT_TEXT;
}

export class Fields {
  readonly #boxes = new Map<string, HTMLInputElement>();
  readonly #recipes: (() => Recipe)[];

  /** Puts them on the page. */
  constructor(inputs: readonly ValueInfo[]) {
    this.#recipes = inputs.map((input) => this.#fieldsFor(input));
    fillList(
      "#fields",
      [...this.#boxes].map(([label, box]) => [element("label", wrappable(label), box)]),
    );
  }

  /** A recipe for each input. It throws for the first field that is wrong, and leads the visitor there. */
  read(): Recipe[] {
    for (const box of this.#boxes.values()) box.ariaInvalid = null;
    return this.#recipes.map((recipe) => recipe());
  }

  /** What they hold, such as `batch = 1, sr = 16000`. */
  toString(): string {
    return [...this.#boxes].map(([label, box]) => `${label} = ${box.value}`).join(", ");
  }

  #fieldsFor({ name, dtype, shape }: ValueInfo): () => Recipe {
    if (!dtype) return () => ({ shape: [] });
    if (!shape) {
      const sizes = this.#field(`Shape of ${name}`, SHAPE, "1");
      return () => ({ shape: sizes() });
    }
    if (shape.every((size) => size === 1)) {
      const value = this.#scalar(`Value of ${name}`, dtype);
      return () => ({ shape: shape as number[], value: value() });
    }
    const sizes = shape.map((size, axis) =>
      typeof size === "number"
        ? () => size
        : this.#field(size ?? `Axis ${axis} of ${name}`, SIZE, String(guess(name, shape, axis))),
    );
    return () => ({ shape: sizes.map((size) => size()) });
  }

  #scalar(label: string, dtype: string): () => Recipe["value"] {
    if (dtype === "string") return this.#field(label, TEXT, "text");
    if (dtype === "bool") return this.#field(label, TRUTH, "false");
    return /^[iu]/.test(dtype) ? this.#field(label, INTEGER, "1") : this.#field(label, REAL, "1");
  }

  /** Makes a field, unless one has this label, and gives what reads it. */
  #field<T>(label: string, kind: Kind<T>, initial: string): () => T {
    const box = this.#boxes.get(label) ?? Object.assign(document.createElement("input"), { value: initial });
    this.#boxes.set(label, box);
    return () => {
      const value = kind.read(box.value.trim());
      if (value !== undefined) return value;
      box.ariaInvalid = "true";
      find<HTMLDetailsElement>("#fields").open = true;
      box.focus();
      throw new Error(`${label} must be ${kind.wanted}, not "${box.value}".`);
    };
  }
}
