"""Save results whose models hold our classes in less usual places.

The release with format version 2 made version_2_rare.zip by running this file, as it does
`releases.py`. Never make the archive again.
"""

import sys

import cvkernel as cvk
from tests.storage import releases
from tests.storage.releases import AMOUNTS, GRADES, INPUTS, LABELS, ROWS

OWN_CODE = """
from cvkernel import search
from cvkernel.adapters import SklearnAdapter

class Shifted(SklearnAdapter):
    shift = 0
    def predict(self, fitted, X):
        return super().predict(fitted, X) + self.shift

class Doubled:
    task = "regression"
    def __init__(self, inner):
        self.inner = inner
    def fit(self, fold):
        return self.inner.fit(fold)
    def predict(self, fitted, X):
        return 2 * self.inner.predict(fitted, X)

class Tuned:
    task = "regression"
    def __init__(self, model):
        self.model = model
    def fit(self, fold):
        return search(self.model, {"alpha": [1, 9]}, fold.X, fold.y, cv=2).best
    def predict(self, fitted, X):
        return fitted.predict(X)
"""


def results():
    """Yield each result with its name and the name of its input."""
    import keras
    from imblearn.pipeline import make_pipeline as resampling_pipeline
    from imblearn.under_sampling import RandomUnderSampler
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
    from sklearn.metrics import make_scorer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from xgboost import XGBRanker

    own = {"__name__": "__main__"}
    exec(compile(OWN_CODE, "<cell>", "exec"), own)
    adapters = cvk.adapters

    def run(model, data, y, **options):
        return data, cvk.evaluate(model, INPUTS[data], y, n_jobs=1, **{"cv": 2} | options)

    def scaled(model):
        return make_pipeline(StandardScaler(), model)

    def trees(kind):
        return kind(n_estimators=3, min_child_samples=3)

    shifted = own["Shifted"](Ridge())
    shifted.shift = 5
    network = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    network.compile("sgd", "mse")
    mae = make_scorer(cvk.metrics.mean_absolute_error, greater_is_better=False)
    search = cvk.GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=cvk.KFold(2), scoring=mae)
    balanced = resampling_pipeline(RandomUnderSampler(), StandardScaler(), LogisticRegression())
    wrapped = {
        "booster": (adapters.LightGBMAdapter(trees(LGBMRegressor)), "table"),
        "pipeline": (adapters.SklearnAdapter(scaled(Ridge())), "numbers"),
        "booster pipeline": (adapters.SklearnAdapter(scaled(trees(LGBMRegressor))), "numbers"),
    }
    return {
        f"own adapter around a {name}": run(own["Doubled"](inner), data, AMOUNTS)
        for name, (inner, data) in wrapped.items()
    } | {
        "own adapter around a result": run(own["Tuned"](Ridge()), "numbers", AMOUNTS),
        "subclass": run(shifted, "numbers", AMOUNTS),
        "resampler": run(balanced, "numbers", LABELS),
        "nested pipelines": run(scaled(scaled(trees(LGBMClassifier))), "numbers", GRADES),
        "splitter and metric": run(search, "numbers", AMOUNTS),
        "searched pipeline": run(
            cvk.GridSearchCV(scaled(trees(LGBMClassifier)), {}, cv=2), "numbers", LABELS
        ),
        "inner time folds": run(LassoCV(cv=2), "numbers", AMOUNTS, cv=cvk.make_time_folds(ROWS, 2)),
        "keras model": run(scaled(network), "numbers", AMOUNTS),
        "ranker": run(
            XGBRanker(n_estimators=2),
            "numbers",
            GRADES,
            cv=cvk.KFold(2),
            fit_params={"qid": ROWS // 6},
        ),
    }


if __name__ == "__main__":
    releases.results = results
    releases.main(sys.argv[1])
