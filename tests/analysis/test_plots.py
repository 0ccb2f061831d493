import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from matplotlib import cbook, pyplot
from matplotlib.text import Text
from sklearn import calibration, metrics

import cvkernel as cvk
from cvkernel.plots.search import search_scores
from tests.analysis.made import MARKUP, binary_result, labels, probabilities


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def boosted():
    y = labels(200)
    X = pd.DataFrame({MARKUP: probabilities(y), "other": probabilities(y, 0, 2)})
    model = LGBMClassifier(n_estimators=60, early_stopping_round=3, verbose=-1)
    return cvk.evaluate(model, X, np.array(["$", MARKUP])[y], scoring={MARKUP: "accuracy"})


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def cells(ax):
    return [float(text.get_text()) for text in ax.texts]


FIGURES = {
    "scores": lambda r, ax: r.plot.scores(ax=ax),
    "roc": lambda r, ax: r.plot.roc(ax, name="_" + MARKUP),
    "precision_recall": lambda r, ax: r.plot.precision_recall(ax, label=MARKUP),
    "confusion_matrix": lambda r, ax: r.plot.confusion_matrix(ax),
    "calibration": lambda r, ax: r.plot.calibration(ax),
    "importances": lambda r, ax: r.plot.importances(ax),
    "compare": lambda r, ax: r.plot.compare({MARKUP: r.tune_threshold()}, ax=ax),
    "search": lambda r, ax: search_scores([MARKUP], [1.0], [0.1], [True], MARKUP, True, ax),
}


@pytest.mark.parametrize("draw", FIGURES.values(), ids=FIGURES)
def test_a_figure_draws_on_the_given_axes_and_shows_labels_as_typed(boosted, draw):
    figure, ax = pyplot.subplots()
    assert draw(boosted, ax) is ax and pyplot.gcf() is figure
    figure.canvas.draw()
    texts = [text for text in figure.findobj(Text) if MARKUP in text.get_text()]
    assert texts and cbook.is_math_text(MARKUP)
    assert not any(text.get_parse_math() for text in texts)


def test_the_fold_map_shows_each_rows_role():
    times = np.random.default_rng(0).permutation(50)
    for plan in cvk.make_folds(50, 3, repeats=2), cvk.make_time_folds(times, 3, gap=4):
        expected = np.zeros((len(plan), 50))
        for line, (train, valid) in zip(expected, plan, strict=True):
            line[train], line[valid] = 1, 2
        order = np.arange(50) if plan.times is None else np.argsort(times)
        assert (plan.plot().images[0].get_array() == expected[:, order]).all()


def test_scores_by_fold():
    result = binary_result()
    ax = result.plot.scores("f1")
    assert ax.lines[0].get_ydata().tolist() == result.score("f1").tolist()
    assert ax.patches[0].get_y() == pytest.approx(result.interval("f1").low)


def test_the_curves_are_the_mean_of_scikit_learns():
    weights = np.random.default_rng(0).random(300)
    result, y = binary_result(300, sample_weight=weights), labels(300)
    folds = [(y[v], result.oof_proba[v, 1], weights[v]) for _, v in result.plan]
    grid, heights = result.plot.roc().lines[-1].get_data()
    rocs = [np.interp(grid, *metrics.roc_curve(t, p, sample_weight=w)[:2]) for t, p, w in folds]
    assert heights[1:] == pytest.approx(np.mean(rocs, axis=0)[1:])
    ax = result.plot.precision_recall()
    areas = [metrics.average_precision_score(t, p, sample_weight=w) for t, p, w in folds]
    assert f"AP {np.mean(areas):.3f} ± {np.std(areas, ddof=1):.3f}" in legend(ax)[0]
    assert ax.lines[-1].get_ydata().mean() == pytest.approx(np.mean(areas), abs=0.005)
    assert len(ax.collections) == 1


def test_curves_of_several_results_or_classes_share_a_legend():
    ax = binary_result().plot.roc(binary_result(seed=4).plot.roc(name="old"), name="new")
    assert [text[:3] for text in legend(ax)] == ["old", "new"]
    y = np.arange(90) % 3
    proba = np.random.default_rng(0).dirichlet([1, 1, 1], 90)
    result = cvk.from_predictions(y, proba, cvk.LeaveOneOut())
    expected = metrics.roc_auc_score(y, proba, multi_class="ovr", average=None)
    assert legend(result.plot.roc()) == [f"{c}: AUC {area:.3f}" for c, area in enumerate(expected)]


def test_confusion_matrices_match_scikit_learn():
    rng, plan = np.random.default_rng(0), cvk.make_folds(90, repeats=2)
    y, guess = rng.integers(0, 3, (2, 90))
    result = cvk.from_predictions(y, [guess, guess], plan, scoring="f1_macro")
    assert (
        cells(result.plot.confusion_matrix()) == metrics.confusion_matrix(y, guess).ravel().tolist()
    )
    shares = metrics.confusion_matrix(y, guess, normalize="true").ravel()
    assert cells(result.plot.confusion_matrix(normalize=True)) == pytest.approx(shares, abs=0.006)
    y, guess = rng.integers(0, 2, (2, 90, 3))
    ax = cvk.from_predictions(y, [guess, guess], plan).plot.confusion_matrix()
    assert cells(ax) == metrics.multilabel_confusion_matrix(y, guess).ravel().tolist()
    y = np.arange(3000) % 1000
    ax = cvk.from_predictions(
        y, y, cvk.make_folds(3000), scoring="f1_macro"
    ).plot.confusion_matrix()
    assert ax.get_yticklabels()[-1].get_text() == "970 others"


def test_calibration_matches_scikit_learn():
    result = binary_result(500)
    options = {"n_bins": 8, "strategy": "quantile"}
    seen, said = calibration.calibration_curve(labels(500), result.oof_proba[:, 1], **options)
    assert result.plot.calibration(bins=8).lines[-1].get_xydata() == pytest.approx(
        np.c_[said, seen]
    )


def test_residuals_are_dots_or_a_density_of_every_row():
    rng = np.random.default_rng(0)
    y, guess = rng.normal(size=(2, 20, 2))
    result = cvk.from_predictions(y, guess, cvk.make_folds(20, shuffle=False))
    dots = np.asarray(result.plot.residuals(output=1).collections[0].get_offsets())
    assert dots == pytest.approx(np.c_[guess[:, 1], (y - guess)[:, 1]])
    y, guess = rng.normal(size=(2, 140_000))
    mesh = cvk.from_predictions(y, guess, cvk.make_folds(len(y))).plot.residuals().collections[0]
    assert (mesh.get_array().filled(0) == np.histogram2d(y - guess, guess, 120)[0]).all()


def test_training_curves_mark_the_best_round(boosted):
    lines = boosted.plot.training_curves().lines
    assert [dot.get_xdata()[0] for dot in lines[1::2]] == boosted.best_iterations
    assert [dot.get_ydata()[0] for dot in lines[1::2]] == [min(c.get_ydata()) for c in lines[::2]]


def test_a_search_puts_the_best_complete_candidate_first():
    means, complete = np.array([3, 1, np.nan, 2]), np.array([True, False, False, True])
    ax = search_scores(list("abcd"), means, means / 9, complete, "mae", False)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["d", "a", "b", "c (no score)"]
    means = np.random.default_rng(0).random(5000)
    ax = search_scores(list(map(str, range(5000))), means, means / 9, means > 0.5, "r2", True)
    assert legend(ax)[0] == f"best: {means.argmax()}" and len(ax.get_yticks()) < 12


def test_a_figure_that_does_not_apply_says_why():
    y, plan, scores = labels(30), cvk.make_folds(30), binary_result()
    amounts = cvk.from_predictions(y + 0.5, y, plan)
    called = cvk.from_predictions(y, y, plan, scoring="f1")
    for call, reason in [
        (amounts.plot.roc, "for classes"),
        (amounts.plot.confusion_matrix, "for classes"),
        (called.plot.precision_recall, "only labels"),
        (called.plot.calibration, "needs probabilities"),
        (scores.plot.residuals, "for regression"),
        (scores.plot.training_curves, "No training curves"),
        (lambda: scores.plot.roc(label="yes"), r"not one of \[0, 1\]"),
    ]:
        with pytest.raises(ValueError, match=reason):
            call()
