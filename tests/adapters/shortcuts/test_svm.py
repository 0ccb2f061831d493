"""SVMs on a shared kernel matrix give the plain path's answers, and are real models."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

import cvkernel as cvk
from cvkernel_adapters.shortcuts.svm import shared_kernel
from tests.adapters.shortcuts.agreement import assert_no_leak, make, shortcuts_used
from tests.adapters.shortcuts.attributes import assert_same_attributes

pytestmark = pytest.mark.filterwarnings("ignore", "error:The shortcut")
SHARED = {"shared kernel matrix"}


@pytest.fixture(autouse=True, scope="module")
def also_on_small_data():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared_kernel, "_LEAST_WORK", 0)
        yield


def data(n_classes=0, kind="plain", seed=0, n_rows=120):
    X, y = make(kind, seed, n_rows, size=1)
    if n_classes:
        y = np.array(list("dbac"))[y.argsort().argsort() * n_classes // len(y)]
    return X, y


@settings(max_examples=settings().max_examples)
@given(
    st.sampled_from([0, 2, 4]),
    st.sampled_from(["plain", "offset", "constant", "collinear"]),
    st.integers(0, 99),
    st.sampled_from([{}, {"gamma": "auto"}, {"kernel": "linear"}, {"kernel": "poly", "coef0": 1}]),
    st.booleans(),
    st.booleans(),
)
def test_kernels_weights_and_votes(n_classes, kind, seed, kernel, weighted, break_ties):
    X, y = data(n_classes, kind, seed)
    last = SVC(class_weight="balanced", break_ties=break_ties) if n_classes else SVR()
    model = make_pipeline(StandardScaler(), last.set_params(C=0.3, **kernel))
    options = {
        "scoring": ["accuracy", "roc_auc" if n_classes == 2 else "top_k_accuracy"]
        if n_classes
        else "r2",
        "sample_weight": np.random.default_rng(seed).uniform(0.5, 2, len(y)) if weighted else None,
    }
    expected = {None} if "kernel" in kernel and not n_classes else SHARED
    assert shortcuts_used(model, {}, X, y, 1e-6, cv=3, **options) == expected


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_fold_models_have_the_attributes_of_a_real_fit(n_classes):
    X, y = data(n_classes)
    X, y = pd.DataFrame(X.astype(np.float32), columns=list("abcd")), pd.Series(y)
    grid = {"C": [0.1, 3], "gamma": ["scale", 0.5]}
    model = SVC() if n_classes else SVR()
    assert assert_same_attributes(model, grid, X, y, cv=3, final="refit", n_jobs=2) == SHARED


@pytest.mark.parametrize(
    ("model", "grid", "n_classes", "scoring"),
    [
        (NuSVR(), {"nu": [0.3, 0.6], "C": [1, 5]}, 0, "r2"),
        (NuSVC(), {"nu": [0.3, 0.6]}, 3, "accuracy"),
        (SVC(kernel="sigmoid"), {"coef0": [-1, 0.5]}, 3, "top_k_accuracy"),
        (SVC(), {"decision_function_shape": ["ovo", "ovr"]}, 4, "accuracy"),
        (SVC(probability=True), {"C": [1, 5], "kernel": ["rbf", "poly"]}, 2, "log_loss"),
        (SVC(probability=True, random_state=1), {"C": [1, 5]}, 3, "log_loss"),
    ],
)
def test_other_machines_kernels_and_outputs(model, grid, n_classes, scoring):
    options = {"cv": 3, "scoring": scoring}
    assert shortcuts_used(model, grid, *data(n_classes), 1e-6, **options) == SHARED
    if model.kernel != "sigmoid":  # whose diagonal is rounded, which may break a tie between steps
        assert assert_same_attributes(model, grid, *data(n_classes), **options) == SHARED


def test_time_folds_repeats_and_steps():
    X, y = data(3)
    model = make_pipeline(StandardScaler(), PCA(3), SVC())
    for cv in (model_selection.TimeSeriesSplit(3), cvk.make_folds(len(y), 3, repeats=2)):
        assert shortcuts_used(model, {}, X, y, cv=cv) == SHARED


def test_a_fold_that_another_step_prepared():
    model = make_pipeline(PolynomialFeatures(), SVR())
    used = shortcuts_used(model, {"svr__epsilon": [0.1, 0.5]}, *data(), cv=3)
    assert used == {"shared steps, shared kernel matrix"}


def test_a_fold_that_lacks_a_class():
    X, y = data(3)
    y[:9:3] = "z"
    cv = cvk.FoldPlan.from_ids(np.arange(len(y)) % 3)
    assert shortcuts_used(SVC(), {}, X, y, cv=cv) == SHARED


def test_tied_votes_are_the_model_s_own():
    X, y = data(4)
    cv = cvk.make_folds(len(y), 3, stratify=y)
    assert shortcuts_used(SVC(gamma=1000, C=0.1), {}, X, y, cv=cv) == SHARED


def test_no_validation_row_reaches_gamma_or_the_scaler():
    X, y = data(2)
    other = np.where(np.arange(len(X))[:, None] % 3, X, X * 2 + 1)
    for model in (SVC(), make_pipeline(StandardScaler(), SVC())):
        assert assert_no_leak(model, {}, X, y, other) == SHARED


def test_scikit_learn_s_names():
    X, y = data(3)
    grid, cv = {"C": [0.1, 10], "gamma": [0.1, 1]}, model_selection.KFold(3)
    ours, theirs = (
        search(SVC(), grid, cv=cv).fit(X, y).cv_results_["mean_test_score"]
        for search in (cvk.GridSearchCV, model_selection.GridSearchCV)
    )
    np.testing.assert_allclose(ours, theirs)
    assert cvk.search(SVC(), grid, X, y, cv=cv, scoring="accuracy").best_score == pytest.approx(
        theirs.max()
    )


def test_what_is_not_sure_takes_the_plain_path():
    X, y = data(2)
    assert cvk.evaluate(SVC(max_iter=50), X, y).shortcut is None
    assert cvk.evaluate(SVC(), X, y, sample_weight=np.arange(len(y)) % 2).shortcut is None
    assert cvk.evaluate(SVC(gamma=1), X + 1e4, y).shortcut is None


def test_few_support_vectors_or_little_memory_take_the_plain_path(monkeypatch):
    X, y = data(2, n_rows=2000)
    assert cvk.evaluate(SVC(), X + 20 * (y == "b")[:, None], y, cv=2).shortcut is None
    y = np.random.default_rng(0).permutation(y)
    assert cvk.evaluate(SVC(), X, y, cv=2).shortcut in SHARED
    monkeypatch.setattr(shared_kernel, "free_memory", lambda: 8 * 500**2)
    assert cvk.evaluate(SVC(), X, y, cv=2).shortcut is None


@pytest.mark.parametrize(
    ("model", "value", "message"), [(SVC(), np.nan, "NaN"), (SVC(C=-1), 0, "'C'")]
)
def test_bad_input_gets_the_model_s_own_error(model, value, message):
    X, y = data(2)
    X[7, 1] = value
    with pytest.raises(Exception, match=message):
        cvk.evaluate(model, X, y)
