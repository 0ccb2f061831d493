import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import cvkernel as cvk
from tests.tuning.made import NOISE, ROWS, Offset

matplotlib.use("Agg")
LONG = "a_hyperparameter_whose_name_goes_on_and_on_" * 3


class Anything(Offset):
    def with_params(self, params):
        return Offset(params["step__shift"])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_progress_and_effects_show_the_table():
    found = cvk.search(Offset(), {"shift": stats.loguniform(0.01, 9)}, ROWS, NOISE, n_trials=12)
    table = found.table
    best = table["mean_mae"].where(table["status"] == "complete").cummin().ffill()
    np.testing.assert_array_equal(found.plot().lines[-1].get_ydata(), best)
    effect = found.plot(of="shift")
    drawn = {tuple(point) for line in effect.lines for point in line.get_xydata()}
    assert drawn == set(zip(table["param_shift"], table["estimate"], strict=True))
    assert effect.get_xscale() == "log"
    with pytest.raises(ValueError, match="'progress', 'shift'"):
        found.plot(of="tilt")


@pytest.mark.filterwarnings("error")
def test_long_names_leave_room_for_the_panels():
    grid = {"step__shift": [0, 1], f"step__{LONG}": [LONG, "$x^$"], LONG[::-1]: [None, (1, 2)]}
    figure = cvk.search(Anything(), grid, ROWS, NOISE, cv=2).plot().figure.figure
    figure.canvas.draw()
    assert len(figure.axes) == 4
    for ax in figure.axes:
        assert min(ax.bbox.width / 1.8, ax.bbox.height) > figure.dpi
        whole = ax.get_tightbbox()
        assert -1 < whole.x0 < whole.x1 < figure.bbox.width + 1
