import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cvkernel.kernels.metrics.selection import upper_quantiles

pytestmark = pytest.mark.kernels

NUMBERS = st.sampled_from([0.0, 0.1, 0.2, 0.3, 1.0, -1.0, 1e17]) | st.floats(-1e6, 1e6)


@given(st.data(), st.lists(st.integers(0, 12), min_size=1, max_size=6).filter(any))
def test_quantiles_equal_those_of_all_the_sums(data, sizes):
    values = np.concatenate([np.sort(data.draw(arrays(float, n, elements=NUMBERS))) for n in sizes])
    weights = data.draw(arrays(float, len(values), elements=st.sampled_from([1, 0.5, 0.25])))
    centres = data.draw(arrays(float, (4, len(sizes)), elements=NUMBERS))
    spare = data.draw(st.integers(0, 4 * len(values))) / 4
    found = upper_quantiles(
        centres, values, np.cumsum([0, *sizes]), np.cumsum([0, *weights]), spare
    )
    for sums, quantile in zip(centres.repeat(sizes, axis=1) + values, found, strict=True):
        assert quantile == min(s for s in sums if weights[sums > s].sum() <= spare)


def test_many_rows_on_threads_are_exact():
    rng = np.random.default_rng(0)
    values, centres = np.sort(rng.random((10, 20))).ravel(), rng.normal(size=(5000, 10))
    found = upper_quantiles(centres, values, np.arange(0, 201, 20), np.arange(201), 19.5)
    np.testing.assert_array_equal(found, np.sort(centres.repeat(20, axis=1) + values)[:, -20])


@pytest.mark.parametrize(("centre", "value"), [(np.nan, 1), (1, np.nan), (-np.inf, np.inf)])
def test_sums_without_an_order_are_refused(centre, value):
    with pytest.raises(ValueError, match="NaN or infinity"):
        upper_quantiles(np.array([[centre]]), np.array([value]), np.arange(2), np.arange(2), 0)
