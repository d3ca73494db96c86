"""Times NumPy's OpenBLAS on shapes given as ROWSxINNERxCOLUMNS."""

import sys
from functools import partial

import numpy as np

from .timing import median_ms, report

for shape in sys.argv[1:]:
    rows, inner, columns = map(int, shape.split("x"))
    sizes = [(rows, inner), (inner, columns), (rows, columns)]
    a, b, out = (np.random.default_rng(0).random(size, np.float32) for size in sizes)
    report(shape, median_ms(partial(np.matmul, a, b, out=out)))
