"""The two ways to work out a model's linear part."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Matrix, frozen, kernel_rows, project
from dtmpm.engine.source import mapped_pieces
from dtmpm.features.base import FeatureMap
from dtmpm.features.plans import ColumnPlan, TreePlan, require_sound
from dtmpm.features.words import WordsMap


@dataclass(frozen=True)
class MapByMap:
    """Applies any maps in turn, and then the weights."""

    maps: tuple[FeatureMap, ...]
    weights: Floats
    intercept: Floats

    def __call__(self, X: Matrix) -> tuple[Floats, None]:
        """Return the linear scores. Nothing else is worked out on the way."""
        if not self.maps:
            return project(X, self.weights) + self.intercept, None
        # Rows of words stay with SciPy, so that judging one message does not wait for a kernel to load.
        form = sparse.csr_array if any(isinstance(step, WordsMap) for step in self.maps) else np.asarray
        pieces = [project(form(piece), self.weights) for piece in mapped_pieces(self.maps, X)]
        return np.concatenate(pieces) + self.intercept, None


@dataclass(frozen=True)
class OneLoop:
    """Looks at each dense row once: to prepare and weigh its columns, and for a shortcut's slopes and trees.

    `directions` is (scores, prepared columns). `slopes` is (scores, columns), or has no rows.
    """

    columns: ColumnPlan
    directions: Floats
    intercept: Floats
    slopes: Floats
    trees: TreePlan
    shape: tuple[int, ...]  # Of one row's scores.

    @classmethod
    def of(
        cls, columns: ColumnPlan, weights: Floats, intercept: Floats, slopes: Floats, trees: TreePlan
    ) -> "OneLoop":
        """The kernel checks no index, so the shapes are checked here."""
        directions = frozen(np.atleast_2d(weights.T), np.float64)
        require_sound(directions.shape[1] == columns.n_outputs and len(slopes) == columns.n_inputs)
        require_sound(max(slopes.shape[1], trees.outputs.max(initial=0) + 1) <= len(directions))
        return cls(columns, directions, intercept, frozen(slopes.T, np.float64), trees, weights.shape[1:])

    def __call__(self, X: Matrix) -> tuple[Floats, Floats | None]:
        """Return the linear scores, and what the slopes and trees add to them, if there are any."""
        from dtmpm.features.row_kernels import score_rows

        X = kernel_rows(X, self.columns.n_inputs)
        linear, added = np.zeros((2, len(X), len(self.directions)))
        scratch = np.empty(self.columns.n_outputs, X.dtype), self.trees.scratch()
        score_rows(X, self.columns, self.directions, self.slopes, self.trees, scratch, linear, added)
        shape = len(X), *self.shape
        return linear.reshape(shape) + self.intercept, added.reshape(shape) if len(self.slopes) else None
