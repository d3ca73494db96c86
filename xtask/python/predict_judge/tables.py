"""A scikit-learn pipeline and a LightGBM model, on a table in each format."""

import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import skl2onnx
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .judge import Judge

STRINGS = ["home city", "plan"]
NUMBERS = ["age", "income", "balance", "visits"]


def customers(count: int, seed: int) -> pd.DataFrame:
    draw = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(count),
            "home city": draw.choice(["Paris", "Zürich", "New York", "Washington, D.C."], count),
            "plan": draw.choice(["free", "basic", "pro"], count),
            "age": np.where(draw.random(count) < 0.1, np.nan, draw.uniform(18, 80, count).round(1)),
            "income": draw.lognormal(8, 1, count).round(2),
            "balance": draw.normal(0, 500, count).round(2),
            "visits": draw.poisson(4, count),
        }
    )


def trial(judge: Judge) -> None:
    known, new = customers(5000, 0), customers(10_000, 1)
    noise = np.random.default_rng(2).normal(0, 1, len(known))
    score = known.age.fillna(30) / 20 + (known.plan == "pro") + (known["home city"] == "Paris") + known.balance / 400
    outcome = np.array(["leaves", "stays", "upgrades"])[np.digitize(score + noise, [2.0, 4.0])]

    steps = [
        ("strings", OneHotEncoder(handle_unknown="ignore"), STRINGS),
        ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
    ]
    pipeline = make_pipeline(ColumnTransformer(steps), LogisticRegression()).fit(known[STRINGS + NUMBERS], outcome)
    converted = skl2onnx.to_onnx(pipeline, known[STRINGS + NUMBERS][:1].astype(dict.fromkeys(NUMBERS, np.float32)))
    (judge.folder / "pipeline.onnx").write_bytes(converted.SerializeToString())
    trees = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1)
    trees.fit(known[NUMBERS], (outcome == "stays").astype(int))
    converted = onnxmltools.convert_lightgbm(trees, initial_types=[("input", FloatTensorType([None, len(NUMBERS)]))])
    (judge.folder / "lightgbm.onnx").write_bytes(converted.SerializeToString())

    new.to_csv(judge.folder / "new.csv", index=False)
    new.to_csv(judge.folder / "german.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    new.to_csv(judge.folder / "new.tsv", sep="\t", encoding="utf-16")
    new.to_json(judge.folder / "new.jsonl", orient="records", lines=True)
    new.to_parquet(judge.folder / "new.parquet")
    readers = {"csv": pd.read_csv, "jsonl": lambda path: pd.read_json(path, lines=True), "parquet": pd.read_parquet}
    jobs = [("new.csv", "csv"), ("german.csv", "parquet"), ("new.tsv", "csv"), ("new.jsonl", "jsonl")]
    models = [
        ("pipeline.onnx", pipeline, STRINGS + NUMBERS, ""),
        ("lightgbm.onnx", trees, NUMBERS, f"--input input={','.join(NUMBERS)}"),
    ]
    for name, model, columns, options in models:
        for data, kind in [*jobs, ("new.parquet", "parquet")]:
            judge.predict(f"{name} {data} -o out.{kind} --keep id {options}")
            got, case = readers[kind](judge.folder / f"out.{kind}"), f"{name}, {data} to .{kind}:"
            judge.equal(f"{case} ids", got.id.astype(int), new.id)
            judge.equal(f"{case} labels", got.iloc[:, 1], model.predict(new[columns]))
            judge.close(f"{case} probabilities", got.iloc[:, 2:], model.predict_proba(new[columns]))
    for count in (100_000, 1_000_000):
        customers(count, 3).to_csv(judge.folder / f"{count}.csv", index=False)
