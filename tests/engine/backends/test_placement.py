"""A run's fits go where the table in docs/large-data.md says."""

import os
import threading
import time

import joblib
import numpy as np
import pytest
from joblib.parallel import ThreadingBackend
from lightgbm import LGBMClassifier
from sklearn import model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import cvkernel as cvk
from cvkernel.engine.backends import placement
from cvkernel.kernels.threads import usable_cores
from tests.adapters.shortcuts.trees.same_trees import needs_release

pytestmark = [pytest.mark.slow, pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")]
X, Y = make_classification(600, 20, random_state=0)
HERE = os.getpid()
UNTIMED_BYTES = placement._UNTIMED_BYTES


def pid(model, X, y):
    return os.getpid()


@pytest.mark.parametrize(
    ("model", "stays"),
    [
        (SVC(), True),
        (make_pipeline(StandardScaler(), LGBMClassifier(n_estimators=2, verbose=-1)), True),
        (KNeighborsClassifier(), True),
        pytest.param(AdaBoostClassifier(n_estimators=2), True, marks=needs_release),
        (GradientBoostingClassifier(n_estimators=2, init="zero"), False),
        (make_pipeline(StandardScaler(), LinearSVC()), False),
        (CalibratedClassifierCV(SVC()), False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_only_fits_that_release_the_gil_stay_in_this_process(model, stays):
    assert set(cvk.cross_val_score(model, X, Y, scoring=pid, n_jobs=2) == HERE) == {stays}
    assert set(cvk.cross_val_score(model, X, Y, scoring=pid, n_jobs=1)) == {HERE}


@pytest.mark.parametrize(("send_seconds", "n_here"), [(1e6, 5), (-1e6, 1)])
def test_auto_times_one_fit_of_a_librarys_model(send_seconds, n_here, monkeypatch):
    monkeypatch.setattr(placement, "_SEND_SECONDS", send_seconds)
    pids = cvk.evaluate(LinearSVC(), X, Y, scoring={"pid": pid}, share_work=False).scores["pid"]
    assert sum(pids == HERE) == n_here


@pytest.mark.parametrize(("send_seconds", "stays"), [(1e6, True), (-1e6, False)])
def test_the_users_own_code_runs_wholly_in_one_place(send_seconds, stays, monkeypatch):
    monkeypatch.setattr(placement, "_SEND_SECONDS", send_seconds)

    def fit(fold):
        where = os.getpid()
        return lambda X: np.full(len(X), float(where))

    assert set(cvk.evaluate(fit, X, X[:, 0], cv=8).oof == HERE) == {stays}


def test_a_timed_batch_may_have_more_fits_than_the_caller_has_read(monkeypatch):
    monkeypatch.setattr("cvkernel.engine.backends.local._MOST_UNREAD", 2)
    grid = {"n_estimators": range(1, 40)}
    model = GradientBoostingClassifier(max_depth=1, random_state=0)
    assert len(cvk.search(model, grid, X[:100], Y[:100], cv=10).table) == 39


def test_runs_that_would_have_gained_count_towards_starting_workers(monkeypatch):
    monkeypatch.setattr(placement.ThisMachine, "forgone_seconds", 0.0)
    monkeypatch.setattr(placement, "count_warm_workers", lambda: 0)
    monkeypatch.setattr(placement, "_START_SECONDS", 0.1)
    monkeypatch.setattr(placement, "_SEND_SECONDS", 0.0)

    def slow_pid(model, X, y):
        time.sleep(0.1)
        return os.getpid()

    def n_here():
        return sum(
            cvk.evaluate(DummyClassifier(), X, Y, scoring={"p": slow_pid}).scores["p"] == HERE
        )

    assert [n_here(), n_here()] == [5, 1]


class Crashing(DummyClassifier):
    def fit(self, X, y):
        if self.constant:
            assert os.getpid() != HERE
            os._exit(1)
        return super().fit(X, y)


def test_a_crash_costs_one_candidate_and_never_the_caller(monkeypatch):
    monkeypatch.setattr(placement, "_UNTIMED_BYTES", UNTIMED_BYTES)
    grid, holdout = {"constant": [1, 0]}, [(np.arange(400), np.arange(400, 600))]
    with pytest.warns(UserWarning, match="1 candidates failed.*worker process died"):
        assert cvk.search(Crashing(), grid, X, Y, cv=holdout).best_params == {"constant": 0}
    with pytest.warns(Warning) as caught:
        search = cvk.GridSearchCV(Crashing(), grid, cv=holdout, n_jobs=2).fit(X, Y)
    assert "worker process died" in str(caught[0].message)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [True, False]


@pytest.mark.parametrize("streams", [True, False])
def test_a_registered_joblib_backend_gets_the_fits(streams):
    threads = set()

    class Cluster(ThreadingBackend):
        supports_return_generator = streams

        def apply_async(self, func, callback=None):
            def task():
                threads.add(threading.get_ident())
                return func()

            submit = getattr(ThreadingBackend, "submit", ThreadingBackend.apply_async)
            return submit(self, task, callback)

        submit = apply_async

    def on_cluster(model, X, y):
        return float(threading.get_ident() in threads)

    def scores(library):
        model, grid = (
            AdaBoostClassifier(n_estimators=2, random_state=0),
            {"learning_rate": [0.1, 1]},
        )
        return library.GridSearchCV(model, grid).fit(X, Y).cv_results_["mean_test_score"]

    joblib.register_parallel_backend("cluster", Cluster)
    with joblib.parallel_config(backend="cluster", n_jobs=2):
        assert cvk.cross_val_score(SVC(), X, Y, scoring=on_cluster).all()
        assert cvk.evaluate(SVC(), X, Y, scoring={"on": on_cluster}).scores["on"].all()
        assert not cvk.cross_val_score(SVC(), X, Y, scoring=on_cluster, n_jobs=1).any()
        found = scores(cvk)
        with pytest.raises(cvk.FitError, match="InvalidParameterError"):
            cvk.evaluate(SVC(C=-1), X, Y, cv=20)
    np.testing.assert_allclose(found, scores(model_selection))


def test_a_quick_model_does_not_keep_the_next_from_the_workers(monkeypatch):
    def break_even(self, waiting, *_):
        return 1e6 if 0 in waiting[0].learners else -1e6

    monkeypatch.setattr(placement.ThisMachine, "_break_even", break_even)
    models = {"quick": DummyClassifier(), "slow": LinearSVC()}
    results = cvk.evaluate_many(models, X, Y, scoring={"pid": pid}, share_work=False)
    assert [sum(result.scores["pid"] == HERE) for result in results.values()] == [5, 1]
