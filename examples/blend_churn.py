"""Blend CatBoost and a logistic pipeline to predict churn, then choose whom to call.

    python examples/blend_churn.py [Telco-Customer-Churn.csv] [--plot roc.png]

Without a path it runs on generated customers. The real file is IBM's sample of a fictional company.
"""

import argparse

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import cvkernel as cvk

# A needless offer costs 1, and a customer who leaves without one costs 4.
COSTS = {"No": {"No": 0, "Yes": 1}, "Yes": {"No": 4, "Yes": 0}}


def generated_customers(n_rows=1200):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "tenure": rng.integers(1, 73, n_rows),
            "MonthlyCharges": rng.uniform(20, 120, n_rows).round(2),
            "Contract": rng.choice(["Month-to-month", "One year", "Two year"], n_rows),
            "TechSupport": rng.choice(["Yes", "No"], n_rows),
        }
    )
    monthly, unaided = table["Contract"] == "Month-to-month", table["TechSupport"] == "No"
    risk = table["MonthlyCharges"] / 40 - table["tenure"] / 20 + 2.5 * (monthly & unaided) - 1.5
    return table, pd.Series(np.where(risk + rng.logistic(size=n_rows) > 0, "Yes", "No"))


def real_customers(path):
    table = pd.read_csv(path).drop(columns="customerID")
    # New customers have a space for their total, which makes pandas read the column as text.
    table["TotalCharges"] = pd.to_numeric(table["TotalCharges"], errors="coerce")
    return table.drop(columns="Churn"), table["Churn"]


def main(path=None, plot=None):
    X, y = generated_customers() if path is None else real_customers(path)
    plan = cvk.make_folds(len(y), 5, stratify=y)
    for finding in cvk.audit(X, y, plan):
        print(finding, end="\n\n")

    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    models = {
        "CatBoost": CatBoostClassifier(
            iterations=60 if path is None else 200,
            learning_rate=0.07,
            depth=4,
            one_hot_max_size=4,
            random_seed=0,
        ),
        "logistic": make_pipeline(columns, LogisticRegression(max_iter=1000)),
    }
    results = {
        name: cvk.evaluate(model, X, y, cv=plan, scoring=["roc_auc", "log_loss"])
        for name, model in models.items()
    }
    results["blend"] = cvk.blend(results, "log_loss")
    print(results["blend"].summary(), end="\n\n")
    print(cvk.compare(results, "roc_auc").round(4), end="\n\n")

    offers = results["blend"].tune_threshold(costs=COSTS)
    print(offers.summary(), end="\n\n")
    print("The first five customers:", offers.predict(X.head()).tolist())

    if plot is not None:
        ax = None
        for name, result in results.items():
            ax = result.plot.precision_recall(ax, name=name)
        ax.set_title("Churn: precision and recall, ± std over five folds", fontsize="medium")
        ax.figure.savefig(plot, dpi=100)
    return results | {"offers": offers}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", help="Telco-Customer-Churn.csv")
    parser.add_argument("--plot", help="where to save the precision-recall curves")
    main(**vars(parser.parse_args()))
