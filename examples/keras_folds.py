"""Shuffle once, cut ten contiguous slices, and train a small Keras network on each set of nine.

    KERAS_BACKEND=jax python examples/keras_folds.py [model.xls]

The path is the electricity theft table of Zhang Liangjun et al. Without it, the data is generated
and the run is shorter. On JAX the ten networks train at once, as one stacked model.
"""

import os
import sys

os.environ.setdefault("KERAS_BACKEND", "jax")

import keras
import pandas as pd
from sklearn.datasets import make_classification

import cvkernel as cvk
from cvkernel.adapters import KerasAdapter


def build():
    model = keras.Sequential(
        [
            keras.Input((3,)),
            keras.layers.Dense(10, activation="relu"),
            keras.layers.Dense(1, activation="sigmoid"),
        ]
    )
    model.compile(optimizer="adam", loss="binary_crossentropy")
    return model


def load(path=None):
    if path is None:
        X, y = make_classification(
            291, 3, n_redundant=0, weights=[0.86], class_sep=2, random_state=0
        )
    else:
        table = pd.read_excel(path).to_numpy()
        X, y = table[:, :3], table[:, -1]
    order = cvk.permutation(len(y), 0)
    return X[order], y[order]


def main(path=None, epochs=None):
    X, y = load(path)
    network = KerasAdapter(build, epochs=epochs or (1000 if path else 10), batch_size=1)
    plan = cvk.make_folds(len(y), 10, shuffle=False)
    result = cvk.evaluate(network, X, y, cv=plan, scoring=["accuracy", "log_loss"])
    print(result.summary())
    return result


if __name__ == "__main__":
    main(*sys.argv[1:])
