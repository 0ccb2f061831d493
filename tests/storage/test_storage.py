import hashlib
import json
import pkgutil
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from xgboost import XGBClassifier

import cvkernel as cvk
from tests.engine.adapters import MeanAdapter
from tests.scripts import run_script

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.normal(size=60), "kind: 类": RNG.choice(["a", "b", None], 60)})
Y = pd.Series(np.where(X["size"] + RNG.normal(size=60) > 0, "yes", "no"))
NUMBERS = X[["size"]]
VERSION_1 = Path(__file__).with_name("version_1")


def assert_equal(left, right):
    for name in (
        "scores",
        "pooled",
        "times",
        "oof",
        "oof_proba",
        "oof_mask",
        "oof_by_repeat",
        "test_pred",
        "test_proba",
    ):
        ours, theirs = getattr(left, name), getattr(right, name)
        if isinstance(theirs, pd.Series | pd.DataFrame):
            pd.testing.assert_frame_equal(
                pd.DataFrame(ours), pd.DataFrame(theirs), check_exact=True
            )
        else:
            np.testing.assert_array_equal(ours, theirs)
    assert (left.plan, left.best_iterations, left.summary()) == (
        right.plan,
        right.best_iterations,
        right.summary(),
    )


def in_new_process(script):
    return run_script("import sys, pandas as pd, cvkernel as cvk\n" + script)


@pytest.mark.parametrize(
    "cv",
    [
        3,
        cvk.KFold(3),
        cvk.make_folds(60, 2, repeats=2),
        cvk.make_time_folds(np.arange(60), 2, window=25),
        cvk.ShuffleSplit(2, random_state=0),
    ],
    ids=str,
)
def test_a_result_comes_back_whole(cv, tmp_path):
    result = cvk.evaluate(
        GaussianNB(),
        NUMBERS,
        Y,
        cv=cv,
        X_test=NUMBERS[:4],
        sample_weight=abs(X["size"]),
        scoring={"mine": "f1", "loss": "brier"},
    )
    result.save(tmp_path)
    loaded = cvk.load(tmp_path, trust=True)
    assert_equal(loaded, result)
    assert loaded.score("roc_auc").equals(result.score("roc_auc"))
    assert loaded.predict_proba(NUMBERS).equals(result.predict_proba(NUMBERS))


HOURS = pd.date_range("2020-03-28", periods=60, freq="h")


@pytest.mark.parametrize(
    "index",
    [
        HOURS,
        HOURS.tz_localize("UTC").tz_convert("Europe/Berlin"),
        HOURS.to_period(),
        HOURS - HOURS[0],
        pd.Index(HOURS.date),
        pd.Index(["a", 1, None, (1, 2), 2.5, b"x"] * 10, tupleize_cols=False),
        pd.MultiIndex.from_product([["a", "b"], range(30)], names=["x", 0]),
        pd.CategoricalIndex(["b", "a"] * 30, ["b", "a", "c"]),
        pd.Index([1, None] * 30, "Int64"),
        pd.interval_range(0, 60),
        pd.Index([f"id{i}" for i in range(60)], name="名"),
    ],
    ids=lambda index: str(index.dtype),
)
def test_any_index(index, tmp_path):
    y = pd.Series(X["size"].to_numpy(), index)
    cvk.from_predictions(y, y, cvk.make_folds(60)).save(tmp_path)
    pd.testing.assert_index_equal(cvk.load(tmp_path).oof.index, index)


def test_scores_of_a_users_metric_survive(tmp_path):
    own = cvk.Metric(lambda y, p: np.abs(y - p).max(), "value", False, "worst")
    result = cvk.evaluate(
        MeanAdapter(),
        NUMBERS,
        X["size"],
        scoring=[own, "d2_absolute_error_score"],
        groups=np.arange(60) % 9,
    )
    result.save(tmp_path)
    loaded = cvk.load(tmp_path)
    assert loaded.scores.equals(result.scores)
    assert loaded.interval("worst") == result.interval("worst")
    assert loaded.interval("mae", method="bootstrap") == result.interval("mae", method="bootstrap")


def test_boosters_load_natively_in_a_new_process(tmp_path):
    from catboost import CatBoostClassifier

    models = (
        CatBoostClassifier(20, early_stopping_rounds=3),
        LGBMClassifier(min_child_samples=3, n_estimators=5),
        XGBClassifier(early_stopping_rounds=2),
    )
    X.to_pickle(tmp_path / "X")
    results = [
        cvk.evaluate(model, X, Y, cv=2, early_stopping=cvk.EarlyStopping(0.3, refit=False))
        for model in models
    ]
    for number, result in enumerate(results):
        result.save(tmp_path / f"result {number}")
        cvk.load(tmp_path / f"result {number}").save(tmp_path / f"result {number}")
    assert not list(tmp_path.rglob("*.pickle"))
    output = in_new_process(f"""
for number in range(3):
    loaded = cvk.load({str(tmp_path)!r} + f"/result {{number}}")
    print(loaded.predict_proba(pd.read_pickle({str(tmp_path / "X")!r})).to_numpy().tolist())
""")
    assert [json.loads(line) for line in output.splitlines()] == [
        result.predict_proba(X).to_numpy().tolist() for result in results
    ]


@pytest.mark.parametrize("depth", [1, 4], ids=["short", "long"])
@pytest.mark.parametrize(
    "model", ["catboost:CatBoostClassifier", "lightgbm:LGBMClassifier", "xgboost:XGBClassifier"]
)
def test_boosters_are_saved_under_any_path(model, depth, tmp_path):
    folder = tmp_path.joinpath(*["résultats 類" * 2 * depth] * depth)
    result = cvk.evaluate(pkgutil.resolve_name(model)(n_estimators=2), X, Y, cv=2)
    result.save(folder)
    np.testing.assert_array_equal(cvk.load(folder).predict_proba(X), result.predict_proba(X))


def test_without_trust_or_the_framework_all_but_the_models_load(tmp_path):
    from catboost import CatBoostClassifier

    cvk.evaluate(GaussianNB(), NUMBERS, Y).save(tmp_path / "pickled")
    cvk.evaluate(CatBoostClassifier(2), X, Y, cv=2).save(tmp_path / "native")
    output = in_new_process(f"""
sys.modules.update(sklearn=None, catboost=None)
for name in ("pickled", "native"):
    loaded = cvk.load({str(tmp_path)!r} + "/" + name)
    print(len(loaded.oof))
    try:
        loaded.models
    except ValueError as error:
        print(error)
""").splitlines()
    assert output[::2] == ["60", "60"]
    assert "trust=True" in output[1]
    assert "catboost, which is not installed" in output[3]
    with pytest.raises(ValueError, match="could lose models"):
        cvk.load(tmp_path / "pickled").save(tmp_path / "pickled")


def test_saving_never_touches_unrelated_files(tmp_path):
    result = cvk.evaluate(Ridge(), NUMBERS, X["size"])
    for name in ("notes.txt", "result.json"):
        (tmp_path / name).write_text("{}")
        for path in (tmp_path, tmp_path / name):
            with pytest.raises(FileExistsError):
                result.save(path)
        assert (tmp_path / name).read_text() == "{}"
    result.save(tmp_path / "run")
    (tmp_path / "run" / "mine.txt").write_text("keep")
    result.save(tmp_path / "run")
    left = sorted(path.name[:4] for path in (tmp_path / "run").glob("[!.]*"))
    assert left == ["data", "mine", "resu"]


def test_a_failed_save_leaves_the_previous_one(tmp_path):
    first = cvk.evaluate(Ridge(), NUMBERS, X["size"])
    first.save(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    second = cvk.evaluate(Ridge(), NUMBERS, X["size"])
    second.models[0].lock = threading.Lock()
    with pytest.raises(TypeError, match="can't be pickled"):
        second.save(tmp_path)
    assert sorted(tmp_path.rglob("*")) == before
    assert_equal(cvk.load(tmp_path), first)


def test_version_1_opens_whole():
    """The folder was written by the first release, and must never be made again."""
    loaded = cvk.load(VERSION_1)
    assert loaded.oof.index[:2].tolist() == ["row 0", "row 1"]
    assert loaded.classes.tolist() == ["no", "yes"]
    assert loaded.plan.fingerprint == "bbdc0234ca13b6cf273980fd07a2df6e"
    np.testing.assert_allclose(loaded.scores["roc_auc"], loaded.score("roc_auc_ovr"))
    new_rows = pd.DataFrame({"size": [-1.0, 2.0], "kind": ["a", None]})
    np.testing.assert_allclose(loaded.predict_proba(new_rows), loaded.test_proba)


def test_version_2_opens_whole():
    """As above. It adds the clocks of dates, and a booster's `importance_type`."""
    loaded = cvk.load(VERSION_1.with_name("version_2"))
    days = pd.to_datetime(["2024-01-02", "2024-02-20"])
    new_rows = pd.DataFrame({"day": days.tz_localize("UTC")})
    np.testing.assert_allclose(loaded.predict(new_rows), loaded.test_pred)
    assert (
        loaded.feature_importances("model").loc["day", "mean"] > 1000
    )  # a gain, and no count of splits
    with pytest.raises(ValueError, match="without a time zone"):
        loaded.predict(pd.DataFrame({"day": days}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda root: next(root.glob("*/arrays.npz")).write_bytes(b"PK"),
            "arrays.npz is missing or was changed",
        ),
        (
            lambda root: (root / "result.json").write_text(
                '{"format": "cvkernel result", "version": 99}'
            ),
            "Upgrade",
        ),
        (lambda root: (root / "result.json").write_text("{"), "damaged"),
    ],
)
def test_damage_is_named(damage, message, tmp_path):
    damage(shutil.copytree(VERSION_1, tmp_path / "copy"))
    with pytest.raises(ValueError, match=message):
        cvk.load(tmp_path / "copy")


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore")
@settings(max_examples=3 * settings().max_examples)
@given(st.data())
def test_arrays_that_do_not_fit_together_never_reach_a_kernel(tmp_path_factory, data):
    root = shutil.copytree(VERSION_1, tmp_path_factory.mktemp("fuzz") / "copy")
    file = next(root.glob("*/arrays.npz"))
    with np.load(file) as archive:
        arrays = dict(archive)
    key = data.draw(
        st.sampled_from([key for key, array in arrays.items() if array.dtype.kind in "iuf"])
    )
    changes = [
        lambda a: a[1:],
        lambda a: a + 100,
        lambda a: a.astype(int) - 9,
        lambda a: a.astype(float),
        lambda a: a[None],
        lambda a: a.astype(str),
        lambda a: a * 0,
        np.ravel,
    ]
    np.savez(file, **arrays | {key: data.draw(st.sampled_from(changes))(arrays[key])})
    manifest = json.loads((root / "result.json").read_text())
    manifest["sha256"]["arrays.npz"] = hashlib.sha256(file.read_bytes()).hexdigest()
    (root / "result.json").write_text(json.dumps(manifest))
    try:
        loaded = cvk.load(root)
    except ValueError as error:
        assert "damaged" in str(error)
    else:
        assert len(loaded.oof) == len(loaded.oof_proba) == 40
        assert len(loaded.score("f1")) == len(loaded.score("log_loss")) == len(list(loaded.plan))


def test_xgboost_keeps_its_value_for_a_gap(tmp_path):
    table = NUMBERS.where(NUMBERS < 0.5, -999)
    result = cvk.evaluate(XGBClassifier(n_estimators=3, missing=-999), table, Y, cv=2)
    result.save(tmp_path)
    assert cvk.load(tmp_path).predict_proba(table).equals(result.predict_proba(table))


def test_a_loaded_result_is_summarised_without_the_users_metric(tmp_path):
    tuned = cvk.evaluate(GaussianNB(), NUMBERS, Y).tune_threshold(costs=[[0, 1], [5, 0]])
    tuned.save(tmp_path)
    loaded = cvk.load(tmp_path)
    assert "cost" in loaded.summary()
    assert cvk.compare({"loaded": loaded, "live": tuned}, "cost")["difference"].item() == 0


def test_analyses_refuse_what_does_not_belong_together():
    table = NUMBERS.copy()
    result = cvk.evaluate(GaussianNB(), table, Y)
    table["added later"] = 1
    assert result.feature_importances(metric="accuracy").index.tolist() == ["size"]
    with pytest.raises(ValueError, match="changed or reordered"):
        result.feature_importances(metric="accuracy", X=NUMBERS[::-1])
    tuned = {cost: result.tune_threshold(costs=[[0, cost], [5 * cost, 0]]) for cost in (1, 100)}
    with pytest.raises(ValueError, match="other costs"):
        cvk.compare(tuned, "cost")
    with pytest.raises(ValueError, match="Blend first"):
        cvk.blend(tuned, "f1")


@pytest.mark.parametrize("trust", ["False", "0", 1, ["no"]])
def test_only_true_itself_gives_trust(trust, tmp_path):
    cvk.from_predictions([1.5, 2, 3, 4], [1, 2, 3, 4], cvk.KFold(2)).save(tmp_path)
    with pytest.raises(TypeError, match="trust must be True or False"):
        cvk.load(tmp_path, trust=trust)
