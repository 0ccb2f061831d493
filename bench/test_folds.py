"""Permutations and splitters."""

import numpy as np
import sklearn.model_selection
import torch
from iterstrat.ml_stratifiers import MultilabelStratifiedKFold

import cvkernel as cvk
from bench.harness import OURS, Race, racing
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
