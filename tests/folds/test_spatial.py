import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs

import cvkernel as cvk
from tests.folds.distances import distances

pytestmark = pytest.mark.kernels
RNG = np.random.default_rng(0)
FIELD = RNG.uniform(-50, 50, (1200, 2))
FIJI = np.column_stack([FIELD[:, 0] / 50 - 17, (FIELD[:, 1] / 50) % 360 - 180])
POLE = np.column_stack([90 - 2 * np.sqrt(RNG.random(1200)), RNG.uniform(-180, 180, 1200)])
GLOBE = np.column_stack([np.degrees(np.arcsin(FIELD[:, 0] / 50)), RNG.uniform(0, 360, 1200)])


def assert_is_the_double_loop(plan, gaps, buffer):
    assert (plan.fold_ids >= 0).all()
    for train, valid in plan:
        np.testing.assert_array_equal(train, np.flatnonzero(gaps[valid].min(axis=0) > buffer))


@pytest.mark.parametrize(
    ("coords", "block", "buffer", "geographic"),
    [
        (FIELD, 20, 3, False),
        (FIELD, None, 35, False),
        (FIELD + 5e6, None, 4, False),
        (FIELD.round(-1), 20, 10, False),  # many duplicates, and rows at just that distance
        (
            FIELD.round(-1) + RNG.normal(0, 1e-5, (1200, 2)),
            None,
            10,
            False,
        ),  # dense clusters that the edge cuts
        (RNG.normal(size=(1200, 3)), 1, 0.2, False),
        (FIJI, 50, 8, True),
        (FIJI, None, 30, True),
        (POLE, 80, 15, True),
        (-POLE, None, 40, True),
        (GLOBE, None, 6000, True),
        (GLOBE, 3000, 500, True),
    ],
)
def test_the_buffer_is_the_double_loops(coords, block, buffer, geographic):
    plan = cvk.make_spatial_folds(coords, 5, block, buffer, geographic)
    assert plan.describe()["dropped"].min() > 0
    assert_is_the_double_loop(plan, distances(coords, geographic), buffer)


@given(
    st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=2, max_size=60),
    st.integers(2, 6),
    st.sampled_from([None, 1, 4]),
    st.sampled_from([0, 1, 2.5, 5]),
)
def test_any_places_give_whole_areas_and_the_buffer_or_a_refusal(points, n_folds, block, buffer):
    areas = [(x // (block or 1), y // (block or 1)) for x, y in points]
    if len(set(areas)) < n_folds:
        with pytest.raises(ValueError, match=f"need as many .*, not {len(set(areas))}"):
            cvk.make_spatial_folds(points, n_folds, block)
        return
    whole, gaps = cvk.make_spatial_folds(points, n_folds, block), distances(points)
    assert len(whole) == n_folds
    assert len(set(zip(areas, whole.fold_ids, strict=True))) == len(set(areas))
    if all(gaps[valid].min(axis=0).max() > buffer for _, valid in whole):
        plan = cvk.make_spatial_folds(points, n_folds, block, buffer)
        assert_is_the_double_loop(plan, gaps, buffer)
    else:
        with pytest.raises(ValueError, match="no training rows"):
            cvk.make_spatial_folds(points, n_folds, block, buffer)


@pytest.mark.parametrize("block", [None, 10])
def test_folds_are_even_and_free_of_the_rows_order(block):
    ids, order = cvk.make_spatial_folds(FIELD, block=block).fold_ids, cvk.permutation(1200)
    np.testing.assert_allclose(np.bincount(ids), 240, rtol=0.02 if block else 0.4)
    shuffled = cvk.make_spatial_folds(FIELD[order], block=block)
    np.testing.assert_array_equal(shuffled.fold_ids, ids[order])


def test_clusters_follow_towns_and_an_outlier_gets_no_fold():
    centres = [[0, 0], [30, 3], [8, 40], [45, 35], [70, 10]]
    coords, towns = make_blobs([150, 200, 250, 180, 220], centers=centres, random_state=0)
    assert len(set(zip(towns, cvk.make_spatial_folds(coords).fold_ids, strict=True))) == 5
    coords[0] = 1e6
    assert np.bincount(cvk.make_spatial_folds(coords).fold_ids).min() > 50


@pytest.mark.parametrize("block", [None, 10])
def test_near_folds_have_near_numbers(block):
    line = np.column_stack([np.arange(200), np.zeros(200)])
    assert (np.diff(cvk.make_spatial_folds(line, 20, block).fold_ids) >= 0).all()


@pytest.mark.parametrize("coords", [FIJI, POLE, -POLE, np.add(FIJI, [80, 0])])
def test_geographic_squares_are_kilometres_at_any_latitude(coords):
    plan = cvk.make_spatial_folds(coords, 2, 60, geographic=True)
    squares, gaps = plan.spacing.fold_ids(len(coords)), distances(coords, True)
    assert 60 < gaps[squares[:, None] == squares].max() < 60 * 1.75


@pytest.mark.parametrize("block", [None, 50])
def test_one_place_under_two_names_is_in_one_fold(block):
    twins = [[-17, 180], [-17, -180], [90, 10], [90, -135], [0.0, 350], [-0.0, -10]]
    ids = cvk.make_spatial_folds(twins, 3, block, geographic=True).fold_ids
    assert ids[::2].tolist() == ids[1::2].tolist()


def test_the_map_shows_each_fold_whole_across_the_date_line():
    plan = cvk.make_spatial_folds(FIJI, 3, buffer=20, geographic=True)
    axes = plan.plot(Figure().add_subplot())
    *folds, crosses = (dots.get_offsets() for dots in axes.collections)
    for dots, (_, valid) in zip(folds, plan, strict=True):
        np.testing.assert_allclose(dots, np.column_stack([FIJI[valid, 1] % 360, FIJI[valid, 0]]))
    assert len(crosses) == plan.describe()["dropped"][0]
    assert axes.xaxis.get_major_formatter()(180.5) == "-179.5"
    assert "spatial clusters, with a buffer of 20 km" in axes.get_title().replace("\n", " ")
    many = cvk.make_spatial_folds(FIELD, 30).plot(Figure().add_subplot())
    assert sum(len(dots.get_offsets()) for dots in many.collections) == 1200


def test_a_table_is_copied_and_remembers_its_order():
    table = pd.DataFrame(FIELD.copy())
    plan = cvk.make_spatial_folds(table)
    table.iloc[:] = 0
    np.testing.assert_array_equal(plan.spacing.coords, FIELD)
    with pytest.raises(ValueError, match="different order"):
        cvk.audit(table[::-1], FIELD[:, 0], plan)


@pytest.mark.parametrize(
    ("coords", "options", "cause"),
    [
        (np.where(np.arange(1200)[:, None] == 7, np.nan, FIELD), {}, "1 missing value, at row 7"),
        ([[0, 1], [None, 2]], {}, "1 missing value, at row 1"),
        ([[0, 1], [np.inf, 2]], {}, "1 infinite value"),
        ([[0, 1], ["42°N", 2]], {}, "must hold real numbers"),
        (FIELD.T, {}, r"per row, but has the shape \(2, 1200\)"),
        (FIELD[:, 0], {}, "two or three coordinates"),
        (FIELD[:0], {}, "coords has no rows"),
        (np.ones((9, 3)), {"geographic": True}, "latitude and longitude per row"),
        (FIJI[:, ::-1], {"geographic": True}, "latitude first"),
        (pd.DataFrame(FIELD, columns=["pickup_lon", "Lat"]), {"geographic": True}, "look swapped"),
        (FIELD * [1, 100], {"geographic": True}, "The longitude in coords has"),
        (FIELD, {"geographic": "yes"}, "geographic must be one of"),
        (FIELD, {"block": 0}, "block must be a finite number, more than zero"),
        (FIELD, {"buffer": -1}, "buffer must be a finite number, zero or more"),
        (FIELD, {"buffer": np.nan}, "buffer must be"),
        (FIELD, {"buffer": "1km"}, "buffer must be"),
        (FIELD, {"block": 60}, "squares with rows, not 4. Use a smaller block.*geographic=True"),
        (FIELD, {"buffer": 150}, "Fold 0 has no training rows.*smaller buffer"),
        (GLOBE, {"buffer": 39_000, "geographic": True}, "no training rows"),
        (np.ones((9, 2)), {}, "distinct places, not 1"),
    ],
)
def test_bad_input_gets_its_cause(coords, options, cause):
    with pytest.raises(ValueError, match=cause):
        cvk.make_spatial_folds(coords, **options)
