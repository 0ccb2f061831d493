"""Pass for one of scikit-learn's splitters, without the second that it takes to import them."""

import sys
from typing import ClassVar


class CrossValidator:
    """Counts as an instance of the abstract class that `_sklearn_base` names, if any.

    Libraries such as MAPIE check that. Whoever does has imported the class, and `isinstance` reads
    `__class__` first, so that is the moment to register, whatever the order of the imports.
    """

    _sklearn_base: ClassVar[str | None] = "BaseCrossValidator"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        module = sys.modules.get("sklearn.model_selection")
        if module and (base := vars(module).get(self._sklearn_base or "")):
            base.register(type(self))
        return type(self)
