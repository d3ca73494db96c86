"""`tensor serve`, through OpenAI's own client."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import openai
import torch
import transformers as hf

from .judge import Judge
from .texts import PROMPTS, expected, reference, with_defaults

# How long the server may take to notice that a client has gone.
PATIENCE_SECONDS = 60


@contextmanager
def server(judge: Judge, model: Any, *arguments: object) -> Iterator[Any]:
    with subprocess.Popen(
        judge.line("serve", model, "--port=0", *arguments), stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stderr
            line = next(line for line in process.stderr if line.startswith(("Listening", "error")))
            judge.holds("the server is local", "http://127.0.0.1:" in line, line)
            direct = openai.DefaultHttpxClient(trust_env=False)
            yield openai.OpenAI(base_url=line.split()[-1], api_key="none", max_retries=0, http_client=direct)
        finally:
            process.kill()


def status(call: Callable[..., object], **fields: Any) -> int:
    try:
        call(model="any", **fields)
    except openai.APIStatusError as error:
        return int(error.status_code)
    return 200


def chats(judge: Judge) -> None:
    tokenizer = reference(judge.models / "llama.source")[1]

    def answer(messages: list[dict[str, str]], count: int) -> str:
        tokens = expected(judge, "llama", tokenizer.apply_chat_template(messages), count)
        return str(tokenizer.decode(tokens, skip_special_tokens=True))

    with server(judge, "genai", "--parallel=3") as client:
        create, asked = client.chat.completions.create, [[{"role": "user", "content": text}] for text in PROMPTS * 2]

        def streamed(index: int) -> str:
            chunks = create(model="any", messages=asked[index], max_tokens=5 + 4 * index, stream=True)
            return "".join(chunk.choices[0].delta.content for chunk in chunks)

        with ThreadPoolExecutor(len(asked)) as pool:
            got = [*pool.map(streamed, range(len(asked)))]
        judge.equal("chats side by side", got, [answer(own, 5 + 4 * index) for index, own in enumerate(asked)])

        first = create(model="any", messages=asked[2], max_completion_tokens=6, logprobs=True, top_logprobs=2)
        choice = first.choices[0]
        judge.equal("a whole answer", (choice.message.content, choice.finish_reason), (answer(asked[2], 6), "length"))
        judge.equal("its alternatives", [len(own.top_logprobs) for own in choice.logprobs.content], [2] * 6)
        longer = [*asked[2], {"role": "assistant", "content": choice.message.content}, *asked[0]]
        *chunks, last = create(
            model="any", messages=longer, max_tokens=6, stream=True, stream_options={"include_usage": True}
        )
        judge.equal("the next turn", "".join(chunk.choices[0].delta.content for chunk in chunks), answer(longer, 6))
        reused = last.usage.prompt_tokens_details.cached_tokens
        judge.holds("only the new turn is read", reused >= first.usage.prompt_tokens, last.usage)

        text = client.completions.create(model="any", prompt=PROMPTS[0], max_tokens=9).choices[0].text
        judge.equal(
            "a completion", text, tokenizer.decode(expected(judge, "llama", PROMPTS[0], 9), skip_special_tokens=True)
        )
        format = {"type": "json_schema", "json_schema": {"name": "any", "schema": {"enum": [["a", 1], ["b", 2]]}}}
        held = create(model="any", messages=asked[0], response_format=format).choices[0].message.content
        judge.holds("a response format", json.loads(held) in (["a", 1], ["b", 2]), held)
        judge.equal("the list of models", [model.id for model in client.models.list()], ["genai"])


def embeddings(judge: Judge) -> None:
    model, tokenizer = (kind.from_pretrained(judge.models / "bert.source") for kind in (hf.AutoModel, hf.AutoTokenizer))
    means = [model(torch.tensor([tokenizer(text).input_ids])).last_hidden_state[0].mean(0).detach() for text in PROMPTS]
    wanted = np.array([mean / mean.norm() for mean in means])
    for arguments in ["bert"], ["llama", f"--embeddings={judge.models / 'bert'}"]:
        with server(judge, *arguments) as client:
            for format in {}, {"encoding_format": "float"}:
                got = [own.embedding for own in client.embeddings.create(model="any", input=PROMPTS, **format).data]
                judge.holds("embeddings", np.abs(got - wanted).max() < 1e-5, got)
            judge.equal("too long a text", status(client.embeddings.create, input="a b " * 99), 400)


def limits(judge: Judge) -> None:
    endless = with_defaults(judge, "llama", max_position_embeddings=10**6)
    with server(judge, endless, "--parallel=1", "--queue=0", "--max-request-bytes=2000") as client:
        create = client.completions.create
        judge.equal("too long a request", status(create, prompt="a" * 3000), 413)
        for fields in {"n": 2}, {"temperature": -1}, {"max_tokens": "many"}, {"prompt": [99999]}, {"stop": [1]}:
            judge.equal(f"a request with {fields}", status(create, **{"prompt": "a", "max_tokens": 1} | fields), 400)
        judge.equal("another host's name", status(create, prompt="a", extra_headers={"Host": "example.org"}), 403)

        def is_free() -> bool:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while time.monotonic() < deadline:
                if status(create, prompt="a", max_tokens=1, timeout=PATIENCE_SECONDS) == 200:
                    return True
            return False

        with create(model="any", prompt="a", stream=True, extra_body={"ignore_eos": True}) as stream:
            next(stream)
            judge.equal("a full queue", status(create, prompt="a", max_tokens=1), 429)
        judge.holds("work stops for a stream that is closed", is_free())
        try:
            create(model="any", prompt="a", timeout=0.5, extra_body={"ignore_eos": True})
        except openai.APITimeoutError:
            judge.holds("and for a client that gives up", is_free())


TRIALS = [chats, embeddings, limits]
