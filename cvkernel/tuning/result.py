"""What a search returns."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from cvkernel.analysis.notebook_text import Report, number, report
from cvkernel.analysis.summary import BASES
from cvkernel.analysis.uncertainty.design import with_metric_traits
from cvkernel.contract.shortcut import ADVICE
from cvkernel.record.run import Record
from cvkernel.results.result import CVResult
from cvkernel.storage import folder
from cvkernel.tuning.figure import draw_search, label, short_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class SearchResult:
    """The outcome of `search`.

    Attributes
    ----------
    table
        A row per candidate, in the order given or drawn: its `params`, the mean and standard
        deviation of each metric, its `rank`, and its `status`, which is "complete", "dropped",
        "stopped", "pruned", "infeasible" or "failed". On small or uneven folds, the score that
        leads a result's summary stands in for the mean, and there is no standard deviation.
    best_params, best
        The winner by the first metric, and its `CVResult`.
    is_sampled
        Whether the candidates were drawn from a space.
    notes
        How the winner was chosen, if not by its score alone, and which of its values lie at the
        edge of their range.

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
    is_sampled: bool = False
    correct: Callable[[], float] | None = None
    make_blend: Callable[[str], Record] | None = None
    notes: tuple[str, ...] = ()

    @property
    def best_score(self) -> float:
        """The winner's score, which is optimistic because it was picked for being high."""
        return float(
            self.table[f"mean_{self.best.record.scorers[0].name}"].iloc[self.table["rank"].argmin()]
        )

    @cached_property
    def corrected_score(self) -> float:
        """The score to expect from the winner on new rows. It is computed on first use.

        It is NaN for a sampled search, whose sampler has learnt from all rows. Nest a `TunedModel`.
        """
        if self.correct is None:
            return math.nan
        # Selection can only have flattered the winner, so anything beyond its score is noise.
        cap = np.minimum if self.best.record.scorers[0].greater_is_better else np.maximum
        return float(cap(self.correct(), self.best_score))

    def predict(self, X: Any) -> Any:
        """Predict with the winner, as `best.predict` does."""
        return self.best.predict(X)

    def predict_proba(self, X: Any) -> Any:
        """Predict probabilities with the winner, as `best.predict_proba` does."""
        return self.best.predict_proba(X)

    def blend(self, method: Literal["fitted", "mean", "rank"] = "mean") -> CVResult:
        """Blend the best candidates that ran all folds, with no refit. `method` is as for `blend`.

        There are five, or the better half of a small search.
        Each fold is scored with members and weights that were chosen without its rows. After
        sampling or racing no such choice exists, so the blend's scores are NaN.
        """
        if self.make_blend is None:
            raise ValueError(
                "A saved search has only the winner's predictions. Call blend() before saving, "
                "and save the blend in a folder of its own."
            )
        return CVResult(self.make_blend(method))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table and the winner's result to a folder, which `cvk.load` reads."""
        columns = {
            name: column.tolist()
            for name, column in self.table.items()
            if not str(name).startswith("param_")
        }
        search = {
            "table": columns,
            "best_params": self.best_params,
            "is_sampled": self.is_sampled,
            "corrected_score": self.corrected_score,
            "notes": list(self.notes),
        }
        folder.save(with_metric_traits(self.best.record), path, search)

    def summary(self) -> Report:
        """Report the best candidates, the corrected score, and any failures."""
        name, table = self.best.record.scorers[0].name, self.table
        top = table.sort_values("rank", kind="stable").head(_SHOWN)
        short = short_names(table["params"])
        rows = [
            [
                str(row["rank"]),
                _score_text(row, name),
                str(row["folds"]),
                row["status"],
                label({short[n]: v for n, v in row["params"].items()}),
            ]
            for _, row in top.iterrows()
        ]
        counts = ", ".join(
            f"{n:,} {status}" for status, n in table["status"].value_counts().items()
        )
        failed = table[table["status"] == "failed"]
        notes = [
            f"{label(p)}: {e}" for p, e in zip(failed["params"], failed["error"], strict=True)
        ][:_SHOWN]
        notes += self.notes
        if shared := dict.fromkeys(
            n for names in table["shortcut"].dropna() for n in names.split(", ")
        ):
            notes.append(f"Shared work: {', '.join(shared)}.")
        notes += [note for note in self.best.record.training.notes if note.startswith(ADVICE)]
        verdict = (
            "which is optimistic. For a fair score, evaluate a TunedModel"
            if math.isnan(self.corrected_score)
            else f"or {number(self.corrected_score)} corrected for the selection"
        )
        lines = [str(self.best.plan), f"Best {name} {number(self.best_score)}, {verdict}"]
        record = self.best.record
        how = BASES.get(record.scored_rows.basis(record.scorers[0]), "mean ± std")
        how = how if table[f"std_{name}"].isna().all() else "mean ± std"  # as it was saved
        header = ["rank", f"{name}, {how}", "folds", "status", "parameters"]
        return report(
            f"Search over {self.best.record.training.model}: {counts}",
            lines,
            [header, *rows],
            notes,
            left=(3, 4),
        )

    def plot(self, ax: "Axes | None" = None, *, of: str | None = None) -> "Axes":
        """Draw the search, with a panel below for the effect of each hyperparameter.

        `of` asks for one panel: "ranking", "progress" or a hyperparameter's name. On your own
        `ax` the default is the main panel: a grid's ranking, or a sampled search's progress.
        """
        main = "progress" if self.is_sampled else "ranking"
        return draw_search(self.table, self.best.record.scorers[0], main, of, ax)

    def __getstate__(self) -> dict[str, Any]:
        # The candidates' predictions may be in a temporary file, so only their verdict travels.
        verdict = {"corrected_score": self.corrected_score, "correct": None, "make_blend": None}
        return vars(self) | verdict

    def __repr__(self) -> str:
        return f"<SearchResult: {len(self.table):,} candidates, best {label(self.best_params)}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _score_text(row: "pd.Series[Any]", name: str) -> str:
    """A mean over some folds can't be read beside the winner's, but the estimate can."""
    if row["status"] != "complete":
        return "" if math.isnan(row["estimate"]) else f"about {number(row['estimate'])}"
    mean, std = row[f"mean_{name}"], row[f"std_{name}"]
    return number(mean) if math.isnan(std) else f"{number(mean)} ± {number(std)}"
