"""Train on standardised targets where nothing else knows their unit, and report in the user's."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import callbacks as stock

from cvkernel.contract.fold import TrainingFold
from cvkernel_adapters.networks.heads import Scale, far_scale, is_fresh
from cvkernel_adapters.networks.keras import introspection
from cvkernel_adapters.networks.keras.feeding import Feed

_PROBED_ROWS = 16
_POWERS = {
    **dict.fromkeys(("meansquarederror", "mse"), 2),
    **dict.fromkeys(("meanabsoluteerror", "mae", "rootmeansquarederror"), 1),
    "r2score": 0,
}
"""How each error grows with the unit of the targets."""
_UNIT_FREE = ("Adam", "AdamW", "Adamax", "Nadam", "RMSprop", "Adagrad")
_READ_ONLY_LOGS = (
    *(stock.EarlyStopping, stock.ReduceLROnPlateau, stock.LearningRateScheduler),
    *(stock.TerminateOnNaN, stock.CSVLogger, stock.TensorBoard, stock.History),
)


def _power(error: Any) -> int | None:
    """Return that of a loss or a metric, given as a name or as one of Keras's own objects."""
    if not isinstance(error, str) and not introspection.is_keras_own(error):
        return None
    error = getattr(error, "_fn", error) if type(error).__name__ == "MeanMetricWrapper" else error
    name = error if isinstance(error, str) else getattr(error, "__name__", type(error).__name__)
    return _POWERS.get(name.lower().replace("_", ""))


def scale_for(
    fold: TrainingFold, model: Any, feed: Feed, callbacks: Sequence[Any], again: Callable[[], Any]
) -> Scale | None:
    """Return the scale of far targets, if it is harmless. `again` builds with another seed."""
    power, batch = _power(introspection.loss_of(model)), feed[:_PROBED_ROWS]
    compiled = model._compile_config.config
    metrics = keras.tree.flatten([compiled["metrics"] or [], compiled["weighted_metrics"] or []])
    if not (
        power
        and type(model.optimizer).__name__ in _UNIT_FREE
        and introspection.is_keras_own(model.optimizer)
        and introspection.is_keras_own(type(model).train_step)
        and introspection.is_keras_own(type(model).compute_loss)
        and all(_power(metric) is not None for metric in metrics)
        and all(type(each) in _READ_ONLY_LOGS for each in callbacks)
    ):
        return None
    outputs = keras.ops.convert_to_numpy(model(batch, training=False)).astype(np.float64)
    scale = far_scale(fold, outputs, power)
    # A penalty would weigh more beside a smaller loss.
    if scale is None or model.losses or (scale.unit is None and any(map(_has_limit, callbacks))):
        return None
    if (last := introspection.linear_ending(model, batch)) is None or last.units != len(scale.mean):
        return None
    twin = introspection.linear_ending(again(), batch)
    return scale if twin is not None and is_fresh(last.get_weights(), twin.get_weights()) else None


def _has_limit(callback: Any) -> bool:
    return (
        bool(getattr(callback, "min_delta", 0)) or getattr(callback, "baseline", None) is not None
    )


class InUserUnits(stock.Callback):  # type: ignore[misc]
    """Converts each epoch's logs, before any other callback reads them."""

    def __init__(self, scale: Scale):
        super().__init__()
        self._unit, self._loss_power = scale.unit or 1.0, scale.power

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        metrics = [each for group in self.model.metrics for each in getattr(group, "metrics", ())]
        powers = {each.name: _power(each) for each in metrics} | {"loss": self._loss_power}
        for name in logs:
            if power := powers.get(name.removeprefix("val_")):
                logs[name] *= self._unit**power
