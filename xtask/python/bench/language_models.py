"""Writes SmolLM2-135M in 4 bits, for onnxruntime-genai and for llama.cpp, into a folder: FOLDER."""

import subprocess
import sys
from pathlib import Path

import gguf
from transformers import AutoModelForCausalLM

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_gguf(path: Path) -> None:
    """It has no vocabulary, and its heads are in transformers' order, so it is good only for timing."""
    model, writer = AutoModelForCausalLM.from_pretrained(NAME), gguf.GGUFWriter(path, "llama")
    sizes, q4 = model.config, gguf.GGMLQuantizationType.Q4_0
    counts = {
        "vocab_size": sizes.vocab_size,
        "context_length": sizes.max_position_embeddings,
        "embedding_length": sizes.hidden_size,
        "feed_forward_length": sizes.intermediate_size,
        "block_count": sizes.num_hidden_layers,
        "attention.head_count": sizes.num_attention_heads,
        "attention.head_count_kv": sizes.num_key_value_heads,
    }
    for key, count in counts.items():
        writer.add_uint32(f"llama.{key}", count)
    writer.add_float32("llama.attention.layer_norm_rms_epsilon", sizes.rms_norm_eps)
    writer.add_string("tokenizer.ggml.model", "no_vocab")
    own_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, sizes.num_hidden_layers)
    for name, parameter in model.named_parameters():
        name, weights = f"{own_names[name.removesuffix('.weight')]}.weight", parameter.detach().float().numpy()
        is_matrix = weights.ndim > 1
        writer.add_tensor(
            name, gguf.quantize(weights, q4) if is_matrix else weights, raw_dtype=q4 if is_matrix else None
        )
    for step in writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close:
        step()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    builder = ["-m", "onnxruntime_genai.models.builder", "--precision=int4", "--execution_provider=cpu"]
    places = [f"--model_name={NAME}", f"--output={folder}", f"--cache_dir={folder}.cache"]
    subprocess.run([sys.executable, *builder, *places, "--extra_options", "hf_token=false"], check=True)
    write_gguf(folder / "draft.gguf")
    (folder / "draft.gguf").rename(folder / "model.gguf")
