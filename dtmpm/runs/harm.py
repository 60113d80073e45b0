"""How many more labels a change in some columns makes wrong, by the model's own probabilities."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.data.encoding import CATEGORY, Encoding
from dtmpm.learners.model import Model
from dtmpm.trust.profile import Cells, profiled_columns

_BLAMED_COLUMNS = 8  # Each costs a scoring of the sample.


def reliance(model: Model, encoding: Encoding, X: Matrix) -> dict[str, float]:
    """Return the rise in error without each column's words, vector and cycles, which no repair restores."""
    derived = {c.name: encoding.derived_features(c) for c in profiled_columns(encoding)}
    derived = {name: features for name, features in derived.items() if len(features)}
    right = _probabilities(model, X) if derived else np.empty(0)
    return {
        name: _added_error(right, _probabilities(model, _without(X, features)))
        for name, features in derived.items()
    }


def added_errors(
    model: Model, encoding: Encoding, X: Matrix, repaired: Cells
) -> tuple[float, Mapping[str, float]]:
    """Return the rise in error from all the changes that `repaired` undoes, and from each alone.

    Among many columns, all bear the blame alike.
    """
    if not repaired:
        return 0.0, {}
    right = _probabilities(model, _with_cells(X, encoding, repaired))
    total = _added_error(right, _probabilities(model, X))
    if not 1 < len(repaired) <= _BLAMED_COLUMNS or total == 0:
        return total, dict.fromkeys(repaired, total)
    others = {name: {other: repaired[other] for other in repaired if other != name} for name in repaired}
    return total, {
        name: _added_error(right, _probabilities(model, _with_cells(X, encoding, cells)))
        for name, cells in others.items()
    }


def _probabilities(model: Model, X: Matrix) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        return model.probabilities(model.without_memory().scores(X))


def _added_error(right: Floats, now: Floats) -> float:
    """A label that changes costs as much as it was the likelier, so a toss-up costs nothing."""
    return float(np.mean(right.max(axis=1) - right[np.arange(len(now)), now.argmax(axis=1)]))


def _without(X: Matrix, features: Ints) -> Matrix:
    X = X.copy()
    if sparse.issparse(X):
        X.data[np.isin(X.indices, features)] = 0
        X.eliminate_zeros()
    else:
        X[:, features] = 0
    return X


def _with_cells(X: Matrix, encoding: Encoding, cells: Cells) -> Matrix:
    places, blocks = [], []
    for column in encoding.used:
        if (values := cells.get(column.name)) is None:
            continue
        if column.kind == CATEGORY:
            codes = np.nan_to_num(values, nan=column.indicators([""])[0])
            blocks.append(codes[:, None] == np.arange(len(column.categories)))
        else:
            blocks.append(np.nan_to_num(values.astype(float) - column.offset, nan=column.fill)[:, None])
        places.append(encoding.plain_features(column))
    features, block = np.concatenate(places), np.hstack(blocks).astype(X.dtype)
    X = _without(X, features)
    if not sparse.issparse(X):
        X[:, features] = block
        return X
    rows, at = np.nonzero(block)
    return X + sparse.csr_array(
        (block[rows, at], (rows.astype(np.int32), features[at].astype(np.int32))), X.shape
    )
