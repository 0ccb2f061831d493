import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import cvkernel as cvk
from cvkernel.contract.shortcut import FoldSet
from tests.adapters.networks.keras.test_adapter import (
    AMOUNTS,
    PLAN,
    KerasAdapter,
    X,
    compiled,
    keras,
    layers,
    mlp,
)
from tests.adapters.networks.made import QUIRKS, STACKED, TASKS, awkward_run, both_ways
from tests.real_data import real_file

pytestmark = pytest.mark.skipif(keras.backend.backend() != "jax", reason="only JAX stacks folds")
ENDINGS = {
    "binary": ("sigmoid", "binary_crossentropy"),
    "multiclass": ("softmax", "sparse_categorical_crossentropy"),
    "multilabel": (None, keras.losses.BinaryCrossentropy(from_logits=True)),
    "regression": (None, "mse"),
}
OPTIMIZERS = {
    "adam": lambda: keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.003, 9)),
    "sgd": lambda: keras.optimizers.SGD(0.05, momentum=0.9, global_clipnorm=0.3, use_ema=True),
    "rmsprop": lambda: keras.optimizers.RMSprop(weight_decay=0.1),
}


@settings(max_examples=max(settings().max_examples // 10, 1))
@given(
    seed=st.integers(0, 99),
    task=TASKS,
    quirk=QUIRKS,
    optimizer=st.sampled_from(list(OPTIMIZERS)),
    batch_size=st.sampled_from([4, 1, 16, 500]),
    weighted=st.booleans(),
)
@example(seed=1, task="regression", quirk="outlying", optimizer="sgd", batch_size=4, weighted=True)
@example(seed=2, task="multiclass", quirk="tied", optimizer="adam", batch_size=4, weighted=True)
def test_stacked_folds_equal_the_ordinary_path(seed, task, quirk, optimizer, batch_size, weighted):
    def build(n_outputs):
        last, loss = ENDINGS[task]
        hidden = layers.Dense(5, "tanh", kernel_regularizer="l2")
        model = keras.Sequential([hidden, layers.Dense(n_outputs, last)])
        model.compile(OPTIMIZERS[optimizer](), loss, metrics=["mse"] * (task != "multiclass"))
        return model

    adapter = KerasAdapter(build, epochs=2, batch_size=batch_size)
    stacked, ordinary = both_ways(adapter, **awkward_run(seed, task, quirk, weighted))
    for ours, theirs in zip(stacked.record.fold_models, ordinary.record.fold_models, strict=True):
        curves = [model.fitted.history["train loss"] for model in (ours, theirs)]
        np.testing.assert_allclose(*curves, rtol=1e-4)
        assert (
            ours.native.optimizer.iterations.numpy() == theirs.native.optimizer.iterations.numpy()
        )


def test_a_stack_keeps_scored_targets_from_their_own_fold():
    changed = AMOUNTS.copy()
    changed[PLAN[0][1]] *= -1
    model = mlp()
    runs = [cvk.evaluate(model, X, y, cv=PLAN) for y in (AMOUNTS, changed)]
    assert runs[0].shortcut == STACKED
    assert np.flatnonzero(runs[0].oof == runs[1].oof).tolist() == PLAN[0][1].tolist()


class Doubled(keras.layers.Dense):
    def call(self, x):
        return 2 * super().call(x)


def test_anything_else_takes_the_ordinary_path():
    adapters = [
        KerasAdapter(mlp),
        KerasAdapter(mlp, dropout=0.1),
        KerasAdapter(mlp, hidden=20_000),
        KerasAdapter(mlp, callbacks=[keras.callbacks.TerminateOnNaN()]),
        KerasAdapter(mlp, steps_per_epoch=1),
        KerasAdapter(mlp, loss=lambda a, b: keras.ops.max(a - b)),
        KerasAdapter(mlp, loss=keras.losses.MeanSquaredError(reduction="sum")),
        KerasAdapter(lambda: compiled(layers.BatchNormalization(), layers.Dense(1))),
        KerasAdapter(lambda: compiled(layers.Normalization(), layers.Dense(1))),
        KerasAdapter(lambda: compiled(layers.Dense(1, activity_regularizer="l2"))),
        KerasAdapter(lambda: compiled(layers.Dense(1, lambda x: x - keras.ops.mean(x)))),
        KerasAdapter(lambda: compiled(Doubled(1))),
    ]
    asked = []

    class Asking(KerasAdapter):
        def shortcuts(self, _, folds: FoldSet):
            asked.extend(shortcut.members for shortcut in super().shortcuts(adapters, folds))
            return super().shortcuts([self], folds)

    cvk.evaluate(Asking(mlp), X, AMOUNTS, cv=PLAN)
    assert asked == [(0,)]


@pytest.mark.filterwarnings("ignore:.*xlrd")
def test_the_example_beats_the_majority_class_on_the_real_file():
    from examples import keras_folds

    result = keras_folds.main(real_file("model.xls"))
    assert result.shortcut == STACKED
    assert result.pooled["accuracy"] > 0.9
