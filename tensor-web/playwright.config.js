import { launchOptions, target } from "./tests/places.js";

const port = 5183;

export default {
  testMatch: "tests/*.spec.js",
  outputDir: target("web/test-results"),
  reporter: "list",
  workers: 1,
  // A software GPU compiles its shaders slowly.
  timeout: 600_000,
  expect: { timeout: 300_000 },
  use: { baseURL: `http://127.0.0.1:${port}`, launchOptions: launchOptions(), viewport: { width: 1220, height: 1000 } },
  webServer: { command: `npx vite demo --host 127.0.0.1 --port ${port} --strictPort`, port },
};
