import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import cvkernel as cvk
from cvkernel.contract.adapter import FitError
from cvkernel.contract.fold import StopRows
from cvkernel.contract.seeds import derive_seed
from tests.adapters.leaks import sees_scored_targets
from tests.adapters.networks.made import linear_data, outputs

keras = pytest.importorskip("keras")
layers = keras.layers
KerasAdapter = cvk.adapters.KerasAdapter

X, AMOUNTS, FLAGS, NAMES = linear_data(96)
CODES = np.unique(NAMES, return_inverse=True)[1]
PLAN = cvk.make_folds(96, 3)
TRAIN, VALID = PLAN[0]


def compiled(*steps, loss="mse", rate=0.03, **options):
    model = keras.Sequential([keras.Input((4,)), *steps])
    model.compile(keras.optimizers.Adam(rate), loss, **options)
    return model


def mlp(n_outputs=1, last=None, loss="mse", hidden=8, dropout=0.0, **options):
    steps = layers.Dense(hidden, "relu"), layers.Dropout(dropout), layers.Dense(n_outputs, last)
    return compiled(*steps, loss=loss, **options)


def first_fold(adapter, X=X, y=AMOUNTS, **options):
    return outputs(cvk.evaluate(adapter, X, y, cv=[PLAN[0]], **options))[VALID]


def plain_loop(build, y, *, fold=0, weights=None, epochs=3, size=32):
    (train, valid), rng = PLAN[fold], np.random.default_rng(derive_seed(0, fold))
    keras.utils.set_random_seed(derive_seed(0, fold))
    model, inputs, y = build(), X.astype("float32"), y.astype("float32")
    for _ in range(epochs):
        for rows in train[rng.permutation(64)].reshape(-1, size):
            weight = None if weights is None else weights[rows].astype("float32")
            model.train_on_batch(inputs[rows], y[rows], weight)
    return model.predict_on_batch(inputs[valid])


def test_keeps_the_contract():
    def build(n_outputs):
        return mlp(n_outputs, "softmax", "sparse_categorical_crossentropy", dropout=0.2)

    cvk.testing.check_adapter(KerasAdapter(build, epochs=2), task="multiclass")


def both_columns(p):
    return np.hstack([1 - p, p])


@pytest.mark.parametrize(
    ("y", "targets", "settings", "convert"),
    [
        (FLAGS + 1, FLAGS, (1, "sigmoid", "binary_crossentropy"), both_columns),
        (
            NAMES,
            CODES,
            (3, None, keras.losses.SparseCategoricalCrossentropy(from_logits=True)),
            lambda logits: special.softmax(logits, 1),
        ),
        (NAMES, np.eye(3)[CODES], (3, "softmax", "categorical_crossentropy"), np.asarray),
        (
            X[:, :2] > 0,
            X[:, :2] > 0,
            (2, None, keras.losses.BinaryCrossentropy(from_logits=True)),
            special.expit,
        ),
        (X[:, :2], X[:, :2], (2, None, "mae"), np.asarray),
    ],
)
def test_each_kind_of_output_equals_a_plain_loop(y, targets, settings, convert):
    weights = np.linspace(0, 2, 96)
    found = first_fold(KerasAdapter(lambda: mlp(*settings), epochs=3), y=y, sample_weight=weights)
    expected = plain_loop(lambda: mlp(*settings), targets, weights=weights)
    np.testing.assert_allclose(found, convert(expected), atol=1e-5)


def test_a_later_fold_on_the_compiled_step_equals_a_plain_loop(monkeypatch):
    monkeypatch.setattr("cvkernel_adapters.networks.keras.training._STEPS_WORTH_COMPILING", 1)
    result = cvk.evaluate(
        KerasAdapter(mlp, epochs=2, batch_size=1, rate=0.003), X, AMOUNTS, cv=PLAN, share_work=False
    )
    expected = plain_loop(lambda: mlp(rate=0.003), AMOUNTS, fold=2, epochs=2, size=1)
    np.testing.assert_allclose(result.oof[PLAN[2][1]], expected[:, 0], atol=1e-5)
    assert [int(model.optimizer.iterations.numpy()) for model in result.models] == [128] * 3
    own = result.models[0].predict(X[VALID], verbose=0)[:, 0]
    np.testing.assert_allclose(own, result.oof[VALID], atol=1e-6)


def test_class_weights_name_labels_and_a_fold_may_lack_a_class():
    def build():
        return mlp(4, "softmax", "sparse_categorical_crossentropy")

    y = NAMES.copy()
    y[VALID[0]] = "banana"
    proba = first_fold(KerasAdapter(build, epochs=3, class_weight={"pear": 5, "banana": 2}), y=y)
    codes = np.unique(y, return_inverse=True)[1]
    expected = plain_loop(build, codes, weights=np.where(y == "pear", 5, 1)) * [1, 0, 1, 1]
    np.testing.assert_allclose(proba, expected / expected.sum(1, keepdims=True), atol=1e-5)


def test_prices_are_learnt_and_the_fold_model_predicts_in_their_unit():
    prices = (500_000 + 100_000 * AMOUNTS).astype(int)
    adapter = KerasAdapter(lambda n_outputs: mlp(n_outputs), epochs=20)
    result = cvk.evaluate(adapter, pd.DataFrame(X), prices, cv=[PLAN[0]])
    assert result.score("r2").item() > 0.85
    own = result.models[0].predict_on_batch(X[VALID].astype("float32"))[:, 0]
    np.testing.assert_allclose(own, result.oof[VALID], rtol=1e-6)
    assert first_fold(KerasAdapter(mlp, scale_targets=False), y=prices).max() < 1000


def test_a_subclass_learns_prices_and_may_set_its_steps_per_execution():
    class Linear(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(1)
            self.compile(keras.optimizers.Adam(0.05), "mse", steps_per_execution=4)

        def call(self, x):
            return self.dense(x)

    found = first_fold(KerasAdapter(Linear, epochs=9, batch_size=8), y=9000 + 100 * AMOUNTS)
    assert np.abs(found - 9000 - 100 * AMOUNTS[VALID]).mean() < 20


def test_sparse_multi_input_and_three_dimensional_rows_equal_plain_ones():
    def halves(pack):
        left, right = keras.Input((2,), name="left"), keras.Input((2,), name="right")
        joined = layers.Concatenate()([left, right])
        model = keras.Model(pack(left, right), layers.Dense(1)(joined))
        model.compile(keras.optimizers.Adam(0.03), "mse")
        return model

    def cubes(input_shape):
        model = keras.Sequential([keras.Input(input_shape), layers.Flatten(), layers.Dense(1)])
        model.compile(keras.optimizers.Adam(0.03), "mse")
        return model

    expected = first_fold(KerasAdapter(cubes), sparse.csr_array(X))
    for adapter, rows in [
        (KerasAdapter(cubes), X.reshape(96, 2, 2)),
        (KerasAdapter(halves, pack=lambda *both: list(both)), (X[:, :2], X[:, 2:])),
        (
            KerasAdapter(halves, pack=lambda left, right: {"left": left, "right": right}),
            {"right": X[:, 2:], "left": pd.DataFrame(X[:, :2])},
        ),
    ]:
        np.testing.assert_allclose(first_fold(adapter, rows), expected, atol=1e-6)


def test_stopping_restores_the_best_weights():
    noise = np.random.default_rng(2).normal(size=96)
    stop = StopRows(X[64:], noise[64:])
    adapter = KerasAdapter(mlp, epochs=200, callbacks=[keras.callbacks.EarlyStopping(patience=3)])
    fitted = adapter.fit_fold(cvk.TrainingFold(X[:64], noise[:64], stop=stop, task="regression"))
    curve, best = adapter.history(fitted)["stop loss"], adapter.best_iteration(fitted)
    assert (best, len(curve)) == (np.argmin(curve) + 1, best + 3)
    loss = np.mean((adapter.predict_fitted(fitted, stop.X) - stop.y) ** 2)
    assert loss == pytest.approx(curve[best - 1], rel=1e-5)


def test_callbacks_and_learning_rates_are_fresh_in_each_fold():
    def build():
        return mlp(1, "sigmoid", "binary_crossentropy", metrics=[keras.metrics.AUC()])

    build()  # the next such metric would be named auc_1
    stopper = keras.callbacks.EarlyStopping("val_auc", patience=2, mode="max")
    decay = keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
    before = dict(vars(stopper))
    adapter = KerasAdapter(build, epochs=9, callbacks=[stopper, decay])
    result = cvk.evaluate(adapter, X, FLAGS, cv=[PLAN[0], PLAN[1], PLAN[0]])
    first, _, again = result.record.training.histories
    assert first["train learning_rate"][:2] == pytest.approx([0.015, 0.0075])
    assert again["train learning_rate"][:2] == first["train learning_rate"][:2]
    assert result.best_iterations[2] == np.argmax(again["stop auc"]) + 1
    assert result.best_iterations[0] == np.argmax(first["stop auc"]) + 1
    assert vars(stopper) == before


def test_scored_targets_are_unseen_unless_asked_for():
    adapter = KerasAdapter(mlp, epochs=12, callbacks=[keras.callbacks.EarlyStopping()])
    assert not sees_scored_targets(adapter, X, AMOUNTS)
    assert sees_scored_targets(adapter, X, AMOUNTS, early_stopping="scored_fold")


def test_a_reused_layer_or_optimiser_is_refused_before_it_is_trained():
    shared, optimizer = layers.Dense(4), keras.optimizers.SGD()

    def with_one_optimizer():
        model = mlp()
        model.compile(optimizer, "mse")
        return model

    with pytest.raises(ValueError, match="build reuses the layer"):
        first_fold(KerasAdapter(lambda: compiled(shared, layers.Dense(1))))
    with pytest.raises(ValueError, match="build reuses its optimiser"):
        first_fold(KerasAdapter(with_one_optimizer))
    assert not shared.get_weights()[1].any()


def test_frozen_layers_may_be_shared():
    base = keras.Sequential([keras.Input((4,)), layers.Dense(4), layers.Dropout(0.5)])
    base.trainable = False
    adapter = KerasAdapter(lambda: compiled(base, layers.Dense(1)))
    np.testing.assert_array_equal(first_fold(adapter), first_fold(adapter))


def test_a_diverging_loss_names_the_adapter_and_the_fold():
    def steep():
        model = mlp()
        model.compile(keras.optimizers.SGD(1e4), "mse")
        return model

    with pytest.raises(FitError, match=r"KerasAdapter\(steep\) failed in fold 0.*diverged"):
        cvk.evaluate(KerasAdapter(steep, epochs=9), X, AMOUNTS, cv=PLAN, n_jobs=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KerasAdapter(mlp, validation_split=0.1), "holdout"),
        (lambda: KerasAdapter(lambda: mlp(), epoch=3), "Did you mean 'epochs'"),
        (lambda: KerasAdapter(mlp, callbacks=[print]), "must be Keras callbacks"),
        (lambda: first_fold(KerasAdapter(keras.Sequential)), "must compile"),
        (lambda: first_fold(KerasAdapter(mlp), np.where(X > 2, np.nan, X)), "missing or infinite"),
        (lambda: first_fold(KerasAdapter(mlp, n_outputs=2)), "has 2 outputs.*needs 1"),
        (
            lambda: first_fold(KerasAdapter(mlp, loss="binary_crossentropy"), y=FLAGS),
            "from_logits=True",
        ),
        (
            lambda: first_fold(
                KerasAdapter(mlp, callbacks=[keras.callbacks.EarlyStopping("val_f1", mode="max")])
            ),
            "monitors 'val_f1'",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Early stopping conditioned")
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError, FitError), match=message):
        call()


def test_global_state_is_left_as_found():
    def draws(between):
        keras.utils.set_random_seed(5)
        keras.random.normal((1,))
        between()
        dropped = layers.Dropout(0.5)(np.ones(32, "float32"), training=True)
        own = [keras.ops.convert_to_numpy(x).tolist() for x in (keras.random.normal((1,)), dropped)]
        return random.random(), np.random.rand(), own

    adapter = KerasAdapter(mlp, dropout=0.5)
    assert draws(lambda: first_fold(adapter, n_jobs=1)) == draws(lambda: None)


def test_dropout_repeats_on_threads_and_follows_the_seed():
    adapter = KerasAdapter(mlp, dropout=0.5, epochs=2)
    expected = first_fold(adapter)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(first_fold, [adapter, adapter, adapter.with_params({})]):
            np.testing.assert_array_equal(found, expected)
    assert not np.array_equal(first_fold(adapter, seed=1), expected)


def test_a_cancelled_fit_returns_early():
    fold = cvk.TrainingFold(X, AMOUNTS, task="regression", cancelled=threading.Event())
    cancel = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda *_, **__: fold.cancelled.set()
    )
    fitted = KerasAdapter(mlp, epochs=50, callbacks=[cancel]).fit_fold(fold)
    assert int(fitted.model.optimizer.iterations.numpy()) == 1


def test_the_dtype_policy_reaches_the_fits():
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        result = cvk.evaluate(KerasAdapter(mlp), X, AMOUNTS, cv=[PLAN[0]])
    finally:
        keras.config.set_dtype_policy("float32")
    assert result.models[0].layers[0].compute_dtype == "bfloat16"


def test_search_sets_fit_arguments_and_build_arguments():
    candidates = [{"hidden": 1}, {"hidden": 16, "epochs": 9}]
    found = cvk.search(KerasAdapter(mlp), candidates, X, AMOUNTS, cv=2, n_jobs=1)
    assert found.best_params == candidates[1]
    assert found.best.models[0].layers[0].units == 16
    assert len(found.best.record.training.histories[0]["train loss"]) == 9


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_compiled_model_in_a_pipeline():
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    X = np.random.default_rng(0).normal(500, 100, (90, 2))
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.5), "binary_crossentropy")
    pipeline, y = make_pipeline(StandardScaler(), model), np.where(X[:, 0] > 500, "high", "low")
    result = cvk.evaluate(pipeline, X, y, cv=2, fit_params={"sequential__epochs": 10})
    assert result.pooled["accuracy"] > 0.85
    assert (result.models[0].predict(X) == y).mean() > 0.85
