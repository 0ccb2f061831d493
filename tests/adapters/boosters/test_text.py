"""Columns of text that hold numbers: read as numbers, kept as codes, or refused."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cvkernel as cvk
from cvkernel_adapters.boosters.tables import Columns
from tests.adapters.boosters.test_boosters import PLAN, X, Y, boosters, classifier
from tests.real_data import real_file

ROWS = np.arange(300)
AMOUNTS = pd.Series(X[:, 1] + 3 * Y).round(3).mask(ROWS % 50 == 7)
CLEAN = pd.DataFrame({"amount": AMOUNTS, "noise": X[:, 0]})
DECIMALS, WHOLE = [f"{row}.25" for row in ROWS], [str(1000 + row) for row in ROWS]


def as_loaded(mark="?"):
    return CLEAN.assign(amount=[mark if np.isnan(value) else str(value) for value in AMOUNTS])


def roles(result):
    return {model.fitted.columns.roles[0] for model in result.models}


@boosters
@pytest.mark.parametrize(
    "table",
    [
        as_loaded(" "),
        as_loaded().astype({"amount": object}),
        pl.from_pandas(as_loaded()),
        pa.Table.from_pandas(as_loaded()),
        as_loaded().to_numpy(),
    ],
    ids=["blanks", "objects", "polars", "arrow", "array"],
)
def test_stray_marks_are_missing_values(name, table):
    clean, loaded = (
        cvk.evaluate(classifier(name, 6, 3), data, Y, cv=PLAN, X_test=data[:20])
        for data in (CLEAN, table)
    )
    np.testing.assert_array_equal(loaded.oof_proba, clean.oof_proba)
    np.testing.assert_array_equal(loaded.test_proba, clean.test_proba)
    assert "is read as numbers" in loaded.summary()
    assert "is read as numbers" not in clean.summary()


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.from_pandas])
def test_new_rows_and_saved_models_are_read_alike(wrap, tmp_path):
    result = cvk.evaluate(classifier("lightgbm", 6), wrap(as_loaded()), Y, cv=PLAN)
    assert "'amount' is read as numbers, with '?' as missing" in result.summary()
    result.save(tmp_path)
    expected = cvk.evaluate(classifier("lightgbm", 6), CLEAN, Y, cv=PLAN).predict_proba(CLEAN[:9])
    for new in (as_loaded("unknown")[:9], CLEAN[:9]):
        for side in (result, cvk.load(tmp_path)):
            np.testing.assert_array_equal(side.predict_proba(wrap(new)), expected)


@pytest.mark.parametrize(
    ("cells", "role"),
    [([f"{row // 10}.5" for row in ROWS], "number"), (["00123", *WHOLE[1:]], "category")],
    ids=["few values in the first folds", "the leading zero in one fold"],
)
def test_every_fold_reads_a_column_alike(cells, role):
    folds = [(ROWS[start : start + 100], ROWS[start + 100 : start + 150]) for start in (0, 150)]
    result = cvk.evaluate(LGBMRegressor(n_estimators=2), pd.DataFrame({"v": cells}), Y, cv=folds)
    assert roles(result) == {role}


@boosters
def test_unclear_columns_are_refused_before_any_fit(name):
    table = pd.DataFrame({"zip": WHOLE, "fine": DECIMALS, "price": [f"{r},5" for r in ROWS]})
    with pytest.raises(ValueError, match=r"(?s)'zip' has 300 .*'price' .*'0,5' at row 0") as caught:
        cvk.evaluate(classifier(name), table, Y)
    assert not isinstance(caught.value, cvk.FitError)
    assert "fine" not in str(caught.value)


@pytest.mark.parametrize("cells", [WHOLE, DECIMALS])
def test_declared_categories_stay_categories(cells):
    table, model = pd.DataFrame({"v": cells}), LGBMRegressor(n_estimators=2)
    for data, params in (
        (table.astype("category"), None),
        (pa.Table.from_pandas(table.astype("category")), None),
        (pl.DataFrame({"v": cells}, schema={"v": pl.Categorical}), None),
        (table, {"categorical_feature": ["v"]}),
    ):
        assert roles(cvk.evaluate(model, data, Y, cv=PLAN, fit_params=params)) == {"category"}
    result = cvk.evaluate(CatBoostRegressor(2, cat_features=["v"]), table, Y, cv=PLAN)
    assert result.models[0].get_cat_feature_indices() == [0]
    assert "read as" not in result.summary()


def test_a_step_may_settle_or_change_a_column():
    def role(change, cells):
        model = make_pipeline(FunctionTransformer(change), LGBMRegressor(n_estimators=2))
        result = cvk.evaluate(model, pd.DataFrame({"v": cells}), Y, cv=PLAN)
        return result.models[0][-1].fitted.columns.roles[0]

    assert role(lambda table: table + ".5", WHOLE) == "number"
    assert role(lambda table: "id" + table, DECIMALS) == "category"
    with pytest.raises(cvk.FitError, match="amounts or codes"):
        role(None, WHOLE)


@pytest.mark.parametrize(
    ("name", "wrap"), [("catboost", pd.DataFrame), ("lightgbm", np.array), ("xgboost", np.array)]
)
def test_text_that_the_framework_parses_gives_scikit_learns_scores(name, wrap):
    cells = np.column_stack([(10 * AMOUNTS.fillna(0)).round(), X[:, 0].round()]).astype(int)
    table, model = wrap(cells.astype(str).astype(object)), classifier(name, 5)
    np.testing.assert_allclose(
        *(
            side.cross_val_score(model, table, Y, cv=2, scoring="neg_log_loss")
            for side in (cvk, model_selection)
        ),
        1e-6,
    )


def test_the_audit_reads_the_same_numbers():
    y = AMOUNTS.fillna(0) + X[:, 2] / 100
    clean, loaded = (cvk.audit(table, y, PLAN) for table in (CLEAN, as_loaded()))
    assert [(finding.kind, finding.column) for finding in clean] == [("giveaway", "amount")]
    assert list(map(str, loaded)) == list(map(str, clean))


def test_the_churn_files_total_charges_are_numbers():
    file, model = real_file("Telco-Customer-Churn.csv"), classifier("lightgbm", 5)
    loaded, clean = (
        cvk.evaluate(model, table.iloc[:, 1:-1], table["Churn"], cv=2)
        for table in (pd.read_csv(file), pd.read_csv(file, na_values=" "))
    )
    np.testing.assert_allclose(loaded.oof_proba, clean.oof_proba)
    assert "'TotalCharges' is read as numbers" in loaded.summary()


def any_booster(name):
    return HistGradientBoostingClassifier(max_iter=5) if name == "hist" else classifier(name, 5)


all_boosters = pytest.mark.parametrize("name", ["catboost", "lightgbm", "xgboost", "hist"])
DATED = CLEAN.assign(amount=pd.Timestamp("2023") + pd.to_timedelta((40 * AMOUNTS).round(), "D"))


def with_dates(form):
    return DATED.assign(amount=DATED["amount"].dt.strftime(form))


@all_boosters
@pytest.mark.parametrize(
    ("form", "wrap"), [("%Y-%m-%d", pd.DataFrame), ("%d/%m/%Y", pl.from_pandas)]
)
def test_dates_in_text_give_the_result_of_dates(name, form, wrap, tmp_path):
    text = wrap(with_dates(form))
    clean, loaded = (cvk.evaluate(any_booster(name), t, Y, cv=PLAN) for t in (DATED, text))
    np.testing.assert_array_equal(loaded.oof_proba, clean.oof_proba)
    assert "'amount' is read as dates" in loaded.summary()
    loaded.save(tmp_path)
    early = np.flatnonzero(DATED["amount"].dt.day <= 12)  # which alone would not say their order
    expected = clean.predict_proba(DATED.iloc[early])
    for side in (loaded, loaded.export(), cvk.load(tmp_path, trust=True)):
        for new in (with_dates(form), DATED):
            np.testing.assert_array_equal(side.predict_proba(wrap(new.iloc[early])), expected)


@pytest.mark.parametrize(
    ("table", "cell"), [(as_loaded(), "1,5"), (with_dates("%d/%m/%Y"), "01/13/2024")]
)
def test_a_new_value_in_another_notation_is_not_lost(table, cell):
    new, model = table[:9].copy(), classifier("lightgbm", 2)
    new.loc[4, "amount"] = cell
    with pytest.raises(ValueError, match=f"X_test.'amount'. has 1 unread.*'{cell}' at row 4"):
        cvk.evaluate(model, table, Y, cv=PLAN, X_test=new)
    with pytest.raises(ValueError, match=f"'amount' has 1 unread.*'{cell}' at row 4"):
        cvk.evaluate(make_pipeline(FunctionTransformer(), model), table, Y, cv=PLAN).predict(new)


def test_new_rows_that_differ_from_the_dates_or_the_numbers_say_how():
    model = classifier("lightgbm", 2)
    with pytest.raises(
        ValueError, match="'amount' holds dates without a time zone, not dates with"
    ):
        cvk.evaluate(model, with_dates("%Y-%m-%dT%H:%MZ"), Y, X_test=DATED)
    with pytest.raises(
        ValueError, match=r"'amount' holds text, not numbers, such as '\?' at row 7"
    ):
        cvk.evaluate(model, CLEAN, Y, X_test=as_loaded())


PLANS = CLEAN.assign(amount=np.where(AMOUNTS > 1.5, "Two year", "Month-to-month"))


@all_boosters
@pytest.mark.parametrize("wrap", [lambda model: model, lambda m: CalibratedClassifierCV(m, cv=2)])
def test_a_category_in_another_case_is_that_category(name, wrap):
    new = PLANS.assign(amount=PLANS["amount"].str.upper().str.replace(" ", "") + " ", more=1)
    result = cvk.evaluate(wrap(any_booster(name)), PLANS, Y, cv=PLAN, X_test=new)
    expected = result.predict_proba(PLANS)
    np.testing.assert_array_equal(result.test_proba, expected)
    assert "'TWOYEAR ' as 'Two year'" in result.summary()
    served = pickle.loads(pickle.dumps(result.export()))
    np.testing.assert_array_equal(served.predict_proba(new), expected)
    with pytest.raises(ValueError, match=r"X\['amount'\] has an unknown category in 100%"):
        served.predict(PLANS.assign(amount=PLANS["amount"].str[:3]))


@all_boosters
def test_spaces_around_some_cells_make_no_new_category(name):
    padded = PLANS.assign(amount=PLANS["amount"].mask(ROWS % 4 == 0, " " + PLANS["amount"] + " "))
    found, expected = (cvk.evaluate(any_booster(name), t, Y, cv=PLAN) for t in (padded, PLANS))
    np.testing.assert_array_equal(found.oof_proba, expected.oof_proba)


def test_unknown_categories_are_refused_only_far_beyond_the_validation_rows_share():
    model, new = classifier("lightgbm", 2), PLANS.assign(amount="Weekly")
    result = cvk.evaluate(model, PLANS, Y, cv=PLAN)
    for rows in (new[:1], new[:19], pd.concat([new[:100], PLANS]), new.assign(amount=None)):
        assert len(result.predict(rows)) == len(rows)
    with pytest.raises(ValueError, match=r"X_test\['amount'\].*'Weekly' at row 0"):
        cvk.evaluate(model, PLANS, Y, cv=PLAN, X_test=new)
    shops = PLANS.assign(amount=[f"shop {row % 9}" for row in ROWS])
    cvk.evaluate(model, shops, Y, groups=shops["amount"], X_test=new)
    cvk.evaluate(model, PLANS.assign(amount=[f"id{row}" for row in ROWS]), Y, X_test=new)
    cvk.evaluate(model, PLANS, Y, cv=PLAN, extra_rows=(new.assign(noise=0.5), Y))


def test_a_tuned_model_refuses_the_same_rows():
    tuned = cvk.TunedModel(classifier("lightgbm", 2), {"max_depth": [1, 2]})
    result = cvk.evaluate(tuned, PLANS, Y, cv=PLAN)
    assert len(result.predict(PLANS)) == len(PLANS)
    with pytest.raises(ValueError, match="unknown category in 100%"):
        result.predict(PLANS.assign(amount="Weekly"))


def test_a_tuned_model_scores_a_fold_whose_category_is_new():
    table = PLANS.assign(amount=PLANS["amount"].mask(ROWS >= 250, "Weekly"))
    tuned = cvk.TunedModel(classifier("lightgbm", 2), {"max_depth": [1, 2]})
    assert cvk.evaluate(tuned, table, Y, cv=[(ROWS[:250], ROWS[250:])]).pooled.notna().all()


def test_documents_and_vectors_are_no_categories():
    table = pd.DataFrame({"note": PLANS["amount"], "vector": list(X[:, :2]), "noise": X[:, 0]})
    words = {"dictionaries": [{"dictionary_id": "Word", "occurrence_lower_bound": "1"}]}
    model = CatBoostRegressor(
        2, text_features=["note"], embedding_features=["vector"], **words, feature_calcers=["BoW"]
    )
    result = cvk.evaluate(model, table, Y, cv=2, X_test=table.assign(note="One year"))
    assert len(result.test_pred) == len(table)


def test_extra_rows_may_have_as_numbers_what_x_has_as_text():
    more = CLEAN.assign(noise=0.5), Y
    found, expected = (
        cvk.evaluate(classifier("lightgbm", 3), table, Y, cv=PLAN, extra_rows=more)
        for table in (as_loaded(), CLEAN)
    )
    np.testing.assert_array_equal(found.oof_proba, expected.oof_proba)


def test_columns_of_release_0_2_read_new_rows_as_they_did():
    old = Columns(["n", "c", "d"], ["number", "category", "date"], [[], ["Red"], []], False)
    found = old.apply(pd.DataFrame({"n": ["1,5", "2.5"], "c": ["red", "Red"], "d": "2024-01-05"}))
    assert found.isna().to_numpy().tolist() == [[True, True, True], [False, False, True]]


@all_boosters
def test_no_columns_are_refused_and_an_empty_one_is_named(name):
    with pytest.raises(ValueError, match="X has no columns"):
        cvk.evaluate(any_booster(name), CLEAN.iloc[:, :0], Y)
    result = cvk.evaluate(any_booster(name), PLANS.assign(price=np.nan), Y, cv=PLAN)
    assert "X has no values in 'price'" in result.summary()


def test_an_infinity_is_named():
    table = CLEAN.assign(noise=CLEAN["noise"].mask(ROWS == 57, np.inf)).fillna(0)
    with pytest.raises(ValueError, match=r"X\['noise'\] has 1 infinite.* inf at row 57"):
        cvk.evaluate(classifier("xgboost"), table, Y)
    for model, data in [(Ridge(), table), (classifier("xgboost"), table.to_numpy())]:
        with pytest.raises(cvk.FitError, match=r"('noise'|1) has inf at row 57"):
            cvk.evaluate(model, data, Y)


def test_the_one_cell_that_is_no_number_is_named():
    with pytest.raises(cvk.FitError, match=r"'amount' has '\?' at row 7"):
        cvk.evaluate(Ridge(), as_loaded(), Y)
    for wrap in (pd.Series, np.array, list, pl.Series):
        with pytest.raises(ValueError, match=r"y must .* '\?' at row 7"):
            cvk.evaluate(Ridge(), X, wrap(as_loaded()["amount"].tolist()))
