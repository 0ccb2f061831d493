"""Keras models whose state or units could be mistaken: each equals a plain fit, or is refused."""

import numpy as np
import pytest

import cvkernel as cvk
from cvkernel.contract.adapter import FitError
from cvkernel.contract.fold import StopRows
from tests.adapters.networks.keras.test_adapter import (
    AMOUNTS,
    FLAGS,
    PLAN,
    TRAIN,
    VALID,
    KerasAdapter,
    X,
    compiled,
    first_fold,
    keras,
    layers,
    mlp,
)

PRICES = 1000 + 100 * AMOUNTS
FOLD = cvk.TrainingFold(X[:64], PRICES[:64], stop=StopRows(X[64:], PRICES[64:]), task="regression")


def test_a_backup_folder_is_refused(tmp_path):
    backup = [keras.callbacks.BackupAndRestore(tmp_path / "backup")]
    for callbacks in (backup, keras.callbacks.CallbackList(backup)):
        with pytest.raises(ValueError, match=r"another fold's weights.*checkpoint="):
            first_fold(KerasAdapter(mlp, callbacks=callbacks))
    assert not list(tmp_path.iterdir())


def test_trained_or_loaded_weights_are_refused_with_both_ways_out():
    trained, loaded = mlp(), compiled(layers.Dense(1, use_bias=False))
    trained.train_on_batch(X, AMOUNTS)
    trained.compile("sgd", "mse")
    loaded.set_weights([np.ones((4, 1))])
    for model in (trained, loaded):
        with pytest.raises(ValueError, match=r"trained weights.*start fresh.*let build load them"):
            first_fold(model)


def test_what_a_copy_would_lose_is_refused():
    excluding, back = mlp(), layers.Normalization(invert=True)
    excluding.optimizer.exclude_from_weight_decay(var_names=["bias"])
    back.adapt(PRICES[:, None])
    for model, cause in ((excluding, "weight_decay"), (compiled(layers.Dense(1), back), "targets")):
        with pytest.raises(ValueError, match=rf"{cause}.*Pass KerasAdapter\(build\)"):
            first_fold(model)


def test_an_inverse_normaliser_keeps_the_targets_statistics():
    def build(fold):
        back = layers.Normalization(invert=True)
        back.adapt(fold.y[:, None])
        return compiled(layers.Dense(1), back)

    model = KerasAdapter(build).start(FOLD).network.model
    assert model.layers[-1].get_weights()[0] == pytest.approx(PRICES[:64].mean())


def pretrained(frozen=False):
    normaliser = layers.Normalization(trainable=not frozen)
    normaliser.adapt(X + 5)
    model = compiled(normaliser, layers.Dense(1))
    model.layers[1].set_weights([np.ones((4, 1)), np.zeros(1)])
    return model


def test_the_normaliser_of_loaded_weights_is_kept_or_refused():
    with pytest.raises(FitError, match=r"adapted already.*trainable to False"):
        first_fold(KerasAdapter(pretrained))
    start = KerasAdapter(pretrained, frozen=True).start(FOLD)
    np.testing.assert_allclose(start.network.model.get_weights()[0], X.mean(0) + 5, 1e-5)
    assert start.scale is None


def test_callbacks_and_curves_keep_the_targets_unit():
    stopper = keras.callbacks.EarlyStopping(min_delta=5.0, patience=3)
    adapter = KerasAdapter(lambda: mlp(metrics=["mae"]), epochs=12, callbacks=[stopper])
    fitted = adapter.fit_fold(FOLD)
    errors = adapter.predict_fitted(fitted, X[64:]) - PRICES[64:]
    at_best = {name: curve[fitted.best_epoch - 1] for name, curve in fitted.history.items()}
    assert fitted.best_epoch > 4 and np.abs(errors).mean() < 50
    assert at_best["stop loss"] == pytest.approx(np.square(errors).mean(), rel=1e-3)
    assert at_best["stop mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-3)


def test_targets_are_scaled_only_where_nothing_knows_their_unit():
    def with_sgd():
        model = mlp()
        model.compile("sgd", "mse")
        return model

    assert KerasAdapter(mlp).start(FOLD).scale is not None
    for adapter in (
        KerasAdapter(with_sgd),
        KerasAdapter(lambda: mlp(metrics=["mape"])),
        KerasAdapter(lambda: compiled(layers.Dense(1, kernel_regularizer="l2"))),
        KerasAdapter(lambda: compiled(layers.Dense(1, bias_initializer="ones"))),
        KerasAdapter(mlp, callbacks=[keras.callbacks.LambdaCallback()]),
    ):
        assert adapter.start(FOLD).scale is None


def test_short_epochs_go_on_through_the_rows_as_in_keras():
    def build():
        return compiled(layers.Dense(1, kernel_initializer="zeros"))

    args = {"epochs": 5, "batch_size": 8, "steps_per_epoch": 2, "shuffle": False}
    plain = build()
    plain.fit(X[TRAIN], AMOUNTS[TRAIN], verbose=0, **args)
    expected = plain.predict_on_batch(X[VALID].astype("float32"))[:, 0]
    np.testing.assert_allclose(first_fold(KerasAdapter(build, **args)), expected, atol=1e-5)


def test_folds_start_from_different_weights():
    adapter = KerasAdapter(mlp, rate=0.0)
    first, second = cvk.evaluate(adapter, X, AMOUNTS, cv=[PLAN[0]] * 2).models
    assert not np.allclose(first.get_weights()[0], second.get_weights()[0])


@pytest.mark.skipif(keras.backend.backend() == "tensorflow", reason="TensorFlow takes text")
def test_text_needs_tensorflow():
    with pytest.raises(ValueError, match=r"needs numbers"):
        first_fold(KerasAdapter(mlp), ["word"] * 96)
    with pytest.raises(ValueError, match="KERAS_BACKEND=tensorflow"):
        first_fold(KerasAdapter(lambda fold: mlp()), ["word"] * 96)


def own_squared(target, output):
    return keras.ops.square(target - output)


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("mse", FLAGS, "lower for outputs of 0 and 1"),
        (own_squared, X[:, :2] > 0, "lower for outputs of 0 and 1"),
        (keras.losses.BinaryCrossentropy(from_logits=True), FLAGS / 2, "loss takes logits"),
    ],
)
def test_logits_and_values_are_not_taken_for_each_other(loss, y, message):
    with pytest.raises(FitError, match=message):
        first_fold(KerasAdapter(lambda fold, n_outputs: mlp(n_outputs, loss=loss)), y=y)


@pytest.mark.parametrize("in_layer", [True, False])
def test_a_subclass_s_probabilities_are_not_squashed_twice(in_layer):
    class Squashed(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(1, "sigmoid" if in_layer else None)
            self.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True))

        def call(self, x, training=False):
            return self.dense(x) if in_layer or training else keras.ops.sigmoid(self.dense(x))

    adapter, rows = KerasAdapter(Squashed), X.astype("float32")
    network = adapter.start(cvk.TrainingFold(X, FLAGS, classes=np.arange(2), task="binary")).network
    expected = keras.ops.convert_to_numpy(network.model(rows))[:, 0]
    np.testing.assert_allclose(adapter.predict_fitted(network, rows)[:, 1], expected, atol=1e-6)


def test_targets_are_not_scaled_for_a_layer_that_gives_each_column_in_turn():
    def build():
        return compiled(layers.Reshape((4, 1)), layers.Dense(1))

    assert KerasAdapter(build).start(cvk.TrainingFold(X, 500 + X, task="regression")).scale is None


def test_a_subclass_of_the_adapter_is_not_stacked():
    class Own(KerasAdapter):
        pass

    assert cvk.evaluate(Own(mlp), X, AMOUNTS, cv=2).shortcut is None


@pytest.mark.filterwarnings("ignore:.*copy keyword")
def test_a_function_may_not_train_a_model_from_outside():
    shared = mlp()

    def fit(fold):
        shared.train_on_batch(fold.X, fold.y)
        return shared.predict_on_batch

    with pytest.raises(FitError, match=r"trains a .*, which is made outside"):
        first_fold(fit)
