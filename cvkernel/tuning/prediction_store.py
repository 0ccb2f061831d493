"""Hold every candidate's predictions in bounded memory, with the overflow in a temporary file."""

import pickle
import tempfile
import weakref
from collections import defaultdict
from functools import cached_property
from typing import IO

from cvkernel.data.predictions import Predictions, concatenate

MEMORY_BYTES = 1 << 28


class PredictionStore:
    """The predictions of each candidate, added a run of folds at a time."""

    def __init__(self) -> None:
        self._parts: dict[int, dict[int, Predictions | int]] = defaultdict(dict)
        self._held = 0

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the store)
        weakref.finalize(self, file.close)
        return file

    def add(self, candidate: int, first_fold: int, part: Predictions) -> None:
        """Keep a candidate's predictions for a run of folds that adjoins those it has."""
        self._held += sum(array.nbytes for array in part.arrays.values())
        if self._held <= MEMORY_BYTES:
            self._parts[candidate][first_fold] = part
        else:
            self._parts[candidate][first_fold] = self._file.seek(0, 2)
            pickle.dump(part, self._file, 5)

    def get(self, candidate: int) -> Predictions:
        """Return all that a candidate has predicted, in fold order."""
        parts = (part for _, part in sorted(self._parts[candidate].items()))
        return concatenate([self._read(p) if isinstance(p, int) else p for p in parts])

    def first_fold(self, candidate: int) -> int:
        """Return the fold at which a candidate's predictions start."""
        return min(self._parts[candidate])

    def _read(self, offset: int) -> Predictions:
        self._file.seek(offset)
        part: Predictions = pickle.load(self._file)
        return part
