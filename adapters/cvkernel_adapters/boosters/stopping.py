"""Stop one booster fit on several sets of rows, and fit again for the rounds found."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from itertools import filterfalse
from typing import TYPE_CHECKING, Any

from cvkernel.contract.fold import TrainingFold
from cvkernel_adapters.boosters.fitted import Boosted, Curves, Stop
from cvkernel_adapters.boosters.forms import Fitter, Settings, own_fit
from cvkernel_adapters.boosters.rows import split_stops

if TYPE_CHECKING:
    from cvkernel_adapters.boosters.base import BoosterAdapter


def fit_each_stop(adapter: "BoosterAdapter", fold: TrainingFold) -> list[Boosted]:
    """Return what stopping on each set of rows alone would find, from one fit if possible."""
    assert fold.stop is not None
    sets = split_stops(fold.stop)
    stops: list[Stop | None] = [None] * len(sets)
    joint = adapter.follow(fold, stops) if len(sets) > 1 and adapter.is_exact else None
    curves = {} if joint is None else joint.curves or adapter.curves(joint.model)
    return [
        adapter.fit(replace(fold, stop=rows))
        if joint is None or stop is None
        else replace(joint, best_rounds=stop.best, curves=_own_curves(curves, i, stop.run))
        for i, (rows, stop) in enumerate(zip(sets, stops, strict=True))
    ]


def refit(adapter: "BoosterAdapter", fold: TrainingFold, stopped: Boosted) -> Boosted:
    """Fit on the whole training fold, for the rounds that the `stopped` fit found."""
    rounds = max(adapter.best_iteration(stopped) - stopped.start_rounds, 1)
    changes = adapter.pinned(stopped) | adapter.aliased(adapter.round_names, rounds)
    return fit_without_stopping(adapter, fold, own_fit, changes)


def fit_without_stopping(
    adapter: "BoosterAdapter", fold: TrainingFold, fitter: Fitter, changes: Settings | None = None
) -> Boosted:
    """Fit with none of the settings that ask for early stopping."""
    twin = copy.copy(adapter)
    twin.params = _without_stopping(adapter, adapter.params) | (changes or {})
    if not adapter.is_exact:  # whose constructor may stop by default
        twin.params |= dict.fromkeys(adapter.params.keys() & adapter.stop_names)
    fold = replace(fold, params=_without_stopping(adapter, fold.params))
    return twin.convert_and_fit(fold, fitter)[1]


def _without_stopping(adapter: "BoosterAdapter", settings: Mapping[str, Any]) -> Settings:
    kept = {name: value for name, value in settings.items() if name not in adapter.stop_names}
    if kept.get("callbacks"):
        kept["callbacks"] = list(filterfalse(adapter.is_stop_callback, kept["callbacks"]))
    return kept


def _own_curves(curves: Curves, position: int, rounds: int) -> Curves:
    own = sorted(curves.keys() - {"learn"})[position]
    return {
        rows: {metric: values[:rounds] for metric, values in metrics.items()}
        for rows, metrics in curves.items()
        if rows in ("learn", own)
    }
