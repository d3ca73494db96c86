"""`tensor generate` and `tensor chat`, against transformers and onnxruntime-genai."""

import json
import shutil
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime_genai as genai
import torch
import transformers as hf

from .judge import Judge

PROMPTS = ["the river runs", "über", "people walk across the old bridge in the morning, 日本語 and the river", "a 🙂 b"]
# It is read in several chunks.
LONG = " ".join(np.random.default_rng(0).choice("the river runs under old bridge x y".split(), 520))
# Each folder, and the weights that it was made from.
SOURCES = {"llama": "llama", "genai": "llama", "parts": "llama", "gpt2": "gpt2", "window": "window", "t5": "t5"}
# Log-probabilities that are this close may change places when activations are rounded to 8 bits.
NEAR_TIE = 0.3


@cache
def reference(source: Path) -> tuple[Any, Any]:
    kind = hf.AutoModelForSeq2SeqLM if source.stem == "t5" else hf.AutoModelForCausalLM
    return kind.from_pretrained(source), hf.AutoTokenizer.from_pretrained(source)


def expected(judge: Judge, source: str, prompt: str | list[int], count: int = 24, **options: Any) -> list[int]:
    model, tokenizer = reference(judge.models / f"{source}.source")
    ids = torch.tensor([tokenizer(prompt).input_ids if isinstance(prompt, str) else prompt])
    tokens = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False, **options)
    return [*tokens[0, 1 if source == "t5" else ids.shape[1] :].tolist()]


def greedy(judge: Judge) -> None:
    """Each kind of folder, with one sequence and with several that join and leave."""
    for name, source in SOURCES.items():
        prompts = PROMPTS + [LONG] * (source != "t5")
        wanted = [expected(judge, source, prompt) for prompt in prompts]
        judge.equal(f"{name} alone", judge.continued(name, prompts[0])["tokens"], wanted[0])
        together = judge.objects(
            "generate", name, "--raw", "--max-tokens=24", *(f"--prompt={text}" for text in prompts)
        )
        judge.equal(f"{name} in a batch", [answer["tokens"] for answer in together], wanted)


def int4(judge: Judge) -> None:
    model, tokenizer = genai.Model(str(judge.models / "int4")), reference(judge.models / "llama.source")[1]
    agreed = 0
    for prompt in PROMPTS:
        generator, ids = genai.Generator(model, genai.GeneratorParams(model)), tokenizer(prompt).input_ids
        generator.append_tokens(ids)
        answer = judge.continued("int4", prompt, "--logprobs=5")
        for ours, scores in zip(answer["tokens"], answer["logprobs"], strict=True):
            generator.generate_next_token()
            if (theirs := generator.get_next_tokens()[0]) != ours:
                gap = scores["logprob"] - dict(scores["top"]).get(theirs, -np.inf)
                judge.holds("int4 parts only at a near tie", gap < NEAR_TIE, gap)
                break
            agreed += 1
    judge.holds("int4 agrees at first", agreed >= len(PROMPTS), agreed)


def states(judge: Judge) -> None:
    stored = onnx.load(judge.models / "recurrent/model.onnx").graph.initializer
    weights, wanted = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in stored}, []
    for prompt in PROMPTS:
        tokens = reference(judge.models / "llama.source")[1](prompt).input_ids
        for _ in range(12):
            tokens.append(int((np.sin(weights["table"][tokens].sum(0)) @ weights["head"]).argmax()))
        wanted.append(tokens[-12:])
    prompts = (f"--prompt={text}" for text in PROMPTS)
    answers = judge.objects("generate", "recurrent", "--raw", "--max-tokens=12", "--ignore-eos", *prompts)
    judge.equal("a state of a fixed size", [answer["tokens"] for answer in answers], wanted)


def with_defaults(judge: Judge, name: str, **options: Any) -> Path:
    """A copy of a folder, with these in its generation_config.json."""
    folder = shutil.copytree(judge.models / name, judge.scratch / name, dirs_exist_ok=True)
    path = folder / "generation_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | options))
    return folder


def defaults(judge: Judge) -> None:
    """The folder's own penalties, limits and searches."""
    third = expected(judge, "llama", PROMPTS[0])[2]
    trials: list[tuple[str, dict[str, Any]]] = [
        ("llama", dict(repetition_penalty=1.7)),
        ("llama", dict(eos_token_id=[2, 4, third])),
        ("llama", dict(eos_token_id=[2, 4, third], min_new_tokens=5)),
        ("llama", dict(num_beams=3)),
        ("t5", dict(no_repeat_ngram_size=2, suppress_tokens=[2])),
        ("t5", dict(num_beams=4)),
        ("t5", dict(num_beams=3, early_stopping=True, length_penalty=2.0, no_repeat_ngram_size=3, min_length=6)),
        ("t5", dict(num_beams=2, length_penalty=0.5, forced_bos_token_id=7, forced_eos_token_id=2)),
    ]
    for name, options in trials:
        prompts = (f"--prompt={text}" for text in PROMPTS)
        answers = judge.objects("generate", with_defaults(judge, name, **options), "--raw", "--max-tokens=24", *prompts)
        wanted = [expected(judge, name, prompt, **options) for prompt in PROMPTS]
        judge.equal(f"{name} with {options}", [answer["tokens"] for answer in answers], wanted)


def probabilities(judge: Judge) -> None:
    model, tokenizer = reference(judge.models / "llama.source")
    ids = tokenizer(PROMPTS[2]).input_ids
    trials = [("llama", [], 1e-3), ("llama", ["--half-cache"], 0.1), ("genai", ["--half-cache"], 0.1)]
    for name, flags, tolerance in trials:
        answer = judge.continued(name, PROMPTS[2], "--logprobs=2", "--temperature=0.8", "--seed=1", *flags)
        logs = model(torch.tensor([ids + answer["tokens"]])).logits[0, len(ids) - 1 : -1].log_softmax(-1).detach()
        got = [[own["logprob"], own["top"][0][1], own["top"][1][1]] for own in answer["logprobs"]]
        wanted = [[row[token], *row.topk(2).values] for row, token in zip(logs, answer["tokens"], strict=True)]
        error = np.abs(np.array(got) - np.array(wanted)).max()
        judge.holds(f"log-probabilities of {name} {flags}", error < tolerance, error)


def guesses(judge: Judge) -> None:
    """A draft that is always right, one that is not, and repeats."""
    for name in "llama", "window":
        for chance in ["--temperature=0"], ["--temperature=1", "--seed=5", "--top-k=2"]:
            drafts = [["--no-guess"], [], *([f"--draft={judge.models / draft}"] for draft in (name, "draft"))]
            texts = [
                judge.continued(name, PROMPTS[0] * 3, "--ignore-eos", *chance, *draft, count=50) for draft in drafts
            ]
            judge.equal(f"guesses of {name} {chance}", [text["tokens"] for text in texts], [texts[0]["tokens"]] * 4)
    seeds = [judge.continued("llama", PROMPTS[0], "--temperature=1", f"--seed={seed}")["tokens"] for seed in (1, 2)]
    judge.holds("another seed gives another text", seeds[0] != seeds[1], seeds)


def streams(judge: Judge) -> None:
    """Random bytes split many characters between tokens."""
    tokenizer = reference(judge.models / "llama.source")[1]
    flags = ["--ignore-eos", "--temperature=9", "--top-k=0", "--seed=3"]
    answer = judge.continued("llama", "the", *flags, count=300)
    text = tokenizer.decode(answer["tokens"], skip_special_tokens=True)
    judge.equal("the streamed text", answer["text"], text)
    stop = next(text[at : at + 9] for at in range(40, len(text)) if text[at : at + 9].isprintable())
    stopped = judge.continued("llama", "the", *flags, f"--stop={stop}", f"--stop={text[20]}never", count=300)
    judge.equal("a stop string", (stopped["text"], stopped["finish"]), (text[: text.index(stop)], "stop"))


def chat(judge: Judge) -> None:
    tokenizer, messages, wanted = (
        reference(judge.models / "llama.source")[1],
        [{"role": "system", "content": "walk"}],
        "",
    )
    for question in PROMPTS[:3]:
        messages.append({"role": "user", "content": question})
        answer = tokenizer.decode(
            expected(judge, "llama", tokenizer.apply_chat_template(messages), 8), skip_special_tokens=True
        )
        messages.append({"role": "assistant", "content": answer})
        is_shown = [letter in "\n\t" or not (ord(letter) < 32 or 127 <= ord(letter) < 160) for letter in answer]
        wanted += "".join(c if shown else f"\\u{ord(c):04x}" for c, shown in zip(answer, is_shown, strict=True)) + "\n"
    for name in "llama", "genai":
        done = judge.run("chat", name, "--system=walk", "--max-tokens=8", given="\n".join(PROMPTS[:3]))
        judge.equal(f"a chat with {name}", done.stdout + done.stderr, wanted)


def schemas(judge: Judge) -> None:
    properties = {"kind": {"enum": ["river", "bridge"]}, "size": {"type": "integer", "minimum": 3, "maximum": 50}}
    schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
    (path := judge.scratch / "schema.json").write_text(json.dumps(schema))
    for seed in range(3):
        answer = judge.continued("genai", "the", f"--schema={path}", "--temperature=2", f"--seed={seed}", count=99)
        got = json.loads(answer["text"])
        judge.holds(
            "a schema", answer["finish"] == "end" and got["kind"] in ("river", "bridge") and 3 <= got["size"] <= 50, got
        )
    path.write_text('{"type": "tree"}')
    judge.refuses("JSON Schema", "generate", "genai", "--prompt=a", f"--schema={path}")


def mistakes(judge: Judge) -> None:
    judge.refuses("the context is full: the prompt has", "generate", "llama", f"--prompt={LONG * 3}")
    short = with_defaults(judge, "llama", max_position_embeddings=12)
    judge.refuses(
        "the context is full, so the text is cut off", "generate", short, "--raw", "--prompt=a", "--ignore-eos"
    )
    judge.refuses("top_p must be from 0 to 1", "generate", "llama", "--prompt=a", "--top-p=2")
    judge.refuses("has no model_q4.onnx", "generate", "llama", "--prompt=a", "--dtype=q4")
    judge.refuses("is a file", "generate", "llama/model.onnx", "--prompt=a")
    judge.refuses("does not generate text", "generate", "bert", "--prompt=a")
    judge.refuses("does not read text", "generate", "whisper", "--prompt=a")
    judge.refuses("no chat template", "chat", "t5")


TRIALS = [greedy, int4, states, defaults, probabilities, guesses, streams, chat, schemas, mistakes]
