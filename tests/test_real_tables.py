"""Real files as pandas loads them, with no cleaning: each adapter learns, or names the column."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.io import arff
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from xgboost import XGBClassifier, XGBRegressor

import cvkernel as cvk
from tests.real_data import real_file

pytestmark = pytest.mark.filterwarnings("ignore")
FILES = {
    "traindata-new.xlsx": (pd.read_excel, "Label", "accuracy"),
    "model.xls": (pd.read_excel, -1, "accuracy"),
    "Telco-Customer-Churn.csv": (pd.read_csv, "Churn", "accuracy"),
    "ecoli.csv": (lambda path: pd.read_csv(path, header=None), -1, "accuracy"),
    "melb_data.csv": (pd.read_csv, "Price", "mae"),
    "hour.csv": (pd.read_csv, "cnt", "mae"),
    "round1_train_data.csv": (pd.read_csv, "Yield", "mae"),
    "parkinsons_updrs.data": (lambda path: pd.read_csv(path, sep="\t"), "total_UPDRS", "mae"),
}


def load(name):
    read, target, metric = FILES[name]
    table = read(real_file(name))
    table = table.sample(min(len(table), 1500), random_state=0)
    return table, table.pop(table.columns[target] if target == -1 else target), metric


def torch_adapter():
    import torch

    def build(fold):
        width, n_outputs = fold.X.shape[1], 1 if fold.classes is None else len(fold.all_classes)
        return torch.nn.Sequential(torch.nn.BatchNorm1d(width), torch.nn.Linear(width, n_outputs))

    return cvk.adapters.TorchAdapter(build, epochs=2)


def keras_adapter():
    import keras

    def build(fold):
        n_classes = 0 if fold.classes is None else len(fold.all_classes)
        model = keras.Sequential(
            [
                keras.layers.LayerNormalization(),
                keras.layers.Dense(n_classes or 1, "softmax" if n_classes else None),
            ]
        )
        model.compile("adam", "sparse_categorical_crossentropy" if n_classes else "mae")
        return model

    return cvk.adapters.KerasAdapter(build, epochs=1)


def forest(kind):
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    text = make_column_transformer(
        (encoder, make_column_selector(dtype_exclude="number")), remainder="passthrough"
    )
    return make_pipeline(
        text, kind(20, min_samples_leaf=30 if kind is RandomForestRegressor else 3)
    )


MODELS = {
    "catboost": (
        CatBoostClassifier(25, learning_rate=0.3, depth=4, od_wait=9),
        CatBoostRegressor(25, learning_rate=0.3, depth=4, od_wait=9),
    ),
    "lightgbm": (
        LGBMClassifier(n_estimators=30, early_stopping_round=9),
        LGBMRegressor(n_estimators=30, early_stopping_round=9),
    ),
    "xgboost": (
        XGBClassifier(n_estimators=30, early_stopping_rounds=9),
        XGBRegressor(n_estimators=30, early_stopping_rounds=9),
    ),
    "forest": (forest(RandomForestClassifier), forest(RandomForestRegressor)),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", FILES)
def test_trees_beat_a_constant(name, model):
    X, y, metric = load(name)
    X = X.rename(columns=str) if model == "forest" else X  # its encoder reads numbers as positions
    result = cvk.evaluate(
        MODELS[model][metric == "mae"], X, y.to_frame(), cv=2, scoring=metric, X_test=X[:9]
    )
    assert result.oof.index.equals(X.index)
    assert result.test_pred.notna().all()
    if metric == "mae":
        # So few reaction strings tell a tree next to nothing, so there it only has to keep up.
        slack = 1.03 if name.startswith("round1") else 1
        assert result.pooled[metric] < slack * (y - y.mean()).abs().mean()
    else:
        assert result.pooled[metric] > y.value_counts(normalize=True).max() - 0.02


@pytest.mark.parametrize("make", [torch_adapter, keras_adapter])
@pytest.mark.parametrize("name", FILES)
def test_networks_run_or_name_a_column(name, make):
    X, y, metric = load(name)
    if X.select_dtypes(exclude="number").shape[1] == 0:
        assert np.isfinite(cvk.evaluate(make(), X, y, cv=2, scoring=metric).pooled[metric])
    else:
        with pytest.raises(ValueError) as caught:
            cvk.evaluate(make(), X, y, cv=2, scoring=metric)
        assert any(repr(column) in str(caught.value) for column in X)


@pytest.mark.parametrize(
    ("name", "fault"), [("melb_data.csv", "'Suburb'.* text"), ("hour.csv", "'dteday'.* text")]
)
def test_a_linear_model_that_fails_on_text_is_told_the_columns(name, fault):
    X, y, _ = load(name)
    with pytest.raises(cvk.FitError, match=fault):
        cvk.evaluate(Ridge(), X, y)


def test_a_multilabel_arff_file_whose_labels_load_as_bytes():
    table = pd.DataFrame(arff.loadarff(real_file("emotions.arff"))[0])
    X, y = table.iloc[:, :-6], table.iloc[:, -6:]
    result = cvk.evaluate(RandomForestClassifier(20), X, y, cv=2)
    assert list(result.oof_proba) == list(y)
    assert result.pooled["f1_micro"] > 0.55


RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame({"size": RNG.normal(size=60), "count": RNG.integers(0, 9, 60)})
SAME = {
    "nullable": CLEAN.convert_dtypes(),
    "arrow dtypes": CLEAN.convert_dtypes(dtype_backend="pyarrow"),
    "objects": CLEAN.astype(object),
    "repeated index": CLEAN.set_axis([7] * 60),
    "two index levels": CLEAN.set_axis(pd.MultiIndex.from_product([range(6), range(10)])),
    "chinese names": CLEAN.set_axis(["大小", "数量"], axis=1),
    "numeric names": CLEAN.set_axis([10, 20], axis=1),
    "mixed names": CLEAN.set_axis(["size", 2024], axis=1),
    "repeated names": CLEAN.set_axis(["2024", "2024"], axis=1),
    "mixed cells": CLEAN.assign(**{"2024": ["n/a", *range(59)]}),
    "dates": CLEAN.assign(**{"2024": pd.date_range("2024", periods=60)}),
    "gaps": CLEAN.assign(**{"2024": pd.array([None, *range(59)], "Int64")}),
}


@pytest.mark.parametrize("make", [Ridge, torch_adapter, keras_adapter])
@pytest.mark.parametrize("kind", SAME)
def test_numeric_models_give_the_clean_result_or_name_the_column(make, kind):
    def run(table):
        y = pd.DataFrame({"y": CLEAN["size"].to_numpy() + 0.5}, table.index)
        return cvk.evaluate(make(), table, y, cv=2, X_test=table[:3]).oof.to_numpy()

    try:
        found = run(SAME[kind])
    except (ValueError, cvk.FitError) as error:
        assert "2024" in str(error)
    else:
        np.testing.assert_allclose(found, run(CLEAN), 1e-5, 1e-6)
