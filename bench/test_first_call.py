"""The first call in a new process, with our import, on a full kernel cache and on an empty one."""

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
    if work.grid:
        cvkernel.search(work.model, work.grid, *inputs[1:], **options)
    else:
        cvkernel.evaluate(*inputs, **options)
else:
    options["n_jobs"] = int(sys.argv[2])
    if work.grid:
        model_selection.GridSearchCV(work.model, work.grid, refit=False, **options).fit(*inputs[1:])
    else:
        model_selection.cross_val_score(*inputs, **options)
print(time.perf_counter() - started)
"""


def seconds(position, side, **env):
    env = (
        os.environ | env | {"PYTHONDONTWRITEBYTECODE": ""}
    )  # an installed package has its bytecode
    command = [sys.executable, "-W", "ignore", "-c", SCRIPT, str(position), side]
    return float(subprocess.run(command, env=env, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("position", [0, 2, 5, 17])
def test_first_call(position):
    ours = min(seconds(position, "ours") for _ in range(2))
    default, parallel = seconds(position, "1"), seconds(position, "-1")
    measured = f"{ours:.2f} s, against {default:.2f} s by default and {parallel:.2f} s in parallel"
    work = f"First call: {EVERYDAY[position].name}"
    FIGURES.append((work, measured, "no slower", ours <= min(default, parallel)))


@pytest.mark.parametrize("position", [0, 2, 3, 4, 6, 8, 11, 13, 14, 17])
def test_empty_cache(position, tmp_path):
    ours = seconds(position, "ours", NUMBA_CACHE_DIR=str(tmp_path), CVKERNEL_COMPILE="")
    default = seconds(position, "1")
    measured = f"{ours:.2f} s, against {default:.2f} s by default"
    work = f"Empty kernel cache: {EVERYDAY[position].name}"
    FIGURES.append((work, measured, "3 s more", ours <= default + 3))
