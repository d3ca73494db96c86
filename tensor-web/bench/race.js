// Runs in the page. The engines take turns run by run, so that a machine whose speed drifts slows them alike.

const ARRAYS = { float32: Float32Array, int32: Int32Array, int64: BigInt64Array, uint8: Uint8Array };
/** The browser optimises hot functions in the background, for which each engine gets so long. */
const WARM_UP_MS = 1500;
/** The turns go on for at least so long, and so often. */
const [RACE_MS, MIN_TURNS] = [4000, 11];
/** How far two engines' first outputs may be apart, relative to their norm. */
const TOLERANCE = 1e-3;

/** @typedef {{ name: string, dtype: string, shape: number[], data: ArrayBufferView }} Input */
/** @typedef {() => Promise<ArrayLike<number | bigint>[]>} Run A run starts from typed arrays and ends with them. */

/** @type {(inputs: Input[], make: (input: Input) => unknown) => Record<string, unknown>} */
const named = (inputs, make) => Object.fromEntries(inputs.map((input) => [input.name, make(input)]));

/** @type {(engine: string, bytes: ArrayBuffer, inputs: Input[]) => Promise<Run>} */
async function loadOurs(engine, bytes, inputs) {
  const { Model, Tensor, dispose, init } = await import(`/${engine}/dist/index.js`);
  await init("wasm", { relaxedSimd: engine !== "plain" });
  const model = await Model.load(bytes, { backend: "wasm" });
  return async () => {
    const tensors = named(inputs, ({ data, shape }) => Tensor.from(data, shape));
    const outputs = await model.run(tensors, { disposeInputs: true });
    const arrays = await Promise.all(Object.values(outputs).map((output) => output.data()));
    dispose(outputs);
    return arrays;
  };
}

/** @type {typeof loadOurs} */
async function loadPeer(engine, bytes, inputs) {
  const ort = await import(`/${engine}/dist/ort.wasm.mjs`);
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(bytes, { executionProviders: ["wasm"] });
  return async () => {
    const outputs = await session.run(named(inputs, ({ dtype, data, shape }) => new ort.Tensor(dtype, data, shape)));
    return session.outputNames.map((name) => outputs[name].data);
  };
}

/**
 * The median time of each.
 * @type {(runs: Run[], budget: number, minTurns: number) => Promise<number[]>}
 */
async function takeTurns(runs, budget, minTurns) {
  const [times, end] = [runs.map(() => []), performance.now() + budget];
  while (times[0].length < minTurns || performance.now() < end) {
    for (const [index, run] of runs.entries()) {
      const start = performance.now();
      await run();
      times[index].push(performance.now() - start);
    }
  }
  return times.map((own) => own.sort((a, b) => a - b)[own.length >> 1]);
}

/** @type {(values: number[]) => number} */
const norm = (values) => Math.sqrt(values.reduce((sum, value) => sum + value * value, 0));

/**
 * Each engine's figures. The inputs' data is in base 64.
 * @type {(engines: string[], given: (Omit<Input, "data"> & { data: string })[]) => Promise<object[]>}
 */
export async function race(engines, given) {
  const decode = ({ dtype, data }) => new ARRAYS[dtype](Uint8Array.fromBase64(data).buffer);
  const inputs = given.map((input) => ({ ...input, data: decode(input) }));
  const bytes = await (await fetch("/model")).arrayBuffer();
  const [runs, firsts] = [[], []];
  let expected;
  for (const engine of engines) {
    const start = performance.now();
    const run = await (engine === "onnxruntime-web" ? loadPeer : loadOurs)(engine, bytes, inputs);
    const [output] = await run();
    firsts.push(performance.now() - start);
    runs.push(run);
    expected ??= Array.from(output, Number);
    const distance = norm(expected.map((value, index) => value - Number(output[index])));
    if (!(distance <= TOLERANCE * norm(expected))) throw new Error(`${engine} and ${engines[0]} give other results`);
    await takeTurns([run], WARM_UP_MS, 3);
  }
  const medians = await takeTurns(runs, RACE_MS, MIN_TURNS);
  return engines.map((name, index) => ({ name, median_ms: medians[index], first_result_ms: firsts[index] }));
}
