import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def write_table(dtmpm):
    def write(path="t.csv", classes=("no", "yes"), n_rows=300, n_labeled=24, seed=0):
        """Write well-separated classes. Return the table, with the true labels in `truth`."""
        rng = np.random.default_rng(seed)
        numbers = np.arange(n_rows) % len(classes)
        table = pd.DataFrame(
            rng.normal(size=(n_rows, 4)) + 8 * np.eye(4)[numbers], columns=list("abcd")
        ).round(3)
        table["colour"] = rng.choice(["red", "green"], n_rows)
        table["key"] = [f"{seed}{row:04}" for row in range(n_rows)]
        truth = np.take(classes, numbers)
        table["kind"] = np.where(np.arange(n_rows) < n_labeled, truth, "")
        table.to_csv(path, index=False)
        return table.assign(truth=truth)

    return write


@pytest.fixture
def table(write_table):
    return write_table()


@pytest.fixture
def store(dtmpm, table):
    dtmpm("ingest t.csv --out store --label kind --id key")
    return table


@pytest.fixture
def run(dtmpm, store):
    return dtmpm.json("fit store --out run --method tmpm --reg 0.1 --ratio labels")
