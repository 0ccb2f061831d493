"""`to_frame` and `score(by=)`, against pandas, scikit-learn and plain loops."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.model_selection import ShuffleSplit

import cvkernel as cvk
from cvkernel.kernels.metrics.resampling import sorted_aucs
from cvkernel.stats.jackknife import deal
from tests.analysis.made import binary_result, labels, probabilities

N = 120
ROWS = np.arange(N)
PLANS = {
    "folds": cvk.make_folds(N),
    "repeats": cvk.make_folds(N, 3, repeats=2),
    "groups": cvk.make_folds(N, 4, groups=ROWS // 3),
    "time": cvk.make_time_folds(ROWS[::-1], 4),
    "overlapping time": cvk.make_time_folds(ROWS, 3, horizon=50, step=10),
    "random splits": ShuffleSplit(3, test_size=0.6, random_state=0),
}


def made(task, plan, weighted=False, seed=0):
    """Return a result, with its targets, weights and each repeat's predictions."""
    rng = np.random.default_rng(seed)
    n_repeats = getattr(plan, "n_repeats", 3)
    shape = (n_repeats, N, *[3] * (task in ("multiclass", "multilabel", "outputs")))
    y, predictions = rng.normal(size=shape[1:]), rng.random(shape).round(2) * 0.98 + 0.005
    if task == "multiclass":
        y, predictions = y.argmax(axis=1), rng.dirichlet([1, 1, 1], shape[:2])
    elif task in ("binary", "multilabel"):
        y = (y > 0).astype(int)
    weights = rng.integers(1, 4, N).astype(float) if weighted else None
    given = list(predictions) if n_repeats > 1 else predictions[0]
    kind = "regression" if task == "outputs" else task
    result = cvk.from_predictions(y, given, plan, sample_weight=weights, task=kind)
    return result, y, weights, predictions


def by_groupby(result, by, function):
    """Score each slice in each repeat, by a function of the row numbers and the repeat."""
    parts = [
        pd.DataFrame({"row": valid, "by": by[valid], "repeat": repeat})
        for (_, valid), repeat in zip(
            result.plan,
            np.arange(result.plan.n_repeats).repeat(np.diff(result.plan.repeat_bounds)),
            strict=True,
        )
    ]
    table = pd.concat(parts)
    cells = table.groupby(["by", "repeat"])["row"]
    scores = cells.apply(lambda rows: function(rows.to_numpy(), rows.name[1]))
    weights = result.record.scored_rows.weights
    masses = cells.apply(lambda rows: len(rows) if weights is None else weights[rows].sum())
    means = (scores * masses).groupby("by").sum() / masses.groupby("by").sum()
    return means, table.groupby("by")["row"].nunique()


def of_labels(function, **options):
    return lambda y, p, **weights: function(
        y, p.argmax(axis=1) if p.ndim > y.ndim else p > 0.5, **options, **weights
    )


CASES = [
    ("regression", "mae", metrics.mean_absolute_error),
    ("regression", "r2", metrics.r2_score),
    ("outputs", "rmse", metrics.root_mean_squared_error),
    ("binary", "f1", of_labels(metrics.f1_score)),
    ("binary", "roc_auc", metrics.roc_auc_score),
    ("binary", "average_precision", metrics.average_precision_score),
    ("multiclass", "log_loss", partial(metrics.log_loss, labels=[0, 1, 2])),
    ("multiclass", "accuracy", of_labels(metrics.accuracy_score)),
    ("multilabel", "f1_micro", of_labels(metrics.f1_score, average="micro")),
]


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(("task", "metric", "function"), CASES)
def test_scores_equal_a_groupby(task, metric, function, plan):
    result, y, weights, predictions = made(task, PLANS[plan], weighted=len(plan) % 2)
    by = np.array(["b", "c", "a"])[ROWS % 3]

    def score(rows, repeat):
        own = None if weights is None else weights[rows]
        return function(y[rows], predictions[repeat, rows], sample_weight=own)

    table, (scores, sizes) = result.score(metric, by=by), by_groupby(result, by, score)
    assert table.columns.tolist() == ["rows", "score", "low", "high", "constant"]
    assert table["rows"].to_dict() == sizes.to_dict()
    np.testing.assert_allclose(table["score"], scores)
    assert not ((table["low"] > table["score"]) | (table["high"] < table["score"])).any()
    whole = result.score(metric, by=np.zeros(N))["score"].item()
    assert whole == pytest.approx(by_groupby(result, ROWS * 0, score)[0].item())


@given(st.data(), st.sampled_from(list(PLANS)), st.booleans())
def test_any_labels_give_a_groupby_and_a_slice_ignores_the_others(data, plan, weighted):
    result, y, weights, predictions = made("regression", PLANS[plan], weighted)
    by = np.array(data.draw(st.lists(st.integers(0, 9), min_size=N, max_size=N)))

    def score(rows, repeat):
        errors = abs(y[rows] - predictions[repeat, rows])
        return np.average(errors, weights=None if weights is None else weights[rows])

    table = result.score("mae", by=by)
    np.testing.assert_allclose(table["score"], by_groupby(result, by, score)[0])
    alone = result.score("mae", by=by == table.index[0])
    np.testing.assert_allclose(alone.loc[True], table.iloc[0])


def test_a_mean_over_overlapping_backtests_counts_each_prediction_once():
    result = made("regression", PLANS["overlapping time"])[0]
    frame = result.to_frame()
    expected = (frame["truth"] - frame["prediction"]).abs().groupby(frame["row"] // 25).mean()
    np.testing.assert_allclose(result.score("mae", by=ROWS // 25)["score"], expected)


def test_slices_in_many_batches_equal_a_groupby():
    y = labels(150_000)
    p, by = probabilities(y).round(3), np.minimum(np.arange(len(y)) % 20, 9)
    table = cvk.from_predictions(y, p, cvk.make_folds(len(y))).score("roc_auc", by=by)
    expected = [metrics.roc_auc_score(y[by == k], p[by == k]) for k in range(10)]
    np.testing.assert_allclose(table["score"], expected)
    assert ((table["high"] - table["low"]).between(0.002, 0.04)).all()


@pytest.mark.kernels
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4), st.integers(0, 3)), min_size=1))
def test_the_auc_of_sorted_scores_counts_pairs(rows):
    y, scores, weights = np.array(sorted(rows, key=lambda row: row[1]), float).T
    pairs = np.outer(weights * y, weights * (1 - y))
    wins = (np.sign(scores[:, None] - scores) + 1) / 2
    twice = [np.tile(column, 2) for column in (y.astype(np.uint8), scores, weights)]
    found = sorted_aucs(*twice, np.arange(3) * len(y))
    np.testing.assert_allclose(found, (pairs * wins).sum() / pairs.sum() if pairs.any() else np.nan)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 12)), min_size=1), st.integers(2, 5))
def test_blocks_hold_whole_units_in_order_and_evenly(rows, most):
    slices, units = np.array(rows).T
    dealt = deal(slices, 4, units, None, most)
    assert ((dealt.of_rows == -1) == (units == -1)).all()
    table = pd.DataFrame({"slice": slices, "unit": units, "block": dealt.of_rows})[units >= 0]
    for code, part in table.drop_duplicates().sort_values("unit").groupby("slice"):
        assert part["unit"].is_unique and part["block"].is_monotonic_increasing
        sizes = np.bincount(part["block"])
        assert len(sizes) == dealt.blocks[code] == min(len(part), most) and np.ptp(sizes) <= 1


def test_the_interval_of_a_mean_over_few_groups_is_the_t_interval_of_their_means():
    gaps = np.array([1.0, -1, 1, -1, 1, -1]).repeat(4) + np.tile([0.1, 0.2, 0.3, 0.4], 6)
    plan = cvk.make_folds(24, 3, groups=np.arange(24) // 4)
    bias = cvk.Metric(lambda y, p: np.mean(p - y), "value", False)
    y = np.arange(24) / 2
    row = cvk.from_predictions(y, y + gaps, plan).score(bias, by=np.zeros(24)).iloc[0]
    expected = stats.ttest_1samp(gaps.reshape(6, 4).mean(axis=1), 0).confidence_interval()
    assert (row["low"], row["high"]) == pytest.approx(tuple(expected))


def test_copies_of_rows_or_of_repeats_narrow_no_interval():
    y, groups = labels(N), ROWS
    p, by = probabilities(y), ROWS % 2
    ends = ["score", "low", "high"]
    once = cvk.from_predictions(y, p, cvk.make_folds(N, groups=groups)).score("log_loss", by=by)
    plan = cvk.make_folds(4 * N, groups=groups.repeat(4))
    copied = cvk.from_predictions(y.repeat(4), p.repeat(4), plan).score("log_loss", by.repeat(4))
    repeated = cvk.from_predictions(y, [p] * 3, cvk.make_folds(N, repeats=3))
    np.testing.assert_allclose(copied[ends], once[ends])
    np.testing.assert_allclose(repeated.score("log_loss", by=by)[ends], once[ends])


@pytest.mark.parametrize("metric", ["accuracy", "f1", "roc_auc", "log_loss"])
def test_intervals_cover_the_truth_only_if_they_know_of_the_groups(metric):
    rng, groups = np.random.default_rng(0), np.arange(60_000) // 5
    y = labels(12_000)[groups]
    p = 1 / (1 + np.exp(1.5 * (0.5 - y) + rng.normal(size=12_000)[groups]))

    def coverage(plan):
        result = cvk.from_predictions(y, p, plan, scoring=metric)
        table, truth = result.score(by=groups // 40), result.pooled[metric]
        return ((table["low"] < truth) & (truth < table["high"])).mean()

    assert 0.92 < coverage(cvk.make_folds(len(y), groups=groups)) < 1
    assert coverage(cvk.make_folds(len(y))) < 0.8


def test_a_slice_with_no_mistake_has_the_exact_binomial_interval():
    y = labels(30)
    table = cvk.from_predictions(y, y, cvk.make_folds(30)).score(
        "accuracy", np.zeros(30), level=0.9
    )
    exact = stats.binomtest(30, 30).proportion_ci(0.9)
    assert table[["low", "high"]].iloc[0].tolist() == pytest.approx(tuple(exact))


@pytest.mark.parametrize("pos_label", [0, 1])
def test_a_slice_with_no_hit_has_the_binomial_interval_of_the_rows_that_count(pos_label):
    is_true, is_called = ROWS < 12, (ROWS >= 12) & (ROWS < 19)
    y, said = (np.where(side, pos_label, 1 - pos_label) for side in (is_true, is_called))
    result = cvk.from_predictions(y, said, PLANS["folds"], pos_label=pos_label)
    high = {n: stats.binomtest(0, n).proportion_ci().high for n in (12, 7, 19)}
    expected = {"recall": high[12], "precision": high[7], "jaccard": high[19]}
    for metric, end in (expected | {"f1": 2 * high[19] / (1 + high[19])}).items():
        row = result.score(metric, by=np.zeros(N)).iloc[0]
        assert row[["score", "low", "high"]].tolist() == pytest.approx([0, 0, end])
    table = result.score("specificity", by=ROWS < 100)
    assert table.loc[False, "low"] == pytest.approx(stats.binomtest(20, 20).proportion_ci().low)
    assert result.score("recall", by=is_true).loc[False, ["score", "low", "high"]].isna().all()
    never = cvk.from_predictions(y, np.full(N, 1 - pos_label), PLANS["folds"], pos_label=pos_label)
    assert never.score("precision", by=is_true)[["score", "low", "high"]].isna().all(axis=None)


def test_time_folds_give_the_same_table_in_any_row_order_and_no_interval_within_one_period():
    y, times, order = np.sin(ROWS), ROWS // 2, np.random.default_rng(0).permutation(N)

    def result(rows):
        plan = cvk.make_time_folds(times[rows], 4, horizon=10)
        return cvk.from_predictions(y[rows], np.cos(rows), plan)

    table = result(ROWS).score("mae", by=ROWS % 2)
    assert table.notna().all(axis=None)
    pd.testing.assert_frame_equal(result(order).score("mae", by=order % 2), table)
    by_period = result(ROWS).score("mae", by=times // 10)
    assert by_period.index.tolist() == [2, 3, 4, 5] and by_period["low"].isna().all()


def test_what_is_undefined_is_nan():
    result, by = binary_result(N), np.r_[9, labels(N)[1:]]
    table = result.score("roc_auc", by=by)
    assert table.drop(columns="rows").isna().all(axis=None)
    assert result.score("log_loss", by=by)["low"].isna().tolist() == [False, False, True]
    assert result.score("log_loss", by=by, level=None)["low"].isna().all()
    assert made("regression", PLANS["folds"])[0].score("max_error", ROWS % 2)["low"].isna().all()


@pytest.mark.parametrize(
    ("metric", "dummy"),
    [
        ("mse", DummyRegressor()),
        ("mae", DummyRegressor(strategy="median")),
        ("log_loss", DummyClassifier()),
        ("f1", DummyClassifier(strategy="constant", constant=1)),
    ],
)
def test_the_constant_is_a_dummy_models_score(metric, dummy):
    is_amount = isinstance(dummy, DummyRegressor)
    y = np.random.default_rng(0).lognormal(size=N) if is_amount else labels(N)
    plan = PLANS["folds"]
    result = cvk.from_predictions(y, np.linspace(0.1, 0.9, N), plan, scoring=metric)
    plain = cvk.evaluate(dummy, ROWS[:, None], y, cv=plan, scoring=metric)
    np.testing.assert_allclose(
        result.score(by=ROWS % 3)["constant"], plain.score(by=ROWS % 3)["score"]
    )


def test_a_constant_has_no_order_even_under_leave_one_out():
    y = labels(40)
    result = cvk.from_predictions(y, probabilities(y), cvk.LeaveOneOut(), scoring="log_loss")
    assert result.score("roc_auc", by=np.arange(40) % 2)["constant"].tolist() == [0.5, 0.5]


@pytest.fixture(scope="module")
def shop():
    index = pd.Index(ROWS[::-1] * 10, name="order")
    X = pd.DataFrame({"size": np.sin(ROWS), "floor": ROWS % 3, "sale": ROWS % 2 == 0}, index)
    y = X["size"] + np.cos(ROWS * 7)
    return cvk.evaluate(LinearRegression(), X, y, scoring="mae"), X, y


KEYS = {
    "text": lambda: pd.Series(["b", None, "a", "NA"] * 30),
    "numbers": lambda: pd.Series([2.5, np.nan, -np.inf] * 40),
    "nullable": lambda: pd.Series([3, None, 1] * 40, dtype="Int64"),
    "categories": lambda: pd.Series(
        pd.Categorical(["lo", "hi", None] * 40, ["lo", "unused", "hi"])
    ),
    "bins": lambda: pd.Series(pd.qcut(ROWS, 4)),
    "dates": lambda: pd.Series(pd.to_datetime(["2024-03-01", None, "2023-01-01"] * 40, utc=True)),
    "months": lambda: pd.Series(pd.period_range("2024-01-01", periods=N, freq="D").asfreq("M")),
    "mixed": lambda: pd.Series([1, "1", None] * 40),
    "all missing": lambda: pd.Series([None] * N),
}


@pytest.mark.parametrize("kind", KEYS)
def test_labels_come_back_as_a_groupby_gives_them(shop, kind):
    result, X, y = shop
    key, errors = KEYS[kind]().set_axis(X.index).rename("key"), abs(y - result.oof)
    for by in (key, [X["sale"], key]):
        expected, table = (
            errors.groupby(by, dropna=False, observed=True).mean(),
            result.score(by=by),
        )
        np.testing.assert_allclose(table["score"], expected)
        assert table.index.names == expected.index.names
        found, wanted = (side.index.get_level_values("key") for side in (table, expected))
        assert found.isna().tolist() == wanted.isna().tolist()
        assert found.dropna().tolist() == wanted.dropna().tolist()


@pytest.mark.parametrize(
    ("key", "dtype"),
    [
        (pd.Series(pd.Categorical(["lo", "hi", None] * 40, ["lo", "hi"])), pl.Enum(["lo", "hi"])),
        (pd.Series(["b", None, "a"] * 40), pl.Categorical),
        (pd.Series([2**60 + 1, None, 2**60] * 40, dtype="Int64"), pl.Int64),
        (pd.Series([0.5, None, -1] * 40), pl.Float32),
        (pd.Series([True, None, False] * 40), pl.Boolean),
        (KEYS["dates"]().dt.tz_convert("Asia/Tokyo"), pl.Datetime(time_zone="Asia/Tokyo")),
    ],
)
def test_polars_and_arrow_keep_the_labels_and_order_that_pandas_does(shop, key, dtype):
    result, arrow = shop[0], pa.array(key)
    polars, expected = pl.Series(arrow.to_pylist(), dtype=dtype), result.score(by=key)
    for by in (polars, polars.to_frame(), arrow, pa.table({"key": arrow})):
        table = result.score(by=by)
        np.testing.assert_array_equal(table, expected)
        assert [*map(str, table.index[:2])] == [*map(str, expected.index[:2])]


def test_each_form_of_by_gives_the_same_slices(shop):
    result, X, _ = shop
    floor, both = X["floor"], X[["floor", "sale"]]
    for by in (floor, floor.to_numpy(), floor.tolist(), ["floor"], pl.Series(floor.tolist())):
        np.testing.assert_array_equal(result.score(by=by), result.score(by="floor"))
    pairs = list(zip(floor, X["sale"], strict=True))
    for by in (both, ["floor", X["sale"]], dict(both), pairs, pd.MultiIndex.from_frame(both)):
        np.testing.assert_array_equal(result.score(by=by), result.score(by=["floor", "sale"]))
    assert result.score(by={"level": "floor"}).index.name == "level"
    assert result.score(by="order").index.tolist() == sorted(X.index)


@pytest.mark.parametrize("convert", [np.asarray, lambda X: pl.DataFrame(X.to_dict("list"))])
def test_other_containers_name_their_columns_too(shop, convert):
    result, X, y = shop
    data = convert(X.astype(float))
    other = cvk.evaluate(LinearRegression(), data, y.to_numpy(), scoring="mae")
    found = other.score(by=1 if isinstance(data, np.ndarray) else "floor")
    np.testing.assert_allclose(found, result.score(by="floor"))


def test_bad_labels_are_refused(shop):
    result, X, _ = shop
    for by, message in [
        (X["floor"].sort_index(), "same index labels in a different order"),
        ([X["sale"], X["floor"].sort_index()], "same index labels in a different order"),
        (ROWS[1:], "120 rows but by has 119"),
        (["a"] * 119, "120 rows but by has 119"),
        ("flor", r"columns of X are \['size', 'floor', 'sale'\]"),
        ([], "by is empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.score(by=by)
    with pytest.raises(TypeError, match="a label for each row"):
        result.score(by=len)
    with pytest.raises(ValueError, match="level must be between"):
        result.score(by="floor", level=95)


def test_an_index_with_duplicates_is_matched_by_position():
    y = pd.Series(np.sin(ROWS), pd.Index(ROWS % 4, name="shop"))
    result = cvk.from_predictions(y, 2 * y, PLANS["folds"], scoring="mae")
    np.testing.assert_allclose(result.score(by="shop")["score"], abs(y).groupby("shop").mean())
    assert result.to_frame()["truth"].equals(y)
    with pytest.raises(ValueError, match="The labels repeat, so take by from the same table"):
        result.score(by=y.sort_index() > 0)


def test_a_list_that_could_be_labels_or_names_is_refused():
    X = pd.DataFrame(np.eye(4), columns=list("abcd"))
    result = cvk.evaluate(DummyRegressor(), X, [0.5, 1, 2, 3], cv=2)
    assert result.score(by=["a", "a", "b", "b"])["rows"].to_dict() == {"a": 2, "b": 2}
    with pytest.raises(ValueError, match="could be a label for each row, or the names"):
        result.score(by=list("abcd"))


def test_a_metric_with_columns_scores_slices_and_must_be_passed_again_after_a_load(shop, tmp_path):
    _, X, y = shop
    price = cvk.Metric(
        lambda y, p, amount: np.mean(amount * abs(y - p)), "value", False, "price", {"amount": ROWS}
    )
    result = cvk.evaluate(LinearRegression(), X, y, scoring=price)
    table = result.score(by="floor")
    expected = (ROWS * abs(y - result.oof)).groupby(X["floor"]).mean()
    np.testing.assert_allclose(table["score"], expected)
    result.save(tmp_path)
    loaded = cvk.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.score(price, by=X["floor"]), table)
    pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame())
    with pytest.raises(ValueError, match="Only the fold scores of 'price'"):
        loaded.score(by=X["floor"])
    with pytest.raises(ValueError, match="does not keep X"):
        loaded.score("mae", by="floor")


def test_a_metric_that_fails_on_some_slices_is_nan_there_and_on_all_raises():
    result, y = binary_result(N), labels(N)
    recall = cvk.Metric(lambda y, p: int((y * p).sum()) / int(y.sum()), "label", True)
    assert result.score(recall, by=y)["score"].isna().tolist() == [True, False]
    with pytest.raises(ZeroDivisionError):
        result.score(cvk.Metric(lambda y, p: 1 / 0, "label", True), by=y)


def test_thresholded_and_blended_results_score_their_own_labels():
    y, by = labels(200), np.arange(200) % 2
    blended = cvk.blend({"a": binary_result(), "b": binary_result(seed=2)}, "log_loss")
    tuned = blended.tune_threshold(costs=[[0, 1], [5, 0]])
    paid = np.array([[0, 1], [5, 0]])[y, tuned.oof]
    np.testing.assert_allclose(tuned.score(by=by)["score"], pd.Series(paid).groupby(by).mean())
    np.testing.assert_array_equal(tuned.to_frame()["prediction"], tuned.oof)


def test_a_ranking_is_sliced_by_whole_queries():
    rng, queries = np.random.default_rng(0), ROWS % 24
    y, scores = rng.integers(0, 3, N), rng.normal(size=N)
    plan = cvk.make_folds(N, 3, groups=queries)
    result = cvk.from_predictions(y, scores, plan, scoring="ndcg")
    each = [metrics.ndcg_score([y[queries == q]], [scores[queries == q]]) for q in range(24)]
    table = result.score(by=queries // 12)
    np.testing.assert_allclose(table["score"], np.reshape(each, (2, 12)).mean(axis=1))
    assert table.notna().all(axis=None)
    with pytest.raises(ValueError, match="by splits a query: rows 0 and 72"):
        result.score(by=ROWS >= 72)


def test_a_custom_task_has_slices_and_a_frame_but_no_constant():
    y = pd.DataFrame({"days": ROWS * 1.5, "event": ROWS % 3 == 0})
    bounds = np.column_stack([ROWS, ROWS + 30.0])
    inside = cvk.Metric(lambda y, p: np.mean(y["days"] <= p[:, 1]), "value", True)
    result = cvk.from_predictions(y, bounds, PLANS["folds"], scoring=inside, task="custom")
    table, frame = result.score(by=y["event"]), result.to_frame()
    expected = (y["days"] <= bounds[:, 1]).groupby(y["event"]).mean()
    np.testing.assert_allclose(table["score"], expected)
    assert table["constant"].isna().all() and table["low"].notna().all()
    assert frame["truth_event"].equals(y["event"].rename("truth_event"))
    np.testing.assert_array_equal(frame[["prediction_0", "prediction_1"]], bounds)


def test_masks_stay_arrays_in_the_frame():
    masks = np.random.default_rng(0).random((N, 2, 2))
    overlap = cvk.Metric(lambda y, p: np.mean(y * p), "value", True)
    result = cvk.from_predictions(masks, 1 - masks, PLANS["folds"], scoring=overlap, task="custom")
    np.testing.assert_array_equal(np.stack(result.to_frame()["prediction"]), 1 - masks)


@pytest.mark.parametrize("plan", PLANS)
def test_the_frame_has_each_folds_predictions(plan):
    result, y, weights, predictions = made("multiclass", PLANS[plan], weighted=True)
    frame = result.to_frame()
    assert frame.groupby("fold")["row"].agg(list).tolist() == [sorted(v) for _, v in result.plan]
    assert frame.set_index(["repeat", "row"]).index.is_monotonic_increasing
    shares = predictions[frame["repeat"], frame["row"]]
    np.testing.assert_array_equal(frame[["proba_0", "proba_1", "proba_2"]], shares)
    np.testing.assert_array_equal(frame["prediction"], shares.argmax(axis=1))
    np.testing.assert_array_equal(
        frame[["truth", "weight"]].T, [y[frame.index], weights[frame.index]]
    )


def test_the_frame_keeps_the_users_index_and_labels_and_is_a_copy(shop):
    _, X, amounts = shop
    y = pd.Series(np.where(amounts > 0, "yes", "no"), X.index)
    result = cvk.evaluate(RidgeClassifier(), X, y)
    frame = result.to_frame()
    assert frame.columns.tolist() == ["row", "repeat", "fold", "truth", "prediction", "decision"]
    assert frame.index.equals(X.index) and frame.index.name == "order"
    assert frame["truth"].tolist() == y.tolist()
    assert frame["prediction"].tolist() == result.oof.tolist()
    frame.iloc[:, -1] = 0.0
    assert result.to_frame()["decision"].tolist() == result.oof_decision.tolist() != [0] * N
    outputs = cvk.evaluate(LinearRegression(), X, pd.DataFrame({"a": amounts, "b": -amounts}))
    names = ["truth_a", "truth_b", "prediction_a", "prediction_b"]
    assert outputs.to_frame().columns.tolist()[3:] == names


def test_the_interval_of_a_few_rows_is_wide_but_of_a_readable_size():
    y, errors = np.arange(6) / 2, np.array([0.01, 3, 1, 2, 0.5, 9])
    result = cvk.from_predictions(y, y + errors, cvk.make_folds(6, 2))
    plain = stats.ttest_1samp(errors[:2], 0).confidence_interval()
    row, negated = (result.score(m, by=y > 0.5).iloc[0] for m in ("mae", "neg_mean_absolute_error"))
    assert row["low"] > 0 and plain.high < row["high"] < 3 * plain.high
    assert (-negated["high"], -negated["low"]) == pytest.approx((row["low"], row["high"]))
