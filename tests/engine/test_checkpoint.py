import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cvkernel as cvk
from cvkernel.engine.checkpoint.code_hashing import hash_code
from cvkernel.engine.checkpoint.data_hashing import hash_data
from tests.engine.adapters import Logged
from tests.scripts import run_script

X = np.random.default_rng(0).normal(size=(200, 4))
Y = X.sum(axis=1)
ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path, fit_log):
    def run(model=None, **changes):
        """Return the result, and how many fits it took."""
        before = len(list(fit_log.iterdir()))
        options = {
            "X": X,
            "y": Y,
            "cv": 8,
            "X_test": X[:5],
            "checkpoint": tmp_path / "saved",
            "n_jobs": 1,
        }
        return cvk.evaluate(model or Logged(), **options | changes), len(
            list(fit_log.iterdir())
        ) - before

    return run


def saved(tmp_path):
    return sorted((tmp_path / "saved").glob("*/*.fit"))


def assert_same_result(left, right):
    assert left.scores.equals(right.scores)
    for output in (lambda r: r.oof, lambda r: r.test_pred, lambda r: r.predict(X)):
        np.testing.assert_array_equal(output(left), output(right))


@pytest.mark.parametrize(
    ("finished", "how"),
    [(0, signal.SIGKILL), (1, signal.SIGKILL), (5, signal.SIGKILL), (3, signal.SIGINT)],
)
def test_a_killed_run_resumes(run, tmp_path, finished, how):
    script = f"""
import signal, numpy as np, cvkernel as cvk
from tests.engine.adapters import Logged
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(200, 4))
cvk.evaluate(Logged(), X, X.sum(axis=1), cv=8, X_test=X[:5], n_jobs=1,
             checkpoint={str(tmp_path / "saved")!r})
"""
    with subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=ROOT,
        env=os.environ | {"FIT_SECONDS": "0.25"},
        stderr=subprocess.DEVNULL,
    ) as child:
        while child.poll() is None and not (
            (tmp_path / "saved").exists() and len(saved(tmp_path)) >= finished
        ):
            time.sleep(0.005)
        child.send_signal(how)
    done = len(saved(tmp_path))
    assert finished <= done < 8
    resumed, fits = run()
    assert fits == 8 - done
    assert_same_result(resumed, run(checkpoint=None)[0])


def test_a_failed_run_keeps_its_finished_folds(run, monkeypatch):
    monkeypatch.setenv("FAIL_AFTER", "3")
    with pytest.raises(cvk.FitError, match="out of luck"):
        run()
    monkeypatch.delenv("FAIL_AFTER")
    assert run()[1] == 5


def test_a_new_metric_or_new_test_rows_need_no_refit(run):
    run()
    options = {"scoring": {"a": "max_error", "b": lambda model, X, y: model[0]}, "X_test": X[5:9]}
    result, fits = run(**options)
    assert fits == 0
    assert_same_result(result, run(checkpoint=None, **options)[0])
    assert run(final="refit")[1] == 1


@pytest.mark.parametrize(
    "change",
    [
        {"X": X + (np.arange(200) == 77)[:, None] * 1e-9},
        {"y": Y * 2},
        {"sample_weight": abs(Y)},
        {"seed": 1, "cv": cvk.make_folds(200, 8)},
        {"cv": cvk.KFold(8)},
        {"model": Logged(2.0)},
        {"fit_params": {"depth": 2}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_stale_folds_are_never_used_and_never_deleted(run, change):
    run()
    assert run(**change)[1] == 8
    assert run()[1] == 0


def test_a_damaged_file_is_refitted(run, tmp_path):
    whole, _ = run()
    first, second, third = saved(tmp_path)[:3]
    first.write_bytes(first.read_bytes()[:-9])
    second.write_bytes(b"")
    third.write_bytes(third.read_bytes()[:-20] + bytes(20))
    resumed, fits = run()
    assert fits == 3
    assert_same_result(resumed, whole)


def test_models_that_were_not_kept_are_fitted_when_wanted(run):
    run(keep_models=False)
    assert run(keep_models=False)[1] == 0
    assert run()[1] == 8


def test_a_full_disk_is_a_clear_error(run, tmp_path):
    run(checkpoint=None)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        with pytest.raises(OSError, match="make room") as caught:
            run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert str(tmp_path) in str(caught.value)
    assert list((tmp_path / "saved").glob("*/*")) == []


def test_two_runs_can_share_a_folder(run):
    with ThreadPoolExecutor(3) as pool:
        results = [result for result, _ in pool.map(lambda _: run(), range(3))]
    resumed, fits = run()
    assert fits == 0
    for result in results:
        assert_same_result(result, resumed)


BUILD = """
SIZE = {size}
CALLS = []
class Layer:
    made = 0
    def __init__(self):
        super().__init__()
        Layer.made += 1
        self.kind = {kind!r}
def helper(x={default}):
    return x {operator} SIZE
def build():
    CALLS.append(1)
    return [Layer() for _ in range(helper())]
"""


def built(**changes):
    names = {"__name__": "__main__"}
    exec(
        BUILD.format(**{"size": 2, "kind": "relu", "default": 1, "operator": "+"} | changes), names
    )
    return names["build"]


@pytest.mark.parametrize(
    "change", [{"size": 3}, {"kind": "tanh"}, {"default": 2}, {"operator": "*"}], ids=str
)
def test_the_key_covers_code_but_not_its_logs(change):
    build = built()
    key = hash_code(build)
    build()
    assert key == hash_code(build) == hash_code(built()) != hash_code(built(**change))


def test_the_key_covers_a_lambda_in_a_pipeline():
    def pipeline(power):
        return make_pipeline(FunctionTransformer(lambda X: X**power), Lasso())

    assert hash_code(pipeline(2)) == hash_code(pipeline(2)) != hash_code(pipeline(3))


def test_the_key_is_the_same_in_another_process():
    script = """
import pandas as pd, polars as pl
from catboost import CatBoostClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from cvkernel.engine.checkpoint.data_hashing import hash_data
from cvkernel.engine.checkpoint.code_hashing import hash_code
table = {"a": ["x", None, "y"] * 9, "b": [0.5, 1, None] * 9}
step = FunctionTransformer(lambda X: X in {"a", "b", "c"})
print(hash_data([pd.DataFrame(table), pl.DataFrame(table, strict=False)]))
print(hash_code([make_pipeline(step, RandomForestClassifier()), CatBoostClassifier(depth=2)]))
"""
    keys = [run_script(script, PYTHONHASHSEED=seed) for seed in "12"]
    assert keys[0] == keys[1]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_the_key_covers_every_cell_and_name_of_a_table(table):
    keys = {
        hash_data([table(columns)])
        for columns in ({"a": ["x", "y"]}, {"a": ["x", "z"]}, {"b": ["x", "y"]}, {"a": ["x", None]})
    }
    assert len(keys) == 4


@pytest.mark.parametrize(
    "code",
    [
        "import functools\n@functools.cache\ndef size(): return {}\ndef f(): return size()",
        "K = {}\ndef f(table): return table.eval('a * @K')",
        "COLUMNS = [{}]\ndef f():\n    COLUMNS.append(9)\n    return COLUMNS",
        "def f():\n    from my_features import pick\n    return pick()",
    ],
)
def test_the_key_covers_what_code_reaches_indirectly(code, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def key(value):
        (tmp_path / "my_features.py").write_text(f"def pick(): return {value}")
        monkeypatch.delitem(sys.modules, "my_features", raising=False)
        names = {"__name__": "__main__"}
        exec(code.format(value), names)
        return hash_code(names["f"])

    assert key(1) == key(1) != key(2)


def test_the_key_covers_the_index():
    assert (
        len(
            {
                hash_data([pd.DataFrame({"a": [1, 2]}, index)])
                for index in (None, [5, 6], ["x", "y"])
            }
        )
        == 3
    )
