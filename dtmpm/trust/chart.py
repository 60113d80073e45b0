"""A few coordinates for any row, in which a row unlike those of a sample lies far from them all.

A learner's views drop what its sample never showed: a constant column, an unseen category, an unknown word.
That is just where new kinds of rows differ, so a chart keeps it.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Ints, Matrix
from dtmpm.core.spans import TABLE_SPAN, WORDS_SPAN, Span
from dtmpm.features.geometry import squared_norms
from dtmpm.features.svd import SvdMap, fit_svd, leading_directions
from dtmpm.features.tfidf import damped_counts, document_frequencies

_COORDINATES = 64
_LEAST_COORDINATES = 16  # For each of many spans.
_SKETCH_SHARE = 0.25
_WHITENING = 0.5  # 1 would give the Mahalanobis distance, in which noise counts as much as structure.
_RIDGE = 0.1
_FARTHEST = 8.0  # In a compressed column: 1,500 widths.
_EDGE = 100.0
_UNKNOWN_WORDS = 3.0
_CLOCK_VALUES = 10


@dataclass(frozen=True)
class NumberChart:
    """Rows less `center`, times `basis`: leading axes, then random directions among all the others.

    The last coordinate is the length of what the `axes` lose, times `lost`. A table's columns are first
    compressed, as asinh((x - `medians`) / `widths`); a vector has neither.
    """

    medians: Floats
    widths: Floats
    center: Floats
    axes: Floats
    basis: Floats
    lost: float

    def __call__(self, X: Floats) -> Floats:
        rows = _compressed(X, self.medians, self.widths) if len(self.widths) else X
        rows = (rows - self.center).astype(np.float32, copy=False)
        lost = np.sqrt(np.maximum(squared_norms(rows) - squared_norms(rows @ self.axes), 0))
        return np.column_stack([rows @ self.basis, lost * np.float32(self.lost)])

    @classmethod
    def of(cls, X: Floats, is_table: bool, ignored: Ints, size: int, seed: int) -> "NumberChart":
        medians = widths = np.zeros(0, np.float32)
        if is_table:
            medians, widths = _middles(X)
            widths[ignored] = np.inf
            X = _compressed(X, medians, widths)
        center, rng = X.mean(axis=0, dtype=np.float64).astype(np.float32), np.random.default_rng(seed)
        rows, width = (X - center).astype(np.float32), X.shape[1]
        n_random = int(size * _SKETCH_SHARE)
        axes = leading_directions(rows, size - n_random - 1, rng)
        variances, total = (rows @ axes).var(axis=0), float(squared_norms(rows).mean())
        n_rest = width - axes.shape[1]
        n_random = min(n_random, n_rest)
        random = rng.standard_normal((width, n_random))
        random = np.linalg.qr(random - axes @ (axes.T @ random))[0] * np.sqrt(n_rest / max(n_random, 1))
        ridge = _RIDGE * (total or 1) / len(variances)
        scales = (variances + ridge) ** (-_WHITENING / 2)
        lost = (max(total - variances.sum(), 0) / max(n_rest, 1) + ridge) ** (-_WHITENING / 2)
        basis = np.hstack([axes * scales, random * lost])
        spread = float(np.sqrt((rows @ basis).var(axis=0).sum())) or 1.0
        basis, lost = (basis / spread).astype(np.float32), float(lost / spread) if n_rest else 0.0
        return cls(medians, widths, center, axes, basis, lost)


def _middles(X: Floats) -> tuple[Floats, Floats]:
    """Return each column's median, and the median distance from it of the values that differ."""
    medians, widths = np.quantile(X, 0.5, axis=0, method="lower").astype(np.float32), []
    for column, median in zip(X.T, medians, strict=True):
        distances = np.abs(column[column != median].astype(np.float64) - median)
        widths.append(np.median(distances) if len(distances) else abs(median) or 1)
    return medians, np.clip(widths, 1e-30, 1e30).astype(np.float32)


def _compressed(X: Floats, medians: Floats, widths: Floats) -> Floats:
    with np.errstate(over="ignore"):
        rows = np.subtract(X, medians, dtype=np.float32)
        rows /= widths
    return np.clip(np.arcsinh(rows, out=rows), -_FARTHEST, _FARTHEST, out=rows)


@dataclass(frozen=True)
class WordChart:
    """A text's topics, and the share of its words that are not among the `columns` of the sample."""

    columns: Ints
    basis: Floats

    def __call__(self, X: Matrix) -> Floats:
        X = sparse.csr_array(X)
        total, known = (abs(damped_counts(each)).sum(axis=1) for each in (X, X[:, self.columns]))
        # One unknown word in a short text is nothing unusual.
        unknown = (np.maximum(total - known, 0) / (total + 1))[:, None] ** 2
        topics = SvdMap(self.columns, self.basis)(X)
        return np.hstack([topics * (1 - unknown), unknown * _UNKNOWN_WORDS])

    @classmethod
    def of(cls, X: Matrix, size: int, seed: int) -> "WordChart":
        X = sparse.csr_array(X)
        svd = fit_svd(X, size - 1, seed)
        is_used = document_frequencies(X)[svd.columns] > 0
        return cls(svd.columns[is_used], svd.basis[is_used])


@dataclass(frozen=True)
class Chart:
    """Each span has coordinates of its own, in which the sample has a spread of about 1."""

    spans: tuple[Span, ...]
    parts: tuple[NumberChart | WordChart, ...]

    @classmethod
    def of(cls, X: Matrix, spans: Sequence[Span], dates: Ints, seed: int = 0) -> "Chart":
        """Fit on rows in their order. The table's `dates`, and whatever else only counts up, are left out."""
        size = max(_COORDINATES // len(spans), _LEAST_COORDINATES)
        parts: list[NumberChart | WordChart] = []
        for span in spans:
            own = span.of(X)
            if span.kind == WORDS_SPAN:
                parts.append(WordChart.of(own, size, seed))
            else:
                ignored = np.union1d(dates, _clocks(own)).astype(np.intp)
                parts.append(NumberChart.of(own, span.kind == TABLE_SPAN, ignored, size, seed))
        return cls(tuple(spans), tuple(parts))

    @property
    def n_outputs(self) -> int:
        return sum(part.basis.shape[1] + 1 for part in self.parts)

    def __call__(self, X: Matrix) -> Floats:
        with np.errstate(all="ignore"):  # A row so wild that it overflows lies at the edge.
            points = [part(span.of(X)) for span, part in zip(self.spans, self.parts, strict=True)]
            return np.fmin(np.fmax(np.hstack(points, dtype=np.float32), -_EDGE), _EDGE)

    def to_saved(self) -> list[Any]:
        return [[list(span), asdict(part)] for span, part in zip(self.spans, self.parts, strict=True)]

    @classmethod
    def from_saved(cls, saved: list[Any]) -> "Chart":
        parts = [(WordChart if span[0] == WORDS_SPAN else NumberChart)(**part) for span, part in saved]
        return cls(tuple(Span(*span) for span, _ in saved), tuple(parts))


def _clocks(X: Floats) -> Ints:
    """Return the columns that never fall, such as serial numbers. Every later row is new in them."""
    rises = (X[1:] > X[:-1]).sum(axis=0)
    return np.flatnonzero((rises >= _CLOCK_VALUES) & ((X[1:] < X[:-1]).sum(axis=0) <= rises // 100))
