"""Ten million rows on disk: ridge streams over them, and a tree resumes from a checkpoint.

    python examples/large_memmap.py [rows]

It writes 800 MB to a temporary folder at the default size.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import cvkernel as cvk


def write_data(file, n_rows):
    rng = np.random.default_rng(0)
    X, y = np.lib.format.open_memmap(file, "w+", np.float64, (n_rows, 10)), np.empty(n_rows)
    for start in range(0, n_rows, 1_000_000):
        block = rng.standard_normal(out=X[start : start + 1_000_000])
        y[start : start + len(block)] = block @ np.arange(10) + rng.standard_normal(len(block))
    X.flush()
    return y


def main(n_rows=10_000_000):
    with tempfile.TemporaryDirectory() as folder:
        y = write_data(Path(folder, "X.npy"), int(n_rows))
        X = np.load(Path(folder, "X.npy"), mmap_mode="r")
        ridge = cvk.evaluate(Ridge(), X, y, cv=10, scoring="rmse")
        print(ridge.summary())

        tree = DecisionTreeRegressor(max_depth=2, splitter="random")
        for attempt in ("first", "resumed"):
            started = time.perf_counter()
            result = cvk.evaluate(tree, X, y, scoring="rmse", checkpoint=Path(folder, "folds"))
            print(f"{attempt} run: {result!r} in {time.perf_counter() - started:.1f} s")
    return ridge


if __name__ == "__main__":
    main(*sys.argv[1:])
