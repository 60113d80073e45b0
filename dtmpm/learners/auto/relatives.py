"""Find labels that vouch for one another: copies, near copies and the rows of one group.

Held out alone, such a label is predicted from its relatives. That is a fair test as far as the unlabelled
rows have labelled relatives too, as they do if the labels are random. Only the excess is held apart.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Mask, Matrix, dense
from dtmpm.core.origins import GIVEN
from dtmpm.engine.source import Groups, apply_maps, row_spans
from dtmpm.features.geometry import fingerprints, squared_distances
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.view import View

PROBES, LEAST_PROBES = 300, 20

_LEAST_EXCESS, _DEVIATIONS = 0.05, 3
_NEAR = 0.5**2  # A near copy lies within half the distance at which other rows do.
_MOST_COMPARED = 10_000  # Labels. The search for near copies takes their square.
_SURROUNDING_ROWS = 3_000
_MOST = 0.9
_SLAB = 500
_FOLDS = 4
_FOLD_WORTH = 0.7  # Folds share their training sets, so their misses vary more than independent ones.
_ALIKE_SETS = 2  # Relatives are taken to be missed together, with the weight of this many sets.

_Placing = Callable[[View, Matrix], Floats]


@dataclass(frozen=True)
class Relatives:
    """`sets` numbers each example's set. The judged labels that are `apart` are held out with all of it.

    Those that are `alone` have no relative, or need none held out. The unlabelled rows come in sets too, so
    their own error varies by chance, the more so the smaller the `unlabeled_share`.
    """

    sets: Ints
    apart: Mask
    alone: Mask
    unlabeled_share: float

    @classmethod
    def of(cls, pool: Pool, examples: Examples, groups: Groups | None = None) -> "Relatives | None":
        """Return None if each label may be held out alone. The examples must be in random order."""
        # The rows of sheets are random or stay out of the estimates, so only given labels can mislead.
        given, unlabeled = examples.origins[: examples.n_judged] == GIVEN, pool.unlabeled(examples)
        if not given.any():
            return None
        probes = unlabeled[: PROBES if len(unlabeled) >= LEAST_PROBES else 0]
        ties = []
        if groups:
            ties.append(shared_keys(groups(examples.row_numbers), groups(pool.row_numbers[probes])))
        if len(probes):
            ties.append(shared_keys(fingerprints(examples.X), fingerprints(pool.X[probes])))
        if len(probes) and 1 < len(examples) <= _MOST_COMPARED:
            has_table = any(view.preparation.has_own_columns for view in pool.views)
            for placing in (_prepared, _standardised)[: 1 + has_table]:
                ties += _near_copies(placing, pool, examples, np.flatnonzero(given)[:PROBES], unlabeled)
        if not ties:
            return None
        sets = _joined([sets for sets, _ in ties])
        has_relative = (np.bincount(sets)[sets] > 1)[: len(given)]
        is_reached = np.any([reached for _, reached in ties], axis=0)
        if not is_excess(has_relative[given], is_reached):
            return None
        tied = np.flatnonzero(has_relative & given)
        apart = np.zeros(len(given), bool)
        apart[tied[round(_share(is_reached) * given.sum()) :]] = True
        return cls(sets, apart, ~has_relative | ~given, max(1 - len(examples) / pool.n_rows, 0.5))

    @property
    def n_sets(self) -> int:
        return len(np.unique(self._apart_sets))

    @property
    def _apart_sets(self) -> Ints:
        return self.sets[: len(self.apart)][self.apart]

    @property
    def independent(self) -> Mask:
        """The judged labels, with only the first of those that are held out together."""
        kept = ~self.apart
        kept[np.flatnonzero(self.apart)[np.unique(self._apart_sets, return_index=True)[1]]] = True
        return kept

    def folds(self, y: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Yield rows to train on and rows to predict. Each class's sets are dealt out in turn."""
        numbers, first = np.unique(self._apart_sets, return_index=True)
        order = np.lexsort((first, y[np.flatnonzero(self.apart)[first]]))
        fold = np.full(self.sets.max() + 1, -1)
        fold[numbers[order]] = np.arange(len(order)) % _FOLDS
        for number in range(min(_FOLDS, len(order))):
            is_held = fold[self.sets] == number
            yield np.flatnonzero(~is_held), np.flatnonzero(is_held[: len(self.apart)] & self.apart)

    def worth(self, is_missed: Mask) -> Floats:
        """Return what each judged label is worth, by how far relatives are missed together."""
        _, sets, sizes = np.unique(self._apart_sets, return_inverse=True, return_counts=True)
        rates, is_shared = np.bincount(sets, is_missed[self.apart]) / sizes, sizes > 1
        within = (rates * (1 - rates) * sizes)[is_shared] / (sizes[is_shared] - 1)
        overall = max(rates.mean() * (1 - rates.mean()), 1e-12)
        correlation = max(1 - within.sum() / overall / (len(within) + _ALIKE_SETS), 1 / len(sizes) / 4)
        worth = np.ones(len(self.apart))
        worth[self.apart] = 1 / (1 + (sizes[sets] - 1) * correlation)
        # The others stand for the unlabelled rows that have a labelled relative, and must keep their share.
        is_new = self.apart | self.alone
        return _FOLD_WORTH * self.unlabeled_share * np.where(is_new, worth, worth[is_new].mean())


def shared_keys(labeled: np.ndarray, unlabeled: np.ndarray) -> tuple[Ints, Mask]:
    """Return the labelled rows' sets by their keys, and which unlabelled rows belong to one."""
    return np.unique(labeled, return_inverse=True)[1], np.isin(unlabeled, labeled)


def is_excess(has_relative: Mask, is_reached: Mask) -> bool:
    """Say whether labelled rows have a labelled relative more often than unlabelled ones, beyond chance."""
    usual = min(_share(is_reached) + 1 / len(has_relative), 1)
    # Labels gain relatives two at a time, which doubles their variance.
    variance = usual * (1 - usual) * (2 / len(has_relative) + 1 / (len(is_reached) or np.inf))
    return bool(has_relative.mean() - _share(is_reached) > max(_LEAST_EXCESS, _DEVIATIONS * variance**0.5))


def _share(flags: Mask) -> float:
    return float(flags.mean()) if len(flags) else 0.0


def _near_copies(
    placing: _Placing, pool: Pool, examples: Examples, tested: Ints, unlabeled: Ints
) -> list[tuple[Ints, Mask]]:
    probes = [placing(view, pool.X[unlabeled[:PROBES]]) for view in pool.views]
    # Every view counts alike, whatever its total variance.
    frames = [(each.mean(axis=0), np.sqrt(each.var(axis=0).sum()) or 1.0) for each in probes]

    def joined(parts: Iterable[Floats]) -> Floats:
        scaled = [(part - center) / scale for part, (center, scale) in zip(parts, frames, strict=True)]
        return np.hstack(scaled, dtype=np.float32)

    points = joined(placing(view, examples.X) for view in pool.views)
    reaches = squared_distances(joined(probes), points).min(axis=1)
    radius = _NEAR * np.median(reaches)
    distances = squared_distances(points[tested], points)
    distances[np.arange(len(tested)), tested] = np.inf
    nearest, is_reached = distances.min(axis=1), reaches < radius
    if not is_excess(nearest < radius, is_reached):
        return []
    # Labels also crowd in a tight class or along a border, but there the unlabelled rows are as near.
    around = joined(placing(view, pool.X[unlabeled[:_SURROUNDING_ROWS]]) for view in pool.views)
    radii = np.minimum(radius, _NEAR * squared_distances(points[tested], around).min(axis=1))
    if not is_excess(nearest < radii, is_reached):
        return []
    # A row within the radius may be a mere neighbour. A near copy is about as near as the plain ones are.
    usual = np.quantile(nearest[nearest < radii], _MOST)
    radius = min(radius, usual / _NEAR)
    links = [
        sparse.csr_array(squared_distances(points[start:stop], points) < radius)
        for start, stop in row_spans(len(points), _SLAB)
    ]
    return [(_components(sparse.vstack(links)), reaches < usual)]


def _prepared(view: View, X: Matrix) -> Floats:
    return dense(apply_maps(view.maps, X))


def _standardised(view: View, X: Matrix) -> Floats:
    """Pulling in a column's tails magnifies small changes to its middle, which would hide near copies."""
    if not view.preparation.has_own_columns:
        return _prepared(view, X)
    with np.errstate(over="ignore"):  # A column with so wild a value gets no weight.
        deviations = dense(view.span.of(view.sample)).std(axis=0, dtype=np.float64)
    return dense(view.span.of(X)) / np.where(deviations > 0, deviations, np.inf)


def _joined(partitions: list[Ints]) -> Ints:
    """Rows that share a set in any of the partitions end in one."""
    first, *others = (sets for sets in partitions if sets.max() + 1 < len(sets) or sets is partitions[-1])
    if not others:
        return first
    rows = np.arange(len(first))
    leaders = np.concatenate([np.unique(sets, return_index=True)[1][sets] for sets in (first, *others)])
    pairs = np.tile(rows, len(others) + 1), leaders
    return _components(sparse.csr_array((np.ones(len(leaders)), pairs), (len(rows), len(rows))))


def _components(links: Matrix) -> Ints:
    from scipy.sparse.csgraph import connected_components  # Most fits do without this import.

    return connected_components(links, directed=False)[1]
