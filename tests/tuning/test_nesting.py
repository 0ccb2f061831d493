import numpy as np
import pytest
from scipy import stats
from sklearn import model_selection
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvkernel as cvk
from tests.tuning.made import FITS, NOISE, ROWS, Offset

X, Y = load_diabetes(return_X_y=True)
FLOWERS, KINDS = load_iris(return_X_y=True)
NAMES = np.array(["rose", "iris", "lily"])[KINDS]


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: make_pipeline(StandardScaler(), m)])
def test_it_is_scikit_learns_nested_search(wrap):
    model, grid = KNeighborsClassifier(), {"n_neighbors": [1, 9, 40]}
    inner = {"cv": model_selection.StratifiedKFold(3), "scoring": "accuracy"}
    ours = cvk.evaluate(wrap(cvk.TunedModel(model, grid, **inner)), FLOWERS, NAMES, cv=3)
    theirs = wrap(model_selection.GridSearchCV(model, grid, **inner))
    for method, found in (("predict", ours.oof), ("predict_proba", ours.oof_proba)):
        expected = model_selection.cross_val_predict(
            theirs, FLOWERS, NAMES, cv=ours.plan, method=method
        )
        np.testing.assert_array_equal(found, expected)


COSTLY = cvk.Metric(lambda y, predicted, cost: 0, "value", True, columns={"cost": ROWS})


class Weighed(Offset):
    def fit(self, fold):
        return np.average(fold.y, weights=fold.sample_weight) + self.shift


def nest(**options):
    tuned = cvk.TunedModel(Offset(), {"shift": [0, 1]}, cv=2)
    result = cvk.evaluate(tuned, ROWS, NOISE, **options)
    for (outer, _), found in zip(result.plan, result.models, strict=True):
        yield from ((outer[train], outer[valid]) for train, valid in found.best.plan)


def test_inner_folds_keep_groups_whole_and_weights_with_their_rows():
    groups = ROWS % 10
    for train, valid in nest(groups=groups, cv=2, sample_weight=ROWS + 1.0):
        assert set(groups[train]).isdisjoint(groups[valid])
    assert all((fold.sample_weight == fold.X + 1).all() for _, fold in FITS)


def test_inner_folds_go_forward_with_the_gap():
    times = np.random.default_rng(0).permutation(ROWS)
    for train, valid in nest(cv=cvk.make_time_folds(times, 2, gap=7)):
        assert times[valid].min() - times[train].max() == 8


def test_inner_folds_go_forward_within_a_splitters_folds():
    assert all(train.max() < valid.min() for train, valid in nest(cv=cvk.TimeSeriesSplit(2)))


def test_inner_time_folds_keep_groups_whole_too():
    groups = ROWS // 25
    for train, valid in nest(cv=cvk.make_time_folds(ROWS, 1), groups=groups):
        assert train.max() < valid.min()
        assert set(groups[train]).isdisjoint(groups[valid])


@pytest.mark.parametrize("blend", [False, True])
def test_a_nested_sample_repeats_and_is_saved(blend, tmp_path):
    space = {"alpha": stats.loguniform(1e-3, 10)}
    tuned = cvk.TunedModel(Ridge(), space, n_trials=4, cv=3, blend=blend)
    result = cvk.evaluate(tuned, X, Y, cv=2, checkpoint=tmp_path / "fits")
    assert result.pooled["r2"] > 0.4
    np.testing.assert_array_equal(result.oof, cvk.evaluate(tuned, X, Y, cv=2).oof)
    assert (
        cvk.evaluate(tuned, X, Y, cv=2, checkpoint=tmp_path / "fits").record.training.resumed == 2
    )
    result.save(tmp_path / "saved")
    loaded = cvk.load(tmp_path / "saved", trust=True)
    np.testing.assert_array_equal(loaded.predict(X[:3]), result.predict(X[:3]))


@pytest.mark.parametrize("cv", [2, cvk.make_time_folds(ROWS, 1)], ids=["shuffled", "time"])
@pytest.mark.parametrize(
    "weights", [(), ("fit_weight",), ("sample_weight",), ("fit_weight", "sample_weight")]
)
def test_the_inner_search_trains_and_scores_as_the_outer_run_does(cv, weights):
    given = {"fit_weight": 1.0 + 9 * (NOISE > 0), "sample_weight": ROWS % 3 * 1.0}
    given = {name: given[name] for name in weights}
    extra = np.arange(900, 920), np.full(20, 5.0), np.full(20, 0.5)
    grid, options = {"shift": [0, 1]}, {"scoring": "mse", "extra_rows": extra if cv == 2 else None}
    tuned = cvk.TunedModel(Weighed(), grid, cv=2, scoring="mse")
    nested = cvk.evaluate(tuned, ROWS, NOISE, cv=cv, **options, **given)
    train, inner = nested.plan[0][0], nested.models[0]
    assert inner.best.plan.n_rows == len(train)
    given = {name: values[train] for name, values in given.items()}
    alone = cvk.search(Weighed(), grid, train, NOISE[train], cv=inner.best.plan, **options, **given)
    np.testing.assert_allclose(inner.table["mean_mse"], alone.table["mean_mse"])


def test_the_inner_search_has_the_outer_positive_class():
    tuned = cvk.TunedModel(KNeighborsClassifier(), {"n_neighbors": [25]}, cv=2, scoring="recall")
    y = np.where(ROWS % 10, "kept", "fraud")
    nested = cvk.evaluate(tuned, NOISE[:, None], y, cv=2, pos_label="fraud")
    assert [found.best_score for found in nested.models] == [0, 0]


def test_it_keeps_the_adapters_contract():
    cvk.testing.check_adapter(cvk.TunedModel(LogisticRegression(), {"C": [1, 9]}, cv=2))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"groups": ROWS}, "Pass groups to evaluate"),
        ({"cv": cvk.make_folds(200)}, "number or a splitter"),
        ({"study": object()}, "fold to fold"),
        ({"n_trails": 3}, "n_trails"),
        ({"scoring": "rsme"}, "rsme"),
        ({"scoring": COSTLY}, "can't have columns"),
    ],
)
def test_bad_keywords_are_refused_before_the_first_fit(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cvk.evaluate(cvk.TunedModel(Offset(), {"shift": [0]}, **keywords), ROWS, NOISE)
    assert not FITS
