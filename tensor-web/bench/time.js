// Times one model on one thread in Chromium: MODEL ENGINE..., with the inputs as JSON on standard input.

import { chromium } from "@playwright/test";
import { once } from "node:events";
import { createReadStream } from "node:fs";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { json } from "node:stream/consumers";
import { chromiumOptions, target } from "../tests/places.js";

const [model, ...engines] = process.argv.slice(2);
const TYPES = { ".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm" };
const PACKAGE = join(import.meta.dirname, "..");
// Each has an address of its own, so the page loads it afresh. `plain` is ours without relaxed SIMD.
const FOLDERS = { ours: PACKAGE, plain: PACKAGE, "onnxruntime-web": target("web/peer/node_modules/onnxruntime-web") };

function fileAt(pathname) {
  const [, first, ...rest] = pathname.split("/");
  if (first === "race.js") return join(import.meta.dirname, first);
  return first === "model" ? model : join(FOLDERS[first] ?? PACKAGE, ...rest);
}

const server = createServer((request, response) => {
  const { pathname } = new URL(request.url, "http://127.0.0.1");
  response.setHeader("content-type", TYPES[extname(pathname)] ?? "text/html");
  createReadStream(fileAt(pathname))
    .on("error", () => response.end())
    .pipe(response);
});
await once(server.listen(0, "127.0.0.1"), "listening");
const browser = await chromium.launch(chromiumOptions());
try {
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${server.address().port}/`);
  const race = async (request) => (await import("/race.js")).race(...request);
  for (const figures of await page.evaluate(race, [engines, await json(process.stdin)])) {
    console.log(JSON.stringify(figures));
  }
} finally {
  await browser.close();
  server.close();
}
