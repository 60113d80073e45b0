"""Measure the vote of three simulated annotators, and how often the careless one is named.

    python -m pipelines.benchmarks.annotators DATA_FOLDER

docs/annotators.md describes the protocol.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from dtmpm.data.labels.agreement import agreement
from dtmpm.data.labels.votes import Vote, poll
from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.benchmarks.random_labels import draw_labels, label_with_auto
from pipelines.benchmarks.real_tables import Table, set_aside

CAREFUL, CARELESS = 0.05, 0.35
LABELS, SEEDS, TEAMS = 200, 2, 200


def simulate(y, n_classes, last_rate, rng):
    """Return a row of answers for each of three people. A mistake is any other class."""
    is_wrong = rng.random((3, len(y))) < np.array([[CAREFUL], [CAREFUL], [last_rate]])
    return (y + is_wrong * rng.integers(1, n_classes, is_wrong.shape)) % n_classes


def as_votes(said):
    return {row: list(map(Vote, map(str, labels), "abc")) for row, labels in enumerate(said.T)}


def measure(table: Table, seed: int) -> dict[str, float]:
    rows, rng = draw_labels(table.y, LABELS, seed), np.random.default_rng(seed)
    said = simulate(table.y[rows], table.y.max() + 1, CARELESS, rng)
    labels = {
        "dtmpm": np.array([int(poll(votes).label or -1) for votes in as_votes(said).values()]),
        "plain vote": np.array([rng.choice(pd.Series(each).mode()) for each in said.T]),
        "last file wins": said[-1],
    }
    errors: dict[str, float] = {}
    for name, given in labels.items():
        if errors and (given == labels["dtmpm"]).all():
            errors[name] = errors["dtmpm"]
            continue
        y, kept = table.y.copy(), rows[given >= 0]
        y[kept] = given[given >= 0]
        found = label_with_auto(replace(table, y=y), kept)[0]
        found[kept] = y[kept]
        errors[name] = 100 * np.mean(found != table.y)
    return errors


def naming(n_rows: int, n_classes: int) -> dict[str, float]:
    def named(last_rate, seed):
        rng = np.random.default_rng(seed)
        found = agreement(as_votes(simulate(rng.integers(0, n_classes, n_rows), n_classes, last_rate, rng)))
        return {person["name"] for person in found["annotators"] if person["careless"]}

    mixed, careful = ([named(rate, seed) for seed in range(TEAMS)] for rate in (CARELESS, CAREFUL))
    return {
        "the careless one": 100 * np.mean(["c" in names for names in mixed]),
        "a careful one beside them": 100 * np.mean([bool(names - {"c"}) for names in mixed]),
        "one of three careful ones": 100 * np.mean(list(map(bool, careful))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    rates = {f"{n} rows, {k} classes": naming(n, k) for n in (30, 100, 200) for k in (2, 5)}
    print(markdown(pd.DataFrame(rates).T, "Teams in which is named, %"), flush=True)
    tables = (Table.load(folder, name, n_rows=2_000) for name in set_aside(folder))
    errors = pd.DataFrame(
        {each.name: pd.DataFrame(measure(each, seed) for seed in range(SEEDS)).mean() for each in tables}
    ).T
    errors.loc["mean"] = errors.mean()
    print(markdown(errors, "Wrong, %", 2))


if __name__ == "__main__":
    main()
