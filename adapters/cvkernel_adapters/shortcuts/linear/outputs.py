"""The models whose fit to several outputs is the same as a fit to each."""

from cvkernel.contract.learner import Learner
from cvkernel_adapters.shortcuts.linear.moments import ridge
from cvkernel_adapters.shortcuts.linear.moments.pca import PCA
from cvkernel_adapters.shortcuts.linear.moments.scaler import SCALER
from cvkernel_adapters.shortcuts.matching.declaration import Declaration

_LEAST_SQUARES = Declaration("outputs", (SCALER.takes, PCA.takes, ridge.SOLVER.takes))
"""No step looks at the targets, and each output is another right-hand side of one system."""


def fits_outputs_apart(learner: Learner) -> bool:
    """Tell whether a regressor's outputs are sure to have no effect on each other."""
    return learner.task == "regression" and _LEAST_SQUARES.take(learner) is not None
