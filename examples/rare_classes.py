"""Classes with fewer rows than there are folds still get a log loss and a pooled AUC.

    python examples/rare_classes.py [ecoli.csv]

The path is the E. coli data (Nakai and Horton, UCI), with no header. Without it, the wine data
stands in, with one class cut to two rows.
"""

import sys

import pandas as pd
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvkernel as cvk


def main(path=None):
    table = load_wine(as_frame=True).frame[:132] if path is None else pd.read_csv(path, header=None)
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    model = make_pipeline(StandardScaler(), LogisticRegression())
    result = cvk.evaluate(model, X, y, scoring=["log_loss", "roc_auc_ovr"])
    print(result.summary(), result.plan.describe(y), sep="\n\n")
    return result


if __name__ == "__main__":
    main(*sys.argv[1:])
