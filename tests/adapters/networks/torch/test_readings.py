"""Outputs, losses, items and weights that could be misread: each is right, or is refused."""

import copy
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
    PLAN,
    VALID,
    X,
    first_fold,
    floats,
    mlp,
    nn,
    quick,
    torch,
)

functional = nn.functional
INPUTS, LABELS = floats(X), torch.tensor(FLAGS)
PRICES = 500 + 100 * AMOUNTS


class Then(nn.Module):
    """The usual network, and then a function in training and another in eval mode."""

    def __init__(self, n_outputs, in_training, in_eval=None):
        super().__init__()
        self.inner, self.ends = mlp(4, n_outputs), (in_eval or in_training, in_training)

    def forward(self, x):
        return self.ends[self.training](self.inner(x))


def pooled(scores):
    return torch.stack([scores, scores - 1]).sigmoid().amax(0) * 0.999


def own_cross_entropy(proba, flags):
    return functional.binary_cross_entropy(proba, flags)


@pytest.mark.parametrize("loss", [None, own_cross_entropy])
def test_pooled_probabilities_need_output(loss):
    pooling = partial(quick, Then, in_training=pooled)
    with pytest.raises(FitError, match="Pass output="):
        first_fold(pooling(loss=loss), y=FLAGS)
    found = first_fold(pooling(loss=loss, output="probabilities"), y=FLAGS)
    np.testing.assert_allclose(found, first_fold(pooling(loss=nn.BCELoss()), y=FLAGS), atol=1e-6)


@pytest.mark.parametrize(
    ("y", "in_training", "in_eval"),
    [
        (FLAGS, torch.sigmoid, None),
        (FLAGS, functional.logsigmoid, None),
        (FLAGS, torch.squeeze, lambda scores: scores.squeeze().sigmoid()),
        (NAMES, lambda scores: scores.log_softmax(1), None),
        (NAMES, lambda scores: scores, lambda scores: scores.softmax(1)),
        (NAMES, lambda scores: scores - 3, None),
        (FLAGS, lambda scores: {"logits": scores * 1}, None),
    ],
)
def test_a_squashed_last_layer_predicts_and_stops_as_its_logits_do(y, in_training, in_eval):
    runs = (
        cvk.evaluate(adapter, X, y, cv=[PLAN[0]])
        for adapter in (
            quick(Then, in_training=in_training, in_eval=in_eval, patience=9, epochs=4),
            quick(patience=9, epochs=4),
        )
    )
    found, expected = ((r.oof_proba[VALID], r.record.training.histories[0]) for r in runs)
    np.testing.assert_allclose(found[0], expected[0], atol=1e-4)
    np.testing.assert_allclose(found[1]["stop loss"], expected[1]["stop loss"], atol=1e-4)


def test_an_unknown_step_in_eval_mode_overrules_the_loss():
    adapter = quick(
        Then, in_training=torch.Tensor.contiguous, in_eval=pooled, loss=nn.BCEWithLogitsLoss()
    )
    with pytest.raises(FitError, match="Pass output="):
        first_fold(adapter, y=FLAGS)


def test_every_form_of_poisson_loss_gives_counts_or_is_refused():
    counts = np.random.default_rng(0).poisson(np.exp(1.5 + X[:, 0] / 2))
    run = partial(first_fold, y=counts, task="regression")
    expected = run(quick(loss=nn.PoissonNLLLoss()))

    def own(output, target):
        return functional.poisson_nll_loss(output, target)

    for settings in (
        {"loss": partial(functional.poisson_nll_loss, full=True)},
        {"loss": own, "output": "log_rate"},
        {"output": "log_rate"},
    ):
        np.testing.assert_allclose(run(quick(**settings)), expected, rtol=1e-4)
    with pytest.raises(FitError, match='output="log_rate"'):
        run(quick(loss=own))


def test_a_loss_that_broadcasts_is_refused_and_a_pairwise_one_is_not():
    with pytest.raises(FitError, match="n × n"):
        first_fold(quick(loss=lambda output, target: (output[:, 0] - target).square().mean()))

    def pairwise(output, target):
        return ((output - output.T) - (target - target.T)).square().mean()

    assert np.corrcoef(first_fold(quick(loss=pairwise)), AMOUNTS[VALID])[0, 1] > 0.9


def test_row_weights_of_one_change_nothing_beside_class_weights_in_the_loss():
    loss = nn.CrossEntropyLoss(torch.tensor([0.01, 0.02, 0.05]))
    adapter = quick(loss=loss, optimizer=torch.optim.SGD, learning_rate=0.2)
    found = first_fold(adapter, y=NAMES, sample_weight=np.ones(120))
    np.testing.assert_allclose(found, first_fold(adapter, y=NAMES), atol=1e-5)


def test_targets_are_scaled_only_for_a_fresh_layer_and_curves_keep_their_unit():
    trained = nn.Linear(4, 1)
    trained.load_state_dict({"weight": floats([[100, -50, 0, 30]]), "bias": torch.tensor([0.5])})
    tuning = quick(lambda: copy.deepcopy(trained), learning_rate=1e-4)
    assert np.abs(first_fold(tuning, y=100 * AMOUNTS) - 100 * AMOUNTS[VALID]).mean() < 15
    stop = StopRows(X[80:], PRICES[80:])
    fold = cvk.TrainingFold(X[:80], PRICES[:80], stop=stop, task="regression")
    for unit_bound in (
        tuning,
        quick(optimizer=torch.optim.SGD),
        quick(optimizer=partial(torch.optim.Adam, weight_decay=0.1)),
    ):
        assert unit_bound.start(fold).scale is None
    adapter = quick(optimizer=torch.optim.AdamW, monitor="mae")
    fitted = adapter.fit_fold(fold)
    errors = adapter.predict_fitted(fitted, stop.X) - stop.y
    at_best = {name: curve[fitted.best_epoch - 1] for name, curve in fitted.history.items()}
    assert at_best["stop loss"] == pytest.approx(np.square(errors).mean(), rel=1e-4)
    assert 50 > at_best["stop mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-4)


def test_frozen_batch_norm_keeps_its_statistics_and_may_be_shared():
    base = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).requires_grad_(False)
    before = copy.deepcopy(base.state_dict())
    adapter = quick(lambda: nn.Sequential(base, nn.BatchNorm1d(4), nn.Linear(4, 1)), epochs=2)
    module = cvk.evaluate(adapter, X + 3, AMOUNTS, cv=PLAN, n_jobs=1).models[0]
    torch.testing.assert_close(base.state_dict(), before)
    assert module[1].running_mean.any()


def test_folds_start_from_different_weights():
    adapter = quick(epochs=1, learning_rate=1e-9)
    first, second = cvk.evaluate(adapter, X, AMOUNTS, cv=[PLAN[0]] * 2).models
    assert not torch.allclose(first[0].weight, second[0].weight, atol=0.01)


class Items(torch.utils.data.Dataset):
    def __init__(self, item):
        self.item = item

    def __len__(self):
        return 120

    def __getitem__(self, row):
        return self.item(row)


class Shifted(nn.Module):
    """Whatever it is given beside `x` moves its output, as a margin for the label would."""

    def __init__(self):
        super().__init__()
        self.inner = mlp(4, 1)

    def forward(self, x, extra=None):
        return self.inner(x if extra is None else x + extra.reshape(len(x), -1))


class NeedsExtra(Shifted):
    def forward(self, x, extra):
        return super().forward(x, extra)


class TakesDict(Shifted):
    def forward(self, batch):
        return super().forward(batch["x"], batch.get("extra"))


@pytest.mark.parametrize(
    ("build", "item", "settings"),
    [
        (Shifted, lambda row: (INPUTS[row], LABELS[row]), {}),
        (Shifted, lambda row: {"x": INPUTS[row], "extra": LABELS[row]}, {}),
        (Shifted, lambda row: {"x": INPUTS[row], "extra": 2.0 * LABELS[row] - 1}, {}),
        (TakesDict, lambda row: {"x": INPUTS[row], "extra": LABELS[row]}, {}),
        (Shifted, lambda row: (INPUTS[row] - 1, torch.ones(4), LABELS[row]), {}),
        (Shifted, lambda row: {"x": INPUTS[row] - 1, "extra": torch.ones(4)}, {}),
        (Shifted, lambda row: (INPUTS[row] - 1, torch.ones(4)), {"item_inputs": [0, 1]}),
        (Shifted, lambda row: (row, LABELS[row], INPUTS[row]), {"item_inputs": [2]}),
        (mlp, lambda row: (INPUTS[row], LABELS[row], row), {}),
    ],
)
def test_forward_gets_the_inputs_of_an_item_and_never_its_target(build, item, settings):
    found = first_fold(quick(build, epochs=2, **settings), Items(item), FLAGS)
    np.testing.assert_allclose(found, first_fold(quick(epochs=2), y=FLAGS), atol=1e-5)


@pytest.mark.parametrize(
    ("build", "item", "message"),
    [
        (Shifted, lambda row: (INPUTS[row], LABELS[row], row), "item_inputs"),
        (Shifted, lambda row: (INPUTS[row], torch.ones(4)), "item_inputs"),
        (NeedsExtra, lambda row: (INPUTS[row], LABELS[row]), "holds the target"),
        (mlp, lambda row: (INPUTS[row] + torch.randn(4), LABELS[row]), "augment="),
    ],
)
def test_an_item_that_could_leak_is_refused(build, item, message):
    with pytest.raises((ValueError, FitError), match=message):
        first_fold(quick(build), Items(item), FLAGS)


def test_a_saved_module_remembers_which_entries_it_takes(tmp_path):
    items = Items(lambda row: (LABELS[row], INPUTS[row]))
    result = cvk.evaluate(quick(epochs=1, item_inputs=[1]), items, FLAGS, cv=2)
    result.save(tmp_path)
    np.testing.assert_array_equal(cvk.load(tmp_path).predict_proba(items), result.predict_proba(X))


def test_a_softmax_in_eval_mode_is_found_in_a_layer_of_one_s_own():
    class Own(nn.Linear):
        def forward(self, x):
            scores = super().forward(x)
            return scores if self.training else scores.softmax(1)

    expected = first_fold(quick(lambda: nn.Linear(4, 3)), y=NAMES)
    for loss in (None, nn.CrossEntropyLoss()):
        found = first_fold(quick(lambda: Own(4, 3), loss=loss), y=NAMES)
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("unit", [np.log, lambda prices: (prices - 500) / 100])
def test_a_target_in_another_unit_never_reaches_forward(unit):
    items = Items(lambda row: {"x": INPUTS[row], "extra": torch.tensor(unit(PRICES[row]))})
    found = first_fold(quick(Shifted, epochs=2), items, PRICES)
    np.testing.assert_allclose(found, first_fold(quick(epochs=2), y=PRICES), rtol=1e-5)


def test_an_input_that_neighbouring_rows_share_is_not_taken_for_the_target():
    subjects = np.arange(120) // 15
    items = Items(lambda row: {"x": INPUTS[row], "extra": torch.tensor(subjects[row] / 8)})
    found = first_fold(quick(Shifted, epochs=2), items, subjects % 2)
    expected = first_fold(quick(epochs=2), X + subjects[:, None] / 8, subjects % 2)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("pack", [tuple, lambda pair: dict(zip(("x", "extra"), pair, strict=True))])
def test_the_targets_in_a_list_of_items_never_reach_forward(pack):
    items = [pack(pair) for pair in zip(INPUTS, LABELS, strict=True)]
    adapter = quick(Shifted, epochs=2, collate_fn=torch.utils.data.default_collate)
    np.testing.assert_allclose(
        first_fold(adapter, items, FLAGS), first_fold(quick(epochs=2), y=FLAGS), atol=1e-5
    )


def test_a_collate_function_that_augments_is_refused():
    def mixing(rows):
        batch = torch.stack(rows)
        return (batch + batch[torch.randperm(len(batch))]) / 2

    with pytest.raises(ValueError, match="collate_fn, and pass them as augment="):
        first_fold(quick(collate_fn=mixing), list(INPUTS))
