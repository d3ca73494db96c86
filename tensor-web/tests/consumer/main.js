import { embed } from "./embed.js";

globalThis.onMainThread = embed;
globalThis.inWorker = (...request) =>
  new Promise((resolve, reject) => {
    const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    worker.onmessage = ({ data }) => (data instanceof Error ? reject(data) : resolve(data));
    worker.postMessage(request);
  });
