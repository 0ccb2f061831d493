"""Metrics, against scikit-learn and the faster peers."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.metrics import ndcg_score

import cvkernel as cvk
from bench.harness import OURS, Race, racing
from bench.peers import PEERS
from tests.rivals import METRICS, OTHERS, Sample, assert_same

BY_ID = {rival.id: rival for rival in METRICS}


def close(ours, theirs):
    """Some peers compute in float32."""
    if isinstance(ours, tuple):
        assert_same(ours, theirs, 1e-9)
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def race(label, rival, sample, goals, *, with_peers=True, seconds=0.3):
    peers = PEERS.get(rival.id, {}) if with_peers else {}

    def setup():
        inputs = replace(sample, classes=rival.classes)
        calls = dict(
            zip((OURS, "scikit-learn"), rival.calls(inputs, rival.options[0]), strict=True)
        )
        return calls | {name: prepare(*calls[OURS].args) for name, prepare in peers.items()}

    work = f"`{rival.name}` {rival.variant}".strip()
    return Race(f"{work}, {label}", setup, ("scikit-learn", *peers), goals, close, seconds)


LARGE, SMALL, MILLION = Sample(10**7), Sample(1000), Sample(10**6)
HEADLINES = {
    "roc_auc_score": {"scikit-learn": 40, "fastest": 7},
    "f1_score": {"scikit-learn": 200, "fastest": 8},
    "accuracy_score": {"scikit-learn": None, "fastest": 8},
    "confusion_matrix": {"scikit-learn": None, "fastest": 8},
    "mean_absolute_error": {"scikit-learn": None, "fastest": 4},
}
test_headline = racing(
    *(race("10M", BY_ID[name], LARGE, goals) for name, goals in HEADLINES.items()),
    *(
        race("1,000 rows", BY_ID[name], SMALL, {"scikit-learn": 50}, with_peers=False)
        for name in ("f1_score", "roc_auc_score")
    ),
)

_ONE_FAMILY = ("precision_score", "recall_score", "fbeta_score", "jaccard_score")
test_every_metric = racing(
    *(
        race(
            "1M",
            rival,
            MILLION,
            {"scikit-learn": 5} | ({"fastest": 1} if rival.id in PEERS else {}),
            seconds=0.1,
        )
        for rival in METRICS
        if rival.id not in HEADLINES and not (rival.variant and rival.name in _ONE_FAMILY)
    )
)


def other_race(name, inputs, peer, function):
    def setup():
        args = inputs(MILLION)[0]
        return {OURS: partial(getattr(cvk.metrics, name), *args), peer: partial(function, *args)}

    return Race(f"`{name}`, 1M", setup, (peer,), {peer: 5}, close, 0.1)


def query_race(function, peer, by_matrix):
    def setup():
        rng = np.random.default_rng(0)
        relevance, scores = rng.integers(0, 4, (5000, 20)), rng.normal(size=(5000, 20))
        flat = relevance.ravel(), scores.ravel(), np.arange(5000).repeat(20)
        return {OURS: partial(function, *flat), peer: partial(by_matrix, relevance, scores)}

    return Race(
        f"`{function.__name__}`, 5,000 queries of 20", setup, (peer,), {peer: 5}, close, 0.1
    )


def by_query(of_places):
    def mean(relevance, scores):
        pairs = zip(relevance, scores, strict=True)
        return np.mean([of_places(np.flatnonzero(y[np.argsort(-s)]) + 1) for y, s in pairs])

    return mean


test_other_metrics = racing(
    *(other_race(name, *row) for name, row in OTHERS.items()),
    query_race(cvk.metrics.ndcg, "scikit-learn", ndcg_score),
    query_race(
        cvk.metrics.mean_average_precision,
        "NumPy",
        by_query(lambda places: np.mean(np.arange(1, len(places) + 1) / places)),
    ),
    query_race(cvk.metrics.mean_reciprocal_rank, "NumPy", by_query(lambda places: 1 / places[0])),
)

_INPUTS = {
    "weighted": {"weighted": True},
    "text labels": {"labels": "text"},
    "pandas": {"container": "pandas"},
    "pandas text": {"container": "pandas", "labels": "text"},
}
test_every_input = racing(
    *(
        race(
            f"1M, {label}",
            BY_ID[name],
            replace(MILLION, **changes),
            {"scikit-learn": 5},
            with_peers=False,
            seconds=0.1,
        )
        for name in (*HEADLINES, "log_loss", "median_absolute_error", "r2_score")
        for label, changes in _INPUTS.items()
        if "text" not in label or not name.endswith(("error", "r2_score"))
    )
)
