"""Decision trees as plain arrays, which any release can read and no library has to be loaded for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix, dense, frozen
from dtmpm.engine.source import apply_maps
from dtmpm.features.base import FeatureMap
from dtmpm.features.plans import TreePlan, checked, require_sound

_DENSE_OUTPUTS = 8  # With more, most values of a leaf are zero.


class Tree(NamedTuple):
    """Node 0 is the root. A row goes to the second child if its value is above the cut. A leaf's are -1."""

    columns: Ints
    cuts: Floats
    children: Ints
    values: Matrix

    @classmethod
    def compact(cls, columns: Ints, cuts: Floats, children: Ints, values: Floats) -> "Tree":
        return cls(
            columns, cuts, children, sparse.csr_array(values) if values.shape[1] > _DENSE_OUTPUTS else values
        )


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

    def plan(self, width: int) -> TreePlan:
        n_nodes, values = len(self.cuts), sparse.csr_array(self.values)
        require_sound(values.shape[0] == n_nodes and self.children.shape == (n_nodes, 2))
        cuts = self.cuts.astype(np.float32).view(np.uint32)
        return TreePlan(
            checked(self.roots, n_nodes),
            frozen(np.column_stack([checked(self.columns, width), cuts, checked(self.children, n_nodes)])),
            checked(values.indptr, len(values.data) + 1),
            checked(values.indices, self.n_outputs),
            frozen(values.data, np.float32),
        )

    def __call__(self, X: Matrix) -> Floats:
        from dtmpm.features.row_kernels import walk_rows

        X, plan = frozen(_in_float32(dense(X))), self.plan(X.shape[1])
        sums = np.zeros((len(X), self.n_outputs))
        walk_rows(X, plan, plan.scratch(), sums)
        return sums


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
