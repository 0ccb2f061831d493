"""A slow run's summary names a setting that kept it from a shortcut."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Lars, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

import cvkernel as cvk
from cvkernel.engine import runner
from tests.adapters.shortcuts.agreement import make
from tests.adapters.shortcuts.first_steps import documents

pytestmark = [pytest.mark.usefixtures("at_any_size"), pytest.mark.filterwarnings("ignore")]
X, AMOUNTS = make("plain")
Y, TEXT = AMOUNTS > 0, documents(n_rows=len(X))
NEWTON = LogisticRegression(solver="newton-cg")
FOREST = RandomForestRegressor(2, random_state=42)
LBFGS = "give LogisticRegression solver='lbfgs' in place of 'newton-cg'"


@pytest.fixture(autouse=True)
def any_run_is_slow(monkeypatch):
    monkeypatch.setattr(runner, "_SLOW_SECONDS", 0)


def advice(result):
    lines = " ".join(str(result.summary()).split()).split("- To run faster, ")
    return [line.partition(". ")[0].rstrip(".") for line in lines[1:]]


@pytest.mark.parametrize(
    ("model", "data", "expected"),
    [
        (NEWTON, (X, Y), LBFGS),
        (make_pipeline(MinMaxScaler(), NEWTON), (X, Y), LBFGS),
        (make_pipeline(TfidfVectorizer(), NEWTON), (TEXT, Y), LBFGS),
        (FOREST, (X, AMOUNTS), "give RandomForestRegressor random_state=None in place of 42"),
        (SVC(max_iter=9000), (X, Y), "give SVC max_iter=-1 in place of 9000"),
        (
            make_pipeline(TfidfVectorizer(tokenizer=str.split), Ridge()),
            (TEXT, AMOUNTS),
            "give TfidfVectorizer tokenizer=None in place of your own",
        ),
    ],
)
def test_the_setting_is_named(model, data, expected):
    assert advice(cvk.evaluate(model, *data)) == [expected]


def test_a_search_says_so_too():
    assert advice(cvk.search(NEWTON, {"C": [1, 2]}, X, Y)) == [LBFGS]


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (LogisticRegression(), (X, Y)),
        (FOREST, (X, AMOUNTS.round())),
        (Lars(), (X, AMOUNTS)),
        (SVC(max_iter=9000), (scipy.sparse.csr_matrix(X), Y)),
    ],
    ids=["has its shortcut", "a seed costs nothing", "has none", "has none for such data"],
)
def test_nothing_is_said_where_no_change_would_help(model, data):
    assert advice(cvk.evaluate(model, *data)) == []


def test_nothing_is_said_of_a_quick_run_or_one_that_shares_no_work(monkeypatch):
    assert advice(cvk.evaluate(NEWTON, X, Y, share_work=False)) == []
    monkeypatch.setattr(runner, "_SLOW_SECONDS", np.inf)
    assert advice(cvk.evaluate(NEWTON, X, Y)) == []
