"""Times the array work around a model in PyTorch or NumPy: ENGINE THREADS.

The workloads are those of `benchmarks/src/bin/eager/arrays.rs`. Where there are several ways to write one, the
quickest counts.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .timing import median_ms, report

Workloads = dict[str, list[Callable[[], object]]]
DETECTIONS = 691


def noise(*shape: int) -> Any:
    return (np.sin(np.arange(math.prod(shape))) * 43758.5453 % 1).astype(np.float32).reshape(shape)


def positive_definite(size: int) -> Any:
    x = noise(size, size) - 0.5
    return x @ x.T + np.eye(size, dtype=np.float32)


def detector_head() -> Any:
    head = noise(84, 8400)
    head[:2] *= 640
    head[2:4] *= 300
    head[4:8] **= 50
    head[8:] *= 0.1
    return head


def linear_algebra(linalg: Any, convert: Callable[[Any], Any]) -> Workloads:
    large, tall = convert(positive_definite(512)), convert(noise(1024, 128))
    return {
        "solve_1024x16x16": [partial(linalg.solve, convert(noise(1024, 16, 16)), convert(noise(1024, 16, 1)))],
        "solve_512x512": [partial(linalg.solve, large, convert(noise(512, 16)))],
        "inv_512x512": [partial(linalg.inv, large)],
        "cholesky_512x512": [partial(linalg.cholesky, large)],
        "qr_1024x128": [partial(linalg.qr, tall)],
        "svd_1024x128": [partial(linalg.svd, tall, full_matrices=False)],
        "eigh_256x256": [partial(linalg.eigh, convert(positive_definite(256)))],
    }


def numpy_workloads() -> Workloads:
    """NumPy has no resizing and no suppression of boxes."""
    samples, window, bank = noise(480_000) - 0.5, np.hanning(401)[:400].astype(np.float32), noise(201, 80)
    logits, random = noise(151_936) * 20, np.random.default_rng(0)

    def log_mel() -> object:
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, 200, "reflect"), 400)[::160]
        spectra = np.fft.rfft(frames * window)
        logs = np.log10(np.maximum((spectra.real**2 + spectra.imag**2) @ bank, 1e-10))
        return (np.maximum(logs, logs.max() - 8) + 4) / 4

    def draw() -> object:
        tokens = np.argpartition(logits, -50)[-50:]
        best = logits[tokens] / 0.8
        shares = np.exp(best - best.max()).cumsum()
        return int(tokens[min(shares.searchsorted(random.random() * shares[-1]), 49)])

    return {"log_mel": [log_mel], "top_k_sampling": [draw]} | linear_algebra(np.linalg, np.asarray)


def torch_workloads(threads: int) -> Workloads:
    import torch
    from torch.nn.functional import interpolate, pad
    from torchvision.ops import batched_nms

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    picture = torch.from_numpy((noise(1080, 1920, 3) * 255).astype(np.uint8))
    samples, bank = torch.from_numpy(noise(480_000) - 0.5), torch.from_numpy(noise(201, 80))
    head, logits = torch.from_numpy(detector_head()), torch.from_numpy(noise(151_936) * 20)
    window = torch.hann_window(400)

    def letterbox(dtype: Any) -> object:
        small = interpolate(picture[None].permute(0, 3, 1, 2).to(dtype), (360, 640), mode="bilinear")
        return pad(small, (0, 0, 140, 140), value=114).contiguous().float().div_(255)

    def log_mel(power: Callable[[Any], Any]) -> object:
        spectra = torch.stft(samples, 400, 160, window=window, return_complex=True).T
        logs = (power(spectra) @ bank).clamp_(min=1e-10).log10_()
        return torch.maximum(logs, logs.max() - 8).add_(4).div_(4)

    def detections() -> list[Any]:
        likely = head.T[head[4:].amax(0) > 0.25]
        scores, classes = likely[:, 4:].max(1)
        centres, halves = likely[:, :2], likely[:, 2:4] / 2
        boxes = torch.cat([centres - halves, centres + halves], 1)
        staying = batched_nms(boxes, scores, classes, 0.45)
        return [boxes[staying], scores[staying], classes[staying]]

    def draw() -> object:
        best, tokens = logits.topk(50)
        return tokens[torch.multinomial((best / 0.8).softmax(0), 1)].item()

    assert len(detections()[0]) == DETECTIONS, len(detections()[0])
    around_models: Workloads = {
        "letterbox": [partial(letterbox, torch.uint8), partial(letterbox, torch.float32)],
        "log_mel": [partial(log_mel, lambda z: z.abs().square_()), partial(log_mel, lambda z: z.real**2 + z.imag**2)],
        "detector_decoding": [detections],
        "top_k_sampling": [draw],
    }
    return around_models | linear_algebra(torch.linalg, torch.from_numpy)


for name, ways in (torch_workloads(int(sys.argv[2])) if sys.argv[1] == "pytorch" else numpy_workloads()).items():
    report(name, min(map(median_ms, ways)))
