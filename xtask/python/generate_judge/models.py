"""Writes small seeded models into a folder, through the tools that publish real ones: FOLDER.

Each model's own weights are in `NAME.source`, and its ONNX form in `NAME`.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers as hf
from onnx import TensorProto, helper, numpy_helper
from optimum.exporters.onnx import onnx_export_from_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

CORPUS = ["the river runs under the old bridge, and people walk across it in the quiet morning", "über 日本語 🙂"]
SPECIAL = ["<pad>", "<s>", "</s>", "<|turn|>", "<|end|>"]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}<|turn|>assistant\n"
)
WHISPER_SPECIAL = (
    "endoftext startoftranscript en de fr translate transcribe startoflm startofprev nospeech notimestamps"
)
WINDOW_SECONDS = 4
# Weights this large keep a random model from saying one token for ever.
SPREAD = 0.3


def bytes_tokenizer(special: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=320, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def text_tokenizer() -> Any:
    tokenizer = bytes_tokenizer(SPECIAL)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    named = dict(pad_token="<pad>", bos_token="<s>", eos_token="</s>")
    return hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=TEMPLATE, **named)


def export(folder: Path, model: Any, task: str, *others: Any) -> None:
    for part in (model.eval(), *others):
        part.save_pretrained(folder.with_suffix(".source"))
    onnx_export_from_model(model, folder, task=task, do_validation=False, preprocessors=list(others))
    for part in others:
        part.save_pretrained(folder)


def build(source: Path, folder: Path, precision: str) -> None:
    """onnxruntime-genai's form. Its builder needs a newer transformers than optimum takes, which is installed apart."""
    builder: list[str | Path] = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", source, "-o", folder]
    builder += ["-p", precision, "-e", "cpu", "-c", folder.with_suffix(".cache"), "--extra_options", "hf_token=false"]
    subprocess.run(builder, check=True, env=os.environ | {"PYTHONPATH": str(Path(sys.prefix) / "newer")})


def decoders_only(folder: Path) -> None:
    tokenizer, task = text_tokenizer(), "text-generation-with-past"
    sizes = dict(vocab_size=320, hidden_size=64, intermediate_size=96, num_attention_heads=4, num_key_value_heads=2)
    common = sizes | dict(bos_token_id=1, eos_token_id=[2, 4], max_position_embeddings=1400, initializer_range=SPREAD)
    export(folder / "llama", hf.LlamaForCausalLM(hf.LlamaConfig(num_hidden_layers=2, **common)), task, tokenizer)
    export(folder / "draft", hf.LlamaForCausalLM(hf.LlamaConfig(num_hidden_layers=1, **common)), task, tokenizer)
    gpt2 = dict(vocab_size=320, n_embd=32, n_layer=2, n_head=2, n_positions=1400, bos_token_id=1, eos_token_id=2)
    export(folder / "gpt2", hf.GPT2LMHeadModel(hf.GPT2Config(initializer_range=SPREAD, **gpt2)), task, tokenizer)
    for part in hf.MistralForCausalLM(hf.MistralConfig(num_hidden_layers=2, sliding_window=19, **common)), tokenizer:
        part.save_pretrained(folder / "window.source")
    build(folder / "llama.source", folder / "genai", "fp32")
    build(folder / "llama.source", folder / "int4", "int4")
    build(folder / "window.source", folder / "window", "fp32")
    # The builder leaves the window out of a model for the CPU.
    windowed = onnx.load(folder / "window/model.onnx", load_external_data=False)
    for attribute in (own for node in windowed.graph.node for own in node.attribute if own.name == "local_window_size"):
        attribute.i = 19
    onnx.save(windowed, folder / "window/model.onnx")
    in_parts(folder / "llama", folder / "parts")
    recurrent(folder / "llama", folder / "recurrent")


def copy_around(source: Path, folder: Path) -> None:
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.onnx"))


def in_parts(source: Path, folder: Path) -> None:
    """As onnx-community has some: embeddings apart, cache positions, a count of logits and a stored truncation."""
    copy_around(source, folder)
    model, info = onnx.load(source / "model.onnx"), helper.make_tensor_value_info
    graph, ids = model.graph, model.graph.input[0]
    lookup = next(node for node in graph.node if node.op_type == "Gather" and node.input[1] == ids.name)
    table = next(tensor for tensor in graph.initializer if tensor.name == lookup.input[0])
    embeds = info("inputs_embeds", TensorProto.FLOAT, ["batch_size", "sequence_length", table.dims[1]])
    lookups = [helper.make_node("Gather", lookup.input, [embeds.name])]
    embeddings = helper.make_model(
        helper.make_graph(lookups, "embed", [ids], [embeds], [table]), opset_imports=model.opset_import
    )
    lookup.CopyFrom(helper.make_node("Identity", [embeds.name], lookup.output))
    for node in graph.node:
        node.input[:] = [embeds.name if name == ids.name else name for name in node.input]
        node.output[:] = ["all_logits" if name == "logits" else name for name in node.output]
    ids.CopyFrom(embeds)
    next(given for given in graph.input if given.name == "position_ids").CopyFrom(
        info("cache_position", TensorProto.INT64, ["sequence_length"])
    )
    graph.input.append(info("num_logits_to_keep", TensorProto.INT64, []))
    graph.initializer.extend(numpy_helper.from_array(np.array([n]), f"just_{n}") for n in (0, 1, 1 << 40))
    graph.node.insert(0, helper.make_node("Unsqueeze", ["cache_position", "just_0"], ["position_ids"]))
    graph.node.append(helper.make_node("Sub", ["just_0", "num_logits_to_keep"], ["first_kept"]))
    graph.node.append(helper.make_node("Slice", ["all_logits", "first_kept", f"just_{1 << 40}", "just_1"], ["logits"]))
    (folder / "onnx").mkdir()
    onnx.save(model, folder / "onnx/decoder_model_merged_fp16.onnx")
    onnx.save(embeddings, folder / "onnx/embed_tokens_fp16.onnx")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(3)
    tokenizer.enable_padding(length=64)
    tokenizer.save(str(folder / "tokenizer.json"))


def recurrent(source: Path, folder: Path) -> None:
    """A model whose state is not keys and values: the sum of its tokens' embeddings."""
    copy_around(source, folder)
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        sums (int32[batch, length] input_ids, float[batch, 1, 16] memory)
            => (float[batch, length, 320] logits, float[batch, 1, 16] next_memory)
            <int64 one = {1}, int64[1] ones = {1}> {
            rows = Gather(table, input_ids)
            running = CumSum(rows, one)
            totals = Add(running, memory)
            waves = Sin(totals)
            logits = MatMul(waves, head)
            added = ReduceSum(rows, ones)
            next_memory = Add(memory, added)
        }""")
    for name, shape in ("table", (320, 16)), ("head", (16, 320)):
        model.graph.initializer.append(numpy_helper.from_array(torch.randn(shape).numpy(), name))
    onnx.save(model, folder / "model.onnx")


def with_encoders(folder: Path) -> None:
    tokenizer = text_tokenizer()
    tokenizer.chat_template = None
    t5 = dict(vocab_size=320, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=2, tie_word_embeddings=False)
    model = hf.T5ForConditionalGeneration(hf.T5Config(decoder_start_token_id=0, eos_token_id=2, **t5))
    # Texts then end at different lengths, which a beam search has to weigh.
    model.lm_head.weight.data *= 0.5
    model.lm_head.weight.data[2] *= 2.5
    export(folder / "t5", model, "text2text-generation-with-past", tokenizer)
    bert = dict(vocab_size=320, hidden_size=32, intermediate_size=48, num_hidden_layers=1, num_attention_heads=2)
    export(
        folder / "bert",
        hf.BertModel(hf.BertConfig(max_position_embeddings=64, **bert)),
        "feature-extraction",
        tokenizer,
    )


def whisper(folder: Path) -> None:
    tokenizer = bytes_tokenizer([])
    tokenizer.add_special_tokens([f"<|{name}|>" for name in WHISPER_SPECIAL.split()])
    tokenizer.add_tokens([f"<|{step / 50:.2f}|>" for step in range(WINDOW_SECONDS * 50 + 1)])
    token = {name: tokenizer.token_to_id(f"<|{name}|>") for name in WHISPER_SPECIAL.split()}
    ends = {f"{role}_token_id": token["endoftext"] for role in ("bos", "eos", "pad")}
    ends |= dict(decoder_start_token_id=token["startoftranscript"])
    sides = [("layers", 1), ("attention_heads", 2), ("ffn_dim", 48)]
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sides}
    sizes |= dict(d_model=32, max_source_positions=WINDOW_SECONDS * 50, max_target_positions=24)
    config = hf.WhisperConfig(
        vocab_size=tokenizer.get_vocab_size(), init_std=SPREAD, begin_suppress_tokens=None, **sizes, **ends
    )
    model = hf.WhisperForConditionalGeneration(config)
    model.generation_config = hf.GenerationConfig(
        is_multilingual=True,
        lang_to_id={f"<|{code}|>": token[code] for code in ("en", "de", "fr")},
        task_to_id={task: token[task] for task in ("translate", "transcribe")},
        no_timestamps_token_id=token["notimestamps"],
        max_initial_timestamp_index=50,
        max_length=24,
        suppress_tokens=[*range(token["startoftranscript"], tokenizer.get_vocab_size())],
        begin_suppress_tokens=[token["endoftext"]],
        **ends,
    )
    features = hf.WhisperFeatureExtractor(chunk_length=WINDOW_SECONDS)
    for part in model.eval(), features:
        part.save_pretrained(folder / "whisper.source")
    task = "automatic-speech-recognition-with-past"
    onnx_export_from_model(
        model, folder / "whisper", task=task, do_validation=False, nb_max_frames=WINDOW_SECONDS * 100
    )
    features.save_pretrained(folder / "whisper")
    tokenizer.save(str(folder / "whisper/tokenizer.json"))
    # A random model would put timestamps where none are asked for, so only this copy may use them.
    shutil.copytree(folder / "whisper", folder / "whisper_timed")
    generation = json.loads((folder / "whisper/generation_config.json").read_text())
    generation["suppress_tokens"] = [*range(token["startoftranscript"], token["notimestamps"])]
    (folder / "whisper_timed/generation_config.json").write_text(json.dumps(generation))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for family in decoders_only, with_encoders, whisper:
        torch.manual_seed(0)
        family(folder)
