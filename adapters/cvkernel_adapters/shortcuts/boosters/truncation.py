"""Cut a fitted booster down to the model that fewer rounds would have given."""

import copy
import json
from typing import Any

from cvkernel_adapters.shortcuts.boosters.settings import CATBOOST


def cut_lightgbm(fitted: Any, rounds: int) -> Any:
    """Return None if a round found no split: it added no tree, so trees and rounds disagree."""
    model, whole = copy.copy(fitted), fitted.booster_
    if whole.current_iteration() != fitted.n_estimators:
        return None
    text = whole.model_to_string(num_iteration=rounds)
    start, _, end = text.rpartition(f"[num_iterations: {fitted.n_estimators}]")
    booster = type(whole)(model_str=f"{start}[num_iterations: {rounds}]{end}")
    booster.params = whole.params | {"num_iterations": rounds}
    booster.best_iteration, booster.best_score = whole.best_iteration, whole.best_score
    model.n_estimators, model._Booster = rounds, booster
    model._other_params = dict(fitted._other_params)
    return model


def cut_xgboost(fitted: Any, rounds: int) -> Any:
    """Slice the booster."""
    model = copy.copy(fitted)
    model.n_estimators, model._Booster = rounds, fitted.get_booster()[:rounds]
    return model


def cut_catboost(fitted: Any, rounds: int) -> Any:
    """Also cut the settings, curves and importances.

    Returns None if the fit ended early, or has trees that CatBoost can't cut.
    """
    chosen = fitted.get_all_params()
    if fitted.tree_count_ != chosen["iterations"] or chosen["grow_policy"] != "SymmetricTree":
        return None
    model = fitted.copy()
    model.shrink(rounds)
    name = next((name for name in CATBOOST.vary if name in fitted.get_params()), "iterations")
    notes = model.get_metadata()
    params, training = json.loads(notes["params"]), json.loads(notes["training"])
    params["flat_params"]["iterations"] = params["boosting_options"]["iterations"] = rounds
    metrics = training["metrics"]
    history = metrics["learn_metrics_history"] = metrics["learn_metrics_history"][:rounds]
    metrics["learn_best_error"] = {key: min(row[key] for row in history) for key in history[0]}
    notes["params"], notes["training"] = json.dumps(params), json.dumps(training)
    shorter = type(model)()
    shorter.__setstate__(model.__getstate__() | {name: rounds})  # which reads the curves again
    shorter.get_feature_importance(type="PredictionValuesChange")
    return shorter
