"""`ablate`: test whether adding or dropping columns changes a model's score."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.contract.adapter import FitError
from cvkernel.contract.plugins import adapt
from cvkernel.data.options import require_count, require_share
from cvkernel.engine.evaluate import options_of
from cvkernel.engine.many import report_failures
from cvkernel.engine.progress import Progress
from cvkernel.kernels.jit import Array
from cvkernel.stats.intervals import holm
from cvkernel.tuning.ablation.evidence import UNKNOWN, Evidence, weigh
from cvkernel.tuning.ablation.ideas import Columns, read_ideas
from cvkernel.tuning.ablation.paired_runs import PairedRuns

_NOT_TAKEN = ("X_test", "final", "keep_models", "train_score")


def ablate(
    model: Any,
    X: Any,
    y: Any,
    *,
    add: Any = None,
    drop: Any = None,
    max_seeds: int = 10,
    level: float = 0.95,
    **options: Any,
) -> pd.DataFrame:
    """Test ideas for columns, each against the baseline: `X` without any of the `add` columns.

    Each idea is run with the baseline's folds and seeds: two seeds at first, and more while they
    could change its verdict. If `cv` is a number, each seed also shuffles the folds anew. Added
    columns that seem a gain must also beat a shuffled copy of themselves, since even noise helps
    some models.

    Parameters
    ----------
    model, X, y, **options
        As for `evaluate`. `X` is a table or a 2-D array, with the columns of all the ideas. The
        first metric of `scoring` decides.
    add
        A dict with each idea's columns, or a list of columns that are an idea each. An array's
        columns go by position.
    drop
        Likewise for columns to leave out of the baseline, or "each", which is the default if there
        is no `add`.
    max_seeds
        The most seeds for one idea.
    level
        The level of the intervals, and of all the verdicts together.

    Returns
    -------
    DataFrame
        A row per idea, best first. `difference` is its score less the baseline's. `low`, `high` and
        `p_value` allow for the noise of both rows and seeds, and `p_adjusted` also for the number
        of ideas (Holm). By that, the `verdict` is "gain", "loss" or "unclear", unless a fit
        "failed". `fits` counts the fold models that it took.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "c"])
    >>> y = X["a"] + X["b"] + np.random.default_rng(1).normal(size=200)
    >>> cvk.ablate(Ridge(), X, y, add=["b", "c"])["verdict"].to_dict()
    {'b': 'gain', 'c': 'unclear'}
    """
    for name in options.keys() & _NOT_TAKEN:
        raise TypeError(f"ablate only compares validation scores, so it takes no {name}.")
    max_seeds, level = require_count(max_seeds, "max_seeds", 2), require_share(level, "level")
    settings = options_of(options)
    baseline, ideas = read_ideas(X, add, drop)
    runs = PairedRuns(adapt(model), X, y, settings, baseline, ideas)
    sign, errors = 1 if runs.scorer.greater_is_better else -1, dict[Any, Exception]()
    controls = {name: columns.with_new_shuffled(baseline) for name, columns in ideas.items()}

    def race(name: Any, rival: Columns) -> Evidence:
        progress.describe(str(name))
        try:
            for n_seeds in range(2, max_seeds + 1):
                ours, theirs = (runs.scores(c, n_seeds, progress) for c in (ideas[name], rival))
                evidence = weigh(ours, theirs, runs.n_units, runs.n_rows)
                if not evidence.is_in_doubt(1 - (1 - level) / len(ideas), max_seeds):
                    break
        except FitError as error:
            errors[name] = error
            return UNKNOWN
        return evidence

    with closing(Progress(settings.progress, None)) as progress:
        runs.scores(baseline, 2, progress)  # whose failure is no idea's fault
        found = {name: race(name, baseline) for name in ideas}
        p_values = np.array([evidence.p_value for evidence in found.values()])
        for place, (name, adjusted) in enumerate(zip(ideas, holm(p_values), strict=True)):
            if (
                adjusted < 1 - level
                and sign * found[name].difference > 0
                and controls[name].shuffled
            ):
                control = race(name, controls[name])
                own = control.p_value if sign * control.difference > 0 else 1
                p_values[place] = max(p_values[place], own)
    report_failures(errors, "idea", are_all=len(errors) == len(ideas))
    table = _table(found, p_values, level, sign)
    table.insert(0, "change", ["add" if controls[name].shuffled else "drop" for name in ideas])
    table.loc[[name in errors for name in ideas], "verdict"] = "failed"
    made = {columns: runs.n_fits * len(scores) for columns, scores in runs.made.items()}
    table["fits"] = [sum(made.get(c, 0) for c in {ideas[name], controls[name]}) for name in ideas]
    table.attrs.update(
        metric=runs.scorer.name,
        greater_is_better=runs.scorer.greater_is_better,
        level=level,
        baseline=float(np.mean(runs.made[baseline], axis=0)[0]),
        fits=sum(made.values()),
    )
    return table.sort_values("difference", ascending=sign < 0, kind="stable")


def _table(found: Mapping[Any, Evidence], p_values: Array, level: float, sign: int) -> pd.DataFrame:
    difference, reach = np.array(
        [(each.difference, each.reach(level)) for each in found.values()]
    ).T
    adjusted, direction = holm(p_values), np.where(sign * difference > 0, "gain", "loss")
    columns = {
        "difference": difference,
        "low": difference - reach,
        "high": difference + reach,
        "p_value": p_values,
        "p_adjusted": adjusted,
        "verdict": np.where(adjusted < 1 - level, direction, "unclear"),
    }
    return pd.DataFrame(columns, pd.Index(list(found), name="idea", tupleize_cols=False))
