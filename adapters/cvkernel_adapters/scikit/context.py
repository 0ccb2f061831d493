"""What a scikit-learn fit needs around it, on whichever thread it runs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import sklearn

from cvkernel.contract.seeds import global_seed
from cvkernel.limits import at_most


@dataclass(frozen=True, eq=False)
class FitContext:
    """Holds the caller's scikit-learn `config`, which is per thread and so reaches no worker."""

    sklearn_compat: bool
    config: dict[str, Any] = field(default_factory=sklearn.get_config)

    @property
    def is_routed(self) -> bool:
        """Whether scikit-learn's metadata routing decides which part gets which fit parameter."""
        return bool(self.config["enable_metadata_routing"])

    @contextmanager
    def fitting(self, model: Any, seed: int, threads: int, thread_safe: bool) -> Iterator[None]:
        """Apply the config, the global seeds and the thread limits for one fit."""
        with sklearn.config_context(**self.config), ExitStack() as context:
            if not (self.sklearn_compat or thread_safe):  # such a fit has the process to itself
                context.enter_context(global_seed(seed))
            if threads > 1 and getattr(model, "solver", None) == "lbfgs":
                # Each step wakes three pools, which spin on each other's cores. Keep NumPy's.
                context.enter_context(at_most(1, "blas", folder="scipy.libs"))
                context.enter_context(at_most(1, "openmp"))
            yield
