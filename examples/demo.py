"""The main job, on data that scikit-learn ships: scores, OOF predictions and test predictions."""

from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier

import cvkernel as cvk


def main():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X, X_test, y, _ = cvk.train_test_split(X, y, stratify=y, random_state=0)
    result = cvk.evaluate(RandomForestClassifier(), X, y, scoring=["f1", "roc_auc"], X_test=X_test)
    print(result.summary(), result.scores, sep="\n\n")
    print("\nOOF probabilities", result.oof_proba.head(3), sep="\n")
    print("\nAveraged test probabilities", result.test_proba.head(3), sep="\n")
    return result


if __name__ == "__main__":
    main()
