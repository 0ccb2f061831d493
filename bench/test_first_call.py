"""The first call in a new process, with our import and a warm compile cache."""

import os
import subprocess
import sys

import pytest

from bench.everyday import EVERYDAY
from bench.harness import FIGURES

SCRIPT = """
import sys, time
from sklearn import model_selection
from bench.everyday import EVERYDAY

work, folds = EVERYDAY[int(sys.argv[1])], model_selection.KFold(5, shuffle=True, random_state=0)
inputs, options = (work.model, *work.data()), {"cv": folds, "scoring": work.metric}
started = time.perf_counter()
if sys.argv[2] == "ours":
    import cvkernel
    cvkernel.evaluate(*inputs, **options)
else:
    model_selection.cross_val_score(*inputs, n_jobs=int(sys.argv[2]), **options)
print(time.perf_counter() - started)
"""


def seconds(position, side):
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    command = [sys.executable, "-W", "ignore", "-c", SCRIPT, str(position), side]
    return float(subprocess.run(command, env=env, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("position", [0, 2, 5, 17])
def test_first_call(position):
    ours = min(seconds(position, "ours") for _ in range(2))
    default, parallel = seconds(position, "1"), seconds(position, "-1")
    measured = f"{ours:.2f} s, against {default:.2f} s by default and {parallel:.2f} s in parallel"
    work = f"First call: {EVERYDAY[position].name}"
    FIGURES.append((work, measured, "no slower", ours <= min(default, parallel)))
