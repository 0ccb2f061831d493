"""One fit on all rows, outside any run."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from cvkernel.contract.job import ALL_ROWS, Job
from cvkernel.contract.learner import Fitted, Learner
from cvkernel.data.columns import as_weights, require_length
from cvkernel.data.rows import count_rows, sliceable
from cvkernel.data.targets import Target
from cvkernel.folds.make import make_folds


def fit_all_rows(
    learner: Learner,
    X: Any,
    y: Any,
    target: Target,
    sample_weight: Any,
    params: Mapping[str, Any],
    seed: int,
    threads: int,
) -> Fitted:
    """Check the rows and fit them. A model that stops early does so on a holdout of them."""
    n_rows = count_rows(X)
    require_length(len(target.truth), "y", n_rows, "X")
    weights = as_weights(sample_weight, n_rows, "X")
    learner.check(X, target.task, weights is not None, params)
    # The plan only tells the job that any row may be held out.
    plan = make_folds(n_rows, 2, shuffle=False)
    job = Job(sliceable(X), target, plan, y=y, weights=weights, params=dict(params), seed=seed)
    everything, cancelled = np.arange(n_rows), threading.Event()
    rows, stop = job.hold_out(everything, None) if learner.stops_early else (everything, None)
    fitted = learner.fit(
        job.training(ALL_ROWS, rows, threads, cancelled, stop=stop, pairwise=learner.pairwise)
    )
    if stop is None or not learner.can_refit:
        return fitted
    return learner.refit(job.training(ALL_ROWS, everything, threads, cancelled), fitted)
