/** Drawing the course of training. */

import { canvasContext, element, find } from "./page.js";

export type Point = readonly [x: number, y: number, label: number];

const COLOURS = [
  [59, 91, 219],
  [240, 140, 0],
] as const;
/** The lines across the loss chart, at most. */
const MAX_GRID_LINES = 6;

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

/** The line is stretched to its box. The labels are the page's own text, so they keep their size on a narrow screen. */
export function drawCurve(losses: readonly number[]): void {
  const least = Math.min(0.1, ...losses.filter((loss) => loss > 0));
  const decades = Math.ceil(-Math.log10(least));
  const decadesPerLine = Math.ceil(decades / (MAX_GRID_LINES - 1));
  const gaps = Math.ceil(decades / decadesPerLine);
  const label = (decade: number) => (decade < 4 ? (10 ** -decade).toFixed(decade) : `1e-${decade}`);
  const lines = Array.from({ length: gaps + 1 }, (_, line) =>
    element("li", element("span", label(line * decadesPerLine))),
  );
  find("#curve ul").replaceChildren(...lines);

  const x = (step: number) => step / Math.max(losses.length, 100);
  const y = (loss: number) => -Math.log10(Math.max(loss, least)) / (gaps * decadesPerLine);
  find("#curve polyline").setAttribute("points", losses.map((loss, step) => `${x(step)},${y(loss)}`).join(" "));
}
