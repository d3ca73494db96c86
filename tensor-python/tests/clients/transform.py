import os

import torch
from optimum.onnxruntime import ORTModelForSeq2SeqLM, ORTModelForSequenceClassification
from transformers import AutoTokenizer

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def exported(kind, name):
    """The first run exports the model, and the second finds it."""
    folder = name.replace("/", "-")
    if not os.path.exists(folder):
        kind.from_pretrained(name, export=True).save_pretrained(folder)
    return folder, AutoTokenizer.from_pretrained(name)


def results():
    found = []
    folder, tokenizer = exported(ORTModelForSequenceClassification, CLASSIFIER)
    for binds in [False, True]:
        classifier = ORTModelForSequenceClassification.from_pretrained(folder, use_io_binding=binds)
        found.append(
            classifier(
                **tokenizer(["A fine film.", "Dull, and far too long."], padding=True, return_tensors="pt")
            ).logits
        )
    folder, tokenizer = exported(ORTModelForSeq2SeqLM, "google-t5/t5-small")
    text = tokenizer("translate English to German: The train is very late.", return_tensors="pt")
    for binds in [False, True]:
        found.append(
            ORTModelForSeq2SeqLM.from_pretrained(folder, use_io_binding=binds).generate(**text, num_beams=1 + binds)
        )
    return torch.cat([part.flatten().float() for part in found])
