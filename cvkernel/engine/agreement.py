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
    """Tries a model of the first few candidates, and then of ever fewer, as a try costs a call.

    After one fails, no fit of that shortcut is trusted. All batches of a shortcut share
    one, and each process has its own.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen: set[int] = set()
        self._has_failed = False

    def require(self, job: Job, model: FoldModel, fit: Fit, valid: Rows | None) -> None:
        """Raise unless the fit can be trusted."""
        with self._lock:
            if not self._has_failed and fit.candidate not in self._seen and valid is not None:
                self._seen.add(fit.candidate)
                if len(self._seen).bit_count() == 1:
                    self._has_failed = True  # also if the model raises
                    self._has_failed = not _agrees(job, model, fit, valid)
            if self._has_failed:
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
