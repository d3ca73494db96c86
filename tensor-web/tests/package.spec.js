// The packed tarball, installed in an empty project outside the checkout.

import { expect, test } from "@playwright/test";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build, createServer, preview } from "vite";
import { fixture, target } from "./places.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const json = (path) => JSON.parse(readFileSync(path, "utf8"));
const [sentence, native] = [json(fixture("sentence.json")), json(fixture("native.json"))];
const tarball = target(`web/tensor-web-${json(here("../package.json")).version}.tgz`);
/** For a test that needs no browser. */
const ONCE = { tag: "@chromium" };
let root;

const run = (program, ...args) => execFileSync(program, args, { cwd: root, encoding: "utf8" });

function expectNative(result, backend) {
  expect([result.backend, result.values.length]).toEqual([backend, native.length]);
  expect(Math.max(...native.map((value, n) => Math.abs(value - result.values[n])))).toBeLessThan(1e-4);
}

async function embed(page, server, where, backend) {
  await page.goto(server.resolvedUrls.local[0]);
  return page.evaluate(
    ([where, ...request]) => globalThis[where]("/minilm.onnx", ...request),
    [where, sentence, backend],
  );
}

test.beforeAll(() => {
  root = mkdtempSync(join(tmpdir(), "tensor-web-"));
  cpSync(here("consumer"), root, { recursive: true });
  cpSync(fixture("minilm.onnx"), join(root, "public/minilm.onnx"));
  writeFileSync(join(root, "package.json"), '{ "type": "module" }');
  run("npm", "install", "--offline", "--no-audit", tarball);
});

test.afterAll(() => rmSync(root, { recursive: true }));

test("the whole package is at most 1.6 MB gzipped", ONCE, () => expect(statSync(tarball).size).toBeLessThan(1.6e6));

test("its types check a program", ONCE, () => {
  const options = "--noEmit --allowJs --strict --module nodenext --target esnext".split(" ");
  expect(run(here("../node_modules/.bin/tsc"), ...options, "embed.js")).toBe("");
});

test("it runs MiniLM in Node", ONCE, () => {
  const call = `embed("public/minilm.onnx", ${JSON.stringify(sentence)}, "auto")`;
  const program = `import { embed } from "./embed.js"; console.log(JSON.stringify(await ${call}));`;
  expectNative(JSON.parse(run("node", "--input-type=module", "--eval", program)), "wasm");
});

test("it runs MiniLM under Vite's development server", async ({ page }) => {
  const server = await (await createServer({ root, logLevel: "error", server: { host: "127.0.0.1" } })).listen();
  try {
    expectNative(await embed(page, server, "onMainThread", "wasm"), "wasm");
  } finally {
    await server.close();
  }
});

test("it runs MiniLM in a bundle's worker, on each backend that there is", async ({ page, browserName }) => {
  await build({ root, logLevel: "error" });
  const server = await preview({ root, logLevel: "error", preview: { host: "127.0.0.1" } });
  try {
    expectNative(await embed(page, server, "inWorker", "wasm"), "wasm");
    // Firefox has no WebGPU on Linux.
    expectNative(await embed(page, server, "inWorker", "auto"), browserName === "firefox" ? "wasm" : "webgpu");
  } finally {
    await server.close();
  }
});
