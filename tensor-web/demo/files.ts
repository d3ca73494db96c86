/** What the visitor's files are for: models, their weights, and the names of classes. */

import type { Given } from "./given.js";
import type { ModelSource } from "./worker/main.js";

const isModel = ({ path }: Given) => /\.onnx$/i.test(path);
export const isLabels = ({ path }: Given) => /\.txt$/i.test(path);
const folderOf = (path: string) => path.slice(0, path.lastIndexOf("/") + 1);

export class ModelFiles {
  /** The newest come first. */
  #all: Given[] = [];

  /**
   * A model starts afresh, and other files join the last one, so they may come in any order. A lone file of no known
   * kind is taken for a model too, unless one is waiting for its weights.
   */
  add(given: Given[], awaitsWeights: boolean): void {
    const isKnown = (one: Given) => isLabels(one) || this.#all.some(({ file }) => file.name === one.file.name);
    const isStranger = given.length === 1 && !awaitsWeights && !given.every(isKnown);
    const startsAfresh = given.some(isModel) ? this.#all.some(isModel) : isStranger && this.models.length > 0;
    const kept = startsAfresh ? [] : this.#all;
    this.#all = [...given, ...kept.filter(({ path }) => !given.some((one) => one.path === path))];
  }

  /** The paths of the models, the plainest first. */
  get models(): string[] {
    const [named, others] = [this.#all.filter(isModel), this.#all.filter((one) => !isLabels(one))];
    const models = named.length === 0 && others.length === 1 ? others : named;
    return models.map(({ path }) => path).sort((a, b) => a.length - b.length || a.localeCompare(b));
  }

  source(path: string): ModelSource {
    const model = this.#all.find((one) => one.path === path);
    if (!model) throw new Error("No file ends in .onnx so far. Add the model.");
    // Of two files with one name, the one beside the model is meant.
    const beside = this.#all.filter((one) => folderOf(one.path) === folderOf(path));
    return { file: model.file, externalData: [...beside, ...this.#all].map(({ file }) => file) };
  }

  /** The names of the classes, one a line of a text file. */
  async labels(): Promise<string[]> {
    const text = await this.#all.find(isLabels)?.file.text();
    return text?.split(/\r\n|\r|\n/).map((line) => line.trim()) ?? [];
  }
}
