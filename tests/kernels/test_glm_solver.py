"""The solver behind fits in step takes SciPy's steps, and its cache follows its source."""

import hashlib
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy import optimize

from cvkernel.kernels.linear import lbfgs, passes

pytestmark = pytest.mark.kernels


def test_an_edit_to_a_helper_renews_the_cache_of_its_kernels():
    names = ("batch", "blocks", "lbfgs", "line_search", "losses", "products", "simd")
    source = "".join(Path(passes.__file__).with_stem(name).read_text("utf-8") for name in names)
    digest = hashlib.sha256(source.encode()).hexdigest()[:12]
    assert digest == passes.HELPERS_DIGEST, f"Set HELPERS_DIGEST to {digest!r}."


@numba.njit
def advance(fits, vectors, loss):
    return lbfgs.advance(fits[0], vectors, loss)


def valley(x):
    return optimize.rosen(x), optimize.rosen_der(x)


def wall(x):
    return np.sum(np.exp(5 * x) - x), 5 * np.exp(5 * x) - 1


def cone(x):
    length = np.sqrt(1e-2 + (x - 40) ** 2)
    return length.sum(), (x - 40) / length


def ripples(x):
    return np.sum(x**2 / 9 + np.sin(7 * x)), 2 * x / 9 + 7 * np.cos(7 * x)


@pytest.mark.parametrize("function", [valley, wall, cone, ripples])
def test_every_point_tried_is_the_one_that_scipy_tries(function):
    for seed in range(25):
        start, expected = np.random.default_rng(seed).normal(size=3), []

        def noted(x, expected=expected):
            expected.append(x.copy())
            return function(x)

        options = {"maxiter": 13, "maxls": 50, "gtol": 1e-4, "ftol": 64 * np.finfo(float).eps}
        found = optimize.minimize(noted, start, jac=True, method="L-BFGS-B", options=options)
        fits, vectors = np.zeros(1, lbfgs.FIELDS), np.zeros((lbfgs.N_VECTORS, 3))
        fits["tol"], fits["max_iter"], vectors[lbfgs.POINT] = 1e-4, 13, start
        tried, status = [], lbfgs.RUNNING
        while status == lbfgs.RUNNING:
            if tried[-1:] != [point := vectors[lbfgs.POINT].tolist()]:  # SciPy reuses the last loss
                tried.append(point)
            loss, vectors[lbfgs.GRADIENT] = function(np.array(point))
            status = advance(fits, vectors, loss)
        np.testing.assert_allclose(tried, expected, rtol=1e-4, atol=1e-6)
        assert (fits["n_iter"][0], status == lbfgs.CONVERGED) == (found.nit, found.success)
