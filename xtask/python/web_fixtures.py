"""Writes the small models and inputs that the npm package's tests use: FOLDER."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser
from PIL import Image

MARKUP = "<img src=x onerror=alert(1)>"

# "Knead the dough, then put it in a hot oven."
TOKENS = [101, 14161, 13775, 1996, 23126, 1010, 2059, 2404, 2009, 1999, 1037, 2980, 17428, 1012, 102]


def model(text: str) -> onnx.ModelProto:
    return parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {text}')


def picture_models(folder: Path) -> None:
    colours = model("""colours (float[1,3,32,32] image) => (float[1,3] logits) {
        means = GlobalAveragePool(image)
        logits = Flatten(means)
    }""")
    colours.graph.input[0].name = colours.graph.node[0].input[0] = MARKUP
    onnx.save(colours, folder / "colours.onnx")
    (folder / "colours.txt").write_bytes(f"\ufeffred{MARKUP}\r\ngreen\r\nblue\r\n".encode())
    for name, channels in [("negative", 3), ("negative-brightness", 1)]:
        signature = f"(float[1,{channels},height,width] x) => (float[1,{channels},?,?] y)"
        body = 'large = Resize<mode = "linear">(x, , twice) y = Sub(one, large)'
        text = f"negative {signature} <float[4] twice = {{1, 1, 2, 2}}, float one = {{1}}> {{ {body} }}"
        onnx.save(model(text), folder / f"{name}.onnx")
    Image.new("RGB", (80, 40), (200, 40, 10)).save(folder / "red.png")


def other_models(folder: Path) -> None:
    product = model("product (float[n,2] x) => (float[n,2] y) { y = MatMul(x, w) }")
    product.graph.initializer.append(numpy_helper.from_array(np.array([[1, 2], [3, 4]], np.float32), "w"))
    product.metadata_props.add(key="author", value="tensor")
    onnx.save(product, folder / "product.onnx")
    onnx.save(product, folder / "split.onnx", save_as_external_data=True, location="w #1.bin", size_threshold=0)
    product.graph.initializer[0].external_data[0].value = "../w.bin"
    (folder / "outside.onnx").write_bytes(product.SerializeToString())
    cache = "cache (float[n] past, float[1] new) => (float[m] present) { present = Concat<axis = 0>(past, new) }"
    onnx.save(model(cache), folder / "cache.onnx")
    lookup = model("lookup (int64[n] ids) => (float[n,1024] rows) { rows = Gather(table, ids) }")
    table = np.arange(2**15, dtype=np.float32).repeat(2**10).reshape(2**15, 2**10)
    lookup.graph.initializer.append(numpy_helper.from_array(table, "table"))
    onnx.save(lookup, folder / "lookup.onnx")


def decoder(folder: Path) -> None:
    """A decoder's signature, as onnxruntime-genai writes it. Each layer adds the tokens' rows to its cache."""
    pasts = [f"past_key_values.{layer}.{part}" for layer in range(30) for part in ["key", "value"]]
    inputs = ", ".join(f'float[batch_size,3,past_sequence_length,kv_cache_dim] "{name}"' for name in pasts)
    outputs = ", ".join(f"float[batch_size,3,total_sequence_length,kv_cache_dim] out{n}" for n in range(len(pasts)))
    joins = " ".join(f'out{n} = Concat<axis = 2>("{name}", heads)' for n, name in enumerate(pasts))
    built = model(f"""decoder (int64[batch_size,sequence_length] input_ids, {inputs}) => ({outputs}) {{
        rows = Gather(table, input_ids)
        heads = Transpose<perm = [0, 2, 1, 3]>(rows)
        {joins}
    }}""")
    built.graph.initializer.append(numpy_helper.from_array(np.full((2, 3, 64), 0.5, np.float32), "table"))
    (folder / "decoder/onnx").mkdir(parents=True)
    onnx.save(built, folder / "decoder/onnx/model.onnx", save_as_external_data=True, location="model.onnx.data")


def scalar_models(folder: Path) -> None:
    rate = "rate (float[?,?] audio, int64 sr) => (int64 y) <int64 two = {2}> { y = Div(sr, two) }"
    onnx.save(model(rate), folder / "rate.onnx")
    loop = """loop (int64 steps) => (float total) <float zero = {0}, float one = {1}> {
        total = Loop(steps, , zero) <body = step (int64 n, bool go, float sum) => (bool again, float more) {
            again = Identity(go)
            more = Add(sum, one)
        }>
    }"""
    onnx.save(model(loop), folder / "loop.onnx")


def four_bit_product(folder: Path) -> None:
    """With the inputs that the test makes, each block's rounding to bytes is exact, and so is the result."""
    codes = np.random.default_rng(0).integers(0, 16, (24, 64), np.uint8)
    product = parser.parse_model("""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        product (float[n,64] x) => (float[n,24] y) {
            y = com.microsoft.MatMulNBits<K = 64, N = 24, bits = 4, block_size = 32, accuracy_level = 4>(x, w, scales)
        }""")
    packed = (codes[:, ::2] | codes[:, 1::2] << 4).reshape(24, 2, 16)
    product.graph.initializer.append(numpy_helper.from_array(packed, "w"))
    product.graph.initializer.append(numpy_helper.from_array(np.ones(48, np.float32), "scales"))
    onnx.save(product, folder / "four-bit.onnx")
    (folder / "four-bit.json").write_text(json.dumps((codes.astype(int) - 8).tolist()))


def sentence(folder: Path) -> None:
    """MiniLM's inputs, for the native command and for JavaScript."""
    inputs = {"input_ids": TOKENS, "attention_mask": [1] * len(TOKENS), "token_type_ids": [0] * len(TOKENS)}
    for n, (name, values) in enumerate(inputs.items()):
        onnx.save_tensor(numpy_helper.from_array(np.array([values], np.int64), name), folder / f"input_{n}.pb")
    (folder / "sentence.json").write_text(json.dumps(inputs))


def native_result(folder: Path) -> None:
    result = numpy_helper.to_array(onnx.load_tensor(folder / "output_0.pb"))
    (folder / "native.json").write_text(json.dumps(result.ravel().tolist()))


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    writers = [picture_models, other_models, decoder, scalar_models, four_bit_product, sentence]
    for write in [native_result] if sys.argv[2:] == ["result"] else writers:
        write(target)
