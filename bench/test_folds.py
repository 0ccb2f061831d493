"""Permutations, splitters, and purged and spatial folds."""

import timeit
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn.model_selection
import torch
from iterstrat.ml_stratifiers import MultilabelStratifiedKFold

import cvkernel as cvk
from bench.harness import FIGURES, OURS, Race, allocated, racing
from tests.rivals import SPLITTERS, Sample

TEN_MILLION, MILLION = 10**7, 10**6


def glance(pairs):
    """Consume every pair as a loop over folds would, keeping a few rows of each to compare."""
    return [(train[:: len(train) // 7 + 1].copy(), test[-7:].copy()) for train, test in pairs]


def permutations():
    return {
        OURS: lambda: cvk.permutation(TEN_MILLION, 0),
        "NumPy RandomState": lambda: np.random.RandomState(0).permutation(TEN_MILLION),
        "NumPy Generator": lambda: np.random.default_rng(0).permutation(TEN_MILLION),
        "torch.randperm": lambda: torch.randperm(TEN_MILLION).numpy(),
    }


def same_rows(ours, theirs):
    np.testing.assert_array_equal(np.sort(ours), np.sort(theirs))


def shuffled(name, n_rows, classes=2, groups=None):
    def setup():
        rng = np.random.default_rng(0)
        data = [np.empty((n_rows, 0)), rng.integers(0, classes, n_rows)]
        data += [rng.integers(0, groups, n_rows)] if groups else []

        def split(side):
            return glance(getattr(side, name)(5, shuffle=True, random_state=0).split(*data))

        return {OURS: lambda: split(cvk), "scikit-learn": lambda: split(sklearn.model_selection)}

    return setup


def from_table(rival, sample):
    def setup():
        keywords = {} if rival.name == "train_test_split" else {"consume": glance}
        calls = rival.calls(sample, rival.options[0], **keywords)
        return dict(zip((OURS, "scikit-learn"), calls, strict=True))

    return setup


def multilabel():
    marks = (np.random.default_rng(0).random((100_000, 6)) < np.linspace(0.02, 0.4, 6)).astype(int)
    peer = MultilabelStratifiedKFold(5, shuffle=True, random_state=0)

    def spread(pairs):
        return np.std([marks[test].sum(axis=0) for _, test in pairs], axis=0).mean()

    return {
        OURS: lambda: spread(cvk.make_folds(len(marks), stratify=marks)),
        "iterative-stratification": lambda: spread(peer.split(marks, marks)),
    }


def as_even(ours, theirs):
    assert ours <= theirs + 0.1


test_headline = racing(
    Race(
        "`permutation`, 10M",
        permutations,
        ("NumPy RandomState", "NumPy Generator", "torch.randperm"),
        {"fastest": 4},
        same_rows,
    ),
    Race("Shuffled `KFold(5)`, 10M", shuffled("KFold", TEN_MILLION), goals={"fastest": 7}),
    *(
        Race(
            f"Shuffled `StratifiedKFold(5)`, 10M, {classes:,} classes",
            shuffled("StratifiedKFold", TEN_MILLION, classes),
            goals={"fastest": 8},
        )
        for classes in (2, 1000)
    ),
    Race(
        "`StratifiedGroupKFold(5)`, 1M in 20,000 groups",
        shuffled("StratifiedGroupKFold", MILLION, groups=20_000),
        goals={"fastest": 50},
    ),
    Race(
        "Multilabel `make_folds`, 100,000 × 6",
        multilabel,
        ("iterative-stratification",),
        {"fastest": 20},
        as_even,
    ),
)
test_every_splitter = racing(
    *(
        Race(
            f"`{rival.name}` {rival.variant}".strip()
            + (", 3,000" if rival.name == "LeaveOneOut" else ", 1M"),
            from_table(rival, Sample(MILLION, classes=rival.classes)),
            goals={"fastest": 3},
            seconds=0.2,
        )
        for rival in SPLITTERS
        if rival.id not in ("KFold", "StratifiedKFold", "StratifiedGroupKFold")
    )
)


def purged(n_rows):
    seconds = np.random.default_rng(0).integers(0, 10**8, n_rows)
    start = pd.Series(pd.to_datetime(seconds, unit="s", utc=True)).dt.tz_convert("Europe/Berlin")
    return partial(cvk.make_purged_folds, start, start + pd.Timedelta(days=20), embargo="5D")


def spatial(spread, **options):
    """Places are spread over 10 degrees each way, or over the globe."""

    def setup(n_rows):
        rng = np.random.default_rng(0)
        coords = rng.uniform(40, 50, (n_rows, 2))
        if spread == "towns":
            coords = coords[rng.integers(0, 30, n_rows)] + rng.normal(0, 0.01, (n_rows, 2))
        elif spread == "duplicates":
            coords = coords[rng.integers(0, 500, n_rows)]
        elif spread == "globe":
            coords = (coords - 45) * [18, 36]
        return partial(cvk.make_spatial_folds, coords, **options)

    return setup


SPACED = {
    "Purged folds, zoned dates": purged,
    "Spatial clusters, small buffer": spatial("even", buffer=0.05),
    "Spatial clusters, buffer of a third of the map": spatial("even", buffer=3),
    "Spatial blocks, 400 with a buffer": spatial("even", block=0.5, buffer=0.1),
    "Spatial blocks, 10,000 with a buffer": spatial("even", block=0.1, buffer=0.02),
    "Geographic blocks, dense towns": spatial("towns", block=50, buffer=20, geographic=True),
    "Geographic clusters, dense towns": spatial("towns", buffer=300, geographic=True),
    "Geographic blocks, 500 places": spatial("duplicates", block=100, buffer=30, geographic=True),
    "Geographic clusters, globe, 3,000 km": spatial("globe", buffer=3000, geographic=True),
}


@pytest.mark.parametrize("work", SPACED)
def test_spaced_folds(work):
    small, large = (SPACED[work](n_rows) for n_rows in (MILLION // 4, MILLION))
    before = allocated(small)[1] / (MILLION // 4)
    peak = allocated(large, is_compiled=True)[1] / MILLION
    seconds = min(timeit.repeat(large, number=1, repeat=2))
    measured = f"{seconds:.2f} s, peak {peak:.0f} bytes per row ({before:.0f} at 250,000)"
    goal = "2 s, and no more per row"
    FIGURES.append((f"{work}, 1M", measured, goal, seconds < 2 and peak < 1.2 * before))
