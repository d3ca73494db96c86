/** The card that shows an image model a picture or the camera. */

import type { ImageFormat, Pixels } from "tensor-web";
import { Activity, type Task } from "./activity.js";
import { frames } from "./camera.js";
import { onChoice } from "./given.js";
import { canvasContext, chosen, element, fillChoices, find, milliseconds, wrappable } from "./page.js";
import type { Runner } from "./runner.js";
import type { Slot } from "./slot.js";
import type { Guess } from "./worker/vision.js";

/** The ways in which published models expect their pixels. */
const FORMATS: Record<string, ImageFormat> = {
  ImageNet: { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] },
  "0 to 1": {},
  "-1 to 1": { mean: 0.5, std: 0.5 },
  "0 to 255": { range: 255 },
};
/** The longer side at which a picture is kept and shown, at most. */
const KEPT_SIDE = 640;

export interface ImageModel {
  runner: Runner;
  slot: Slot;
  labels: string[];
}

const activity = new Activity("#looking");
const seen = canvasContext("#seen");
let model: ImageModel | undefined;
let hasPicture = false;
/** Whether the camera is on, or is being asked for. */
let isFilming = false;

function capture(source: CanvasImageSource, width: number, height: number): void {
  const scale = Math.min(1, KEPT_SIDE / Math.max(width, height));
  Object.assign(seen.canvas, { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  seen.drawImage(source, 0, 0, seen.canvas.width, seen.canvas.height);
  hasPicture = true;
}

function forgetPicture(): void {
  Object.assign(seen.canvas, { width: 4, height: 3 });
  hasPicture = false;
}

function clearOutput(): void {
  Object.assign(find("#made"), { width: 4, height: 3, hidden: false });
  find("#classes").replaceChildren();
  find("#picture-status").textContent = "Output";
}

function showClasses(guesses: Guess[], labels: string[]): void {
  const items = guesses.map(({ index, share }) => {
    const percent = `${(100 * share).toFixed(1)}%`;
    const item = element("li", wrappable(labels[index] || `class ${index}`), element("b", percent));
    item.style.setProperty("--share", percent);
    return item;
  });
  find("#classes").replaceChildren(...items);
  find("#made").hidden = true;
}

function showPicture({ data, width, height }: Pixels, slot: Slot): void {
  const made = canvasContext("#made");
  Object.assign(made.canvas, { width, height });
  made.putImageData(new ImageData(new Uint8ClampedArray(data), width, height), 0, 0);
  if (slot.channels === 3) return;
  // A model of brightness alone, as for super-resolution, takes its colours from the input.
  made.globalCompositeOperation = "color";
  made.drawImage(seen.canvas, 0, 0, width, height);
}

/** Runs the model on the picture that was captured last. */
async function look(task: Task): Promise<void> {
  if (!model || !hasPicture) return;
  const { runner, slot, labels } = model;
  const pixels = FORMATS[chosen("#pixels")] ?? {};
  const format = { ...(slot.channels === 1 && Array.isArray(pixels.mean) ? {} : pixels), layout: slot.layout };
  if (!isFilming) task.report("Starting");
  const picture = await createImageBitmap(seen.canvas);
  const { backend, time, output } = await runner.call("look", { picture, slot, format }, task);
  clearOutput();
  if (Array.isArray(output)) showClasses(output, labels);
  else showPicture(output, slot);
  find("#picture-status").textContent = `${milliseconds(time)} on ${backend}`;
}

/** Puts new work in the place of the card's last, and of its result. */
function restart(work: (task: Task) => Promise<void>): void {
  clearOutput();
  void activity.run(work);
}

function setFilming(isOn: boolean): void {
  isFilming = isOn;
  find("#camera").textContent = isOn ? "Stop the camera" : "Use the camera";
}

async function film(task: Task): Promise<void> {
  const { signal } = task;
  setFilming(true);
  signal.addEventListener("abort", () => setFilming(false));
  task.report("Waiting for the camera");
  try {
    for await (const video of frames(signal)) {
      capture(video, video.videoWidth, video.videoHeight);
      await look(task);
    }
  } catch (error) {
    if (!signal.aborted) clearOutput();
    throw error;
  } finally {
    if (!signal.aborted) setFilming(false);
  }
}

/** Has the result follow a change of the settings. The camera's next frame does that by itself. */
export function lookAgain(): void {
  if (!isFilming) restart(look);
}

export function showPhoto(file: File): void {
  forgetPicture();
  restart(async (task) => {
    const bitmap = await createImageBitmap(file).catch((cause: unknown) => {
      throw new Error(`${file.name} is not a picture that this browser can read`, { cause });
    });
    task.signal.throwIfAborted();
    capture(bitmap, bitmap.width, bitmap.height);
    bitmap.close();
    await look(task);
  });
}

export function setImageModel(next: ImageModel | undefined): void {
  model = next;
  find<HTMLFieldSetElement>("#picture-controls").disabled = !model;
  find("#picture-hint").hidden = model !== undefined;
  restart(look);
}

fillChoices("#pixels", Object.keys(FORMATS));
find("#pixels").onchange = lookAgain;
onChoice("#picture-file", ([given]) => given && showPhoto(given.file));
find("#camera").onclick = ({ detail: clicks }) => {
  // A double click means what its first click did.
  if (clicks > 1) return;
  if (isFilming) activity.reset();
  else restart(film);
};
