"""Measure what each part of `auto` adds, its warning about guessing, and many classes.

    python -m pipelines.benchmarks.auto_parts ablation|warning|classes DATA_FOLDER

docs/results-auto.md describes the protocols.
"""

import argparse
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dtmpm.learners.auto import linear, members
from dtmpm.learners.auto.candidates import CANDIDATES
from dtmpm.learners.auto.priors import build_priors
from dtmpm.learners.large_margin.fit import fit_large_margin
from dtmpm.learners.large_margin.settings import LargeMarginSettings
from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.benchmarks.random_labels import FIRST_SEED, draw_labels, label_with_auto
from pipelines.benchmarks.real_tables import Table, table_names
from pipelines.benchmarks.speed.loop import many_classes

PSI_WEIGHT = 0.25


def keeping_priors(wanted):
    return patch.object(linear, "build_priors", lambda *given: list(filter(wanted, build_priors(*given))))


def leaving_out(*names):
    return patch.object(members, "CANDIDATES", [each for each in CANDIDATES if each.name not in names])


ARMS = {
    "auto": nullcontext,
    "without the priors from unlabelled rows": lambda: keeping_priors(lambda prior: prior.is_plain),
    "without TMPM's splits": lambda: keeping_priors(lambda prior: not prior.name.endswith(" split")),
    "without trees": lambda: leaving_out("forest", "boosted trees"),
    "without the kernel": lambda: leaving_out("kernel"),
}


def ablation(tables: list[Table]) -> Iterator[dict]:
    for table, (count, split) in product(tables, [(20, 0), (20, 1), (20, 2), (200, 0)]):
        rows = draw_labels(table.y, count, FIRST_SEED + split)
        labels, fits = {}, {}
        for arm, change in ARMS.items():
            with change():
                labels[arm], fits[arm] = label_with_auto(table, rows)
        source, classes = table.source(rows)
        mixed = labels["auto"]
        if len(classes) == 2:
            models = fits["auto"].model, fit_large_margin(source, LargeMarginSettings()).model
            ours, psi = (model.logit_scale * model.scores(table.X) for model in models)
            mixed = classes[((1 - PSI_WEIGHT) * ours + PSI_WEIGHT * psi > 0).astype(int)]
        labels["with psi-learning, for two classes"] = mixed
        yield {"labels": count} | {
            arm: 100 * np.delete(found != table.y, rows).mean() for arm, found in labels.items()
        }


def warning(tables: list[Table]) -> Iterator[dict]:
    """A good fit makes under three quarters of the mistakes of always naming the commonest class."""
    for table, count, split in product(tables, (20, 60, 200), range(2)):
        rows = draw_labels(table.y, count, FIRST_SEED + split)
        shuffled = table.y.copy()
        shuffled[rows] = np.random.default_rng(split).permutation(table.y[rows])
        labels, fit = label_with_auto(table, rows)
        is_good = np.mean(labels != table.y) < 0.75 * (1 - np.bincount(table.y).max() / len(table.y))
        yield {
            "labels": count,
            "warned, good fits": _warned(fit) if is_good else np.nan,
            "warned, shuffled labels": _warned(label_with_auto(replace(table, y=shuffled), rows)[1]),
        }


def _warned(fit) -> float:
    return 100 * any("by guessing" in text for text in fit.warnings)


def classes(_: list[Table]) -> Iterator[dict]:
    return map(many_classes, (200, 1_000))


def main() -> None:
    parts = {part.__name__: part for part in (ablation, warning, classes)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=parts)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    options = parser.parse_args()
    tables = [Table.load(options.data, name) for name in table_names(options.data)]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        results = pd.DataFrame(parts[options.what](tables))
    key = results.columns[0]
    print(markdown(results.groupby(key).mean().rename(index=str).T, key.capitalize()))


if __name__ == "__main__":
    main()
