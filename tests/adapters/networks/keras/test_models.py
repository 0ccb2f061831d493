"""Compiled models in place of a `build` function, and fitted models that travel."""

import os
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest
from joblib.externals.loky import ProcessPoolExecutor

import cvkernel as cvk
from cvkernel.contract.plugins import adapt
from cvkernel.engine.checkpoint.hashing import hash_value
from tests.adapters.networks.keras.test_adapter import (
    AMOUNTS,
    NAMES,
    PLAN,
    TRAIN,
    KerasAdapter,
    X,
    compiled,
    first_fold,
    keras,
    layers,
    mlp,
)


class Scaled(keras.layers.Layer):
    def build(self, shape):
        self.factor = self.add_weight(shape=(), initializer="ones")

    def call(self, x):
        return x * self.factor


def cubed(target, output):
    return keras.ops.abs(target - output) ** 3


def trained_weights_of(model):
    return [np.array(weight) for weight in model.get_weights()]


def test_a_compiled_model_is_unchanged_and_only_its_frozen_weights_are_kept():
    normaliser, frozen = layers.Normalization(), layers.Dense(4, trainable=False)
    model = compiled(normaliser, frozen, Scaled(), layers.Dense(1), loss=cubed)
    untrained = first_fold(model, fit_params={"epochs": 2})
    normaliser.adapt(X + 9)
    before = trained_weights_of(model)
    result = cvk.evaluate(model, X, AMOUNTS, cv=[PLAN[0]], fit_params={"epochs": 2})
    np.testing.assert_array_equal(result.oof[PLAN[0][1]], untrained)
    np.testing.assert_equal(model.get_weights(), before)
    assert int(model.optimizer.iterations.numpy()) == 0
    own = result.models[0].layers
    np.testing.assert_equal(own[1].get_weights(), frozen.get_weights())
    np.testing.assert_allclose(own[0].get_weights()[0], X[TRAIN].mean(0), atol=1e-6)


def test_each_normaliser_is_adapted_to_what_reaches_it_in_its_own_fold():
    def build():
        inner = keras.Sequential([layers.Rescaling(3.0, 2.0), layers.Normalization()])
        return compiled(layers.Normalization(), inner, layers.Dense(1))

    result = cvk.evaluate(KerasAdapter(build), X + 5, AMOUNTS, cv=list(PLAN)[:2])
    for model, (train, _) in zip(result.models, PLAN, strict=False):
        np.testing.assert_allclose(model.layers[0].get_weights()[0], X[train].mean(0) + 5, 1e-5)
        np.testing.assert_allclose(model.layers[1].get_weights()[:2], [[2] * 4, [9] * 4], 1e-4)


def test_models_that_can_not_start_fresh_ask_for_a_build_function():
    decayed = mlp()
    halve = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
    decayed.fit(X, AMOUNTS, epochs=2, callbacks=[halve], verbose=0)
    binned = compiled(layers.Discretization([0.0]), layers.Dense(1))
    for model in (decayed, binned, compiled(layers.Lambda(lambda x: x), layers.Dense(1))):
        with pytest.raises((ValueError, TypeError), match=r"Pass KerasAdapter\(build\)"):
            first_fold(model)
    with pytest.raises(ValueError, match="not compiled"):
        first_fold(keras.Sequential([layers.Dense(1)]))
    with pytest.raises(TypeError, match="No adapter takes a Dense"):
        first_fold(layers.Dense(1))


def test_the_fingerprint_ignores_generated_names_and_nothing_else():
    def key(seed=1, rate=0.1, swap=False):
        inputs = keras.Input((4,))
        start = keras.initializers.GlorotUniform(1)
        frozen = layers.Dense(4, kernel_initializer=start, trainable=False)
        pair = [frozen(inputs), inputs]
        frozen.bias.assign(np.full(4, seed))
        model = keras.Model(inputs, layers.Dense(1)(layers.Subtract()(pair[:: 1 - 2 * swap])))
        model.compile(
            keras.optimizers.Adam(rate), keras.losses.Huber(), metrics=[keras.metrics.AUC()]
        )
        return hash_value(adapt(model).fingerprint())

    assert key() == key()
    assert len({key(), key(seed=2), key(rate=0.2), key(swap=True)}) == 4


def test_a_missing_backend_is_named():
    code = "import sys; sys.modules['jax'] = None; from cvkernel.adapters import KerasAdapter"
    run = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"KERAS_BACKEND": "jax"}, capture_output=True
    )
    assert b"pip install jax, or set KERAS_BACKEND" in run.stderr


def with_own_code():
    steps = layers.Normalization(), Scaled(), layers.Lambda(lambda x: keras.ops.tanh(x))
    return compiled(*steps, layers.Dropout(0.3), layers.Dense(1), loss=cubed)


def from_the_fold(fold):
    return compiled(layers.Rescaling(1 / float(fold.X.std())), Scaled(), layers.Dense(1))


def test_a_worker_process_gives_the_same_fit_and_a_usable_model():
    adapter = KerasAdapter(with_own_code, epochs=2)
    with ProcessPoolExecutor(1) as pool:
        result = cvk.evaluate(adapter, X, AMOUNTS, cv=[PLAN[0]], executor=pool, n_jobs=1)
    expected = first_fold(adapter, n_jobs=1)
    np.testing.assert_array_equal(result.oof[PLAN[0][1]], expected)
    np.testing.assert_array_equal(result.predict(X[PLAN[0][1]]), expected)


def test_a_model_built_from_the_fold_is_pickled_without_its_rows():
    result = cvk.evaluate(KerasAdapter(from_the_fold), X, AMOUNTS, cv=[PLAN[0]])
    model = result.record.fold_models[0]
    pickled = cloudpickle.dumps(model)
    assert X[TRAIN[0]].tobytes() not in pickled
    twin = cloudpickle.loads(pickled)
    np.testing.assert_array_equal(twin.learner.predict(twin.fitted, X), result.predict(X))


def test_standard_layers_load_without_trust_and_own_code_needs_it(tmp_path):
    loss = keras.losses.CategoricalCrossentropy(from_logits=True)
    model = compiled(layers.Normalization(), layers.Dense(3), loss=loss, metrics=["accuracy"])
    result = cvk.evaluate(model, X, NAMES, cv=[PLAN[0]])
    result.save(tmp_path / "plain")
    found = cvk.load(tmp_path / "plain").predict_proba(X)
    np.testing.assert_allclose(found, result.predict_proba(X), atol=1e-6)

    result = cvk.evaluate(KerasAdapter(with_own_code), X, AMOUNTS, cv=[PLAN[0]])
    result.save(tmp_path / "own")
    with pytest.raises(ValueError, match="trust=True"):
        cvk.load(tmp_path / "own").predict(X)
    found = cvk.load(tmp_path / "own", trust=True).predict(X)
    np.testing.assert_array_equal(found, result.predict(X))

    file = next((tmp_path / "plain").rglob("model.keras"))
    compiled(layers.Lambda(lambda x: x[:, :3])).save(file)
    with pytest.raises(ValueError, match="trust=True"):
        KerasAdapter.load_fitted(file.parent, False)
