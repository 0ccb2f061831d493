"""Each example runs by itself, and shows on the real file what it claims to."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn import model_selection
from sklearn.metrics import f1_score

import cvkernel as cvk
from examples import (
    blend_churn,
    catboost_competition,
    contiguous_slices,
    dask_cluster,
    demo,
    forest_prices,
    large_memmap,
    patient_groups,
    rare_classes,
    sklearn_habits,
    time_folds,
)
from tests.real_data import real_file
from tests.scripts import run_script

pytestmark = pytest.mark.filterwarnings("ignore:.*xlrd")


@pytest.mark.parametrize(
    "example",
    [
        catboost_competition,
        contiguous_slices,
        dask_cluster,
        demo,
        forest_prices,
        patient_groups,
        rare_classes,
        time_folds,
    ],
    ids=lambda example: example.__name__,
)
def test_with_no_argument(example, capsys):
    example.main()
    header = "mean ± std" if example is dask_cluster else "95% interval"  # which is a search
    assert header in capsys.readouterr().out


def test_memmap():
    assert large_memmap.main(50_000).pooled["rmse"] == pytest.approx(1, abs=0.02)


def test_the_competition_recipe_is_the_plain_loop():
    X, y, X_test = catboost_competition.load(real_file("traindata-new.xlsx"))
    with pytest.raises(ValueError) as caught:
        cvk.evaluate(catboost_competition.make_model(), X, y, X_test=X_test)
    assert [name for name in X if repr(name) in str(caught.value)] == catboost_competition.CLASHING

    X, X_test = (table.drop(columns=catboost_competition.CLASHING) for table in (X, X_test))
    folds = model_selection.KFold(5, shuffle=True, random_state=2022)
    model = catboost_competition.make_model(
        random_seed=0, thread_count=1, verbose=0, allow_writing_files=False
    )
    result = cvk.evaluate(
        model, X, y, cv=folds, scoring="f1", X_test=X_test, early_stopping="scored_fold"
    )

    text = [name for name in X if X[name].dtype.kind not in "biuf"]
    X_test[X.columns[X.isna().all()]] = np.nan
    X, X_test = (
        table.astype(dict.fromkeys(text, object)).fillna(dict.fromkeys(text, "gap"))
        for table in (X, X_test)
    )
    test_proba = 0
    for fold, (train, valid) in enumerate(folds.split(X)):
        fitted = model.copy().fit(
            X.iloc[train], y[train], cat_features=text, eval_set=(X.iloc[valid], y[valid])
        )
        np.testing.assert_allclose(
            result.oof_proba.iloc[valid], fitted.predict_proba(X.iloc[valid])
        )
        assert result.scores["f1"][fold] == pytest.approx(
            f1_score(y[valid], fitted.predict(X.iloc[valid]))
        )
        test_proba += fitted.predict_proba(X_test) / 5
    np.testing.assert_allclose(result.test_proba, test_proba)


def test_the_published_forest_errors():
    published = [301628.7893587, 303164.4782723, 287298.331666, 236061.84754543, 260383.45111427]
    np.testing.assert_allclose(
        forest_prices.main(real_file("melb_data.csv")).scores["mae"], published, rtol=1e-12
    )


def test_contiguous_slices():
    runs = [contiguous_slices.main(real_file("model.xls"), seed) for seed in range(12)]
    assert 0.9 < np.mean([result.pooled["accuracy"] for result, _ in runs]) < 0.935
    matrices = np.array([matrices for _, matrices in runs])
    assert matrices.shape == (12, 10, 2, 2)
    assert (matrices[:, :, 1].sum(axis=2) == 0).any()


def test_only_the_import_changes():
    ours = sklearn_habits.main()
    np.testing.assert_equal(
        ours, sklearn_habits.main(model_selection) | {"macro F1": ours["macro F1"]}
    )
    np.testing.assert_allclose(ours["macro F1"], [0.9666, 1, 0.9666, 0.9666, 1], atol=1e-4)


def test_patients():
    by_row, by_patient, findings = patient_groups.main(real_file("parkinsons_updrs.data"))
    assert by_row.pooled["mae"] == pytest.approx(1.4, abs=0.2)
    assert by_patient.pooled["mae"] == pytest.approx(11, abs=1.5)
    assert "worse than a constant" in by_patient.summary()
    assert any("subject#" in str(finding) for finding in findings)


def test_bikes():
    in_order, shuffled, errors = time_folds.main(real_file("hour.csv"))
    assert (in_order.pooled["mae"], shuffled.pooled["mae"]) == pytest.approx((51, 26), abs=1)
    assert in_order.oof[:2000].isna().all()
    assert (errors["last"], errors["average"]) == pytest.approx((44, 73), abs=4)


@pytest.mark.parametrize("name", [None, "Telco-Customer-Churn.csv"])
def test_tuning_and_handing_over(name, tmp_path, capsys):
    runs, offers, X = blend_churn.main(name and real_file(name), tmp_path, n_trials=2)
    pyplot.close("all")
    assert "p_adjusted" in capsys.readouterr().out
    losses = {key: run.pooled["log_loss"] for key, run in runs.items()}
    assert losses["blend"] < min(losses.values()) + 0.005
    table = pd.read_csv(real_file(name)) if name else blend_churn.generated_customers()
    unaided = np.where(table["Churn"] == "Yes", 4 * table["MonthlyCharges"], 0)
    cost = np.where(offers.oof == "Yes", 60, unaided).mean()
    assert offers.pooled["cost"] == pytest.approx(cost) and cost < 0.85 * min(60, unaided.mean())
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Month-to-month" in page and "optimistic" in page and "<h2>Audit" in page

    assert X["TotalCharges"].dtype.kind != "f"
    for booster in ("LightGBM", "XGBoost"):
        assert "as numbers" in runs[booster].summary() and "TotalCharges" in runs[booster].summary()

    X.head(300).to_pickle(tmp_path / "new.pkl")
    served = run_script(
        f"import os, pandas as pd; os.chdir({str(tmp_path)!r})\n"
        "print(*pd.read_pickle('predictor.pkl').predict(pd.read_pickle('new.pkl')))"
    )
    assert served.split() == offers.predict(X.head(300)).tolist()


def test_rare_classes():
    result = rare_classes.main(real_file("ecoli.csv"))
    assert np.isfinite(result.scores["log_loss"]).all()
    assert result.pooled["roc_auc_ovr"] > 0.8
