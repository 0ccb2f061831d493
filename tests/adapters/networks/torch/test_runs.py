"""Torch fits on threads and in processes, in a search, and on disk."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from joblib.externals.loky import ProcessPoolExecutor

import cvkernel as cvk
from tests.adapters.networks.torch.test_adapter import (
    AMOUNTS,
    NAMES,
    PLAN,
    Halves,
    TorchAdapter,
    X,
    mlp,
    quick,
    torch,
)


def global_state():
    with ThreadPoolExecutor(1) as pool:
        elsewhere = pool.submit(torch.get_num_threads).result()
    numbers = random.getstate(), repr(np.random.get_state()), torch.get_rng_state().tolist()
    return numbers, torch.get_num_threads(), elsewhere


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_global_state_is_left_as_found(n_jobs):
    before = global_state()
    cvk.evaluate(quick(dropout=0.5, epochs=1), X, AMOUNTS, cv=2, n_jobs=n_jobs).predict(X)
    assert global_state() == before


def test_a_fit_uses_its_threads_and_stops_when_cancelled():
    fold, seen = cvk.TrainingFold(X, AMOUNTS, threads=3, cancelled=threading.Event()), []

    def loss(output, target):
        if output.requires_grad:  # a training step, and not a check of the loss
            seen.append(torch.get_num_threads())
            fold.cancelled.set()
        return (output - target).square().mean()

    before = global_state()
    quick(loss=loss).fit_fold(fold)
    assert (seen, global_state()) == ([3], before)


def test_dropout_repeats_on_threads_and_in_processes():
    def run(seed=0, **options):
        adapter = quick(dropout=0.5, epochs=3)
        return cvk.evaluate(adapter, X, AMOUNTS, cv=PLAN, seed=seed, n_jobs=1, **options).oof

    expected = run()
    with ThreadPoolExecutor(4) as pool:
        for oof in [*pool.map(run, [0] * 4), run(executor=pool)]:
            np.testing.assert_array_equal(oof, expected)
    with ProcessPoolExecutor(1) as pool:
        np.testing.assert_array_equal(run(executor=pool), expected)
    assert not np.array_equal(run(seed=1), expected)


def test_search_sets_adapter_settings_and_build_arguments():
    found = cvk.search(quick(), {"hidden": [1, 16], "epochs": [1, 12]}, X, AMOUNTS, cv=PLAN)
    assert found.best_params == {"hidden": 16, "epochs": 12}
    expected = cvk.evaluate(quick(hidden=16), X, AMOUNTS, cv=PLAN, fit_params={"epochs": 12})
    np.testing.assert_allclose(found.best.oof, expected.oof, atol=1e-5)


def test_a_build_that_fails_does_not_end_a_search():
    adapter = quick(lambda hidden: mlp(4, 1, hidden), epochs=1)
    with pytest.warns(UserWarning, match="negative dimension"):
        found = cvk.search(adapter, {"hidden": [-1, 2]}, X, AMOUNTS, cv=2)
    assert found.best_params == {"hidden": 2}


def test_a_checkpoint_is_used_until_a_setting_changes(tmp_path):
    for adapter in (quick(epochs=1), quick(epochs=1), quick(epochs=1, hidden=3)):
        cvk.evaluate(adapter, X, AMOUNTS, cv=PLAN, checkpoint=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


def test_standard_layers_load_without_trust_and_own_classes_need_it(tmp_path):
    result = cvk.evaluate(quick(epochs=1), X, NAMES, cv=2)
    result.save(tmp_path / "plain")
    np.testing.assert_array_equal(
        cvk.load(tmp_path / "plain").predict_proba(X), result.predict_proba(X)
    )
    halves = (X[:, :2], X[:, 2:])
    result = cvk.evaluate(quick(Halves, epochs=1), halves, AMOUNTS, cv=2)
    result.save(tmp_path / "own")
    with pytest.raises(ValueError, match="trust=True"):
        cvk.load(tmp_path / "own").predict(halves)
    for twin in (
        cvk.load(tmp_path / "own", trust=True),
        cloudpickle.loads(cloudpickle.dumps(result)),
    ):
        np.testing.assert_array_equal(twin.predict(halves), result.predict(halves))


def test_a_saved_file_with_other_classes_needs_trust(tmp_path):
    adapter = quick(epochs=1)
    adapter.save_fitted(adapter.fit_fold(cvk.TrainingFold(X, AMOUNTS)), tmp_path)
    torch.save(Halves(), tmp_path / "module.pt")
    with pytest.raises(ValueError, match="trust=True"):
        TorchAdapter.load_fitted(tmp_path, False)
    assert isinstance(TorchAdapter.load_fitted(tmp_path, True)[1].model, Halves)
