"""What the adult and kddcup pipelines share: from a raw UCI file and 20 labels to an error figure."""

import argparse
import contextlib
import io
import json
import shutil
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dtmpm import InputError
from dtmpm.cli.main import main as dtmpm
from pipelines.datasets import draw_labeled

N_LABELED = 20
NOISE = 0.05

_FILE_ROWS = 500_000
_FIT_FLAGS = ("--method", "--reg", "--ratio")
_CLUSTER_FLAGS = ("--workers", "--scheduler")


@dataclass(frozen=True)
class UciSet:
    """A comma-separated file without a header. `is_positive` reads its last column."""

    url: str
    n_columns: int
    classes: tuple[str, str]
    is_positive: Callable[[pd.Series], pd.Series]

    def read(self, path: Path) -> tuple[pa.Table, np.ndarray]:
        try:
            frame = pd.read_csv(path, header=None, skipinitialspace=True)
        except ValueError as error:
            raise InputError(f"{path} is not a comma-separated table ({error}).") from error
        positive = self.is_positive(frame.pop(frame.columns[-1]).astype(str)).to_numpy(bool)
        if (
            frame.shape[1] + 1 != self.n_columns
            or len(frame) <= N_LABELED
            or positive.all()
            or not positive.any()
        ):
            raise InputError(
                f"{path} is not like {self.url}: it needs {self.n_columns} columns and both classes."
            )
        return pa.Table.from_pandas(frame.rename(columns=lambda number: f"c{number + 1}")), positive


def resample_with_noise(table: pa.Table, rows: np.ndarray, rng: np.random.Generator) -> pa.Table:
    """Return copies of `rows`, each number multiplied by its own factor near 1.

    A factor keeps zeros, signs and heavy tails as they are. Text and 0/1 columns get no noise.
    """
    copies = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        copies[name] = column.take(rows)
        is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        if is_number and len(column.unique()) > 2:
            copies[name] = (copies[name].to_numpy() * rng.lognormal(0, NOISE, len(rows))).astype(np.float32)
    return pa.table(copies)


def main(data: UciSet, description: str, argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("path", nargs="?", type=Path, help="the raw file (default: download it)")
    parser.add_argument("--rows", type=int, help="scale to this many rows by resampling with noise")
    parser.add_argument("--seed", type=int, default=0, help="chooses the labelled rows")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder for the store, run and labels")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    for flag in _FIT_FLAGS + _CLUSTER_FLAGS:
        parser.add_argument(flag, help="as for dtmpm fit")
    args = parser.parse_args(argv)
    if args.seed < 0 or (args.rows is not None and args.rows < 100):
        parser.error("--seed must be at least 0, and --rows at least 100")
    try:
        with tempfile.TemporaryDirectory(prefix="dtmpm-") as scratch:
            if args.out:
                args.out.mkdir(parents=True)
            folder = (args.out or Path(scratch)).absolute()
            summary = _label(data, folder, args)
            print(json.dumps(summary) if args.json else _run("info", folder / "run") + _describe(summary))
    except (InputError, OSError, KeyboardInterrupt) as error:
        print(str(error) or "Stopped.", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


def _label(data: UciSet, folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    path = args.path or _download(data.url, folder)
    table, truth = data.read(path)
    rng = np.random.default_rng(args.seed)
    if args.rows:
        truth = truth[_write_scaled(table, args.rows, folder / "scaled", rng)]
    given = draw_labeled(truth, N_LABELED, rng)
    labels = pd.DataFrame({"id": given, "label": np.take(data.classes, truth[given])})
    labels.to_csv(folder / "given.csv", index=False)

    # The true labels never enter the store.
    source = [folder / "scaled" / "*.parquet"] if args.rows else [path, "--no-header", "--drop", "-1"]
    options = ["--labels", folder / "given.csv", "--positive", data.classes[1]]
    cluster = _chosen(args, _CLUSTER_FLAGS)
    options += [*_chosen(args, _FIT_FLAGS), *cluster, "--json"]
    started = time.perf_counter()
    _run("ingest", *source, "--out", folder / "store", *cluster)
    summary = json.loads(_run("fit", folder / "store", *options, "--out", folder / "run"))
    _run("export", folder / "run", "--out", folder / "labels.parquet", *cluster)
    seconds = time.perf_counter() - started

    batches = pq.ParquetFile(folder / "labels.parquet").iter_batches(columns=["label"])
    positive = np.concatenate([pc.equal(batch["label"], data.classes[1]) for batch in batches])
    return {
        **summary,
        "resampled_from": table.num_rows if args.rows else None,
        "total_seconds": seconds,
        "error": float(np.delete(positive != truth, given).mean()),
        "majority_error": float(min(truth.mean(), 1 - truth.mean())),
    }


def _download(url: str, folder: Path) -> Path:
    print(f"Downloading {url}", file=sys.stderr)
    path = folder / url.rpartition("/")[2]
    try:
        with urllib.request.urlopen(url, timeout=60) as response, path.open("xb") as file:
            shutil.copyfileobj(response, file)
    except OSError as error:
        raise OSError(
            f"Cannot download {url} ({error}). Fetch the file another way and give its path."
        ) from error
    return path


def _write_scaled(table: pa.Table, n_rows: int, folder: Path, rng: np.random.Generator) -> np.ndarray:
    """Write Parquet files of resampled rows, and return the row of `table` that each came from."""
    print(f"Resampling {table.num_rows:,} rows to {n_rows:,}, with noise", file=sys.stderr)
    folder.mkdir()
    origins = rng.integers(table.num_rows, size=n_rows, dtype=np.int32)
    for start in range(0, n_rows, _FILE_ROWS):
        rows = resample_with_noise(table, origins[start : start + _FILE_ROWS], rng)
        pq.write_table(rows, folder / f"{start:012}.parquet", row_group_size=_FILE_ROWS // 4)
    return origins


def _chosen(args: argparse.Namespace, flags: Sequence[str]) -> list[str]:
    return [f"{flag}={value}" for flag in flags if (value := getattr(args, flag[2:]))]


def _run(*arguments: object) -> str:
    """Run a dtmpm command and return what it prints. If it fails, it has said why."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = dtmpm(list(map(str, arguments)))
    if status:
        raise SystemExit(status)
    return output.getvalue()


def _describe(summary: dict[str, Any]) -> str:
    lines = [f"Ingest, fit and export took {summary['total_seconds']:.1f} s."]
    if summary["resampled_from"]:
        lines.append(
            f"These rows are not real data: they were resampled from {summary['resampled_from']:,} "
            f"with {NOISE:.0%} noise."
        )
    lines.append(f"Giving every row the commoner label would get {summary['majority_error']:.2%} wrong.")
    return "\n".join([*lines, f"Error against the truth: {summary['error']:.2%} of the unlabelled rows"])
