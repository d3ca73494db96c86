// @ts-check
import { Model, Tensor } from "tensor-web";

/**
 * @param {string} source
 * @param {Record<string, number[]>} sentence
 * @param {import("tensor-web").BackendChoice} backend
 */
export async function embed(source, sentence, backend) {
  const model = await Model.load(source, { backend });
  const inputs = Object.entries(sentence).map(([name, ids]) => [name, Tensor.from([ids.map(BigInt)])]);
  const outputs = await model.run(Object.fromEntries(inputs));
  return { backend: model.backend, values: [...(await outputs.last_hidden_state.data())] };
}
