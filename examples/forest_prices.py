"""A forest's mean absolute error on house prices, with the imputer fitted inside each fold.

    python examples/forest_prices.py [melb_data.csv]

The path is the Melbourne housing snapshot. Without it, scikit-learn's diabetes data stands in.
"""

import sys

import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import cvkernel as cvk


def main(path=None):
    if path is None:
        X, y = load_diabetes(return_X_y=True, as_frame=True)
    else:
        homes = pd.read_csv(path)
        X, y = homes[["Rooms", "Distance", "Landsize", "BuildingArea", "YearBuilt"]], homes["Price"]
    model = make_pipeline(SimpleImputer(), RandomForestRegressor(n_estimators=50, random_state=0))
    result = cvk.evaluate(model, X, y, cv=cvk.KFold(5), scoring="mae")
    print(result.summary(), result.scores, sep="\n\n")
    return result


if __name__ == "__main__":
    main(*sys.argv[1:])
