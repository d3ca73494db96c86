/** Drawing the course of training. */

import { canvasContext } from "./page.js";

export type Point = readonly [x: number, y: number, label: number];

const COLOURS = [
  [59, 91, 219],
  [240, 140, 0],
] as const;
const GREY = "#8890a4";

/** `shares` is the second class's probability on a square grid over -1 to 1, row by row. */
export function drawBoundary(shares: Float32Array, points: readonly Point[]): void {
  const side = Math.sqrt(shares.length);
  const field = new ImageData(side, side);
  shares.forEach((share, n) => field.data.set([...COLOURS[share < 0.5 ? 0 : 1], 190 * Math.abs(share - 0.5)], 4 * n));
  const small = new OffscreenCanvas(side, side);
  small.getContext("2d")?.putImageData(field, 0, 0);

  const pen = canvasContext("#boundary");
  const { width } = pen.canvas;
  pen.reset();
  pen.drawImage(small, 0, 0, width, width);
  Object.assign(pen, { strokeStyle: "white", lineWidth: 1.5 });
  for (const [x, y, label] of points) {
    pen.fillStyle = `rgb(${COLOURS[label ? 1 : 0].join(" ")})`;
    pen.beginPath();
    pen.arc(((x + 1) * width) / 2, ((y + 1) * width) / 2, 5.5, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
  }
}

export function drawCurve(losses: readonly number[]): void {
  const pen = canvasContext("#curve");
  const [{ width, height }, left, margin] = [pen.canvas, 110, 40];
  const decades = Math.min(6, Math.max(1, Math.ceil(-Math.log10(Math.min(1, ...losses)))));
  const y = (loss: number) => margin - (Math.log10(loss) / decades) * (height - 2 * margin);
  pen.reset();
  Object.assign(pen, { font: "22px system-ui", textAlign: "right", textBaseline: "middle" });
  for (let decade = 0; decade <= decades; decade++) {
    pen.fillStyle = GREY;
    pen.fillText(decade < 4 ? (10 ** -decade).toFixed(decade) : `1e-${decade}`, left - 16, y(10 ** -decade));
    pen.fillStyle = `${GREY}40`;
    pen.fillRect(left, y(10 ** -decade), width - left - margin, 2);
  }
  Object.assign(pen, { strokeStyle: "#4c6ef5", lineWidth: 4, lineJoin: "round" });
  losses.forEach((loss, step) =>
    pen.lineTo(left + (step / Math.max(losses.length, 100)) * (width - left - margin), y(loss)),
  );
  pen.stroke();
}
