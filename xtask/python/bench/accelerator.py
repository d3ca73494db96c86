"""Times PyTorch on its GPU, or else on the CPU, on shapes given as ROWSxINNERxCOLUMNS. CUDA goes without TF32."""

import sys
from functools import partial

import torch

from .timing import median_ms, report


def multiply(a: torch.Tensor, b: torch.Tensor) -> float:
    return float((a @ b)[0, 0])


torch.set_float32_matmul_precision("highest")
device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
print(f"PyTorch runs on {device}", file=sys.stderr)
for shape in sys.argv[1:]:
    rows, inner, columns = map(int, shape.split("x"))
    left, right = torch.rand(rows, inner, device=device), torch.rand(inner, columns, device=device)
    report(shape, median_ms(partial(multiply, left, right)))
