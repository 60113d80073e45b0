"""Notice a column that gives the label away, such as a copy of it or a field filled in afterwards."""

from collections.abc import Iterator

import numpy as np
from scipy.special import entr

from dtmpm.core.arrays import Floats, Mask
from dtmpm.core.spans import TABLE_SPAN
from dtmpm.engine.source import Names
from dtmpm.errors import DtmpmWarning, Remedy
from dtmpm.features.scaling import shape_of
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.pool import Pool

_MOST_LABELS = 2_000
_MOST_CLASSES = 10
_LEAST_SURPRISE = 20.0  # In nats: 30 labels of two even classes, which no column fits by chance.
_SLIPS = 0.02
_TOLERANCES = (0.0, 0.25)  # In deviations of the column.


def leak_doubts(pool: Pool, examples: Examples, names: Names) -> Iterator[str]:
    y, classes = examples.y[:_MOST_LABELS], names.of_classes(examples.n_classes)
    shares = np.bincount(y) / len(y)
    surprises = len(y) * (entr(shares) + entr(1 - shares))
    for span in (view.span for view in pool.views if view.span.kind == TABLE_SPAN):
        X = span.of(examples.X[:_MOST_LABELS])
        for k in np.argsort(-surprises, kind="stable")[:_MOST_CLASSES]:
            if surprises[k] >= _LEAST_SURPRISE and (telling := _tells(X, y == k)).any():
                name = names.feature(span.start + int(telling.argmax()))
                problem = f"One value of the column {name!r} gives the class {classes[k]!r} away."
                when = "if it copies the label or is only known afterwards: the estimated error rests on it"
                yield str(DtmpmWarning(problem, Remedy("drop", when=when)))
                return


def _tells(X: Floats, is_member: Mask) -> Mask:
    """Return the columns in which the members, and only they, have about one value."""
    distances = np.abs(X - np.quantile(X[is_member], 0.5, axis=0, method="lower")) / shape_of(X)[1]
    slips = [np.sum((distances <= tolerance) != is_member[:, None], axis=0) for tolerance in _TOLERANCES]
    return np.min(slips, axis=0) <= _SLIPS * min(is_member.sum(), (~is_member).sum())
