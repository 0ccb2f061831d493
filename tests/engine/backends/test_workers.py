"""A fit in another process sees what the caller sees, or it runs in the caller's."""

import _thread
import functools
import gc
import importlib
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import gauss
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import pytest
import sklearn
from hypothesis import given
from hypothesis.extra.numpy import basic_indices
from numpy.random import normal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

import cvkernel as cvk
from cvkernel.engine.backends.memmaps import reduce_mapped
from cvkernel.kernels.threads import allowed_cores

pytestmark = [pytest.mark.slow, pytest.mark.skipif(allowed_cores() < 2, reason="needs two cores")]
X = np.random.default_rng(0).normal(size=(60, 3))
Y = X.sum(axis=1)
MODULE = """
import functools

LEVEL = {level}

@functools.cache
def double(value):
    return 2 * value

class Base:
    @functools.cached_property
    def first_level(self):
        return LEVEL

    def level(self):
        return double(self.first_level)

class Model(Base):
    pass
"""


@dataclass
class Probe:
    """Its fitted model is what `look(fold)` gave."""

    look: Any
    task = "regression"

    def fit(self, fold):
        return os.getpid(), self.look(fold)

    def predict(self, fitted, X):
        return np.zeros(len(X))


def probe(look, X=X, n_jobs=2, **options):
    """Return each fold's finding, and whether they were made in another process."""
    result = cvk.evaluate(Probe(look), X, np.zeros(len(X)), cv=3, n_jobs=n_jobs, **options)
    pids, found = zip(*result.models, strict=True)
    assert os.getpid() not in pids or set(pids) == {os.getpid()}
    return list(found), os.getpid() not in pids


def in_workers(look, X=X):
    found, is_away = probe(look, X)
    assert is_away
    return found


def beside_workers(look, X=X):
    """Return the findings of a run that asked for workers, and must have kept from using them."""
    found, is_away = probe(look, X)
    assert not is_away
    return found


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder := tmp_path_factory.mktemp("code"))
        patch.setattr(sys, "dont_write_bytecode", True)
        yield folder


@pytest.fixture(autouse=True)
def mine(folder):
    """A module of the user's own, in a folder that has no `__init__`."""
    (folder / "project").mkdir(exist_ok=True)
    (folder / "project/mine.py").write_text(MODULE.format(level=1))
    importlib.invalidate_caches()
    yield importlib.import_module("project.mine")
    del sys.modules["project"], sys.modules["project.mine"]


@pytest.fixture(scope="module")
def executor():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["workers", "executor"])
def elsewhere(request):
    if request.param == "workers":
        return in_workers
    return lambda look: probe(look, n_jobs=1, executor=request.getfixturevalue("executor"))[0]


def test_a_module_is_seen_as_it_is_now(mine, folder, elsewhere):
    project = sys.modules["project"]

    def look(fold):
        return mine.Model().level(), project.mine.LEVEL

    mine.LEVEL = 5
    assert elsewhere(look) == [(10, 5)] * 3
    (folder / "project/mine.py").write_text(MODULE.format(level=22))
    assert elsewhere(look) == [(10, 5)] * 3
    importlib.reload(mine)
    assert elsewhere(look) == [(44, 22)] * 3
    mine.Model.level = lambda self: 0
    assert elsewhere(look) == [(0, 22)] * 3
    del mine.Model.level
    assert elsewhere(look) == [(44, 22)] * 3


def test_models_come_back_as_the_callers_classes_and_leave_them_whole(mine, elsewhere):
    method = mine.Base.level
    models = elsewhere(lambda fold: mine.Model())
    assert [type(model) for model in models] == [mine.Model] * 3
    assert mine.Base.level is method
    mine.LEVEL = 4
    assert [model.level() for model in models] == [8] * 3


def test_an_annotated_named_tuple_travels_both_ways():
    class Config(NamedTuple):
        alpha: float = 1.0

    assert [(type(found), *found) for found in in_workers(lambda fold: Config())] == [
        (Config, 1)
    ] * 3


def test_a_fit_that_imports_a_module_of_the_user_stays_here(mine):
    mine.LEVEL = 5
    assert beside_workers(lambda fold: importlib.import_module("project.mine").LEVEL) == [5] * 3


def test_a_class_that_an_executors_fit_imports_comes_back_as_the_callers(mine, executor):
    def look(fold):
        return importlib.import_module("project.mine").Model()

    assert {type(model) for model in probe(look, executor=executor)[0]} == {mine.Model}


def test_library_settings_travel_and_do_not_linger(elsewhere):
    def look(fold):
        option = pd.get_option("mode.string_storage")
        return np.geterr()["divide"], sklearn.get_config()["transform_output"], option

    before = look(None)
    with (
        np.errstate(divide="raise"),
        sklearn.config_context(transform_output="pandas"),
        pd.option_context("mode.string_storage", "python"),
    ):
        assert elsewhere(look) == [("raise", "pandas", "python")] * 3
        with ThreadPoolExecutor(1) as pool:
            assert probe(look, executor=pool)[0] == [("raise", "pandas", "python")] * 3
    assert elsewhere(look) == [before] * 3


def test_the_global_generators_are_seeded_under_any_name(elsewhere):
    def look(fold):
        return gauss(0, 1), normal()

    found = elsewhere(look)
    assert found == probe(look, n_jobs=1)[0]
    assert len(set(found)) == 3


def test_warnings_reach_the_caller_and_its_filters_the_fit(elsewhere):
    class Odd(UserWarning):
        def __init__(self, what, seed):
            super().__init__(f"{what} {seed}")

    def look(fold):
        try:
            warnings.warn(Odd("odd", fold.seed), stacklevel=1)
        except Odd:
            return "raised"
        return f"odd {fold.seed}"

    with pytest.warns(Odd) as caught:
        found = elsewhere(look)
    assert sorted(str(warning.message) for warning in caught[-3:]) == sorted(found)
    with warnings.catch_warnings(action="error", category=Odd):
        assert elsewhere(look) == ["raised"] * 3


def test_what_another_process_would_do_differently_stays_here():
    generator = np.random.default_rng(0)
    drawn = beside_workers(lambda fold: generator.random())
    assert drawn == np.random.default_rng(0).random(3).tolist()
    assert beside_workers(lambda fold: hash("word")) == [hash("word")] * 3


def test_what_cannot_be_pickled_stays_here_or_is_refused(executor):
    lock = threading.Lock()
    assert beside_workers(lambda fold: lock.locked()) == [False] * 3
    assert len(beside_workers(lambda fold: threading.Lock())) == 3
    with pytest.raises(TypeError, match=r"needs the model.*pickled.*lock"):
        probe(lambda fold: lock.locked(), executor=executor)


def test_only_a_failure_that_also_happens_here_counts():
    caller, last = os.getpid(), probe(lambda fold: fold.seed, n_jobs=1)[0][-1]
    assert beside_workers(lambda fold: 1 / (os.getpid() == caller)) == [1] * 3
    with pytest.raises(cvk.FitError, match="fold 2: ZeroDivisionError"):
        probe(lambda fold: 1 / (fold.seed != last))


def test_a_patch_on_a_library_travels_and_does_not_linger(elsewhere):
    def look(fold):
        return statistics.fmean([1]), SGDClassifier().get_params()["alpha"]

    get_params = SGDClassifier.get_params

    @functools.wraps(statistics.fmean)
    def fmean(values):
        return 100

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(statistics, "fmean", fmean)
        patch.setattr(SGDClassifier, "get_params", lambda self: get_params(self) | {"alpha": 7})
        assert elsewhere(look) == [(100, 7)] * 3
    assert elsewhere(look) == [(1, 1e-4)] * 3


@pytest.mark.parametrize("share_work", [False, True])
def test_text_pipelines_give_the_same_models_in_workers(share_work):
    words = np.random.default_rng(0).integers(0, 300, (1500, 30))
    texts, y = [" ".join(f"w{word}" for word in row) for row in words], words[:, 0] < 150
    model = make_pipeline(CountVectorizer(), SGDClassifier(random_state=np.random.RandomState(0)))
    here, away = (cvk.evaluate(model, texts, y, n_jobs=n, share_work=share_work) for n in (1, 2))
    np.testing.assert_array_equal(away.oof_decision, here.oof_decision)


def test_a_memmap_is_read_as_the_caller_reads_it(tmp_path):
    def look(fold):
        return np.asarray(fold.X).sum()

    np.save(tmp_path / "x.npy", X)
    mapped, edited = (np.load(tmp_path / "x.npy", mode) for mode in "rc")
    edited[:, 0] = 7
    for view in (mapped, mapped[::-1, 1:], pd.DataFrame(mapped, copy=False), edited):
        assert in_workers(look, view) == pytest.approx(probe(look, view, n_jobs=1)[0])
    if sys.platform == "win32":  # where a mapped file can't be replaced
        return
    np.save(tmp_path / "other.npy", X + 1)
    (tmp_path / "other.npy").replace(tmp_path / "x.npy")
    assert in_workers(look, mapped) == pytest.approx(probe(look, n_jobs=1)[0])


def test_a_run_lets_go_of_its_own_file_and_of_the_users(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    np.save(tmp_path / "x.npy", X)
    files = in_workers(lambda fold: len(list(tmp_path.iterdir())), np.load(tmp_path / "x.npy", "r"))
    gc.collect()
    (tmp_path / "x.npy").unlink()
    assert (files, list(tmp_path.iterdir())) == ([2] * 3, [])


@pytest.mark.parametrize("order", "CF")
def test_any_view_of_a_memmap_goes_by_its_file(order, tmp_path):
    np.save(tmp_path / "x.npy", np.asarray(X, order=order))
    mapped = np.load(tmp_path / "x.npy", "r")

    @given(basic_indices(X.shape, min_dims=1))
    def check(index):
        for view in (mapped[index], mapped[index].T) if mapped[index].size else ():
            reopen, place = reduce_mapped(view)
            np.testing.assert_array_equal(reopen(*place), view)

    check()
    reopen, place = reduce_mapped(mapped)
    mapped = None  # or Windows would not replace the file
    np.save(tmp_path / "other.npy", X)
    (tmp_path / "other.npy").replace(tmp_path / "x.npy")
    with pytest.raises(OSError, match="has changed"):
        reopen(*place)


def test_a_run_on_a_thread_that_a_fit_started_does_not_wait_for_that_fit():
    def inner(fold):
        return normal()

    def outer(fold):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(probe, inner, n_jobs=1).result(120)[0], normal()

    expected = probe(inner, n_jobs=1)[0]
    assert probe(outer, n_jobs=1)[0] == [(expected, drawn) for drawn in expected]


def test_such_a_run_goes_ahead_even_if_it_cannot_be_pickled(monkeypatch):
    monkeypatch.setattr("cvkernel.engine.backends.rng_lock._PATIENCE_SECONDS", 0.2)
    lock = threading.Lock()

    def outer(fold):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(probe, lambda fold: lock.locked(), n_jobs=1).result(120)[0]

    with pytest.warns(RuntimeWarning, match="goes ahead"):
        assert probe(outer, n_jobs=1)[0] == [[False] * 3] * 3


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_starts_its_own_workers():
    def parent(fold):
        return os.getppid()

    assert os.getpid() in in_workers(parent)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(os.getpid() not in in_workers(parent))
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert probe(parent)[1]


def test_a_worker_that_dies_is_reported():
    caller = os.getpid()
    with pytest.raises(cvk.FitError, match="worker process died in fold"):
        in_workers(lambda fold: os.getpid() == caller or os._exit(1))


def test_a_worker_that_dies_costs_a_search_one_candidate():
    caller = os.getpid()
    looks = [lambda fold: None] * 5
    looks[2] = lambda fold: os.getpid() == caller or os._exit(1)
    with pytest.warns(UserWarning, match="1 candidates failed.*worker process died"):
        found = cvk.search(Probe(None), {"look": looks}, X, Y, cv=2, n_jobs=2)
    assert (found.table["status"] == "failed").tolist() == [False, False, True, False, False]


def test_workers_end_with_their_parent_and_leave_no_file(tmp_path):
    script = """
import os, time, numpy as np, cvkernel as cvk
def fit(fold):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)
cvk.evaluate(fit, np.eye(9), np.arange(9.0) / 2, n_jobs=2)
"""
    env = os.environ | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as parent:
        workers = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        assert list(tmp_path.glob("cvkernel-*"))
        parent.kill()
        try:
            parent.communicate(timeout=60)  # which waits for all who hold the pipe
        finally:
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
    assert not list(tmp_path.glob("cvkernel-*"))


def test_ctrl_c_ends_the_fits_in_workers_and_the_next_run_is_unharmed(tmp_path):
    def endless(fold):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(600)

    def press_ctrl_c():
        while len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.05)
        _thread.interrupt_main()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press_ctrl_c, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        probe(endless)
    signal.signal(signal.SIGINT, before)
    assert not any(psutil.pid_exists(int(file.name)) for file in tmp_path.iterdir())
    assert in_workers(lambda fold: 1) == [1] * 3


def test_the_environment_and_the_working_directory_are_the_callers(tmp_path, monkeypatch):
    def look(fold):
        return os.environ.get("PROBED"), [path.name for path in Path().iterdir()]

    in_workers(look)
    (tmp_path / "here").touch()
    monkeypatch.setenv("PROBED", "yes")
    monkeypatch.chdir(tmp_path)
    assert in_workers(look) == [("yes", ["here"])] * 3


def test_torchs_default_dtype_travels_even_to_a_fit_that_imports_it():
    torch = pytest.importorskip("torch")

    def look(fold):
        import torch

        layer = torch.nn.Linear(1, 1)
        torch.optim.SGD(layer.parameters())  # which makes up a module that is nobody's
        return layer.bias.detach().numpy()

    torch.set_default_dtype(torch.float64)
    try:
        found, expected = in_workers(look), probe(look, n_jobs=1)[0]
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(found, expected, strict=True)
