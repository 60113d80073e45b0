"""Guesses at what the classes look like, made without reading a label: Gaussian priors on a view's bases."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Floats
from dtmpm.learners.auto.preparation import BASELINE, COMMON, FILLED, MEASUREMENTS
from dtmpm.learners.auto.view import AXES, GRAPH, SPLITS, View, axis_deviations

ONE_COLUMN = "one column"

_BESIDE_SPLIT = 0.2  # How much the labels may tilt a split.
_LEAST_ROUGHNESS = 0.003
_LIKELY = 3.0  # The odds of a prior that suits many kinds of data, against one that suits few.
_ONE_OF_THE_SPLITS = 0.5  # They are two tries at one bet.


class Loading(NamedTuple):
    """The weights on some `columns` of a basis are independent, with deviations `scales`."""

    basis: str
    columns: slice
    scales: Floats


@dataclass(frozen=True)
class Prior:
    """Its scores have a variance of about 1. `odds` is its weight before any label is seen."""

    name: str
    meaning: str
    loadings: tuple[Loading, ...]
    odds: float = 1.0

    @property
    def uses_graph(self) -> bool:
        return any(loading.basis == GRAPH for loading in self.loadings)

    @property
    def is_plain(self) -> bool:
        return all(loading.basis not in (AXES, SPLITS, GRAPH) for loading in self.loadings)


ONE_COLUMN_PRIOR = Prior(ONE_COLUMN, "a single column tells the classes apart", (), _LIKELY)


def build_priors(view: View, variances: Mapping[str, Floats]) -> list[Prior]:
    """`variances` holds those of each basis's columns."""

    def on(basis: str, scales: Floats | None = None, share: float = 1.0) -> Loading:
        scales = np.ones(len(variances[basis])) if scales is None else scales
        variance = variances[basis] @ scales**2
        return Loading(basis, slice(None), scales * (np.sqrt(share / variance) if variance > 1e-20 else 0))

    deviations = axis_deviations(view.axes)

    def by_rank(power: float, share: float = 1.0) -> Loading:
        return on(AXES, _by_rank(deviations, view.n_rows, power), share)

    # A function may vary the more, the less it changes between neighbours.
    by_smoothness = 1 / np.sqrt(view.smoothness) / (1 - view.smoothness + _LEAST_ROUGHNESS)
    by_order = 1 / (3 + np.arange(len(view.smoothness)))
    priors = [
        Prior(BASELINE, "the unlabelled rows say nothing about the classes", (on(BASELINE),)),
        Prior(
            "any direction",
            "the classes may differ along any combination of columns, however little it varies",
            (by_rank(0.0),),
        ),
        Prior(
            "leading directions",
            "the classes differ along the first few directions in which the rows vary most",
            (by_rank(1.0),),
        ),
        Prior(
            "neighbours", "a row has the class of its near neighbours", (on(GRAPH, by_smoothness),), _LIKELY
        ),
        Prior(
            "neighbours and directions",
            "near neighbours and the main directions both matter",
            (on(GRAPH, by_order, 0.5), by_rank(0.75, 0.5)),
            _LIKELY,
        ),
    ]
    if MEASUREMENTS in variances:
        meaning = "all columns may matter, and measurements more than flags"
        priors.append(Prior(MEASUREMENTS, meaning, (on(MEASUREMENTS),), 2 * _LIKELY))
    else:
        priors[0] = replace(priors[0], odds=_LIKELY)
        meaning = "the classes differ mostly along the directions in which the rows vary most"
        priors += [
            Prior(
                "all columns", "all prepared columns are equally likely to matter", (on(AXES, deviations),)
            ),
            Prior("main directions", meaning, (by_rank(0.6),)),
        ]
    for index, ordinal in zip(range(view.splits.shape[1]), ["first", "second"], strict=False):
        loadings = Loading(SPLITS, slice(index, index + 1), np.ones(1)), by_rank(1.0, _BESIDE_SPLIT**2)
        meaning = "the classes are two clusters that TMPM finds without labels"
        priors.append(Prior(f"{ordinal} split", meaning, loadings, _ONE_OF_THE_SPLITS))
    if COMMON in variances:
        priors += [
            Prior(COMMON, "the commonest words or columns tell the classes apart", (on(COMMON),)),
            Prior(
                "topics and commonest columns",
                "the main topics and the commonest words or columns both matter",
                (by_rank(1.0, 0.5), on(COMMON, share=0.5)),
            ),
        ]
    if FILLED in variances:
        meaning = "the columns that nearly every row fills tell the classes apart"
        priors.append(Prior(FILLED, meaning, (on(FILLED),), _LIKELY))
    return priors


def _by_rank(deviations: Floats, n_rows: int, power: float) -> Floats:
    """Return rank^-power, evened out among axes whose order is only the sample's accident."""
    logs = np.log(deviations)
    alike = np.exp(-8 * n_rows / len(logs) * (logs[:, None] - logs) ** 2)
    return np.sqrt(alike @ np.arange(1.0, len(logs) + 1) ** (-2 * power) / alike.sum(axis=1))
