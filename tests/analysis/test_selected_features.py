"""`selection_frequency` equals a count over a plain loop's models."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, SelectKBest, f_regression
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import cvkernel as cvk

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(80, 12))).add_prefix("gene ")
Y = X["gene 3"] + 0.4 * X["gene 7"] + RNG.normal(size=80)
PLAN = cvk.make_folds(80, 4, repeats=2)


def best(k):
    return SelectKBest(f_regression, k=k)


def through_both(model):
    kept = model[0].get_support()
    kept[kept] = model[-1].coef_ != 0
    return kept


CASES = {
    "filter": (make_pipeline(best(4), KNeighborsRegressor()), lambda m: m[0].get_support()),
    "lasso": (make_pipeline(StandardScaler(), Lasso(0.1)), lambda m: m[-1].coef_ != 0),
    "both": (make_pipeline(best(6), StandardScaler(), Lasso(0.15)), through_both),
    "components": (
        make_pipeline(best(4), PCA(2), LinearRegression()),
        lambda m: m[0].get_support(),
    ),
    "elimination": (RFE(LinearRegression(), n_features_to_select=4), lambda m: m.support_),
    "tree": (DecisionTreeRegressor(max_depth=2, random_state=0), lambda m: m.feature_importances_),
    "booster": (LGBMRegressor(n_estimators=2, verbose=-1), lambda m: m.feature_importances_),
    "target": (TransformedTargetRegressor(Lasso(0.1)), lambda m: m.regressor_.coef_),
    "search": (GridSearchCV(Lasso(), {"alpha": [0.05, 0.2]}), lambda m: m.best_estimator_.coef_),
}


def counted(model, kept, rows=X, y=Y):
    fits = (clone(model).fit(rows.iloc[train], y.iloc[train]) for train, _ in PLAN)
    return np.mean([kept(fitted) != 0 for fitted in fits], axis=0)


@pytest.mark.parametrize("name", CASES)
def test_against_a_loop(name, tmp_path):
    model, kept = CASES[name]
    expected = counted(model, kept)
    assert ((expected > 0) & (expected < 1)).any()
    result = cvk.evaluate(model, X, Y, cv=PLAN)
    result.save(tmp_path / "run")
    for each in (result, cvk.load(tmp_path / "run", trust=True)):
        found = each.selection_frequency()
        assert found.is_monotonic_decreasing and len(found) == 12
        np.testing.assert_allclose(found[X.columns], expected)
    by_position = cvk.evaluate(model, X.to_numpy(), Y, cv=PLAN).selection_frequency()
    by_position.index = [int(str(name).lstrip("x")) for name in by_position.index]
    np.testing.assert_allclose(by_position.sort_index(), expected)


def test_encoded_features_have_their_own_names():
    rows = X.assign(site=np.where(Y > 0, "a", "b"))
    rows.loc[0, "site"] = "rare"  # which one fold of each repeat never sees
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["site"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    model = make_pipeline(encoder, best("all"), LinearRegression())
    found = cvk.evaluate(model, rows, Y, cv=PLAN).selection_frequency()
    assert found[["site_a", "site_rare", "gene 0"]].tolist() == [1, 0.75, 1]


def test_a_nested_search_and_several_classes():
    tuned = cvk.TunedModel(Lasso(), {"alpha": [0.05, 0.2]})
    nested = cvk.evaluate(tuned, X, Y, cv=PLAN, n_seeds=2)
    fits = [
        Lasso(**found.best_params).fit(X.iloc[train], Y.iloc[train]).coef_ != 0
        for found, (train, _) in zip(nested.models, PLAN, strict=True)
    ]
    np.testing.assert_allclose(nested.selection_frequency()[X.columns], np.mean(fits, axis=0))
    model, classes = LinearSVC(penalty="l1", C=0.04, random_state=0), pd.qcut(Y, 3, labels=False)
    found = cvk.evaluate(model, X, classes, cv=PLAN).selection_frequency()
    expected = counted(model, lambda m: m.coef_.any(axis=0), y=classes)
    np.testing.assert_allclose(found[X.columns], expected)


def test_refusals():
    runs = {c: cvk.evaluate(LogisticRegression(C=c), X, Y > 0) for c in (1, 2)}
    for result, cause in (
        (cvk.evaluate(KNeighborsRegressor(), X, Y), "no selection step"),
        (cvk.evaluate(Lasso(), X, Y, keep_models=False), "keep_models=False"),
        (cvk.blend(runs), "none of its own"),
        (cvk.evaluate(make_pipeline(best(6), PCA(4), Lasso(5)), X, Y), "before and after PCA"),
    ):
        with pytest.raises(ValueError, match=cause):
            result.selection_frequency()


def test_each_seed_counts():
    trees = [DecisionTreeRegressor(max_depth=2, max_features=2, random_state=s) for s in (0, 1)]
    for wrap in (clone, lambda tree: RFE(tree, step=6)):
        found = cvk.evaluate(wrap(trees[0]), X, Y, cv=PLAN, n_seeds=2).selection_frequency()
        kept = CASES["tree" if wrap is clone else "elimination"][1]
        np.testing.assert_allclose(found[X.columns], sum(counted(wrap(t), kept) for t in trees) / 2)


@pytest.mark.parametrize(
    ("last", "grid", "attribute"),
    [
        (Lasso(), {"alpha": [0.15, 0.3]}, "coef_"),
        (DecisionTreeRegressor(random_state=0), {"max_depth": [1, 2]}, "feature_importances_"),
    ],
)
@pytest.mark.parametrize("before", [None, StandardScaler(), best(12)])
def test_a_tuned_model_answers_for_its_winner(last, grid, attribute, before):
    tuned = cvk.TunedModel(last, grid)
    result = cvk.evaluate(make_pipeline(before, tuned) if before else tuned, X, Y, cv=PLAN)
    sizes = []
    for fitted, (train, _) in zip(result.models, PLAN, strict=True):
        winner = clone(last).set_params(**(fitted[-1] if before else fitted).best_params)
        plain = make_pipeline(before and clone(before), winner).fit(X.iloc[train], Y.iloc[train])
        sizes.append(abs(getattr(plain[-1], attribute)))
    own = result.feature_importances(method="model")["mean"]
    np.testing.assert_allclose(own[X.columns], np.mean(sizes, axis=0), atol=1e-4)
    if attribute == "coef_" or not isinstance(before, SelectKBest):  # a selector speaks for a tree
        kept = np.mean(np.array(sizes) > 0, axis=0)
        np.testing.assert_allclose(result.selection_frequency()[X.columns], kept)
