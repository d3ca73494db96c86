// The demo page, used as a visitor would.

import { expect, test } from "@playwright/test";
import { fixture } from "./places.js";

const MARKUP = "<img src=x onerror=alert(1)>";
/** Firefox's driver can neither drop files nor double-click, so the page's finer points are tested in Chromium. */
const CHROMIUM = { tag: "@chromium" };
const DECODER = ["decoder/onnx/model.onnx", "decoder/onnx/model.onnx.data"];
// The softmax of (200, 40, 10) / 255.
const RED_CLASSES = [`red${MARKUP}49.8%`, "green26.6%", "blue23.6%"];

const give = (page, ...names) => page.setInputFiles("#model-files", names.map(fixture));
const button = (page, name) => page.getByRole("button", { name, exact: true });
const pixel = (page, canvas) =>
  page.locator(canvas).evaluate((c) => [c.width, c.height, ...c.getContext("2d").getImageData(9, 9, 1, 1).data]);

/** It hides WebGPU unless that is wanted, because a software GPU takes seconds to compile the first shaders. */
async function visit(page, backend = "wasm") {
  if (backend === "wasm")
    await page.addInitScript(() => navigator.gpu && (navigator.gpu.requestAdapter = async () => null));
  await page.goto("/");
  await expect(page.locator("#backend")).toBeEnabled();
  await expect(page.locator("#backend")).toHaveValue(backend);
}

/** Drags files or folders from the desktop. The browser's own answer to a drop that the page leaves alone follows too. */
async function drop(page, selector, ...names) {
  const { x, y, width, height } = await page.locator(selector).boundingBox();
  const session = await page.context().newCDPSession(page);
  const drag = {
    x: x + width / 2,
    y: y + height / 2,
    data: { items: [], files: names.map(fixture), dragOperationsMask: 1 },
  };
  for (const type of ["dragEnter", "dragOver", "drop"])
    await session.send("Input.dispatchDragEvent", { type, ...drag });
}

async function run(page) {
  await button(page, "Run and time").click();
  await expect(page.locator("#warm-run")).toHaveText(/^[\d.]+ ms$/);
}

async function classifyRed(page) {
  await give(page, "colours.onnx", "colours.txt");
  await page.selectOption("#pixels", "0 to 1");
  await page.setInputFiles("#picture-file", fixture("red.png"));
  await expect(page.locator("#classes li")).toHaveText(RED_CLASSES);
}

for (const [backend, details] of Object.entries({ wasm: {}, webgpu: CHROMIUM })) {
  test.describe(`on ${backend}`, details, () => {
    // They share a page, and so its shaders.
    let page;
    test.beforeAll(async ({ browser }) => visit((page = await browser.newPage()), backend));
    test.afterAll(() => page.close());

    test("a model is described, and timed on the chosen backend alone", async () => {
      await give(page, "split.onnx", "w #1.bin");
      await expect(page.locator("#inputs li")).toHaveText(["xf32[n, 2]"]);
      await page.getByLabel("n", { exact: true }).fill("5");
      for (const choice of (await page.locator("#backend option").allTextContents()).reverse()) {
        await page.selectOption("#backend", choice);
        await run(page);
        await expect(page.locator("#times dd")).toHaveText([choice, / ms/, / ms/]);
        await expect(page.locator("#outputs samp")).toHaveText(/^\[5, 2\] \d/);
      }
    });

    test("a picture and the camera go through image models", async ({ browserName }) => {
      await classifyRed(page);
      await expect(page.locator("#inputs li span")).toHaveText(MARKUP);
      await expect(page.locator("img")).toHaveCount(0);
      await expect(page.locator("#picture-status")).toContainText(`on ${backend}`);

      await button(page, "Use the camera").click();
      // Chromium's camera shows a green card, and Firefox's goes through the colours.
      await expect(page.locator("#classes li").first()).toContainText(browserName === "chromium" ? "green" : "%");
      await page.setInputFiles("#picture-file", fixture("red.png"));
      await expect(page.locator("#classes li")).toHaveText(RED_CLASSES);
      await give(page, "negative.onnx");
      await expect.poll(() => pixel(page, "#made")).toEqual([512, 256, 55, 215, 245, 255]);
      await give(page, "negative-brightness.onnx");
      const isLightRed = ([, , red, green]) => red > green && green > 100;
      await expect.poll(async () => isLightRed(await pixel(page, "#made"))).toBe(true);
      await expect(page.locator("#picture .error")).toBeEmpty();
    });

    test("a network learns the rings", async () => {
      await page.selectOption("#points", "Rings");
      await expect(page.locator("#step")).toHaveText("0");
      await button(page, "Train").click();
      await expect.poll(async () => Number(await page.locator("#loss").textContent())).toBeLessThan(0.05);
      await page.locator("#start").evaluate((button) => button.textContent === "Pause" && button.click());
      await expect(page.locator("#accuracy")).toHaveText("100%");
      const [, , red, , blue] = await pixel(page, "#boundary");
      expect(red, "a corner lies in the outer class").toBeGreaterThan(blue);
      const heights = await page.locator("#curve polyline").evaluate((line) => [...line.points].map(({ y }) => y));
      expect(heights.at(-1), "the line falls").toBeGreaterThan(heights[0]);
    });
  });
}

test.describe("opening", CHROMIUM, () => {
  test.beforeEach(({ page }) => visit(page));

  test("weights may come after their model, or before it", async ({ page }) => {
    await give(page, "split.onnx");
    await expect(page.locator("#opening .error")).toHaveText(/"w #1.bin". Add that file above.$/);
    await give(page, "w #1.bin");
    await run(page);
    await expect(page.locator("#opening .error")).toBeEmpty();

    await give(page, DECODER[1]);
    await expect(page.locator("#model")).toBeHidden();
    await give(page, DECODER[0]);
    await expect(page.locator("#model-name")).toHaveText("model.onnx");
  });

  test("labels may come later, and go with their model", async ({ page }) => {
    await give(page, "colours.onnx");
    await page.selectOption("#pixels", "0 to 1");
    await page.setInputFiles("#picture-file", fixture("red.png"));
    await expect(page.locator("#classes li").first()).toHaveText("class 049.8%");
    await give(page, "colours.txt");
    await expect(page.locator("#classes li")).toHaveText(RED_CLASSES);
    await give(page, "colours.onnx");
    await expect(page.locator("#classes li").first()).toHaveText("class 049.8%");
  });

  test("of several models, any can be chosen", async ({ page }) => {
    await give(page, "product.onnx", "rate.onnx");
    await expect(page.locator("#model-name")).toHaveText("rate.onnx");
    await page.selectOption("#models", "product.onnx");
    await expect(page.locator("#model-name")).toHaveText("product.onnx");
  });

  test("a dropped folder opens", async ({ page }) => {
    await drop(page, "#drop", "decoder");
    await run(page);
  });

  test("a photo that is dropped on the picture card is classified", async ({ page }) => {
    await drop(page, "#drop", "colours.onnx", "colours.txt");
    await page.selectOption("#pixels", "0 to 1");
    await drop(page, "#seen", "red.png");
    await expect(page.locator("#classes li")).toHaveText(RED_CLASSES);
    expect(page.context().pages()).toHaveLength(1);
  });

  test("a failed open or a bad picture leaves nothing old on show", async ({ page }) => {
    await classifyRed(page);
    await page.setInputFiles("#picture-file", fixture("colours.txt"));
    await expect(page.locator("#picture .error")).toContainText("colours.txt is not a picture");
    await expect(page.locator("#classes li")).toHaveCount(0);

    await classifyRed(page);
    await run(page);
    await give(page, "red.png");
    await expect(page.locator("#opening .error")).toContainText("not an ONNX model");
    await expect(page.locator("#model")).toBeHidden();
    await expect(page.locator("#classes li")).toHaveCount(0);
    await expect(page.locator("#picture-status")).toHaveText("Output");
    await expect(page.locator("#camera")).toBeDisabled();
  });
});

test.describe("running", CHROMIUM, () => {
  test.beforeEach(({ page }) => visit(page));

  test("a decoder runs at once, with a field for each named size and its long lists folded", async ({ page }) => {
    await give(page, ...DECODER);
    const sizes = ["batch_size", "sequence_length", "past_sequence_length", "kv_cache_dim"];
    await expect(page.locator("#fields label")).toHaveText(sizes);
    await expect(page.locator("#inputs li").first()).toBeHidden();
    await run(page);
    await expect(page.locator("#times")).toBeInViewport();
    await page.getByLabel("batch_size").fill("2");
    await page.getByLabel("past_sequence_length").fill("5");
    await run(page);
    await expect(page.locator("#outputs samp").last()).toHaveText(/^\[2, 3, 21, 64\]/);
  });

  test("an error is beside the button, names the field, and replaces the last result", async ({ page }) => {
    await give(page, ...DECODER);
    await page.getByLabel("past_sequence_length").fill("2");
    const error = page.locator("#running .error");
    for (const [text, message] of [
      ["-1", 'kv_cache_dim must be a whole number, 0 or more, not "-1".'],
      ["7", /^The run failed with .*kv_cache_dim = 7: .*Concat/],
    ]) {
      await page.getByLabel("kv_cache_dim").fill("64");
      await run(page);
      await expect(error).toBeEmpty();
      await page.getByLabel("kv_cache_dim").fill(text);
      await button(page, "Run and time").click();
      await expect(error).toHaveText(message);
      await expect(page.locator("#times")).toBeHidden();
      await expect(page.locator("#outputs samp").first()).toBeEmpty();
      const [above, below] = [await button(page, "Run and time").boundingBox(), await error.boundingBox()];
      expect(Math.abs(below.y - above.y)).toBeLessThan(3 * above.height);
    }
  });

  test("a scalar's value can be set", async ({ page }) => {
    await give(page, "rate.onnx");
    await expect(page.locator("#fields label")).toHaveText(["Axis 0 of audio", "Axis 1 of audio", "Value of sr"]);
    await page.getByLabel("Value of sr").fill("16000");
    await run(page);
    await expect(page.locator("#outputs samp")).toHaveText("[] 8000");
  });

  test("a long run shows progress, cannot start twice, leaves the page alive, and can be stopped", async ({ page }) => {
    await give(page, "loop.onnx");
    await page.getByLabel("Value of steps").fill("1000000000000");
    await button(page, "Run and time").dblclick();
    await expect(page.locator("#running .status")).toHaveText("First run on wasm");
    await expect(page.locator("#running progress")).toBeVisible();
    await expect(button(page, "Run and time")).toBeDisabled();
    await button(page, "Train").click();
    await expect(page.locator("#step")).not.toHaveText("0");

    await button(page, "Stop").click();
    await expect(page.locator("#running .status")).toHaveText("Stopped.");
    await page.getByLabel("Value of steps").fill("3");
    await run(page);
    await expect(page.locator("#outputs samp")).toHaveText("[] 3");
  });

  test("no camera stays on after a double click, or a stop while it is being asked for", async ({ page }) => {
    await page.evaluate(() => {
      const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
      Object.assign(globalThis, { tracks: [], leave: Promise.resolve() });
      navigator.mediaDevices.getUserMedia = async (wanted) => {
        await globalThis.leave;
        const stream = await ask(wanted);
        globalThis.tracks.push(...stream.getTracks());
        return stream;
      };
    });
    const states = () => page.evaluate(() => globalThis.tracks.map((track) => track.readyState));
    await give(page, "colours.onnx");
    await expect(page.locator("#camera")).toBeEnabled();
    await button(page, "Use the camera").dblclick();
    await expect(page.locator("#classes li")).toHaveCount(3);
    expect(await states()).toEqual(["live"]);
    await button(page, "Stop the camera").click();
    await expect.poll(states).toEqual(["ended"]);

    await page.evaluate(() => void (globalThis.leave = new Promise((resolve) => (globalThis.allow = resolve))));
    await button(page, "Use the camera").click();
    await button(page, "Stop the camera").click();
    await page.evaluate(() => globalThis.allow());
    await expect.poll(states).toEqual(["ended", "ended"]);
  });
});

test.describe("at 390 px", CHROMIUM, () => {
  test.use({ viewport: { width: 390, height: 844 } });
  test.beforeEach(({ page }) => visit(page));

  test("no word is broken, no field cuts its text, and nothing sticks out", async ({ page }) => {
    await give(page, ...DECODER);
    await page.getByLabel("batch_size").fill("123456789");
    await page.locator("#inputs summary").click();
    const faults = await page.locator("#inspect").evaluate((card) => {
      const [faults, texts] = [[], document.createTreeWalker(card, NodeFilter.SHOW_TEXT)];
      while (texts.nextNode()) {
        for (const { 0: word, index } of texts.currentNode.data.matchAll(/\w+/g)) {
          const range = new Range();
          range.setStart(texts.currentNode, index);
          range.setEnd(texts.currentNode, index + word.length);
          if (range.getClientRects().length > 1) faults.push(word);
        }
      }
      const boxes = [document.documentElement, ...card.querySelectorAll("#fields input, ul")];
      return [...faults, ...boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.tagName)];
    });
    expect(faults).toEqual([]);
  });

  test("the loss keeps its digits as it falls, and its chart's labels can be read", async ({ page }) => {
    await page.selectOption("#points", "Rings");
    await button(page, "Train").click();
    await expect.poll(async () => Number(await page.locator("#loss").textContent())).toBeLessThan(5e-5);
    await expect(page.locator("#loss")).toHaveText(/^[1-9]\.\d\de-\d+$/);
    const boxes = await page
      .locator("#curve")
      .evaluate((chart) => [...chart.querySelectorAll("span")].map((label) => label.getBoundingClientRect().toJSON()));
    expect(boxes.length).toBeGreaterThan(2);
    for (const [index, { height, top }] of boxes.entries()) {
      expect(height).toBeGreaterThan(12);
      expect(top).toBeGreaterThan(boxes[index - 1]?.bottom ?? 0);
    }
  });
});
