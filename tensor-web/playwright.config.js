import { chromiumOptions, firefoxOptions, target } from "./tests/places.js";

const port = 5183;

export default {
  testMatch: "tests/*.spec.js",
  outputDir: target("web/test-results"),
  reporter: "list",
  workers: 1,
  // A software GPU compiles its shaders slowly.
  timeout: 600_000,
  expect: { timeout: 300_000 },
  use: { baseURL: `http://127.0.0.1:${port}`, viewport: { width: 1220, height: 1000 } },
  projects: [
    { name: "chromium", use: { launchOptions: chromiumOptions() } },
    // The tag marks what needs WebGPU or Chromium's own protocol, or no browser.
    // The channel is an ordinary Firefox, driven through WebDriver BiDi.
    {
      name: "firefox",
      grepInvert: /@chromium/,
      use: { browserName: "firefox", channel: "moz-firefox", launchOptions: firefoxOptions() },
    },
  ],
  webServer: { command: `npx vite demo --host 127.0.0.1 --port ${port} --strictPort`, port },
};
