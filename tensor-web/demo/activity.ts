/** The place beside a control that shows how its work is going, stops it, and says why it failed. */

import { find } from "./page.js";
import type { Report } from "./worker/main.js";

/** What a piece of work is given. Once the signal has aborted, it must leave the page alone. */
export interface Task {
  signal: AbortSignal;
  report: Report;
}

export class Activity {
  readonly #busy: HTMLElement;
  readonly #bar: HTMLProgressElement;
  readonly #status: HTMLElement;
  readonly #error: HTMLElement;
  #current = new AbortController();

  constructor(selector: string) {
    find(selector).append(find<HTMLTemplateElement>("#activity").content.cloneNode(true));
    this.#busy = find(`${selector} .busy`);
    this.#bar = find(`${selector} progress`);
    this.#status = find(`${selector} .status`);
    this.#error = find(`${selector} .error`);
    find(`${selector} .stop`).onclick = () => {
      this.reset();
      this.#status.textContent = "Stopped.";
    };
  }

  /** Stops the work, and clears what is shown of it. */
  reset(): void {
    this.#current.abort();
    this.#settle();
  }

  /** Runs `work` in place of any that is under way. It shows as busy from its first report on. */
  async run(work: (task: Task) => Promise<void>): Promise<void> {
    this.reset();
    const { signal } = (this.#current = new AbortController());
    const report: Report = (text, share) => {
      if (signal.aborted) return;
      this.#busy.hidden = false;
      this.#status.textContent = text;
      if (share === undefined) this.#bar.removeAttribute("value");
      else this.#bar.value = share;
    };
    try {
      await work({ signal, report });
      if (!signal.aborted) this.#settle();
    } catch (error) {
      if (!signal.aborted) this.#settle((error as Error).message);
    }
  }

  #settle(error = ""): void {
    this.#busy.hidden = true;
    this.#status.textContent = "";
    this.#error.textContent = error;
  }
}
