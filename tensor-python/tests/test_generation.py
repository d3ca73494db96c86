"""Generation gives what the command does, which `cargo xtask judge-generate` holds to transformers."""

import json
import os
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
import tensor_rs as tr


def command(*arguments):
    return json.loads(
        subprocess.run(
            [sys.executable, "-m", "tensor_rs", *arguments, "--json"], capture_output=True, check=True
        ).stdout
    )


def folder(name):
    return Path(os.environ["LANGUAGE_MODELS"], name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama", "t5"])
def test_texts_are_the_commands(name):
    generator, prompts = tr.Generator(folder(name)), ["Name three rivers.", "Why?"]
    settings = {"max_tokens": 9, "temperature": 0}
    expected = [
        command("generate", folder(name), "--prompt", text, "--max-tokens=9", "--temperature=0") for text in prompts
    ]
    assert [whole.tokens for whole in generator.generate_batch(prompts, **settings)] == [
        one["tokens"] for one in expected
    ]
    next(generator.stream(prompts[1], **settings), None)
    assert (
        "".join(generator.stream(prompts[0], **settings))
        == generator.generate(prompts[0], **settings).text
        == expected[0]["text"]
    )
    with pytest.raises(TypeError, match="max_tokens"):
        generator.generate("Why?", max_new_tokens=3)


@pytest.mark.slow
def test_speech_is_the_commands(tmp_path):
    times = np.arange(24000) / 8000
    samples = (12000 * np.sin(1500 * times) * (np.sin(20 * times) > 0)).astype("<i2")
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    whisper = tr.Transcriber(folder("whisper"))
    segments = whisper.transcribe(tmp_path / "a.wav")
    assert segments and segments == whisper.transcribe(samples / 32768, 8000)
    assert (
        "".join(segment.text for segment in segments).strip()
        == command("transcribe", folder("whisper"), tmp_path / "a.wav")["text"].strip()
    )


def test_embeddings_rank_by_meaning():
    question, near, far = tr.Embedder("hf:Xenova/all-MiniLM-L6-v2").embed(["Bake bread", "Knead dough", "Late train"])
    assert question @ question == pytest.approx(1) and question @ near > 0.4 > question @ far
