"""A quick sample of the differential test. `make test-wide` runs thousands of draws."""

from collections import Counter

import pytest

from cvkernel_adapters.scikit.adapter import SklearnAdapter
from tests.differential.comparison import compare, make_draw
from tests.differential.models import Drawn, shallow


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_draws_equal_the_plain_loop(first):
    outcomes = Counter()
    for seed in range(first, first + 20):
        draw = make_draw(seed)
        try:
            outcomes[compare(draw)] += 1
        except Exception as error:
            error.add_note(f"seed {seed}: {draw}")
            raise
    assert outcomes["equal"] >= 10


def test_the_comparison_can_fail(monkeypatch):
    draw = next(
        d for d in map(make_draw, range(99)) if not d.classes and d.drawn.inputs == "numbers"
    )
    draw.drawn, draw.interface, draw.n_jobs = (
        Drawn(shallow(False).set_params(random_state=0, criterion="absolute_error")),
        "evaluate",
        1,
    )
    assert compare(draw) == "equal"
    monkeypatch.setattr(
        SklearnAdapter, "predict_fitted", lambda _, fitted, X: fitted.predict(X) * 1.000001
    )
    with pytest.raises(AssertionError, match="stored values differ"):
        compare(draw)
