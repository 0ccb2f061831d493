from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvkernel as cvk
from tests.adapters.networks.made import QUIRKS, STACKED, TASKS, awkward_run, both_ways
from tests.adapters.networks.torch.test_adapter import (
    AMOUNTS,
    PLAN,
    TorchAdapter,
    X,
    floats,
    mlp,
    nn,
    torch,
)

OPTIMIZERS = [
    None,
    partial(torch.optim.SGD, lr=0.02, momentum=0.9, weight_decay=0.01),
    partial(torch.optim.AdamW, lr=0.003),
    partial(torch.optim.RMSprop, lr=0.001),
    partial(torch.optim.Adagrad, initial_accumulator_value=0.1),
]


@given(
    seed=st.integers(0, 99),
    task=TASKS,
    quirk=QUIRKS,
    optimizer=st.sampled_from(OPTIMIZERS),
    activation=st.sampled_from([nn.ReLU, nn.Tanh, nn.GELU]),
    batch_size=st.sampled_from([3, 7, 16, 500]),
    clip_norm=st.sampled_from([None, 0.2]),
    weighted=st.booleans(),
)
def test_stacked_folds_equal_the_ordinary_path(
    seed, task, quirk, optimizer, activation, batch_size, clip_norm, weighted
):
    def build(n_outputs):
        hidden = nn.Sequential(nn.Linear(3, 5, bias=seed % 3 > 0), activation())
        return nn.Sequential(hidden, nn.Linear(5, n_outputs))

    adapter = TorchAdapter(
        build, optimizer=optimizer, epochs=2, batch_size=batch_size, clip_norm=clip_norm
    )
    both_ways(adapter, **awkward_run(seed, task, quirk, weighted))


def test_fold_models_and_curves_are_real_also_past_one_stack_and_one_chunk():
    adapter = TorchAdapter(mlp, epochs=9, batch_size=500)
    X_long, y_long = np.tile(X, (8, 1)), np.tile(AMOUNTS, 8)
    stacked, ordinary = both_ways(adapter, X_long, y_long, cv=34, final="refit", X_test=X)
    np.testing.assert_allclose(stacked.test_pred, ordinary.test_pred, atol=1e-5)
    for ours, theirs in zip(stacked.record.fold_models, ordinary.record.fold_models, strict=True):
        torch.testing.assert_close(ours.native(floats(X)), theirs.native(floats(X)))
        curves = [model.fitted.history["train loss"] for model in (ours, theirs)]
        np.testing.assert_allclose(*curves, rtol=1e-5)


def test_a_stack_keeps_scored_targets_from_their_own_fold():
    changed = AMOUNTS.copy()
    changed[PLAN[0][1]] *= -1
    runs = [cvk.evaluate(TorchAdapter(mlp, epochs=2), X, y, cv=PLAN) for y in (AMOUNTS, changed)]
    assert runs[0].shortcut == STACKED
    same = runs[0].oof == runs[1].oof
    assert np.flatnonzero(same).tolist() == PLAN[0][1].tolist()


class Doubled(nn.Sequential):
    def forward(self, x):
        return 2 * super().forward(x)


def hooked():
    module = mlp(4, 1)
    module[0].register_forward_hook(lambda *args: 2 * args[2])
    return module


def with_gradient_hook():
    module = mlp(4, 1)
    module[0].weight.register_post_accumulate_grad_hook(lambda weight: None)
    return module


def with_step_hook(weights):
    optimizer = torch.optim.SGD(weights, 0.01)
    optimizer.register_step_post_hook(lambda *_: None)
    return optimizer


def with_momentum_so_far(weights):
    optimizer = torch.optim.SGD(weights, 0.01, momentum=0.9)
    optimizer.state[weights[0]]["momentum_buffer"] = torch.ones_like(weights[0])
    return optimizer


def tied():
    layer = nn.Linear(4, 4)
    return nn.Sequential(layer, nn.Tanh(), layer, nn.Linear(4, 1))


@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (mlp, {"dropout": 0.1}),
        (mlp, {"hidden": 20_000}),
        (mlp, {"patience": 2}),
        (mlp, {"loss": lambda a, b: (a - b).square().max()}),
        (mlp, {"loss": nn.MSELoss(reduction="sum")}),
        (mlp, {"optimizer": torch.optim.Adafactor}),
        (mlp, {"scheduler": partial(torch.optim.lr_scheduler.StepLR, step_size=1)}),
        (lambda: nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 1)), {}),
        (lambda: nn.Sequential(nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 1)), {}),
        (lambda: Doubled(nn.Linear(4, 1)), {}),
        (lambda fold: mlp(4, 1, hidden=2 + int(fold.y.argmax())), {}),
        (hooked, {}),
        (tied, {}),
        (with_gradient_hook, {}),
        (mlp, {"optimizer": with_step_hook}),
        (mlp, {"optimizer": with_momentum_so_far}),
        (mlp, {"augment": torch.neg}),
        (mlp, {"loader": {"drop_last": True}}),
        (mlp, {"monitor": "mae"}),
    ],
)
def test_anything_else_takes_the_ordinary_path(build, settings):
    adapter = TorchAdapter(build, epochs=1, **settings)
    assert cvk.evaluate(adapter, X, AMOUNTS, cv=PLAN, n_jobs=1).shortcut is None


def test_a_hook_on_all_modules_takes_the_ordinary_path():
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert cvk.evaluate(TorchAdapter(mlp, epochs=1), X, AMOUNTS, cv=PLAN).shortcut is None


def test_class_weights_stack():
    both_ways(TorchAdapter(mlp, epochs=2, class_weight="balanced"), X, AMOUNTS > 1, cv=PLAN)


def test_a_subclass_s_own_fit_is_used():
    class Negated(TorchAdapter):
        def fit_fold(self, fold):
            return super().fit_fold(replace(fold, y=-fold.y))

    found = cvk.evaluate(Negated(mlp, epochs=2), X, AMOUNTS, cv=PLAN).oof
    expected = cvk.evaluate(TorchAdapter(mlp, epochs=2), X, -AMOUNTS, cv=PLAN).oof
    np.testing.assert_allclose(found, expected, atol=1e-5)
