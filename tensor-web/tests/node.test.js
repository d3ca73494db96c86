import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { Model, Tensor, dispose, init, loss, memoryBytes, nn, noGrad, optim, scope } from "tensor-web";
import { backendCases } from "./backend-cases.js";
import { fixture } from "./places.js";

assert.throws(() => Tensor.zeros([1]), /await init\(\) first/);
await init();

for (const [name, run] of Object.entries(backendCases("wasm"))) test(name, run);

async function assertMultiplies(model) {
  assert.deepEqual(await (await model.run({ x: Tensor.from([[1, 10]]) })).y.toArray(), [[31, 42]]);
}

test("auto falls back to wasm, and WebGPU by name is an error", async () => {
  assert.equal(await init("auto"), "wasm");
  await assert.rejects(init("webgpu"), /WebGPU is not available/);
  await assert.rejects(init("cuda"), /no backend "cuda"/);
});

test("each kind of data keeps its type and its values", async () => {
  for (const [data, dtype] of [
    [new Float64Array([0.1]), "f64"],
    [new BigInt64Array([-(2n ** 62n) - 1n]), "i64"],
    [new BigUint64Array([2n ** 64n - 1n]), "u64"],
    [new Int16Array([1, -2, 3]).subarray(1), "i16"],
    [["é", ""], "string"],
  ]) {
    assert.deepEqual([Tensor.from(data).dtype, await Tensor.from(data).data()], [dtype, data]);
  }
  assert.deepEqual(await Tensor.from([0.1], [1], { dtype: "f16" }).data(), new Float32Array([0.0999755859375]));
  assert.deepEqual(await Tensor.from([-3], [1], { dtype: "i4" }).data(), new Int8Array([-3]));
  assert.deepEqual(await Tensor.from([[true], [false]]).toArray(), [[true], [false]]);
  assert.deepEqual(await Tensor.from([[], []]).toArray(), [[], []]);
  assert.equal(
    await Tensor.from(2n ** 62n)
      .add(1n)
      .toArray(),
    2n ** 62n + 1n,
  );
});

test("a mistake is an Error that names its cause, and the engine goes on", async () => {
  const x = Tensor.ones([2, 3]);
  for (const [mistake, message] of [
    [() => x.matmul(x), /matmul.*\[2, 3\].*\[2, 3\]/],
    [() => x.add("1"), /add.*must be a Tensor or a number/],
    [() => x.sum(0.5), /axis must be an integer/],
    [() => x.cast("float"), /element type such as "f32"/],
    [() => x.cast("i32").add(0.5), /0.5 is not a value of type i32/],
    [() => x.indexSelect(0, Tensor.from([2n ** 32n])), /4294967296/],
    [() => Tensor.zeros([-1]), /shape must be a list/],
    [() => Tensor.zeros([2 ** 32]), /shape must be a list/],
    [() => Tensor.zeros([2 ** 16, 2 ** 16]).add(x.sum()), /memory|too large|too many/],
    [() => Tensor.zeros([2 ** 15, 2 ** 15]).add(x.sum()), /memory|too large|too many/],
    [() => Tensor.from([[1], [2, 3]]), /not all of length 1/],
    [() => Tensor.from([1, [2]]), /not all of type number/],
    [() => Tensor.from([1, 2, 3], [2, 2]), /\[2, 2\]/],
    [() => Tensor.zeros([1], { backend: "webgpu" }), /await init\("webgpu"\)/],
    [() => noGrad(() => x.reshape([7])), /\[7\]/],
    [() => scope(async () => x), /cannot wait/],
  ]) {
    assert.throws(mistake, (error) => error instanceof Error && message.test(error.message), String(mistake));
  }
  await assert.rejects(x.item(), /f32\[2, 3\] is not one number/);
  assert.ok(Tensor.parameter(x).sum().requiresGrad);
});

test("a scope keeps only what it returns", async () => {
  let inner;
  const { kept } = scope(() => ({ kept: scope(() => [(inner = Tensor.ones([1])).add(1)]) }));
  assert.throws(() => inner.shape, /this Tensor has been disposed of/);
  const read = kept[0].item();
  dispose(kept);
  dispose(kept);
  assert.equal(await read, 2);
});

test("a model loads from a path, bytes or a File, and describes itself", async () => {
  const bytes = readFileSync(fixture("product.onnx"));
  for (const source of [fixture("product.onnx"), bytes, new Uint8Array(bytes).buffer, new File([bytes], "a.onnx")]) {
    const progress = [];
    const model = await Model.load(source, { onProgress: (step) => progress.push(step) });
    assert.deepEqual(progress.at(-1), { file: undefined, loaded: bytes.length, total: bytes.length });
    assert.deepEqual(model.inputs, [{ name: "x", type: "f32[n, 2]", dtype: "f32", shape: ["n", 2] }]);
    assert.deepEqual([model.backend, model.metadata.get("author")], ["wasm", "tensor"]);
    await assertMultiplies(model);
    await assert.rejects(model.run({}), /missing inputs: x/);
    await assert.rejects(model.run({ x: new Float32Array(2) }), /input "x".*must be a Tensor/);
  }
  await assert.rejects(Model.load(new TextEncoder().encode("<html>")), /not an ONNX model/);
  await assert.rejects(Model.load(fixture("absent.onnx")), /cannot read .*absent.onnx/);
});

test("external data comes from beside the model or from the caller", async (context) => {
  const server = createServer((request, response) => {
    const name = decodeURIComponent(request.url.slice(1));
    if (["split.onnx", "outside.onnx", "w #1.bin"].includes(name)) response.end(readFileSync(fixture(name)));
    else response.writeHead(404).end();
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  context.after(() => server.close());
  const [site, files] = [`http://127.0.0.1:${server.address().port}`, new Set()];
  await assertMultiplies(await Model.load(`${site}/split.onnx`, { onProgress: ({ file }) => files.add(file) }));
  assert.deepEqual([...files], [undefined, "w #1.bin"]);
  await assertMultiplies(await Model.load(fixture("split.onnx")));
  await assert.rejects(Model.load(`${site}/outside.onnx`), /"..\/w.bin" lies outside/);
  await assert.rejects(Model.load(`${site}/absent.onnx`), /answered 404/);

  const [graph, weights] = ["split.onnx", "w #1.bin"].map((name) => readFileSync(fixture(name)));
  await assertMultiplies(await Model.load(graph, { externalData: { "w #1.bin": weights } }));
  await assertMultiplies(await Model.load(graph, { externalData: [new File([weights], "w #1.bin")] }));
  await assert.rejects(Model.load(graph), /"w #1.bin": give that as externalData/);
});

test("a cache that is handed back grows", async () => {
  const model = await Model.load(fixture("cache.onnx"));
  let past = Tensor.zeros([0]);
  for (const n of [1, 2, 3]) past = (await model.run({ past, new: Tensor.from([n]) }, { disposeInputs: true })).present;
  assert.deepEqual(await past.toArray(), [1, 2, 3]);
});

test("memory does not grow over 10,000 runs, steps and errors", async () => {
  const [model, net] = [await Model.load(fixture("product.onnx")), new nn.Linear(2, 2)];
  const adam = new optim.Adam(net, { rate: 1e-3 });
  const repeat = async (count) => {
    for (let run = 0; run < count; run++) {
      const x = Tensor.rand([1000 + (run % 50), 2]);
      const { y } = await model.run({ x });
      await y.data();
      scope(() => adam.step(loss.mse(net.forward(x), y).backward()));
      assert.throws(() => x.matmul(y));
      dispose([x, y]);
    }
  };
  await repeat(500);
  const before = memoryBytes();
  await repeat(10_000);
  assert.equal(memoryBytes(), before);
});

test("a weight of 2^25 elements loads, and is held once", async () => {
  const before = memoryBytes();
  const model = await Model.load(fixture("lookup.onnx"));
  const { rows } = await model.run({ ids: Tensor.from([3n, 32767n]) });
  assert.deepEqual(await rows.toArray(), [Array(1024).fill(3), Array(1024).fill(32767)]);
  assert.ok(memoryBytes() - before < 1.5 * 4 * 2 ** 25);
});
