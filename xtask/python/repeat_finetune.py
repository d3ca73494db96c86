"""Repeat a run of the `finetune` example in PyTorch, from its `--log`, and compare the two.

Needs torch and transformers.
"""

import argparse
import json
from pathlib import Path

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

Batch = list[tuple[list[int], int]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    log = json.loads(parser.parse_args().log.read_text())
    # A model in evaluation mode has no dropout, like its ONNX export.
    encoder = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False).eval()
    head = torch.nn.Linear(384, 1 + max(label for _, label in log["held_out"]))
    for parameter in head.parameters():
        torch.nn.init.zeros_(parameter)

    def forward(batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        ids = pad_sequence([torch.tensor(tokens) for tokens, _ in batch], batch_first=True)
        mask = pad_sequence([torch.ones(len(tokens)) for tokens, _ in batch], batch_first=True)
        states = encoder(ids, mask).last_hidden_state
        pooled = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return head(pooled), torch.tensor([label for _, label in batch])

    adamw = torch.optim.AdamW([{"params": encoder.parameters()}, {"params": head.parameters(), "lr": 1e-3}], 5e-5)
    decay = torch.optim.lr_scheduler.LinearLR(adamw, 1.0, 0.0, len(log["batches"]))
    for step, (batch, ours) in enumerate(zip(log["batches"], log["losses"], strict=True)):
        adamw.zero_grad()
        loss = torch.nn.functional.cross_entropy(*forward(batch))
        loss.backward()
        adamw.step()
        decay.step()
        if step < 20:
            print(f"step {step + 1}: PyTorch {loss.item():.6f}, tensor {ours:.6f}", flush=True)
    held_out = log["held_out"]
    with torch.no_grad():
        results = [forward(held_out[start : start + 32]) for start in range(0, len(held_out), 32)]
    correct = sum(int((logits.argmax(1) == labels).sum()) for logits, labels in results)
    print(f"PyTorch: {100 * correct / len(held_out):.2f}% of the held-out sentences right")


if __name__ == "__main__":
    main()
