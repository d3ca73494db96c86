import numpy as np
import onnxruntime
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def results():
    iris = load_iris()
    x = iris.data.astype(np.float32)
    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(10, random_state=0)).fit(
        x, iris.target_names[iris.target]
    )
    labels, scores = onnxruntime.InferenceSession(to_onnx(pipeline, x[:1]).SerializeToString()).run(
        None, {"X": x + 0.25}
    )
    return [[list(row).index(label), *row.values()] for label, row in zip(labels, scores, strict=True)]
