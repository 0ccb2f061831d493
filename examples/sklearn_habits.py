"""Everyday scikit-learn cross-validation and grid search, where only the import has changed.

python examples/sklearn_habits.py
"""

from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import cvkernel


def main(library=cvkernel):
    """Pass `sklearn.model_selection` as `library` to see the same results from it."""
    X, y = load_iris(return_X_y=True)
    svc = SVC(kernel="linear", C=1)
    shuffled = library.KFold(5, shuffle=True, random_state=0)
    images, digits = load_digits(return_X_y=True)
    is_five = library.cross_val_score(
        SGDClassifier(random_state=42), images, digits == 5, cv=library.StratifiedKFold(3)
    )
    grid = library.GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3, 5, 7]}, cv=10).fit(
        X, y
    )
    found = {
        "macro F1": library.cross_val_score(svc, X, y, cv=5, scoring="f1_macro"),
        "ten folds": library.cross_validate(svc, X, y, cv=10)["test_score"],
        "predictions": library.cross_val_predict(svc, X, y, cv=shuffled),
        "is it a five": is_five,
        "grid scores": grid.cv_results_["mean_test_score"],
        "best parameters": grid.best_params_,
        "best estimator": repr(grid.best_estimator_),
    }
    for name, value in found.items():
        print(f"{name}: {value}")
    return found


if __name__ == "__main__":
    main()
