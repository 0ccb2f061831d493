import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.io import arff
from sklearn import model_selection

import cvkernel as cvk
from tests.optional import pl
from tests.real_data import real_file
from tests.rivals import assert_same

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:The least populated")]


def target(kind, rng, n):
    return {
        None: None,
        "classes": rng.choice(["a", "b", "c", "d"], n, p=[0.6, 0.3, 0.09, 0.01]),
        "continuous": rng.lognormal(size=n),
        "multilabel": (rng.random((n, 4)) < [0.5, 0.2, 0.03, 0]).astype(int),
    }[kind]


def shares(pairs, marks):
    """The mean over columns of the spread over folds of a column's share."""
    return np.std(
        [marks[valid].sum(axis=0) / marks.sum(axis=0) for _, valid in pairs], axis=0
    ).mean()


@given(
    st.integers(0, 999),
    st.integers(2, 120),
    st.integers(2, 6),
    st.sampled_from([None, "classes", "continuous", "multilabel"]),
    st.sampled_from([None, 6, 30]),
    st.integers(1, 3),
)
def test_every_scheme_gives_whole_groups_and_no_empty_fold(
    seed, n, n_splits, kind, n_groups, repeats
):
    rng = np.random.default_rng(seed)
    groups = n_groups and (n_groups * rng.random(n) ** 3).astype(int)
    assume(n_splits <= (n if groups is None else len(set(groups))))
    options = {"stratify": target(kind, rng, n), "groups": groups, "repeats": repeats, "seed": seed}
    plan = cvk.make_folds(n, n_splits, **options)
    assert len(plan) == n_splits * repeats
    assert plan == cvk.make_folds(n, n_splits, **options)
    assert (np.bincount(np.concatenate([valid for _, valid in plan])) == repeats).all()
    for train, valid in plan:
        assert len(valid) > 0
        assert sorted([*train, *valid]) == list(range(n))
        assert groups is None or set(groups[train]).isdisjoint(groups[valid])


@given(st.integers(0, 999), st.integers(2, 6), st.sampled_from([8, 20, 100]))
def test_groups_are_balanced_at_least_as_well_as_by_scikit_learn(seed, n_splits, n_groups):
    rng = np.random.default_rng(seed)
    groups = np.append(np.arange(n_groups), (n_groups * rng.random(400) ** 2).astype(int))
    y = np.where(rng.random(len(groups)) < 0.7, groups % 3, rng.integers(0, 4, len(groups)))
    marks = y[:, None] == np.unique(y)
    pairs = list(cvk.make_folds(len(y), n_splits, stratify=y, groups=groups, repeats=2, seed=seed))
    limit = (
        shares(model_selection.StratifiedGroupKFold(n_splits).split(y, y, groups), marks) + 1e-12
    )
    assert max(shares(pairs[:n_splits], marks), shares(pairs[n_splits:], marks)) <= limit


@pytest.mark.parametrize("kind", [None, "classes", "continuous", "multilabel"])
@pytest.mark.parametrize("grouped", [False, True])
def test_repeats_really_differ(kind, grouped):
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 60, 900) if grouped else None
    ids = cvk.make_folds(900, 5, stratify=target(kind, rng, 900), groups=groups, repeats=4).fold_ids
    together = [row[:, None] == row for row in ids]
    for left in range(4):
        for right in range(left):
            assert (together[left] & together[right]).sum() < 0.5 * together[left].sum()


@pytest.mark.parametrize("seed", range(25))
def test_the_one_balanced_split_is_found(seed):
    plan = cvk.make_folds(6, 2, stratify=[1, 1, 0, 0, 2, 2], groups=list("abbccd"), seed=seed)
    assert sorted(valid.tolist() for _, valid in plan) == [[0, 3, 4], [1, 2, 5]]


@pytest.mark.parametrize("as_prices", [False, True])
def test_a_continuous_target_is_spread_by_quantile(as_prices):
    y = np.random.default_rng(0).lognormal(10, size=2000)
    y = y.astype(int) if as_prices else y
    deciles = np.digitize(y, np.quantile(y, np.linspace(0.1, 0.9, 9)))
    for _, valid in cvk.make_folds(2000, stratify=y):
        assert np.abs(np.bincount(deciles[valid]) - 40).max() <= 2


def test_multilabel_balance_matches_the_iterative_stratification_package():
    from iterstrat.ml_stratifiers import MultilabelStratifiedKFold

    marks = (
        pd.DataFrame(arff.loadarff(real_file("emotions.arff"))[0])
        .iloc[:, -6:]
        .astype(int)
        .to_numpy()
    )
    for n_splits in (5, 10):
        for seed in range(5):
            plan = cvk.make_folds(len(marks), n_splits, stratify=marks, seed=seed)
            peer = MultilabelStratifiedKFold(n_splits, shuffle=True, random_state=seed)
            assert shares(plan, marks) <= shares(peer.split(marks, marks), marks) + 1e-12
            assert np.ptp(np.bincount(plan.fold_ids)) <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_splits": 7}, "more folds than rows"),
        ({"n_splits": 1}, "at least 2"),
        ({"groups": [1, 1, 1, 2, 2, 2]}, "more folds than groups"),
        ({"groups": [1, 2, 3, 4, 5, None]}, "missing"),
        ({"stratify": [1, 2]}, "6 rows but stratify has 2"),
        ({"stratify": [1, 2, 3, 4, 5, np.inf]}, "infinite"),
        ({"stratify": ["a", 1] * 3}, "different types"),
        ({"repeats": 2, "shuffle": False}, "shuffle=True"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        cvk.make_folds(6, **options)


@given(st.integers(20, 200), st.integers(2, 4), st.integers(0, 2), st.none() | st.integers(1, 30))
def test_time_folds_of_row_numbers_are_time_series_split(n, n_splits, gap, window):
    theirs = model_selection.TimeSeriesSplit(n_splits, gap=gap, max_train_size=window).split(
        range(n)
    )
    assert_same(
        list(cvk.make_time_folds(np.arange(n), n_splits, gap=gap, window=window)), list(theirs)
    )


@given(st.lists(st.integers(0, 12), min_size=4, max_size=60), st.integers(1, 3))
def test_equal_times_stay_together_in_any_order(times, n_splits):
    assume(len(set(times)) > n_splits)
    times = np.array(times)
    plan = cvk.make_time_folds(times, n_splits)
    assert len(plan) == n_splits
    for train, valid in plan:
        assert sorted(train) == np.flatnonzero(times < times[valid].min()).tolist()
        assert np.isin(times, times[valid]).sum() == len(valid)


@pytest.mark.parametrize("n_rows", [40, 600_000])
@pytest.mark.parametrize(("unit", "window"), [(1, 7), (0.25, 1.75), (1, 1e30), (2**58, None)])
def test_time_folds_are_the_plain_masks(n_rows, unit, window):
    times = (np.random.default_rng(0).permutation(n_rows) % 40 - 20) * unit
    if window is None:
        times[0] = np.iinfo(np.int64).max  # which pandas uses for "no end yet"
    plan = cvk.make_time_folds(times, 3, gap=unit, window=window)
    starts = [times[valid].min().item() for _, valid in plan]
    for (train, valid), start, stop in zip(plan, starts, [*starts[1:], np.inf], strict=True):
        is_recent = times >= start - unit - (window or np.inf)
        np.testing.assert_array_equal(train, np.flatnonzero((times < start - unit) & is_recent))
        np.testing.assert_array_equal(valid, np.flatnonzero((times >= start) & (times < stop)))


def test_using_a_time_plan_adds_nothing_to_its_pickle():
    plan = cvk.make_time_folds(np.arange(1000))
    fresh, train = pickle.dumps(plan), plan[0][0]
    assert pickle.dumps(plan) == fresh
    np.testing.assert_array_equal(pickle.loads(fresh)[0][0], train)


DAYS = np.random.default_rng(0).permutation(60) // 2
STAMPS = pd.Series(pd.Timestamp("2020-03-10") + pd.to_timedelta(DAYS, "D"))


@pytest.mark.parametrize(
    "times",
    [
        STAMPS,
        STAMPS.astype("datetime64[ns]"),
        STAMPS.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"),
        pd.DatetimeIndex(STAMPS),
        STAMPS.dt.to_period("D"),
        STAMPS.dt.date,
        STAMPS.tolist(),
        STAMPS.to_numpy("datetime64[D]"),
        lambda: pl.Series(STAMPS).dt.replace_time_zone("UTC"),
        STAMPS.convert_dtypes(dtype_backend="pyarrow"),
    ],
    ids=lambda times: type(times).__name__,
)
def test_datetimes(times):
    times = times() if callable(times) else times
    plan = cvk.make_time_folds(times, 3, gap="2D", window=datetime.timedelta(5))
    assert_same(list(plan), list(cvk.make_time_folds(DAYS, 3, gap=2, window=5)))


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (STAMPS.dt.strftime("%m/%d/%y"), {}, "to_datetime"),
        (STAMPS, {"gap": 2}, "needs a unit"),
        (STAMPS, {"gap": "2"}, "needs a unit"),
        (STAMPS.where(DAYS > 0), {}, "missing"),
        (DAYS, {"gap": "2D"}, "must be one"),
        (DAYS, {"gap": -1}, "zero or more"),
        (DAYS, {"gap": 20}, "no training rows"),
        (DAYS % 3, {}, "6 distinct times"),
    ],
)
def test_bad_times(times, options, message):
    with pytest.raises(ValueError, match=message):
        cvk.make_time_folds(times, **options)
