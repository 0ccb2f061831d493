"""Stop one CatBoost fit on several sets of rows, where its own detector watches only the last."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import catboost

from cvkernel.data.rows import count_bytes, count_rows
from cvkernel_adapters.boosters.fitted import Stop
from cvkernel_adapters.shortcuts.boosters.settings import CATBOOST

_USUAL_PATIENCE = 20
_UNFOLLOWED = ("od_pval", "best_model_min_trees", "metric_period", "custom_metric", "custom_loss")
_RESUMABLE = {*CATBOOST.vary, *CATBOOST.allows, "eval_metric", "boosting_type"}
_RESUMABLE_FIT = {"eval_set", "callbacks", "sample_weight", "cat_features", "verbose"}
_MOST_ROWS = 100_000
"""With more, a round costs far more than the copies."""


def patience_of(params: Mapping[str, Any], fit_params: Mapping[str, Any]) -> int | None:
    """Return the rounds that a fit waits for a better score, or None if it stops in another way."""
    given = {name: value for name, value in {**params, **fit_params}.items() if value is not None}
    is_plain = (
        not given.keys() & {*_UNFOLLOWED, "callbacks"}
        and not {"early_stopping_rounds", "od_wait"} <= given.keys()
        and given.get("od_type", "Iter") == "Iter"
        and given.get("use_best_model", True)
        and given.get("counter_calc_method", "SkipTest") == "SkipTest"
        and given.get("task_type", "CPU") == "CPU"
        and all(isinstance(given.get(name, ""), str) for name in ("eval_metric", "loss_function"))
    )
    unstated = _USUAL_PATIENCE if "od_type" in given else None
    patience = given.get("early_stopping_rounds", given.get("od_wait", unstated))
    return patience if is_plain and patience else None


@dataclass(eq=False)
class Follower:
    """Fits until each set's patience has run out, or for all `rounds`, and notes the `stops`.

    CatBoost copies all of a fit's curves for each call of a callback, which soon costs more than
    the round itself. So a long fit is made in legs, each of which goes on from the last. Where that
    might give other trees, this gives up instead, and leaves None in `stops`.
    """

    stops: list[Stop | None]
    patience: int
    metric: str | None
    rounds: int
    cancelled: threading.Event

    def __post_init__(self) -> None:
        self.curves: dict[str, dict[str, list[float]]] = {}
        self._best = [(math.inf, 0)] * len(self.stops)
        self._done = self._leg_rounds = 0
        self._is_lost = False

    def fit(self, model: Any, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        """Fit the `model` as the first leg, and copies of it as the others."""
        params, fit_params = model.get_params(), fit_params | {"callbacks": [self]}
        has_legs = _goes_on_exactly(params, X, fit_params)
        self._leg_rounds = _leg_rounds(count_bytes(X), has_legs)
        if has_legs:  # use_best_model=False would keep all trees too, but changes the default rate
            model.set_params(best_model_min_trees=self.rounds)
        self._run_leg(model, X, y, fit_params)
        if "eta" not in params:
            params["learning_rate"] = model.get_all_params()["learning_rate"]
        while has_legs and self._goes_on:
            last, model = model, type(model)().set_params(**params, use_best_model=False)
            self._run_leg(model, X, y, fit_params | {"init_model": last})

    def _run_leg(self, model: Any, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        before = self._done
        model.fit(X, y, **fit_params)
        self._is_lost |= self._done == before
        for rows, metrics in model.get_evals_result().items():
            for name, values in metrics.items():
                self.curves.setdefault(rows, {}).setdefault(name, []).extend(values)

    @property
    def _goes_on(self) -> bool:
        return None in self.stops and not self._is_lost and not self.cancelled.is_set()

    def after_iteration(self, info: Any) -> bool:
        """Tell CatBoost whether to go on."""
        name = self._watched(list(info.metrics["validation_0"]))
        if name is None:
            self._is_lost = True
            return False
        self._done += 1
        sign = -1 if catboost.core.is_maximizable_metric(name) else 1
        for i in (i for i, stop in enumerate(self.stops) if stop is None):
            loss = sign * info.metrics[f"validation_{i}"][name][-1]
            if self._done == 1 or loss < self._best[i][0]:
                self._best[i] = loss, self._done
            best = self._best[i][1]
            if self._done - best >= self.patience or self._done == self.rounds:
                self.stops[i] = Stop(best, self._done)
        return self._goes_on and info.iteration < self._leg_rounds

    def _watched(self, names: Sequence[str]) -> str | None:
        if self.metric in names:
            return self.metric
        # CatBoost may spell a metric's options in another way than the user did.
        kind = (self.metric or "").partition(":")[0]
        alike = [name for name in names if not kind or name.partition(":")[0] == kind]
        return alike[0] if len(alike) == 1 else None


def _goes_on_exactly(params: Mapping[str, Any], X: Any, fit_params: Mapping[str, Any]) -> bool:
    """On the same data, CatBoost takes over a fitted model's state, random generator included."""
    is_known = params.keys() <= _RESUMABLE and fit_params.keys() <= _RESUMABLE_FIT
    return is_known and count_rows(X) <= _MOST_ROWS


def _leg_rounds(n_bytes: int, has_legs: bool) -> int:
    """Balance the copies, which grow with the square of the rounds, against binning again."""
    return int(200 * math.sqrt(1 + n_bytes / 2e6)) if has_legs else 2000 + n_bytes // 800
