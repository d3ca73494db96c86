"""Repeats a run of the Rust example `finetune`, from its `--log`, and saves the tuned encoder: LOG OUTPUT."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensor_rs as tr
from tensor_rs import nn, optim

FEATURES = 384


class Classifier(nn.Module):
    def __init__(self, classes: int) -> None:
        self.encoder = nn.OnnxModule("hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx", outputs="last_hidden_state")
        self.head = nn.Linear(FEATURES, classes)
        # A head of zeros does not disturb the encoder before it has learnt something.
        self.head.load_state_dict({name: tr.zeros(value.shape) for name, value in self.head.state_dict().items()})

    def forward(self, ids: tr.Tensor, mask: tr.Tensor) -> tr.Tensor:
        states = self.encoder(input_ids=ids, attention_mask=mask, token_type_ids=ids * 0)
        weights = mask.astype(np.float32).unsqueeze(2)
        return self.head((states * weights).sum(1) / weights.sum(1))


def padded(rows: list[list[int]]) -> tr.Tensor:
    return tr.tensor([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])


def main(log: dict[str, Any], output: str) -> None:
    batches = log["batches"]
    net = Classifier(1 + max(label for batch in batches for _, label in batch))
    adamw = optim.AdamW(net, 5e-5, groups={"head.*": {"lr": 1e-3}}, schedule=lambda step: 1 - step / len(batches))
    for batch, in_rust in zip(batches, log["losses"], strict=True):
        ids, mask = padded([tokens for tokens, _ in batch]), padded([[1] * len(tokens) for tokens, _ in batch])
        loss = tr.loss.cross_entropy(net(ids, mask), [label for _, label in batch])
        adamw.step(loss.backward())
        print(f"Python {loss:.6f}, Rust {in_rust:.6f}")
    net.encoder.save(output)


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2])
