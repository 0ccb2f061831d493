"""Make real estimators from solutions, with every attribute that a fit would have left."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from cvkernel.contract.learner import Learner
from cvkernel.data.predictions import METHOD_OUTPUTS
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.shortcuts.matching.shared_rows import SharedRows


@dataclass(frozen=True, eq=False)
class Template:
    """What a fit on made-up rows added to a model, and the type of that model's scores."""

    state: dict[str, Any]
    dtype: np.dtype[Any]

    def fill(self, model: Any, learnt: Mapping[str, Any]) -> Any:
        """Make an unfitted model a fitted one."""
        state = self.state
        own = {name: like(state[name], v) for name, v in learnt.items() if name in state}
        vars(model).update(state, **own)
        return model


def like(example: Any, value: Any) -> Any:
    """Give a value the type and form of an example."""
    if isinstance(example, np.ndarray):
        array = np.asarray(value, example.dtype)
        return array.ravel() if example.ndim == 1 else array
    if isinstance(example, int | float | np.number):
        return type(example)(np.asarray(value).flat[0])
    return None if example is None else value


def make_template(
    model: Any, vary: Collection[str], rows: SharedRows, dtype: np.dtype[Any], *, is_first: bool
) -> Template:
    """Fit a copy on made-up rows, which also checks the settings that all candidates share."""
    model, defaults = settings.copy_of(model), vars(type(model)())
    vars(model).update({name: defaults[name] for name in vary if name in defaults})
    if hasattr(model, "random_state"):
        model.random_state = 0  # or it would draw from the global generator
    before, classes, rng = set(vars(model)), rows.target.classes, np.random.default_rng(0)
    if classes is None:
        y = rng.random((6, *np.shape(rows.folds.job.targets_as_given(slice(0, 1)))[1:]))
    else:
        y = np.tile(classes, 3)
    X = rng.random((len(y), 2)).astype(dtype)
    model.fit(X, y)
    methods = [name for name in METHOD_OUTPUTS if hasattr(model, name)]
    if dtype == np.float32 and methods:
        dtype = getattr(model, methods[-1])(X).dtype
    if is_first:
        validate_data(model, rows.X, skip_check_array=True)  # notes the number and names of columns
    return Template({k: v for k, v in vars(model).items() if k not in before}, dtype)


def unfitted(learner: Learner, rows: SharedRows, fold: int) -> Any:
    """Return the model that a learner starts with, seeded for a fold."""
    return settings.fresh(learner, rows.folds.job.seed_of(fold), rows.folds.threads)
