"""Each fold, and each part of a model whose seed is unset, gets a seed of its own."""

import numpy as np
import pytest
from catboost import CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor, StackingRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeRegressor

import cvkernel as cvk
from cvkernel.contract.plugins import adapt
from cvkernel.contract.seeds import derive_seed
from cvkernel_adapters.scikit import settings
from tests.adapters.plain import AMOUNTS, CODES, FOLDS, X, run


def seeds_of(model):
    return [v for name, v in model.get_params().items() if name.endswith("random_state")]


def _wrapped(inner):
    lists = st.lists(inner, min_size=1, max_size=2)
    return st.one_of(
        lists.map(lambda parts: VotingRegressor([(f"m{i}", p) for i, p in enumerate(parts)])),
        inner.map(lambda last: make_pipeline(PCA(), last)),
        inner.map(lambda last: make_pipeline(last)),
        inner.map(lambda last: make_pipeline(make_pipeline(PCA(), PCA()), PCA(), last)),
        inner.map(lambda last: make_pipeline(make_union(PCA(1), PCA(2)), last, memory=None)),
        inner.map(lambda last: TransformedTargetRegressor(last, transformer=PCA())),
    )


@given(st.recursive(st.builds(ExtraTreeRegressor), _wrapped, max_leaves=4))
def test_every_part_has_its_own_seed_however_it_is_nested(model):
    train, valid = FOLDS[0]
    twin = clone(model)
    settings.fill_in(twin, derive_seed(7, 0), 1)
    seeds = seeds_of(twin)
    assert None not in seeds and len(set(seeds)) == len(seeds)
    result = run(model, X, AMOUNTS, cv=FOLDS[:1], seed=7, share_work=False)
    expected = twin.fit(X[train], AMOUNTS[train]).predict(X[valid])
    np.testing.assert_allclose(result.oof[valid], expected)
    assert set(seeds_of(model)) == {None}


def test_nested_steps_are_seeded_as_in_a_flat_pipeline():
    nested = make_pipeline(PCA(), make_pipeline(PCA(), ExtraTreeRegressor()))
    flat = make_pipeline(PCA(), PCA(), ExtraTreeRegressor())
    found = [sorted(seeds_of(run(model, X, AMOUNTS).models[1])) for model in (nested, flat)]
    assert found[0] == found[1] and derive_seed(0, 1) in found[0]


def test_the_members_of_a_seed_ensemble_differ():
    members = [(f"tree{i}", ExtraTreeRegressor()) for i in range(4)]
    members.append(("set", ExtraTreeRegressor(random_state=5)))
    models = run(VotingRegressor(members), X, AMOUNTS).models
    seeds = [tree.random_state for model in models for tree in model.estimators_]
    assert seeds.count(5) == 2 and len(set(seeds)) == 9


def test_a_random_state_starts_afresh_in_each_fit():
    state = np.random.RandomState(3)
    found = run(make_pipeline(StandardScaler(), ExtraTreeRegressor(random_state=state)), X, AMOUNTS)
    fixed = run(make_pipeline(StandardScaler(), ExtraTreeRegressor(random_state=3)), X, AMOUNTS)
    assert found.oof.tolist() == fixed.oof.tolist()
    assert state.rand() == np.random.RandomState(3).rand()


@pytest.mark.parametrize("kind", [GridSearchCV, RandomizedSearchCV])
@pytest.mark.filterwarnings("ignore:The total space")
def test_the_estimators_in_a_grid_share_a_seed(kind):
    grid = {"m": [RandomForestRegressor(2), ExtraTreeRegressor()]}
    search = kind(Pipeline([("m", Ridge())]), grid, cv=KFold(2, shuffle=True))
    first, again, other = (run(search, X, AMOUNTS, seed=seed) for seed in (0, 0, 1))
    assert first.oof.tolist() == again.oof.tolist() != other.oof.tolist()
    seeds = [{c["m"].random_state for c in m.cv_results_["params"]} for m in first.models]
    assert [len(part) for part in seeds] == [1, 1] and seeds[0] != seeds[1]
    assert search.cv.random_state is None and grid["m"][0].random_state is None


def test_two_splitters_get_different_seeds():
    inner = GridSearchCV(Ridge(), {"alpha": [1]}, cv=KFold(2, shuffle=True))
    stack = run(StackingRegressor([("m", inner)], cv=KFold(2, shuffle=True)), X, AMOUNTS).models[0]
    assert len({None, stack.cv.random_state, stack.estimators_[0].cv.random_state}) == 3


def test_candidates_share_the_seeds_of_a_fold():
    model = make_pipeline(PCA(), ExtraTreeRegressor())
    grid = {"extratreeregressor__max_depth": [50, 60]}
    found = cvk.search(model, grid, X, AMOUNTS, cv=FOLDS, share_work=False, n_jobs=1)
    assert found.best.oof.tolist() == run(model, X, AMOUNTS, share_work=False).oof.tolist()


def test_boosters_in_a_wrapper_get_seeds_and_threads():
    quiet = {"iterations": 2, "verbose": 0}
    members = [
        ("a", LGBMRegressor(n_estimators=2, verbose=-1)),
        ("b", LGBMRegressor(n_estimators=2, verbose=-1, seed=4)),
        ("c", CatBoostRegressor(**quiet)),
        ("d", CatBoostRegressor(**quiet, random_state=4)),
    ]
    a, b, c, d = (
        m.get_params() for m in run(VotingRegressor(members), X, AMOUNTS).models[0].estimators_
    )
    assert len({None, a["random_state"], c["random_seed"]}) == 3
    assert b["random_state"] is None and "random_seed" not in d
    assert a["n_jobs"] == c["thread_count"] == 1 and not c["allow_writing_files"]


@pytest.mark.filterwarnings("error")
def test_a_subclass_gets_no_n_jobs_that_it_has_no_use_for():
    class Own(LogisticRegression):
        pass

    assert run(Own(), X, CODES).models[0].n_jobs is None


class OwnSplitter:
    def split(self, X, y=None, groups=None):
        yield np.split(np.random.permutation(len(X)), [10])


@pytest.mark.parametrize(
    ("model", "is_safe"),
    [
        (GridSearchCV(LogisticRegression(), {"solver": ["lbfgs"], "C": np.ones(2)}), True),
        (GridSearchCV(LogisticRegression(), [{}, {"solver": ["lbfgs", "liblinear"]}]), False),
        (RandomizedSearchCV(make_pipeline(SVC()), {"svc__probability": [True]}), False),
        (GridSearchCV(Pipeline([("m", Ridge())]), {"m": [LGBMRegressor()]}), False),
        (GridSearchCV(ExtraTreeRegressor(), {"random_state": [None]}), False),
        (GridSearchCV(Ridge(), {}, cv=OwnSplitter()), False),
        (GridSearchCV(Ridge(), {}, scoring={"own": lambda *_: 0}, refit="own"), False),
        (CalibratedClassifierCV(), False),
        (make_pipeline(FunctionTransformer(np.random.permutation), Ridge()), False),
        (make_pipeline(ColumnTransformer([("s", PCA(), make_column_selector())]), Ridge()), True),
    ],
)
def test_only_what_uses_no_shared_generator_runs_on_threads(model, is_safe):
    assert adapt(model).thread_safe is is_safe
