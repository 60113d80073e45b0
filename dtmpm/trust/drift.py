"""Say how new rows differ from those that a model was fitted on, by column name.

A change is named only if it is both too large to be chance and large enough to matter.
Whether it harms is for the model to say, so each change comes with a guess at what the column should hold.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.data.encoding import CATEGORY, DATE, NUMBER, TEXT, Column, Encoding
from dtmpm.data.readers.spelling import category_key, quoted
from dtmpm.trust.profile import (
    N_QUANTILES,
    Cells,
    ColumnProfile,
    Profile,
    Vocabulary,
    coded,
    profiled_columns,
    words_by_column,
)
from dtmpm.trust.repair import Likeness, renamed_back, rescaled

_FALSE_ALARMS = 0.001  # For each kind of check, over all columns.

# The least changes that matter, as shares of the rows.
_BLANK_CHANGE = 0.02
_FOREIGN_TEXTS = 0.03
_NEW_CATEGORY = 0.005
_NEW_CATEGORIES = 0.15  # Many spellings that are each rare: a sample has met only some of them.
_OUT_OF_RANGE = 0.05
_MOVED = 0.2
_MOVED_BY_UNITS = 0.1
_CLASS_CHANGE = 0.05

_UNIT_FACTOR = 1.5  # Under that of miles and kilometres.
_CLASS_FACTOR = 2
_LISTED = 3
_UNIX_TIMES = ((3e8, 4e9), (3e11, 4e12))  # From 1979 to 2096, in seconds and in milliseconds.
_IN_ORDER = 0.95  # The share of a counter's steps that do not fall.

CLASS_SHARES = "class shares"


class Drift(NamedTuple):
    """`column` is None for the class shares. `kind` is blank, units, values, categories or class shares."""

    column: str | None
    kind: str
    message: str
    is_harmful: bool = False


class Fault(Enum):
    """What is wrong with a column's values, which decides how they are put right."""

    BLANK = auto()
    UNKNOWN = auto()  # Categories that the model has no indicator for.
    FOREIGN = auto()  # Texts with few words that it knows.
    ZEROED = auto()
    MOVED = auto()  # Another mix of the known kinds of rows may be all there is to it.
    LATER = auto()  # Times and counters beyond their range, as new rows are expected to have.
    LENGTH = auto()  # Of texts, which loses no word.


class _Finding(NamedTuple):
    """`lost` is the share of the rows that no longer have a value which the model can use."""

    fault: Fault
    kind: str
    description: str
    lost: float = 0.0


class Change(NamedTuple):
    """`repaired` holds the column's coded values as they might have been, if they can be guessed."""

    drift: Drift
    fault: Fault
    lost: float
    repaired: Floats | None


def column_changes(profile: Profile, encoding: Encoding, cells: Cells, X: Matrix) -> list[Change]:
    """Return the changes that another mix of the fit's rows does not explain. `X` has the cells' features."""
    columns = [c for c in profiled_columns(encoding) if c.name in profile.columns and c.name in cells]
    evidence, old, new = _needed_evidence(len(columns)), profile.rows, coded(encoding, cells)
    now = {c.name: ColumnProfile.of(c, new[c.name]) for c in columns}

    def findings(column: Column, before: ColumnProfile) -> list[_Finding]:
        pair = _Pair(before, now[column.name], evidence)
        return list(_findings(column, pair, cells[column.name], old.get(column.name), profile.slack))

    found = {c: findings(c, profile.columns[c.name]) for c in columns}
    for name, counts in words_by_column(encoding, X).items():
        if (column := encoding.named(name)) in found and name in profile.vocabularies:
            found[column][:0] = _foreign_texts(profile.vocabularies[name], counts, evidence, profile.slack)
    later = [c for c in columns if any(each.fault is Fault.LATER for each in found[c])]
    if old and (moved := [c for c in columns if any(each.fault is Fault.MOVED for each in found[c])]):
        alike = Likeness([c for c in columns if c not in later], old, new).nearest()
        for column in moved:
            still = findings(column, ColumnProfile.of(column, old[column.name][alike]))
            if not any(each.fault is Fault.MOVED for each in still):
                found[column] = [each for each in found[column] if each.fault is not Fault.MOVED]
    found = {column: each for column, each in found.items() if each}
    repaired = _repairs(found, [c for c in columns if c not in found], old, new) if old and found else {}
    return [
        Change(
            Drift(c.name, first.kind, f"Column {quoted(c.name)} {first.description}"),
            first.fault,
            first.lost + sum(each.lost for each in others),
            repaired.get(c.name),
        )
        for c, (first, *others) in found.items()
    ]


def _repairs(found: dict[Column, list[_Finding]], sound: Sequence[Column], old: Cells, new: Cells) -> Cells:
    """Each new row's donor is the old row that is most like it in the `sound` columns."""
    likeness = Likeness(sound, old, new)
    donors, repaired = likeness.nearest(), {}
    for column, findings in found.items():
        if not (column.is_numeric or column.categories):
            continue
        before, values = old[column.name], new[column.name]
        faults, donated = {each.fault for each in findings}, before[donors]
        if Fault.LATER in faults:  # Only the reach beyond what the model saw can do harm.
            values = np.clip(values, np.nanmin(before), np.nanmax(before))
        elif Fault.UNKNOWN in faults:
            values = renamed_back(column, before, values, likeness, donated)
        elif faults & {Fault.MOVED, Fault.ZEROED}:
            values = donated if column.kind == CATEGORY else rescaled(values, donated)
        repaired[column.name] = (
            np.where(np.isnan(values), donated, values) if Fault.BLANK in faults else values
        )
    return repaired


def _foreign_texts(known: Vocabulary, counts: Matrix, evidence: float, slack: float) -> Iterator[_Finding]:
    foreign, texts = known.count_foreign(counts)
    before, now = known.foreign / max(known.texts, 1), foreign / max(texts, 1)
    tallies = [known.foreign, known.texts - known.foreign], [foreign, texts - foreign]
    if now - before >= _FOREIGN_TEXTS + slack and _differ(*tallies, evidence):
        yield _Finding(
            Fault.FOREIGN,
            "values",
            f"has few words that the model knows in {now:.0%} of its texts, against {before:.0%} at the fit. "
            "Are they in another language?",
            (now - before) * texts / counts.shape[0],
        )


def _needed_evidence(n_tests: int) -> float:
    """Return the log-likelihood ratio that chance reaches in any of these tests only rarely."""
    return float(np.log(2 * max(n_tests, 1) / _FALSE_ALARMS))


def _differ(old: Sequence[float], new: Sequence[float], evidence: float) -> bool:
    """Test whether two tallies of the same things have different shares."""
    table = np.array([old, new], float)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / max(table.sum(), 1)
    freedom = int(np.count_nonzero(table.sum(axis=0))) - 1
    ratio = xlogy(table, table / np.maximum(expected, 1e-300)).sum()
    return bool(ratio > evidence + max(freedom - 1, 0))


class _Pair(NamedTuple):
    old: ColumnProfile
    new: ColumnProfile
    evidence: float

    def differ(self, old: Sequence[float], new: Sequence[float]) -> bool:
        return _differ(old, new, self.evidence)

    def share_differs(self, old: float, old_total: float, new: float, new_total: float) -> bool:
        return self.differ([old, old_total - old], [new, new_total - new])


def _findings(
    column: Column, pair: _Pair, values: np.ndarray, sample: Floats | None, slack: float
) -> Iterator[_Finding]:
    """Yield the most telling first. `sample` has the column's values at the fit, in their order."""
    old, new, _ = pair
    before, now = old.blank / old.rows, new.blank / new.rows
    is_large = now - before >= _BLANK_CHANGE + slack or now == 1
    if is_large and pair.share_differs(old.blank, old.rows, new.blank, new.rows):
        description = f"is blank in {now:.0%} of the rows, against {before:.0%} at the fit."
        yield _Finding(Fault.BLANK, "blank", description, (now - before) / (1 - before))
    if old.blank == old.rows or new.blank == new.rows:
        return
    if column.kind == CATEGORY:
        yield from _category_changes(column, pair, values, slack)
    elif column.kind == DATE or (column.kind == NUMBER and _has_grown(old, new, sample)):
        if old.extremes and new.extremes and new.extremes[1] > old.extremes[1]:
            yield _Finding(
                Fault.LATER, "values", "has grown beyond its range at the fit, and the model leans on it."
            )
    elif column.kind in (NUMBER, TEXT):
        yield from _number_changes(column, pair, values, slack)


def _has_grown(old: ColumnProfile, new: ColumnProfile, sample: Floats | None) -> bool:
    """Whether a column holds Unix times in the same units as before, or a counter that has gone on."""
    if not (old.quantiles and new.quantiles):
        return False
    for low, high in _UNIX_TIMES:
        if low < old.quantiles[0] and old.quantiles[-1] < high:
            return old.quantiles[0] <= new.quantiles[N_QUANTILES // 2] < high
    if sample is None or new.quantiles[N_QUANTILES // 2] < old.quantiles[-1]:
        return False
    steps = np.diff(sample[~np.isnan(sample)])
    return bool((steps > 0).sum() >= max(_IN_ORDER * np.count_nonzero(steps), 10))


def _category_changes(column: Column, pair: _Pair, values: np.ndarray, slack: float) -> Iterator[_Finding]:
    old, new = np.array(pair.old.counts), np.array(pair.new.counts)
    before, now = old / old.sum(), new / new.sum()
    spellings = Counter(values.tolist())
    is_known = column.indicators(list(spellings)) >= 0
    unknown = Counter(
        {
            s: n
            for (s, n), known in zip(spellings.items(), is_known, strict=True)
            if not known and category_key(s)
        }
    )
    rise = now[-1] - before[-1]
    is_large = (
        rise >= _NEW_CATEGORIES + slack
        or min(rise, max(unknown.values(), default=0) / new.sum()) >= _NEW_CATEGORY
    )
    if is_large and pair.share_differs(old[-1], old.sum(), new[-1], new.sum()):
        gone = [
            column.categories[at]
            for at in np.argsort(-old[:-1])
            if not new[at] and before[at] * new.sum() >= 5
        ]
        renamed = f" Were they renamed? No row has {_listed(gone)} any more." if gone else ""
        names = _listed([spelling for spelling, _ in unknown.most_common()])
        yield _Finding(
            Fault.UNKNOWN,
            "categories",
            f"has values that the model does not know in {now[-1]:.1%} of the rows: {names}.{renamed}",
            rise,
        )
    if np.abs(now - before).sum() / 2 >= _MOVED + slack and pair.differ(old.tolist(), new.tolist()):
        at = int(np.abs(now - before)[:-1].argmax())
        name = quoted(column.categories[at])
        yield _Finding(
            Fault.MOVED,
            "categories",
            f"has another mix: {name} is {now[at]:.0%} of its values, against {before[at]:.0%} at the fit.",
        )


def _number_changes(column: Column, pair: _Pair, values: Floats, slack: float) -> Iterator[_Finding]:
    old, new, evidence = pair
    n_old, n_new = old.rows - old.blank, new.rows - new.blank
    if old.quantiles and new.quantiles:
        distance = _distance(old.quantiles, new.quantiles)
        chance = np.sqrt(evidence / 2 * (1 / (n_old - old.zeros) + 1 / (n_new - new.zeros))) + 1 / N_QUANTILES
        low, high = old.extremes
        outside = int(np.count_nonzero((values != 0) & ((values < low) | (values > high))))
        # A sample's own extremes are the two values that lie beyond all its others.
        has_left = (
            outside >= _OUT_OF_RANGE * (n_new - new.zeros)
            and pair.share_differs(min(2, n_old - old.zeros), n_old - old.zeros, outside, n_new - new.zeros)
            and outside * (n_old - old.zeros) > 2 * (n_new - new.zeros)
        )
        size, size_now = (float(np.median(np.abs(each.quantiles))) for each in (old, new))
        is_scaled = max(size / size_now, size_now / size) >= _UNIT_FACTOR
        has_moved = distance >= max(chance, _MOVED_BY_UNITS if is_scaled else _MOVED) + slack
        if column.kind == TEXT:
            if has_moved and is_scaled:
                yield _Finding(
                    Fault.LENGTH,
                    "values",
                    f"has texts of about {size_now:,.0f} characters, against {size:,.0f} at the fit.",
                )
        elif is_scaled and (has_moved or has_left):
            factor = (
                f"{size_now / size:.3g} times as large"
                if size_now > size
                else f"1/{size / size_now:.3g} as large"
            )
            yield _Finding(
                Fault.MOVED,
                "units",
                f"has values about {factor} as at the fit: {_ranges(old, new)}. Have its units changed?",
            )
        elif has_moved:
            yield _Finding(
                Fault.MOVED,
                "values",
                f"has moved: {_ranges(old, new)}. Have its units or its meaning changed?",
            )
        elif has_left:
            share = outside / n_new
            yield _Finding(
                Fault.MOVED,
                "values",
                f"lies outside {low:.4g} to {high:.4g}, its range at the fit, in {share:.0%} of the rows.",
            )
    before, now = old.zeros / n_old, new.zeros / n_new
    is_large = abs(now - before) >= _MOVED + slack or (now == 1 and not slack)
    if is_large and pair.share_differs(old.zeros, n_old, new.zeros, n_new):
        yield _Finding(
            Fault.ZEROED if now == 1 else Fault.MOVED,
            "values",
            f"is 0 in {now:.0%} of the rows, against {before:.0%} at the fit.",
        )


def _distance(old: Sequence[float], new: Sequence[float]) -> float:
    """Return Kolmogorov and Smirnov's distance between two lists of quantiles."""
    points = np.concatenate([old, new])
    below = [np.searchsorted(each, points, side="right") for each in (old, new)]
    return float(np.abs(below[0] - below[1]).max() / N_QUANTILES)


def _ranges(old: ColumnProfile, new: ColumnProfile) -> str:
    tenth = N_QUANTILES // 10
    now, before = (f"{each.quantiles[tenth]:.4g} to {each.quantiles[-tenth - 1]:.4g}" for each in (new, old))
    return f"mostly {now}, against {before}"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:_LISTED])) + (" and others" if len(names) > _LISTED else "")


def class_drifts(classes: Sequence[str], old: Ints, new: Ints) -> list[Drift]:
    """Compare two counts of labels by class. Another mix of known classes does no harm."""
    before, now = old / old.sum(), new / new.sum()
    is_large = (np.abs(now - before) >= _CLASS_CHANGE) | (
        np.maximum(now, before) >= _CLASS_FACTOR * np.minimum(now, before)
    )
    evidence = _needed_evidence(len(classes) if len(classes) > 2 else 1)
    is_sure = [
        _differ([a, old.sum() - a], [b, new.sum() - b], evidence) for a, b in zip(old, new, strict=True)
    ]
    moved = np.flatnonzero(is_large & is_sure)
    if len(moved) == 0:
        return []
    moved = moved[np.argsort(before[moved] - now[moved], kind="stable")]
    shown = moved[np.sort(np.argsort(-np.abs(now - before)[moved])[:_LISTED])]
    changes = ", ".join(f"{quoted(classes[k])} from {before[k]:.1%} to {now[k]:.1%}" for k in shown)
    return [Drift(None, CLASS_SHARES, f"The class shares have shifted: {changes}.")]
