"""Fits may have weights and rows that the scores don't."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import cvkernel as cvk
from cvkernel.contract.monitor import monitor_for
from tests.engine.adapters import Recorder
from tests.optional import pl

RNG = np.random.default_rng(0)
X, MORE_X = RNG.normal(size=(90, 2)), RNG.normal(size=(40, 2)) + 5
Y, MORE_Y = X[:, 0] + RNG.normal(size=90), MORE_X[:, 1]
LABELS, WEIGHTS = np.where(Y > 0.8, "fraud", "sound"), RNG.uniform(0.5, 3, 90)
PLAN = cvk.make_folds(90, 3)


@pytest.mark.parametrize("scoring_weights", [None, WEIGHTS[::-1]])
def test_fit_weight_reaches_the_fits_alone(scoring_weights):
    options = {"cv": PLAN, "scoring": "mae", "sample_weight": scoring_weights, "train_score": True}
    result = cvk.evaluate(Ridge(9), X, Y, fit_weight=WEIGHTS, **options)
    own = np.ones(90) if scoring_weights is None else scoring_weights
    for fold, (train, valid) in enumerate(PLAN):
        model = Ridge(9).fit(X[train], Y[train], (WEIGHTS * own)[train])
        for rows, table in ((valid, result.scores), (train, result.train_scores)):
            expected = np.average(np.abs(model.predict(X[rows]) - Y[rows]), weights=own[rows])
            assert table["mae"][fold] == pytest.approx(expected)
    assert "weights of their own" in result.summary()
    assert ("scores are weighted" in result.summary()) == (scoring_weights is not None)
    plain = cvk.evaluate(Ridge(9), X, Y, **options)
    assert "weights of their own" not in plain.summary()
    assert cvk.compare({"a": result, "b": plain})["difference"].item() != 0


def named(values):
    return pd.DataFrame(values, columns=["a", "b"])


@pytest.mark.parametrize(
    "wrap",
    [
        np.asarray,
        np.ndarray.tolist,
        named,
        lambda values: pl.DataFrame(values),
        scipy.sparse.csc_matrix,
        lambda values: pa.Table.from_pandas(named(values)),
    ],
)
@pytest.mark.parametrize("model", [Ridge(), DecisionTreeRegressor(random_state=0)], ids=str)
@pytest.mark.parametrize(
    "plan", [PLAN, cvk.FoldPlan.from_pairs([(range(30), range(60, 90))], 90)], ids=str
)
def test_extra_rows_equal_a_plain_loop(wrap, model, plan):
    extra = wrap(MORE_X), MORE_Y, np.full(40, 0.5)
    result = cvk.evaluate(model, wrap(X), pd.Series(Y), cv=plan, extra_rows=extra)
    assert (result.plan, len(result.oof)) == (plan, 90)
    for train, valid in plan:
        weights = np.r_[np.ones(len(train)), extra[2]]
        model.fit(wrap(np.r_[X[train], MORE_X]), np.r_[Y[train], MORE_Y], sample_weight=weights)
        np.testing.assert_allclose(result.oof[valid], model.predict(wrap(X[valid])), atol=1e-8)


@pytest.mark.parametrize(
    "cv",
    [
        cvk.make_time_folds(np.arange(90), 2),
        list(cvk.TimeSeriesSplit(2).split(X)),
        cvk.make_purged_folds(np.arange(90), np.arange(90) + 3),
        cvk.make_spatial_folds(X),
    ],
)
def test_folds_that_keep_neighbours_apart_refuse_extra_rows(cv):
    with pytest.raises(ValueError, match="nothing says when or where extra_rows lie"):
        cvk.evaluate(Ridge(), X, Y, cv=cv, extra_rows=(MORE_X, MORE_Y))


def test_a_run_with_extra_rows_is_compared_blended_searched_and_saved(tmp_path):
    runs = {
        "base": cvk.evaluate(Ridge(), X, Y, cv=PLAN),
        "extra": cvk.search(
            Ridge(), {"alpha": [1]}, X, Y, cv=PLAN, extra_rows=(MORE_X, MORE_Y)
        ).best,
        "by id": cvk.evaluate(
            Ridge(),
            np.r_[X, MORE_X],
            np.r_[Y, MORE_Y],
            cv=cvk.FoldPlan.from_ids([*PLAN.fold_ids] + [-1] * 40),
        ),
    }
    assert cvk.compare(runs)["difference"]["extra", "by id"] == pytest.approx(0)
    assert cvk.blend(runs).weights.sum() == pytest.approx(1)
    runs["extra"].save(tmp_path)
    assert "40 extra rows" in cvk.load(tmp_path).summary()
    assert len(runs["extra"].feature_importances("permutation")) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"cv": PLAN},
        {"cv": 3, "groups": np.arange(90) % 15},
        {"cv": 3, "groups": (np.arange(90) % 15).astype(str)},
        {"cv": [(range(30), range(60, 90))]},
    ],
)
def test_extra_rows_are_never_stopped_on(options):
    recorder = Recorder(stops_early=True)
    cvk.evaluate(recorder, X, Y, extra_rows=(MORE_X + 50, MORE_Y), n_jobs=1, **options)
    for fold in recorder.folds:
        assert (fold.X[:, 0] > 20).sum() == 40
        assert fold.stop.X.max() < 20


def test_nor_are_rows_that_a_partition_never_scores():
    recorder, plan = Recorder(stops_early=True), cvk.FoldPlan.from_ids([*PLAN.fold_ids] + [-1] * 40)
    cvk.evaluate(recorder, np.r_[X, MORE_X + 50], np.r_[Y, MORE_Y], cv=plan, n_jobs=1)
    assert max(fold.stop.X.max() for fold in recorder.folds) < 20


def test_categories_stay_categories():
    table = named(X).assign(town=pd.Categorical(["x", "y", "z"] * 30))
    recorder, more = Recorder(), named(MORE_X).assign(town="w")[["town", "b", "a"]]
    cvk.evaluate(recorder, table, Y, extra_rows=(more, MORE_Y), n_jobs=1)
    assert recorder.folds[0].X["town"].cat.categories.tolist() == ["x", "y", "z", "w"]
    assert recorder.folds[0].X["a"].tail(40).tolist() == MORE_X[:, 0].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extra_rows": (MORE_X[:, :1], LABELS[:40])}, r"extra_rows\[0\] has other columns"),
        ({"extra_rows": (MORE_X, LABELS[:9])}, "40 rows but"),
        ({"extra_rows": (MORE_X, ["other"] * 40)}, "which y lacked"),
        ({"fit_weight": -WEIGHTS}, "fit_weight has 90 negative"),
        ({"pos_label": "Fraud"}, "the classes are"),
    ],
)
def test_bad_input_is_refused_before_any_fit(options, message):
    recorder = Recorder()
    with pytest.raises(ValueError, match=message):
        cvk.evaluate(recorder, X, LABELS, **options)
    assert recorder.folds == []


def test_pos_label(tmp_path):
    mean = cvk.Metric(lambda y, p: p.mean(), "proba", True, "mean")
    scoring = ["f1", "recall", "average_precision", "roc_auc", mean]
    result = cvk.evaluate(LogisticRegression(), X, LABELS, pos_label="fraud", scoring=scoring)
    truth, called, proba = LABELS == "fraud", result.oof == "fraud", result.oof_proba[:, 0]
    expected = [
        *(score(truth, called) for score in (metrics.f1_score, metrics.recall_score)),
        *(
            score(truth, proba)
            for score in (metrics.average_precision_score, metrics.roc_auc_score)
        ),
        proba.mean(),
    ]
    np.testing.assert_allclose(result.pooled, expected)
    tuned = result.tune_threshold("f1")
    assert (
        (tuned.predict(X) == "fraud") == (tuned.predict_proba(X)[:, 0] >= tuned.threshold)
    ).all()
    result.save(tmp_path)
    assert "positive class 'fraud'" in cvk.load(tmp_path).summary()


def test_extra_rows_are_matched_as_the_other_rows_are():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    y, more = X * [1, -3], X[:6] + 1

    def oof(*extra_rows):
        return cvk.evaluate(Ridge(), X, y, cv=2, extra_rows=extra_rows or None).oof

    expected = oof(more, y[:6], np.full(6, 0.5))
    np.testing.assert_array_equal(oof(more, y[:6][["b", "a"]], 0.5), expected)
    np.testing.assert_array_equal(oof(more[:0], y[:0]), oof())
    for rest in ([y[:6][::-1]], [y[:6], more.a.abs()[::-1]]):
        with pytest.raises(ValueError, match="different order"):
            oof(more, *rest)


def test_extra_targets_in_an_array_take_the_labels_of_their_rows():
    class Aligned(Ridge):
        def fit(self, X, y):
            assert X.index.equals(y.index)
            return super().fit(X, y)

    X = pd.DataFrame({"a": np.arange(20.0)}, np.arange(20) + 100)
    result = cvk.evaluate(Aligned(), X, X.a, cv=2, n_jobs=1, extra_rows=(X[:3], np.arange(3.0)))
    assert result.pooled["r2"] > 0.99


def test_a_fold_says_how_its_own_rows_would_be_scored():
    recorder, rows = Recorder(), np.arange(90.0)[:, None]
    options = {"sample_weight": WEIGHTS, "fit_weight": np.full(90, 2), "pos_label": "fraud"}
    more = rows[:9] - 9, LABELS[:9]
    for model in (recorder, make_pipeline(RandomOverSampler(random_state=0), recorder)):
        cvk.evaluate(model, rows, LABELS, cv=2, extra_rows=more, n_jobs=1, **options)
    assert len(recorder.folds) == 4
    for fold in recorder.folds:
        own = fold.X[:, 0] >= 0
        assert (fold.pos_label, fold.is_extra.tolist()) == ("fraud", (~own).tolist())
        np.testing.assert_array_equal(fold.score_weight[own], WEIGHTS[fold.X[own, 0].astype(int)])
        np.testing.assert_array_equal(fold.sample_weight[own], 2 * fold.score_weight[own])


@pytest.mark.parametrize(("pos_label", "recall"), [("sound", 1.0), ("fraud", 0.0)])
def test_a_monitor_follows_the_positive_class(pos_label, recall):
    recorder = Recorder(stops_early=True)
    cvk.evaluate(recorder, X, LABELS, cv=2, pos_label=pos_label, n_jobs=1)
    fold = recorder.folds[0]
    always_sound = np.tile([0.1, 0.9], (len(fold.stop.y), 1))
    assert monitor_for("recall", fold)(always_sound) == recall


@pytest.mark.parametrize(
    ("own", "extra"),
    [
        ((X.tolist(), (Y > 0).tolist()), (named(MORE_X), pd.DataFrame({"y": MORE_Y > 5}))),
        ((X, (Y > 0).tolist()), (MORE_X.tolist(), MORE_Y[:, None] > 5)),
        ((named(X), pd.Series(Y > 0)), lambda: (pl.from_pandas(named(MORE_X)), (MORE_Y > 5) * 1)),
        ((named(X), pd.Series(Y > 0) * 1), (pa.Table.from_pandas(named(MORE_X)), MORE_Y > 5)),
    ],
)
def test_extra_rows_may_come_in_another_container(own, extra):
    model = DecisionTreeClassifier(random_state=0, max_depth=2)
    expected = cvk.evaluate(model, X, Y > 0, cv=PLAN, extra_rows=(MORE_X, MORE_Y > 5))
    found = cvk.evaluate(model, *own, cv=PLAN, extra_rows=extra() if callable(extra) else extra)
    np.testing.assert_array_equal(found.oof_proba, expected.oof_proba)


@pytest.mark.parametrize(
    ("own", "extra"), [(X, np.ones((40, 4)).tolist()), (np.ones((90, 3, 2)), np.ones((40, 6, 2)))]
)
def test_wider_extra_rows_are_not_cut_into_more_rows(own, extra):
    with pytest.raises(ValueError, match="other columns"):
        cvk.evaluate(Recorder(), own, Y, extra_rows=(extra, MORE_Y))
