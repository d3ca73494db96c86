import { expect, test } from "@playwright/test";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { fixture } from "./places.js";

const MARKUP = "<img src=x onerror=alert(1)>";

const pixel = (page, canvas) =>
  page.locator(canvas).evaluate((c) => [c.width, c.height, ...c.getContext("2d").getImageData(9, 9, 1, 1).data]);

// The tests share a page, because a software GPU takes seconds to compile each product's shader.
let page;

test.beforeAll(async ({ browser }) => {
  page = await browser.newPage();
  await page.goto("/");
  await expect(page.locator("#backend")).toBeEnabled();
});

test.afterAll(() => page.close());

test("auto chooses WebGPU where there is an adapter, and else wasm", async ({ page: without }) => {
  await expect(page.locator("#backend")).toHaveValue("webgpu");
  await without.addInitScript(() => (navigator.gpu.requestAdapter = async () => null));
  await without.goto("/");
  await expect(without.locator("#backend option")).toHaveText(["wasm"]);
});

test("a dropped model is described, run and timed on both backends", async () => {
  const files = ["split.onnx", "w #1.bin"].map((name) => [name, [...readFileSync(fixture(name))]]);
  const dataTransfer = await page.evaluateHandle((files) => {
    const transfer = new DataTransfer();
    for (const [name, bytes] of files) transfer.items.add(new File([new Uint8Array(bytes)], name));
    return transfer;
  }, files);
  await page.dispatchEvent("#drop", "drop", { dataTransfer });
  await expect(page.locator("#inputs td")).toHaveText(["x", "f32[n, 2]", ""]);
  await page.getByLabel("Shape of x").fill("5, 2");
  await page.getByRole("button", { name: "Run and time" }).click();
  await expect(page.locator("#times td")).toHaveText(["webgpu", / ms/, / ms/, "wasm", / ms/, / ms/]);
  await expect(page.locator("#outputs td")).toHaveText(["y", "f32[n, 2]", /^\[5, 2\] \d/]);
  await page.setInputFiles("#model-files", fixture("red.png"));
  await expect(page.locator("#inspect .error")).toContainText("not an ONNX model");
});

for (const backend of ["wasm", "webgpu"]) {
  test(`a picture and the camera go through image models on ${backend}`, async () => {
    await page.selectOption("#backend", backend);
    await page.setInputFiles("#model-files", [fixture("colours.onnx"), fixture("colours.txt")]);
    await page.selectOption("#pixels", "0 to 1");
    await page.setInputFiles("#picture-file", fixture("red.png"));
    // The softmax of (200, 40, 10) / 255.
    await expect(page.locator("#classes li")).toHaveText([`red${MARKUP}49.8%`, "green26.6%", "blue23.6%"]);
    await expect(page.locator("#inputs td").first()).toHaveText(MARKUP);
    await expect(page.locator("img")).toHaveCount(0);
    await expect(page.locator("#picture-status")).toContainText(`on ${backend}`);

    await page.getByRole("button", { name: "Use the camera" }).click();
    await expect(page.locator("#classes li").first()).toContainText("green");
    await page.setInputFiles("#picture-file", fixture("red.png"));
    await page.setInputFiles("#model-files", fixture("negative.onnx"));
    await expect.poll(() => pixel(page, "#made")).toEqual([512, 256, 55, 215, 245, 255]);
    await page.setInputFiles("#model-files", fixture("negative-brightness.onnx"));
    const isLightRed = ([, , red, green]) => red > green && green > 100;
    await expect.poll(async () => isLightRed(await pixel(page, "#made"))).toBe(true);
    await expect(page.locator("#picture .error")).toBeEmpty();
  });

  test(`a network learns the rings on ${backend}`, async () => {
    await page.selectOption("#backend", backend);
    await page.selectOption("#points", "Rings");
    await expect(page.locator("#step")).toHaveText("0");
    await page.getByRole("button", { name: "Train" }).click();
    await expect.poll(async () => Number(await page.locator("#loss").textContent())).toBeLessThan(0.05);
    await page.locator("#start").evaluate((button) => button.textContent === "Pause" && button.click());
    await expect(page.locator("#accuracy")).toHaveText("100%");
    const [, , red, , blue] = await pixel(page, "#boundary");
    expect(red, "a corner lies in the outer class").toBeGreaterThan(blue);
    const hasLine = (c) =>
      new Uint32Array(c.getContext("2d").getImageData(0, 0, c.width, c.height).data.buffer).includes(0xfff56e4c);
    expect(await page.locator("#curve").evaluate(hasLine)).toBe(true);
  });
}

const served = (path) => `/@fs${fileURLToPath(new URL(path, import.meta.url))}`;

test("the API's cases hold on WebGPU", async () => {
  const faults = await page.evaluate(async (path) => {
    const faults = [];
    for (const [name, run] of Object.entries((await import(path)).backendCases("webgpu"))) {
      // It shows only that each layer is bound, and its many products take a software GPU a minute to compile.
      if (name.startsWith("each layer")) continue;
      await run().catch((error) => faults.push(`${name}: ${error.message}`));
    }
    return faults;
  }, served("backend-cases.js"));
  expect(faults).toEqual([]);
});

test("image and video elements and ImageData become tensors", async () => {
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
    [served("../dist/index.js"), url],
  );
  expect(means).toEqual(
    Array(3).fill([
      [1, 3, 40, 80],
      [20, 4, 1],
    ]),
  );
});
