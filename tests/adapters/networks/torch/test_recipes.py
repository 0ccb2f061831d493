"""Networks that other libraries train or define."""

import copy

import numpy as np
import pytest
import transformers
from sklearn.base import clone
from skorch import NeuralNetClassifier, callbacks
from skorch.dataset import ValidSplit

import cvkernel as cvk
from examples import digit_images
from tests.adapters.networks.made import outputs
from tests.adapters.networks.torch.test_adapter import (
    AMOUNTS,
    FLAGS,
    TRAIN,
    VALID,
    TorchAdapter,
    X,
    first_fold,
    floats,
    mlp,
    nn,
    torch,
)


@pytest.mark.filterwarnings("ignore:.*(num_workers|LeafSpec)")
def test_the_digits_are_learnt_four_ways_and_scored_rows_are_not_augmented():
    results = digit_images.main(n_rows=400, epochs=5, n_folds=2)
    assert min(result.pooled.item() for result in results.values()) > 0.8
    result, images = results["TorchAdapter"], torch.from_numpy(digit_images.load(400)[0])
    for module, (_, valid) in zip(result.models, result.plan, strict=True):
        expected = module(images[valid.tolist()]).softmax(1).detach()
        np.testing.assert_allclose(result.oof_proba[valid], expected, atol=1e-5)


def test_a_training_step_is_never_ignored():
    with pytest.raises(cvk.FitError, match=r"own training_step.*function of the fold"):
        cvk.evaluate(TorchAdapter(digit_images.Digits), *digit_images.load(50), scoring="accuracy")


def bert(n_classes):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    config = transformers.BertConfig(
        vocab_size=9, num_hidden_layers=1, num_labels=n_classes, **sizes
    )
    return transformers.BertForSequenceClassification(config)


IDS = np.random.default_rng(0).integers(1, 9, (120, 3))
TOKENS = transformers.BatchEncoding({"input_ids": IDS, "attention_mask": np.ones_like(IDS)})


@pytest.mark.parametrize(
    ("y", "read"),
    [
        (IDS[:, 0] > 4, lambda logits: logits.softmax(1)),
        (900.5 + 100 * IDS[:, 0], lambda logits: logits[:, 0]),
    ],
)
def test_a_hugging_face_model_is_read_by_its_logits(y, read):
    adapter = TorchAdapter(bert, learning_rate=0.01, epochs=8, batch_size=16)
    result = cvk.evaluate(adapter, TOKENS, y, cv=2, n_jobs=1)
    assert result.score("accuracy" if y.dtype == bool else "r2").mean() > 0.8
    valid = result.plan[0][1]
    expected = read(result.models[0](torch.tensor(IDS[valid])).logits).detach()
    np.testing.assert_allclose(outputs(result)[valid], expected, rtol=1e-5, atol=1e-5)


def test_an_optimiser_that_steps_without_gradients_works():
    adapter = TorchAdapter(mlp, optimizer=transformers.optimization.Adafactor, epochs=2)
    curve = adapter.fit_fold(cvk.TrainingFold(X, AMOUNTS)).history["train loss"]
    assert curve[1] < curve[0]


def test_a_skorch_net_may_not_load_a_file_that_all_folds_write(tmp_path):
    saving = callbacks.Checkpoint(dirname=tmp_path)

    def run(*given):
        net = NeuralNetClassifier(digit_images.cnn, criterion=nn.CrossEntropyLoss, max_epochs=1)
        net.set_params(
            callbacks=list(given), train_split=ValidSplit(2, stratified=False), verbose=0
        )
        return cvk.evaluate(net, *digit_images.load(60), cv=2, n_jobs=1)

    for given in (
        (saving, ("resume", callbacks.LoadInitState(saving))),
        (callbacks.Checkpoint(dirname=tmp_path, load_best=True),),
    ):
        with pytest.raises(ValueError, match="another fold's weights"):
            run(*given)
    harmless = run(saving, callbacks.EarlyStopping(load_best=True))
    np.testing.assert_array_equal(harmless.oof_proba, run().oof_proba)


def test_a_function_may_copy_a_module_from_outside_but_not_train_it():
    shared = nn.Linear(4, 1)

    def train(module, fold):
        optimizer = torch.optim.Adam(module.parameters(), fused=True)
        nn.functional.mse_loss(module(floats(fold.X)), floats(fold.y)).backward()
        optimizer.step()
        return lambda X: module(floats(X))[:, 0]

    assert cvk.evaluate(lambda fold: train(copy.deepcopy(shared), fold), X, AMOUNTS).oof.any()
    with pytest.raises(cvk.FitError, match="trains a Linear, which is made outside"):
        cvk.evaluate(lambda fold: train(shared, fold), X, AMOUNTS)


def test_a_skorch_net_with_callbacks_equals_a_plain_loop():
    def seeded():
        torch.manual_seed(1)
        return mlp(4, 2)

    given = [callbacks.LRScheduler("StepLR", step_size=1), callbacks.Freezer("0.*")]
    net = NeuralNetClassifier(
        seeded, criterion=nn.CrossEntropyLoss, callbacks=given, max_epochs=3, lr=0.5, verbose=0
    )
    inputs, codes = X.astype("float32"), FLAGS.astype("int64")
    with torch.random.fork_rng():
        expected = clone(net).fit(inputs[TRAIN], codes[TRAIN]).predict_proba(inputs[VALID])
    np.testing.assert_allclose(first_fold(net, inputs, codes), expected, atol=1e-6)
