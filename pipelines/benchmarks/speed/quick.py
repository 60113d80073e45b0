"""Print the main ratios beside their targets, from single runs, in under five minutes.

It needs 25 GB of disk. docs/performance.md has the medians, and the figures that take longer.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from pipelines.benchmarks.speed.contenders import OURS
from pipelines.benchmarks.speed.data import prepare_inputs
from pipelines.benchmarks.speed.files import file_to_file
from pipelines.benchmarks.speed.gaussians import points_over_least
from pipelines.benchmarks.speed.loop import loop_round, many_classes
from pipelines.benchmarks.speed.scale import race

CASES = (("adult", "shuffled"), ("kddcup", "sorted"))
LARGE_FLOORS = {"tmpm": 0.9, "tmpm-zarr": 1.2, "auto": 1.3, "auto-2000": 2.5, "psi": 2.0}
SMALL_FLOORS = {"tmpm": 2.0, "auto": 5.0, "psi": 6.0}
COMPILING_ROWS = 250_000  # Enough to need every kernel.
GAUSSIAN_SEEDS = range(1000, 1020)


class Figure(NamedTuple):
    name: str
    value: float
    most: float

    def __str__(self) -> str:
        verdict = "  MISSED" if self.value > self.most else ""
        return f"{self.name:<66}{self.value:>8.2f}{self.most:>8g}{verdict}"


def fits(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    def timed(rows: int, case: tuple[str, str], workers: int, methods: Sequence[str]) -> list[dict]:
        inputs = prepare_inputs(case[0], options.data, rows, None, case[1], folder)
        return list(race(inputs, [workers], methods, 1))[1:]

    timed(min(options.rows, COMPILING_ROWS), CASES[0], 2, list(OURS))
    for case in CASES:
        for rows, targets in ((options.rows, LARGE_FLOORS), (options.rows // 10, SMALL_FLOORS)):
            for run in timed(rows, case, 2, list(targets)):
                name = f"{run['method']}, {rows:,} rows of {', '.join(case)}"
                yield Figure(f"{name}: floors", run["ratio"], targets[run["method"]])
                if run["method"] == "psi" and targets is LARGE_FLOORS:
                    yield Figure(f"{name}: passes", run["passes"], 5)
        for run in timed(options.rows, case, 1, list(SMALL_FLOORS)) if case == CASES[0] else ():
            share = 100 * run["waiting_seconds"] / run["seconds"]
            yield Figure(f"{run['method']}, {options.rows:,} rows of {case[0]}: serial share, %", share, 5)


def files(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    found = file_to_file(options.data, folder / "files", "auto")
    yield Figure("kddcup, Parquet to Parquet: CPU over pandas and logistic", found["cpu_ratio"], 0.5)


def loop(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    yield Figure("A round of the loop: CPU over a forest's", loop_round(options.data), 2)


def classes(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    found = many_classes(200)
    yield Figure("200 classes: CPU over logistic's", found["auto, seconds"] / found["logistic, seconds"], 5)
    found = many_classes(1_000)
    yield Figure("1,000 classes: points of error behind logistic", found["auto"] - found["logistic"], 0)


def gaussians(options: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    for method, points in points_over_least(GAUSSIAN_SEEDS).items():
        yield Figure(f"{method}, two Gaussians: points over the least error, mean", np.mean(points), 0.3)
        yield Figure(f"{method}, two Gaussians: points over the least error, worst", max(points), 1)


PARTS = {part.__name__: part for part in (fits, files, loop, classes, gaussians)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.benchmarks.speed.quick", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rows", type=int, default=10_000_000, help="the targets are for the default")
    parser.add_argument("--inputs", type=Path, help="keep the generated rows here, for later runs")
    options, started = parser.parse_args(), time.perf_counter()
    print(f"{'':<66}{'now':>8}{'at most':>8}")
    with TemporaryDirectory() as scratch:
        for name in options.parts:
            for figure in PARTS[name](options, (options.inputs or Path(scratch)).absolute()):
                print(figure, flush=True)
    print(f"Took {time.perf_counter() - started:.0f} s.")


if __name__ == "__main__":
    main()
