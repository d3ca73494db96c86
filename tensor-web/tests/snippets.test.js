// The JavaScript of the README and the manual, against the package's types.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import ts from "typescript";

const root = fileURLToPath(new URL("../..", import.meta.url));
const folder = join(root, "target/web/snippets");

test("every snippet has the right types", () => {
  const manual = readdirSync(join(root, "docs")).map((name) => `docs/${name}`);
  const pages = ["README.md", "tensor-web/README.md", ...manual].filter((name) => name.endsWith(".md"));
  mkdirSync(folder, { recursive: true });
  const files = pages.flatMap((page) =>
    [...readFileSync(join(root, page), "utf8").matchAll(/^```js\r?\n(.*?)^```/gms)].map(([, code], index) => {
      const file = join(folder, `${page.replaceAll("/", "-")}-${index}.mjs`);
      writeFileSync(file, code);
      return file;
    }),
  );
  assert.ok(files.length > 0);

  const options = {
    allowJs: true,
    checkJs: true,
    noEmit: true,
    skipLibCheck: true,
    types: [],
    target: ts.ScriptTarget.ESNext,
    module: ts.ModuleKind.NodeNext,
    paths: { "tensor-web": [join(root, "tensor-web/dist/index.d.ts")] },
  };
  const host = ts.createCompilerHost(options);
  assert.equal(ts.formatDiagnostics(ts.getPreEmitDiagnostics(ts.createProgram(files, options, host)), host), "");
});
