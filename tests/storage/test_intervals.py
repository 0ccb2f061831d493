"""A loaded result is as sure of its scores as the result that was saved."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

import cvkernel as cvk

X, Y = make_classification(400, weights=[0.88], class_sep=0.4, flip_y=0, random_state=1)
HITS = cvk.Metric(lambda y, p: np.mean(y == p), "label", True, "hits")
MISS = cvk.Metric(lambda y, p: np.mean(abs(y - p)), "proba", False, "miss")


def run(strength=1.0):
    scoring = {"hits": HITS, "miss": MISS, "own": lambda model, X, y: model.score(X, y)}
    return cvk.evaluate(LogisticRegression(C=strength), X, Y, scoring=scoring, n_jobs=1)


def reloaded(result, folder):
    result.save(folder / "first")
    cvk.load(folder / "first", trust=True).save(folder / "second")
    return cvk.load(folder / "second")


def test_own_metrics(tmp_path):
    result, other = run(), run(0.01)
    loaded = reloaded(result, tmp_path)
    for name in result.scores:
        assert loaded.interval(name, 0.9) == result.interval(name, 0.9)
    for name in ("hits", "miss"):
        expected = cvk.compare({"a": result, "b": other}, name)
        pd.testing.assert_frame_equal(cvk.compare({"a": loaded, "b": other}, name), expected)


def test_costs_come_back_as_a_metric(tmp_path):
    tuned = run().tune_threshold(costs=[[0, 1], [3, 0]])
    loaded = reloaded(tuned, tmp_path)
    for method in ("corrected_t", "bootstrap"):
        assert loaded.interval("cost", method=method) == tuned.interval("cost", method=method)


def test_a_new_threshold_drops_the_scores_that_it_would_outdate(tmp_path):
    result = run()
    tuned = reloaded(result, tmp_path).tune_threshold("f1")
    assert list(tuned.scores) == ["f1", "miss"]
    assert tuned.interval("miss") == result.interval("miss")


def test_training_scores_are_saved_and_follow_their_metrics(tmp_path):
    result = run()
    assert reloaded(result, tmp_path).train_scores is None
    result = cvk.CVResult(replace(result.record, train_scores=dict(result.record.fold_scores)))
    assert reloaded(result, tmp_path).train_scores.equals(result.scores)
    assert list(result.tune_threshold("f1").train_scores) == ["miss"]


def test_an_old_folder_gives_no_interval_in_place_of_another(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version_2.zip"), tmp_path)
    loaded = cvk.load(tmp_path / "costs")
    for result in (loaded, reloaded(loaded, tmp_path)):
        with pytest.raises(ValueError, match="only its scores were saved"):
            result.interval("cost")
    assert "No interval for cost" in loaded.summary()
    assert cvk.load(tmp_path / "refit").interval("worst").std_error > 0  # which needs no more
