/** The page's elements. Text from a model or a file only ever becomes a text node. */

import type { BackendChoice } from "tensor-web";

/** A list of more items than this starts folded. */
const FOLD_AFTER = 8;

export function find<E extends Element = HTMLElement>(selector: string): E {
  return document.querySelector(selector) as E;
}

export function element(tag: string, ...children: (string | Node)[]): HTMLElement {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** A name such as `past_key_values.0.key`, which may wrap only between its words. */
export function wrappable(name: string): HTMLElement {
  return element("span", ...name.split(/(?<=[._/:])/).flatMap((word) => [word, element("wbr")]));
}

/** Fills the list in a `<details>`, and folds it if it is long. */
export function fillList(selector: string, items: (string | Node)[][]): void {
  Object.assign(find(selector), { hidden: items.length === 0, open: items.length <= FOLD_AFTER });
  find(`${selector} .count`).textContent = String(items.length);
  find(`${selector} ul`).replaceChildren(...items.map((parts) => element("li", ...parts)));
}

export function fillChoices(selector: string, choices: string[]): void {
  find(selector).replaceChildren(...choices.map((choice) => new Option(choice, choice)));
}

export function chosen(selector: string): string {
  return find<HTMLSelectElement>(selector).value;
}

/** It is `"auto"` until the page knows which there are. */
export function chosenBackend(): BackendChoice {
  return (chosen("#backend") || "auto") as BackendChoice;
}

export function canvasContext(selector: string): CanvasRenderingContext2D {
  return find<HTMLCanvasElement>(selector).getContext("2d") as CanvasRenderingContext2D;
}

/** Lets the browser draw. */
export function nextFrame(): Promise<unknown> {
  return new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}

export function milliseconds(time: number): string {
  return `${time.toFixed(time < 10 ? 2 : 0)} ms`;
}
