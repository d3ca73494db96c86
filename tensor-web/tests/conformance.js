// Runs ONNX test cases through the package's API: [--plain] CASES [EXPECTED_FAILURES].
// It uses relaxed SIMD unless told otherwise, and needs a build with the `cases` feature.

import { existsSync, readFileSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { parseArgs } from "node:util";
import { setFlagsFromString } from "node:v8";
import { Model, dispose, init } from "../dist/index.js";
import { hasRelaxedSimd } from "../dist/relaxed.js";
import { lower } from "../dist/resource.js";
import { lift } from "../dist/tensor.js";
import { compareValues, decodeValue } from "../wasm/tensor.js";

const within = (folder, pattern) =>
  readdirSync(folder)
    .filter((name) => pattern.test(name))
    .sort()
    .map((name) => join(folder, name));
const find = (folder) =>
  existsSync(join(folder, "model.onnx"))
    ? [folder]
    : readdirSync(folder, { withFileTypes: true })
        .filter((entry) => entry.isDirectory())
        .flatMap(({ name }) => find(join(folder, name)));

async function checkDataSet(model, folder, { rtol = 1e-3, atol = 1e-7, relative_error: norm }) {
  const inputs = {};
  for (const path of within(folder, /^input_\d+\.pb$/)) {
    const declared = model.inputs[basename(path).match(/\d+/)[0]];
    const [name, value] = decodeValue(readFileSync(path), declared?.type ?? "");
    inputs[name || declared.name] = lift(value);
  }
  const outputs = await model.run(inputs, { disposeInputs: true });
  for (const [n, { name, type }] of model.outputs.entries()) {
    const expected = lift(decodeValue(readFileSync(join(folder, `output_${n}.pb`)), type)[1]);
    await compareValues(lower(outputs[name]), lower(expected), rtol, atol, norm);
    dispose(expected);
  }
  dispose(outputs);
}

async function check(folder) {
  const model = await Model.load(join(folder, "model.onnx"), { backend: "wasm" });
  const settings = [join(folder, "data.json"), join(folder, "../data.json")].find(existsSync);
  const dataSets = within(folder, /^test_data_set_/);
  if (dataSets.length === 0) throw new Error("the case has no data set");
  for (const dataSet of dataSets)
    await checkDataSet(model, dataSet, settings ? JSON.parse(readFileSync(settings, "utf8")) : {});
  model.dispose();
}

const { values, positionals } = parseArgs({ options: { plain: { type: "boolean" } }, allowPositionals: true });
const [cases, list] = positionals;
// Node 20 has it only behind this flag.
if (!hasRelaxedSimd()) setFlagsFromString("--experimental-wasm-relaxed-simd");
if (!hasRelaxedSimd()) throw new Error("this Node has no relaxed SIMD");
await init("wasm", { relaxedSimd: !values.plain });

const listed = new Set(list ? readFileSync(list, "utf8").match(/^\w+(?=:)/gm) : []);
const counts = { passed: 0, failed: 0, skipped: 0 };
for (const folder of find(cases)) {
  const fault = await check(folder).catch((error) => error);
  const isListed = listed.has(basename(folder));
  const outcome = Boolean(fault) !== isListed ? "failed" : fault ? "skipped" : "passed";
  if (outcome === "failed")
    console.log(`FAIL ${basename(folder)}: ${fault ?? "passes, but is listed as an expected failure"}`);
  counts[outcome] += 1;
}
console.log(
  Object.entries(counts)
    .map(([outcome, count]) => `${count} ${outcome}`)
    .join(", "),
);
process.exitCode = counts.failed > 0 || counts.passed === 0 ? 1 : 0;
