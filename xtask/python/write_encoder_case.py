"""Makes a case of a BERT-like model: seeded tokens, one batch of them padded, and ONNX Runtime's outputs."""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    args.folder.mkdir(parents=True)
    shutil.copyfile(args.model, args.folder / "model.onnx")
    (args.folder / "data.json").write_text(json.dumps({"relative_error": 1e-4}))
    session, rng = onnxruntime.InferenceSession(args.model), np.random.default_rng(0)
    for number, (batch, length) in enumerate([(1, 32), (3, 11)]):
        ids = rng.integers(1000, 20000, (batch, length))
        mask = np.ones_like(ids)
        mask[1:, length // 2 :] = 0
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        data_set = args.folder / f"test_data_set_{number}"
        data_set.mkdir()
        for position, (name, value) in enumerate(inputs.items()):
            onnx.save_tensor(numpy_helper.from_array(value, name), data_set / f"input_{position}.pb")
        for position, value in enumerate(session.run(None, inputs)):
            onnx.save_tensor(numpy_helper.from_array(value), data_set / f"output_{position}.pb")


if __name__ == "__main__":
    main()
