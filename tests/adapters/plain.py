"""A small data set, and the plain loop that the scikit-learn adapter must agree with."""

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.utils import _safe_indexing as rows_of

import cvkernel as cvk

_RNG = np.random.default_rng(0)
X = _RNG.normal(size=(150, 3))
AMOUNTS = X[:, 0] + _RNG.normal(size=150)
CODES = (AMOUNTS > 0.5).astype(int)
LABELS = np.array(["no", "yes"])[CODES]
WEIGHTS = _RNG.uniform(0.2, 3, 150)
TABLE = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
    town=np.where(AMOUNTS + _RNG.normal(size=150) > 0, "Ayr", _RNG.choice(["Bude", "Crewe"], 150))
)
FOLDS = list(KFold(2, shuffle=True, random_state=0).split(X))


def run(model, X, y, **options):
    """Evaluate on `FOLDS`, in this process."""
    return cvk.evaluate(model, X, y, **{"cv": FOLDS, "n_jobs": 1} | options)


def loop(make, X, y, method="predict", **per_row):
    """Return the out-of-fold output of a new model per fold."""
    parts = []
    for train, valid in FOLDS:
        params = {name: values[train] for name, values in per_row.items()}
        model = make().fit(rows_of(X, train), rows_of(y, train), **params)
        parts.append(np.asarray(getattr(model, method)(rows_of(X, valid))))
    return np.concatenate(parts)[np.argsort(np.concatenate([valid for _, valid in FOLDS]))]
