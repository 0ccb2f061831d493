import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

import cvkernel as cvk
from tests.adapters.shortcuts.agreement import assert_no_leak, shortcuts_used
from tests.adapters.shortcuts.first_steps import WORDS, documents, first_step_shortcuts, ran

pytestmark = pytest.mark.kernels

NAME = "shared columns"
NUMBERS = ["real", "holed", "whole", "single"]
LEVELS = ["text", "rare", "lost", "kind", "flag", "code"]


def table(seed=0, n_rows=60):
    rng = np.random.default_rng(seed)

    def holed(values):
        return pd.Series(values).mask(rng.random(n_rows) < 0.2)

    X = pd.DataFrame(
        {
            "real": rng.normal(100, 3, n_rows),
            "text": rng.choice(["b", "a", "é", ""], n_rows),
            "holed": holed(rng.normal(size=n_rows)),
            "rare": pd.Series([f"r{n}" for n in rng.geometric(0.15, n_rows)], dtype=object),
            "whole": rng.integers(0, 4, n_rows),
            "lost": holed(rng.choice(["x", "y", "z"], n_rows)),
            "single": holed(rng.normal(size=n_rows)).astype(np.float32),
            "kind": pd.Categorical(holed(rng.choice(["p", "q"], n_rows)), ["q", "unused", "p"]),
            "flag": rng.random(n_rows) < 0.5,
            "code": holed(rng.choice([3.0, -1.5, 10.0], n_rows)),
        }
    )
    return X.set_axis(rng.permutation(n_rows))


def one_hot(**settings):
    return OneHotEncoder(**{"handle_unknown": "ignore"} | settings)


def ordinal(**settings):
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, **settings)


def everyday(**settings):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (one_hot(), make_column_selector(dtype_exclude="number")),
        **settings,
    )


@pytest.mark.parametrize("threshold", [0, 0.3, 1])
def test_the_transformer_and_its_output_are_the_plain_ones(threshold):
    step = everyday(sparse_threshold=threshold)
    assert first_step_shortcuts(step, table(), final="refit") == {NAME}


@pytest.mark.parametrize("columns", [NUMBERS, ["single"], ["whole"], ["flag", "real"]], ids=str)
@pytest.mark.parametrize(
    "branch",
    [
        SimpleImputer(strategy="median"),
        make_pipeline(SimpleImputer(), MinMaxScaler(clip=True)),
        make_pipeline(SimpleImputer(strategy="most_frequent", add_indicator=True), MaxAbsScaler()),
        make_pipeline(RobustScaler(), SimpleImputer(strategy="constant", fill_value=0.1)),
    ],
    ids=["median", "mean", "mode", "constant"],
)
def test_numeric_branches(branch, columns):
    assert first_step_shortcuts(make_column_transformer((branch, columns)), table()) == {NAME}


@pytest.mark.parametrize("order", "CF")
def test_sums_round_alike_in_either_memory_order(order):
    values = np.random.default_rng(0).normal(size=(300, 4)).copy(order)
    step = make_column_transformer((StandardScaler(), [0, 2]), remainder=SimpleImputer())
    assert first_step_shortcuts(step, pd.DataFrame(values, copy=False)) == {NAME}


def filled(strategy, *steps):
    return make_pipeline(SimpleImputer(strategy=strategy), *steps)


@pytest.mark.parametrize(
    ("branch", "columns"),
    [
        (one_hot(drop="first"), LEVELS),
        (one_hot(drop="if_binary", sparse_output=False, dtype=int), LEVELS),
        (one_hot(min_frequency=4), LEVELS),
        (one_hot(max_categories=3, handle_unknown="infrequent_if_exist", drop="first"), LEVELS),
        (one_hot(handle_unknown="warn"), LEVELS),
        (one_hot(categories=[["z", "x", "never"], [0, 2]]), ["lost", "whole"]),
        (OneHotEncoder(drop=["a", 2]), ["text", "whole"]),
        (filled("most_frequent", one_hot()), ["text", "rare", "lost", "kind", "code"]),
        (filled("most_frequent", one_hot(min_frequency=15)), ["lost", "flag", "whole"]),
        (filled("most_frequent", ordinal()), ["whole", "code"]),
        (filled("constant", one_hot()), ["text", "lost", "kind"]),
        (filled("constant", ordinal(), StandardScaler()), ["code", "whole"]),
        (ordinal(), LEVELS),
        (ordinal(encoded_missing_value=-2, dtype=np.int32), LEVELS),
        (ordinal(categories=[["z", "y"]]), ["lost"]),
    ],
)
def test_encoded_branches(branch, columns):
    step = make_column_transformer((branch, columns), ("passthrough", ["whole", "holed"]))
    assert first_step_shortcuts(step, table()) == {NAME}


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["a", "b", "nan", "a\0b", None, np.nan]), min_size=5, max_size=8))
def test_none_and_nan_are_levels_of_their_own(cells):
    X = pd.DataFrame({"cell": pd.Series([*cells, "a"], dtype=object)})
    assert first_step_shortcuts(one_hot(), X) == {NAME}


@pytest.mark.parametrize(
    "step",
    [
        one_hot(),
        ordinal(),
        ColumnTransformer(
            [("gone", "drop", "rare"), ("none", StandardScaler(), []), ("hot", one_hot(), LEVELS)],
            remainder="passthrough",
            verbose_feature_names_out=False,
        ),
        make_column_transformer((MinMaxScaler(), NUMBERS), remainder=one_hot()),
        make_column_transformer((one_hot(), slice(1, 4, 2)), (one_hot(), [-1, 1])),
        make_column_transformer((one_hot(dtype=np.float32), ["rare", "text"])),
        make_column_transformer((one_hot(), np.arange(10) == 3), ("passthrough", ["flag"])),
    ],
)
def test_ways_to_choose_columns(step):
    assert first_step_shortcuts(step, table()) == {NAME}


@pytest.mark.parametrize("numbers", ["drop", "passthrough"])
@pytest.mark.parametrize(
    "vectorizer", [TfidfVectorizer(min_df=2), CountVectorizer(), HashingVectorizer(n_features=64)]
)
def test_a_column_of_documents(vectorizer, numbers):
    X = table().assign(notes=documents(words=WORDS[16:]))
    step = make_column_transformer(
        (one_hot(), ["text"]), (vectorizer, "notes"), (numbers, ["whole", "real"])
    )
    assert first_step_shortcuts(step, X, final="refit") == {NAME}


@pytest.mark.parametrize(
    ("branch", "columns"),
    [
        (TargetEncoder(random_state=0), ["rare", "text"]),
        (KBinsDiscretizer(3, strategy="uniform"), ["real"]),
        (FunctionTransformer(np.log1p), ["real", "whole"]),
        (filled("mean", PCA(2, svd_solver="randomized")), NUMBERS),
        (StandardScaler(), ["nullable"]),
        (one_hot(), ["day"]),
        (one_hot(min_frequency=0.2, handle_unknown="warn"), LEVELS),
    ],
)
def test_other_branches_are_fitted_by_their_own_methods(branch, columns):
    X = table().assign(day=pd.Timestamp("2020-01-01"), nullable=pd.array([1, 2, None] * 20))
    step = make_column_transformer((branch, columns), (one_hot(), LEVELS))
    assert first_step_shortcuts(step, X) == {NAME}


def test_a_branch_with_folds_of_its_own_keeps_the_groups_and_the_purge():
    step = make_column_transformer((TargetEncoder(random_state=0), ["rare"]), (one_hot(), LEVELS))
    assert first_step_shortcuts(step, table(), groups=np.arange(60) // 3) == {None}
    purged = cvk.make_purged_folds(np.arange(60), np.arange(60) + 2, 3)
    assert first_step_shortcuts(step, table(), cv=purged) == {None}


@pytest.mark.parametrize(
    "cv", [model_selection.TimeSeriesSplit(3), model_selection.ShuffleSplit(2, random_state=0)]
)
def test_other_folds(cv):
    assert first_step_shortcuts(everyday(), table(), cv=cv) == {NAME}


@pytest.mark.parametrize(
    ("last", "grid"),
    [
        (LogisticRegression(), {"logisticregression__C": [0.1, 1]}),
        (RandomForestClassifier(), {"randomforestclassifier__n_estimators": [2, 3]}),
    ],
)
def test_it_composes_with_the_rest(last, grid):
    step = make_column_transformer((filled("mean", MinMaxScaler()), NUMBERS), (one_hot(), LEVELS))
    model, y = make_pipeline(step, last), np.array(["no", "yes"] * 30)
    used = shortcuts_used(model, grid, table(), y, 1e-6, cv=3, sample_weight=np.arange(1.0, 61))
    assert ran(used) == {NAME}


def test_scikit_learns_names_give_its_scores():
    model, X, y = make_pipeline(everyday(), LogisticRegression()), table(), np.arange(60) % 2
    before = X.copy()
    expected = model_selection.cross_val_score(model, X, y, scoring="neg_log_loss")
    found = cvk.cross_val_score(model, X, y, scoring="neg_log_loss", n_jobs=2)
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    pd.testing.assert_frame_equal(X, before)


def test_validation_rows_teach_nothing():
    X, other_X = table(), table()
    other_X.iloc[::3] = table(1).iloc[::3].set_axis(X.index[::3])
    step = everyday().set_params(onehotencoder=filled("most_frequent", one_hot()))
    X, other_X = (rows.drop(columns="flag") for rows in (X, other_X))
    model = make_pipeline(step, LogisticRegression())
    assert ran(assert_no_leak(model, [{}], X, np.arange(60) % 2, other_X)) == {NAME}


@pytest.mark.parametrize(
    ("step", "X"),
    [
        (everyday().set_params(transformer_weights={"pipeline": 2}), table()),
        (everyday().set_params(pipeline=FunctionTransformer(lambda X: X * 2)), table()),
        (everyday(), table().assign(empty=np.nan)),
        (one_hot(), pd.DataFrame({"id": np.arange(1200)})),
        (make_column_transformer((one_hot(), LEVELS), ("passthrough", ["flag", "real"])), table()),
        (make_column_transformer((one_hot(), lambda X: ["text"])), table()),
        (make_column_transformer((one_hot(), [0])), np.arange(24).reshape(12, 2) % 3),
    ],
)
def test_anything_unusual_takes_the_plain_path(step, X):
    assert first_step_shortcuts(step, X) == {None}


@pytest.mark.parametrize(
    ("branch", "columns", "message"),
    [
        (OneHotEncoder(), ["rare"], "unknown categories"),
        (OrdinalEncoder(), ["rare"], "unknown categories"),
        (OneHotEncoder(handle_unknown="skip"), ["text"], "'handle_unknown' parameter"),
        (SimpleImputer(), ["text"], "non-numeric data"),
        (StandardScaler(), ["absent"], "not a column|absent"),
        (StandardScaler(), "real", "1D data|2-dimensional"),
    ],
)
def test_errors_are_the_transformers_own(branch, columns, message):
    model = make_pipeline(make_column_transformer((branch, columns)), LogisticRegression())
    with pytest.raises(Exception, match=message):
        cvk.evaluate(model, table(), np.arange(60) % 2, cv=3)
