"""Draw awkward tables and tree models, and compare two fitted models to the last bit."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from sklearn import ensemble, tree
from sklearn.utils.fixes import parse_version

RANKED = "ranked columns"
IS_EARLIER = parse_version(sklearn.__version__) < parse_version("1.9")
needs_release = pytest.mark.skipif(
    IS_EARLIER,
    reason="earlier releases sort, weigh and place missing values otherwise",
)


def draw_table(rng, n_rows, *, missing=True):
    """Return a table with ties, constants, copies, close values and rare marks, and a signal."""
    columns = [rng.normal(size=n_rows)]
    for kind in rng.integers(9, size=rng.integers(0, 12)):
        x, last = rng.normal(size=n_rows), columns[-1]
        rare = x * (rng.random(n_rows) < 0.03)
        columns.append([x, x.round(), x > 0, x > 2, 0 * x, 2e-7 * x, rare, last, -last][kind] * 1.0)
    X = np.column_stack(columns)
    signal, form = X[:, 0] + X[:, -1] + rng.normal(size=n_rows), rng.integers(6)
    if form == 0:
        marks = rng.normal(size=(n_rows, 300)).round(1) * (rng.random((n_rows, 300)) < 0.004)
        return scipy.sparse.csr_matrix(np.column_stack([X, marks])), signal
    if form == 1:
        return scipy.sparse.csc_array(X), signal
    if missing and rng.random() < 0.3:
        X[rng.random(X.shape) < rng.choice([0.02, 0.4])] = np.nan
    return pd.DataFrame(X).add_prefix("x") if form == 2 else X.astype("fd"[form % 2]), signal


def draw_targets(rng, signal, has_classes):
    if not has_classes:
        return [signal, signal.round(1), (3 * signal).astype(int), 1e8 + signal.round()][
            rng.integers(4)
        ]
    codes = (2 * signal).astype(int) % rng.choice([2, 2, 3, 7])
    codes[:6] = 0, 1, 0, 1, 0, 1
    codes[-1] += 9 * (rng.random() < 0.2)  # a class of one row
    return [codes, codes * 2.0, np.array(list("abcdefghijklmnop"))[codes]][rng.integers(3)]


def draw_model(rng, family, has_classes):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    kind = "Classifier" if has_classes else "Regressor"
    own = {
        "max_features": pick(None, None, "sqrt", "log2", 0.6, 1),
        "max_depth": pick(None, None, 1, 3, 6),
        "min_samples_leaf": pick(1, 1, 1, 3, 0.05),
        "min_samples_split": pick(2, 2, 9, 0.1),
        "min_weight_fraction_leaf": pick(0.0, 0.0, 0.0, 0.1),
        "max_leaf_nodes": pick(None, None, None, 9),
        "min_impurity_decrease": pick(0.0, 0.0, 0.0, 0.002),
        "ccp_alpha": pick(0.0, 0.0, 0.0, 0.0, 0.01),
    }
    seeded = {"random_state": int(rng.integers(1000))}
    if family == "GradientBoosting":
        losses = ("log_loss",) if has_classes else ("squared_error", "huber", "absolute_error")
        own |= {"loss": pick(losses[0], *losses), "subsample": pick(1.0, 0.7), "n_estimators": 6}
        return getattr(ensemble, family + kind)(**own, **seeded, learning_rate=pick(0.1, 1.0))
    if has_classes:
        own["criterion"] = pick("gini", "gini", "entropy")
    if family == "AdaBoost":
        weak = pick(None, getattr(tree, "DecisionTree" + kind)(**own))
        return getattr(ensemble, family + kind)(weak, n_estimators=6, **seeded)
    if has_classes:
        own["class_weight"] = pick(None, None, "balanced")
    if family.endswith("Tree"):
        return getattr(tree, family + kind)(**own, **seeded)
    if pick(True, True, False):
        own |= {
            "bootstrap": True,
            "max_samples": pick(None, 0.8, 25),
            "oob_score": pick(0, 0, 1) > 0,
        }
        own |= {"class_weight": "balanced_subsample"} if has_classes and pick(0, 0, 0, 1) else {}
    return getattr(ensemble, family + kind)(3, **{"bootstrap": False} | own, **seeded)


def assert_same(ours, real, rounding=0.0, name="model"):
    """Compare all attributes. Only the sums that a tree's nodes note may differ by `rounding`."""
    assert type(ours) is type(real), name
    if isinstance(real, tree._tree.Tree):
        left, right = ours.__getstate__(), real.__getstate__()
        assert (left["node_count"], left["max_depth"]) == (right["node_count"], right["max_depth"])
        pairs = {
            key: (left["nodes"][key], right["nodes"][key]) for key in left["nodes"].dtype.names
        }
        for key, pair in (pairs | {"value": (left["values"], right["values"])}).items():
            slack = rounding if key in ("impurity", "weighted_n_node_samples", "value") else 0
            np.testing.assert_allclose(*pair, rtol=slack, atol=slack, err_msg=f"{name}.{key}")
    elif isinstance(real, np.random.RandomState):
        assert_same(ours.get_state(), real.get_state(), name=name)
    elif isinstance(real, sklearn.base.BaseEstimator):
        assert vars(ours).keys() == vars(real).keys(), name
        for key in vars(real).keys() - {"_loss"}:
            assert_same(vars(ours)[key], vars(real)[key], rounding, f"{name}.{key}")
    elif isinstance(real, list | tuple) or getattr(real, "dtype", None) == np.dtype(object):
        for place, pair in enumerate(zip(ours, real, strict=True)):
            assert_same(*pair, rounding, f"{name}[{place}]")
    else:
        np.testing.assert_array_equal(ours, real, err_msg=name, strict=True)
