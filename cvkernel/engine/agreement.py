"""Check that a model which a shortcut assembled predicts what the shortcut said it would."""

import threading
from contextlib import suppress
from typing import Any

import numpy as np

from cvkernel.contract.job import Job
from cvkernel.data.rows import Rows, as_indices
from cvkernel.engine.fitting import Fit
from cvkernel.kernels.jit import Array
from cvkernel.record.models import FoldModel

_TRIED_ROWS = 4


class AgreementCheck:
    """Tries a shortcut's first model. If that fails, none of its fits is trusted.

    All batches of a shortcut share one, and each process has its own.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._has_passed: bool | None = None

    def require(self, job: Job, model: FoldModel, fit: Fit, valid: Rows | None) -> None:
        """Raise unless the fit can be trusted."""
        with self._lock:
            if self._has_passed is None and valid is not None:
                self._has_passed = False  # also if the model raises
                self._has_passed = _agrees(job, model, fit, valid)
            if self._has_passed is False:
                raise ArithmeticError("its model predicts something else than it did")

    def __reduce__(self) -> tuple[Any, ...]:
        return AgreementCheck, ()


def _agrees(job: Job, model: FoldModel, fit: Fit, valid: Rows) -> bool:
    """A few rows nearly always do. A step that looks across rows, such as a rank, needs all."""
    if isinstance(valid, slice):
        few = np.arange(valid.start, min(valid.start + _TRIED_ROWS, valid.stop))
    else:
        few = valid[:_TRIED_ROWS]
    with suppress(Exception):
        if _agrees_on(job, model, fit, few):
            return True
    return _agrees_on(job, model, fit, as_indices(valid))


def _agrees_on(job: Job, model: FoldModel, fit: Fit, rows: Array) -> bool:
    if job.target is None or fit.valid is None:
        return True
    # Labels may flip on a tie where the scores agree, so the finest output decides.
    output, said = list(fit.valid.arrays.items())[-1]
    own = model.predict(job.X, rows, job.target, (output,)).arrays[output]
    said = said[: max(len(rows), 256)]
    scale = float(np.abs(said[np.isfinite(said)]).max(initial=0))
    slack = 1e-3 if np.float32 in (own.dtype, said.dtype) else 1e-5
    return bool(np.allclose(own, said[: len(own)], rtol=0, atol=slack * scale))
