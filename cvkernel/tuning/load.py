"""`load`, which opens results and searches."""

import os
from functools import partial
from typing import Any

from cvkernel.results.result import CVResult
from cvkernel.storage import folder
from cvkernel.tuning.result import SearchResult
from cvkernel.tuning.table import parameter_columns, table_of


def load(path: str | os.PathLike[str], *, trust: bool = False) -> CVResult | Any:
    """Read a folder that `CVResult.save` or `SearchResult.save` wrote, as the same kind of object.

    Scores, predictions, the plan and a search's table always load, with no pickle and no framework.
    The models load if their framework is installed and, where that runs code from the folder, if
    `trust` is True. Otherwise `models` and `predict` raise an error that says what is missing.

    Examples
    --------
    >>> import tempfile
    >>> result = cvk.from_predictions([1.5, 2, 3, 4], [1, 2, 3, 4], cvk.make_folds(4, 2))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result.save(folder)
    ...     cvk.load(folder).scores.equals(result.scores)
    True
    """
    if trust is not True and trust:
        raise TypeError(f"trust must be True or False, not {trust!r:.40}.")
    record, search = folder.load_with_search(path, trust)
    if search is None:
        return CVResult(record)
    candidates = search["table"]["params"]
    table = table_of({"params": candidates} | parameter_columns(candidates) | search["table"])
    correct = partial(float, search["corrected_score"])
    best, notes = CVResult(record), tuple(search.get("notes", ()))
    return SearchResult(
        table, search["best_params"], best, search["is_sampled"], correct, None, notes
    )
