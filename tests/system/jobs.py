"""The small job that the system tests disturb, and its undisturbed result."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dtmpm.cli.main import main

COLUMNS = ("--label", "kind", "--id", "key")
METHOD = ("--method", "tmpm", "--reg", "0.1", "--ratio", "0.4", "--positive", "yes")


def write_tables(folder, n_files, seed=0, n_rows=500):
    """Write files of two overlapping classes with few labels. Each becomes a block of its own."""
    rng = np.random.default_rng(seed)
    paths = [Path(folder) / f"table-{seed}-{index}.csv" for index in range(n_files)]
    for path in paths:
        positive = rng.random(n_rows) < 0.4
        table = pd.DataFrame(rng.normal(size=(n_rows, 3)) + 1.5 * positive[:, None], columns=list("abc"))
        table["key"] = [f"{path.stem}-{row}" for row in range(n_rows)]
        table["kind"] = np.where(np.arange(n_rows) < 10, np.where(positive, "yes", "no"), "")
        table.round(4).to_csv(path, index=False)
    return paths


def dtmpm(*arguments):
    """Run a command in this process and return its exit status."""
    return main(list(map(str, arguments)))


def labels_of(run, folder):
    path = Path(folder) / "labels-of-run.csv"
    assert dtmpm("export", run, "--out", path, "--overwrite") == 0
    return pd.read_csv(path)


def assert_same_labels(found, expected):
    pd.testing.assert_frame_equal(found, expected, atol=1e-9, rtol=0)


def assert_plain_failure(process, *phrases, status=1):
    assert process.status == status, process.errors
    assert "Traceback" not in process.errors
    assert "Unexpected" not in process.errors
    for phrase in phrases:
        assert str(phrase) in process.errors.splitlines()[-1]


@dataclass(frozen=True)
class Reference:
    tables: list[Path]
    store: Path
    run: Path
    labels: pd.DataFrame

    @classmethod
    def build(cls, folder, seed=0, n_rows=500):
        tables, store, run = write_tables(folder, 3, seed, n_rows), folder / "store", folder / "run"
        assert dtmpm("ingest", *tables, "--out", store, *COLUMNS) == 0
        assert dtmpm("fit", store, "--out", run, *METHOD) == 0
        return cls(tables, store, run, labels_of(run, folder))
