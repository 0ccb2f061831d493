"""The examples of spatial and purged folds equal plain loops on their real data."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor

from examples import purged_returns, spatial_prices
from tests.folds.distances import distances, unpurged


def assert_is_a_nested_search(result, model, grid, X, y, apart_from):
    """Search within each fold on the other folds, and return the choices."""
    folds, chosen = [valid for _, valid in result.plan], []
    for (train, valid), found in zip(result.plan, result.models, strict=True):
        np.testing.assert_array_equal(train, apart_from(valid))
        inner = [
            (
                np.flatnonzero(np.isin(train, apart_from(other))),
                np.flatnonzero(np.isin(train, other)),
            )
            for other in folds
            if other[0] != valid[0]
        ]
        search = GridSearchCV(model, grid, cv=inner, scoring="neg_root_mean_squared_error")
        search.fit(X.iloc[train], y.iloc[train])
        np.testing.assert_allclose(found.table["mean_rmse"], -search.cv_results_["mean_test_score"])
        np.testing.assert_allclose(np.asarray(result.oof)[valid], search.predict(X.iloc[valid]))
        chosen += search.best_params_.values()
    return chosen


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*eval_set")
def test_spatial_prices():
    (results, findings), (X, y) = spatial_prices.main(), spatial_prices.load()
    assert [f.column for f in findings if f.kind == "space"] == [("Latitude", "Longitude")]
    place = X[spatial_prices.PLACE]
    is_near = distances(place, geographic=True) <= spatial_prices.BUFFER_KM

    def apart_from(rows):
        return np.flatnonzero(~is_near[rows].any(axis=0))

    tuned, grid = results["neighbours", "blocks"], spatial_prices.NEIGHBOURS
    assert_is_a_nested_search(tuned, KNeighborsRegressor(), grid, place, y, apart_from)
    for model in "neighbours", "booster":
        assert results[model, "shuffled"].pooled["rmse"] < results[model, "blocks"].pooled["rmse"]

    boosted = results["booster", "blocks"]
    for fold, partner in enumerate([1, 0, 3, 2, 0]):
        (train, valid), held = boosted.plan[fold], boosted.plan[partner][1]
        fit, stop = np.intersect1d(train, apart_from(held)), np.intersect1d(train, held)
        model = spatial_prices.make_booster()
        model.fit(X.iloc[fit], y[fit], eval_set=[(X.iloc[stop], y[stop])])
        model.set_params(n_estimators=model.best_iteration_, early_stopping_round=None)
        expected = model.fit(X.iloc[train], y[train]).predict(X.iloc[valid])
        np.testing.assert_allclose(np.asarray(boosted.oof)[valid], expected)


@pytest.mark.slow
def test_purged_returns():
    results, (X, y) = purged_returns.main(), purged_returns.load()
    start, end = X.index, X.index + purged_returns.HORIZON
    apart = {
        valid[0]: unpurged(start, end, valid, lambda day: day + purged_returns.EMBARGO)
        for valid in np.array_split(np.arange(len(y)), 5)
    }
    grid = {"kneighborsregressor__n_neighbors": purged_returns.NEIGHBOURS}
    chosen = assert_is_a_nested_search(
        results["purged"], purged_returns.make_model(), grid, X, y, lambda rows: apart[rows[0]]
    )
    assert min(chosen) >= 100
    assert all(max(found.best_params.values()) <= 3 for found in results["shuffled"].models)
    assert results["shuffled"].pooled["rmse"] < 0.7 * y.std() < results["purged"].pooled["rmse"]
