"""A competition run: CatBoost with early stopping, F1 per fold, OOF and test probabilities.

    python examples/catboost_competition.py [traindata-new.xlsx]

The path is the training file of the Datawhale and iFLYTEK PROTAC contest, with testdata-new.xlsx
beside it. Without it, the table is generated.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier

import cvkernel as cvk

# These hold numbers in the training file, and text such as "95/298" in the test file.
CLASHING = ["Kd (nM, Protac to E3)", "IC50 (nM, Ternary complex)", "Kd (nM, Ternary complex)"]


def load(path=None):
    """Return the training features, the labels and the test features."""
    if path is None:
        rng = np.random.default_rng(0)
        table = pd.DataFrame(
            {"ligase": rng.choice(["CRBN", "VHL", None], 500), "weight": rng.normal(900, 100, 500)}
        )
        labels = (table["ligase"] == "VHL") + table["weight"] / 200 + rng.normal(size=500) > 4.8
        return table[:350], labels[:350].astype(int), table[350:]
    train = pd.read_excel(path).drop(columns=["uuid", "DC50 (nM)", "Dmax (%)"])
    test = pd.read_excel(Path(path).with_name("testdata-new.xlsx")).drop(columns=["uuid", "Label"])
    return train.drop(columns="Label"), train["Label"], test


def make_model(**settings):
    return CatBoostClassifier(
        iterations=20_000,
        learning_rate=0.1,
        depth=6,
        l2_leaf_reg=10,
        bootstrap_type="Bernoulli",
        eval_metric="AUC",
        early_stopping_rounds=100,
        **settings,
    )


def main(path=None):
    X, y, X_test = load(path)
    X, X_test = (table.drop(columns=CLASHING, errors="ignore") for table in (X, X_test))
    folds = cvk.KFold(5, shuffle=True, random_state=2022)
    results = []
    # The second is the common recipe, which stops on the fold that it scores.
    for stopping in ("auto", "scored_fold"):
        result = cvk.evaluate(
            make_model(),
            X,
            y,
            cv=folds,
            scoring=["f1", "roc_auc"],
            X_test=X_test,
            early_stopping=stopping,
        )
        print(result.summary(), result.scores, sep="\n\n", end="\n\n")
        results.append(result)
    print(
        "OOF probabilities",
        results[0].oof_proba.head(),
        "Test probabilities",
        results[0].test_proba.head(),
        sep="\n",
    )
    return results


if __name__ == "__main__":
    main(*sys.argv[1:])
