"""A callback that an earlier fit has used starts fresh in each fold."""

import keras

import cvkernel as cvk
from cvkernel.adapters import KerasAdapter
from tests.adapters.networks.made import linear_data

X, AMOUNTS, _, _ = linear_data(60)


def build():
    model = keras.Sequential([keras.Input(X.shape[1:]), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.05), "mse")
    return model


def test_an_earlier_best_score_stops_no_fold():
    def epochs(stopper):
        adapter = KerasAdapter(build, epochs=6, callbacks=[stopper])
        return cvk.evaluate(adapter, X, AMOUNTS, cv=2).best_iterations

    new, used = (keras.callbacks.EarlyStopping(patience=1, min_delta=1e-4) for _ in range(2))
    build().fit(X, AMOUNTS, epochs=30, validation_split=0.2, callbacks=[used], verbose=0)
    assert epochs(used) == epochs(new)
