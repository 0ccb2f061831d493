"""Grow the trees of any scikit-learn model by the quickest method that gives the same trees."""

import math
import numbers
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

from cvkernel.data import containers
from cvkernel.data.rows import take_rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.trees.builder import NODE, REPORT
from cvkernel.kernels.trees.draws import draw_samples
from cvkernel.kernels.trees.grower import Grower
from cvkernel.kernels.trees.nodes import (
    CHECKED,
    ENTROPY,
    EXACT,
    GINI,
    SQUARED_ERROR,
    Rule,
)
from cvkernel.kernels.trees.prediction import Trees
from cvkernel_adapters.scikit.settings import twin
from cvkernel_adapters.shortcuts.trees.samples import (
    Sample,
    Table,
    as_floats,
    is_in_range,
    read_table,
)

CRITERIA = {"squared_error": SQUARED_ERROR, "gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY}
SEEDS = 2**31 - 1
"""scikit-learn draws each seed from below this."""


def rule_of(tree: Any, sample: Sample) -> Rule:
    """Work out an unfitted tree's limits on these rows, as its own `fit` would."""
    n_rows, n_columns, drawn = len(sample.rows), len(sample.table.ranks.kinds), tree.max_features
    leaf, split = (
        int(least) if isinstance(least, numbers.Integral) else math.ceil(least * n_rows)
        for least in (tree.min_samples_leaf, tree.min_samples_split)
    )
    if isinstance(drawn, str):
        drawn = {"sqrt": np.sqrt, "log2": np.log2}[drawn](n_columns)
    elif not isinstance(drawn, numbers.Integral):
        drawn = n_columns if drawn is None else drawn * n_columns
    return Rule(
        criterion=CRITERIA[tree.criterion],
        width=len(sample.labels[0]) if isinstance(tree, ClassifierMixin) else 1,
        is_random=bool(tree.splitter == "random"),
        max_features=max(1, int(drawn)),
        min_leaf=leaf,
        max_leaves=int(tree.max_leaf_nodes or 0),
        min_decrease=float(tree.min_impurity_decrease),
        min_split=max(split, 2 * leaf),
        max_depth=int(tree.max_depth or SEEDS),
        sums=EXACT,
    )


def sums_are_exact(weights: Array, targets: Array | None) -> bool:
    """Tell whether no sum of a tree's weights, weighted targets or their squares can round."""
    terms, unit = weights, _grid(weights)
    if targets is not None:
        step = _grid(targets)
        terms, unit = weights * (np.square(targets, dtype=float) + step * step), unit * step * step
    return bool(terms.sum(axis=1).max() < 2.0**52 * unit)


def _grid(values: Array) -> float:
    """Return a power of two of which all values are multiples, or else 0."""
    for unit in (1.0, 0.25, 2.0**-8, 2.0**-20):
        scaled = values if unit == 1 else values / unit
        if (scaled == np.rint(scaled)).all():
            return unit
    return 0.0


@dataclass(frozen=True, eq=False)
class Nursery:
    """Grows trees with the settings of an unfitted `tree` on a sample."""

    tree: Any
    sample: Sample
    _growers: dict[int, Grower] = field(default_factory=dict)

    @cached_property
    def rule(self) -> Rule:
        """The tree's limits."""
        return rule_of(self.tree, self.sample)

    @property
    def _grower(self) -> Grower:
        if (thread := threading.get_ident()) not in self._growers:
            self._growers[thread] = Grower(
                self.sample.table.ranks, self.rule, len(self.sample.rows)
            )
        return self._growers[thread]

    def grow(
        self,
        targets: Array,
        weights: Array,
        states: Array,
        sums: int | None,
        rows: Array | None = None,
    ) -> Trees:
        """Grow a tree for each row of `weights`, on the sample, or on `rows` that may repeat.

        They are scikit-learn's to the last bit if `sums` are `EXACT` or None. With `CHECKED` they
        have its cuts, and values that may round otherwise. With `ROUNDED` they are as likely.
        """
        table, fraction = self.sample.table, self.tree.min_weight_fraction_leaf
        is_sparse = containers.is_sparse(table.X)
        min_weights = fraction * weights.sum(axis=1) if fraction else np.zeros(len(states))
        fits = is_in_range(targets) and not (
            is_sparse and (rows is not None or self.sample.repeats)
        )
        rows = self.sample.rows if rows is None else rows
        inputs, found = (rows, targets, weights, states, min_weights), None
        if fits and sums is not None and (sums != CHECKED or self._can_check(weights)):
            found = self._grower.grow(*inputs, sums)
        if found is None and fits and not is_sparse and is_faithful(table, None):
            found = self._grower.grow(*inputs, None)
        if found is None:  # a sparse matrix's rows are summed in yet another order
            X = self._by_columns if rows is self.sample.rows else take_rows(table.X, rows)
            found = _packed(
                [self._fit(X, targets, *one) for one in zip(weights, states, strict=True)]
            )
        if self.tree.ccp_alpha:
            pruned = _packed([self._pruned(tree) for tree in self.structures(found)])
            pruned.reports[["deepest", "smallest"]] = found.reports[["deepest", "smallest"]]
            return pruned
        return found

    def _can_check(self, weights: Array) -> bool:
        """Tell whether the kernel bounds the effect of rounding on all that this tree decides."""
        rule, tree = self.rule, self.tree
        if rule.is_random or rule.max_leaves or rule.criterion == ENTROPY:
            return False
        is_even = weights[weights > 0].min() > 2.0**-48 * weights.size * weights.sum()
        return bool(is_even and not (tree.min_weight_fraction_leaf or tree.ccp_alpha))

    @cached_property
    def _by_columns(self) -> Any:
        return as_floats(self.sample.floats, "csc")

    def _fit(self, X: Any, targets: Array, weights: Array, state: int) -> Any:
        own = twin(self.tree, random_state=_Drawn(state), class_weight=None, ccp_alpha=0.0)
        is_ready = X is self._by_columns and not self.sample.table.has_missing
        return own._fit(X, targets, weights, check_input=not is_ready).tree_

    def _pruned(self, structure: Any) -> Any:
        model = self.estimator(structure, None)
        model._prune_tree()
        return model.tree_

    def structures(self, trees: Trees) -> Iterator[Any]:
        """Make scikit-learn's own `Tree` of each."""
        from sklearn.tree._tree import Tree  # private, so late

        shape, start = (len(self.sample.table.ranks.kinds), np.array([self.rule.width]), 1), 0
        for size, depth, _, _ in trees.reports.tolist():
            made, part = Tree(*shape), slice(start, start + size)
            arrays = {"nodes": trees.nodes[part], "values": trees.values[part, None]}
            made.__setstate__({"max_depth": depth, "node_count": size, **arrays})
            start += size
            yield made

    def estimator(self, structure: Any, seed: Any, classes: Array | None = None) -> Any:
        """Return the fitted tree. In a forest, its `classes` are their own positions."""
        rule, n_columns = self.rule, len(self.sample.table.ranks.kinds)
        made = twin(self.tree, random_state=seed, n_features_in_=n_columns, n_outputs_=1)
        if rule.criterion != SQUARED_ERROR:
            made.classes_ = np.arange(float(rule.width)) if classes is None else classes
            made.n_classes_ = np.intp(rule.width)
        made.max_features_, made.tree_ = rule.max_features, structure
        return made


class _Drawn(np.random.RandomState):
    """Gives a tree the one number that it asks for, which has been drawn already."""

    def __init__(self, state: int):
        super().__init__(0)
        self.state = state

    def randint(self, *bounds: Any, **options: Any) -> Any:
        return self.state


def _packed(structures: Sequence[Any]) -> Trees:
    states = [structure.__getstate__() for structure in structures]
    nodes = np.concatenate([state["nodes"] for state in states], dtype=states[0]["nodes"].dtype)
    values = np.concatenate([state["values"][:, 0] for state in states])
    reports = [(state["node_count"], state["max_depth"], SEEDS, 0) for state in states]
    return Trees(nodes.view(NODE), values, np.array(reports, REPORT))


def is_faithful(table: Table, sums: int | None = EXACT) -> bool:
    """Tell whether the kernel grows this release's trees, to the last bit, on such a table.

    Releases differ in how they sort, and treat missing or close values. Compilers differ in how
    they round, and in how a heap settles ties.
    """
    return _is_faithful(sums, table.has_missing, table.has_close_values)


@cache
def _is_faithful(sums: int | None, has_missing: bool, has_close_values: bool) -> bool:
    rng = np.random.default_rng(0)
    X = rng.integers(0, [2, 2, 4, 9, 40, 400], (150, 6)) * [1, 1, 1, 1, 1, 1.0]
    X[:, 4] *= 6e-8 if has_close_values else 1
    X[rng.random(X.shape) < 0.15 * has_missing] = np.nan
    scale, table = 1.0 if sums == EXACT else 0.1, read_table(X)
    assert table is not None
    sample = Sample(table, np.arange(150), rng.integers(0, 3, 150), rng.integers(0, 4, 150) * scale)
    weights, y = np.asarray(sample.weights), sample.labels[1]
    for tree, targets in (
        (DecisionTreeClassifier(max_features=3, max_leaf_nodes=40), y),
        (DecisionTreeClassifier(criterion="entropy"), y),
        (DecisionTreeRegressor(), (y + 7) * scale),
        (ExtraTreeRegressor(), (y + 7) * scale),
    ):
        grower = Grower(table.ranks, rule_of(tree, sample), 150)
        ours = grower.grow(
            sample.rows, targets, weights[None], draw_samples([0])[0], np.zeros(1), sums
        )
        real = tree.set_params(random_state=0).fit(X, targets, weights).tree_.__getstate__()
        if ours is None or ours.nodes.tolist() != real["nodes"].tolist():
            return False
    return bool(real["nodes"].dtype == NODE)
