"""What the audit reports."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from cvkernel.data.wording import listed
from cvkernel.kernels.jit import Array

Kind = Literal["duplicates", "groups", "entity", "giveaway", "time", "space", "rare_class", "drift"]


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """One reason to doubt the scores of a plan. It prints as its message and its fix.

    Attributes
    ----------
    kind
        "duplicates", "groups", "entity", "giveaway", "time", "space", "rare_class" or "drift".
    message, fix
        What was found, and what to do about it.
    column
        The name or position of the column at fault, if there is one. For "space", both coordinates.
    rows
        The positions of the rows at fault. Empty where it is all of them.

    Examples
    --------
    >>> print(cvk.Finding("giveaway", "Column 'paid' nearly gives the target.", "Drop it.", "paid"))
    Column 'paid' nearly gives the target. Drop it.
    """

    kind: Kind
    message: str
    fix: str
    column: Any = None
    rows: Array = field(default_factory=lambda: np.empty(0, np.intp))

    def __str__(self) -> str:
        return f"{self.message} {self.fix}"

    def __repr__(self) -> str:
        return f"<Finding {self.kind}: {self}>"


def name_rows(rows: Array) -> str:
    """List the first few row positions."""
    return f"row{'s' * (len(rows) > 1)} {listed(rows, 5, str)}"
