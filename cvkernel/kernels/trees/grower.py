"""Give the tree kernel its inputs and its room."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input
from cvkernel.kernels.trees import builder
from cvkernel.kernels.trees.builder import NODE, REPORT, WAITING, Batch, Growth
from cvkernel.kernels.trees.entries import Room
from cvkernel.kernels.trees.histogram import SLOTS_PER_ROW
from cvkernel.kernels.trees.nodes import ENTROPY, EXACT, ROUNDED, SQUARED_ERROR, Rule
from cvkernel.kernels.trees.pointers import BLOCK
from cvkernel.kernels.trees.prediction import Trees
from cvkernel.kernels.trees.ranks import PLAIN, Ranks
from cvkernel.kernels.trees.replay import Order


@dataclass(frozen=True, eq=False)
class Grower:
    """Grows trees by one `rule` on `size` rows of a table. Each thread needs its own."""

    table: Ranks
    rule: Rule
    size: int
    _outputs: dict[int, tuple[Array, Array]] = field(default_factory=dict)

    def grow(
        self,
        rows: Array,
        targets: Array,
        weights: Array,
        states: Array,
        min_weights: Array,
        sums: int | None,
    ) -> Trees | None:
        """Grow a tree for each row of `weights`, by histograms with such `sums`, or else by replay.

        Targets are finite numbers, or classes under the rule's width. No weight is negative, and
        each tree has some. Rows repeat, or are replayed, only if no column is sparse.
        """
        rule, n_trees = self.rule._replace(sums=ROUNDED if sums is None else sums), len(states)
        if rule.criterion != SQUARED_ERROR and not 0 <= targets.min() <= targets.max() < rule.width:
            raise ValueError("The targets are not positions among the classes.")
        if n_trees not in self._outputs:  # fresh memory would cost a tenth of the time
            size = self._most_nodes * n_trees
            self._outputs[n_trees] = np.zeros(size, NODE), np.empty((size, rule.width))
        (nodes, values), reports = self._outputs[n_trees], np.empty(n_trees, REPORT)
        inputs = rows.astype(np.int32, copy=False), targets, weights.ravel(), states, min_weights
        batch = Batch._make((self.size, *map(as_kernel_input, inputs), values.ravel()))
        rest = batch, self._waiting, nodes, reports
        if sums is None:
            builder.grow_by_replay(self.table, rule, self._growth, self._order, *rest)
        elif not builder.grow_by_histograms(
            self.table, rule, self._growth, self._room_for(weights, sums), *rest
        ):
            return None
        used = sum(reports["size"].tolist())
        return Trees(nodes[:used].view(np.uint8).copy().view(NODE), values[:used].copy(), reports)

    def _room_for(self, weights: Array, sums: int) -> Room:
        """Add a table of logarithms, if entropy will need only those of small whole numbers."""
        if self.rule.criterion != ENTROPY or sums != EXACT or (weights != weights.round()).any():
            return self._room
        most = weights.sum(axis=1).max()
        whole = np.arange(most + 1 if most <= 4 * self.size else 0.0)
        return self._room._replace(x_log_x=whole * np.log2(whole.clip(1)), has_logs=len(whole) > 0)

    @cached_property
    def _waiting(self) -> Array:
        return np.empty(2 * self._most_nodes + 3, WAITING)

    @cached_property
    def _most_nodes(self) -> int:
        rule = self.rule
        leaves = self.size // rule.min_leaf, 1 << min(rule.max_depth, 40), rule.max_leaves or 2**40
        return 2 * min(leaves) + 1

    @cached_property
    def _growth(self) -> Growth:
        table, n, width = self.table, self.size + BLOCK, self.rule.width
        n_columns, heap = len(table.kinds), self._most_nodes if self.rule.max_leaves else 0
        # A tally costs each row its listed cells. It saves a visit to each listed column drawn.
        share, listed = self.rule.max_features / n_columns, table.kinds != PLAIN
        saved = share * (20 * np.count_nonzero(listed) + len(table.column_rows))
        cost = 10 + 2 * len(table.row_columns) / len(table.row_starts)
        cost -= share * np.count_nonzero(listed & (table.offsets >= 0))
        return Growth(
            rows=np.zeros(n, np.int32),
            **_floats(n, "weights targets"),
            columns=np.empty(n_columns, np.int32),
            n_columns=n_columns,
            state=np.empty(1, np.int64),
            **_floats(width, "totals left"),
            heap=np.empty(heap, np.int64),
            heap_gains=np.empty(heap),
            tally_up_to=float(saved / cost if cost > 0 else np.inf),
            is_sparse=bool((table.offsets < 0).any()),
        )

    @cached_property
    def _room(self) -> Room:
        table, width, is_sparse = self.table, self.rule.width, self._growth.is_sparse
        n, levels = self.size + width + BLOCK, int(np.diff(table.firsts).max())
        entries, slots = n * (1 + is_sparse), max(min(SLOTS_PER_ROW * n, levels), 3 * BLOCK) + BLOCK
        return Room(
            **_ints(n, "codes slots"),
            **_floats(entries, "weights amounts"),
            classes=np.zeros(entries, np.int32),
            counts=np.ones(entries),
            spare=n,
            words=np.zeros(slots, np.int64),
            before=np.empty(slots + width, np.int32),
            bins=np.zeros(2 * slots),
            class_bins=np.zeros(width * min(n, slots)),
            count_bins=np.zeros(slots),
            slot_codes=np.empty(slots, np.int32),
            **_floats(slots, "left_weights left_amounts gains"),
            **_floats(width, "totals left right"),
            tallies=np.zeros(4 * len(table.kinds)),
            positions=np.full(len(table.row_starts) * is_sparse, -1, np.int32),
            x_log_x=np.empty(0),
            has_logs=False,
        )

    @cached_property
    def _order(self) -> Order:
        keys, spare = np.zeros((2, self.size + 2 * BLOCK), np.int64)
        rows, classes = _floats(self.size, "amounts moved"), _floats(self.rule.width, "left right")
        return Order(
            keys,
            spare,
            np.empty(len(keys), np.int32),
            np.empty(3 * 64, np.int64),
            **rows,
            **classes,
        )


def _floats(size: int, names: str) -> dict[str, Any]:
    return {name: np.empty(size) for name in names.split()}


def _ints(size: int, names: str) -> dict[str, Any]:
    return {name: np.zeros(size, np.int32) for name in names.split()}
