"""The boosters equal a plain loop doing the same fits, take real tables, and never leak."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from xgboost import XGBClassifier, XGBRegressor

import cvkernel as cvk
from tests.adapters.leaks import sees_scored_targets
from tests.engine.adapters import Recorder
from tests.scripts import run_script

X, Y = make_classification(300, 6, flip_y=0.2, random_state=0)
RNG = np.random.default_rng(0)
PLAN = cvk.make_folds(300, 2)


def classifier(name, rounds=60, patience=None, **settings):
    if name == "catboost":
        return CatBoostClassifier(
            rounds,
            learning_rate=0.3,
            depth=3,
            early_stopping_rounds=patience,
            thread_count=1,
            random_seed=0,
            verbose=0,
            allow_writing_files=False,
            **settings,
        )
    if name == "lightgbm":
        return LGBMClassifier(
            n_estimators=rounds,
            early_stopping_round=patience,
            min_child_samples=5,
            random_state=0,
            n_jobs=1,
            verbose=-1,
            **settings,
        )
    if name == "xgboost":
        return XGBClassifier(
            n_estimators=rounds, early_stopping_rounds=patience, n_jobs=1, **settings
        )
    return HistGradientBoostingClassifier(
        max_iter=rounds,
        early_stopping=bool(patience),
        n_iter_no_change=patience or 10,
        learning_rate=0.3,
        random_state=0,
    )


boosters = pytest.mark.parametrize("name", ["catboost", "lightgbm", "xgboost"])
stoppers = pytest.mark.parametrize("name", ["catboost", "lightgbm", "xgboost", "scikit-learn"])


def stopping_folds(X, y, **options):
    recorder = Recorder(stops_early=True)
    cvk.evaluate(recorder, X, y, n_jobs=1, **options)
    return recorder.folds


def stop_by_hand(name, model, fold):
    """Fit as the framework's own docs say, and return the best number of rounds."""
    if name == "scikit-learn":
        return int(
            model.fit(
                fold.X, fold.y, X_val=fold.stop.X, y_val=fold.stop.y
            ).validation_score_.argmax()
        )
    model.fit(
        fold.X,
        fold.y,
        eval_set=[(fold.stop.X, fold.stop.y)],
        **{"verbose": False} if name == "xgboost" else {},
    )
    return (
        model.best_iteration + 1
        if name == "xgboost"
        else model.best_iteration_ + (name == "catboost")
    )


@pytest.mark.filterwarnings("ignore:.*eval_set")
@stoppers
def test_early_stopping_is_the_plain_loop(name):
    refitted = cvk.evaluate(classifier(name, patience=5), X, Y, cv=PLAN)
    stopped = cvk.evaluate(
        classifier(name, patience=5), X, Y, cv=PLAN, early_stopping=cvk.EarlyStopping(refit=False)
    )
    for number, (fold, (train, valid)) in enumerate(
        zip(stopping_folds(X, Y, cv=PLAN), PLAN, strict=True)
    ):
        model = classifier(name, patience=5)
        rounds = stop_by_hand(name, model, fold)
        assert refitted.best_iterations[number] == stopped.best_iterations[number] == rounds < 55
        np.testing.assert_allclose(stopped.oof_proba[valid], model.predict_proba(X[valid]), 1e-6)
        again = classifier(name, rounds).fit(X[train], Y[train])
        np.testing.assert_allclose(refitted.oof_proba[valid], again.predict_proba(X[valid]), 1e-6)


@boosters
def test_weights_and_no_stopping_is_the_plain_loop(name):
    weights, y = RNG.random(300), Y + (X[:, 0] > 1)
    result = cvk.evaluate(classifier(name, 8), X, y, cv=PLAN, sample_weight=weights)
    assert result.best_iterations is None
    for (train, valid), ours in zip(PLAN, result.models, strict=True):
        model = classifier(name, 8).fit(X[train], y[train], sample_weight=weights[train])
        np.testing.assert_allclose(result.oof_proba[valid], model.predict_proba(X[valid]), 1e-6)
        assert type(ours) is type(model)


@stoppers
@pytest.mark.parametrize(
    "wrap",
    [lambda model: model, lambda model: make_pipeline(StandardScaler(), model)],
    ids=["alone", "in a pipeline"],
)
def test_no_leak_unless_asked_for(name, wrap):
    model = wrap(classifier(name, patience=5))
    assert not sees_scored_targets(model, X, Y)
    assert sees_scored_targets(model, X, Y, early_stopping="scored_fold")
    assert (
        "optimistic" in cvk.evaluate(model, X, Y, cv=PLAN, early_stopping="scored_fold").summary()
    )


@pytest.mark.parametrize(
    "model",
    [
        *(classifier(name, 10, 3) for name in ("catboost", "lightgbm", "xgboost")),
        CatBoostRegressor(5),
        LGBMRegressor(n_estimators=5),
        XGBRegressor(n_estimators=5),
        xgboost.XGBRFClassifier(n_estimators=3),
        make_pipeline(StandardScaler(), HistGradientBoostingRegressor(max_iter=5)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_contract(model):
    cvk.testing.check_adapter(model)


@boosters
@pytest.mark.parametrize(
    "labels", [[1, 2], ["no", "yes"], [False, True], [1.0, 5.0], [1, 2, 3, 4, 5, 6]], ids=str
)
def test_any_labels_give_the_same_model(name, labels):
    codes = Y if len(labels) == 2 else Y * 3 + np.digitize(X[:, 0], [-0.5, 0.5])
    plain, named = (
        cvk.evaluate(classifier(name, patience=4), X, y, cv=PLAN)
        for y in (codes, np.array(labels)[codes])
    )
    np.testing.assert_array_equal(named.oof_proba, plain.oof_proba)
    assert named.best_iterations == plain.best_iterations
    assert (
        np.ravel(named.models[0].predict(X)).tolist()
        == np.array(labels)[np.ravel(plain.models[0].predict(X))].tolist()
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("catboost", {"class_weights": [1, 9, 5]}),
        ("catboost", {"class_weights": {"c": 5, "a": 1, "b": 9}}),
        ("catboost", {"class_weights": [5, 9, 1], "class_names": ["c", "b", "a"]}),
        ("lightgbm", {"class_weight": {"b": 9, "c": 5}}),
    ],
)
def test_class_weights_when_a_fold_lacks_a_class(name, settings):
    y, (train, valid) = np.array(["a", "c"])[Y], PLAN[0]
    y[valid[0]] = "b"
    result = cvk.evaluate(classifier(name, 5, **settings), X, y, cv=[PLAN[0]])
    expected = {"class_weights": [1, 5]} if name == "catboost" else {"class_weight": {0: 1, 1: 5}}
    model = classifier(name, 5, **expected).fit(X[train], Y[train])
    np.testing.assert_allclose(
        result.oof_proba[valid][:, [0, 2]], model.predict_proba(X[valid]), 1e-6
    )


def test_stopping_by_callback_or_fit_parameter():
    def rounds(model, **params):
        return cvk.evaluate(model, X, Y, cv=PLAN, fit_params=params).best_iterations

    assert rounds(
        classifier("lightgbm"), callbacks=[lightgbm.early_stopping(5, verbose=False)]
    ) == rounds(classifier("lightgbm", patience=5))
    assert rounds(
        classifier("xgboost", callbacks=[xgboost.callback.EarlyStopping(rounds=5)])
    ) == rounds(classifier("xgboost", patience=5))
    assert (
        rounds(classifier("catboost"), early_stopping_rounds=5)
        == rounds(classifier("catboost", od_type="Iter", od_wait=5))
        == rounds(classifier("catboost", patience=5))
    )
    with pytest.raises(ValueError, match="eval_set"):
        rounds(classifier("catboost"), eval_set=(X, Y))


def test_catboost_keeps_the_learning_rate_that_it_chose_and_writes_no_files(
    tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    model = CatBoostClassifier(400, depth=2, od_type="Iter", od_wait=5, random_state=3)
    stopped, refitted = (
        cvk.evaluate(
            model, X, Y, cv=[PLAN[0]], early_stopping=cvk.EarlyStopping(refit=flag)
        ).models[0]
        for flag in (False, True)
    )
    assert refitted.tree_count_ == stopped.tree_count_ < 400
    for name in ("learning_rate", "leaf_estimation_iterations", "random_seed"):
        assert refitted.get_all_params()[name] == stopped.get_all_params()[name]
    assert not model.is_fitted()
    assert list(tmp_path.iterdir()) == []
    assert capfd.readouterr() == ("", "")


CLEAN = pd.DataFrame(
    {
        "size": X[:, 0],
        "count": (X[:, 1] * 3).astype(int),
        "kind": np.where(Y + RNG.normal(size=300) > 0.5, "b", RNG.choice(["a", "7"], 300)),
    }
)
CLEAN["kind"] = CLEAN["kind"].where(np.arange(300) % 9 > 0)
TABLES = {
    "nullable": CLEAN.convert_dtypes(),
    "arrow dtypes": CLEAN.convert_dtypes(dtype_backend="pyarrow"),
    "objects": CLEAN.astype(object),
    "mixed types": CLEAN.assign(kind=CLEAN["kind"].astype(object).replace("7", 7)),
    "categories": CLEAN.astype({"kind": "category"}),
    "dates": CLEAN.assign(
        count=pd.Timestamp("1970-01-01", tz="UTC") + pd.to_timedelta(CLEAN["count"], "s")
    ),
    "names": CLEAN.set_axis(["大小 [cm]", 'a:b,"c"<', 3], axis=1),
    "repeated names": CLEAN.set_axis(["x"] * 3, axis=1),
    "levels": CLEAN.set_axis(pd.MultiIndex.from_arrays([Y, Y])).set_axis(
        pd.MultiIndex.from_product([["x"], [1, 2, 3]]), axis=1
    ),
    "polars": pl.from_pandas(CLEAN),
    "arrow": pa.Table.from_pandas(CLEAN),
    "arrow dictionary": pa.Table.from_pandas(CLEAN.astype({"kind": "category"})),
    "object array": CLEAN.to_numpy(),
}


@boosters
@pytest.mark.parametrize("order", [None, ["unused", "b", "a", "7"]], ids=["text", "own order"])
def test_text_columns_are_the_plain_loop_after_cleaning(name, order):
    ready = CLEAN.astype({"kind": pd.CategoricalDtype(order)})
    table, settings = ready if order else CLEAN, {}
    if name == "catboost":
        ready, settings = CLEAN.fillna({"kind": "missing"}), {"cat_features": ["kind"]}
    elif name == "xgboost":
        settings = {"enable_categorical": True}
    result, (train, valid) = cvk.evaluate(classifier(name, 8), table, Y, cv=PLAN), PLAN[0]
    model = classifier(name, 8, **settings).fit(ready.iloc[train], Y[train])
    np.testing.assert_allclose(
        result.oof_proba.iloc[valid], model.predict_proba(ready.iloc[valid]), 1e-6
    )


@boosters
@pytest.mark.parametrize("kind", TABLES)
def test_any_table_gives_the_clean_tables_result(name, kind):
    clean, other = (
        cvk.evaluate(classifier(name, 6, 3), table, Y, cv=PLAN, X_test=table[:40])
        for table in (CLEAN, TABLES[kind])
    )
    np.testing.assert_allclose(other.oof_proba, clean.oof_proba, 1e-6)
    np.testing.assert_allclose(other.test_proba, clean.test_proba, 1e-6)


@boosters
def test_new_categories_and_empty_columns_in_the_test_rows(name):
    test = CLEAN[:4].assign(kind=["new", None, "a", "b"], empty="text")
    result = cvk.evaluate(classifier(name, 6), CLEAN.assign(empty=np.nan), Y, cv=PLAN, X_test=test)
    np.testing.assert_allclose(
        result.test_proba[2:], result.predict_proba(test[2:].assign(empty=np.nan))
    )
    assert result.predict(test.assign(kind=np.nan)).notna().all()


@boosters
@pytest.mark.parametrize("kind", [scipy.sparse.coo_matrix, scipy.sparse.csr_array])
def test_sparse_input(name, kind):
    counts = X.round().astype(int)
    result = cvk.evaluate(classifier(name, 9), kind(counts), Y, cv=PLAN, X_test=counts)
    assert result.pooled["roc_auc"] > 0.7
    np.testing.assert_array_equal(result.test_proba, result.predict_proba(kind(counts)))
    dense = cvk.evaluate(classifier(name, 9), counts, Y, cv=PLAN, X_test=kind(counts))
    np.testing.assert_array_equal(dense.test_proba, dense.predict_proba(counts))


@pytest.mark.parametrize(
    "table",
    [
        np.column_stack([Y, X]).round(),
        pd.DataFrame({"a": np.where(X[:, 0] > 1, np.nan, Y), "b": Y}),
    ],
)
def test_catboost_with_declared_numeric_categories(table):
    result = cvk.evaluate(CatBoostClassifier(5, cat_features=[0, 1]), table, Y, cv=PLAN)
    assert result.models[0].get_cat_feature_indices() == [0, 1]
    assert result.pooled["accuracy"] == 1


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (CatBoostRegressor(5), X[:, :2]),
        (CatBoostClassifier(5), X[:, :3] > 0),
        (XGBRegressor(n_estimators=5), X[:, :2]),
        (XGBClassifier(n_estimators=5), X[:, :3] > 0),
    ],
)
def test_several_outputs(model, y):
    assert np.corrcoef(cvk.evaluate(model, X, y, cv=PLAN).oof[:, 1], y[:, 1])[0, 1] > 0.5


@pytest.mark.filterwarnings("ignore")
def test_stop_rows_go_through_the_fitted_transforms():
    table = pd.DataFrame({"id": RNG.integers(0, 40, 300).astype(str)})
    y = np.exp(table["id"].astype(int) / 20 + RNG.normal(size=300) / 3).to_numpy()

    def booster(rounds, patience=None):
        return LGBMRegressor(
            n_estimators=rounds, early_stopping_round=patience, random_state=0, verbose=-1
        )

    model = TransformedTargetRegressor(
        make_pipeline(TargetEncoder(random_state=0), booster(200, 5)),
        func=np.log,
        inverse_func=np.exp,
    )
    result, (train, valid) = cvk.evaluate(model, table, y, cv=[PLAN[0]]), PLAN[0]
    [fold] = stopping_folds(table, y, cv=[PLAN[0]])
    encoder = TargetEncoder(random_state=0)
    encoded = encoder.fit_transform(fold.X, np.log(fold.y))
    stop = [(encoder.transform(fold.stop.X), np.log(fold.stop.y))]
    rounds = booster(200, 5).fit(encoded, np.log(fold.y), eval_set=stop).best_iteration_
    assert result.best_iterations == [rounds]
    final = booster(rounds).fit(
        encoder.fit_transform(table.iloc[train], np.log(y[train])), np.log(y[train])
    )
    expected = np.exp(final.predict(encoder.transform(table.iloc[valid])))
    np.testing.assert_allclose(
        [result.oof.iloc[valid], result.models[0].predict(table.iloc[valid])], [expected] * 2
    )


def test_a_missing_extra_gives_the_install_command():
    script = """
import sys
sys.modules.update(catboost=None, torch=None)
import cvkernel.adapters as adapters
for name in ("CatBoostAdapter", "RNNAdapter"):
    try:
        getattr(adapters, name)
    except ImportError as error:
        print(error)
"""
    first, second = run_script(script).splitlines()
    assert 'pip install ".[catboost]"' in first
    assert 'pip install ".[torch]"' in second


def test_settings_that_depend_on_the_fold_or_on_names():
    y = np.append(Y[1:], 2)
    assert cvk.evaluate(
        classifier("lightgbm", 3, objective="multiclass", num_class=3), X, y, cv=PLAN
    ).oof_proba.shape == (300, 3)
    table = pd.DataFrame({"a[1]": X[:, 0]})
    result = cvk.evaluate(
        XGBRegressor(n_estimators=3, monotone_constraints={"a[1]": -1}), table, X[:, 0], cv=PLAN
    )
    assert result.predict(table.sort_values("a[1]")).is_monotonic_decreasing
    with pytest.raises(ValueError, match="predicted without it"):
        cvk.evaluate(classifier("lightgbm"), X, Y, fit_params={"init_score": X[:, 0]})


@boosters
@pytest.mark.parametrize("kind", TABLES)
def test_scikit_learns_names_take_any_table(name, kind):
    clean, other = (
        cvk.cross_val_score(classifier(name, 3), table, Y, cv=[PLAN[0]], scoring="neg_log_loss")
        for table in (CLEAN, TABLES[kind])
    )
    np.testing.assert_allclose(other, clean, 1e-6)
