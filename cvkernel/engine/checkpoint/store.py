"""Keep finished fits on disk, so that a broken run can go on where it stopped.

Each job and model has a folder named by their hash, with a file per fold. A file is a SHA-256
digest and the pickle that it covers, and is renamed into place only once it is whole.
"""

import hashlib
import os
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

import cloudpickle

from cvkernel.contract.job import ALL_ROWS, Job
from cvkernel.contract.learner import Learner
from cvkernel.engine.checkpoint.code_hashing import hash_code
from cvkernel.engine.checkpoint.data_hashing import hash_data
from cvkernel.engine.fitting import Fit, apply_model
from cvkernel.record.models import FoldModel
from cvkernel.storage.files import write_atomically


class Checkpoint:
    """The saved fits of one job. Nothing is ever deleted."""

    def __init__(self, path: str | os.PathLike[str], job: Job):
        self._root, self._job = Path(path), job
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._root).close()
        except OSError as error:
            raise OSError(
                error.errno, f"Can't write checkpoints in {path}: {error.strerror}"
            ) from error
        target, groups = job.target, job.plan.groups
        self._job_key = hash_data(
            [
                job.X,
                None if target is None else [target.task, target.truth, target.classes],
                job.weights,
                None if groups is None else [groups.classes, groups.codes],
                [job.plan.fingerprint, job.seed, repr(job.stopping), hash_code(job.params)],
            ]
        )
        self._test_key = hash_data([job.X_test])
        self._folders: dict[int, Path] = {}

    def _file(self, learner: Learner, candidate: int, fold: int) -> Path:
        if candidate not in self._folders:
            identity = learner.fingerprint()
            self._folders[candidate] = self._root / hash_code(
                [self._job_key, type(learner.adapter), identity]
            )
        return self._folders[candidate] / (
            "all-rows.fit" if fold == ALL_ROWS else f"fold-{fold}.fit"
        )

    def read(self, learner: Learner, candidate: int, fold: int) -> Fit | None:
        """Return a saved fit, or None if it is missing, damaged, or lacks what this run needs."""
        job, file = self._job, self._file(learner, candidate, fold)
        content = memoryview(file.read_bytes() if file.exists() else b"")
        if content[:32] != hashlib.sha256(content[32:]).digest():
            return None
        fields, model, test_key, outputs = pickle.loads(content[32:])
        fit = Fit(**fields | {"candidate": candidate})
        tests = job.X_test is not None and job.predicts_new_rows(fold)
        is_stale = tests and (fit.test is None or test_key != self._test_key)
        fit.test = fit.test if tests else None
        if is_stale or job.model_scorers or outputs != job.outputs(learner.outputs):
            if model is None:
                return None
            apply_model(job, FoldModel(learner, *model), fit, job.split(fold)[1])
        elif job.keeps(fold):
            if model is None:
                return None
            fit.model = FoldModel(learner, *model)
        return fit

    def write(self, learner: Learner, fit: Fit) -> None:
        """Save a fit, atomically."""
        file, model = self._file(learner, fit.candidate, fit.fold), fit.model
        state = None if model is None else (model.fitted, model.seen, model.columns)
        try:
            payload = cloudpickle.dumps(
                (
                    vars(replace(fit, model=None)),
                    state,
                    self._test_key,
                    self._job.outputs(learner.outputs),
                )
            )
        except (TypeError, pickle.PicklingError) as error:
            raise TypeError(
                f"The fitted model can't be pickled for the checkpoint ({error}). "
                "Pass keep_models=False to save its predictions alone."
            ) from error
        try:
            file.parent.mkdir(exist_ok=True)
            write_atomically(file, hashlib.sha256(payload).digest(), payload)
        except OSError as error:
            raise OSError(
                error.errno,
                f"Can't write the checkpoint {file}: {error.strerror}. The folds saved so far are "
                "kept, so make room and repeat the call.",
            ) from error
