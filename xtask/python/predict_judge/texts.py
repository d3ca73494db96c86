"""Embeddings against sentence-transformers, and classes against transformers."""

import shutil
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer

from .judge import Judge

ODD = ["", "Ünïcödé, 東京 and 🙂", '"Quoted", with\na line break', "=SUM(A1:A9)", "far too long " * 400]


def sentences() -> list[str]:
    """Those of Python's own help, and some that are unusual."""
    prose = " ".join(" ".join(topics.values()).split())
    return [*prose.split(". ")[:995], *ODD]


@torch.no_grad()
def trial(judge: Judge) -> None:
    texts, folder = sentences(), judge.folder / "minilm"
    pd.DataFrame({"id": range(len(texts)), "sentence": texts}).to_csv(judge.folder / "texts.csv", index=False)
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    expected = model.encode(texts)
    model.save(str(folder))
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "model.onnx")
    judge.predict("minilm texts.csv --text sentence -o out.npy")
    judge.close("MiniLM, from sentence-transformers' folder", np.load(judge.folder / "out.npy"), expected)
    # This copy has no file that says where sentence-transformers cuts a text.
    judge.predict("hf:Xenova/all-MiniLM-L6-v2 texts.csv --text sentence --max-tokens 256 -o out.parquet")
    judge.close("MiniLM, from the Hub", np.stack(pd.read_parquet(judge.folder / "out.parquet").embedding), expected)

    name, folder = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", judge.folder / "sentiment"
    classifier = transformers.pipeline("text-classification", name, device="cpu")
    if not (folder / "model.onnx").exists():
        classifier.tokenizer.save_pretrained(folder)
        classifier.model.config.save_pretrained(folder)
        inputs = ["input_ids", "attention_mask"]
        names: dict[str, Any] = {"input_names": inputs, "output_names": ["logits"]}
        axes = {name: {0: "batch", 1: "length"} for name in inputs}
        tokens = classifier.tokenizer(["One", "And another"], padding=True, return_tensors="pt")
        example = tuple(tokens[name] for name in inputs)
        torch.onnx.export(classifier.model, example, folder / "model.onnx", dynamic_axes=axes, dynamo=False, **names)
    pd.DataFrame({"text": texts[-60:]}).to_csv(judge.folder / "few.csv", index=False)
    judge.predict("sentiment few.csv -o out.csv")
    got, expected = pd.read_csv(judge.folder / "out.csv"), pd.DataFrame(classifier(texts[-60:], truncation=True))
    judge.equal("DistilBERT: labels", got.label_1, expected.label)
    judge.close("DistilBERT: probabilities", got.probability_1, expected.score, 1e-4)
