/** The files that the visitor gave, and the model in them on each backend. */

import { type Backend, Model } from "tensor-web";
import { find } from "./page.js";

export class ModelFiles {
  readonly file: File;
  readonly #all: File[];
  readonly #models = new Map<Backend, Promise<Model>>();

  constructor(all: File[]) {
    const file = all.find(({ name }) => /\.onnx$/i.test(name)) ?? (all.length === 1 ? all[0] : undefined);
    if (!file) throw new Error("none of these files ends in .onnx");
    this.file = file;
    this.#all = all;
  }

  /** The model, loaded on first use. */
  on(backend: Backend): Promise<Model> {
    const model = this.#models.get(backend) ?? this.#load(backend);
    this.#models.set(backend, model);
    return model;
  }

  /** The names of the classes, one a line of a text file. */
  async labels(): Promise<string[]> {
    const text = await this.#all.find(({ name }) => /\.txt$/i.test(name))?.text();
    return text?.split(/\r\n|\r|\n/).map((line) => line.trim()) ?? [];
  }

  dispose(): void {
    for (const model of this.#models.values())
      model.then(
        (loaded) => loaded.dispose(),
        () => {},
      );
  }

  async #load(backend: Backend): Promise<Model> {
    const bar = find<HTMLProgressElement>("#progress");
    bar.hidden = false;
    try {
      const onProgress = ({ loaded, total = loaded }: { loaded: number; total?: number }) =>
        (bar.value = loaded / total);
      return await Model.load(this.file, { backend, externalData: this.#all, onProgress });
    } finally {
      bar.hidden = true;
    }
  }
}
