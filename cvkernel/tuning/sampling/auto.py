"""The ranges that `"auto"` stands for, and its first trials."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

from cvkernel.contract.capabilities import is_built_in
from cvkernel.contract.learner import Learner
from cvkernel.extras import import_extra


class Range(NamedTuple):
    """Whole numbers if `low` is one."""

    low: float
    high: float
    log: bool = True


ROUNDS = ("n_estimators", "iterations", "max_iter", "num_boost_round", "num_trees")
"""The names for a number of trees."""

_ALIASES = (
    f"{' '.join(ROUNDS)} num_iterations num_iteration n_iter num_tree num_round num_rounds nrounds",
    "learning_rate eta shrinkage_rate",
    "num_leaves num_leaf max_leaves max_leaf max_leaf_nodes",
    "min_child_samples min_data_in_leaf min_data_per_leaf min_data min_samples_leaf",
    "colsample_bytree feature_fraction sub_feature",
    "reg_lambda lambda lambda_l2 l2_regularization l2_leaf_reg",
    "extra_trees extra_tree",
    "depth max_depth",
)
"""Names that a booster takes for one hyperparameter. No other model has two of one line."""

_RATE = Range(0.01, 0.3)
_ALPHA = Range(1e-5, 10.0)
_C = Range(1e-3, 1e3)
_SHARE = Range(0.05, 1.0, False)
_SPACES: dict[str, dict[str, Range | list[Any]]] = {
    "LGBMModel": {
        "n_estimators": Range(50, 1000),
        "learning_rate": _RATE,
        "num_leaves": Range(4, 128),
        "min_child_samples": Range(2, 100),
        "colsample_bytree": Range(0.3, 1.0, False),
        "reg_lambda": Range(1e-3, 100.0),
        "extra_trees": [False, True],
    },
    "XGBModel": {
        "n_estimators": Range(50, 1000),
        "learning_rate": _RATE,
        "max_depth": Range(2, 10, False),
        "min_child_weight": Range(0.1, 50.0),
        "subsample": Range(0.5, 1.0, False),
        "colsample_bytree": Range(0.3, 1.0, False),
        "reg_lambda": Range(1e-3, 100.0),
    },
    "XGBRFClassifier XGBRFRegressor": {
        "max_depth": Range(3, 16, False),
        "min_child_weight": Range(0.1, 50.0),
        "colsample_bynode": Range(0.1, 1.0, False),
    },
    "CatBoost": {
        "iterations": Range(50, 1000),
        "learning_rate": _RATE,
        "depth": Range(3, 8, False),
        "l2_leaf_reg": Range(0.5, 30.0),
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
    "ElasticNet MultiTaskElasticNet": {"alpha": _ALPHA, "l1_ratio": _SHARE},
    "MultiTaskLasso": {"alpha": _ALPHA},
    "SGDClassifier SGDRegressor": {"alpha": Range(1e-7, 0.1)},
    "SVC SVR": {"C": Range(1e-2, 1e3), "gamma": Range(1e-5, 10.0)},
    "KNeighborsClassifier KNeighborsRegressor": {
        "n_neighbors": Range(1, 100),
        "weights": ["uniform", "distance"],
        "p": [1, 2],
    },
}
RANGES = {name: space for names, space in _SPACES.items() for name in names.split()}
_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")
PORTFOLIOS = Path(__file__).with_name("portfolios.json")
"""Settings that between them suit many tables, by class. bench/portfolios.py writes the file."""

_IGNORED: tuple[tuple[dict[str, tuple[Any, ...]], str], ...] = (
    ({"kernel": ("linear", "precomputed")}, "gamma"),
    ({"penalty": (None,)}, "C"),
    ({"penalty": (None,), "learning_rate": ("constant", "invscaling", "adaptive")}, "alpha"),
    ({"booster": ("gblinear",)}, "max_depth min_child_weight subsample colsample_bytree"),
    ({"boosting_type": ("rf", "random_forest")}, "learning_rate"),
    ({"boosting": ("rf", "random_forest")}, "learning_rate"),
)
"""The hyperparameters that do nothing while some settings each have one of some values."""


def auto_ranges(learner: Learner, n_rows: int) -> dict[str, Any]:
    """Return the ranges for a model or a pipeline's last step, but for what the user has set."""
    model, prefix = _innermost(learner.adapter)
    kind, fixed = _known_class(model, learner.name)
    ranges, given = RANGES[kind], model.get_params(deep=False)
    if learner.stops_early:
        fixed.update(ROUNDS)
    for when, ignored in _IGNORED:
        if all(name in given and given[name] in values for name, values in when.items()):
            fixed.update(ignored.split())
    if "metric" in fixed:
        fixed.add("p")
    for names in map(str.split, _ALIASES):
        fixed.update(() if fixed.isdisjoint(names) else names)
    kinds, found = import_extra("optuna.distributions", "optuna"), dict[str, Any]()
    for name, values in ranges.items():
        if name in fixed:
            continue
        if isinstance(values, list):
            found[prefix + name] = kinds.CategoricalDistribution(values)
        else:
            low, high, log = values
            if name == "n_neighbors":  # the first of five time folds trains on a sixth of the rows
                high = max(min(high, n_rows // 8), low)
            if name in ("num_leaves", "max_leaf_nodes") and (given["max_depth"] or 0) > 0:
                high = min(high, 2 ** given["max_depth"])  # no tree could have more
            between = kinds.IntDistribution if isinstance(low, int) else kinds.FloatDistribution
            if low < high or name == "n_neighbors":
                found[prefix + name] = between(low, high, log=log)
    if not found:
        raise ValueError(
            f'"auto" keeps what you set on the model, which leaves nothing to search. Leave one of '
            f"{', '.join(ranges)} at its default."
        )
    return found


def auto_portfolio(learner: Learner, n_rows: int) -> list[dict[str, Any]]:
    """Return the settings to try first, as far as they are searched, and within their ranges."""
    model, prefix = _innermost(learner.adapter)
    ranges, kind = auto_ranges(learner, n_rows), _known_class(model, learner.name)[0]
    trials = (
        {
            name: min(settings[name.removeprefix(prefix)], getattr(allowed, "high", math.inf))
            for name, allowed in ranges.items()
        }
        for settings in json.loads(PORTFOLIOS.read_text()).get(kind, ())
    )
    return [*{repr(params): params for params in trials}.values()]


def _innermost(model: Any, prefix: str = "") -> tuple[Any, str]:
    """Look through adapters, pipelines and target transformers, and name the way there."""
    if is_built_in(model):
        return _innermost(getattr(model, "model", None), prefix)
    if isinstance(steps := getattr(model, "steps", None), list | tuple) and steps:
        return _innermost(steps[-1][1], f"{prefix}{steps[-1][0]}__")
    if type(model).__name__ == "TransformedTargetRegressor":
        return _innermost(model.regressor, f"{prefix}regressor__")
    return model, prefix


def _known_class(model: Any, label: str) -> tuple[str, set[str]]:
    """Return the name of the nearest known class, and the settings that aren't its defaults."""
    bases = [base for base in type(model).__mro__ if base.__module__.startswith(_LIBRARIES)]
    known = [base.__name__ for base in bases if base.__name__ in RANGES]
    if not known or bases[0].__name__.endswith("CV"):
        raise ValueError(
            f'"auto" has no ranges for {label}. It knows boosters, forests, trees, linear models, '
            "SVMs and neighbours. Pass a dict of distributions."
        )
    defaults = bases[0]().get_params(deep=False)
    given = model.get_params(deep=False)
    fixed = {name for name, value in given.items() if repr(value) != repr(defaults.get(name))}
    return known[0], fixed
