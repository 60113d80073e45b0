"""Measure what the classes' own names give on embedded text: alone, beside labels, and shuffled.

    python -m pipelines.benchmarks.class_names DATA_FOLDER

docs/results-text.md describes the protocol.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dtmpm.core.arrays import Floats, Ints
from dtmpm.core.origins import GIVEN
from dtmpm.data.embedding.demand import embed_texts
from dtmpm.data.embedding.model import EmbeddingModel
from dtmpm.data.labels.descriptions import readable
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.fit import PoolFit
from dtmpm.learners.auto.naming import naming_guide
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.settings import AutoSettings
from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.benchmarks.text_accuracy import FIRST_SEED
from pipelines.benchmarks.text_sets import SIZES, TextSet, set_names, vectors_of

TOPICS = ("ag_news", "banking77", "bbc_news", "newsgroups20")


def named_error(texts: TextSet, pool: Pool, names: Floats, labeled: Ints) -> float:
    examples = Examples(pool.X[labeled], texts.y[labeled], labeled, np.full(len(labeled), GIVEN), len(names))
    model = PoolFit(pool, examples, AutoSettings(), guides=[naming_guide(names)]).model
    return texts.error(model.classes(model.scores(pool.X)), labeled)


def shuffled(names: Floats, seed: int) -> Floats:
    """Any order but the right one. Some names may stay in place, which makes the rest harder to catch."""
    rng = np.random.default_rng(seed)
    while (np.diff(order := rng.permutation(len(names))) > 0).all():
        pass
    return names[order]


def measure(texts: TextSet, size: str, n_splits: int) -> dict[str, float]:
    pool, nothing = texts.pool(embed=True), np.empty(0, np.int64)
    names = embed_texts(EmbeddingModel.named(None), list(map(readable, texts.classes))).astype(float)
    splits = {seed: texts.split(size, seed) for seed in range(FIRST_SEED, FIRST_SEED + n_splits)}
    errors = pd.DataFrame(
        {
            "labels": texts.auto(pool, labeled),
            "labels and names": named_error(texts, pool, names, labeled),
            "labels and shuffled names": named_error(texts, pool, shuffled(names, seed), labeled),
        }
        for seed, labeled in splits.items()
    )
    return {
        "nearest name": texts.error((vectors_of(pool) @ names.T).argmax(axis=1), nothing),
        "names alone": named_error(texts, pool, names, nothing),
        **errors.mean(),
        "most lost in a draw": errors.sub(errors["labels"], axis=0).max(axis=None),
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--sets", nargs="+", metavar="SET")
    parser.add_argument("--labels", choices=list(SIZES), default="few")
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args(arguments)
    with threadpool_limits(1):
        found = {
            name: measure(TextSet.load(options.data, name), options.labels, options.splits)
            for name in options.sets or set_names(options.data)
        }
    errors = pd.DataFrame(found).T
    errors.loc["**Mean, topics**"] = errors[errors.index.isin(TOPICS)].mean()
    print(markdown(errors, f"{options.labels.capitalize()} labels"))


if __name__ == "__main__":
    main()
