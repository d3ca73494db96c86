"""`tensor transcribe`, against transformers."""

import wave
from pathlib import Path

import numpy as np
import transformers as hf

from .judge import Judge

RATE = 16000


def sound(seconds: float, seed: int) -> np.ndarray:
    """A tone that glides, and some noise, as 16-bit levels."""
    time, random = np.arange(int(seconds * RATE)) / RATE, np.random.default_rng(seed)
    tone = np.sin(2 * np.pi * random.uniform(100, 900) * time * (1 + time))
    return (8000 * tone + 500 * random.standard_normal(len(time))).astype("<i2")


def saved(judge: Judge, levels: np.ndarray, channels: int = 1) -> Path:
    with wave.open(str(path := judge.scratch / "sound.wav"), "wb") as file:
        file.setparams((channels, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.repeat(levels, channels).tobytes())
    return path


def tokens(judge: Judge) -> None:
    model = hf.WhisperForConditionalGeneration.from_pretrained(judge.models / "whisper.source")
    extract, end = (
        hf.WhisperFeatureExtractor.from_pretrained(judge.models / "whisper.source"),
        model.config.eos_token_id,
    )
    trials: list[tuple[list[str], dict[str, object]]] = [
        ([], {}),
        ([], {}),
        (["--language=FR", "--translate"], dict(language="fr", task="translate")),
        (["--beams=3"], dict(num_beams=3)),
    ]
    for seed, (flags, options) in enumerate(trials):
        levels = sound(1 + seed, seed)
        features = extract(levels / 32768, sampling_rate=RATE, return_tensors="pt").input_features
        wanted = [
            token for token in model.generate(features, **{"task": "transcribe"} | options)[0].tolist() if token < end
        ]
        answer = judge.objects("transcribe", "whisper", saved(judge, levels, 1 + seed % 2), *flags)[0]
        judge.equal(f"speech with {flags}", answer["tokens"], wanted)
        code = options.get("language") or ["en", "de", "fr"][model.detect_language(features)[0] - end - 2]
        judge.equal("its language", answer["language"], code)


def times(judge: Judge) -> None:
    """A sound says the same wherever it lies in a long silence."""
    pause, levels = np.zeros(RATE * 9, "<i2"), sound(3, 0)
    segments = judge.objects("transcribe", "whisper_timed", saved(judge, np.concatenate([pause, levels, pause] * 2)))[
        0
    ]["segments"]
    early = [
        (round(own["start"] + 21, 2), round(own["end"] + 21, 2), own["tokens"]) for own in segments if own["start"] < 21
    ]
    late = [(round(own["start"], 2), round(own["end"], 2), own["tokens"]) for own in segments if own["start"] >= 21]
    judge.equal("the times of a later window", late, early)
    judge.holds("the times of the first", segments and 8.5 < segments[0]["start"] < 12, segments)
    hiss = (300 + 150 * np.random.default_rng(0).standard_normal(len(pause))).astype("<i2")
    for silence in pause, pause[:0], hiss:
        done = judge.run("transcribe", "whisper", saved(judge, silence))
        judge.equal("silence", (done.returncode, done.stdout), (0, ""))


def mistakes(judge: Judge) -> None:
    path = saved(judge, sound(1, 0))
    judge.refuses("is not among the model's: en de fr", "transcribe", "whisper", path, "--language=xx")
    judge.refuses("not a Whisper", "transcribe", "llama", path)
    for damaged in path.read_bytes()[:999], b"ID3 and so on":
        path.write_bytes(damaged)
        judge.refuses("cannot read it as a WAV file", "transcribe", "whisper", path)


TRIALS = [tokens, times, mistakes]
