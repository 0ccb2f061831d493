import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cvkernel as cvk
from cvkernel.contract.adapter import FitError
from cvkernel.contract.fold import StopRows
from cvkernel.contract.seeds import derive_seed
from tests.adapters.leaks import sees_scored_targets
from tests.adapters.networks.made import linear_data, outputs

torch = pytest.importorskip("torch")
nn = torch.nn
TorchAdapter = cvk.adapters.TorchAdapter

X, AMOUNTS, FLAGS, NAMES = linear_data(120)
PLAN = cvk.make_folds(120, 3)
TRAIN, VALID = PLAN[0]


def mlp(n_features, n_outputs, hidden=8, dropout=0.0):
    return nn.Sequential(
        nn.Linear(n_features, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, n_outputs)
    )


def quick(build=mlp, **settings):
    return TorchAdapter(build, **{"epochs": 8, "learning_rate": 0.03} | settings)


def first_fold(adapter, X=X, y=AMOUNTS, **options):
    return outputs(cvk.evaluate(adapter, X, y, cv=[PLAN[0]], **options))[VALID]


def plain_loop(width, y, loss, *, weights=None, make=None, schedule=None, clip=None):
    with torch.random.fork_rng():
        torch.manual_seed(derive_seed(0, 0))
        module = mlp(4, width)
    optimizer = (make or (lambda p: torch.optim.Adam(p, 0.03)))(module.parameters())
    scheduler = schedule and schedule(optimizer)
    inputs, rng = torch.tensor(X, dtype=torch.float32), np.random.default_rng(derive_seed(0, 0))
    for _ in range(8):
        for rows in np.split(TRAIN[rng.permutation(80)], [32, 64]):
            optimizer.zero_grad()
            losses = loss(module(inputs[rows]), y[rows]).reshape(len(rows), -1).mean(1)
            (losses if weights is None else losses * weights[rows]).mean().backward()
            if clip:
                nn.utils.clip_grad_norm_(module.parameters(), clip)
            optimizer.step()
        if scheduler:
            scheduler.step()
    return module(inputs[VALID]).detach()


def floats(values):
    return torch.tensor(values, dtype=torch.float32).reshape(len(values), -1)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression"])
def test_keeps_the_contract(task):
    cvk.testing.check_adapter(quick(dropout=0.2, epochs=3), task=task)


def test_default_losses_equal_a_plain_loop():
    squared, binary = nn.MSELoss(reduction="none"), nn.BCEWithLogitsLoss(reduction="none")
    codes, labels = torch.tensor(np.unique(NAMES, return_inverse=True)[1]), X[:, :2] > 0
    cases = [
        (AMOUNTS, plain_loop(1, floats(AMOUNTS), squared)[:, 0]),
        (X[:, :2], plain_loop(2, floats(X[:, :2]), squared)),
        (labels, plain_loop(2, floats(labels), binary).sigmoid()),
        (NAMES, plain_loop(3, codes, nn.CrossEntropyLoss(reduction="none")).softmax(1)),
    ]
    for y, expected in cases:
        np.testing.assert_allclose(first_fold(quick(), y=y), expected, atol=1e-5)
    expected = plain_loop(1, floats(FLAGS), binary).sigmoid()[:, 0]
    np.testing.assert_allclose(first_fold(quick(), y=FLAGS)[:, 1], expected, atol=1e-5)


@pytest.mark.parametrize(
    "loss", [nn.HuberLoss(), nn.HuberLoss, nn.functional.huber_loss, nn.HuberLoss(reduction="none")]
)
def test_own_loss_optimiser_scheduler_clipping_and_weights_equal_a_plain_loop(loss):
    weights = np.random.default_rng(1).uniform(0, 50, 120)

    def make(parameters):
        return torch.optim.SGD(parameters, 0.2, momentum=0.5)

    def schedule(optimizer):
        return torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)

    adapter = TorchAdapter(
        mlp, loss=loss, optimizer=make, scheduler=schedule, clip_norm=0.3, epochs=8
    )
    expected = plain_loop(
        1,
        floats(AMOUNTS),
        nn.HuberLoss(reduction="none"),
        weights=floats(weights / weights[TRAIN].mean())[:, 0],
        make=make,
        schedule=schedule,
        clip=0.3,
    )
    np.testing.assert_allclose(
        first_fold(adapter, sample_weight=weights), expected[:, 0], atol=1e-5
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": torch.optim.LBFGS, "learning_rate": 0.3, "batch_size": 80, "epochs": 2},
        {"scheduler": lambda o: torch.optim.lr_scheduler.OneCycleLR(o, 0.1, total_steps=24)},
        {"scheduler": torch.optim.lr_scheduler.ReduceLROnPlateau},
        {"loss": lambda output, target: (output - target).abs().mean()},
    ],
)
def test_other_ways_to_train(settings):
    assert np.abs(first_fold(quick(**settings)) - AMOUNTS[VALID]).mean() < 0.35


@pytest.mark.parametrize(
    ("y", "width", "last", "loss"),
    [
        (FLAGS, 1, nn.Sigmoid(), None),
        (FLAGS, 1, nn.Sigmoid(), nn.BCELoss()),
        (NAMES, 3, nn.Softmax(1), None),
        (NAMES, 3, nn.LogSoftmax(1), nn.NLLLoss()),
    ],
)
def test_probabilities_are_not_squashed_twice(y, width, last, loss):
    adapter = quick(lambda: nn.Sequential(mlp(4, width), last), loss=loss)
    np.testing.assert_allclose(first_fold(adapter, y=y), first_fold(quick(), y=y), atol=1e-4)


def test_a_fold_may_lack_a_class_that_the_module_has_an_output_for():
    y = NAMES.copy()
    y[VALID[0]] = "banana"
    proba = first_fold(quick(lambda: mlp(4, 4), epochs=30), y=y)
    assert not proba[:, 1].any()
    assert (np.unique(y)[proba.argmax(1)] == y[VALID]).mean() > 0.75


def test_prices_are_learnt_and_the_fold_model_predicts_in_their_unit():
    prices = (500_000 + 100_000 * AMOUNTS).astype(int)
    result = cvk.evaluate(quick(loss=nn.MSELoss(), epochs=20), X, prices, cv=PLAN, scoring="r2")
    assert result.pooled["r2"] > 0.9
    own = result.models[0](floats(X[VALID])).detach()[:, 0]
    np.testing.assert_allclose(own, result.oof[VALID], rtol=1e-6)
    unscaled = first_fold(quick(scale_targets=False), y=prices, task="regression")
    assert unscaled.max() < 1000


def test_targets_are_not_scaled_for_a_bounded_output():
    class Percent(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(4, 1)

        def forward(self, x):
            return 100 * self.linear(x).sigmoid().squeeze()

    y = 100 / (1 + np.exp(-AMOUNTS))
    predicted = first_fold(quick(Percent, epochs=30, batch_size=79), y=y)
    assert np.abs(predicted - y[VALID]).mean() < 5


class Halves(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = mlp(4, 1)

    def forward(self, left, right):
        return self.inner(torch.cat([left, right], 1))


class WholeDict(Halves):
    def forward(self, batch):
        return super().forward(batch["a"], batch["b"])


def test_every_container_gives_the_same_predictions():
    tensor, data = torch.tensor(X), torch.utils.data.TensorDataset
    cases = [
        (mlp, pd.DataFrame(X)),
        (mlp, X.tolist()),
        (mlp, sparse.csc_array(X)),
        (mlp, tensor),
        (mlp, data(tensor)),
        (mlp, data(tensor, torch.tensor(AMOUNTS))),
        (Halves, (X[:, :2], tensor[:, 2:])),
        (Halves, {"right": X[:, 2:], "left": pd.DataFrame(X[:, :2])}),
        (Halves, data(tensor[:, :2], tensor[:, 2:], torch.tensor(AMOUNTS))),
        (WholeDict, {"a": X[:, :2], "b": X[:, 2:]}),
    ]
    expected = first_fold(quick(epochs=2))
    for build, rows in cases:
        np.testing.assert_allclose(first_fold(quick(build, epochs=2), rows), expected, atol=1e-6)


def test_integers_are_numbers_unless_there_is_an_embedding():
    ids = np.digitize(X, [-1, 0, 1])
    np.testing.assert_array_equal(first_fold(quick(), ids), first_fold(quick(), ids * 1.0))
    adapter = quick(lambda: nn.Sequential(nn.Embedding(4, 3), nn.Flatten(), nn.LazyLinear(1)))
    assert np.corrcoef(first_fold(adapter, ids), AMOUNTS[VALID])[0, 1] > 0.8


def test_a_padded_sequence_is_predicted_as_if_alone():
    class Mean(nn.Linear):
        def forward(self, padded):
            return super().forward(padded.mean(1))

    sequences = [torch.tensor(X[row : row + 1 + row % 5]) for row in range(120)]
    adapter = quick(
        lambda: Mean(4, 1), collate_fn=lambda rows: nn.utils.rnn.pad_sequence(rows, True)
    )
    result = cvk.evaluate(adapter, sequences, AMOUNTS, cv=2)
    np.testing.assert_allclose(
        result.predict(sequences[:1]), result.predict(sequences)[:1], atol=1e-6
    )


def test_batch_norm_survives_a_last_batch_of_one_row():
    adapter = quick(lambda: nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 1)), batch_size=79)
    assert np.isfinite(first_fold(adapter)).all()


def test_patience_stops_and_restores_the_best_weights():
    noise = np.random.default_rng(2).normal(size=120)
    stop = StopRows(X[80:], noise[80:])
    fold = cvk.TrainingFold(X[:80], noise[:80], stop=stop, task="regression")
    adapter = quick(epochs=200, patience=3)
    fitted = adapter.fit_fold(fold)
    curve, best = adapter.history(fitted)["stop loss"], adapter.best_iteration(fitted)
    assert (best, len(curve)) == (np.argmin(curve) + 1, best + 3)
    shorter = quick(epochs=best)
    expected = shorter.predict_fitted(
        shorter.fit_fold(cvk.TrainingFold(X[:80], noise[:80])), stop.X
    )
    np.testing.assert_array_equal(adapter.predict_fitted(fitted, stop.X), expected)
    assert curve[best - 1] == pytest.approx(np.mean((expected - stop.y) ** 2), rel=1e-5)


def test_scored_targets_are_unseen_unless_asked_for():
    adapter = quick(epochs=30, patience=2)
    assert not sees_scored_targets(quick(), X, AMOUNTS)
    assert not sees_scored_targets(adapter, X, AMOUNTS)
    assert sees_scored_targets(adapter, X, AMOUNTS, early_stopping="scored_fold")


@pytest.mark.parametrize("shared", [nn.Linear(4, 4), nn.BatchNorm1d(4, affine=False)])
def test_a_reused_layer_is_refused_before_it_is_trained(shared):
    before = copy.deepcopy(shared.state_dict())
    with pytest.raises(ValueError, match="build reuses"):
        first_fold(quick(lambda: nn.Sequential(shared, nn.Linear(4, 1))))
    with pytest.raises(FitError, match="build reuses"):
        first_fold(quick(lambda n_outputs: nn.Sequential(shared, nn.Linear(4, n_outputs))))
    torch.testing.assert_close(shared.state_dict(), before)


def test_a_frozen_layer_may_be_shared():
    frozen = nn.Linear(4, 4).requires_grad_(False)
    cvk.testing.check_adapter(quick(lambda: nn.Sequential(frozen, nn.Linear(4, 1)), epochs=2))


@pytest.mark.parametrize("share_work", [True, False])
def test_a_diverging_loss_names_the_adapter_and_the_fold(share_work):
    adapter = TorchAdapter(mlp, optimizer=torch.optim.SGD, learning_rate=1e4)
    with pytest.raises(FitError, match=r"TorchAdapter\(mlp\) failed in fold 0.*diverged"):
        cvk.evaluate(adapter, X, AMOUNTS, n_jobs=1, share_work=share_work)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TorchAdapter(mlp(4, 1)), "build is a module"),
        (lambda: TorchAdapter(mlp, epoch=3), "Did you mean 'epochs'"),
        (lambda: TorchAdapter(mlp, epochs=0), "epochs must be"),
        (lambda: TorchAdapter(mlp, device="abacus"), "device must be"),
        (lambda: TorchAdapter(mlp, optimizer="adam"), "optimizer must be a function"),
        (lambda: first_fold(quick(lambda width: mlp(4, width))), "needs the argument 'width'"),
        (lambda: first_fold(quick(), np.where(X > 2, np.nan, X)), "missing or infinite"),
        (lambda: first_fold(quick(), pd.DataFrame({"city": NAMES})), r"text or dates in \['city"),
        (lambda: first_fold(quick(), [[0.0] * (1 + n % 2) for n in range(120)]), "one shape"),
        (lambda: first_fold(quick(lambda: mlp(4, 2)), y=NAMES), "has 2 outputs.*needs 3"),
        (lambda: first_fold(quick(loss=nn.CrossEntropyLoss()), y=FLAGS), "n_classes"),
        (
            lambda: first_fold(quick(loss=lambda a, b: (a - b).abs().sum()), sample_weight=FLAGS),
            "a loss for each row",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError, FitError), match=message):
        call()


def test_a_poisson_loss_gives_counts_and_not_their_logs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1))
    y = rng.poisson(np.exp(1 + 0.7 * X[:, 0]))
    adapter = TorchAdapter(lambda: nn.Linear(1, 1), loss=nn.PoissonNLLLoss(), learning_rate=0.05)
    assert cvk.evaluate(adapter, X, y, cv=2).oof.mean() == pytest.approx(y.mean(), rel=0.1)
