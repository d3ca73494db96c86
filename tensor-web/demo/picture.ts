/** An image model on a picture or the camera: its top classes, or the picture that it makes. */

import { type ImageFormat, type Model, Tensor, dispose, fromImage, scope, toCanvas } from "tensor-web";
import type { ModelFiles } from "./files.js";
import { canvasContext, chosen, chosenBackend, element, find, milliseconds } from "./page.js";

/** The ways in which published models expect their pixels. */
export const FORMATS: Record<string, ImageFormat> = {
  ImageNet: { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] },
  "0 to 1": {},
  "-1 to 1": { mean: 0.5, std: 0.5 },
  "0 to 255": { range: 255 },
};

/** The longer side of the picture that a model of open size is given, which keeps a run short. */
const OPEN_SIDE = 256;
const TOP_CLASSES = 5;

interface Slot {
  name: string;
  dtype: string;
  layout: "nchw" | "nhwc";
  channels: 1 | 3;
  size: (number | string | null | undefined)[];
}

/** How a model takes a picture, if that is all that it takes. */
export function pictureSlot({ inputs }: Model): Slot | undefined {
  const [{ name, dtype, shape } = { name: "" }] = inputs;
  if (inputs.length !== 1 || !dtype || shape?.length !== 4) return undefined;
  const isChannels = (size: unknown) => size === 1 || size === 3;
  const isLast = !isChannels(shape[1]) && isChannels(shape[3]);
  const channels = shape[isLast ? 3 : 1];
  if (typeof channels === "number" && !isChannels(channels)) return undefined;
  const size = isLast ? shape.slice(1, 3) : shape.slice(2);
  return { name, dtype, layout: isLast ? "nhwc" : "nchw", channels: channels === 1 ? 1 : 3, size };
}

/** Keeps a picture, at no more than the size that the page shows. */
export function capture(source: CanvasImageSource, width: number, height: number): void {
  const [seen, scale] = [canvasContext("#seen"), Math.min(1, 640 / Math.max(width, height))];
  Object.assign(seen.canvas, { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  seen.drawImage(source, 0, 0, seen.canvas.width, seen.canvas.height);
}

async function showClasses(output: Tensor, labels: string[]): Promise<void> {
  const scores = [...(await output.data())].map(Number);
  const areShares = scores.every((x) => x >= 0) && Math.abs(scores.reduce((a, b) => a + b, 0) - 1) < 1e-2;
  const top = scope(() => {
    const x = Tensor.from(scores);
    return (areShares ? x : x.softmax()).topk(Math.min(TOP_CLASSES, scores.length));
  });
  const [shares, indices] = [await top[0].data(), await top[1].data<BigInt64Array>()];
  dispose(top);
  const items = [...shares].map((share, rank) => {
    const [index, percent] = [Number(indices[rank]), `${(100 * share).toFixed(1)}%`];
    const item = element("li", element("span", labels[index] || `class ${index}`), element("b", percent));
    item.style.setProperty("--share", percent);
    return item;
  });
  find("#classes").replaceChildren(...items);
}

async function showPicture(output: Tensor, slot: Slot, format: ImageFormat): Promise<void> {
  const made = canvasContext("#made");
  if (slot.channels === 3) return toCanvas(output, made.canvas, format);
  // A model of brightness alone, as for super-resolution, takes its colours from the input.
  const brightness = new OffscreenCanvas(1, 1);
  await toCanvas(output, brightness, format);
  Object.assign(made.canvas, { width: brightness.width, height: brightness.height });
  made.drawImage(find<HTMLCanvasElement>("#seen"), 0, 0, brightness.width, brightness.height);
  made.globalCompositeOperation = "luminosity";
  made.drawImage(brightness, 0, 0);
}

/** Runs the model on the picture that was captured last. */
export async function look(files: ModelFiles): Promise<void> {
  const [model, seen] = [await files.on(chosenBackend()), find<HTMLCanvasElement>("#seen")];
  const slot = pictureSlot(model);
  if (!slot) return;
  const open = (side: number) =>
    32 * Math.max(1, Math.round((side * OPEN_SIDE) / Math.max(seen.width, seen.height) / 32));
  const side = (declared: unknown, own: number) => (typeof declared === "number" ? declared : open(own));
  const size = [side(slot.size[0], seen.height), side(slot.size[1], seen.width)] as const;
  const pixels = FORMATS[chosen("#pixels")] ?? {};
  const format = { ...(slot.channels === 1 && Array.isArray(pixels.mean) ? {} : pixels), layout: slot.layout };

  const start = performance.now();
  const input = scope(() => fromImage(seen, { ...format, size, channels: slot.channels }).cast(slot.dtype));
  const outputs = await model.run({ [slot.name]: input }, { disposeInputs: true });
  try {
    const output = Object.values(outputs)[0];
    if (!(output instanceof Tensor)) throw new Error("the model's first output is not a tensor");
    const isPicture = output.shape.filter((size) => size > 1).length > 1;
    await (isPicture ? showPicture(output, slot, format) : showClasses(output, await files.labels()));
    find("#made").hidden = !isPicture;
    find("#classes").hidden = isPicture;
    find("#picture-status").textContent = `${milliseconds(performance.now() - start)} on ${model.backend}`;
  } finally {
    dispose(outputs);
  }
}
