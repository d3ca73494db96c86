/** Whether a model takes a picture, and how. */

import type { ValueInfo } from "tensor-web";

export interface Slot {
  name: string;
  dtype: string;
  layout: "nchw" | "nhwc";
  channels: 1 | 3;
  size: (number | string | null)[];
}

/** How a model with these inputs takes a picture, if that is all that it takes. */
export function pictureSlot(inputs: readonly ValueInfo[]): Slot | undefined {
  const [{ name, dtype, shape } = { name: "" }] = inputs;
  if (inputs.length !== 1 || !dtype || shape?.length !== 4) return undefined;
  const isChannels = (size: unknown) => size === 1 || size === 3;
  const isLast = !isChannels(shape[1]) && isChannels(shape[3]);
  const channels = shape[isLast ? 3 : 1];
  if (typeof channels === "number" && !isChannels(channels)) return undefined;
  const size = isLast ? shape.slice(1, 3) : shape.slice(2);
  return { name, dtype, layout: isLast ? "nhwc" : "nchw", channels: channels === 1 ? 1 : 3, size };
}
