from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import cvkernel as cvk

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3)) * (RNG.random((200, 3)) < 0.7)
Y = X @ [1, 0, 3] + RNG.normal(size=200) / 10
FRAME = pd.DataFrame(X, columns=["weak", "idle", "strong"], index=np.arange(200)[::-1] // 2)


@pytest.mark.parametrize(
    ("model", "read"),
    [
        (DecisionTreeRegressor(max_depth=4), lambda m: m.feature_importances_),
        (LGBMRegressor(n_estimators=10, verbose=-1), lambda m: m.feature_importances_),
        (Ridge(), lambda m: np.abs(m.coef_)),
    ],
)
def test_the_models_own_importances_with_their_spread(model, read):
    result = cvk.evaluate(model, FRAME, Y)
    table = result.feature_importances("model")
    folds = pd.DataFrame(map(read, result.models), columns=FRAME.columns)
    assert table["mean"].to_dict() == pytest.approx(folds.mean().to_dict())
    assert table["std"].to_dict() == pytest.approx(folds.std().to_dict())
    assert table["mean"].is_monotonic_decreasing


def test_a_feature_that_one_fold_lacks_is_matched_by_name():
    frame = pd.DataFrame({"town": ["aa"] + ["b", "c"] * 20})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]))
    result = cvk.evaluate(make_pipeline(encoder, Ridge()), frame, [90.0] + [0.0, 1.0] * 20)
    sizes = [abs(model[-1].coef_[0]) for model in result.models if len(model[-1].coef_) == 3]
    assert len(sizes) == 4
    found = result.feature_importances("model").loc["onehotencoder__town_aa", "mean"]
    assert found == pytest.approx(sum(sizes) / 5)


def test_permutation_importance_agrees_with_scikit_learn():
    result = cvk.evaluate(KNeighborsRegressor(), X, Y, cv=2, scoring="mae")
    options = {"scoring": "neg_mean_absolute_error", "n_repeats": 25, "random_state": 0}
    expected = [
        permutation_importance(model, X[valid], Y[valid], **options).importances_mean
        for model, (_, valid) in zip(result.models, result.plan, strict=True)
    ]
    found = result.feature_importances(repeats=25)["mean"].sort_index()
    assert found.tolist() == pytest.approx(np.mean(expected, axis=0), abs=0.06)


def test_permutation_uses_the_held_out_rows():
    noise = np.random.default_rng(1).normal(size=200)
    memorised = cvk.evaluate(DecisionTreeRegressor(), X, noise, scoring="mae")
    assert memorised.feature_importances("permutation")["mean"].abs().max() < 0.15
    on_training_rows = permutation_importance(
        DecisionTreeRegressor().fit(X, noise), X, noise, scoring="neg_mean_absolute_error"
    )
    assert on_training_rows.importances_mean.min() > 0.4


class Linear:
    """An adapter that takes any container, and insists on getting the kind that it was given."""

    task = "regression"

    def fit(self, fold):
        return type(fold.X), LinearRegression().fit(self.matrix(fold.X), fold.y)

    def predict(self, fitted, X):
        assert type(X) is fitted[0]
        return fitted[1].predict(self.matrix(X))

    def matrix(self, X):
        if isinstance(X, dict):
            return np.column_stack(list(X.values()))
        return X.toarray() if sparse.issparse(X) else np.asarray(X).reshape(len(X), -1)


@pytest.mark.parametrize(
    "data",
    [
        FRAME,
        pl.from_pandas(FRAME),
        pa.Table.from_pandas(FRAME, preserve_index=False),
        sparse.csr_array(X),
        torch.tensor(X),
        X.tolist(),
        X[:, None, :],
        {"first": X[:, 0], "rest": X[:, 1:]},
    ],
    ids=lambda data: type(data).__name__,
)
def test_any_adapter_and_container_gives_the_same_importances(data):
    before = Linear().matrix(data).copy()
    expected = cvk.evaluate(Linear(), X, Y).feature_importances()
    found = cvk.evaluate(Linear(), data, Y).feature_importances()
    assert expected.index.tolist() == [2, 0, 1]
    assert found.to_numpy() == pytest.approx(expected.to_numpy())
    assert (Linear().matrix(data) == before).all()


def test_a_tuned_threshold_and_a_live_scorer_are_respected():
    def hits(model, X, y):
        return model.score(X, y)

    result = cvk.evaluate(LogisticRegression(), X, Y > 1, scoring=["accuracy", hits])
    by_name = result.feature_importances(metric="accuracy")
    assert result.feature_importances(metric=hits).to_numpy() == pytest.approx(by_name.to_numpy())
    never = result.tune_threshold(costs=[[0, 1], [0, 0]])
    assert (
        by_name["mean"].max() > 0.2 and not never.feature_importances(metric="accuracy").any().any()
    )


def test_a_loaded_result_asks_for_the_data(tmp_path):
    result = cvk.evaluate(KNeighborsRegressor(), FRAME, Y)
    result.save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run", trust=True)
    with pytest.raises(ValueError, match="Pass it as X="):
        loaded.feature_importances()
    assert loaded.feature_importances(X=FRAME.iloc[:, ::-1]).equals(result.feature_importances())


def test_what_has_no_importances_says_why():
    near = cvk.evaluate(KNeighborsRegressor(), X, Y)
    alone = cvk.evaluate(Ridge(), X[:9], Y[:9], cv=cvk.LeaveOneOut(), scoring="spearman")
    for call, reason in [
        (lambda: near.feature_importances("model"), "no importances of its own"),
        (lambda: near.feature_importances("shap"), "method must be one of"),
        (lambda: near.feature_importances(repeats=0), "repeats"),
        (lambda: near.feature_importances(X=X[:5]), "lengths must match"),
        (alone.feature_importances, "no rows that it can compare"),
        (lambda: near.feature_importances(max_seconds=0), "max_seconds must be"),
        (lambda: near.feature_importances(max_seconds=1e-12), "Pass max_seconds=None"),
        (cvk.blend({"a": near, "b": near}).feature_importances, "needs the training data"),
        (cvk.from_predictions(Y, Y, near.plan).feature_importances, "predictions alone"),
    ]:
        with pytest.raises(ValueError, match=reason):
            call()


def test_a_blends_importances_are_those_of_its_members_mean():
    members = {"near": KNeighborsRegressor(), "ridge": Ridge()}
    runs = {name: cvk.evaluate(model, FRAME, Y, scoring="mae") for name, model in members.items()}
    voting = cvk.evaluate(VotingRegressor(list(members.items())), FRAME, Y, scoring="mae")
    found = cvk.blend(runs, method="mean").feature_importances(X=FRAME)
    pd.testing.assert_frame_equal(found, voting.feature_importances())


def test_noise_does_not_come_first_by_default(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"noise": rng.normal(size=600), "signal": rng.integers(0, 2, 600)})
    model = LGBMRegressor(n_estimators=10, verbose=-1)
    result = cvk.evaluate(model, frame, frame["signal"] + rng.normal(size=600))
    assert result.feature_importances("model").index[0] == "noise"
    assert result.feature_importances().index[0] == "signal"
    page = result.report(tmp_path / "page.html").read_text("utf-8").partition("when shuffled")[2]
    assert page.index("signal") < page.index("noise")


@pytest.mark.parametrize("size", [1, 10], ids=["rows", "subjects"])
def test_a_feature_that_is_constant_within_each_fold_counts(size):
    data, groups = X[: 100 // size].repeat(size, axis=0), np.arange(100) // size
    result = cvk.evaluate(
        LinearRegression(), data, data[:, 2], cv=cvk.FoldPlan.from_ids(groups), scoring="rmse"
    )
    found = result.feature_importances(repeats=10)["mean"]
    assert found[2] == pytest.approx(np.sqrt(2) * data[:, 2].std(), rel=0.1)
    assert found[[0, 1]].abs().max() < 1e-9


def test_the_time_budget_cuts_the_repeats_and_then_the_rows(monkeypatch):
    clock = SimpleNamespace(now=0, process_time=lambda: clock.now)
    monkeypatch.setattr("cvkernel.analysis.importances.time", clock)

    class Timed(Linear):
        def predict(self, fitted, X):
            clock.now += len(X) / 1000
            return super().predict(fitted, X)

    result = cvk.evaluate(Timed(), np.tile(X, (50, 1)), np.tile(Y, 50), n_jobs=1)
    whole = result.feature_importances(max_seconds=None)
    for budget, rows, repeats in ((100, 10_000, 3), (70, 10_000, 2), (9.001, 1500, 2)):
        table = result.feature_importances(max_seconds=budget)
        assert (table.attrs["rows"], table.attrs["repeats"]) == (rows, repeats)
        assert table["mean"].to_numpy() == pytest.approx(whole["mean"].to_numpy(), abs=0.15)
