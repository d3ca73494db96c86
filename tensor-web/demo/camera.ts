/** The visitor's camera. */

import { nextFrame } from "./page.js";

/** Gives the camera's frames, as fast as they are taken. It is off once the signal aborts or the caller's loop ends. */
export async function* frames(signal: AbortSignal): AsyncGenerator<HTMLVideoElement> {
  if (!navigator.mediaDevices) throw new Error("the camera needs an https or localhost page");
  const stream = await navigator.mediaDevices.getUserMedia({ video: true });
  const turnOff = () => stream.getTracks().forEach((track) => track.stop());
  signal.addEventListener("abort", turnOff);
  try {
    // The abort may have come while the browser was asking for leave.
    if (signal.aborted) return;
    const video = Object.assign(document.createElement("video"), { srcObject: stream, muted: true, playsInline: true });
    await video.play();
    while (!signal.aborted && stream.active) {
      yield video;
      await nextFrame();
    }
  } finally {
    turnOff();
  }
}
