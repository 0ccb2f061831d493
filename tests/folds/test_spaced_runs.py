"""Purged and spatial plans keep their distance inside a run, and work with the rest."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn import model_selection
from sklearn.linear_model import LassoCV, Ridge
from sklearn.neighbors import KNeighborsRegressor

import cvkernel as cvk
from tests.engine.adapters import Recorder
from tests.folds.distances import distances

RNG = np.random.default_rng(0)
ROWS = np.arange(300)
COORDS = RNG.uniform(0, 100, (300, 2))
X = np.column_stack([COORDS, RNG.normal(size=300)])
Y = np.sin(X[:, 0] / 15) + X[:, 2] + RNG.normal(0, 0.3, 300)
DAYS = pd.Series(pd.date_range("2024-01-01", periods=300, tz="Europe/Berlin"))
SQUARES = COORDS // 20 @ [1, 5]
MAKERS = {
    "purged": lambda n: cvk.make_purged_folds(DAYS, DAYS.shift(-3).fillna(DAYS[299]), n, "2B"),
    "buffer": lambda n: cvk.make_spatial_folds(COORDS, n, buffer=5),
    "squares": lambda n: cvk.make_spatial_folds(COORDS, n, block=20),
}
TOO_NEAR = {
    "purged": (ROWS[:, None] - ROWS >= -3) & (ROWS[:, None] - ROWS <= 5),
    "buffer": distances(COORDS) <= 5,
    "squares": SQUARES[:, None] == SQUARES,
}
"""Whether a training row is too near a row that it is judged on."""
SPLITS = []
every_scheme = pytest.mark.parametrize("scheme", MAKERS)


class Watcher:
    """Notes the rows that each fit trains on, with those that it stops on or predicts."""

    stops_early, task = True, "regression"

    def fit(self, fold):
        if fold.stop is not None:
            SPLITS.append((fold.X, fold.stop.X))
        return fold.X

    def predict(self, fitted, X):
        SPLITS.append((fitted, X))
        return np.full(len(X), fitted.mean())


def keeps_apart(scheme, model, plan, **options):
    SPLITS.clear()
    cvk.evaluate(model, ROWS, Y, cv=plan, n_jobs=1, **options)
    assert len(SPLITS) >= 2 * len(plan)
    return not any(TOO_NEAR[scheme][np.ix_(a[a < 300], b)].any() for a, b in SPLITS)


@every_scheme
@pytest.mark.parametrize("n_folds", [2, 3, 5, 12])
@pytest.mark.parametrize("inner", [None, {}, {"cv": 2}])
def test_stop_rows_and_inner_folds_keep_the_distance(scheme, n_folds, inner):
    model = Watcher()
    if inner is not None:
        model = cvk.TunedModel(model, {"task": ["regression"]}, **inner)
    assert keeps_apart(scheme, model, MAKERS[scheme](n_folds))


def test_stop_rows_and_inner_folds_that_are_split_afresh_keep_groups_whole():
    rows, recorder = np.arange(300), Recorder(stops_early=True)
    plan = cvk.make_purged_folds(rows, rows, 2)
    cvk.evaluate(recorder, rows, rows + 0.5, cv=plan, groups=rows // 25, n_jobs=1)
    for fold in recorder.folds:
        sides = [(fold.groups[a], fold.groups[b]) for a, b in fold.inner_folds()]
        assert not any(np.isin(*pair).any() for pair in [(fold.groups, fold.stop.groups), *sides])


@every_scheme
def test_that_check_can_fail(scheme):
    assert not keeps_apart(scheme, Watcher(), list(MAKERS[scheme](2)))


def test_stop_rows_that_cannot_keep_the_distance_are_refused():
    coords = np.repeat([[0, 0], [9, 0], [0, 9]], 100, axis=0)
    model = LGBMClassifier(early_stopping_round=2, verbose=-1)
    with pytest.raises(cvk.FitError, match="No rows to stop on keep the plan's distance"):
        cvk.evaluate(model, X, ROWS // 100, cv=cvk.make_spatial_folds(coords, 3), n_jobs=1)


@every_scheme
def test_searches_and_scikit_learns_names_give_scikit_learns_scores(scheme):
    plan, grid = MAKERS[scheme](5), {"n_neighbors": [2, 20]}
    theirs = model_selection.GridSearchCV(KNeighborsRegressor(), grid, cv=plan).fit(X, Y)
    expected = theirs.cv_results_["mean_test_score"]
    ours = cvk.GridSearchCV(KNeighborsRegressor(), grid, cv=plan).fit(X, Y)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], expected)
    for race in False, True:
        found = cvk.search(KNeighborsRegressor(), grid, X, Y, cv=plan, scoring="r2", race=race)
        assert found.best_score == pytest.approx(expected.max())
    np.testing.assert_allclose(
        cvk.cross_val_predict(Ridge(), X, Y, cv=plan),
        model_selection.cross_val_predict(Ridge(), X, Y, cv=plan),
    )


@every_scheme
def test_results_compare_blend_and_stack_but_refuse_to_resample_rows(scheme):
    plan = MAKERS[scheme](5)
    models = {"ridge": Ridge(), "near": KNeighborsRegressor()}
    results = {name: cvk.evaluate(m, X, Y, cv=plan, scoring="mse") for name, m in models.items()}
    found = results["ridge"].interval()
    assert found.low < results["ridge"].scores["mse"].mean() < found.high
    assert cvk.leaderboard(results).index[0] == "ridge"
    for joined in cvk.blend(results), cvk.stack(results, Ridge()):
        assert joined.pooled["mse"] < results["near"].pooled["mse"]
        assert joined.plan.spacing is plan.spacing
    assert results["ridge"].score("mse", by=X[:, 2] > 0)["low"].notna().all()
    with pytest.raises(ValueError, match="needs independent rows"):
        results["ridge"].interval(method="bootstrap")
    with pytest.raises(ValueError, match="needs independent rows"):
        cvk.compare(results, method="bootstrap")


@pytest.mark.parametrize(
    ("scheme", "words"),
    [
        ("purged", "purged blocks in time, with an embargo of 2B. No fold trained on a row whose"),
        ("buffer", "spatial clusters, with a buffer of 5. Each block or cluster"),
    ],
)
def test_a_saved_result_keeps_its_plan_and_names_it(scheme, words, tmp_path):
    plan = MAKERS[scheme](2)
    result = cvk.evaluate(LassoCV(alphas=3), X, Y, cv=plan, checkpoint=tmp_path / "fits", n_jobs=1)
    again = cvk.evaluate(
        LassoCV(alphas=3), X, Y, cv=MAKERS[scheme](2), checkpoint=tmp_path / "fits"
    )
    assert "2 of 2 folds were resumed" in str(again.summary())
    result.save(tmp_path / "result")
    loaded = cvk.load(tmp_path / "result", trust=True)
    assert loaded.plan == plan
    pd.testing.assert_frame_equal(loaded.plan.describe(), plan.describe())
    assert keeps_apart(scheme, Watcher(), loaded.plan)
    assert loaded.models[0].cv == result.models[0].cv
    loaded.report(tmp_path / "report.html", X=X)
    assert f"2-fold cross-validation on {words}" in (tmp_path / "report.html").read_text("utf-8")
