"""Classifiers of timm and of transformers, on a folder of photos."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import skimage.data
import sklearn.datasets
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

from .judge import Judge

ORIENTATION = 0x0112
# What a camera stores for each of EXIF's usual orientations.
TURNS = {1: 0, 3: 180, 6: 90, 8: 270}


def write_photos(folder: Path) -> list[Path]:
    """Parts of the photos that scikit-image and scikit-learn bring, of about the size of ImageNet's."""
    names = ["astronaut", "camera", "chelsea", "coffee", "rocket", "hubble_deep_field", "retina"]
    photos = [getattr(skimage.data, name)() for name in names]
    photos += [skimage.data.stereo_motorcycle()[0], *sklearn.datasets.load_sample_images().images]
    draw = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for number in range(200):
        photo = Image.fromarray(photos[number % len(photos)])
        left, top, right, bottom = draw.uniform(0, 0.15, 4) * np.tile(photo.size, 2)
        photo = photo.crop((left, top, photo.width - right, photo.height - bottom))
        side = int(draw.integers(400, 640))
        photo, exif = ImageOps.contain(photo, (side, side)), Image.Exif()
        exif[ORIENTATION] = orientation = int(draw.choice(list(TURNS)))
        photo.rotate(TURNS[orientation], expand=True).save(folder / f"{number:03}.jpg", quality=90, exif=exif)
    return sorted(folder.glob("???.jpg"))


def export(model: torch.nn.Module, repository: str, files: list[str], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name in files:
        shutil.copyfile(hf_hub_download(repository, name), folder / name)
    if not (folder / "model.onnx").exists():
        names: dict[str, Any] = {"input_names": ["pixel_values"], "output_names": ["logits"]}
        axes = {"pixel_values": {0: "batch"}, "logits": {0: "batch"}}
        example = (torch.zeros(1, 3, 224, 224),)
        torch.onnx.export(model, example, folder / "model.onnx", dynamic_axes=axes, dynamo=False, **names)


@torch.no_grad()
def trial(judge: Judge) -> None:
    files = write_photos(judge.folder / "photos")
    (judge.folder / "photos/100 damaged.jpg").write_bytes(files[0].read_bytes()[:5000])
    upright = [ImageOps.exif_transpose(Image.open(file)).convert("RGB") for file in files]

    name = "timm/resnet18.a1_in1k"
    model = timm.create_model(f"hf_hub:{name}", pretrained=True).eval()
    export(model, name, ["config.json"], judge.folder / "resnet18")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = torch.cat([model(transform(photo)[None]) for photo in upright]).softmax(1).max(1)
    report = judge.predict("resnet18 photos --top 1 -o out.csv")
    got = pd.read_csv(judge.folder / "out.csv")
    judge.holds("the damaged picture is named", "100 damaged.jpg" in report and got.error.count() == 1)
    got = got[got.error.isna()]
    judge.equal("timm's ResNet-18: classes", got.label_1, expected.indices.tolist())
    # Pillow's weights are in fixed point, so a few pixels are one level off.
    judge.close("timm's ResNet-18: probabilities", got.probability_1, expected.values, 0.01)

    name, files = "microsoft/resnet-50", files[:20]
    model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    export(model, name, ["config.json", "preprocessor_config.json"], judge.folder / "resnet50")
    pixels = transformers.AutoImageProcessor.from_pretrained(name)(upright[: len(files)], return_tensors="pt")
    classes = model(**pixels).logits.argmax(1).tolist()
    judge.predict(f"resnet50 {' '.join(f'photos/{file.name}' for file in files)} --top 1 -o out.csv")
    labels = [model.config.id2label[number] for number in classes]
    judge.equal("transformers' ResNet-50: labels", pd.read_csv(judge.folder / "out.csv").label_1, labels)
