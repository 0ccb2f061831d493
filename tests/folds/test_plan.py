import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

import cvkernel as cvk
from tests.rivals import SPLITTERS, Sample, SplitterRival, assert_same, needs_reference

pytestmark = pytest.mark.kernels
X, Y = make_classification(60, 5, random_state=0)
GROUPS = np.arange(60) % 10


@given(st.lists(st.integers(-1, 4), min_size=2, max_size=40).filter(lambda ids: len(set(ids)) > 1))
def test_from_ids_scores_each_id_in_turn(ids):
    ids = np.array(ids)
    expected = [
        (np.flatnonzero(ids != fold), np.flatnonzero(ids == fold))
        for fold in sorted(set(ids) - {-1})
    ]
    plan = cvk.FoldPlan.from_ids(ids)
    assert_same(list(plan), expected)
    assert (
        plan == cvk.FoldPlan.from_pairs(expected, len(ids)) == cvk.FoldPlan.from_ids(plan.fold_ids)
    )


def test_a_plan_is_an_immutable_value():
    ids = np.array([0, 1, 2, 0, 1, 2], np.int8)
    plan = cvk.FoldPlan.from_ids(ids)
    ids[:] = 7
    plan[0][1][:] = 5
    assert plan[0][1].tolist() == [0, 3]
    with pytest.raises(ValueError, match="read-only"):
        plan.fold_ids[0] = 100
    assert plan.fingerprint == "d26d0b3a4cfb7f17f8d35b226ea59aba"
    assert len({plan, pickle.loads(pickle.dumps(plan)), copy.deepcopy(plan)}) == 1
    assert plan != cvk.make_folds(6, 3, shuffle=False) == cvk.FoldPlan.from_ids([0, 0, 1, 1, 2, 2])
    assert cvk.make_folds(1000).fold_ids.nbytes == 1000


def test_slices_are_views():
    slices = cvk.make_folds(60, 7, shuffle=False).slices()
    assert_same(
        [X[rows] for rows in slices], [X[test] for _, test in model_selection.KFold(7).split(X)]
    )
    assert all(np.shares_memory(X, X[rows]) for rows in slices)
    assert cvk.FoldPlan.from_ids([1, 1, 0]).slices() == [slice(2, 3), slice(0, 2)]
    with pytest.raises(ValueError, match="not contiguous"):
        cvk.make_folds(60).slices()


def test_describe():
    plan = cvk.FoldPlan.from_ids([0, 0, 1, 1, 1])
    assert plan.describe(["a", "b", "b", "b", "a"]).to_dict("list") == {
        "train": [3, 2],
        "valid": [2, 3],
        "a": [1, 1],
        "b": [1, 2],
    }
    assert plan.describe([0.5, 1.5, 2, 3, 4])["mean"].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([([0, 1], [1, 2])], "overlap"),
        ([([0, 1], [4])], "positions run from 0 to 3"),
        ([([-1], [2])], "positions run"),
        ([([0, 1], [])], "empty"),
        ([([0.5], [2])], "integer positions"),
        ([0, 1, 0, 1], "from_ids"),
        ([], "no folds"),
    ],
)
def test_bad_pairs(pairs, message):
    with pytest.raises(ValueError, match=message):
        cvk.FoldPlan.from_pairs(pairs, 4)


def test_pairs_keep_their_order_and_repeats():
    pairs = list(
        model_selection.ShuffleSplit(4, test_size=0.5, train_size=0.3, random_state=0).split(X)
    )
    assert_same(list(cvk.FoldPlan.from_pairs(pairs, 60)), pairs)
    repeated = model_selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0).split(X)
    assert cvk.FoldPlan.from_pairs(repeated, 60) == cvk.make_folds(60, 3, repeats=2)


def test_a_plan_is_a_scikit_learn_splitter():
    plan, tree = cvk.make_folds(60, stratify=Y), DecisionTreeClassifier(random_state=0)
    twin = model_selection.StratifiedKFold(shuffle=True, random_state=0)
    assert_same(*(model_selection.cross_val_score(tree, X, Y, cv=cv) for cv in (plan, twin)))
    with pytest.raises(ValueError, match="60 rows but X has 59"):
        plan.split(X[1:])


def make(side, rival):
    return getattr(side, rival.name)(**rival.inputs(Sample(60, classes=3))[1], **rival.options[0])


CLASSES = [rival for rival in SPLITTERS if isinstance(rival, SplitterRival) and not rival.variant]


@pytest.mark.filterwarnings("ignore:.*groups")
@pytest.mark.parametrize("rival", CLASSES, ids=lambda rival: rival.id)
@pytest.mark.parametrize("routing", [False, True])
def test_splitters_work_in_scikit_learns_search(rival, routing):
    ours, theirs = make(cvk, rival), make(model_selection, rival)
    assert repr(ours) == " ".join(repr(theirs).split()) or rival.name == "PredefinedSplit"
    params = {"groups": GROUPS} if "Group" in rival.name or not routing else {}
    scores = []
    with sklearn.config_context(enable_metadata_routing=routing):
        for cv in (pickle.loads(pickle.dumps(ours)), theirs):
            search = model_selection.GridSearchCV(
                DecisionTreeClassifier(random_state=0), {"max_depth": [1]}, cv=cv
            )
            scores.append(clone(search).fit(X, Y, **params).best_score_)
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    "name",
    [
        "KFold",
        "StratifiedKFold",
        "GroupKFold",
        pytest.param("StratifiedGroupKFold", marks=needs_reference),
        "ShuffleSplit",
        "StratifiedShuffleSplit",
    ],
)
def test_a_random_state_moves_on_as_in_scikit_learn(name):
    options = {} if "Shuffle" in name else {"shuffle": True}
    data = (X, Y, GROUPS) if "Group" in name else (X, Y)
    runs = []
    for side in (cvk, model_selection):
        splitter = getattr(side, name)(3, random_state=np.random.RandomState(4), **options)
        runs.append([list(splitter.split(*data)) for _ in range(2)])
    assert_same(*runs)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["KFold", "StratifiedKFold", "ShuffleSplit", "TimeSeriesSplit"])
def test_splitters_work_in_the_boosters_own_cv(name):
    import catboost
    import lightgbm

    options = {"random_state": 0, "test_size": 0.3} if name == "ShuffleSplit" else {}
    curves = []
    for side in (cvk, model_selection):
        folds = getattr(side, name)(3, **options)
        light = lightgbm.cv({"verbose": -1, "min_data": 2}, lightgbm.Dataset(X, Y), 3, folds=folds)
        settings = {
            "iterations": 3,
            "loss_function": "RMSE",
            "allow_writing_files": False,
            "logging_level": "Silent",
        }
        cat = catboost.cv(catboost.Pool(X, Y), settings, folds=folds)
        curves.append([*light["valid l2-mean"], *cat["test-RMSE-mean"]])
    assert curves[0] == pytest.approx(curves[1])


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 500), st.sampled_from([1, 2, 9, 140]), st.integers(2, 12))
def test_stratified_group_ties_fall_as_in_scikit_learn(seed, n_classes, n_splits):
    rng = np.random.default_rng(seed)
    y = np.append(rng.integers(0, n_classes, 300), [0] * 12)
    data = y, y, rng.integers(0, 25, len(y))
    ours, theirs = (
        list(side.StratifiedGroupKFold(n_splits).split(*data)) for side in (cvk, model_selection)
    )
    assert all(len(test) for _, test in ours)
    if all(len(test) for _, test in theirs):
        assert_same(ours, theirs)


def test_train_test_split_keeps_the_containers():
    frame = pd.DataFrame(X, index=np.arange(60)[::-1])
    ours, theirs = (
        side.train_test_split(frame, frame[0], list(Y), random_state=0)
        for side in (cvk, model_selection)
    )
    pd.testing.assert_frame_equal(ours[1], theirs[1])
    pd.testing.assert_series_equal(ours[2], theirs[2])
    assert ours[4:] == theirs[4:]
