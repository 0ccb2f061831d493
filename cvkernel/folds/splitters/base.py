"""What the classes with scikit-learn's splitter protocol share."""

import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

from cvkernel.data.columns import require_length, require_rows
from cvkernel.data.rows import count_rows
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.splitters.protocol import CrossValidator
from cvkernel.kernels.jit import Array

_UNCHANGED = "$UNCHANGED$"
"""How scikit-learn marks a request that is left as it is."""


class Splitter(CrossValidator, ABC):
    """A scheme for making folds, which scikit-learn accepts as `cv=`."""

    n_splits: int
    _needs_y: ClassVar[bool] = False

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield the `(train, test)` row positions of each fold."""
        if y is None and self._needs_y:
            raise TypeError(f"{type(self).__name__}.split needs y, the classes to spread.")
        self._warn_of(groups)
        return self._split(X, y, groups)

    def _split(self, X: Any, y: Any, groups: Any) -> Iterator[tuple[Array, Array]]:
        yield from self._pairs(self._count_rows(X, y, groups), y, groups)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's metadata routing whether `split` wants `groups`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        if isinstance(self, UsesGroups):
            request.split.add_request(param="groups", alias=self._groups_request)
        return request

    @abstractmethod
    def _pairs(self, n_rows: int, y: Any, groups: Any) -> Iterator[tuple[Array, Array]]: ...

    def _count_rows(self, X: Any, y: Any, groups: Any) -> int:
        n_rows = count_rows(X)
        require_rows(n_rows, "X")
        for name, values in (("y", y), ("groups", groups)):
            if values is not None:
                require_length(count_rows(values, name), name, n_rows, "X")
        return n_rows

    def _warn_of(self, groups: Any) -> None:
        if groups is not None and not isinstance(self, UsesGroups):
            warnings.warn(f"{type(self).__name__} ignores groups.", stacklevel=3)

    def __repr__(self) -> str:
        names = sorted(inspect.signature(type(self)).parameters)
        listed = ", ".join(f"{name}={getattr(self, name, None)!r}" for name in names)
        return f"{type(self).__name__}({listed})"


class UsesGroups:
    """A splitter that needs `groups`, and asks scikit-learn's metadata routing for them."""

    _groups_request: bool | str | None = True

    def set_split_request(self, *, groups: bool | str | None = _UNCHANGED) -> Self:
        """Say whether `split` wants `groups`, or under which other name."""
        from sklearn import get_config
        from sklearn.utils.metadata_routing import MetadataRequest

        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_split_request needs sklearn.set_config(enable_metadata_routing=True)."
            )
        if groups != _UNCHANGED:
            MetadataRequest(type(self).__name__).split.add_request(param="groups", alias=groups)
            self._groups_request = groups
        return self


class PartitionSplitter(Splitter):
    """A splitter that gives each row one fold, and so can make a plan with no index arrays."""

    def plan(self, X: Any, y: Any = None, groups: Any = None) -> FoldPlan:
        """Return the folds as a `FoldPlan`."""
        self._warn_of(groups)
        plan = self._plan(self._count_rows(X, y, groups), y, groups)
        return replace(plan, scheme=f"{type(self).__name__}, {plan.scheme}")

    def _pairs(self, n_rows: int, y: Any, groups: Any) -> Iterator[tuple[Array, Array]]:
        return iter(self._plan(n_rows, y, groups))

    @abstractmethod
    def _plan(self, n_rows: int, y: Any, groups: Any) -> FoldPlan: ...
