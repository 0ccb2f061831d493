"""`load`."""

import os

from cvkernel.results.result import CVResult
from cvkernel.storage import folder


def load(path: str | os.PathLike[str], *, trust: bool = False) -> CVResult:
    """Read a folder that `CVResult.save` wrote.

    Scores, predictions and the plan always load, with no pickle and no framework. The models load
    if their framework is installed and, where that runs code from the folder, if `trust` is True.
    Otherwise `models` and `predict` raise an error that says what is missing.

    Examples
    --------
    >>> import tempfile
    >>> result = cvk.from_predictions([1.5, 2, 3, 4], [1, 2, 3, 4], cvk.make_folds(4, 2))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result.save(folder)
    ...     cvk.load(folder).scores.equals(result.scores)
    True
    """
    return CVResult(folder.load(path, trust))
