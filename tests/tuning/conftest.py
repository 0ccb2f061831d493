import pytest

from tests.tuning.made import FITS


@pytest.fixture(autouse=True)
def no_earlier_fits():
    FITS.clear()
