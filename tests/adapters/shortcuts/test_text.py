import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import cvkernel as cvk
from tests.adapters.shortcuts.agreement import assert_no_leak, shortcuts_used
from tests.adapters.shortcuts.first_steps import WORDS, documents, first_step_shortcuts, ran

pytestmark = pytest.mark.kernels

NAME = "shared tokens"


@pytest.mark.parametrize(
    "step",
    [
        CountVectorizer(),
        CountVectorizer(binary=True, max_features=12, ngram_range=(2, 3)),
        CountVectorizer(stop_words="english", ngram_range=(1, 2), max_df=0.3, max_features=40),
        CountVectorizer(stop_words=["don't", "good"], lowercase=False),
        TfidfVectorizer(ngram_range=(1, 2), min_df=2),
        TfidfVectorizer(strip_accents="unicode", min_df=0.05, max_df=20, norm="l1"),
        TfidfVectorizer(dtype=np.float32, sublinear_tf=True, max_features=30),
        TfidfVectorizer(use_idf=False, norm=None, strip_accents="ascii"),
        TfidfVectorizer(token_pattern=r"\w+ w\d+|\w+", ngram_range=(1, 2), stop_words=["of"]),
        TfidfVectorizer(token_pattern=r"w(\d)?", ngram_range=(1, 3), smooth_idf=False),
        TfidfVectorizer(analyzer="char", ngram_range=(1, 4), min_df=3),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)),
        CountVectorizer(analyzer="char_wb", ngram_range=(5, 6), max_features=50),
    ],
    ids=repr,
)
def test_the_vectorizer_and_its_matrices_are_the_plain_ones(step):
    assert first_step_shortcuts(step, documents(), final="refit") == {NAME}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.text("ab _é\u0301²-\n\U00010400", max_size=12), min_size=6, max_size=9),
    st.sampled_from(["word", "char", "char_wb"]),
    st.sampled_from([(1, 1), (1, 3), (2, 2), (4, 5)]),
)
def test_any_text_is_split_as_the_analyser_splits_it(texts, analyzer, sizes):
    X = [f"{text} aa bb aa bb aa" if row % 2 else text for row, text in enumerate(texts)]
    step = CountVectorizer(analyzer=analyzer, ngram_range=sizes)
    assert first_step_shortcuts(step, X, cv=model_selection.KFold(3)) == {NAME}


def test_candidates_share_the_tokens():
    grid = {"min_df": [2, 4], "max_features": [None, 15], "ngram_range": [(1, 1), (1, 2)]}
    assert first_step_shortcuts(TfidfVectorizer(), documents(), grid) == {NAME}


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.TimeSeriesSplit(3),
        model_selection.ShuffleSplit(2, random_state=0),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    ],
    ids=repr,
)
def test_other_folds(cv):
    assert first_step_shortcuts(TfidfVectorizer(min_df=2), documents(), cv=cv) == {NAME}


@pytest.mark.parametrize("container", [np.array, tuple, lambda X: pd.Series(X, range(60, 0, -1))])
def test_it_composes_with_the_rest(container):
    X = container(documents(words=WORDS[16:]))
    y, weights = np.array(["no", "yes"] * 30), np.arange(1.0, 61)
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    grid = {"logisticregression__C": [1, 10], "tfidfvectorizer__binary": [False, True]}
    assert ran(shortcuts_used(model, grid, X, y, 1e-6, cv=3, sample_weight=weights)) == {NAME}


def test_scikit_learns_names_give_its_scores():
    X, y = documents(), np.arange(60) % 3
    model = make_pipeline(CountVectorizer(min_df=2), MultinomialNB())
    options = {"cv": 4, "scoring": "neg_log_loss"}
    expected = model_selection.cross_val_score(model, X, y, **options)
    np.testing.assert_allclose(cvk.cross_val_score(model, X, y, n_jobs=2, **options), expected)


def test_validation_rows_teach_nothing():
    X, others = documents(), documents(1)
    other_X = [X[row] if row % 3 else others[row] for row in range(60)]
    model = make_pipeline(TfidfVectorizer(min_df=3, max_features=20), MultinomialNB())
    assert ran(assert_no_leak(model, [{}], X, np.arange(60) % 2, other_X)) == {NAME}


@pytest.mark.parametrize(
    ("step", "extra"),
    [
        (CountVectorizer(), "a zero\0byte"),
        (CountVectorizer(), b"some bytes"),
        (CountVectorizer(preprocessor=str.upper), ""),
        (CountVectorizer(vocabulary=["good", "bad"]), ""),
        (CountVectorizer(analyzer="char", stop_words="english"), ""),
        (TfidfVectorizer(dtype=np.int64), ""),
    ],
)
def test_anything_unusual_takes_the_plain_path(step, extra):
    assert first_step_shortcuts(step, [*documents(), extra]) == {None}


@pytest.mark.parametrize(
    ("step", "X", "message"),
    [
        (CountVectorizer(), ["a", "", "!"] * 4, "empty vocabulary"),
        (CountVectorizer(min_df=2), [f"w{row}" for row in range(12)], "no terms remain"),
        (CountVectorizer(min_df=5, max_df=2), ["some text"] * 12, "max_df corresponds"),
        (CountVectorizer(), ["some text"] * 11 + [np.nan], "invalid document"),
    ],
)
def test_errors_are_the_vectorizers_own(step, X, message):
    with pytest.raises(Exception, match=message):
        cvk.evaluate(make_pipeline(step, MultinomialNB()), X, np.arange(12) % 2, cv=2)
