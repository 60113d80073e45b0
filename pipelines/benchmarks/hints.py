"""Measure `auto` with hints that are 20% wrong, against the hints alone, the answers alone and cleanlab.

cleanlab (`pip install cleanlab`) gets the hints with the answers laid over them, and relabels the rows that
it flags by the held-out predictions of logistic regression or a forest. The better of the two counts.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from dtmpm import Project
from dtmpm.core.arrays import Ints
from dtmpm.core.blas import one_blas_thread
from dtmpm.data.inputs import open_dataset
from dtmpm.data.labels.hints import Hints
from dtmpm.data.readers.options import TableOptions
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.fit import PoolFit
from dtmpm.learners.auto.hint_sample import HintSample
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.settings import AutoSettings
from dtmpm.runs.hints import source_hints
from pipelines.benchmarks.real_tables import Table, set_aside, table_names

N_ROWS, WRONG, ANSWERS = 2_000, 0.2, (20, 200)
KINDS = ("random", "by class", "useless", "old rule")


def spoilt(y: Ints, kind: str, rng: np.random.Generator) -> Ints:
    """By class, the classes of about half the rows have all the errors, and each is taken for one other."""
    n_classes = y.max() + 1
    if kind == "useless":
        return rng.permutation(y)
    if kind == "random":
        return np.where(rng.random(len(y)) < WRONG, (y + rng.integers(1, n_classes, len(y))) % n_classes, y)
    order = rng.permutation(n_classes)
    shares = np.cumsum(np.bincount(y)[order]) / len(y)
    last = np.searchsorted(shares, 0.45)
    is_wrong = np.isin(y, order[: last + 1]) & (rng.random(len(y)) < WRONG / shares[last])
    return np.where(is_wrong, (y + rng.integers(1, n_classes, n_classes)[y]) % n_classes, y)


def old_rule(table: Table, rng: np.random.Generator) -> Ints:
    """A small tree's errors follow the features, so no model of its hints can see through them."""
    rows = rng.permutation(len(table.y))[:100]
    tree = DecisionTreeClassifier(max_leaf_nodes=table.y.max() + 3, random_state=0)
    return tree.fit(table.peer_X[rows], table.y[rows]).predict(table.peer_X)


def answered(y: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Take random rows, drawn again until two classes are among them."""
    while len(set(y[rows := np.sort(rng.permutation(len(y))[:count])])) < 2:
        pass
    return rows


@one_blas_thread()
def errors(table: Table, seed: int, folder: str) -> Iterator[dict]:
    """Every class is known, as in a project that is given its classes."""
    source, y = open_dataset(table.frame, TableOptions(), f"{folder}/store").source(), table.y
    pool, rng, classes = (
        Pool.draw(source, seed),
        np.random.default_rng(seed),
        list(map(str, range(y.max() + 1))),
    )
    settings, everyone = AutoSettings(random_state=seed), np.arange(len(y))
    given = {count: answered(y, count, rng) for count in ANSWERS}
    alone = {}
    for count, rows in given.items():
        seen, codes = np.unique(y[rows], return_inverse=True)
        model = PoolFit(pool, Examples(pool.X[rows], codes, rows, 0 * rows, len(seen)), settings).model
        alone[count] = seen[model.classes(model.scores(pool.X))]
    for kind in KINDS:
        hints = old_rule(table, rng) if kind == "old rule" else spoilt(y, kind, rng)
        stored = Hints(f"{folder}/hints").with_table(pa.table({"id": everyone, "label": hints}))
        sample = HintSample.draw(source, source_hints(stored, classes), pool)
        for count, rows in given.items():
            examples = Examples(pool.X[rows], y[rows], rows, 0 * rows, len(classes))
            model = PoolFit(pool, examples, settings, hints=sample).model
            both = model.classes(model.with_hints(model.scores(pool.X), everyone, sample.at(everyone)))
            yield {"kind": kind, "rows": rows, "hints": hints, "answers": alone[count], "auto": both}


def cleanlab(table: Table, hints: Ints, rows: Ints) -> list[Ints]:
    from cleanlab.filter import find_label_issues

    hints = hints.copy()
    hints[rows] = table.y[rows]
    seen, labels = np.unique(hints, return_inverse=True)
    found = []
    for model in LogisticRegression(), RandomForestClassifier(30, min_samples_leaf=5, random_state=0):
        chances = cross_val_predict(model, table.peer_X, labels, cv=KFold(3), method="predict_proba")
        is_flagged = find_label_issues(labels, chances, n_jobs=1)
        found.append(seen[np.where(is_flagged, chances.argmax(axis=1), labels)])
    return found


def measured(table: Table, seed: int, has_peer: bool) -> Iterator[dict]:
    with TemporaryDirectory() as folder:
        for each in errors(table, seed, folder):
            kind, rows = each.pop("kind"), each.pop("rows")
            found = {name: [labels] for name, labels in each.items()}
            if has_peer and kind in KINDS[:2]:
                found["cleanlab"] = cleanlab(table, each["hints"], rows)
            wrong = {
                name: 100 * min(np.delete(labels != table.y, rows).mean() for labels in tries)
                for name, tries in found.items()
            }
            yield {"table": table.name, "kind": kind, "n": len(rows), **wrong}


def finishing(table: Table, seed: int) -> dict:
    """Count the answers until the table is at most 5% wrong."""
    found: dict = {"table": table.name}
    truth = pd.Series(table.y).astype(str)
    for name in ("without", "with hints"):
        with TemporaryDirectory() as folder:
            project = Project(folder, table.frame, classes=sorted(set(truth)), seed=seed)
            if name != "without":
                project.hint(pd.Series(spoilt(table.y, "random", np.random.default_rng(seed))))
            project.finish(lambda rows: truth[rows.index], seed=seed)
            found[name] = len(project.labels)
            found[f"error {name}"] = 100 * np.mean(project.export()["label"].astype(str) != truth)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--draws", type=int, default=3, help="of rows, hints and answers, for each table")
    parser.add_argument("--cleanlab", action="store_true")
    parser.add_argument("--finish", action="store_true", help="count the answers that `finish` needs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    names = args.tables or table_names(args.data)
    draws = (
        (Table.load(args.data, name, seed, N_ROWS), seed) for name in names for seed in range(args.draws)
    )
    if args.finish:
        print(pd.DataFrame(finishing(*draw) for draw in draws).round(1).to_string())
        return
    runs = pd.DataFrame(each for draw in draws for each in measured(*draw, args.cleanlab))
    runs["gain"] = runs[["hints", "answers"]].min(axis=1) - runs["auto"]
    runs["worst gain"] = runs["gain"]
    runs["over 1 behind"] = runs["gain"] < -1
    print(runs.pivot_table("gain", "table", ["kind", "n"], "min").round(1).to_string())
    is_aside = runs["table"].isin(set_aside(args.data))
    how = dict.fromkeys(runs.columns[3:], "mean") | {"worst gain": "min", "over 1 behind": "sum"}
    for title, part in (("Developed on", runs[~is_aside]), ("Set aside", runs[is_aside]), ("All", runs)):
        print(title, part.groupby(["kind", "n"]).agg(how).round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main()
