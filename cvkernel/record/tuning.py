"""Describe a search that ran inside each fit, as plain JSON values."""

from collections.abc import Iterable
from typing import Any

from cvkernel.record.parameters import plain


def is_search(part: Any) -> bool:
    """Tell a `TunedModel`, or an estimator such as `GridSearchCV` or `LassoCV`, by its classes."""
    names = {kind.__name__ for kind in type(part).__mro__}
    by_base = not names.isdisjoint(("TunedModel", "BaseSearchCV"))
    return by_base or ("CalibratedClassifierCV" not in names and type(part).__name__.endswith("CV"))


def tuning_of(models: Iterable[Any]) -> dict[str, Any]:
    """Return as much as the fold models tell: the search's size and metric, and their choices."""
    found: dict[str, Any] = {"nested": True}
    for model in models:
        while isinstance(steps := getattr(model, "steps", None), list):
            model = steps[-1][1]
        model = model.model if type(model).__name__ == "Adapted" else model
        if type(model).__name__ == "SearchResult":
            metric, chosen = model.best.record.scorers[0].name, model.best_params
            found |= {"candidates": len(model.table), "folds": len(model.best.plan)}
            if select := model.best.record.training.origin["search"].get("select"):
                found["select"] = select
        elif all(hasattr(model, name) for name in ("best_params_", "cv_results_", "n_splits_")):
            metric = model.refit if isinstance(model.refit, str) else model.scoring
            metric, chosen = metric if isinstance(metric, str) else None, model.best_params_
            # OptunaSearchCV has no column "params".
            column: Any = next(iter(dict(model.cv_results_).values()), ())
            found |= {"candidates": len(column), "folds": int(model.n_splits_)}
        else:
            continue
        found["metric"] = plain(metric)
        for name, value in chosen.items():
            found.setdefault("chosen", {}).setdefault(str(name), []).append(plain(value))
    return found
