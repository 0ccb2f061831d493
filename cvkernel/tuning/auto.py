"""The ranges that `"auto"` stands for. docs/search.md lists them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cvkernel.contract.learner import Learner
from cvkernel.extras import import_extra


class Range(NamedTuple):
    """Whole numbers if `low` is one. `aliases` are other names for it, or what rules it out."""

    low: float
    high: float
    log: bool = True
    aliases: str = ""


ROUNDS = ("n_estimators", "iterations", "max_iter", "num_boost_round", "num_trees")
"""The names for a number of trees."""

_RATE = Range(0.01, 0.3, aliases="eta shrinkage_rate")
_ALPHA = Range(1e-5, 10.0)
_C = Range(1e-3, 1e3)
_SHARE = Range(0.05, 1.0, False)
_SPACES: dict[str, dict[str, Range | list[Any]]] = {
    "LGBMModel": {
        "n_estimators": Range(50, 1000, aliases="num_iterations num_boost_round num_trees"),
        "learning_rate": _RATE,
        "num_leaves": Range(4, 128, aliases="max_leaves"),
        "min_child_samples": Range(2, 100, aliases="min_data_in_leaf min_data"),
        "colsample_bytree": Range(0.3, 1.0, False, "feature_fraction"),
        "reg_lambda": Range(1e-3, 100.0, aliases="lambda_l2"),
        "extra_trees": [False, True],
    },
    "XGBModel": {
        "n_estimators": Range(50, 1000),
        "learning_rate": _RATE,
        "max_depth": Range(2, 10, False),
        "min_child_weight": Range(0.1, 50.0),
        "subsample": Range(0.5, 1.0, False),
        "colsample_bytree": Range(0.3, 1.0, False),
        "reg_lambda": Range(1e-3, 100.0, aliases="lambda"),
    },
    "CatBoost": {
        "iterations": Range(200, 1000, aliases="n_estimators num_boost_round num_trees"),
        "learning_rate": _RATE,
        "depth": Range(3, 8, False, "max_depth"),
        "l2_leaf_reg": Range(0.5, 30.0, aliases="reg_lambda"),
        "random_strength": Range(0.1, 10.0),
    },
    "BaseHistGradientBoosting": {
        "max_iter": Range(50, 1000),
        "learning_rate": _RATE,
        "max_leaf_nodes": Range(4, 128),
        "min_samples_leaf": Range(2, 100),
        "max_features": Range(0.3, 1.0, False),
        "l2_regularization": Range(1e-3, 100.0),
    },
    "BaseGradientBoosting": {
        "n_estimators": Range(50, 500),
        "learning_rate": _RATE,
        "max_depth": Range(2, 8, False),
        "min_samples_leaf": Range(1, 100),
        "subsample": Range(0.5, 1.0, False),
    },
    "ForestClassifier ForestRegressor": {"max_features": _SHARE, "min_samples_leaf": Range(1, 50)},
    "BaseDecisionTree": {"max_depth": Range(2, 30), "min_samples_leaf": Range(1, 100)},
    "LogisticRegression LinearSVC LinearSVR": {"C": _C},
    "Ridge RidgeClassifier": {"alpha": Range(1e-4, 1e4)},
    "Lasso PoissonRegressor GammaRegressor TweedieRegressor HuberRegressor": {"alpha": _ALPHA},
    "ElasticNet": {"alpha": _ALPHA, "l1_ratio": _SHARE},
    "SGDClassifier SGDRegressor": {"alpha": Range(1e-7, 0.1)},
    "SVC SVR": {"C": Range(1e-2, 1e3), "gamma": Range(1e-5, 10.0)},
    "KNeighborsClassifier KNeighborsRegressor": {
        "n_neighbors": Range(1, 100),
        "weights": ["uniform", "distance"],
        "p": [1, 2],
    },
}
_BY_CLASS = {name: space for names, space in _SPACES.items() for name in names.split()}
_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")


def auto_ranges(learner: Learner, n_rows: int) -> dict[str, Any]:
    """Return the ranges for a model or a pipeline's last step, but for what the user has set."""
    model, prefix = learner.model if learner.first is None else learner.adapter.model, ""
    while getattr(model, "steps", None):
        step, model = model.steps[-1]
        prefix += f"{step}__"
    ranges, fixed = _known_ranges(model, learner.name)
    if learner.stops_early:
        fixed.update(ROUNDS)
    if getattr(model, "kernel", None) in ("linear", "precomputed"):
        fixed.add("gamma")
    if "metric" in fixed:
        fixed.add("p")
    kinds, found = import_extra("optuna.distributions", "optuna"), dict[str, Any]()
    for name, values in ranges.items():
        if isinstance(values, list):
            if name not in fixed:
                found[prefix + name] = kinds.CategoricalDistribution(values)
        elif fixed.isdisjoint([name, *values.aliases.split()]):
            low, high, log, _ = values
            if name == "n_neighbors":  # the first of five time folds trains on a sixth of the rows
                high = max(min(high, n_rows // 8), low)
            kind = kinds.IntDistribution if isinstance(low, int) else kinds.FloatDistribution
            found[prefix + name] = kind(low, high, log=log)
    if not found:
        raise ValueError(
            f'"auto" keeps what you set on the model, which leaves nothing to search. Leave one of '
            f"{', '.join(ranges)} at its default."
        )
    return found


def _known_ranges(model: Any, label: str) -> tuple[Mapping[str, Range | list[Any]], set[str]]:
    """Return the ranges of the nearest known class, and the settings that aren't its defaults."""
    bases = [base for base in type(model).__mro__ if base.__module__.startswith(_LIBRARIES)]
    known = [base.__name__ for base in bases if base.__name__ in _BY_CLASS]
    if not known or bases[0].__name__.endswith("CV"):
        raise ValueError(
            f'"auto" has no ranges for {label}. It knows boosters, forests, trees, linear models, '
            "SVMs and neighbours. Pass a dict of distributions."
        )
    defaults = bases[0]().get_params(deep=False)
    given = model.get_params(deep=False)
    fixed = {name for name, value in given.items() if repr(value) != repr(defaults.get(name))}
    return _BY_CLASS[known[0]], fixed
