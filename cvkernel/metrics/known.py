"""What our metric functions and scikit-learn's take, and which way they point."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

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
    "cvkernel.metrics.regression": "value",
    "sklearn.metrics._regression": "value",
    "sklearn.metrics.cluster._supervised": "label",
}
_OWN: dict[str, tuple[Kind, bool]] = {
    **dict.fromkeys(("ndcg", "mean_average_precision", "mean_reciprocal_rank"), ("score", True)),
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
