"""Exports torchvision's MobileNetV2 and ResNet-50, with untrained weights: FOLDER."""

import sys
from pathlib import Path

import torch
from torchvision import models

for name in ["mobilenet_v2", "resnet50"]:
    folder = Path(sys.argv[1]) / name
    folder.mkdir(parents=True, exist_ok=True)
    network, image = models.get_model(name).eval(), torch.zeros(1, 3, 224, 224)
    torch.onnx.export(network, (image,), folder / "model.onnx", input_names=["image"], dynamo=False)
