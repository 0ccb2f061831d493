import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cvkernel as cvk
from tests.folds.distances import distances


def field(names=("lat", "lon"), seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 10, (600, 2)), columns=names)
    return X, np.sin(X).sum(axis=1) + rng.normal(0, 0.5, 600)


def found(*args):
    return [(finding.kind, finding.column) for finding in cvk.audit(*args)]


@pytest.mark.parametrize(
    "names",
    [
        ("Latitude", "Longitude"),
        ("pickup_lat", "pickup_lng"),
        ("decimalLatitude", "decimalLongitude"),
        ("Easting", "Northing"),
        ("x_coord", "y_coord"),
    ],
)
def test_shuffled_folds_point_at_the_coordinates(names):
    X, y = field(names)
    X.iloc[:9, 0] = np.nan
    for target in y, y > 0.3:
        (finding,) = cvk.audit(X[[*names[::-1]]], target)
        assert (finding.kind, finding.column) == ("space", names)
        assert "make_spatial_folds" in finding.fix


def test_the_share_is_the_double_loops():
    (X, y), plan = field(), cvk.make_folds(600)
    nearest = (distances(X) + 99 * np.eye(600)).argmin(axis=1)
    share = np.mean(plan.fold_ids != plan.fold_ids[nearest])
    assert f"{share:.0%} of the rows" in cvk.audit(X, y, plan)[0].message


def test_folds_that_keep_neighbours_apart_are_quiet():
    X, y = field()
    plan = cvk.make_spatial_folds(X, block=2, buffer=0.3)
    for cv in plan, list(plan), cvk.make_folds(600, groups=(X // 2) @ [1, 5]):
        assert not found(X, y, cv)
    assert not found(*field(("length", "latency")))


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0.001, 1, 5, 100]))
def test_targets_that_ignore_the_place_are_quiet(seed, grain):
    X = field(seed=seed)[0] // grain
    y = np.random.default_rng(seed + 1).normal(size=600)
    assert "space" not in dict(found(X, y))


def test_purged_folds_may_train_on_the_future():
    X = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=300)})
    y = np.random.default_rng(0).normal(size=300)
    plan = cvk.make_purged_folds(X["date"], X["date"] + pd.Timedelta(days=5))
    assert not found(X, y, plan)
    assert found(X, y, list(plan)) == [("time", "date")]
