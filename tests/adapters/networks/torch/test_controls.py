"""Augmentation, loaders, class weights, monitors, schedules and rates per layer."""

from functools import partial

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

import cvkernel as cvk
from cvkernel.contract.adapter import FitError
from cvkernel.contract.fold import StopRows
from tests.adapters.leaks import sees_scored_targets
from tests.adapters.networks.torch.test_adapter import (
    AMOUNTS,
    FLAGS,
    NAMES,
    TRAIN,
    Halves,
    TorchAdapter,
    X,
    first_fold,
    mlp,
    quick,
    torch,
)

schedulers, data = torch.optim.lr_scheduler, torch.utils.data
FOLD = cvk.TrainingFold(X[:80], AMOUNTS[:80], task="regression")


def shifted(row):
    row += 1
    return row


@pytest.mark.parametrize(
    ("pack", "settings"),
    [
        (np.asarray, {"augment": shifted}),
        (
            lambda rows: data.TensorDataset(torch.tensor(rows), torch.tensor(AMOUNTS)),
            {"augment": shifted},
        ),
        (lambda rows: list(torch.tensor(rows)), {"augment": shifted, "collate_fn": torch.stack}),
        (
            lambda rows: (rows[:, :2], rows[:, 2:]),
            {"build": Halves, "augment": lambda halves: tuple(map(shifted, halves))},
        ),
    ],
)
def test_only_training_rows_are_augmented(pack, settings):
    moved = X.copy()
    moved[TRAIN] += 1
    found = first_fold(quick(epochs=3, **settings), pack(X.copy()))
    np.testing.assert_allclose(found, first_fold(quick(epochs=3), moved), atol=1e-5)


def test_a_sampler_numbers_the_rows_of_its_fold():
    adapter = quick(loader=lambda fold: {"sampler": np.flatnonzero(fold.y > 0).tolist()})
    chosen = AMOUNTS[:80] > 0
    plain, fewer = quick(shuffle=False), cvk.TrainingFold(X[:80][chosen], AMOUNTS[:80][chosen])
    expected = plain.predict_fitted(plain.fit_fold(fewer), X)
    np.testing.assert_array_equal(adapter.predict_fitted(adapter.fit_fold(FOLD), X), expected)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_loader_s_workers_change_nothing():
    runs = [quick(epochs=1, loader={"num_workers": count}) for count in (0, 1)]
    np.testing.assert_array_equal(*(run.predict_fitted(run.fit_fold(FOLD), X) for run in runs))


@pytest.mark.parametrize("given", ["balanced", {"pear": 5}])
def test_class_weights_come_from_the_training_fold(given):
    weights = np.ones(120)
    weights[TRAIN] = compute_sample_weight(given, NAMES[TRAIN])
    expected = first_fold(quick(), y=NAMES, sample_weight=weights)
    np.testing.assert_allclose(first_fold(quick(class_weight=given), y=NAMES), expected, atol=1e-5)


def test_a_monitor_keeps_the_epoch_with_the_best_metric():
    flags = np.random.default_rng(0).random(120) < 0.3 + 0.3 * FLAGS
    stop, classes = StopRows(X[80:], flags[80:]), np.array([False, True])
    fold = cvk.TrainingFold(X[:80], flags[:80], classes=classes, stop=stop, task="binary")
    plateau = partial(schedulers.ReduceLROnPlateau, mode="max")
    adapter = quick(monitor="roc_auc", patience=3, epochs=60, scheduler=plateau)
    fitted = adapter.fit_fold(fold)
    curve = fitted.history["stop roc_auc"]
    assert (fitted.best_epoch, len(curve)) == (np.argmax(curve) + 1, fitted.best_epoch + 3)
    assert max(curve) == pytest.approx(
        roc_auc_score(stop.y, adapter.predict_fitted(fitted, stop.X)[:, 1])
    )
    assert not sees_scored_targets(quick(monitor="r2", epochs=3), X, AMOUNTS)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 24), ({"scheduler_step": "epoch"}, 8), ({"loader": {"drop_last": True}}, 16)],
)
def test_a_scheduler_takes_as_many_steps_as_it_is_told(settings, expected):
    made = []

    def schedule(optimizer, total_steps):
        made.extend([total_steps, schedulers.LambdaLR(optimizer, lambda step: 1.0)])
        return made[-1]

    quick(scheduler=schedule, **settings).fit_fold(FOLD)
    assert made[0] == made[1].last_epoch == expected


def test_a_custom_task_keeps_outputs_that_the_targets_do_not_match():
    def pinball(output, target):
        errors, levels = target[:, None] - output, torch.tensor([0.1, 0.9])
        return torch.maximum(levels * errors, (levels - 1) * errors).mean()

    def coverage(y, bounds):
        return np.mean((bounds[:, 0] < y) & (y < bounds[:, 1]))

    adapter, metric = (
        quick(lambda: mlp(4, 2), loss=pinball, epochs=30),
        cvk.Metric(coverage, "value", True),
    )
    result = cvk.evaluate(adapter, X, AMOUNTS, cv=2, task="custom", scoring=metric)
    assert result.oof.shape == (120, 2) and 0.5 < result.pooled.item() < 0.99


def by_layer(module):
    return torch.optim.SGD(
        [{"params": module[0].parameters(), "lr": 0}, {"params": module[3].parameters()}], 0.1
    )


def test_an_optimiser_may_ask_for_the_module():
    adapter = TorchAdapter(mlp, optimizer=by_layer, epochs=2)
    before, after = adapter.start(FOLD).network.model, adapter.fit_fold(FOLD).model
    assert torch.equal(before[0].weight, after[0].weight)
    assert not torch.equal(before[3].weight, after[3].weight)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scheduler": lambda o: schedulers.LambdaLR(o, lambda step: step / 9)}, "scheduler_step"),
        ({"scheduler": lambda o: schedulers.CosineAnnealingLR(o, 24)}, "scheduler_step"),
        ({"scheduler": partial(schedulers.ReduceLROnPlateau, mode="max")}, "given the loss"),
        ({"scheduler": partial(schedulers.StepLR, step_size=12)}, "scheduler_step"),
        ({"scheduler": partial(schedulers.MultiStepLR, milestones=[12, 20])}, "scheduler_step"),
        ({"scheduler": lambda _: schedulers.StepLR(by_layer(mlp(4, 1)), 1)}, "another optimiser"),
        ({"optimizer": lambda _: torch.optim.SGD(mlp(4, 1).parameters())}, "not in this fold's"),
        ({"optimizer": by_layer}, "differ between layers"),
        ({"loader": {"sampler": [0, 1]}}, "function of the fold"),
        ({"loader": {"batch_size": 500, "drop_last": True}}, "no batch"),
        ({"monitor": "rocauc"}, "roc_auc"),
        ({"monitor": "roc_auc"}, "this task is regression"),
        ({"class_weight": "balanced"}, "one class per row"),
        ({"output": "scores"}, "output must be"),
    ],
)
def test_bad_controls_are_named(settings, message):
    with pytest.raises((ValueError, FitError), match=message):
        first_fold(quick(**settings))


def test_an_optimiser_has_the_gradients_before_its_step():
    def clipping(weights):
        optimizer = torch.optim.SGD(weights)

        @optimizer.register_step_pre_hook
        def clip(*_):
            torch.nn.utils.clip_grad_norm_(weights, 0.1)

        return optimizer

    class WithoutClosure(torch.optim.SGD):
        def step(self):
            super().step()

    expected = first_fold(quick(optimizer=WithoutClosure, clip_norm=0.1))
    np.testing.assert_allclose(first_fold(quick(optimizer=clipping)), expected, atol=1e-6)
