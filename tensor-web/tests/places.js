// Where `cargo xtask test-web` puts what the tests read, and how they start a browser.

import { execSync } from "node:child_process";
import { join } from "node:path";

export const target = (path) => join(import.meta.dirname, "../../target", path);
export const fixture = (name) => target(`web/fixtures/${name}`);

export const launchOptions = () => ({
  executablePath: process.env.CHROMIUM ?? execSync("command -v chromium", { encoding: "utf8" }).trim(),
  args: [
    // WebGPU on the software Vulkan driver that comes with Chromium, drawing without it, and a camera that shows a test
    // card.
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    "--disable-gpu-compositing",
    "--disable-accelerated-2d-canvas",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
  ],
});
