// What must hold on each backend. Node and the browsers run these on wasm, and Chromium on WebGPU too.
// Expected values are JavaScript's own arithmetic, or small enough to work out by hand.

import { SparseTensor, Tensor, fromImage, loss, nn, noGrad, optim, scope, seed, toPixels } from "tensor-web";

function check(holds, what) {
  if (!holds) throw new Error(what);
}

async function expectClose(got, expected, what = "the result") {
  const actual = Array.isArray(got) ? await Promise.all(got.map((part) => part.toArray())) : await got.toArray();
  const close = (a, b) =>
    Array.isArray(b)
      ? a.length === b.length && b.every((item, n) => close(a[n], item))
      : !Array.isArray(a) && Math.abs(Number(a) - Number(b)) <= 1e-4 * (1 + Math.abs(Number(b)));
  const show = (value) => JSON.stringify(value, (_, x) => (typeof x === "bigint" ? Number(x) : x));
  check(close(actual, expected), `${what} is ${show(actual)}, not ${show(expected)}`);
}

const sigmoid = (x) => 1 / (1 + Math.exp(-x));
const MATH =
  "abs sign floor ceil round trunc sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh";
const UNARY = {
  ...Object.fromEntries(MATH.split(" ").map((name) => [name, Math[name]])),
  neg: (x) => -x,
  rsqrt: (x) => x ** -0.5,
  square: (x) => x * x,
  recip: (x) => 1 / x,
  sigmoid,
  silu: (x) => x * sigmoid(x),
  relu: (x) => x,
  softplus: (x) => Math.log1p(Math.exp(x)),
  isNan: () => false,
  isInf: () => false,
  detach: (x) => x,
};
const BINARY = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  remainder: (a, b) => a % b,
  pow: Math.pow,
  minimum: Math.min,
  maximum: Math.max,
  atan2: Math.atan2,
  eq: (a, b) => a === b,
  ne: (a, b) => a !== b,
  lt: (a, b) => a < b,
  le: (a, b) => a <= b,
  gt: (a, b) => a > b,
  ge: (a, b) => a >= b,
};

/** `[method, tensor, arguments, expected]`. */
// prettier-ignore
function calls(t, ints) {
  const [x, flags, line] = [t([[1, 2, 3], [6, 5, 4]]), t([true, false]), t([[[1, 2, 3, 4]]])];
  const third = Math.log(1 / 3);
  return [
    ["erf", t([0.5]), [], [0.5204999]], ["gelu", t([1]), [], [0.8413447]], ["leakyRelu", t([-2, 2]), [0.5], [-1, 2]],
    ["not", flags, [], [false, true]], ["and", flags, [true], [true, false]], ["or", flags, [true], [true, true]],
    ["xor", flags, [true], [false, true]], ["all", flags, [], false], ["any", flags, [], true],
    ["where", flags, [t([1, 2]), 7], [1, 7]], ["clamp", x, [2, 5], [[2, 2, 3], [5, 5, 4]]],
    ["cast", t([1.75]), ["i32"], [1]], ["sum", x, [0], [7, 7, 7]], ["mean", x, [[1], true], [[2], [5]]],
    ["prod", x, [], 720], ["min", x, [-1], [1, 4]], ["max", x, [], 6], ["logsumexp", t([0, 0]), [], Math.LN2],
    ["variance", x, [1], [1, 1]], ["norm", t([3, 4]), [], 5], ["argmax", x, [], [2, 0]], ["argmin", x, [0], [0, 0, 0]],
    ["cumsum", x, [], [[1, 3, 6], [6, 11, 15]]], ["sort", t([2, 3, 1]), [], [[1, 2, 3], [2, 0, 1]]],
    ["topk", t([2, 3, 1]), [2], [[3, 2], [1, 0]]], ["reshape", x, [[-1, 2]], [[1, 2], [3, 6], [5, 4]]],
    ["broadcastTo", t(1), [[2]], [1, 1]], ["repeat", t([1, 2]), [[2]], [1, 2, 1, 2]],
    ["flatten", x, [], [1, 2, 3, 6, 5, 4]], ["squeeze", line, [[0, 1]], [1, 2, 3, 4]], ["unsqueeze", t([1]), [0], [[1]]],
    ["permute", x, [[1, 0]], [[1, 6], [2, 5], [3, 4]]], ["transpose", x, [0, 1], [[1, 6], [2, 5], [3, 4]]],
    ["t", x, [], [[1, 6], [2, 5], [3, 4]]], ["flip", x, [1], [[3, 2, 1], [4, 5, 6]]], ["select", x, [1, -1], [3, 4]],
    ["slice", x, [1, 1], [[2, 3], [5, 4]]], ["slice", x, [1, undefined, undefined, -2], [[3, 1], [4, 6]]],
    ["split", t([1, 2, 3]), [0, [1, 2]], [[1], [2, 3]]], ["pad", t([1, 2]), [[[1, 0]], 9], [9, 1, 2]],
    ["pad", t([1, 2]), [[[0, 1]], "reflect"], [1, 2, 1]], ["gather", x, [1, ints([[2], [0]])], [[3], [6]]],
    ["indexSelect", x, [0, ints([1])], [[6, 5, 4]]], ["scatter", t([1, 2]), [0, ints([1]), t([7])], [1, 7]],
    ["scatterAdd", t([1, 2]), [0, ints([1, 1]), t([7, 1])], [1, 10]], ["oneHot", ints([1]), [3], [[0, 1, 0]]],
    ["tril", x, [], [[1, 0, 0], [6, 5, 0]]], ["triu", x, [1], [[0, 2, 3], [0, 0, 4]]],
    ["matmul", x, [t([1, 0, 2])], [7, 14]], ["softmax", t([2, 2]), [], [0.5, 0.5]],
    ["logSoftmax", t([1, 1, 1]), [], [third, third, third]],
    ["conv", line, [t([[[1, 10]]]), t([0.5]), { stride: 2 }], [[[21.5, 43.5]]]],
    ["convTranspose", t([[[1, 2]]]), [t([[[1, 10]]])], [[[1, 12, 20]]]],
    ["maxPool", line, [[2]], [[[2, 4]]]], ["avgPool", line, [[2], 1], [[[1.5, 2.5, 3.5]]]],
    ["resize", t([0, 4]), [[4]], [0, 1, 3, 4]],
    ["attention", t([[[[0]]]]), [t([[[[1], [2]]]]), t([[[[2], [4]]]])], [[[[3]]]]],
  ];
}

export function backendCases(backend) {
  const t = (data, dtype) => Tensor.from(data, undefined, { backend, dtype });
  const ints = (data) => t(data, "i64");
  const positions = (data) => Tensor.from(data, undefined, { dtype: "i64" });
  return {
    async "every operation gives its definition"() {
      const [a, b] = [
        [0.25, 0.75],
        [0.75, 0.75],
      ];
      const all = [
        ...Object.entries(UNARY).map(([name, f]) => [name, t(a), [], a.map((x) => f(x))]),
        ...Object.entries(BINARY).map(([name, f]) => [name, t(a), [t(b)], a.map((x, n) => f(x, b[n]))]),
        ...calls(t, ints),
      ];
      for (const [name, x, operands, expected] of all) await expectClose(x[name](...operands), expected, name);
      const methods = Object.getOwnPropertyNames(Object.getPrototypeOf(Tensor.prototype));
      const untested = methods.filter((name) => name !== "constructor" && !all.some(([tested]) => tested === name));
      check(untested.length === 0, `${untested} have no test`);
    },

    async "constructors fill tensors on the backend"() {
      const options = { backend };
      await expectClose(Tensor.concat([Tensor.zeros([1], options), Tensor.ones([2], options)]), [0, 1, 1]);
      await expectClose(Tensor.stack([Tensor.arange(1, 4, 2, options), Tensor.linspace(0, 1, 2, options)]), [
        [1, 3],
        [0, 1],
      ]);
      await expectClose(Tensor.eye(2, options), [
        [1, 0],
        [0, 1],
      ]);
      await expectClose(Tensor.randint([2], 3, 4, options), [3, 3]);
      check(Math.abs((await Tensor.rand([9999], options).mean().item()) - 0.5) < 0.02, "the mean of rand");
      check(Math.abs((await Tensor.randn([9999], options).variance().item()) - 1) < 0.1, "the variance of randn");
      check(t([1]).exp().backend === backend && (await t([1]).to("wasm")).backend === "wasm", "the backend");
    },

    async "gradients follow the chain rule, twice"() {
      const x = Tensor.parameter(t([1, 2]));
      const slope = x.pow(3).sum().backward({ differentiable: true }).get(x);
      await expectClose(slope, [3, 12]);
      await expectClose(slope.sum().backward().get(x), [6, 12]);
      check(!noGrad(() => x.mul(2)).requiresGrad, "noGrad records");
    },

    async "losses and optimisers take PyTorch's steps"() {
      await expectClose(loss.mse(t([1, 3]), t([0, 0]), { reduction: "sum" }), 10);
      await expectClose(loss.l1(t([1, -3]), t([0, 0])), 2);
      await expectClose(loss.bce(t([0.5]), t([1])), Math.LN2);
      await expectClose(loss.bceWithLogits(t([0]), t([1])), Math.LN2);
      await expectClose(loss.nll(t([[-1, -2]]), ints([1])), 2);
      await expectClose(
        loss.crossEntropy(
          t([
            [3, 3],
            [0, 9],
          ]),
          ints([1, 0]),
          { ignoreIndex: 0 },
        ),
        Math.LN2,
      );
      class Scale extends nn.Module {
        gain = Tensor.parameter(t([1]));
        tied = this.gain;
        forward = (x) => x.mul(this.gain);
      }
      // The gradient is always 3, so Adam moves by its rate.
      for (const [method, options, expected] of [
        [optim.Sgd, { momentum: 0.5 }, 1 - 0.3 - 0.45],
        [optim.Sgd, { schedule: (steps) => steps }, 0.7],
        [optim.Adam, {}, 0.8],
        [optim.AdamW, { weightDecay: 1 }, (0.9 - 0.1) * 0.9 - 0.1],
      ]) {
        const net = new Scale();
        const optimizer = new method(net, { rate: 0.1, ...options });
        for (let step = 0; step < 2; step++)
          scope(() =>
            optimizer.step(
              net
                .forward(t([3]))
                .sum()
                .backward(),
            ),
          );
        await expectClose(net.gain, [expected], method.name);
      }
    },

    async "a network learns exclusive or, and its state restores it"() {
      seed(0);
      const make = () => new nn.Sequential(new nn.Linear(2, 8), (x) => x.tanh(), new nn.Linear(8, 2)).to(backend);
      const [net, x, labels] = [
        await make(),
        t([
          [0, 0],
          [0, 1],
          [1, 0],
          [1, 1],
        ]),
        ints([0, 1, 1, 0]),
      ];
      const adam = new optim.Adam(net, { rate: 0.1 });
      for (let step = 0; step < 50; step++)
        scope(() => adam.step(loss.crossEntropy(net.forward(x), labels).backward()));
      check(Object.keys(net.parameters()).join() === "0.weight,0.bias,2.weight,2.bias", "the parameters' names");
      const copy = await make();
      copy.loadStateDict(net.stateDict());
      await expectClose(copy.forward(x).argmax(), [0, 1, 1, 0]);
      await expectClose((await copy.to("wasm")).forward(await x.to("wasm")).argmax(), [0, 1, 1, 0]);
    },

    async "each layer gives its shape and a gradient for each parameter"() {
      const x = Tensor.randn([2, 4, 4], { backend });
      for (const [layer, shape, input = x] of [
        [new nn.Conv(4, 3, [3], { padding: 1, bias: false }), [2, 3, 4]],
        [new nn.ConvTranspose(4, 3, [2], { stride: 2 }), [2, 3, 8]],
        [new nn.Embedding(5, 3), [2, 3], ints([4, 0])],
        [
          new nn.Sequential(new nn.LayerNorm([4]), new nn.RmsNorm([4]), new nn.BatchNorm(4), new nn.Dropout()),
          [2, 4, 4],
        ],
        [new nn.Lstm(4, 3, { bidirectional: true }), [2, 4, 6]],
        [new nn.SelfAttention(4, 2, { causal: true }), [2, 4, 4]],
      ]) {
        const y = (await layer.to(backend)).forward(input);
        check(y.shape.join() === shape.join(), `${layer.constructor.name} gives ${y}`);
        const gradients = y.sum().backward();
        for (const [name, parameter] of Object.entries(layer.parameters())) {
          check((await gradients.get(parameter).data()).every(Number.isFinite), `the gradient of ${name}`);
        }
      }
      await expectClose(new nn.Dropout().eval().forward(t([1, 2])), [1, 2]);
    },

    async "sparse tensors agree with their dense forms"() {
      const values = Tensor.parameter(t([1, 5, 2]));
      const a = SparseTensor.fromCoo(
        positions([
          [1, 2],
          [0, 0],
          [1, 2],
        ]),
        values,
        [2, 3],
      );
      const b = SparseTensor.fromCsr(positions([0, 1, 2]), positions([1, 2]), t([4, 6]), [2, 3]);
      check(a.nnz === 2 && a.shape.join() === "2,3" && a.dtype === "f32", "the description");
      await expectClose(
        [a.indices(), a.values(), ...a.toCsr()],
        [
          [
            [0, 0],
            [1, 2],
          ],
          [5, 3],
          [0, 1, 2],
          [0, 2],
          [5, 3],
        ],
      );
      // prettier-ignore
      for (const [n, [got, expected]] of [
        [a.add(b), [[5, 4, 0], [0, 0, 9]]], [a.sub(b), [[5, -4, 0], [0, 0, -3]]], [a.mul(b), [[0, 0, 0], [0, 0, 18]]],
        [a.addStored(1), [[6, 0, 0], [0, 0, 4]]], [a.subStored(b), [[5, 0, 0], [0, 0, -3]]],
        [a.divStored(t([5, 1, 3])), [[1, 0, 0], [0, 0, 1]]], [a.mapStored((v) => v.neg()), [[-5, 0, 0], [0, 0, -3]]],
        [a.sparseMatmul(b.t()), [[0, 0], [0, 18]]], [a.sampledMatmul(t([[1], [2]]), t([[1, 2, 3]])), [[1, 0, 0], [0, 0, 6]]],
        [a.sum(0), [5, 0, 3]], [a.mean(1), [5 / 3, 1]], [a.min(1), [0, 0]], [a.max(1), [5, 3]],
        [a.reduceStored("min", 1), [5, 3]], [a.softmaxStored(), [[1, 0, 0], [0, 0, 1]]], [a.reshape([6]), [5, 0, 0, 0, 0, 3]],
        [a.permute([1, 0]), [[5, 0], [0, 0], [0, 3]]], [a.slice(1, 1, 3), [[0, 0], [0, 3]]],
        [SparseTensor.concat([a.indexSelect(0, positions([1])), b]), [[0, 0, 3], [0, 4, 0], [0, 0, 6]]],
        [SparseTensor.fromDense(Tensor.from([0, 7])), [0, 7]],
      ].entries()) await expectClose(got.toDense(), expected, `sparse result ${n}`);
      await expectClose(a.rmatmul(t([[1, 2]])), [[5, 0, 6]]);
      const y = a.matmul(t([1, 2, 3]));
      await expectClose(
        [y, y.sum().backward().get(values)],
        [
          [5, 9],
          [3, 1, 3],
        ],
      );
    },

    async "pixels go to a tensor and back"() {
      const pixels = { data: new Uint8ClampedArray([255, 0, 51, 255, 0, 255, 102, 255]), width: 2, height: 1 };
      await expectClose(fromImage(pixels), [[[[1, 0]], [[0, 1]], [[0.2, 0.4]]]]);
      await expectClose(fromImage(pixels, { size: [1, 1], layout: "nhwc", range: 255 }), [[[[127.5, 127.5, 76.5]]]]);
      await expectClose(fromImage(pixels, { channels: 1 }), [[[[0.299 + 0.2 * 0.114, 0.587 + 0.4 * 0.114]]]]);
      const format = { mean: [0.1, 0.2, 0.3], std: 0.5 };
      const back = await toPixels(await fromImage(pixels, format).to(backend), format);
      check(back.width === 2 && back.data.join() === pixels.data.join(), `the pixels are ${back.data}`);
    },
  };
}
