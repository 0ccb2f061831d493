"""What a call does while its kernels are not compiled."""

import gc
import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression

import cvkernel as cvk
from cvkernel.kernels import background, waiting
from cvkernel.kernels.jit import kernel
from tests.adapters.shortcuts.trees.same_trees import needs_release

X = np.random.default_rng(0).normal(size=(3000, 20))
y = X[:, 0] + X[::-1, 1] > 0
SCRIPT = """
import os, sys, time, numpy as np, psutil, cvkernel as cvk
from sklearn.linear_model import LogisticRegression
from cvkernel.kernels import background
from cvkernel.kernels.linear.passes import dense_steps

X = np.random.default_rng(0).normal(size=(3000, 20))
result = cvk.evaluate(LogisticRegression(), X, X[:, 0] + X[::-1, 1] > 0, scoring="accuracy")
print(result.shortcut, len(dense_steps.stats.cache_misses))
"""


def first_call(cache, then=""):
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "CVKERNEL_COMPILE": ""}
    script = [sys.executable, "-c", SCRIPT + then]
    done = subprocess.run(script, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), done.stderr


@pytest.mark.slow
def test_the_first_call_is_plain_and_says_so_and_the_next_process_has_its_kernels(tmp_path):
    printed, said = first_call(tmp_path, "background._compilers['linear-float64'].join()")
    assert printed == ["None 0"]
    assert said.count("making ordinary fits while faster kernels compile") == 1
    printed, said = first_call(tmp_path)
    assert printed == ["fits in step 0"]
    assert "ordinary fits" not in said


@pytest.mark.parametrize("ending", ["sys.exit()", "os._exit(0)"])
@pytest.mark.slow
def test_the_compiler_ends_with_its_process(tmp_path, ending):
    then = f"""
while not (children := psutil.Process().children()):
    time.sleep(0.01)
print(children[0].pid, flush=True)
{ending}
"""
    pid = int(first_call(tmp_path, then)[0][-1])
    with pytest.raises(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)
        raise psutil.ZombieProcess(pid)
    assert not list(tmp_path.rglob("*.ready"))


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Forget what this process knows of its kernels. Their compiler gets nowhere."""
    monkeypatch.delenv("CVKERNEL_COMPILE")
    monkeypatch.setattr(background, "_run_process", lambda name, niceness: None)

    def start(folder=tmp_path):
        folders = SimpleNamespace(folders=[tmp_path], own_folder=folder)
        monkeypatch.setattr(background, "_cache", lambda: folders)
        monkeypatch.setattr(background, "_ready", set())
        monkeypatch.setattr(background, "_forgone", defaultdict(float))
        monkeypatch.setattr(background, "_compilers", {})
        monkeypatch.setattr(waiting, "_said", set())
        monkeypatch.setattr(waiting, "_waited", 0.0)

    start()
    return start


def test_the_same_answer_before_and_after(new_process):
    before = cvk.evaluate(LogisticRegression(), X, y)
    background.mark_cached("linear-float64")
    after = cvk.evaluate(LogisticRegression(), X, y)
    assert (before.shortcut, after.shortcut) == (None, "fits in step")
    np.testing.assert_allclose(before.oof_proba, after.oof_proba, atol=1e-8)
    assert cvk.evaluate(LogisticRegression(), X.astype(np.float32), y).shortcut is None


@needs_release
@pytest.mark.parametrize(
    ("model", "target", "waits"),
    [
        (ensemble.RandomForestClassifier(5), y, False),
        (ensemble.RandomForestClassifier(5, class_weight="balanced_subsample"), y, True),
        (ensemble.RandomForestRegressor(5, random_state=1), X[:, 0] + y, False),
        (ensemble.RandomForestRegressor(5), X[:, 0] + y, True),
        (ensemble.GradientBoostingClassifier(n_estimators=5), y, True),
    ],
)
def test_a_seed_gives_the_same_trees_before_and_after(new_process, model, target, waits):
    before = cvk.evaluate(model, X[:200], target[:200])
    background.mark_cached("trees")
    after = cvk.evaluate(model, X[:200], target[:200])
    assert (before.shortcut is not None, after.shortcut) == (waits, "ranked columns")
    np.testing.assert_array_equal(before.scores, after.scores)


def test_a_long_run_waits(new_process):
    assert background.are_worth_using("trees", 60)


def test_a_short_script_gets_its_kernels_on_its_sixth_run(new_process):
    uses = []
    for _ in range(6):
        new_process()
        uses.append(background.are_worth_using("trees", 0.1))
        background._compilers["trees"].join()
    assert uses == [False] * 5 + [True]


def test_processes_that_ask_at_once_start_one_compiler_and_none_waits(new_process, monkeypatch):
    started, may_end, compilers = [], threading.Event(), []

    def run_process(name, niceness):
        started.append(name)
        may_end.wait()
        background.mark_cached(name)

    monkeypatch.setattr(background, "_run_process", run_process)
    for _ in range(8):
        new_process()
        assert not background.are_worth_using("trees", 0.1)
        compilers.append(background._compilers["trees"])
    may_end.set()
    for compiler in compilers:
        compiler.join()
    assert started == ["trees"]
    assert background.are_worth_using("trees", 0.1)


@pytest.mark.parametrize("folder", [None, "gone"])
def test_without_a_cache_runs_are_plain_until_they_add_up(new_process, tmp_path, folder):
    new_process(folder and tmp_path / folder)
    assert [background.are_worth_using("trees", 8) for _ in range(4)] == [False, False, True, True]


def test_a_wait_says_why_once(new_process, monkeypatch, caplog):
    with waiting.explained():
        pass
    assert not caplog.records
    monkeypatch.setattr(waiting, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr("cvkernel.kernels.jit.KernelCache.load_overload", lambda *_: None)
    monkeypatch.setattr("cvkernel.kernels.jit.KernelCache.save_overload", lambda *_: None)
    monkeypatch.setattr(threading.Timer, "start", threading.Timer.run)
    double = kernel(lambda x: 2 * x)
    assert (double(1), double(1.5)) == (2, 3)
    (record,) = caplog.records
    assert "compiling kernels" in record.getMessage()
    assert gc.isenabled()
