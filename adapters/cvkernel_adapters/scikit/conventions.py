"""The two ways to run an estimator. The function that the user calls picks one, once."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import sklearn

from cvkernel.contract.seeds import global_seed
from cvkernel.limits import at_most


@dataclass(frozen=True)
class Conventions:
    """What is done for a model, beyond calling its own methods.

    If they `seed`, each fit gets the fold's seed, threads and inner folds wherever the model has
    none. If they `guard`, what would leak or be ignored is refused. If they `adapt`, the model gets
    stop rows, queries, weights, labels and tables in the form that it needs.
    """

    seed: bool
    guard: bool
    adapt: bool

    def seeded(self, seed: int, thread_safe: bool) -> AbstractContextManager[None]:
        """Seed the global generators for a fit that may use them, and so has them to itself."""
        return global_seed(seed) if self.seed and not thread_safe else nullcontext()


OURS = Conventions(seed=True, guard=True, adapt=True)
"""Those of `evaluate` and `search`."""
SCIKIT_LEARN = Conventions(seed=False, guard=False, adapt=False)
"""Those of scikit-learn's names, under which a model runs as scikit-learn would run it."""


@dataclass(frozen=True, eq=False)
class FitContext:
    """Holds the caller's scikit-learn `config`, which is per thread and so reaches no worker."""

    conventions: Conventions
    config: dict[str, Any] = field(default_factory=sklearn.get_config)

    @property
    def is_routed(self) -> bool:
        """Whether scikit-learn's metadata routing decides which part gets which fit parameter."""
        return bool(self.config["enable_metadata_routing"])

    @contextmanager
    def fitting(self, model: Any, seed: int, threads: int, thread_safe: bool) -> Iterator[None]:
        """Apply the config, the global seeds and the thread limits for one fit."""
        with sklearn.config_context(**self.config), ExitStack() as context:
            context.enter_context(self.conventions.seeded(seed, thread_safe))
            if threads > 1 and getattr(model, "solver", None) == "lbfgs":
                # Each step wakes three pools, which spin on each other's cores. Keep NumPy's.
                context.enter_context(at_most(1, "blas", folder="scipy.libs"))
                context.enter_context(at_most(1, "openmp"))
            yield
