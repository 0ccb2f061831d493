"""Draw data in some container, with labels of some type, weights and a plan."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse

import cvkernel as cvk
from tests.differential.models import pick

WORDS = "red green blue the and of slow fast ship ships Cart naïve x9 rain".split()  # noqa: SIM905
LABELS = [
    np.arange(4),
    np.arange(4),
    np.array([3, -1, 7, 1]),
    np.array([2.0, 0.0, 1.0, 5.0]),
    np.array(["no", "Yes", "maybe", "été"]),
    np.array(["10", "2", "1", "30"], object),
]


def draw_features(rng, numbers, kind, index):
    names = [f"x{i}" for i in range(numbers.shape[1])]
    if kind == "text":
        places = (numbers[:, :, None] * 2 + rng.integers(0, 5, (*numbers.shape, 2))).astype(int)
        texts = [" ".join(WORDS[place % len(WORDS)] for place in row.ravel()) for row in places]
        return pick(rng, texts, np.array(texts, object), pd.Series(texts, index))
    table = pd.DataFrame(numbers, index, names)
    if kind == "table":
        table["x0"] = table["x0"].mask(rng.random(len(table)) < 0.1)
        towns = rng.choice(
            np.array([*"abcd", "rare", None], object), len(table), p=[0.23] * 4 + [0.03, 0.05]
        )
        table["town"] = pd.Series(towns, index, pick(rng, object, "category"))
        return table.assign(kind=np.where(numbers[:, 1] > 2, "high", "low"))
    return pick(
        rng,
        *[lambda: numbers, lambda: table] * 3,
        lambda: np.asfortranarray(numbers),
        lambda: numbers.astype(np.float32),
        lambda: numbers.round().astype(int),
        lambda: table.astype({"x0": np.float32}).assign(x1=lambda t: t["x1"].round().astype(int)),
        lambda: scipy.sparse.csr_matrix(numbers * (numbers > 1.8)),
        lambda: pl.DataFrame(numbers, names),
        lambda: pa.Table.from_pandas(table, preserve_index=False),
        numbers.tolist,
    )()


def draw_targets(rng, signal, classes, index, model):
    name = type(model).__name__
    several = name.startswith(("MultiTask", "MultiOutput")) or name.endswith("Chain")
    if several or (rng.random() < 0.04):
        both = np.column_stack([signal, np.roll(signal, 1) + signal])
        y = (both > np.median(both, axis=0)).astype(int) if classes else np.exp(both / 4)
        return pick(rng, y, pd.DataFrame(y, index, ["p", "q"]))
    if classes:
        count = pick(rng, 2, 2, 3)
        codes = signal.argsort().argsort() ** 2 * count // len(signal) ** 2
        y = pick(rng, *LABELS, *[np.array([False, True])] * (count == 2))[codes]
    else:
        y = np.exp(signal / 4)
        y = pick(rng, y, y, y.astype(np.float32), np.ceil(y * 3).astype(int))
    forms = [y, y, y, pd.Series(y, index, name="y"), y.tolist(), pd.DataFrame({"y": y}, index)]
    return pick(rng, *forms, *[pd.Series(y, index, "category")] * classes)


def draw_plan(rng, n_rows):
    seed = int(rng.integers(100))
    return pick(
        rng,
        *[lambda: cvk.make_folds(n_rows, 3, seed=seed)] * 3,
        lambda: cvk.make_folds(n_rows, 2, shuffle=False),
        lambda: cvk.make_folds(n_rows, 2, repeats=2, seed=seed),
        lambda: cvk.FoldPlan.from_ids(np.arange(n_rows) % 3 - 1),
        # Latest first, since folds that go forward give a model other inner folds than a loop does.
        lambda: list(cvk.TimeSeriesSplit(2).split(np.arange(n_rows)))[::-1],
        lambda: list(
            cvk.ShuffleSplit(2, test_size=0.3, random_state=seed).split(np.arange(n_rows))
        ),
    )()


def more_columns(rng, n_rows):
    """Draw dummies that add up to one, many rare dummies, or more columns than rows."""
    count = pick(rng, 3, 3, 70, 0)
    if not count:
        return np.abs(rng.normal(size=(n_rows, n_rows)))
    return np.eye(count)[rng.integers(0, count, n_rows)]


def draw_inputs(rng, drawn, classes):
    """Return X, y, the weights and the folds. Some shortcuts only take the larger size."""
    n_rows = pick(rng, 90, 90, 90, 700) if drawn.grid else 90
    numbers = np.abs(rng.normal(2, 1, size=(n_rows, pick(rng, 4, 5))))
    signal = numbers[:, :3] @ [1, -1, 0.5] + rng.normal(size=n_rows)
    index = pick(rng, pd.RangeIndex(n_rows), pd.Index(rng.permutation(n_rows) + 0.5))
    if drawn.inputs == "numbers" and n_rows < 100 and rng.random() < 0.25:
        numbers = np.hstack([numbers, more_columns(rng, n_rows)])
    X = draw_features(rng, numbers, drawn.inputs, index)
    y = draw_targets(rng, signal, classes, index, drawn.model)
    weights = rng.uniform(0.2, 3, n_rows) if rng.random() < 0.25 else None
    return X, y, weights, draw_plan(rng, n_rows)
