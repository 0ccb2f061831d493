"""Shuffle once, cut ten contiguous slices, and read a tree's accuracy off the confusion matrix.

    python examples/contiguous_slices.py [model.xls]

The path is the electricity theft table of Zhang Liangjun et al. Without it, the data is generated.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

import cvkernel as cvk


def main(path=None, seed=0):
    if path is None:
        X, y = make_classification(
            291, 3, n_redundant=0, weights=[0.86], class_sep=2, random_state=0
        )
    else:
        table = pd.read_excel(path).to_numpy()
        X, y = table[:, :3], table[:, -1]
    order = cvk.permutation(len(y), seed)
    X, y = X[order], y[order]
    plan = cvk.make_folds(len(y), 10, shuffle=False)
    result = cvk.evaluate(DecisionTreeClassifier(), X, y, cv=plan, scoring="accuracy")
    # `labels` keeps the matrix 2 × 2 when a slice has one class.
    matrices = [
        cvk.metrics.confusion_matrix(y[rows], result.oof[rows], labels=result.classes)
        for rows in plan.slices()
    ]
    for fold, matrix in enumerate(matrices):
        print(f"fold {fold}: {matrix.tolist()}, accuracy {np.trace(matrix) / matrix.sum():.3f}")
    print(result.summary())
    return result, matrices


if __name__ == "__main__":
    main(*sys.argv[1:])
