"""Times a prompt and the tokens after it: ENGINE FOLDER/LENGTH THREADS. ENGINE is a peer, or the path of `tensor`."""

import json
import random
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tokenizers import Tokenizer

from .engines import RSS_PER_MB
from .timing import once_ms

STEPS = 48

engine, folder, length, threads = sys.argv[1], Path(sys.argv[2]).parent, int(Path(sys.argv[2]).name), int(sys.argv[3])
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
words = sorted(
    word[1:] for word in tokenizer.get_vocab() if word[0] == "Ġ" and word[1:].isalpha() and word[1:].isascii()
)
prompt = tokenizer.encode(" ".join(random.Random(0).choices(words, k=length))).ids[:length]


def timed(read: Callable[[], object], step: Callable[[], object]) -> tuple[float, float]:
    return once_ms(read), once_ms(lambda: [step() for _ in range(STEPS)])


def genai() -> tuple[float, float]:
    import onnxruntime_genai as og

    config = og.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    options = og.GeneratorParams(model := og.Model(config))
    options.set_search_options(min_length=length + STEPS + 2, max_length=length + STEPS + 2)
    own = og.Generator(model, options)
    return timed(lambda: (own.append_tokens(prompt), own.generate_next_token()), own.generate_next_token)


def llama_cpp() -> tuple[float, float]:
    from llama_cpp import Llama

    options = dict(n_ctx=length + STEPS, n_threads=threads, n_threads_batch=threads, flash_attn=True, verbose=False)
    model = Llama(str(folder / "model.gguf"), **options)
    # It is not charged for choosing tokens.
    return timed(lambda: model.eval(prompt), lambda: model.eval(prompt[:1]))


def ours() -> tuple[float, float]:
    """Without guessing ahead, whose gain depends on the text."""
    flags = ["--raw", "--ignore-eos", "--no-guess", "--temperature=0", "--json", f"--max-tokens={STEPS + 1}"]
    command = [engine, "generate", str(folder), f"--threads={threads}", *flags]
    times = json.loads(subprocess.check_output(command, input=tokenizer.decode(prompt), text=True))
    return times["prefill_ms"], times["decode_ms"]


peers = {"onnxruntime-genai": genai, "llama.cpp": llama_cpp}
whose = resource.RUSAGE_SELF if engine in peers else resource.RUSAGE_CHILDREN
before = resource.getrusage(whose).ru_maxrss
reading, decoding = peers.get(engine, ours)()
peak_mb = (resource.getrusage(whose).ru_maxrss - before) / RSS_PER_MB
print(json.dumps({"name": "prompt", "median_ms": reading}))
print(json.dumps({"name": "next_token", "median_ms": decoding / STEPS, "peak_mb": peak_mb}))
