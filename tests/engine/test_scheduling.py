"""Threads, processes and executors give one result, within the core budget."""

import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import sklearn
import threadpoolctl
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import cvkernel as cvk
from cvkernel.contract.job import Job
from cvkernel.engine.batches import make_batches
from cvkernel.engine.parallel.scheduler import Budget, plan_waves
from cvkernel.kernels.threads import usable_cores
from tests.engine.adapters import Logged, MeanAdapter

X, Y = make_classification(1500, 30, random_state=0)
VALUES = X[:, 0] + 0.5
several_cores = pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")


def scores_of(model, **options):
    result = cvk.evaluate(model, X, Y, **options)
    return (result.oof_decision if result.oof_proba is None else result.oof_proba).tolist()


def logged_fits(folder):
    return [tuple(map(float, file.read_text().split())) for file in folder.iterdir()]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [LinearSVC(dual=True, max_iter=300), RandomForestClassifier(8)], ids=str
)
def test_runs_repeat_on_threads(model):
    expected = scores_of(model, n_jobs=1)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: scores_of(model), range(3))) == [expected] * 3
        assert scores_of(model, executor=pool) == expected


def test_settings_are_left_as_found():
    def state():
        return (
            threadpoolctl.threadpool_info(),
            list(warnings.filters),
            np.random.get_state()[1].tolist(),
        )

    scores_of(LogisticRegression())
    before = state()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: scores_of(LogisticRegression()), range(8)))
    assert state() == before


@several_cores
def test_a_fit_on_another_thread_can_still_limit_blas():
    class Limiter(MeanAdapter):
        def fit(self, fold):
            with threadpoolctl.threadpool_limits(1, "blas"):
                pools = threadpoolctl.threadpool_info()
                return max(pool["num_threads"] for pool in pools if pool["user_api"] == "blas")

    assert cvk.evaluate(Limiter(), X, VALUES, cv=3, n_jobs=2).models == [1, 1, 1]


def test_scikit_learns_configuration_reaches_the_workers():
    with sklearn.config_context(transform_output="pandas"):
        result = cvk.evaluate(make_pipeline(StandardScaler(), LogisticRegression()), X, Y)
    assert all(model[-1].feature_names_in_[0] == "x0" for model in result.models)


@dataclass
class SafeLogged(Logged):
    thread_safe = True


@several_cores
@pytest.mark.parametrize(
    ("adapter", "seconds", "in_one_process"),
    [(SafeLogged(), 0.2, True), (Logged(), 1.2, False)],
    ids=["threads", "processes"],
)
def test_slow_fits_overlap_within_the_budget(
    adapter, seconds, in_one_process, fit_log, monkeypatch
):
    monkeypatch.setenv("FIT_SECONDS", str(seconds))
    result = cvk.evaluate(adapter, X, VALUES, n_jobs=2)
    fits = logged_fits(fit_log)
    assert ({pid for pid, *_ in fits} == {os.getpid()}) == in_one_process
    in_use = [
        sum(threads for _, threads, start, end in fits if start <= moment < end)
        for _, _, moment, _ in fits
    ]
    assert max(in_use) == 2
    assert sorted(threads for _, threads, _, _ in fits) == [1, 1, 1, 1, 2]
    monkeypatch.delenv("FIT_SECONDS")
    np.testing.assert_allclose(result.oof, cvk.evaluate(adapter, X, VALUES, n_jobs=1).oof)


def test_tiny_fits_skip_the_pool(fit_log, monkeypatch):
    monkeypatch.setattr(
        "cvkernel.engine.parallel.processes.workers._paid", 0.0
    )  # as in a new process
    cvk.evaluate(Logged(), X[:50], VALUES[:50])
    assert {pid for pid, *_ in logged_fits(fit_log)} == {os.getpid()}


@several_cores
def test_a_model_that_cannot_be_pickled_runs_one_fit_at_a_time():
    class Locked(MeanAdapter):
        def fit(self, fold):
            time.sleep(0.9)
            return super().fit(fold)

    adapter = Locked()
    adapter.lock = threading.Lock()
    assert cvk.evaluate(adapter, X, VALUES).scores.equals(
        cvk.evaluate(MeanAdapter(), X, VALUES).scores
    )


@pytest.mark.parametrize(
    ("n_folds", "cores", "n_bytes", "expected"),
    [
        (5, 2, 1, [(4, 2, 1), (1, 1, 2)]),
        (5, 16, 1, [(5, 5, 3)]),
        (10, 8, 1, [(8, 8, 1), (2, 2, 4)]),
        (5, 8, 10**14, [(5, 1, 8)]),
    ],
)
def test_cores_are_shared_out_by_the_job_and_the_memory(n_folds, cores, n_bytes, expected):
    job = Job(np.broadcast_to(np.int8(0), (10, n_bytes)), None, cvk.make_folds(10, n_folds), ())
    waves = plan_waves(job, make_batches(job, {0: MeanAdapter()}, job.folds, True), Budget(cores))
    assert [(len(wave.tasks), wave.width, wave.threads) for wave in waves] == expected


def test_a_run_nested_in_a_fit_keeps_to_its_share():
    class Nested(MeanAdapter):
        def fit(self, fold):
            assert usable_cores() == fold.threads
            return cvk.evaluate(MeanAdapter(), fold.X, fold.y).oof.mean()

    assert cvk.evaluate(Nested(), X, VALUES).oof.mean() == pytest.approx(VALUES.mean(), abs=0.01)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_fork_and_on_a_process_executor():
    model = RandomForestClassifier(5)
    expected, context = scores_of(model), multiprocessing.get_context("fork")
    with ProcessPoolExecutor(2, context) as pool:
        assert pool.submit(scores_of, model).result(60) == expected
        assert scores_of(model, executor=pool, scoring=lambda model, X, y: 1.0) == expected
        with pytest.raises(cvk.FitError, match="InvalidParameterError"):
            scores_of(RandomForestClassifier(-1), executor=pool)


@pytest.mark.parametrize("model", ["SVC(C=1000)", "CatBoostClassifier(100_000)"])
def test_ctrl_c_returns_while_a_fit_is_running(model):
    script = f"""
import numpy as np, cvkernel as cvk
from {"sklearn.svm" if "SVC" in model else "catboost"} import {model.partition("(")[0]}
rng = np.random.default_rng(0)
X, y = rng.random((60_000, 20)), rng.integers(0, 2, 60_000)
cvk.evaluate, cvk.make_folds(len(y), stratify=y)[0]
try:
    print("started", flush=True)
    cvk.evaluate({model}, X, y)
except KeyboardInterrupt:
    print("interrupted", flush=True)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as child:
        try:
            assert child.stdout.readline() == "started\n"
            time.sleep(3)
            child.send_signal(signal.SIGINT)
            assert (
                child.communicate(timeout=40)[0] == "interrupted\n"
            )  # the fits would take many minutes
        finally:
            child.kill()


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_only_long_runs_show_a_bar(fit_log, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr("cvkernel.engine.progress._PATIENCE_SECONDS", 60)
    cvk.evaluate(Logged(), X, VALUES)
    assert sys.stderr.getvalue() == ""
    monkeypatch.setattr("cvkernel.engine.progress._PATIENCE_SECONDS", 0.05)
    monkeypatch.setenv("FIT_SECONDS", "0.3")
    cvk.evaluate(Logged(), X, VALUES, n_jobs=1, progress=False, cv=2)
    assert sys.stderr.getvalue() == ""
    cvk.evaluate(Logged(), X, VALUES, n_jobs=1)
    assert "5/5" in sys.stderr.getvalue()


@several_cores
def test_views_of_a_memmap_reach_worker_processes_intact(tmp_path, fit_log, monkeypatch):
    monkeypatch.setattr("cvkernel.engine.parallel.processes.workers.start_up_seconds", lambda: 0)
    monkeypatch.setenv("FIT_SECONDS", "0.1")
    values = np.random.default_rng(0).normal(size=(60_000, 4))
    for name, array in {
        "C": values,
        "F": np.asfortranarray(values),
        "CT": values.T.copy(),
        "FT": values.T,
    }.items():
        np.save(tmp_path / name, array)
    files = {name: np.load(tmp_path / f"{name}.npy", "r") for name in ("C", "F", "CT", "FT")}
    edited = np.load(tmp_path / "C.npy", "c")
    edited[:, 0] *= -1
    views = [
        files["C"],
        files["F"],
        files["CT"].T,
        files["FT"].T,
        edited,
        pd.DataFrame(files["C"], copy=False),
    ]
    for view in [
        *views,
        *(
            files[name][rows]
            for name in "CF"
            for rows in (np.s_[::-1], np.s_[7::2, 1:], np.s_[9:], np.s_[:, 2:])
        ),
    ]:
        assert (
            cvk.evaluate(Logged(0), view, np.asarray(view).sum(axis=1), cv=4).pooled["mae"] < 1e-9
        )
    assert len({pid for pid, *_ in logged_fits(fit_log)}) > 1


@several_cores
def test_an_exclusive_model_fits_alone_in_a_pipeline_too(fit_log, monkeypatch):
    class Exclusive(SafeLogged):
        exclusive = True

    monkeypatch.setenv("FIT_SECONDS", "0.05")
    cvk.evaluate(make_pipeline(StandardScaler(), Exclusive()), X, VALUES, cv=4)
    spans = sorted(fit[2:] for fit in logged_fits(fit_log))
    assert all(end <= start for (_, end), (start, _) in pairwise(spans))
