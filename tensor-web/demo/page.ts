/** The page's elements. Text from a model or a file only ever becomes a text node. */

import type { Backend } from "tensor-web";

export function find<E extends HTMLElement = HTMLElement>(selector: string): E {
  return document.querySelector(selector) as E;
}

export function element(tag: string, ...children: (string | Node)[]): HTMLElement {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

export function fillTable(selector: string, rows: (string | Node)[][]): void {
  const row = (cells: (string | Node)[]) => element("tr", ...cells.map((cell) => element("td", cell)));
  find(`${selector} tbody`).replaceChildren(...rows.map(row));
}

export function fillChoices(selector: string, choices: string[]): void {
  find(selector).replaceChildren(...choices.map((choice) => new Option(choice)));
}

export function chosen(selector: string): string {
  return find<HTMLSelectElement>(selector).value;
}

export function chosenBackend(): Backend {
  return chosen("#backend") as Backend;
}

export function canvasContext(selector: string): CanvasRenderingContext2D {
  return find<HTMLCanvasElement>(selector).getContext("2d") as CanvasRenderingContext2D;
}

/** Lets the browser draw. */
export function nextFrame(): Promise<unknown> {
  return new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}

/** Runs `work`, and shows any error in a section of the page. */
export async function reporting(section: string, work: () => Promise<void>): Promise<void> {
  const message = find(`${section} .error`);
  message.textContent = "";
  try {
    await work();
  } catch (error) {
    message.textContent = (error as Error).message;
  }
}

export function milliseconds(time: number): string {
  return `${time.toFixed(time < 10 ? 2 : 0)} ms`;
}
