"""Time a full training step in PyTorch, on the networks of benchmarks/src/bin/train.rs."""

import argparse
import json
import resource
import statistics
import time

import torch
import torchvision
from torch import nn


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(256, 4, 1024, 0.0, "gelu", batch_first=True, norm_first=True)
        self.embedding, self.head = nn.Embedding(2048, 256), nn.Linear(256, 2048)
        self.layers = nn.TransformerEncoder(layer, 4, nn.LayerNorm(256), enable_nested_tensor=False)
        self.mask = nn.Transformer.generate_square_subsequent_mask(128)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.layers(self.embedding(tokens), self.mask, is_causal=True)).flatten(0, 1)


def workload(name: str) -> tuple[nn.Module, torch.Tensor, torch.Tensor, torch.optim.Optimizer]:
    net: nn.Module
    if name == "mlp":
        net = nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10))
        return net, torch.randn(128, 784), torch.randint(10, (128,)), torch.optim.Adam(net.parameters(), 1e-4)
    if name == "cnn":
        net = nn.Sequential(
            *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Dropout(0.25), nn.Linear(128, 10)),
        )
        return net, torch.randn(64, 1, 28, 28), torch.randint(10, (64,)), torch.optim.Adam(net.parameters(), 1e-4)
    if name == "resnet18":
        net = torchvision.models.resnet18()
        sgd = torch.optim.SGD(net.parameters(), 1e-4, momentum=0.9)
        return net, torch.randn(8, 3, 224, 224), torch.randint(1000, (8,)), sgd
    net = Transformer()
    return net, torch.randint(2048, (8, 128)), torch.randint(2048, (1024,)), torch.optim.AdamW(net.parameters(), 1e-4)


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=("mlp", "cnn", "resnet18", "transformer"))
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    # Making an optimiser imports more of PyTorch, which is not the workload's memory.
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()
    before = peak_mb()
    net, x, labels, optimizer = workload(args.workload)
    times: list[float] = []
    while len(times) < 7 or sum(times) < 1500:
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(x), labels).backward()
        optimizer.step()
        times.append((time.perf_counter() - start) * 1e3)
    print(json.dumps({"median_ms": statistics.median(times[2:]), "peak_mb": peak_mb() - before}))


if __name__ == "__main__":
    main()
