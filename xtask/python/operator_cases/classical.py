"""The ai.onnx.ml domain, and text."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from .case import ML, Case, floats, ints, normal, rng, texts, uniform

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
TESTS = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def forest(prefix: str, targets: int, low: float) -> dict[str, Any]:
    """Four trees of three splits and four leaves, on features that are small whole numbers."""
    leaves = list(product(range(4), range(3, 7), range(targets)))
    return {
        "nodes_treeids": np.repeat(range(4), 7),
        "nodes_nodeids": list(range(7)) * 4,
        "nodes_truenodeids": [1, 3, 5, 0, 0, 0, 0] * 4,
        "nodes_falsenodeids": [2, 4, 6, 0, 0, 0, 0] * 4,
        "nodes_featureids": rng.integers(0, 3, 28),
        "nodes_values": floats(rng.integers(-1, 2, 28)),
        "nodes_missing_value_tracks_true": rng.integers(0, 2, 28),
        "nodes_modes": [TESTS[(tree + node) % 6] if node < 3 else "LEAF" for tree in range(4) for node in range(7)],
        f"{prefix}_treeids": [leaf[0] for leaf in leaves],
        f"{prefix}_nodeids": [leaf[1] for leaf in leaves],
        f"{prefix}_ids": [leaf[2] for leaf in leaves],
        f"{prefix}_weights": uniform(low, 0.25, len(leaves)),
    }


def trees() -> Iterator[Case]:
    x = floats(rng.choice([-1, 0, 1, np.nan], (20, 3)))
    for aggregate, targets in product(("SUM", "AVERAGE", "MIN", "MAX"), (1, 2)):
        attributes: dict[str, Any] = dict(aggregate_function=aggregate, n_targets=targets, base_values=normal(targets))
        yield Case("TreeEnsembleRegressor", [x], forest("target", targets, -0.25) | attributes, ML)
    # Near 0.5 the formula cancels in ONNX Runtime's 32-bit floats, so these scores stay well above it.
    attributes = dict(n_targets=1, post_transform="PROBIT", aggregate_function="MAX", base_values=[0.6])
    yield Case("TreeEnsembleRegressor", [x], forest("target", 1, 0) | attributes, ML)
    for transform in TRANSFORMS:
        attributes = dict(classlabels_strings=["a", "b", "c"], post_transform=transform, base_values=normal(3) / 9)
        yield Case("TreeEnsembleClassifier", [x], forest("class", 3, -0.25) | attributes, ML, outputs=(0, 1))
    for low, transform, base in [(0, "NONE", None), (-0.25, "NONE", None), (-0.25, "LOGISTIC", [0.1])]:
        attributes = dict(classlabels_int64s=[4, 7], post_transform=transform, base_values=base)
        yield Case("TreeEnsembleClassifier", [x], forest("class", 1, low) | attributes, ML, outputs=(0, 1))


def margins() -> Iterator[Case]:
    x = normal(9, 3)
    for transform in TRANSFORMS:
        linear: dict[str, Any] = dict(coefficients=normal(6), intercepts=normal(2), post_transform=transform)
        yield Case("LinearRegressor", [x], linear | dict(targets=2), ML)
        yield Case("LinearClassifier", [x], linear | dict(classlabels_strings=["no", "yes"]), ML, outputs=(0, 1))
    for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"):
        shape: dict[str, Any] = dict(kernel_type=kernel, kernel_params=[0.3, 0.5, 3.0])
        vectors = dict(n_supports=4, support_vectors=normal(12), coefficients=normal(4), rho=[0.2])
        yield Case("SVMRegressor", [x], shape | vectors | dict(one_class=int(kernel == "RBF")), ML)
        for counts, calibrated in product(([2, 3], [2, 1, 3, 2]), (False, True)):
            classes, total = len(counts), sum(counts)
            pairs = classes * (classes - 1) // 2
            attributes = shape | dict(vectors_per_class=counts, support_vectors=normal(total * 3), rho=normal(pairs))
            attributes |= dict(coefficients=normal(total * (classes - 1)), classlabels_ints=list(range(3, 3 + classes)))
            attributes |= dict(prob_a=-uniform(1, 2, pairs), prob_b=normal(pairs)) if calibrated else {}
            yield Case("SVMClassifier", [x], attributes, ML, outputs=(0, 1))
    yield Case("SVMRegressor", [x], dict(coefficients=normal(3), rho=[0.2], kernel_params=[0.0] * 3), ML)


def features() -> Iterator[Case]:
    x, words = floats([[1, np.nan, -3], [0, 0, 0]]), texts([["b", "z"], ["a", "b"]])
    yield Case("Imputer", [x], dict(replaced_value_float=np.nan, imputed_value_floats=[7.0, 8.0, 9.0]), ML)
    yield Case("Imputer", [ints([[1, -1]])], dict(replaced_value_int64=-1, imputed_value_int64s=[5]), ML)
    yield Case("Scaler", [ints([[1, 2], [3, 4]])], dict(offset=[0.5, 1.0], scale=[2.0, 3.0]), ML)
    for norm in ("MAX", "L1", "L2"):
        yield Case("Normalizer", [np.nan_to_num(x)], dict(norm=norm), ML)
    yield Case("FeatureVectorizer", [normal(2, 3), normal(2, 1)], dict(inputdimensions=[2, 3]), ML)
    yield Case("ArrayFeatureExtractor", [texts(["a", "b"]), ints([[1], [0], [1]])], domain=ML)
    yield Case("OneHotEncoder", [words], dict(cats_strings=["a", "b"]), ML)
    yield Case("OneHotEncoder", [floats([2, 5])], dict(cats_int64s=[5, 2], zeros=0), ML)
    for given in (words, ints([1, 9, 0])):
        yield Case("CategoryMapper", [given], dict(cats_strings=["a", "b"], cats_int64s=[9, 1]), ML)
        yield Case("LabelEncoder", [given], dict(classes_strings=["a", "b"], default_int64=7), ML, opset=1)
    yield Case("LabelEncoder", [x], dict(keys_floats=[np.nan, -3.0], values_strings=["none", "low"]), ML, opset=4)


def text() -> Iterator[Case]:
    words = texts(["The", "cat", "the", "Élan", "cat", "sat"])
    for sensitive, action in product((0, 1), ("NONE", "LOWER")):
        attributes: dict[str, Any] = dict(is_case_sensitive=sensitive, case_change_action=action, stopwords=["the"])
        yield Case("StringNormalizer", [words], attributes | dict(locale="C.UTF-8"))
    for mode in ("TF", "IDF", "TFIDF"):
        attributes = dict(mode=mode, min_gram_length=1, max_gram_length=2, max_skip_count=2, weights=uniform(1, 2, 4))
        pool = dict(pool_strings=["cat", "sat", "cat", "cat", "the", "sat"], ngram_counts=[0, 2])
        yield Case("TfIdfVectorizer", [words], attributes | pool | dict(ngram_indexes=[2, 0, 3, 1]))
    yield Case("StringSplit", [texts([" a  b c ", ""])], dict(maxsplit=1), outputs=(0, 1), use_reference=True)
    yield Case("RegexFullMatch", [texts(["ab", "a", "ab\n", "xab"])], dict(pattern="a|ab"))


def cases() -> Iterator[Case]:
    for family in (trees, margins, features, text):
        yield from family()
