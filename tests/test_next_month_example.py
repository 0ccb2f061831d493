"""The example that ships a stack and scores it later equals a plain loop."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

import cvkernel as cvk
from examples import next_month
from tests.real_data import real_file


def seed_average(model, X, y, new):
    seeds = [name for name in model.get_params() if name.endswith("random_state")]
    fits = (clone(model).set_params(**dict.fromkeys(seeds, seed)).fit(X, y) for seed in range(3))
    return np.mean([fitted.predict(new) for fitted in fits], axis=0)


@pytest.mark.parametrize("file", [None, "melb_data.csv"])
def test_next_month(file, tmp_path):
    if path := file and tmp_path / file:
        pd.read_csv(real_file(file))[::10].to_csv(path)
    (tried, runs, served, later), (X, y, dates) = next_month.main(path, 15), next_month.load(path)
    gains = tried.index[tried["verdict"] == "gain"].tolist()
    assert len(tried) == 20 and "is_house" in gains
    assert not any(name.startswith("noise") for name in gains)

    is_past = dates < next_month.TODAY
    past, new = (X.loc[rows, next_month.KNOWN + gains] for rows in (is_past, ~is_past))
    prices, truth = y[is_past], y[~is_past]
    held_out, predicted = np.empty((len(past), 5)), np.empty((len(new), 5))
    for column, (name, model) in enumerate(next_month.make_models(15).items()):
        predicted[:, column] = seed_average(model, past, prices, new)
        for train, valid in runs[name].plan:
            rows = past.iloc[train], prices.iloc[train], past.iloc[valid]
            held_out[valid, column] = seed_average(model, *rows)
    expected = LinearRegression().fit(held_out, prices).predict(predicted)
    np.testing.assert_allclose(served["new"].predict(X[~is_past]), expected, 1e-5)

    for name, export in served.items():
        said = export.predict(X[~is_past])
        scores = [f(truth, said) for f in (mean_absolute_error, root_mean_squared_error, r2_score)]
        np.testing.assert_allclose(later[name].pooled, scores)
    assert cvk.compare(later)["high"].item() < 0
