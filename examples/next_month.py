"""Try new columns for house prices, ship a stack of five models, and score it on later sales.

    python examples/next_month.py [melb_data.csv]

Without a path it runs on generated sales. The real file is Kaggle's Melbourne Housing Snapshot.
"""

import argparse
import pickle

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import cvkernel as cvk

TODAY = "2017-07-01"
KNOWN = ["Rooms", "Distance", "Landsize"]
UNUSED = ["Bathroom", "Bedroom2", "Car", "BuildingArea", "YearBuilt", "Propertycount"]
UNUSED += ["Lattitude", "Longtitude"]  # as the file spells them


def generated_sales(n_rows=600):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.gamma(9, size=(n_rows, 11)), columns=KNOWN + UNUSED)
    table["Type"], table["Method"] = rng.choice(["h", "u"], n_rows), rng.choice(["S", "PI"], n_rows)
    days = pd.Timestamp("2016-01-01") + pd.to_timedelta(rng.integers(0, 700, n_rows), "D")
    value = (table["Rooms"] - table["Distance"]) / 20 + table["BuildingArea"] ** 0.5 / 2
    value += 0.4 * (table["Type"] == "h") + rng.normal(12, 0.1, n_rows)
    return table.assign(Price=np.exp(value), Date=days.strftime("%d/%m/%Y"))


def load(path=None):
    """Return the known columns with twenty ideas, the log price, and the date of each sale."""
    sales = generated_sales() if path is None else pd.read_csv(path)
    dates = pd.to_datetime(sales["Date"], dayfirst=True)
    X = sales[KNOWN + UNUSED].assign(
        is_house=sales["Type"] == "h",
        is_unit=sales["Type"] == "u",
        passed_in=sales["Method"] == "PI",
        month=dates.dt.month,
        land_per_room=sales["Landsize"] / sales["Rooms"],
        baths_per_room=sales["Bathroom"] / sales["Rooms"],
        other_rooms=sales["Rooms"] - sales["Bedroom2"],
    )
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(len(X), 5))).add_prefix("noise_")
    return X.join(noise).astype(float), np.log(sales["Price"]), dates


def make_models(trees):
    def scaled(model):
        return make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), model)

    boosting = {"n_estimators": trees, "learning_rate": min(10 / trees, 0.4)}
    boosting |= {"max_depth": 4, "subsample": 0.8, "random_state": 0}
    return {
        "LightGBM": LGBMRegressor(**boosting, subsample_freq=1, verbose=-1),
        "XGBoost": XGBRegressor(**boosting),
        "trees": scaled(ExtraTreesRegressor(trees // 5, min_samples_leaf=3, random_state=0)),
        "ridge": scaled(Ridge()),
        "neighbours": scaled(KNeighborsRegressor(10)),
    }


def main(path=None, trees=None):
    X, y, dates = load(path)
    is_past, models = dates < TODAY, make_models(trees or (15 if path is None else 100))
    past, prices = X[is_past], y[is_past]

    ideas = {name: [name] for name in X if name not in KNOWN}
    tried = cvk.ablate(models["LightGBM"], past, prices, add=ideas, scoring="mae")
    print(tried.round(4).to_string(), end="\n\n")
    columns = KNOWN + tried.index[tried["verdict"] == "gain"].tolist()

    runs = cvk.evaluate_many(models, past[columns], prices, scoring="mae", n_seeds=3)
    stacked = cvk.stack(runs, LinearRegression())
    print(cvk.leaderboard(runs | {"stack": stacked}).round(4), end="\n\n")
    older = cvk.evaluate(models["LightGBM"], past[KNOWN], prices).refit()
    shipped = {"new": pickle.dumps(stacked.refit().export()), "old": pickle.dumps(older.export())}

    # A few months later. Each export takes the columns that it knows.
    served = {name: pickle.loads(file) for name, file in shipped.items()}
    later = {name: cvk.assess(model, X[~is_past], y[~is_past]) for name, model in served.items()}
    print(later["new"].summary(), end="\n\n")
    print(cvk.compare(later).round(4))
    return tried, runs, served, later


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", help="melb_data.csv")
    parser.add_argument("--trees", type=int, help="per booster: 100, or 15 on generated sales")
    main(**vars(parser.parse_args()))
