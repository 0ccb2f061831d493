import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import cvkernel as cvk
from cvkernel.engine.sharing import FoldSet
from tests.adapters.test_keras import (
    AMOUNTS,
    PLAN,
    KerasAdapter,
    X,
    compiled,
    keras,
    layers,
    mlp,
    outputs,
)

pytestmark = pytest.mark.skipif(keras.backend.backend() != "jax", reason="only JAX stacks folds")
STACKED = "stacked networks"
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
    task=st.sampled_from(list(ENDINGS)),
    quirk=st.sampled_from(["offset", "collinear", "constant", "tied", "outlying"]),
    optimizer=st.sampled_from(list(OPTIMIZERS)),
    batch_size=st.sampled_from([4, 1, 16, 500]),
    weighted=st.booleans(),
)
@example(seed=1, task="regression", quirk="outlying", optimizer="sgd", batch_size=4, weighted=True)
@example(seed=2, task="multiclass", quirk="tied", optimizer="adam", batch_size=4, weighted=True)
def test_stacked_folds_equal_the_ordinary_path(seed, task, quirk, optimizer, batch_size, weighted):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(45, 3))
    y = {
        "binary": X[:, 0] > 0,
        "multiclass": np.r_[3, np.digitize(X[1:, 0], [-0.4, 0.4])],
        "multilabel": X[:, :2] > 0,
        "regression": X[:, 0] * (1000 if seed % 2 else 1),
    }[task].copy()
    quirks = {"offset": X[:, 2] + 3, "collinear": X[:, 1], "constant": 1, "tied": X[:, 2].round()}
    X[:, 2] = quirks.get(quirk, X[:, 2])
    X[0] *= 4 if quirk == "outlying" else 1

    def build(n_outputs):
        last, loss = ENDINGS[task]
        hidden = layers.Dense(5, "tanh", kernel_regularizer="l2")
        model = keras.Sequential([hidden, layers.Dense(n_outputs, last)])
        model.compile(OPTIMIZERS[optimizer](), loss, metrics=["mse"] * (task != "multiclass"))
        return model

    options = {
        "cv": cvk.FoldPlan.from_ids(rng.permutation(np.repeat([0, 1, 2], [6, 14, 25]))),
        "sample_weight": rng.uniform(0.2, 2, 45) * (np.arange(45) > 1) if weighted else None,
        "scoring": "mae" if task == "regression" else "accuracy",
        "seed": seed,
    }
    adapter = KerasAdapter(build, epochs=2, batch_size=batch_size)
    stacked, ordinary = (
        cvk.evaluate(adapter, X, y, share_work=share, **options) for share in (True, False)
    )
    assert (stacked.shortcut, ordinary.shortcut) == (STACKED, None)
    expected = outputs(ordinary)
    np.testing.assert_allclose(
        outputs(stacked), expected, atol=1e-5 * max(np.abs(expected).max(), 1), rtol=0
    )
    for ours, theirs in zip(stacked.fold_models, ordinary.fold_models, strict=True):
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
