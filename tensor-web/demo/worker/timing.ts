/** Timing a model on made-up inputs. */

import { type Backend, type Model, Tensor, type Value, type ValueInfo, dispose, scope } from "tensor-web";
import type { Report } from "./main.js";

/** Warm runs go on for this long, or up to this count. */
const [BUDGET_MS, MAX_RUNS] = [1000, 50];
const SHOWN_ELEMENTS = 3;

/** What to give an input: a shape, and the value of a scalar. */
export interface Recipe {
  shape: number[];
  value?: number | bigint | boolean | string;
}

export interface Timing {
  backend: Backend;
  first: number;
  warm: number;
  /** For each output, its shape and its first elements. */
  summaries: string[];
}

/** Floats are random, and integers are 1, which suits both token numbers and masks. */
function madeUp({ name, type, dtype }: ValueInfo, { shape, value }: Recipe): Value {
  if (type.startsWith("optional")) return null;
  if (!dtype) throw new Error(`this page cannot make up a value for ${name}, which is a ${type}`);
  try {
    if (dtype === "string" || typeof value === "string") {
      return scope(() => Tensor.from(value ?? "text").broadcastTo(shape));
    }
    if (value !== undefined) return Tensor.full(shape, value, { dtype });
    return /^b?f/.test(dtype) ? Tensor.rand(shape, { dtype }) : Tensor.ones(shape, { dtype });
  } catch (cause) {
    throw new Error(`${name}: ${(cause as Error).message}`, { cause });
  }
}

/** It waits for the value, so a timing that includes it is whole. */
async function summarise(value: Value): Promise<string> {
  if (!(value instanceof Tensor)) return value === null ? "nothing" : `${[...value].length} items`;
  const elements = await value.data();
  const first = Array.from<unknown>(elements.slice(0, SHOWN_ELEMENTS));
  const shown = first.map((x) => (typeof x === "number" && !Number.isInteger(x) ? Number(x.toPrecision(3)) : x));
  return `[${value.shape.join(", ")}] ${shown.join(", ")}${elements.length > SHOWN_ELEMENTS ? ", …" : ""}`;
}

async function runOnce(model: Model, inputs: Record<string, Value>): Promise<{ time: number; summaries: string[] }> {
  const start = performance.now();
  const outputs = await model.run<Record<string, Value>>(inputs);
  try {
    const summaries = await Promise.all(model.outputs.map(({ name }) => summarise(outputs[name] ?? null)));
    return { time: performance.now() - start, summaries };
  } finally {
    dispose(outputs);
  }
}

/** There is a recipe for each input, in order. */
export async function time(model: Model, recipes: Recipe[], report: Report): Promise<Timing> {
  report(`First run on ${model.backend}`);
  const make = (input: ValueInfo, index: number) => [input.name, madeUp(input, recipes[index] as Recipe)] as const;
  const inputs = scope(() => Object.fromEntries(model.inputs.map(make)));
  try {
    const { time: first, summaries } = await runOnce(model, inputs);
    const times: number[] = [];
    for (let done = 0; done < 1;) {
      report(`Warm run ${times.length + 1} on ${model.backend}`, done);
      times.push((await runOnce(model, inputs)).time);
      done = Math.max(times.length / MAX_RUNS, times.reduce((a, b) => a + b) / BUDGET_MS);
    }
    return { backend: model.backend, first, warm: times.sort((a, b) => a - b)[times.length >> 1] ?? 0, summaries };
  } finally {
    dispose(inputs);
  }
}
