"""Learning curves, validation curves and permutation tests give scikit-learn's results."""

import inspect
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Lasso, LinearRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import cvkernel as cvk
from cvkernel.sklearn_api.call import as_learner
from cvkernel_adapters.shortcuts.linear.outputs import fits_outputs_apart

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 4))
Y = X[:, 0] / 4 + RNG.normal(size=150)
LABELS = np.array(["a", "b", "c"])[np.digitize(X[:, 1] + Y, [-0.5, 0.5])]
GROUPS, WEIGHTS = RNG.integers(0, 12, 150), RNG.random(150)
TREE = DecisionTreeClassifier(max_depth=2, random_state=0)
SHUFFLED = model_selection.KFold(3, shuffle=True, random_state=0)

RUNS = {
    "ridge": (Ridge(), X, Y, {"cv": 3}),
    "table": (Ridge(), pd.DataFrame(X), pd.Series(Y)[::-1], {"cv": SHUFFLED}),
    "weights": (Ridge(), X, Y, {"cv": 3, "params": {"sample_weight": WEIGHTS}}),
    "counts": (LinearRegression(), X, Y.round().astype(int), {"scoring": "neg_max_error"}),
    "sparse": (Ridge(tol=1e-12), scipy.sparse.csr_array(X), Y, {"cv": 2}),
    "two outputs": (Ridge(), X, np.c_[Y, Y**2], {"cv": 2}),
    "steps": (make_pipeline(StandardScaler(), PCA(2), Ridge()), X, Y, {"cv": 2}),
    "supervised step": (make_pipeline(SelectKBest(f_regression, k=1), Ridge()), X, Y, {"cv": 2}),
    "groups": (Ridge(), X, Y, {"cv": model_selection.GroupKFold(3), "groups": GROUPS}),
    "series": (Ridge(), X, Y, {"cv": model_selection.TimeSeriesSplit(2, max_train_size=50)}),
    "own scorer": (Ridge(), X, Y, {"cv": 2, "scoring": lambda model, X, y: model.coef_[0]}),
    "classes": (TREE, X, LABELS, {"cv": 3, "scoring": "f1_macro", "n_jobs": 1}),
    "ridge classes": (RidgeClassifier(), X, LABELS, {"cv": 3}),
    "kernel": (SVC(kernel="precomputed"), X @ X.T, LABELS, {"cv": 2}),
}


def assert_same(name, *args, **options):
    ours, theirs = (getattr(side, name)(*args, **options) for side in (cvk, model_selection))
    for own, expected in zip(ours, theirs, strict=True):
        assert np.shape(own) == np.shape(expected)
        np.testing.assert_allclose(own, expected, rtol=1e-8, atol=1e-11)
    return ours


@pytest.mark.parametrize("name", ["learning_curve", "validation_curve", "permutation_test_score"])
def test_signatures(name):
    ours, theirs = (inspect.signature(getattr(s, name)).parameters for s in (cvk, model_selection))
    ours = {name: parameter for name, parameter in ours.items() if name != "permute"}
    assert list(ours) == [name for name in theirs if name != "fit_params"]
    for parameter in ours.values():
        np.testing.assert_equal(parameter.default, theirs[parameter.name].default)


@pytest.mark.parametrize("run", RUNS)
def test_each_function(run):
    model, X, y, options = RUNS[run]
    assert_same("learning_curve", model, X, y, train_sizes=[0.4, 1.0], **options)
    assert_same("permutation_test_score", model, X, y, n_permutations=4, **options)
    choices = {"alpha": [0.1, 9], "ridge__alpha": [0.1, 9], "max_depth": [1, None], "C": [0.1, 9]}
    for name in choices.keys() & model.get_params():
        assert_same(
            "validation_curve", model, X, y, param_name=name, param_range=choices[name], **options
        )


@settings(max_examples=10)
@given(st.integers(0, 99), st.sets(st.integers(9, 100), min_size=1, max_size=4), st.booleans())
def test_any_sizes(seed, sizes, shuffle):
    options = {"cv": SHUFFLED, "shuffle": shuffle, "random_state": seed}
    assert_same("learning_curve", Ridge(), X, Y, train_sizes=list(sizes), **options)


def test_times_partial_fits_and_failures():
    assert cvk.learning_curve(Ridge(), X, Y, cv=2, return_times=True)[4].shape == (5, 2)
    assert_same("learning_curve", GaussianNB(), X, LABELS, exploit_incremental_learning=True)
    with pytest.warns(UserWarning, match="Scoring failed"):
        _, _, valid = cvk.learning_curve(KNeighborsRegressor(), X, Y, train_sizes=[2, 50])
    assert np.isnan(valid).all(axis=1).tolist() == [True, False]
    with pytest.warns(FitFailedWarning):
        _, valid = cvk.validation_curve(Ridge(), X, Y, param_name="alpha", param_range=[1, -1])
    assert np.isnan(valid).all(axis=1).tolist() == [False, True]
    with pytest.warns(RuntimeWarning, match="only 1 different"):
        cvk.learning_curve(Ridge(), X, Y, train_sizes=[50, 50])


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        params = {"sample_weight": WEIGHTS, "groups": GROUPS}
        options = {"cv": cvk.GroupKFold(2), "params": params}
        assert_same("learning_curve", model, X, Y, **options)
        assert_same("permutation_test_score", model, X, Y, n_permutations=3, **options)


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_shuffles_stay_within_groups_and_ties_stay_ties():
    assert_same("permutation_test_score", Ridge(), X, Y, groups=GROUPS, n_permutations=3)


@pytest.mark.parametrize("container", [np.asarray, pd.Series, list])
def test_one_label_per_group_is_shuffled_among_whole_groups(container):
    groups = np.arange(120) % 20
    y, seen = container(np.where(groups < 8, "ill", "well").tolist()), []
    data = np.column_stack([groups < 8, groups]) + RNG.normal(size=(120, 2)) / 100

    def accuracy(model, X, y):
        seen.append(pd.Series(np.asarray(y)).groupby(X[:, 1].round()).agg(["nunique", "size"]))
        return model.score(X, y)

    call = partial(cvk.permutation_test_score, GaussianNB(), data, n_permutations=19)
    score, by_chance, p = call(y, groups=groups, permute="groups", scoring=accuracy)
    assert (score, p) == (1, 0.05) and by_chance.mean() < 0.7
    assert (pd.concat(seen) == [1, 6]).all(axis=None)
    for target, options, reason in [
        (y, {"groups": groups}, 'Pass permute="groups"'),
        (y, {"permute": "groups"}, "needs groups"),
        (y, {"groups": np.arange(120) // 6, "permute": "groups"}, "one target per group"),
        (np.ones(120), {}, "All rows have the same target"),
    ]:
        with pytest.raises(ValueError, match=reason):
            call(target, **options)


def test_each_shuffle_gets_the_folds_that_the_splitter_gives_it():
    ours, theirs = (
        side.permutation_test_score(
            *(Ridge(), X, Y),
            cv=side.KFold(2, shuffle=True, random_state=np.random.RandomState(0)),
            n_permutations=4,
        )[1]
        for side in (cvk, model_selection)
    )
    np.testing.assert_allclose(ours, theirs)


def test_a_generator_of_folds_serves_every_shuffle():
    ours, theirs = (
        side.permutation_test_score(TREE, X, LABELS, cv=SHUFFLED.split(X), n_permutations=3)[1]
        for side in (cvk, model_selection)
    )
    np.testing.assert_allclose(ours, theirs)


def test_only_least_squares_takes_shuffles_as_outputs():
    own = type("Own", (Ridge,), {})()
    models = [
        Ridge(),
        RUNS["steps"][0],
        RUNS["supervised step"][0],
        Lasso(),
        RidgeClassifier(),
        own,
    ]
    found = [fits_outputs_apart(as_learner(model)) for model in models]
    assert found == [True, True, False, False, False, False]
    assert_same("permutation_test_score", Ridge(), X, Y, cv=2, n_permutations=70)


class Mean:
    task = "regression"

    def fit(self, fold):
        return fold.y.mean()

    def predict(self, mean, X):
        return np.full(len(X), mean)


def test_an_adapter():
    options = {"cv": 2, "scoring": "neg_mean_absolute_error"}
    valid = cvk.learning_curve(Mean(), X, Y, train_sizes=[10], **options)[2]
    assert valid[0, 1] == pytest.approx(-np.abs(Y[75:] - Y[:10].mean()).mean())
    score = cvk.permutation_test_score(Mean(), X, Y, n_permutations=2, **options)[0]
    assert score == pytest.approx(cvk.cross_val_score(Mean(), X, Y, **options).mean())


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("learning_curve", {"train_sizes": [500]}, "from 1 to 120"),
        ("learning_curve", {"train_sizes": [0.0, 1.0]}, "shares above 0"),
        ("learning_curve", {"scoring": ["r2"]}, "takes one metric"),
        ("validation_curve", {"param_name": "alpha", "param_range": []}, "one or more"),
        ("validation_curve", {"param_name": "alfa", "param_range": [1]}, "alfa"),
        ("permutation_test_score", {"n_permutations": 0}, "at least 1"),
    ],
)
def test_refusals(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(cvk, name)(Ridge(), X, Y, **options)


def test_plots():
    curve = pickle.loads(pickle.dumps(cvk.learning_curve(Ridge(), X, Y, scoring="r2")))
    axes = curve.plot()
    for line, scores in zip(axes.lines, curve[1:], strict=True):
        np.testing.assert_allclose(line.get_xydata(), np.c_[curve[0], scores.mean(axis=1)])
    depths = cvk.validation_curve(TREE, X, LABELS, param_name="max_depth", param_range=[1, None])
    axes.clear()
    assert [text.get_text() for text in depths.plot(axes).get_xticklabels()] == ["1", "None"]


@pytest.mark.parametrize("model", [GaussianNB(), LinearDiscriminantAnalysis(), RidgeClassifier()])
def test_shared_work_scores_the_training_rows(model):
    scoring = "neg_log_loss" if hasattr(model, "predict_proba") else "accuracy"
    assert_same("learning_curve", model, X, LABELS, train_sizes=[40, 90], scoring=scoring)
    assert_same("learning_curve", model, X, LABELS == "a", train_sizes=[40, 90], scoring="roc_auc")
