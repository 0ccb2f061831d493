import hashlib
import os
import pickle
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cvkernel as cvk
from tests.engine.adapters import Logged
from tests.scripts import run_script

X = np.random.default_rng(0).normal(size=(200, 4))
Y = X.sum(axis=1)
ROOT = Path(__file__).parents[3]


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
    ("finished", "how"), [(0, "kill"), (1, "kill"), (5, "kill"), (3, "Ctrl-C")]
)
@pytest.mark.slow
def test_a_killed_run_resumes(run, tmp_path, finished, how):
    if how == "Ctrl-C" and sys.platform == "win32":
        pytest.skip("Ctrl-C can't be sent to one process")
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
        if how == "kill":
            child.kill()
        else:
            child.send_signal(signal.SIGINT)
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
        {"y": pd.Series(Y)},
        {"y": Y[:, None]},
        {"groups": np.arange(200), "cv": cvk.make_folds(200, 8)},
        {"early_stopping": cvk.EarlyStopping(0.3)},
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
    resource = pytest.importorskip("resource")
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


def test_a_folder_with_a_long_path_resumes(run, tmp_path):
    folder = tmp_path.joinpath(*["données 類" * 10] * 3)
    assert [run(checkpoint=folder)[1] for _ in range(2)] == [8, 0]


def test_two_runs_can_share_a_folder(run):
    with ThreadPoolExecutor(3) as pool:
        results = [result for result, _ in pool.map(lambda _: run(), range(3))]
    resumed, fits = run()
    assert fits == 0
    for result in results:
        assert_same_result(result, resumed)


def test_a_file_from_an_older_version_or_another_fold_is_refitted(run, tmp_path):
    whole, _ = run()
    first, second, third = saved(tmp_path)[:3]
    payload = pickle.dumps(({"candidate": 0, "fold": 0}, None, "", ("values",)))
    old = tmp_path / "saved" / ("0" * 32) / "fold-0.fit"
    old.parent.mkdir()
    for file in (first, old):
        file.write_bytes(hashlib.sha256(payload).digest() + payload)
    second.write_bytes(third.read_bytes())
    resumed, fits = run()
    assert fits == 2
    assert re.search(r"6 .*resumed|[Rr]esumed.* 6", str(resumed.summary()))
    assert old.exists()
    assert_same_result(resumed, whole)


def test_versions_and_global_settings_are_in_the_key(run, monkeypatch):
    torch = pytest.importorskip("torch")
    run()
    with sklearn.config_context(transform_output="pandas"):
        assert run()[1] == 8
    with sklearn.config_context(display="text"):
        assert run()[1] == 0
    torch.set_default_dtype(torch.float64)
    try:
        assert run()[1] == 8
    finally:
        torch.set_default_dtype(torch.float32)
    monkeypatch.setattr(cvk, "__version__", "99")
    assert run()[1] == 8


def test_a_scorer_that_fails_on_a_saved_model_names_its_fold(run):
    run()
    with pytest.raises(cvk.FitError, match="division by zero"):
        run(scoring=lambda model, X, y: 1 / 0)


def test_an_object_that_cannot_be_hashed_is_refused_until_it_is_named(run, tmp_path, fit_log):
    with closing(sqlite3.connect(":memory:")) as database:

        class Querying(Logged):
            def fit(self, fold):
                return super().fit(fold) + database.execute("select 1").fetchone()[0]

        def fits(name, scale=1.0):
            folder = cvk.CheckpointFolder(tmp_path / "saved", names={name: database})
            return run(Querying(scale), checkpoint=folder)[1]

        with pytest.raises(TypeError, match=r"Connection.*database in .*fit.*CheckpointFolder"):
            run(Querying())
        assert not list(fit_log.iterdir())
        assert [fits("May"), fits("May"), fits("June"), fits("May", 2.0)] == [8, 0, 8, 8]


@pytest.mark.parametrize("names", [{"count": 0}, {"nothing": None}, {len: "length"}, [len]])
def test_names_must_be_texts_for_distinct_objects(names):
    with pytest.raises((TypeError, ValueError), match="names"):
        cvk.CheckpointFolder("folds", names)


CELL = """
import time
import numpy as np
import cvkernel as cvk
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

started, SHIFT, COLUMNS = time.time(), 1.0, {"a", "b", "c"}
X = np.random.default_rng(0).normal(size=(40, 2))

class Shifted(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_ = cvk.GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2).fit(X, y)
        self.link_ = lambda values: values + SHIFT * len(COLUMNS)
        return self

    def predict(self, X):
        return self.link_(self.inner_.predict(X)) + SHIFT
"""


def stamps(folder):
    return {file: file.stat().st_ino for file in folder.glob("*/*.fit")}


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Run a cell, and return the variables and the number of folds that it saved."""
    monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
    main.folder = tmp_path

    def run_cell(source):
        before = stamps(tmp_path)
        exec(source, vars(main))
        return main, len(stamps(tmp_path).items() - before.items())

    return run_cell


def test_a_notebook_resumes_and_then_still_follows_its_variables(notebook):
    call = "result = cvk.evaluate(Shifted(), X, X[:, 0], cv=2, checkpoint=folder, n_jobs=1)"
    cells = [CELL + call, call, call, "started = (n for n in ())\n" + call, CELL + call, call]
    assert [notebook(cell)[1] for cell in cells] == [2, 0, 0, 0, 0, 0]
    before = notebook("")[0].result.oof
    main, saves = notebook("SHIFT = 2.0\n" + call)
    assert saves == 2
    np.testing.assert_allclose(main.result.oof, before + 4)


def test_a_notebook_with_a_tokenizer_resumes(notebook):
    pytest.importorskip("transformers")
    setup = """
import cvkernel as cvk
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

words = Tokenizer(models.WordLevel({"[PAD]": 0, "?": 1, "good": 2, "bad": 3}, "?"))
words.pre_tokenizer = pre_tokenizers.Whitespace()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]")

def encode(texts):
    return tokenizer(texts, padding="max_length", truncation=True, max_length=3)["input_ids"]

model = make_pipeline(FunctionTransformer(encode), Lasso())
"""
    call = """
cvk.evaluate(model, ["good", "bad film"] * 5, [1.5, 0] * 5, cv=2, checkpoint=folder, n_jobs=1)
"""
    edits = ["tokenizer('good')", "tokenizer.add_tokens('film')", "tokenizer.padding_side = 'left'"]
    assert [notebook(cell + call)[1] for cell in (setup, "", *edits)] == [2, 0, 0, 2, 2]


@pytest.mark.slow
def test_an_unchanged_script_resumes_in_a_new_process(tmp_path):
    pytest.importorskip("catboost"), pytest.importorskip("polars")
    script = f"""{CELL}
import pandas as pd, polars as pl
from catboost import CatBoostRegressor
log = open({str(tmp_path / "log")!r}, "a")
table = pd.DataFrame(X, columns=["a", "b"]).assign(c=pd.Categorical(["x", "y"] * 20))
booster = CatBoostRegressor(iterations=2, cat_features=["c"], verbose=0)
for model, data in [(Shifted(), X), (booster, table), (Ridge(), pl.DataFrame(X))]:
    result = cvk.evaluate(model, data, X[:, 0], cv=2, checkpoint={str(tmp_path)!r}, n_jobs=1)
    print(result.predict(data).tolist())
"""
    first, files = run_script(script, PYTHONHASHSEED="1"), stamps(tmp_path)
    assert run_script(script, PYTHONHASHSEED="2") == first
    assert len(files) == 6
    assert stamps(tmp_path) == files


def test_the_settings_that_a_subclass_adds_to_an_adapter_are_in_the_key(tmp_path):
    class Scaled(cvk.adapters.SklearnAdapter):
        def __getstate__(self):
            return super().__getstate__() | {"scale": self.scale}

        def fit_fold(self, fold):
            return super().fit_fold(replace(fold, X=fold.X * self.scale))

    def oof(scale, folder):
        adapter = Scaled(Lasso(0.1))
        vars(adapter)["scale"] = scale
        return cvk.evaluate(adapter, X, Y, checkpoint=folder, n_jobs=1).oof

    first = oof(1, tmp_path)
    assert not np.allclose(first, oof(3, None))
    np.testing.assert_array_equal(oof(3, tmp_path), oof(3, None))


def test_a_search_refuses_any_candidate_before_its_first_fit(tmp_path, fit_log):
    state = threading.local()
    scales = [1.0, 2.0, lambda: state.scale]
    with pytest.raises(TypeError, match="CheckpointFolder"):
        cvk.search(Logged(), {"scale": scales}, X, Y, checkpoint=tmp_path / "saved", n_jobs=1)
    assert not list(fit_log.iterdir())


def test_a_lambda_in_a_pipeline_is_in_the_key(tmp_path):
    def oof(power, folder):
        model = make_pipeline(FunctionTransformer(lambda X: X**power), Lasso(0.1))
        return cvk.evaluate(model, X, Y, checkpoint=folder, n_jobs=1).oof

    oof(1, tmp_path)
    np.testing.assert_array_equal(oof(3, tmp_path), oof(3, None))


def test_a_function_that_mentions_the_package_can_be_pickled(notebook):
    main, _ = notebook("import cvkernel as cvk\nf = lambda: cvk.metrics.accuracy_score([1], [1])")
    assert pickle.loads(cloudpickle.dumps(main.f))() == 1
