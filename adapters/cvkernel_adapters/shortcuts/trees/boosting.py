"""Run scikit-learn's own boosting loops, with the kernel in the place of each tree's `fit`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from cvkernel.kernels.jit import Array
from cvkernel.kernels.trees.draws import draw_samples
from cvkernel.kernels.trees.nodes import CHECKED, EXACT, ROUNDED
from cvkernel_adapters.scikit.settings import twin
from cvkernel_adapters.shortcuts.trees.forests import Candidate
from cvkernel_adapters.shortcuts.trees.growing import SEEDS, Nursery, sums_are_exact
from cvkernel_adapters.shortcuts.trees.samples import Sample

TREE_LIMITS = (
    "max_depth min_samples_split min_samples_leaf min_weight_fraction_leaf max_features "
    "max_leaf_nodes min_impurity_decrease ccp_alpha"
)


class Cancelled(Exception):
    """The run was given up between two trees."""


def fit_boosted(candidate: Candidate, sample: Sample) -> Any:
    """Return a model that predicts float32 rows, or raise what its own `fit` would."""
    model = twin(candidate.model)
    fit = _fit_gradient_boosting if hasattr(model, "subsample") else _fit_adaboost
    fit(model, sample, candidate.may_differ)
    return model


def finished(model: Any, sample: Sample) -> Any:
    """Return the model that its own `fit` would have made."""
    model = twin(model, **sample.table.attributes)
    if isinstance(model.estimators_, list):
        model.estimators_ = [
            w.nursery.estimator(w.tree, w.seed, w.classes_) for w in model.estimators_
        ]
    return model


def _fit_gradient_boosting(model: Any, sample: Sample, may_differ: bool) -> None:
    tree = DecisionTreeRegressor(**{name: getattr(model, name) for name in TREE_LIMITS.split()})
    model._fit_stage = partial(_fit_stage, model, Nursery(tree, sample), may_differ)
    try:
        model.fit(sample.floats, sample.y, sample.weights)
    finally:
        del model._fit_stage


def _fit_stage(
    model: Any,
    nursery: Nursery,
    may_differ: bool,
    stage: int,
    X: Any,
    y: Array,
    scores: Array,
    weights: Array,
    in_bag: Array,
    generator: Any,
    **sparse_copies: Any,
) -> Array:
    # Private names are imported late, so that a release without them only fails the trial.
    from sklearn.ensemble._gb import _update_terminal_regions, set_huber_delta

    if nursery.sample.cancelled.is_set():
        raise Cancelled
    loss, n_trees = model._loss, model.n_trees_per_iteration_
    if model.loss == "huber":
        set_huber_delta(loss, y, scores, weights)
    residuals = -loss.gradient(y, scores).reshape(len(y), -1)
    weights = weights * in_bag if model.subsample < 1 else weights
    if not weights.any():
        raise ValueError("No row of the subsample has a weight.")
    # Squared error keeps its leaves' means, whose last bits decide later ties. Others replace them.
    keeps_means = model.loss == "squared_error"
    sums = ROUNDED if may_differ else None if keeps_means else CHECKED
    for k in range(n_trees):
        own, truth = np.ascontiguousarray(residuals[:, k]), (y == k) * 1.0 if n_trees > 1 else y
        trees = nursery.grow(own, weights[None], np.array([generator.randint(0, SEEDS)]), sums)
        [tree] = nursery.structures(trees)
        model.estimators_[stage, k] = nursery.estimator(tree, generator)
        if model.loss != "log_loss":
            rest = scores, weights, in_bag, model.learning_rate, k
            _update_terminal_regions(loss, tree, X, truth, own, *rest)
            continue
        leaves, values = tree.apply(X), tree.value[:, 0, 0]
        _newton_step(values, leaves, np.flatnonzero(in_bag), own, truth, weights, n_trees)
        scores[:, k] += model.learning_rate * values.take(leaves)
    return scores


def _newton_step(
    values: Array,
    leaves: Array,
    rows: Array,
    residuals: Array,
    y: Array,
    weights: Array,
    n_trees: int,
) -> None:
    """Set each leaf to its mean residual over its mean curvature, with the bits of `np.average`."""
    chances, own = y - residuals, leaves.take(rows).astype(np.min_scalar_type(len(values)))
    sizes = np.bincount(own)
    used = np.flatnonzero(sizes)
    # `reduceat` sums pairwise after a segment's first term, so each leaf's rows follow a zero.
    terms = np.zeros((3, len(y) + 1))
    terms[:, :-1] = residuals * weights, chances * (1 - chances) * weights, weights
    keys = np.concatenate([used.astype(own.dtype), own])
    order = np.concatenate([np.full(len(used), -1), rows]).take(keys.argsort(kind="stable"))
    starts = np.flatnonzero(order < 0)
    slope, curvature, weight = np.add.reduceat(terms.take(order, axis=1), starts, axis=1)
    slope, curvature = slope / weight * ((n_trees - 1) / n_trees or 1), curvature / weight
    values[used] = slope / np.where(np.abs(curvature) < 1e-150, np.inf, curvature)


@dataclass(eq=False)
class _WeakLearner:
    """Stands for one of AdaBoost's trees. Its `fit` gets positions in the sample for rows."""

    nursery: Nursery
    seed: int
    may_differ: bool
    classes_: Array | None = None
    tree: Any = None

    def fit(self, positions: Array, y: Array, sample_weight: Array | None = None) -> None:
        sample, states = self.nursery.sample, draw_samples([self.seed])[0]
        if sample.cancelled.is_set():
            raise Cancelled
        if sample_weight is None:  # a regressor's tree gets a sample of the rows
            targets, weights = y.astype(float), np.ones((1, len(y)))
            sums = (
                EXACT if sums_are_exact(weights, targets) else ROUNDED if self.may_differ else None
            )
            trees = self.nursery.grow(targets, weights, states, sums, sample.rows[positions[:, 0]])
        else:  # only a classifier's labels matter to the next tree
            self.classes_, targets = sample.labels
            grow = partial(self.nursery.grow, targets, sample_weight[None], states)
            trees = grow(ROUNDED if self.may_differ else CHECKED)
            if not self.may_differ and _has_close_vote(trees, len(y)):
                trees = grow(None)
        [self.tree] = self.nursery.structures(trees)

    def predict(self, X: Any) -> Array:
        X = X if X.dtype == np.float32 else self.nursery.sample.floats
        leaves, values = self.tree.apply(X), self.tree.value[:, 0]
        said = values[:, 0] if self.classes_ is None else self.classes_.take(values.argmax(axis=1))
        return np.asarray(said.take(leaves))


def _has_close_vote(trees: Any, n_rows: int) -> bool:
    """Tell whether rounding could change the likeliest class of some leaf."""
    nodes, shares = trees.nodes, np.sort(trees.values)
    leads = (shares[:, -1] - shares[:, -2]) * nodes["weighted_n_node_samples"]
    return bool((leads[nodes["feature"] < 0] < 2.0**-48 * n_rows).any())


def _fit_adaboost(model: Any, sample: Sample, may_differ: bool) -> None:
    tree = model.estimator
    if tree is None:
        has_classes = isinstance(model, ClassifierMixin)
        tree = (
            DecisionTreeClassifier(max_depth=1)
            if has_classes
            else DecisionTreeRegressor(max_depth=3)
        )
    nursery = Nursery(tree, sample)

    def make_estimator(random_state: Any) -> _WeakLearner:
        model.estimators_.append(_WeakLearner(nursery, random_state.randint(SEEDS), may_differ))
        return model.estimators_[-1]  # type: ignore[no-any-return]

    model._make_estimator = make_estimator
    try:
        model.fit(np.arange(len(sample.rows))[:, None], sample.y, sample.weights)
    finally:
        del model._make_estimator
    model.n_features_in_ = len(sample.table.ranks.kinds)
