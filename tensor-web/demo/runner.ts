/** The page's side of the worker that holds a model. */

import type { Task } from "./activity.js";
import { chosenBackend } from "./page.js";
import type { Answer, Jobs, ModelSource, Request } from "./worker/main.js";

export class Runner {
  readonly #source: ModelSource;
  #worker: Worker | undefined;
  /** The worker has one job at a time. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(source: ModelSource) {
    this.#source = source;
  }

  /** Does a job on the chosen backend. A run cannot be interrupted, so an abort ends the worker, and the next job starts another. */
  call<Name extends keyof Jobs>(
    job: Name,
    argument: Parameters<Jobs[Name]>[1],
    task: Task,
  ): Promise<Awaited<ReturnType<Jobs[Name]>>> {
    const request: Request = { source: this.#source, backend: chosenBackend(), job, argument };
    const answer = this.#queue.then(() => this.#ask(request, task));
    this.#queue = answer.catch(() => {});
    return answer as Promise<Awaited<ReturnType<Jobs[Name]>>>;
  }

  /** Frees the model's memory. */
  close(): void {
    this.#worker?.terminate();
    this.#worker = undefined;
  }

  async #ask(request: Request, { signal, report }: Task): Promise<unknown> {
    signal.throwIfAborted();
    const worker = (this.#worker ??= new Worker(new URL("worker/main.ts", import.meta.url), { type: "module" }));
    const answered = new AbortController();
    try {
      return await new Promise((resolve, reject) => {
        const giveUp = (reason: unknown) => {
          this.close();
          reject(reason);
        };
        signal.addEventListener("abort", () => giveUp(signal.reason), { signal: answered.signal });
        worker.onerror = (event) => giveUp(new Error(event.message || "the page's worker did not start"));
        worker.onmessage = ({ data }: MessageEvent<Answer>) => {
          if ("progress" in data) report(...data.progress);
          else if ("error" in data) reject(Object.assign(new Error(), data.error));
          else resolve(data.result);
        };
        worker.postMessage(request);
      });
    } finally {
      answered.abort();
    }
  }
}
