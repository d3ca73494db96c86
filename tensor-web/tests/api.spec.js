// The package's API in a browser, on each backend and in both forms of the module.

import { expect, test } from "@playwright/test";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { fixture } from "./places.js";

const served = (path) => `/@fs${fileURLToPath(new URL(path, import.meta.url))}`;
const PACKAGE = served("../dist/index.js");

/** Loads the engine into an empty page of the demo's server. */
async function start(page, backend, options) {
  await page.goto(served("empty.html"));
  await page.evaluate(async ([path, ...given]) => (await import(path)).init(...given), [PACKAGE, backend, options]);
}

function faultsOfCases(page, backend) {
  return page.evaluate(
    async ([path, backend]) => {
      const faults = [];
      for (const [name, run] of Object.entries((await import(path)).backendCases(backend))) {
        // It shows only that each layer is bound, and its many products take a software GPU a minute to compile.
        if (backend === "webgpu" && name.startsWith("each layer")) continue;
        await run().catch((error) => faults.push(`${name}: ${error.message}`));
      }
      return faults;
    },
    [served("backend-cases.js"), backend],
  );
}

/** `a * a - b`, which is 2^-24 if the product is not rounded on its own, and else 0. */
function roundingError(page) {
  return page.evaluate(async (path) => {
    const { Tensor } = await import(path);
    const [a, b, size] = [1 + 2 ** -12, 1 + 2 ** -11, 16];
    const left = Tensor.from(Array(size).fill([-b, a]));
    const right = Tensor.from([Array(size).fill(1), Array(size).fill(a)]);
    return (await left.matmul(right).data())[0];
  }, PACKAGE);
}

for (const relaxedSimd of [true, false]) {
  const form = relaxedSimd ? "relaxed SIMD" : "plain SIMD";

  test(`the API's cases hold on ${form}`, async ({ page }) => {
    await start(page, "wasm", { relaxedSimd });
    expect(await roundingError(page)).toBe(relaxedSimd ? 2 ** -24 : 0);
    expect(await faultsOfCases(page, "wasm")).toEqual([]);
  });

  test(`a product with 4-bit weights is exact on ${form}`, async ({ page }) => {
    await start(page, "wasm", { relaxedSimd });
    const weights = JSON.parse(readFileSync(fixture("four-bit.json"), "utf8"));
    // Each block has the largest byte, so its scale is 1.
    const element = (row, k) => (k % 32 === 0 ? 127 : ((row * 89 + k * 37) % 255) - 127);
    for (const count of [1, 7]) {
      const rows = Array.from({ length: count }, (_, row) => Array.from({ length: 64 }, (_, k) => element(row, k)));
      const product = await page.evaluate(
        async ([path, bytes, rows]) => {
          const { Model, Tensor } = await import(path);
          const model = await Model.load(Uint8Array.from(bytes), { backend: "wasm" });
          return (await model.run({ x: Tensor.from(rows) })).y.toArray();
        },
        [PACKAGE, [...readFileSync(fixture("four-bit.onnx"))], rows],
      );
      expect(product).toEqual(rows.map((row) => weights.map((own) => own.reduce((sum, w, k) => sum + w * row[k], 0))));
    }
  });
}

test("a browser that refuses relaxed SIMD gets plain SIMD", async ({ page }) => {
  await page.addInitScript(() => (WebAssembly.validate = () => false));
  await start(page, "wasm", {});
  expect(await roundingError(page)).toBe(0);
});

test("the API's cases hold on WebGPU", { tag: "@chromium" }, async ({ page }) => {
  await start(page, "webgpu", {});
  expect(await faultsOfCases(page, "webgpu")).toEqual([]);
});

test("image and video elements and ImageData become tensors", async ({ page }) => {
  await start(page, "wasm", {});
  const url = `data:image/png;base64,${readFileSync(fixture("red.png"), "base64")}`;
  const means = await page.evaluate(
    async ([path, src]) => {
      const { fromImage } = await import(path);
      const image = Object.assign(new Image(), { src });
      await image.decode();
      const pen = Object.assign(document.createElement("canvas"), { width: 80, height: 40 }).getContext("2d");
      const video = Object.assign(document.createElement("video"), {
        srcObject: pen.canvas.captureStream(),
        muted: true,
      });
      pen.drawImage(image, 0, 0);
      await video.play();
      const tensors = [image, video, pen.getImageData(0, 0, 80, 40)].map((source) => fromImage(source, { range: 255 }));
      return Promise.all(tensors.map(async (x) => [x.shape, await x.mean([0, 2, 3]).div(10).round().toArray()]));
    },
    [PACKAGE, url],
  );
  expect(means).toEqual(
    Array(3).fill([
      [1, 3, 40, 80],
      [20, 4, 1],
    ]),
  );
});
