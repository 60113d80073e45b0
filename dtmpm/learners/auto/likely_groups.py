"""Notice a column whose values the labelled rows share with each other, and not with the rest."""

from collections.abc import Iterator

import numpy as np

from dtmpm.core.arrays import Matrix, dense
from dtmpm.core.origins import GIVEN
from dtmpm.core.spans import TABLE_SPAN, WORDS_SPAN
from dtmpm.engine.source import Names
from dtmpm.errors import DtmpmWarning, Remedy
from dtmpm.features.geometry import fingerprints
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.relatives import LEAST_PROBES, PROBES, is_excess, shared_keys

_LABELS = 1_000
_LEAST_GROUPS = 3
_PLAIN_EXCESS = 0.5
_WHOLE = 0.8  # Of a column of codes. Its gaps hold its mean.


def group_warnings(pool: Pool, examples: Examples, names: Names) -> Iterator[str]:
    given, probes = np.flatnonzero(examples.origins == GIVEN)[:_LABELS], pool.unlabeled(examples)[:PROBES]
    if not len(given) or len(probes) < LEAST_PROBES:
        return
    X = examples.X[given]
    X = X[np.unique(fingerprints(X), return_index=True)[1]]  # Copies share every column.
    found = []
    for name, labeled, unlabeled in _keys(pool, X, pool.X[probes], names):
        sets, is_reached = shared_keys(labeled, unlabeled)
        sizes = np.bincount(sets)
        excess = np.mean(sizes[sets] > 1) - is_reached.mean()
        is_plain = excess >= _PLAIN_EXCESS and np.count_nonzero(sizes > 1) >= _LEAST_GROUPS
        if is_plain and is_excess(sizes[sets] > 1, is_reached):
            found.append((excess, name, len(sizes), 1 - is_reached.mean()))
    if found:
        _, name, count, unseen = max(found)
        problem = (
            f"The column {name!r} looks like a group: the labelled rows share {count:,} of its values, and "
            f"{unseen:.0%} of the other rows have none of those. The estimated error may be too low."
        )
        yield str(DtmpmWarning(problem, Remedy("group", name, "to hold each group's labels out together")))


def _keys(pool: Pool, X: Matrix, others: Matrix, names: Names) -> Iterator[tuple[str, Matrix, Matrix]]:
    """Yield each column that may hold codes, with a key for its value in each row of both matrices."""
    for span in pool.viewed_spans:
        if span.kind == WORDS_SPAN and span.name:
            yield span.name, fingerprints(span.of(X)), fingerprints(span.of(others))
        elif span.kind == TABLE_SPAN:
            values = np.vstack([dense(span.of(X)), dense(span.of(others))])
            is_flag = ((values == 0) | (values == 1)).all(axis=0)
            keys: dict[str, Matrix] = {}
            for at in np.flatnonzero((values == np.rint(values)).mean(axis=0) > _WHOLE).tolist():
                name = names.feature(span.start + at)
                if not is_flag[at]:
                    keys[name] = values[:, at]
                elif "=" in name:  # An indicator of a category.
                    column = name.partition("=")[0]
                    keys[column] = keys.get(column, 0) + (at + 1) * values[:, at]
            yield from ((name, key[: X.shape[0]], key[X.shape[0] :]) for name, key in keys.items())
