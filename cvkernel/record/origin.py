"""What made a result, and when, as plain JSON values. It is taken down as the result is made."""

import inspect
import platform
import sys
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from cvkernel.contract.fold import EarlyStopping
from cvkernel.contract.function import FunctionAdapter
from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner
from cvkernel.contract.seed_average import SeedAverage
from cvkernel.record.parameters import parameters_of, plain
from cvkernel.record.tuning import is_search, tuning_of

Origin = dict[str, Any]

_ALWAYS = ("cvkernel", "numpy", "pandas", "scipy", "numba")
_FRAMEWORKS = (
    *("sklearn", "catboost", "lightgbm", "xgboost", "statsmodels"),
    *("keras", "jax", "tensorflow", "torch", "lightning", "transformers"),
)
_INSTALLED_AS = {"sklearn": "scikit-learn", "imblearn": "imbalanced-learn"}


def stamp(packages: Iterable[str] = ()) -> Origin:
    """Return the date, and the versions of our dependencies and of the `packages` in use."""
    versions = {_INSTALLED_AS.get(name, name): _version(name) for name in (*_ALWAYS, *packages)}
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"python": platform.python_version()}
        | {name: version for name, version in versions.items() if version},
    }


def origin_of(
    learner: Learner, job: Job, models: Iterable[Any] = (), *, by_partners: bool
) -> Origin:
    """Describe a model's run, in which it may have stopped early `by_partners`.

    The fold `models`, if they were kept, tell what any search inside them chose.
    """
    adapter, n_rows = learner.adapter, job.plan.n_rows - job.n_extra
    params = parameters_of(adapter.function if isinstance(adapter, FunctionAdapter) else adapter)
    attributes = getattr(adapter, "__dict__", {})
    if attributes.get("offset") is not None:  # a booster's adapter gives only the model's own
        params.setdefault("offset", attributes["offset"])
    parts = [attributes.get("model", adapter), *params.values()]
    tuning = tuning_of(models) if any(map(is_search, [adapter, *parts])) else None
    searched = tuple(f"__{name}" for name in (tuning or {}).get("chosen", ()))
    params |= {name: "<tuned>" for name in params if name.endswith(searched)}
    return stamp(_packages(parts)) | {
        "params": plain_values(params, n_rows),
        "tuning": tuning,
        "seed": job.seed,
        "options": {
            "final": job.final,
            "early_stopping": _stopping(learner, job, by_partners),
            "fit_params": plain_values(job.params, n_rows),
            "extra_rows": int(job.n_extra),
            "weighted_fits": job.weights is not None,
            **({} if job.window is None else {"window_rows": len(job.window)}),
            **({"n_seeds": len(learner.members)} if isinstance(learner, SeedAverage) else {}),
        },
    }


def _stopping(learner: Learner, job: Job, by_partners: bool) -> dict[str, Any] | None:
    if not learner.stops_early:
        return None
    if by_partners or job.stopping == "scored_fold":
        rule = "partner" if by_partners else "scored_fold"
        return {"rule": rule, "holdout": None, "refit": by_partners}
    given = EarlyStopping() if isinstance(job.stopping, str) else job.stopping
    refit = bool(given.refit) and learner.can_refit
    return {"rule": "holdout", "holdout": float(given.holdout), "refit": refit}


def plain_values(params: Mapping[str, Any], n_rows: int | None = None) -> dict[str, Any]:
    """Return named values as JSON data, however many they are."""
    return {str(name): plain(value, n_rows) for name, value in params.items()}


def _version(package: str) -> str | None:
    """Read the version of the code that is running, which may no longer be the installed one."""
    version = getattr(sys.modules.get(package), "__dict__", {}).get("__version__")
    return str(version) if isinstance(version, str) else None


def _packages(parts: list[Any]) -> list[str]:
    """Name the packages of a model and its parameters. The user's own code may use any."""
    code = [parts[0], *filter(_is_code, parts[1:])]
    kinds = {base for part in code for base in type(part).__mro__}
    found = {_package(each) for each in (*kinds, *code)}
    is_known = all(_version(_package(part)) and _package(part) != "cvkernel" for part in code)
    return sorted(found if is_known else found.union(_FRAMEWORKS))


def _is_code(value: Any) -> bool:
    return hasattr(type(value), "fit") or inspect.isfunction(value) or isinstance(value, partial)


def _package(value: Any) -> str:
    home = value if isinstance(value, type) or inspect.isfunction(value) else type(value)
    return str(home.__module__).partition(".")[0]
