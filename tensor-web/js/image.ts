/** Pictures to tensors, and back. */

import { scope } from "./resource.js";
import { Tensor } from "./tensor.js";

/** RGBA bytes, row by row. An `ImageData` is one, and in Node a plain object will do. */
export interface Pixels {
  data: Uint8ClampedArray | Uint8Array;
  width: number;
  height: number;
}

/** How the numbers in a tensor stand for colours: a byte `b` is `(b / 255 * range - mean) / std`. */
export interface ImageFormat {
  /** Whether the channels come before or after the rows and columns; `"nchw"` unless given. */
  layout?: "nchw" | "nhwc";
  /** What a byte of 255 stands for; 1 unless given. */
  range?: number;
  /** One number, or one for each channel. */
  mean?: number | readonly number[];
  /** One number, or one for each channel. */
  std?: number | readonly number[];
}

export interface ImageOptions extends ImageFormat {
  /** `[height, width]` to stretch the picture to. */
  size?: readonly [number, number];
  /** 1 for brightness, 3 for RGB, which is the default, or 4 for RGBA. */
  channels?: 1 | 3 | 4;
}

/** The share of red, green and blue in brightness, from ITU-R BT.601. */
const LUMA = [[0.299], [0.587], [0.114]];

function context(canvas: HTMLCanvasElement | OffscreenCanvas): CanvasRenderingContext2D {
  const found = canvas.getContext("2d");
  if (!found) throw new Error("the canvas has no 2d context: it is in use for something else");
  return found as CanvasRenderingContext2D;
}

function naturalSize(source: CanvasImageSource): readonly [number, number] {
  if ("videoWidth" in source) return [source.videoHeight, source.videoWidth];
  if ("naturalWidth" in source) return [source.naturalHeight, source.naturalWidth];
  if ("displayWidth" in source) return [source.displayHeight, source.displayWidth];
  return [Number(source.height), Number(source.width)];
}

function rasterise(source: CanvasImageSource, size?: readonly [number, number]): Pixels {
  const natural = naturalSize(source);
  if (!natural.every((side) => side > 0)) throw new Error("the picture is empty, or has not loaded yet");
  const [height, width] = size ?? natural;
  const canvas = context(new OffscreenCanvas(width, height));
  canvas.imageSmoothingQuality = "high";
  canvas.drawImage(source, 0, 0, width, height);
  return canvas.getImageData(0, 0, width, height);
}

/** An `f32` tensor with a batch of one, from pixels or from an image, canvas, video, bitmap or video frame. */
export function fromImage(source: Pixels | CanvasImageSource, options: ImageOptions = {}): Tensor {
  const { size, channels = 3, layout = "nchw", range = 1, mean = 0, std = 1 } = options;
  const { data, height, width } = "data" in source ? source : rasterise(source, size);
  return scope(() => {
    let x = Tensor.from(data, [1, height, width, 4]).slice(3, 0, Math.max(channels, 3)).cast("f32");
    if (channels === 1) x = x.matmul(Tensor.from(LUMA));
    if (size && (size[0] !== height || size[1] !== width)) {
      x = x.permute([0, 3, 1, 2]).resize(size, "linear", true).permute([0, 2, 3, 1]);
    }
    x = x
      .div(255 / range)
      .sub(Tensor.from(mean))
      .div(Tensor.from(std));
    return layout === "nchw" ? x.permute([0, 3, 1, 2]) : x;
  });
}

/** The pixels of one picture with 1, 3 or 4 channels. The batch axis may be left out. */
export async function toPixels(
  image: Tensor,
  format: ImageFormat = {},
): Promise<Pixels & { data: Uint8ClampedArray<ArrayBuffer> }> {
  const { layout = "nchw", range = 1, mean = 0, std = 1 } = format;
  const shape = image.shape.length === 4 && image.shape[0] === 1 ? image.shape.slice(1) : image.shape;
  const order = layout === "nchw" ? [1, 2, 0] : [0, 1, 2];
  const [height = 0, width = 0, channels = 0] = order.map((axis) => shape[axis]);
  if (shape.length !== 3 || ![1, 3, 4].includes(channels)) {
    throw new Error(`${image.toString()} is not one ${layout} picture with 1, 3 or 4 channels`);
  }
  const rgba = scope(() => {
    const perChannel = (value: number | readonly number[]) => Tensor.from(value, undefined, { backend: image.backend });
    const x = image.detach().cast("f32").reshape(shape).permute(order);
    const colours = x
      .mul(perChannel(std))
      .add(perChannel(mean))
      .mul(255 / range);
    return channels === 4 ? colours : colours.broadcastTo([height, width, 3]).pad([[0, 1]], 255);
  });
  const values = rgba.data();
  rgba.dispose();
  return { data: new Uint8ClampedArray(await values), width, height };
}

/** Gives a canvas the size of a picture, and draws the picture on it. */
export async function toCanvas(
  image: Tensor,
  canvas: HTMLCanvasElement | OffscreenCanvas,
  format?: ImageFormat,
): Promise<void> {
  const { data, width, height } = await toPixels(image, format);
  Object.assign(canvas, { width, height });
  context(canvas).putImageData(new ImageData(data, width, height), 0, 0);
}
