"""Decision trees as plain arrays, which any release can read and no library has to be loaded for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix, dense
from dtmpm.engine.source import apply_maps
from dtmpm.features.base import FeatureMap

_DENSE_OUTPUTS = 8  # With more, most values of a leaf are zero.
_WALKERS = 2**15  # Pairs of a row and a tree in flight; they stay in the processor's cache.
_STEPS_BETWEEN_CHECKS = 4


class Tree(NamedTuple):
    """Node 0 is the root. A row goes to the second child if its value is above the cut. A leaf's are -1."""

    columns: Ints
    cuts: Floats
    children: Ints
    values: Matrix

    @classmethod
    def of_sklearn(cls, fitted: Any, values: Floats) -> "Tree":
        children = np.column_stack([fitted.children_left, fitted.children_right])
        values = values * (children[:, :1] < 0)
        compact = sparse.csr_array(values) if values.shape[1] > _DENSE_OUTPUTS else values
        return cls(np.maximum(fitted.feature, 0), fitted.threshold.copy(), children, compact)


@dataclass(frozen=True)
class TreesMap:
    """Gives the sum over the trees of the `values` of the leaf that a row reaches from each of `roots`.

    A leaf is its own child on both sides. Rows are compared in float32, as the trees were grown.
    """

    kind: ClassVar[str] = "trees"

    roots: Ints
    columns: Ints
    cuts: Floats
    children: Ints
    values: Matrix

    @classmethod
    def of(cls, trees: Sequence[Tree], scale: float) -> "TreesMap":
        sizes = [len(tree.cuts) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        children = np.concatenate([tree.children for tree in trees])
        own = np.arange(len(children))[:, None]
        children = np.where(children < 0, own, children + np.repeat(roots, sizes)[:, None])
        exact = np.concatenate([tree.cuts for tree in trees])
        cuts = _in_float32(exact)
        stack = sparse.vstack if sparse.issparse(trees[0].values) else np.vstack
        return cls(
            roots,
            np.concatenate([tree.columns for tree in trees]).astype(np.int32),
            np.where(cuts > exact, np.nextafter(cuts, -np.inf), cuts),  # Rounded down, they cut alike.
            children.astype(np.int32),
            (stack([tree.values for tree in trees]) * scale).astype(np.float32),
        )

    @property
    def n_outputs(self) -> int:
        return self.values.shape[1]

    def __call__(self, X: Matrix) -> Floats:
        X = np.ascontiguousarray(_in_float32(dense(X)))
        leaves = np.empty((len(X), len(self.roots)), np.int32)
        rows = min(max(len(X), 1), _WALKERS // min(len(self.roots), 16))
        for start in range(0, len(X), rows):
            for first in range(0, len(self.roots), trees := _WALKERS // rows):
                found = self._leaves(X[start : start + rows], self.roots[first : first + trees])
                leaves[start : start + rows, first : first + trees] = found.T
        starts = np.arange(0, leaves.size + 1, leaves.shape[1])
        reached = np.ones(leaves.size, np.float32), leaves.ravel(), starts
        return dense(sparse.csr_array(reached, shape=(len(X), len(self.cuts))) @ self.values)

    def _leaves(self, X: Floats, roots: Ints) -> Ints:
        """Walk all rows down all these trees at once, dropping now and then the pairs that have arrived."""
        cells, children = X.ravel(), self.children.ravel()
        nodes = np.repeat(roots, len(X))
        row_starts = np.tile(np.arange(0, X.size, X.shape[1]), len(roots))
        leaves, walking = nodes.copy(), np.arange(len(nodes))
        for _ in range(len(self.cuts)):  # No path is longer, unless a stored tree was altered into a loop.
            for _ in range(_STEPS_BETWEEN_CHECKS):
                at = nodes.astype(np.intp)
                is_above = cells.take(row_starts + self.columns.take(at)) > self.cuts.take(at)
                at += at
                at += is_above
                nodes = children.take(at)
            leaves[walking] = nodes
            inner = np.flatnonzero(children.take(2 * nodes) != nodes)
            if not len(inner):
                break
            nodes, row_starts, walking = nodes.take(inner), row_starts.take(inner), walking.take(inner)
        return leaves.reshape(len(roots), len(X))


@dataclass(frozen=True)
class LogOddsMap:
    """Gives `scale` times the log of each share plus `floor`; for two classes, the second less the first."""

    kind: ClassVar[str] = "log odds"

    floor: float
    scale: float
    n_outputs: int

    def __call__(self, X: Matrix) -> Floats:
        logs = self.scale * np.log(X + self.floor)
        return logs[:, 1:] - logs[:, :1] if self.n_outputs == 1 else logs


def tree_inputs(maps: Sequence[FeatureMap], X: Matrix) -> Floats:
    return np.ascontiguousarray(_in_float32(dense(apply_maps(maps, X))))


def _in_float32(values: Floats) -> Floats:
    largest = np.finfo(np.float32).max
    return values if values.dtype == np.float32 else np.clip(values, -largest, largest).astype(np.float32)
