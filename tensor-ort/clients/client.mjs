// Prints MiniLM's states for a sentence's tokens, as JSON: node client.mjs MODEL.

import { InferenceSession, Tensor } from "onnxruntime-node";

const tokens = [101, 1996, 3345, 2003, 2397, 1012, 102];
const row = (values) => new Tensor("int64", BigInt64Array.from(values, BigInt), [1, tokens.length]);
const session = await InferenceSession.create(process.argv[2]);
const { last_hidden_state } = await session.run({
  input_ids: row(tokens),
  attention_mask: row(tokens.map(() => 1)),
  token_type_ids: row(tokens.map(() => 0)),
});
console.log(JSON.stringify([...last_hidden_state.data]));
