"""The models that are solved from sums over their training rows, and the steps before them."""

from cvkernel_adapters.shortcuts.linear.moments import (
    count_bayes,
    discriminant,
    gaussian_bayes,
    lasso,
    leave_one_out,
    pls,
    ridge,
    wide_ridge,
)
from cvkernel_adapters.shortcuts.linear.moments.driver import from_moments
from cvkernel_adapters.shortcuts.linear.moments.pca import PCA, PREFIXES
from cvkernel_adapters.shortcuts.linear.moments.scaler import SCALER
from cvkernel_adapters.shortcuts.matching.declaration import Declaration

DECLARATIONS: tuple[Declaration, ...] = (
    *leave_one_out.DECLARATIONS,
    from_moments(SCALER, PCA, ridge.SOLVER),
    from_moments(SCALER, wide_ridge.SOLVER),
    from_moments(SCALER, PCA, lasso.SOLVER),
    from_moments(SCALER, PCA, discriminant.SOLVER),
    from_moments(SCALER, pls.SOLVER),
    from_moments(SCALER, gaussian_bayes.SOLVER),
    count_bayes.DECLARATION,
    PREFIXES,
)
