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
import psutil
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
from cvkernel.contract.capabilities import learner_of
from cvkernel.contract.job import Job
from cvkernel.contract.seeds import derive_seed
from cvkernel.engine.backends.allocation import Budget, allocate, read_budget
from cvkernel.engine.batches import make_batches
from cvkernel.kernels.threads import join_all, machine_cores, map_threads, usable_cores
from cvkernel.limits import cgroup_limits, free_memory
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
@pytest.mark.slow
def test_runs_repeat_on_threads(model):
    expected = scores_of(model, n_jobs=1)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: scores_of(model), range(3))) == [expected] * 3
        assert scores_of(model, executor=pool) == expected


@pytest.mark.slow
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
        thread_safe = True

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


def most_at_once(fits):
    return max(sum(start <= moment < end for *_, start, end in fits) for _, _, moment, _ in fits)


@several_cores
def test_slow_fits_overlap_within_the_budget(fit_log, monkeypatch):
    monkeypatch.setenv("FIT_SECONDS", "0.2")
    result = cvk.evaluate(SafeLogged(), X, VALUES, n_jobs=2)
    fits = logged_fits(fit_log)
    assert {fit[:2] for fit in fits} == {(os.getpid(), 1)}
    assert most_at_once(fits) == 2
    monkeypatch.delenv("FIT_SECONDS")
    np.testing.assert_allclose(result.oof, cvk.evaluate(SafeLogged(), X, VALUES, n_jobs=1).oof)


@several_cores
def test_the_last_folds_share_the_whole_machine(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = usable_cores()
    seeds = [derive_seed(0, fold) for fold in range(2 * cores + 1)]
    rounds = threading.Barrier(cores, timeout=60), threading.Barrier(cores + 1, timeout=60)

    class Meeting(MeanAdapter):
        thread_safe = True

        def fit(self, fold):
            rounds[seeds.index(fold.seed) >= cores].wait()
            return float(fold.threads)

    assert cvk.evaluate(Meeting(), X, VALUES, cv=len(seeds)).models == [1] * len(seeds)


def test_after_a_tiny_fit_the_rest_stay_on_the_callers_thread(monkeypatch):
    monkeypatch.setattr("cvkernel.engine.backends.placement._TINY_SECONDS", (60, 60))

    class Where(MeanAdapter):
        thread_safe = True

        def fit(self, fold):
            return float(threading.current_thread() is threading.main_thread())

    assert cvk.evaluate(Where(), X, VALUES).models[1:] == [1] * 4


@pytest.mark.parametrize(
    ("n_folds", "budget", "n_bytes", "own", "expected"),
    [
        (5, Budget(2, 2), 1, {}, (2, 1, 2)),
        (5, Budget(2, -1), 1, {}, (2, 1, 3)),
        (10, Budget(8, -1), 1, {}, (8, 1, 10)),
        (5, Budget(16, -1), 1, {}, (5, 3, 5)),
        (5, Budget(8, 8), 10**14, {}, (1, 8, 1)),
        (5, Budget(8, -1), 1, {"threads": 4}, (2, 4, 2)),
        (5, Budget(8, 8), 10**14, {"threads": 2}, (1, 2, 1)),
        (5, Budget(8, 8), 1, {"exclusive": True}, (1, 8, 1)),
        (5, Budget(8, 8), 1, {"exclusive": True, "threads": 2}, (1, 2, 1)),
    ],
)
def test_cores_are_shared_out_by_the_job_and_the_memory(
    n_folds, budget, n_bytes, own, expected, monkeypatch
):
    monkeypatch.setattr("cvkernel.engine.backends.allocation.machine_cores", lambda: budget.cores)
    job = Job(np.broadcast_to(np.int8(0), (10, n_bytes)), None, cvk.make_folds(10, n_folds), ())
    learner = learner_of(MeanAdapter()).changed(**own)
    assert allocate(job, make_batches(job, {0: learner}, job.folds, True), budget) == expected


@several_cores
def test_omp_num_threads_bounds_auto_but_not_a_number(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert [read_budget(n_jobs).cores for n_jobs in ("auto", 2, -1)] == [1, 2, machine_cores()]
    monkeypatch.setenv("OMP_NUM_THREADS", "")
    assert read_budget("auto").cores == machine_cores()


@pytest.mark.parametrize(
    ("membership", "top", "name", "unlimited"),
    [
        ("0::/slurm/job/step", "", "memory.max", "max"),
        ("5:cpu:/other\n4:memory:/slurm/job/step", "memory", "memory.limit_in_bytes", 2**62),
    ],
)
def test_a_memory_limit_on_an_enclosing_cgroup_counts(membership, top, name, unlimited, tmp_path):
    groups = tmp_path / "sys/fs/cgroup" / top
    files = {
        tmp_path / "proc/self/cgroup": membership,
        groups / "slurm/job/step" / name: unlimited,
        groups / "slurm/job" / name: 4096,
        groups / "other" / name: 1024,
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    assert min(cgroup_limits(tmp_path)) == 4096


def test_the_pages_of_a_memmap_count_as_free(tmp_path, monkeypatch):
    size = 200_000_000
    monkeypatch.setattr("cvkernel.limits.total_memory", lambda: own + size)
    own = psutil.Process().memory_info().rss
    before = free_memory()
    mapped = np.memmap(tmp_path / "X", np.uint8, "w+", shape=size)
    assert not mapped.any()
    assert free_memory() > before - size / 2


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


@pytest.mark.parametrize("cores", [None, "1"])
@pytest.mark.parametrize("model", ["SVC(C=1000)", "CatBoostClassifier(100_000, verbose=0)"])
@pytest.mark.slow
def test_ctrl_c_ends_a_script_cleanly_while_a_fit_is_running(model, cores, tmp_path, monkeypatch):
    if "CatBoost" in model:
        pytest.importorskip("catboost")
    if cores:
        monkeypatch.setenv("OMP_NUM_THREADS", cores)
    script = f"""
import atexit, faulthandler, os, signal, sys, threading, time, traceback
faulthandler.dump_traceback_later(140, exit=True)  # a hang fails with every stack
log = open({str(tmp_path / "log")!r}, "w")
atexit.register(log.write, "the last words")
import numpy as np, cvkernel as cvk
from {"sklearn.svm" if "SVC" in model else "catboost"} import {model.partition("(")[0]}

def is_fitting():
    stacks = map(traceback.walk_stack, sys._current_frames().values())
    return any(frame.f_code.co_name == "fit" for stack in stacks for frame, _ in stack)

def press_ctrl_c():
    while not is_fitting():
        time.sleep(0.1)
    time.sleep(1.5)
    signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
rng = np.random.default_rng(0)
X, y = rng.random((60_000, 20)), rng.integers(0, 2, 60_000)
threading.Thread(target=press_ctrl_c, daemon=True).start()
cvk.evaluate({model}, X, y)
"""
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=150)
    interrupted = (signal.SIGINT, 0xC000013A) if sys.platform == "win32" else (-signal.SIGINT,)
    assert child.returncode in interrupted, child.stderr  # the fits would take many minutes
    assert (tmp_path / "log").read_text() == "the last words"


@pytest.fixture
def press_ctrl_c():
    """From another thread, this wakes no wait of the caller's, just as on Windows."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("n_rows", [50, len(X)], ids=["on the caller", "on another thread"])
def test_ctrl_c_stops_a_fit_in_python_and_the_next_run_is_unharmed(n_rows, press_ctrl_c):
    ended = threading.Event()

    class Endless(MeanAdapter):
        def fit(self, fold):
            try:
                press_ctrl_c()
                while True:
                    time.sleep(np.random.random() / 100)
            finally:
                ended.set()

    class Drawing(MeanAdapter):
        def fit(self, fold):
            return np.random.random()

    data = X[:n_rows], VALUES[:n_rows]
    expected = cvk.evaluate(Drawing(), *data).models
    with pytest.raises(KeyboardInterrupt):
        cvk.evaluate(Endless(), *data)
    assert ended.wait(60)
    assert cvk.evaluate(Drawing(), *data, n_jobs=1).models == expected


def test_ctrl_c_is_heard_while_an_executor_fits(press_ctrl_c):
    heard, ended = threading.Event(), threading.Event()

    def train(fold):
        if not heard.is_set():
            time.sleep(0.1)  # by which time the caller waits
            press_ctrl_c()
            heard.wait(30)
        ended.set()

    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyboardInterrupt):
            cvk.evaluate(train, X, VALUES, cv=2, executor=pool)
        assert not ended.is_set()
        heard.set()


def test_ctrl_c_is_heard_while_waiting_for_a_thread(press_ctrl_c):
    heard = threading.Event()
    thread = threading.Timer(0.1, lambda: (press_ctrl_c(), heard.wait(30)))
    with pytest.raises(KeyboardInterrupt):
        thread.start()
        join_all([thread])
    assert thread.ident in sys._current_frames()
    heard.set()


@several_cores
def test_ctrl_c_leaves_the_kernels_other_threads_nothing_more_to_do():
    def work(item):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        time.sleep(0.01)
        done.append(item)

    done = []
    with pytest.raises(KeyboardInterrupt):
        map_threads(work, range(2000))
    assert len(done) < 1000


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
def test_an_exclusive_model_fits_alone_in_a_pipeline_too(fit_log, monkeypatch):
    class Exclusive(SafeLogged):
        exclusive, threads = True, 1

    monkeypatch.setenv("FIT_SECONDS", "0.05")
    cvk.evaluate(make_pipeline(StandardScaler(), Exclusive()), X, VALUES, cv=4)
    spans = sorted(fit[2:] for fit in logged_fits(fit_log))
    assert all(end <= start for (_, end), (start, _) in pairwise(spans))
