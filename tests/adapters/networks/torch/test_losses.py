"""Losses of the user's own, and last layers, that could make outputs be misread."""

from functools import partial

import numpy as np
import pytest

import cvkernel as cvk
from cvkernel.contract.adapter import FitError
from cvkernel.contract.fold import StopRows
from tests.adapters.networks.torch.test_adapter import (
    AMOUNTS,
    FLAGS,
    NAMES,
    VALID,
    X,
    first_fold,
    floats,
    mlp,
    nn,
    quick,
    torch,
)
from tests.adapters.networks.torch.test_readings import PRICES, Then

functional = nn.functional


def squared(output, target):
    return (output - target).square().mean()


@pytest.mark.parametrize(
    "loss",
    [
        lambda output, target: (output.exp() - target * output).mean(),
        lambda output, target: (target / output.exp() + output).mean(),
        lambda output, target: squared(output, target.log()),
        lambda output, target: squared(100 * output, target),
    ],
    ids=["poisson", "gamma", "logarithm", "percent"],
)
def test_a_loss_on_another_scale_is_refused_also_for_large_and_skewed_targets(loss):
    with pytest.raises(FitError, match='output="log_rate"'):
        first_fold(quick(loss=loss, epochs=1), y=np.exp(5 + AMOUNTS))


@pytest.mark.parametrize(
    "loss",
    [
        lambda output, target: torch.maximum(9 * (target - output), output - target).mean(),
        lambda output, target: squared(output, target) + 0.01 * output.square().mean(),
        lambda output, target: squared(output - output.T, target - target.T),
    ],
    ids=["pinball", "penalised", "pairwise"],
)
def test_a_loss_on_the_targets_scale_is_taken(loss):
    assert np.isfinite(first_fold(quick(loss=loss, epochs=1), y=1e4 * PRICES)).all()


@pytest.mark.parametrize(
    ("y", "loss"),
    [
        (FLAGS, squared),
        (X[:, :2] > 0, squared),
        (NAMES, lambda output, codes: squared(output, functional.one_hot(codes, 3))),
    ],
)
def test_outputs_that_are_trained_towards_0_and_1_are_not_taken_for_logits(y, loss):
    with pytest.raises(FitError, match="lower for outputs of 0 and 1"):
        first_fold(quick(loss=loss), y=y)


@pytest.mark.parametrize(
    ("y", "own", "known"),
    [
        (FLAGS, lambda a, b: (functional.softplus(a) - a * b).mean(), None),
        (NAMES, lambda a, b: functional.multi_margin_loss(a, b), nn.MultiMarginLoss()),
    ],
)
def test_a_loss_of_one_s_own_on_logits_is_taken(y, own, known):
    found, expected = (first_fold(quick(loss=loss, epochs=2), y=y) for loss in (own, known))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_broadcasting_is_found_with_a_rare_class():
    def loss(output, target):
        return (functional.softplus(output) - output * target[:, 0]).mean()

    with pytest.raises(FitError, match="n × n"):
        first_fold(quick(loss=loss), y=np.isin(np.arange(120), [3, 4, 5]))


def test_a_loss_with_weights_that_would_never_be_trained_is_refused():
    class Tempered(nn.Linear):
        def forward(self, output, target):
            return squared(output, target) / self.bias.exp() + self.bias

    with pytest.raises(FitError, match="loss has trainable weights"):
        first_fold(quick(loss=Tempered(1, 1)))


def test_rates_in_eval_mode_are_not_raised_twice():
    counts = np.random.default_rng(0).poisson(np.exp(1 + X[:, 0] / 2))
    stop = StopRows(X[80:], counts[80:])
    fold = cvk.TrainingFold(X[:80], counts[:80], stop=stop, task="regression")
    plain = quick(loss=nn.PoissonNLLLoss(), patience=9, epochs=3)
    raising = plain.with_params(
        {"build": Then, "in_training": torch.Tensor.contiguous, "in_eval": torch.exp}
    )
    with pytest.raises(ValueError, match='output="log_rate" or "values"'):
        raising.fit_fold(fold)
    told = raising.with_params({"output": "values"})
    found, expected = told.fit_fold(fold), plain.fit_fold(fold)
    np.testing.assert_allclose(
        told.predict_fitted(found, X), plain.predict_fitted(expected, X), rtol=1e-4
    )
    assert found.history["stop loss"] == pytest.approx(expected.history["stop loss"], rel=1e-4)


def test_targets_are_not_scaled_for_a_floor_that_works_in_place():
    def build():
        last = nn.Linear(1, 1)
        nn.init.uniform_(last.weight, 1, 2), nn.init.uniform_(last.bias, 1, 2)
        return nn.Sequential(mlp(4, 1), nn.Sigmoid(), last, nn.ReLU(inplace=True))

    assert quick(build).start(cvk.TrainingFold(X, PRICES)).scale is None


def test_targets_are_not_scaled_for_a_layer_that_gives_each_column_in_turn():
    adapter = quick(lambda: nn.Sequential(nn.Linear(1, 1), nn.Flatten()), epochs=1)
    found, expected = (
        first_fold(each, X[:, :, None], 500 + X)
        for each in (adapter, adapter.with_params({"scale_targets": False}))
    )
    np.testing.assert_array_equal(found, expected)


def test_a_frozen_part_may_run_in_inference_mode():
    class Probe(nn.Module):
        def __init__(self, mode):
            super().__init__()
            self.mode, self.body = mode, nn.Linear(4, 8).requires_grad_(False)
            self.head = nn.Linear(8, 1)

        def forward(self, x):
            with self.mode():
                features = self.body(x)
            return self.head(features.clone())

    modes = torch.inference_mode, torch.no_grad
    np.testing.assert_array_equal(*(first_fold(quick(Probe, mode=m, epochs=2)) for m in modes))


@pytest.mark.parametrize(
    "loss", [nn.SoftMarginLoss(), nn.HingeEmbeddingLoss(), lambda a, b: (1 - a * b).relu().mean()]
)
def test_a_loss_for_targets_of_minus_one_and_one_is_refused(loss):
    with pytest.raises(FitError, match=r"2 \* target - 1"):
        first_fold(quick(loss=loss), y=FLAGS)


def test_a_margin_loss_works_once_it_gets_its_signs():
    signed = quick(loss=lambda a, b: functional.soft_margin_loss(a, 2 * b - 1), epochs=2)
    expected = first_fold(quick(epochs=2), y=FLAGS)
    np.testing.assert_allclose(first_fold(signed, y=FLAGS), expected, atol=1e-5)


def test_logarithms_of_shares_are_not_taken_for_shares():
    shares = torch.tensor(X[:, :3]).softmax(1).numpy()
    adapter = quick(
        Then, in_training=nn.LogSoftmax(1), loss=nn.KLDivLoss(reduction="batchmean"), epochs=20
    )
    with pytest.raises(FitError, match='output="log_rate"'):
        first_fold(adapter, y=shares)
    found = first_fold(adapter.with_params({"output": "log_rate"}), y=shares)
    assert np.abs(found - shares[VALID]).mean() < 0.03


def test_squared_error_on_probabilities_gets_a_target_for_each_class():
    def own(output, codes):
        return squared(output, functional.one_hot(codes, 3))

    adapter = partial(quick, Then, in_training=nn.Softmax(1), output="probabilities", epochs=2)
    found, expected = (first_fold(adapter(loss=loss), y=NAMES) for loss in (nn.MSELoss(), own))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_custom_task_keeps_log_rates_as_they_are():
    adapter = quick(loss=nn.PoissonNLLLoss(), epochs=1)
    fitted = adapter.fit_fold(cvk.TrainingFold(X, np.exp(X[:, 0]), task="custom"))
    expected = fitted.model(floats(X))[:, 0].detach()
    np.testing.assert_allclose(adapter.predict_fitted(fitted, X), expected, atol=1e-6)
