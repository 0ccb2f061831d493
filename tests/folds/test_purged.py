import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from sklearn.model_selection import KFold

import cvkernel as cvk
from tests.folds.distances import unpurged

DAYS = pd.Series(pd.date_range("2024-01-01", periods=120))
ROWS = np.arange(120)


def assert_is_the_double_loop(plan, start, end, *embargo_end):
    assert sorted(np.concatenate([valid for _, valid in plan])) == list(range(len(start)))
    for train, valid in plan:
        assert train.tolist() == unpurged(start, end, valid, *embargo_end)


@given(
    st.lists(st.tuples(st.integers(-30, 30), st.integers(0, 6)), min_size=2, max_size=40),
    st.integers(2, 6),
    st.integers(0, 4),
    st.sampled_from([1, 0.25]),
)
def test_any_spans_give_the_double_loops_folds_or_a_refusal(spans, n_folds, embargo, scale):
    start, end = scale * np.cumsum(spans, axis=1).T
    if len(set(start)) < n_folds:
        with pytest.raises(ValueError, match="need as many distinct starts"):
            cvk.make_purged_folds(start, end, n_folds)
        return
    blocks = cvk.make_purged_folds(start, start, n_folds)
    assert len(blocks) == n_folds
    assert (np.diff(blocks.fold_ids[np.argsort(start)]) >= 0).all()
    assert len(set(zip(start, blocks.fold_ids, strict=True))) == len(set(start))
    trains = [unpurged(start, end, valid, lambda t: t + embargo * scale) for _, valid in blocks]
    if all(trains):
        plan = cvk.make_purged_folds(start, end, n_folds, embargo * scale)
        assert [train.tolist() for train, _ in plan] == trains
    else:
        with pytest.raises(ValueError, match=f"Fold {trains.index([])} has no training rows"):
            cvk.make_purged_folds(start, end, n_folds, embargo * scale)


def test_instants_give_contiguous_folds():
    theirs = cvk.FoldPlan.from_pairs(KFold(7).split(ROWS), 120)
    assert cvk.make_purged_folds(ROWS, ROWS, 7) == theirs


@pytest.mark.parametrize(
    ("embargo", "offset"),
    [
        ("3D", pd.DateOffset(days=3)),
        (datetime.timedelta(hours=47), pd.Timedelta(hours=47)),
        (np.timedelta64(1, "W"), pd.DateOffset(days=7)),
        ("1MS", pd.DateOffset(months=1)),
        ("4B", pd.offsets.BDay(4)),
    ],
)
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_dates_in_any_order_and_an_embargo_by_the_local_clock(embargo, offset, zone):
    # The first block ends on 25 October, two days before the clocks go back.
    start = pd.Series(pd.date_range("2024-09-24", periods=90, tz=zone)).sample(90, random_state=0)
    end = start + pd.Timedelta(days=2)
    plan = cvk.make_purged_folds(start, end, 3, embargo)
    assert_is_the_double_loop(plan, start, end, lambda time: time + offset)


def test_start_and_end_may_differ_in_unit_zone_and_container():
    expected = cvk.make_purged_folds(ROWS, ROWS + 2.5, embargo=2)
    end = DAYS + pd.Timedelta(hours=60)
    utc = DAYS.dt.tz_localize("UTC"), end.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for spans in (
        (DAYS.to_numpy("datetime64[D]"), end.to_numpy("datetime64[ns]")),
        (list(DAYS.dt.date), end.to_frame()),
        (DAYS - DAYS[0], end - DAYS[0]),
        utc,
    ):
        assert cvk.make_purged_folds(*spans, embargo="2D") == expected


def test_the_table_and_the_plot_follow_time():
    start = DAYS.sample(120, random_state=0)
    plan = cvk.make_purged_folds(start, start + pd.Timedelta(days=5), 3, "2D")
    assert str(plan) == "3 folds over 120 rows (purged blocks in time, with an embargo of 2D)"
    table = plan.describe()
    assert list(table) == ["train", "valid", "dropped", "valid_from", "valid_to"]
    assert table["dropped"].tolist() == [7, 12, 5]
    assert table["valid_from"].tolist() == DAYS[::40].tolist()
    axes = plan.plot(Figure().add_subplot())
    middle = np.repeat([1, 0, 2, 0, 1], [35, 5, 40, 7, 33])
    np.testing.assert_array_equal(axes.images[0].get_array()[1], middle)
    assert axes.get_xticklabels()[0].get_text() == "2024-01-01"
    assert not plan.is_forward


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((ROWS, np.where(ROWS == 9, 0, ROWS)), "at row 9. A span can't end before it starts"),
        ((DAYS, DAYS.shift(-3)), "end has 3 missing values, first at row 117"),
        ((np.where(ROWS, ROWS, np.inf), ROWS), "start has 1 infinite value"),
        ((ROWS, ROWS[1:]), "start has 120 rows but end has 119"),
        ((DAYS, DAYS[::-1]), "different order"),
        ((DAYS, ROWS), "but end has numbers"),
        ((DAYS, DAYS - DAYS[0]), "but end has durations"),
        ((DAYS, DAYS.dt.tz_localize("UTC")), "without a time zone but end has datetimes with a"),
        ((DAYS.dt.as_unit("ns"), np.full(120, "9999", "datetime64[D]")), "too far off"),
        ((DAYS.astype(str), DAYS), "start must be numbers or datetimes"),
        ((ROWS[:0], ROWS[:0]), "start has no rows"),
        ((ROWS, ROWS, 1), "n_folds must be an integer of at least 2"),
        ((ROWS // 60, ROWS // 60), "5 folds need as many distinct starts, not 2"),
        ((ROWS, ROWS, 5, 100), "Fold 0 has no training rows.*shorter embargo"),
        ((ROWS, ROWS, 5, -1), "embargo must be zero or more"),
        ((ROWS, ROWS, 5, 0.01), "not a share"),
        ((ROWS, ROWS, 5, "3D"), "so embargo must be one"),
        ((DAYS, DAYS, 5, 3), "embargo needs a unit"),
        ((np.arange(10**5), np.arange(10**5), 10**4), "the limit is 500,000,000"),
    ],
)
def test_bad_input_gets_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        cvk.make_purged_folds(*arguments)
