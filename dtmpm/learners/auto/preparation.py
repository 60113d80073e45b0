"""How one span of features is made ready for the candidates: as a table, as vectors or as words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Matrix, dense
from dtmpm.engine.source import apply_maps
from dtmpm.features.base import FeatureMap
from dtmpm.features.scaling import ScalingMap, TailMap, fit_scaling, shape_of
from dtmpm.features.svd import fit_svd
from dtmpm.features.tfidf import inverse_frequencies
from dtmpm.features.words import WordsMap, word_features

BASELINE = "labels only"
MEASUREMENTS = "measurements first"

_FLAG_EMPHASIS = 0.53  # Over the deviation of a raw flag, where a measurement has 1.

Linear = tuple[tuple[FeatureMap, ...], Floats]

COMMON = "commonest columns"
FILLED = "filled columns"

_TOPICS = 128
TOPIC_DECAY = 0.4
_COMMON_COLUMNS = 64
_FILLED = 0.8  # Measurements that stand beside text are in nearly every row.
_MOST_FILLED = 600


@dataclass(frozen=True)
class Preparation:
    """`maps` give the dense coordinates in which the unlabelled rows show their structure.

    `plain` gives bases, by name, that owe those rows nothing but a scale. They make the supervised
    baseline, and may be sparse. `to_model(weights on the coordinates, weights on each plain basis)`
    returns maps, and weights on their output that give the same scores but for a constant. `lift` does
    so for weights on the coordinates alone, which need only those maps' first outputs.
    With `has_own_columns`, the baseline's are the user's own columns, standardised.
    `is_bent` says that some coordinate is a compressed column.
    """

    maps: tuple[FeatureMap, ...]
    plain: Callable[[Matrix], dict[str, Matrix]]
    to_model: Callable[[Floats, Mapping[str, Floats]], Linear]
    lift: Callable[[Floats], Floats]
    description: str = ""
    has_own_columns: bool = False
    is_bent: bool = False


def prepare_table(X: Matrix, seed: int) -> Preparation:
    width, scaling = X.shape[1], fit_scaling(dense(X))

    def repaired(X: Matrix) -> Floats:
        return dense(apply_maps(scaling.maps, X))[:, :width]

    mean, deviation, _ = shape_of(repaired(X))
    emphasis = _emphasis(scaling(X))

    def to_model(weights: Floats, plain: Mapping[str, Floats]) -> Linear:
        total = scaling.inner_weights(weights + emphasis[:, None] * plain[MEASUREMENTS])
        total[:width] += plain[BASELINE] / deviation[:, None]
        return scaling.maps, total

    return Preparation(
        (scaling,),
        lambda X: {BASELINE: repaired(X) / deviation - mean / deviation, MEASUREMENTS: scaling(X) * emphasis},
        to_model,
        scaling.inner_weights,
        _describe_table(width, scaling),
        has_own_columns=True,
        is_bent=any(isinstance(each, TailMap) for each in scaling.maps),
    )


def prepare_vectors(X: Matrix, seed: int) -> Preparation:
    """Only centre the columns. Embeddings, and kernel and SVD features, have their scales for a reason."""
    width = X.shape[1]
    centering = ScalingMap((), np.arange(width), dense(X).mean(axis=0, dtype=np.float64), np.ones(width))
    return Preparation(
        (centering,),
        lambda X: {BASELINE: centering(X)},
        lambda weights, plain: ((), weights + plain[BASELINE]),
        np.asarray,
        f"Coordinates: {width:,}, as given.",
    )


def _emphasis(coordinates: Floats) -> Floats:
    """A category has many flags, which together would drown the few measurements of a table."""
    _, deviation, kurtosis = shape_of(coordinates)
    is_flag = ((coordinates == coordinates.min(axis=0)) | (coordinates == coordinates.max(axis=0))).all(
        axis=0
    )
    return np.where(is_flag, _FLAG_EMPHASIS / np.sqrt(kurtosis + 3) / deviation, 1.0)


def _describe_table(width: int, scaling: ScalingMap) -> str:
    n_flags = scaling.n_outputs - width
    n_heavy = np.count_nonzero(scaling.used >= scaling.n_outputs)
    gaps = f"; {n_flags:,} had gaps, now flagged" if n_flags else ""
    tails = f"; {n_heavy:,} had heavy tails, now compressed" if n_heavy else ""
    return f"Columns: {width:,}, scaled{gaps}{tails}."


def prepare_words(X: Matrix, seed: int) -> Preparation:
    """Topics show the structure of wide rows of counts, and the words themselves are the baseline."""
    X = sparse.csr_array(X)
    svd = fit_svd(X, _TOPICS, seed)
    # Rows are brought to unit length, so the many minor topics would otherwise drown the main ones.
    svd = replace(svd, basis=svd.basis * np.arange(1, svd.n_outputs + 1, dtype=np.float32) ** -TOPIC_DECAY)
    frequencies = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])[svd.columns]
    idf = inverse_frequencies(frequencies, X.shape[0])
    by_frequency = np.argsort(-frequencies, kind="stable").astype(np.int32)
    common = by_frequency[:_COMMON_COLUMNS]
    filled = by_frequency[: min(np.count_nonzero(frequencies >= _FILLED * X.shape[0]), _MOST_FILLED)]
    tables = dict(zip([COMMON, FILLED], word_features(X, svd.columns, idf, common, filled)[1:], strict=True))
    deviations = {name: shape_of(dense(table))[1] for name, table in tables.items() if table.shape[1]}

    def plain(X: Matrix) -> dict[str, Matrix]:
        words, *tables = word_features(sparse.csr_array(X), svd.columns, idf, common, filled)
        scaled = zip(deviations.items(), tables, strict=False)
        return {BASELINE: words, **{name: dense(table) / deviation for (name, deviation), table in scaled}}

    def to_model(weights: Floats, on_plain: Mapping[str, Floats]) -> Linear:
        on_tables = [on_plain[name] / deviation[:, None] for name, deviation in deviations.items()]
        word_weights = np.vstack([on_plain[BASELINE], *on_tables])
        words_map = WordsMap(svd.columns, svd.basis, idf, common, filled, word_weights)
        return (words_map,), np.vstack([weights, np.eye(weights.shape[1])])

    description = f"Columns: {X.shape[1]:,}, mostly empty; weighted by tf-idf, with {svd.n_outputs} topics."
    return Preparation((svd,), plain, to_model, np.asarray, description)
