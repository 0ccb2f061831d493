"""Draw a search from its table."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cvkernel.data.options import require_choice
from cvkernel.metrics.scorer import Scorer
from cvkernel.plots.search import open_panels, search_effect, search_progress, search_scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def label(params: Mapping[str, Any]) -> str:
    """Describe a candidate in one line."""
    shown = (
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in params.items()
    )
    return " ".join(", ".join(shown).split()) or "defaults"


def draw_search(
    table: pd.DataFrame, scorer: Scorer, main: str, of: str | None, ax: "Axes | None"
) -> "Axes":
    """Draw the panel `of`, or else the `main` one and, without an `ax`, all the effects."""
    candidates = table["params"].tolist()
    names = list(dict.fromkeys(name for params in candidates for name in params))
    require_choice(of, "of", ("ranking", "progress", *names, None))
    varied = [name for name in names if len({repr(p.get(name)) for p in candidates}) > 1]
    short = short_names(candidates)
    means = table[f"mean_{scorer.name}"].to_numpy(float)
    estimates = table["estimate"].to_numpy(float)
    complete = (table["status"] == "complete").to_numpy()
    metric = scorer.name, scorer.greater_is_better

    def effect(name: str, panel: "Axes | None") -> "Axes":
        rows = np.flatnonzero([name in params for params in candidates])
        values = [candidates[row][name] for row in rows]
        return search_effect(short[name], values, estimates[rows], complete[rows], *metric, panel)

    if of is not None and of in names:
        return effect(of, ax)
    if of is None and ax is None and varied:
        ax, panels = open_panels(len(table) * (main == "ranking"), len(varied))
        for name, panel in zip(varied, panels, strict=True):
            effect(name, panel)
    if (of or main) == "progress":
        return search_progress(estimates, complete, *metric, ax)
    labels = [label({short[n]: p[n] for n in varied or names if n in p}) for p in candidates]
    return search_scores(
        labels, means, table[f"std_{scorer.name}"].to_numpy(), complete, *metric, ax
    )


def short_names(candidates: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Leave out the names of a pipeline's steps, where the rest is enough to tell."""
    names = list(dict.fromkeys(name for params in candidates for name in params))
    ends = [name.rpartition("__")[2] for name in names]
    return {
        name: end if ends.count(end) == 1 else name for name, end in zip(names, ends, strict=True)
    }
