"""Saves a client's results, and prints whether the real onnxruntime was loaded: CLIENT FILE."""

import importlib
import sys
from pathlib import Path

import numpy as np

np.save(sys.argv[2], np.asarray(importlib.import_module(sys.argv[1]).results()))
print("onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text())
