// Times one model on one thread in Chromium: ENGINE MODEL, with the inputs as JSON on standard input.

import { chromium } from "@playwright/test";
import { once } from "node:events";
import { createReadStream } from "node:fs";
import { createServer } from "node:http";
import { extname } from "node:path";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { launchOptions, target } from "../tests/places.js";

const [engine, model] = process.argv.slice(2);
const TYPES = { ".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm" };
const folder =
  engine === "ours" ? fileURLToPath(new URL("..", import.meta.url)) : target("web/peer/node_modules/onnxruntime-web");

/** Runs in the page. Each run starts from typed arrays and ends with them. */
async function measure([engine, given]) {
  const ARRAYS = { float32: Float32Array, int32: Int32Array, int64: BigInt64Array, uint8: Uint8Array };
  const inputs = given.map((input) => ({
    ...input,
    data: new ARRAYS[input.dtype](Uint8Array.fromBase64(input.data).buffer),
  }));
  const named = (make) => Object.fromEntries(inputs.map((input) => [input.name, make(input)]));
  const bytes = await (await fetch("/model")).arrayBuffer();
  const start = performance.now();
  let run;
  if (engine === "ours") {
    const { Model, Tensor, dispose } = await import("/dist/index.js");
    const model = await Model.load(bytes, { backend: "wasm" });
    run = async () => {
      const outputs = await model.run(
        named(({ data, shape }) => Tensor.from(data, shape)),
        { disposeInputs: true },
      );
      await Promise.all(Object.values(outputs).map((output) => output.data()));
      dispose(outputs);
    };
  } else {
    const ort = await import("/dist/ort.wasm.mjs");
    ort.env.wasm.numThreads = 1;
    const session = await ort.InferenceSession.create(bytes, { executionProviders: ["wasm"] });
    run = () => session.run(named(({ dtype, data, shape }) => new ort.Tensor(dtype, data, shape)));
  }
  await run();
  const first = performance.now() - start;
  const timeFor = async (budget) => {
    const [times, end] = [[], performance.now() + budget];
    while (times.length < 3 || performance.now() < end) {
      const before = performance.now();
      await run();
      times.push(performance.now() - before);
    }
    return times.sort((a, b) => a - b)[times.length >> 1];
  };
  // The browser optimises hot functions in the background.
  await timeFor(1500);
  return { median_ms: await timeFor(2500), first_result_ms: first };
}

const server = createServer((request, response) => {
  const { pathname } = new URL(request.url, "http://127.0.0.1");
  response.setHeader("content-type", TYPES[extname(pathname)] ?? "text/html");
  createReadStream(pathname === "/model" ? model : folder + pathname)
    .on("error", () => response.end())
    .pipe(response);
});
await once(server.listen(0, "127.0.0.1"), "listening");
const browser = await chromium.launch(launchOptions());
try {
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${server.address().port}/`);
  console.log(JSON.stringify(await page.evaluate(measure, [engine, await json(process.stdin)])));
} finally {
  await browser.close();
  server.close();
}
