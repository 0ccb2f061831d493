"""A seeded model is scikit-learn's own. Set HYPOTHESIS_EXAMPLES=1000 to draw 6,000 tables."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import model_selection

import cvkernel as cvk
from tests.adapters.shortcuts.trees.same_trees import (
    assert_same,
    draw_model,
    draw_table,
    draw_targets,
    needs_release,
)

pytestmark = [needs_release, pytest.mark.kernels, pytest.mark.filterwarnings("ignore::UserWarning")]
FAMILIES = (
    "DecisionTree",
    "ExtraTree",
    "RandomForest",
    "ExtraTrees",
    "GradientBoosting",
    "AdaBoost",
)


def compare(family, seed):
    rng = np.random.default_rng(seed)
    n_rows, has_classes = rng.choice([12, 40, 200, 1200]), rng.random() < 0.6
    X, signal = draw_table(rng, n_rows, missing="Boost" not in family)
    y, model = draw_targets(rng, signal, has_classes), draw_model(rng, family, has_classes)
    weights = [None, None, rng.integers(0, 4, n_rows) * 1.0, rng.random(n_rows)][rng.integers(4)]
    options = {
        "cv": model_selection.ShuffleSplit(2, test_size=0.2, random_state=0),
        "params": None if weights is None else {"sample_weight": weights},
        "return_estimator": True,
        "scoring": "accuracy" if has_classes else "neg_mean_squared_error",
        "error_score": "raise",
    }
    try:
        real = model_selection.cross_validate(model, X, y, **options)
    except (ValueError, ZeroDivisionError) as error:  # such as a subsample without any weight
        with pytest.raises(type(error)):
            cvk.cross_validate(model, X, y, **options)
        return False
    ours = cvk.cross_validate(model, X, y, **options)
    is_bitwise = "Boost" not in family or getattr(model, "loss", "") in ("squared_error", "linear")
    assert_same(ours["estimator"], real["estimator"], 0 if is_bitwise else 1e-9)
    np.testing.assert_allclose(ours["test_score"], real["test_score"], rtol=1e-12)
    return True


@pytest.mark.parametrize("family", FAMILIES)
@given(seed=st.integers(0, 2**32))
def test_every_attribute_and_node_is_scikit_learns(family, seed):
    assume(compare(family, seed))
