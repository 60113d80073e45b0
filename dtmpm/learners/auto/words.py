"""Prepare wide rows of counts: topics to show their structure, and the words themselves as the baseline."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from dtmpm.core.arrays import Floats, Matrix, dense
from dtmpm.features.scaling import shape_of
from dtmpm.features.svd import fit_svd
from dtmpm.features.tfidf import inverse_frequencies
from dtmpm.features.words import WordsMap, word_features
from dtmpm.learners.auto.preparation import BASELINE, Linear, Preparation

COMMON = "commonest columns"
FILLED = "filled columns"

_TOPICS = 128
TOPIC_DECAY = 0.4
_COMMON_COLUMNS = 64
_FILLED = 0.8  # Measurements that stand beside text are in nearly every row.
_MOST_FILLED = 600


def prepare_words(X: Matrix, seed: int) -> Preparation:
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
