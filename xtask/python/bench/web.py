"""Times a case in Chromium: CASE ENGINE... It only reads the inputs, and `tensor-web/bench/time.js` does the rest."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import onnx
from onnx import numpy_helper

from .engines import ROOT

case, engines = Path(sys.argv[1]), sys.argv[2:]
inputs = []
for tensor in map(onnx.load_tensor, sorted(case.glob("test_data_set_0/input_*.pb"))):
    array = numpy_helper.to_array(tensor)
    data = base64.b64encode(array.tobytes()).decode()
    inputs.append({"name": tensor.name, "dtype": array.dtype.name, "shape": array.shape, "data": data})
command = ["node", str(ROOT / "tensor-web/bench/time.js"), str(case / "model.onnx"), *engines]
sys.exit(subprocess.run(command, input=json.dumps(inputs).encode()).returncode)
