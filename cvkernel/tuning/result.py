"""What a search returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cvkernel.analysis.report import Report, number, report
from cvkernel.plots.search import search_scores
from cvkernel.results.result import CVResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class SearchResult:
    """The outcome of `search`.

    Attributes
    ----------
    table
        A row per candidate, in the order given: its `params`, the mean and standard deviation of
        each metric, its `rank`, and its `status`, which is "complete", "dropped" or "failed".
    best_params, best
        The winner by the first metric, and its `CVResult`.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> grid = {"constant": [0, 2.5]}
    >>> found = cvk.search(DummyRegressor(strategy="constant"), grid, [[0]] * 10, [2, 3] * 5)
    >>> found.best_params, found.table["mean_mae"].tolist()
    ({'constant': 2.5}, [2.5, 0.5])
    """

    table: pd.DataFrame
    best_params: dict[str, Any]
    best: CVResult
    correct: Callable[[], float]

    @property
    def best_score(self) -> float:
        """The winner's mean score, which is optimistic because it was picked for being high."""
        return float(
            self.table[f"mean_{self.best.record.scorers[0].name}"].iloc[self.table["rank"].argmin()]
        )

    @cached_property
    def corrected_score(self) -> float:
        """The score to expect from the winner on new rows. It is computed on first use."""
        # Selection can only have flattered the winner, so anything beyond its score is noise.
        cap = np.minimum if self.best.record.scorers[0].greater_is_better else np.maximum
        return float(cap(self.correct(), self.best_score))

    def summary(self) -> Report:
        """Report the best candidates, the corrected score, and any failures."""
        name, table = self.best.record.scorers[0].name, self.table
        top = table.sort_values("rank", kind="stable").head(_SHOWN)
        rows = [
            [_label(params), str(rank), f"{number(mean)} ± {number(std)}", str(folds), status]
            for params, rank, mean, std, folds, status in zip(
                *(
                    top[c]
                    for c in ("params", "rank", f"mean_{name}", f"std_{name}", "folds", "status")
                ),
                strict=True,
            )
        ]
        counts = ", ".join(
            f"{n:,} {status}" for status, n in table["status"].value_counts().items()
        )
        failed = table[table["status"] == "failed"]
        notes = [
            f"{_label(p)}: {e}" for p, e in zip(failed["params"], failed["error"], strict=True)
        ][:_SHOWN]
        notes += [f"Shared work: {shortcut}." for shortcut in table["shortcut"].dropna().unique()]
        lines = [
            str(self.best.plan),
            f"Best {name} {number(self.best_score)}, "
            f"or {number(self.corrected_score)} corrected for the selection",
        ]
        header = ["parameters", "rank", f"{name}, mean ± std", "folds", "status"]
        return report(
            f"Search over {self.best.record.training.model}: {counts}",
            lines,
            [header, *rows],
            notes,
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the candidates' scores, best first."""
        scorer, table = self.best.record.scorers[0], self.table
        means, spreads = (table[f"{what}_{scorer.name}"].to_numpy() for what in ("mean", "std"))
        labels, complete = (
            [*map(_label, table["params"])],
            (table["status"] == "complete").to_numpy(),
        )
        return search_scores(
            labels, means, spreads, complete, scorer.name, scorer.greater_is_better, ax
        )

    def __getstate__(self) -> dict[str, Any]:
        # The candidates' predictions may be in a temporary file, so only their verdict travels.
        return vars(self) | {"corrected_score": self.corrected_score, "correct": None}

    def __repr__(self) -> str:
        return f"<SearchResult: {len(self.table):,} candidates, best {_label(self.best_params)}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _label(params: dict[str, Any]) -> str:
    shown = (
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in params.items()
    )
    return " ".join(", ".join(shown).split()) or "defaults"
