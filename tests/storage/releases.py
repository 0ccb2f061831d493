"""Save a result of each kind, to be opened by every later release.

    python tests/storage/releases.py tests/storage/version_N.zip

Run it with the release that brings in a format version, and never again once that is out.
Beside each result it keeps what that release said about it, read through the public names.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

import cvkernel as cvk

PACKAGES = ("scikit-learn", "catboost", "lightgbm", "keras", "torch", "numpy", "pandas")
ROWS = np.arange(72)
NUMBERS = pd.DataFrame({"a": np.sin(ROWS * 1.7), "b": np.cos(ROWS * 0.9)}, ROWS + 100)
TABLE = NUMBERS.assign(
    kind=np.array(["x", "y", None], object)[ROWS % 3],
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS, "D"),
    code=np.array(["1.5", "2.25", "?", "7.75"], object)[ROWS % 4],
)
AMOUNTS = 3 * NUMBERS["a"] - NUMBERS["b"] + ROWS / 30 + ROWS % 4 + 10
LABELS = (AMOUNTS > 12.5).map({True: "yes", False: "no"})
GRADES = pd.cut(AMOUNTS, [0, 11.5, 14, 99], labels=False) + 1
FLAGS = (NUMBERS > 0).astype(int)
WORDS = ["ab" * (row % 3) + "c" * (1 + row % 5) for row in ROWS]
KERNEL = NUMBERS.to_numpy() @ NUMBERS.to_numpy().T
INPUTS = {"numbers": NUMBERS, "table": TABLE, "words": WORDS, "kernel": KERNEL}

# As if typed into a notebook, so that it is pickled by value and names no file.
OWN_CODE = """
import numpy as np
from torch import nn

def doubled(X):
    return X * 2

class Mean:
    task = "regression"
    def fit(self, fold):
        return float(np.mean(fold.y))
    def predict(self, fitted, X):
        return np.full(len(X), fitted)

def by_slopes(fold):
    slopes = np.linalg.lstsq(fold.X, fold.y, rcond=None)[0]
    return lambda X: X.to_numpy() @ slopes

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 1)
    def forward(self, x):
        return self.layer(x)

def layers(n_features, n_outputs):
    return nn.Sequential(nn.Linear(n_features, 4), nn.ReLU(), nn.Linear(4, n_outputs))

def dense(n_features):
    import keras
    model = keras.Sequential([keras.Input((n_features,)), keras.layers.Dense(1, "sigmoid")])
    model.compile("sgd", "binary_crossentropy")
    return model

def squared(n_features):
    import keras
    layers = [keras.layers.Lambda(lambda x: x * x), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((n_features,)), *layers])
    model.compile("sgd", "mse")
    return model
"""


def results():
    """Yield each result with its name and the name of its input."""
    from catboost import CatBoostClassifier, CatBoostRegressor
    from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler
    from sklearn.svm import SVC
    from sklearn.tree import DecisionTreeClassifier
    from xgboost import XGBClassifier, XGBRegressor

    own = {"__name__": "__main__"}
    exec(compile(OWN_CODE, "<cell>", "exec"), own)
    adapters = cvk.adapters

    def run(model, data, y, **options):
        X = INPUTS[data]
        return data, cvk.evaluate(model, X, y, X_test=X[:5], n_jobs=1, **{"cv": 2} | options)

    def after(model):
        return make_pipeline(FunctionTransformer(own["doubled"]), model)

    def scaled(model):
        return make_pipeline(StandardScaler(), model)

    def lightgbm(kind, **params):
        return kind(n_estimators=4, min_child_samples=3, **params)

    def torch(build):
        return adapters.TorchAdapter(own[build], epochs=2)

    logs = {"func": np.log, "inverse_func": np.exp}
    worst = cvk.Metric(lambda y, p: abs(y - p).max(), "value", False, name="worst")
    days = TABLE["day"].dt.tz_localize("Europe/Paris")
    backtest = cvk.make_time_folds(days, 2, horizon="14D", gap="2D")
    grid, per_row = {"alpha": [1, 9]}, [[0, 1], [1 + ROWS % 5, 0]]
    found = {
        "logistic": run(LogisticRegression(), "numbers", LABELS, sample_weight=1 + ROWS % 3),
        "decision": run(SVC(), "numbers", GRADES),
        "kernel": run(SVC(kernel="precomputed"), "kernel", LABELS.to_numpy()),
        "multilabel": run(DecisionTreeClassifier(max_depth=2), "numbers", FLAGS),
        "outputs": run(Ridge(), "numbers", NUMBERS**2, cv=cvk.make_folds(72, 2, repeats=2)),
        "time": run(Ridge(), "numbers", AMOUNTS, cv=cvk.make_time_folds(ROWS, 3)),
        "pairs": run(Ridge(), "numbers", AMOUNTS, cv=cvk.ShuffleSplit(3, random_state=0)),
        "refit": run(scaled(Ridge()), "numbers", AMOUNTS, final="refit", scoring=["mae", worst]),
        "no models": run(Ridge(), "numbers", AMOUNTS, keep_models=False),
        "inner folds": run(scaled(LassoCV(cv=2)), "numbers", AMOUNTS, groups=ROWS % 9),
        "nested": run(cvk.GridSearchCV(Ridge(), {"alpha": [1, 9]}), "numbers", AMOUNTS),
        "nested booster": run(
            cvk.GridSearchCV(XGBClassifier(n_estimators=2), {"max_depth": [1, 2]}, cv=2),
            "table",
            LABELS,
        ),
        "own function": run(after(LogisticRegression()), "numbers", GRADES),
        "own adapter": run(own["Mean"](), "numbers", AMOUNTS),
        "own adapter in a pipeline": run(scaled(own["Mean"]()), "numbers", AMOUNTS),
        "target": run(TransformedTargetRegressor(Ridge(), **logs), "numbers", AMOUNTS),
        "catboost": run(CatBoostClassifier(4, depth=2), "table", LABELS),
        "catboost amounts": run(CatBoostRegressor(4, depth=2), "table", AMOUNTS),
        "catboost in a pipeline": run(scaled(CatBoostClassifier(4, depth=2)), "numbers", GRADES),
        "lightgbm": run(lightgbm(LGBMClassifier, early_stopping_round=2), "table", GRADES),
        "lightgbm amounts": run(lightgbm(LGBMRegressor), "table", AMOUNTS),
        "lightgbm in a pipeline": run(scaled(lightgbm(LGBMClassifier)), "numbers", LABELS),
        "lightgbm in a target": run(
            TransformedTargetRegressor(lightgbm(LGBMRegressor), **logs), "table", AMOUNTS
        ),
        "xgboost": run(XGBClassifier(n_estimators=3, max_depth=2), "table", LABELS),
        "xgboost amounts": run(XGBRegressor(n_estimators=3, max_depth=2), "table", AMOUNTS),
        "xgboost in a pipeline": run(scaled(XGBClassifier(n_estimators=3)), "numbers", GRADES),
        "torch": run(torch("layers"), "numbers", LABELS),
        "torch amounts": run(torch("layers"), "numbers", AMOUNTS * 1000.5),
        "torch own class": run(torch("Net"), "numbers", AMOUNTS),
        "torch in a pipeline": run(scaled(torch("layers")), "numbers", LABELS),
        "rnn": run(adapters.RNNAdapter(epochs=1, hidden_size=4), "words", LABELS.to_numpy()),
        "rnn own tokeniser": run(
            adapters.RNNAdapter(epochs=1, hidden_size=4, tokenizer=list), "words", ROWS / 7
        ),
        "keras": run(adapters.KerasAdapter(own["dense"], epochs=1), "numbers", LABELS),
        "keras lambda": run(adapters.KerasAdapter(own["squared"], epochs=1), "numbers", AMOUNTS),
        "keras in a pipeline": run(
            scaled(adapters.KerasAdapter(own["dense"], epochs=1)), "numbers", LABELS
        ),
        "backtest": run(Ridge(), "numbers", AMOUNTS, cv=backtest, train_score=True),
        "ranking": run(lightgbm(LGBMRanker), "numbers", GRADES, groups=ROWS // 6),
        "custom": run(Ridge(), "numbers", AMOUNTS, task="custom", scoring=worst),
        "offset": run(
            adapters.LightGBMAdapter(lightgbm(LGBMRegressor), offset="b"), "numbers", AMOUNTS
        ),
        "extra rows": run(
            LogisticRegression(), "numbers", LABELS, extra_rows=(-NUMBERS, LABELS), pos_label="no"
        ),
        "packed models": run(
            LGBMRegressor(n_estimators=1, num_leaves=2),
            *("numbers", AMOUNTS),
            cv=cvk.make_folds(72, 51, repeats=2),
        ),
        "function": run(own["by_slopes"], "numbers", AMOUNTS),
        "tuned": run(cvk.TunedModel(Ridge(), grid, cv=2), "numbers", AMOUNTS),
        "tuned blend": run(cvk.TunedModel(Ridge(), grid, cv=2, blend=True), "numbers", AMOUNTS),
    }
    sampled = {"cv": 2, "n_trials": 3, "race": False}
    search = cvk.search(Ridge(), grid, NUMBERS, AMOUNTS, cv=2)
    grouped = run(LogisticRegression(), "numbers", LABELS, groups=ROWS % 12)[1]
    subjects = grouped.aggregate([ROWS % 12, LABELS])
    in_time = run(SVC(), "numbers", LABELS, cv=cvk.make_time_folds(ROWS, 3))[1]
    members = {
        "linear": run(LogisticRegression(), "numbers", LABELS)[1],
        "trees": found["lightgbm in a pipeline"][1],
    }
    made = {
        "blend": cvk.blend(members, "brier"),
        "rank blend": cvk.blend(members, "roc_auc", method="rank"),
        "threshold": members["linear"].tune_threshold("f1"),
        "costs": members["linear"].tune_threshold(costs=[[0, 1], [4, 0]]),
        "search": search.best,
        "predictions": cvk.from_predictions(AMOUNTS, AMOUNTS.round(), cvk.make_folds(72, 3)),
        "test predictions": cvk.from_predictions(
            AMOUNTS, AMOUNTS.round(), cvk.make_folds(72, 3), test_predictions=AMOUNTS[:5]
        ),
        "whole search": search,
        "search blend": search.blend(),
        "blend without scores": cvk.search(Ridge(), "auto", NUMBERS, AMOUNTS, **sampled).blend(),
        "costs by row": members["linear"].tune_threshold(costs=per_row),
        "calibrated": members["trees"].calibrate(),
        "calibrated classes": found["decision"][1].calibrate("isotonic"),
        "calibrated labels": found["multilabel"][1].calibrate(),
        "calibrated in time": in_time.calibrate(),
        "calibrated blend": cvk.blend(members, "brier").calibrate("isotonic").tune_threshold("f1"),
        "calibrated ranks": cvk.blend(members, "roc_auc", method="rank").calibrate(),
        "aggregated": subjects,
        "aggregated and calibrated": subjects.calibrate().at_threshold(0.4),
    }
    return found | {name: ("numbers", result) for name, result in made.items()}


def observe(result, X):
    """Return what a result says, as plain lists. With `X`, also what its models predict."""
    names = ("scores", "oof", "oof_proba", "oof_decision", "test_pred", "test_proba")
    seen = {name: getattr(result, name) for name in names}
    seen["pooled"] = result.pooled[list(result.scores)]
    if X is not None:
        seen["predict"] = result.predict(X)
        seen["predict_proba"] = None if result.oof_proba is None else result.predict_proba(X)
    return {name: np.asarray(value).tolist() for name, value in seen.items() if value is not None}


def observe_more(result, X):
    """Return what a result says since format version 3."""
    seen = {"train_scores": result.train_scores}
    if X is not None:
        for method in (result.predict_interval, result.predict_set):
            with suppress(ValueError):  # at most one suits the result
                seen[method.__name__] = method(X, level=0.8)
    return {name: np.asarray(value).tolist() for name, value in seen.items() if value is not None}


def main(archive):
    os.environ["KERAS_BACKEND"] = "jax"
    with tempfile.TemporaryDirectory() as folder:
        said = {}
        for name, (data, saved) in results().items():
            saved.save(Path(folder, name))
            result = getattr(saved, "best", saved)
            X = None if result.record.predictor is None else INPUTS[data]
            said[name] = {"input": None if X is None else data, "said": observe(result, X)}
            said[name] |= {"info": result.info, "more": observe_more(result, X)}
        versions = {package: version(package) for package in PACKAGES}
        versions["python"] = "{}.{}".format(*sys.version_info)
        Path(folder, "said.json").write_text(json.dumps({"versions": versions, "results": said}))
        shutil.make_archive(archive.removesuffix(".zip"), "zip", folder)


if __name__ == "__main__":
    main(sys.argv[1])
