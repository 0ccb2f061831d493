"""Networks that other libraries train or define."""

import numpy as np
import pytest
import transformers

import cvkernel as cvk
from examples import digit_images
from tests.adapters.test_torch import TorchAdapter, torch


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


def test_a_hugging_face_model_is_read_by_its_logits():
    def bert(n_classes):
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
        config = transformers.BertConfig(
            vocab_size=9, num_hidden_layers=1, num_labels=n_classes, **sizes
        )
        return transformers.BertForSequenceClassification(config)

    ids = np.random.default_rng(0).integers(1, 9, (120, 3))
    tokens = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    adapter = TorchAdapter(bert, learning_rate=0.01, epochs=8, batch_size=16)
    result = cvk.evaluate(adapter, tokens, ids[:, 0] > 4, cv=2, n_jobs=1)
    assert result.pooled["accuracy"] > 0.9
    valid = result.plan[0][1]
    expected = result.models[0](torch.tensor(ids[valid])).logits.softmax(1).detach()
    np.testing.assert_allclose(result.oof_proba[valid], expected, atol=1e-5)
