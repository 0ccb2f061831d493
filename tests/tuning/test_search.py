import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMRegressor
from sklearn import model_selection
from sklearn.datasets import load_diabetes, load_iris
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Lasso, LassoCV, Ridge, RidgeCV, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import cvkernel as cvk
from cvkernel.tuning import prediction_store
from tests.engine.adapters import Logged, MeanAdapter

X, Y = load_diabetes(return_X_y=True)
IRIS = load_iris(return_X_y=True)


def test_it_is_scikit_learns_grid_search():
    grid, folds = {"n_neighbors": [1, 3, 5, 7]}, cvk.StratifiedKFold(10)
    found = cvk.search(KNeighborsClassifier(), grid, *IRIS, cv=folds)
    theirs = model_selection.GridSearchCV(KNeighborsClassifier(), grid, cv=10).fit(*IRIS)
    np.testing.assert_allclose(found.table["mean_accuracy"], theirs.cv_results_["mean_test_score"])
    assert found.table["rank"].tolist() == theirs.cv_results_["rank_test_score"].tolist()
    assert (found.best_params, found.best_score) == (
        theirs.best_params_,
        pytest.approx(theirs.best_score_),
    )
    assert found.best.shortcut == "one neighbour query"


@pytest.mark.parametrize(
    "options", [{}, {"final": "refit", "keep_models": False}, {"race": True}], ids=str
)
def test_the_best_is_what_evaluate_gives(options):
    found = cvk.search(
        Lasso(), [{"alpha": 5}, {"alpha": 0.05}, {"alpha": 1}], X, Y, X_test=X[:3], **options
    )
    alone = cvk.evaluate(
        Lasso(0.05), X, Y, X_test=X[:3], **{k: v for k, v in options.items() if k != "race"}
    )
    assert found.best_params == {"alpha": 0.05}
    np.testing.assert_allclose(found.best.scores, alone.scores, rtol=1e-8)  # by shared work
    assert len(found.best.models) == len(alone.models)
    np.testing.assert_allclose(
        [found.best.test_pred, found.best.predict(X[:3])], [alone.test_pred] * 2, rtol=1e-8
    )


def test_a_failed_candidate_is_reported_and_the_search_goes_on():
    with pytest.warns(UserWarning, match="1 candidates failed"):
        found = cvk.search(Ridge(), {"alpha": [-1, 0.1]}, X, Y)
    assert found.table[["status", "rank"]].to_numpy().tolist() == [["failed", 2], ["complete", 1]]
    assert "alpha" in found.table["error"][0]
    assert "InvalidParameterError" in found.summary()
    with pytest.raises(cvk.FitError, match="All 1 candidates"):
        cvk.search(Ridge(), {"alpha": [-1]}, X, Y)


@pytest.mark.parametrize(
    ("model", "candidates", "message"),
    [
        (Ridge(), {"alhpa": [1]}, "alhpa"),
        (Ridge(), {"alpha": 1}, "list of values"),
        (Ridge(), [], "candidates must be"),
        (MeanAdapter(), {"tilt": [1]}, "no attribute 'tilt'"),
        (Ridge(), dict.fromkeys("abcdefghij", range(10)), "limit"),
    ],
)
def test_bad_candidates(model, candidates, message):
    with pytest.raises(ValueError, match=message):
        cvk.search(model, candidates, X, Y)


def test_a_booster_that_stops_early_inside_a_pipeline():
    model = make_pipeline(
        StandardScaler(), CatBoostClassifier(30, early_stopping_rounds=3, class_weights=[1, 1, 2])
    )
    found = cvk.search(
        model, {"catboostclassifier__depth": [1, 2]}, *IRIS, cv=2, scoring="log_loss"
    )
    assert (
        found.best.models[0][-1].get_params()["depth"]
        == found.best_params["catboostclassifier__depth"]
    )
    assert found.best.best_iterations is not None


def test_a_search_resumes_from_its_checkpoint(fit_log, tmp_path):
    for scales, total in (([1, 2], 10), ([3, 2, 1], 15)):
        cvk.search(Logged(), {"scale": scales}, X, Y, checkpoint=tmp_path / "saved", n_jobs=1)
        assert len(list(fit_log.iterdir())) == total


def test_racing_fits_less_and_finds_as_good_a_winner():
    grid = {"max_depth": [1, 2, 3, 4, 6, 9, 12, None], "min_samples_leaf": [1, 2, 4, 30, 120, 200]}
    full, raced = (
        cvk.search(DecisionTreeRegressor(), grid, X, Y, cv=10, race=race) for race in (False, True)
    )
    assert raced.table["folds"].sum() < 0.7 * full.table["folds"].sum()
    assert raced.best_score <= 1.02 * full.best_score
    assert raced.table.sort_values("rank")["folds"].is_monotonic_decreasing


def test_leave_one_out_ranks_by_the_pooled_score():
    found = cvk.search(Ridge(), {"alpha": [100, 0.1]}, X, Y, cv=cvk.LeaveOneOut(), scoring="r2")
    assert (found.best_params, found.best_score) == ({"alpha": 0.1}, found.best.pooled["r2"])


@dataclass
class Guesser:
    """Gives each row a fixed random probability, which has nothing to do with its label."""

    seed: int
    number: int = 0

    def fit(self, fold):
        return np.random.default_rng([self.number, self.seed]).random(100)

    def predict(self, fitted, X):
        return np.column_stack([1 - fitted[X], fitted[X]])


@pytest.mark.parametrize(
    ("metric", "race"), [("accuracy", False), ("roc_auc", False), ("accuracy", True)]
)
def test_on_noise_the_corrected_score_is_chance(metric, race):
    searches = [
        cvk.search(
            Guesser(seed),
            {"number": range(50)},
            np.arange(100),
            np.arange(100) % 2,
            scoring=metric,
            seed=seed,
            race=race,
            n_jobs=1,
        )
        for seed in range(30)
    ]
    assert np.mean([found.corrected_score for found in searches]) == pytest.approx(0.5, abs=0.02)
    assert np.mean([found.best_score for found in searches]) > 0.58


def test_predictions_that_overflow_to_disk_give_the_same_correction(monkeypatch):
    def run():
        return cvk.search(Ridge(), {"alpha": [0.01, 0.1, 1]}, X, Y)

    expected = run().corrected_score
    monkeypatch.setattr(prediction_store, "MEMORY_BYTES", 4000)
    assert pickle.loads(pickle.dumps(run())).corrected_score == expected


@pytest.mark.parametrize("side", [cvk, model_selection])
def test_a_nested_search_inherits_groups_and_time(side):
    rows, groups = np.arange(442), np.arange(442) % 30
    search = side.GridSearchCV(Ridge(), {"alpha": [0.1, 1]}, cv=3)
    result = cvk.evaluate(make_pipeline(StandardScaler(), search), X, Y, groups=groups)
    for (outer, _), model in zip(result.plan, result.models, strict=True):
        assert all(
            set(groups[outer][train]).isdisjoint(groups[outer][valid])
            for train, valid in model[-1].cv
        )
    times = np.random.default_rng(0).permutation(rows)
    result = cvk.evaluate(search, X, Y, cv=cvk.make_time_folds(times))
    for (outer, _), model in zip(result.plan, result.models, strict=True):
        assert all(
            times[outer][train].max() < times[outer][valid].min() for train, valid in model.cv
        )
    own = side.GridSearchCV(Ridge(), {"alpha": [0.1, 1]}, cv=side.GroupKFold(3))
    assert cvk.evaluate(own, X, Y, groups=groups).models[0].n_splits_ == 3


def test_other_inner_folds_keep_groups_whole():
    groups = np.arange(442) % 30
    result = cvk.evaluate(LassoCV(), X, Y, groups=groups, cv=2)
    inner = groups[result.plan[0][0]]
    assert all(set(inner[train]).isdisjoint(inner[valid]) for train, valid in result.models[0].cv)


SPLITS = []


class Spy(Ridge):
    """Notes the rows of each fit, by their number in the first column."""

    def fit(self, X, y, sample_weight=None):
        SPLITS.append(X[:, 0].astype(int))
        return super().fit(X, y, sample_weight)


NUMBERED = np.column_stack([np.arange(120), X[:120, :2]])
SEARCH = model_selection.GridSearchCV(Spy(), {"alpha": [1]}, cv=2)


@pytest.mark.parametrize(
    "model",
    [
        VotingRegressor([("search", SEARCH)]),
        StackingRegressor([("spy", Spy())], cv=2),
        StackingRegressor([("spy", Spy())], cv=model_selection.GroupKFold(2)),
        make_pipeline(RFECV(Spy(), cv=2, min_features_to_select=3), Ridge()),
    ],
    ids=str,
)
def test_groups_reach_the_parts_of_a_model(model):
    groups = np.arange(120) % 12
    SPLITS.clear()
    result = cvk.evaluate(model, NUMBERED, Y[:120], groups=groups, cv=2, n_jobs=1)
    assert min(map(len, SPLITS)) < 60
    assert all(len(rows) == 10 * len(set(groups[rows])) for rows in SPLITS)
    assert "inner folds" not in result.summary()


def test_ridge_gives_up_leave_one_out_for_groups_and_time():
    for options in ({"groups": np.arange(442) % 9}, {"cv": cvk.make_time_folds(np.arange(442))}):
        assert isinstance(cvk.evaluate(RidgeCV(), X, Y, **options).models[0].cv, cvk.FoldPlan)
    assert cvk.evaluate(RidgeCV(), X, Y).models[0].cv is None


def test_inner_folds_that_are_out_of_reach_are_noted():
    stack = StackingRegressor([("search", SEARCH)], cv=2)
    assert (
        "GridSearchCV ignore the groups"
        in cvk.evaluate(stack, X, Y, groups=np.arange(442) % 9, cv=2).summary()
    )
    assert (
        "StackingRegressor ignore the time"
        in cvk.evaluate(stack, X, Y, cv=cvk.TimeSeriesSplit(2)).summary()
    )
    assert "frozen" in cvk.evaluate(FrozenEstimator(Ridge().fit(X, Y)), X, Y).summary()


@pytest.mark.filterwarnings("ignore")
def test_a_nested_search_has_the_outputs_that_all_its_candidates_have():
    def outputs(base, grid, **options):
        search = model_selection.GridSearchCV(base, grid, cv=2, scoring="accuracy")
        return list(cvk.evaluate(search, *IRIS, cv=2, **options).stored.arrays)

    assert outputs(Pipeline([("m", GaussianNB())]), {"m": [GaussianNB(), LinearSVC()]}) == [
        "values"
    ]
    assert outputs(Pipeline([("m", "passthrough")]), {"m": [LinearSVC()]}, task="multiclass") == [
        "values",
        "decision",
    ]
    assert outputs(SGDClassifier(), {"loss": ["log_loss"], "alpha": [0.1, 1]}) == [
        "values",
        "proba",
    ]
    assert outputs(
        Pipeline([("m", GaussianNB())]), {"m__var_smoothing": [1]}, sample_weight=IRIS[0][:, 0]
    ) == ["values", "proba"]


def test_a_misspelt_lightgbm_parameter_is_refused():
    with pytest.raises(ValueError, match=r"Did you mean .*'num_leaves'"):
        cvk.search(LGBMRegressor(), {"num_leafs": [2]}, X, Y)


def test_too_many_fits_are_refused_before_the_candidates_are_made():
    made = []

    class Counted(Guesser):
        def with_params(self, params):
            made.append(params)
            return self

    with pytest.raises(ValueError, match="2,000,000 fits"):
        cvk.search(
            Counted(0), {"number": range(100_000)}, np.arange(100), np.arange(100) % 2, cv=20
        )
    assert len(made) == 1


def test_after_time_folds_new_rows_are_predicted_from_all_rows():
    X = np.arange(120.0)[:, None]
    y, plan, model = (
        X[:, 0] ** 2,
        cvk.make_time_folds(np.arange(120)),
        DummyRegressor(strategy="quantile", quantile=1),
    )
    assert cvk.evaluate(model, X, y, cv=plan).export().predict(X[:1]) == y.max()
    found = cvk.search(model, {"quantile": [0.9, 1]}, X, y, cv=plan)
    assert found.predict(X[:1]) == y.max()
    assert found.blend().predict(X[:1]) == pytest.approx(np.quantile(y, [0.9, 1]).mean())
