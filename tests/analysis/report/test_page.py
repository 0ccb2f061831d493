import base64
import re
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from matplotlib import pyplot
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import ndcg_score
from sklearn.neighbors import KNeighborsRegressor

import cvkernel as cvk
from cvkernel.analysis.report.methods import methods
from cvkernel.analysis.report.parts import LeftOut
from cvkernel.analysis.report.weak_slices import weak_slices
from cvkernel.analysis.report.worst_rows import worst_rows
from tests.analysis.made import labels, probabilities

ODD = '<script>$x$ & "{{ 1 }}"'
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 2)), [f"r{i}" for i in range(300)], ["a", "b"])
Y = X["a"] + RNG.normal(size=300) * np.where(X["b"] > X["b"].quantile(0.8), 5, 0.5)
PLAN = cvk.make_folds(300, 3)


class Page(HTMLParser):
    """The tags of a report, the text of each section, and the text in each picture."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.pictures, self.sections = set(), [], {}, {"head": ""}
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.tags.add(tag)
        self.links += [attrs[key] for key in ("href", "src") if key in attrs]
        if tag == "section":
            self.sections[attrs["id"]] = ""
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attrs["src"].partition(",")[2]))
            self.pictures[attrs["alt"]] = "".join(svg.itertext())

    def handle_data(self, data):
        self.sections[next(reversed(self.sections))] += data


@pytest.fixture
def read(tmp_path):
    return lambda result, **options: Page(result.report(tmp_path / "new" / "r.html", **options))


def paragraph(result):
    return methods(result.record, result.info)


@pytest.mark.filterwarnings("error")
def test_a_report_stands_alone_and_shows_text_as_typed(read):
    table = X.rename(columns={"a": ODD}, index=lambda name: ODD + name).assign(leak=Y.values > 0)
    y = np.where(Y > 0, ODD, "\x00漢字")
    result = cvk.evaluate(LogisticRegression(C=0.01), table, y, cv=3, scoring={ODD: "roc_auc"})
    page = read(result, title=ODD, by=np.where(X["b"] > 0, ODD, "_b"))
    assert "script" not in page.tags and not pyplot.get_fignums()
    assert all(link.startswith("data:") or link[1:] in page.sections for link in page.links)
    for section in ("head", "scores", "errors", "importances", "plan", "methods"):
        assert ODD in page.sections[section], section
    assert ODD in page.pictures["Confusion matrix"] and ODD in page.pictures["Slices"]
    assert {"ROC curve", "Precision and recall", "Calibration", "Fold map"} < set(page.pictures)
    assert "Column 'leak' alone" in page.sections["audit"]
    assert f"{result.interval().low:#.4g} to" in page.sections["scores"]
    assert "C0.01" in page.sections["run"] and "left-out" not in page.sections


def test_a_loaded_result_needs_the_data_again(read, tmp_path):
    cvk.evaluate(KNeighborsRegressor(), X, Y, cv=PLAN).save(tmp_path / "saved")
    loaded = cvk.load(tmp_path / "saved", trust=True)
    page = read(loaded, rows=0)
    assert re.search("Audit, Worst slices.*X=.*Importances.*X=", page.sections["left-out"])
    assert "errors" not in page.sections
    page = read(loaded, X=X.assign(note="n"))
    assert "left-out" not in page.sections and "when shuffled" in page.sections["importances"]


def other_results():
    y, two = labels(300), np.c_[Y, -Y]
    tags, groups = np.c_[y, 1 - y, Y > 1], np.arange(300) // 5
    ridge, by_group = cvk.evaluate(Ridge(), X, Y, cv=PLAN), cvk.make_folds(300, 3, groups=groups)
    gap = cvk.Metric(lambda truth, said: np.abs(truth - said).mean(), "value", False, "gap")
    scores = cvk.from_predictions(y, probabilities(y), by_group)
    return {
        "multilabel": (cvk.from_predictions(tags, tags[::-1], PLAN), "ROC curve"),
        "outputs": (cvk.from_predictions(two, two / 2, PLAN), "predictions alone"),
        "custom": (cvk.from_predictions(two, two / 2, PLAN, task="custom", scoring=gap), "custom"),
        "ranking": (
            cvk.from_predictions(y, Y, by_group, groups=groups, scoring="ndcg"),
            "Audit",
        ),
        "blend": (cvk.blend({"a": ridge, "b": ridge}), "X="),
        "subjects": (scores.aggregate([groups, y]), "its rows are subjects"),
    }


@pytest.mark.parametrize(
    "kind", ["multilabel", "outputs", "custom", "ranking", "blend", "subjects"]
)
def test_any_result_says_what_it_leaves_out(read, kind):
    result, reason = other_results()[kind]
    page = read(result)
    assert reason in page.sections["left-out"] and "Scores by fold" in page.pictures
    assert ("errors" in page.sections) == (kind != "custom")


def test_bad_arguments_leave_an_earlier_report_alone(tmp_path):
    result, path = cvk.evaluate(Ridge(), X, Y, cv=PLAN), tmp_path / "r.html"
    path.write_text("earlier")
    for options, reason in [
        ({"X": X[:9]}, "lengths must match"),
        ({"X": X[::-1]}, "different order"),
        ({"by": "c"}, "columns of X"),
        ({"rows": -1}, "rows"),
        ({"importances": "model"}, "feature_importances"),
    ]:
        with pytest.raises((ValueError, TypeError), match=reason):
            result.report(path, **options)
    with pytest.raises(IsADirectoryError, match="Name a file"):
        result.report(tmp_path)
    assert path.read_text() == "earlier"


@pytest.mark.skipif(sys.platform == "win32", reason="no limit on a file's size")
def test_a_report_that_does_not_fit_the_disk_leaves_the_earlier_one(tmp_path):
    import resource

    result, path = cvk.from_predictions(Y, X["a"], PLAN), tmp_path / "report.html"
    earlier, limits = result.report(path).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) // 2, limits[1]))
    try:
        with pytest.raises(OSError):
            result.report(path, title="later")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == earlier and [*tmp_path.iterdir()] == [path]


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_the_worst_rows_are_the_scored_ones_with_the_largest_errors(seed, count):
    rng = np.random.default_rng(seed)
    y, said, weights = (
        pd.Series(rng.normal(size=30), X.index[:30]),
        rng.normal(size=30),
        np.ones(30),
    )
    weights[rng.integers(0, 30, 3)] = 0
    plan = cvk.make_time_folds(np.arange(30), 2)
    result = cvk.from_predictions(y, said, plan, sample_weight=weights)
    expected = (y - said)[(plan.fold_ids >= 0) & (weights > 0)].abs().nlargest(count)
    assert [row[0] for row in worst_rows(result.record, count).rows] == list(expected.index)


def test_the_worst_rows_of_classes_and_the_worst_queries():
    y = pd.Series(np.where(Y > 0, "up", "down"), X.index)
    result = cvk.evaluate(LogisticRegression(), X, y, cv=PLAN)
    own = result.oof_proba["up"].where(y == "up", result.oof_proba["down"])
    name = own.idxmin()
    assert worst_rows(result.record, 1).rows == [
        [name, y[name], result.oof[name], f"{own.min():#.4g}"]
    ]
    result = cvk.evaluate(RidgeClassifier(), X, y, cv=PLAN)
    name = (result.oof_decision * np.where(y == "up", 1, -1)).idxmin()
    assert worst_rows(result.record, 1).rows[0][0] == name
    queries, grades = np.tile([f"q{i}" for i in range(30)], 10), np.arange(300) // 100
    plan = cvk.make_folds(300, 3, groups=queries)
    result = cvk.from_predictions(grades, Y, plan, groups=queries, scoring="ndcg")
    each = pd.DataFrame({"y": grades, "s": Y}).groupby(queries)
    expected = pd.Series({name: ndcg_score([q.y], [q.s]) for name, q in each}).nsmallest(3)
    assert [row[0] for row in worst_rows(result.record, 3).rows] == list(expected.index)


def test_the_search_finds_slices_with_large_errors():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(6000, 600))).assign(
        shop=rng.choice(["x", ODD, "z"], 6000), age=np.where(rng.random(6000) < 0.1, np.nan, 1)
    )
    parts = [table["age"].isna(), table["shop"] == ODD, table[7] > table[7].quantile(0.8)]
    errors = rng.normal(size=6000) * (1 + 4 * parts[0] + 3 * parts[1] + 2 * parts[2])
    weights = rng.random(6000)
    plan = cvk.make_folds(6000)
    record = cvk.from_predictions(errors, np.zeros(6000), plan, sample_weight=weights).record
    found = weak_slices(record, table).rows
    top = table[7][parts[2]]
    assert [row[:2] for row in found] == [
        ["age", "(missing)"],
        ["shop", ODD],
        ["7", f"{top.min():.5g} to {top.max():.5g}"],
        ["All rows", ""],
    ]
    for row, part in zip(found, [*parts, np.ones(6000, bool)], strict=True):
        mean = np.average(np.abs(errors)[part], weights=weights[part])
        assert row[2:4] == [f"{part.sum():,}", f"{mean:#.4g}"]


def test_the_search_seldom_finds_a_slice_in_noise():
    rng, found = np.random.default_rng(0), 0
    for _ in range(40):
        y = labels(300, 0.1, rng.integers(10**6))
        record = cvk.from_predictions(y, np.zeros(300, int), PLAN, scoring="accuracy").record
        found += bool(weak_slices(record, rng.normal(size=(300, 20))).rows)
    assert found <= 2


def test_the_search_takes_a_group_as_one_observation():
    rng, groups, found = np.random.default_rng(0), np.arange(3000) // 30, []
    for _ in range(10):
        table = rng.normal(size=(100, 5))[groups]
        errors = rng.normal(size=100)[groups]
        for plan, scale in (groups, 1), (None, 1), (groups, 1 + 9 * (table[:, 0] > 0.8)):
            plan = cvk.make_folds(3000, groups=plan)
            record = cvk.from_predictions(errors * scale, np.zeros(3000), plan).record
            found.append(bool(weak_slices(record, table).rows))
    by_chance, by_row, real = np.reshape(found, (10, 3)).sum(axis=0)
    assert by_chance <= 1 and by_row == 10 and real >= 5


def test_the_search_tells_columns_of_one_name_apart_and_needs_rows():
    record = cvk.from_predictions(Y, X["a"], PLAN).record
    assert weak_slices(record, X.set_axis(["x", "x"], axis=1)).rows[0][0] == "x (column 1)"
    record = cvk.from_predictions(Y[:30], X["a"][:30], cvk.make_folds(30)).record
    with pytest.raises(LeftOut, match="20 rows"):
        weak_slices(record, X[:30])


def test_the_methods_describe_the_plan():
    y, groups = labels(300), np.arange(300) // 5
    said, repeated = probabilities(y), cvk.make_folds(300, 3, stratify=y, groups=groups, repeats=2)
    result = cvk.from_predictions(y, [said, said], repeated, scoring="roc_auc")
    text, found = paragraph(result), result.interval()
    assert "stratified 3-fold cross-validation, repeated 2 times. None of the 60 groups" in text
    assert f"{found.estimate:#.4g} (95% CI {found.low:#.4g} to {found.high:#.4g})" in text
    assert "made elsewhere" in text and "seed" not in text and "Nadeau" in text
    text = paragraph(cvk.from_predictions(y, said, cvk.make_time_folds(np.arange(300), 2, gap=3)))
    assert "2 splits" in text and "with a gap" in text and "200 of the rows were scored" in text
    text = paragraph(cvk.from_predictions(y, said, cvk.LeaveOneOut(), scoring="roc_auc"))
    assert "leave-one-out" in text and "roc_auc" not in text and "Nadeau" not in text


def test_the_methods_describe_the_fits_and_later_steps():
    model = LGBMRegressor(n_estimators=9, early_stopping_round=2, verbose=-1)
    text = paragraph(cvk.evaluate(model, X, Y, cv=3, extra_rows=(X[:7] + 1, Y[:7]), seed=4))
    assert "7 extra rows" in text and "own training fold" in text and "seed 4" in text
    assert "optimistic" not in text and "weight" not in text
    text = paragraph(cvk.evaluate(model, X, Y, cv=3, early_stopping="scored_fold"))
    assert "optimistic" in text and "CI" not in text
    best = cvk.search(LogisticRegression(), {"C": [0.1, 1]}, X, Y > 0, cv=PLAN).best
    assert "from 2 candidates on these same folds" in paragraph(best)
    blend = cvk.blend({"a": best, "b": cvk.evaluate(LogisticRegression(), X, Y > 0, cv=PLAN)})
    text = paragraph(blend.calibrate("isotonic").tune_threshold("f1"))
    assert re.search("one member were selected.*weights.*isotonic.*threshold for f1", text)
    assert "threshold was 0.3000" in paragraph(best.at_threshold(0.3))


def test_a_spell_of_large_errors_is_one_observation_in_time():
    days = np.arange(1200)
    frame, errors = pd.DataFrame({"spell": days // 40 == 20}), RNG.normal(size=1200)
    errors[frame["spell"]] *= 4
    plans = cvk.make_folds(1200), cvk.make_time_folds(days)
    found = [weak_slices(cvk.from_predictions(errors, errors * 0, p).record, frame) for p in plans]
    assert [bool(table.rows) for table in found] == [True, False]
