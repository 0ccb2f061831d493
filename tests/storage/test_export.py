"""An export predicts as its result does, and holds nothing of the training rows."""

import pickle
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
from scipy import stats
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

import cvkernel as cvk
from cvkernel import adapters
from tests.scripts import run_script
from tests.storage import test_releases
from tests.storage.releases import NUMBERS

unpacked = test_releases.unpacked


@dataclass
class Data:
    """Rows in which each number occurs once, and each private text starts with "secret"."""

    X: pd.DataFrame
    amounts: pd.Series
    labels: pd.Series
    weights: np.ndarray
    groups: np.ndarray
    times: np.ndarray

    @property
    def table(self):
        return self.X.assign(kind=np.array(["x", "y", "z"])[np.arange(len(self.X)) % 3])

    @property
    def words(self):
        return pd.Series(np.where(self.X["a"] > 0, "up and away", "down and out"), self.X.index)


@cache
def data(n_rows):
    rng, rows = np.random.default_rng(0), np.arange(n_rows)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), [f"secret row {i}" for i in rows], list("abc"))
    amounts = X["a"] - X["b"] + rng.normal(size=n_rows)
    labels = (amounts > 0).map({True: "yes", False: "no"})
    groups = np.array([f"secret group {i // 4}" for i in rows], object)
    return Data(X, amounts, labels, rng.random(n_rows) + 0.5, groups, np.sort(rng.random(n_rows)))


def planted(content, *arrays, size=8):
    """Count the numbers that occur in the bytes as floats of that size, at any offset."""
    words = [np.frombuffer(content, f"u{size}", (len(content) - i) // size, i) for i in range(size)]
    numbers = np.concatenate([[], *map(np.ravel, arrays)]).astype(f"f{size}")
    return np.isin(np.unique(numbers).view(f"u{size}"), np.concatenate(words)).sum()


def holds_labels(content, d, plan):
    """Look for a stretch of the labels of all rows, or of a fold's, in each usual encoding."""
    labels = (d.labels == "yes").to_numpy()
    stretches = [labels[rows][:64] for rows in (slice(None), *plan[0], *plan[-1])]
    forms = [each.astype(kind) for each in stretches for kind in ("u1", "i4", "i8", "f4", "f8")]
    forms += [*map(np.packbits, stretches), *(np.where(each, "yes", "no") for each in stretches)]
    return any(form.tobytes() in content for form in forms)


def notebook(code, **variables):
    """Run code as a notebook does, whose functions are pickled with the variables they name."""
    names = {"__name__": "__main__", "np": np, "cvk": cvk, **variables}
    exec(code, names)
    return names


CELL = """
def least_squares(fold):
    _ = fold.sample_weight
    assert fold.X.shape[1] == X.shape[1]
    slopes = np.linalg.lstsq(fold.X, fold.y, rcond=None)[0]
    return lambda rows: rows.to_numpy() @ slopes

def layers():
    from torch import nn
    return nn.Sequential(nn.Linear(X.shape[1], 4), nn.ReLU(), nn.Linear(4, 1))

def dense():
    import keras
    model = keras.Sequential([keras.Input(X.shape[1:]), keras.layers.Dense(1, "sigmoid")])
    model.compile("sgd", "binary_crossentropy")
    return model

class Tuned:
    task = "regression"
    def fit(self, fold):
        _ = fold.sample_weight
        from sklearn.linear_model import Ridge
        return cvk.search(Ridge(), {"alpha": [1, 9]}, fold.X, fold.y_as_given, groups=fold.groups)
    def predict(self, fitted, rows):
        assert fitted.best_params["alpha"] and len(fitted.best.models) == 5
        return fitted.predict(rows)
"""


def own(d, name):
    return notebook(CELL, X=d.X)[name]


def run(model, X, y, d, **options):
    usual = {"cv": 2, "groups": d.groups, "sample_weight": d.weights, "X_test": X[:9], "n_jobs": 1}
    return cvk.evaluate(model, X, y, **usual | options)


def trees(kind=LGBMClassifier, **params):
    return kind(n_estimators=3, num_leaves=2, verbose=-1, **params)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def torch_adapter(d, **settings):
    return adapters.TorchAdapter(own(d, "layers"), epochs=1, batch_size=256, **settings)


def members(d):
    return {
        "linear": run(LogisticRegression(), d.X[["a", "b"]], d.labels, d, X_test=None),
        "trees": run(trees(), d.table, d.labels, d, X_test=None),
    }


def costs(d):
    return [[0, 1], [4 * d.weights, 0]]


def sampled(d):
    space = {"logisticregression__C": stats.loguniform(0.001, 1)}
    model = scaled(LogisticRegression())
    return cvk.search(model, space, d.X, d.labels, cv=2, n_trials=3, race=False)


def ridge_metric(d):
    def weighted(y, said, by):
        return np.average(abs(y - said), weights=by)

    return cvk.Metric(weighted, "value", False, columns={"by": d.weights})


RESULTS = {
    "ridge": lambda d: run(Ridge(), d.X, d.amounts, d, scoring=ridge_metric(d), sample_weight=None),
    "custom": lambda d: run(
        Ridge(), d.X, d.amounts, d, task="custom", scoring=ridge_metric(d), sample_weight=None
    ),
    "target": lambda d: run(
        TransformedTargetRegressor(trees(LGBMRegressor), transformer=StandardScaler()),
        *(d.table, d.amounts, d),
    ),
    "several labels": lambda d: run(RidgeClassifier(), d.X, (d.X > 0).astype(int), d).calibrate(),
    "inner groups": lambda d: run(scaled(LassoCV(cv=2)), d.X, d.amounts, d),
    "inner times": lambda d: run(
        LassoCV(cv=2), d.X, d.amounts, d, cv=cvk.make_time_folds(d.times, 2), groups=None
    ),
    "extra rows": lambda d: run(
        Ridge(), d.X, d.amounts, d, extra_rows=(-d.X, d.amounts), final="refit", keep_models=False
    ),
    "lightgbm": lambda d: run(trees(early_stopping_round=2), d.table, d.labels, d, cv=4),
    "offset": lambda d: run(
        adapters.LightGBMAdapter(trees(LGBMRegressor), offset="c"), d.X, d.amounts, d
    ),
    "ranker": lambda d: run(trees(LGBMRanker), d.X, (d.amounts > 0) * 1, d, sample_weight=None),
    "xgboost": lambda d: run(XGBClassifier(n_estimators=2, max_depth=1), d.table, d.labels, d),
    "catboost": lambda d: run(CatBoostClassifier(2, depth=1), d.table, d.labels, d),
    "wrapper": lambda d: run(
        VotingClassifier([("one", trees()), ("two", trees())], voting="soft"), d.table, d.labels, d
    ),
    "function": lambda d: run(own(d, "least_squares"), d.X, d.amounts, d),
    "own adapter": lambda d: run(own(d, "Tuned")(), d.X, d.amounts, d),
    "torch": lambda d: run(torch_adapter(d, augment=lambda x: x + 0 * len(d.X)), d.X, d.labels, d),
    "torch stacked": lambda d: run(torch_adapter(d), d.X, d.amounts, d),
    "torch in a pipeline": lambda d: run(scaled(torch_adapter(d)), d.X, d.labels, d).calibrate(),
    "rnn": lambda d: run(
        adapters.RNNAdapter(epochs=1, hidden_size=4, batch_size=256), d.words, d.labels, d
    ),
    "keras": lambda d: run(adapters.KerasAdapter(own(d, "dense"), batch_size=50), d.X, d.labels, d),
    "grid": lambda d: run(cvk.GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=2), d.X, d.amounts, d),
    "tuned": lambda d: run(
        cvk.TunedModel(trees(), {"max_bin": [3, 7]}, cv=2), d.table, d.labels, d
    ),
    "tuned blend": lambda d: run(
        scaled(cvk.TunedModel(Ridge(), {"alpha": [1, 9]}, cv=2, blend=True)), d.X, d.amounts, d
    ),
    "blend": lambda d: cvk.blend(members(d)).calibrate("isotonic").tune_threshold(costs=costs(d)),
    "rank blend": lambda d: cvk.blend(members(d), method="rank").tune_threshold("f1"),
    "sampled": lambda d: sampled(d).best.tune_threshold(costs=costs(d)),
    "sampled blend": lambda d: sampled(d).blend().calibrate(),
}
SHARED = {
    "ridge grid": (scaled(Ridge()), {"ridge__alpha": [1, 9]}, "X", "amounts"),
    "components": (make_pipeline(PCA(), Ridge()), {"pca__n_components": [1, 2]}, "X", "amounts"),
    "discriminant": (LinearDiscriminantAnalysis(), {"tol": [1e-4]}, "X", "labels"),
    "bayes": (GaussianNB(), {"var_smoothing": [0.1, 1]}, "X", "labels"),
    "logistic": (scaled(LogisticRegression()), {"logisticregression__C": [1, 9]}, "X", "labels"),
    "columns": (
        make_pipeline(
            make_column_transformer((OneHotEncoder(), ["kind"]), (StandardScaler(), ["a", "b"])),
            LogisticRegression(),
        ),
        *({"logisticregression__C": [1, 9]}, "table", "labels"),
    ),
    "text": (
        make_pipeline(TfidfVectorizer(), MultinomialNB()),
        *({"multinomialnb__alpha": [1, 9]}, "words", "labels"),
    ),
    "forest": (RandomForestClassifier(max_depth=1), {"n_estimators": [2, 3]}, "X", "labels"),
    "rounds": (trees(learning_rate=1), {"n_estimators": [1, 3]}, "table", "labels"),
}


def searched(d, name):
    model, grid, X, y = SHARED[name]
    best = cvk.search(model, grid, getattr(d, X), getattr(d, y), cv=2, groups=d.groups).best
    assert best.shortcut or len(d.X) < 1000
    return best


NAMES = [*RESULTS, *SHARED]


@cache
def made(name, n_rows):
    return RESULTS[name](data(n_rows)) if name in RESULTS else searched(data(n_rows), name)


def inputs_of(result, d):
    predictor = result.record.predictor
    if predictor.schema is None:
        return d.table
    return d.words if predictor.schema.columns is None else d.table[list(predictor.schema.columns)]


def assert_same(exported, result, X):
    pd.testing.assert_frame_equal(
        pd.DataFrame(exported.predict(X)), pd.DataFrame(result.predict(X))
    )
    if result.oof_proba is not None:
        pd.testing.assert_frame_equal(exported.predict_proba(X), result.predict_proba(X))
    np.testing.assert_array_equal(exported.classes, result.classes)
    assert (exported.task, exported.threshold) == (result.task, result.threshold)
    assert exported.calibration == result.info["calibration"]


@pytest.mark.filterwarnings("error:The export holds")
@pytest.mark.parametrize("name", NAMES)
def test_it_predicts_the_same_and_holds_no_rows(name):
    sizes = []
    for d in (data(200), data(2000)):
        result = made(name, len(d.X))
        content = pickle.dumps(result.export())
        scored = members(d)["linear"] if name == "rank blend" else result
        scores = [array for array in scored.stored.arrays.values() if len(np.unique(array)) > 150]
        assert b"secret" not in content and not holds_labels(content, d, result.plan)
        assert not planted(content, d.X, d.amounts, d.weights, d.times, *scores)
        assert planted(content, d.amounts, d.weights, *scores, size=4) < 5  # four bytes can recur
        sizes.append(len(content))
    # One more byte for each row would make 1,800. A curve has a limited number of knots.
    assert sizes[1] - sizes[0] < (8300 if name == "rank blend" else 900)
    assert_same(pickle.loads(content), result, inputs_of(result, d)[:300])


def test_the_search_for_rows_finds_them_in_a_result():
    d = data(200)
    content = pickle.dumps(result := made("xgboost", 200))
    assert b"secret" in content and holds_labels(content, d, result.plan)
    assert planted(content, d.weights) == 200
    assert planted(content, result.stored.proba, size=4) == len(np.unique(result.stored.proba))


@pytest.mark.parametrize(
    ("model", "grid", "y"),
    [
        (KNeighborsRegressor(), {"n_neighbors": [3, 9]}, "amounts"),
        (SVC(), {"C": [1, 9]}, "labels"),
        (PLSRegression(), {"n_components": [1, 2]}, "amounts"),
    ],
    ids=["neighbours", "svm", "pls"],
)
def test_a_model_that_keeps_rows_keeps_only_its_own(model, grid, y):
    d = data(2000)
    X, y = d.X.to_numpy(), getattr(d, y)
    found = cvk.search(model, grid, X, y, cv=cvk.KFold(2), final="last")
    train, valid = found.best.plan[-1]
    plain = pickle.dumps(model.set_params(**found.best_params).fit(X[train], y.to_numpy()[train]))
    content = pickle.dumps(found.best.export())
    assert found.best.shortcut and b"secret" not in content
    assert not planted(content, X[valid], d.amounts.iloc[valid])
    assert planted(content, X) == planted(plain, X)
    assert len(content) < len(plain) + 4000


def test_catboost_needs_no_category_by_name():
    d = data(200)
    X = d.X.assign(who=d.groups)
    result = cvk.evaluate(CatBoostClassifier(3, depth=2), X, d.labels, cv=2)
    content = pickle.dumps(result.export())
    assert b"secret" not in content
    assert_same(pickle.loads(content), result, X)


def test_a_rank_blend_ranks_new_rows_nearly_as_the_stored_scores_would():
    d, plan = data(2000), cvk.make_folds(2000)
    scores = {"smooth": np.exp(3 * d.X["a"]), "tied": d.X["b"].round().clip(-1, 1) / 3}
    results = {
        name: cvk.from_predictions(d.labels, own, plan, test_predictions=own)
        for name, own in scores.items()
    }
    expected = (stats.rankdata(list(scores.values()), axis=1).mean(axis=0) - 0.5) / 2000
    found = cvk.blend(results, method="rank").record.test.decision
    np.testing.assert_allclose(found, expected, atol=3e-3)
    assert len(np.unique(found)) > 1990


def test_a_new_process_loads_each_kind_with_plain_pickle(tmp_path):
    results = {name: made(name, 200) for name in NAMES}
    pairs = [(result.export(), inputs_of(result, data(200))) for result in results.values()]
    (file := tmp_path / "served").write_bytes(pickle.dumps(pairs))
    run_script(f"""
import pickle, pathlib
file = pathlib.Path({str(file)!r})
file.write_bytes(pickle.dumps([model.predict(X) for model, X in pickle.loads(file.read_bytes())]))
""")
    answers = zip(results.items(), pairs, pickle.loads(file.read_bytes()), strict=True)
    for (name, result), (_, X), said in answers:
        pd.testing.assert_frame_equal(pd.DataFrame(said), pd.DataFrame(result.predict(X)), obj=name)


def test_it_has_its_own_models_and_checks_new_rows():
    d = data(200)
    result = cvk.evaluate(Ridge(), d.X, d.amounts, final="refit")
    exported, before = result.export(), result.predict(d.X)
    result.final_model.coef_[:] = 0
    pd.testing.assert_series_equal(exported.predict(d.X[["c", "a", "b"]]), before)
    assert exported.versions == result.info["versions"] and "Ridge" in repr(exported)
    with pytest.raises(ValueError, match="lacks 'c'"):
        exported.predict(d.X[["a", "b"]])
    with pytest.raises(ValueError, match="no probabilities"):
        exported.predict_proba(d.X)


def test_keras_with_a_layer_of_ones_own_keeps_build_alone():
    import keras

    d = data(200)

    def build(n_features, width):
        layers = [keras.layers.Lambda(lambda x: x * x), keras.layers.Dense(width)]
        model = keras.Sequential([keras.Input((n_features,)), *layers])
        model.compile("sgd", "mse")
        return model

    look = keras.callbacks.LambdaCallback(on_train_end=lambda logs: d.X)
    adapter = adapters.KerasAdapter(build, width=1, batch_size=50, callbacks=[look])
    result = cvk.evaluate(adapter, d.X, d.amounts, cv=2, final="last")
    content = pickle.dumps(result.export())
    assert b"secret" not in content
    assert_same(pickle.loads(content), result, d.X)


def test_a_subclass_of_an_adapter_keeps_its_settings():
    class Shifted(adapters.TorchAdapter):
        def predict_fitted(self, fitted, X):
            return super().predict_fitted(fitted, X) + self.settings["epochs"]

    d = data(200)
    model = Shifted(notebook(CELL, X=np.zeros((1, 3)))["layers"], epochs=1)
    result = cvk.evaluate(model, d.X, d.amounts, cv=2, n_jobs=1)
    assert_same(pickle.loads(pickle.dumps(result.export())), result, d.X)


def test_rows_that_a_predict_function_refers_to_are_named():
    d = data(200)
    code = "def first(fold):\n return lambda rows: rows[X.columns[0]]"
    result = cvk.evaluate(notebook(code, X=d.X)["first"], d.X, d.amounts, n_jobs=1)
    with pytest.warns(UserWarning, match="holds X, which has an entry per training row") as found:
        result.export()
    assert [each.filename for each in found] == [__file__]

    def mean(fold):
        return lambda rows: np.full(len(rows), fold.y.mean())

    with pytest.raises(TypeError, match="refers to its TrainingFold"):
        cvk.evaluate(mean, d.X, d.amounts, n_jobs=1).export()


def test_a_loaded_result_needs_its_models(tmp_path):
    made("blend", 200).save(tmp_path)
    with pytest.raises(ValueError, match=r"no models to export.*trust=True"):
        cvk.load(tmp_path).export()
    exported = cvk.load(tmp_path, trust=True).export()
    assert_same(pickle.loads(pickle.dumps(exported)), made("blend", 200), data(200).table)


def test_an_old_rank_blend_leaves_its_sorted_scores_behind(unpacked):
    test_releases.require_its_versions(test_releases.HERE / "version_2.zip")
    old = cvk.load(unpacked / "version_2" / "rank blend", trust=True).at_threshold(0.5)
    with pytest.warns(UserWarning, match="its ranks differ slightly"):
        exported = old.export()
    smooth = old.record.predictor.knots[0]
    assert planted(pickle.dumps(old), smooth) == 72 and not planted(pickle.dumps(exported), smooth)
    ranks = old.record.predictor.predict(NUMBERS, old.record.scored_rows.target).decision
    is_clear = abs(ranks - 0.5) > 2 / 72
    assert is_clear.sum() > 60
    assert exported.predict(NUMBERS)[is_clear].equals(old.predict(NUMBERS)[is_clear])
