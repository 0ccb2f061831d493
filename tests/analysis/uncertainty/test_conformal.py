"""Prediction intervals and sets, against MAPIE and against CV+ written out in full."""

import pickle
import tracemalloc
from collections import Counter
from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from mapie.classification import CrossConformalClassifier
from mapie.regression import CrossConformalRegressor
from sklearn.base import clone
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import cvkernel as cvk
from bench import prediction_coverage

TREE = DecisionTreeRegressor(max_depth=3, random_state=0)
FOLDS = KFold(5, shuffle=True, random_state=0)


def amounts(n_rows=60, n_new=25, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + n_new, 3))
    y = X @ [1, -2, 0.5] + rng.standard_t(3, len(X))
    return X[:n_rows], y[:n_rows], X[n_rows:]


def classes(n_rows=90, n_new=40, n_classes=3, seed=0):
    X, y = make_classification(
        n_rows + n_new, 6, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=seed
    )
    return X[:n_rows], y[:n_rows], X[n_rows:]


def shares(plan, level):
    """Return each held-out row's weight as a fraction, and the weight that a bound must reach."""
    weights = []
    for _, valid in plan:
        units = (valid if plan.groups is None else plan.groups.codes[valid]).tolist()
        sizes = Counter(units)
        weights += [Fraction(1, sizes[unit]) for unit in units]
    return np.array(weights), Fraction(str(level)) * (sum(weights) + plan.n_repeats)


def naive_interval(predicts, plan, X, y, new, level=0.9):
    weights, needed = shares(plan, level)
    centres, residuals = [], []
    for predict, (_, valid) in zip(predicts, plan, strict=True):
        centres += [predict(new)] * len(valid)
        residuals += list(abs(y[valid] - predict(X[valid])))

    def reach(sums):
        order = sums.argsort()
        return sums[order][weights[order].cumsum() >= needed][0]

    return [[-reach(residuals - row), reach(row + residuals)] for row in np.transpose(centres)]


def naive_set(predicts, plan, X, y, new, level=0.9):
    weights, needed = shares(plan, level)
    better = []
    for predict, (_, valid) in zip(predicts, plan, strict=True):
        theirs = predict(new)
        for chances, label in zip(predict(X[valid]), y[valid], strict=True):
            own = chances[label] if y.ndim == 1 else min(chances[label == 1], default=np.inf)
            better.append(own > theirs + 1e-8)
    return np.apply_along_axis(lambda rows: sum(weights[rows]) < needed, 0, np.array(better))


def loop(model, plan, X, y, method="predict"):
    return [getattr(clone(model).fit(X[train], y[train]), method) for train, _ in plan]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("level", [0.5, 0.8, 0.9, 0.95])
@pytest.mark.parametrize(
    ("model", "cv"), [(Ridge(), FOLDS), (TREE, FOLDS), (Ridge(), LeaveOneOut())]
)
def test_intervals_agree_with_mapie(model, cv, level):
    X, y, new = amounts(62)
    theirs = CrossConformalRegressor(model, level, cv=cv).fit_conformalize(X, y)
    found = cvk.evaluate(model, X, y, cv=cv, scoring="mae").predict_interval(new, level)
    assert list(found) == ["low", "high"]
    assert_close(found, theirs.predict_interval(new)[1][:, :, 0])


def test_where_a_rounding_error_moves_mapie_s_rank_ours_is_exact():
    X, y, new = amounts(59)  # 0.95 × 60 is 57, which any level just under 0.95 also takes
    theirs = CrossConformalRegressor(Ridge(), 0.949, cv=FOLDS).fit_conformalize(X, y)
    found = cvk.evaluate(Ridge(), X, y, cv=FOLDS).predict_interval(new, 0.95)
    assert_close(found, theirs.predict_interval(new)[1][:, :, 0])


def mapie_sets(model, X, y, new, level):
    theirs = CrossConformalClassifier(model, level, cv=FOLDS).fit_conformalize(X, y)
    return theirs.predict_set(new, agg_scores="crossval")[1][:, :, 0]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("level", [0.8, 0.9])
@pytest.mark.parametrize("model", [LogisticRegression(), KNeighborsClassifier(7)])
def test_sets_agree_with_mapie(model, level, n_classes):
    X, y, new = classes(100, 200, n_classes)
    found = cvk.evaluate(model, X, y, cv=FOLDS).predict_set(new, level)
    np.testing.assert_array_equal(found, mapie_sets(model, X, y, new, level))


def test_where_mapie_rounds_the_rank_down_its_sets_are_those_of_one_rank_less():
    X, y, new = classes(105, 400)
    result = cvk.evaluate(GaussianNB(), X, y, cv=FOLDS)
    theirs = mapie_sets(GaussianNB(), X, y, new, 0.9)
    assert (result.predict_set(new, 0.9).to_numpy() > theirs).any()  # 0.9 × 106 takes rank 96
    np.testing.assert_array_equal(result.predict_set(new, 95 / 106), theirs)


@st.composite
def plans(draw):
    n_rows, seed = draw(st.integers(24, 45)), draw(st.integers(0, 99))
    rng, kind = np.random.default_rng(seed), draw(st.sampled_from(range(5)))
    if kind == 0:
        return cvk.FoldPlan.from_pairs(ShuffleSplit(4, random_state=seed).split(range(60)), 60)
    if kind == 1:  # uneven folds or a single holdout, beside rows that are always trained on
        return cvk.FoldPlan.from_ids(rng.integers(-1, draw(st.integers(1, 4)), n_rows))
    groups = rng.integers(0, 15, n_rows) if kind > 2 else None
    return cvk.make_folds(
        n_rows, draw(st.integers(2, 5)), groups=groups, repeats=draw(st.integers(1, 3)), seed=seed
    )


LEVELS = st.sampled_from([0.3, 0.5, 0.7, 0.75, 0.8, 0.9])


@given(plans(), LEVELS, st.booleans())
def test_intervals_equal_the_naive_ones_for_any_plan(plan, level, has_ties):
    weights, needed = shares(plan, level)
    X, y, new = amounts(plan.n_rows, 5)
    y = y.round() if has_ties else y
    result = cvk.evaluate(TREE, X, y, cv=plan, scoring="mae")
    if needed > sum(weights):
        with pytest.raises(ValueError, match="needs at least"):
            result.predict_interval(new, level)
    else:
        expected = naive_interval(loop(TREE, plan, X, y), plan, X, y, new, level)
        np.testing.assert_array_equal(result.predict_interval(new, level), expected)


@given(plans(), LEVELS, st.sampled_from([GaussianNB(), KNeighborsClassifier(3)]))
def test_sets_equal_the_naive_ones_for_any_plan(plan, level, model):
    weights, needed = shares(plan, level)
    X, y, new = classes(plan.n_rows, 8)
    assume(needed <= sum(weights) and all(len(set(y[train])) == 3 for train, _ in plan))
    expected = naive_set(loop(model, plan, X, y, "predict_proba"), plan, X, y, new, level)
    found = cvk.evaluate(model, X, y, cv=plan, scoring="accuracy").predict_set(new, level)
    np.testing.assert_array_equal(found, expected)


def test_a_level_that_rounds_up_keeps_its_rank():
    y = np.arange(100.0)
    zero = DummyRegressor(strategy="constant", constant=0)
    result = cvk.evaluate(zero, y[1:, None], y[1:], scoring="mae")
    assert 0.55 * 100 > 55
    assert result.predict_interval(y[:1, None], 0.55).to_numpy().tolist() == [[-55, 55]]


def test_groups_count_alike_so_that_small_ones_are_covered():
    rng = np.random.default_rng(0)
    sizes = np.tile([2, 40], 100)
    groups = np.arange(200).repeat(sizes)
    spread = np.where(sizes == 2, 10.0, 1.0)
    X, y = np.zeros((len(groups), 1)), rng.normal(0, spread[groups])
    new = rng.normal(0, np.tile(spread, 50))  # one row from each of many new groups

    def coverage(**options):
        result = cvk.evaluate(DummyRegressor(), X, y, **options)
        low, high = result.predict_interval(X[:1]).iloc[0]
        return np.mean((low <= new) & (new <= high))

    assert 0.87 < coverage(groups=groups) < 0.93
    assert coverage() < 0.6


def test_tables_keep_their_index_and_text_labels():
    X, y, new = classes()
    names, labels = list("abcdef"), np.array(["1", "<no>", "yes "])
    expected = cvk.evaluate(GaussianNB(), X, y, cv=FOLDS).predict_set(new).to_numpy()
    index = pd.Index([f"r{row // 2}" for row in range(len(new))], name="id")
    result = cvk.evaluate(GaussianNB(), pd.DataFrame(X, columns=names), labels[y], cv=FOLDS)
    found = result.predict_set(pd.DataFrame(new, index, names)[names[::-1]])
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, index, labels))
    result = cvk.evaluate(GaussianNB(), pl.DataFrame(X, names), pl.Series(labels[y]), cv=FOLDS)
    found = result.predict_set(pl.DataFrame(new, names))
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, columns=labels))


@pytest.mark.parametrize("library", [pd, pl])
def test_batches_of_new_rows_change_nothing(library, monkeypatch):
    X, y, new = amounts()
    expected = cvk.evaluate(TREE, X, y).predict_interval(new)
    X, new = (library.DataFrame(dict(zip("abc", part.T, strict=True))) for part in (X, new))
    if library is pd:
        new.index = expected.index = pd.date_range("2020", periods=len(new))
    monkeypatch.setattr("cvkernel.analysis.uncertainty.conformal._MOST_PREDICTIONS", 35)
    pd.testing.assert_frame_equal(cvk.evaluate(TREE, X, y).predict_interval(new), expected)


def test_each_output_has_its_own_interval():
    X, y, new = amounts()
    both = pd.DataFrame({"width": y, "low": 100 * y[::-1]})
    found = cvk.evaluate(Ridge(), X, both).predict_interval(new)
    assert list(found["low"]) == list(found["high"]) == ["width", "low"]
    for name, column in both.items():
        alone = cvk.evaluate(Ridge(), X, column).predict_interval(new)
        assert_close(found.xs(name, axis=1, level=1), alone)
    assert list(cvk.evaluate(Ridge(), X, both[["width"]]).predict_interval(new)) == ["low", "high"]


def test_a_multilabel_set_holds_all_of_a_row_s_labels():
    X, y = make_multilabel_classification(1200, n_classes=4, random_state=0)
    (X, new), (y, truth) = np.split(X, [200]), np.split(y, [200])
    result = cvk.evaluate(KNeighborsClassifier(15), X, pd.DataFrame(y, columns=list("abcd")))
    found = result.predict_set(new, 0.8)
    predicts = [
        lambda rows, model=model: np.stack(model.predict_proba(rows))[:, :, 1].T
        for model in result.models
    ]
    np.testing.assert_array_equal(found[:20], naive_set(predicts, result.plan, X, y, new[:20], 0.8))
    assert list(found) == list("abcd")
    assert 0.78 < (found.to_numpy() >= truth).all(axis=1).mean() < 0.92


@pytest.mark.parametrize("n_classes", [2, 3])
def test_decision_values_serve_without_probabilities(n_classes):
    X, y, new = classes(n_classes=n_classes)
    result = cvk.evaluate(RidgeClassifier(), X, y)
    predicts = loop(RidgeClassifier(), result.plan, X, y, "decision_function")
    if n_classes == 2:
        predicts = [lambda rows, f=f: np.outer(f(rows), [-1, 1]) for f in predicts]
    np.testing.assert_array_equal(
        result.predict_set(new), naive_set(predicts, result.plan, X, y, new)
    )


@pytest.mark.parametrize("model", [GaussianNB(), RidgeClassifier()])
def test_classes_that_a_fold_never_saw_fit_worst(model):
    X, y, new = classes()
    y[:12] = 3 + np.arange(12)
    result = cvk.evaluate(model, X, y, cv=FOLDS, scoring="accuracy")
    assert result.predict_set(new, 0.9).to_numpy().all()  # 13% of the rows had such a class
    assert not result.predict_set(new, 0.3).to_numpy().all()


def test_extra_rows_and_fit_weights_reach_only_the_fits():
    X, y, new = amounts()
    more_X, more_y, _ = amounts(seed=1)
    weights = np.arange(1.0, len(y) + 1)
    result = cvk.evaluate(Ridge(), X, y, fit_weight=weights, extra_rows=(more_X, more_y + 5))
    joined = np.r_[X, more_X], np.r_[y, more_y + 5], np.r_[weights, np.ones(60)]
    predicts = [
        Ridge().fit(*(part[np.r_[train, 60:120]] for part in joined)).predict
        for train, _ in result.plan
    ]
    assert_close(result.predict_interval(new), naive_interval(predicts, result.plan, X, y, new))


def test_a_precomputed_kernel():
    X, y, new = amounts()
    found = cvk.evaluate(SVR(kernel="precomputed"), X @ X.T, y).predict_interval(new @ X.T)
    expected = cvk.evaluate(SVR(kernel="linear"), X, y).predict_interval(new)
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_the_fold_models_answer_whatever_predicts_new_rows(tmp_path):
    X, y, new = amounts()
    expected = cvk.evaluate(Ridge(), X, y).predict_interval(new)
    refit = cvk.evaluate(Ridge(), X, y, final="refit")
    refit.save(tmp_path / "run")
    for result in (
        refit,
        cvk.load(tmp_path / "run", trust=True),
        pickle.loads(pickle.dumps(refit)),
        cvk.evaluate(Ridge(), X, y, final="last"),
        cvk.evaluate(Ridge(), X, y, sample_weight=np.ones(len(y))),
        cvk.search(Ridge(), {"alpha": [1e4, 1.0]}, X, y).best,
    ):
        assert_close(result.predict_interval(new), expected)


def test_a_threshold_changes_no_set():
    X, y, new = classes(n_classes=2)
    result = cvk.evaluate(GaussianNB(), X, y)
    for other in (result.at_threshold(0.1), result.tune_threshold()):
        pd.testing.assert_frame_equal(other.predict_set(new), result.predict_set(new))


@pytest.mark.parametrize("method", ["mean", "fitted"])
def test_a_blend_mixes_each_fold_s_models_as_it_mixed_their_predictions(method, tmp_path):
    X, y, new = amounts()
    members = {
        "ridge": cvk.evaluate(Ridge(30), X, y, final="refit"),
        "near": cvk.evaluate(KNeighborsRegressor(3), X, y),
    }
    blend, predicts = cvk.blend(members, "rmse", method=method), []
    for fold, (_, valid) in enumerate(blend.plan):
        a, b = (member.models[fold].predict for member in members.values())
        share = np.median((blend.oof[valid] - b(X[valid])) / (a(X[valid]) - b(X[valid])))
        predicts.append(lambda rows, a=a, b=b, w=share: w * a(rows) + (1 - w) * b(rows))
    blend.save(tmp_path / "run")
    for result in (blend, cvk.load(tmp_path / "run", trust=True)):
        assert_close(result.predict_interval(new), naive_interval(predicts, blend.plan, X, y, new))


def second_stages():
    X, y, _ = classes(150, n_classes=2)
    bayes, near = (cvk.evaluate(m, X, y) for m in (GaussianNB(), KNeighborsClassifier()))
    yield bayes.calibrate()
    yield cvk.evaluate(RidgeClassifier(), X, y).calibrate().tune_threshold()
    yield cvk.blend({"bayes": bayes.calibrate(), "near": near})
    yield cvk.blend({"bayes": bayes, "near": near}).calibrate()
    yield cvk.search(KNeighborsClassifier(), {"n_neighbors": [5, 9]}, X, y).blend()


def test_after_a_second_stage_new_rows_are_scored_as_the_held_out_ones_were():
    X, y, new = classes(150, n_classes=2)
    for result in second_stages():
        target = result.record.scored_rows.target
        predicts = [
            lambda rows, p=p, target=target: p.predict(rows, target).proba
            for p in result.record.predictors_by_fold
        ]
        for predict, (_, valid) in zip(predicts, result.plan, strict=True):
            assert_close(predict(X[valid]), result.oof_proba[valid])
        expected = naive_set(predicts, result.plan, X, y, new)
        np.testing.assert_array_equal(result.predict_set(new), expected)


def test_a_search_s_blend_never_pairs_a_fold_s_errors_with_other_members():
    outcomes = set()
    for seed, size in product(range(3), [5, 12]):  # a search keeps five candidates' models
        X, y, new = amounts(seed=seed)
        grid = {"n_neighbors": list(range(2, 2 + size))}
        blend = cvk.search(KNeighborsRegressor(), grid, X, y).blend()
        target, predictors = blend.record.scored_rows.target, blend.record.predictors_by_fold
        outcomes.add(bool(predictors))
        if predictors:
            predicts = [lambda rows, p=p, t=target: p.predict(rows, t).values for p in predictors]
            expected = naive_interval(predicts, blend.plan, X, y, new)
            assert_close(blend.predict_interval(new), expected)
        else:
            with pytest.raises(ValueError, match="not all were kept"):
                blend.predict_interval(new)
    assert outcomes == {True, False}


@pytest.mark.parametrize("sample", prediction_coverage.SAMPLERS[-2:], ids=["hotels", "jobs"])
def test_coverage_on_a_real_table(sample):
    data = sample(1000, 0)
    result = prediction_coverage.plain("boosting", data, 0)  # tied votes would cover more
    hits = prediction_coverage.covered(result, data.X_new[:1000], data.y_new[:1000])
    assert 0.88 < hits.mean() < 0.96


def test_memory_does_not_grow_as_training_rows_times_new_rows():
    X, y, new = amounts(20_000, 5000)
    result = cvk.evaluate(Ridge(), X, y)
    result.predict_interval(new[:1])
    tracemalloc.start()
    try:
        result.predict_interval(new)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * (len(X) + len(new))


def test_too_few_rows_or_groups_for_the_level():
    X, y, new = amounts(18)
    result = cvk.evaluate(Ridge(), X, y, cv=cvk.make_folds(18, 3, repeats=4))
    with pytest.raises(
        ValueError, match=r"19 scored rows per repeat, but there are 18.* 0\.947368,"
    ):
        result.predict_interval(new, 0.95)
    assert np.isfinite(result.predict_interval(new, 0.947368).to_numpy()).all()
    with pytest.raises(ValueError, match="at least 9 scored groups, but there are 6"):
        cvk.evaluate(Ridge(), X, y, groups=np.arange(18) // 3).predict_interval(new)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cv": cvk.make_time_folds(np.arange(60))}, "forward in time"),
        ({"cv": TimeSeriesSplit()}, "forward in time"),
        ({"cv": list(TimeSeriesSplit().split(range(60)))}, "forward in time"),
        ({"sample_weight": np.arange(60.0)}, "as fit_weight"),
        ({"keep_models": False}, "keep_models=False"),
        ({"keep_models": False, "final": "refit"}, "keep_models=True"),
        ({"task": "ranking", "groups": np.arange(60) // 3}, "only order a query's rows"),
        ({"task": "custom", "scoring": cvk.Metric(lambda y, p: 0.0, "value", True)}, "custom"),
    ],
)
def test_runs_that_allow_no_interval(options, cause):
    X, y, new = amounts()
    result = cvk.evaluate(Ridge(), X, abs(y).round(), **options)
    with pytest.raises(ValueError, match=f"no prediction intervals: .*{cause}"):
        result.predict_interval(new)


def test_stopping_on_the_scored_fold_is_refused_and_on_a_partner_is_not():
    X, y, new = amounts(150)
    model = LGBMRegressor(n_estimators=20, early_stopping_rounds=3, verbose=-1)
    with pytest.raises(ValueError, match="stopped on the scored fold"):
        cvk.evaluate(model, X, y, early_stopping="scored_fold").predict_interval(new)
    result = cvk.evaluate(model, X, y)
    expected = naive_interval([m.predict for m in result.models], result.plan, X, y, new)
    assert_close(result.predict_interval(new), expected)


def test_other_refusals(tmp_path):
    X, y, new = amounts()
    numbers, labels = cvk.evaluate(Ridge(), X, y), cvk.evaluate(GaussianNB(), X, y > 0)
    ranks = cvk.blend({"a": labels, "b": labels}, method="rank")
    guesses = cvk.evaluate(OutputCodeClassifier(GaussianNB(), code_size=4), X, y > 0)
    subjects = cvk.evaluate(Ridge(), X, y, groups=(ids := np.arange(60) // 3))
    subjects = subjects.aggregate(ids, targets="mean")
    numbers.save(tmp_path / "run")
    for call, message in [
        (lambda: numbers.predict_set(new), "Use predict_interval"),
        (lambda: labels.predict_interval(new), "Use predict_set"),
        (lambda: numbers.predict_interval(new, 90), "level must be between 0 and 1"),
        (lambda: labels.predict_set(new, 1), "level must be between 0 and 1"),
        (lambda: numbers.predict_interval(new[:0]), "X has no rows"),
        (lambda: labels.predict_set(new[:0]), "X has no rows"),
        (lambda: numbers.predict_interval(new[:, :2]), "other columns"),
        (lambda: ranks.predict_set(new), "blend by rank"),
        (lambda: ranks.calibrate().predict_set(new), "blend by rank"),
        (lambda: subjects.predict_interval(new), "its rows are subjects"),
        (lambda: cvk.load(tmp_path / "run").predict_interval(new), "trust=True"),
        (lambda: guesses.predict_set(new), "only labels"),
        (lambda: cvk.from_predictions(y, y, numbers.plan).predict_interval(new), "alone"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
