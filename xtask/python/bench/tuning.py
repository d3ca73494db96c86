"""Times fine-tuning: `ENGINE FOLDER/lora-ROWSxTOKENS THREADS`, or `ENGINE FOLDER/long-TOKENS THREADS`.

FOLDER has SmolLM2 as ONNX. The engines start from one adapter and see the same tokens, so their losses should agree.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS, RANK, ALPHA, RATE = ["q_proj", "v_proj"], 8, 16, 1e-3
# The transformer of the long sequences.
SIZE, HEADS, HIDDEN, DEPTH = 256, 4, 1024, 4
WARM_UPS = 2

Step = Callable[[int], float]


def first_value(name: str, shape: tuple[int, ...]) -> Any:
    seed = list(name.replace(".default", "").encode())
    return np.random.default_rng(seed).uniform(-0.04, 0.04, shape).astype(np.float32) * ("lora_A" in name)


def tokens(step: int, rows: int, length: int) -> Any:
    """Runs of neighbouring ids, which a model can learn. The last of each row is only a label."""
    return np.random.default_rng(step).integers(1000, 1200, (rows, 1)) + np.arange(length + 1)


def our_lora(folder: Path, rows: int, length: int) -> Step:
    import tensor_rs as tr

    net = tr.nn.LoraModule(folder / "model.onnx", LAYERS, "logits", rank=RANK, alpha=ALPHA)
    net.load_state_dict({name: first_value(name, value.shape) for name, value in net.state_dict().items()})
    adamw = tr.optim.AdamW(net, RATE)

    def step(number: int) -> float:
        ids = tokens(number, rows, length)
        logits = net(input_ids=ids[:, :-1], attention_mask=np.ones((rows, length), np.int64))
        loss = tr.loss.cross_entropy(logits.flatten(0, 1), ids[:, 1:].ravel())
        del logits
        adamw.step(loss.backward())
        return float(loss)

    return step


def torch_step(optimizer: Any, loss: Any) -> float:
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return float(loss.detach())


def their_lora(folder: Path, rows: int, length: int) -> Step:
    import peft
    import torch
    import transformers

    base = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    net = peft.get_peft_model(base, peft.LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=LAYERS))
    trained = {name: value for name, value in net.named_parameters() if value.requires_grad}
    for name, value in trained.items():
        value.data = torch.from_numpy(first_value(name, value.shape))
    adamw = torch.optim.AdamW(trained.values(), RATE, fused=True)

    def loss(ids: Any) -> Any:
        logits = net(ids[:, :-1], use_cache=False).logits
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].ravel())

    return lambda number: torch_step(adamw, loss(torch.from_numpy(tokens(number, rows, length))))


def our_long(folder: Path, length: int) -> Step:
    import tensor_rs as tr

    net = tr.nn.Sequential(*(tr.nn.TransformerLayer(SIZE, HEADS, HIDDEN, dropout=0, causal=True) for _ in range(DEPTH)))
    adamw, x = tr.optim.AdamW(net), tr.randn(1, length, SIZE)

    def step(number: int) -> float:
        loss = tr.loss.mse(net(x), x)
        adamw.step(loss.backward())
        return float(loss)

    return step


def their_long(folder: Path, length: int) -> Step:
    import torch

    layer = torch.nn.TransformerEncoderLayer(SIZE, HEADS, HIDDEN, dropout=0, batch_first=True)
    net, x = torch.nn.TransformerEncoder(layer, DEPTH), torch.randn(1, length, SIZE)
    adamw, mask = (
        torch.optim.AdamW(net.parameters(), fused=True),
        torch.nn.Transformer.generate_square_subsequent_mask(length),
    )
    return lambda number: torch_step(adamw, torch.nn.functional.mse_loss(net(x, mask, is_causal=True), x))


def main(engine: str, subject: str, threads: str, steps: str = "6") -> None:
    if engine == "ours":
        import tensor_rs

        tensor_rs.set_num_threads(int(threads))
    else:
        import torch

        torch.set_num_threads(int(threads))
    kind, sizes = Path(subject).name.split("-")
    makers: dict[str, list[Callable[..., Step]]] = {"lora": [our_lora, their_lora], "long": [our_long, their_long]}
    step = makers[kind][engine != "ours"](Path(subject).parent, *map(int, sizes.split("x")))
    times, losses = [], []
    for number in range(int(steps)):
        start = time.perf_counter()
        losses.append(step(number))
        times.append(1e3 * (time.perf_counter() - start))
    print(json.dumps({"median_ms": statistics.median(times[WARM_UPS:]), "losses": losses}))


if __name__ == "__main__":
    main(*sys.argv[1:])
