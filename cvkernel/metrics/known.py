"""What our metric functions and scikit-learn's take, and which way they point."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from cvkernel.data.targets import Target, with_positive

Kind = Literal["label", "value", "proba", "score"]

_KINDS: dict[Kind, tuple[str, ...]] = {
    "proba": ("log_loss", "brier_score_loss", "d2_log_loss_score", "d2_brier_score"),
    "score": (
        *("roc_auc_score", "average_precision_score", "top_k_accuracy_score", "coverage_error"),
        *("label_ranking_loss", "label_ranking_average_precision_score", "dcg_score", "ndcg_score"),
    ),
    "label": (
        *("accuracy_score", "balanced_accuracy_score", "precision_score", "recall_score"),
        *("f1_score", "fbeta_score", "jaccard_score", "matthews_corrcoef", "cohen_kappa_score"),
        *("hamming_loss", "zero_one_loss"),
    ),
}
_KIND_OF_MODULE: dict[str, Kind] = {
    "cvkernel.metrics.regression.errors": "value",
    "cvkernel.metrics.regression.amounts": "value",
    "sklearn.metrics._regression": "value",
    "sklearn.metrics.cluster._supervised": "label",
}
_OWN: dict[str, tuple[Kind, bool]] = {
    **dict.fromkeys(("ndcg", "mean_average_precision", "mean_reciprocal_rank"), ("score", True)),
    **dict.fromkeys(("sensitivity", "specificity"), ("label", True)),
    **dict.fromkeys(("pearson", "spearman"), ("value", True)),
    **dict.fromkeys(("wape", "smape"), ("value", False)),
    "gini": ("score", True),
}
"""Our functions that scikit-learn lacks, whose names don't say which way they point."""


def known_metric(function: Callable[..., Any]) -> tuple[Kind, bool] | None:
    """Return a function's kind and whether greater is better, or None if it isn't one of those."""
    while type(function) is partial:
        function = function.func
    module, name = (str(getattr(function, key, "")) for key in ("__module__", "__name__"))
    # A user's wrapper may borrow a function's name, and mean something else.
    home = getattr(function, "__globals__", {}).get("__name__", "")
    if not home.startswith(("sklearn.", "cvkernel.")) or ".metrics." not in module:
        return None
    if module.startswith("cvkernel.") and name in _OWN:
        return _OWN[name]
    kind = next((kind for kind, names in _KINDS.items() if name in names), None)
    kind = kind or _KIND_OF_MODULE.get(module)
    if kind is None or not name.endswith(("_score", "_corrcoef", "_error", "_loss", "_deviance")):
        return None
    return kind, name.endswith(("_score", "_corrcoef"))


def known_traits(function: Callable[..., Any], kind: Kind | None = None) -> dict[str, Any]:
    """Return the fields of a `Scorer` that follow from its function, or else from its `kind`."""
    if (known := known_metric(function)) is None:
        return {"scope": "pairs" if kind == "score" else "set"}
    name, bound = getattr(function, "func", function).__name__, getattr(function, "keywords", {})
    by_class = bound.get("average", "binary") == "binary" or known[0] == "score"
    has_label = "pos_label" in inspect.signature(function).parameters and known[0] != "proba"
    is_of_order = name in (
        "roc_auc_score",
        "average_precision_score",
        "gini",
        "pearson",
        "spearman",
    )
    return {
        "scope": "pairs" if is_of_order else "set",
        "needs_positive": has_label and by_class and bound.get("pos_label") is None,
        "takes_log": "log_loss" in name,
    }


def for_two_classes(function: Callable[..., Any], target: Target) -> tuple[Callable[..., Any], int]:
    """Return a function that knows the positive class, and the class whose score it must get.

    A known function keeps a `pos_label` that was bound to it, and otherwise gets the run's. If it
    has no such parameter, it reads a score as the greater class's.
    """
    if (known := known_metric(function)) is None:
        return function, target.scored_class
    bound = getattr(function, "keywords", {})
    if bound.get("pos_label") is not None:
        return function, with_positive(target, bound["pos_label"]).positive
    is_averaged = known[0] == "label" and bound.get("average", "binary") != "binary"
    if is_averaged or "pos_label" not in inspect.signature(function).parameters:
        return function, 1
    assert target.classes is not None
    return partial(function, pos_label=target.classes.tolist()[target.positive]), target.positive
