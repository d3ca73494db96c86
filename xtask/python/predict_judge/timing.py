"""Times and peak memory of whole processes. Each figure is the best of a few rounds."""

import json
import os
import subprocess
import sys
import time

from .judge import Judge

ROUNDS = 2

# The script that a user of pandas and onnxruntime would write.
PEER = """
import sys, numpy as np, onnxruntime, pandas as pd
session, table = onnxruntime.InferenceSession(sys.argv[1]), pd.read_csv(sys.argv[2])
table.columns = table.columns.str.replace(" ", "_")
feed = {}
for input in session.get_inputs():
    columns = [input.name] if input.name in table else table.columns[-input.shape[1]:]
    feed[input.name] = table[columns].to_numpy(object if "string" in input.type else np.float32)
labels, probabilities = session.run(None, feed)
pd.DataFrame(probabilities).assign(id=table.id, label=labels).to_csv("peer.csv", index=False)
"""


def measure(judge: Judge, *command: object) -> tuple[float, float]:
    """Seconds and MiB."""
    rounds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        process = subprocess.Popen([*map(str, command)], cwd=judge.folder, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{command} failed: has the trial run without --time?")
        rounds.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    return min(rounds)


def tables(judge: Judge) -> None:
    for model, options in [("pipeline.onnx", ""), ("lightgbm.onnx", "--input input=age,income,balance,visits")]:
        for data in ("100000.csv", "1000000.csv"):
            ours = measure(judge, judge.binary, *f"predict {model} {data} --keep id -o out.csv {options}".split())
            print(f"{model} on {data}: {ours[0]:.2f} s, {ours[1]:.0f} MiB")
        peer = measure(judge, sys.executable, "-c", PEER, model, data)
        print(f"  pandas with onnxruntime: {peer[0]:.2f} s, {peer[1]:.0f} MiB")


def pictures(judge: Judge) -> None:
    repeats = 3
    count = repeats * len(list(judge.folder.glob("photos/???.jpg")))
    seconds, memory = measure(judge, judge.binary, "predict", "resnet18", *["photos"] * repeats, "--top=5", "-oout.csv")
    print(f"ResNet-18 on {count} photos: {count / seconds:.1f} a second, {memory:.0f} MiB")
    for batch in (1, 8):
        command = [str(judge.binary), "bench", "resnet18/model.onnx", f"--dim=batch={batch}", "--json"]
        runs = [json.loads(subprocess.check_output(command, cwd=judge.folder)) for _ in range(ROUNDS)]
        warm = 1000 * batch / min(run["median_ms"] for run in runs)
        print(f"  the warm model alone, in batches of {batch}: {warm:.1f} a second, so {count / seconds / warm:.2f}x")


def texts(judge: Judge) -> None:
    seconds, memory = measure(judge, judge.binary, *"predict minilm texts.csv --text sentence -o out.npy".split())
    print(f"MiniLM on 1,000 sentences: {seconds:.2f} s, {memory:.0f} MiB")
