"""Stop one CatBoost fit on several sets of rows, where its own detector watches only the last."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from catboost.core import is_maximizable_metric

from cvkernel_adapters.boosted import Stop

_USUAL_PATIENCE = 20
_UNFOLLOWED = ("od_pval", "best_model_min_trees", "metric_period", "custom_metric", "custom_loss")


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
    """A callback that ends the fit once each set's patience has run out, and notes the `stops`.

    CatBoost copies all of its curves for each call, so this gives up after `most_rounds`.
    """

    stops: list[Stop | None]
    patience: int
    metric: str | None
    most_rounds: int

    def __post_init__(self) -> None:
        self._best = [0] * len(self.stops)
        self._rounds = 0
        self._gave_up = False

    def after_iteration(self, info: Any) -> bool:
        """Tell whether to go on."""
        name = self._watched(list(info.metrics["validation_0"]))
        self._rounds += 1
        self._gave_up = name is None or self._rounds > self.most_rounds
        if name is None or self._gave_up:
            return False
        sign = -1 if is_maximizable_metric(name) else 1
        for i in (i for i, stop in enumerate(self.stops) if stop is None):
            curve = info.metrics[f"validation_{i}"][name]
            if sign * curve[-1] < sign * curve[self._best[i]]:
                self._best[i] = len(curve) - 1
            if len(curve) - 1 - self._best[i] >= self.patience:
                self.stops[i] = Stop(self._best[i] + 1, len(curve))
        return None in self.stops

    def _watched(self, names: Sequence[str]) -> str | None:
        if self.metric in names:
            return self.metric
        # CatBoost may spell a metric's options in another way than the user did.
        kind = (self.metric or "").partition(":")[0]
        alike = [name for name in names if not kind or name.partition(":")[0] == kind]
        return alike[0] if len(alike) == 1 else None

    def finish(self) -> None:
        """Give each set that outlasted the fit its best round so far."""
        for i, stop in enumerate(self.stops):
            if stop is None and not self._gave_up:
                self.stops[i] = Stop(self._best[i] + 1, self._rounds)
