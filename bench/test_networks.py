"""Networks through `evaluate`, against the loops that people write by hand."""

import math
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import cvkernel as cvk
from bench.harness import FIGURES, OURS
from cvkernel.adapters import KerasAdapter, RNNAdapter, TorchAdapter
from examples import keras_folds, reaction_rnn
from tests.real_data import real_file

LOOP = "plain loop"


def keras_sides(epochs, share_work):
    X, y = keras_folds.load()
    plan = cvk.make_folds(len(y), 10, shuffle=False)

    def ours():
        adapter = KerasAdapter(keras_folds.build, epochs=epochs, batch_size=1)
        result = cvk.evaluate(adapter, X, y, cv=plan, scoring="accuracy", share_work=share_work)
        assert bool(result.shortcut) == share_work
        return result.oof

    def loop():
        labels = np.empty_like(y)
        for train, valid in plan:
            model = keras_folds.build()
            model.fit(X[train], y[train], epochs=epochs, batch_size=1, verbose=0)
            labels[valid] = model.predict(X[valid], verbose=0)[:, 0] > 0.5
        return labels

    return {OURS: ours, LOOP: loop}


def mostly_the_same_labels(ours, theirs):
    assert np.mean(ours == theirs) > 0.95  # the loop starts from other random weights


def mlp():
    return nn.Sequential(
        nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 1)
    )


def torch_sides():
    X = np.random.default_rng(0).normal(size=(1000, 20)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2]
    plan = cvk.make_folds(len(y), 10)

    def own_seed(fold):
        return lambda X: np.full(len(X), float(fold.seed))

    seeds = cvk.evaluate(own_seed, X, y, cv=plan).oof

    def ours():
        result = cvk.evaluate(TorchAdapter(mlp, epochs=20), X, y, cv=plan, scoring="mse")
        assert result.shortcut
        return result.oof

    def loop():
        inputs, targets, oof = torch.from_numpy(X), torch.from_numpy(y), np.empty_like(y)
        for train, valid in plan:
            torch.manual_seed(seed := int(seeds[valid[0]]))
            module, rng = mlp(), np.random.default_rng(seed)
            optimizer = torch.optim.Adam(module.parameters())
            for _ in range(20):
                for rows in torch.from_numpy(train[rng.permutation(len(train))]).split(32):
                    optimizer.zero_grad()
                    nn.functional.mse_loss(module(inputs[rows])[:, 0], targets[rows]).backward()
                    optimizer.step()
            oof[valid] = module(inputs[valid.copy()]).detach()[:, 0]
        return oof

    return {OURS: ours, LOOP: loop}


def nearly_the_same_values(ours, theirs):
    assert np.abs(ours - theirs).mean() < 0.01


def rnn_sides(n_rows=9000, epochs=4):
    table = pd.read_csv(real_file("round1_train_data.csv")).sample(n_rows, random_state=0)
    X, y = reaction_rnn.reactions(table).to_numpy(), table["Yield"].to_numpy(np.float32)
    plan = cvk.make_folds(len(y), 2)

    def ours():
        adapter = RNNAdapter(reaction_rnn.YieldRNN, loss=nn.L1Loss(), epochs=epochs, batch_size=128)
        return cvk.evaluate(adapter, X, y, cv=plan, scoring="mae").pooled["mae"]

    def loop():
        tokens = [reaction_rnn.characters([reaction])[0] for reaction in X]
        targets, oof = torch.tensor(y), np.empty_like(y)

        def padded(rows):
            return nn.utils.rnn.pad_sequence([tokens[row] for row in rows], batch_first=True)

        for train, valid in plan:
            torch.manual_seed(0)
            module = reaction_rnn.YieldRNN()
            optimizer = torch.optim.Adam(module.parameters(), 0.005)
            n_steps = epochs * math.ceil(len(train) / 128)
            scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, n_steps)
            for _ in range(epochs):
                for rows in torch.tensor(train)[torch.randperm(len(train))].split(128):
                    optimizer.zero_grad()
                    nn.functional.l1_loss(module(padded(rows)), targets[rows]).backward()
                    nn.utils.clip_grad_norm_(module.parameters(), 1.0)
                    optimizer.step()
                    scheduler.step()
            with torch.no_grad():
                for rows in torch.tensor(valid).split(128):
                    oof[rows] = module.eval()(padded(rows))
        return np.abs(oof - y).mean()

    return {OURS: ours, LOOP: loop}


def an_error_as_low(ours, theirs):
    is_met = ours <= 1.01 * theirs
    FIGURES.append(
        ("Reaction RNN: MAE", f"{ours:.4f}", f"the loop's {theirs:.4f}, within 1%", is_met)
    )


KERAS = "Keras 3-10-1 on JAX, ten folds"
RACES = {
    f"{KERAS}, 20 epochs": (partial(keras_sides, 20, True), 7, mostly_the_same_labels),
    f"{KERAS}, 20 epochs, unstacked": (partial(keras_sides, 20, False), 7, mostly_the_same_labels),
    f"{KERAS}, 200 epochs": (partial(keras_sides, 200, True), 30, mostly_the_same_labels),
    "torch MLP 20-32-16-1, ten folds, 20 epochs": (torch_sides, 3, nearly_the_same_values),
    "Reaction RNN, 9,000 rows, two folds, four epochs": (rnn_sides, 1.8, an_error_as_low),
}


@cache
def prepared(work):
    calls = RACES[work][0]()
    return calls, calls[OURS]()  # which also lets the framework load what it loads lazily


@pytest.mark.parametrize("side", [OURS, LOOP])
@pytest.mark.parametrize("work", RACES)
def test_networks(benchmark, work, side):
    """Each side is timed once, since a loop takes up to minutes. Both include their compiling."""
    (calls, answer), (_, goal, same) = prepared(work), RACES[work]
    benchmark.group = work
    found = benchmark.pedantic(calls[side], rounds=1)
    benchmark.extra_info.update(side=side, goals={LOOP: goal}, first=math.inf)
    if side == LOOP:
        same(answer, found)
