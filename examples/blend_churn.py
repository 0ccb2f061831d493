"""Tune two boosters to predict churn, blend them with a logistic model, and hand the result over.

    python examples/blend_churn.py [Telco-Customer-Churn.csv] [--out folder]

It writes a report, the leaderboard's plot and a predictor for serving into the folder. Without a
path it runs on generated customers. The real file is IBM's sample of a fictional company.
"""

import argparse
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import cvkernel as cvk

OFFER = 60  # what it costs to make a customer an offer
MONTHS_LOST = 4  # of charges, when a customer leaves without one


def generated_customers(n_rows=1000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "customerID": [f"C-{number:04}" for number in range(n_rows)],
            "tenure": rng.integers(0, 73, n_rows),
            "MonthlyCharges": rng.uniform(20, 120, n_rows).round(2),
            "Contract": rng.choice(["Month-to-month", "One year", "Two year"], n_rows),
            "TechSupport": rng.choice(["Yes", "No"], n_rows),
        }
    )
    # As in the real file, a new customer's total is a space, so pandas reads the column as text.
    totals = table["tenure"] * table["MonthlyCharges"]
    table["TotalCharges"] = [f"{total:.2f}" if total else " " for total in totals]
    monthly, unaided = table["Contract"] == "Month-to-month", table["TechSupport"] == "No"
    risk = table["MonthlyCharges"] / 40 - table["tenure"] / 20 + 2.5 * (monthly & unaided) - 1.5
    return table.assign(Churn=np.where(risk + rng.logistic(size=n_rows) > 0, "Yes", "No"))


def logistic_pipeline():
    """The boosters read TotalCharges as numbers by themselves, but scikit-learn has to be told."""
    # A pickle names its functions, so only those of a library will do where this script is absent.
    parse = partial(pd.DataFrame.apply, func=pd.to_numeric, errors="coerce")
    numbers = make_pipeline(FunctionTransformer(parse), SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, ["tenure", "MonthlyCharges", "TotalCharges"]),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=1000))


def main(path=None, out="churn", n_trials=None):
    table = generated_customers() if path is None else pd.read_csv(path)
    X = table.set_index("customerID")
    y = X.pop("Churn")
    options = {"cv": cvk.make_folds(len(y), 5, stratify=y), "scoring": ["log_loss", "roc_auc"]}
    n_trials = n_trials or (5 if path is None else 30)

    runs = {"logistic": cvk.evaluate(logistic_pipeline(), X, y, **options)}
    for name, model in {"LightGBM": LGBMClassifier(), "XGBoost": XGBClassifier()}.items():
        runs[name] = cvk.search(model, "auto", X, y, n_trials=n_trials, **options).best
    runs["blend"] = cvk.blend(runs)
    board = cvk.leaderboard(runs)
    print(board.round(4), end="\n\n")

    lost = MONTHS_LOST * X["MonthlyCharges"]
    costs = {"No": {"No": 0, "Yes": OFFER}, "Yes": {"No": lost, "Yes": OFFER}}
    offers = runs["blend"].tune_threshold(costs=costs)
    print(offers.summary(), end="\n\n")

    out = Path(out)
    offers.report(out / "report.html", title="Which customers get an offer", X=X, by="Contract")
    cvk.plot_leaderboard(board).figure.savefig(out / "leaderboard.png")
    (out / "predictor.pkl").write_bytes(pickle.dumps(offers.export()))

    served = pickle.loads((out / "predictor.pkl").read_bytes()).predict(X)
    same = np.count_nonzero(served == offers.predict(X))
    print(f"The exported predictor gives the result's label for {same:,} of {len(X):,} customers.")
    print("Written:", *sorted(map(str, out.iterdir())))
    return runs, offers, X


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", help="Telco-Customer-Churn.csv")
    parser.add_argument("--out", default="churn", help="the folder to write to")
    parser.add_argument("--n-trials", type=int, help="per booster: 30, or 5 on generated customers")
    main(**vars(parser.parse_args()))
