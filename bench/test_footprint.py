"""Start-up time, and the memory that is allocated beyond the inputs."""

import os
import subprocess
import sys
import tempfile
import timeit

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge

import cvkernel as cvk
from bench.harness import FIGURES, OURS, Race, allocated, racing
from cvkernel.kernels.gather import gather
from cvkernel.kernels.threads import map_threads

SCRIPT = """
import numpy as np
{imports}
rng = np.random.default_rng(0)
y, score = rng.integers(0, 2, 1000), rng.random(1000)
folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(score, y))
print(round(roc_auc_score(y[folds[0][1]], score[folds[0][1]]), 12))
"""


def start_up(cold):
    def run(splitters, metrics, cold):
        imports = f"from {splitters} import StratifiedKFold; from {metrics} import roc_auc_score"
        with tempfile.TemporaryDirectory() as empty:
            env = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
            command = [sys.executable, "-c", SCRIPT.format(imports=imports)]
            return float(subprocess.run(command, env=env, capture_output=True, check=True).stdout)

    return lambda: {
        OURS: lambda: run("cvkernel", "cvkernel.metrics", cold),
        "scikit-learn": lambda: run("sklearn.model_selection", "sklearn.metrics", False),
    }


test_start_up = racing(
    Race("New process: import, folds, one AUC", start_up(False), goals={"fastest": 1}, seconds=2),
    Race("The same with an empty compile cache", start_up(True), goals={"fastest": 0.2}, seconds=2),
)


def test_stratified_plan():
    y = np.random.default_rng(0).integers(0, 3, 10**8, dtype=np.int32)
    held, peak = (size / len(y) for size in allocated(lambda: cvk.make_folds(len(y), stratify=y)))
    measured = f"holds {held:.2f} bytes per row, peak {peak:.2f}"
    FIGURES.append(
        ("Stratified `make_folds`, 100M", measured, "1 and 6", held < 1.01 and peak <= 6)
    )


def test_contiguous_slices():
    _, peak = allocated(lambda: cvk.make_folds(10**8, 10, shuffle=False).slices())
    FIGURES.append(
        ("Contiguous `.slices()`, 100M", f"{peak:,} bytes", "nothing per row", peak < 1e5)
    )


@pytest.mark.parametrize(
    ("name", "classes", "goal"),
    [
        ("f1_score", 2, 0),
        ("confusion_matrix", 10, 0),
        ("mean_absolute_error", 2, 0),
        ("r2_score", 2, 0),
        ("roc_auc_score", 2, 8),
    ],
)
def test_metric(name, classes, goal):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, classes, 10**7)
    guess = (
        rng.permutation(truth) if name in ("f1_score", "confusion_matrix") else rng.random(10**7)
    )
    per_row = allocated(lambda: getattr(cvk.metrics, name)(truth, guess))[1] / len(truth)
    wanted = "one copy of the scores" if goal else "nothing per row"
    FIGURES.append(
        (f"`{name}`, 10M", f"{per_row:.3f} bytes per row", wanted, per_row < goal + 0.05)
    )


def test_evaluate():
    rng = np.random.default_rng(0)
    X, y = rng.random((200_000, 50)), rng.integers(0, 2, 200_000)

    def copies(folds, n_jobs):
        options = {"cv": folds, "n_jobs": n_jobs, "keep_models": False, "X_test": X[:20_000]}
        return allocated(lambda: cvk.evaluate(DummyClassifier(), X, y, **options))[1] / X.nbytes

    few, many, two = copies(10, 1), copies(100, 1), copies(100, 2)
    measured = (
        f"{few:.2f} copies of `X` at 10 folds, {many:.2f} at 100, {two:.2f} with two fits at once"
    )
    met = max(few, many) < 1.3 and two < 2.4
    FIGURES.append(
        ("`evaluate`, 200,000 × 50", measured, "a training fold per fit, plus predictions", met)
    )


def test_ridge_on_a_memmap(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float64, (10**7, 50))
    rng = np.random.default_rng(0)
    for start in range(0, len(X), 10**6):
        rng.random(out=X[start : start + 10**6])
    y = X[:, 0] + rng.random(len(X))
    share = allocated(lambda: cvk.evaluate(Ridge(), X, y, cv=10))[1] / X.nbytes
    (tmp_path / "X.npy").unlink()
    FIGURES.append(("Ridge on a 10M × 50 memmap", f"{share:.2f} of `X`", "0.25", share <= 0.25))


def test_share_of_memory_bandwidth():
    """Count the bytes that each call must read and write, against two threads that only read."""
    n_rows, rng = 10**7, np.random.default_rng(0)
    truth, guess = rng.integers(0, 2, (2, n_rows))
    classes, (left, right) = rng.integers(0, 10, (2, n_rows)), rng.random((2, n_rows))
    plan, table = cvk.make_folds(n_rows), rng.random((10**6, 20))
    train = cvk.make_folds(len(table))[0][0]

    def rate(bytes_per_row, call):
        return bytes_per_row * n_rows / min(timeit.repeat(call, number=1, repeat=9)) / 1e9

    by_time = cvk.make_time_folds(left)
    limit = rate(16, lambda: map_threads(np.bitwise_or.reduce, [truth, guess]))
    FIGURES.append(
        (
            "Reading two int64 arrays with NumPy, a thread each",
            f"{limit:.0f} GB/s",
            "the reference",
            True,
        )
    )
    for work, size, call in [
        ("Binary counts", 16, lambda: cvk.metrics.f1_score(truth, guess)),
        ("Matching labels", 16, lambda: cvk.metrics.accuracy_score(truth, guess)),
        ("Counts of ten classes", 16, lambda: cvk.metrics.confusion_matrix(*classes)),
        ("Error sums", 16, lambda: cvk.metrics.mean_absolute_error(left, right)),
        ("Log loss", 16, lambda: cvk.metrics.log_loss(truth, left)),
        ("AUC", 16, lambda: cvk.metrics.roc_auc_score(truth, left)),
        ("Row gather", 2 * table.nbytes * 0.8 / n_rows, lambda: gather(table, train)),
        ("Index pairs", 9, lambda: plan[0]),
        ("Index pairs by time", 16, lambda: by_time[-1]),
        ("Stratified assignment", 9, lambda: cvk.make_folds(n_rows, stratify=truth)),
        ("Permutation", 8, lambda: cvk.permutation(n_rows, 0)),
    ]:
        found = rate(size, call)
        FIGURES.append((work, f"{found:.1f} GB/s", f"{found / limit:.0%} of it", True))
