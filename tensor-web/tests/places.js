// Where `cargo xtask test-web` puts what the tests read, and how they start a browser.

import { execSync } from "node:child_process";
import { join } from "node:path";

export const target = (path) => join(import.meta.dirname, "../../target", path);
export const fixture = (name) => target(`web/fixtures/${name}`);

/** The first of these programs that is on the path. */
const installed = (...names) =>
  execSync(names.map((name) => `command -v ${name}`).join(" || "), { encoding: "utf8" }).trim();

export const chromiumOptions = () => ({
  executablePath: process.env.CHROMIUM ?? installed("chromium"),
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

export const firefoxOptions = () => ({
  executablePath: process.env.FIREFOX ?? installed("firefox-esr", "firefox"),
  // Without this, Firefox ignores the setting of the server below.
  env: { ...process.env, MOZ_REMOTE_SETTINGS_DEVTOOLS: "1" },
  firefoxUserPrefs: {
    // A camera that shows a changing colour.
    "media.navigator.streams.fake": true,
    "media.navigator.permission.disabled": true,
    // The background traffic that Playwright leaves on.
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "network.captive-portal-service.enabled": false,
    "dom.push.connection.enabled": false,
    "network.dns.disabled": true,
  },
});
