import os
import threading
import time
from pathlib import Path
from unittest import mock

import dask
import joblib
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from sklearn.ensemble import RandomForestRegressor

import cvkernel as cvk
from cvkernel.kernels.threads import machine_cores, usable_cores
from tests.engine.adapters import Logged

X = np.random.default_rng(0).normal(size=(300, 4))
Y = X.sum(axis=1)


@pytest.fixture(autouse=True)
def _own_environment():
    """A local cluster leaves its workers' variables in this process."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture
def client(fit_log, monkeypatch):
    monkeypatch.setenv("FIT_SECONDS", "0.3")
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        Client(cluster) as client,
    ):
        monkeypatch.delenv("FIT_SECONDS")
        yield client


class Counted(np.ndarray):
    """Leaves a file each time that a process receives it."""

    def __reduce_ex__(self, protocol):
        return _arrive, (np.asarray(self),)


def _arrive(values):
    with Path(os.environ["FIT_LOG"]).with_name("arrivals").open("a") as log:
        log.write(f"{os.getpid()}\n")
    return values.view(Counted)


def test_data_travels_per_worker_and_not_per_fold(client, fit_log):
    result = cvk.evaluate(Logged(), X.view(Counted), Y, cv=12, executor=client)
    workers = {file.read_text().split()[0] for file in fit_log.iterdir()}
    assert len(workers) == 2
    arrivals = fit_log.with_name("arrivals").read_text().split()
    # Each worker has about six fits. Rarely, a worker gets the data twice; the cause is unknown.
    assert len(workers) <= sum(arrivals.count(worker) for worker in workers) <= len(workers) + 2
    np.testing.assert_array_equal(result.oof, cvk.evaluate(Logged(), X, Y, cv=12).oof)

    forest, grid = RandomForestRegressor(), {"n_estimators": [2, 4]}
    remote, local = (
        cvk.search(forest, grid, X, Y, executor=executor) for executor in (client, None)
    )
    assert remote.table["mean_mae"].equals(local.table["mean_mae"])
    with pytest.raises(cvk.FitError, match="InvalidParameterError"):
        cvk.evaluate(RandomForestRegressor(-1), X, Y, executor=client)


def test_joblibs_dask_backend_gets_the_fits_and_later_runs_keep_their_cores(client):
    def run():
        forest = RandomForestRegressor(2, random_state=0)
        scoring = {"r2": "r2", "pid": lambda *given: os.getpid()}
        return cvk.cross_validate(forest, X, Y, scoring=scoring)

    expected = run()
    for options in ({}, {"retries": 1}):  # which only joblib itself can pass on
        with joblib.parallel_config(backend="dask", **options):
            found = run()
        assert set(found["test_pid"]) <= set(client.run(os.getpid).values())
        np.testing.assert_array_equal(found["test_r2"], expected["test_r2"])
    assert os.environ["OMP_NUM_THREADS"] == "1"
    assert usable_cores() == machine_cores()
    assert set(client.run(usable_cores).values()) == {1}


def test_a_run_survives_a_killed_worker(client, fit_log):
    victims = []

    def kill_one():
        deadline = time.monotonic() + 60
        while (
            not (texts := [t for f in fit_log.iterdir() if (t := f.read_text())])
            and time.monotonic() < deadline
        ):
            time.sleep(0.02)
        victims.append(int(texts[0].split()[0]))
        psutil.Process(victims[0]).kill()

    killer = threading.Thread(target=kill_one)
    killer.start()
    result = cvk.evaluate(Logged(), X, Y, cv=10, executor=client)
    assert victims
    killer.join()
    np.testing.assert_array_equal(result.oof, cvk.evaluate(Logged(), X, Y, cv=10).oof)


class Fatal:
    """Ends its process if its `shift` is large."""

    shift, task = 0, "regression"

    def fit(self, fold):
        return self.shift if self.shift < 5 else os._exit(1)

    def predict(self, fitted, X):
        return np.full(len(X), fitted)


def test_a_fit_that_kills_its_worker_costs_a_search_one_candidate():
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    grid, holdout = {"shift": [0, 9, 1]}, [(np.arange(200), np.arange(200, 300))]
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
        pytest.warns(UserWarning, match="1 candidates failed.*worker process died"),
    ):
        found = cvk.search(Fatal(), grid, X, Y, cv=holdout, executor=client)
    assert found.table["status"].tolist() == ["complete", "failed", "complete"]
