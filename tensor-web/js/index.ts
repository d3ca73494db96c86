/** ONNX models, tensors and training, in the browser and in Node. */

export type { DType, Nested, TypedArray } from "./data.js";
export type { Operand } from "./elementwise.js";
export { type ImageFormat, type ImageOptions, type Pixels, fromImage, toCanvas, toPixels } from "./image.js";
export * as loss from "./loss.js";
export { type LoadOptions, Model, type Progress, type Value, type ValueInfo } from "./model.js";
export * as nn from "./nn.js";
export type { Axes, ConvOptions } from "./operations.js";
export * as optim from "./optim.js";
export { dispose, scope } from "./resource.js";
export { type Backend, type BackendChoice, type InitOptions, init, memoryBytes, seed } from "./runtime.js";
export type { Source } from "./source.js";
export { SparseTensor, type Statistic } from "./sparse.js";
export { type Gradients, Tensor, type TensorOptions, noGrad } from "./tensor.js";
