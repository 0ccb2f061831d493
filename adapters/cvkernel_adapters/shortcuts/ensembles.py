"""Cut scikit-learn's forests and boosters down to their first trees."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from cvkernel.data.predictions import Output
from cvkernel.data.targets import Target
from cvkernel_adapters.settings import is_scikit, settings_of

_SIZE_NAMES = {
    f"{family}{kind}": "max_iter" if family.startswith("Hist") else "n_estimators"
    for family in ("RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")
    for kind in ("Classifier", "Regressor")
}
_PER_TREE = ("estimators_", "_predictors", "train_score_", "oob_improvement_", "oob_scores_")


def prefix_family(model: Any, sklearn_compat: bool) -> tuple[Any, int] | None:
    """Return the other settings and the size, unless the size changes the earlier trees."""
    name = _SIZE_NAMES.get(type(model).__name__)
    if name is None or not is_scikit(model):
        return None
    settings = settings_of(model)
    size = settings.pop(name)
    stops = settings.get("early_stopping") is True or (
        name != "max_iter" and settings.get("n_iter_no_change")
    )
    is_unseeded = sklearn_compat and settings["random_state"] is None
    if (
        stops
        or is_unseeded
        or settings.get("oob_score")
        or not isinstance(size, int | np.integer)
        or size < 1
    ):
        return None
    return (type(model).__name__, settings), int(size)


def truncated(fitted: Any, wanted: Any) -> Any:
    """Return the first trees of `fitted`, as many as the unfitted `wanted` has."""
    if getattr(fitted, "do_early_stopping_", False):
        raise ValueError("The model chose to stop early, so its rounds are no plain prefix.")
    name = _SIZE_NAMES[type(fitted).__name__]
    size, model = getattr(wanted, name), copy.copy(fitted)
    state = vars(model)
    state |= {key: state[key][:size] for key in _PER_TREE if key in state} | {name: size}
    if "n_estimators_" in state:
        state["n_estimators_"] = size
    if "oob_scores_" in state:
        state["oob_score_"] = state["oob_scores_"][-1]
    return model


def staged(
    fitted: Any, X: Any, sizes: Sequence[int], target: Target
) -> dict[int, dict[Output, Any]]:
    """Add up a forest's trees once, in its own order, and note the mean at each size."""
    if type(fitted).__module__ != "sklearn.ensemble._forest" or target.task == "multilabel":
        return {}
    output: Output = "values" if target.task == "regression" else "proba"
    X, total, found = fitted._validate_X_predict(X), 0.0, {}
    for size, tree in enumerate(fitted.estimators_, 1):
        total = total + (tree.predict if output == "values" else tree.predict_proba)(
            X, check_input=False
        )
        if size in sizes:
            found[size] = {output: total / size}
    return found
