"""Backtests: their periods, and that the order of the rows changes nothing."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from lightgbm import early_stopping
from sklearn.linear_model import Ridge, RidgeCV

import cvkernel as cvk
from examples import backtest
from tests.engine.adapters import Recorder
from tests.optional import pl

DAYS = pd.Series(pd.date_range("2022-01-01", "2024-06-17"))
PANEL = pd.Series(np.tile(pd.date_range("2020-01-01", periods=48, freq="MS"), 3))


def periods(plan):
    ends = plan.describe()[["train_from", "train_to", "valid_from", "valid_to"]]
    return [" ".join(f"{time:%y-%m-%d}" for time in row) for row in ends.to_numpy(object)]


def masks(plan):
    return [tuple(rows.tolist() for rows in pair) for pair in plan]


@given(
    st.integers(0, 999),
    st.integers(1, 4),
    st.integers(1, 6),
    st.none() | st.integers(1, 6),
    st.integers(0, 3),
    st.none() | st.integers(1, 9),
    st.sampled_from([1, 0.1, 1 / 12]),
)
def test_periods_equal_a_plain_loop(seed, n, horizon, step, gap, window, unit):
    ticks = np.random.default_rng(seed).permutation(80) // 2 - 20
    expected, cutoffs = [], [20 - horizon - back * (step or horizon) for back in range(n)][::-1]
    for cut in cutoffs:
        known = (ticks < cut - gap) & (ticks >= cut - gap - (window or 99))
        scored = (cut <= ticks) & (ticks < cut + horizon)
        expected.append((np.flatnonzero(known).tolist(), np.flatnonzero(scored).tolist()))
    assume(expected[0][0])
    times = 2000 + ticks * unit
    lengths = {"horizon": horizon * unit, "gap": gap * unit, "window": window and window * unit}
    plan = cvk.make_time_folds(times, n, step=step and step * unit, **lengths)
    cut = cvk.make_time_folds(times, cutoffs=[2000 + c * unit for c in cutoffs[::-1]], **lengths)
    assert masks(plan) == masks(cut) == expected
    assert plan.n_repeats == (n if (step or horizon) < horizon else 1)


@pytest.mark.parametrize("horizon", ["3MS", "3ME", "QS", "1QE", pd.DateOffset(months=3)])
def test_calendar_lengths_score_whole_months(horizon):
    plan = cvk.make_time_folds(DAYS, 2, horizon=horizon, gap="1MS", window="1YS")
    assert periods(plan) == [
        "22-12-01 23-11-30 24-01-01 24-03-31",
        "23-03-01 24-02-29 24-04-01 24-06-17",
    ]


@pytest.mark.parametrize(
    "times",
    [
        PANEL,
        PANEL + pd.offsets.MonthEnd(),
        PANEL.dt.to_period("M"),
        PANEL.dt.tz_localize("Australia/Sydney"),
        PANEL.dt.tz_localize("America/Chicago").astype(object),
        PANEL.dt.date,
        PANEL.to_numpy().astype("datetime64[M]"),
    ],
)
def test_months_in_any_form(times):
    months = np.arange(144) % 48
    expected = masks(cvk.make_time_folds(months, 3, horizon=6, step=2, gap=1))
    cutoffs = ["2023-03-01", datetime.date(2023, 5, 1), pd.Period("2023-07")]
    for where in ({"n_splits": 3, "step": "2MS"}, {"cutoffs": cutoffs}):
        plan = cvk.make_time_folds(times, horizon="6MS", gap="1MS", **where)
        assert masks(plan) == expected
    recorder = Recorder(stops_early=True)
    cvk.evaluate(recorder, months, months + 0.5, cv=plan, n_jobs=1)
    assert [fold.stop.X.min() - fold.X.max() for fold in recorder.folds] == [2, 2, 2, 2]


def test_days_follow_the_local_clock_and_business_days_skip_weekends():
    hours = pd.date_range("2024-03-01", "2024-04-07 23:00", freq="h", tz="Europe/Paris")
    table = cvk.make_time_folds(hours, 3, horizon="7D").describe()
    assert table["valid"].tolist() == [168, 167, 168]
    assert table["valid_from"][1] == pd.Timestamp("2024-03-25", tz="Europe/Paris")
    open_days = pd.bdate_range("2024-01-01", "2024-03-13")
    assert cvk.make_time_folds(open_days, horizon="3B").describe()["valid"].tolist() == [3] * 5


@pytest.mark.parametrize(
    "wrap",
    [
        *(pd.DataFrame, lambda t: pl.from_pandas(t), pa.array),
        *(lambda t: pl.from_pandas(t).to_frame(), lambda t: pa.table({"t": t})),
    ],
)
def test_any_container_keeps_its_time_zone(wrap):
    hours = pd.Series(pd.date_range("2024-01-01", periods=99, freq="h", tz="Asia/Tokyo"), name="t")
    plan = cvk.make_time_folds(wrap(hours), cutoffs=["2024-01-03"])
    assert plan.describe()["train"].tolist() == [48]


def test_a_gap_in_months_is_not_read_as_milliseconds():
    assert periods(cvk.make_time_folds(PANEL, 1, gap="3MS")) == [
        "20-01-01 21-09-01 22-01-01 23-12-01"
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"horizon": "3YS"}, "horizon is longer than the data.* 2022-01-01 to 2024-06-17"),
        ({"horizon": "9999D"}, "horizon is longer than the data"),
        ({"horizon": "9999D", "cutoffs": ["2023-01-01"]}, "horizon is longer than the data"),
        ({"horizon": "1YS"}, "room for 2 of the 5 folds"),
        ({"horizon": "1MS", "gap": "3YS"}, "Fold 0.* no training rows"),
        ({"horizon": "1h"}, "no rows to score"),
        ({"cutoffs": ["2025-01-01"]}, "cut at 2025-01-01, has no rows to score"),
        ({"cutoffs": ["01/02/2023"]}, "Write dates as"),
        ({"cutoffs": ["2023-01-01"] * 2}, "same time twice"),
        ({"cutoffs": ["2023-01-01T00:00Z"]}, "time zone"),
        ({"cutoffs": [2023]}, "must be alike"),
        ({"cutoffs": []}, "one or more"),
        ({"cutoffs": ["2023-01-01"], "n_splits": 2}, "leave out n_splits"),
        ({"step": "7D"}, "needs a horizon"),
        ({"horizon": 7}, "needs a unit"),
        ({"horizon": "3 months"}, '"3MS" for three months'),
        ({"horizon": "0D"}, "more than zero"),
        ({"horizon": "-1MS"}, "more than zero"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(ValueError, match=cause):
        cvk.make_time_folds(DAYS, **options)


def by_hand(times):
    return [(times < cut, (cut <= times) & (times < cut + 10)) for cut in (50, 60, 70)]


IN_ORDER, SHUFFLED = np.arange(80), np.random.default_rng(0).permutation(160) // 2


@pytest.mark.parametrize(
    ("times", "cv", "note"),
    [
        (SHUFFLED, cvk.FoldPlan.from_pairs(by_hand(SHUFFLED), times=SHUFFLED), "from 50 to 79"),
        (IN_ORDER, by_hand(IN_ORDER), "taken to be in time order"),
        (IN_ORDER, cvk.FoldPlan.from_pairs(by_hand(IN_ORDER), 80), "taken to be in time order"),
    ],
)
def test_stop_rows_and_inner_folds_follow_pairs_that_go_forward(times, cv, note):
    recorder = Recorder(stops_early=True)
    result = cvk.evaluate(recorder, times, times + 0.5, cv=cv, n_jobs=1)
    assert [fold.X.max() < fold.stop.X.min() for fold in recorder.folds] == [True] * 4
    for fold in recorder.folds:
        assert all(fold.X[a].max() < fold.X[b].min() for a, b in fold.inner_folds())
    assert note in str(result.summary())
    assert "a refit on all rows" in str(result.summary())
    with pytest.raises(ValueError, match="series in time"):
        result.interval(method="bootstrap")


def test_pairs_that_do_not_order_the_rows_have_no_stop_rows_or_inner_folds():
    def run(model):
        return cvk.evaluate(model, np.c_[SHUFFLED], SHUFFLED + 0.5, cv=by_hand(SHUFFLED), n_jobs=1)

    plain, advice = run(RidgeCV()), r"from_pairs\(pairs, times="
    assert "have no times" in str(plain.summary())
    assert "a refit on all rows" in str(plain.summary())
    with pytest.raises(ValueError, match="series in time"):
        plain.interval(method="bootstrap")
    with pytest.raises(ValueError, match=advice):
        run(Recorder(stops_early=True))
    with pytest.raises(ValueError, match=advice):
        cvk.stack({"a": plain, "b": plain}, RidgeCV())
    with pytest.raises(cvk.FitError, match=advice):
        run(cvk.TunedModel(RidgeCV(), {"fit_intercept": [True, False]}))


def test_pairs_with_times_must_go_forward():
    times = np.arange(80)
    for pairs, gap, cause in [
        (cvk.KFold(2).split(times), 0, "Fold 0 trains on the future: .* up to 79.* from 0"),
        (by_hand(times), 1, "doesn't keep the gap"),
        (by_hand(times)[::-1], 0, "from the earliest to the latest"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cvk.FoldPlan.from_pairs(pairs, times=times, gap=gap)
    assert not cvk.FoldPlan.from_pairs(cvk.ShuffleSplit(random_state=0).split(times), 80).is_forward


def test_a_time_series_splitter_keeps_its_gap_before_the_stop_rows():
    recorder, rows = Recorder(stops_early=True), np.arange(200)
    result = cvk.evaluate(recorder, rows, rows + 0.5, cv=cvk.TimeSeriesSplit(2, gap=7), n_jobs=1)
    assert [fold.stop.X.min() - fold.X.max() - 1 for fold in recorder.folds] == [7, 7, 7]
    assert "taken to be in time order" in str(result.summary())


def test_inner_folds_keep_the_gap():
    times = np.random.default_rng(0).permutation(300)
    plan = cvk.make_time_folds(times, 2, horizon=20, gap=9)
    result = cvk.evaluate(RidgeCV(cv=3), np.c_[times], times + 0.5, cv=plan, n_jobs=1)
    for model, (train, _) in zip(result.models, plan, strict=True):
        assert model.cv == cvk.make_time_folds(times[train], 3, gap=9)


@pytest.mark.parametrize("kind", ["apart", "overlapping", "pairs"])
def test_search_intervals_comparison_blending_plots_and_saving(kind, tmp_path):
    times, rng = PANEL.dt.tz_localize("Asia/Tokyo"), np.random.default_rng(0)
    step = "2MS" if kind == "overlapping" else None
    plan = cvk.make_time_folds(times, 4, horizon="4MS", step=step, gap="1MS")
    if kind == "pairs":
        plan = cvk.FoldPlan.from_pairs(plan, times=times, gap="1MS")
    X = rng.normal(size=(144, 3))
    y, options = X[:, 0] + rng.normal(size=144), {"cv": plan, "scoring": "mae", "n_jobs": 1}
    light, heavy = (cvk.evaluate(Ridge(alpha), X, y, **options) for alpha in (1, 900))
    plain = [np.abs(Ridge().fit(X[a], y[a]).predict(X[b]) - y[b]).mean() for a, b in plan]
    np.testing.assert_allclose(light.scores["mae"], plain)
    assert cvk.search(Ridge(), {"alpha": [900, 1]}, X, y, **options).best_params == {"alpha": 1}

    light.save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run", trust=True)
    for copy in (loaded.plan, pickle.loads(pickle.dumps(plan))):
        assert (copy, copy.gap) == (plan, plan.gap)
        pd.testing.assert_frame_equal(copy.describe(), plan.describe())
    assert loaded.interval() == light.interval()
    assert "heavy" in str(cvk.compare({"light": loaded, "heavy": heavy}))
    assert cvk.blend({"light": loaded, "heavy": heavy}).weights["light"] > 0.5
    for axes, shown in ((plan.plot(), "2020-01-01"), (loaded.plot.scores(), "2023-09-01")):
        assert shown in [label.get_text() for label in axes.get_xticklabels()]
        axes.figure.clear()


@pytest.mark.filterwarnings("ignore:The argument .eval_set")
def test_the_example_is_its_plain_loop_in_any_row_order(capsys):
    table = backtest.load()
    result, by_city, by_month = backtest.main(table)
    assert "2015-02-01" in capsys.readouterr().out
    X, y, dates = table[backtest.FEATURES], table["sales"], table["date"]
    month, expected = pd.DateOffset(months=1), pd.Series(np.nan, table.index)
    for cutoff in pd.date_range("2013-08-01", periods=4, freq="6MS"):
        train, valid = dates < cutoff - month, dates.between(cutoff, cutoff + 5 * month)
        start = dates[train].nlargest(round(train.sum() / 10)).min()
        fit, stop = dates < start - month, train & (dates >= start)
        model = backtest.make_model().set_params(early_stopping_round=None, verbose=-1, n_jobs=1)
        patience = [early_stopping(20, verbose=False)]
        model.fit(X[fit], y[fit], eval_set=[(X[stop], y[stop])], callbacks=patience)
        model.set_params(n_estimators=model.best_iteration_).fit(X[train], y[train])
        expected[valid] = model.predict(X[valid])
    np.testing.assert_allclose(result.oof, expected)
    errors = (expected - y).abs()
    assert by_city["forecast"]["Austin"] == pytest.approx(errors[table["city"] == "Austin"].mean())
    assert by_month["forecast"][1] == pytest.approx(errors[dates.dt.month.isin([2, 8])].mean())

    shuffled = backtest.main(table.sample(frac=1, random_state=0))[0]
    assert shuffled.best_iterations == result.best_iterations
    np.testing.assert_allclose(shuffled.oof[table.index], expected, rtol=1e-6)
