"""Saved models predict the same, name nothing private, and never take the scores with them."""

import json
import pickle
import pickletools
import sys
import types
import zipfile
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBRanker

import cvkernel as cvk
from cvkernel.data.rows import count_rows
from cvkernel.record.run import Training
from cvkernel.storage import document, model_files, tags
from cvkernel.storage.pickles import UnstableSaveWarning
from tests.storage.releases import AMOUNTS, LABELS, NUMBERS, ROWS, TABLE, WORDS


def names_in(folder):
    """Return every text in a saved result's pickles, and its document."""
    streams = [file.read_bytes() for file in folder.rglob("*.pickle")]
    for file in folder.rglob("*.pt"):
        with zipfile.ZipFile(file) as archive:
            streams += [archive.read(name) for name in archive.namelist() if name.endswith(".pkl")]
    texts = [text for stream in streams for _, text, _ in pickletools.genops(stream)]
    texts += next(folder.rglob("document.json")).read_text().split('"')
    return {text for text in texts if isinstance(text, str)}


def assert_names_nothing_private(folder):
    public = {"cvkernel", *(f"cvkernel.{name}" for name in cvk.__all__)}
    public |= {f"cvkernel.metrics.{name}" for name in cvk.metrics.__all__}
    assert {name for name in names_in(folder) if name.startswith("cvkernel")} <= public


def trees(kind=LGBMClassifier):
    return kind(n_estimators=3, min_child_samples=3)


class Capped(cvk.adapters.SklearnAdapter):
    """It has an attribute of its own, and a constructor that takes nothing."""

    def __init__(self):
        self.cap = AMOUNTS.median()
        super().__init__(Ridge())

    def predict_fitted(self, fitted, X):
        return fitted.predict(X).clip(max=self.cap)


class Contrary:
    """Its labels are not its likeliest classes."""

    task = "classification"

    def fit(self, fold):
        return fold.classes

    def predict(self, fitted, X):
        return np.tile([0.9, 0.1], (len(X), 1))

    def respond(self, fitted, X, outputs):
        return {"proba": self.predict(fitted, X), "values": fitted[np.ones(len(X), int)]}


def scaled(model):
    return make_pipeline(StandardScaler(), model)


MODELS = {
    "nested pipelines": (scaled(make_pipeline("passthrough", trees())), NUMBERS, LABELS),
    "sparse counts": (
        make_pipeline(CountVectorizer(analyzer="char"), trees(LGBMRegressor)),
        WORDS,
        AMOUNTS,
    ),
    "target": (
        scaled(TransformedTargetRegressor(trees(LGBMRegressor), func=np.log, inverse_func=np.exp)),
        NUMBERS,
        AMOUNTS,
    ),
    "search": (cvk.GridSearchCV(trees(), {"max_depth": [1, 2]}, cv=cvk.KFold(2)), TABLE, LABELS),
    "inner plan": (scaled(LassoCV(cv=2)), NUMBERS, AMOUNTS),
    "subclass of an adapter": (Capped(), NUMBERS, AMOUNTS),
    "own labels": (scaled(Contrary()), NUMBERS, LABELS),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_the_same(name, tmp_path):
    model, X, y = MODELS[name]
    result = cvk.evaluate(model, X, y, cv=2, groups=ROWS % 8, final="last", n_jobs=1)
    result.save(tmp_path)
    assert_names_nothing_private(tmp_path)
    loaded = cvk.load(tmp_path, trust=True)
    for twin in (loaded, pickle.loads(pickle.dumps(loaded)), pickle.loads(pickle.dumps(result))):
        np.testing.assert_array_equal(twin.predict(X), result.predict(X))
        assert repr(twin.models[0]).split(" at 0x")[0] == repr(result.models[0]).split(" at 0x")[0]


@pytest.mark.parametrize("last", [LogisticRegression(), trees()], ids=["linear", "trees"])
def test_a_loaded_pipeline_has_its_named_importances(last, tmp_path):
    result = cvk.evaluate(scaled(last), NUMBERS, LABELS, cv=2, n_jobs=1)
    result.save(tmp_path)
    found = cvk.load(tmp_path, trust=True).feature_importances("model")
    pd.testing.assert_frame_equal(found, result.feature_importances("model"))
    assert set(found.index) == {"a", "b"}


def test_a_pipeline_keeps_the_configuration_that_it_was_fitted_under(tmp_path):
    model = make_pipeline(
        StandardScaler(), make_column_transformer(("passthrough", ["b"])), Ridge()
    )
    with sklearn.config_context(transform_output="pandas"):
        result = cvk.evaluate(model, NUMBERS, AMOUNTS, cv=2, n_jobs=1)
    result.save(tmp_path)
    assert cvk.load(tmp_path, trust=True).predict(NUMBERS).equals(result.predict(NUMBERS))


@pytest.mark.parametrize("model", [trees(), scaled(trees())], ids=["booster", "pipeline"])
def test_the_best_estimator_takes_a_plain_pickle(model):
    best = cvk.GridSearchCV(model, {}, cv=2).fit(NUMBERS, LABELS).best_estimator_
    assert pickle.loads(pickle.dumps(best)).predict(NUMBERS).tolist() == list(best.predict(NUMBERS))


def test_every_tag_leads_to_its_class():
    for tag in [*tags.forms(), *tags.adapters().FUNCTIONS]:
        assert tags.tag_of(tags.resolve(tag)) == tag


def test_a_private_object_is_saved_with_a_warning(tmp_path):
    result = cvk.evaluate(Ridge(), NUMBERS, AMOUNTS, cv=2, n_jobs=1)
    result.models[0].count = count_rows
    with pytest.warns(UnstableSaveWarning, match="count_rows"):
        result.save(tmp_path)
    assert cvk.load(tmp_path, trust=True).models[0].count is count_rows


def test_what_its_own_format_would_not_read_is_pickled(tmp_path):
    class Forgetful(cvk.adapters.LightGBMAdapter):
        @classmethod
        def load_fitted(cls, folder, trust):
            raise OSError("no such file")

    result = cvk.evaluate(Forgetful(trees()), TABLE, LABELS, cv=2, n_jobs=1)
    result.save(tmp_path)
    assert cvk.load(tmp_path, trust=True).predict_proba(TABLE).equals(result.predict_proba(TABLE))


def test_a_ranker(tmp_path):
    grades = (AMOUNTS // 3).to_numpy()
    result = cvk.evaluate(
        XGBRanker(n_estimators=2), NUMBERS, grades, cv=cvk.KFold(2), groups=ROWS // 6
    )
    result.save(tmp_path)
    assert cvk.load(tmp_path).scores.equals(result.scores)
    assert cvk.load(tmp_path, trust=True).predict(NUMBERS).equals(result.predict(NUMBERS))


def test_an_adapter_that_can_not_be_imported_still_reads_its_files(tmp_path):
    class Local(cvk.adapters.LightGBMAdapter):
        pass

    result = cvk.evaluate(Local(trees()), TABLE, LABELS, cv=2, n_jobs=1)
    result.save(tmp_path)
    assert len(list(tmp_path.rglob("model.txt"))) == 2
    with pytest.raises(ValueError, match="trust=True"):
        cvk.load(tmp_path).predict(TABLE)
    assert cvk.load(tmp_path, trust=True).predict(TABLE).equals(result.predict(TABLE))


def test_saving_leaves_a_notebooks_classes_alone(tmp_path):
    cell = {"__name__": "__main__", "np": np, "LEVEL": 1.0}
    exec(
        "class Level:\n"
        "    task = 'regression'\n"
        "    def fit(self, fold): pass\n"
        "    def predict(self, fitted, X): return np.full(len(X), LEVEL)",
        cell,
    )
    cvk.evaluate(cell["Level"](), NUMBERS, AMOUNTS, cv=2, n_jobs=1).save(tmp_path)
    cell["LEVEL"] = 2.0
    assert cell["Level"]().predict(None, [0]) == 2


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda module, folder: delattr(module, "tidy"), "AttributeError.*tidy"),
        (lambda module, folder: sys.modules.pop("cleaning"), "cleaning, which is not installed"),
        (lambda module, folder: next(folder.rglob("*.pickle")).unlink(), "pickle is missing"),
        (lambda module, folder: next(folder.rglob("*.pickle")).write_text("x"), "was changed"),
    ],
)
def test_models_that_can_not_be_loaded_leave_the_rest(harm, message, tmp_path, monkeypatch):
    module = types.ModuleType("cleaning")
    exec("def tidy(X): return X", vars(module))
    monkeypatch.setitem(sys.modules, "cleaning", module)
    model = make_pipeline(FunctionTransformer(module.tidy), Ridge())
    result = cvk.evaluate(model, NUMBERS, AMOUNTS, cv=2, n_jobs=1)
    result.save(tmp_path)
    harm(module, tmp_path)
    loaded = cvk.load(tmp_path, trust=True)
    assert loaded.scores.equals(result.scores) and loaded.oof.equals(result.oof)
    with pytest.raises(ValueError, match=message):
        loaded.predict(NUMBERS)


def test_many_models_share_one_file_and_one_learner(tmp_path):
    cvk.evaluate(Ridge(), NUMBERS, AMOUNTS, cv=cvk.LeaveOneOut(), scoring="mae").save(tmp_path)
    assert len(json.loads((tmp_path / "result.json").read_text())["sha256"]) == 3
    models = cvk.load(tmp_path, trust=True).record.fold_models
    assert (len(models), len({id(model.learner) for model in models})) == (72, 1)


def test_many_boosters_share_one_archive(tmp_path, monkeypatch):
    monkeypatch.setattr(model_files, "_MOST_FOLDERS", 1)
    result = cvk.evaluate(trees(), TABLE, LABELS, cv=4, n_jobs=1)
    result.save(tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*/model*")) == ["model-0", "models.zip"]
    assert cvk.load(tmp_path).predict_proba(TABLE).equals(result.predict_proba(TABLE))


def test_a_new_field_of_training_needs_no_other_change(tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Later(Training):
        info: dict = field(default_factory=dict)

    result = cvk.from_predictions(AMOUNTS, AMOUNTS, cvk.make_folds(72, 2))
    info = {"day": pd.Timestamp("2027-01-01"), "sizes": (1, 2), 3: {"a"}}
    result.save(tmp_path / "earlier")
    with monkeypatch.context() as patch:
        patch.setattr(document, "Training", Later)
        cvk.CVResult(replace(result.record, training=Later(info=info))).save(tmp_path / "later")
        assert cvk.load(tmp_path / "later").record.training.info == info
        assert cvk.load(tmp_path / "earlier").record.training.info == {}
    with pytest.raises(ValueError, match=r"'info'\. Upgrade"):
        cvk.load(tmp_path / "later")
