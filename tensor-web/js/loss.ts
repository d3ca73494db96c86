/** Losses, with PyTorch's definitions. */

import { lowerAll } from "./resource.js";
import { engine } from "./runtime.js";
import { type Tensor, lift } from "./tensor.js";

export interface LossOptions {
  /** How the elements' losses are combined; `"mean"` unless given. */
  reduction?: "mean" | "sum" | "none";
  /** A factor for each element or, where the target is labels, for each class. */
  weights?: Tensor;
  /** A label that counts for nothing. */
  ignoreIndex?: number;
}

export type Loss = (prediction: Tensor, target: Tensor, options?: LossOptions) => Tensor;

function loss(name: string): Loss {
  return (prediction, target, { reduction = "mean", weights, ignoreIndex } = {}) =>
    lift(engine().loss(name, lowerAll([prediction, target, reduction, weights, ignoreIndex])));
}

/** The squared error. */
export const mse = loss("mse");
/** The absolute error. */
export const l1 = loss("l1");
/** Binary cross-entropy, of probabilities. */
export const bce = loss("bce");
/** Binary cross-entropy, of logits. */
export const bceWithLogits = loss("bce_with_logits");
/** The negative log-likelihood of integer labels, given log-probabilities `[n, classes, ...]`. */
export const nll = loss("nll");
/** The cross-entropy of integer labels, given logits `[n, classes, ...]`. */
export const crossEntropy = loss("cross_entropy");
