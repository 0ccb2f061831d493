"""Fit forests and single trees, and grow once what several candidates have in common."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_random_state, compute_sample_weight

from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks, map_threads, usable_cores
from cvkernel.kernels.trees.draws import draw_samples
from cvkernel.kernels.trees.nodes import EXACT, ROUNDED
from cvkernel.kernels.trees.prediction import Trees
from cvkernel_adapters.scikit.settings import twin
from cvkernel_adapters.shortcuts.matching.declaration import key_of
from cvkernel_adapters.shortcuts.trees.growing import SEEDS, Nursery, sums_are_exact
from cvkernel_adapters.shortcuts.trees.samples import Sample, are_usable_weights

_BATCH_CELLS = 1 << 17
"""Rows times columns drawn, in the trees of one call to the kernel. Ctrl-C waits for that call."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A `model` to fill in, and whether an equally likely draw will do for it."""

    model: Any
    may_differ: bool

    @property
    def size(self) -> int:
        """The number of trees."""
        return int(getattr(self.model, "n_estimators", 1))


@dataclass(eq=False)
class _Forest:
    """Trees that are being grown, with their mean predictions at each size that is wanted.

    `deepest` and `smallest` are the extremes among the nodes that were searched for a cut.
    """

    key: Any
    nursery: Nursery
    seeds: list[int]
    weights: Array | None
    n_drawn: int | None
    structures: list[Any] = field(default_factory=list)
    means: dict[int, list[Array]] = field(default_factory=dict)
    out_of_bag: dict[int, tuple[Array, Array]] = field(default_factory=dict)
    deepest: int = -1
    smallest: int = 2**62

    def serves(self, key: Any, nursery: Nursery, size: int) -> bool:
        """Tell whether a candidate's tighter limits would never have bound."""
        own, other = self.nursery.rule, nursery.rule
        return (
            key == self.key
            and size in self.means
            and self.deepest < other.max_depth <= own.max_depth
            and self.smallest >= other.min_split >= own.min_split
        )


def fit_forests(
    candidates: Sequence[Candidate], sample: Sample, probes: Sequence[Any], keep: bool
) -> Iterator[tuple[int, Any, list[Array]]]:
    """Yield each candidate's place, its model, and its values for each matrix of `probes`.

    Unless it is to `keep` them, a model has no trees. One that can't be fitted here is left out.
    """
    nurseries = [Nursery(_tree_of(candidate.model), sample) for candidate in candidates]
    keys, ranks = list(map(_key, candidates, nurseries)), dict[Any, int]()
    loosest_first = [
        (ranks.setdefault(key, place), nursery.rule.min_split, -nursery.rule.max_depth)
        for place, (key, nursery) in enumerate(zip(keys, nurseries, strict=True))
    ]
    forest = None
    for place in sorted(range(len(keys)), key=lambda i: (loosest_first[i], -candidates[i].size)):
        candidate, nursery, key = candidates[place], nurseries[place], keys[place]
        if forest is None or not forest.serves(key, nursery, candidate.size):
            if (forest := _start(key, candidate, Nursery(nursery.tree, sample))) is None:
                continue
            sizes = {other.size for other, its in zip(candidates, keys, strict=True) if its == key}
            if not _grow(forest, candidate, sizes, probes, keep):
                return
        yield place, _fill(candidate.model, forest, nursery, keep), forest.means[candidate.size]


def _is_forest(model: Any) -> bool:
    return hasattr(model, "n_estimators")


def _tree_of(model: Any) -> Any:
    if not _is_forest(model):
        return model
    return twin(model.estimator, **{name: getattr(model, name) for name in model.estimator_params})


def _key(candidate: Candidate, nursery: Nursery) -> Any:
    """Return all that decides a candidate's trees, but for their number, depth and `min_split`."""
    names = "random_state class_weight bootstrap max_samples min_weight_fraction_leaf ccp_alpha"
    settings = [getattr(candidate.model, name, None) for name in (*names.split(), "oob_score")]
    own = candidate if candidate.model.random_state is None else candidate.may_differ
    return nursery.rule._replace(min_split=0, max_depth=0), key_of(settings), own


def _start(key: Any, candidate: Candidate, nursery: Nursery) -> _Forest | None:
    model, sample = candidate.model, nursery.sample
    weights, n_drawn, is_forest = sample.weights, None, _is_forest(model)
    if is_forest and not model.bootstrap and (model.oob_score or model.max_samples is not None):
        return None
    by_class = None
    try:
        if not is_forest and getattr(model, "class_weight", None) is not None:
            by_class = compute_sample_weight(model.class_weight, sample.y)
        elif is_forest and (weights is not None or model.class_weight is not None):
            by_class = twin(model, n_outputs_=1)._validate_y_class_weight(
                sample.y[:, None], weights
            )[1]
    except (TypeError, ValueError):  # the model's own fit will say what is wrong
        return None
    if by_class is not None:
        weights = by_class if weights is None else weights * by_class
        if not are_usable_weights(weights):
            return None
    if is_forest and model.bootstrap:
        n_drawn = len(sample.rows)
        if model.max_samples is not None:
            from sklearn.ensemble._forest import _get_n_samples_bootstrap  # private, so late

            n_drawn = int(_get_n_samples_bootstrap(n_drawn, model.max_samples, weights))
    seeds = [model.random_state]
    if is_forest:
        seeds = check_random_state(model.random_state).randint(SEEDS, size=candidate.size).tolist()
    return _Forest(key, nursery, seeds, weights, n_drawn)


def _grow(
    forest: _Forest, candidate: Candidate, sizes: set[int], probes: Sequence[Any], keep: bool
) -> bool:
    """Grow batches of trees on the threads, and add them up in order. Return False if cancelled."""
    sample, rule, n_trees = forest.nursery.sample, forest.nursery.rule, len(forest.seeds)
    n_rows, threads = len(sample.rows), usable_cores()
    step = max(1, min(_BATCH_CELLS // (n_rows * max(rule.max_features, 4)), -(-n_trees // threads)))
    edges = sorted({*range(0, n_trees, step), *(size for size in sizes if size <= n_trees)})
    batches, totals = list(pairwise(edges)), [np.zeros((X.shape[0], rule.width)) for X in probes]
    has_oob = getattr(candidate.model, "oob_score", False)
    unseen, times = np.zeros((n_rows * bool(has_oob), rule.width)), np.zeros(n_rows * bool(has_oob))
    for some in chunks(len(batches), threads):
        if sample.cancelled.is_set():
            return False
        grown = map_threads(partial(_grow_batch, forest, candidate), batches[some])
        for (_, size), (trees, weights) in zip(batches[some], grown, strict=True):
            forest.deepest = max(forest.deepest, *trees.reports["deepest"].tolist())
            forest.smallest = min(forest.smallest, *trees.reports["smallest"].tolist())
            forest.structures += forest.nursery.structures(trees) if keep else ()
            for X, total in zip(probes, totals, strict=True):
                trees.add_predictions(X, total)
            if has_oob:
                trees.add_predictions(sample.floats, unseen, weights)
                times += (weights == 0).sum(axis=0)
            if size in sizes:
                forest.means[size] = [total / size for total in totals]
                forest.out_of_bag[size] = unseen.copy(), times.copy()
    return True


def _grow_batch(
    forest: _Forest, candidate: Candidate, bounds: tuple[int, int]
) -> tuple[Trees, Array]:
    nursery, seeds = forest.nursery, forest.seeds[slice(*bounds)]
    sample, has_classes = nursery.sample, isinstance(candidate.model, ClassifierMixin)
    n_rows, targets = len(sample.rows), sample.labels[1] if has_classes else sample.y.astype(float)
    if forest.n_drawn is not None:
        states, weights = draw_samples(seeds, n_rows, forest.n_drawn, forest.weights)
    else:
        is_drawn = seeds[0] is None
        states = np.array([np.random.randint(0, SEEDS)]) if is_drawn else draw_samples(seeds)[0]
        own = np.ones(n_rows) if forest.weights is None else forest.weights
        weights = np.tile(own.astype(float), (len(seeds), 1))
    is_whole = forest.weights is None or forest.n_drawn is not None
    if forest.n_drawn is not None and candidate.model.class_weight == "balanced_subsample":
        is_whole, codes = False, targets.astype(np.intp)
        for counts in weights:
            totals = np.bincount(codes, counts)
            counts *= (forest.n_drawn / (np.count_nonzero(totals) * totals.clip(1)))[codes]
    is_exact = (is_whole and has_classes) or sums_are_exact(
        weights, None if has_classes else targets
    )
    sums = EXACT if is_exact else ROUNDED if candidate.may_differ else None
    return nursery.grow(targets, weights, states, sums), weights


def _fill(model: Any, forest: _Forest, nursery: Nursery, keep: bool) -> Any:
    sample, has_classes = nursery.sample, isinstance(model, ClassifierMixin)
    classes = sample.labels[0] if has_classes else None
    if not _is_forest(model):
        model = nursery.estimator(
            forest.structures[0] if keep else None, model.random_state, classes
        )
        return twin(model, **sample.table.attributes)
    model = twin(model, **sample.table.attributes, n_outputs_=1, estimator_=model.estimator)
    model._n_samples, model._n_samples_bootstrap = len(sample.rows), forest.n_drawn
    model._sample_weight, size = forest.weights, model.n_estimators
    if classes is not None:
        model.classes_, model.n_classes_ = classes, len(classes)
    model.estimators_ = list(map(nursery.estimator, forest.structures[:size], forest.seeds))
    if model.oob_score:
        _score_out_of_bag(model, sample, *forest.out_of_bag[size])
    return model


def _score_out_of_bag(model: Any, sample: Sample, totals: Array, times: Array) -> None:
    if not times.all():
        warnings.warn("Some inputs do not have OOB scores, as every tree drew them.", stacklevel=2)
    means, score = totals / times.clip(1)[:, None], model.oob_score
    if isinstance(model, ClassifierMixin):
        model.oob_decision_function_ = means
        truth, said, usual = sample.labels[1], means.argmax(axis=1), accuracy_score
    else:
        model.oob_prediction_ = means[:, 0]
        truth, said, usual = sample.y.astype(float), means[:, 0], r2_score
    model.oob_score_ = (score if callable(score) else usual)(truth[:, None], said)
