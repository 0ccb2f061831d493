"""A batch that is an object of its own never brings its targets to `forward`."""

from collections import namedtuple
from dataclasses import make_dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import cvkernel as cvk
from cvkernel.adapters import TorchAdapter
from tests.adapters.networks.made import linear_data

X, AMOUNTS, _, _ = linear_data(60)
ROWS = [
    (torch.tensor(x).float(), torch.tensor([y]).float()) for x, y in zip(X, AMOUNTS, strict=True)
]


class Peeking(torch.nn.Linear):
    def forward(self, batch):
        return super().forward(batch.x) + (0 if batch.y is None else batch.y)


@pytest.mark.parametrize(
    "kind",
    [namedtuple("Batch", "x y"), make_dataclass("Batch", "xy", frozen=True), SimpleNamespace],
)
def test_forward_finds_none_in_place_of_the_target(kind):
    def run(has_target):
        def collate(rows):
            x, y = map(torch.stack, zip(*rows, strict=True))
            return kind(x=x, y=y if has_target else None)

        adapter = TorchAdapter(lambda: Peeking(X.shape[1], 1), collate_fn=collate, epochs=1)
        return cvk.evaluate(adapter, ROWS, AMOUNTS, cv=2, X_test=ROWS[:5])

    found, expected = run(True), run(False)
    np.testing.assert_array_equal(found.oof, expected.oof)
    np.testing.assert_array_equal(found.test_pred, expected.test_pred)
