"""Teaches a language model the texts of a file with LoRA, and saves the adapter and the merged model."""

import argparse
import shutil
from pathlib import Path

import numpy as np
import tensor_rs as tr
from tensor_rs import nn, optim
from tokenizers import Tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder with model.onnx and tokenizer.json")
    parser.add_argument("text", type=Path, help="a text file")
    parser.add_argument("output", type=Path, help="a new folder, which `tensor generate` can then read")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--length", type=int, default=128, help="the tokens of an example")
    args = parser.parse_args()

    tokens = np.array(Tokenizer.from_file(str(args.model / "tokenizer.json")).encode(args.text.read_text()).ids)
    if len(tokens) <= args.length:
        parser.error(f"the text has {len(tokens)} tokens, and needs more than {args.length}")
    args.output.mkdir(parents=True)
    net = nn.LoraModule(args.model / "model.onnx", ["q_proj", "v_proj"], "logits", rank=8, alpha=16)
    adamw, generator = optim.AdamW(net, 1e-3), np.random.default_rng(0)
    for step in range(args.steps):
        starts = generator.integers(len(tokens) - args.length, size=(args.batch_size, 1))
        places = starts + np.arange(args.length)
        # Each token is to predict the next.
        feed = {"input_ids": tokens[places], "attention_mask": np.ones_like(places), "position_ids": places - starts}
        logits = net(*(feed[name] for name in net.inputs))
        loss = tr.loss.cross_entropy(logits.flatten(0, 1), tokens[places + 1].ravel())
        adamw.step(loss.backward())
        print(f"step {step}: loss {loss:.4f}")

    net.save_adapter(args.output / "adapter")
    net.save(args.output / "model.onnx")
    for settings in [*args.model.glob("*.json"), *args.model.glob("*.jinja")]:
        shutil.copy(settings, args.output)


if __name__ == "__main__":
    main()
