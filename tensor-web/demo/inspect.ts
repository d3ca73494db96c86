/** A model's inputs and outputs, and its speed on each backend. */

import { type Backend, type Model, Tensor, type Value, type ValueInfo, dispose, scope } from "tensor-web";
import type { ModelFiles } from "./files.js";
import { fillTable, find, milliseconds, nextFrame } from "./page.js";

/** Warm runs go on for this long, or up to this count. */
const [BUDGET_MS, MAX_RUNS] = [1000, 50];

/** A first guess at the open sizes: a batch of one, a picture of the usual size, or a short text. */
function guess({ shape = [1] }: ValueInfo): number[] {
  const open = (axis: number) => (axis === 0 ? 1 : shape.length < 4 ? 16 : axis === 1 ? 3 : 224);
  return shape.map((size, axis) => (typeof size === "number" ? size : open(axis)));
}

export function describe(name: string, model: Model): void {
  const field = (input: ValueInfo) =>
    Object.assign(document.createElement("input"), {
      value: guess(input).join(", "),
      ariaLabel: `Shape of ${input.name}`,
    });
  find("#model-name").textContent = name;
  fillTable(
    "#inputs",
    model.inputs.map((input) => [input.name, input.type, field(input)]),
  );
  fillTable(
    "#outputs",
    model.outputs.map((output) => [output.name, output.type, ""]),
  );
  find("#times").hidden = true;
  find("#model").hidden = false;
}

/** Floats are random, and integers are 1, which suits both token numbers and masks. */
function madeUp({ name, type, dtype }: ValueInfo, text: string): Value {
  if (type.startsWith("optional")) return null;
  if (!dtype) throw new Error(`this page cannot make up a value for ${name}, which is a ${type}`);
  const shape = text
    .split(/[\s,x]+/)
    .filter(Boolean)
    .map(Number);
  if (dtype === "string") return scope(() => Tensor.from("text").broadcastTo(shape));
  return /^b?f/.test(dtype) ? Tensor.rand(shape, { dtype }) : Tensor.ones(shape, { dtype });
}

/** The shape and the first elements. It waits for the value, so a timing that includes it is whole. */
async function summarise(value: Value): Promise<string> {
  if (!(value instanceof Tensor)) return value === null ? "nothing" : `${[...value].length} items`;
  const first = Array.from<unknown>((await value.data()).slice(0, 3));
  const shown = first.map((x) => (typeof x === "number" ? Number(x.toPrecision(3)) : x));
  return `[${value.shape.join(", ")}] ${shown.join(", ")}${value.shape.reduce((a, b) => a * b, 1) > 3 ? ", …" : ""}`;
}

async function timeOnce(model: Model, inputs: Record<string, Value>): Promise<number> {
  const start = performance.now();
  const outputs = await model.run<Record<string, Value>>(inputs);
  const summaries = await Promise.all(model.outputs.map(({ name }) => summarise(outputs[name] ?? null)));
  const time = performance.now() - start;
  dispose(outputs);
  fillTable(
    "#outputs",
    model.outputs.map(({ name, type }, index) => [name, type, summaries[index] ?? ""]),
  );
  return time;
}

export async function time(files: ModelFiles, backends: Backend[]): Promise<void> {
  const fields = document.querySelectorAll<HTMLInputElement>("#inputs input");
  const rows: string[][] = [];
  for (const backend of backends) {
    const model = await files.on(backend);
    const inputs = Object.fromEntries(
      model.inputs.map((input, n) => [input.name, madeUp(input, fields[n]?.value ?? "")]),
    );
    try {
      await nextFrame();
      const [first, warm] = [await timeOnce(model, inputs), [] as number[]];
      while (warm.length < MAX_RUNS && warm.reduce((a, b) => a + b, 0) < BUDGET_MS)
        warm.push(await timeOnce(model, inputs));
      rows.push([backend, milliseconds(first), milliseconds(warm.sort((a, b) => a - b)[warm.length >> 1] ?? 0)]);
    } finally {
      dispose(inputs);
    }
    fillTable("#times", rows);
    find("#times").hidden = false;
  }
}
