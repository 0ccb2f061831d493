"""Indexes, labels and column names come back as they were."""

import datetime as dt
import decimal
import json
import shutil
import sys
import warnings
import zoneinfo
from pathlib import Path

import dateutil.tz
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvkernel as cvk
from cvkernel.storage import codec
from tests.storage.odd_indexes import INDEXES, N_ROWS, result_with

ZONES = st.sampled_from(
    [
        None,
        dt.UTC,
        dt.timezone(dt.timedelta(hours=-3, minutes=-30)),
        dt.timezone(dt.timedelta(hours=9), "JST"),
        zoneinfo.ZoneInfo("America/New_York"),
        dateutil.tz.tzutc(),
        dateutil.tz.tzlocal(),
        dateutil.tz.tzoffset(None, 3600),
        dateutil.tz.tzoffset("BRT", -10800),
        dateutil.tz.gettz("Europe/London"),
    ]
)
MOMENTS = st.datetimes(dt.datetime(1980, 1, 1), dt.datetime(2035, 1, 1))
UNITS = st.sampled_from(["s", "ms", "us", "ns"])
SPANS = st.timedeltas(dt.timedelta(-9999), dt.timedelta(9999))
DECIMALS = st.decimals(-999, 999, places=2)
INTEGERS = st.integers(-(2**63), 2**63 - 1)
PERIODS = ["h", "D", "W-WED", "M", "2M", "Q-NOV", "Y"]


def zoned(times, zone):
    return times if zone is None else times.tz_localize("UTC").tz_convert(zone)


SORTABLE = [
    st.text(),
    st.integers(),
    st.dates(),
    st.uuids(),
    st.binary(),
    DECIMALS,
    st.tuples(st.integers(), st.text()),
]
ATOMS = st.one_of(
    *SORTABLE,
    st.sampled_from([None, pd.NA, pd.NaT, True]),
    st.floats(),
    st.fractions(),
    st.complex_numbers(allow_nan=False),
    st.times().map(lambda time: time.replace(fold=0)),
    st.timedeltas(),
    SPANS.map(pd.Timedelta),
    st.builds(lambda t, zone: t if zone is None else t.astimezone(zone), MOMENTS, ZONES),
    st.builds(lambda t, u, zone: zoned(pd.Timestamp(t).as_unit(u), zone), MOMENTS, UNITS, ZONES),
    st.builds(np.datetime64, MOMENTS, UNITS),
    st.builds(pd.Period, MOMENTS, st.sampled_from(PERIODS)),
    st.builds(lambda left: pd.Interval(left, left + 1, "both"), st.integers(-9, 9)),
    st.frozensets(st.integers(), max_size=2),
)
NAMES = st.none() | st.text(max_size=3) | st.integers() | st.tuples(st.text(max_size=1), st.dates())
STEPS = st.sampled_from(
    [
        *("h", "90min", "-1D", "B", "W-FRI", "MS", "QE-NOV", "bh"),
        pd.DateOffset(months=1, days=2),
        pd.offsets.Easter(),
        pd.offsets.BusinessHour(start="08:00", end="12:00"),
        pd.offsets.CustomBusinessDay(2, weekmask="Sun Mon Tue", holidays=["2024-01-08"]),
        pd.offsets.CustomBusinessMonthEnd(holidays=["2024-01-31"]),
    ]
)
TYPED = [
    *((INTEGERS, dtype) for dtype in ("int64", "Int64", pd.ArrowDtype(pa.int64()))),
    *((st.floats(width=32, allow_nan=False), dtype) for dtype in ("float32", "Float64")),
    *((st.booleans(), dtype) for dtype in ("bool", "boolean")),
    *((st.text(), dtype) for dtype in (None, "string[python]", "string[pyarrow]", "category")),
    (st.integers(0, 2**64 - 1), "uint64"),
    (st.text(), pd.ArrowDtype(pa.string())),
    (st.text(), pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
    (st.binary(min_size=2, max_size=2), pd.ArrowDtype(pa.binary(2))),
    (DECIMALS, pd.ArrowDtype(pa.decimal128(9, 2))),
    (st.dates(), pd.ArrowDtype(pa.date32())),
    (MOMENTS, pd.ArrowDtype(pa.timestamp("ns", "Asia/Tokyo"))),
    (SPANS, pd.ArrowDtype(pa.duration("us"))),
    (st.lists(INTEGERS, max_size=2), pd.ArrowDtype(pa.list_(pa.int64()))),
    (SPANS, "timedelta64[us]"),
    *((MOMENTS, f"period[{step}]") for step in PERIODS[2:5]),
]


def rows_of(values, **options):
    return st.lists(values, min_size=4, max_size=4, **options)


@st.composite
def typed_indexes(draw):
    values, dtype = draw(st.sampled_from(TYPED))
    has_missing = not isinstance(dtype, str) or dtype[0] not in "biu"
    return pd.Index(
        pd.Series(draw(rows_of(values | st.none() if has_missing else values)), dtype=dtype)
    )


DATES = st.builds(
    lambda step, zone, unit: pd.date_range("2024-01-01", periods=4, freq=step, tz=zone, unit=unit),
    STEPS,
    ZONES,
    UNITS,
)
LEVELS = st.one_of(
    DATES,
    st.builds(lambda times, zone: zoned(pd.DatetimeIndex(times), zone), rows_of(MOMENTS), ZONES),
    st.builds(lambda step: pd.timedelta_range(0, periods=4, freq=step), st.sampled_from("hDs")),
    st.builds(
        lambda start, step: pd.RangeIndex(start, start + 4 * step, step), *[st.integers(1, 9)] * 2
    ),
    rows_of(st.text()).map(pd.Index),
)
ANY_INDEX = st.one_of(
    st.builds(
        lambda index, name: index.set_names([name]),
        st.one_of(
            LEVELS,
            typed_indexes(),
            LEVELS.map(lambda index: pd.CategoricalIndex(index, ordered=True)),
            DATES.map(lambda index: pd.IntervalIndex.from_arrays(index, index.shift(1, "h"))),
            rows_of(ATOMS).map(lambda cells: pd.Index(cells, object, tupleize_cols=False)),
        ),
        NAMES,
    ),
    st.builds(
        lambda a, b, n: pd.MultiIndex.from_arrays([a, b], names=[n, 0.5]), LEVELS, LEVELS, NAMES
    ),
)


class Halves:
    """Predicts a half for each of two outputs, or of a training fold's two classes."""

    def fit(self, fold):
        return None

    def predict(self, fitted, X):
        return np.full((len(X), 2), 0.5)


def run(X, y, **options):
    return cvk.evaluate(Halves(), X, y, cv=cvk.make_folds(4, 2), n_jobs=1, **options)


def again(value):
    arrays = {}
    return codec.decode(json.loads(json.dumps(codec.encode(value, arrays))), arrays)


def assert_same_index(loaded, index):
    assert (type(loaded), loaded.dtype, loaded.names) == (type(index), index.dtype, index.names)
    assert list(map(repr, loaded)) == list(map(repr, index))
    assert getattr(loaded, "freq", None) == getattr(index, "freq", None)


@given(ATOMS)
def test_a_value_keeps_its_type(value):
    assert (type(again(value)), repr(again(value))) == (type(value), repr(value))


@given(ANY_INDEX)
def test_an_index_keeps_its_type_zone_and_frequency(index):
    assert_same_index(again(index), index)


@given(ANY_INDEX, st.sampled_from(SORTABLE).flatmap(lambda labels: rows_of(labels, unique=True)))
def test_a_result_keeps_its_index_and_labels(tmp_path_factory, index, labels):
    y = pd.Series(np.fromiter(labels, object), index)
    result = run(np.eye(4), y, task="multiclass", scoring="accuracy", keep_models=False)
    result.save(folder := tmp_path_factory.mktemp("labels"))
    loaded = cvk.load(folder)
    assert_same_index(loaded.oof.index, index)
    assert loaded.oof.tolist() == result.oof.tolist()
    assert repr(loaded.classes) == repr(result.classes)


@given(st.lists(NAMES.filter(bool) | MOMENTS | DECIMALS, min_size=4, max_size=4, unique=True))
def test_a_result_keeps_its_column_names(tmp_path_factory, names):
    table = pd.DataFrame(np.eye(4), columns=pd.Index(names, object, tupleize_cols=False))
    X, y = table.iloc[:, :2], table.iloc[:, 2:]
    result = run(X, y, task="regression", scoring="mae")
    result.save(folder := tmp_path_factory.mktemp("columns"))
    loaded = cvk.load(folder, trust=True)
    pd.testing.assert_frame_equal(loaded.predict(X.iloc[:, ::-1]), result.predict(X))
    with pytest.raises(ValueError, match="other columns"):
        loaded.predict(y)


@pytest.mark.parametrize("name", INDEXES)
def test_calendars_zones_and_arrow_types(name, tmp_path):
    result_with(INDEXES[name]).save(tmp_path)
    assert_same_index(cvk.load(tmp_path).oof.index, INDEXES[name])


@pytest.mark.parametrize("name", INDEXES)
def test_what_version_2_saved_and_could_not_read_comes_back(name, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("odd_indexes_2.zip"), tmp_path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        loaded = cvk.load(tmp_path / name)
    assert loaded.oof.index.tolist() == INDEXES[name].tolist()
    assert loaded.oof.tolist() == list(range(1, N_ROWS + 1))
    # That version kept only the name of such a zone.
    assert any("in UTC" in str(each.message) for each in caught) == (name == "named offset")


def test_an_arrow_index_loads_without_arrow(tmp_path, monkeypatch):
    result_with(INDEXES["arrow decimal"]).save(tmp_path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert cvk.load(tmp_path).oof.index.tolist() == list(map(decimal.Decimal, range(N_ROWS)))
