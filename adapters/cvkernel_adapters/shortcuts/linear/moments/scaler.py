"""`StandardScaler`, from moments."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cvkernel_adapters.shortcuts.linear.moments.solver import (
    Projection,
    Solution,
    Solver,
    Statistics,
)
from cvkernel_adapters.shortcuts.matching.declaration import Takes, flag


def _solve(models: Sequence[Any], fold: Statistics) -> Iterator[Solution]:
    means, variances = fold.unweighted.means[: fold.width], fold.unweighted.variances[: fold.width]
    scales = np.where(variances > 0, np.sqrt(variances), 1)
    learnt = {"mean_": means, "var_": variances, "scale_": scales, "n_samples_seen_": fold.n_rows}
    for model in models:
        divisors = scales if model.with_std else np.ones(fold.width)
        yield Solution(learnt, Projection(means * model.with_mean, divisors))


_FLAGS = dict.fromkeys(("with_mean", "with_std", "copy"), flag)
SCALER = Solver(Takes(("sklearn.StandardScaler",), allows=_FLAGS, optional=True), _solve)
