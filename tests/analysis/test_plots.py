import re

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from matplotlib import cbook, pyplot
from matplotlib.text import Text
from sklearn import calibration, metrics
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import cvkernel as cvk
from cvkernel.plots.search import search_scores
from cvkernel.plots.text import shorten_all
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
    return cvk.evaluate(
        model, X, np.array(["$", MARKUP])[y], scoring={MARKUP: "accuracy"}, pos_label=MARKUP
    )


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def lines(ax):
    return [tick.get_text() for tick in ax.get_yticklabels()]


def assert_fits(ax):
    """All labels are on the figure, which is no poster, and leave room for the axes."""
    figure = ax.figure
    figure.canvas.draw()
    whole, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert -0.02 < whole.x0 < whole.x1 < width + 0.02 < 11
    assert -0.02 < whole.y0 < whole.y1 < height + 0.02 < 11
    assert ax.bbox.width > 2.5 * figure.dpi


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
    "slices": lambda r, ax: r.plot.slices([MARKUP, "_other"] * 100, ax=ax),
    "leaderboard": lambda r, ax: cvk.plot_leaderboard(cvk.leaderboard({MARKUP: r, "same": r}), ax),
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
    assert ax.get_legend() is None or ax.get_legend().get_window_extent().y0 > 0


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


@pytest.mark.parametrize("share", [0.002, 0.998])
def test_calibration_spreads_a_rare_class_over_the_axes(share):
    rng = np.random.default_rng(0)
    proba = 1 / (1 + np.exp(rng.normal(np.log(1 / share - 1), 1.5, 50_000)))
    y = (rng.random(len(proba)) < proba).astype(int)
    ax = cvk.from_predictions(y, proba, cvk.make_folds(len(y))).plot.calibration()
    assert_fits(ax)
    dots = ax.lines[-1].get_xydata()
    across = (ax.transData - ax.transAxes).transform(dots)[:, 0]
    assert len(dots) == 10 and np.histogram(across, 3, (0, 1))[0].min() > 0
    assert dots[:, 1] == pytest.approx(dots[:, 0], abs=0.02)


def test_calibration_of_amounts_has_the_weighted_means_of_equal_bins():
    rng = np.random.default_rng(0)
    (y, guess), weights = rng.normal(50, 9, (2, 200, 2)), rng.random(200)
    result = cvk.from_predictions(y, guess, cvk.make_folds(200), sample_weight=weights)
    bins = np.split(guess[:, 1].argsort(), 4)
    means = [np.average(np.c_[guess[b, 1], y[b, 1]], axis=0, weights=weights[b]) for b in bins]
    ax = result.plot.calibration(bins=4, output=1)
    assert ax.lines[-1].get_xydata() == pytest.approx(np.array(means))


def test_slices_come_worst_first_unless_they_have_an_order():
    size = np.arange(120) % 3
    y = np.random.default_rng(0).normal(size=120)
    result = cvk.from_predictions(y, y + np.array([2, 3, 1])[size], cvk.make_folds(120))
    ax = result.plot.slices(np.array(["a", "b", None])[size], "mae")
    assert lines(ax) == ["b", "a", "(missing)"]
    assert ax.lines[0].get_xdata() == pytest.approx([3, 2, 1])
    assert ax.lines[1].get_xdata()[0] == pytest.approx(2)
    assert lines(result.plot.slices(size, "mae")) == ["0", "1", "2"]
    ax = result.plot.slices(size, "neg_mean_absolute_error", top=2)
    assert lines(ax) == ["1", "0"] and "worst 2 of 3" in ax.get_title().replace("\n", " ")


def test_a_tiny_slices_interval_does_not_squeeze_the_others():
    rng, by = np.random.default_rng(0), np.r_[[9] * 3, np.arange(900) % 9]
    errors = np.r_[0.01, 0.01, 3, rng.normal(size=900)]
    result = cvk.from_predictions(errors, errors * 0, cvk.make_folds(903), scoring="mae")
    table, (left, right) = result.score(by=by), result.plot.slices(by).get_xlim()
    assert left < table["low"][:9].min() < table["high"][:9].max() < right < table["high"][9] / 2


def test_the_leaderboard_names_its_level_and_its_reference():
    runs = {"a": binary_result(), "b": binary_result(seed=2)}
    ax = cvk.plot_leaderboard(cvk.leaderboard(runs, baseline="b", level=0.8))
    assert "against b, with 80% intervals" in ax.get_title().replace("\n", " ")


def test_a_legend_keeps_the_users_own_entries():
    ax = pyplot.subplots()[1]
    ax.plot([0, 1], label="mine, " * 9)
    ax.legend()
    assert legend(binary_result().plot.calibration(ax, name="a\tb")) == ["mine, " * 9, "a b"]


def test_thirty_runs_with_long_names_fit_a_page():
    runs = {f"{'long ' * 9}{i}{' name' * 9}": binary_result(seed=i + 1) for i in range(30)}
    (name, first), *_ = runs.items()
    ax, table = first.plot.compare(runs), cvk.leaderboard(runs, baseline=name)
    assert_fits(ax)
    assert len(set(lines(ax))) == 30
    assert ax.lines[1].get_xdata() == pytest.approx(table["difference"].to_numpy())
    last = cvk.leaderboard(runs, baseline=table.index[-1])
    assert len(lines(cvk.plot_leaderboard(last, top=3))) == 4
    with pytest.raises(TypeError, match=r"cvk\.leaderboard"):
        cvk.plot_leaderboard(runs)
    ax = None
    for name, run in runs.items():
        ax = run.plot.roc(ax, name=name)
    assert_fits(ax)
    assert ax.get_legend().get_window_extent().x0 > ax.bbox.x1
    assert [re.findall(r"(\d+) name.*: AUC", text) for text in legend(ax)] == [
        [str(i)] for i in range(30)
    ]
    assert len({(key.get_color(), key.get_ls()) for key in ax.get_legend().get_lines()}) == 30
    assert_fits(cvk.blend(runs, method="mean").plot.scores())


def test_the_users_own_figure_keeps_its_size(boosted):
    figure, ax = pyplot.subplots(figsize=(3, 9))
    boosted.plot.importances(ax)
    assert figure.get_size_inches().tolist() == [3, 9]


@given(st.sets(st.text("abc", max_size=12), min_size=2, max_size=6), st.integers(0, 60))
def test_shortened_names_stay_apart(parts, padding):
    names = shorten_all("x" * padding + part + "y" * (60 - padding) for part in parts)
    assert len(set(names)) == len(parts) and max(map(len, names)) <= 40


@pytest.mark.parametrize(
    ("model", "unit"),
    [
        (make_pipeline(StandardScaler(), Ridge()), "absolute coefficient"),
        (DecisionTreeRegressor(), "share of the decrease in impurity"),
        (KNeighborsRegressor(), "rise in mae when shuffled"),
        (LGBMRegressor(n_estimators=2, verbose=-1), "number of splits"),
        (LGBMRegressor(n_estimators=2, verbose=-1, importance_type="gain"), "total gain"),
        (XGBRegressor(n_estimators=2), "share of the mean gain per split"),
        (XGBRegressor(n_estimators=2, importance_type="weight"), "share of the splits"),
        (CatBoostRegressor(2), "% of the change in predictions"),
    ],
)
def test_importances_name_their_unit(model, unit, tmp_path):
    X = np.random.default_rng(0).normal(size=(90, 2))
    result = cvk.evaluate(model, X, X[:, 0], cv=2, scoring="mae")
    method = "permutation" if "shuffled" in unit else "model"
    assert result.plot.importances(method=method).get_xlabel().startswith(unit)
    result.save(tmp_path / "saved")
    loaded = cvk.load(tmp_path / "saved", trust=True).feature_importances(method, X=X)
    assert loaded.attrs["measure"] == unit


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
        (lambda: amounts.plot.calibration(label=1), "label is for classes"),
        (scores.plot.residuals, "for regression"),
        (scores.plot.training_curves, "No training curves"),
        (lambda: scores.plot.roc(label="yes"), r"not one of \[0, 1\]"),
    ]:
        with pytest.raises(ValueError, match=reason):
            call()
