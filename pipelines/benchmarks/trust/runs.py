"""Runs of the public tables and text sets, fitted once from random labels and kept for the simulations."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from dtmpm.data.inputs import Input
from dtmpm.runs.fit import FitOptions, fit
from dtmpm.runs.run import Run, is_run, open_run


def tables(data: Path, kinds: tuple[str, ...] = ("tables", "text")) -> Iterator[tuple[str, pd.DataFrame]]:
    for kind in kinds:
        for path in sorted((data / kind).glob("*.parquet")):
            yield path.stem, pd.read_parquet(path)


def random_labels(table: pd.DataFrame, count: int, seed: int = 0) -> pd.Series:
    kept = np.random.default_rng(seed).choice(len(table), count, replace=False)
    return table["label"].where(np.isin(np.arange(len(table)), kept))


def fitted(table: pd.DataFrame, labels: pd.Series, folder: Path) -> Run:
    """Return the run in `folder`, after fitting it if it is not there."""
    if is_run(str(folder / "run")):
        return open_run(str(folder / "run"))
    folder.mkdir(parents=True, exist_ok=True)
    table.assign(label=labels).to_parquet(folder / "table.parquet", index=False)
    columns = {"label": "label", **({"text": ["text"]} if "text" in table else {})}
    return fit(Input.of([str(folder / "table.parquet")]), str(folder / "run"), FitOptions(table=columns))
