"""Measure what embedding only the rows in doubt saves and loses, and how fast many classes are fitted.

    python -m pipelines.benchmarks.text_speed loss DATA_FOLDER
    python -m pipelines.benchmarks.text_speed million DATA_FOLDER --sets banking77 ag_news
    python -m pipelines.benchmarks.text_speed classes DATA_FOLDER

docs/results-text.md describes the protocols.
"""

import argparse
import json
import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
from threadpoolctl import threadpool_limits

from dtmpm import AutoLabeler
from dtmpm.core.arrays import UNLABELED
from dtmpm.core.spans import VECTOR_SPAN, Span
from dtmpm.data.embedding.model import EmbeddingModel
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.model import margins
from pipelines.benchmarks.auto_accuracy import markdown
from pipelines.benchmarks.text_sets import SIZES, TextSet, fit_logistic, set_names, vectors_of

SEED = 1000
LOSS_ROWS = 6_000
PIECE_WORDS = 7
RATE_TEXTS = 2_000


def measure_loss(texts: TextSet, splits: int) -> dict[str, float]:
    """Two rows in three stand for the pool of a large table, and the others for the rest of it."""
    whole = texts.pool(embed=True, sparing=True)
    size = 2 * whole.X.shape[0] // 3
    pool = replace(whole, X=whole.X[:size], row_numbers=whole.row_numbers[:size], n_rows=10**6)
    pooled, X, y = replace(texts, y=texts.y[:size]), whole.X[size:], texts.y[size:]
    result = {}
    for labels in SIZES:
        found = []
        for split in range(splits):
            fit, classes = pooled.fit(pool, pool.X, pooled.split(labels, SEED + split))
            model = fit.model
            full, rough = (
                replace(model, terms=terms, shortcut=None).scores(X)
                for terms in (model.terms, model.shortcut.terms)
            )
            all_rows, cascade = (
                np.mean(classes[model.classes(each)] != y) for each in (full, model.scores(X))
            )
            found.append((all_rows, cascade - all_rows, np.mean(margins(rough) < model.shortcut.safe_margin)))
        names = (f"{labels}: {name}" for name in ("error", "lost", "% embedded"))
        result |= zip(names, 100 * np.mean(found, axis=0), strict=True)
    return result


def spliced(texts: TextSet, n_rows: int) -> TextSet:
    """Each text joins two runs of words, cut at random from two texts of one class."""
    rng = np.random.default_rng(SEED)
    words, order = [text.split() for text in texts.texts], np.argsort(texts.y, kind="stable")
    counts, first = np.bincount(texts.y), rng.integers(len(words), size=n_rows)
    y = texts.y[first]
    second = order[(np.cumsum(counts) - counts)[y] + rng.integers(counts[y])]
    spare = np.array([max(len(each) - PIECE_WORDS, 0) for each in words])
    pieces = (
        (
            words[row][at : at + PIECE_WORDS]
            for row, at in zip(rows, rng.integers(spare[rows] + 1), strict=True)
        )
        for rows in (first, second)
    )
    return TextSet(texts.name, [" ".join(one + other) for one, other in zip(*pieces, strict=True)], y)


def measure_million(texts: TextSet, folder: Path, workers: int) -> dict[str, float]:
    """Time the whole command, from the file to the run, with no vector in its cache."""
    labeled = texts.split("some", SEED)
    labels = pd.Series(texts.y[labeled], labeled, "Int64").reindex(range(len(texts.y)))
    pd.DataFrame({"text": texts.texts, "label": labels}).to_parquet(folder / "texts.parquet")
    network, distinct = EmbeddingModel.named(None).load(), len(set(texts.texts))
    before = cpu_seconds(lambda: network.embed(texts.texts[:RATE_TEXTS]))
    seconds, peak, summary = _fit_command(folder, workers)
    after = cpu_seconds(lambda: network.embed(texts.texts[-RATE_TEXTS:]))
    rate = 2 * RATE_TEXTS / (before + after)
    _dtmpm(folder, "export run --out labels.parquet").wait()
    predicted = pd.read_parquet(folder / "labels.parquet")["label"].astype(int).to_numpy()
    return {
        "% distinct": 100 * distinct / len(texts.y),
        "% embedded": 100 * summary["embedded_rows"] / len(texts.y),
        "error": texts.error(predicted, labeled),
        "CPU seconds": seconds,
        "texts a CPU second": rate,
        "times faster than embedding all": distinct / rate / seconds,
        "largest worker, MiB": peak / 2**20,
    }


def _dtmpm(folder: Path, command: str) -> psutil.Popen:
    with open(folder / "printed", "w") as printed:
        return psutil.Popen(
            [sys.executable, "-m", "dtmpm", *command.split()],
            cwd=folder,
            env=os.environ | {"DTMPM_CACHE": str(folder / "cache")},
            stdout=printed,
        )


def _fit_command(folder: Path, workers: int) -> tuple[float, int, dict]:
    """Return the CPU seconds of all its processes, the most memory that a worker held, and the summary."""
    start, peak = os.times(), 0
    driver = _dtmpm(
        folder,
        "fit texts.parquet --label label --embed text --embed-sparingly "
        f"--out run --json --workers {workers}",
    )
    while driver.poll() is None:
        with suppress(psutil.NoSuchProcess, FileNotFoundError):
            for child in driver.children():
                found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{child.pid}/status").read_text())
                peak = max(peak, 1024 * int(found[1]) if found else 0)
        time.sleep(0.5)
    end = os.times()
    seconds = end.children_user + end.children_system - start.children_user - start.children_system
    return seconds, peak, json.loads((folder / "printed").read_text())


def measure_classes(texts: TextSet, turns: int) -> pd.DataFrame:
    """Each turn times all contenders on one split of the same vectors."""
    X = vectors_of(texts.pool(embed=True))
    frame = pd.DataFrame({"vector": list(X)})
    pool = Pool(X, np.arange(len(X)), (Span(VECTOR_SPAN, 0, X.shape[1]),), len(X), 0)
    results = []
    for turn in range(turns + 1):
        rows = texts.split("some", SEED + turn)
        y = np.where(np.isin(np.arange(len(X)), rows), texts.y, UNLABELED)
        contenders = {
            "logistic regression": lambda rows=rows: fit_logistic(X[rows], texts.y[rows]).predict(X),
            "auto, on a kept pool": lambda rows=rows: texts.auto(pool, rows),
            "AutoLabeler().fit": lambda y=y: AutoLabeler().fit(frame, y),
        }
        results.append({name: 1000 * cpu_seconds(run) for name, run in contenders.items()})
    times = pd.DataFrame(results[1:])  # The first turn pays for imports, and builds the kept pool.
    ratios = times.div(times["logistic regression"], axis=0)
    return pd.DataFrame({"CPU milliseconds": times.median(), "ratio": ratios.median()})


def cpu_seconds(run: Callable[[], object]) -> float:
    started = time.process_time()
    run()
    return time.process_time() - started


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["loss", "million", "classes"])
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--sets", nargs="+", metavar="SET")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--rows", type=int, default=10**6, help="for million")
    parser.add_argument("--workers", type=int, default=2, help="for million")
    options = parser.parse_args(arguments)
    names = options.sets or (set_names(options.data) if options.what == "loss" else ["banking77"])
    results = {}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in names:
            if options.what == "classes":
                print(markdown(measure_classes(TextSet.load(options.data, name), options.splits), name))
            elif options.what == "loss":
                results[name] = measure_loss(TextSet.load(options.data, name, LOSS_ROWS), options.splits)
            else:
                texts = spliced(TextSet.load(options.data, name, None), options.rows)
                with TemporaryDirectory() as folder:
                    results[name] = measure_million(texts, Path(folder), options.workers)
    if results:
        print(markdown(pd.DataFrame(results).T, "Set"))


if __name__ == "__main__":
    main()
