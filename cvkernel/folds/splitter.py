"""What the classes with scikit-learn's splitter protocol share."""

import inspect
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

from cvkernel.data.columns import require_length, require_rows
from cvkernel.data.rows import count_rows
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.jit import Array


class Splitter(ABC):
    """A scheme for making folds, which scikit-learn accepts as `cv=`."""

    n_splits: int
    _uses_groups: ClassVar[bool] = False
    _groups_request: bool | str | None = True

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield the `(train, test)` row positions of each fold."""
        yield from self._pairs(self._count_rows(X, y, groups), y, groups)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's metadata routing whether `split` wants `groups`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        if self._uses_groups:
            request.split.add_request(param="groups", alias=self._groups_request)
        return request

    def set_split_request(self, *, groups: bool | str | None = True) -> "Splitter":
        """Ask scikit-learn's metadata routing for `groups`, perhaps under another name."""
        self._groups_request = groups
        return self

    @abstractmethod
    def _pairs(self, n_rows: int, y: Any, groups: Any) -> Iterator[tuple[Array, Array]]: ...

    def _count_rows(self, X: Any, y: Any, groups: Any) -> int:
        n_rows = count_rows(X)
        require_rows(n_rows, "X")
        for name, values in (("y", y), ("groups", groups)):
            if values is not None:
                require_length(count_rows(values, name), name, n_rows, "X")
        if groups is not None and not self._uses_groups:
            warnings.warn(f"{type(self).__name__} ignores groups.", stacklevel=3)
        return n_rows

    def __repr__(self) -> str:
        names = sorted(inspect.signature(type(self)).parameters)
        listed = ", ".join(f"{name}={getattr(self, name, None)!r}" for name in names)
        return f"{type(self).__name__}({listed})"


class PartitionSplitter(Splitter):
    """A splitter that gives each row one fold, and so can make a plan with no index arrays."""

    def plan(self, X: Any, y: Any = None, groups: Any = None) -> FoldPlan:
        """Return the folds as a `FoldPlan`."""
        plan = self._plan(self._count_rows(X, y, groups), y, groups)
        return replace(plan, scheme=f"{type(self).__name__}, {plan.scheme}")

    def _pairs(self, n_rows: int, y: Any, groups: Any) -> Iterator[tuple[Array, Array]]:
        return iter(self._plan(n_rows, y, groups))

    @abstractmethod
    def _plan(self, n_rows: int, y: Any, groups: Any) -> FoldPlan: ...
