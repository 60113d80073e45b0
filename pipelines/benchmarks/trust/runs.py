"""Runs of the public tables and text sets, fitted once from random labels and kept for the simulations."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from dtmpm.core.arrays import UNLABELED, Floats, Ints
from dtmpm.data.inputs import Input
from dtmpm.engine.source import ArrayPart, Block, row_spans
from dtmpm.learners.model import Model
from dtmpm.runs.fit import FitOptions, fit
from dtmpm.runs.run import Run, is_run, open_run
from dtmpm.runs.writer import writing_run


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder with tables/*.parquet and text/*.parquet")
    parser.add_argument("cache", type=Path, help="where the fitted runs are kept between calls")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="these data sets alone")
    return parser


def tables(
    args: argparse.Namespace, kinds: tuple[str, ...] = ("tables", "text")
) -> Iterator[tuple[str, pd.DataFrame]]:
    for kind in kinds:
        for path in sorted((args.data / kind).glob("*.parquet")):
            if path.stem in args.only or not args.only:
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


class _Numbered(ArrayPart):
    def ids(self) -> pa.Array:
        return pa.array(self.X)


def run_of_scores(folder: Path, scores: Floats, classes: list[str], block_rows: int = 125_000) -> Run:
    """Store made-up log-odds as a run of unlabelled rows, which can be audited like any other."""
    model, spans = Model((), np.zeros(0), np.zeros(0)), row_spans(len(scores), block_rows)
    with writing_run(str(folder), overwrite=True) as writer:
        writer.begin({"data": "", "options": {}})
        for index, (start, stop) in enumerate(spans):
            part = _Numbered(np.arange(start, stop), np.full(stop - start, UNLABELED))
            writer.sink(Block(part, index, start, stop - start), model, scores[start:stop])
        summary = {
            "rows": len(scores),
            "labeled": 0,
            "classes": classes,
            "options": {"positive": None},
            "input": {"identity": ""},
        }
        blocks = writer.blocks([stop - start for start, stop in spans])
        return writer.commit(model, {}, {"summary": summary, "blocks": blocks})


def scores_for(labels: Ints, leads: Floats, n_classes: int) -> Floats:
    """Return scores that put each row's label ahead of all other classes by its lead."""
    return (
        np.where(labels == 1, leads, -leads) if n_classes == 2 else np.eye(n_classes)[labels] * leads[:, None]
    )
