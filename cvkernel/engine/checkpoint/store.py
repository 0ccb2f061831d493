"""Keep finished fits on disk, so that a broken run can go on where it stopped.

Each job and model has a folder named by their hash, with a file per fold. A file is a SHA-256
digest and the pickle that it covers, and is renamed into place only once it is whole.
"""

import hashlib
import io
import os
import pickle
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cvkernel.contract.job import ALL_ROWS, Job
from cvkernel.contract.learner import Learner
from cvkernel.data.records import field_values
from cvkernel.engine.checkpoint.code_parts import is_importable
from cvkernel.engine.checkpoint.folder import CheckpointFolder
from cvkernel.engine.checkpoint.hashing import Hashed, hash_with_code
from cvkernel.engine.checkpoint.keys import fit_inputs, model_inputs
from cvkernel.engine.fitting import Fit, apply_model
from cvkernel.record.models import FoldModel
from cvkernel.storage.files import usable_path, write_atomically
from cvkernel.storage.pickles import ModelPickler

_FORMAT = 2


class Checkpoint:
    """The saved fits of one job. Nothing is ever deleted."""

    def __init__(self, path: str | os.PathLike[str], job: Job):
        self._root, self._job = usable_path(path), job
        self._names = dict(sorted(path.names.items()) if isinstance(path, CheckpointFolder) else ())
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._root).close()
        except OSError as error:
            raise OSError(
                error.errno, f"Can't write checkpoints in {path}: {error.strerror}"
            ) from error
        self._job_key = hash_with_code([_FORMAT, list(self._names), fit_inputs(job)], self._names)
        self._test_key = hash_with_code(job.X_test, self._names).digest
        self._keys: dict[Learner, Hashed] = {}

    def admit(self, learners: Iterable[Learner]) -> None:
        """Hash the models. Call it before any is fitted, since a fit may change what they hold."""
        for learner in learners:
            if learner not in self._keys:
                identity = [self._job_key.digest, model_inputs(learner)]
                self._keys[learner] = hash_with_code(identity, self._names)

    def _file(self, learner: Learner, fold: int) -> Path:
        self.admit([learner])
        name = "all-rows.fit" if fold == ALL_ROWS else f"fold-{fold}.fit"
        return self._root / self._keys[learner].digest[:32] / name

    def _live(self, learner: Learner) -> list[Any]:
        """List what a file refers to by position. Equal keys mean equal lists."""
        return [*self._names.values(), *self._job_key.code, *self._keys[learner].code]

    def read(self, learner: Learner, candidate: int, fold: int) -> Fit | None:
        """Return a saved fit, or None if it is missing, damaged, or lacks what this run needs."""
        job, file = self._job, self._file(learner, fold)
        try:
            content = memoryview(file.read_bytes())
            if content[:32] != _seal(file, content[32:]):
                return None
            fields, state, test_key, outputs = _Unpickler(content[32:], self._live(learner)).load()
            fit = Fit(**fields | {"candidate": candidate, "resumed": True})
            model = None if state is None else FoldModel(**state | {"learner": learner})
        except Exception:  # whatever keeps a file from loading, a new fit replaces it
            return None
        tests = job.X_test is not None and job.predicts_new_rows(fold)
        is_stale = tests and (fit.test is None or test_key != self._test_key)
        fit.test = fit.test if tests else None
        scorers = (
            job.model_scorers or job.train_scorers or (fit.valid is None and job.fallback_scorers)
        )
        predicts = is_stale or scorers or outputs != job.outputs(learner.outputs)
        if model is None:
            return None if predicts or job.keeps(fold) else fit
        if predicts:
            try:
                apply_model(job, model, fit, job.split(fold)[1])
            except Exception as error:
                fit.error = error
        elif job.keeps(fold):
            fit.model = model
        return fit

    def write(self, learner: Learner, fit: Fit) -> None:
        """Save a fit, atomically."""
        file, stream = self._file(learner, fit.fold), io.BytesIO()
        fields = vars(replace(fit, model=None, model_scores={}, train_scores={}))
        state = None if fit.model is None else field_values(fit.model) | {"learner": None}
        saved = fields, state, self._test_key, self._job.outputs(learner.outputs)
        try:
            _Pickler(stream, self._live(learner)).dump(saved)
        except (TypeError, pickle.PicklingError) as error:
            raise TypeError(
                f"The fitted model can't be pickled for the checkpoint ({error}). "
                "Pass keep_models=False to save its predictions alone."
            ) from error
        try:
            file.parent.mkdir(exist_ok=True)
            payload = stream.getvalue()
            write_atomically(file, _seal(file, payload), payload)
        except OSError as error:
            raise OSError(
                error.errno,
                f"Can't write the checkpoint {file}: {error.strerror}. The folds saved so far are "
                "kept, so make room and repeat the call.",
            ) from error


def _seal(file: Path, payload: bytes | memoryview) -> bytes:
    """Hash a file's content with its place, so that one from elsewhere counts as damaged."""
    digest = hashlib.sha256(f"{file.parent.name}/{file.name}".encode())
    digest.update(payload)
    return digest.digest()


class _Pickler(ModelPickler):
    """Refers to the user's classes. Loading a copy would overwrite the live one's methods."""

    def __init__(self, stream: io.BytesIO, live: Sequence[Any]):
        super().__init__(stream)
        self._positions = {id(value): position for position, value in enumerate(live)}

    def persistent_id(self, value: Any) -> int | None:
        return self._positions.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and is_importable(value):
            return NotImplemented
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, payload: memoryview, live: Sequence[Any]):
        super().__init__(io.BytesIO(payload))
        self._live = live

    def persistent_load(self, position: int) -> Any:
        return self._live[position]
