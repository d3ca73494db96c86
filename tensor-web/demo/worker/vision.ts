/** An image model on one picture: its top classes, or the picture that it makes. */

import {
  type Backend,
  type ImageFormat,
  type Model,
  type Pixels,
  Tensor,
  dispose,
  fromImage,
  scope,
  toPixels,
} from "tensor-web";
import type { Slot } from "../slot.js";
import type { Report } from "./main.js";

/** The longer side of the picture that a model of open size is given, which keeps a run short. */
const OPEN_SIDE = 256;
/** Open sides are multiples of this, which networks that halve them five times need. */
const SIDE_STEP = 32;
const TOP_CLASSES = 5;

export interface Question {
  picture: ImageBitmap;
  slot: Slot;
  format: ImageFormat;
}

export interface Guess {
  index: number;
  share: number;
}

export interface Sight {
  backend: Backend;
  time: number;
  output: Guess[] | Pixels;
}

async function topClasses(output: Tensor): Promise<Guess[]> {
  const scores = [...(await output.data())].map(Number);
  const areShares = scores.every((x) => x >= 0) && Math.abs(scores.reduce((a, b) => a + b, 0) - 1) < 1e-2;
  const top = scope(() => {
    const x = Tensor.from(scores);
    return (areShares ? x : x.softmax()).topk(Math.min(TOP_CLASSES, scores.length));
  });
  const [shares, indices] = [await top[0].data(), await top[1].data<BigInt64Array>()];
  dispose(top);
  return [...shares].map((share, rank) => ({ index: Number(indices[rank]), share }));
}

function sizeFor(slot: Slot, { width, height }: ImageBitmap): [number, number] {
  const scale = OPEN_SIDE / Math.max(width, height);
  const side = (declared: unknown, own: number) =>
    typeof declared === "number" ? declared : SIDE_STEP * Math.max(1, Math.round((own * scale) / SIDE_STEP));
  return [side(slot.size[0], height), side(slot.size[1], width)];
}

export async function look(model: Model, { picture, slot, format }: Question, report: Report): Promise<Sight> {
  report(`Running on ${model.backend}`);
  const start = performance.now();
  const options = { ...format, size: sizeFor(slot, picture), channels: slot.channels };
  const input = scope(() => fromImage(picture, options).cast(slot.dtype));
  picture.close();
  const outputs = await model.run({ [slot.name]: input }, { disposeInputs: true });
  try {
    const first = Object.values(outputs)[0];
    if (!(first instanceof Tensor)) throw new Error("the model's first output is not a tensor");
    const isPicture = first.shape.filter((size) => size > 1).length > 1;
    const output = await (isPicture ? toPixels(first, format) : topClasses(first));
    return { backend: model.backend, time: performance.now() - start, output };
  } finally {
    dispose(outputs);
  }
}
